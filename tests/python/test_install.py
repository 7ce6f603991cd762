"""Installs the project as a stranger would, outside the checkout. Each way compiles it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import call, outputs_of, refusal

from onnxsmith._runtime import installed_runtime

ROOT = Path(__file__).resolve().parents[2]
# The oldest that pyproject.toml allows. The other tests run on the newest.
OLDEST = ["onnxruntime==1.24.*", "numpy==1.24.*"]
OLDEST_TORCH = "torch==2.13.0"
NEWEST_PYTHON = os.environ.get("NEWEST_PYTHON", sys.executable)
# Nothing of the checkout or of its environment may be found.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "VIRTUAL_ENV", "ONNXSMITH_ORT_LIBRARY")
}
WITHOUT_TORCH = """
import importlib.util, numpy, onnxsmith
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("onnx")
assert onnxsmith.export("model.pt2", "a.onnx").verified
assert onnxsmith.optimize("a.onnx", "b.onnx", opset_version=13, report="r.html").verified
assert onnxsmith.verify("a.onnx", "b.onnx")
assert onnxsmith.inspect("b.onnx").nodes
onnxsmith.Session("b.onnx")(numpy.ones((2, 4), "f"))
"""
WITH_TORCH = """
import onnxsmith, torch
model, x = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(2, 5, 8)
axes = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
for dynamo in (True, False):
    assert onnxsmith.export(model, (x,), "c.onnx", dynamo=dynamo, **axes).verified
with torch.no_grad():
    compiled = torch.compile(model.linear1, backend="onnxsmith")
    torch.testing.assert_close(compiled(x), model.linear1(x))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **{"env": CLEAN} | options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU())
    torch.export.save(torch.export.export(model, (torch.ones(2, 4),)), "model.pt2")
    return model


def check_environment(python, *requirements):
    run(python, "-m", "venv", "env")
    run("env/bin/pip", "install", *requirements)
    run("env/bin/python", "-c", WITHOUT_TORCH)
    run("env/bin/onnxsmith", "export", "model.pt2", "d.onnx")
    assert json.loads(run("env/bin/onnxsmith", "optimize", "d.onnx", "e.onnx", "--json"))[
        "verified"
    ]


@pytest.mark.sweep
def test_a_wheel_with_the_oldest_versions(model):
    settings = ["--no-build-isolation", "--config-settings", "build-dir=build/release"]
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "wheels", *settings, ROOT)
    check_environment(sys.executable, *Path("wheels").glob("*.whl"), *OLDEST)
    run("env/bin/pip", "install", OLDEST_TORCH)
    run("env/bin/python", "-c", WITH_TORCH)


@pytest.mark.sweep
def test_pip_installs_from_git(model):
    # A build folder inside the clone lets ccache recognize the files.
    check_environment(
        NEWEST_PYTHON, f"git+{ROOT.as_uri()}", "--config-settings", "build-dir=build/release"
    )


@pytest.mark.sweep
def test_a_program_finds_the_installed_library(model, tmp_path):
    build = ROOT / "build" / "install"
    settings = ["-DONNXSMITH_PYTHON=OFF", f"-DPython_EXECUTABLE={sys.executable}"]
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *settings)
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    shutil.copytree(ROOT / "examples" / "cpp", "example")
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        "example",
        "-B",
        "built",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
    )
    run("cmake", "--build", "built")

    env = CLEAN | {"ONNXSMITH_ORT_LIBRARY": str(installed_runtime())}
    assert "verified" in run("built/export_pt2", "model.pt2", "m.onnx", env=env)
    run("prefix/bin/onnxsmith", "run", "m.onnx", env=env)
    x = torch.randn(2, 4)
    torch.testing.assert_close(torch.from_numpy(outputs_of("m.onnx", input=x.numpy())[0]), model(x))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("opt", "optimize"), ("optimize a.onnx --no-ve", "--no-verify"), ("verify a", "")],
)
def test_bash_completes(typed, offered):
    words = f"COMP_WORDS=(onnxsmith {typed}); COMP_CWORD={len(typed.split())}"
    ask = words + '; _onnxsmith; echo "${COMPREPLY[*]}"'
    assert run("bash", "-c", call("completion", "bash").stdout + ask).strip() == offered


def test_completion_names_its_shells():
    assert "bash, zsh or fish" in refusal("completion", "csh")
