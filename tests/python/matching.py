"""Judges an exported file by ONNX's checker, and in ONNX Runtime against eager PyTorch."""

import onnx
import onnxruntime
import torch
from torch.utils import _pytree as pytree

import onnxsmith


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
            assert_close(run_file(path, inputs), module(*(x.clone() for x in inputs)))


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
        return {
            v.name: [dim.dim_param or dim.dim_value for dim in v.type.tensor_type.shape.dim]
            for v in values
        }

    graph = onnx.load(path).graph
    return shapes(graph.input), shapes(graph.output)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]
