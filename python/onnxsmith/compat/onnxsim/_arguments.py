"""onnxsim's arguments, checked against a model."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from ..._errors import Error

InputShapes: TypeAlias = Mapping[Any, Sequence[int]]
"""By an input's name; None stands for the only input."""

_UNITS = ("", "K", "M", "G", "T")


class UnknownNameError(Error, RuntimeError):
    """Scripts written for onnxsim catch RuntimeError."""


class BadValueError(Error, ValueError):
    pass


def parse_size(size: str | int) -> int:
    """Bytes, from "1.5GB", "1M", "64 KiB" or a number. Units are binary."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])I?)?B?\s*", str(size).upper())
    if not found:
        raise BadValueError(f"{size!r} is no size. Write it as 1KB, 1M or 1.5GB")
    count = int(float(found[1]) * 1024 ** _UNITS.index(found[2] or ""))
    if count >= 2**31:
        raise BadValueError(f"tensor_size_threshold is {size}, but must be less than 2GB")
    return count


def require_known(name: str, known: Collection[str], kind: str) -> None:
    if name in known:
        return
    near = difflib.get_close_matches(str(name), known)
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {list(known)}"
    raise UnknownNameError(f"the model has no {kind} named {name!r}. {hint}")


def by_input(values: Mapping[Any, Any] | None, inputs: Sequence[str]) -> dict[str, Any]:
    """A copy, with the only input's name in place of None."""
    named = {}
    for key, value in (values or {}).items():
        if key is None and len(inputs) != 1:
            raise UnknownNameError(
                f"the model has {len(inputs)} inputs, so say which one is meant, as in "
                f"name:1,3,224,224. It has {list(inputs)}"
            )
        name = inputs[0] if key is None else key
        require_known(name, inputs, "input")
        named[name] = value
    return named
