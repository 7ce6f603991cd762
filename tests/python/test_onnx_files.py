"""Reading and writing ONNX files, against models that the onnx package builds and reads back."""

import functools
import io
import json
import random
import struct
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxsmith

FLOAT = TensorProto.FLOAT
# Field 1000, a varint.
UNKNOWN_FIELD = b"\xc0\x3e\x07"


@functools.cache
def all_rules():
    return [rule.name for rule in onnxsmith.list_rules()]


def rewrite(source, target, **options):
    onnxsmith.optimize(source, target, verify=False, skip=all_rules(), **options)


@pytest.fixture
def round_trip(tmp_path):
    def run(model, **options):
        rewrite(model.SerializeToString(), tmp_path / "out.onnx", **options)
        return onnx.load(tmp_path / "out.onnx")

    return run


def parse(graph, opset=18, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + graph)


def normal_form(model):
    """Without what a writer may add, and with one spelling of an empty string."""
    model = onnx.ModelProto.FromString(model.SerializeToString())

    def visit(message):
        for field, value in message.ListFields():
            if field.name == "value_info":
                kept = [info for info in value if info.doc_string]
                del value[:]
                value.extend(kept)
            elif field.message_type:
                for item in [value] if hasattr(value, "ListFields") else value:
                    visit(item)
            elif value == "":
                message.ClearField(field.name)

    visit(model)
    return model


def weighted_model():
    """Has a weight in each place where one can be."""
    w, inner, held = np.random.default_rng(0).normal(size=(3, 2000)).astype(np.float32)
    model = parse("""
        g (float[2000] x, bool c) => (float[2000] y) {
          held = Constant<value = float[1] {0}>()
          a = Sum(x, w, held)
          y = If(c) <then_branch = t () => (float[2000] p) { p = Mul(a, inner) },
                     else_branch = e () => (float[2000] q) { q = Neg(a) }>
        }""")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(held))
    model.graph.node[2].attribute[0].g.initializer.append(numpy_helper.from_array(inner, "inner"))
    return model, (1 + w + held) * inner


def run_weighted(path):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {"x": np.ones(2000, np.float32), "c": np.array(True)})[0]


def save_external(model, path, location="weights.bin"):
    onnx.save(model, path, save_as_external_data=True, location=location, convert_attribute=True)


def test_weights_anywhere_come_back_unchanged(round_trip):
    model, _ = weighted_model()
    assert normal_form(round_trip(model)) == normal_form(model)


def test_what_we_do_not_interpret_passes_through(round_trip):
    model = parse("""
        g (float[N, ?] x, seq(float[]) list, map(int64, float) table) => (float[N, M] y) {
          a, , b = local.Plugin<i = -3, f = 0.1, s = "text", many = [1, -2], reals = [0.5],
                                words = ["a", ""]>(x, , list, table, sparse)
          [call] y = local.Scale:fast<by = 2.0>(a)
        }
        <domain: "local", overload: "fast", opset_import: ["" : 18]>
        Scale <by, shift: float = 1.5> (v) => (w) {
          k = Constant<value_float: float = @by>()
          w = Mul(v, k)
        }""")
    graph, plugin, function = model.graph, model.graph.node[0], model.functions[0]
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([1, 2]), "sparse"),
        numpy_helper.from_array(np.int64([0, 5])),
        [2, 3],
    )
    tensor = numpy_helper.from_array(np.int8([1, 2]), "named")
    tensor.doc_string = "A tensor."
    kind = helper.make_tensor_type_proto(FLOAT, ["K"])
    graph.sparse_initializer.append(sparse)
    graph.initializer.append(tensor)
    graph.value_info.append(helper.make_tensor_value_info("a", FLOAT, ["N", "other"]))
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="a")
    for name, value in {"t": tensor, "ts": [tensor, tensor], "sp": sparse, "tp": kind}.items():
        plugin.attribute.append(helper.make_attribute(name, value, doc_string="An attribute."))
    plugin.attribute.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.INTS))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    values = [graph.input[0], graph.output[0], graph.value_info[0], graph.initializer[0]]
    for message in [model, graph, plugin, function, *values]:
        message.doc_string = "Something to say."
        message.metadata_props.add(key="key", value="value")
        message.MergeFromString(UNKNOWN_FIELD)

    result = round_trip(model)
    assert normal_form(result) == normal_form(model)
    assert result.SerializeToString().count(UNKNOWN_FIELD) == 8


