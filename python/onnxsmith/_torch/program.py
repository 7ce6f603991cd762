"""Describes a captured graph to the native library, in the tuples that it reads."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch import SymInt, Tensor, nn
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import Graph, GraphModule, Node

from .. import _native
from .._errors import UnsupportedError
from .._tensors import dtype_code, from_torch
from .captured import Captured
from .example import Example
from .quantized import describe_packed
from .sizes import Sizes

Block = tuple[list[str], list[tuple[Any, ...]], list[Any]]

_PLAIN = (bool, int, float, str, type(None))


def describe_program(captured: Captured, example: Example, sizes: Sizes) -> _native.Program:
    users = map(_user_input, example.names, captured.user_values(), sizes.shapes)
    inputs = [
        next(users)
        if w is None
        else (w.kind, w.name, from_torch(w.tensor), w.tensor.stride(), w.tensor.storage_offset())
        for w in captured.weights
    ]
    symbols = [
        ([s.name for s in v.symbols], v.name, v.low, v.high, v.example, v.is_batch)
        for v in sizes.variables.values()
    ]
    main = describe_block(captured.graph, captured.root, captured.expansions)
    return _native.Program(main, symbols, inputs, captured.updates)


def describe_block(graph: Graph, root: nn.Module, expansions: Mapping[Node, GraphModule]) -> Block:
    def encode(value: Any) -> Any:
        if isinstance(value, Node):
            if value.op == "get_attr":
                held = held_at(root, value)
                if isinstance(held, Tensor):
                    return "tensor", from_torch(held)
                return "block", describe_block(held.graph, held, expansions)
            return "ref", value.name
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if isinstance(value, torch.ScriptObject):
            return describe_packed(value)
        if isinstance(value, torch.dtype):
            return "dtype", dtype_code(value)
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return str(value).removeprefix("torch.")
        raise UnsupportedError(f"an argument of type {type(value).__name__} has no form in ONNX")

    def call(node: Node) -> list[tuple[Any, ...]]:
        origin = _module_path(node), node.meta.get("stack_trace") or ""
        if node in expansions:
            return _call_expansion(node, expansions[node], origin)
        target, names = describe_operator(node.target)
        arguments = node.args
        if len(names) < len(arguments):
            names = ("",) * len(arguments)
        if node.kwargs:
            names = (*names[: len(arguments)], *node.kwargs)
            arguments = (*arguments, *node.kwargs.values())
        captured = () if has_lowering(node.target) else _result_types(node)
        try:
            return [(node.name, target, names, encode(arguments), *origin, *captured)]
        except UnsupportedError as error:
            source = _native.user_source_line(origin[1])
            raise UnsupportedError(f"cannot export {target}: {error}\n  at {source}") from None

    parameters: list[str] = []
    instructions: list[tuple[Any, ...]] = []
    results: list[Any] = []
    for node in graph.nodes:
        if node.op == "call_function":
            instructions += call(node)
        elif node.op == "placeholder":
            parameters.append(node.name)
        elif node.op == "output":
            returned = node.args[0]
            results = encode(returned if isinstance(returned, list | tuple) else [returned])
    return parameters, instructions, results


def held_at(root: nn.Module, node: Node) -> GraphModule | Tensor:
    value: Any = functools.reduce(getattr, str(node.target).split("."), root)
    if not isinstance(value, GraphModule | Tensor):
        raise UnsupportedError(f"the {type(value).__name__} {node.target!r} has no form in ONNX")
    return value


@functools.cache
def describe_operator(target: Any) -> tuple[str, tuple[str, ...]]:
    """Its qualified name, and the names of its arguments."""
    if isinstance(target, OpOverload):
        return str(target), tuple(argument.name for argument in target._schema.arguments)
    if isinstance(target, HigherOrderOperator):
        return f"higher_order.{target.name()}", ()
    return f"{target.__module__}.{target.__name__}", ()


@functools.cache
def has_lowering(target: Any) -> bool:
    return _native.has_lowering(*describe_operator(target))


def _result_types(node: Node) -> list[tuple[bool, list[Any]]]:
    """One field, unless the graph was traced. No form can stand for a custom operator's writes."""

    def describe(item: Any) -> Any:
        if not isinstance(item, Tensor):
            return None
        sizes = [sympy.srepr(n.node.expr) if isinstance(n, SymInt) else n for n in item.shape]
        return dtype_code(item.dtype), sizes

    target = node.target
    if isinstance(target, OpOverload) and target.namespace != "aten" and target._schema.is_mutable:
        return [(True, [])]
    if (result := node.meta.get("val")) is None:
        return []
    is_list = isinstance(result, list | tuple)
    return [(is_list, [describe(item) for item in (result if is_list else [result])])]


def _call_expansion(
    node: Node, expansion: GraphModule, origin: tuple[str, str]
) -> list[tuple[Any, ...]]:
    """A region that takes the node's inputs. Its instructions all have the node's origin."""
    parameters, instructions, results = describe_block(expansion.graph, expansion, {})
    block = parameters, [(*call[:4], *origin, *call[6:]) for call in instructions], results
    arguments = [("block", block), *(("ref", read.name) for read in node.all_input_nodes)]
    region = "higher_order.wrap", ("",) * len(arguments), arguments, *origin
    if isinstance(node.meta["val"], list | tuple):
        return [(node.name, *region)]
    results_name = f"{node.name}:results"
    first = "operator.getitem", ("", ""), [("ref", results_name), 0], *origin
    return [(results_name, *region), (node.name, *first)]


def _module_path(node: Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return next(reversed(stack.values()))[0] if stack else ""


def _user_input(name: str, value: Any, shape: list[Any]) -> tuple[Any, ...]:
    sizes = [size if isinstance(size, int) else sympy.srepr(size) for size in shape]
    if isinstance(value, Tensor):
        strides = [step.node.hint if isinstance(step, SymInt) else step for step in value.stride()]
        return "tensor", name, dtype_code(value.dtype), sizes, strides, 0
    if isinstance(value, SymInt):
        return "integer", name, dtype_code(torch.int64), sizes, [], 0
    return "literal", name, value if isinstance(value, _PLAIN) else None
