from collections.abc import Callable
from typing import Any

_Described = list[tuple[str, list[int], bytes | list[str]]]

def quantize(
    model: tuple[bytes, bytes | None],
    path: bytes | None,
    options: dict[str, Any],
    next: Callable[[], dict[str, Any] | None] | None,
    metric: Callable[[_Described, _Described], float] | None,
) -> tuple[str, bytes]: ...
