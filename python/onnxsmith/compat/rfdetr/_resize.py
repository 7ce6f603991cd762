"""Lets a Resize take its size from the skip connection that its result joins."""

from __future__ import annotations

from ...graph import Graph, Node, Value

_JOINS = ("Add", "Concat", "Mul", "Sub", "Sum")


def resize_to_skip(graph: Graph, node: Node) -> bool:
    """False if there is no such connection, or its size could change a result."""
    x = node.inputs[0]
    skip = _skip_connection(node) if len(node.inputs) == 3 and _scales_exactly(node) else None
    if skip is None or _depends_on(skip, node):
        return False
    import numpy as np

    leading = graph.op("Slice", graph.op("Shape", x), [0], [2], [0])
    spatial = graph.op("Slice", graph.op("Shape", skip), [2], [4], [0])
    left_out = None if graph.opset >= 13 else graph.constant(np.zeros(0, np.float32))
    node.inputs = [x, left_out, left_out, graph.op("Concat", leading, spatial, axis=0)]
    return True


def _scales_exactly(node: Node) -> bool:
    """Whether the ratio of the sizes is the scale, so that both sample at the same places."""
    x, _, scales = node.inputs
    if x is None or scales is None or not scales.is_constant or "axes" in node.attrs:
        return False
    factors = scales.values.tolist()
    crops = node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if crops or len(factors) != 4 or factors[:2] != [1, 1]:
        return False
    return all(
        (factor * (size if isinstance(size, int) else 1)).is_integer()
        for factor, size in zip(factors, x.shape or [None] * 4, strict=False)
    )


def _skip_connection(node: Node) -> Value | None:
    step = _next(node)
    join = _next(step) if step else None
    if step is None or join is None or join.op not in _JOINS or len(join.inputs) < 2:
        return None
    skip = join.inputs[0 if join.inputs[1] is step.output else 1]
    if skip is None or skip.is_constant or join.attrs.get("axis", 1) not in (1, -3):
        return None
    resized, stepped, other = (value.shape or [] for value in (node.output, step.output, skip))
    if not len(resized) == len(stepped) == len(other) == 4 or resized[2:] != stepped[2:]:
        return None
    # A fixed size beside another one is broadcast.
    pairs = zip(resized[2:], other[2:], strict=True)
    return None if any(isinstance(size, int) and size != own for own, size in pairs) else skip


def _next(node: Node) -> Node | None:
    readers = (reader for reader in node.output.readers if reader.graph is node.graph)
    return next((reader for reader in readers if reader.op != "Shape"), None)


def _depends_on(value: Value, node: Node) -> bool:
    """Any node with a subgraph is taken to read its result."""
    later = node.graph.nodes
    reached = {node}
    for other in later[later.index(node) + 1 :]:
        branches = other.op in ("If", "Loop", "Scan", "SequenceMap")
        if branches or any(x is not None and x.producer in reached for x in other.inputs):
            reached.add(other)
    return value.producer in reached
