"""The command as users meet it: `optimize`, `run`, their flags, and bad input."""

import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from commands import (
    COMMAND,
    ENDLESS_LOOP,
    call,
    normal,
    outputs_of,
    parse,
    refusal,
    report,
    shape_of,
    write,
)

KEYS = {"path", "verified", "max_error", "output_errors", "nodes", "seconds", "warnings", "float16"}
FLATTEN = """(float[batch,3,h,w] x) => (float[batch,features] y) {
    n = Shape<end=1>(x)
    s = Concat<axis=0>(n, rest)
    i = Identity(x)
    r = Relu(i)
    y = Reshape(r, s)
}"""


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "in.onnx", FLATTEN, rest=np.array([-1]))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def test_optimize_reports_what_it_wrote(model, out):
    result = report("optimize", model, out)
    written = onnx.load(out)
    assert set(result) == KEYS | {"before", "after", "rules", "undone", "refusals"}
    assert (result["path"], result["verified"], result["warnings"]) == (str(out), True, [])
    assert (
        result["nodes"]
        == len(written.graph.node)
        == sum(result["after"]["operators"].values())
        == 2
    )
    assert result["before"] == {
        "nodes": 5,
        "operators": dict.fromkeys(["Concat", "Identity", "Relu", "Reshape", "Shape"], 1),
        "parameters": 1,
        "bytes": model.stat().st_size,
    }
    assert result["after"]["bytes"] == out.stat().st_size
    x = normal(2, 3, 4, 5)
    np.testing.assert_array_equal(outputs_of(out, x=x)[0], np.maximum(x, 0).reshape(2, -1))


