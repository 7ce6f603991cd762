"""Tables of what a consumer takes, and the rewrites around the rest."""

from pathlib import Path

import onnx
import pytest
import torch
from commands import operators, parse, refusal, report
from fitting import assert_computes, attributes, fit, graph, table

import onnxsmith

IMAGE = "float[n,4,7,10] x"
PAIR = "float[n,4,7,10] x, float[4,1,10] z"
POOL = "kernel_shape=[3,2],strides=[2,3],pads=[1,0,1,1],ceil_mode=1"

# The operator that the target lacks is the last.
COMPOSED = [
    *[
        (IMAGE, f"y = {call}", 20)
        for call in [
            "Abs(x)", "Ceil(x)", "Celu<alpha=0.7>(x)", "Clip(x,#-0.5,#1.5)", "CumSum(x,#2)",
            "DepthToSpace<blocksize=2>(x)", 'DepthToSpace<blocksize=2,mode="CRD">(x)',
            "Elu<alpha=0.3>(x)", "Erf(x)", "Expand(x,[2,1,1,1,1])", "Flatten<axis=2>(x)",
            "Gather<axis=3>(x,[2,3,-1,0])", "Gelu(x)", 'Gelu<approximate="tanh">(x)',
            "GlobalAveragePool(x)", "GlobalMaxPool(x)", "HardSigmoid(x)", "HardSwish(x)",
            "Hardmax<axis=1>(x)", "InstanceNormalization(x,w[4],w[4])",
            "LayerNormalization(x,w[10],w[10])", "LeakyRelu<alpha=1.5>(x)", "LogSoftmax<axis=1>(x)",
            "LpNormalization<p=1>(x)", "MatMul(x,w[10,3])", "Mish(x)", "Neg(x)",
            "PRelu(x,w[4,1,1])", "Pad(x,[0,0,1,-2,0,1,2,1],#0.5)",
            'Pad<mode="reflect">(x,[0,0,1,2,0,0,2,1])', 'Pad<mode="edge">(x,[0,0,1,2,0,0,2,1])',
            "Pow(x,#3.0)", "ReduceL2(x,[1,3])", "ReduceMean(x,[1,3])", "ReduceMin(x,[2])",
            "ReduceSum<keepdims=0>(x,[2])", "Relu(x)", "Resize(x,,[1,1,2,3.0])",
            'Resize<mode="cubic">(x,,[1,1,1.7,0.6])', "Resize(x,,[1,1,1.7,0.6])", "Round(x)",
            "Sigmoid(x)", "Sign(x)", "Slice(x,[8],[1],[3],[-3])", "Softmax<axis=2>(x)",
            "Softplus(x)", "Tanh(x)", "Tile(x,[1,2,1,3])", "Trilu(x,#1)",
            "BatchNormalization(x,w[4],w[4],w[4],[1,2,3,0.5])",
            f"MaxPool<{POOL},dilations=[2,1]>(x)", f"AveragePool<{POOL}>(x)",
            f"AveragePool<{POOL},count_include_pad=1>(x)",
            "ConvTranspose<group=2,strides=[2,3],pads=[1,0,0,2],output_padding=[1,1]>(x,w[4,3,3,2])",
        ]
    ],
    *[(PAIR, f"y = {op}(x,z)") for op in ["Div", "Less", "LessOrEqual", "Max", "Mean", "Sub"]],
    ("float[5,3] x", "y = Gemm<transA=1,transB=1,alpha=2.0,beta=0.5>(x,w[4,5],w[4])"),
    (IMAGE, 'y = Einsum<equation="nchw,kw->nkh">(x,w[3,10])'),
    (IMAGE, "y = Softmax<axis=2>(x)", 11),
    (IMAGE, "y = GroupNormalization<num_groups=2>(x,w[4],w[4])", 21),
    (IMAGE, "y = RMSNormalization(x,w[10])", 23),
    ("float[n,2,4,6] x", "y = SpaceToDepth<blocksize=2>(x)"),
    ("float[n,2,4,6] x, float[n,3,3,2] g", "y = GridSample(x,g)"),
    ("int64[4,9] x", "y = Mod(x,#-2)"),
    ("bool[4,9] x, bool[9] z", "y = Xor(x,z)"),
]  # fmt: skip


