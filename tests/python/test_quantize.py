"""What `quantize` writes, judged by ONNX Runtime on inputs that it has not seen."""

import numpy as np
import onnx
import pytest
from commands import deployed_operators, normal, operator_counts, parse
from consumers import CONSUMERS
from quantized_models import (
    constants,
    encoder_block,
    outputs,
    perceptron,
    relative_error,
    residual_network,
    tokens,
    weight_levels,
    weights,
)

import onnxsmith

ROWS, NEW_ROWS = normal(96, 64), normal(64, 64, seed=99)
IMAGES, NEW_IMAGES = normal(24, 3, 16, 16), normal(16, 3, 16, 16, seed=99)
IDS, NEW_IDS = tokens(48), tokens(16, 9, seed=99)
CASES = {
    "perceptron": (perceptron, {"x": ROWS}, {"x": NEW_ROWS}),
    "residual": (residual_network, {"x": IMAGES}, {"x": NEW_IMAGES}),
    "encoder": (encoder_block, {"ids": IDS}, {"ids": NEW_IDS}),
}


def quantize(model, inputs, max_error=0.2, **options):
    return onnxsmith.quantize(
        model, inputs=inputs, max_error=max_error, threads=1, quiet=True, **options
    )


def forms(result):
    return {layer.name: layer.form for layer in result.layers}


@pytest.mark.parametrize("mode", ["auto", "static", "dynamic", "weights"])
@pytest.mark.parametrize("case", CASES)
def test_each_mode_keeps_the_budget_on_new_inputs(case, mode):
    make, samples, new = CASES[case]
    result = quantize(make(), samples, 0.04, mode=mode)
    assert result.quantized and result.verified
    assert 0 < result.max_error < result.error_bound <= 0.04
    error = relative_error(make(), result.model, **new)
    assert result.max_error / 1.5 < error < min(0.04, result.max_error * 1.5)
    assert result.after.bytes < result.before.bytes
    assert {node.domain for node in result.model.graph.node} == {""}
    if mode != "auto":
        found = operator_counts(result.model)
        assert ("QuantizeLinear" in found) == (mode == "static")
        assert ("MatMulInteger" in found) == (mode == "dynamic")


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("shape", ["N,64", "N,T,64", "1,8,64"])
def test_products_become_integer_kernels(shape, mode):
    samples = ROWS if shape == "N,64" else ROWS.reshape(12, 8, 64)
    found = deployed_operators(quantize(perceptron(shape), samples, mode=mode).model)
    assert not {"MatMul", "Gemm", "FusedGemm", "MatMulInteger"} & set(found)


def test_a_residual_network_stays_in_integers():
    found = deployed_operators(quantize(residual_network(), IMAGES, mode="static").model)
    assert (found["QLinearConv"], found["QLinearAdd"], found["QGemm"]) == (4, 1, 1)
    assert (found["QuantizeLinear"], found["DequantizeLinear"]) == (1, 0)


def test_the_worst_layer_ranks_first_and_stays_in_float():
    # One large weight in each column leaves the others few levels, and reads a dead unit.
    w1 = weights(64, 64, seed=1, fan_in=64)
    w1[0] = 30
    model = perceptron(w1=w1, b0=np.float32([-100] + [0] * 63))
    options = {"mode": "static", "smoothing": False}
    assert relative_error(model, quantize(model, ROWS, 1, **options).model, x=NEW_ROWS) > 0.1
    result = quantize(model, ROWS, 0.04, **options)
    assert forms(result) == {"second": "float", "first": "static", "y": "static"}
    assert result.layers[0].name == "second"
    assert result.layers[0].error > 5 * result.layers[1].error
    assert relative_error(model, result.model, x=NEW_ROWS) < 0.04


def test_tighter_budgets_keep_more_in_float():
    counts = []
    for budget in (0.05, 0.012, 0.008, 1e-4):
        result = quantize(perceptron(), ROWS, budget)
        assert relative_error(perceptron(), result.model, x=NEW_ROWS) <= budget
        counts.append(list(forms(result).values()).count("float"))
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (0, 3) and len(set(counts)) > 2


@pytest.mark.parametrize(
    ("model", "samples", "budget", "cause"),
    [
        (perceptron(), ROWS, 1e-4, "within an error of 0.0001"),
        (parse("(float[N,64] x) => (float[N,64] y) { y = Tanh(x) }"), ROWS, 0.1, "no layer"),
        (
            parse(
                "(float[N,3,16,16] x) => (float[N,3,14,14] y) { y = Conv<group = 3>(x, w) }",
                w=normal(3, 1, 3, 3),
            ),
            IMAGES,
            0.1,
            "no faster",
        ),
    ],
    ids=["budget", "no weights", "depthwise"],
)
def test_it_says_so_if_nothing_helps(model, samples, budget, cause):
    with pytest.warns(UserWarning, match=f"nothing helps.*{cause}"):
        result = onnxsmith.quantize(model, inputs=samples, max_error=budget)
    assert not result.quantized
    assert relative_error(model, result.model, x=samples) < 1e-5


