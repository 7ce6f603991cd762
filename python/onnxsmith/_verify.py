"""Compares ONNX models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from . import _native
from ._options import (
    Arrays,
    Model,
    Path,
    check_options,
    optional,
    read_result,
    to_arrays,
    to_path,
    to_source,
)
from ._result import Result


@dataclass(frozen=True)
class VerifyResult(Result):
    difference: str | None
    """Which output differs, where, and on which inputs."""
    first_tensor: str | None
    """The first tensor of the same name in both models that differs."""
    first_node: str | None
    first_difference: str | None

    def __bool__(self) -> bool:
        """So that `assert onnxsmith.verify(a, b)` can fail."""
        return self.verified is True


def verify(
    reference: Model,
    other: Model | None = None,
    *,
    expected: Arrays | None = None,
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
) -> VerifyResult:
    """Compares a model with `other`, with `expected`, or else with itself on `provider`.

    A difference is no error: the result then has `verified=False`.

    Args:
        reference: A path, a serialized model, or an `onnx.ModelProto`.
        other: The same.
        expected: Outputs for `inputs` from elsewhere, by name or in order, or an .npz file.
        inputs: Values in the same forms. If they cover all inputs, no others are generated.
        symbolic_dims: Sizes at which to run dynamic axes.
        seed: For generated inputs.
        provider: ONNX Runtime's execution provider.
        rtol: The allowed error, as a share of an output's largest magnitude.
        atol: The allowed absolute error, on top of that.
        require_verified: Raise `MismatchError` where the result would have `verified=None`.
        custom_libraries: Shared libraries with custom operators for ONNX Runtime.
        report: Where to write a page of HTML with the findings and the graph.
        quiet: Show no progress bar, and leave warnings in the result alone.
    """
    check = check_options(
        inputs=inputs,
        symbolic_dims=symbolic_dims,
        seed=seed,
        provider=provider,
        rtol=rtol,
        atol=atol,
        require_verified=require_verified,
        custom_libraries=custom_libraries,
    )
    _native.enable_progress(not quiet)
    text = _native.verify(
        to_source(reference),
        optional(to_source, other),
        optional(to_arrays, expected),
        check,
        optional(to_path, report),
    )
    return VerifyResult(**read_result(text, reference if other is None else other, quiet))