@pytest.mark.parametrize("case", COMPOSED, ids=lambda case: case[1][4:40])
def test_a_missing_operator_is_composed(case, tmp_path):
    source = graph(*case)
    missing = operators(source)[-1]
    _, fitted = fit(source, table(tmp_path, extends="onnx", operators={missing: False}), tmp_path)
    assert missing not in operators(fitted)
    assert_computes(fitted, source)


def test_formulas_build_on_each_other(tmp_path):
    allowed = ["Add", "Mul", "Relu", "Exp", "Reciprocal", "Sqrt", "Reshape", "Conv", "ReduceSum"]
    source = graph(
        "float[2,5,8] x",
        """a = LayerNormalization(x,w[8],w[8]) m = MatMul(a,w[8,6]) g = Gelu(m) h = HardSwish(g)
           y = Tanh(h)""",
        20,
    )
    _, fitted = fit(source, table(tmp_path, operators=allowed), tmp_path)
    assert set(operators(fitted)) <= set(allowed)
    assert_computes(fitted, source)


def ranks(model):
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shaped = [len(value.type.tensor_type.shape.dim) for value in inferred.value_info]
    return shaped + [len(tensor.dims) for tensor in inferred.initializer]


@pytest.mark.parametrize(
    "step",
    [
        "Transpose<perm=[0,1,3,2,4,5]>(a)",
        "Transpose<perm=[5,3,0,4,2,1]>(a)",
        "Add(a,w[2,1,3,1,5])",
        "Mul(a,w[3,2,1])",
        "Softmax<axis=2>(a)",
        "ReduceMax(a,[1,4])",
        "MatMul(a,w[2,1,3,5,4])",
        "Concat<axis=3>(a,a)",
        "Slice(a,[1,0],[9,3],[2,5])",
        "Gather<axis=3>(a,[2,0])",
        "Pad(a,[0,1,0,0,2,0,0,0,0,1,0,0])",
        "LayerNormalization(a,w[5],w[5])",
    ],
)
def test_a_rank_limit(step, tmp_path):
    source = graph(
        "float[n,240] x", f"a = Reshape(x,[-1,2,4,3,2,5]) b = {step} y = Flatten<axis=2>(b)"
    )
    _, fitted = fit(source, table(tmp_path, extends="onnx", max_rank=4), tmp_path)
    assert max(ranks(fitted)) <= 4
    assert_computes(fitted, source)


def fit_entry(folder, inputs, body, **entry):
    """The nodes of the last node's operator, after the target has limited that."""
    source = graph(inputs, body)
    op = operators(source)[-1]
    _, fitted = fit(source, table(folder, extends="onnx", operators={op: entry}), folder)
    assert_computes(fitted, source)
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in fitted.graph.initializer}
    nodes = [node for node in fitted.graph.node if node.op_type == op]
    return [(attributes(node), [constants.get(name) for name in node.input]) for node in nodes]


def test_a_window_is_spelled_out(tmp_path):
    body = 'y = Conv<auto_pad="SAME_LOWER",strides=[2,2]>(x,w[3,4,2,3])'
    ((found, _),) = fit_entry(tmp_path, IMAGE, body, forms=["explicit_window"])
    assert "auto_pad" not in found
    assert (found["kernel_shape"], found["pads"]) == ([2, 3], [1, 1, 0, 0])


@pytest.mark.parametrize(
    "call",
    ["Conv<{}>(x,w[3,4,3,3])", "ConvTranspose<{}>(x,w[4,3,3,3])", "MaxPool<{}>(x)"],
)
def test_unequal_pads_move_out(call, tmp_path):
    body = "y = " + call.format("kernel_shape=[3,3],pads=[0,1,2,0]")
    ((found, _),) = fit_entry(tmp_path, IMAGE, body, forms=["symmetric_pads"])
    assert found["pads"] == [0, 0, 0, 0]


def test_a_signal_becomes_an_image(tmp_path):
    body = "y = Conv<strides=[2],pads=[1,2]>(x,w[3,4,3])"
    ((found, _),) = fit_entry(tmp_path, "float[n,4,9] x", body, ranks=[4, 4])
    assert (found["strides"], found["pads"]) == ([1, 2], [0, 1, 0, 2])


