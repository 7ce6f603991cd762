"""Has PyTorch decompose single calls that have no lowering, and leaves the rest of the graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import nn
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx

from .captured import Captured
from .program import describe_operator, has_lowering, held_at

# How many levels of decompositions may stand on each other.
_DEEPEST = 6


def expand_missing_operators(captured: Captured, with_forms: Collection[str]) -> None:
    """Calls that cannot be expanded stay, for the one error that lists all that are missing."""

    def is_missing(target: Any) -> bool:
        if has_lowering(target):
            return False
        name = describe_operator(target)[0]
        return name not in with_forms and name.rpartition(".")[0] not in with_forms

    for node in _calls(captured.graph, captured.root):
        if isinstance(node.target, OpOverload) and is_missing(node.target):
            # A decomposition may fail in any way; the operator is then simply missing.
            with contextlib.suppress(Exception):
                if expansion := _expand(node, is_missing):
                    captured.expansions[node] = expansion


def _calls(graph: Graph, root: nn.Module) -> Iterator[Node]:
    for node in graph.nodes:
        if node.op == "call_function":
            yield node
        elif node.op == "get_attr" and isinstance(subgraph := held_at(root, node), GraphModule):
            yield from _calls(subgraph.graph, subgraph)


def _expand(node: Node, is_missing: Callable[[Any], bool]) -> GraphModule | None:
    reads = node.all_input_nodes
    fakes = [read.meta["val"] for read in reads]
    operator: Any = node.target

    def call(*values: Any) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), dict(zip(reads, values, strict=True)).get)
        return operator(*args, **kwargs)

    table: dict[OpOverload, Callable[..., Any]] = {}
    for _ in range(_DEEPEST):
        mode = detect_fake_mode([*fakes, node.meta["val"]]) or contextlib.nullcontext()
        with mode, enable_python_dispatcher(), torch.no_grad():
            expansion = make_fx(call, table)(*fakes)
        if expansion.graph.find_nodes(op="get_attr"):
            return None
        missing: set[Any] = {
            n.target for n in _calls(expansion.graph, expansion) if is_missing(n.target)
        }
        if not missing:
            return expansion
        if any(target in table or target not in decomposition_table for target in missing):
            return None
        table.update({target: decomposition_table[target] for target in missing})
    return None
