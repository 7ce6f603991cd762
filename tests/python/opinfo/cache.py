"""Captures on disk. Reading them does not import PyTorch, and they are made when first needed."""

import json
import os
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

# Raise this when what `capture` writes changes.
FORMAT = 2
DTYPES = ("float32", "int64", "bool", "float16")


@dataclass
class Sample:
    summary: str
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    # How far PyTorch's own rounding moves each output: the distance to a run in a wider type.
    rounding: list[np.ndarray]


@dataclass
class Capture:
    """One program that calls an operator on several samples, in order."""

    program: Path
    samples: list[Sample]
    # Complex results are tested as pairs of reals.
    is_complex: bool


def folder() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    path = root / "onnxsmith" / f"opinfo-{FORMAT}-torch-{version('torch')}"
    path.mkdir(parents=True, exist_ok=True)
    return path


def write_whole(path: Path, write) -> None:
    partial = path.with_name(f"{os.getpid()}-{path.name}")
    write(partial)
    partial.replace(path)


@cache
def operators() -> dict[str, list[str]]:
    """Each operator's name, and the types that PyTorch computes it in on a CPU."""
    path = folder() / "operators.json"
    if not path.exists():
        from . import capture

        write_whole(path, lambda partial: partial.write_text(json.dumps(capture.operators())))
    return json.loads(path.read_text())


def load(name: str, dtype: str, limit: int) -> Capture:
    """Up to `limit` samples, or all if it is 0. Without samples, the operator is not counted."""
    program = folder() / f"{name}.{dtype}.{limit}.pt2"
    arrays = program.with_suffix(".npz")
    if not arrays.exists():
        from . import capture

        _store(capture.capture(name, dtype, limit, program), arrays)
    with np.load(arrays) as stored:
        index = json.loads(str(stored["index"]))
        samples = [
            Sample(summary, *([stored[key] for key in keys] for keys in groups))
            for summary, groups in index["samples"]
        ]
    return Capture(program, samples, index["is_complex"])


def _store(captured: Capture, path: Path) -> None:
    arrays = {}

    def keep(array):
        key = f"array{len(arrays)}"
        arrays[key] = array
        return key

    samples = [
        (s.summary, [[keep(a) for a in group] for group in (s.inputs, s.outputs, s.rounding)])
        for s in captured.samples
    ]
    index = json.dumps({"samples": samples, "is_complex": captured.is_complex})
    write_whole(path, lambda partial: np.savez(partial, index=index, **arrays))
