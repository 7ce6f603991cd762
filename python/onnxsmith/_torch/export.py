"""Takes a live model through capture to the native exporter."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch.export import ExportedProgram

from .. import _native
from .._errors import Error, UnsupportedError
from .._result import Result
from .axes import request_axes
from .capture import capture
from .example import Example
from .oracle import Oracle
from .program import describe_program
from .sizes import Sizes
from .state import eval_mode

if TYPE_CHECKING:
    from .._export import DynamicAxes


def export_live(
    model: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
    dynamic_axes: DynamicAxes | None,
    path: str | os.PathLike[str],
    options: dict[str, Any],
) -> Result:
    if isinstance(model, ExportedProgram):
        module, example = None, Example.for_program(model, args, kwargs)
    else:
        module = _as_module(model)
        example = Example.for_module(module, args, kwargs)
    example = example.named(options["input_names"])
    axes = request_axes(example, dynamic_shapes, dynamic_axes)

    with eval_mode(module):
        program = model if module is None else capture(module, example, axes)
        sizes = Sizes(program, example, axes)
        oracle = Oracle(module, program, example, sizes, options["check"]["seed"])
        fields = _native.export_program(
            describe_program(program, example, sizes),
            os.fsencode(path),
            options | {"input_names": [], "output_axes": axes.of_outputs},
            oracle,
        )
    return Result(**fields)


def _as_module(model: Any) -> torch.nn.Module:
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise UnsupportedError("a TorchScript model cannot be captured: pass the original module")
    if not isinstance(model, torch.nn.Module):
        raise Error(
            f"the model is a {type(model).__name__}: pass a torch.nn.Module, an ExportedProgram "
            "or the path of a .pt2 file"
        )
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _as_module(model.module)
    if isinstance(model, torch._dynamo.OptimizedModule):
        return _as_module(model._orig_mod)
    return model
