"""Captures a model with `torch.export`."""

from __future__ import annotations

import contextlib
import inspect
import io
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _DerivedDim, _IntWrapper
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from .._errors import Error
from .axes import Axes, Axis
from .example import Example, fresh
from .failures import explain
from .recurrent import recurrent_layers_of_any_length
from .sizes import finite, resize
from .state import scratch_state

_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"


def capture(module: nn.Module, example: Example, axes: Axes) -> ExportedProgram:
    assert example.leaves is not None
    leaves = fresh(example.leaves)
    shapes = _dynamic_shapes(example, leaves, axes)
    args, kwargs = example.call(leaves)
    printed = io.StringIO()  # A failed capture prints its whole graph.
    try:
        with (
            scratch_state(module),
            torch.random.fork_rng(devices=[]),
            recurrent_layers_of_any_length(),
            mock.patch.object(ShapeEnv, "_get_user_frame", _user_frame, create=True),
            warnings.catch_warnings(),
            contextlib.redirect_stderr(printed),
        ):
            # PyTorch's own recurrent layers set this off.
            warnings.filterwarnings("ignore", r"The tensor attributes? [\w.]*\._flat_weights")
            program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        raise explain("torch.export", error, module, example) from error
    sys.stderr.write(printed.getvalue())
    return program


def _user_frame(_environment: ShapeEnv) -> FrameType | None:
    """Where a guard comes from. PyTorch's own answer is often a line of its shape functions."""
    frame = inspect.currentframe()
    frame = frame.f_back if frame is not None else None
    while frame is not None and frame.f_code.co_filename.startswith(_TORCH_FOLDER):
        frame = frame.f_back
    return None if frame is None or frame.f_code.co_filename == __file__ else frame


def enlarged(example: Example, axes: Axes) -> Example:
    """Capture takes a size of 0 or 1 as fixed, so such a dynamic axis is shown to it as 2."""
    assert example.leaves is not None
    leaves = list(example.leaves)
    examples: dict[str, tuple[int, str]] = {}
    for (position, index), axis in axes.of_inputs.items():
        leaf, name = leaves[position], example.names[position]
        if not isinstance(leaf, Tensor):
            continue
        size = leaf.shape[index]
        if axis.name is not None:
            first_size, first_name = examples.setdefault(axis.name, (size, name))
            if size != first_size:
                raise Error(
                    f"the axis {axis.name!r} is {first_size} in {first_name!r} but {size} in "
                    f"{name!r}: give axes of different sizes different names"
                )
        if size < 2 and axis.required:
            leaves[position] = resize(leaf, [*leaf.shape[:index], 2, *leaf.shape[index + 1 :]])
    return replace(example, leaves=leaves)


def _dynamic_shapes(example: Example, leaves: list[Any], axes: Axes) -> Any:
    if not axes.of_inputs:
        return None
    related = {
        axis.dim.root for axis in axes.of_inputs.values() if isinstance(axis.dim, _DerivedDim)
    }
    specs: dict[int, Any] = {}
    for (position, index), axis in axes.of_inputs.items():
        dim = (
            axis.dim
            if isinstance(axis.dim, _DerivedDim) or _is_in(axis.dim, related)
            else _hint(axis)
        )
        if isinstance(leaves[position], Tensor):
            specs.setdefault(position, {})[index] = dim
        else:
            specs[position] = dim
    # The collection goes by identity, which equal integers share.
    marked = [_IntWrapper(x) if i in specs and type(x) is int else x for i, x in enumerate(leaves)]
    collection = ShapesCollection()
    for position, spec in specs.items():
        collection[marked[position]] = spec
    return _ByLeaf(collection, example.call(marked))


class _ByLeaf(ShapesCollection):
    """Lets PyTorch arrange our specifications as it expects them for `forward`."""

    def __init__(self, collection: ShapesCollection, call: tuple[Any, Any]) -> None:
        self._collection, self._call = collection, call

    def dynamic_shapes(self, m: Any, args: Any, kwargs: Any = None) -> Any:
        return self._collection.dynamic_shapes(m, *self._call)


def _is_in(dim: Any, dims: set[Any]) -> bool:
    return isinstance(dim, Dim) and dim in dims


def _hint(axis: Axis) -> Any:
    """AUTO never fails. We check afterwards what stayed dynamic, and say where it did not."""
    if axis.dim is None:
        return Dim.AUTO
    return Dim.AUTO(min=finite(axis.dim.min), max=finite(axis.dim.max))
