"""`fp16=True`: what is converted, what stays, and whether the measured error is true."""

import numpy as np
import onnx
import onnxruntime
import pytest
from commands import call, normal, operators, parse, report, write
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from random_graphs import generate
from random_graphs.check import Invalid, reference_runs
from reference import load

import onnxsmith

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LOWEST = np.finfo(np.float32).min
W, V = normal(16, 16, seed=1) / 4, normal(16, 16, seed=2) / 4
X = normal(5, 16)
ROWS = "(float[N,16] x) => (float[N,16] y)"


def convert(tmp_path, graph, opset=18, options=None, **weights):
    source = graph if isinstance(graph, onnx.ModelProto) else parse(graph, opset, **weights)
    result = onnxsmith.optimize(source, tmp_path / "half.onnx", fp16=True, **options or {})
    half = onnx.load(tmp_path / "half.onnx")
    onnx.checker.check_model(half, full_check=True)
    assert (half.graph.input, half.graph.output) == (source.graph.input, source.graph.output)
    return result, source, half


def kept(result):
    return {(entry["node"].split()[0], entry["reason"]) for entry in result.float16["kept"]}


def weight_types(model):
    return {t.name: t.data_type for t in model.graph.initializer}


def error(source, half, **feeds):
    """ONNX's reference evaluator computes in NumPy's float16, so it shows overflow."""
    expected = load(source).run(None, feeds)
    errors = []
    for runner in (
        ReferenceEvaluator(half),
        onnxruntime.InferenceSession(half.SerializeToString()),
    ):
        pairs = zip(expected, runner.run(None, feeds), strict=True)
        errors += [np.abs(a - e).max() / np.abs(e).max() for e, a in pairs]
    return np.max(errors)


def test_layers_are_converted_between_two_casts(tmp_path):
    graph = ROWS + "{ a = MatMul(x, w) r = Relu(a) y = MatMul(r, v) }"
    result, source, half = convert(tmp_path, graph, options={"inputs": {"x": X}}, w=W, v=V)
    assert operators(half) == ["Cast", "MatMul", "Relu", "MatMul", "Cast"]
    assert set(weight_types(half).values()) == {TensorProto.FLOAT16}
    assert result.float16 == {"converted": 3, "casts": 2, "kept": []}
    assert (result.verified, result.warnings) == (True, [])
    assert result.max_error == result.output_errors["y"]
    assert 1e-4 < error(source, half, x=X) <= result.max_error * 1.01 < 2e-3


@pytest.mark.parametrize(
    ("factor", "reason"), [(1e6, "too large for float16"), (1e-7, "too small for float16")]
)
def test_a_weight_out_of_range_stays(factor, reason, tmp_path):
    graph = ROWS + "{ a = MatMul(x, w) n = LayerNormalization<epsilon=0.0>(a, g) y = MatMul(n, v) }"
    weights = {"w": W * np.float32(factor), "v": V, "g": np.ones(16, np.float32)}
    result, source, half = convert(tmp_path, graph, options={"verify": False}, **weights)
    assert kept(result) == {("MatMul", reason), ("LayerNormalization", reason)}
    assert (weight_types(half)["w"], weight_types(half)["v"]) == (1, TensorProto.FLOAT16)
    assert (result.verified, result.max_error) == (None, None)
    assert error(source, half, x=X) < 2e-3


def test_a_tiny_bias_does_not_keep_its_layer(tmp_path):
    result, *_ = convert(tmp_path, ROWS + "{ y = Gemm(x, w, b) }", w=W, b=normal(16) * 1e-9)
    assert not kept(result)


def test_values_that_overflow_only_on_the_given_inputs(tmp_path):
    graph = ROWS + "{ a = MatMul(x, w) t = Softsign(a) y = MatMul(t, v) }"
    weights, large = {"w": W * 40, "v": V}, X * 5000
    result, *_ = convert(tmp_path, graph, **weights)
    assert not kept(result)
    result, source, half = convert(tmp_path, graph, options={"inputs": {"x": large}}, **weights)
    assert {op for op, _ in kept(result)} == {"MatMul", "Softsign"}
    assert error(source, half, x=large) < 2e-3


