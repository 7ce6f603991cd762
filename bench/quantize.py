"""Measures `quantize`: its speed within a budget, and its error beside ONNX Runtime's quantizer.

    python bench/quantize.py FOLDER [--only NAME ...] [--plot FILE.svg]

Models and quantized files stay in FOLDER, and are made again only if they are removed. Errors are
relative L2, on inputs that no quantizer saw. Latency is the CPU time of one sample on one
thread.
"""

from __future__ import annotations

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pretrained
from measure import describe_machine, geometric_mean, interleaved_seconds, markdown_table
from onnxruntime import quantization as peer
from pretrained import Arrays

import onnxsmith

ZOO = ("resnet18", "vit_small", "bert")
ZOO_BUDGET = 0.03
BUDGETS = {"ResNet-50": (0.02, 0.04, 0.1), "ViT-Base": (0.03, 0.1), "MiniLM": (0.02, 0.04, 0.1)}
SAMPLES = 24
PRODUCTS = ["MatMul", "Gemm"]
SEVEN_BITS = {"per_channel": True, "reduce_range": True}
UNSIGNED = SEVEN_BITS | {"activation_type": peer.QuantType.QUInt8}
PERCENTILE = {"calibrate_method": peer.CalibrationMethod.Percentile}
# Without `reduce_range`, its products saturate on x86 processors that lack VNNI.
PEERS: dict[str, dict[str, Any]] = {
    "dynamic, defaults": {},
    "dynamic, 7 bits per channel, products": SEVEN_BITS | {"op_types_to_quantize": PRODUCTS},
    "static, defaults": {},
    "static, 7 bits per channel": UNSIGNED,
    "static, 7 bits per channel, percentile": UNSIGNED | PERCENTILE,
    "static, 7 bits per channel, products": UNSIGNED | {"op_types_to_quantize": PRODUCTS},
}


@dataclass(frozen=True)
class Point:
    label: str
    ours: bool
    error: float
    seconds: float


def one_by_one(arrays: Arrays) -> Iterator[Arrays]:
    for i in range(len(next(iter(arrays.values())))):
        yield {name: array[i : i + 1] for name, array in arrays.items()}


class Reader(peer.CalibrationDataReader):
    def __init__(self, arrays: Arrays) -> None:
        self.samples = one_by_one(arrays)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        make(path)
    return path


def ours(folder: Path, budget: float) -> Path:
    source, samples = folder / "float.onnx", folder / "calibration.npz"
    return kept(
        folder / f"onnxsmith {budget}.onnx",
        lambda path: onnxsmith.quantize(source, path, samples, max_error=budget, threads=1),
    )


def run_peer(folder: Path, label: str, path: Path) -> None:
    source = kept(
        folder / "preprocessed.onnx", partial(peer.quant_pre_process, folder / "float.onnx")
    )
    if label.startswith("dynamic"):
        peer.quantize_dynamic(source, path, **PEERS[label])
    else:
        reader = Reader(dict(np.load(folder / "calibration.npz")))
        peer.quantize_static(source, path, reader, **PEERS[label])


