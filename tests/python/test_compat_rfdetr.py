"""Each function and method of `compat.rfdetr`, with the graph run before and after."""

import io
import json
from collections import Counter

import numpy as np
import onnx
import pytest
import reference
import torch
from graph_models import LAYERS, X, parse, run
from numpy.testing import assert_allclose, assert_array_equal
from rfdetr_models import AXES, HEADS, block, evaluate, feeds, traced

import onnxsmith
from onnxsmith.compat import rfdetr
from onnxsmith.compat.rfdetr import OnnxOptimizer, export_onnx, onnx_simplify

pytestmark = pytest.mark.filterwarnings("ignore:the GroupNorm plugin")
both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def operators(optimizer):
    return Counter(node.op for node in optimizer.graph.nodes)


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_unchanged(optimizer, source, **sizes):
    inputs = feeds(**sizes)
    expected = reference.load(source).run(None, inputs)
    assert_allclose(evaluate(optimizer.graph, inputs), expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(rfdetr.CustomOpSymbolicRegistry, "_OPTIMIZER", [])


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "a.onnx é" / "m.onnx"
    file.parent.mkdir()
    onnx.save(parse(LAYERS), file)
    return file


def test_loading_saving_and_logging(path, capsys):
    optimizer = OnnxOptimizer(path)
    assert optimizer.severity == 20 and optimizer.load_onnx(path) == parse(LAYERS)
    optimizer.info("silent")
    optimizer.set_severity(0)
    optimizer.info("Model")
    assert optimizer.save_onnx(path) is None
    printed = capsys.readouterr().out
    assert "Model .. 3 nodes, 6 tensors, 1 inputs, 1 outputs" in printed and "silent" not in printed
    assert_array_equal(run(onnx.load(path), x=X), run(parse(LAYERS), x=X))
    for missing in (OnnxOptimizer, optimizer.load_onnx):
        with pytest.raises(AssertionError, match="not found"):
            missing(path.with_name("none.onnx"))


def test_select_outputs_and_cleanup():
    model = parse("m (float[3,4] x) => (float[3,4] a, float[3,4] b, float[3,4] c)"
                  "{ a = Neg(x)  b = Abs(x)  c = Exp(x) }")  # fmt: skip
    optimizer = OnnxOptimizer(model)
    optimizer.select_outputs([2, 0], ["a", "b"])
    assert optimizer.cleanup() is None
    result = optimizer.cleanup(return_onnx=True)
    assert [output.name for output in result.graph.output] == ["a", "b"]
    assert len(result.graph.node) == 2 and len(model.graph.output) == 3
    assert_array_equal(run(result, x=X), np.array(run(model, x=X))[[2, 0]])


def test_find_node_input_and_output():
    optimizer = OnnxOptimizer(parse("m (float[3,4] x) => (float[3,4] y) { y = Mul(x, x) }"))
    (node,) = optimizer.graph.nodes
    assert optimizer.find_node_input(node, "x") == 1
    assert optimizer.find_node_input(node, value=optimizer.graph.inputs[0]) == 1
    assert optimizer.find_node_output(node, "y") == 0
    for find in (optimizer.find_node_input, optimizer.find_node_output):
        with pytest.raises(ValueError, match="not found"):
            find(node, "z")
    assert_array_equal(run(optimizer.graph, x=X)[0], X * X)


def test_common_opt(registry):
    seen = []
    assert rfdetr.register_optimizer()(seen.append) == seen.append
    optimizer = OnnxOptimizer(traced())
    model = optimizer.common_opt(return_onnx=True)
    assert seen == [optimizer] and len(model.graph.value_info) == len(model.graph.node) - 1
    assert not {"Constant", "Shape"} & set(operators(optimizer))
    assert_unchanged(optimizer, traced())


@both_shapes
def test_resize_fix(dynamic):
    optimizer = OnnxOptimizer(traced(dynamic))
    assert [optimizer.resize_fix(), optimizer.resize_fix()] == [1, 0]
    (resize,) = optimizer.graph.find("Resize")
    assert resize.inputs[2] is None and resize.i(3).op == "Concat"
    assert_unchanged(optimizer, traced(dynamic))
    if dynamic:  # Only now does an odd size run.
        assert evaluate(optimizer.graph, feeds(size=5))[0].shape == (2, 25, 128)


@pytest.mark.parametrize(
    "tail",
    [
        "y = Relu(r)",
        "t = Relu(r)  y = Neg(t)",
        "t = Relu(r)  y = Add(t, r)",
        "t = Relu(r)  g = GlobalMaxPool(x)  y = Mul(t, g)",
        "t = MaxPool<kernel_shape = [2,2], strides = [2,2]>(r)  y = Add(t, x)",
    ],
)
def test_resize_without_a_skip_connection_stays(tail):
    head = "m (float[1,2,H,W] x) => (float[1,2,?,?] y) <float[4] s = {1,1,2,2}>"
    assert OnnxOptimizer(parse(f'{head} {{ r = Resize(x, "", s)  {tail} }}')).resize_fix() == 0


def test_adjust_add_node():
    optimizer = OnnxOptimizer(traced())
    assert [optimizer.adjustAddNode(), optimizer.adjustAddNode()] == [1, 0]
    assert optimizer.graph.nodes[-1].inputs[1].name == "bias"
    assert_unchanged(optimizer, traced())


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (1, 3, 2, 3, 4)])
def test_decompose_instancenorms(shape):
    model = parse(f"""m (float{list(shape)} x) => (float{list(shape)} y)
        <float[3] s = {{1,2,3}}, float[3] b = {{4,5,6}}>
        {{ y = InstanceNormalization<epsilon = 0.1>(x, s, b) }}""")
    optimizer = OnnxOptimizer(model)
    assert optimizer.decompose_instancenorms() == 1
    assert " ".join(node.op for node in optimizer.graph.nodes) == (
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"
    )
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_allclose(run(optimizer.graph, x=x), run(model, x=x), atol=1e-5)


