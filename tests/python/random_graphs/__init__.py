"""Seeded random ONNX graphs, biased towards what the optimizer's rules match or nearly match."""

from . import algebra, fusions, layout, structure  # noqa: F401  (they register their steps)
from .graph import Sample, generate

__all__ = ["Sample", "generate"]
