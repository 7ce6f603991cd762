"""Rounding ties pass and wrong scales do not; and the optimizer leaves quantized units whole."""

import re

import numpy as np
import onnx
import pytest
import torch
import torch.ao.quantization as tq
from commands import deployed_operators
from onnx import numpy_helper
from onnxruntime import quantization as ort_quantization
from quantized_cases import PER_CHANNEL, Residual, statically
from torch import nn

import onnxsmith
from onnxsmith._torch import program

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def deep():
    torch.manual_seed(0)
    x = torch.randn(2, 3, 24, 24)
    return statically(Residual(6, 16).fused(), x, PER_CHANNEL), (x,)


@pytest.fixture(scope="module")
def deep_file(deep, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "deep.onnx"
    onnxsmith.export(*deep, path, verify=False)
    return path


def plant(monkeypatch, module, change):
    """Changes the arguments of a module's call in what is exported, but not in PyTorch."""
    describe = program.describe_block

    def with_fault(*arguments):
        parameters, instructions, results = describe(*arguments)
        (call,) = (c for c in instructions if c[4] == module and c[1].startswith("quantized."))
        change(call[3])
        return parameters, instructions, results

    monkeypatch.setattr(program, "describe_block", with_fault)


def test_ties_that_spread_are_counted_in_steps(deep, onnx_path):
    result = onnxsmith.export(*deep, onnx_path, quiet=True)
    assert result.verified
    assert result.max_error > 1e-3
    (warning,) = result.warnings
    assert re.search(
        r"off by up to \d+ steps?, in .*% of its elements, as \d+ rounding ties", warning
    )


def test_a_stated_tolerance_is_all_there_is(deep, onnx_path):
    with pytest.raises(onnxsmith.MismatchError):
        onnxsmith.export(*deep, onnx_path, rtol=1e-4)


def wrong_scale(arguments):
    arguments[2] *= 1.01


def wrong_zero_point(arguments):
    arguments[3] += 1


def wrong_bias(arguments):
    arguments[1][1] = None


@pytest.mark.parametrize("module", ["module.stem", "module.blocks.3.body.0", "module.classify"])
@pytest.mark.parametrize("fault", [wrong_scale, wrong_zero_point, wrong_bias])
def test_export_catches_a_planted_fault(fault, module, deep, onnx_path, monkeypatch):
    plant(monkeypatch, module, fault)
    with pytest.raises(onnxsmith.MismatchError, match=f"(?s)ties do not explain.* in {module}"):
        onnxsmith.export(*deep, onnx_path)
    assert not onnx_path.exists()


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(256, 256) for _ in range(4)))
        self.lstm = nn.LSTM(256, 32)

    def forward(self, x):
        return self.lstm(self.layers(x))[0]


def test_dynamic_layers_pass_with_ties_and_fail_with_a_wrong_scale(onnx_path, monkeypatch):
    torch.manual_seed(0)
    model, x = tq.quantize_dynamic(Speller()), torch.randint(-63, 64, (6, 5, 256)) + 0.5
    x[0, 0, :2] = torch.tensor([-63, 64])
    x *= 0.0371  # This is the scale, so the other elements lie on ties.
    result = onnxsmith.export(model, (x,), onnx_path, quiet=True)
    assert result.verified
    assert "rounding ties" in result.warnings[0]

    def wrong_weight_scale(arguments):
        arguments[1][0][1] *= 1.01

    plant(monkeypatch, "layers.2", wrong_weight_scale)
    with pytest.raises(onnxsmith.MismatchError, match=r"(?s)ties do not explain.* in layers\.2"):
        onnxsmith.export(model, (x,), onnx_path)


def test_rounding_before_a_dynamic_layer_may_decide_its_ties(onnx_path):
    torch.manual_seed(0)
    blocks = ((nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 128)) for _ in range(4))
    model = tq.quantize_dynamic(nn.Sequential(*(layer for block in blocks for layer in block)))
    result = onnxsmith.export(model, (torch.randn(4000, 128),), onnx_path, quiet=True)
    assert result.verified
    assert result.max_error > 1e-4


def changed(path, op_type, position, index, change):
    """The model with another constant at one input of one node."""
    model = onnx.load(path)
    node = [node for node in model.graph.node if node.op_type == op_type][position]
    (old,) = (t for t in model.graph.initializer if t.name == node.input[index])
    array = numpy_helper.to_array(old)
    model.graph.initializer.append(
        numpy_helper.from_array(np.asarray(change(array.copy()), array.dtype), "changed")
    )
    node.input[index] = "changed"
    return model


