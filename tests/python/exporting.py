"""Exports a function, and compares ONNX Runtime with eager PyTorch."""

import onnx
import torch
from matching import copies
from reference import load

import onnxsmith


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def capture(module, inputs, dynamic=False):
    """`dynamic` is true for the first axis of each input, or has a set of axes for each input."""
    inputs = copies(inputs)
    shapes = torch.export.ShapesCollection()
    axes = [{0}] * len(inputs) if dynamic is True else dynamic or []
    for x, chosen in zip(inputs, axes, strict=False):
        shapes[x] = dict.fromkeys(chosen, torch.export.Dim.DYNAMIC)
    return torch.export.export(module, inputs, dynamic_shapes=shapes if dynamic else None)


def export(module, inputs, folder, *, opset=18, dynamic=False):
    return convert(capture(module, inputs, dynamic), folder, opset)


def convert(program, folder, opset=18):
    """`program` is captured, or the path of a .pt2 file."""
    onnxsmith.export(program, None, folder / "m.onnx", opset_version=opset, verify=False)
    model = onnx.load(folder / "m.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model


def run(model, inputs):
    session = load(model)
    feeds = {info.name: x.numpy() for info, x in zip(model.graph.input, inputs, strict=True)}
    return [torch.from_numpy(output) for output in session.run(None, feeds)]


def check(function, inputs, folder, *, others=(), tolerance=None, **options):
    """An axis is dynamic if one of the `others` has another size on it."""
    dynamic = [
        {axis for y in alike for axis in range(x.ndim) if y.shape[axis] != x.shape[axis]}
        for x, *alike in zip(inputs, *others, strict=True)
    ]
    model = export(Function(function), inputs, folder, dynamic=any(dynamic) and dynamic, **options)
    updated = {output.name for output in model.graph.output if output.name.endswith("_updated")}
    for example in (inputs, *others):
        arguments = copies(example)
        results = function(*arguments)
        results = results if isinstance(results, tuple | list) else [results]
        expected = [torch.as_tensor(result) for result in results]
        for info, before, after in zip(model.graph.input, example, arguments, strict=True):
            if f"{info.name}_updated" in updated:
                expected.append(after)
            else:
                torch.testing.assert_close(after, before, equal_nan=True)
        torch.testing.assert_close(
            run(model, example), expected, equal_nan=True, rtol=tolerance, atol=tolerance
        )
    return model
