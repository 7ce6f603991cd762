"""Attention, norms and GELU become fused operators, however they are written and exported."""

import warnings

import attention_styles
import onnx
import onnxruntime
import pytest
import torch
import zoo
from attention_styles import Layer, Style
from commands import operator_counts
from families import tiny_transformer
from matching import assert_close, assert_matches, export_case

import onnxsmith

ATTENTION = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
FORMS = {"onnxruntime": {"target": "onnxruntime"}, "opset 23": {"opset_version": 23}}


def torch_export(case, path, dynamo):
    shapes = tuple(case.dynamic_axes[name] for name in case.input_names)
    axes = {"dynamic_shapes": shapes} if dynamo else {"dynamic_axes": case.dynamic_axes}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            case.module,
            case.inputs,
            path,
            input_names=case.input_names,
            opset_version=18,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
            **axes,
        )


def write(case, exporter, path, **options):
    """Our export with these options, or torch.onnx.export's file optimized with them."""
    if exporter == "ours":
        names = {"input_names": case.input_names, "dynamic_axes": case.dynamic_axes}
        result = onnxsmith.export(case.module, case.inputs, path, quiet=True, **names, **options)
    else:
        source = path.with_name("source.onnx")
        if not source.exists():
            torch_export(case, source, exporter == "dynamo")
        result = onnxsmith.optimize(source, path, quiet=True, **options)
        assert result.undone == []
    return operator_counts(path)


def run(path, case, inputs):
    """By name, as the old exporter drops the inputs that are not read."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    given = dict(zip(case.input_names, inputs, strict=True))
    outputs = session.run(None, {i.name: given[i.name].numpy() for i in session.get_inputs()})
    return [torch.from_numpy(output) for output in outputs]


def assert_as_source(case, path):
    """In a fully masked row, torch.onnx.export's file may give NaN where PyTorch gives zeros."""
    onnx.checker.check_model(path, full_check=True)
    source = path.with_name("source.onnx")
    for inputs in (case.inputs, case.other_inputs):
        expected = run(source, case, inputs) if source.exists() else case.module(*inputs)
        assert_close(run(path, case, inputs), expected)


def layer_case(style):
    torch.manual_seed(0)
    layer = Layer(style).eval()
    axes = layer.dynamic_axes()
    return zoo.Case(layer, layer.inputs(2, 5, 7, 3), layer.inputs(3, 6, 4, 9), list(axes), axes)


def check_style(style, exporter, path):
    case = layer_case(style)
    for options in FORMS.values():
        found = write(case, exporter, path, verify=False, **options)
        assert_as_source(case, path)
        # A bias of unknown size might compete with -10000, and no addend says that.
        is_left = (
            style.mask == "weakly filled" and style.position_bias and style.product != "operator"
        )
        blocks = sum(found[name] for name in ATTENTION)
        assert (found["Softmax"], blocks) == ((1, 0) if is_left else (0, 1)), style
        assert found["RotaryEmbedding"] == (2 if style.rotary else 0), style


def seeds(exporter, quick, all_told):
    sweep = pytest.mark.sweep
    return [pytest.param(exporter, i, marks=() if i < quick else sweep) for i in range(all_told)]


@pytest.mark.parametrize(
    ("exporter", "seed"), [*seeds("script", 30, 100), *seeds("ours", 6, 24), *seeds("dynamo", 1, 4)]
)
def test_any_style_is_fused(exporter, seed, onnx_path):
    check_style(Style.draw(seed), exporter, onnx_path)


def attention_node(path):
    return next(node for node in onnx.load(path).graph.node if node.op_type in ATTENTION)


@pytest.mark.parametrize("causal", ["tril", "buffer", "positions"])
@pytest.mark.parametrize(("key_heads", "operator"), [(4, "Attention"), (2, "GroupQueryAttention")])
def test_a_causal_mask_needs_no_tensor(causal, key_heads, operator, onnx_path):
    case = layer_case(Style(causal=causal, key_heads=key_heads))
    found = write(case, "script", onnx_path, target="onnxruntime")
    assert_as_source(case, onnx_path)
    assert (attention_node(onnx_path).op_type, found["Where"]) == (operator, 0)


def test_an_empty_batch_is_an_error_and_no_crash_in_grouped_attention(onnx_path):
    write(layer_case(Style(causal="tril", key_heads=2)), "script", onnx_path, target="onnxruntime")
    empty = torch.zeros(0, 3, attention_styles.WIDTH).numpy()
    with pytest.raises(Exception, match="total_sequence_length"):
        onnxruntime.InferenceSession(onnx_path).run(None, {"x": empty})


