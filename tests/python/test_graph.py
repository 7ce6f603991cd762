"""Surgery by hand, judged by ONNX Runtime and NumPy."""

import copy
import gc

import ml_dtypes
import numpy as np
import onnx
import pytest
from graph_models import BRANCHES, LAYERS, X, parse, run
from numpy.testing import assert_allclose, assert_array_equal

from onnxsmith import Error
from onnxsmith.graph import Graph, Node, load

W, V = (onnx.numpy_helper.to_array(tensor) for tensor in parse(LAYERS).graph.initializer)
A = X @ W
B = np.where(A > 0, A, A / 4)


@pytest.fixture
def g():
    return load(parse(LAYERS))


def gives(graph, expected, **feeds):
    assert_allclose(run(graph, x=X, **feeds)[0], expected, rtol=1e-5, atol=1e-5)


def test_reading(g):
    first, act, second = g.nodes
    assert (g.name, g.opset, act.op, act.attrs) == ("layers", 17, "LeakyRelu", {"alpha": 0.25})
    assert list(g.tensors()) == ["x", "w", "a", "b", "v", "y"]
    assert (g.inputs, g.outputs) == ([first.inputs[0]], second.outputs)
    assert act.i() is first and act.o() is second and g.node("act") is act
    a = g.value("a")
    assert (a.dtype, a.shape, a.producer, a.readers) == (np.float32, ["N", 3], first, [act])
    assert (a.inputs, a.outputs, a.i(1).name, a.o().name) == ([first], [act], "w", "b")
    assert g.find("MatMul") == [first, second] and g.find(name="s*") == [second]
    assert_array_equal(g.value("w").values, W)
    assert not hasattr(a, "values")
    assert repr(a) == "<Value 'a' float32['N', 3]>"
    with pytest.raises(IndexError):
        first.i()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda g: g.node("frist"), "Did you mean 'first'"),
        (lambda g: g.value("nothing"), "no value 'nothing'"),
        (lambda g: g.find("Matmul"), "Did you mean 'MatMul'"),
        (lambda g: g.op("Gelu", g.value("a")), "needs opset 20"),
        (lambda g: g.op("Add", g.value("a")), "lacks the input B"),
        (lambda g: g.op("Add", g.value("a"), g.value("x")), "can never run"),
        (lambda g: g.op("Add", g.value("a"), np.zeros(3)), r"must be a tensor\(float\)"),
        (lambda g: g.op("Elu", g.value("a"), alpa=1), "Did you mean 'alpha'"),
        (lambda g: g.op("Softmax", g.value("a"), axis=0.5), "must be an integer"),
        (lambda g: g.op("Add", np.arange(3), 0.5), "does not fit int64"),
        (lambda g: g.remove("act"), "MatMul 'second' reads"),
        (lambda g: g.remove("second"), "the output 'y' reads"),
        (lambda g: g.replace("a", "b"), "cycle"),
        (lambda g: g.node("first").inputs.__setitem__(0, g.value("y")), "cycle"),
        (lambda g: g.node("first").inputs.clear(), "lacks the input"),
        (lambda g: g.node("act").outputs.clear(), "keeps its outputs"),
        (lambda g: g.nodes.pop(), "graph.remove"),
        (lambda g: g.value("a").shape.append(1), "is inferred"),
        (lambda g: setattr(g.node("act"), "op", "Add"), "lacks the input"),
        (lambda g: setattr(g.value("a"), "name", "b"), "already has the name"),
        (lambda g: setattr(g.value("a"), "shape", [1]), "is inferred"),
        (lambda g: setattr(g.value("a"), "values", X), "no constant"),
        (lambda g: g.outputs.append(g.value("y")), "twice"),
        (lambda g: g.replace("a", load(parse(LAYERS)).value("x")), "another graph"),
        (lambda g: g.constant(object()), "array of numbers"),
        (lambda g: Node("Relu"), "made by their graph"),
        (copy.deepcopy, "cannot be copied"),
    ],
)
def test_bad_edits_are_explained_and_change_nothing(g, action, message):
    before = bytes(g)
    with pytest.raises(Error, match=message):
        action(g)
    assert bytes(g) == before