def measure(folder: Path, files: dict[str, Path], seconds: float) -> list[Point]:
    """The float model comes first."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    files = {"float": folder / "float.onnx"} | files
    sessions = {label: onnxruntime.InferenceSession(path, options) for label, path in files.items()}
    samples = list(one_by_one(dict(np.load(folder / "test.npz"))))

    def results(label: str, path: Path) -> np.ndarray:
        saved = path.with_suffix(".npy")
        if not saved.exists() or saved.stat().st_mtime < path.stat().st_mtime:
            np.save(saved, [sessions[label].run(None, sample)[0] for sample in samples])
        return np.load(saved)

    outputs = {label: results(label, path) for label, path in files.items()}
    calls = {label: partial(session.run, None, samples[0]) for label, session in sessions.items()}
    times = interleaved_seconds(calls, seconds, clock=time.thread_time)
    scale = np.linalg.norm(outputs["float"])
    return [
        Point(
            label,
            label.startswith("onnxsmith"),
            float(np.linalg.norm(outputs[label] - outputs["float"]) / scale),
            times[label],
        )
        for label in files
    ]


def prepare_zoo(name: str, path: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "models"))
    import zoo

    case = zoo.build(name)
    onnxsmith.export(
        case.module, case.inputs, path, input_names=case.input_names, dynamic_axes=case.dynamic_axes
    )
    for seed, file in enumerate(("calibration.npz", "test.npz")):
        random = np.random.default_rng(seed)
        arrays = {}
        for input_name, example in zip(case.input_names, case.inputs, strict=True):
            shape = (SAMPLES // 2, *example.shape[1:])
            if example.is_floating_point():
                arrays[input_name] = random.standard_normal(shape, np.float32)
            elif example.max() > 1:
                arrays[input_name] = random.integers(1, example.max(), shape)
            else:
                arrays[input_name] = np.resize(example.numpy(), shape)
        np.savez(path.with_name(file), **arrays)


def zoo_table(root: Path, names: list[str], seconds: float) -> str:
    rows, gains = [], []
    for name in names:
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        kept(folder / "float.onnx", partial(prepare_zoo, name))
        before, after = measure(folder, {"onnxsmith": ours(folder, ZOO_BUDGET)}, seconds)
        gains.append(before.seconds / after.seconds)
        times = [f"{point.seconds * 1e3:.1f}" for point in (before, after)]
        rows.append([name, f"{after.error:.4f}", *times, f"{gains[-1]:.2f}x"])
    rows.append(["geometric mean", "", "", "", f"{geometric_mean(gains):.2f}x"])
    return markdown_table([f"Budget {ZOO_BUDGET}", "Error", "Float, ms", "Int8, ms", "Speed"], rows)


def compare(root: Path, name: str, seconds: float) -> list[Point]:
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    kept(folder / "float.onnx", lambda _: pretrained.prepare(name, folder, SAMPLES))
    files = {f"onnxsmith, budget {budget}": ours(folder, budget) for budget in BUDGETS[name]}
    is_convolutional = name.startswith("ResNet")
    for label in PEERS:
        # Its histograms keep every activation, and nearly all of a ResNet is convolutions.
        if not label.endswith("products" if is_convolutional else "percentile"):
            files[label] = kept(folder / f"{label}.onnx", partial(run_peer, folder, label))
    return measure(folder, files, seconds)


def comparison_table(results: dict[str, list[Point]]) -> str:
    rows = []
    for name, points in results.items():
        for point in points:
            in_time = [x.error for x in points if x.ours and x.seconds <= point.seconds]
            rival = f"{min(in_time):.3f}" if in_time else "none as fast"
            is_peer = not point.ours and point.label != "float"
            rows.append(
                [
                    name if point is points[0] else "",
                    f"ONNX Runtime {point.label}" if is_peer else point.label,
                    f"{point.seconds * 1e3:.1f}",
                    f"{point.error:.3f}",
                    rival if is_peer else "",
                ]
            )
    return markdown_table(["Model", "File", "ms", "Error", "Ours, no slower"], rows, labels=2)


def plot(results: dict[str, list[Point]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "onnxsmith"}
    figure = Figure(figsize=(4 * len(results), 4.4), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
    markers = dict(zip(PEERS, "^vsDPX", strict=True))
    legend = {}
    for panel, (name, (original, *points)) in zip(panels, results.items(), strict=True):
        mine = [(x.seconds * 1e3, x.error) for x in points if x.ours and x.error > 1e-4]
        (legend["onnxsmith"],) = panel.plot(*zip(*mine, strict=True), "o-", color="C0")
        legend["float"] = panel.axvline(original.seconds * 1e3, color="gray", linestyle=":")
        for x in points:
            if not x.ours:
                (legend[f"ONNX Runtime {x.label}"],) = panel.plot(
                    x.seconds * 1e3, x.error, markers[x.label], color="C1"
                )
        panel.set(title=name, xlabel="Latency, ms", yscale="log", xlim=(0, None))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Relative L2 error")
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*ZOO, *BUDGETS], default=[*ZOO, *BUDGETS])
    parser.add_argument("--plot", type=Path, help="by default FOLDER/quantize.svg")
    parser.add_argument("--seconds", type=float, default=10, help="of timing, for each model")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"{describe_machine()}, ONNX Runtime {onnxruntime.__version__}\n")
    if names := [name for name in ZOO if name in arguments.only]:
        print(zoo_table(arguments.folder, names, arguments.seconds), end="\n\n", flush=True)
    names = [name for name in BUDGETS if name in arguments.only]
    if results := {name: compare(arguments.folder, name, arguments.seconds) for name in names}:
        print(comparison_table(results))
        plot(results, arguments.plot or arguments.folder / "quantize.svg")


if __name__ == "__main__":
    main()
