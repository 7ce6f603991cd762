"""Describes a run of calls to the native library."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch import SymBool, SymFloat, SymInt, Tensor
from torch.fx import GraphModule, Node

from .. import _native
from .._errors import UnsupportedError
from .._tensors import dtype_code, from_torch
from .._torch.program import describe_block
from .._torch.sizes import finite

_LOWEST = -(2**63)


def describe(
    module: GraphModule, expansions: Mapping[Node, GraphModule], weights: Mapping[int, Tensor]
) -> tuple[_native.Program, dict[str, int]]:
    """The program, and by name the position of each argument. `weights` become constants."""
    values = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    parameters, instructions, results = describe_block(module.graph, module, expansions)
    symbols = _Symbols(values)
    names = (f"i{i}" for i in itertools.count())
    inputs: list[tuple[Any, ...]] = []
    for position, value in enumerate(values):
        if (weight := weights.get(position)) is not None:
            layout = weight.stride(), weight.storage_offset()
            inputs.append(("parameter", f"w{position}", from_torch(weight), *layout))
        elif isinstance(value, Tensor):
            sizes = [symbols.spell(size, is_size=True) for size in value.shape]
            layout = tuple(map(example, value.stride())), example(value.storage_offset())
            inputs.append(("tensor", next(names), dtype_code(value.dtype), sizes, *layout))
        elif isinstance(value, SymInt | int) and not isinstance(value, bool):
            number = [symbols.spell(value, is_size=False)]
            inputs.append(("integer", next(names), dtype_code(torch.int64), number, [], 0))
        elif isinstance(value, SymFloat | SymBool | float | bool):
            dtype = torch.float64 if isinstance(value, SymFloat | float) else torch.bool
            inputs.append(("tensor", next(names), dtype_code(dtype), [], [], 0))
            name, holder = parameters[position], f"{parameters[position]}:tensor"
            parameters[position] = holder
            instructions.insert(
                0, (name, "aten.item.default", ("self",), [("ref", holder)], "", "")
            )
        else:
            raise UnsupportedError(
                f"an argument of type {type(value).__name__} has no form in ONNX"
            )
    block = parameters, instructions, results
    program = _native.Program(block, list(symbols.rows.values()), inputs, [None] * len(results))
    return program, {fields[1]: position for position, fields in enumerate(inputs)}


def example(number: SymInt | int) -> int:
    """Its value at compilation, without a guard. What depends on data counts as 2."""
    if not isinstance(number, SymInt):
        return number
    node: Any = number.node
    expression = sympy.sympify(node.expr.xreplace(node.shape_env.backed_var_to_val))
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, 2)))


class _Symbols:
    """A run in the middle of a graph may get `s0 * s1` but not `s0`. That is then a symbol."""

    def __init__(self, values: list[Any]) -> None:
        numbers = (n for x in values for n in (x.shape if isinstance(x, Tensor) else [x]))
        self._readable = {n.node.expr for n in numbers if isinstance(n, SymInt)}
        self.rows: dict[sympy.Expr, tuple[Any, ...]] = {}

    def spell(self, number: SymInt | int, is_size: bool) -> int | str:
        """As the native library reads it."""
        if not isinstance(number, SymInt) or not number.node.expr.free_symbols:
            return example(number)
        node: Any = number.node
        expression, environment = node.expr, node.shape_env
        if expression.free_symbols <= self._readable and expression.is_polynomial():
            for symbol in expression.free_symbols:
                hint = environment.backed_var_to_val.get(symbol)
                self._declare(symbol, environment, hint, is_size and symbol == expression)
            return str(sympy.srepr(expression))
        return self._declare(expression, environment, example(number), is_size)

    def _declare(self, expression: sympy.Expr, environment: Any, hint: Any, is_size: bool) -> str:
        if expression not in self.rows:
            name = expression.name if expression.is_Symbol else f"size{len(self.rows)}"
            bounds = environment.bound_sympy(expression)
            low = _LOWEST if (known := finite(bounds.lower)) is None else known
            low = max(low, 0) if is_size else low
            hint = None if hint is None else int(hint)
            self.rows[expression] = [name], name, low, finite(bounds.upper), hint, low > 0
        return str(self.rows[expression][1])