def test_a_budget_of_zero_leaves_even_the_rounding_alone():
    model = parse(
        "(float[N,64] x) => (float[N,64] y) { p = MatMul(x, w) y = Mul(p, k) }",
        w=normal(64, 64),
        k=normal(64),
    )
    result = quantize(model, ROWS, 0)
    assert (result.quantized, result.max_error) == (False, 0)
    assert relative_error(model, result.model, x=NEW_ROWS) == 0


@pytest.mark.parametrize("target", CONSUMERS)
@pytest.mark.parametrize("case", CASES)
def test_files_for_other_runtimes_keep_the_budget_there(case, target, onnx_path):
    make, samples, new = CASES[case]
    expected = outputs(make(), **new)[0]
    assert quantize(make(), samples, 0.04, path=onnx_path, target=target).quantized
    actual = CONSUMERS[target](onnx_path)(new)[0]
    assert np.linalg.norm(actual - expected) < 0.04 * np.linalg.norm(expected)


def test_each_output_has_the_budget_to_itself():
    model = parse(
        """(float[N,64] x) => (float[N,64] large, float[N,64] small) {
        large = MatMul(x, a) p = MatMul(large, b) small = Sin(p) }""",
        a=weights(64, 64, seed=0, fan_in=1e-4),
        b=weights(64, 64, seed=1, fan_in=64),
    )
    result = quantize(model, ROWS, 0.05, mode="static")
    assert not result.quantized
    assert set(result.output_errors) == {"large", "small"}


@pytest.mark.parametrize(
    ("model", "samples", "new", "added"),
    [
        (residual_network(np.geomspace(0.05, 20, 32)), {"x": IMAGES}, {"x": NEW_IMAGES}, {}),
        (encoder_block(gain=[40.0] * 2 + [1.0] * 62), {"ids": IDS}, {"ids": NEW_IDS}, {}),
        (
            encoder_block(offset=[30.0, -30.0] + [0.0] * 62),
            {"ids": IDS},
            {"ids": NEW_IDS},
            {"Add": 1},
        ),
    ],
    ids=["between convolutions", "gain of a norm", "offset of a norm"],
)
def test_outliers_move_into_the_weights_without_a_product(model, samples, new, added):
    plain, smoothed = (
        quantize(model, samples, 10, mode="static", smoothing=on).model for on in (False, True)
    )
    assert relative_error(model, smoothed, **new) < relative_error(model, plain, **new) / 2
    producers = {name: node.op_type for node in smoothed.graph.node for name in node.output}
    quantizers = [node for node in smoothed.graph.node if node.op_type == "QuantizeLinear"]
    rounded = [producers.get(node.input[0]) for node in quantizers]
    assert "Mul" not in rounded
    assert operator_counts(smoothed) - operator_counts(plain) == added


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_outliers_of_an_input_move_into_the_weights(mode):
    scales = np.float32([50] + [1] * 63)
    model = perceptron(w0=weights(64, 64, seed=0, fan_in=64) / scales[:, None])
    errors = [
        relative_error(
            model,
            quantize(model, (ROWS + 3) * scales, 10, mode=mode, smoothing=on).model,
            x=(NEW_ROWS + 3) * scales,
        )
        for on in (False, True)
    ]
    assert errors[1] < errors[0] / 4


def test_bias_correction_removes_the_mean_error_of_the_weights():
    model = parse(
        "(float[N,64] x) => (float[N,8] y) { y = Gemm(x, w, b) }", w=normal(64, 8), b=normal(8)
    )
    plain, corrected = (
        quantize(model, ROWS + 10, mode="weights", bias_correction=on).model for on in (False, True)
    )
    errors = [relative_error(model, found, False, x=NEW_ROWS + 10) for found in (plain, corrected)]
    assert errors[1] < errors[0] / 4


