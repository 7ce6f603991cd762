"""Each quantized operator alone, against PyTorch's own kernel."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from quantized_cases import (
    FUNCTIONS,
    IMAGE,
    LAYERS,
    OFF_CENTRE,
    PER_CHANNEL,
    WITH_WEIGHTS,
    OnCodes,
    operator_case,
)

import onnxsmith

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

LEVELS = onnxruntime.GraphOptimizationLevel


# A quarter of these means are exact ties. The file breaks them as PyTorch does, but
# QLinearAveragePool, which ONNX Runtime makes of it, goes the other way at an odd zero point.
TIED_OTHERWISE = ("avg_pool_channels_last", "avg_pool3d")


def check_codes(model, x, path, opset, tied_otherwise=False):
    assert onnxsmith.export(model, (x,), path, opset_version=opset, quiet=True).verified
    onnx.checker.check_model(path, full_check=True)
    expected = model(x).int_repr().numpy()
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        (actual,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        steps = np.abs(actual.astype(int) - expected)
        assert steps.max() <= 1, level
        if level == LEVELS.ORT_DISABLE_ALL or not tied_otherwise:
            assert (steps == 0).mean() >= 0.99, level


@pytest.mark.parametrize("opset", [10, 13, 18])
@pytest.mark.parametrize("name", [*LAYERS, *FUNCTIONS])
def test_operator(name, opset, tmp_path):
    check_codes(*operator_case(name), tmp_path / "m.onnx", opset, name in TIED_OTHERWISE)


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("name", WITH_WEIGHTS)
def test_per_channel_weights(name, opset, tmp_path):
    check_codes(*operator_case(name, PER_CHANNEL), tmp_path / "m.onnx", opset)


@pytest.mark.parametrize("name", ["linear", "linear_3d", "conv2d"])
def test_weights_with_a_zero_point(name, tmp_path):
    check_codes(*operator_case(name, OFF_CENTRE), tmp_path / "m.onnx", 13)


@pytest.mark.parametrize("opset", range(19, 28))
def test_newer_opsets(opset, tmp_path):
    check_codes(*operator_case("conv2d_relu", PER_CHANNEL), tmp_path / "m.onnx", opset)


@pytest.mark.parametrize(
    "name", ["add_relu", "relu", "torch_sigmoid", "hardsigmoid", "tanh", "mul_negative_scalar"]
)
def test_signed_codes(name, tmp_path):
    def function(q):
        return torch.ops.quantized.add_relu(q, q, 0.0313, -20)

    torch.manual_seed(0)
    model = OnCodes(function if name == "add_relu" else FUNCTIONS[name], torch.qint8)
    check_codes(model, torch.randn(IMAGE), tmp_path / "m.onnx", 13)
