"""In place of `onnxsim`. It needs the `onnx` package, whose ModelProto it returns."""

from ... import __version__
from ._command import main
from ._simplify import simplify

__all__ = ["__version__", "main", "simplify"]
