import numpy as np
import onnx
import pytest
import reference
from commands import call, normal, operators, parse, refusal, report, shape_of, write

import onnxsmith

CHAIN = """(float[n, 4] x, float[n, 3] extra) => (float[n, 3] y, float[n, 3] z) {
    p = MatMul(x, w) hidden = Relu(p) s = Shape(x) rows = Slice(s, zero, one)
    target = Concat<axis=0>(rows, three) r = Reshape(hidden, target)
    y = Add(r, extra) z = Neg(p) }"""
WEIGHTS = {"w": normal(4, 3), "zero": [0], "one": [1], "three": [3]}
X, EXTRA = normal(5, 4, seed=1), normal(5, 3, seed=2)
HIDDEN = np.maximum(X @ WEIGHTS["w"], 0)

IMAGE = "(float[n, 3, 6, 5] x) => (float[n, 2, ?, ?] y) { y = Conv<pads=[%s]>(x, w, b) }"
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 6, 5, 3), np.uint8)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def chain():
    return parse(CHAIN, **WEIGHTS)


def edited(model, **edits):
    result = onnxsmith.edit(model, **edits)
    assert result.verified is True
    onnx.checker.check_model(result.model, full_check=True)
    return result.model


def run(model, **inputs):
    return reference.load(model).run(None, inputs)


def names(values):
    return [value.name for value in values]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


def test_keeps_outputs_and_inner_tensors_in_order():
    model = edited(chain(), keep_outputs=["z", "hidden"])
    assert (names(model.graph.input), names(model.graph.output)) == (["x"], ["z", "hidden"])
    assert (operators(model), names(model.graph.initializer)) == (["MatMul", "Relu", "Neg"], ["w"])
    assert shape_of(model.graph.output[1]) == ["n", 3]
    close(run(model, x=X)[1], HIDDEN)


def test_adds_and_removes_outputs():
    model = edited(chain(), add_outputs="hidden, w", remove_outputs="z")
    assert names(model.graph.output) == ["y", "hidden", "w"]
    close(run(model, x=X, extra=EXTRA)[1], HIDDEN)


def test_a_cut_takes_its_sizes_from_the_new_inputs():
    model = edited(chain(), cut_inputs="hidden", keep_outputs="y")
    assert names(model.graph.input) == ["extra", "hidden"]
    assert "w" not in names(model.graph.initializer)
    close(run(model, hidden=HIDDEN, extra=EXTRA)[0], HIDDEN + EXTRA)


def test_a_cut_keeps_an_input_that_goes_around_it():
    result = onnxsmith.edit(chain(), cut_inputs="hidden")
    assert [port.name for port in result.inputs] == ["x", "extra", "hidden"]
    assert "Kept inputs that are read past the cut: 'x', 'extra'" in result.changes


def test_cuts_a_tensor_that_a_branch_reads():
    graph = """(float[2] x, bool c) => (float[2] y) { h = Exp(x) y = If(c) <
        then_branch = t () => (float[2] a) { a = Neg(h) },
        else_branch = e () => (float[2] b) { b = Abs(h) }> }"""
    model = edited(parse(graph), cut_inputs="h")
    assert run(model, h=np.float32([1, -2]), c=np.array(True))[0].tolist() == [-1, 2]
    with pytest.raises(onnxsmith.Error, match="inside a branch"):
        onnxsmith.edit(parse(graph), add_outputs="a")


def test_cutting_off_an_unknown_operator_makes_the_rest_verifiable():
    graph = "(float[2] x) => (float[2] y) { h = Exp(x) y = vendor.Plugin(h) }"
    model = parse(graph)
    model.opset_import.add(domain="vendor", version=1)
    assert operators(edited(model, keep_outputs="h")) == ["Exp"]
    with pytest.warns(UserWarning, match="not verified: the original does not load"):
        assert onnxsmith.edit(model, rename={"y": "out"}).verified is None
    with pytest.raises(onnxsmith.MismatchError):
        onnxsmith.edit(model, rename={"y": "out"}, require_verified=True)


def test_renames_all_at_once():
    model = edited(chain(), rename={"y": "z", "z": "y", "x": "in put:0", "hidden": "h", "n": "N"})
    assert (names(model.graph.input), names(model.graph.output)) == (
        ["in put:0", "extra"],
        ["z", "y"],
    )
    assert model.graph.node[1].output == ["h"]
    assert shape_of(model.graph.input[0])[0] == shape_of(model.graph.output[0])[0] == "N"
    close(reference.load(model).run(["z"], {"in put:0": X, "extra": EXTRA})[0], HIDDEN + EXTRA)


def test_other_edits_know_both_names():
    model = edited(chain(), rename="x=image, hidden=h", keep_outputs="h", shape={"image": (2, 4)})
    assert [(value.name, shape_of(value)) for value in model.graph.output] == [("h", [2, 3])]


