"""Export PyTorch models to ONNX, optimize them, and check the result."""

from . import _native
from ._bench import *  # noqa: F403
from ._edit import *  # noqa: F403
from ._errors import CaptureError, Error, MismatchError, UnsupportedError
from ._export import export
from ._inspect import *  # noqa: F403
from ._optimize import OptimizeResult, list_rules, optimize
from ._quantize import *  # noqa: F403
from ._result import Result
from ._runtime import prefer_installed_runtime
from ._session import *  # noqa: F403
from ._verify import VerifyResult, verify
from .graph import Graph, Node, Value, load

__all__ = [
    "CaptureError",
    "Error",
    "Graph",
    "MismatchError",
    "Node",
    "OptimizeResult",
    "Result",
    "UnsupportedError",
    "Value",
    "VerifyResult",
    "export",
    "list_rules",
    "load",
    "optimize",
    "verify",
]
__version__ = _native.version()

prefer_installed_runtime()
