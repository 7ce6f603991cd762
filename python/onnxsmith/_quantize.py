"""Quantizes ONNX models within an error budget."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from . import _native
from ._errors import Error
from ._options import (
    Arrays,
    Model,
    Path,
    check_options,
    in_form_of,
    optional,
    optional_count,
    read_result,
    to_arrays,
    to_count,
    to_path,
    to_source,
)
from ._result import Result, Summary

Metric: TypeAlias = Callable[[list[Any], list[Any]], Any]


@dataclass(frozen=True)
class QuantizedLayer:
    name: str
    type: str
    error: float | None
    """With it alone quantized. None if it was not tried, or the error is not finite."""
    share: float
    """Of the layers' estimated time in float, or in the mode "weights" of their size."""
    form: str
    """One of "float", "static", "dynamic", "weights8" and "weights4"."""


@dataclass(frozen=True)
class QuantizeResult(Result):
    """`max_error` is the worst output's relative L2 error, or the metric, on held-out samples."""

    quantized: bool
    """False if nothing helps within the budget. The file is then the simplified float model."""
    budget: float
    error_bound: float
    """`max_error` and the margin for new inputs."""
    ranges: str | None
    calibration_samples: int
    held_out_samples: int
    before: Summary
    after: Summary
    latency_before_ms: float
    latency_after_ms: float
    layers: list[QuantizedLayer]
    """The worst first."""
    model: Any = field(default=None, repr=False)
    """If no path was given: a ModelProto for a ModelProto, and else bytes."""


def quantize(
    model: Model,
    path: Path | None = None,
    inputs: Arrays | Iterable[Any] | None = None,
    *,
    max_error: float = 0.02,
    metric: Metric | None = None,
    mode: str = "auto",
    bits: int = 8,
    ranges: str = "auto",
    percentile: float | None = None,
    smoothing: bool = True,
    bias_correction: bool = True,
    target: str | Path = "onnx",
    all_integer: bool = False,
    symmetric: bool = False,
    per_tensor: bool = False,
    full_range: bool = False,
    opset_version: int | None = None,
    external_data: bool | None = None,
    report: Path | None = None,
    threads: int | None = None,
    symbolic_dims: Mapping[str, int] | str | None = None,
    seed: int = 0,
    provider: str = "cpu",
    custom_libraries: Iterable[Path] | Path = (),
    require_verified: bool = False,
    quiet: bool = False,
) -> QuantizeResult:
    """Writes the fastest integer model that it finds within an error budget.

    The layers that cause the most error stay in float. If nothing helps, it warns and writes the
    float model.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`, which stays as it is.
        path: Where to write; it may be the model's own. Without one, see `QuantizeResult.model`.
        inputs: Arrays with samples along their first axis: an .npz file, a mapping by input, a
            list in the inputs' order, or one array. Or an iterable of such, which is read once.
            Every third sample, up to 32, is held out to measure the error.
        max_error: The relative L2 error to accept in each output, or the most that `metric` may be.
        metric: Takes the float and the quantized model's outputs on a batch, as two lists of NumPy
            arrays, and gives their error. The mean over the batches counts.
        mode: "static", "dynamic" or "weights". "auto" chooses among the first two, and leaves in
            float what would be no faster.
        bits: 8, or 4 for the mode "weights".
        ranges: Of static activations: "min-max", "percentile" or "least-error". "auto" tries each.
        percentile: For those ranges; 99.999 by default.
        smoothing: Move the outliers of activations into the weights.
        bias_correction: Take the mean error of rounded weights out of the biases.
        target: As for `optimize`. It may imply the next three.
        all_integer: Round every tensor, and keep no layer in float.
        symmetric: Activations as int8 with a zero point of 0.
        per_tensor: One scale for all of a layer's weights.
        full_range: Use all weight levels, which overflows on x86 processors without VNNI.
        opset_version: By default the model's own, or the lowest that will do.
        external_data: Whether weights go to `<path>.data`. By default only above 2 GB.
        report: Where to write a page with the ranking, the size and the latency.
        threads: For ONNX Runtime.
        symbolic_dims: Sizes for generated inputs, which "dynamic" and "weights" can make do with.
        seed: For the choice of held-out samples.
        provider: ONNX Runtime's execution provider, for calibration and measurement.
        custom_libraries: Shared libraries with custom operators for ONNX Runtime.
        require_verified: Raise, and write nothing, unless real samples are held out.
        quiet: Show no progress bar, and leave warnings in the result alone.

    Raises:
        MismatchError: No file of the kind that was asked for stays within the budget.
        Error: The model, the samples or an argument is bad.
    """
    if metric is not None and not callable(metric):
        raise Error(f"metric must be a function of expected and actual outputs, not {metric!r:.80}")
    options = {
        "max_error": _to_number(max_error, "max_error"),
        "mode": str(mode),
        "bits": to_count(bits, "bits", 31),
        "ranges": str(ranges),
        "percentile": None if percentile is None else _to_number(percentile, "percentile"),
        "smooth": bool(smoothing),
        "correct_bias": bool(bias_correction),
        "target": os.fspath(target) if isinstance(target, os.PathLike) else str(target),
        "all_integer": bool(all_integer),
        "symmetric": bool(symmetric),
        "per_tensor": bool(per_tensor),
        "full_range": bool(full_range),
        "opset": optional_count(opset_version, "opset_version"),
        "external_data": optional(bool, external_data),
        "report": optional(to_path, report),
        "threads": optional_count(threads, "threads"),
        "check": check_options(
            symbolic_dims=symbolic_dims,
            seed=seed,
            provider=provider,
            require_verified=require_verified,
            custom_libraries=custom_libraries,
        ),
    }
    _native.enable_progress(not quiet)
    text, serialized = _native.quantize(
        to_source(model),
        optional(to_path, path),
        options,
        optional(_reader, inputs),
        optional(_on_arrays, metric),
    )

    fields = read_result(text, path, quiet)
    for key in ("before", "after"):
        fields[key] = Summary(**fields[key])
    fields["layers"] = [QuantizedLayer(**layer) for layer in fields["layers"]]
    if path is None:
        fields["model"] = in_form_of(model, serialized)
    return QuantizeResult(**fields)


def _to_number(value: Any, label: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Error(f"{label} must be one number, not {value!r:.80}") from None


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def _reader(inputs: Any) -> Callable[[], dict[str, Any] | None]:
    """Gives one set of arrays with each call, and None at the end."""
    is_one_set = (
        isinstance(inputs, str | os.PathLike | Mapping)
        or _is_array(inputs)
        or (isinstance(inputs, list | tuple) and all(map(_is_array, inputs)))
    )
    if not is_one_set and not isinstance(inputs, Iterable):
        raise Error(f"inputs must be arrays or an iterable of them, not {type(inputs).__name__}")
    sets = map(to_arrays, [inputs] if is_one_set else inputs)
    return lambda: next(sets, None)


def _on_arrays(metric: Metric) -> Callable[[Any, Any], float]:
    import numpy as np

    def to_array(dtype: str, dims: list[int], elements: bytes | list[str]) -> Any:
        if isinstance(elements, list):
            return np.array(elements, object).reshape(dims)
        if dtype == "bfloat16":
            return (np.frombuffer(elements, "u2").astype("u4") << 16).view("f4").reshape(dims)
        return np.frombuffer(elements, dtype).reshape(dims).copy()

    def call(expected: Any, actual: Any) -> float:
        score = metric([to_array(*x) for x in expected], [to_array(*x) for x in actual])
        return _to_number(score, "what the metric gives")

    return call
