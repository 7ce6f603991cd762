"""Export PyTorch models to ONNX, optimize them, and check the result."""

from . import _native
from ._errors import CaptureError, Error, MismatchError, UnsupportedError
from ._export import export
from ._result import Result
from ._runtime import prefer_installed_runtime

__all__ = ["CaptureError", "Error", "MismatchError", "Result", "UnsupportedError", "export"]
__version__ = _native.version()

prefer_installed_runtime()
