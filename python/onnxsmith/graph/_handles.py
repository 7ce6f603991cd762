"""Python's objects for the parts of a native model, which knows them only by their ids."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar
from weakref import WeakValueDictionary

from .. import _native
from .._errors import Error

H = TypeVar("H", bound="Handle")


class Handles:
    """Keeps a model alive, and has at most one object for each of its parts."""

    def __init__(self, native: _native.Workspace) -> None:
        self.native = native
        self._objects: WeakValueDictionary[tuple[type, int], Handle] = WeakValueDictionary()

    def get(self, kind: type[H], id: int) -> H:
        known = self._objects.get((kind, id))
        if isinstance(known, kind):
            return known
        handle = object.__new__(kind)
        self.attach(handle, id)
        return handle

    def all(self, kind: type[H], ids: Iterable[int]) -> list[H]:
        return [self.get(kind, id) for id in ids]

    def attach(self, handle: Handle, id: int) -> None:
        """Also points an object at the part that has taken the place of its own."""
        self._objects.pop((type(handle), getattr(handle, "_id", -1)), None)
        handle._handles, handle._native, handle._id = self, self.native, id
        self._objects[type(handle), id] = handle

    def id_of(self, kind: type[Handle], handle: object) -> int:
        if not isinstance(handle, kind):
            raise Error(f"a {kind.__name__} is needed here, not {handle!r:.80}")
        if handle._handles is not self:
            raise Error(
                f"that {kind.__name__} belongs to another graph, or to another call of a rule"
            )
        return handle._id


class Handle:
    # Without a dictionary, a misspelt assignment is an error.
    __slots__ = ("__weakref__", "_handles", "_id", "_native")
    _handles: Handles
    _native: _native.Workspace
    _id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise Error("nodes and values are made by their graph: see its op, constant and add_input")

    def __reduce__(self) -> str:
        raise Error("a graph and its parts cannot be copied or pickled: use load(bytes(graph))")

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} {self._describe()}>"
        except Error:
            return f"<{type(self).__name__} that is gone>"

    def _describe(self) -> str:
        raise NotImplementedError


def to_name(name: object) -> str:
    if not isinstance(name, str):
        raise Error(f"a name is a string, not {name!r:.80}")
    return name
