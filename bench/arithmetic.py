"""What the rules that do less arithmetic gain in ONNX Runtime.

    python bench/arithmetic.py FOLDER [MODEL ...] [--batch N] [--threads N] [--seconds S]

Each model is exported by onnxsmith and by both modes of torch.onnx.export, into FOLDER, where files
that exist are kept. One torch.onnx.export file is also optimized with and without the rules.
All files of a model run in turns on the same inputs.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from export import EXPORTERS, export
from measure import clock_for, describe_machine, geometric_mean, interleaved_seconds, markdown_table

import onnxsmith

sys.path += [
    str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("models", "python")
]

from random_graphs.arithmetic import RULES

TIMM_MODELS = ("deit_tiny_patch16_224", "repvgg_a0")


def build(name: str) -> Any:
    import zoo

    zoo.CASES.setdefault(name, partial(zoo._timm, name))
    return zoo.build(name)


def make_files(name: str, folder: Path) -> dict[str, Path]:
    """By exporter, without those that fail."""
    files = {exporter: folder / f"{name}.{exporter}.onnx" for exporter in EXPORTERS}
    inputs = folder / f"{name}.npz"
    if not inputs.exists():
        case = build(name)
        for exporter, path in files.items():
            try:
                export(exporter, case.module, case, path, opset=18)
            except Exception as error:  # each exporter has its own kinds
                print(f"{exporter} failed on {name}: {str(error)[:200]}", file=sys.stderr)
        arrays = (x.numpy() for x in case.inputs)
        np.savez(inputs, **dict(zip(case.input_names, arrays, strict=True)))
    return {exporter: path for exporter, path in files.items() if path.exists()}


def latencies(
    files: dict[str, Path], inputs: Path, arguments: argparse.Namespace
) -> dict[str, float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    feeds = {
        name: np.resize(x, (arguments.batch, *x.shape[1:])) for name, x in np.load(inputs).items()
    }
    calls = {
        key: partial(onnxruntime.InferenceSession(path, options).run, None, feeds)
        for key, path in files.items()
    }
    return interleaved_seconds(calls, arguments.seconds, clock=clock_for(arguments.threads))


def measure(name: str, arguments: argparse.Namespace) -> tuple[dict[str, float], int]:
    """Seconds by file, and how often the rules applied to the peer's."""
    folder = arguments.folder
    files = make_files(name, folder)
    source = files.get("dynamo") or files["script"]
    files |= {"with": folder / "with.onnx", "without": folder / "without.onnx"}
    result = onnxsmith.optimize(source, files["with"], verify=False, quiet=True)
    onnxsmith.optimize(source, files["without"], verify=False, quiet=True, skip=RULES)
    seconds = latencies(files, folder / f"{name}.npz", arguments)
    return seconds, sum(result.rules.get(rule, 0) for rule in RULES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="of the zoo or timm; by default two and the zoo")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="of timing, for each model")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    if not arguments.models:
        import zoo

        arguments.models = [*TIMM_MODELS, *zoo.CASES]

    rows, ratios = [], []
    for name in arguments.models:
        seconds, applied = measure(name, arguments)
        peer = min(seconds[key] for key in ("dynamo", "script") if key in seconds)
        ratios.append((peer / seconds["onnxsmith"], seconds["without"] / seconds["with"]))
        times = (f"{1000 * figure:.1f}" for figure in (peer, seconds["onnxsmith"]))
        rows.append([name, *times, f"{ratios[-1][0]:.2f}", str(applied), f"{ratios[-1][1]:.2f}"])
        print(rows[-1], file=sys.stderr, flush=True)
    first, second = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    rows.append(["Geometric mean", "", "", first, "", second])
    print(f"Batch {arguments.batch}, {arguments.threads} thread(s), on {describe_machine()}.\n")
    header = ["Model", "Best peer, ms", "Ours, ms", "Peer / ours", "Rewrites", "Without / with"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
