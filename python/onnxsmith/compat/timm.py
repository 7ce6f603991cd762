"""In place of `timm.utils.onnx`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .. import _native
from .._errors import Error, MismatchError
from .._export import export
from .._options import Path, to_names, to_source
from .._session import Session

__all__ = ["onnx_export", "onnx_forward"]

_FORWARD_TOLERANCE = 1.5e-3


class _ForwardMismatchError(MismatchError, AssertionError):
    """Scripts written for timm catch AssertionError."""


class _NoInputSizeError(Error, AssertionError):
    pass


def onnx_forward(onnx_file: Path, example_input: torch.Tensor) -> np.ndarray[Any, Any]:
    """The model's first output for a value of its first input."""
    first: np.ndarray[Any, Any] = _run(onnx_file, example_input)[0]
    return first


def onnx_export(
    model: torch.nn.Module,
    output_file: Path,
    example_input: torch.Tensor | None = None,
    training: bool = False,
    verbose: bool = False,
    check: bool = True,
    check_forward: bool = False,
    batch_size: int = 64,
    input_size: Sequence[int] | None = None,
    opset: int | None = None,
    dynamic_size: bool = False,
    aten_fallback: bool = False,
    keep_initializers: bool | None = None,
    use_dynamo: bool | Sequence[str] = False,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    external_data: bool | None = None,
    optimize: bool = True,
) -> None:
    """Exports an image model with a dynamic batch axis, and leaves it in the mode of `training`.

    Args:
        model: Any module that takes one tensor.
        output_file: Where to write.
        example_input: By default, normal noise of `batch_size` and `input_size`.
        training: Export Dropout and BatchNorm in their training form.
        verbose: Print what was written.
        check: Verify the export against PyTorch, and run ONNX's checker on the file.
        check_forward: With `check` and in eval mode, also require every output for the example
            to be within 1.5e-3 of PyTorch's.
        batch_size: Of the default input.
        input_size: Channels, height and width. By default from `model.default_cfg`.
        opset: 18 by default.
        dynamic_size: Make the height and the width dynamic too.
        aten_fallback: Whether an operator without a lowering may become an ATen node.
        keep_initializers: List the weights as inputs too.
        use_dynamo: Capture with `torch.export` first, and not with the tracer.
        input_names: By default `["input0"]`.
        output_names: By default `["output0"]`.
        external_data: Whether weights go to `<output_file>.data`. By default only above 2 GB.
        optimize: Whether to simplify the graph.

    Raises:
        AssertionError: The input size is not known, or the results differ.
    """
    if isinstance(use_dynamo, list | tuple):
        # Older versions lack that argument, so the names come one place earlier.
        input_names, output_names, use_dynamo = use_dynamo, output_names or input_names, False
    input_names = to_names(input_names) or ["input0"]
    output_names = to_names(output_names) or ["output0"]

    model.train(bool(training))
    if example_input is None:
        example_input = _default_input(model, batch_size, input_size)
    example_input = example_input.detach()
    # Conv2dSameExport sets its padding in its first run. The model may write to its input.
    with torch.no_grad():
        expected = model(example_input.clone())

    input_axes = {0: "batch", 2: "height", 3: "width"} if dynamic_size else {0: "batch"}
    try:
        result = export(
            model,
            (example_input,),
            output_file,
            input_names=input_names,
            output_names=output_names,
            opset_version=opset,
            dynamic_axes={input_names[0]: input_axes, output_names[0]: {0: "batch"}},
            optimize=optimize,
            verify=check,
            external_data=external_data,
            keep_initializers_as_inputs=keep_initializers,
            dynamo=bool(use_dynamo),
            training=bool(training),
            aten_fallback=aten_fallback,
        )
    except MismatchError as error:
        raise _ForwardMismatchError(*error.args) from None
    if verbose:
        verdict = "verified" if result.verified else "not verified"
        print(f"Wrote {result.path}: {result.nodes} nodes, {verdict}")
    if check:
        _native.check_model(to_source(output_file))
    if check and check_forward and not training:
        _compare(expected, _run(output_file, example_input), output_file)


def _default_input(
    model: torch.nn.Module, batch_size: int, input_size: Sequence[int] | None
) -> torch.Tensor:
    size = input_size or (getattr(model, "default_cfg", None) or {}).get("input_size")
    if not size:
        raise _NoInputSizeError("the model has no default_cfg: give input_size or example_input")
    noise = torch.randn(batch_size, *size)
    weight = next((weight for weight in model.parameters() if weight.is_floating_point()), noise)
    return noise.to(weight.device, weight.dtype)


def _run(path: Path, example: torch.Tensor) -> list[Any]:
    session = Session(path)
    array = example.detach().cpu().numpy() if isinstance(example, torch.Tensor) else example
    return session({session.inputs[0].name: array})


def _compare(expected: Any, actual: list[Any], path: Path) -> None:
    tensors = [leaf for leaf in pytree.tree_leaves(expected) if isinstance(leaf, torch.Tensor)]
    label = os.fsdecode(path)
    if len(tensors) != len(actual):
        raise _ForwardMismatchError(f"{label} has {len(actual)} outputs, not {len(tensors)}")
    for index, (tensor, array) in enumerate(zip(tensors, actual, strict=True)):
        wanted = tensor.cpu().double().numpy()
        if wanted.shape != array.shape:
            raise _ForwardMismatchError(
                f"output {index} of {label} has the shape {array.shape}, not {wanted.shape}"
            )
        close = np.isclose(array, wanted, rtol=0, atol=_FORWARD_TOLERANCE, equal_nan=True)
        if not close.all():
            error = np.abs(array - wanted)[~close].max()
            raise _ForwardMismatchError(
                f"output {index} of {label} is off by {error:.3g} from PyTorch's, "
                f"which is more than {_FORWARD_TOLERANCE}"
            )
