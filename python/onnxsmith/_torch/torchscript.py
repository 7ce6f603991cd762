"""Restates a TorchScript graph without loops as an FX graph, like those of torch.export.

The tracer carries sizes as tensors of rank 0. Here they become Python integers again, so that the
native side knows them exactly.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Graph, GraphModule, Node, map_arg

from .. import _native
from .._errors import UnsupportedError
from .captured import Captured, Weight
from .quantized import averages_contiguously, remake

aten = torch.ops.aten

# TorchScript spells these types as integers.
_DTYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
_FORMATS = "contiguous_format preserve_format channels_last channels_last_3d"
_ENUMERATIONS = {
    "ScalarType": {i: getattr(torch, name) for i, name in enumerate(_DTYPES.split())}
    | {
        12: torch.qint8,
        13: torch.quint8,
        14: torch.qint32,
        15: torch.bfloat16,
        16: torch.quint4x2,
        17: torch.quint2x4,
    },
    "MemoryFormat": {i: getattr(torch, name) for i, name in enumerate(_FORMATS.split())},
    "Layout": {0: torch.strided},
}
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda a, b: b - a,
    "mul": operator.mul,
    "floor_divide": operator.floordiv,
    "floordiv": operator.floordiv,
    "remainder": operator.mod,
    "neg": operator.neg,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **_ON_INTEGERS,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "pow")},
    **{name: getattr(math, name) for name in ("sqrt", "floor", "ceil")},
    "div": operator.truediv,
    "Int": math.trunc,
    "Float": torch.sym_float,
    "min": torch.sym_min,
    "max": torch.sym_max,
}
_LITERAL_TYPES = {"int": torch.int64, "float": torch.float32, "bool": torch.bool}
_TO_NUMBER = {"Int", "IntImplicit", "Float", "FloatImplicit", "Bool", "ScalarImplicit"}
_FOLDER = str(Path(__file__).parent)
_FRAME = re.compile(r"^(.+)\((\d+)\): ", re.MULTILINE)


@dataclass(frozen=True)
class _Parameter:
    name: str
    is_keyword: bool
    takes_tensors: bool
    enumeration: dict[int, Any] | None


class Translator:
    def __init__(self) -> None:
        self._graph = Graph()
        self._root = nn.Module()
        self._weights: list[Weight | None] = []
        self._values: dict[int, Any] = {}
        self._integers: set[Node] = set()
        self._tensors: dict[Node, Tensor] = {}
        self._last_placeholder: Node | None = None
        self._meta: dict[str, Any] = {}

    def add_input(self, value: torch.Value | None, example: Any) -> None:
        node = self._placeholder(None)
        node.meta["val"] = example
        if value is not None:
            self._values[value.unique()] = self._with_grid(node, example)

    def add_weight(self, value: torch.Value, weight: Weight) -> None:
        if value.uses():
            self._values[value.unique()] = self._known(self._placeholder(weight), weight.tensor)

    def translate(self, graph: torch.Graph) -> Captured:
        results = self._finish(graph)
        return Captured(self._graph, self._root, self._weights, [None] * len(results))

    def _finish(self, block: Any) -> list[Any]:
        results = [self._as_tensor(result) for result in self._flatten(self._inline(block))]
        self._graph.output(tuple(results))
        return results

    def _inline(self, block: Any) -> list[Any]:
        for node in block.nodes():
            self._translate(node)
        return [self._values[value.unique()] for value in block.outputs()]

    def _branch(self, node: torch.Node, condition: Any) -> Any:
        blocks = list(node.blocks())
        if not isinstance(condition, Node):
            taken = self._inline(blocks[0 if condition else 1])
            return taken[0] if len(taken) == 1 else taken
        if any(output.type().kind() != "TensorType" for output in node.outputs()):
            raise _refusal(node, self._meta)

        inner = [child for block in blocks for child in _descendants(block)]
        for child in inner:
            if child.kind() == "prim::Constant":  # Only the main graph can hold a tensor.
                self._translate(child)
        reads = [value.unique() for child in inner for value in child.inputs()]
        outer = {key: self._values[key] for key in reads if key in self._values}
        operands = [
            x for x in dict.fromkeys(self._flatten(list(outer.values()))) if isinstance(x, Node)
        ]
        branches = [self._subgraph(block, outer, operands) for block in blocks]
        results = self._emit(torch.ops.higher_order.cond, [condition, *branches, operands])
        return self._item(results, 0) if node.outputsSize() == 1 else results

    def _subgraph(self, block: Any, outer: dict[int, Any], operands: list[Node]) -> Node:
        inner = Translator()
        parameters = {operand: inner._placeholder(None) for operand in operands}
        inner._values = {
            key: map_arg(value, parameters.__getitem__) for key, value in outer.items()
        }
        inner._integers = {parameters[operand] for operand in operands if operand in self._integers}
        inner._finish(block)
        name = f"branch_{len(self._root._modules)}"
        self._root.add_module(name, GraphModule(inner._root, inner._graph))
        return self._graph.create_node("get_attr", name)

    def _translate(self, node: torch.Node) -> None:
        kind = node.kind()
        if kind == "prim::Constant":
            if node.output().uses() and node.output().unique() not in self._values:
                self._values[node.output().unique()] = self._constant(node.output().toIValue())
            return
        inputs = [self._values[value.unique()] for value in node.inputs()]
        outputs = list(node.outputs())
        if kind in ("prim::ListConstruct", "prim::TupleConstruct"):
            result: Any = inputs
        elif kind == "prim::NumToTensor" and self._is_integer(inputs[0]):
            result = inputs[0]
        elif kind in ("prim::ListUnpack", "prim::TupleUnpack"):
            result = inputs[0] if len(outputs) != 1 else self._item(inputs[0], 0)
        elif not outputs and _only_checks(node):
            return
        else:
            self._meta = _origin(node)
            result = self._call(node, inputs)
        for index, output in enumerate(outputs):
            if len(outputs) == 1 or output.uses():
                item = result if len(outputs) == 1 else self._item(result, index)
                self._values[output.unique()] = item
                if isinstance(item, Node) and output.type().kind() == "IntType":
                    self._integers.add(item)

    def _call(self, node: torch.Node, inputs: list[Any]) -> Any:
        namespace, _, name = node.kind().partition("::")
        if name in _TO_NUMBER and node.inputsAt(0).type().kind() == "TensorType":
            return self._to_number(name, inputs[0])
        if name == "If":
            return self._branch(node, inputs[0])
        if name in ("device", "layout"):
            return None
        if name in ("__getitem__", "TupleIndex"):
            return self._item(*inputs)
        if name == "size" and len(inputs) == 2:
            return self._emit(aten.sym_size.int, inputs)
        if name == "_shape_as_tensor":
            traced: Any = node.inputsAt(0).type()
            axes = range(traced.dim())
            sizes = [self._emit(aten.sym_size.int, [inputs[0], axis]) for axis in axes]
            return self._literal(sizes, torch.int64)
        if name == "tensor" and namespace == "aten":
            spelled = str(node.inputsAt(0).type())
            default = next(t for key, t in _LITERAL_TYPES.items() if key in spelled)
            return self._literal(inputs[0], _ENUMERATIONS["ScalarType"].get(inputs[1], default))
        if name == "NumToTensor":
            return self._literal(inputs[0], torch.float64)
        if name == "detach" and self._is_integer(inputs[0]):
            return inputs[0]
        if (result := self._integer_arithmetic(name.removesuffix("_"), inputs)) is not None:
            return result
        kinds = {value.type().kind() for value in node.inputs()}
        if name in _ON_NUMBERS and kinds <= {"IntType", "FloatType", "NumberType"}:
            return self._emit(_ON_NUMBERS[name], inputs)
        if namespace == "prim" or node.schema() == "(no schema)":
            raise _refusal(node, self._meta)

        if averages_contiguously(node):
            inputs[0] = self._emit(aten.contiguous.default, [inputs[0]])
        target, parameters = _resolve(node.schema())
        args, kwargs = [], {}
        for parameter, value in zip(parameters, inputs, strict=True):
            if parameter.enumeration is not None and isinstance(value, int):
                value = parameter.enumeration[value]
            elif parameter.takes_tensors:
                value = self._as_tensor(value, keep_numbers=parameter.name == "other")
            if parameter.is_keyword:
                kwargs[parameter.name] = value
            else:
                args.append(value)
        if name.endswith("_prepack") and all(
            x in self._tensors for x in args if isinstance(x, Node)
        ):
            return target(*map_arg(args, self._tensors.__getitem__))
        return self._emit(target, args, kwargs)

    def _to_number(self, name: str, value: Any) -> Any:
        number = value if self._is_integer(value) else self._emit(aten.item.default, [value])
        if name == "Bool":
            return self._emit(operator.ne, [number, 0])
        if name.startswith("Float"):
            return self._emit(torch.sym_float, [number])
        is_done = name == "ScalarImplicit" or self._is_integer(number)
        return number if is_done else self._emit(math.trunc, [number])

    def _integer_arithmetic(self, name: str, inputs: list[Any]) -> Any:
        if name == "div" and inputs[2:] == ["floor"]:
            name, inputs = "floor_divide", inputs[:2]
        if name in ("add", "sub", "rsub") and inputs[2:] == [1]:
            inputs = inputs[:2]
        if name not in _ON_INTEGERS or len(inputs) > 2 or not all(map(self._is_integer, inputs)):
            return None
        if not any(isinstance(value, Node) for value in inputs):
            return _ON_INTEGERS[name](*inputs)
        if name == "rsub":
            name, inputs = "sub", inputs[::-1]
        result = self._emit(_ON_INTEGERS[name], inputs)
        self._integers.add(result)
        return result

    def _is_integer(self, value: Any) -> bool:
        return type(value) is int or (isinstance(value, Node) and value in self._integers)

    def _as_tensor(self, value: Any, keep_numbers: bool = False) -> Any:
        if isinstance(value, list):
            return [self._as_tensor(item) for item in value]
        if keep_numbers:
            return value
        if self._is_integer(value):
            return self._literal(value, torch.int64)
        if isinstance(value, float | bool):
            return self._literal(value, torch.bool if isinstance(value, bool) else torch.float64)
        return value

    def _literal(self, value: Any, dtype: torch.dtype) -> Node:
        """A number, or nested lists of them, as a tensor."""
        if not isinstance(value, list):
            return self._emit(aten.scalar_tensor.default, [value], {"dtype": dtype})
        if not value:
            return self._emit(aten.zeros.default, [[0]], {"dtype": dtype})
        return self._emit(aten.stack.default, [[self._literal(item, dtype) for item in value]])

    def _constant(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._constant(item) for item in value]
        if not isinstance(value, Tensor):
            return value
        node = self._placeholder(Weight("constant", f"constant_{len(self._weights)}", value))
        # The code made it anew in each run, so a write to it must not count as the model's state.
        return self._known(self._emit(aten.lift_fresh_copy.default, [node]), value)

    def _known(self, node: Node, tensor: Tensor) -> Node:
        node = self._with_grid(node, tensor)
        self._tensors[node] = tensor
        return node

    def _with_grid(self, node: Node, value: Any) -> Node:
        """The native side gets only the codes of a quantized tensor, so the graph adds the rest."""
        if not isinstance(value, Tensor) or not value.is_quantized:
            return node
        target, grid = remake(value)
        return self._emit(
            target, [self._emit(aten.int_repr.default, [node]), *self._constant(grid)]
        )

    def _item(self, items: Any, index: Any) -> Any:
        if isinstance(items, list) and isinstance(index, int):
            return items[index]
        return self._emit(operator.getitem, [items, index])

    def _flatten(self, value: Any) -> list[Any]:
        if not isinstance(value, list):
            return [] if value is None else [value]
        return [leaf for item in value for leaf in self._flatten(item)]

    def _placeholder(self, weight: Weight | None) -> Node:
        last = self._last_placeholder
        with self._graph.inserting_after(last) if last else self._graph.inserting_before():
            self._last_placeholder = self._graph.placeholder(f"input_{len(self._weights)}")
        self._weights.append(weight)
        return self._last_placeholder

    def _emit(self, target: Any, args: list[Any], kwargs: dict[str, Any] | None = None) -> Node:
        node = self._graph.call_function(target, tuple(args), kwargs)
        node.meta.update(self._meta)
        return node


@functools.cache
def _resolve(schema: str) -> tuple[Any, list[_Parameter]]:
    parsed = torch._C.parse_schema(schema)
    namespace, _, name = parsed.name.partition("::")
    target = getattr(
        getattr(getattr(torch.ops, namespace), name), parsed.overload_name or "default"
    )
    parameters = []
    for argument in target._schema.arguments:
        spelled = str(argument.real_type)
        enumeration = next((table for key, table in _ENUMERATIONS.items() if key in spelled), None)
        parameters.append(
            _Parameter(argument.name, argument.kwarg_only, "Tensor" in spelled, enumeration)
        )
    return target, parameters


def _origin(node: torch.Node) -> dict[str, Any]:
    """As torch.export notes it."""
    paths = filter(None, node.scopeName().split("/"))
    return {
        "nn_module_stack": {path: (path, "") for path in paths},
        "stack_trace": _traceback(node.sourceRange()),
    }


@functools.lru_cache(maxsize=4096)
def _traceback(source_range: str) -> str:
    """The tracer lists frames as "file(line): function", innermost first."""
    inner = itertools.takewhile(
        lambda f: not f[0].startswith(_FOLDER), _FRAME.findall(source_range)
    )
    frames = reversed(list(inner))
    return "".join(f'File "{path}", line {line}, in ?\n' for path, line in frames) or source_range


def _descendants(block: Any) -> Iterator[torch.Node]:
    for node in (*block.nodes(), block.returnNode()):
        yield node
        for nested in node.blocks():
            yield from _descendants(nested)


def _only_checks(node: torch.Node) -> bool:
    """Whether all that it can do is to raise or to warn."""
    if node.kind() != "prim::If":
        return node.kind() in ("prim::RaiseException", "aten::warn", "prim::Print")
    inner = (child for block in node.blocks() for child in block.nodes())
    return all(
        _only_checks(child) or not ("!" in child.schema() or list(child.blocks()))
        for child in inner
    )


def _refusal(node: torch.Node, meta: dict[str, Any]) -> UnsupportedError:
    what = "a loop, or a branch that gives no tensor" if list(node.blocks()) else node.kind()
    if node.kind() == "prim::PythonOp":
        what = "a custom autograd function"
    source = _native.user_source_line(meta["stack_trace"])
    return UnsupportedError(
        f"the TorchScript graph has {what}, which cannot be exported from it"
        + (f"\n  at {source}" if source else "")
        + "\nExport the original module with dynamo=True."
    )