def test_a_written_out_norm_takes_values_that_no_sample_had(tmp_path):
    graph = """{ a = MatMul(x, w) s = Mul(a, a) m = ReduceMean(s, last) e = Add(m, tiny)
        r = Sqrt(e) n = Div(a, r) y = MatMul(n, v) }"""
    constants = {"last": np.array([1]), "tiny": np.float32(1e-12)}
    result, source, half = convert(tmp_path, ROWS + graph, w=W, v=V, **constants)
    assert {reason for _, reason in kept(result)} == {"sums and statistics"}
    assert result.float16["casts"] == 4
    assert error(source, half, x=np.concatenate([X * 2000, X * 0])) < 2e-3


def test_a_guard_against_zero_survives(tmp_path):
    graph = """{ a = MatMul(x, w) s = Abs(a) g = Max(s, tiny) q = Div(a, g) y = MatMul(q, v) }"""
    _, source, half = convert(tmp_path, ROWS + graph, w=W, v=V, tiny=np.float32(1e-12))
    assert error(source, half, x=np.concatenate([X, X * 0])) < 2e-3


MASKS = {
    "added": "f = Cast<to=1>(hide) m = Mul(f, lowest) s = Add(a, m)",
    "chosen": "s = Where(hide, lowest, a)",
}


@pytest.mark.parametrize("way", MASKS)
def test_a_mask_that_hides_nothing_in_the_samples(way, tmp_path):
    graph = f"""(float[N,16] x) => (float[N,16] y) {{ hide = Greater(x, far) a = MatMul(x, w)
        {MASKS[way]} p = Softmax(s) y = MatMul(p, v) }}"""
    _, source, half = convert(tmp_path, graph, w=W, v=V, lowest=LOWEST, far=np.float32(100))
    assert weight_types(half)["v"] == TensorProto.FLOAT16
    assert error(source, half, x=np.concatenate([X, X * 0 + 101])) < 2e-3


def test_fused_attention_gets_a_mask_in_range(tmp_path):
    graph = """(float[1,1,4,16] x, bool[4,4] hide) => (float[1,1,4,16] y) {
        m = Where(hide, low, zero) q = MatMul(x, w) y = Attention(q, x, x, m) }"""
    feeds = {"x": normal(1, 1, 4, 16), "hide": np.triu(np.ones((4, 4), bool), 1)}
    constants = {"low": np.float32(-1e20), "zero": np.float32(0)}
    options = {"verify": False, "inputs": feeds}
    result, source, half = convert(tmp_path, graph, 23, options, w=W, **constants)
    assert ("Where", "too large for float16") in kept(result)
    assert not {"MatMul", "Attention"} & {op for op, _ in kept(result)}
    assert error(source, half, **feeds) < 2e-3
    all_hidden = feeds | {"hide": np.ones((4, 4), bool)}
    assert np.isfinite(ReferenceEvaluator(half).run(None, all_hidden)).all()


def test_a_distant_bound_is_brought_in(tmp_path):
    graph = ROWS + "{ a = MatMul(x, w) c = Clip(a, low, high) y = MatMul(c, v) }"
    result, source, half = convert(tmp_path, graph, w=W, v=V, low=np.float32(-1), high=-LOWEST)
    assert not kept(result)
    assert error(source, half, x=X) < 2e-3


def test_positions_beyond_those_of_the_samples(tmp_path):
    graph = """{ n = Shape<end=1>(x) count = Squeeze(n) i = Range(zero, count, one)
        f = Cast<to=1>(i) column = Unsqueeze(f, second) angles = Mul(column, rates)
        waves = Sin(angles) s = Add(x, waves) y = MatMul(s, w) }"""
    integers = {"zero": np.int64(0), "one": np.int64(1), "second": np.array([1])}
    result, source, half = convert(tmp_path, ROWS + graph, w=W, rates=normal(16), **integers)
    assert ("Sin", "positions, counts and angles") in kept(result)
    assert error(source, half, x=normal(5000, 16)) < 2e-3