def renamed(model):
    kept = {
        "",
        *(v.name for v in (*model.graph.input, *model.graph.output, *model.graph.initializer)),
    }
    del model.graph.value_info[:]
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in kept else f"other_{name}" for name in names]
    return model


@pytest.mark.parametrize("rename", [lambda model: model, renamed], ids=["same names", "renamed"])
def test_verify_tells_ties_from_faults(rename, deep_file):
    # The scale of the first weight moves by less than the tolerance for floats.
    rounded = changed(deep_file, "DequantizeLinear", 1, 1, lambda s: s * (1 + 2e-5))
    result = onnxsmith.verify(deep_file, rename(rounded), quiet=True)
    assert result.verified
    assert result.max_error > 1e-3
    assert "rounding tie" in result.warnings[0]

    def one_channel(scales):
        scales[3] *= 1.02
        return scales

    faults = [
        ("QuantizeLinear", 7, 1, lambda s: s * 1.01),
        ("QuantizeLinear", 7, 2, lambda z: z + 1),
        ("DequantizeLinear", 1, 1, one_channel),
        ("DequantizeLinear", -1, 1, lambda s: s * 1.002),
        ("DequantizeLinear", -1, 2, lambda z: z - 1),
    ]
    for fault in faults:
        result = onnxsmith.verify(deep_file, rename(changed(deep_file, *fault)), quiet=True)
        assert result.verified is False, fault
        assert "steps" in result.difference or "1 step" in result.difference
        assert fault[0] in result.first_node or fault[3] is one_channel


class Mixed(nn.Module):
    """Has what rules like to merge: pads, batch norms, scales, transposes and reshapes."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.ZeroPad2d(1), nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU6(), nn.Conv2d(8, 8, 1)
        )
        self.mix = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8))

    def forward(self, x):
        tokens = (self.features(x) * 0.5 + 1).flatten(2).transpose(1, 2)
        tokens = tokens + self.mix(tokens)
        return (tokens @ tokens.transpose(1, 2) / 3).softmax(-1) @ tokens


class Batches(ort_quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x.numpy()}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["pairs", "float weights", "operators", "dynamic"])
def test_optimize_keeps_the_integer_kernels_of_another_tool(form, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 8, 8)
    floats, before, after = (tmp_path / f"{name}.onnx" for name in ("floats", "before", "after"))
    torch.onnx.export(Mixed().eval(), (x,), floats, input_names=["x"], dynamo=False)
    if form == "dynamic":
        ort_quantization.quantize_dynamic(
            floats, before, weight_type=ort_quantization.QuantType.QUInt8
        )
    else:
        formats = ort_quantization.QuantFormat
        ort_quantization.quantize_static(
            floats,
            before,
            Batches(x),
            quant_format=formats.QOperator if form == "operators" else formats.QDQ,
            activation_type=ort_quantization.QuantType.QUInt8,
            per_channel=True,
            extra_options={"AddQDQPairToWeight": form == "float weights"},
        )
    result = onnxsmith.optimize(before, after, quiet=True)
    assert result.verified
    assert not any("undid" in warning or "left out" in warning for warning in result.warnings)

    def kernels(path):
        found = deployed_operators(path)
        return {op: found[op] for op in found if re.search("^Q[LG]|Conv|MatMul|Gemm", op)}

    assert kernels(after) == kernels(before)
    assert any("Q" in op or "Integer" in op for op in kernels(after))


def test_a_rewrite_that_would_absorb_a_unit_is_refused(onnx_path):
    text = """<ir_version: 8, opset_import: ["" : 18]>
        g (uint8[2,3] x, int8[3,4] w) => (float[2,4] y) <float s = {0.5}, float t = {0.3}> {
            sums = MatMulInteger(x, w)  floats = Cast<to = 1>(sums)
            scaled = Mul(floats, s)  y = Mul(scaled, t)
        }"""
    result = onnxsmith.optimize(onnx.parser.parse_model(text), onnx_path, quiet=True)
    assert result.verified
    nodes = onnx.load(onnx_path).graph.node
    assert [node.op_type for node in nodes] == ["MatMulInteger", "Cast", "Mul", "Mul"]
