"""Whole models, by each way in."""

import export_cases
import onnx
import pytest
import torch
import zoo
from commands import report
from matching import assert_matches, export_case, signature

import onnxsmith

# One of each kind is traced by default, and the others in the sweep.
TRACED = {"efficientnet_b0", "swin_tiny", "llama"}


@pytest.mark.parametrize("name", zoo.CASES)
def test_from_a_program_and_its_file(name, onnx_path):
    case = zoo.build(name)
    dynamic = torch.export.Dim.DYNAMIC
    shapes = tuple(dict.fromkeys(case.dynamic_axes[n], dynamic) for n in case.input_names)
    archive = onnx_path.with_suffix(".pt2")
    torch.export.save(torch.export.export(case.module, case.inputs, dynamic_shapes=shapes), archive)
    report("export", archive, onnx_path, "--no-verify")
    assert_matches(onnx_path, case.module, case.inputs, case.other_inputs)


@pytest.mark.parametrize("name", zoo.CASES)
def test_from_the_module(name, onnx_path):
    case = zoo.build(name)
    result = export_case(case, onnx_path)
    assert (result.verified, result.warnings) == (True, [])
    inputs, _ = signature(onnx_path)
    for input_name, axes in case.dynamic_axes.items():
        assert {axis: inputs[input_name][axis] for axis in axes} == axes


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in TRACED else pytest.mark.sweep) for n in zoo.CASES]
)
def test_traced(name, onnx_path):
    export_case(zoo.build(name), onnx_path, dynamo=False, verify=False)


@pytest.mark.parametrize("opset", [13, 18, 23])
@pytest.mark.parametrize("name", export_cases.CASES)
def test_cases_that_exporters_get_wrong(name, opset, onnx_path):
    assert export_case(export_cases.build(name), onnx_path, opset_version=opset).verified
    assert [(o.domain, o.version) for o in onnx.load(onnx_path).opset_import] == [("", opset)]


@pytest.mark.parametrize("name", sorted(set(export_cases.CASES) - {"branch_with_weights"}))
def test_the_same_cases_traced(name, onnx_path):
    assert export_case(export_cases.build(name), onnx_path, dynamo=False).verified


def pretrained_resnet():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    inputs = (torch.randn(1, 3, 224, 224),), (torch.randn(3, 3, 160, 192),)
    return zoo.Case(model, *inputs, ["image"], {"image": {0: "batch", 2: "height", 3: "width"}})


def pretrained_minilm():
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    names = ["input_ids", "attention_mask"]

    def tokens(*texts):
        encoded = tokenizer(list(texts), padding=True, return_tensors="pt")
        return tuple(encoded[key] for key in names)

    model = zoo.Fields(transformers.AutoModel.from_pretrained(name), names, ["last_hidden_state"])
    inputs = tokens("One sentence."), tokens("Short.", "A much longer one than the other.", "Yes")
    return zoo.Case(model, *inputs, names, {key: {0: "batch", 1: "length"} for key in names})


def shapes_on_a_background(batch):
    """On white noise, DETR's boxes differ by 5e-5 between PyTorch's own float32 and float64."""
    images = torch.nn.functional.interpolate(torch.randn(batch, 3, 4, 4), 320, mode="bicubic")
    for image in images:
        for top, left in torch.randint(240, (4, 2)).tolist():
            image[:, top : top + 80, left : left + 60] = torch.randn(3, 1, 1)
    return images


def pretrained_detr():
    import transformers

    detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    model = zoo.Fields(detr, ["pixel_values"], ["logits", "pred_boxes"])
    inputs = (shapes_on_a_background(1),), (shapes_on_a_background(2),)
    return zoo.Case(model, *inputs, ["pixel_values"], {"pixel_values": {0: "batch"}})


@pytest.mark.hub
@pytest.mark.parametrize("load", [pretrained_resnet, pretrained_minilm, pretrained_detr])
def test_pretrained(load, onnx_path):
    torch.manual_seed(0)
    try:
        case = load()
    except OSError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")
    case.module.eval()
    assert export_case(case, onnx_path).verified


@pytest.mark.sweep
def test_weights_above_two_gigabytes_go_to_a_data_file(onnx_path):
    model = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192) for _ in range(9)))
    x = torch.randn(2, 3, 8192)
    assert onnxsmith.export(model, (x,), onnx_path).verified
    assert onnx_path.stat().st_size < 1 << 20
    assert onnx_path.with_name("model.onnx.data").stat().st_size > 1 << 31
    assert_matches(onnx_path, model, (x,))
