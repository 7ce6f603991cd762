"""Compares our `onnxruntime` target with what other tools give ONNX Runtime.

    python bench/fusion.py FOLDER [MODEL ...]
    python bench/fusion.py --kernels

The peers are both modes of `torch.onnx.export`, and onnxslim and ONNX Runtime's transformer
optimizer on each of those two files. FOLDER keeps their files. All run at ONNX Runtime's full
optimization level, and blocks are counted after that. Latency is the fastest of the runs, and
memory the peak of the first, beyond the loaded model.
With --kernels it times the forms between which the target chooses.
"""

from __future__ import annotations

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import corpus
import fusion_kernels
import numpy as np
import onnx
import onnxruntime
from measure import (
    clock_for,
    describe_machine,
    geometric_mean,
    interleaved_seconds,
    markdown_table,
    resident_bytes,
    restart_peak,
)
from optimize import matches
from peers import run_onnxslim

OURS = "onnxsmith"
TOOLS = [OURS, "dynamo", "script", "onnxslim", "optimizer"]
ATTENTION = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
# The zoo's models with attention. The transformer optimizer is told the nearest family that it
# knows, the number of heads and the width; 0 leaves them to it.
FAMILIES = {
    "bert": ("bert", 12, 768),
    "llama": ("gpt2", 9, 576),
    "gpt2": ("gpt2", 12, 768),
    "t5_encoder": ("t5", 8, 512),
    "vit_small": ("vit", 6, 384),
    "unet": ("bert", 0, 0),  # its "unet" writes operators that only a GPU runs
    "swin_tiny": ("swin", 0, 0),
    "dinov2": ("vit", 6, 384),
    "detr": ("bert", 8, 256),
    "whisper_encoder": ("bart", 6, 384),
}


@dataclass
class Result:
    tool: str
    call: Callable[[], object]
    peak_bytes: int
    blocks: int
    seconds: float = 0


def export_ours(model: str, path: Path) -> None:
    import zoo

    import onnxsmith

    case = zoo.build(model)
    names = {"input_names": case.input_names, "dynamic_axes": case.dynamic_axes}
    onnxsmith.export(
        case.module, case.inputs, path, target="onnxruntime", verify=False, quiet=True, **names
    )


def run_optimizer(model: str, source: str, target: str) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(source, *FAMILIES[model], opt_level=0).save_model_to_file(target)


def peer_files(model: str, folder: Path, modes: list[str]) -> Iterator[tuple[str, Path]]:
    writers = {"onnxslim": run_onnxslim, "optimizer": partial(run_optimizer, model)}
    for source in corpus.build(folder, [model]):
        mode = source.stem.rpartition(".")[2]
        yield mode, source
        for tool, write in writers.items() if mode in modes else ():
            path = source.with_suffix(f".{tool}")
            try:
                if not path.exists():
                    write(str(source), str(path))
                yield tool, path
            except Exception as error:  # whatever a peer raises is a result
                print(f"{tool} failed on {source.name}: {error!r}", file=sys.stderr)


def load(
    tool: str, path: Path, feeds: corpus.Feeds, scratch: Path, threads: int
) -> tuple[Result, list]:
    """Also gives the outputs of the first run."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.optimized_model_filepath = str(scratch / "loaded.onnx")
    session = onnxruntime.InferenceSession(path, options)
    blocks = sum(n.op_type in ATTENTION for n in onnx.load(scratch / "loaded.onnx").graph.node)
    # The transformer optimizer narrows integer inputs.
    narrowed = {i.name for i in session.get_inputs() if i.type == "tensor(int32)"}
    feeds = {name: x.astype(np.int32) if name in narrowed else x for name, x in feeds.items()}

    ctypes.CDLL(None).malloc_trim(0)
    restart_peak()
    before = resident_bytes()
    outputs = session.run(None, feeds)
    peak = resident_bytes("VmHWM") - before
    return Result(tool, partial(session.run, None, feeds), peak, blocks), outputs


def compare(model: str, scratch: Path, arguments: argparse.Namespace) -> dict[str, Result]:
    """The faster file of each tool, among those whose outputs match the first peer's."""
    export_ours(model, scratch / "ours.onnx")
    files = [*peer_files(model, arguments.folder, arguments.modes), (OURS, scratch / "ours.onnx")]
    feeds = dict(np.load(files[0][1].with_suffix(".npz")))
    results: dict[str, Result] = {}
    expected = None
    for tool, path in files:
        try:
            result, outputs = load(tool, path, feeds, scratch, arguments.threads)
        except Exception as error:
            print(f"{path.name} does not run: {str(error)[:200]}", file=sys.stderr)
            continue
        expected = expected or outputs
        if matches(outputs, expected):
            results[path.name] = result
        else:
            print(f"{path.name} gives other results", file=sys.stderr)
    calls = {name: result.call for name, result in results.items()}
    times = interleaved_seconds(
        calls, arguments.seconds, arguments.rounds, clock_for(arguments.threads), typical=min
    )
    for name, seconds in times.items():
        results[name].seconds = seconds
    return {r.tool: r for r in sorted(results.values(), key=lambda r: -r.seconds)}


def row(model: str, results: dict[str, Result]) -> tuple[list[str], float]:
    """Also gives the fastest peer's latency divided by ours."""

    def cell(text: Callable[[Result], str]) -> str:
        return " / ".join(text(results[tool]) if tool in results else "-" for tool in TOOLS)

    ratio = min(r.seconds for r in results.values() if r.tool != OURS) / results[OURS].seconds
    cells = [
        cell(lambda r: f"{r.seconds * 1e3:.0f}"),
        f"{ratio:.2f}",
        cell(lambda r: f"{r.peak_bytes / 1e6:.0f}"),
        cell(lambda r: str(r.blocks)),
    ]
    return [model, *cells], ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("build/corpus"))
    parser.add_argument("models", nargs="*", help=f"of {', '.join(FAMILIES)}")
    parser.add_argument("--kernels", action="store_true")
    parser.add_argument(
        "--modes",
        nargs="+",
        choices=corpus.EXPORT_MODES,
        default=list(corpus.EXPORT_MODES),
        help="whose files the other two tools get",
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10, help="of timing for each model")
    parser.add_argument("--rounds", type=int, default=5, help="at least")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(FAMILIES):
        parser.error(f"there is no model {min(unknown)} with attention")
    print(
        f"{describe_machine()}, ONNX Runtime {onnxruntime.__version__}",
        f"{arguments.threads} of its threads\n",
        sep=", ",
    )
    if arguments.kernels:
        print(fusion_kernels.table(arguments.threads))
        return

    rows, ratios = [], []
    for model in arguments.models or FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            cells, ratio = row(model, compare(model, Path(scratch), arguments))
        print(*cells, sep="   ", file=sys.stderr, flush=True)
        rows.append(cells)
        ratios.append(ratio)
    print(f"Cells give {' / '.join(TOOLS)}.\n")
    print(
        markdown_table(
            ["Model", "Latency, ms", "Best peer / ours", "Peak MB", "Blocks fused"], rows
        )
    )
    print(f"\nThe geometric mean of the ratios is {geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
