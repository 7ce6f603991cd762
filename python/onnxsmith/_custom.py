"""ONNX forms for custom operators."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._errors import Error, UnsupportedError
from ._tensors import to_native

Value = _native.Value
CustomForm = Callable[..., Any]


class Graph:
    """Where a custom form writes its nodes. It lasts for one call of the form."""

    def __init__(self, writer: _native.Writer) -> None:
        self._writer = writer

    @property
    def opset(self) -> int:
        """The version of ONNX's own operators that the model has."""
        return self._writer.opset

    def op(
        self, name: str, /, *inputs: Any, outputs: int = 1, version: int = 1, **attributes: Any
    ) -> Any:
        """Writes one node, and gives its output, or a list if it has several.

        Args:
            name: One of ONNX's operators, or `"domain::Name"`.
            inputs: Values, None, numbers, lists of integers, or arrays.
            outputs: How many the node has.
            version: That of the domain, unless it is ONNX's own.
            attributes: Integers, floats, strings, lists of one of those, or arrays.
        """
        if outputs < 1:
            raise Error("a node needs at least one output")
        domain, _, op_type = name.rpartition("::")
        given = tuple(self._input(item) for item in inputs)
        named = {key: _attribute(item) for key, item in attributes.items() if item is not None}
        values = self._writer.node(domain, op_type, version, given, named, outputs)
        return values[0] if outputs == 1 else values

    def constant(self, array: Any) -> Value:
        """A NumPy array or a torch tensor as a constant."""
        return self._writer.constant(to_native(array))

    def _input(self, item: Any) -> Any:
        if isinstance(item, list | tuple) and all(isinstance(x, int | Value) for x in item):
            return list(item)
        if item is None or isinstance(item, Value) or type(item) in (int, float):
            return item
        return self.constant(item)


def native_forms(forms: Mapping[Any, CustomForm] | None) -> dict[str, Any]:
    """The argument `custom_operators` as the native library takes it."""
    native = {}
    for operator, form in (forms or {}).items():
        if not callable(form):
            raise Error(f"the custom form of {operator} is not a function")
        native[_target(operator)] = functools.partial(_call, form)
    return native


def _attribute(item: Any) -> Any:
    if isinstance(item, Value):
        raise Error("an attribute must be a constant: pass what varies as an input")
    if isinstance(item, list | tuple):
        return [_attribute(x) for x in item]
    if isinstance(item, bool):
        return int(item)
    return item if isinstance(item, int | float | str) else to_native(item)


def _target(operator: Any) -> str:
    """From "mylib::swish", `torch.ops.mylib.swish`, an overload, or a `custom_op` function."""
    operator = getattr(operator, "_opoverload", operator)
    if isinstance(operator, str):
        return operator.replace("::", ".")
    if hasattr(operator, "overloads"):
        schemas = [getattr(operator, name)._schema for name in operator.overloads()]
    elif hasattr(operator, "_schema"):
        schemas = [operator._schema]
    else:
        raise Error(f"{operator!r} is no operator: name one of torch.ops, as in 'mylib::swish'")
    if all(schema.is_mutable for schema in schemas):
        raise UnsupportedError(f"{operator} changes its arguments: make it return new tensors")
    return str(operator)


def _call(form: CustomForm, writer: _native.Writer, arguments: dict[str, Any]) -> Any:
    """A failure becomes its message, to which the native library adds the model's line."""
    try:
        result = form(Graph(writer), **arguments)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename != __file__]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        return f"its custom form raised {type(error).__name__}{where}: {error}"
    return None if isinstance(result, str) else result
