"""Compares `onnxsmith optimize` with onnxsim, onnxslim and the onnxscript optimizer.

    python bench/optimize.py FOLDER [NAME ...]

FOLDER holds the corpus, and gets what it lacks. Each tool runs as a whole process, with its
checking off. A result is right if, on the corpus's inputs, every output is within 1e-3 of the
original's largest value. Where ONNX Runtime's own optimizations move the original further than
that, a difference proves nothing, and the result is "unclear". Latency is that of ONNX Runtime
with its default optimizations.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import corpus
import numpy as np
import onnx
import onnxruntime
from measure import (
    ProcessError,
    Usage,
    describe_machine,
    geometric_mean,
    interleaved_seconds,
    markdown_table,
    run_process,
)
from peers import PEERS

OURS = "onnxsmith"
TOLERANCE = 1e-3


@dataclass
class Result:
    usage: Usage
    nodes: int
    size: int
    right: str = "NO"
    latency: float | None = None


@dataclass
class Comparison:
    name: str
    original_nodes: int
    results: dict[str, Result]
    failures: dict[str, str]
    verified: str = "-"
    verified_seconds: float | None = None


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)


def count_nodes(path: Path) -> int:
    """As they are in the file: Constant nodes, subgraphs and function bodies count."""
    model = onnx.load(path, load_external_data=False)
    in_functions = sum(len(function.node) for function in model.functions)
    return in_functions + sum(1 for _ in all_nodes(model.graph))


def open_session(path: Path, optimize: bool, threads: int) -> onnxruntime.InferenceSession:
    model = onnx.load(path)
    for node in all_nodes(model.graph):
        # With a seed, two files of one model draw the same numbers.
        if node.op_type.startswith("Random") and all(a.name != "seed" for a in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A session that waits for its turn must not take a core from the one that runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def matches(actual: Sequence[Any], expected: Sequence[Any]) -> bool:
    def close(a: Any, e: Any) -> bool:
        scale = np.abs(e[np.isfinite(e)]).max(initial=0)
        return a.shape == e.shape and np.allclose(a, e, 0, TOLERANCE * scale, equal_nan=True)

    return len(actual) == len(expected) and all(map(close, actual, expected))


def our_command(arguments: argparse.Namespace, source: Path, target: Path) -> list[str | Path]:
    return [arguments.command, "optimize", source, target, "--json"]


def fastest_run(command: Sequence[str | Path], target: Path, repeats: int) -> Usage:
    def once() -> Usage:
        target.unlink(missing_ok=True)
        return run_process(command)

    return min((once() for _ in range(repeats)), key=lambda usage: usage.seconds)


def compare(source: Path, scratch: Path, arguments: argparse.Namespace) -> Comparison:
    feeds = dict(np.load(source.with_suffix(".npz")))
    expected = open_session(source, False, arguments.threads).run(None, feeds)
    is_stable = matches(open_session(source, True, arguments.threads).run(None, feeds), expected)
    comparison = Comparison(source.stem, count_nodes(source), {}, {})
    calls: dict[str, Callable[[], object]] = {}
    target = scratch / "optimized.onnx"
    for tool in [OURS, *arguments.peers]:
        command = [sys.executable, Path(__file__).with_name("peers.py"), tool, source, target]
        if tool == OURS:
            command = [*our_command(arguments, source, target), "--no-verify"]
        try:
            usage = fastest_run(command, target, arguments.repeats)
            result = Result(usage, count_nodes(target), target.stat().st_size)
            comparison.results[tool] = result
            actual = open_session(target, False, arguments.threads).run(None, feeds)
            if matches(actual, expected):
                result.right = "yes"
            elif not is_stable:
                result.right = "unclear"
            if arguments.latency_seconds > 0:
                session = open_session(target, True, arguments.threads)
                calls[tool] = partial(session.run, None, feeds)
        except Exception as error:  # a tool that fails, or whose file does not run, is a result
            comparison.failures[tool] = str(error).strip().splitlines()[0]

    command = [*our_command(arguments, source, target), "--inputs", source.with_suffix(".npz")]
    try:
        usage = fastest_run(command, target, 1)
        comparison.verified = "yes" if json.loads(usage.stdout)["verified"] else "no"
        comparison.verified_seconds = usage.seconds
    except ProcessError as error:
        comparison.failures[f"{OURS} with verification"] = str(error)

    if calls:
        for tool, seconds in interleaved_seconds(calls, arguments.latency_seconds).items():
            comparison.results[tool].latency = seconds
    return comparison


def show(value: float | None, pattern: str, unit: float = 1) -> str:
    return "-" if value is None else pattern.format(value / unit)


def detail_table(comparisons: Sequence[Comparison]) -> str:
    header = ["File", "Tool", "Seconds", "Peak MB", "Nodes", "File MB", "Right", "Latency ms"]
    rows = [
        [
            comparison.name,
            tool,
            f"{result.usage.seconds:.3f}",
            f"{result.usage.peak_bytes / 1e6:.0f}",
            str(result.nodes),
            f"{result.size / 1e6:.1f}",
            result.right,
            show(result.latency, "{:.2f}", 1e-3),
        ]
        for comparison in comparisons
        for tool, result in comparison.results.items()
    ]
    return markdown_table(header, rows, labels=2)


MEASURES: dict[str, Callable[[Result], float | None]] = {
    "Time": lambda result: result.usage.seconds,
    "Memory": lambda result: result.usage.peak_bytes,
    "Nodes": lambda result: result.nodes,
    "Size": lambda result: result.size,
    "Latency": lambda result: result.latency,
}


def advantage(comparison: Comparison, measure: str, peers: Sequence[str]) -> float | None:
    """The best figure among the peers, divided by ours."""
    figures = {tool: MEASURES[measure](result) for tool, result in comparison.results.items()}
    theirs = [figure for tool, figure in figures.items() if tool in peers and figure]
    ours = figures.get(OURS)
    return min(theirs) / ours if theirs and ours else None


def mean_advantages(comparisons: Sequence[Comparison], peers: Sequence[str]) -> list[str]:
    def mean(measure: str) -> float | None:
        return geometric_mean(filter(None, (advantage(c, measure, peers) for c in comparisons)))

    return [show(mean(measure), "{:.2f}x") for measure in MEASURES]


def summary_table(comparisons: Sequence[Comparison], peers: Sequence[str]) -> str:
    header = ["File", "Nodes before", "After", *MEASURES, "Verified", "Seconds, verified"]
    rows = [
        [
            comparison.name,
            str(comparison.original_nodes),
            str(comparison.results[OURS].nodes) if OURS in comparison.results else "-",
            *(show(advantage(comparison, measure, peers), "{:.2f}x") for measure in MEASURES),
            comparison.verified,
            show(comparison.verified_seconds, "{:.2f}"),
        ]
        for comparison in comparisons
    ]
    seconds = geometric_mean(filter(None, (c.verified_seconds for c in comparisons)))
    means = mean_advantages(comparisons, peers)
    rows.append(["Geometric mean", "", "", *means, "", show(seconds, "{:.2f}")])
    for peer in peers:
        rows.append([f"against {peer}", "", "", *mean_advantages(comparisons, [peer]), "", ""])
    return markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="such as piper, bert or bert.script; default: all")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--command", default=OURS, help="the onnxsmith program to measure")
    parser.add_argument("--repeats", type=int, default=1, help="runs a tool; the fastest counts")
    parser.add_argument("--latency-seconds", type=float, default=5, help="a file; 0 for none")
    parser.add_argument("--threads", type=int, default=0, help="of ONNX Runtime; 0 for its choice")
    arguments = parser.parse_args()

    sources = corpus.build(arguments.folder, arguments.names)
    if not sources:
        parser.error("no file of the corpus has such a name")
    comparisons = []
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        for source in sources:
            print(f"measuring {source.stem}", file=sys.stderr, flush=True)
            comparisons.append(compare(source, Path(scratch), arguments))

    packages = ", ".join(f"{name} {version(name)}" for name in ["onnxruntime", *arguments.peers])
    print(f"{describe_machine()}; {packages}\n\n{detail_table(comparisons)}\n")
    print(f"The best peer's figure divided by that of {OURS}; above 1, {OURS} is ahead.\n")
    print(summary_table(comparisons, arguments.peers) + "\n")
    for comparison in comparisons:
        for tool, message in comparison.failures.items():
            print(f"- {comparison.name}: {tool} failed: {message}")


if __name__ == "__main__":
    main()