def test_the_search_finds_a_cancellation(tmp_path):
    graph = """{ a = MatMul(x, w) t = Tanh(a) high = Add(t, offset) r = Abs(high)
        d = Sub(r, offset) b = MatMul(d, v) u = Tanh(b) y = MatMul(u, w) }"""
    weights = {"w": W, "v": V, "offset": np.float32(100)}
    result, source, half = convert(tmp_path, ROWS + graph, **weights)
    assert ("Sub", "measured error") in kept(result)
    assert {"Add", "Abs", "Sub"} <= {op for op, _ in kept(result)} <= {"Add", "Abs", "Sub", "Tanh"}
    assert result.verified
    assert "stayed in float32 for the measured error" in result.warnings[0]
    assert error(source, half, x=X) < 1e-2

    result, source, half = convert(tmp_path, ROWS + graph, options={"rtol": 0.9}, **weights)
    assert not kept(result)
    assert 1e-2 < result.max_error < 0.9


def test_a_few_turned_ties_are_told(tmp_path):
    graph = "(float[20000,16] x) => (int64[20000,1] y) { a = MatMul(x, w) y = ArgMax<axis=1>(a) }"
    result, *_ = convert(tmp_path, graph, w=W)
    assert (result.verified, kept(result)) == (True, set())
    assert "% of the elements of 'y'" in result.warnings[0]


def test_subgraphs_are_measured_and_converted(tmp_path):
    graph = """(float[5,16] x, bool c) => (float[5,16] y) { z = Loop(twice, yes, x) <
        body = b (int64 i, bool go, float[5,16] s) => (bool on, float[5,16] t) {
            on = Identity(go) a = MatMul(s, w) big = Mul(a, a) bigger = Mul(big, large)
            t = Softsign(bigger) }>
        y = If(c) <then_branch = p () => (float[5,16] o) { o = MatMul(z, v) },
                   else_branch = q () => (float[5,16] o) { n = Neg(z) o = Add(n, x) }> }"""
    constants = {"twice": np.int64(2), "yes": np.bool_(True), "large": np.float32(6e4)}
    result, source, half = convert(
        tmp_path, graph, options={"verify": False}, w=W, v=V, **constants
    )
    assert {("Mul", "too large for float16"), ("Softsign", "too large for float16")} <= kept(result)
    assert TensorProto.FLOAT16 in {t.data_type for t in all_initializers(half.graph)}
    assert "MatMul" not in {op for op, _ in kept(result)}
    for c in (True, False):
        assert error(source, half, x=np.abs(X) + 1, c=np.array(c)) < 2e-2


def all_initializers(graph):
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from all_initializers(attribute.g)


def test_a_branch_that_no_sample_takes_is_told(tmp_path):
    graph = """{ top = ReduceMax<keepdims=0>(x) c = Greater(top, far)
        y = If(c) <then_branch = p () => (float[N,16] o) { o = MatMul(x, v) },
                   else_branch = q () => (float[N,16] o) { o = MatMul(x, w) }> }"""
    result, *_ = convert(tmp_path, ROWS + graph, w=W, v=V, far=np.float32(1e3))
    assert "no sample input reaches 1 node" in result.warnings[0]


def test_quantized_units_stay_whole(tmp_path):
    graph = """{ a = MatMul(x, v) q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z)
        w = DequantizeLinear(small, s, z) m = MatMul(d, w) r = QuantizeLinear(m, s, z)
        y = DequantizeLinear(r, s, z) }"""
    constants = {"small": (W * 20).astype(np.int8), "s": np.float32(0.05), "z": np.int8(0)}
    _, _, half = convert(tmp_path, ROWS + graph, options={"verify": False}, v=V, **constants)
    steps = operators(half)
    assert steps[:3] == ["Cast", "MatMul", "Cast"]
    assert steps.count("Cast") == 2
    assert weight_types(half)["s"] == TensorProto.FLOAT