@pytest.mark.parametrize("form", FORMS)
def test_the_operator_keeps_the_cache(form, onnx_path):
    case = layer_case(Style(cache=True, mask="added", rotary="halves"))
    write(case, "script", onnx_path, **FORMS[form])
    assert_as_source(case, onnx_path)
    assert {"past_keys", "past_values"} < set(attention_node(onnx_path).input)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("projections", "products"), [("separate", 4), ("cross", 5)])
def test_projections_are_packed(projections, products, bias, onnx_path):
    case = layer_case(Style(projections=projections, bias=bias))
    unpacked = write(case, "script", onnx_path, skip=["pack_projections"])
    found = write(case, "script", onnx_path)
    assert_as_source(case, onnx_path)
    assert found["MatMul"] + found["Gemm"] == products
    assert found.total() <= unpacked.total()


class SequenceFirst(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(16, 2)

    def forward(self, x, padding):
        return self.attention(x, x, x, key_padding_mask=padding)[0]


@pytest.mark.parametrize("exporter", ["ours", "script", "dynamo"])
def test_torch_multihead_attention(exporter, onnx_path):
    def inputs(batch):
        return torch.randn(5, batch, 16), (torch.arange(5) < 2).repeat(batch, 1)

    axes = {"x": {1: "batch"}, "padding": {0: "batch"}}
    case = zoo.Case(SequenceFirst().eval(), inputs(2), inputs(3), list(axes), axes)
    assert write(case, exporter, onnx_path, target="onnxruntime")["Softmax"] == 0
    assert_as_source(case, onnx_path)


def text_case(architecture):
    def tokens(batch, length):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[0, :3] = 0
        return torch.randint(1, 50, (batch, length)), mask

    names = ["input_ids", "attention_mask"]
    model = zoo.Fields(
        tiny_transformer(architecture, use_cache=False), names, ["last_hidden_state"]
    )
    axes = {name: {0: "batch", 1: "length"} for name in names}
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.rand_like(parameter)  # biases start as zeros
    return zoo.Case(model.eval(), tokens(2, 7), tokens(3, 5), names, axes)


@pytest.mark.parametrize(
    ("architecture", "provider", "expected"),
    [
        (
            "BertModel",
            "cpu",
            {
                "Attention": 2,
                "EmbedLayerNormalization": 1,
                "BiasGelu": 2,
                "SkipLayerNormalization": 0,
            },
        ),
        (
            "BertModel",
            "cuda",
            {"Attention": 2, "SkipLayerNormalization": 4, "LayerNormalization": 0},
        ),
        ("LlamaModel", "cuda", {"RotaryEmbedding": 4, "SkipSimplifiedLayerNormalization": 4}),
    ],
)
def test_operators_by_provider(architecture, provider, expected, onnx_path):
    """The CPU has a kernel for each of CUDA's float32 forms, so it can check them."""
    case = text_case(architecture)
    found = write(case, "ours", onnx_path, target="onnxruntime", provider=provider, verify=False)
    assert {name: found[name] for name in expected} == expected
    assert_matches(onnx_path, case.module, case.inputs, case.other_inputs)


def test_a_provider_without_kernels_gets_standard_operators(onnx_path):
    case = layer_case(Style(rotary="halves"))
    write(case, "script", onnx_path, target="onnxruntime", provider="coreml", verify=False)
    assert [entry.domain for entry in onnx.load(onnx_path).opset_import] == [""]


def test_standard_operators_at_opset_23(onnx_path):
    assert export_case(text_case("LlamaModel"), onnx_path, opset_version=23).verified
    found = operator_counts(onnx_path)
    assert (found["Attention"], found["RotaryEmbedding"], found["RMSNormalization"]) == (2, 4, 5)


WITH_ATTENTION = [
    "vit_small",
    "swin_tiny",
    "bert",
    "gpt2",
    "llama",
    "t5_encoder",
    "whisper_encoder",
    "dinov2",
    "detr",
    "unet",
]


@pytest.mark.sweep
@pytest.mark.parametrize("exporter", ["ours", "script", "dynamo"])
@pytest.mark.parametrize("name", WITH_ATTENTION)
def test_no_softmax_is_left_in_the_zoo(name, exporter, onnx_path):
    case = zoo.build(name)
    try:
        found = write(case, exporter, onnx_path, target="onnxruntime", verify=False)
    except torch.onnx.OnnxExporterError as error:
        pytest.skip(f"torch.onnx.export cannot write it: {type(error).__name__}")
    assert found["Softmax"] == 0
    assert_matches(onnx_path, case.module, case.inputs, case.other_inputs)