def test_optimize_prints_a_table_unless_quiet(model, out):
    lines = [line.split() for line in call("optimize", model, out).stdout.splitlines()]
    assert ["Identity", "1", "0", "-1"] in lines
    assert ["nodes", "5", "2", "-3"] in lines
    assert "verified" in lines[-1] and "not" not in lines[-1]
    done = call("optimize", model, out, "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_contract_stays(tmp_path, out):
    original = parse(
        '(float[N,2] x, float[2] w, int64[K] unused) => (float[N,2] z, float[N,2] "y:0")'
        '{ "y:0" = Add(x, w) z = Identity("y:0") }',
        opset=13,
        w=normal(2),
    )
    original.ir_version = 7
    original.doc_string = "about"
    original.producer_name = "someone"
    onnx.helper.set_model_props(original, {"names": "{0: 'cat'}"})
    onnx.save(original, tmp_path / "in.onnx")
    assert "--freeze-initializers" in report("optimize", tmp_path / "in.onnx", out)["warnings"][0]
    written = onnx.load(out)
    for field in ("ir_version", "opset_import", "doc_string", "producer_name", "metadata_props"):
        assert getattr(written, field) == getattr(original, field)
    for field in ("input", "output", "initializer"):
        assert getattr(written.graph, field) == getattr(original.graph, field)


def test_frozen_initializers_fold(tmp_path, out):
    graph = "(float[2] x, float[2] w) => (float[2] y) { e = Exp(w) y = Mul(x, e) }"
    model = write(tmp_path / "in.onnx", graph, w=normal(2))
    assert report("optimize", model, out)["nodes"] == 2
    assert report("optimize", model, out, "--freeze-initializers")["nodes"] == 1
    assert [value.name for value in onnx.load(out).graph.input] == ["x"]
    assert report("verify", model, out)["verified"] is True


@pytest.mark.parametrize(
    "words",
    [
        ["x:2,3,4,5"],
        ["x:2x3x4x5"],
        ["x=2,3,4,5"],
        ["x: [2, 3, 4, 5]"],
        ["{'x': (2, 3, 4, 5)}"],
        ["2,3,4,5"],
        ["x:2 x 3 x 4 x 5"],
        ["batch=2,h=4,w=5"],
        ["x:2,-1,?,5", "h=4"],
        ["x:", "2,", "-1,", "4,", "5", "h=4"],
        ["2", "3", "4", "5"],
    ],
    ids=" ".join,
)
def test_shape_as_typed(words, model, out):
    assert report("optimize", model, out, "--shape", *words)["verified"] is True
    graph = onnx.load(out).graph
    assert (shape_of(graph.input[0]), shape_of(graph.output[0])) == ([2, 3, 4, 5], [2, 60])


def test_a_list_ends_where_other_arguments_begin(model, tmp_path):
    out = tmp_path / "result"
    report(
        "optimize", "--shape", "x:", "2,", "3,", "4", "5", model, "--skip", "remove_dropout", out
    )
    assert shape_of(onnx.load(out).graph.input[0]) == [2, 3, 4, 5]
    assert report("bench", model, "--symbolic_dims", "batch=2", "h=", "4", "7")["iterations"] == 7


def test_shape_keeps_and_renames_axes(model, out):
    report("optimize", model, out, "--shape", "x:N,3,4,-1")
    graph = onnx.load(out).graph
    assert shape_of(graph.input[0]) == ["N", 3, 4, "w"]
    assert shape_of(graph.output[0]) == ["N", "features"]


def test_shape_of_several_inputs_with_colons(tmp_path, out):
    graph = """(float[n,a] "in:0", float[n,b] "in:1") => (float[n,c] y) {
        y = Concat<axis=1>("in:0", "in:1") }"""
    model = write(tmp_path / "in.onnx", graph)
    report("optimize", "--shape", "in:0:2x3,in:1:2x4", model, out)
    assert shape_of(onnx.load(out).graph.output[0]) == [2, 7]
    assert "already set to 2" in refusal("optimize", model, out, "--shape", "in:0:2,3 in:1:5,4")
    assert "which input" in refusal("optimize", model, out, "--shape", "2,3")


def test_fold_limit_and_value_info(tmp_path, out):
    graph = "(float[256] x) => (float[256] y) { e = Tile(w, n) s = Sin(x) y = MatMul(s, e) }"
    model = write(tmp_path / "in.onnx", graph, w=normal(16, 16), n=[16, 16])
    assert report("optimize", model, out)["nodes"] == 3
    assert not onnx.load(out).graph.value_info
    assert report("optimize", model, out, "--fold-limit", 2**20, "--value-info")["nodes"] == 2
    assert onnx.load(out).graph.value_info
    report("optimize", out, out, "--no-value-info")
    assert not onnx.load(out).graph.value_info


def test_skip_and_list_rules(model, out):
    listed = {rule["name"] for rule in report("optimize", "--list-rules")["rules"]}
    applied = report("optimize", model, out, "--no-verify")
    assert applied["verified"] is None
    assert set(applied["rules"]) < listed
    assert listed == {
        line.split()[0] for line in call("optimize", "--list-rules").stdout.splitlines()
    }
    skipped = report("optimize", model, out, "--skip", ",".join(applied["rules"]))
    assert not set(skipped["rules"]) & set(applied["rules"])
    assert skipped["nodes"] > applied["nodes"]


def test_explain(tmp_path, out):
    graph = "(float[1,1,8] x) => (float[1,1,8] y) { p = Pad(x, pads, one) y = Conv(p, w) }"
    weights = {"pads": np.array([0, 0, 1, 0, 0, 1]), "one": np.float32(1), "w": normal(1, 1, 3)}
    model = write(tmp_path / "in.onnx", graph, **weights)
    assert report("optimize", model, out)["refusals"] == []
    refused = next(
        r for r in report("optimize", model, out, "--explain")["refusals"] if "pad" in r["rule"]
    )
    assert refused["node"].startswith("Conv")
    assert refused["reason"] in call("optimize", model, out, "--explain").stdout


def test_in_place_with_external_data(tmp_path):
    weight = normal(64, 64)
    graph = "(float[n,64] x) => (float[n,64] y) { i = Identity(x) y = MatMul(i, w) }"
    model = write(tmp_path / "m.onnx", graph, w=weight)
    for _ in range(2):
        result = report("optimize", model, model, "--external-data")
        assert result["before"]["bytes"] > weight.nbytes
        assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    np.testing.assert_array_equal(outputs_of(model, x=np.eye(64, dtype=np.float32))[0], weight)


def test_nothing_is_written_unless_verified_when_required(tmp_path, out):
    model = write(tmp_path / "in.onnx", "(float[2] x) => (float[2] y) { y = Plugin(x) }")
    out.write_text("earlier")
    assert "Plugin" in report("optimize", model, out, "--require-verified", status=1)["error"]
    assert out.read_text() == "earlier"
    done = call("optimize", model, out, "--quiet")
    assert done.returncode == 0
    assert done.stderr.startswith("warning: not verified")


def test_without_onnx_runtime(model, out):
    environment = {**os.environ, "ONNXSMITH_ORT_LIBRARY": str(model)}
    done = call("optimize", model, out, env=environment)
    assert done.returncode == 0
    assert "not verified" in done.stderr and "ONNXSMITH_ORT_LIBRARY" in done.stderr
    assert "ONNXSMITH_ORT_LIBRARY" in refusal("run", model, env=environment)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "z:1,3,4,4"], "no input or dynamic axis 'z'"),
        (["--shape", "x:1,3,4"], "has 3 sizes"),
        (["--shape", "x:1,4,4,4"], "fixed at 3"),
        (["--shape", "x:1,3,4.5,4"], "'4.5' is no size"),
        (["--shape", "x:1,3,-4,4"], "'-4' is no size"),
        (["--shape", ""], "empty"),
        (["--symbolic_dims", "bach=1"], "Did you mean 'batch'?"),
        (["--symbolic_dims", "batch"], "batch=1,length=5"),
        (["--symbolic_dims", "batch=-1"], "batch=1,length=5"),
        (["--symbolic_dims", "batch=1,batch=2"], "two sizes"),
        (["--skip", "no_such_thing"], "--list-rules"),
        (["--opset", "6"], "Choose one from 7"),
        (["--opset", "new"], "--opset"),
        (["--target", "tensort"], "'tensorrt'"),
        (["--rtol", "-1"], "not negative"),
        (["--atol", "nan"], "finite"),
        (["--seed", "-1"], "negative"),
        (["--provider", "abacus"], "no provider 'abacus'"),
        (["--no-verify", "--require-verified"], "both"),
        (["--inputs", "missing.npz"], "missing.npz"),
        (["--no-verfy"], "Did you mean '--no-verify'?"),
        (["third.onnx"], "one argument too many"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_flags(flags, message, model, out):
    assert message in refusal("optimize", model, out, *flags)
    assert list(out.parent.iterdir()) == [model]


def test_accepted_opset_and_target(model, out):
    assert report("optimize", model, out, "--opset", "18", "--target", "onnx")["verified"] is True


def test_bad_files_and_commands(model, out, tmp_path):
    assert "missing.onnx" in refusal("optimize", tmp_path / "missing.onnx", out)
    assert "nowhere" in refusal("optimize", model, tmp_path / "nowhere" / "out.onnx")
    assert "OUT.onnx" in refusal("optimize", model)
    assert "Did you mean 'optimize'?" in refusal("optimise", model, out)
    assert "Examples" in refusal()
    model.write_bytes(model.read_bytes()[:60])
    assert "truncated" in refusal("optimize", model, out)
    assert set(report("verify", model, model, status=2)) == KEYS | {"error"}
    assert "--bogus" in report("run", model, "--bogus", status=2)["error"]


def test_help_and_version():
    assert call("--version").stdout.startswith("onnxsmith 0.")
    for command in ("export", "optimize", "quantize", "verify", "run", "bench", "inspect", "edit"):
        done = call(command, "--help")
        assert done.returncode == 0
        assert f"Examples:\n  onnxsmith {command} " in done.stdout
    assert "Examples:" in call("completion", "--help").stdout


def test_text_from_a_model_reaches_no_terminal_and_breaks_no_json(tmp_path, out):
    plain = parse(
        "(float[2] NAMENAME) => (float[2] y) { y = OPOPOPOP(NAMENAME) }"
    ).SerializeToString()
    model = tmp_path / "in.onnx"
    model.write_bytes(
        plain.replace(b"NAMENAME", b'"\\\xff\n\x1b[2J').replace(b"OPOPOPOP", b"\xc3(\x1b[31m\x00")
    )
    assert len(report("optimize", model, out)["after"]["operators"]) == 1
    done = call("optimize", model, out)
    assert done.returncode == 0
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_and_leaves_no_file(number, tmp_path, out):
    model = write(tmp_path / "in.onnx", ENDLESS_LOOP, most=np.int64(2**62), yes=True)
    with subprocess.Popen(
        [COMMAND, "optimize", model, out],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        time.sleep(0.5)
        process.send_signal(number)
        assert process.wait(30) == -number
    assert list(tmp_path.iterdir()) == [model]


ARRAYS = {
    "float32": normal(2, 3),
    "float16": normal(2, 3).astype(np.float16),
    "fortran order": np.asfortranarray(normal(2, 3, 4)),
    "big-endian": normal(2, 3).astype(">f8"),
    "big-endian in fortran order": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
    "uint64": np.array([2**64 - 1], np.uint64),
    "bool": np.array([True, False]),
    "scalar": np.array(3, np.int8),
    "empty": np.zeros((0, 3), np.int32),
    "strings": np.asfortranarray([["", "caf\u00e9"], ["\U0001f600", "a b"]]),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_pass_through_unchanged(save, tmp_path):
    types = {
        name: onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        for name, array in ARRAYS.items()
    }

    def declare(prefix):
        return [
            onnx.helper.make_tensor_value_info(prefix + name, types[name], None) for name in ARRAYS
        ]

    model = parse("() => () {}")
    model.graph.input.extend(declare(""))
    model.graph.output.extend(declare("out/"))
    model.graph.node.extend(
        onnx.helper.make_node("Identity", [name], ["out/" + name]) for name in ARRAYS
    )
    onnx.save(model, tmp_path / "m.onnx")
    save(tmp_path / "in.npz", **ARRAYS)
    report(
        "run",
        tmp_path / "m.onnx",
        "--inputs",
        tmp_path / "in.npz",
        "--outputs",
        tmp_path / "out.npz",
    )
    saved = np.load(tmp_path / "out.npz")
    for name, array in ARRAYS.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(saved["out/" + name], native, strict=True)


def test_run_on_generated_inputs(model, tmp_path):
    inputs, outputs = tmp_path / "in.npz", tmp_path / "out.npy"
    flags = ("--symbolic_dims", "batch=4", "h=2", "--save-inputs", inputs, "--outputs", outputs)
    (described,) = report("run", model, *flags)["outputs"]
    x, y = np.load(inputs)["x"], np.load(outputs)
    assert x.shape[:3] == (4, 3, 2) and x.min() < 0 < x.max()
    np.testing.assert_array_equal(y, outputs_of(model, x=x)[0])
    assert (described["name"], described["shape"], described["max"]) == (
        "y",
        list(y.shape),
        y.max(),
    )
    assert report("verify", model, "--inputs", inputs, "--expected", outputs)["verified"] is True


def test_run_gives_sequences_optionals_and_its_own_inputs(tmp_path):
    graph = """(float[4] x) => (
        seq(float[2]) s, optional(float[4]) some, optional(float[4]) none, float[4] x) {
        s = SplitToSequence(x, two) some = Optional(x) none = Optional<type = float[4]>() }"""
    model = write(tmp_path / "m.onnx", graph, two=np.int64(2))
    np.save(tmp_path / "in.npy", np.arange(4))
    report("run", model, "--inputs", tmp_path / "in.npy", "--outputs", tmp_path / "out.npz")
    saved = {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()}
    assert saved == {"s[0]": [0, 1], "s[1]": [2, 3], "some": [0, 1, 2, 3], "x": [0, 1, 2, 3]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"idx": [1]}, "Did you mean 'ids'?"),
        ({"ids": [[1]]}, "but the model takes int32[n]"),
        ({"ids": [0.5]}, "cannot hold"),
        ({"ids": [2**40]}, "cannot hold"),
        ({"ids": ["1"]}, "must be int32"),
        ({"ids": [7]}, "fails on the given inputs"),
        ({"ids": np.array([{}], object)}, "pickled"),
        ({"ids": np.zeros(1, "i4,i4")}, "records"),
        ({"arr_0": [1], "arr_1": [1]}, "2 arrays for 1 inputs"),
        ({}, "no array"),
    ],
)
def test_bad_inputs(arrays, message, tmp_path, out):
    graph = "(int32[n] ids) => (float[n] y) { y = Gather(table, ids) }"
    model = write(tmp_path / "m.onnx", graph, table=normal(3))
    np.savez(tmp_path / "in.npz", **arrays)
    assert message in refusal("optimize", model, out, "--inputs", tmp_path / "in.npz")


