"""`python -m onnxsmith.compat.onnxsim`, with onnxsim's flags."""

from __future__ import annotations

import argparse
import pathlib
import sys
import tempfile
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ... import _native
from ..._errors import Error
from ..._inspect import InspectResult, inspect
from ...graph import load
from ._check import FILLS
from ._passes import PASSES
from ._simplify import readable, simplify

_CHECK_FAILED = 1
_REFUSED = 2

_SWITCHES = {
    "--skip-fuse-bn": "keep BatchNormalization out of the layer before it",
    "--skip-constant-folding": "leave operations on constants in the graph",
    "--skip-shape-inference": "write no shapes for inner tensors",
    "--mutable-initializer": "keep initializers that are inputs as such",
    "--initializers-as-non-constants": "keep every initializer as it is",
    "--inline-functions": "replace calls of the model's functions by their bodies",
    "--save-as-external-data": "write weights to OUTPUT.data even below 2 GB",
    "--enable-onnxruntime-optimization": "run ONNX Runtime's basic optimizations first",
    "--dynamic-input-shape": "not needed: dynamic axes always stay",
    "--enable-fuse-bn": "no effect: it is the default",
    "--include-subgraph": "no effect: subgraphs are always simplified",
    "--skip-schema-import": "no effect: unknown operators always pass through",
}


class _ListPasses(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print("\n".join(PASSES))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with status 1 after a failed check, and 2 for bad input."""
    arguments = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"warning: {message}", file=sys.stderr
        )
        try:
            with tempfile.TemporaryDirectory(prefix="onnxsmith-") as folder:
                passed = _run(arguments, pathlib.Path(folder))
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(_REFUSED)
    if not passed:
        sys.exit(_CHECK_FAILED)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m onnxsmith.compat.onnxsim", description="Simplify an ONNX model."
    )
    add = parser.add_argument
    add("input_model")
    add("output_model")
    add("check_n", nargs="?", type=int, default=0, help="how many times to compare the models")
    add(
        "--skip-optimization",
        "--skip-optimizer",
        nargs="*",
        metavar="PASS",
        help="leave these passes out; with none, only fold constants",
    )
    add(
        "--overwrite-input-shape",
        "--input-shape",
        nargs="+",
        metavar="NAME:N,N",
        help="give inputs these shapes",
    )
    add("--test-input-shape", nargs="+", metavar="NAME:N,N", help="shapes for the check alone")
    add("--input-data-path", nargs="+", metavar="NAME:FILE.npy", help="inputs for the check")
    add("--input-fill", choices=FILLS, default="random", help="what the check feeds otherwise")
    add("--check-rtol", type=float, default=1e-4)
    add("--check-atol", type=float, default=1e-5)
    add("--custom-lib", metavar="FILE.so", help="custom operators for ONNX Runtime")
    add("--unused-output", nargs="+", metavar="NAME", help="outputs to drop")
    add(
        "--no-large-tensor",
        nargs="?",
        const="1KB",
        default="1.5GB",
        metavar="SIZE",
        help="the largest result of ConstantOfShape, Expand or Tile to fold (alone: 1KB)",
    )
    add("--target-opset", type=_opset, metavar="N", help="the opset to convert to, or 'latest'")
    for flag, text in _SWITCHES.items():
        add(flag, action="store_true", help=text)
    add("--list-default-optimizers", nargs=0, action=_ListPasses, help="list the passes and exit")
    add("-v", "--version", action="version", version=f"onnxsmith {_native.version()}")
    return parser


def _opset(text: str) -> int | str:
    return text if text == "latest" else int(text)


def _run(arguments: argparse.Namespace, folder: pathlib.Path) -> bool:
    before = inspect(arguments.input_model, quiet=True)
    names = [port.name for port in before.inputs]
    source = arguments.input_model
    if arguments.enable_onnxruntime_optimization:
        source = _optimize_in_runtime(source, folder / "runtime.onnx", arguments.custom_lib)
    print("Simplifying...", flush=True)
    model, passed = simplify(
        source,
        check_n=arguments.check_n,
        perform_optimization=arguments.skip_optimization != [],
        skip_fuse_bn=arguments.skip_fuse_bn,
        overwrite_input_shapes=_read_shapes(arguments.overwrite_input_shape, names),
        test_input_shapes=_read_shapes(arguments.test_input_shape, names),
        skipped_optimizers=" ".join(arguments.skip_optimization or ()).replace(",", " ").split(),
        skip_constant_folding=arguments.skip_constant_folding,
        skip_shape_inference=arguments.skip_shape_inference,
        input_data=_read_data(arguments.input_data_path, names),
        dynamic_input_shape=arguments.dynamic_input_shape,
        custom_lib=arguments.custom_lib,
        unused_output=arguments.unused_output,
        tensor_size_threshold=arguments.no_large_tensor,
        mutable_initializer=arguments.mutable_initializer,
        initializers_as_constants=not arguments.initializers_as_non_constants,
        inline_functions=arguments.inline_functions,
        target_opset_version=arguments.target_opset,
        check_rtol=arguments.check_rtol,
        check_atol=arguments.check_atol,
        input_fill=arguments.input_fill,
    )
    result = load(readable(model, folder / "result.onnx"), mmap=True)
    result.save(
        arguments.output_model, external_data=arguments.save_as_external_data or None, check=False
    )
    print(
        "Finish! Here is the difference:"
        if passed
        else "Check failed. The model is written all the same:"
    )
    _print_counts(before, inspect(arguments.output_model, quiet=True))
    return passed


def _read_shapes(words: Sequence[str] | None, names: Sequence[str]) -> dict[str | None, Any]:
    """The shell has split "x: 1, 3" at its spaces."""
    shapes = _native.parse_shapes(" ".join(words or ()), names)
    return {
        name or None: [-1 if size is None else size for size in sizes] for name, sizes in shapes
    }


def _read_data(words: Sequence[str] | None, names: Sequence[str]) -> dict[Any, Any]:
    data = {}
    for word in words or ():
        # Both the name and the path may hold colons.
        known = max((name for name in names if word.startswith(f"{name}:")), key=len, default=None)
        name, _, path = (known, "", word[len(known) + 1 :]) if known else word.rpartition(":")
        try:
            data[name or None] = np.load(path.strip())
        except (OSError, ValueError, EOFError) as error:
            raise Error(f"cannot read {path!r} as an .npy file: {error}") from None
    return data


def _optimize_in_runtime(path: str, output: pathlib.Path, library: str | None) -> pathlib.Path:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{output.name}.data"
    )
    try:
        if library is not None:
            options.register_custom_ops_library(library)
        onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its classes share no other base.
        raise Error(f"ONNX Runtime cannot optimize {path!r}: {error}") from None
    return output


def _print_counts(before: InspectResult, after: InspectResult) -> None:
    rows: list[tuple[str, object, object]] = [("", "original", "simplified")]
    for name in sorted(before.operators | after.operators):
        label = name if name.isprintable() else ascii(name)
        rows.append((label, before.operators.get(name, 0), after.operators.get(name, 0)))
    rows += [
        ("nodes", before.nodes, after.nodes),
        ("bytes", f"{before.bytes:,}", f"{after.bytes:,}"),
    ]
    width = max(len(row[0]) for row in rows)
    for label, was, now in rows:
        print(f"{label:<{width}}  {was:>14}  {now:>14}")