@both_shapes
@pytest.mark.parametrize("decomposed", [False, True])
def test_norm_plugins(dynamic, decomposed):
    source = traced(dynamic, 16 if decomposed else 17)
    optimizer = OnnxOptimizer(source)
    if decomposed:
        assert optimizer.decompose_instancenorms() == 1
    assert optimizer.insert_layernorm_plugin() == 2
    with pytest.warns(UserWarning, match="GroupNorm") as warned:
        assert optimizer.insert_groupnorm_plugin() == 1
    assert any("at most 32" in str(warning.message) for warning in warned) == dynamic
    assert not {"ReduceMean", "Sigmoid", "InstanceNormalization"} & set(operators(optimizer))
    assert optimizer.graph.node("GroupNormN-0").attrs["bSwish"] == 1
    assert optimizer.graph.node("LayerNormN-1").attrs["epsilon"] == pytest.approx(0.1)
    assert_unchanged(optimizer, source)


def test_what_breaks_a_limit_stays():
    source = traced(width=640, groups=16)
    optimizer = OnnxOptimizer(source)
    assert optimizer.insert_groupnorm_plugin() == 0
    assert [optimizer.insert_fmhca_plugin(HEADS, sm) for sm in (75, 80)] == [0, 1]
    assert_unchanged(optimizer, source, width=640)
    assert OnnxOptimizer(traced(width=96)).insert_fmha_plugin(HEADS) == 0


@both_shapes
@pytest.mark.parametrize("folded", [False, True])
def test_attention_plugins(dynamic, folded):
    optimizer = OnnxOptimizer(traced(dynamic))
    if folded:
        optimizer.common_opt()
    assert optimizer.insert_fmhca_plugin(HEADS, 86) == optimizer.insert_fmha_plugin(HEADS) == 1
    assert not optimizer.fuse_qkv_insert_fmha(HEADS, 1)
    assert not optimizer.fuse_kv_insert_fmhca(HEADS, 1, 86)
    counts = operators(optimizer)
    assert (counts["MatMul"], counts["Softmax"], counts["Transpose"]) == (3, 0, 1)
    split = optimizer.graph.node("fMHA_0").i()
    assert split.inputs[1].values.tolist() == [0, 0, HEADS, 3, 32]
    assert split.i().name == "MatMul_QKV_0"
    assert optimizer.graph.node("fMHCA_0").i(1).i().name == "MatMul_KV_0"
    assert_unchanged(optimizer, traced(dynamic), **({"batch": 3, "size": 6} if dynamic else {}))


@both_shapes
@pytest.mark.parametrize("mha", [False, True])
def test_attention_step_by_step(dynamic, mha):
    optimizer = OnnxOptimizer(traced(dynamic))
    found = [optimizer.mha_mhca_detected(node, mha) for node in optimizer.graph.nodes]
    assert found.count((False, 0, 0, None, None, None, None)) == len(found) - 1
    _, on_q, on_kv, q, k, v, last = next(item for item in found if item[0])
    module = "itself" if mha else "cross"
    assert [node.name for node in (q, k, v)] == [f"/{module}/{part}/MatMul" for part in "qkv"]
    assert last.op == "Transpose" and (on_kv > 0) == dynamic
    assert on_q == on_kv + (dynamic and not mha)

    parts = [q, k, v] if mha else [k, v]
    weights = [node.inputs[1].values for node in parts]
    packed = (optimizer.fuse_qkv if mha else optimizer.fuse_kv)(*parts, 5, HEADS, on_kv)
    assert packed.name == ("MatMul_QKV_5" if mha else "MatMul_KV_5")
    for head, part, d in [(0, 0, 0), (3, 1, 7)]:
        column = (head * len(parts) + part) * 32 + d
        assert_array_equal(packed.inputs[1].values[:, column], weights[part][:, head * 32 + d])
    assert_unchanged(optimizer, traced(dynamic))

    if mha:
        optimizer.insert_fmha(packed, last, 5, HEADS, on_kv)
    else:
        optimizer.insert_fmhca(q, packed, last, 5, HEADS, on_q)
    assert packed.o().o().op == ("fMHA_V2" if mha else "fMHCA") and last.removed
    assert_unchanged(optimizer, traced(dynamic))


