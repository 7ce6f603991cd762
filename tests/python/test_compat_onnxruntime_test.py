import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from commands import normal, outputs_of, parse, write

import onnxsmith
from onnxsmith.compat.onnxruntime_test import generate_feeds, run_model


@pytest.fixture
def scaled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "(float[n, 2] x, float[2] w) => (float[n, 2] y) { y = Mul(x, w) }"
    return str(write(tmp_path / "scaled.onnx", graph, w=normal(2)))


@pytest.mark.parametrize("load", [onnxsmith.Session, onnxruntime.InferenceSession])
def test_feeds_have_the_types_shapes_and_ranges_of_the_inputs(load):
    tops = {"float16": 1, "float": 1, "double": 1, "bool": 2, "int8": 128, "uint8": 256}
    tops |= dict.fromkeys(("int16", "int32", "int64", "uint16", "uint32", "uint64"), 1000)
    inputs = ", ".join(f"{name}[n, m, ?] x_{name}" for name in tops)
    graph = f"({inputs}, float s, string[2] t) => (float y) {{ y = Neg(s) }}"
    session = load(parse(graph).SerializeToString())
    feeds = generate_feeds(session, {"n": "20000"})
    for name, top in tops.items():
        array = feeds[f"x_{name}"]
        assert array.shape == (20000, 1, 1)
        assert 0 <= array.min() < top / 2 <= array.max() < top
    assert session.run(None, feeds) == [-feeds["s"]]
    assert all(isinstance(text, str) for text in feeds["t"])


def test_an_empty_axis_gets_size_one():
    model = parse("(float[0, 2] x) => (float[0, 2] y) { y = Neg(x) }")
    assert generate_feeds(onnxsmith.Session(model))["x"].shape == (1, 2)


def test_an_unsupported_type_ends_the_program(capsys):
    model = parse("(seq(float[1]) s) => (int64 y) { y = SequenceLength(s) }")
    with pytest.raises(SystemExit) as raised:
        generate_feeds(onnxsmith.Session(model))
    assert raised.value.code == -1
    assert capsys.readouterr().out == "unsupported input type seq(tensor(float)) for input s\n"


def test_it_prints_the_lines_of_the_original(scaled, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("ab"))
    status, feeds, outputs = run_model(scaled, 3, True, True, {"n": 4})
    printed = re.fullmatch(
        rf"Pausing execution ready for debugger to attach to pid: {os.getpid()}\n"
        r"Press key to continue.\nmodel: g\nversion: \d+\niterations: 3\n"
        r"avg latency: [\d.e-]+ ms\ntrace file written to: (scaled\.onnx_.*\.json)\n",
        capsys.readouterr().out,
    )
    events = json.loads(Path(printed[1]).read_text())
    assert sum(event["name"] == "model_run" for event in events) == 3
    assert (status, sys.stdin.read(), feeds["x"].shape) == (0, "b", (4, 2))
    np.testing.assert_array_equal(outputs, [feeds["x"] * feeds["w"]])


def test_the_callers_feeds_stay_and_count(scaled):
    given = {"x": normal(1, 2)}
    assert set(run_model(scaled, feeds=given)[1]) == {"x", "w"}
    assert set(given) == {"x"}
    outputs = run_model(scaled, feeds=given, override_initializers=False)[2]
    np.testing.assert_array_equal(outputs, outputs_of(scaled, **given))
    outputs = run_model(scaled, feeds=given | {"w": np.ones(2, np.float32)})[2]
    np.testing.assert_array_equal(outputs, [given["x"]])
    status, feeds, outputs = run_model(scaled, 0, feeds={})
    assert (status, set(feeds), outputs) == (0, {"x", "w"}, False)


def test_it_runs_as_a_module(scaled):
    def run(*arguments):
        command = [sys.executable, "-m", "onnxsmith.compat.onnxruntime_test", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    done = run(scaled, "--symbolic_dims", "n=2,other=5")
    assert (done.returncode, done.stderr) == (0, "")
    assert "iterations: 1000\n" in done.stdout
    done = run("missing.onnx", "5")
    assert done.returncode == 2
    assert done.stderr.startswith("error: ")
