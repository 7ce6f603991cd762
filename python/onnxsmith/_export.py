"""`onnxsmith.export`."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from . import _native
from ._custom import CustomForm, native_forms
from ._errors import Error, UnsupportedError
from ._options import (
    check_options,
    optional,
    optional_count,
    read_result,
    to_names,
    to_path,
)
from ._result import Result

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]

_ATEN_FALLBACK = "OperatorExportTypes.ONNX_ATEN_FALLBACK"
# Arguments of torch.onnx.export that do not change what the file computes.
_WITHOUT_EFFECT = {
    "artifacts_dir",
    "autograd_inlining",
    "custom_opsets",
    "do_constant_folding",
    "dump_exported_program",
    "export_modules_as_functions",
    "fallback",
    "profile",
    "verbose",
}
# Those that do, with the values that ask for what we write.
_ONLY_AS_DEFAULT = {
    "custom_translation_table": ("None", "{}"),
    "export_params": ("True",),
    "operator_export_type": ("None", "OperatorExportTypes.ONNX", _ATEN_FALLBACK),
}


def export(
    model: Any,
    args: Any = None,
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_shapes: Any = None,
    dynamic_axes: DynamicAxes | None = None,
    target: str | os.PathLike[str] = "onnx",
    optimize: bool = True,
    verify: bool = True,
    fp16: bool = False,
    external_data: bool | None = None,
    keep_initializers_as_inputs: bool | None = False,
    dynamo: bool = True,
    training: Any = False,
    custom_operators: Mapping[Any, CustomForm] | None = None,
    aten_fallback: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    require_verified: bool = False,
    provider: str = "cpu",
    seed: int = 0,
    custom_libraries: Iterable[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    report: str | os.PathLike[str] | bool | None = None,
    quiet: bool = False,
    **torch_onnx_options: Any,
) -> Result:
    """Writes a PyTorch model as an ONNX file, and checks the file against it.

    The model is exported in eval mode. It, its mode and its inputs are left as they were.

    Args:
        model: A `torch.nn.Module`, a `ScriptModule`, an `ExportedProgram` or a `.pt2` path.
        args: Example inputs. A program brings its own.
        f: Where to write: a path, or a binary file.
        kwargs: Example inputs that are passed by keyword.
        input_names: Names for the first tensors among the inputs, with nested ones flattened.
        output_names: The same for the outputs.
        opset_version: 18 by default.
        dynamic_shapes: As for `torch.export.export`. A string may stand for a `Dim`.
        dynamic_axes: By input name, the axes whose sizes may vary: `{"x": {0: "batch"}}`.
        target: The runtime to write for, or the path of a table of what yours takes.
        optimize: Whether to simplify the graph.
        verify: Whether to compare ONNX Runtime's results with PyTorch's.
        fp16: Compute in float16 where that is safe. Inputs and outputs keep their types.
        external_data: Whether weights go to `<f>.data`. By default only above 2 GB.
        keep_initializers_as_inputs: Whether callers may override the weights.
        dynamo: Capture with `torch.export`, and trace only if that fails. False traces at once.
        training: True exports Dropout and BatchNorm in their training form. It may be a
            `torch.onnx.TrainingMode`.
        custom_operators: By operator, a function `form(g, **arguments)` that writes its nodes.
        aten_fallback: Whether an `aten` operator without a lowering may become an ATen node.
        rtol: The difference that passes, as a share of an output's largest magnitude.
        atol: An absolute difference that passes on top of that.
        require_verified: Raise, and write nothing, where no comparison can be made.
        provider: ONNX Runtime's execution provider for the comparison.
        seed: For the inputs that verification derives from the example.
        custom_libraries: Shared libraries with custom operators for ONNX Runtime.
        report: Where to write a page of HTML with the findings and the graph.
            True puts it beside the model.
        quiet: Show no progress bar, and leave warnings in the result alone.
        torch_onnx_options: The other arguments of `torch.onnx.export`.

    Raises:
        CaptureError: `torch.export` failed, or the model fixes an axis that should be dynamic.
        UnsupportedError: An operator has no exact form.
        MismatchError: The results differ. The file is left as `<name>.mismatch.onnx`.
        Error: Any other bad input.
    """
    start = time.perf_counter()
    _check_choices(torch_onnx_options)
    if args is not None and f is None and isinstance(args, str | os.PathLike):
        args, f = None, args
    if f is None:
        raise Error("there is no output: pass its path as the third argument")
    options = {
        "opset": optional_count(opset_version, "opset_version"),
        "target": os.fspath(target),
        "fp16": bool(fp16),
        "report": _report_path(report, f),
        "optimize": bool(optimize),
        "verify": bool(verify),
        "external_data": optional(bool, external_data),
        "keep_initializers_as_inputs": bool(keep_initializers_as_inputs),
        "input_names": to_names(input_names),
        "output_names": to_names(output_names),
        "output_axes": {},
        "custom_operators": native_forms(custom_operators),
        "aten_fallback": bool(aten_fallback)
        or str(torch_onnx_options.get("operator_export_type")) == _ATEN_FALLBACK,
        "check": check_options(
            seed=seed,
            provider=provider,
            rtol=rtol,
            atol=atol,
            require_verified=require_verified,
            custom_libraries=custom_libraries,
        ),
    }

    if not isinstance(f, str | os.PathLike):
        if external_data or not hasattr(f, "write"):
            raise Error("the output must be a path or, without external data, a binary file")
        options["external_data"] = False

    _native.enable_progress(not quiet)
    with _as_path(f) as path:
        _native.validate_export(path, options)
        notes: list[str] = []
        if not isinstance(model, str | os.PathLike):
            live = _import_live_exporter()
            mode = _mode(training)
            request = live.Request(model, args, kwargs, dynamic_shapes, dynamic_axes, dynamo, mode)
            text, notes = live.export_live(request, path, options)
        elif dynamic_axes or dynamic_shapes or args is not None or kwargs:
            raise Error("a .pt2 file has its own inputs and dynamic axes: leave these out")
        else:
            text = _native.export_file(to_path(model), path, options)

    fields = read_result(text, f, quiet=True)
    fields |= {"warnings": notes + fields["warnings"], "seconds": time.perf_counter() - start}
    for warning in [] if quiet else fields["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return Result(**fields)


@contextlib.contextmanager
def _as_path(output: str | os.PathLike[str] | IO[bytes]) -> Iterator[bytes]:
    """A path to write to. An open file gets the content afterwards."""
    if isinstance(output, str | os.PathLike):
        yield to_path(output)
        return
    path = Path(tempfile.mkdtemp(prefix="onnxsmith-"), "model.onnx")
    try:
        yield to_path(path)
        with path.open("rb") as written:
            shutil.copyfileobj(written, output)
    finally:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It may hold a mismatch, for study.
            path.parent.rmdir()


def _report_path(report: str | os.PathLike[str] | bool | None, output: object) -> bytes | None:
    if report is not True:
        return to_path(report) if report else None
    if not isinstance(output, str | os.PathLike):
        raise Error("the output is no path, so the report needs one: report='report.html'")
    return to_path(Path(output).with_suffix(".html"))


def _import_live_exporter() -> Any:
    try:
        from ._torch import export as live
    except ModuleNotFoundError as error:
        raise Error(f"exporting a model needs PyTorch ({error}): pip install torch") from None
    return live


def _mode(training: Any) -> bool | None:
    """None keeps the model's."""
    name = getattr(training, "name", None)
    return {"EVAL": False, "TRAINING": True, "PRESERVE": None}[name] if name else bool(training)


def _check_choices(torch_onnx_options: Mapping[str, Any]) -> None:
    for name, value in torch_onnx_options.items():
        if name in _WITHOUT_EFFECT:
            continue
        if name not in _ONLY_AS_DEFAULT:
            raise TypeError(f"export() got an unexpected keyword argument {name!r}")
        if str(value) not in _ONLY_AS_DEFAULT[name]:
            raise UnsupportedError(f"{name}={value} is not supported: leave it out")
