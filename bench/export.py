"""Compares onnxsmith.export with both modes of torch.onnx.export on the zoo.

    python bench/export.py [MODEL ...] [--opset N]

Each exporter gets a process of its own, and is first run on a tiny model, so that no figure holds
the cost of its imports. Nothing verifies, unless a table says so. "From a program" starts
at one captured ExportedProgram and ends when the file is closed.
"""

from __future__ import annotations

import argparse
import gc
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import (
    ProcessError,
    describe_machine,
    geometric_mean,
    markdown_table,
    resident_bytes,
    restart_peak,
    run_process,
)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "models"))

EXPORTERS = ("onnxsmith", "dynamo", "script")
Figures = dict[str, float]


def export(exporter: str, model: Any, case: Any, path: Path, opset: int, **ours: bool) -> None:
    import torch

    import onnxsmith

    options: dict[str, Any] = {"input_names": case.input_names, "opset_version": opset}
    if exporter == "script":
        options["dynamic_axes"] = case.dynamic_axes
    elif isinstance(model, torch.nn.Module):
        options["dynamic_shapes"] = tuple(case.dynamic_axes[name] for name in case.input_names)
    if exporter == "onnxsmith":
        onnxsmith.export(model, case.inputs, path, quiet=True, **options | {"verify": False} | ours)
    else:
        options |= {"dynamo": exporter == "dynamo", "external_data": False, "verbose": False}
        torch.onnx.export(model, case.inputs, path, **options)


def timed(work: Callable[[], object]) -> tuple[float, int]:
    """The seconds that it takes, and by how much it raises the resident memory at its peak."""
    gc.collect()
    restart_peak()
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    work()
    return time.perf_counter() - start, resident_bytes("VmHWM") - before


def measure_here(exporter: str, name: str, opset: int, folder: Path) -> Figures:
    import onnx
    import torch
    import zoo

    warnings.simplefilter("ignore")
    x = torch.randn(2, 4)
    tiny = zoo.Case(torch.nn.Linear(4, 4).eval(), (x,), (x,), ["x"], {"x": {0: "batch"}})
    export(exporter, tiny.module, tiny, folder / "tiny.onnx", opset)

    case, path = zoo.build(name), folder / "model.onnx"
    figures: Figures = {}
    figures["whole"], figures["peak"] = timed(
        lambda: export(exporter, case.module, case, path, opset)
    )
    figures["bytes"] = path.stat().st_size
    figures["nodes"] = len(onnx.load(path).graph.node)
    path.unlink()
    if exporter == "script":
        figures["traced"], figures["traced nodes"] = figures["whole"], figures["nodes"]
    else:
        dynamic = torch.export.Dim.DYNAMIC
        shapes = tuple(dict.fromkeys(case.dynamic_axes[n], dynamic) for n in case.input_names)
        program = torch.export.export(case.module, case.inputs, dynamic_shapes=shapes)
        figures["program"], _ = timed(lambda: export(exporter, program, case, path, opset))
        path.unlink()
    if exporter == "onnxsmith":
        figures["traced"], _ = timed(
            lambda: export(exporter, case.module, case, path, opset, dynamo=False)
        )
        figures["traced nodes"] = len(onnx.load(path).graph.node)
        figures["verified"], _ = timed(
            lambda: export(exporter, case.module, case, path, opset, verify=True)
        )
    return figures


def measure(exporter: str, name: str, opset: int) -> Figures:
    """Empty if the exporter fails."""
    try:
        command = [sys.executable, __file__, name, "--opset", str(opset), "--child", exporter]
        return json.loads(run_process(command).stdout.splitlines()[-1])
    except ProcessError as error:
        print(f"{exporter} failed on {name}: {str(error)[:200]}", file=sys.stderr)
        return {}


def table(results: dict[str, dict[str, Figures]], key: str, unit: float, digits: int) -> str:
    """One figure for each exporter that has it, and how many times ours each peer's is."""
    present = [e for e in EXPORTERS if any(key in row[e] for row in results.values())]
    peers = [exporter for exporter in present if exporter != "onnxsmith"]
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    rows = []
    for name, row in results.items():
        cells = [f"{row[e][key] / unit:.{digits}f}" if key in row[e] else "fails" for e in present]
        for peer in peers:
            both = key in row[peer] and key in row["onnxsmith"]
            ratios[peer] += [row[peer][key] / max(row["onnxsmith"][key], 1e-9)] if both else []
            cells.append(f"{ratios[peer][-1]:.2f}" if both else "")
        rows.append([name, *cells])
    means = [f"**{geometric_mean(ratios[peer]) or 0:.2f}**" for peer in peers]
    rows += [["geometric mean", *[""] * len(present), *means]] if peers else []
    return markdown_table(["model", *present, *(f"{peer} / ours" for peer in peers)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help="all of the zoo by default")
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--child", choices=EXPORTERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure_here(
                arguments.child, *arguments.models, arguments.opset, Path(folder)
            )
        print(f"\n{json.dumps(figures)}")
        return

    import zoo

    results = {}
    for name in arguments.models or zoo.CASES:
        results[name] = {
            exporter: measure(exporter, name, arguments.opset) for exporter in EXPORTERS
        }
        print(name, results[name], file=sys.stderr, flush=True)
    print(f"Opset {arguments.opset}, on {describe_machine()}.")
    for title, key, unit, digits in (
        ("From a program to the file, seconds", "program", 1, 3),
        ("From the module to the file, seconds", "whole", 1, 2),
        ("The same with verification, seconds", "verified", 1, 2),
        ("From the module to the file by tracing, seconds", "traced", 1, 2),
        ("Nodes, by tracing", "traced nodes", 1, 0),
        ("Peak memory beyond the model's own, MB", "peak", 1e6, 0),
        ("Nodes", "nodes", 1, 0),
        ("File size, MB", "bytes", 1e6, 1),
    ):
        print(f"\n### {title}\n\n{table(results, key, unit, digits)}")


if __name__ == "__main__":
    main()
