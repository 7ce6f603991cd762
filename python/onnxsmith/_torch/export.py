"""Takes a live model through capture to the native exporter."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.export import ExportedProgram

from .. import _native
from .._errors import CaptureError, Error
from .axes import Axes, request_axes
from .capture import capture, enlarged
from .captured import Captured
from .decompose import expand_missing_operators
from .example import Example
from .failures import ModelError
from .oracle import Oracle
from .program import describe_program
from .quantized import frozen_observers, is_quantized
from .sizes import Sizes
from .state import in_mode
from .tracing import read_script, trace

if TYPE_CHECKING:
    from .._export import DynamicAxes


@dataclass(frozen=True)
class Request:
    model: Any
    args: Any
    kwargs: Mapping[str, Any] | None
    dynamic_shapes: Any
    dynamic_axes: DynamicAxes | None
    dynamo: bool
    training: bool | None
    """None keeps each module's mode."""


def export_live(request: Request, path: bytes, options: dict[str, Any]) -> tuple[str, list[str]]:
    """The result as JSON, and the warnings of capture."""
    model = _unwrapped(request.model)
    is_program = isinstance(model, ExportedProgram)
    describe = Example.for_program if is_program else Example.for_module
    example = describe(model, request.args, request.kwargs).named(options["input_names"])
    axes = request_axes(example, request.dynamic_shapes, request.dynamic_axes)

    with (
        in_mode(None if is_program else model, request.training),
        frozen_observers(model) as frozen,
    ):
        captured, sizes, notes = _capture(
            model, example, axes, request.dynamo, options["custom_operators"]
        )
        if not options["verify"] and not is_program:  # else the oracle tries them
            notes += [f"the file holds only while {text}" for text in sizes.assumptions()]
        result = _native.export_program(
            describe_program(captured, example, sizes),
            path,
            options | {"input_names": [], "output_axes": axes.of_outputs},
            Oracle(model, captured, example, sizes, options["check"]["seed"]),
        )
    return result, frozen + notes


def _capture(
    model: nn.Module | ExportedProgram,
    example: Example,
    axes: Axes,
    dynamo: bool,
    with_forms: Collection[str],
) -> tuple[Captured, Sizes, list[str]]:
    if isinstance(model, torch.jit.ScriptModule):
        return read_script(model, example), Sizes.as_asked(example, axes), []
    if isinstance(model, nn.Module):
        shown = enlarged(example, axes)
        if not dynamo or is_quantized(model, example.leaves or ()):
            return _trace(model, shown, example, axes)
        try:
            program = capture(model, shown, axes)
        except CaptureError as failure:
            if isinstance(failure, ModelError):
                raise
            try:
                captured, sizes, notes = _trace(model, shown, example, axes)
            except Error as second:
                raise CaptureError(
                    f"{failure}\nTracing did not work either: {second}"
                ) from failure.__cause__
            return captured, sizes, [f"the model was traced, because {failure}", *notes]
    else:
        program = model
    captured = Captured.from_program(program)
    expand_missing_operators(captured, with_forms)
    return captured, Sizes.of_program(program, captured.user_values(), example, axes), []


def _trace(
    model: nn.Module, shown: Example, example: Example, axes: Axes
) -> tuple[Captured, Sizes, list[str]]:
    captured = trace(model, shown)
    places = "".join(f"\n  {place}" for place in captured.frozen)
    notes = [f"tracing froze what the example did at these places:{places}"] if places else []
    return captured, Sizes.as_asked(example, axes), notes


def _unwrapped(model: Any) -> Any:
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    if isinstance(model, nn.Module) and "_orig_mod" in model._modules:  # from torch.compile
        return _unwrapped(model._orig_mod)
    if not isinstance(model, nn.Module | ExportedProgram):
        raise Error(
            f"the model is a {type(model).__name__}: pass a torch.nn.Module, an ExportedProgram "
            "or the path of a .pt2 file"
        )
    return model