@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
def test_every_data_type(round_trip, raw):
    model = parse("g (float x) => (float y) { y = Neg(x) }")
    for code in sorted(helper.get_all_tensor_dtypes()):
        for shape in [(), (0,), (7,), (2, 3)]:
            name = f"t{code}_{len(model.graph.initializer)}"
            numbers = np.resize([1, -2, 0, -1, 1], shape)
            if code == TensorProto.STRING:
                array = numbers.astype(str).astype(object)
            else:
                array = numbers.astype(helper.tensor_dtype_to_np_dtype(code))
            if raw:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                model.graph.initializer.append(helper.make_tensor(name, code, shape, array.ravel()))

    result = round_trip(model)
    for before, after in zip(model.graph.initializer, result.graph.initializer, strict=True):
        assert after == numpy_helper.from_array(numpy_helper.to_array(before), before.name)


def test_unsorted_nodes_are_sorted_also_by_what_subgraphs_read(round_trip):
    result = round_trip(
        parse("""
        g (float[2] x, bool c) => (float[2] y) {
          y = Neg(z)
          z = If(c) <then_branch = t () => (float[2] p) { p = Abs(o)  o = Sin(a) },
                     else_branch = e () => (float[2] q) { q = Cos(x) }>
          a = Exp(x)
        }""")
    )
    assert [node.op_type for node in result.graph.node] == ["Exp", "If", "Neg"]
    onnx.checker.check_model(result, full_check=True)


@pytest.mark.parametrize("opset", [8, 9])
@pytest.mark.parametrize("listed", [False, True])
def test_new_constants_are_valid_under_ir_version_3(tmp_path, opset, listed):
    text = "g (float[2] x) => (float[2] y) { w = Constant<value = float[2] {3, 4}>()"
    if listed:
        text = "g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {3, 4}> {"
    model = parse(text + " n = Neg(w)  y = Mul(x, n) }", opset, ir_version=3)
    onnxsmith.optimize(model, tmp_path / "out.onnx", verify=False)
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert result.ir_version == 3
    assert "Neg" not in [node.op_type for node in result.graph.node]
    session = onnxruntime.InferenceSession(tmp_path / "out.onnx")
    assert session.run(None, {"x": np.float32([1, 2])})[0].tolist() == [-3, -8]


def test_outputs_that_no_node_of_their_own_gives(tmp_path):
    model = parse("""
        g (float[2] x, bool c) => (float[2] same, float[2] a, float[2] b, float[1] k, float[1] l,
                                   float[2] y, float[1] z) <float[1] w = {5}> {
          same = Identity(x)  a = Neg(x)  b = Neg(x)  k = Neg(w)  l = Neg(w)
          y, z = If(c) <
            then_branch = t () => (float[2] p, float[1] q) { p = Neg(x)  q = Neg(w) },
            else_branch = e () => (float[2] p, float[1] q) { p = Identity(x)  q = Abs(w) }>
        }""")
    result = onnxsmith.optimize(model, tmp_path / "out.onnx", verify=False)
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert result.nodes == 6
    for condition in (False, True):
        inputs = {"x": np.float32([1, 2]), "c": np.array(condition)}
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
        actual = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, inputs)
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    "node",
    [
        "MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        'ConvTranspose<strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]>(x, x)',
        "Resize(x, , scales)",
    ],
)
def test_value_info_agrees_with_the_checker_where_it_and_runtimes_differ(round_trip, node):
    result = round_trip(
        parse(f"""
        g (float[1, 1, 5] x) => (float[1, 1, ?] y) <float[3] scales = {{1, 1, 1.4}}> {{
          p = {node}
          r = Relu(p)
          y = Neg(r)
        }}"""),
        value_info=True,
    )
    onnx.checker.check_model(result, full_check=True)


def test_external_data_is_read_and_written_aligned(tmp_path):
    model, expected = weighted_model()
    save_external(model, tmp_path / "in.onnx")
    rewrite(tmp_path / "in.onnx", tmp_path / "whole.onnx")
    rewrite(tmp_path / "in.onnx", tmp_path / "split.onnx", external_data=True)
    (tmp_path / "weights.bin").unlink()
    for name in ("whole.onnx", "split.onnx"):
        onnx.checker.check_model(tmp_path / name, full_check=True)
        np.testing.assert_allclose(run_weighted(tmp_path / name), expected, rtol=1e-6)
    assert (tmp_path / "split.onnx").stat().st_size < 2000
    weight = onnx.load(tmp_path / "split.onnx", load_external_data=False).graph.initializer[0]
    place = {entry.key: entry.value for entry in weight.external_data}
    assert place["location"] == "split.onnx.data"
    assert int(place["offset"]) % 64 == 0


