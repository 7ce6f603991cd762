"""The steps that put TensorRT's attention plugins in place. The native library finds the blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import Error
from ...graph import Graph, Node


@dataclass(frozen=True)
class Site:
    """As `api::surgery::AttentionSite`."""

    root: Node
    query: Node
    key: Node
    value: Node
    last: Node | None
    heads: int
    head_size: int
    is_self: bool
    has_bias: bool

    @property
    def plugin(self) -> str:
        return "fMHA_V2" if self.is_self else "fMHCA"

    @property
    def is_unpacked(self) -> bool:
        """Whether it has three plain projections, and the closing Transpose."""
        projections = {node for node in (self.query, self.key, self.value) if node.op == "MatMul"}
        return len(projections) == 3 and not self.has_bias and self.last is not None


def find_sites(graph: Graph) -> list[Site]:
    sites = []
    for ids, heads, head_size, is_self, has_bias in graph._native.attention_sites():
        root, query, key, value, *last = (graph._handles.get(Node, i) for i in ids if i is not None)
        closing = last[0] if last else None
        sites.append(Site(root, query, key, value, closing, heads, head_size, is_self, has_bias))
    return sites


def pack(graph: Graph, nodes: Sequence[Node], heads: int, suffix: str) -> Node:
    """One MatMul for all. Their readers get their parts of it, so the graph stays right."""
    import numpy as np

    if not all(x is None or x.is_constant for node in nodes for x in node.inputs[1:]):
        graph.fold_constants()
    weights = []
    for node in nodes:
        weight = node.inputs[1] if node.op == "MatMul" else None
        if weight is None or not weight.is_constant or len(weight.shape or ()) != 2:
            raise Error(f"{node} is no MatMul with a constant matrix")
        if node.inputs[0] is not nodes[0].inputs[0]:
            raise Error(f"{nodes[0]} and {node} cannot be packed, as their inputs differ")
        weights.append(weight.values)
    rows, columns = weights[0].shape
    if any(weight.shape != (rows, columns) for weight in weights) or len(set(nodes)) < len(nodes):
        raise Error(f"{list(nodes)} are not distinct projections of one size")
    if heads < 1 or columns % heads:
        raise Error(f"{columns} columns cannot be split among {heads} heads")

    by_head = np.stack([weight.reshape(rows, heads, -1) for weight in weights], axis=2)
    matrix = graph.constant(by_head.reshape(rows, -1))
    product = graph.op("MatMul", nodes[0].inputs[0], matrix)
    kept = [0] * (len(product.shape or [0, 0, 0]) - 1)
    split = graph.op("Reshape", product, [*kept, *by_head.shape[1:]])
    for index, node in enumerate(nodes):
        part = graph.op("Gather", split, index, axis=len(kept) + 1)
        graph.replace(node, graph.op("Reshape", part, [*kept, columns]))
    packed = product.inputs[0]
    _name_projection(graph.cleanup(), packed, suffix)
    return packed


def insert_plugin(graph: Graph, site: Site, index: int, sm: int) -> tuple[bool, list[str]]:
    """Whether it did, and else why not."""
    known = set(graph.find(f"::{site.plugin}"))
    tokens = site.query.inputs[0]
    rule = f"insert_{'self' if site.is_self else 'cross'}_attention_plugin"
    count, refusals = graph._native.rewrite_for_tensorrt(rule, sm, [site.root._id])
    graph.cleanup()
    if count == 0:
        return False, refusals
    (plugin,) = set(graph.find(f"::{site.plugin}")) - known
    plugin.name = f"{site.plugin.removesuffix('_V2')}_{index}"
    parts = "QKV" if site.is_self else "KV"

    # As upstream spells them, which needs no Shape nodes.
    split = plugin.i(-1)
    if split.op == "Reshape" and len(split.i().output.shape or ()) == 3:
        split.name = f"Reshape_{index}"
        split.inputs[1] = graph.constant([0, 0, site.heads, len(parts), site.head_size])
        split.attrs.clear()
        product = split.i() if split.i().op == "MatMul" else split.i().i()
        _name_projection(graph.cleanup(), product, f"{parts}_{index}")
        if site.value.removed and site.key is site.value:
            graph._handles.attach(site.value, product._id)
    for closing in plugin.output.readers:
        target = closing.inputs[1] if closing.op == "Reshape" else None
        shape = closing.output.shape
        is_computed = target is not None and not target.is_constant
        if is_computed and tokens is not None and shape == tokens.shape and all(shape or [None]):
            closing.inputs[1] = closing.graph.op("Shape", tokens)
    graph.cleanup()
    return True, []


def _name_projection(graph: Graph, node: Node, suffix: str) -> None:
    node.name = f"MatMul_{suffix}"
    weight = node.inputs[1]
    if weight is not None and f"Weights_{suffix}" not in graph.tensors():
        weight.name = f"Weights_{suffix}"
