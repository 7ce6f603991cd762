"""Compares the torch.compile backend with eager PyTorch, Inductor and plain ONNX Runtime.

    python bench/compile.py [MODEL ...] [--threads N] [--no-inductor]

Each first call is that of a new process, with an empty Inductor cache. For steady latency, all four
take turns in one process. Plain ONNX Runtime runs the file that the backend keeps.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import (
    describe_machine,
    geometric_mean,
    interleaved_seconds,
    markdown_table,
    run_process,
)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "models"))

DEFAULT_MODELS = ("resnet18", "bert")
Figures = dict[str, float]


def cpu_seconds() -> float:
    """Of this process and the compilers that it has run. Other load on the machine adds little."""
    return sum(os.times()[:4])


def measure(
    name: str, first: str, steady: bool, threads: int, budget: float, folder: Path
) -> Figures:
    """The first call of the backend `first`, and then, if `steady`, each latency."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "cache")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)
    import torch
    import zoo

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    case = zoo.build(name)
    start, start_cpu = time.perf_counter(), cpu_seconds()
    compiled = torch.compile(case.module, backend=first)
    compiled(*case.inputs)
    figures = {
        f"first {first}": time.perf_counter() - start,
        f"cpu {first}": cpu_seconds() - start_cpu,
    }
    if not steady:
        return figures

    import onnxruntime

    path = folder / "model.onnx"
    ours = torch.compile(case.module, backend="onnxsmith", options={"filename": path})
    ours(*case.inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    feeds = {name: x.numpy() for name, x in zip(names, case.inputs, strict=True)}
    calls: dict[str, Callable[[], object]] = {
        "eager": lambda: case.module(*case.inputs),
        "onnxsmith": lambda: ours(*case.inputs),
        "onnxruntime": lambda: session.run(None, feeds),
    }
    if first == "inductor":
        calls["inductor"] = lambda: compiled(*case.inputs)
    return figures | interleaved_seconds(calls, budget, least_rounds=12)


def in_own_process(name: str, first: str, steady: bool, given: argparse.Namespace) -> Figures:
    flags = ["--first", first, "--threads", str(given.threads), "--seconds", str(given.seconds)]
    command = [sys.executable, __file__, name, *flags, *(["--steady"] if steady else [])]
    return json.loads(run_process(command).stdout.splitlines()[-1])


def row(name: str, found: Figures) -> list[str]:
    def cell(key: str, scale: float = 1, by: str | None = None, digits: int = 1) -> str:
        return (
            f"{found[key] * scale / (found[by] if by else 1):.{digits}f}" if key in found else "-"
        )

    return [
        name,
        cell("first onnxsmith"),
        cell("first inductor"),
        cell("first inductor", by="first onnxsmith"),
        cell("cpu inductor", by="cpu onnxsmith"),
        *(cell(key, 1000) for key in ("eager", "inductor", "onnxruntime", "onnxsmith")),
        cell("onnxsmith", by="onnxruntime", digits=3),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=DEFAULT_MODELS, help="names in the zoo")
    parser.add_argument("--threads", type=int, default=1, help="for every contender")
    parser.add_argument("--seconds", type=float, default=10, help="to spend on a model's latency")
    parser.add_argument("--no-inductor", action="store_true", help="it takes minutes")
    parser.add_argument("--first", help=argparse.SUPPRESS)
    parser.add_argument("--steady", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.first:
        with tempfile.TemporaryDirectory() as folder:
            settings = given.first, given.steady, given.threads, given.seconds, Path(folder)
            print(json.dumps(measure(given.models[0], *settings)))
        return

    results: dict[str, Figures] = {}
    for name in given.models:
        results[name] = in_own_process(name, "onnxsmith", given.no_inductor, given)
        if not given.no_inductor:
            results[name] |= in_own_process(name, "inductor", True, given)
        print(f"{name}: {results[name]}", file=sys.stderr)
    header = ["Model", "First call, s", "Inductor's, s", "Sooner by", "In CPU time"]
    header += ["Eager, ms", "Inductor, ms", "ONNX Runtime, ms", "Ours, ms", "Ours / ONNX Runtime"]
    print(f"{describe_machine()}; threads: {given.threads}\n")
    print(markdown_table(header, [row(name, found) for name, found in results.items()]))
    ratio = geometric_mean(found["onnxsmith"] / found["onnxruntime"] for found in results.values())
    print(f"\nOurs / ONNX Runtime, geometric mean: {ratio:.3f}")


if __name__ == "__main__":
    main()
