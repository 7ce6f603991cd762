"""Lists whose changes reach the graph, so that none is silently lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import Error

T = TypeVar("T")

_MUTATORS = (
    "__delitem__",
    "__iadd__",
    "__imul__",
    "__setitem__",
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "sort",
)


class LiveList(list[T]):
    """What `read` gave, so the graph may change during a loop over it."""

    def __init__(self, read: Callable[[], list[T]], write: Callable[[list[T]], None]) -> None:
        super().__init__(read())
        self._read = read
        self._write = write

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain list."""
        return list, (list(self),)


def read_only(items: list[T], way_out: str) -> list[T]:
    def refuse(_: list[T]) -> None:
        raise Error(f"this list cannot be changed: {way_out}")

    return LiveList(items.copy, refuse)


def _writing_through(name: str) -> Callable[..., Any]:
    def mutate(self: LiveList[Any], *args: Any, **kwargs: Any) -> Any:
        items = self._read()
        result = getattr(items, name)(*args, **kwargs)
        self._write(items)
        list.__setitem__(self, slice(None), self._read())
        return self if result is items else result

    return mutate


for _name in _MUTATORS:
    setattr(LiveList, _name, _writing_through(_name))
