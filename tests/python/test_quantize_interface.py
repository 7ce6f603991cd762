"""How `quantize` takes samples and options, and what it reports."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from commands import COMMAND, call, normal, operator_counts, parse, refusal, report
from quantized_models import perceptron, relative_error, residual_network, weights

import onnxsmith

ROWS, NEW_ROWS = normal(30, 64), normal(64, 64, seed=99)
TWO_INPUTS = parse(
    "(float[N,64] x, float[N,1] k) => (float[N,64] y) { p = MatMul(x, w) y = Mul(p, k) }",
    w=weights(64, 64, seed=0, fan_in=64),
)
GAINS = 1 + normal(30, 1) / 10


def quantize(model, inputs, **options):
    options = {"max_error": 0.1, "threads": 1, "quiet": True} | options
    return onnxsmith.quantize(model, inputs=inputs, **options)


def reused_buffer():
    buffer = np.empty((1, 64), np.float32)
    for row in ROWS:
        buffer[:] = row
        yield {"x": buffer}
        buffer[:] = np.nan


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (perceptron(), lambda: ROWS),
        (perceptron(), lambda: {"x": ROWS.astype(np.float64)}),
        (perceptron(), lambda: ROWS[:, None]),
        (perceptron(), lambda: list(ROWS)),
        (perceptron(), lambda: np.split(ROWS, 3)),
        (perceptron(), lambda: ([batch] for batch in np.split(ROWS, [4, 4, 20]))),
        (perceptron(), reused_buffer),
        (perceptron("1,64"), lambda: ROWS),
        (perceptron("2,64"), lambda: normal(61, 64)),
        (perceptron("64"), lambda: ROWS),
        (TWO_INPUTS, lambda: [ROWS, GAINS]),
        (TWO_INPUTS, lambda: {"k": GAINS[:1], "x": ROWS}),
        (TWO_INPUTS, lambda: zip(ROWS, GAINS, strict=True)),
    ],
)
def test_samples_come_in_many_forms(model, inputs):
    result = quantize(model, inputs())
    assert (result.calibration_samples, result.held_out_samples) == (20, 10)
    assert result.quantized and result.max_error < 0.05


def test_held_out_samples_do_not_calibrate():
    rows = [row * (30 if i % 3 == 1 else 1) for i, row in enumerate(ROWS)]
    clipped, unclipped = (
        quantize(perceptron(), iter(rows), mode=mode, max_error=10)
        for mode in ("static", "dynamic")
    )
    assert clipped.max_error > 3 * unclipped.max_error


def test_one_sample_verifies_nothing():
    assert quantize(perceptron(), ROWS[:1]).verified is None
    with pytest.raises(onnxsmith.MismatchError, match="only one sample"):
        quantize(perceptron(), ROWS[:1], require_verified=True)


def test_a_metric_takes_the_place_of_the_l2_error():
    def largest_difference(expected, actual):
        return np.abs(expected[0] - actual[0]).max()

    loose, tight = (
        quantize(perceptron(), ROWS, metric=largest_difference, max_error=x) for x in (0.2, 0.015)
    )
    assert loose.output_errors["y"] < loose.max_error < 0.2
    assert tight.max_error <= 0.015 < loose.max_error
    assert [sum(x.form == "float" for x in found.layers) > 0 for found in (loose, tight)] == [
        False,
        True,
    ]


def test_exceptions_of_the_users_code_pass_through(onnx_path):
    def broken():
        yield ROWS
        raise KeyError("from the loader")

    with pytest.raises(KeyError, match="from the loader"):
        onnxsmith.quantize(perceptron(), onnx_path, broken())
    with pytest.raises(ZeroDivisionError):
        onnxsmith.quantize(perceptron(), onnx_path, ROWS, metric=lambda *_: 1 / 0)
    assert not onnx_path.exists()


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (None, {}, "needs real samples"),
        (iter(()), {}, "no samples"),
        ({"x": ROWS[:0], "k": GAINS[:0]}, {}, "no samples"),
        ({"x": ROWS}, {}, "no array for input 'k'"),
        ({"x": ROWS, "kk": GAINS}, {}, "no input 'kk'"),
        ({"x": ROWS, "k": GAINS[:7]}, {}, "'x' holds 30 samples, but 'k' holds 7"),
        ({"x": ROWS[:, :9], "k": GAINS}, {}, "but the model takes"),
        ({"x": ROWS * np.nan, "k": GAINS}, {}, "NaN"),
        (3, {}, "arrays or an iterable"),
        ([ROWS, GAINS], {"max_error": -1}, "not negative"),
        ([ROWS, GAINS], {"max_error": "much"}, "one number"),
        ([ROWS, GAINS], {"mode": "statik"}, "Did you mean 'static'"),
        ([ROWS, GAINS], {"bits": 3}, "8 or 4 bits"),
        ([ROWS, GAINS], {"bits": 4, "mode": "static"}, "'weights' alone"),
        ([ROWS, GAINS], {"mode": "dynamic", "target": "tensorrt"}, "never symmetric"),
        ([ROWS, GAINS], {"percentile": 0.999}, "above 50"),
        ([ROWS, GAINS], {"opset_version": 11}, "needs opset 13"),
        ([ROWS, GAINS], {"metric": lambda a, b: "good"}, "what the metric gives"),
    ],
)
def test_bad_arguments_are_refused(inputs, options, message):
    with pytest.raises(onnxsmith.Error, match=message):
        quantize(TWO_INPUTS, inputs, **options)


@pytest.fixture
def files(tmp_path):
    onnx.save(perceptron(), tmp_path / "in.onnx")
    np.savez(tmp_path / "samples.npz", x=ROWS)
    return tmp_path / "in.onnx", tmp_path / "out.onnx", "--inputs", tmp_path / "samples.npz"


def test_the_command_reports_the_ranking_the_size_and_the_latency(files, tmp_path):
    arguments = ("quantize", *files, "--max-error", "0.05", "--mode", "Static")
    found = report(*arguments, "--report", tmp_path / "report.html")
    assert found["verified"] and found["max_error"] < found["budget"] == 0.05
    assert found["after"]["bytes"] == files[1].stat().st_size
    assert found["latency_before_ms"] > 0 and found["latency_after_ms"] > 0
    errors = [layer["error"] for layer in found["layers"]]
    assert len(errors) == 3 and errors == sorted(errors, reverse=True)
    assert relative_error(perceptron(), onnx.load(files[1]), x=NEW_ROWS) < 0.05
    for text in (call(*arguments).stdout, (tmp_path / "report.html").read_text()):
        assert all(word in text for word in ("first", "second", "static", "latency", "size"))


def test_the_command_may_replace_its_input(files):
    report("quantize", files[0], files[0], *files[2:], "--max-error", "0.05", "--mode", "dynamic")
    assert operator_counts(onnx.load(files[0]))["MatMulInteger"] == 3


def test_the_command_says_why_it_does_not_quantize(files):
    assert "--inputs" in refusal("quantize", *files[:2])
    assert call("quantize", *files, "--max-error", "1e-4", "--all-integer").returncode == 1
    assert not files[1].exists()
    done = call("quantize", *files, "--max-error", "1e-4")
    assert done.returncode == 0 and "nothing helps" in done.stderr


def test_the_baseline_loops_give_the_same_model(files):
    arguments = ("quantize", *files, "--max-error", "0.05", "--mode", "static")
    best = report(*arguments)["output_errors"]["y"]
    done = call(*arguments, env=os.environ | {"ONNXSMITH_BASELINE_CPU": "1"})
    assert done.returncode == 0, done.stderr
    error = relative_error(perceptron(), onnx.load(files[1]), x=NEW_ROWS)
    assert error == pytest.approx(best, rel=0.3)


@pytest.mark.sweep
def test_memory_does_not_grow_with_the_samples(tmp_path):
    model = residual_network()
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 64
    onnx.save(model, tmp_path / "in.onnx")
    launcher = (
        "import os, sys; child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ);"
        "_, status, usage = os.wait4(child, 0); print(status, usage.ru_maxrss)"
    )

    def peak_megabytes(count):
        np.savez(tmp_path / "samples.npz", x=normal(count, 3, 64, 64))
        arguments = [tmp_path / "in.onnx", tmp_path / "out.onnx", "--quiet", "--threads", "1"]
        command = [COMMAND, "quantize", *arguments, "--inputs", tmp_path / "samples.npz"]
        done = subprocess.run([sys.executable, "-S", "-c", launcher, *command], capture_output=True)
        status, peak = done.stdout.split()[-2:]
        assert status == b"0", done.stderr
        return int(peak) / 1024

    # The larger file holds 98 MB.
    assert peak_megabytes(2000) < peak_megabytes(100) + 20
