"""Calls `torch.export`, and turns its failures into short messages."""

from __future__ import annotations

import traceback
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.dynamic_shapes import _DerivedDim, _IntWrapper
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .. import _native
from .._errors import CaptureError, Error
from .axes import Axes, Axis
from .example import Example, fresh
from .sizes import finite, resize
from .state import reference_arithmetic, scratch_state


def capture(module: nn.Module, example: Example, axes: Axes) -> ExportedProgram:
    leaves = _enlarged(example, axes)
    shapes = _dynamic_shapes(example, leaves, axes)
    args, kwargs = example.call(leaves)
    try:
        with scratch_state(module), torch.random.fork_rng(devices=[]):
            return torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        raise _explain(error, module, example) from error


def _enlarged(example: Example, axes: Axes) -> list[Any]:
    """Capture takes a size of 0 or 1 as fixed, so such a dynamic axis is shown to it as 2."""
    assert example.leaves is not None
    leaves = fresh(example.leaves)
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
    return leaves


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
    """AUTO never fails. We check afterwards what stayed dynamic, and can then say where it did not."""
    if axis.dim is None:
        return Dim.AUTO
    return Dim.AUTO(min=finite(axis.dim.min), max=finite(axis.dim.max))


def _explain(error: Exception, module: nn.Module, example: Example) -> CaptureError:
    assert example.leaves is not None
    try:
        args, kwargs = example.call(fresh(example.leaves))
        with scratch_state(module), reference_arithmetic():
            module(*args, **kwargs)
    except Exception as eager_error:
        return _report("the model fails on the example inputs", eager_error, "Check the inputs.")

    if isinstance(error, GuardOnDataDependentSymNode):
        return _report(
            "torch.export failed: the model's control flow or shapes depend on a tensor's values",
            error,
            "Write the branch with torch.where or torch.cond, or state what holds with torch._check.",
        )
    return _report(
        "torch.export failed",
        error,
        "Keep `forward` to torch operations on tensors; the exception's cause has the details.",
    )


def _report(what: str, error: Exception, advice: str) -> CaptureError:
    summary = next(iter(str(error).strip().splitlines()), "")[:300]
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__
    ]
    source = _native.user_source_line("".join(traceback.format_list(frames)))
    where = f"\n  at {source}" if source else ""
    return CaptureError(f"{what}\n  {type(error).__name__}: {summary}{where}\n{advice}")
