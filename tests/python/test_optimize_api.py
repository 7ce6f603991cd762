"""`onnxsmith.optimize` and `onnxsmith.verify`."""

import dataclasses
import math
import os
import signal
import threading

import numpy as np
import onnx
import pytest
from commands import ENDLESS_LOOP, normal, outputs_of, parse, report, shape_of

import onnxsmith

WEIGHT = normal(64, 64)


@pytest.fixture
def proto():
    graph = (
        "(float[n,64] x) => (float[n,64] y) { t = Transpose(w) i = Identity(x) y = MatMul(i, t) }"
    )
    return parse(graph, w=WEIGHT)


@pytest.fixture
def path(proto, tmp_path):
    onnx.save(proto, tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_a_result_has_the_keys_of_the_command(path, tmp_path):
    out = tmp_path / "out.onnx"
    printed = report("optimize", path, out)
    returned = dataclasses.asdict(onnxsmith.optimize(path, out))
    assert returned == {**printed, "seconds": returned["seconds"], "model": None}
    printed = report("verify", path, out)
    returned = dataclasses.asdict(onnxsmith.verify(path, str(out)))
    assert returned == {**printed, "seconds": returned["seconds"]}


def test_models_in_memory(proto, path):
    serialized = proto.SerializeToString()
    optimized = onnxsmith.optimize(proto).model
    assert proto.SerializeToString() == serialized
    assert [node.op_type for node in optimized.graph.node] == ["MatMul"]
    for source in (serialized, bytearray(serialized), path):
        result = onnxsmith.optimize(source)
        assert onnx.load_from_string(result.model) == optimized
    x = normal(3, 64)
    np.testing.assert_allclose(outputs_of(result.model, x=x)[0], x @ WEIGHT.T, atol=1e-4)
    assert onnxsmith.verify(serialized, optimized)


def test_a_path_that_is_not_unicode(proto, tmp_path):
    out = os.fsdecode(os.fsencode(tmp_path) + b"/caf\xe9.onnx")
    assert onnxsmith.optimize(proto, out).path == out
    assert onnxsmith.verify(proto, out).verified


@pytest.mark.parametrize("shape", [{"x": (5, 64)}, {"x": [5, None]}, {"n": 5}, (5, 64), "x:5x64"])
def test_shape(shape, proto):
    assert shape_of(onnxsmith.optimize(proto, shape=shape).model.graph.output[0]) == [5, 64]


def test_skip(proto):
    assert "remove_identity" in [rule.name for rule in onnxsmith.list_rules()]
    assert onnxsmith.optimize(proto, skip="remove_identity").after.operators["Identity"] == 1


def test_arrays_in_every_form(proto, tmp_path):
    x = normal(64, 3).T
    y = x @ WEIGHT.T
    np.savez(tmp_path / "x.npz", x=x)
    for inputs in (
        {"x": x},
        [x],
        x,
        x.astype(np.float64),
        tmp_path / "x.npz",
        np.load(tmp_path / "x.npz"),
    ):
        assert onnxsmith.verify(proto, inputs=inputs, expected={"y": y}).verified
    assert onnxsmith.verify(proto, inputs=x, expected=-y).verified is False


@pytest.mark.parametrize("dtype", ["O", "S", "U", "T"])
def test_strings_in_every_form(dtype):
    model = parse("(string[2] x) => (string[2] y) { y = Identity(x) }")
    texts = np.array(["a", "bc"], dtype)
    assert onnxsmith.verify(model, inputs=texts, expected=texts).verified
    graph = onnxsmith.Graph()
    assert graph.constant(texts).values.tolist() == ["a", "bc"]
    assert graph.add_input("x", texts.dtype, [2]).onnx_dtype == onnx.TensorProto.STRING


def test_a_difference_is_a_false_result(proto):
    result = onnxsmith.verify(
        proto, parse("(float[n,64] x) => (float[64,n] y) { y = Transpose(x) }"), symbolic_dims="n=9"
    )
    assert not result
    assert (result.verified, result.max_error, result.first_tensor) == (False, math.inf, "y")
    assert "float32[64, 9]" in result.difference


@pytest.mark.filterwarnings("error")
def test_not_verified_warns_or_raises():
    plugin = parse("(float[2] x) => (float[2] y) { y = Plugin(x) }")
    with pytest.warns(UserWarning, match="not verified") as caught:
        assert onnxsmith.optimize(plugin).verified is None
    assert caught[0].filename == __file__
    assert not onnxsmith.verify(plugin, plugin, quiet=True)
    with pytest.raises(onnxsmith.MismatchError, match="Plugin"):
        onnxsmith.optimize(plugin, require_verified=True)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": 3}, "not int"),
        ({"model": b"not a model"}, "not an ONNX model"),
        ({"model": onnx.ModelProto()}, "empty"),
        ({"model": "missing.onnx"}, "missing.onnx"),
        ({"path": 3}, "no path"),
        ({"path": "a\0b"}, "no path"),
        ({"opset_version": 6}, "from 7"),
        ({"opset_version": "18"}, "whole number"),
        ({"target": "opencv5x"}, "no target"),
        ({"report": "r.txt"}, "must end in .html"),
        ({"external_data": True}, "needs a path"),
        ({"shape": {"x": (1.5, 64)}}, "no size"),
        ({"skip": ["remove_identiy"]}, "Did you mean 'remove_identity'"),
        ({"seed": -1}, "seed"),
        ({"symbolic_dims": {"n": 2.5}}, "whole number"),
        ({"provider": ["CPUExecutionProvider"]}, "one name"),
        ({"inputs": {"x": normal(2, 3)}}, "the model takes"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_arguments(keywords, message, proto):
    with pytest.raises(onnxsmith.Error, match=message):
        onnxsmith.optimize(**{"model": proto, **keywords})


def test_other_threads_run_meanwhile_and_ctrl_c_ends_it(tmp_path):
    endless = parse(ENDLESS_LOOP, most=np.int64(2**62), yes=True)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            # Given inputs have no time limit, so only the signal ends this.
            onnxsmith.optimize(endless, tmp_path / "out.onnx", inputs={"x": 1.0})
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not list(tmp_path.iterdir())
