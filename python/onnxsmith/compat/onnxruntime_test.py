"""A drop-in for `onnxruntime.tools.onnxruntime_test`: times a model on random inputs.

python -m onnxsmith.compat.onnxruntime_test model.onnx [num_iters]
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from .._session import Session, available_providers

__all__ = ["generate_feeds", "main", "run_model"]

SymbolicDims = Mapping[str, int | str]

_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_INTEGERS = {
    f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_INTEGER_LIMIT = 1000


def generate_feeds(sess: Any, symbolic_dims: SymbolicDims | None = None) -> dict[str, Any]:
    """A random array for each input of an `onnxruntime.InferenceSession` or of a `Session`.

    An axis has its size in `symbolic_dims`, or else 1. For a type that has no random values, it
    says so and exits with status -1.
    """
    return _random_feeds(sess.get_inputs(), symbolic_dims or {}, "input")


def run_model(
    model_path: str | os.PathLike[str],
    num_iters: int = 1,
    debug: bool | None = None,
    profile: bool | None = None,
    symbolic_dims: SymbolicDims | None = None,
    feeds: Mapping[str, Any] | None = None,
    override_initializers: bool = True,
) -> tuple[int, dict[str, Any], list[Any] | Literal[False]]:
    """Runs a model on all available providers, and prints its mean latency.

    Returns:
        0, what was fed, and the outputs of the last run, or False if there was none.
    """
    if debug:
        print(f"Pausing execution ready for debugger to attach to pid: {os.getpid()}")
        print("Press key to continue.", flush=True)
        sys.stdin.read(1)
    prefix = Path(model_path).name if profile else None
    session = Session(model_path, available_providers(), profile=prefix)
    fed = dict(feeds or generate_feeds(session, symbolic_dims))
    if override_initializers:
        open_ports = (port for port in session.initializers if port.name not in fed)
        fed |= _random_feeds(open_ports, symbolic_dims or {}, "initializer")

    outputs: list[Any] | Literal[False] = False
    start = time.perf_counter()
    for _ in range(num_iters):
        outputs = session.run(None, fed)
    seconds = time.perf_counter() - start

    print(f"model: {session.graph_name}")
    print(f"version: {session.model_version}")
    print(f"iterations: {num_iters}")
    if num_iters > 0:
        print(f"avg latency: {seconds * 1000 / num_iters} ms")
    if profile:
        print(f"trace file written to: {session.end_profile()}")
    return 0, fed, outputs


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m onnxsmith.compat.onnxruntime_test",
        description="Time a model in ONNX Runtime on random inputs.",
    )
    parser.add_argument("model_path", help="the model")
    parser.add_argument("num_iters", nargs="?", type=int, default=1000, help="default: 1000")
    parser.add_argument("--debug", action="store_true", help="wait for a debugger first")
    parser.add_argument("--profile", action="store_true", help="write a Chrome trace")
    parser.add_argument(
        "--symbolic_dims",
        "--symbolic-dims",
        metavar="NAME=N,...",
        help="sizes for dynamic axes (default: 1)",
    )
    given = parser.parse_intermixed_args(argv)
    try:
        sizes = _native.parse_symbolic_dims(given.symbolic_dims) if given.symbolic_dims else None
        status, _, _ = run_model(
            given.model_path, given.num_iters, given.debug, given.profile, sizes
        )
    except Error as error:
        parser.exit(2, f"error: {error}\n")
    sys.exit(status)


def _random_feeds(ports: Iterable[Any], sizes: SymbolicDims, role: str) -> dict[str, Any]:
    feeds = {}
    for port in ports:
        shape = [
            int(sizes.get(axis, 1)) if isinstance(axis, str) else axis or 1
            for axis in port.shape or ()
        ]
        if (array := _random_array(port.type, shape)) is None:
            print(f"unsupported {role} type {port.type} for {role} {port.name}")
            sys.exit(-1)
        feeds[port.name] = array
    return feeds


def _random_array(onnx_type: str, shape: list[int]) -> NDArray[Any] | None:
    """From NumPy's global generator, so that `np.random.seed` decides it."""
    unit = np.asarray(np.random.random_sample(shape))
    if dtype := _FLOATS.get(onnx_type):
        # Rounding must not reach 1.
        below_one = np.nextafter(np.ones((), dtype), np.zeros((), dtype))
        return np.asarray(np.minimum(unit.astype(dtype), below_one))
    if dtype := _INTEGERS.get(onnx_type):
        return np.asarray(unit * min(_INTEGER_LIMIT, np.iinfo(dtype).max + 1)).astype(dtype)
    if onnx_type == "tensor(bool)":
        return np.asarray(unit < 0.5)
    if onnx_type == "tensor(string)":
        return np.asarray(unit * _INTEGER_LIMIT).astype(int).astype(str).astype(object)
    return None


if __name__ == "__main__":
    main()