def test_an_untouched_model_stays_as_it_is():
    for text in (LAYERS, BRANCHES):
        model = parse(text)
        assert onnx.printer.to_text(load(model).to_onnx()) == onnx.printer.to_text(model)


def test_insert_after_a_value(g):
    a = g.value("a")
    g.replace(a, g.op("Add", g.op("Mul", a, 2), [1, 2, 3]))
    assert [node.op for node in g.nodes] == ["MatMul", "Mul", "Add", "LeakyRelu", "MatMul"]
    shifted = 2 * A + [1, 2, 3]
    gives(g, np.where(shifted > 0, shifted, shifted / 4) @ V)


def test_an_output_keeps_its_name_and_gets_its_new_type(g):
    old = g.value("y")
    g.replace(old, g.op("ArgMax", old, axis=1, keepdims=False))
    assert g.output_names == ["y"] and g.outputs[0].name == "y" != old.name
    assert_array_equal(run(g, x=X)[0], (B @ V).argmax(1))


def test_bypass_and_cleanup(g):
    act = g.node("act")
    g.remove(act, bypass=True)
    gives(g, A @ V)
    assert act.removed and act.op == "LeakyRelu"
    with pytest.raises(Error, match="has been removed"):
        _ = act.inputs
    g.outputs = [g.value("a")]
    model = g.cleanup().toposort().to_onnx()
    assert [tensor.name for tensor in model.graph.initializer] == ["w"]
    gives(model, A)


def test_cut_at_an_inner_value(g):
    b = g.value("b")
    g.replace(b, g.add_input("features", b.dtype, b.shape))
    g.cleanup(remove_unused_graph_inputs=True)
    assert [value.name for value in g.inputs] == ["features"]
    assert_allclose(run(g, features=B)[0], B @ V, rtol=1e-5)


def test_change_operator_attribute_and_input(g):
    act, b = g.node("act"), g.value("b")
    act.attrs["alpha"] = 2
    gives(g, np.where(A > 0, A, 2 * A) @ V)
    act.op = "Relu"
    with pytest.raises(Error, match="has no attribute 'alpha'"):
        g.to_bytes()
    del act.attrs["alpha"]
    assert act.output is b and g.nodes[1] is act
    g.node("second").inputs[1] = -V
    gives(g, np.maximum(A, 0) @ -V)


def test_lists_write_through_but_their_copies_do_not(g):
    flipped = g.op("Transpose", g.outputs.pop(), perm=[0, 1])
    g.outputs.append(flipped)
    flipped.producer.attrs["perm"].reverse()
    copy.copy(flipped.producer.inputs).clear()
    gives(g, (B @ V).T)


def test_weights_change_their_shapes_one_after_the_other(g):
    w, v = g.value("w"), g.value("v")
    with pytest.raises(ValueError, match="read-only"):
        w.values[0] = 0
    w.values = w.values[:, :2]
    with pytest.raises(Error, match="'second' can never run"):
        g.to_bytes()
    narrow = V[:2, :1].copy()
    v.values = narrow
    narrow[:] = 0
    assert g.value("w") is w and g.outputs[0].shape == ["N", 1]
    gives(g, B[:, :2] @ V[:2, :1])


