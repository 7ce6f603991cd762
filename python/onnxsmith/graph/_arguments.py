"""What users give as a node's inputs and attributes, as the native library takes it."""

from __future__ import annotations

from typing import Any

from .. import _native
from .._errors import Error
from .._tensors import to_native
from . import _graph, _value
from ._arrays import is_dtype, to_dtype_code, to_tensor

_INT64 = 7


def to_operand(graph: _graph.Graph, item: Any) -> int | _native.Tensor | None:
    """A value's id, or plain numbers, whose type is yet to be chosen."""
    if isinstance(item, list | tuple) and any(isinstance(x, _value.Value) for x in item):
        item = _sizes_vector(graph, list(item))
    if item is None:
        return None
    if _is_plain(item):
        return _plain_numbers(item)
    value = item if isinstance(item, _value.Value) else graph.constant(item)
    return graph._handles.id_of(_value.Value, value)


def to_attribute(item: Any) -> Any:
    if isinstance(item, _value.Value):
        if not item.is_constant:
            raise Error("an attribute must be a constant: pass what varies as an input")
        item = item.values
    if isinstance(item, list | tuple):
        items = [to_attribute(x) for x in item]
        kinds = {float if type(x) is int else type(x) for x in items}
        if len(kinds) > 1 or list in kinds:
            raise Error(f"an attribute's list holds one kind of thing, not {item!r:.80}")
        return items
    if is_dtype(item):
        return to_dtype_code(item)
    if type(item).__module__ == "numpy" and not hasattr(item, "__len__"):
        item = item.item()
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    for kind in (int, float, str):
        if isinstance(item, kind):
            return kind(item)
    return to_tensor(item)


def _is_plain(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return all(_is_plain(x) for x in item)
    return isinstance(item, int | float)


def _plain_numbers(item: Any) -> _native.Tensor:
    import numpy as np

    try:
        array = np.asarray(item)
    except ValueError as error:
        raise Error(f"that is no array: {error}") from None
    if array.dtype.kind not in "bif":
        raise Error(f"{item!r:.80} does not fit 64 bits")
    return to_native(array if array.size else array.astype(np.int64))


def _sizes_vector(graph: _graph.Graph, sizes: list[Any]) -> _value.Value:
    """From integers, and values that hold one."""
    parts: list[Any] = []
    for size in sizes:
        if isinstance(size, _value.Value):
            wide = size if size.onnx_dtype == _INT64 else graph.op("Cast", size, to=_INT64)
            parts.append(graph.op("Reshape", wide, [1]))
        else:
            parts.append([size])
    return graph.op("Concat", *parts, axis=0)
