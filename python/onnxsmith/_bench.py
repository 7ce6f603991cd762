"""`onnxsmith.bench`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from . import _native
from ._native import session as native
from ._options import (
    Arrays,
    Model,
    Path,
    check_options,
    optional,
    optional_count,
    read_result,
    to_path,
    to_source,
)
from ._result import Result


@dataclass(frozen=True)
class Timing:
    path: str
    mean_ms: float
    median_ms: float
    p90_ms: float
    p99_ms: float
    min_ms: float
    max_ms: float
    throughput: float
    """Runs a second."""
    load_seconds: float
    peak_memory_bytes: int
    """What loading and running added to the resident memory, at most."""


@dataclass(frozen=True)
class ProfileRow:
    """A part of one run."""

    name: str
    milliseconds: float
    share: float
    calls: float


@dataclass(frozen=True)
class BenchResult(Timing, Result):
    inputs: dict[str, list[int]]
    """Their shapes."""
    iterations: int
    warmup: int
    against: Timing | None
    ratio: float | None
    """The median, over the rounds, of this model's time by the other's."""
    ratio_low: float | None
    ratio_high: float | None
    """The quartiles of the same."""
    operators: list[ProfileRow] | None = dataclasses.field(repr=False)
    modules: list[ProfileRow] | None = dataclasses.field(repr=False)
    """Slowest first; each module without its children."""
    trace: str | None


def bench(
    model: Model,
    iterations: int | None = None,
    *,
    warmup: int | None = None,
    threads: int | None = None,
    against: Model | None = None,
    override_initializers: bool = False,
    profile: bool = False,
    trace: Path | None = None,
    debug: bool = False,
    report: Path | None = None,
    inputs: Arrays | None = None,
    symbolic_dims: Mapping[str, int] | str | None = None,
    seed: int = 0,
    provider: str = "cpu",
    custom_libraries: Iterable[Path] | Path = (),
    quiet: bool = False,
) -> BenchResult:
    """Times a model in ONNX Runtime.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`.
        iterations: How many runs to time. By default 1,000, or what fits in 5 seconds.
        warmup: Runs before those; 3 by default.
        threads: How many work on one operator. By default, one for each core.
        against: Another model. The two take turns on the same inputs.
        override_initializers: Also feed the initializers that are inputs.
        profile: Find the time by operator and by module, and write `<model>.trace.json`.
        trace: Profile, and write the Chrome trace here.
        debug: Wait for a debugger before loading the model.
        report: Where to write a page of HTML with the figures and the profile.
        inputs: Values by name or in order, or an .npz file. The rest are generated.
        symbolic_dims: Sizes for dynamic axes; 1 by default.
        seed: For generated inputs.
        provider: ONNX Runtime's execution provider.
        custom_libraries: Shared libraries that register custom operators.
        quiet: Show no progress bar, and leave warnings in the result alone.
    """
    options = {
        "iterations": optional_count(iterations, "iterations"),
        "warmup": optional_count(warmup, "warmup"),
        "threads": optional_count(threads, "threads"),
        "override_initializers": bool(override_initializers),
        "profile": bool(profile),
        "trace": optional(to_path, trace),
        "debug": bool(debug),
        "report": optional(to_path, report),
        "check": check_options(
            inputs=inputs,
            symbolic_dims=symbolic_dims,
            seed=seed,
            provider=provider,
            custom_libraries=custom_libraries,
        ),
    }
    _native.enable_progress(not quiet)
    text = native.bench(to_source(model), optional(to_source, against), options)
    fields = read_result(text, model, quiet)
    if other := fields["against"]:
        fields["against"] = Timing(**other | {"path": other["path"] or ""})
    for key in ("operators", "modules"):
        fields[key] = fields[key] and [ProfileRow(**row) for row in fields[key]]
    return BenchResult(**fields)