def test_ranges_are_what_their_names_say():
    model = parse("(float[N,64] x) => (float[N,8] y) { y = MatMul(x, w) }", w=normal(64, 8))
    rows = np.abs(np.random.default_rng(0).laplace(size=(1, 4096, 64))).astype(np.float32)

    def reach(**options):
        written = quantize(model, rows, 1, mode="static", smoothing=False, **options).model
        node = next(node for node in written.graph.node if node.op_type == "QuantizeLinear")
        return float(constants(written)[node.input[1]]) * 255

    def squared_error(top):
        return np.sum((np.round(np.minimum(rows, top) / top * 255) * top / 255 - rows) ** 2)

    assert reach(ranges="min-max") == pytest.approx(rows.max())
    assert reach(percentile=99) == pytest.approx(np.percentile(rows, 99), rel=0.04)
    best = min(map(squared_error, np.linspace(5, rows.max(), 40)))
    assert squared_error(reach(ranges="least-error")) < 1.03 * best


def test_no_two_neighbouring_products_overflow_16_bits():
    model = parse(
        "(float[N,64] x) => (float[N,8] y) { y = MatMul(x, w) }", w=1 + normal(64, 8) / 100
    )
    rows, new = (np.float32(x > 0) for x in (ROWS, NEW_ROWS))
    safe, full = (
        quantize(model, rows, 0.01, mode="static", smoothing=False, full_range=on)
        for on in (False, True)
    )
    assert relative_error(model, safe.model, x=new) < 0.01
    assert np.abs(weight_levels(safe.model)[0].astype(int).reshape(32, 2, 8).sum(1)).max() <= 128
    assert full.quantized and weight_levels(full.model)[0].max() == 127
    assert relative_error(model, full.model, False, x=new) < 0.01


def test_convolutions_pair_their_input_channels():
    for levels in weight_levels(quantize(residual_network(), IMAGES, mode="static").model):
        if levels.ndim == 4 and levels.shape[1] == 3:
            assert np.abs(levels).max() == 64
        elif levels.ndim == 4:
            assert np.abs(levels[:, ::2].astype(int) + levels[:, 1::2]).max() <= 128
            assert np.abs(levels).max() > 90


def test_layers_that_cannot_bear_4_bits_get_8():
    model = perceptron("N,T,70", 70)
    rows, new = normal(24, 4, 70), normal(8, 4, 70, seed=99)
    loose, tight = (quantize(model, rows, budget, bits=4) for budget in (0.3, 0.11))
    assert set(forms(loose).values()) == {"weights4"}
    assert set(forms(tight).values()) == {"weights4", "weights8"}
    assert loose.model.opset_import[0].version == 21
    assert sum(x.data_type == onnx.TensorProto.INT4 for x in loose.model.graph.initializer) == 3
    assert relative_error(model, loose.model, x=new) < 0.2
    assert relative_error(model, tight.model, x=new) < 0.11


def test_weights_alone_need_no_samples_and_take_in_tables():
    result = quantize(encoder_block(), None, mode="weights")
    assert result.verified is None and "generated inputs" in result.warnings[0]
    assert result.after.bytes < result.before.bytes / 3
    assert relative_error(encoder_block(), result.model, ids=NEW_IDS) < 0.03


def test_shared_weights_stay_shared():
    model = parse(
        "(float[N,64] x) => (float[N,64] y) { p = MatMul(x, w) t = Tanh(p) y = MatMul(t, w) }",
        w=weights(64, 64, seed=0, fan_in=64),
    )
    assert len(weight_levels(quantize(model, ROWS, mode="weights").model)) == 1


@pytest.mark.parametrize("case", CASES)
def test_all_integer_symmetric_per_tensor(case):
    make, samples, new = CASES[case]
    written = quantize(make(), samples, all_integer=True, symmetric=True, per_tensor=True).model
    assert relative_error(make(), written, **new) < 0.1
    values = constants(written)
    inferred = onnx.shape_inference.infer_shapes(written).graph
    floats = {
        x.name
        for x in (*inferred.input, *inferred.value_info)
        if x.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    } | {name for name, x in values.items() if x.dtype == np.float32}
    producers = {name: node.op_type for node in written.graph.node for name in node.output}
    for node in written.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero_point = (values[name] for name in node.input[1:])
            assert (scale.shape, zero_point) == ((), 0) and zero_point.dtype.kind == "i"
        elif node.op_type != "Relu":
            assert {producers.get(x) for x in node.input if x in floats} <= {"DequantizeLinear"}
    assert {producers[output.name] for output in written.graph.output} == {"DequantizeLinear"}


def test_an_all_integer_file_over_the_budget_is_not_written(onnx_path):
    with pytest.raises(onnxsmith.MismatchError, match=r"all-integer.*0\.001 is allowed"):
        onnxsmith.quantize(perceptron(), onnx_path, ROWS, max_error=0.001, all_integer=True)
    assert not onnx_path.exists()


