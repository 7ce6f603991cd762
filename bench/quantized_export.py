"""Exports quantized models, and times each file beside the float file and PyTorch's own int8.

    python bench/quantized_export.py [NAME ...]

Everything runs on one thread, at batch 1. ONNX Runtime has its default optimizations.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from measure import describe_machine, interleaved_seconds, markdown_table

import onnxsmith

sys.path.append(str(Path(__file__).parents[1] / "tests" / "models"))
import quantized_zoo

HEADER = (
    "Model",
    "Verified",
    "Size, of float",
    "int8 file, ms",
    "Float file, ms",
    "PyTorch int8, ms",
    "Float / int8 file",
    "PyTorch / int8 file",
)


def runner(path: Path, inputs: tuple[torch.Tensor, ...]) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feeds = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)


def measure(name: str, folder: Path, budget: float) -> list[str]:
    floats, quantized, inputs = quantized_zoo.build(name)
    float_file, int8_file = folder / "float.onnx", folder / "int8.onnx"
    onnxsmith.export(floats, inputs, float_file, verify=False, quiet=True)
    result = onnxsmith.export(quantized, inputs, int8_file, quiet=True)
    print(name, f"in {result.seconds:.1f} s", *result.warnings, sep="\n  ", file=sys.stderr)
    calls = {
        "int8": runner(int8_file, inputs),
        "float": runner(float_file, inputs),
        "pytorch": lambda: quantized(*inputs),
    }
    with torch.inference_mode():
        seconds = interleaved_seconds(calls, budget)
    return [
        name,
        "yes" if result.verified else "no",
        f"{int8_file.stat().st_size / float_file.stat().st_size:.1%}",
        *(f"{1000 * seconds[key]:.1f}" for key in calls),
        *(f"{seconds[key] / seconds['int8']:.2f}" for key in ("float", "pytorch")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(quantized_zoo.NAMES))
    parser.add_argument("--seconds", type=float, default=3, help="to time each model for")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(quantized_zoo.NAMES):
        parser.error(f"there is no model {min(unknown)}")

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # PyTorch's notices that its quantization is deprecated
    with tempfile.TemporaryDirectory() as folder:
        names = arguments.names or quantized_zoo.NAMES
        rows = [measure(name, Path(folder), arguments.seconds) for name in names]
    versions = ", ".join(f"{package} {version(package)}" for package in ("torch", "onnxruntime"))
    print(f"{describe_machine()}; {versions}\n\n{markdown_table(HEADER, rows, labels=2)}")


if __name__ == "__main__":
    main()