def test_a_model_and_its_data_file_are_replaced_in_place(tmp_path):
    model, expected = weighted_model()
    path = tmp_path / "m.onnx"
    save_external(model, path, "m.onnx.data")
    rewrite(path, path, external_data=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_allclose(run_weighted(path), expected, rtol=1e-6)


def test_links_of_the_hugging_face_cache_are_followed(tmp_path):
    model, expected = weighted_model()
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "revision" / "onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_external(model, blobs / "m.onnx")
    for name, blob in {"m.onnx": "1a", "weights.bin": "2b"}.items():
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    rewrite(snapshot / "m.onnx", tmp_path / "out.onnx")
    np.testing.assert_allclose(run_weighted(tmp_path / "out.onnx"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../outside.bin", "outside the model's folder"),
        ("sub/../../outside.bin", "outside the model's folder"),
        ("{parent}/outside.bin", "outside the model's folder"),
        ("link.bin", "links to outside the model's folder"),
        ("gone.bin", "'gone.bin' is missing"),
        ("short.bin", "'short.bin' has only 3"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, location, message):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside.bin").write_bytes(bytes(8))
    (folder / "link.bin").symlink_to("../outside.bin")
    (folder / "short.bin").write_bytes(bytes(3))
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    weight = model.graph.initializer.add(name="w", dims=[2], data_type=FLOAT)
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location.format(parent=tmp_path))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(onnxsmith.Error, match=message):
        rewrite(folder / "m.onnx", tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", "")
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


def serialized(body, **options):
    return parse(f"g (float x) => (float y) {{ {body} }}", **options).SerializeToString()


BAD_FILES = {
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "HTML page": b"\n<!DOCTYPE html><html></html>",
    "zip archive": zip_archive(),
    "safetensors": safetensors(),
    "not an ONNX model": b"Entry not found",
    "truncated": weighted_model()[0].SerializeToString()[:9000],
    "opset 999": serialized("y = Neg(x)", opset=999),
    "cycle.*'y' needs 'a' needs 'y'": serialized("y = Neg(a)  a = Abs(y)"),
    "reads 'ghost', which nothing defines": serialized("y = Add(x, ghost)"),
    "nothing defines the output 'y'": serialized("z = Neg(x)"),
    "'y' is defined twice": serialized("y = Neg(x)  y = Abs(x)"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_are_named(tmp_path, message):
    (tmp_path / "bad.onnx").write_bytes(BAD_FILES[message])
    with pytest.raises(onnxsmith.Error, match=f"bad.onnx.*{message}"):
        rewrite(tmp_path / "bad.onnx", tmp_path / "out.onnx")


def test_damaged_files_give_errors_and_no_crash(tmp_path):
    source = parse("""
        g (float[N, 4] x, bool c) => (float[N, 2, 2] y)
        <int64[2] two = {2, 2}, float[4] w = {1, 2, 3, 4}> {
          n = Shape<end = 1>(x)
          shape = Concat<axis = 0>(n, two)
          a = If(c) <then_branch = t () => (float[N, 4] p) {
                       v = Transpose<perm = [0]>(w)  p = Mul(x, v) },
                     else_branch = e () => (float[N, 4] q) { q = local.Flip(x) }>
          y = Reshape(a, shape)
        }
        <domain: "local", opset_import: ["" : 18]>
        Flip (v) => (u) { u = Neg(v) }""").SerializeToString()
    chance = random.Random(0)
    refused = 0
    for _ in range(1000):
        damaged = bytearray(source)
        damaged[chance.randrange(len(source))] = chance.choice([0, 1, 2, chance.randrange(256)])
        try:
            onnxsmith.optimize(bytes(damaged), tmp_path / "out.onnx", verify=False)
        except onnxsmith.Error:
            refused += 1
    assert 0 < refused < 1000


def test_the_same_input_gives_the_same_bytes(tmp_path):
    model, _ = weighted_model()
    for name in ("first.onnx", "second.onnx"):
        onnxsmith.optimize(model, tmp_path / name, verify=False)
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


@pytest.mark.sweep
def test_weights_above_2_gb_go_to_a_data_file(tmp_path):
    count = 2**29 + 1
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(4 * (count - 1))
        file.write(np.float32(7).tobytes())
    model = parse("g (int64 at) => (float y) { y = Gather(w, at) }")
    weight = model.graph.initializer.add(name="w", dims=[count], data_type=FLOAT)
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="weights.bin")
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    onnxsmith.optimize(tmp_path / "in.onnx", tmp_path / "out.onnx", verify=False)
    assert (tmp_path / "out.onnx.data").stat().st_size == 4 * count
    session = onnxruntime.InferenceSession(tmp_path / "out.onnx")
    assert session.run(None, {"at": np.array(count - 1)})[0] == 7
    (tmp_path / "out.onnx.data").unlink()
