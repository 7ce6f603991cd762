"""Gives each fuzz target its first inputs, and runs it. A finding is left in BUILD/fuzz.

python tests/fuzz/run.py BUILD SECONDS [TARGET ...]
"""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).resolve().parents[1]
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=32768", "-len_control=10"]


def onnx_seeds():
    for path in sorted(TESTS.glob("**/*.onnxtxt")):
        for text in path.read_text().split("<ir_version")[1:]:
            try:
                yield onnx.parser.parse_model("<ir_version" + text).SerializeToString()
            except onnx.parser.ParseError:
                yield b"<ir_version" + text.encode()


def pt2_seeds():
    import torch

    class Model(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x).to(torch.float64)[1:].reshape(-1)
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,)), x.nonzero()

    for model in (torch.nn.BatchNorm1d(3).eval(), Model(3, 2)):
        axes = [{0: torch.export.Dim.DYNAMIC}]
        file = io.BytesIO()
        torch.export.save(
            torch.export.export(model, (torch.ones(4, 3),), dynamic_shapes=axes), file
        )
        yield file.getvalue()
        archive = zipfile.ZipFile(file)
        yield b"".join(
            name.encode() + b"\n" + archive.read(name) + b"\xff\xfe\xfd"
            for name in archive.namelist()
        )


def array_seeds():
    numbers = np.arange(6).reshape(2, 3)
    arrays = [
        numbers,
        np.asfortranarray(numbers, ">f4"),
        numbers > 1,
        np.array(["a", "é"]),
        np.float16(1),
    ]
    for save in (np.save, np.savez, np.savez_compressed):
        for array in arrays:
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()


def expression_seeds():
    a, b = (f"Symbol('{name}', positive=True, integer=True)" for name in ("s0", "u1"))
    for name in ("Add", "Mul", "FloorDiv", "CeilDiv", "Mod", "PythonMod", "Max", "Min", "Pow"):
        yield f"{name}(Add(Mul(Integer(-3), {a}), {b}), Integer(4))".encode()
        yield f"{name}({a}, {name}({b}, Integer(9223372036854775807)))".encode()


def shape_seeds():
    for text in ("x:1,3,224,224", "input:0=[batch, -1, ?]", "x:Nx3x8,a/b c:2", "batch=1, n:5"):
        yield from (text.encode(), text.encode() + b" ")


SEEDS = {
    "onnx": onnx_seeds,
    "pt2": pt2_seeds,
    "arrays": array_seeds,
    "expressions": expression_seeds,
    "shapes": shape_seeds,
}


def fuzz(build, seconds, target):
    folder = build / "fuzz"
    corpus = folder / target
    if not corpus.exists():
        corpus.mkdir(parents=True)
        for index, seed in enumerate(SEEDS[target]()):
            (corpus / f"seed-{index}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={target}-", *LIMITS]
    return subprocess.run([build / f"fuzz_{target}", corpus, *flags], cwd=folder).returncode


if __name__ == "__main__":
    build, seconds, *targets = sys.argv[1:]
    failed = [name for name in targets or SEEDS if fuzz(Path(build).resolve(), seconds, name)]
    sys.exit(f"findings in: {', '.join(failed)}" if failed else 0)
