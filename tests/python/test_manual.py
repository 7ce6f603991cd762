"""Runs the manual's examples: each page from top to bottom, in a folder of its own."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import onnxsmith

ROOT = Path(__file__).resolve().parents[2]
COMMANDS = ("onnxsmith ", "python -m onnxsmith")


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    for language, text in blocks:
        if language == "python":
            yield language, text
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith(COMMANDS))


PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if any(examples(page))
]


def classifier():
    torch.manual_seed(0)
    nn = torch.nn
    features = nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU()
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)).eval()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    model, images = classifier(), torch.randn(32, 3, 32, 32)
    program = torch.export.export(
        model, (images[:2].clone(),), dynamic_shapes=[{0: torch.export.Dim("batch")}]
    )
    torch.export.save(program, folder / "model.pt2")
    onnxsmith.export(
        model,
        (images[:1],),
        folder / "model.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}},
    )
    np.savez(folder / "in.npz", image=images.numpy())
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "torch": torch, "onnx": onnx, "onnxsmith": onnxsmith, "__name__": "manual"}
    names |= {"model": classifier(), "image": torch.randn(1, 3, 32, 32)}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            done = subprocess.run(text, shell=True, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, f"{text}\n{done.stderr}"


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
        ):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