def test_a_weight_that_both_types_read_is_stored_once(tmp_path):
    graph = """(float[N,64] x) => (float[N,64] y, float[N,64] z) {
        y = MatMul(x, w) e = Exp(x) z = MatMul(e, w) }"""
    result, _, half = convert(tmp_path, graph, w=normal(64, 64))
    assert result.float16["converted"] == 1
    assert weight_types(half) == {"w": TensorProto.FLOAT}


def test_a_model_that_does_not_run_is_converted_with_a_warning(tmp_path):
    source = parse(ROWS + "{ a = MatMul(x, w) y = custom.Thing(a) }", w=W)
    source.opset_import.add(domain="custom", version=1)
    result, _, half = convert(tmp_path, source)
    assert (result.verified, kept(result)) == (None, {("Thing", "no float16 form")})
    assert any("by operators and weights alone" in warning for warning in result.warnings)
    assert operators(half) == ["Cast", "MatMul", "Cast", "Thing"]


def test_a_target_keeps_what_it_has_only_in_float32(tmp_path):
    graph = (
        "(float[5,16] x) => (float[5,16] y) { a = MatMul(x, w) p = PRelu(a, s) y = MatMul(p, v) }"
    )
    weights = {"w": W, "v": V, "s": normal(16)}
    result, *_ = convert(tmp_path, graph, options={"target": "opencv"}, **weights)
    assert (result.verified, kept(result)) == (True, {("PRelu", "no float16 form")})


def test_a_recurrent_layer_that_gives_only_its_state(tmp_path):
    graph = """(float[5,1,16] x) => (float[1,1,16] y) { "", y = RNN<hidden_size=16>(x, w, r) }"""
    result, *_ = convert(tmp_path, graph, w=W[None] / 8, r=V[None] / 8)
    assert (result.verified, result.float16["converted"], result.warnings) == (True, 1, [])


def test_converting_twice_changes_nothing(tmp_path):
    _, _, half = convert(tmp_path, ROWS + "{ y = MatMul(x, w) }", w=W)
    result, _, again = convert(tmp_path, half)
    assert "the model does not compute in float32" in result.warnings[0]
    assert operators(again) == operators(half)


def test_the_command(tmp_path):
    source = write(tmp_path / "in.onnx", ROWS + "{ a = MatMul(x, w) y = Exp(a) }", w=W / 10)
    found = report("optimize", source, tmp_path / "out.onnx", "--fp16")
    assert [entry["reason"] for entry in found["float16"]["kept"]] == ["exponentials"]
    assert report("verify", source, tmp_path / "out.onnx")["verified"]
    done = call("optimize", source, tmp_path / "out.onnx", "--fp16")
    assert "1 kept in float32" in done.stdout + done.stderr


@pytest.mark.parametrize("target", ["onnx", "onnxruntime"])
def test_export(target, onnx_path):
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(64, 4, 256, activation="gelu", batch_first=True).eval()
    x = torch.randn(2, 9, 64)
    result = onnxsmith.export(layer, (x,), onnx_path, fp16=True, target=target)
    assert (result.verified, kept(result)) == (True, set())
    assert onnx_path.stat().st_size < 2.3 * sum(p.numel() for p in layer.parameters())
    session = onnxruntime.InferenceSession(onnx_path)
    (actual,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    torch.testing.assert_close(torch.from_numpy(actual), layer(x), rtol=0, atol=1e-2)


@pytest.mark.parametrize("first", [0, pytest.param(1000, marks=pytest.mark.sweep)])
def test_random_graphs_stay_valid_and_load(first, tmp_path):
    converted = 0
    for seed in range(first, 2 * first + 100):
        sample = generate(seed)
        try:
            ((_, feeds, expected),) = reference_runs(sample.model, sample.runs[:1])
        except Invalid:
            continue
        result = onnxsmith.optimize(sample.model, tmp_path / "m.onnx", fp16=True, inputs=feeds)
        assert not any("does not run" in warning for warning in result.warnings), seed
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        actual = load((tmp_path / "m.onnx").read_bytes()).run(None, feeds)
        assert [a.dtype for a in actual] == [e.dtype for e in expected], seed
        converted += result.float16["converted"] > 0
    assert converted > 50
