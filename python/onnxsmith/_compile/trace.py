"""From Dynamo's graph of Python calls to one of ATen operators, as `torch.export` would give."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import SymFloat, Tensor, nn
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._guards import detect_fake_mode
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx import Graph, GraphModule, Interpreter, Node, traceback
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, guard_scalar
from torch.utils import _pytree as pytree

from .._errors import UnsupportedError
from .._torch.captured import Captured
from .._torch.decompose import expand_missing_operators
from .._torch.recurrent import recurrent_layers_of_any_length
from .effects import inner_calls, is_item, storages, written_by

_ARITHMETIC = {"add", "sub", "mul", "div", "truediv", "neg", "iadd", "isub", "imul", "itruediv"}
_NUMBERS = (torch.SymInt, SymFloat, torch.SymBool, int, float)


@dataclass
class Traced:
    module: GraphModule
    """It gives a flat list."""
    expansions: dict[Node, GraphModule]
    """PyTorch's decompositions of calls that have no lowering."""
    weights: dict[Node, Tensor]
    """The parameters, buffers and constants among its inputs and attributes."""
    differentiable: list[bool]
    """For each result, whether it needs a gradient."""
    takes_gradients: bool
    writes_inputs: bool
    grad_mode_after: bool


def trace(gm: GraphModule, inputs: Sequence[Any]) -> Traced:
    if odd := [x for x in inputs if isinstance(x, Tensor) and not _is_plain(x)]:
        raise UnsupportedError(f"it takes a {type(odd[0]).__name__} of layout {odd[0].layout}")
    # Before dispatch, layers are still whole. Only after it are autocast and vmap spelled out.
    modules = (getattr(node.target, "__module__", None) or "" for node in gm.graph.nodes)
    if not autocast_state() and not any("functorch" in module for module in modules):
        with contextlib.suppress(UnsupportedError):
            return _trace(gm, inputs, pre_dispatch=True)
    return _trace(gm, inputs, pre_dispatch=False)


def fix_floats(gm: GraphModule, is_recompilation: bool) -> None:
    """Makes constants, under guards, of the floats that Dynamo would pass at each call.

    Those stay that only take part in arithmetic, and that are arguments or have changed before.
    """
    for placeholder in gm.graph.find_nodes(op="placeholder"):
        argument = placeholder.meta.get("grapharg")
        if argument is None or not argument.pass_arg_as_tensor:
            continue
        may_vary = is_recompilation or isinstance(argument.source, LocalSource)
        for item in list(placeholder.users):
            number = item.meta.get("example_value")
            if isinstance(number, SymFloat) and not (may_vary and _only_in_arithmetic(item)):
                item.replace_all_uses_with(guard_scalar(number))
                gm.graph.erase_node(item)
                gm.recompile()


def is_state(value: Any) -> bool:
    """Whether it is a parameter, or a buffer, which Dynamo marks."""
    return isinstance(value, nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


def autocast_state() -> dict[str, torch.dtype]:
    """The devices on which autocast is on."""
    return {d: torch.get_autocast_dtype(d) for d in ("cpu", "cuda") if torch.is_autocast_enabled(d)}


class _Inliner(Interpreter):
    """A checkpoint only matters to the backward pass."""

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(target, HigherOrderOperator) and target.name() == "tag_activation_checkpoint":
            return _Inliner(args[0]).run(*args[1:])
        return super().call_function(target, args, kwargs)


def _trace(gm: GraphModule, inputs: Sequence[Any], pre_dispatch: bool) -> Traced:
    mode = detect_fake_mode(inputs) or FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    results: list[Any] = []

    def run(*arguments: Any) -> list[Any]:
        with traceback.preserve_node_meta():
            results.extend(pytree.tree_leaves(_Inliner(gm).run(*arguments)))
        return results

    with _tracing(mode):
        fakes = [
            mode.from_tensor(x) if isinstance(x, Tensor) and not isinstance(x, FakeTensor) else x
            for x in inputs
        ]
        with mode, enable_python_dispatcher():
            module = make_fx(run, pre_dispatch=pre_dispatch)(*fakes)
        grad_mode_after = torch.is_grad_enabled()
        _drop_autograd_calls(module.graph)
        if other := next(itertools.filterfalse(_is_operator, module.graph.nodes), None):
            raise UnsupportedError(f"it calls {other.name}, which is no operator")
        given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.find_nodes(op="get_attr"):
            if isinstance(held := operator.attrgetter(node.target)(module), Tensor):
                given[node] = held
                node.meta["val"] = mode.from_tensor(held, static_shapes=True)
        captured = Captured(module.graph, module, [], [])
        with torch._C._DisableAutocast():
            expand_missing_operators(captured, ())
    return Traced(
        module,
        captured.expansions,
        weights={node: x for node, x in given.items() if _is_weight(node, x)},
        differentiable=[isinstance(x, Tensor) and x.requires_grad for x in results],
        takes_gradients=any(isinstance(x, Tensor) and x.requires_grad for x in given.values()),
        writes_inputs=_writes_to(module, set().union(*map(storages, given))),
        grad_mode_after=grad_mode_after,
    )


@contextlib.contextmanager
def _tracing(mode: FakeTensorMode) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(torch._C._set_grad_enabled, torch.is_grad_enabled())
        # Fake tensors must not stay in the cache.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        stack.callback(setattr, mode, "allow_non_fake_inputs", mode.allow_non_fake_inputs)
        mode.allow_non_fake_inputs = True
        stack.enter_context(recurrent_layers_of_any_length())
        yield


def _drop_autograd_calls(graph: Graph) -> None:
    """The traced graph never runs under autograd."""
    for node in graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
        graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.detach_.default):
        node.replace_all_uses_with(node.all_input_nodes[0])
        graph.erase_node(node)


def _is_plain(tensor: Tensor) -> bool:
    is_dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_meta)
    return is_dense and type(tensor) in (Tensor, nn.Parameter, FakeTensor)


def _is_operator(node: Node) -> bool:
    return (
        node.op != "call_function"
        or is_item(node)
        or isinstance(node.target, OpOverload | HigherOrderOperator)
        or isinstance(node.meta.get("val"), _NUMBERS)
    )


def _is_weight(node: Node, value: Any) -> bool:
    """Tensors made in inference mode have no version by which to see a change."""
    if not isinstance(value, Tensor) or isinstance(value, FakeTensor) or value.is_inference():
        return False
    is_static = all(isinstance(size, int) for size in node.meta["val"].shape)
    return is_static and (is_state(value) or node.op == "get_attr")


def _writes_to(module: GraphModule, owned: set[int]) -> bool:
    for node in module.graph.nodes:
        if any(storages(target) & owned for target in written_by(node)):
            return True
        inner = (target for _, call in inner_calls(node, module) for target in written_by(call))
        if any(target.op == "placeholder" for target in inner):
            return True
    return False


def _only_in_arithmetic(number: Node) -> bool:
    pending = list(number.users)
    while pending:
        user = pending.pop()
        if user.kwargs or getattr(user.target, "__name__", user.target) not in _ARITHMETIC:
            return False
        if isinstance(user.meta.get("example_value"), SymFloat):
            pending += user.users
    return True
