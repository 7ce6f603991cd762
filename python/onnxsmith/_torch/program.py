"""Describes an `ExportedProgram` to the native library, in the tuples that it reads."""

from __future__ import annotations

import functools
from typing import Any

import sympy
import torch
from torch import SymInt, Tensor
from torch._ops import HigherOrderOperator, OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node

from .. import _native
from .._errors import UnsupportedError
from .._tensors import dtype_code, from_torch
from .example import Example
from .sizes import Sizes

_WEIGHT_KINDS = {
    InputKind.PARAMETER: "parameter",
    InputKind.BUFFER: "buffer",
    InputKind.CONSTANT_TENSOR: "constant",
}
_PLAIN = (bool, int, float, str, type(None))


def describe_program(program: ExportedProgram, example: Example, sizes: Sizes) -> _native.Program:
    signature = program.graph_signature
    inputs: list[tuple[Any, ...]] = []
    parameter_of: dict[str, str] = {}
    position = 0
    for spec in signature.input_specs:
        parameter_of[spec.target or spec.arg.name] = spec.arg.name
        if spec.kind == InputKind.USER_INPUT:
            name = example.names[position]
            inputs.append(
                _user_input(name, spec.arg, sizes.fakes[position], sizes.shapes[position])
            )
            position += 1
        elif spec.kind in _WEIGHT_KINDS:
            tensor = weight(program, spec.target)
            layout = tensor.stride(), tensor.storage_offset()
            inputs.append((_WEIGHT_KINDS[spec.kind], spec.target, from_torch(tensor), *layout))
        else:
            raise UnsupportedError(
                f"the program has an input of kind {spec.kind.name} ({spec.target}), which ONNX "
                "cannot hold: quantized modules and operators with side effects make those"
            )

    symbols = [
        ([s.name for s in v.symbols], v.name, v.low, v.high, v.example, v.is_batch)
        for v in sizes.variables.values()
    ]
    updates = [
        None if spec.kind == OutputKind.USER_OUTPUT else parameter_of.get(spec.target or "")
        for spec in signature.output_specs
    ]
    return _native.Program(_block(program.graph_module), symbols, inputs, updates)


def weight(program: ExportedProgram, name: str | None) -> Tensor:
    assert name is not None
    found = program.state_dict.get(name)
    tensor: Tensor = program.constants[name] if found is None else found
    return tensor


def module_path(node: Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return next(reversed(stack.values()))[0] if stack else ""


def _user_input(name: str, argument: Any, fake: Any, shape: list[Any]) -> tuple[Any, ...]:
    sizes = [size if isinstance(size, int) else sympy.srepr(size) for size in shape]
    if isinstance(fake, Tensor):
        strides = [step.node.hint if isinstance(step, SymInt) else step for step in fake.stride()]
        return "tensor", name, dtype_code(fake.dtype), sizes, strides, 0
    if isinstance(fake, SymInt):
        return "integer", name, dtype_code(torch.int64), sizes, [], 0
    return "literal", name, getattr(argument, "value", None)


def _block(module: GraphModule) -> tuple[Any, ...]:
    def encode(value: Any) -> Any:
        if isinstance(value, Node):
            if value.op == "get_attr":
                return _attribute(module, str(value.target))
            return "ref", value.name
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if isinstance(value, torch.dtype):
            return "dtype", dtype_code(value)
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return str(value).removeprefix("torch.")
        raise UnsupportedError(f"an argument of type {type(value).__name__} has no form in ONNX")

    parameters, instructions, results = [], [], []
    for node in module.graph.nodes:
        if node.op == "call_function":
            target, names = _operator(node.target)
            arguments = node.args
            if len(names) < len(arguments):
                names = ("",) * len(arguments)
            if node.kwargs:
                names = (*names[: len(arguments)], *node.kwargs)
                arguments = (*arguments, *node.kwargs.values())
            traceback = node.meta.get("stack_trace") or ""
            try:
                encoded = encode(arguments)
            except UnsupportedError as error:
                source = _native.user_source_line(traceback)
                raise UnsupportedError(f"{target}: {error}\n  at {source}") from None
            instructions.append((node.name, target, names, encoded, module_path(node), traceback))
        elif node.op == "placeholder":
            parameters.append(node.name)
        elif node.op == "output":
            returned = node.args[0]
            results = encode(returned if isinstance(returned, list | tuple) else [returned])
    return parameters, instructions, results


def _attribute(module: GraphModule, path: str) -> tuple[str, Any]:
    value: Any = functools.reduce(getattr, path.split("."), module)
    if not isinstance(value, GraphModule):
        raise UnsupportedError(f"the {type(value).__name__} {path!r} has no form in ONNX")
    return "block", _block(value)


@functools.cache
def _operator(target: Any) -> tuple[str, tuple[str, ...]]:
    """Its qualified name, and the names of its arguments."""
    if isinstance(target, OpOverload):
        return str(target), tuple(argument.name for argument in target._schema.arguments)
    if isinstance(target, HigherOrderOperator):
        return f"higher_order.{target.name()}", ()
    return f"{target.__module__}.{target.__name__}", ()
