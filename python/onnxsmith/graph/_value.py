from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _native
from .._errors import Error
from . import _node
from ._arrays import Array, Shape, numpy_dtype, to_array, to_dtype_code, to_shape, to_tensor
from ._handles import Handle, to_name
from ._live_list import LiveList, read_only

if TYPE_CHECKING:
    import numpy as np


class Value(Handle):
    """A tensor of a graph: an input, a constant, or the result of a node."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self._native.value_name(self._id)

    @name.setter
    def name(self, name: str) -> None:
        self._native.rename_value(self._id, to_name(name))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None if it is not known. It can be set for inputs and results of unknown operators."""
        return numpy_dtype(self._native.dtype(self._id))

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._native.set_type(self._id, to_dtype_code(dtype), self.shape)

    @property
    def onnx_dtype(self) -> int:
        """ONNX's number for the data type, or 0."""
        name = self._native.dtype(self._id)
        return 0 if name == "unknown" else _native.dtype_code(name)

    @property
    def shape(self) -> Shape | None:
        """Sizes, formulas such as "2*batch", or None. It can be set where `dtype` can."""
        if self._native.shape(self._id) is None:
            return None
        return LiveList(lambda: self._native.shape(self._id) or [], self._set_shape)

    @shape.setter
    def shape(self, shape: Sequence[int | str | None] | None) -> None:
        self._set_shape(shape)

    @property
    def is_constant(self) -> bool:
        """Whether it is a weight that callers cannot override, or a Constant node's result."""
        return self._native.is_constant(self._id)

    @property
    def is_output(self) -> bool:
        return self._native.is_output(self._id)

    @property
    def removed(self) -> bool:
        return not self._native.has_value(self._id)

    @property
    def values(self) -> Array:
        """A read-only copy of a weight. Assign an array to change it for all its readers."""
        tensor = self._native.tensor(self._id)
        if tensor is None:
            raise _NotConstantError(f"{self.name!r} is no constant, and so has no values")
        return to_array(tensor)

    @values.setter
    def values(self, array: Any) -> None:
        self._handles.attach(self, self._native.set_tensor(self._id, to_tensor(array)))

    @property
    def producer(self) -> _node.Node | None:
        id = self._native.producer(self._id)
        return None if id is None else self._handles.get(_node.Node, id)

    @property
    def readers(self) -> list[_node.Node]:
        """The nodes that read it, in order, those of subgraphs included."""
        nodes = self._handles.all(_node.Node, self._native.readers(self._id))
        return read_only(nodes, "set the inputs of the readers, or use graph.replace")

    # As onnx-graphsurgeon names them.

    @property
    def inputs(self) -> list[_node.Node]:
        """The producer, if there is one."""
        return read_only([node] if (node := self.producer) else [], "use graph.replace")

    @property
    def outputs(self) -> list[_node.Node]:
        """The readers."""
        return self.readers

    def i(self, tensor_idx: int = 0, producer_idx: int = 0) -> Value | None:
        """An input of the producer."""
        return self.inputs[producer_idx].inputs[tensor_idx]

    def o(self, consumer_idx: int = 0, tensor_idx: int = 0) -> Value | None:
        """An output of a reader."""
        return self.readers[consumer_idx].outputs[tensor_idx]

    def _set_shape(self, shape: Sequence[int | str | None] | None) -> None:
        self._native.set_type(self._id, self.onnx_dtype, to_shape(shape))

    def _describe(self) -> str:
        shape = "" if self.shape is None else self.shape
        return f"{self.name!r} {self._native.dtype(self._id)}{shape}"


class _NotConstantError(Error, AttributeError):
    """So that `hasattr(value, "values")` works."""
