"""Judges an exported file by ONNX's checker, and in ONNX Runtime against eager PyTorch."""

import onnx
import onnxruntime
import pytest
import torch
from commands import shape_of
from torch.utils import _pytree as pytree

import onnxsmith

needs_cuda = pytest.mark.skipif(
    not torch.cuda.is_available() or "CUDAExecutionProvider" not in onnxsmith.available_providers(),
    reason="needs a GPU, and ONNX Runtime with CUDA",
)


def copies(inputs):
    """For a function that may write to its inputs."""
    return tuple(x.clone() if isinstance(x, torch.Tensor) else x for x in inputs)


def run_file(path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [info.name for info in session.get_inputs()]
    feeds = {name: torch.as_tensor(x).numpy() for name, x in zip(names, inputs, strict=True)}
    return [torch.from_numpy(output) for output in session.run(None, feeds)]


def assert_close(actual, expected):
    """Within 1e-4 of each output's largest magnitude."""
    expected = [x.detach() for x in pytree.tree_leaves(expected) if x is not None]
    for ours, theirs in zip(actual, expected, strict=True):
        finite = theirs[theirs.isfinite()].double().abs()
        scale = float(finite.max()) if finite.numel() and theirs.is_floating_point() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * scale, equal_nan=True)


def assert_matches(path, module, *input_sets):
    onnx.checker.check_model(path, full_check=True)
    with torch.no_grad():
        for inputs in input_sets:
            assert_close(run_file(path, inputs), module(*copies(inputs)))


def export_case(case, path, **options):
    """Exports a case of `zoo` or `export_cases`, and checks it on both sets of inputs."""
    result = onnxsmith.export(
        case.module,
        case.inputs,
        path,
        input_names=case.input_names,
        dynamic_axes=case.dynamic_axes,
        quiet=True,
        **options,
    )
    assert_matches(path, case.module, case.inputs, case.other_inputs)
    return result


def signature(path):
    """The shapes of the inputs and of the outputs, by name."""

    def shapes(values):
        return {v.name: shape_of(v) for v in values}

    graph = onnx.load(path).graph
    return shapes(graph.input), shapes(graph.output)
