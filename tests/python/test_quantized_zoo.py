"""Real quantized architectures export, verify, shrink and run in integers."""

import pytest
import quantized_zoo
from commands import deployed_operators

import onnxsmith

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

FLOAT_LAYERS = {"Conv", "FusedConv", "ConvInteger", "Gemm", "FusedGemm"}


@pytest.mark.parametrize(
    "name",
    [
        name if name == "resnet18" else pytest.param(name, marks=pytest.mark.sweep)
        for name in quantized_zoo.NAMES
    ],
)
def test_model(name, onnx_path):
    floats, quantized, inputs = quantized_zoo.build(name)
    result = onnxsmith.export(quantized, inputs, onnx_path, quiet=True)
    assert result.verified
    assert not any("undid" in warning for warning in result.warnings)
    float_bytes = sum(4 * weight.numel() for weight in floats.parameters())
    assert onnx_path.stat().st_size < 0.28 * float_bytes

    deployed = deployed_operators(onnx_path)
    assert not FLOAT_LAYERS & set(deployed)
    if name == "bert":
        assert deployed["MatMulIntegerToFloat"] == 73
    else:
        layers = sum(type(module).__name__ == "Conv2d" for module in floats.modules())
        assert deployed["QLinearConv"] == layers
