"""Pretrained models from the Hugging Face hub, with real inputs from installed packages.

The photographs are those that scikit-image and Matplotlib ship, and the text is Python's own
reference manual. Calibration and test samples come from different photographs and topics.
"""

from __future__ import annotations

import importlib.util
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

PHOTOGRAPHS = {
    "skimage/data": "astronaut.png chelsea.png coffee.png motorcycle_left.png rocket.jpg "
    "camera.png coins.png hubble_deep_field.jpg ihc.png retina.jpg brick.png grass.png "
    "clock_motion.png gravel.png page.png",
    "matplotlib/mpl-data/sample_data": "grace_hopper.jpg",
}
TOKENS = 128


@dataclass(frozen=True)
class Pretrained:
    repository: str
    loader: str
    output: str
    samples: Callable[[str, int, int], Arrays]
    """From the repository, the half of the sources to draw on, and a count."""


def _photographs(repository: str, half: int, count: int) -> Arrays:
    import transformers
    from PIL import Image

    paths = []
    for folder, names in PHOTOGRAPHS.items():
        package, _, inside = folder.partition("/")
        root = Path(importlib.util.find_spec(package).origin).parent
        paths += [root / inside / name for name in names.split()]
    paths = paths[half::2]
    random = np.random.default_rng(half)
    crops = []
    for i in range(count):
        image = Image.open(paths[i % len(paths)]).convert("RGB")
        side = int(min(image.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(size - side + 1)) for size in image.size)
        crops.append(image.crop((left, top, left + side, top + side)))
    return dict(
        transformers.AutoImageProcessor.from_pretrained(repository)(crops, return_tensors="np")
    )


def _paragraphs(repository: str, half: int, count: int) -> Arrays:
    import transformers

    texts = [
        " ".join(paragraph.split())
        for topic in sorted(topics)[half::2]
        for paragraph in re.split(r"\n\s*\n", topics[topic])
        if len(paragraph) > 300 and paragraph[0].isupper()
    ]
    chosen = np.random.default_rng(half).choice(sorted(set(texts)), count, replace=False)
    tokens = transformers.AutoTokenizer.from_pretrained(repository)(
        chosen.tolist(), padding="max_length", truncation=True, max_length=TOKENS
    )
    return {name: np.array(tokens[name]) for name in ("input_ids", "attention_mask")}


MODELS = {
    "ResNet-50": Pretrained(
        "microsoft/resnet-50", "AutoModelForImageClassification", "logits", _photographs
    ),
    "ViT-Base": Pretrained(
        "google/vit-base-patch16-224", "AutoModelForImageClassification", "logits", _photographs
    ),
    "MiniLM": Pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "last_hidden_state", _paragraphs
    ),
}


def export(module: Any, example: Arrays, output: str, path: Path) -> None:
    """With PyTorch's own exporter, whose graphs ONNX Runtime's quantizer is made for."""
    import torch

    class OneOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(example, inputs, strict=True)))[output]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            OneOutput().eval(),
            tuple(torch.from_numpy(array[:2]) for array in example.values()),
            path,
            input_names=list(example),
            output_names=[output],
            dynamic_axes={name: {0: "batch"} for name in example},
            opset_version=18,
            dynamo=False,
        )


def prepare(name: str, folder: Path, count: int) -> None:
    """Writes float.onnx, calibration.npz and test.npz."""
    import transformers

    model = MODELS[name]
    samples = [model.samples(model.repository, half, count) for half in (0, 1)]
    np.savez(folder / "calibration.npz", **samples[0])
    np.savez(folder / "test.npz", **samples[1])
    module = getattr(transformers, model.loader).from_pretrained(model.repository)
    export(module, samples[0], model.output, folder / "float.onnx")
