"""Exports a pretrained ResNet-18 with a dynamic batch, checked against PyTorch.

python examples/demo.py [OUT.onnx]
"""

from __future__ import annotations

import sys
from pathlib import Path

import timm
import torch

import onnxsmith

MODEL = "resnet18.a1_in1k"


def load() -> torch.nn.Module:
    try:
        return timm.create_model(MODEL, pretrained=True)
    except Exception as error:  # Each version of the hub's client has its own errors.
        print(f"The model hub cannot be reached ({type(error).__name__}): using random weights.")
        return timm.create_model(MODEL)


def main() -> None:
    result = onnxsmith.export(
        load(),
        (torch.randn(1, 3, 224, 224),),
        sys.argv[1] if len(sys.argv) > 1 else "resnet18.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}},
        require_verified=True,
    )
    megabytes = Path(result.path).stat().st_size / 1e6
    print(
        f"Wrote {result.path}: {result.nodes} nodes, {megabytes:.1f} MB, in {result.seconds:.1f} s."
    )
    print(f"It matches PyTorch at two batch sizes, to {result.max_error:.1e} of the largest logit.")


if __name__ == "__main__":
    main()
