"""Writes a detector's file, and its simplified sibling."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from ..._errors import Error, MismatchError
from ..._export import DynamicAxes, export
from ..._optimize import optimize
from ...graph import load
from ._optimizer import CustomOpSymbolicRegistry, OnnxOptimizer, check_exists


def export_onnx(
    output_dir: str | os.PathLike[str],
    model: Any,
    input_names: Sequence[str],
    input_tensors: Any,
    output_names: Sequence[str],
    dynamic_axes: DynamicAxes | None,
    backbone_only: bool = False,
    verbose: bool = True,
    opset_version: int = 17,
    variant_name: str | None = None,
    *,
    notes: object = None,
) -> str:
    """Exports a model, checks the file against it, and gives the file's path.

    Args:
        output_dir: The folder to write to. It is made if need be.
        model: Its `export()`, if it has one, first switches it to its form for export.
        input_names: Names for the inputs.
        input_tensors: An example input, or a sequence of them.
        output_names: Names for the outputs.
        dynamic_axes: By name, the axes whose sizes may vary, or None.
        backbone_only: Whether `model` is a backbone. It only changes the file's name.
        verbose: Whether to print a line about the result.
        opset_version: The opset to write.
        variant_name: The file's name, in place of "inference_model" or "backbone_model".
        notes: Stored as the metadata "rfdetr_notes": a string as it is, and else as JSON.
    """
    text = notes if notes is None or isinstance(notes, str) else json.dumps(notes, allow_nan=False)
    name = _file_name(variant_name, backbone_only)
    path = os.path.join(output_dir, name)  # noqa: PTH118 (the folder stays as it was spelled)
    try:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {os.fspath(output_dir)!r}: {error.strerror}") from None
    # A second call would make RF-DETR's modules lose their original `forward`.
    if callable(getattr(model, "export", None)) and not getattr(model, "_export", False):
        model.export()
    result = export(
        model,
        tuple(_listed(input_tensors)),
        path,
        input_names=input_names,
        output_names=output_names,
        dynamic_axes=dynamic_axes,
        opset_version=opset_version,
    )
    if text is not None:
        graph = load(path, mmap=True)
        graph.metadata["rfdetr_notes"] = text
        graph.save(path)
    if verbose:
        print(f"Wrote {path}: {result.nodes} nodes, {'' if result.verified else 'not '}verified")
    return path


def onnx_simplify(
    onnx_dir: str | os.PathLike[str],
    input_names: Sequence[str],
    input_tensors: Any,
    force: bool = False,
) -> str:
    """Simplifies a file into its `.sim.onnx` sibling, and gives that path.

    Args:
        onnx_dir: The file, despite the name.
        input_names: The inputs that `input_tensors` are for.
        input_tensors: An input, or a sequence of them, on which the two are compared.
        force: Whether to write a sibling anew that is newer than the file.

    Raises:
        RuntimeError: The results differ. Nothing is written then.
    """
    source = check_exists(onnx_dir)
    path = source.removesuffix(".onnx") + ".sim.onnx"
    if not force and _is_newer(Path(path), Path(source)):
        return path
    names = [input_names] if isinstance(input_names, str) else list(input_names)
    inputs = dict(zip(names, _listed(input_tensors), strict=False))
    try:
        # `optimize` does all else that `common_opt` does, and checks that too.
        if not CustomOpSymbolicRegistry._OPTIMIZER:
            optimize(source, path, inputs=inputs, freeze_initializers=True)
            return path
        optimizer = OnnxOptimizer(source, OnnxOptimizer.WARNING)
        optimizer.common_opt()
        with tempfile.TemporaryDirectory(prefix=".onnxsmith-", dir=Path(source).parent) as folder:
            optimizer.save_onnx(Path(folder, "model.onnx"))
            optimize(Path(folder, "model.onnx"), path, inputs=inputs)
    except MismatchError as error:
        raise RuntimeError(f"Failed to simplify ONNX model: {error}") from error
    return path


def _file_name(variant_name: str | None, backbone_only: bool) -> str:
    if not variant_name:
        return "backbone_model.onnx" if backbone_only else "inference_model.onnx"
    stem = PureWindowsPath(variant_name).stem  # which knows both kinds of slash
    if not stem:
        raise Error(f"the variant {variant_name!r} has no name")
    return f"{stem}-backbone.onnx" if backbone_only else f"{stem}.onnx"


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if hasattr(tensors, "shape") else list(tensors)


def _is_newer(result: Path, source: Path) -> bool:
    """By the time of the last change of any kind, which also moves when an old file is put back."""
    parts = [path for path in (source, Path(f"{source}.data")) if path.exists()]
    changed = max(stat.st_ctime_ns for path in parts for stat in (path.stat(), path.lstat()))
    return result.is_file() and result.stat().st_mtime_ns > changed
