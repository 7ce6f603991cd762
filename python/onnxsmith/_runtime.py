"""Points the native library at the ONNX Runtime of this interpreter, without importing it."""

from __future__ import annotations

import importlib.util
from pathlib import Path

from . import _native


def prefer_installed_runtime() -> None:
    spec = importlib.util.find_spec("onnxruntime")
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        for library in Path(folder, "capi").glob("libonnxruntime.*"):
            _native.prefer_library(str(library))
            return
