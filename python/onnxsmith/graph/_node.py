from __future__ import annotations

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from .._errors import Error
from . import _arguments, _attributes, _graph, _value
from ._handles import Handle, to_name
from ._live_list import LiveList, read_only


class Node(Handle):
    """An operation of a graph. Once it is removed, only its name and operator can be read."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self._native.node_name(self._id)

    @name.setter
    def name(self, name: str) -> None:
        self._native.rename_node(self._id, to_name(name))

    @property
    def op(self) -> str:
        """The operator without its domain. Assign a name as `Graph.op` takes it."""
        return self._native.operator(self._id)

    @op.setter
    def op(self, op: str) -> None:
        outputs = self.outputs
        if op != self.op:
            self._handles.attach(self, self._native.set_operator(self._id, to_name(op)))
        for output, id in zip(outputs, self._native.outputs(self._id), strict=True):
            if output is not None and id is not None:
                self._handles.attach(output, id)

    @property
    def domain(self) -> str:
        return self._native.domain(self._id)

    @property
    def graph(self) -> _graph.Graph:
        """The graph or subgraph that it is in."""
        return self._handles.get(_graph.Graph, self._native.node_graph(self._id))

    @property
    def removed(self) -> bool:
        return not self._native.has_node(self._id)

    @property
    def inputs(self) -> list[_value.Value | None]:
        """None stands for one that is left out. Changing the list changes the node."""
        return LiveList(lambda: self._values(self._native.inputs(self._id)), self._set_inputs)

    @inputs.setter
    def inputs(self, inputs: Iterable[Any]) -> None:
        self._set_inputs(list(inputs))

    @property
    def outputs(self) -> list[_value.Value | None]:
        values = self._values(self._native.outputs(self._id))
        return read_only(values, "a node keeps its outputs. Use graph.replace and graph.remove")

    @property
    def output(self) -> _value.Value:
        """The first of the outputs that it has."""
        for value in self.outputs:
            if value is not None:
                return value
        raise Error(f"{self} has no outputs")

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """Those that the file states, without defaults. Changing them changes the node."""
        return _attributes.Attributes(self)

    @attrs.setter
    def attrs(self, attrs: Mapping[str, Any]) -> None:
        wanted = dict(attrs)
        self.attrs.update(wanted)
        for name in set(self.attrs) - set(wanted):
            del self.attrs[name]

    def i(self, tensor_idx: int = 0, producer_idx: int = 0) -> Node:
        """The node that computes an input. Raises IndexError if there is none."""
        value = self.inputs[tensor_idx]
        if value is None or value.producer is None:
            raise IndexError(f"no node computes input {tensor_idx} of {self}")
        return value.inputs[producer_idx]

    def o(self, consumer_idx: int = 0, tensor_idx: int = 0) -> Node:
        """A node that reads an output. Raises IndexError if there is none."""
        value = self.outputs[tensor_idx]
        readers = [] if value is None else value.readers
        if not -len(readers) <= consumer_idx < len(readers):
            raise IndexError(f"output {tensor_idx} of {self} has {len(readers)} readers")
        return readers[consumer_idx]

    def _values(self, ids: list[int | None]) -> list[_value.Value | None]:
        return [None if id is None else self._handles.get(_value.Value, id) for id in ids]

    def _set_inputs(self, inputs: list[Any]) -> None:
        graph = self.graph
        self._native.set_inputs(self._id, [_arguments.to_operand(graph, item) for item in inputs])

    def _describe(self) -> str:
        return f"{self.op} {self.name!r}{', removed' if self.removed else ''}"