def test_resize_by_sizes_or_by_scales(tmp_path):
    static = "float[2,4,7,10] x"
    ((_, inputs),) = fit_entry(tmp_path, static, "y = Resize(x,,[1,1,2,0.5])", forms=["sizes"])
    assert inputs[3].tolist() == [2, 4, 14, 5]
    ((_, inputs),) = fit_entry(tmp_path, static, "y = Resize(x,,,[2,4,21,15])", forms=["scales"])
    assert inputs[2].tolist() == [1, 1, 3, 1.5]


def test_sizes_do_not_replace_scales_that_sample_elsewhere(tmp_path):
    body = 'y = Resize<mode="linear">(x,,[1,1,1.5,1])'
    assert fit_entry(tmp_path, IMAGE, body, forms=["sizes"]) == []


def test_operand_order(tmp_path):
    ((_, inputs),) = fit_entry(tmp_path, IMAGE, "y = Add(w[10],x)", forms=["constant_second"])
    assert [x is None for x in inputs] == [True, False]
    assert fit_entry(tmp_path, IMAGE, "y = Sub(w[10],x)", forms=["constant_second"]) == []


def test_attribute_values(tmp_path):
    body = f"y = AveragePool<{POOL},count_include_pad=1>(x)"
    limits = {"ceil_mode": [0], "count_include_pad": [0]}
    ((found, _),) = fit_entry(tmp_path, "float[n,4,h,10] x", body, attributes=limits)
    assert not limits.keys() & found.keys()


def test_a_target_without_int64(tmp_path):
    source = graph("int64[n,5] x", "a = Add(x,#3) g = Gather(w[7,4],a) y = ArgMax<axis=2>(g)")
    result, fitted = fit(
        source, table(tmp_path, extends="onnx", types=["float32", "int32"]), tmp_path
    )
    ports = [*fitted.graph.input, *fitted.graph.output]
    assert [port.type.tensor_type.elem_type for port in ports] == [onnx.TensorProto.INT32] * 2
    assert operators(fitted) == ["Add", "Gather", "ArgMax", "Cast"]
    assert sum("lacks int64" in warning for warning in result.warnings) == 3
    assert_computes(fitted, source)


def test_a_constant_that_int32_does_not_hold_is_refused(tmp_path):
    source = graph("int64[5] x", "y = Mul(x,#8589934592)")
    for target in (table(tmp_path, extends="onnx", types=["int32"]), "openvino"):
        with pytest.raises(onnxsmith.UnsupportedError, match=r"Mul.*int(32|64)"):
            fit(source, target, tmp_path)


def test_tensorrt_gets_what_its_documents_list(tmp_path):
    source = graph(
        "float[n,4,9] x",
        """p = MaxPool<kernel_shape=[2],dilations=[2]>(x) a = AveragePool<kernel_shape=[2]>(p)
           u = Unsqueeze(a,[2]) r = Resize<mode="cubic">(u,,[1,1,1,2.0]) y = Mish(r)""",
    )
    assert len(onnxsmith.inspect(source, target="tensorrt").misfits) == 3
    _, fitted = fit(source, "tensorrt", tmp_path)
    assert not {"MaxPool", "Resize"} & set(operators(fitted))
    assert "Mish" in operators(fitted)
    assert_computes(fitted, source)
    _, older = fit(source, "tensorrt-8.5", tmp_path)
    assert older.opset_import[0].version == 17
    assert_computes(older, source)


def test_what_cannot_fit_is_refused_and_listed(tmp_path):
    onnx.save(graph(IMAGE, "a = Sin(x) b = Sin(a) y = Relu(b)"), source := tmp_path / "in.onnx")
    target = table(tmp_path, name="npu", operators=["Relu"], static_shapes=True)
    message = refusal("optimize", source, tmp_path / "out.onnx", "--target", target)
    for part in ("'npu'", "Sin", "and 1 like it", "needs a static shape"):
        assert part in message
    assert not (tmp_path / "out.onnx").exists()
    assert len(onnxsmith.inspect(source, target=target).misfits) == 3


