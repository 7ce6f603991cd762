"""Points the native library at the ONNX Runtime of this interpreter, without importing it."""

from __future__ import annotations

import importlib.util
from pathlib import Path

from . import _native


def installed_runtime() -> Path | None:
    spec = importlib.util.find_spec("onnxruntime")
    folders = (spec.submodule_search_locations if spec else None) or ()
    found = (path for folder in folders for path in Path(folder, "capi").glob("libonnxruntime.*"))
    return next(found, None)


def prefer_installed_runtime() -> None:
    if library := installed_runtime():
        _native.prefer_library(str(library))
