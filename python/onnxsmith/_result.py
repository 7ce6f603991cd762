"""What every operation reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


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
    float16: dict[str, Any] | None
    """After `fp16=True`: the counts `converted` and `casts`, and the nodes `kept` in float32."""


@dataclass(frozen=True)
class Summary:
    """The size of a model, with its subgraphs and functions."""

    nodes: int
    operators: dict[str, int]
    parameters: int
    bytes: int