@both_shapes
def test_a_scale_that_is_computed_from_sizes(dynamic):
    source = traced(dynamic, usual=True)
    optimizer = OnnxOptimizer(source)
    assert optimizer.insert_fmha_plugin(HEADS) == optimizer.insert_fmhca_plugin(HEADS, 80) == 1
    assert_unchanged(optimizer, source)


def test_plugins_in_our_own_export():
    file = io.BytesIO()
    example = tuple(map(torch.from_numpy, feeds().values()))
    onnxsmith.export(block(), example, file, input_names=list(AXES), dynamic_axes={
        name: {0: "batch"} for name in AXES
    })  # fmt: skip
    optimizer = OnnxOptimizer(file.getvalue())
    assert optimizer.insert_groupnorm_plugin() == 1 and optimizer.insert_layernorm_plugin() == 2
    with pytest.warns(UserWarning, match="has 4 heads"):
        assert optimizer.insert_fmha_plugin(8) == optimizer.insert_fmhca_plugin(HEADS, 80) == 1
    assert_unchanged(optimizer, file.getvalue(), batch=3)


def test_unfit_nodes_are_refused():
    optimizer = OnnxOptimizer(traced())
    q, k, v = (optimizer.graph.node(f"/cross/{part}/MatMul") for part in "qkv")
    with pytest.raises(onnxsmith.Error, match="inputs differ"):
        optimizer.fuse_qkv(q, k, v, 0, HEADS)
    with pytest.raises(onnxsmith.Error, match="among 5 heads"):
        optimizer.fuse_kv(k, v, 0, 5)
    with pytest.raises(onnxsmith.Error, match="no unmasked attention"):
        optimizer.insert_fmha(q, k, 0, HEADS)


class Switching(torch.nn.Linear):
    def export(self):
        self.forward = lambda x: (torch.nn.Linear.forward(self, x), -x)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "inference_model.onnx"),
        ({"backbone_only": True, "notes": "é"}, "backbone_model.onnx"),
        ({"variant_name": "../a\\rf-nano.pth", "notes": {"k": [1]}}, "rf-nano.onnx"),
        ({"variant_name": "nano", "backbone_only": True, "notes": 0}, "nano-backbone.onnx"),
    ],
)
def test_export_onnx(tmp_path, options, name):
    model, x, folder = Switching(4, 2), torch.from_numpy(X), tmp_path / "new" / "földer"
    axes = {key: {0: "batch"} for key in "xab"}
    path = export_onnx(folder, model, ["x"], [x] if options else x, ["a", "b"], axes, **options)
    assert path == str(folder / name) and files_in(folder) == [name]
    written = onnx.load(path)
    notes = options.get("notes")
    text = notes if isinstance(notes, str) else json.dumps(notes)
    assert [(entry.key, entry.value) for entry in written.metadata_props] == (
        [] if notes is None else [("rfdetr_notes", text)]
    )
    assert written.opset_import[0].version == 17
    assert_allclose(run(written, x=X[:1])[0], model(x[:1])[0].detach(), atol=1e-6)


def test_notes_with_nan_are_refused_first(tmp_path):
    with pytest.raises(ValueError, match="JSON"):
        export_onnx(tmp_path, Switching(4, 2), ["x"], torch.ones(4), ["a"], None, notes=[np.nan])
    assert not files_in(tmp_path)


def test_onnx_simplify_is_reused_until_the_source_changes(path):
    def simplify(**options):
        result = onnx_simplify(str(path), ["x"], torch.from_numpy(X), **options)
        assert result == str(path.with_name("m.sim.onnx"))
        assert_allclose(run(onnx.load(result), x=X), run(onnx.load(path), x=X), rtol=1e-5)
        return path.with_name("m.sim.onnx").stat().st_ino

    older = path.with_name("older")
    onnx.save(parse(LAYERS.replace("0.25", "0.5")), older)
    first = simplify()
    assert simplify() == first != simplify(force=True)
    older.replace(path)
    simplify()


def test_onnx_simplify_runs_registered_functions(path, registry):
    @rfdetr.register_optimizer()
    def rename(optimizer):
        optimizer.select_outputs([0], ["scores"])

    model = onnx.load(onnx_simplify(path, ["x"], [torch.from_numpy(X)]))
    assert model.graph.output[0].name == "scores"
    assert files_in(path.parent) == ["m.onnx", "m.sim.onnx"]


def test_a_failed_check_is_a_runtime_error(path, monkeypatch):
    def differs(*args, **kwargs):
        raise onnxsmith.MismatchError("'y' differs")

    monkeypatch.setattr(rfdetr._files, "optimize", differs)
    with pytest.raises(RuntimeError, match="'y' differs"):
        onnx_simplify(path, ["x"], torch.from_numpy(X))
    assert files_in(path.parent) == ["m.onnx"]
