"""Whole quantized models: each way of quantizing, what the files hold, and what is refused."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.ao.quantization as tq
from commands import deployed_operators, operator_counts
from exporting import Function
from quantized_cases import PER_CHANNEL, OnCodes, Residual, operator_case, statically, with_pt2e
from reference import load
from torch import nn
from torch.ao.quantization import quantize_fx

import onnxsmith

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 3, 18, 18)


def export(model, inputs, path, **options):
    result = onnxsmith.export(model, inputs, path, quiet=True, require_verified=True, **options)
    onnx.checker.check_model(path, full_check=True)
    assert not any("undid" in warning or "was traced" in warning for warning in result.warnings)
    return result


def check_integer_layers(path):
    """Each convolution reads int8 weights and an int32 bias, and runs in integers."""
    graph = onnx.load(path).graph
    stored = {tensor.name: tensor.data_type for tensor in graph.initializer}
    source = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "DequantizeLinear"}
    layers = [node for node in graph.node if node.op_type == "Conv"]
    for layer in layers:
        assert layer.input[0] in source
        types = [stored[source[name]] for name in layer.input[1:]]
        assert types == [onnx.TensorProto.INT8, onnx.TensorProto.INT32]
    deployed = deployed_operators(path)
    assert deployed["QLinearConv"] == len(layers) > 0
    assert not {"Conv", "FusedConv", "Gemm", "MatMul"} & set(deployed)


def test_eager_mode_with_dynamic_axes(x, onnx_path):
    model = statically(Residual().fused(), x, PER_CHANNEL)
    export(model, (x,), onnx_path, input_names=["x"], dynamic_axes={"x": [0, 2, 3]})
    check_integer_layers(onnx_path)
    assert "module.stem.weight" in {t.name for t in onnx.load(onnx_path).graph.initializer}


@pytest.mark.parametrize("engine", ["x86", "qnnpack"])
def test_fx_mode(engine, x, onnx_path, monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", engine)
    prepared = quantize_fx.prepare_fx(
        Residual().eval(), tq.get_default_qconfig_mapping(engine), (x,)
    )
    prepared(x)
    export(quantize_fx.convert_fx(prepared), (x,), onnx_path)
    check_integer_layers(onnx_path)


def test_a_traced_module(x, onnx_path):
    export(torch.jit.trace(statically(Residual(1).fused(), x), x), (x,), onnx_path)
    check_integer_layers(onnx_path)


def test_weights_are_integers_without_the_optimizer_too(x, onnx_path):
    export(statically(Residual(1).fused(), x), (x,), onnx_path, optimize=False)
    check_integer_layers(onnx_path)


def test_a_quantized_input_is_fed_as_its_codes(x, onnx_path):
    model = statically(nn.Sequential(nn.Conv2d(3, 4, 3)), x)
    codes = model.quant(x)
    export(model.module, (codes,), onnx_path, input_names=["x"], dynamic_axes={"x": [0]})
    (actual,) = load(onnx.load(onnx_path)).run(None, {"x": codes.int_repr().numpy()})
    assert np.abs(actual.astype(int) - model.module(codes).int_repr().numpy()).max() <= 1


def test_weights_that_forward_packs(x, onnx_path):
    weight = torch.quantize_per_tensor(torch.randn(5, 18), 0.05, 0, torch.qint8)
    linear = torch.ao.nn.quantized.functional.linear
    export(OnCodes(lambda q: linear(q, weight, None, 0.2, 120).dequantize()), (x * 0.3,), onnx_path)


def test_a_bias_that_overflows_int32_stays_a_float(x, onnx_path):
    layer = nn.Conv2d(3, 4, 3)
    layer.weight.data[0] *= 1e-9
    layer.bias.data[0] = 40
    model = statically(nn.Sequential(layer), x, PER_CHANNEL)
    export(model, (x,), onnx_path, input_names=["x"])
    (deployed,) = onnxruntime.InferenceSession(onnx_path).run(None, {"x": x.numpy()})
    assert np.abs(deployed - model(x).numpy()).max() <= 1.01 * model.module[0].scale


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x[0] if "Cell" in type(self.layer).__name__ else x)


DYNAMIC = {
    "linear": lambda: nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8, bias=False)),
    "lstm": lambda: Recurrent(nn.LSTM(16, 12)),
    "deep_lstm": lambda: Recurrent(nn.LSTM(16, 12, 2, batch_first=True, bidirectional=True)),
    "gru": lambda: Recurrent(nn.GRU(16, 12)),
    "lstm_cell": lambda: Recurrent(nn.LSTMCell(16, 12)),
}


@pytest.mark.parametrize("opset", [10, 13, 18])
@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_quantization(name, opset, onnx_path):
    torch.manual_seed(0)
    model, x = tq.quantize_dynamic(DYNAMIC[name]()), torch.randn(7, 3, 16)
    result = export(
        model, (x,), onnx_path, opset_version=opset, input_names=["x"], dynamic_axes={"x": [0, 1]}
    )
    assert result.max_error < 0.02
    assert "MatMulInteger" in operator_counts(onnx_path)
    assert not {"MatMul", "Gemm", "LSTM", "GRU"} & set(operator_counts(onnx_path))


@pytest.mark.parametrize(
    "spec",
    [
        {nn.Linear: tq.per_channel_dynamic_qconfig},
        {nn.Linear: tq.float16_dynamic_qconfig},
        {nn.Embedding: tq.float_qparams_weight_only_qconfig},
    ],
)
def test_other_weight_forms(spec, onnx_path):
    torch.manual_seed(0)
    model = tq.quantize_dynamic(nn.Sequential(nn.Embedding(50, 16), nn.Linear(16, 8)), spec)
    export(model, (torch.randint(50, (3, 5)),), onnx_path)


def test_dynamic_inputs_of_8_bits_do_not_saturate(onnx_path, monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")
    torch.manual_seed(0)
    model = tq.quantize_dynamic(nn.Sequential(nn.Linear(16, 16), nn.LSTM(16, 8)))
    assert export(model, (torch.randn(5, 3, 16),), onnx_path).max_error < 0.02


def test_static_inputs_of_8_bits_deploy_in_the_precise_mode(x, onnx_path, monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")
    model = statically(nn.Sequential(nn.Conv2d(3, 16, 3)), x, tq.get_default_qconfig("qnnpack"))
    export(model, (x,), onnx_path, input_names=["x"])
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    (deployed,) = onnxruntime.InferenceSession(onnx_path, options).run(None, {"x": x.numpy()})
    assert np.abs(deployed - model(x).numpy()).max() <= 1.01 * model.module[0].scale


@pytest.mark.parametrize("scale", [0, 1e-6, -1])
def test_dynamic_quantization_of_extreme_inputs(scale, onnx_path):
    torch.manual_seed(0)
    model = tq.quantize_dynamic(nn.Sequential(nn.Linear(16, 8, bias=scale == 0)))
    assert export(model, (torch.rand(4, 16) * scale * 100,), onnx_path).max_error < 1e-4


RANGES = [(0, 255), (-128, 127), (0, 127), (-127, 127), (-8, 7), (0, 3), (0, 1023), (-1000, 1000)]


@pytest.mark.parametrize("opset", [10, 13, 21])
@pytest.mark.parametrize(("low", "high"), RANGES)
def test_fake_quantization_of_any_range(low, high, opset, x, onnx_path):
    def function(x):
        y = torch.fake_quantize_per_tensor_affine(x, 3.1 / (high - low), 1, low, high)
        if opset < 13:
            return y
        scales, zeros = torch.tensor([2.3, 3.7, 4.1]) / (high - low), torch.arange(3).int()
        return y, torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, low, high)

    onnxsmith.export(Function(function), (x,), onnx_path, opset_version=opset, quiet=True)
    model = onnx.load(onnx_path)
    actual = load(model).run(None, {model.graph.input[0].name: x.numpy()})
    for got, wanted in zip(actual, torch.utils._pytree.tree_leaves(function(x)), strict=True):
        assert np.isclose(got, wanted, atol=1e-6).mean() >= 0.99
    assert ("QuantizeLinear" in operator_counts(onnx_path)) == (high < 256 or opset >= 21)


def trained(x, version):
    model = tq.QuantWrapper(Residual(2).fused(for_training=True))
    model.qconfig = tq.get_default_qat_qconfig("x86", version)
    tq.prepare_qat(model, inplace=True)
    for _ in range(3):
        model(x + torch.randn_like(x))
    return model


@pytest.mark.parametrize("version", [0, 1], ids=["plain", "fused"])
def test_quantization_aware_training(version, x, onnx_path):
    model = trained(x, version)
    before = copy.deepcopy(model.state_dict())
    result = export(model, (x,), onnx_path)
    assert any("observers were still on" in warning for warning in result.warnings)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training
    check_integer_layers(onnx_path)

    model.eval().apply(tq.disable_observer)
    assert not any("observers" in warning for warning in export(model, (x,), onnx_path).warnings)


def test_an_observer_that_saw_nothing(x, onnx_path):
    model = tq.QuantWrapper(nn.Conv2d(3, 4, 3))
    model.qconfig = tq.get_default_qat_qconfig("x86")
    with pytest.raises(onnxsmith.Error, match=r"quant\..*has seen no data"):
        onnxsmith.export(tq.prepare_qat(model), (x,), onnx_path)


def test_pt2e_live_and_from_a_file(x, tmp_path):
    model = with_pt2e(
        nn.Sequential(
            nn.Conv2d(3, 8, 3),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3),
            nn.Flatten(),
            nn.Linear(1568, 4),
            nn.Linear(4, 4),
        ).eval(),
        x,
    )
    export(model, (x,), tmp_path / "live.onnx")
    check_integer_layers(tmp_path / "live.onnx")
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "m.pt2")
    export(tmp_path / "m.pt2", None, tmp_path / "file.onnx")
    assert operator_counts(tmp_path / "file.onnx") == operator_counts(tmp_path / "live.onnx")
    assert onnxsmith.verify(tmp_path / "live.onnx", tmp_path / "file.onnx").max_error == 0


def test_dynamic_pt2e(onnx_path):
    torch.manual_seed(0)
    x = torch.randn(5, 16)
    export(with_pt2e(DYNAMIC["linear"]().eval(), x, is_dynamic=True), (x,), onnx_path)


def test_pt2e_by_token_and_group(onnx_path):
    import torch.ao.quantization.fx._decomposed

    q = torch.ops.quantized_decomposed
    codes = (-128, 127, torch.int8)
    torch.manual_seed(0)
    weight, scales = torch.randint(-8, 8, (6, 16), dtype=torch.int8), torch.rand(6, 2) + 0.1

    def function(x):
        grid = q.choose_qparams_per_token_asymmetric(x, torch.int8)
        x = q.dequantize_per_token(q.quantize_per_token(x, *grid, *codes), *grid, *codes, x.dtype)
        return x @ q.dequantize_per_channel_group(weight, scales, None, *codes, 8, x.dtype).T

    export(Function(function), (torch.randn(2, 5, 16),), onnx_path)


@pytest.mark.parametrize("opset", [10, 12])
def test_per_channel_weights_need_opset_13(opset, onnx_path):
    model, x = operator_case("conv2d", PER_CHANNEL)
    with pytest.raises(onnxsmith.UnsupportedError, match=r"module\.0.*opset 13.*per tensor"):
        onnxsmith.export(model, (x,), onnx_path, opset_version=opset)
    assert not onnx_path.exists()


def _through_a_view(q):
    q[0].relu_()
    return q


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda q: torch.quantize_per_tensor(q.dequantize(), 1e-4, 0, torch.qint32).dequantize(),
            "32 bits. Quantize it to quint8",
        ),
        (
            lambda q: torch.quantize_per_tensor(
                q.dequantize(), 0.1, 0, torch.quint4x2
            ).dequantize(),
            "quint4x2: quantize to quint8",
        ),
        (
            lambda q: torch.quantize_per_channel(
                q.dequantize(), torch.ones(2), torch.full((2,), 0.5), 0, torch.quint8
            ).dequantize(),
            "zero point is 0.5.*per_channel_affine",
        ),
        (lambda q: q.std(1), "Dequantize before it"),
        (_through_a_view, "not in place"),
    ],
)
def test_what_is_refused_names_the_way_out(function, message, x, onnx_path):
    with pytest.raises(onnxsmith.UnsupportedError, match=message):
        onnxsmith.export(OnCodes(function), (x,), onnx_path)


def test_a_module_without_a_form_names_the_way_out(onnx_path):
    spec = {nn.EmbeddingBag: tq.float_qparams_weight_only_qconfig}
    model = tq.quantize_dynamic(nn.Sequential(nn.EmbeddingBag(9, 8, mode="sum")), spec)
    call = Function(lambda ids: model[0](ids, torch.tensor([0, 2])))
    call.model = model
    with pytest.raises(onnxsmith.UnsupportedError, match="qconfig to None"):
        onnxsmith.export(call, (torch.arange(4),), onnx_path)


def test_an_opset_that_no_runtime_quantizes_at(onnx_path):
    model, x = operator_case("relu")
    with pytest.raises(onnxsmith.UnsupportedError, match=r"opset 28\. Export at a lower one"):
        onnxsmith.export(model, (x,), onnx_path, opset_version=28)


def test_a_tensor_subclass_names_the_way_out(onnx_path):
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    model = nn.Sequential(nn.Linear(16, 8))
    quantize_(model, Int8WeightOnlyConfig())
    with pytest.raises(onnxsmith.UnsupportedError, match="quantize with PT2E"):
        onnxsmith.export(model, (torch.randn(2, 16),), onnx_path)
