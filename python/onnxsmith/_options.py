"""The options that every verifying operation takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._tensors import to_native


def check_options(
    *,
    inputs: Mapping[str, Any] | None = None,
    symbolic_dims: Mapping[str, int] | None = None,
    seed: int = 0,
    provider: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
    require_verified: bool = False,
) -> dict[str, Any]:
    return {
        "inputs": {name: to_native(array) for name, array in (inputs or {}).items()},
        "symbolic_dims": dict(symbolic_dims or {}),
        "seed": seed,
        "provider": provider,
        "rtol": rtol,
        "atol": atol,
        "require_verified": bool(require_verified),
    }
