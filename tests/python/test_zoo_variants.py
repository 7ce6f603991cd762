"""The zoo at old and new opsets, and in other floating-point types."""

from functools import lru_cache

import onnx
import pytest
import torch
import zoo
from exporting import capture, convert, run
from torch.utils._pytree import tree_leaves

import onnxsmith

pytestmark = pytest.mark.sweep


@lru_cache(maxsize=1)
def captured(name):
    """The program, and PyTorch's results for inputs of another size than the example."""
    case = zoo.build(name)
    axes = [set(case.dynamic_axes[input_name]) for input_name in case.input_names]
    with torch.no_grad():
        expected = tree_leaves(case.module(*case.other_inputs))
    return capture(case.module, case.inputs, axes), case.other_inputs, expected


@pytest.mark.parametrize("opset", [10, 11, 13, 17, 23, 28])
@pytest.mark.parametrize("name", zoo.CASES, scope="module")
def test_opset(name, opset, tmp_path):
    program, inputs, expected = captured(name)
    model = convert(program, tmp_path, opset)
    (tmp_path / "m.onnx").unlink()
    assert [entry.version for entry in model.opset_import] == [opset]
    for actual, wanted in zip(run(model, inputs), expected, strict=True):
        torch.testing.assert_close(actual, wanted, rtol=0, atol=1e-4 * wanted.abs().max().item())


def small_image(image):
    return image[..., : image.shape[-2] // 4, : image.shape[-1] // 4]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["mobilenetv3", "convnext_tiny", "bert", "llama", "unet"])
def test_type(name, dtype, tmp_path):
    case = zoo.build(name)
    # PyTorch's kernels for these types are slow, so the inputs are cut down.
    inputs = [small_image(x) if x.ndim == 4 else x[:, :8] for x in case.inputs]
    inputs = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    path = tmp_path / "m.onnx"
    # Conv takes bfloat16 from opset 22 on.
    opset = 22 if dtype == torch.bfloat16 else 18
    assert onnxsmith.export(case.module.to(dtype), inputs, path, opset_version=opset).verified
    model = onnx.load(path)
    path.unlink()
    onnx.checker.check_model(model, full_check=True)
    # Llama's own code computes its norms and its rotary embedding in float32.
    if name != "llama":
        casts = [node for node in model.graph.node if node.op_type == "Cast"]
        assert all(node.attribute[0].i != onnx.TensorProto.FLOAT for node in casts)
