"""Simplifies ONNX models."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._options import (
    Arrays,
    Model,
    Path,
    Shapes,
    check_options,
    in_form_of,
    optional,
    optional_count,
    read_result,
    spell_shapes,
    to_path,
    to_source,
)
from ._result import Result, Summary
from .graph._rules import RuleFunction


@dataclass(frozen=True)
class Omission:
    """A rule that was not applied: at one node, or else anywhere."""

    rule: str | None
    """None for all rules that change rounding."""
    node: str | None
    reason: str


@dataclass(frozen=True)
class RuleInfo:
    """A built-in rule, as `list_rules` gives it."""

    name: str
    exactness: str
    summary: str


@dataclass(frozen=True)
class OptimizeResult(Result):
    before: Summary
    after: Summary
    rules: dict[str, int]
    """How often each rule was applied."""
    undone: list[Omission]
    """Rewrites that changed the result."""
    refusals: list[Omission]
    """With `explain`, the near matches."""
    model: Any = field(default=None, repr=False)
    """If no path was given: a ModelProto for a ModelProto, and else bytes."""


def optimize(
    model: Model,
    path: Path | None = None,
    *,
    opset_version: int | None = None,
    target: str | os.PathLike[str] = "onnx",
    fp16: bool = False,
    verify: bool = True,
    shape: Shapes | None = None,
    freeze_initializers: bool = False,
    skip: Iterable[str] | str = (),
    rules: Iterable[RuleFunction] = (),
    fold_limit: int | None = None,
    value_info: bool | None = None,
    explain: bool = False,
    external_data: bool | None = None,
    inputs: Arrays | None = None,
    symbolic_dims: Mapping[str, int] | str | None = None,
    seed: int = 0,
    provider: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
    require_verified: bool = False,
    custom_libraries: Iterable[Path] | Path = (),
    report: Path | None = None,
    quiet: bool = False,
) -> OptimizeResult:
    """Simplifies a model, verifies the result, and then writes it.

    A rewrite that changes the result is undone, with a warning.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`, which stays as it is.
        path: Where to write; it may be the model's own. Without one, see `OptimizeResult.model`.
        opset_version: The opset to convert to. By default the model keeps its own.
        target: The runtime to write for, or the path of a table of what yours takes.
        fp16: Compute in float16 where that is safe. Inputs and outputs keep their types.
        verify: Whether to run both models and compare them.
        shape: Sizes for dynamic axes, by input or by axis: `{"x": (1, 3, 224, 224), "length": 8}`.
            None leaves an axis as it is, and a string renames it.
        freeze_initializers: Treat initializers that are also inputs as constants.
        skip: Rules to leave out; `list_rules` gives their names.
        rules: Rules of your own, which are verified like the others.
        fold_limit: Fold ConstantOfShape, Expand and Tile whose result has at most so many bytes.
            By default they are folded only where the file does not grow much.
        value_info: Whether to write the types of inner tensors. By default, as the source does.
        explain: Fill `OptimizeResult.refusals`.
        external_data: Whether weights go to `<path>.data`. By default only above 2 GB.
        inputs: Values for some or all inputs, by name or in order, or an .npz file. Generated
            inputs are compared too.
        symbolic_dims: Sizes at which to run dynamic axes. They stay dynamic.
        seed: For generated inputs.
        provider: ONNX Runtime's execution provider for the comparison.
        rtol: The allowed error, as a share of an output's largest magnitude.
        atol: The allowed absolute error, on top of that.
        require_verified: Raise, and write nothing, where the result cannot be verified.
        custom_libraries: Shared libraries with custom operators for ONNX Runtime.
        report: Where to write a page of HTML with the findings and the graph.
        quiet: Show no progress bar, and leave warnings in the result alone.

    Raises:
        MismatchError: Verification was required and is not possible, or no result passes it.
        Error: The model or an argument is bad.
    """
    options = {
        "opset": optional_count(opset_version, "opset_version"),
        "target": os.fspath(target),
        "fp16": bool(fp16),
        "report": optional(to_path, report),
        "rules": list(rules),
        "verify": bool(verify),
        "freeze_initializers": bool(freeze_initializers),
        "shapes": spell_shapes(shape),
        "skip": skip.replace(",", " ").split() if isinstance(skip, str) else list(map(str, skip)),
        "fold_limit": optional_count(fold_limit, "fold_limit", 63),
        "value_info": optional(bool, value_info),
        "explain": bool(explain),
        "external_data": optional(bool, external_data),
        "check": check_options(
            inputs=inputs,
            symbolic_dims=symbolic_dims,
            seed=seed,
            provider=provider,
            rtol=rtol,
            atol=atol,
            require_verified=require_verified,
            custom_libraries=custom_libraries,
        ),
    }
    _native.enable_progress(not quiet)
    text, serialized = _native.optimize(to_source(model), optional(to_path, path), options)

    fields = read_result(text, path, quiet)
    for key in ("before", "after"):
        fields[key] = Summary(**fields[key])
    for key in ("undone", "refusals"):
        fields[key] = [Omission(**item) for item in fields[key]]
    if path is None:
        fields["model"] = in_form_of(model, serialized)
    return OptimizeResult(**fields)


def list_rules() -> list[RuleInfo]:
    """Every rule of `optimize`, in the order in which they are tried."""
    return [RuleInfo(**rule) for rule in json.loads(_native.list_rules())["rules"]]
