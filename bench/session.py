"""Compares the cost of a Session call with that of ONNX Runtime's own Python call.

    python bench/session.py

The model is one Add of 16 numbers, so nearly all of the time is the call's own.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime
import torch
from measure import describe_machine, interleaved_seconds, markdown_table, resident_bytes

import onnxsmith

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
add (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"""
CALLS_IN_A_TURN = 200
CALLS_FOR_MEMORY = 100_000

Call = Callable[[], object]


def repeated(call: Call, times: int) -> Call:
    def run() -> None:
        for _ in range(times):
            call()

    return run


def main() -> None:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = onnxsmith.Session(model, threads=1), onnxruntime.InferenceSession(model, options)
    x, t = np.ones(16, np.float32), torch.ones(16)
    cases: dict[str, tuple[Call, Call]] = {
        "NumPy, by position": (lambda: ours(x, x), lambda: theirs.run(None, {"a": x, "b": x})),
        "NumPy, `run` with names": (
            lambda: ours.run(["y"], {"a": x, "b": x}),
            lambda: theirs.run(["y"], {"a": x, "b": x}),
        ),
        "torch, in and out": (
            lambda: ours(t, t),
            lambda: torch.from_numpy(theirs.run(None, {"a": t.numpy(), "b": t.numpy()})[0]),
        ),
    }
    rows = []
    for label, pair in cases.items():
        turns = {str(i): repeated(call, CALLS_IN_A_TURN) for i, call in enumerate(pair)}
        mine, other = (s / CALLS_IN_A_TURN * 1e6 for s in interleaved_seconds(turns, 2).values())
        before = resident_bytes()
        repeated(pair[0], CALLS_FOR_MEMORY)()
        growth = (resident_bytes() - before) // 1000
        rows.append([label, f"{mine:.1f}", f"{other:.1f}", f"{mine / other:.2f}", str(growth)])
    header = ["Call", "Ours, µs", "ONNX Runtime, µs", "Ratio", "Growth over 100,000 calls, kB"]
    print(f"{describe_machine()}\n\n{markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
