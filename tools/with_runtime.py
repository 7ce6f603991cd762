"""Runs a program of the build folder, which has no prefix of its own, with this ONNX Runtime."""

from __future__ import annotations

import os
import sys

from onnxsmith._runtime import installed_runtime

if __name__ == "__main__":
    os.environ.setdefault("ONNXSMITH_ORT_LIBRARY", str(installed_runtime()))
    os.execv(sys.argv[1], sys.argv[1:])
