"""Changes the inputs, outputs, shapes and metadata of an ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._errors import Error
from ._inspect import TensorInfo
from ._options import (
    Arrays,
    Model,
    Path,
    Shapes,
    check_options,
    in_form_of,
    optional,
    read_result,
    spell_shapes,
    to_path,
    to_source,
)
from ._result import Result

Names = Iterable[str] | str
Numbers = Sequence[float] | float | str


@dataclass(frozen=True)
class EditResult(Result):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    changes: list[str]
    """What was done, a sentence each."""
    model: Any = field(default=None, repr=False)
    """If no path was given: a ModelProto for a ModelProto, and else bytes."""


def edit(
    model: Model,
    path: Path | None = None,
    *,
    keep_outputs: Names | None = None,
    add_outputs: Names = (),
    remove_outputs: Names = (),
    cut_inputs: Names = (),
    shape: Shapes | None = None,
    nhwc: bool = False,
    uint8: bool = False,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    scale: float | str | None = None,
    image_inputs: Names = (),
    int32: bool = False,
    rename: Mapping[str, str] | str | None = None,
    metadata: Mapping[str, object] | None = None,
    remove_metadata: Names = (),
    verify: bool = True,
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
) -> EditResult:
    """Edits a model in the order of the arguments, verifies the result, and then writes it.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`, which stays as it is.
        path: Where to write; it may be the model's own. Without one, see `EditResult.model`.
        keep_outputs: The only outputs, in this order. Inner tensors may be among them.
        add_outputs: Inner tensors to give as well.
        remove_outputs: Outputs to drop.
        cut_inputs: Inner tensors that become inputs.
        shape: By input or by axis: `{"x": ("batch", 3, 224, 224), "length": 8}`. A number fixes an
            axis, a name or -1 frees it, and None leaves it as it is.
        nhwc: Take images with their channels last.
        uint8: Take images as bytes.
        mean: The model reads `(scale * image - mean) / std`. One number, or one for each channel.
        std: The same.
        scale: By default 1/255 with `uint8`, unless `mean` or `std` exceed 1; else 1.
        image_inputs: Which inputs are images. By default, the float inputs of rank 4.
        int32: Take and give int32 in place of int64.
        rename: New names for tensors and dynamic axes, by their old ones.
        metadata: Entries to set. Values are written as text, and None removes an entry.
        remove_metadata: Keys to remove.
        verify: Whether to compare the result with the matching part of the original.
        external_data: Whether weights go to `<path>.data`. By default only above 2 GB.
        inputs: Values for some or all inputs of the original, by name or in order, or an .npz file.
        symbolic_dims: Sizes at which to run dynamic axes.
        seed: For generated inputs.
        provider: ONNX Runtime's execution provider for the comparison.
        rtol: The allowed error, as a share of an output's largest magnitude.
        atol: The allowed absolute error, on top of that.
        require_verified: Raise, and write nothing, where the result cannot be verified.
        custom_libraries: Shared libraries with custom operators for ONNX Runtime.
        report: Where to write a page of HTML with the findings and the graph.
        quiet: Show no progress bar, and leave warnings in the result alone.

    Raises:
        MismatchError: The result differs, or verification was required and is not possible.
        UnsupportedError: The graph cannot take the shape that was asked for.
        Error: The model or an argument is bad.
    """
    kept = [] if keep_outputs is None else _names(keep_outputs, "keep_outputs")
    if keep_outputs is not None and not kept:
        raise Error("keep_outputs is empty, but a model needs an output")
    entries: list[tuple[str, str | None]]
    entries = [(key, None) for key in _names(remove_metadata, "remove_metadata")]
    entries += [
        (key, None if value is None else str(value))
        for key, value in _pairs(metadata, "metadata", "{'author': 'me'}")
    ]
    options = {
        "keep_outputs": kept,
        "add_outputs": _names(add_outputs, "add_outputs"),
        "remove_outputs": _names(remove_outputs, "remove_outputs"),
        "cut_inputs": _names(cut_inputs, "cut_inputs"),
        "shapes": spell_shapes(shape),
        "nhwc": bool(nhwc),
        "uint8": bool(uint8),
        "mean": _numbers(mean, "mean"),
        "std": _numbers(std, "deviation"),
        "scale": None if scale is None else _native.parse_scale(str(scale)),
        "image_inputs": _names(image_inputs, "image_inputs"),
        "int32": bool(int32),
        "renames": _renames(rename),
        "metadata": entries,
        "verify": bool(verify),
        "external_data": optional(bool, external_data),
        "report": optional(to_path, report),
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
    text, serialized = _native.edit_model(to_source(model), optional(to_path, path), options)

    fields = read_result(text, path, quiet)
    for key in ("inputs", "outputs"):
        fields[key] = [TensorInfo(**item) for item in fields[key]]
    if path is None:
        fields["model"] = in_form_of(model, serialized)
    return EditResult(**fields)


def _names(names: Any, label: str) -> list[str]:
    if names is None:
        return []
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise Error(f"{label} takes names, not {names!r:.80}")
    return listed


def _pairs(mapping: Any, label: str, example: str) -> list[tuple[str, Any]]:
    if mapping is None:
        return []
    if not isinstance(mapping, Mapping):
        raise Error(f"{label} must be a mapping such as {example}, not {mapping!r:.80}")
    return list(zip(_names(mapping, label), mapping.values(), strict=True))


def _renames(rename: Mapping[str, str] | str | None) -> list[tuple[str, str]]:
    if isinstance(rename, str):
        return _native.parse_renames(rename)
    pairs = _pairs(rename, "rename", "{'old': 'new'}")
    _names([new for _, new in pairs], "rename")
    return pairs


def _numbers(numbers: Any, label: str) -> list[float]:
    """Also from arrays and tensors of any shape."""
    if numbers is None:
        return []
    listed = numbers.tolist() if hasattr(numbers, "tolist") else numbers
    if isinstance(listed, Iterable) and not isinstance(listed, str):
        listed = ",".join(map(str, listed))
    return _native.parse_numbers(str(listed), label)
