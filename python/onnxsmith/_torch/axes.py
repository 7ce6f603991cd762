"""Reads `dynamic_shapes` and `dynamic_axes` into one form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.export import Dim
from torch.export.dynamic_shapes import _DimHint, _DimHintType
from torch.utils import _pytree as pytree

from .._errors import Error
from .example import Example

if TYPE_CHECKING:
    from .._export import DynamicAxes


@dataclass(frozen=True)
class Axis:
    name: str | None = None
    dim: Any = None
    """The user's `Dim` or hint, with its limits."""
    required: bool = True
    """Whether it is an error if the model fixes it."""


@dataclass
class Axes:
    of_inputs: dict[tuple[int, int], Axis] = field(default_factory=dict)
    """By the leaf's position and the axis. An integer input has the axis 0."""
    of_outputs: dict[str, dict[int, str]] = field(default_factory=dict)


def request_axes(example: Example, dynamic_shapes: Any, dynamic_axes: DynamicAxes | None) -> Axes:
    axes = Axes()
    if dynamic_shapes is not None and example.leaves is not None:
        for position, spec in _specs_by_leaf(example, dynamic_shapes).items():
            _add_axes(axes, example, position, spec)
    for name, spec in (dynamic_axes or {}).items():
        if not isinstance(spec, Mapping):
            spec = {axis: f"{name}_dim{axis}" for axis in spec}
        inputs = [i for i, known in enumerate(example.names) if known == name and example.fed[i]]
        if inputs:
            _add_axes(axes, example, inputs[0], spec)
        else:
            axes.of_outputs[name] = {axis: str(label) for axis, label in spec.items()}
    return axes


def _add_axes(axes: Axes, example: Example, position: int, spec: Any) -> None:
    name = example.names[position]
    leaf = example.leaves[position] if example.leaves is not None else None
    if not isinstance(spec, Mapping):
        spec = dict(enumerate(spec)) if isinstance(spec, list | tuple) else {0: spec}
    for index, entry in spec.items():
        if isinstance(leaf, Tensor):
            if not isinstance(index, int) or not -leaf.ndim <= index < leaf.ndim:
                raise Error(f"input {name!r} has shape {list(leaf.shape)}, so no axis {index!r}")
            index %= leaf.ndim
        if axis := _read_axis(entry, name):
            axes.of_inputs[position, index] = axis


def _read_axis(entry: Any, input_name: str) -> Axis | None:
    if entry is None or isinstance(entry, int):
        return None
    if isinstance(entry, str):
        return Axis(entry)
    if isinstance(entry, _DimHint):
        if entry.type == _DimHintType.STATIC:
            return None
        return Axis(None, entry, required=entry.type == _DimHintType.DYNAMIC)
    if isinstance(entry, Dim):
        return Axis(entry.__name__, entry)
    raise Error(f"{entry!r} cannot describe an axis of {input_name!r}: give a name or a Dim")


def _specs_by_leaf(example: Example, dynamic_shapes: Any) -> dict[int, Any]:
    """`dynamic_shapes` mirrors the arguments, by position or by parameter name."""
    assert example.leaves is not None
    args, kwargs = example.call(example.leaves)
    values = [*args, *kwargs.values()]
    names = [*example.parameters[: len(args)], *kwargs]
    if hasattr(dynamic_shapes, "_shapes"):  # a ShapesCollection
        found = ((i, dynamic_shapes._shapes.get(id(x))) for i, x in enumerate(example.leaves))
        return {position: spec for position, spec in found if spec is not None}
    if isinstance(dynamic_shapes, Mapping):
        by_name = dict(dynamic_shapes)
        for name in set(by_name) - set(names):
            if f"{name}_0" not in names:
                raise Error(f"dynamic_shapes names {name!r}, but the arguments are {names}")
            by_name.update({f"{name}_{i}": spec for i, spec in enumerate(by_name[name])})
        dynamic_shapes = [by_name.get(name) for name in names]
    if not isinstance(dynamic_shapes, Sequence) or len(dynamic_shapes) != len(values):
        raise Error(f"dynamic_shapes must have one entry for each of the arguments {names}")

    specs: list[Any] = []
    for name, value, spec in zip(names, values, dynamic_shapes, strict=True):
        _spread(value, spec, name, specs)
    return {position: spec for position, spec in enumerate(specs) if spec is not None}


def _spread(value: Any, spec: Any, name: str, specs: list[Any]) -> None:
    """Appends the part of `spec` that belongs to each leaf of `value`."""
    if pytree.tree_is_leaf(value):
        specs.append(spec)
        return
    children = pytree.tree_leaves(value, is_leaf=lambda child: child is not value)
    if spec is None:
        parts = [None] * len(children)
    elif isinstance(spec, Mapping) and isinstance(value, Mapping) and set(spec) <= set(value):
        parts = [spec.get(key) for key in value]
    elif isinstance(spec, list | tuple) and len(spec) == len(children):
        parts = list(spec)
    else:
        raise Error(f"dynamic_shapes for {name!r} must have the same structure as that argument")
    for child, part in zip(children, parts, strict=True):
        _spread(child, part, name, specs)
