"""What the calls of a traced graph do beside giving a result: alias, write, draw."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

_TRAINS = ("train", "training", "use_input_stats")
_STATISTICS = ("running_mean", "running_var")


def tensors_of(node: Node) -> list[Tensor]:
    """The fake tensors that it gave."""
    value = node.meta.get("val")
    if isinstance(value, Tensor):
        return [value]
    return [item for item in pytree.tree_leaves(value) if isinstance(item, Tensor)]


def storages(node: Node) -> set[int]:
    """Dynamo guards on strides, so fake tensors share a storage exactly where real ones will."""
    return {t.untyped_storage()._cdata for t in tensors_of(node) if t.layout is torch.strided}


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def written_by(node: Node) -> list[Node]:
    if not isinstance(node.target, OpOverload):
        return []
    given, schema = _arguments(node), node.target._schema
    names = [a.name for a in schema.arguments if a.alias_info is not None and a.alias_info.is_write]
    # The schemas of the norms do not tell.
    if any(given.get(flag) for flag in _TRAINS):
        names += _STATISTICS
    return [x for x in pytree.tree_leaves([given.get(n) for n in names]) if isinstance(x, Node)]


def statistics_read_by(node: Node) -> list[Node]:
    """Running statistics change in training without a new version."""
    given = _arguments(node)
    return [x for name in _STATISTICS if isinstance(x := given.get(name), Node)]


def returned_argument(node: Node) -> Node | None:
    """The argument that an in-place call gives back, where this node is that result."""
    call = node.all_input_nodes[0] if is_item(node) else node
    return next((x for x in written_by(call) if storages(x) == storages(node)), None)


def is_alias(node: Node) -> bool:
    """Whether it gives an argument back, or a view of one."""
    call = node.all_input_nodes[0] if is_item(node) else node
    own = storages(node)
    return any(own & storages(x) for x in call.all_input_nodes)


def is_random(node: Node, root: GraphModule) -> bool:
    if not isinstance(node.target, OpOverload):
        return any(is_random(inner, graph) for graph, inner in inner_calls(node, root))
    if torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    given = _arguments(node)
    if any(given.get(flag) is False for flag in _TRAINS):
        return False
    rates = ("dropout_p", "dropout", *(("p",) if "dropout" in node.target.name() else ()))
    return not any(given.get(rate) == 0 for rate in rates)


def inner_calls(node: Node, root: GraphModule) -> Iterator[tuple[GraphModule, Node]]:
    """Those in the subgraphs that it takes, each with its graph."""
    for argument in node.all_input_nodes:
        if (graph := subgraph_at(argument, root)) is not None:
            yield from ((graph, n) for n in graph.graph.nodes if n.op == "call_function")


def subgraph_at(node: Node, root: GraphModule) -> GraphModule | None:
    held = getattr(root, str(node.target), None) if node.op == "get_attr" else None
    return held if isinstance(held, GraphModule) else None


def _arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    if not isinstance(node.target, OpOverload):
        return {}
    declared = node.target._schema.arguments
    defaults = {a.name: a.default_value for a in declared if a.has_default_value()}
    return defaults | dict(zip((a.name for a in declared), node.args, strict=False)) | node.kwargs