def test_weights_in_constant_nodes_and_overridable_ones():
    text = """
    m (float[3,4] x, float b) => (float[3,4] y) <float b = {1}>
    { k = Constant<value = float {2}>()  p = Mul(x, k)  y = Add(p, b) }"""
    g = load(parse(text))
    assert [value.name for value in g.inputs] == ["x"]
    assert g.nodes[0].attrs["value"].values == 2
    g.value("k").values, g.value("b").values = 3.0, 5.0
    gives(g, 3 * X + 5)
    gives(g, 3 * X + 7, b=np.array(7, np.float32))
    assert len(load(bytes(g), freeze_initializers=True).to_onnx().graph.input) == 1


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.array([True, False]),
        np.array(1.5, np.float16),
        np.zeros((0, 3), np.float64),
        np.array(["é", ""], object),
        np.array([1, -2], ml_dtypes.bfloat16),
        np.array([1, -2, 7], ml_dtypes.int4),
        np.array([[0, 3, 1, 2, 2]], ml_dtypes.uint2),
    ],
    ids=lambda array: array.dtype.name,
)
def test_weights_of_every_kind(array):
    g = Graph(25)
    g.add_output(g.constant(array), "w")
    assert g.outputs[0].dtype == array.dtype.newbyteorder("=")
    assert g.outputs[0].values.tolist() == array.tolist()
    assert onnx.numpy_helper.to_array(g.to_onnx().graph.initializer[0]).tolist() == array.tolist()


def test_build_from_nothing():
    g = Graph(17)
    x = g.add_input("x", np.float32, ["N", 4])
    left, right = g.op("Split", x, [2, 2], axis=1, outputs=2)
    rows = g.op("Gather", g.op("Shape", x), 0)
    product = g.op("Reshape", g.op("Mul", left, right), [rows, 2, 1])
    g.add_output(g.op("Cast", product, to=np.float64), "y")
    g.metadata["author"] = "Zoë"
    assert load(bytes(g)).metadata == {"author": "Zoë"}
    gives(g, (X[:, :2] * X[:, 2:])[..., None])


def test_rename_and_fix_an_input(g):
    g.inputs[0].shape[0] = 3
    g.outputs[0].name = "scores: 0/1"
    g.add_output("a")
    model = g.to_onnx()
    assert [output.name for output in model.graph.output] == ["scores: 0/1", "a"]
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 3
    gives(model, B @ V)


def test_a_plugin_gets_its_type_from_the_user(g):
    result = g.op("vendor::Thing", g.value("y"), version=3, mode="fast")
    g.outputs = [g.op("Relu", result)]
    with pytest.raises(Error, match="is not known"):
        g.to_bytes()
    result.dtype, result.shape = np.float32, ["N", 5]
    assert g.outputs[0].shape == ["N", 5]
    assert g.find("Thing") == g.find("vendor::Thing") == [result.producer]
    model = g.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    assert ("vendor", 3) in {(entry.domain, entry.version) for entry in model.opset_import}


def test_subgraphs():
    g = load(parse(BRANCHES))
    inner = g.node("inner")
    branch = g.node("choice").attrs["then_branch"]
    assert inner.graph is branch and g.find("Relu") == [inner]
    with pytest.raises(Error, match="belongs to a subgraph"):
        g.op("Neg", inner.output)
    with pytest.raises(Error, match="cannot read it"):
        branch.op("Neg", g.value("y"))
    late = g.op("Exp", g.value("x"))
    g.replace(inner, branch.op("Add", inner.output, late))
    gives(g, np.maximum(-X, 0) + np.exp(X), c=np.array(True))
    g.remove("choice", bypass=True)
    assert inner.removed
    with pytest.raises(Error, match="has been removed"):
        _ = branch.nodes


def test_parts_keep_their_graph_alive():
    node = load(parse(LAYERS)).nodes[1]
    gc.collect()
    gives(node.graph, B @ V)


@pytest.mark.parametrize("external", [False, True])
def test_the_source_may_be_overwritten(tmp_path, external):
    g = Graph()
    weight = np.arange(4 * 4096, dtype=np.float32).reshape(4, -1)
    g.add_output(g.op("MatMul", g.add_input("x", "float32", [3, 4]), g.constant(weight, "w")))
    path = tmp_path / "mödel 1.onnx"
    g.save(path, external_data=external)
    load(path, mmap=True).save(path, external_data=external)
    g = load(path)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_array_equal(g.value("w").values, weight)


def test_fold_constants(g):
    g.node("second").inputs[1] = g.op("Sqrt", g.op("Abs", g.value("v")))
    assert len(g.fold_constants().nodes) == 3
    gives(g, B @ np.sqrt(abs(V)))