def test_metadata_changes_nothing_else():
    original = chain()
    onnx.helper.set_model_props(original, {"a": "1", "b": "2", "c": "3"})
    model = edited(original, metadata={"b": "é=ü", "c": None, "size": 224})
    entries = [(entry.key, entry.value) for entry in model.metadata_props]
    assert entries == [("a", "1"), ("b", "é=ü"), ("size", "224")]
    assert model.graph.input == original.graph.input
    assert operators(model) == operators(original)
    assert not model.graph.value_info


@pytest.mark.parametrize(
    ("edits", "to_original"),
    [
        ({"mean": MEAN, "std": STD}, lambda x: (x / 255 - MEAN) / STD),
        ({"mean": 255 * MEAN, "std": 255 * STD}, lambda x: (x / 255 - MEAN) / STD),
        ({"mean": 0.5, "std": "0.5"}, lambda x: x / 127.5 - 1),
        ({}, lambda x: x / 255),
        ({"scale": 1}, lambda x: x),
        ({"scale": "1/128", "mean": 1}, lambda x: x / 128 - 1),
    ],
)
@pytest.mark.parametrize("pads", ["0,0,0,0", "1,1,1,1"])
def test_takes_bytes_with_channels_last(edits, to_original, pads):
    original = parse(IMAGE % pads, w=normal(2, 3, 3, 3), b=normal(2))
    model = edited(original, nhwc=True, uint8=True, **edits)
    assert shape_of(model.graph.input[0]) == ["n", 6, 5, 3]
    assert "Mul" not in operators(model)
    x = to_original(PIXELS.astype(np.float32)).transpose(0, 3, 1, 2)
    close(run(model, x=PIXELS)[0], run(original, x=x)[0])


def test_normalizes_floats_along_the_channels_that_the_model_has():
    graph = "(float[1, 6, 5, 3] x, float[1, 2] other) => (float[1, 6, 5, 3] y) { y = Abs(x) }"
    model = edited(parse(graph), mean=MEAN, std=STD)
    x = normal(1, 6, 5, 3)
    close(run(model, x=x, other=normal(1, 2))[0], abs((x - MEAN) / STD))
    with pytest.raises(onnxsmith.Error, match="channels last already"):
        onnxsmith.edit(parse(graph), nhwc=True)


def test_folding_gives_way_where_rounding_shows():
    original = parse(IMAGE % "1,1,1,1", w=normal(2, 3, 3, 3), b=normal(2))
    assert "Mul" in operators(edited(original, uint8=True, std=STD, rtol=0, atol=0))


def test_int32_at_both_ends():
    graph = """(int64[n] ids, int64[n] offset) => (float[n, 2] rows, int64[n] sum) {
        rows = Gather(table, ids) sum = Add(ids, offset) }"""
    table = normal(9, 2)
    model = edited(parse(graph, table=table), int32=True)
    assert model.graph.node[2].input == ["table", "ids"]
    rows, total = run(model, ids=np.int32([8, 1]), offset=np.int32([-9, 2]))
    assert (total.dtype, total.tolist()) == (np.int32, [-1, 3])
    close(rows, table[[8, 1]])


