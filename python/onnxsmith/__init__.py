"""Export PyTorch models to ONNX, optimize them, and check the result."""

from . import _native
from ._custom import Graph, Value
from ._errors import CaptureError, Error, MismatchError, UnsupportedError
from ._export import export
from ._optimize import OptimizeResult, list_rules, optimize
from ._result import Result
from ._runtime import prefer_installed_runtime
from ._verify import VerifyResult, verify

__all__ = [
    "CaptureError",
    "Error",
    "Graph",
    "MismatchError",
    "OptimizeResult",
    "Result",
    "UnsupportedError",
    "Value",
    "VerifyResult",
    "export",
    "list_rules",
    "optimize",
    "verify",
]
__version__ = _native.version()

prefer_installed_runtime()
