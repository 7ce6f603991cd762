"""Takes a graph from Dynamo to a function that runs all that it can in ONNX Runtime."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._guards import TracingContext
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from .. import _native
from .._errors import UnsupportedError
from .._torch.program import describe_operator, has_lowering
from .effects import is_item, is_random
from .gradients import Differentiable, obstacle_to_repeating
from .partition import Partitioner, Run
from .runner import Runner
from .settings import Settings
from .trace import Traced, autocast_state, fix_floats, trace

Compiled = Callable[..., list[Any]]

_MOST_SIGNATURES = 16
_MOST_LISTED = 8


def compile_module(gm: GraphModule, inputs: Sequence[Any], settings: Settings) -> Compiled:
    if TracingContext.try_get() is not None:
        fix_floats(gm, settings.is_recompilation)
        return _compile(gm, inputs, settings)

    # Without Dynamo, nothing else guards what the trace has fixed.
    known = {_signature(gm, inputs): _compile(gm, inputs, settings)}
    settings.filename = None

    def call(*arguments: Any) -> list[Any]:
        if (signature := _signature(gm, arguments)) not in known:
            if len(known) >= _MOST_SIGNATURES:
                del known[next(iter(known))]
            known[signature] = _compile(gm, arguments, settings)
        return known[signature](*arguments)

    return call


def _signature(gm: GraphModule, arguments: Sequence[Any]) -> tuple[Any, ...]:
    def describe(x: Any) -> Any:
        if isinstance(x, Tensor):
            return x.shape, x.stride(), x.dtype, x.device, x.requires_grad
        return type(x), x

    state = [(id(x), describe(x)) for x in (*gm.parameters(), *gm.buffers())]
    modes = torch.is_grad_enabled(), *autocast_state().items(), *(m.training for m in gm.modules())
    # Tracing takes an argument that is given twice for one.
    firsts = [next(i for i, y in enumerate(arguments) if y is x) for x in arguments]
    return *map(describe, arguments), *firsts, *state, *modes


def _compile(gm: GraphModule, inputs: Sequence[Any], settings: Settings) -> Compiled:
    def in_pytorch(*arguments: Any) -> list[Any]:
        return pytree.tree_leaves(gm(*arguments))

    if not gm.graph.output_node().all_input_nodes:
        return in_pytorch
    try:
        traced = trace(gm, inputs)
    except Exception as error:  # Tracing runs the user's operators, which may fail in any way.
        settings.warn(f"a graph runs in PyTorch, as it cannot be traced: {_first_line(error)}")
        return in_pytorch
    needs_gradients = any(traced.differentiable)
    partitioner = Partitioner(traced)
    if not any(isinstance(step, Run) for step in partitioner.cut(())):
        return in_pytorch
    if needs_gradients and (obstacle := obstacle_to_repeating(traced)):
        settings.warn(
            f"a graph runs in PyTorch, as it needs gradients and {obstacle}. For inference, use "
            "model.eval() and torch.no_grad()"
        )
        return in_pytorch

    compiled = _in_plain_modes(_Placement(traced, partitioner, settings).assemble().forward)
    if needs_gradients:
        compiled = Differentiable(gm, traced, compiled, settings)
    if traced.grad_mode_after == torch.is_grad_enabled():
        return compiled
    return functools.partial(_then_set_grad_mode, compiled, traced.grad_mode_after)


def _in_plain_modes(forward: Compiled) -> Compiled:
    """The traced graph has its casts in it, and gradients go another way."""
    if not torch.is_grad_enabled() and not autocast_state():
        return forward

    def call(*arguments: Any) -> list[Any]:
        with torch.no_grad(), torch._C._DisableAutocast():
            return forward(*arguments)

    return call


def _then_set_grad_mode(compiled: Compiled, mode: bool, *arguments: Any) -> list[Any]:
    results = compiled(*arguments)
    torch.set_grad_enabled(mode)
    return results


class _Placement:
    """Finds which calls ONNX Runtime can take."""

    def __init__(self, traced: Traced, partitioner: Partitioner, settings: Settings) -> None:
        self._traced, self._partitioner, self._settings = traced, partitioner, settings
        self._runners: dict[Run, Runner] = {}
        calls = (node for node in traced.module.graph.nodes if node.op == "call_function")
        self._left = {call: cause for call in calls if (cause := self._plain_obstacle(call))}

    def assemble(self) -> GraphModule:
        while True:
            steps = self._partitioner.cut(self._left)
            runs = [step for step in steps if isinstance(step, Run)]
            if all(list(map(self._start, runs))):
                break
        for run in runs:
            if path := self._settings.next_file():
                self._runners[run].builds.build(self._weights(run), path)
        if self._left:
            self._settings.warn(_describe_left(self._left))
        return self._partitioner.assemble(steps, self._runners)

    def _plain_obstacle(self, call: Node) -> str | None:
        if is_random(call, self._traced.module):
            return "random, so it follows torch.manual_seed"
        has_form = has_lowering(call.target) or call in self._traced.expansions
        return None if has_form else "no ONNX form"

    def _start(self, run: Run) -> bool:
        """False if some of its calls turn out to need PyTorch."""
        try:
            if run not in self._runners:
                self._runners[run] = self._runner(run)
        except UnsupportedError as error:
            calls = [call for call in run.calls if not is_item(call)]
            culprits = {call: cause for call in calls if (cause := self._obstacle_alone(call))}
            self._left |= culprits or dict.fromkeys(calls, _cause(error))
        return run in self._runners

    def _obstacle_alone(self, call: Node) -> str | None:
        try:
            if run := self._partitioner.run_of([call, *filter(is_item, call.users)]):
                self._runner(run)
        except UnsupportedError as error:
            return _cause(error)
        return None

    def _runner(self, run: Run) -> Runner:
        return Runner(*self._partitioner.extract(run), self._weights(run), self._settings)

    def _weights(self, run: Run) -> dict[int, Tensor]:
        weights = self._traced.weights
        return {
            position: weights[node]
            for position, node in enumerate(run.inputs)
            if node in weights and (self._settings.freeze or _is_literal(node))
        }


def _is_literal(node: Node) -> bool:
    """Whether it is a tensor that the code writes out, such as `torch.tensor([1, 2])`."""
    lifts = torch.ops.aten.lift_fresh_copy.default, torch.ops.aten.lift_fresh.default
    return all(user.target in lifts for user in node.users)


def _first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _cause(error: UnsupportedError) -> str:
    """Without the call and its place, which the warning names itself."""
    line = _first_line(error)
    return line.rpartition("): ")[2] if line.startswith("cannot export") else line


def _describe_left(left: Mapping[Node, str]) -> str:
    lines: dict[str, str] = {}
    for call, cause in left.items():
        source = _native.user_source_line(call.meta.get("stack_trace") or "")
        name = describe_operator(call.target)[0]
        lines.setdefault(name, f"\n  {name}: {cause}" + (f"\n    at {source}" if source else ""))
    listed = "".join(list(lines.values())[:_MOST_LISTED])
    more = f"\n  and {len(lines) - _MOST_LISTED} more" if len(lines) > _MOST_LISTED else ""
    return f"these operators run in PyTorch, and the rest in ONNX Runtime:{listed}{more}"
