"""The comparison that `check_n` asks for: element by element, as `numpy.allclose` has it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import Error
from ..._inspect import Overview, TensorInfo, inspect
from ..._options import Model, Path
from ..._session import Session
from ..._verify import verify

FILLS = ("random", "ones", "zeros", "arange")


@dataclass(frozen=True)
class Check:
    runs: int
    shapes: Mapping[str, Sequence[int]]
    data: Mapping[str, Any]
    fill: str
    rtol: float
    atol: float
    libraries: Sequence[Path]

    def passes(self, original: Model, simplified: Model) -> bool:
        """Warns of the cause if it does not."""
        try:
            difference = self._find_difference(original, simplified)
        except Error as error:
            difference = str(error)
        if difference:
            warnings.warn(f"the check failed: {difference}", stacklevel=4)
        return not difference

    def _find_difference(self, original: Model, simplified: Model) -> str | None:
        overview = inspect(original, quiet=True)
        before = Session(original, optimize=False, custom_libraries=self.libraries)
        after = Session(simplified, optimize=False, custom_libraries=self.libraries)
        for seed in range(self.runs):
            feeds = self._feeds(overview, np.random.default_rng(seed))
            try:
                expected = before(feeds)
            except Error:
                # Only `verify` knows which sizes and which indices a graph takes.
                return self._ask_verify(original, simplified, feeds)
            for port, wanted, found in zip(before.outputs, expected, after(feeds), strict=True):
                if _is_close(found, wanted, self.rtol, self.atol):
                    continue
                if not _is_close(before(feeds), expected, 0, 0):
                    # It also gives the random nodes of both models the same numbers.
                    return self._ask_verify(original, simplified, feeds)
                return f"{port.name!r} {_describe(found, wanted)} after simplification"
        return None

    def _ask_verify(self, original: Model, simplified: Model, feeds: dict[str, Any]) -> str | None:
        shaped = {name for name in self.shapes if name in feeds and feeds[name].dtype.kind == "f"}
        result = verify(
            original,
            simplified,
            inputs={name: feeds[name] for name in {*self.data, *shaped}},
            rtol=self.rtol,
            atol=self.atol,
            custom_libraries=self.libraries,
            quiet=True,
        )
        return None if result.verified else result.difference or "; ".join(result.warnings)

    def _feeds(self, model: Overview, random: np.random.Generator) -> dict[str, Any]:
        feeds = dict(self.data)
        shapes = {**self.shapes, **{name: np.shape(array) for name, array in feeds.items()}}
        sizes = dict(model.sizes)
        for port in model.inputs:
            pairs = zip(port.shape or (), shapes.get(port.name, ()), strict=False)
            sizes |= {axis: size for axis, size in pairs if isinstance(axis, str) and size > 0}
        for port in model.inputs:
            known = port.dtype in np.sctypeDict and (port.shape is not None or port.name in shapes)
            if known and port.name not in feeds and not port.has_default:
                feeds[port.name] = self._draw(port, _shape(port, shapes, sizes), random)
        return feeds

    def _draw(self, port: TensorInfo, shape: list[int], random: np.random.Generator) -> Any:
        dtype = np.dtype(str(port.dtype))
        if self.fill == "arange":
            return np.arange(math.prod(shape)).reshape(shape).astype(dtype)
        if self.fill != "random":
            return np.full(shape, self.fill == "ones", dtype)
        if dtype.kind == "f":
            return np.asarray(random.random(shape), dtype)
        # Wider integers are masks, indices or counts, for which 0 and 1 are nearly always valid.
        return np.asarray(
            random.integers(0, 128 if dtype.kind != "b" and dtype.itemsize == 1 else 2, shape),
            dtype,
        )


def _shape(
    port: TensorInfo, shapes: Mapping[str, Sequence[int]], sizes: Mapping[str, int]
) -> list[int]:
    usual = [
        axis if isinstance(axis, int) else sizes.get(axis or f"{port.name}[{index}]", 1)
        for index, axis in enumerate(port.shape or ())
    ]
    asked = shapes.get(port.name, usual)
    return [usual[i] if size < 0 and i < len(usual) else size for i, size in enumerate(asked)]


def _is_close(found: Any, wanted: Any, rtol: float, atol: float) -> bool:
    if isinstance(wanted, dict):
        return found.keys() == wanted.keys() and _is_close(
            [found[key] for key in wanted], list(wanted.values()), rtol, atol
        )
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(
            _is_close(a, b, rtol, atol) for a, b in zip(found, wanted, strict=True)
        )
    found, wanted = np.asarray(found), np.asarray(wanted)
    if found.shape != wanted.shape or wanted.dtype.kind not in "fc":
        return bool(np.array_equal(found, wanted))
    return bool(np.allclose(found, wanted, rtol=rtol, atol=atol, equal_nan=True))


def _describe(found: Any, wanted: Any) -> str:
    if not isinstance(wanted, np.ndarray) or wanted.dtype.kind not in "fiu":
        return "differs"
    if found.shape != wanted.shape:
        return f"has the shape {found.shape}, not {wanted.shape},"
    return f"differs by up to {np.abs(found.astype(float) - wanted).max():.3g}"
