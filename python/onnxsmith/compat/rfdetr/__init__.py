"""RF-DETR's ONNX exporter: `export_onnx`, `onnx_simplify` and `OnnxOptimizer`."""

from ._files import export_onnx, onnx_simplify
from ._optimizer import CustomOpSymbolicRegistry, OnnxOptimizer, register_optimizer

__all__ = [
    "CustomOpSymbolicRegistry",
    "OnnxOptimizer",
    "export_onnx",
    "onnx_simplify",
    "register_optimizer",
]