def test_int32_in_a_model_without_standard_operators():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["ai.onnx.ml" : 2]>
        g (int64[2] x) => (int64[2] y) {
        y = ai.onnx.ml.LabelEncoder<keys_int64s=[1, 2], values_int64s=[10, 20]>(x) }""")
    assert run(edited(model, int32=True), x=np.int32([2, 1]))[0].tolist() == [20, 10]


def test_an_output_that_overflows_int32_is_refused(tmp_path):
    source = write(
        tmp_path / "a.onnx", "(int64[2] x) => (int64[2] y) { y = Add(x, big) }", big=2**40
    )
    done = call("edit", source, tmp_path / "b.onnx", "--int32")
    assert done.returncode == 1
    assert "nothing was written" in done.stderr
    assert not (tmp_path / "b.onnx").exists()


def test_given_inputs_are_used_or_refused():
    graph = "(float[2] x) => (int64[2] y) { y = Cast<to=7>(x) }"
    with pytest.raises(onnxsmith.MismatchError, match="the given inputs"):
        onnxsmith.edit(parse(graph), int32=True, inputs={"x": np.float32([1, 2**40])})
    with pytest.raises(onnxsmith.Error, match="no input 'xx'"):
        onnxsmith.edit(parse(graph), int32=True, inputs={"xx": np.float32([1, 2])})


def test_the_command_edits_in_place_with_external_data(tmp_path):
    path = tmp_path / "mon modèle.onnx"
    original = parse(IMAGE % "1,1,1,1", w=normal(2, 3, 7, 7)[..., :3, :3], b=normal(2))
    onnx.save(original, path, save_as_external_data=True, location="w.data", size_threshold=0)
    found = report(
        "edit", path, path, "--nhwc", "--uint8", "--mean", "[0.485, 0.456, 0.406]",
        "--std", "0.229 0.224 0.225", "--shape", "2x3x6x5", "--rename", "x = image y = scores",
        "--metadata", "url=a?b=c,d", "--metadata", "note = hi", "--report", tmp_path / "r.html",
    )  # fmt: skip
    assert (found["verified"], list(found["output_errors"])) == (True, ["scores"])
    assert found["inputs"][0]["type"] == "uint8[2, 6, 5, 3]"
    model = onnx.load(path)
    assert {entry.key: entry.value for entry in model.metadata_props} == {
        "url": "a?b=c,d",
        "note": "hi",
    }
    onnx.load_external_data_for_model(original, str(tmp_path))
    x = ((PIXELS / np.float32(255) - MEAN) / STD).transpose(0, 3, 1, 2)
    close(run(model, image=PIXELS)[0], run(original, x=x)[0])
    assert "Renamed" in (tmp_path / "r.html").read_text()


@pytest.fixture
def odd_names(onnx_path):
    model = parse("(float[n, 3] x) => (float[n, 3] y) { a = Relu(x) b = Neg(a) y = Exp(b) }")
    renamed = {"x": "input:0", "a": "/enc/layer.0/Relu_output_0", "b": "déjà vu, 2", "y": "y"}
    model.graph.input[0].name = "input:0"
    for node in model.graph.node:
        node.input[0], node.output[0] = renamed[node.input[0]], renamed[node.output[0]]
    model.graph.node[0].name = "/enc/layer.0/Relu"
    onnx.save(model, onnx_path)
    return onnx_path


@pytest.mark.parametrize(
    "typed",
    [
        "input:0:2,3",
        "input:0 = [2, 3]",
        "input:0[2,3]",
        "2x3",
        "2 \u00d7 3",
        " (2, 3) ",
        "n=2",
        "2*3",
        "\u2018input:0\u2019:\u00a0torch.Size([2, 3])",
    ],
)
def test_shapes_are_taken_as_typed(odd_names, typed):
    assert report("edit", odd_names, odd_names, "--shape", typed)["outputs"][0]["shape"] == [2, 3]


@pytest.mark.parametrize(
    ("typed", "outputs"),
    [
        ("déjà vu, 2", ["déjà vu, 2"]),
        (" y , /enc/layer.0/Relu_output_0,", ["y", "/enc/layer.0/Relu_output_0"]),
        ("y input:0", ["y", "input:0"]),
        ("['y', 'input:0']", ["y", "input:0"]),
    ],
)
def test_names_are_taken_as_typed(odd_names, typed, outputs):
    found = report("edit", odd_names, odd_names, "--keep-outputs", typed)
    assert [port["name"] for port in found["outputs"]] == outputs


@pytest.mark.parametrize("typed", ["input:0=a,y=b", "input:0 = a, y = b,", "'input:0'->'a' y->b"])
def test_renamings_are_taken_as_typed(odd_names, typed):
    found = report("edit", odd_names, odd_names, "--rename", typed)
    assert [port["name"] for port in found["inputs"] + found["outputs"]] == ["a", "b"]


def test_lists_need_no_quotes(onnx_path):
    write(onnx_path, IMAGE % "0,0,0,0", w=normal(2, 3, 3, 3), b=normal(2))
    flags = "--shape x: 2, 3, 6, 5 --mean 0.5 -0.25 0.125 --keep-outputs y x --remove-outputs x"
    found = report("edit", onnx_path, onnx_path, *flags.split())
    assert found["inputs"][0]["shape"] == [2, 3, 6, 5]
    assert found["changes"][-1].endswith("x - [0.5, -0.25, 0.125]")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no edit was asked for"),
        (
            ["--keep-outputs", "/enc/layer.1/Relu_output_0"],
            "Did you mean '/enc/layer.0/Relu_output_0'",
        ),
        (["--keep-outputs", "/enc/layer.0/Relu"], "is a node, not a tensor"),
        (["--cut-inputs", "layer.0"], "These names contain it: '/enc/layer.0/Relu_output_0'"),
        (["--keep-outputs", "input:0", "--cut-inputs", "y"], "no output depends on 'y'"),
        (["--remove-outputs", "y"], "no output left"),
        (["--rename", "input0=x"], "Did you mean 'input:0'"),
        (["--rename", "y=input:0"], "has a tensor of that name"),
        (["--rename", "y"], "Write it as old=new"),
        (["--shape", "inptu:0:1,3"], "Did you mean 'input:0'"),
        (["--metadata", "key"], "Write it as key=value"),
        (["--remove-metadata", "key"], "has no key 'key'"),
        (["--uint8"], "no input is clearly an image"),
        (["--mean", "a"], "is no number"),
    ],
)
def test_refusals_name_the_cause(odd_names, flags, message):
    before = odd_names.read_bytes()
    assert message in refusal("edit", odd_names, odd_names, *flags)
    assert odd_names.read_bytes() == before


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"mean": "0,485 0,456 0,406"}, "has 6 numbers, but 'x' has 3 channels"),
        ({"std": [1, 0, 1]}, "must not be 0"),
        ({"keep_outputs": []}, "needs an output"),
        ({"keep_outputs": [0]}, "takes names"),
        ({"rename": ["x", "z"]}, "must be a mapping"),
    ],
)
def test_bad_arguments(edits, message):
    with pytest.raises(onnxsmith.Error, match=message):
        onnxsmith.edit(parse(IMAGE % "0,0,0,0", w=normal(2, 3, 3, 3), b=normal(2)), **edits)
