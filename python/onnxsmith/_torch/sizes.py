"""The symbolic sizes of a captured program's inputs, and what capture assumed about them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import SymInt, Tensor
from torch.export import ExportedProgram

from .._errors import CaptureError
from .axes import Axes, Axis
from .example import Example

Assignment = Mapping[str, int]
"""A size for each dynamic axis, by its name."""


@dataclass
class Variable:
    name: str
    symbols: list[sympy.Symbol] = field(default_factory=list)
    example: int = 2
    low: int | None = None
    high: int | None = None
    """The range in which the captured program holds."""
    asked_low: int = 1
    asked_high: int | None = None
    """The range that the user asked for."""
    is_batch: bool = False

    def is_asked(self, size: int) -> bool:
        return self.asked_low <= size <= (self.asked_high or size)


class Sizes:
    def __init__(
        self, shapes: list[list[Any]], ranges: Mapping[Any, Any], environment: Any
    ) -> None:
        self.shapes = shapes
        """For each input, its sizes or its value: each an int or a sympy expression."""
        self.variables: dict[str, Variable] = {}
        self._by_symbol: dict[sympy.Symbol, Variable] = {}
        self._ranges, self._environment = ranges, environment

    @staticmethod
    def of_program(
        program: ExportedProgram, fakes: list[Any], example: Example, axes: Axes
    ) -> Sizes:
        """Raises if an axis that was asked to be dynamic is not."""
        modes = (getattr(fake, "fake_mode", None) for fake in fakes)
        environment = next((mode.shape_env for mode in modes if mode is not None), None)
        sizes = Sizes(list(map(_expressions, fakes)), program.range_constraints, environment)
        sizes._find_variables(example, axes)
        return sizes

    @staticmethod
    def as_asked(example: Example, axes: Axes) -> Sizes:
        """For a trace, which knows nothing of sizes."""
        shapes = list(map(_expressions, example.leaves or ()))
        for (position, index), axis in axes.of_inputs.items():
            if not shapes[position]:
                raise CaptureError(f"tracing cannot keep {example.names[position]!r} dynamic")
            root = getattr(axis.dim, "root", None)
            name = root.__name__ if root else axis.name or f"{example.names[position]}_dim{index}"
            symbol = sympy.Symbol("s" + name.encode().hex())
            shapes[position][index] = axis.dim.fn(symbol) if root else symbol
        sizes = Sizes(shapes, {}, None)
        sizes._find_variables(example, axes)
        return sizes

    def _find_variables(self, example: Example, axes: Axes) -> None:
        for (position, index), axis in axes.of_inputs.items():
            size = self.shapes[position][index] if index < len(self.shapes[position]) else None
            if axis.required and not isinstance(size, sympy.Expr):
                raise self._fixed_axis(example.names[position], index, axis, size)
            if isinstance(size, sympy.Expr) and axis.name is not None:
                dim = getattr(axis.dim, "root", axis.dim)
                if size.is_Symbol or dim is not axis.dim:
                    self._declare(
                        min(size.free_symbols, key=str), getattr(dim, "__name__", axis.name), dim
                    )
        for position, shape in enumerate(self.shapes):
            for index, size in enumerate(shape):
                for symbol in sorted(getattr(size, "free_symbols", ()), key=str):
                    dim = axes.of_inputs.get((position, index), Axis()).dim
                    self._declare(symbol, f"{example.names[position]}_dim{index}", dim)
                    self._read_example(symbol, example, position, index)

    def _declare(self, symbol: sympy.Symbol, name: str, dim: Any) -> None:
        if symbol in self._by_symbol:
            return
        variable = self._by_symbol[symbol] = self.variables.setdefault(name, Variable(name))
        variable.symbols.append(symbol)
        if (bounds := self._ranges.get(symbol)) is not None:
            variable.low = max(finite(bounds.lower) or 0, variable.low or 0)
            highs = [high for high in (finite(bounds.upper), variable.high) if high is not None]
            variable.high = min(highs, default=None)
        if dim is not None:
            variable.asked_low, variable.asked_high = finite(dim.min) or 1, finite(dim.max)
        if self._environment is not None:
            variable.example = int(self._environment.backed_var_to_val.get(symbol, 2))

    def _read_example(
        self, symbol: sympy.Symbol, example: Example, position: int, index: int
    ) -> None:
        variable, shape = self._by_symbol[symbol], self.shapes[position]
        variable.is_batch |= index == 0 and len(shape) > 1 and shape[0] == symbol
        if example.leaves is not None and shape[index].free_symbols == {symbol}:
            leaf = example.leaves[position]
            size = leaf.shape[index] if isinstance(leaf, Tensor) else leaf
            # An input's size is at most a multiple of a symbol, plus an offset.
            offset = shape[index].xreplace({symbol: 0})
            variable.example = int((size - offset) // (shape[index].xreplace({symbol: 1}) - offset))

    def keep_sums(self, assignment: Assignment) -> Assignment:
        """An axis that is the sum of two others in the example stays so, as a mask over a cache."""
        kept = dict(assignment)
        for first, second, total in itertools.permutations(self.variables.values(), 3):
            if first.example + second.example == total.example and self._are_related(
                first, second, total
            ):
                kept[total.name] = kept[first.name] + kept[second.name]
        return kept

    def _are_related(self, *variables: Variable) -> bool:
        """Whether one guard speaks of them all. A trace has no guards, so there any may be."""
        if self._environment is None:
            return not any(variable.is_batch for variable in variables)
        used = (self._environment.replace(guard.expr).free_symbols for guard in self._guards())
        return any(all(symbols & set(v.symbols) for v in variables) for symbols in used)

    def shapes_at(self, assignment: Assignment) -> list[list[int]]:
        values = self._values(assignment)
        return [
            [size if isinstance(size, int) else int(size.xreplace(values)) for size in shape]
            for shape in self.shapes
        ]

    def assumptions(self) -> dict[str, Assignment]:
        """What capture assumed that the user did not state, with sizes that break it."""
        example = {variable.name: variable.example for variable in self.variables.values()}
        found: dict[str, Assignment] = {}
        for variable in self.variables.values():
            sizes = [variable.example + step for step in (1, 2, 3, -1)]
            sizes += [] if variable.high is None else [variable.high + 1]
            sizes += [] if variable.low is None else [variable.low - 1]
            for size in sizes:
                assignment = self.keep_sums({**example, variable.name: size})
                if (
                    size >= 2
                    and variable.is_asked(size)
                    and (text := self.broken_assumption(assignment))
                ):
                    found.setdefault(text, assignment)
        return found

    def broken_assumption(self, assignment: Assignment) -> str | None:
        """What capture assumed that does not hold at these sizes, and where."""
        values = self._values(assignment)
        for guard in self._guards():
            condition = self._environment.replace(guard.expr)
            try:
                holds = condition.xreplace(values) != sympy.false
            except ZeroDivisionError:
                holds = False
            if not holds:
                names = {s: sympy.Symbol(v.name) for s, v in self._by_symbol.items()}
                return f"{condition.xreplace(names)}{_location(guard)}"
        for name, size in assignment.items():
            variable = self.variables[name]
            if variable.high is not None and size > variable.high:
                return f"{name} <= {variable.high}"
            if variable.low is not None and size < variable.low > 2:
                return f"{name} >= {variable.low}"
        return None

    def _values(self, assignment: Assignment) -> dict[sympy.Symbol, sympy.Integer]:
        return {s: sympy.Integer(assignment[v.name]) for s, v in self._by_symbol.items()}

    def _guards(self) -> Sequence[Any]:
        return self._environment.guards if self._environment is not None else ()

    def _fixed_axis(self, input_name: str, index: int, axis: Axis, size: Any) -> CaptureError:
        label = f" ({axis.name!r})" if axis.name else ""
        culprits = [
            guard
            for guard in self._guards()
            if isinstance(guard.expr, sympy.Eq)
            and any(self._environment.replace(s) == size for s in guard.expr.free_symbols)
        ]
        where = _location(culprits[0]) if culprits else ""
        return CaptureError(
            f"axis {index} of input {input_name!r}{label} was asked to be dynamic, but the model "
            f"fixes it at {size}{where}\n"
            "Take the size from a tensor there (x.shape[0], or -1) without int() or range(), mark "
            "the axes that must equal it as dynamic too, or leave it static."
        )


def finite(bound: Any) -> int | None:
    """A bound of a range, unless it is absent or stands for infinity."""
    return int(bound) if bound is not None and -(2**62) < bound < 2**62 else None


def resize(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Crops or repeats along each axis, so that indices and masks keep valid values."""
    if tensor.numel() == 0:
        return tensor.new_zeros(shape)
    for axis, size in enumerate(shape):
        if size != tensor.shape[axis]:
            positions = torch.arange(size, device=tensor.device) % tensor.shape[axis]
            tensor = tensor.index_select(axis, positions)
    return tensor


def _expressions(fake: Any) -> list[Any]:
    """The sizes of a tensor, or the value of an integer: each an int or a sympy expression."""
    sizes = fake.shape if isinstance(fake, Tensor) else [fake] if isinstance(fake, SymInt) else []
    expressions = [size.node.expr if isinstance(size, SymInt) else size for size in sizes]
    return [size if getattr(size, "free_symbols", None) else int(size) for size in expressions]


def _location(guard: Any) -> str:
    frame = guard.sloc.framework_loc
    if hasattr(frame, "filename"):
        return f", at {frame.filename}:{frame.lineno}: {frame.line}"
    return ""
