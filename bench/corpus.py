"""Writes the files that the optimizer is measured on, each with an .npz of valid inputs.

    python bench/corpus.py FOLDER [NAME ...]

The corpus is the zoo as both modes of `torch.onnx.export` write it, and three published files.
What the folder already has is kept. A file that cannot be made leaves NAME.failed with the reason.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "models"))

OPSET = 18
EXPORT_MODES = {"dynamo": True, "script": False}

Feeds = dict[str, Any]


@dataclass(frozen=True)
class Published:
    repository: str
    filename: str
    feeds: Feeds

    def fetch(self, path: Path) -> Feeds:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(self.repository, self.filename), path)
        return self.feeds


def published_files() -> dict[str, Published]:
    random = np.random.default_rng(0)
    mask = np.ones((2, 128), np.int64)
    mask[-1, 64:] = 0
    sentences = {
        "input_ids": random.integers(1000, 20000, mask.shape),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
    piper_phonemes = {
        "input": random.integers(1, 120, (1, 60)),
        "input_lengths": np.array([60], np.int64),
        # Both noise scales are zero, so that two runs give the same sound.
        "scales": np.array([0, 1, 0], np.float32),
    }
    kokoro_phonemes = {
        "input_ids": np.pad(random.integers(43, 69, (1, 20)), ((0, 0), (1, 1))),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return {
        "minilm": Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", sentences),
        "piper": Published("rhasspy/piper-voices", voice, piper_phonemes),
        "kokoro": Published(
            "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", kokoro_phonemes
        ),
    }


def export_zoo_model(model: str, dynamo: bool, path: Path) -> Feeds:
    import torch
    import zoo

    case = zoo.build(model)
    axes: dict[str, Any] = (
        {"dynamic_shapes": tuple(case.dynamic_axes[name] for name in case.input_names)}
        if dynamo
        else {"dynamic_axes": case.dynamic_axes}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            case.module,
            case.inputs,
            path,
            input_names=case.input_names,
            opset_version=OPSET,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
            **axes,
        )
    return {name: x.numpy() for name, x in zip(case.input_names, case.inputs, strict=True)}


def makers() -> Iterator[tuple[str, Callable[[Path], Feeds]]]:
    """Each file's name, and a function that writes it to a path and returns its inputs."""
    for name, published in published_files().items():
        yield name, published.fetch

    import zoo

    for model in zoo.CASES:
        for mode, dynamo in EXPORT_MODES.items():
            yield f"{model}.{mode}", partial(export_zoo_model, model, dynamo)


def is_chosen(name: str, chosen: Sequence[str]) -> bool:
    """`bert` chooses both `bert.dynamo` and `bert.script`; no choice means every file."""
    return not chosen or name in chosen or name.partition(".")[0] in chosen


def build(folder: Path, chosen: Sequence[str] = ()) -> list[Path]:
    """Makes the chosen files that `folder` lacks, and returns those that it then has."""
    folder.mkdir(parents=True, exist_ok=True)
    models = []
    for name, make in makers():
        if not is_chosen(name, chosen):
            continue
        model, failure = folder / f"{name}.onnx", folder / f"{name}.failed"
        if not model.exists() and not failure.exists():
            print(f"writing {model}", file=sys.stderr, flush=True)
            unfinished = model.with_suffix(".part")
            try:
                np.savez(model.with_suffix(".npz"), **make(unfinished))
                unfinished.rename(model)
            except Exception as error:  # whatever an exporter raises is a result
                unfinished.unlink(missing_ok=True)
                failure.write_text(f"{type(error).__name__}: {error}\n")
        if model.exists():
            models.append(model)
        else:
            print(f"left out {name}: see {failure}, or delete it to try again", file=sys.stderr)
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="such as piper, bert or bert.script")
    arguments = parser.parse_args()
    build(arguments.folder, arguments.names)


if __name__ == "__main__":
    main()