def test_damaged_arrays(model, tmp_path):
    np.save(tmp_path / "x.npy", normal(1, 3, 4, 4))
    np.savez_compressed(tmp_path / "x.npz", x=normal(1, 3, 4, 4))
    npy, npz = (tmp_path / "x.npy").read_bytes(), (tmp_path / "x.npz").read_bytes()
    for content, message in [
        (b"", "no NumPy array"),
        (b"1,2,3\n4,5,6\n7,8,9\n", "no NumPy array"),
        (npy[:40], "cut short"),
        (npy[:-1], "cut short"),
        (npy.replace(b"(1, 3,", b"(1,-3,"), "no size"),
        (npz[:-30], "cut short"),
        (npz[:150] + bytes(8) + npz[158:], "cannot read 'x.npy'"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        assert message in refusal("run", model, "--inputs", tmp_path / "bad")


def test_export(tmp_path, out):
    import torch

    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU()).eval()
    x = torch.randn(2, 4)
    program = tmp_path / "m.pt2"
    torch.export.save(torch.export.export(module, (x,)), program)
    result = report("export", program, out, "--opset", "13")
    assert set(result) == KEYS
    assert onnx.load(out).opset_import[0].version == 13
    np.testing.assert_allclose(outputs_of(out, input=x.numpy())[0], module(x).detach(), atol=1e-6)
    assert f"Wrote {out}" in call("export", program, out, "--no-optimize", "--no-verify").stdout
    assert "no target" in refusal("export", program, out, "--target", "npu")
    assert out.name in refusal("export", out, tmp_path / "again.onnx")