def test_a_target_states_the_form(tmp_path):
    table = tmp_path / "accelerator.json"
    table.write_text('{"format": 1, "extends": "onnx", "quantized": {"per_tensor": true}}')
    for target, scale_ranks, types in (("tensorrt", {0, 1}, {"int8"}), (table, {0}, None)):
        written = quantize(residual_network(), IMAGES, target=target).model
        values = constants(written)
        nodes = [node for node in written.graph.node if node.op_type == "DequantizeLinear"]
        assert {values[node.input[1]].ndim for node in nodes} == scale_ranks
        if types:
            assert {values[node.input[2]].dtype.name for node in nodes} == types
            assert not any(values[node.input[2]].any() for node in nodes)
        assert relative_error(residual_network(), written, x=NEW_IMAGES) < 0.05


VARIANTS = {
    "gemm with alpha and an addend": (
        """(float[N,64] x) => (float[N,64] y) {
        t = Tanh(x) y = Gemm<alpha = 0.5, transB = 1>(x, w, t) }""",
        {"w": weights(64, 64, seed=0, fan_in=16)},
        (64,),
    ),
    "a bias far above the weights": (
        "(float[N,64] x) => (float[N,8] y) { y = Gemm(x, w, b) }",
        {"w": normal(64, 8) * np.float32([1e-9, 0] + [1] * 6), "b": np.float32([50] * 8)},
        (64,),
    ),
    "groups and Relu6": (
        """(float[N,8,12] x) => (float[N,8,8] y) { a = Conv<group = 2>(x, w) r = Clip(a, low, high)
        d = Conv<group = 16>(r, v) t = Relu(d) y = Conv(t, u) }""",
        {
            "w": normal(16, 4, 3),
            "v": normal(16, 1, 3),
            "u": normal(8, 16, 1),
            "low": np.float32(0),
            "high": np.float32(6),
        },
        (8, 12),
    ),
    "split, gate, concat and an inner output": (
        """(float[N,8,6,6] x) => (float[N,8,12,12] y, float[N,16,6,6] m) {
        c = Conv(x, w) s = Sigmoid(c) m = Mul(c, s) a, b = Split<axis = 1, num_outputs = 2>(m)
        d = Conv(b, v) j = Concat<axis = 1>(a, b, d) z = Resize(j, "", scales) e = Conv(z, u)
        y = ConvTranspose(e, v) }""",
        {
            "w": weights(16, 8, 1, 1, seed=0, fan_in=8),
            "v": weights(8, 8, 1, 1, seed=1, fan_in=8),
            "u": weights(8, 24, 1, 1, seed=2, fan_in=24),
            "scales": np.float32([1, 1, 2, 2]),
        },
        (8, 6, 6),
    ),
    "a result that a branch reads": (
        """(float[N,8,6,6] x) => (float[N,8,6,6] y) { c = Conv(x, w) t = ReduceMax<keepdims = 0>(x)
        go = Greater(t, zero)
        y = If(go) <then_branch = a () => (float[N,8,6,6] p) { p = Relu(c) },
                    else_branch = b () => (float[N,8,6,6] q) { q = Neg(c) }> }""",
        {"w": weights(8, 8, 1, 1, seed=0, fan_in=8), "zero": np.float32(0)},
        (8, 6, 6),
    ),
}


@pytest.mark.parametrize(
    "options",
    [{"mode": "static"}, {"mode": "weights"}, {"all_integer": True}, {"symmetric": True}],
    ids=str,
)
@pytest.mark.parametrize("name", VARIANTS)
def test_other_layers_and_links(name, options):
    graph, arrays, shape = VARIANTS[name]
    model = parse(graph, **arrays)
    result = quantize(model, normal(96, *shape), 1, **options)
    assert "float" not in forms(result).values()
    assert relative_error(model, result.model, x=normal(32, *shape, seed=99)) < 0.08


def test_old_files_are_raised_and_frozen():
    model = perceptron(opset=9)
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims)
        for x in model.graph.initializer
    )
    result = quantize(model, ROWS)
    assert result.quantized and result.model.opset_import[0].version == 13
    assert len(result.warnings) == 2
    assert relative_error(model, result.model, x=NEW_ROWS) < 0.04


def test_a_quantized_model_is_left_alone():
    once = quantize(residual_network(), IMAGES, mode="static").model
    again = quantize(once, IMAGES)
    assert not again.quantized
    np.testing.assert_allclose(*(outputs(x, x=NEW_IMAGES)[0] for x in (again.model, once)), 1e-4)


def test_the_same_input_gives_the_same_bytes():
    first, second = (
        onnxsmith.quantize(residual_network(), inputs=IMAGES, threads=threads, max_error=0.008)
        for threads in (1, 2)
    )
    assert first.quantized
    assert first.model.SerializeToString() == second.model.SerializeToString()
