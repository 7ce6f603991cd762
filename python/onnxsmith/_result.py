"""What every operation reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    path: str
    verified: bool | None
    """None if no comparison ran. `warnings` then says why, unless none was asked for."""
    max_error: float | None
    """The largest difference, as a share of the largest magnitude in the same output."""
    output_errors: dict[str, float | None]
    """The same for each output. None stands for infinity."""
    nodes: int
    seconds: float
    warnings: list[str]
