"""Cuts a traced graph into runs of calls for ONNX Runtime, between those left to PyTorch.

ONNX Runtime gives each output its own memory. So where values that leave a run share memory, with
each other or with what came in, only their base leaves it, and PyTorch takes the views again.
"""

from __future__ import annotations

import collections
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node

from .effects import is_alias, is_item, returned_argument, storages, subgraph_at, written_by
from .trace import Traced

# ONNX has no form for these checks. They wait until the run that they stand in has ended.
_CHECKS = {"aten::_assert_async", "aten::_assert_scalar"}


@dataclass(frozen=True)
class Run:
    calls: tuple[Node, ...]
    inputs: tuple[Node, ...]
    """Tensors first, so that a size is read from them and need not be fed."""
    outputs: tuple[Node, ...]
    views: tuple[Node, ...]
    """The calls that PyTorch repeats afterwards."""


Step = Run | Node


class Partitioner:
    def __init__(self, traced: Traced) -> None:
        self._traced, self._root = traced, traced.module
        self._order = {node: i for i, node in enumerate(traced.module.graph.nodes)}
        self._reads_storage = any("as_strided" in str(node.target) for node in self._order)

    def cut(self, left: Collection[Node]) -> list[Step]:
        """The whole graph, in order. The calls in `left` stay out of the runs."""
        steps: list[Step] = []
        calls: list[Node] = []
        checks: list[Node] = []
        outside: set[Node] = set()
        for node in self._order:
            if node.op in ("placeholder", "get_attr"):
                steps.append(node)
            elif isinstance(node.target, OpOverload) and node.target._schema.name in _CHECKS:
                checks.append(node)
            elif node.op == "output" or node in left or self._must_stay(node, outside):
                run = self.run_of(calls)
                steps += [*([run] if run else calls), *checks, node]
                outside.add(node)
                calls, checks = [], []
            else:
                calls.append(node)
        return steps

    def run_of(self, calls: Sequence[Node]) -> Run | None:
        """None if they only take views and sizes, or if nothing comes of them."""
        inside = set(calls)
        read = {x for call in calls for x in call.all_input_nodes if x not in inside}
        inputs = sorted(
            (x for x in read if subgraph_at(x, self._root) is None),
            key=lambda x: (not isinstance(x.meta.get("val"), Tensor), self._order[x]),
        )
        wanted = {call for call in calls if not inside.issuperset(call.users)}
        holders = collections.Counter(s for node in (*wanted, *inputs) for s in storages(node))
        outputs, views = [], []
        for call in reversed(calls):
            if call not in wanted:
                continue
            is_shared = self._reads_storage or any(holders[s] > 1 for s in storages(call))
            if is_shared and is_alias(call):
                views.append(call)
                same = returned_argument(call)
                wanted.update([same] if same else call.all_input_nodes)
            else:
                outputs.append(call)

        owned = set().union(*map(storages, inputs))
        writes = any(storages(x) & owned for call in calls for x in written_by(call))
        computes = (storages(call) and not (is_item(call) or is_alias(call)) for call in calls)
        if not writes and not (outputs and any(computes)):
            return None
        outputs.sort(key=self._position_among_results)
        return Run(tuple(calls), tuple(inputs), tuple(outputs), tuple(reversed(views)))

    def extract(self, run: Run) -> tuple[GraphModule, dict[Node, GraphModule]]:
        """The run as a module of its own, and the expansions of its calls."""
        graph = Graph()
        copies: dict[Node, Node] = {}
        for node in run.inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["val"] = node.meta.get("val")
        for call in run.calls:
            copies[call] = graph.node_copy(call, lambda x: copies.get(x) or graph.node_copy(x))
            if modules := call.meta.get("nn_module_stack"):
                path = _module_path(next(reversed(modules.values()))[0])
                copies[call].meta["nn_module_stack"] = {path: (path, None)}
        graph.output([copies[node] for node in run.outputs])
        expansions = {copies[n]: x for n, x in self._traced.expansions.items() if n in run.calls}
        return GraphModule(self._root, graph), self._traced.expansions | expansions

    def assemble(
        self, steps: Sequence[Step], runners: Mapping[Run, Callable[..., Any]]
    ) -> GraphModule:
        graph = Graph()
        copies: dict[Node, Node] = {}
        for step in steps:
            if isinstance(step, Node):
                copies[step] = graph.node_copy(step, copies.__getitem__)
                continue
            results = graph.call_function(runners[step], tuple(copies[x] for x in step.inputs))
            for i, output in enumerate(step.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, i))
            for view in step.views:
                same = returned_argument(view)
                copies[view] = copies[same] if same else graph.node_copy(view, copies.__getitem__)
        return GraphModule(self._root, graph)

    @staticmethod
    def _must_stay(node: Node, outside: Collection[Node]) -> bool:
        """An item stays with its list. A change of a tensor's shape in place needs that tensor."""
        if is_item(node):
            return node.all_input_nodes[0] in outside
        return isinstance(node.target, OpOverload) and torch.Tag.inplace_view in node.target.tags

    def _position_among_results(self, output: Node) -> tuple[int, int]:
        """So that a kept file gives its outputs in the function's order."""
        results = self._root.graph.output_node().all_input_nodes
        return results.index(output) if output in results else len(results), self._order[output]


def _module_path(source: str) -> str:
    """Turns Dynamo's `L['self']._modules['layer1'].0` into `layer1.0`."""
    steps = re.findall(r"\w+", source)[2:]
    return ".".join(step for step in steps if step not in ("_modules", "_orig_mod"))
