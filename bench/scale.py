"""Memory and time on huge models, beside `cp`, and time on long graphs.

    python bench/scale.py FOLDER [weights] [nodes] [export] [--gigabytes 3.3 30] [--verify]

The files are written to FOLDER and removed again. A model needs twice its size there.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
from measure import describe_machine, markdown_table, run_process
from onnx import helper, numpy_helper

WIDTH = 4096
FLOAT = onnx.TensorProto.FLOAT

_EXPORT = """
import resource, sys, torch, transformers, onnxsmith
config = transformers.LlamaConfig(
    hidden_size=2048, intermediate_size=5632, num_hidden_layers=22, num_attention_heads=32,
    num_key_value_heads=4, use_cache=False)
model = transformers.LlamaForCausalLM(config).eval()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result = onnxsmith.export(model, (torch.ones(1, 8, dtype=torch.int64),), sys.argv[1], verify=False)
after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(sum(p.numel() for p in model.parameters()), (after - before) * 1024, result.seconds)
"""


def save(
    path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int
) -> None:
    ends = [
        [helper.make_tensor_value_info(name, FLOAT, ["batch", width])]
        for name in ("x0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "scale", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def write_heavy_model(path: Path, gigabytes: float) -> Path:
    """Layers whose weights must be transposed and rescaled in turn. Gives the data file."""
    data = path.with_suffix(".bin")
    matrix = np.random.default_rng(0).normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
    nodes, weights = [], [numpy_helper.from_array(np.linspace(1, 2, WIDTH, dtype="f"), "gain")]
    with data.open("wb") as file:
        for i in range(int(np.ceil(gigabytes * 1e9 / matrix.nbytes))):
            weight = onnx.TensorProto(name=f"w{i}", data_type=FLOAT, dims=matrix.shape)
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {
                "location": data.name,
                "offset": file.tell(),
                "length": matrix.nbytes,
            }.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            matrix[0, 0] = (i + 1) * 1e-5  # Equal weights would be stored once.
            file.write(matrix.data)
            nodes += [
                helper.make_node("Mul", [f"w{i}", "gain"], [f"v{i}"])
                if i % 2
                else helper.make_node("Transpose", [f"w{i}"], [f"v{i}"]),
                helper.make_node("MatMul", [f"x{i}", f"v{i}"], [f"y{i}"]),
                helper.make_node("Softsign", [f"y{i}"], [f"x{i + 1}"]),
            ]
    save(path, nodes, weights, WIDTH)
    return data


def remove_models(folder: Path, *stems: str) -> None:
    for stem in stems:
        for suffix in (".onnx", ".onnx.data", ".bin"):
            (folder / f"{stem}{suffix}").unlink(missing_ok=True)


def measure_weights(folder: Path, gigabytes: float, verify: bool) -> list[str]:
    source, target = folder / "heavy.onnx", folder / "result.onnx"
    try:
        data = write_heavy_model(source, gigabytes)
        size = data.stat().st_size
        os.sync()
        copy = run_process(["cp", "--reflink=never", data, target])
        target.unlink()
        os.sync()
        check = "--require-verified" if verify else "--no-verify"
        ours = run_process(["onnxsmith", "optimize", source, target, check, "--json"])
    finally:
        remove_models(folder, "heavy", "result")
    left = json.loads(ours.stdout)["after"]["operators"]
    if "Transpose" in left or "Mul" in left:
        sys.exit(f"the weights were not folded: {left}")
    return [
        f"{size / 1e9:.1f} GB",
        f"{ours.peak_bytes / 1e6:,.0f} MB",
        f"{ours.peak_bytes / size:.1%}",
        f"{ours.seconds:.1f} s",
        f"{copy.seconds:.1f} s",
        f"{ours.seconds / copy.seconds:.2f}",
    ]


def write_long_model(path: Path, count: int) -> None:
    """Residual blocks of ten nodes, with shape arithmetic and pairs that cancel."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(count // 10):
        weights += [
            numpy_helper.from_array(random.normal(size=shape).astype(np.float32), f"{name}{i}")
            for name, shape in (("w", (8, 8)), ("b", 8))
        ]
        for operator, inputs, output in (
            ("MatMul", "xw", "p"),
            ("Add", "pb", "q"),
            ("Transpose", "q", "r"),
            ("Relu", "r", "s"),
            ("Transpose", "s", "t"),
            ("Shape", "x", "n"),
            ("Reshape", "tn", "u"),
            ("Identity", "u", "v"),
            ("Add", "vx", "y"),
        ):
            nodes.append(
                helper.make_node(operator, [f"{name}{i}" for name in inputs], [f"{output}{i}"])
            )
        nodes.append(helper.make_node("Tanh", [f"y{i}"], [f"x{i + 1}"]))
    save(path, nodes, weights, 8)


def measure_nodes(folder: Path) -> list[list[str]]:
    source, target = folder / "long.onnx", folder / "result.onnx"
    rows, previous = [], None
    for count in (1_000, 10_000, 100_000):
        write_long_model(source, count)
        command = ["onnxsmith", "optimize", str(source), str(target), "--no-verify"]
        seconds = min(run_process(command).seconds for _ in range(3))
        rows.append(
            [f"{count:,}", f"{seconds:.2f} s", f"{seconds / previous:.1f}" if previous else ""]
        )
        previous = seconds
    remove_models(folder, "long", "result")
    return rows


def measure_export(folder: Path) -> list[str]:
    try:
        usage = run_process([sys.executable, "-c", _EXPORT, folder / "result.onnx"])
    finally:
        remove_models(folder, "result")
    parameters, added, seconds = map(float, usage.stdout.split()[-3:])
    size = 4 * parameters
    return [
        f"{parameters / 1e9:.2f} billion",
        f"{size / 1e9:.1f} GB",
        f"{added / 1e6:,.0f} MB",
        f"{added / size:.1%}",
        f"{seconds:.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["weights", "nodes", "export"])
    parser.add_argument("--gigabytes", nargs="+", type=float, default=[3.3])
    parser.add_argument("--verify", action="store_true", help="also verify the heavy models")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    if "weights" in arguments.parts:
        rows = [measure_weights(folder, size, arguments.verify) for size in arguments.gigabytes]
        print(
            markdown_table(["Model", "Peak memory", "Share", "Time", "`cp`", "Ratio"], rows), "\n"
        )
    if "nodes" in arguments.parts:
        print(
            markdown_table(["Nodes", "Time", "Ratio to the row above"], measure_nodes(folder)), "\n"
        )
    if "export" in arguments.parts:
        header = ["Parameters", "Weights", "Added at the peak", "Share", "Time"]
        print(markdown_table(header, [measure_export(folder)]))


if __name__ == "__main__":
    main()
