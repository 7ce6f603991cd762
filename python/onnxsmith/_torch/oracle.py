"""Runs the PyTorch model on the inputs at which an export is verified."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from .. import _native
from .._errors import Error
from .._tensors import from_torch
from .captured import Captured
from .divergence import first_divergent_module, trace_program
from .example import Example, fresh
from .sizes import Assignment, Sizes, Variable, resize
from .state import reference_arithmetic, scratch_state

# Steps away from the example's size, for models that take only multiples of a stride.
_STEPS = (1, -1, 2, 4, 8, 16, 32, 64, -32, 14, 56, 128)
# A limit further out than this many times the example is reported, not tried.
_FURTHEST_LIMIT = 8


class Stake(enum.Enum):
    """As `api::Stake`."""

    ERROR = 0
    UNVERIFIED = 1
    WARNING = 2


@dataclass(frozen=True)
class Trial:
    description: str
    leaves: list[Any]
    inputs: list[_native.Tensor]
    outputs: list[_native.Tensor]
    advice: str
    stake: Stake


class Oracle:
    """What the native `api::Oracle` calls."""

    def __init__(
        self,
        source: nn.Module | ExportedProgram,
        captured: Captured,
        example: Example,
        sizes: Sizes,
        seed: int,
    ) -> None:
        self._source, self._captured, self._example, self._sizes = source, captured, example, sizes
        self._seed = seed
        self._updated: Sequence[str] = ()
        self._trials: list[Trial] = []
        self._tried: list[Assignment] = []
        self._last_failure = ""
        self.warnings: list[str] = []

    @functools.cached_property
    def _model(self) -> nn.Module:
        return self._source if isinstance(self._source, nn.Module) else self._source.module()

    def run(self, updated: Sequence[str]) -> list[Trial]:
        if self._example.leaves is None:
            return []
        self._updated = updated
        try:
            self._trials.append(self._trial("the example", self._example.leaves))
        except Exception as error:
            raise Error(f"PyTorch fails on the example inputs: {error}") from error

        if self._captured.frozen:
            self._try_other_branches(self._example.leaves)
        variables = list(self._sizes.variables.values())
        example = {variable.name: variable.example for variable in variables}
        if not variables:
            if any(map(_is_blank, self._example.leaves)):
                self._try(example)
            return self._trials

        self._tried.append(example)
        # Each axis moves by another amount, so that two that were mixed up show it.
        apart = [
            {v.name: _moved(v, step * n) for n, v in enumerate(variables, 1)} for step in _STEPS
        ]
        alike = [{v.name: _moved(v, step) for v in variables} for step in _STEPS]
        if not self._try_any([*apart, *alike]):
            self._try_each_alone(variables, example)
        if isinstance(self._source, nn.Module):
            self._try_beyond_capture(variables, example)
        return self._trials

    def trace(self, trial: int, variables: Sequence[str]) -> dict[str, _native.Tensor]:
        values = trace_program(self._captured, self._trials[trial].leaves, set(variables))
        return {name: from_torch(value) for name, value in values.items()}

    def locate_capture_fault(self, trial: int) -> str:
        if isinstance(self._source, ExportedProgram | torch.jit.ScriptModule):
            return ""
        leaves = self._trials[trial].leaves
        return first_divergent_module(self._source, self._captured, self._example, leaves)

    def _try_other_branches(self, leaves: list[Any]) -> None:
        negated = [-x if isinstance(x, Tensor) and x.is_floating_point() else x for x in leaves]
        advice = "Write the branch that tracing froze with torch.where or torch.cond."
        with contextlib.suppress(Exception):  # The model may not take such inputs.
            self._trials.append(
                self._trial("the negated example", negated, advice, Stake.UNVERIFIED)
            )

    def _try_each_alone(self, variables: list[Variable], example: Assignment) -> None:
        for variable in variables:
            moved = ({**example, variable.name: _moved(variable, step)} for step in _STEPS)
            if not self._try_any(moved):
                self.warnings.append(
                    f"the axis {variable.name!r} was verified only at the example's size: PyTorch "
                    f"ran at no other{self._last_failure}"
                )

    def _try_beyond_capture(self, variables: list[Variable], example: Assignment) -> None:
        """Where capture followed one side of a branch on a size, eager PyTorch takes the other."""
        for assumption, assignment in self._sizes.assumptions().items():
            advice = (
                f"Capture assumed {assumption}\nRemove that branch on a size, or state the sizes "
                "that you need in dynamic_shapes: Dim('n', min=..., max=...), or 32 * Dim('n')."
            )
            if all(
                size <= max(64, _FURTHEST_LIMIT * example[name])
                for name, size in assignment.items()
            ):
                self._try(assignment, advice)
            else:
                self.warnings.append(f"the file holds only while {assumption}")

        ones = {v.name: 1 if v.asked_low <= 1 else v.example for v in variables}
        self._try(
            self._sizes.keep_sums(ones), "Capture assumes that no dynamic size is 1.", Stake.WARNING
        )

    def _is_captured(self, assignment: Assignment) -> bool:
        variables = self._sizes.variables.values()
        return self._sizes.broken_assumption(assignment) is None and all(
            assignment[v.name] == v.example
            or (v.is_asked(assignment[v.name]) and assignment[v.name] >= 2)
            for v in variables
        )

    def _try_any(self, assignments: Iterable[Assignment]) -> bool:
        return any(
            map(self._try, filter(self._is_captured, map(self._sizes.keep_sums, assignments)))
        )

    def _try(self, assignment: Assignment, advice: str = "", stake: Stake = Stake.ERROR) -> bool:
        """Adds a trial at these sizes, if PyTorch runs at them."""
        if assignment in self._tried:
            return False
        self._tried.append(assignment)
        assert self._example.leaves is not None
        generator = torch.Generator().manual_seed(self._seed)
        shapes = self._sizes.shapes_at(assignment)
        leaves = [
            _vary(x, shape, generator)
            for x, shape in zip(self._example.leaves, shapes, strict=True)
        ]
        description = ", ".join(f"{name}={size}" for name, size in assignment.items())
        try:
            self._trials.append(self._trial(description or "random inputs", leaves, advice, stake))
        except Exception as error:
            self._last_failure = f" (at {description}: {str(error).partition(chr(10))[0][:200]})"
            return False
        return True

    def _trial(
        self, description: str, leaves: list[Any], advice: str = "", stake: Stake = Stake.ERROR
    ) -> Trial:
        given = fresh(leaves)
        args, kwargs = self._example.call(given)
        with scratch_state(self._model, self._updated), reference_arithmetic():
            outputs = pytree.tree_leaves(self._model(*args, **kwargs))
            by_name = dict(zip(self._example.names, given, strict=True))
            for name in self._updated:
                state = by_name.get(name)
                outputs.append(_attribute(self._model, name) if state is None else state)
        inputs = [
            x
            for x, shape in zip(leaves, self._sizes.shapes, strict=True)
            if isinstance(x, Tensor) or shape
        ]
        results = [_as_native(output) for output in outputs if output is not None]
        return Trial(description, leaves, list(map(_as_native, inputs)), results, advice, stake)


def _attribute(model: nn.Module, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), model)


def _as_native(value: Any) -> _native.Tensor:
    if not isinstance(value, Tensor):
        value = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    return from_torch(value)


def _moved(variable: Variable, step: int) -> int:
    """`step` away from the example; to the other side if the range ends there."""
    size = variable.example + step
    fits = variable.is_asked(size) and 2 <= size <= (variable.high or size)
    return size if fits else variable.example - step


def _is_blank(leaf: Any) -> bool:
    """Whether it is a dummy such as `torch.zeros`, on which a wrong model may well be right."""
    if not isinstance(leaf, Tensor) or not leaf.is_floating_point() or leaf.numel() < 2:
        return False
    return bool((leaf == leaf.flatten()[0]).all())


def _vary(leaf: Any, shape: list[int], generator: torch.Generator) -> Any:
    """Like `leaf`, at another size and with other values that should be as valid."""
    if not isinstance(leaf, Tensor):
        return shape[0] if shape else leaf
    varied = resize(leaf.detach(), shape)
    if not leaf.is_floating_point():
        return varied
    noise = torch.rand(shape, generator=generator).to(varied)
    if _is_blank(leaf) or leaf.numel() == 0:
        return noise
    # Whole numbers are masks or indices. Others keep their sign and range, but lose their repeats.
    return varied if bool((leaf == leaf.round()).all()) else varied * (1 - noise / 4)
