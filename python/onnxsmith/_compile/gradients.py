"""Gradients for a graph whose forward pass runs in ONNX Runtime.

Most calls that could be differentiated never are: their caller just left out `no_grad`. So the
forward pass keeps only its inputs, and a backward pass repeats it in PyTorch.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from .effects import is_random, storages
from .settings import Settings
from .trace import Traced, autocast_state, is_state


def obstacle_to_repeating(traced: Traced) -> str | None:
    """Why a second forward pass would not give the gradients of the first."""
    graph = traced.module.graph
    if traced.writes_inputs:
        return "it changes an input or a buffer"
    if any(is_random(node, traced.module) for node in graph.nodes):
        return "it draws random numbers"
    if not traced.takes_gradients:
        return "it makes a tensor that requires them"
    given = (node for node in graph.nodes if node.op in ("placeholder", "get_attr"))
    owned = set().union(*map(storages, given))
    results = zip(_result_storages(traced), traced.differentiable, strict=True)
    if any(needed and memory & owned for memory, needed in results):
        return "it returns a view of an input"
    return None


class Differentiable:
    def __init__(
        self, gm: GraphModule, traced: Traced, forward: Callable[..., list[Any]], settings: Settings
    ) -> None:
        self._gm, self._forward, self._settings = gm, forward, settings
        self.needed = traced.differentiable
        self._own = dict(gm.named_parameters())
        self._autocast, self._grad_mode = autocast_state(), torch.is_grad_enabled()
        self._is_training = False
        results = _result_storages(traced)
        holders = collections.Counter(memory for result in results for memory in result)
        self._is_alone = [bool(r) and all(holders[memory] == 1 for memory in r) for r in results]

    def __call__(self, *arguments: Any) -> list[Any]:
        if self._is_training:
            self._settings.warn(
                "a graph that is being trained runs in PyTorch from now on, which saves a second "
                "forward pass. Under torch.no_grad() it still runs in ONNX Runtime"
            )
            return pytree.tree_leaves(self._gm(*arguments))
        kept = [x.clone() if _may_change(x) else x for x in arguments]
        return list(_Repeated.apply(self, arguments, *kept, *self._own.values()))

    def forward(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """Autograd forbids writes to a view that a Function gives, so none is one without need."""
        results = zip(self._forward(*arguments), self._is_alone, strict=True)
        return tuple(x.detach() if is_alone else x for x, is_alone in results)

    def backward(self, kept: Sequence[Any], seeds: Sequence[Tensor | None]) -> list[Tensor | None]:
        self._is_training = True
        higher_order = torch.is_grad_enabled()
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.enable_grad())
            # One input may derive from another. Only the ways through this graph count.
            inputs = [x.view_as(x) if _is_variable(x) else x for x in kept]
            stack.enter_context(torch.set_grad_enabled(self._grad_mode))
            for device, dtype in self._autocast.items():
                stack.enter_context(torch.autocast(device, dtype))
            count = len(inputs) - len(self._own)
            own = dict(zip(self._own, inputs[count:], strict=True))
            results = torch.func.functional_call(self._gm, own, tuple(inputs[:count]))
        pairs = zip(pytree.tree_leaves(results), seeds, strict=True)
        seeded = [
            (result, seed) for result, seed in pairs if seed is not None and _is_variable(result)
        ]
        if not seeded:
            return [None] * len(inputs)
        gradients = iter(
            torch.autograd.grad(
                [result for result, _ in seeded],
                list(filter(_is_variable, inputs)),
                [seed for _, seed in seeded],
                create_graph=higher_order,
                allow_unused=True,
            )
        )
        return [next(gradients) if _is_variable(x) else None for x in inputs]


class _Repeated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Differentiable, arguments: Sequence[Any], *kept: Any) -> Any:
        results = graph.forward(arguments)
        pairs = zip(results, graph.needed, strict=True)
        ctx.mark_non_differentiable(
            *(x for x, needed in pairs if isinstance(x, Tensor) and not needed)
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in kept))
        ctx.graph, ctx.numbers = graph, [None if isinstance(x, Tensor) else x for x in kept]
        return results

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> Any:
        kept = [n if x is None else x for x, n in zip(ctx.saved_tensors, ctx.numbers, strict=True)]
        return None, None, *ctx.graph.backward(kept, seeds)


def _is_variable(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _may_change(value: Any) -> bool:
    """Code that follows may write to an activation, which eager autograd might not have needed."""
    return isinstance(value, Tensor) and not is_state(value)


def _result_storages(traced: Traced) -> list[set[int]]:
    results = pytree.tree_leaves(traced.module.graph.output_node().args[0])
    return [storages(x) if isinstance(x, Node) else set() for x in results]
