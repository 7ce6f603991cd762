"""Export PyTorch models to ONNX, optimize them, and check the result."""

from . import _native
from ._bench import BenchResult, ProfileRow, Timing, bench
from ._edit import EditResult, edit
from ._errors import CaptureError, Error, MismatchError, UnsupportedError
from ._export import export
from ._inspect import Difference, InspectResult, Misfit, ModuleCost, Overview, TensorInfo, inspect
from ._optimize import Omission, OptimizeResult, RuleInfo, list_rules, optimize
from ._quantize import QuantizedLayer, QuantizeResult, quantize
from ._result import Result, Summary
from ._runtime import prefer_installed_runtime
from ._session import Port, Session, available_providers
from ._verify import VerifyResult, verify
from .graph import Graph, Node, Value, load

__all__ = [
    "BenchResult",
    "CaptureError",
    "Difference",
    "EditResult",
    "Error",
    "Graph",
    "InspectResult",
    "Misfit",
    "MismatchError",
    "ModuleCost",
    "Node",
    "Omission",
    "OptimizeResult",
    "Overview",
    "Port",
    "ProfileRow",
    "QuantizeResult",
    "QuantizedLayer",
    "Result",
    "RuleInfo",
    "Session",
    "Summary",
    "TensorInfo",
    "Timing",
    "UnsupportedError",
    "Value",
    "VerifyResult",
    "available_providers",
    "bench",
    "edit",
    "export",
    "inspect",
    "list_rules",
    "load",
    "optimize",
    "quantize",
    "verify",
]
__version__ = _native.version()

prefer_installed_runtime()