def test_other_operators_need_a_place_in_the_table(tmp_path):
    source = parse("(float[4] x) => (float[4] y) { y = Mine(x) }")
    with pytest.raises(onnxsmith.UnsupportedError, match="not a standard one"):
        fit(source, table(tmp_path, extends="onnx"), tmp_path)
    assert (
        fit(source, table(tmp_path, extends="onnx", custom_operators=["Mine"]), tmp_path)[
            0
        ].warnings
        == []
    )
    assert "plugin" in fit(source, "tensorrt", tmp_path)[0].warnings[0]


@pytest.mark.parametrize("optimize", [True, False])
def test_export_takes_a_table(optimize, tmp_path):
    model = torch.nn.Sequential(
        torch.nn.Conv1d(3, 4, 3), torch.nn.InstanceNorm1d(4), torch.nn.GELU()
    )
    limits = {"InstanceNormalization": False, "Conv": {"ranks": [4, 4]}}
    target = table(tmp_path, extends="onnx", opsets=[11, 13], operators=limits)
    path = tmp_path / "m.onnx"
    assert onnxsmith.export(
        model.eval(), (torch.randn(2, 3, 9),), path, target=target, optimize=optimize
    ).verified
    exported = onnx.load(path)
    assert exported.opset_import[0].version == 13
    assert "InstanceNormalization" not in operators(exported)
    with pytest.raises(onnxsmith.Error, match="from 11 to 13, not 18"):
        onnxsmith.export(model, (torch.randn(2, 3, 9),), path, target=target, opset_version=18)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{"format": 1,\n "operators": [Relu]}', "line 2"),
        ("[" * 5000, "nested too deeply"),
        ('["Relu"]', "must be an object"),
        ('{"operators": ["Relu"]}', "lacks the key 'format'"),
        ('{"format": 2, "later": 1}', "reads format 1"),
        ('{"format": 1}', "lists no operators"),
        ('{"format": 1, "format": 1}', "'format' twice"),
        ('{"format": 1, "operator": ["Relu"]}', "Did you mean 'operators'"),
        ('{"format": 1, "operators": ["relu"]}', "Did you mean 'Relu'"),
        ('{"format": 1, "extends": "openvin"}', "Did you mean 'openvino'"),
        ('{"format": 1, "extends": "onnx", "types": ["float33"]}', "'float32'"),
        ('{"format": 1, "extends": "onnx", "max_rank": -1}', "'max_rank' must be a whole"),
        ('{"format": 1, "extends": "onnx", "opsets": [13, 11]}', "[lowest, highest]"),
        ('{"format": 1, "operators": {"Relu": 1}}', "'operators.Relu' must be true, false"),
        ('{"format": 1, "operators": {"Relu": {"forms": ["sizes"]}}}', "does not concern Relu"),
        ('{"format": 1, "operators": {"Conv": {"attributes": {"pad": []}}}}', "no attribute 'pad'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_table_is_explained(text, cause, tmp_path):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(onnxsmith.Error) as caught:
        fit(graph(IMAGE, "y = Relu(x)"), tmp_path / "t.json", tmp_path)
    assert "t.json" in str(caught.value)
    assert cause in str(caught.value)


def test_names_of_targets(tmp_path):
    onnx.save(graph(IMAGE, "y = Relu(x)"), source := tmp_path / "in.onnx")
    command = ("optimize", source, tmp_path / "out.onnx", "--target")
    assert report(*command, "OpenVINO")["verified"]
    assert "Did you mean 'tensorrt'" in refusal(*command, "tensort")
    assert "missing.json" in refusal(*command, "missing.json")


def test_the_manual_s_table(tmp_path):
    page = (Path(__file__).parents[2] / "docs/targets.md").read_text()
    (tmp_path / "npu.json").write_text(page.split("```json")[1].split("```")[0])
    source = graph(
        "float[2,3,8] x",
        """c = Conv(x,w[4,3,3]) h = HardSwish(c) m = ReduceMean<keepdims=0>(h,[2])
           y = Gemm(m,w[4,5],w[5])""",
    )
    _, fitted = fit(source, tmp_path / "npu.json", tmp_path)
    assert set(operators(fitted)) <= {"Add", "Conv", "GlobalAveragePool", "Mul", "Relu", "Reshape"}
    assert_computes(fitted, source)
