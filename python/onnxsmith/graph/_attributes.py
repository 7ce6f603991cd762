"""Mappings whose changes reach the graph."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any

from .. import _native
from .._errors import Error
from . import _arguments, _graph, _node
from ._arrays import TensorAttribute, to_array
from ._handles import to_name
from ._live_list import LiveList, read_only


class Attributes(MutableMapping[str, Any]):
    """A node's attributes. Types and sparse tensors, which only pass through, read as None."""

    def __init__(self, node: _node.Node) -> None:
        self._node = node

    def __iter__(self) -> Iterator[str]:
        return iter(self._node._native.attribute_names(self._node._id))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        node = self._node
        if graphs := node._handles.all(_graph.Graph, node._native.subgraphs(node._id, name)):
            return graphs[0] if len(graphs) == 1 else read_only(graphs, "edit the graphs' nodes")
        value = self._read(name)
        if not isinstance(value, list):
            return value
        return LiveList(lambda: self._read(name), lambda items: self.update({name: items}))

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, _graph.Graph) and self.get(name) is value:
            return
        native = None if value is None else _arguments.to_attribute(value)
        self._node._native.set_attribute(self._node._id, to_name(name), native)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = None

    def __repr__(self) -> str:
        return repr(dict(self))

    def _read(self, name: str) -> Any:
        return _to_python(self._node._native.attribute(self._node._id, name))


class Metadata(MutableMapping[str, str]):
    def __init__(self, native: _native.Workspace) -> None:
        self._native = native

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._native.metadata()))

    def __len__(self) -> int:
        return len(dict(self._native.metadata()))

    def __getitem__(self, key: str) -> str:
        return dict(self._native.metadata())[key]

    def __setitem__(self, key: str, value: str) -> None:
        if not isinstance(value, str):
            raise Error(f"metadata is text, not {value!r:.80}")
        self._native.set_metadata(list({**self, to_name(key): value}.items()))

    def __delitem__(self, key: str) -> None:
        entries = dict(self)
        del entries[key]
        self._native.set_metadata(list(entries.items()))

    def __repr__(self) -> str:
        return repr(dict(self))


def _to_python(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_python(item) for item in value]
    return TensorAttribute(to_array(value)) if isinstance(value, _native.Tensor) else value
