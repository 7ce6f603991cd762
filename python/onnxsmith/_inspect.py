"""Shows what is in an ONNX model."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._options import (
    Model,
    Path,
    Shapes,
    check_options,
    optional,
    optional_count,
    read_result,
    spell_shapes,
    to_path,
    to_source,
)
from ._result import Result


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output."""

    name: str
    type: str
    """Such as "float32[batch, 3]"."""
    dtype: str | None
    """None unless it is a tensor."""
    shape: list[int | str | None] | None
    """A dynamic axis is a name or a formula, such as "2*batch", or else None."""
    has_default: bool
    """An input that an initializer fills unless it is fed."""


@dataclass(frozen=True)
class ModuleCost:
    """With all the modules inside it. A weight counts where it is first read."""

    name: str
    depth: int
    nodes: int
    parameters: int
    bytes: int
    multiply_adds: int


@dataclass(frozen=True)
class Misfit:
    """What a target would not take."""

    node: str | None
    """None if it concerns the whole model."""
    reason: str


@dataclass(frozen=True)
class Difference:
    """A side is None where that model lacks the item."""

    kind: str
    """One of input, output, file, opset, metadata, total, operator and module."""
    name: str
    first: str | None
    second: str | None


@dataclass(frozen=True)
class Overview:
    path: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    ir_version: int
    opsets: dict[str, int]
    """By domain; ONNX's own is "ai.onnx"."""
    producer: str
    graph_name: str
    domain: str
    model_version: int
    doc_string: str
    metadata: dict[str, str]
    nodes: int
    operators: dict[str, int]
    parameters: int
    weight_bytes: int
    bytes: int
    """Of the model's files."""
    multiply_adds: int
    """At `sizes`."""
    multiply_adds_formula: str | None
    sizes: dict[str, int]
    modules: list[ModuleCost]
    """Each one before those inside it, in the order of the graph."""
    misfits: list[Misfit] | None
    """None without a target."""


@dataclass(frozen=True)
class InspectResult(Overview, Result):
    other: Overview | None
    differences: list[Difference]
    """Of `other` from this model. The values of weights are not compared."""


def inspect(
    model: Model,
    other: Model | None = None,
    *,
    symbolic_dims: Mapping[str, int] | str | None = None,
    shape: Shapes | None = None,
    depth: int | None = None,
    target: Path | None = None,
    report: Path | None = None,
    quiet: bool = False,
) -> InspectResult:
    """Describes a model without reading its weights or running it.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`.
        other: A second model, to list the differences from.
        symbolic_dims: Sizes at which to count multiply-adds. Other dynamic axes get typical ones.
        shape: Sizes to fix first, as `optimize` takes them.
        depth: How many levels of modules to list. By default all.
        target: A runtime, or the path of a table: `misfits` lists what it would not take.
        report: Where to write a page of HTML with the findings and the graph.
        quiet: Leave warnings in the result alone.
    """
    options = {
        "shapes": spell_shapes(shape),
        "symbolic_dims": check_options(symbolic_dims=symbolic_dims)["symbolic_dims"],
        "depth": optional_count(depth, "depth"),
        "target": optional(to_path, target),
        "report": optional(to_path, report),
    }
    second = optional(to_source, other)
    fields = read_result(_native.inspect_model(to_source(model), second, options), model, quiet)
    fields |= _read_overview(fields, model)
    if other is not None:
        fields["other"] = Overview(**_read_overview(fields["other"], other))
    fields["differences"] = [Difference(**item) for item in fields["differences"]]
    return InspectResult(**fields)


def _read_overview(fields: dict[str, Any], model: Model) -> dict[str, Any]:
    misfits = fields["misfits"]
    return {field.name: fields[field.name] for field in dataclasses.fields(Overview)} | {
        "path": os.fsdecode(model) if isinstance(model, str | os.PathLike) else "",
        "inputs": [TensorInfo(**item) for item in fields["inputs"]],
        "outputs": [TensorInfo(**item) for item in fields["outputs"]],
        "modules": [ModuleCost(**item) for item in fields["modules"]],
        "misfits": None if misfits is None else [Misfit(**item) for item in misfits],
    }
