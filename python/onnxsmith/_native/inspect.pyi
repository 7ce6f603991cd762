from collections.abc import Sequence
from typing import Any

__all__ = [
    "check_model",
    "edit_model",
    "inspect_model",
    "parse_numbers",
    "parse_renames",
    "parse_scale",
    "parse_shapes",
]

_Source = tuple[bytes, bytes | None]

def inspect_model(model: _Source, other: _Source | None, options: dict[str, Any]) -> str: ...
def edit_model(
    model: _Source, path: bytes | None, options: dict[str, Any]
) -> tuple[str, bytes]: ...
def check_model(model: _Source, /) -> None: ...
def parse_renames(text: str, /) -> list[tuple[str, str]]: ...
def parse_numbers(text: str, label: str, /) -> list[float]: ...
def parse_scale(text: str, /) -> float: ...
def parse_shapes(
    text: str, names: Sequence[str], /
) -> list[tuple[str, list[int | str | None]]]: ...
