"""ONNX forms for custom operators."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._errors import Error, UnsupportedError
from .graph import Value
from .graph._graph import graph_of

CustomForm = Callable[..., Any]

_PACKAGE = str(Path(__file__).parent)


def native_forms(forms: Mapping[Any, CustomForm] | None) -> dict[str, Any]:
    """The argument `custom_operators` as the native library takes it."""
    native = {}
    for operator, form in (forms or {}).items():
        if not callable(form):
            raise Error(f"the custom form of {operator} is not a function")
        native[_target(operator)] = functools.partial(_call, form)
    return native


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


def _call(form: CustomForm, workspace: _native.Workspace, arguments: dict[str, Any]) -> Any:
    """A failure becomes its message, to which the native library adds the model's line."""
    graph = graph_of(workspace)

    def to_argument(item: Any) -> Any:
        if isinstance(item, list):
            return [to_argument(x) for x in item]
        return graph._handles.get(Value, item[0]) if isinstance(item, tuple) else item

    def to_id(item: Any) -> int | None:
        return graph._handles.id_of(Value, item) if isinstance(item, Value) else None

    try:
        result = form(graph, **{name: to_argument(item) for name, item in arguments.items()})
        return [to_id(x) for x in result] if isinstance(result, list | tuple) else to_id(result)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        return f"its custom form raised {type(error).__name__}{where}: {error}"
