"""`onnxsmith bench` and `onnxsmith.bench`. What is timed differs by far more than any noise."""

import dataclasses
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import COMMAND, call, normal, parse, refusal, report, write

import onnxsmith

SMALL = "(float[batch, 512] x) => (float[batch, 512] y) { y = Relu(x) }"
HOSTILE = '/head/<b>"\\\x1b@0@/Tanh'


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def heavy(onnx_path):
    """Nearly all of its time, and 16 MB of weights, are in the module `body.fc`."""
    model = parse(
        "(float[batch, 512] data) => (float[batch, 1] y) { h = MatMul(data, w)"
        " m = ReduceMax<axes = [1]>(h) y = Tanh(m) }",
        opset=17,
        w=normal(512, 8192),
    )
    for node, name in zip(model.graph.node, ("/body/fc/MatMul", "", HOSTILE), strict=True):
        node.name = name
    onnx.save(model, onnx_path)
    return onnx_path


def test_the_figures_agree_with_each_other(heavy):
    found = report("bench", heavy, 20, "--warmup", 1, "--threads", 1, "--symbolic-dims", "batch=3")
    assert (found["iterations"], found["warmup"], found["warnings"]) == (20, 1, [])
    assert found["inputs"] == {"data": [3, 512]}
    order = [found[f"{key}_ms"] for key in ("min", "median", "p90", "p99", "max")]
    assert order == sorted(order)
    assert 0 < order[0] <= found["mean_ms"] <= order[-1]
    assert found["throughput"] == pytest.approx(1000 / found["mean_ms"])
    assert found["load_seconds"] + 20 * found["mean_ms"] / 1000 < found["seconds"]
    assert 16e6 < found["peak_memory_bytes"] < 100e6
    assert set(found) == {field.name for field in dataclasses.fields(onnxsmith.BenchResult)}


def test_two_models_take_turns(heavy):
    small = write("small.onnx", SMALL)
    result = onnxsmith.bench(heavy, 15, against=small, symbolic_dims="batch=4", quiet=True)
    assert 3 < result.ratio_low <= result.ratio <= result.ratio_high
    assert result.against.path == small
    assert result.against.peak_memory_bytes < 8e6 < result.peak_memory_bytes
    assert "paired by position" in result.warnings[0]
    text = call("bench", small, 15, "--against", heavy).stdout
    assert all(word in text for word in ("p99", "runs/s", "peak memory", "times as long as"))


def test_the_other_model_may_fix_an_axis_and_take_another_type():
    other = parse("(float16[5, 512] x) => (float16[5, 512] y) { y = Neg(x) }")
    assert onnxsmith.bench(parse(SMALL), 1, against=other, quiet=True).inputs == {"x": [5, 512]}


def test_the_profile_finds_the_slow_operator_and_module(heavy):
    found = report("bench", heavy, 4, "--profile", "--symbolic_dims", "batch=16")
    assert (found["operators"][0]["name"], found["operators"][0]["calls"]) == ("MatMul", 1)
    assert found["modules"][0]["name"] == "body.fc"
    for rows in (found["operators"], found["modules"]):
        assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert found["trace"] == "model.trace.json"
    events = json.loads(Path(found["trace"]).read_text())
    assert sum(event["name"] == f"{HOSTILE}_kernel_time" for event in events) == 5

    text = call("bench", heavy, 1, "--trace", "t.json", "--report", "r.html").stdout
    assert "body.fc" in text
    assert "\x1b" not in text
    assert "Time by module" in Path("r.html").read_text()
    written = {"model.onnx", "model.trace.json", "t.json", "r.html"}
    assert {path.name for path in Path().iterdir()} == written


def test_a_loop_does_not_count_its_body_twice():
    model = parse(
        """(float[256, 256] x) => (float[256, 256] y) <int64 n = {5}, bool yes = {1}> {
        y = Loop(n, yes, x) <body = b (int64 i, bool go, float[256, 256] v)
            => (bool on, float[256, 256] w) { on = Identity(go) w = MatMul(v, x) }> }"""
    )
    first = onnxsmith.bench(model, 3, profile=True, threads=1).operators[0]
    assert (first.name, first.calls) == ("MatMul", 5)


def test_inputs_are_given_or_generated(tmp_path):
    path = write("m.onnx", SMALL)
    np.savez("in.npz", x=normal(6, 512))
    assert report("bench", path, 1, "--inputs", "in.npz")["inputs"] == {"x": [6, 512]}
    found = report("bench", path)
    assert (found["inputs"], found["iterations"]) == ({"x": [1, 512]}, 1000)
    assert "--symbolic_dims batch=N" in found["warnings"][0]

    wide = parse("(float[n, 1, ?] x) => (float[n, 1, ?] y) { y = Conv(x, w) }", w=normal(1, 1, 5))
    batch, _, length = onnxsmith.bench(wide, 1, quiet=True).inputs["x"]
    assert batch == 1
    assert length >= 5


def test_initializers_are_overridden_on_request():
    """It reads out of bounds unless `w` is exactly its default."""
    model = parse(
        """(float[2] x, float[1] w) => (float[1] y) <float[1] one = {1}, float[1] far = {1e9}> {
        d = Sub(w, one) s = Mul(d, far) i = Cast<to = 7>(s) y = Gather(x, i) }""",
        w=np.ones(1, np.float32),
    )
    assert onnxsmith.bench(model, 1).iterations == 1
    with pytest.raises(onnxsmith.Error, match="out of data bounds"):
        onnxsmith.bench(model, 1, override_initializers=True)


def test_a_type_without_kernels_runs_on_a_copy():
    path = write("m.onnx", "(bfloat16[4] x) => (bfloat16[4] y) { y = Sin(x) }", 22)
    found = report("bench", path, 2, "--profile")
    assert "equivalent copy" in found["warnings"][0]
    assert "Sin" in {row["name"] for row in found["operators"]}


def test_debug_waits_for_a_key():
    command = [COMMAND, "bench", write("m.onnx", SMALL), "1", "--debug", "--json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert f"process {process.pid}" in process.stderr.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        assert json.loads(process.communicate("\n")[0])["iterations"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0"], "at least 1 iteration"),
        (["--threads", "0"], "threads"),
        (["--warmup=-1"], "-1"),
        (["--symbolic_dims", "bach=2"], "Did you mean 'batch'"),
        (["--against", "missing.onnx"], "missing.onnx"),
        (["--trace", "m.onnx"], "must be a .json file"),
        (["--provider", "warp"], "no provider 'warp'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    assert message in refusal("bench", write("m.onnx", SMALL), *arguments)
