"""Intermediate results, for finding where a mismatch starts."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor, nn
from torch.fx import Interpreter, Node
from torch.utils import _pytree as pytree

from .. import _native
from .._tensors import from_torch
from .captured import Captured
from .example import Example, fresh
from .state import reference_arithmetic, scratch_state


class _Recorder(Interpreter):
    def __init__(self, program: Captured, wanted: Collection[str]) -> None:
        super().__init__(program.root, graph=program.graph)
        self._wanted = wanted
        self.values: dict[str, Tensor] = {}

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n.name in self._wanted and isinstance(value, Tensor):
            self.values[n.name] = value.clone()  # A later operator may write to it.
        return value


def trace_program(
    program: Captured, leaves: Sequence[Any], wanted: Collection[str]
) -> dict[str, Tensor]:
    """The tensors that the wanted nodes give, as far as the captured program runs."""
    given = iter(leaves)
    inputs = [next(given) if weight is None else weight.tensor for weight in program.weights]
    recorder = _Recorder(program, wanted)
    with reference_arithmetic(), contextlib.suppress(Exception):
        recorder.run(*fresh(inputs), enable_io_processing=False)
    return recorder.values


def first_divergent_module(
    model: nn.Module, program: Captured, example: Example, leaves: Sequence[Any]
) -> str:
    """The first module to finish whose eager output the captured program does not compute.

    Empty if it computes the model's own outputs.
    """
    exits = _exits_by_module(program)
    captured = trace_program(program, leaves, {n.name for nodes in exits.values() for n in nodes})
    found: list[str] = []

    def check(path: str, _module: nn.Module, inputs: Any, kwargs: Any, outputs: Any) -> None:
        if found and path:
            return
        passed_on = [x for x in pytree.tree_leaves((inputs, kwargs)) if isinstance(x, Tensor)]
        # It may also return a part's result that only itself reads, as one of its hidden states.
        parts = [part for part in exits if part == path or part.startswith(f"{path}.")]
        names = {node.name for part in parts for node in exits[part]}
        candidates = [captured[name] for name in names if name in captured]
        for output in pytree.tree_leaves(outputs):
            if isinstance(output, Tensor) and not _is_among(output, candidates + passed_on):
                found.append(path)
                return

    args, kwargs = example.call(fresh(leaves))
    with scratch_state(model), reference_arithmetic(), contextlib.ExitStack() as hooks:
        for path, module in model.named_modules():
            if path in exits:
                hook = functools.partial(check, path)
                hooks.enter_context(module.register_forward_hook(hook, with_kwargs=True))
        model(*args, **kwargs)
    agrees = not found or ("" in exits and "" not in found)
    return "" if agrees else _describe(found[0], exits[found[0]][-1])


def _paths(node: Node) -> set[str]:
    if node.op != "call_function":
        return set()
    return {"", *(path for path, _ in node.meta.get("nn_module_stack", {}).values())}


def _exits_by_module(program: Captured) -> dict[str, list[Node]]:
    """For each module, its nodes whose results leave it or are not read at all."""
    exits: dict[str, list[Node]] = {}
    for node in program.graph.nodes:
        for path in _paths(node):
            if not node.users or any(path not in _paths(user) for user in node.users):
                exits.setdefault(path, []).append(node)
    return exits


def _is_among(tensor: Tensor, candidates: Sequence[Tensor]) -> bool:
    expected = from_torch(tensor)
    return any(c.shape == tensor.shape and expected.matches(from_torch(c)) for c in candidates)


def _describe(path: str, node: Node) -> str:
    source = _native.user_source_line(node.meta.get("stack_trace") or "")
    module = f"module {path!r}" if path else "the top module"
    return f"{module}, at {source}" if source else module
