"""Checks that each layer of src/ includes only itself and lower ones."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Layers that share a line may not include each other.
LAYERS = """
base
sym
tensor
ir
io
ops
run
emit
rewrite
opt
aten
verify
quant
api
cli bindings
"""
HEIGHT = {name: i for i, line in enumerate(LAYERS.splitlines()) for name in line.split()}
SEE_PROTOBUF = {"io", "ops"}


def violations(source: Path) -> Iterator[str]:
    for path in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")]):
        layer = path.relative_to(source).parts[0]
        if layer not in HEIGHT:
            yield f"{path}: {layer} is no layer; add it to {Path(__file__).name}"
            continue
        for included in re.findall(r'^#\s*include [<"](\w+)/', path.read_text(), re.MULTILINE):
            if included != layer and HEIGHT.get(included, -1) >= HEIGHT[layer]:
                yield f"{path}: {layer} may not include {included}, which is not below it"
            if included in ("onnx", "google") and layer not in SEE_PROTOBUF:
                yield f"{path}: only {' and '.join(sorted(SEE_PROTOBUF))} may see protobuf"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1] / "src")) or 0)
