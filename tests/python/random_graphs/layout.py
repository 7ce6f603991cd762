"""Steps that move elements."""

import math

import numpy as np

from .graph import (
    BOOL,
    F32,
    FLOATS,
    I32,
    I64,
    NUMBERS,
    Value,
    broadcast,
    each,
    is_static,
    require,
    sizes_of,
    step,
    with_dim,
)

INT64_MAX = 2**63 - 1


def permute(g, x, perm):
    implicit = list(perm) == list(range(x.rank))[::-1] and g.chance(0.3)
    shape = [x.shape[axis] for axis in perm]
    return g.op("Transpose", x, shape=shape, perm=None if implicit else list(perm))


def is_ambiguous_when_empty(source, shape, target, allow_zero):
    """Whether an empty tensor could get a shape by accident, which `ops/infer.h` presumes away."""
    dynamic = {i: dim for i, dim in enumerate(shape) if not is_static(dim) and target[i] != -1}
    if -1 in target:
        return allow_zero and bool(dynamic)  # ONNX forbids a 0 beside the -1 then
    moved = any(i < len(source) and source[i] != dim for i, dim in dynamic.items())
    return moved and len(dynamic) > 1 and not allow_zero


def reshape_to(g, x, shape):
    target = list(shape)
    allow_zero = g.opset >= 14 and g.chance(0.25)
    for axis, dim in enumerate(target[: x.rank]):
        if dim == x.shape[axis] and not allow_zero and g.chance(0.3):
            target[axis] = 0
    if target and g.chance(0.5):
        dynamic = [axis for axis, dim in enumerate(target) if not is_static(dim)]
        target[g.pick(*dynamic) if dynamic else g.axis(len(target))] = -1
    if is_ambiguous_when_empty(x.shape, shape, target, allow_zero):
        g.may_be_empty = False
    return g.op("Reshape", x, g.sizes(target), shape=shape, allowzero=1 if allow_zero else None)


def unsqueeze_at(g, x, axes):
    shape = list(x.shape)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    return g.versioned("Unsqueeze", x, 13, shape, axes=[g.spell(a, len(shape)) for a in axes])


def squeeze_at(g, x, axes):
    axes = axes if g.opset >= 11 else sorted(axes)  # ONNX's checker misreads other orders there
    shape = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    return g.versioned("Squeeze", x, 13, shape, axes=[g.spell(axis, x.rank) for axis in axes])


def sliced(g, x, ranges):
    """`ranges` maps axes to start, end and step, which may be dynamic."""
    shape = x.shape
    for axis, (start, end, stride) in ranges.items():

        def count(size, start, end, stride=stride):
            # Going backwards, ONNX clamps a start before the axis to 0.
            return len(range(size)[max(start, -size) : end : stride])

        shape = with_dim(shape, axis, each(count, x.shape[axis], start, end))
    starts, ends, steps = (list(part) for part in zip(*ranges.values(), strict=True))
    axes = [g.spell(axis, x.rank) for axis in ranges]
    if axes == list(range(len(axes))) and g.chance(0.3):
        axes = None
    if g.opset < 10:
        require(is_static(*starts, *ends) and set(steps) == {1})
        return g.op("Slice", x, shape=shape, starts=starts, ends=ends, axes=axes)
    steps = None if set(steps) == {1} and g.chance(0.5) else steps
    rest = [part and g.constant(part, I64) for part in (axes, steps)]
    return g.op("Slice", x, g.sizes(starts), g.sizes(ends), *rest, shape=shape)


def joined(g, parts, axis):
    shape = with_dim(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return g.op("Concat", *parts, shape=shape, axis=g.spell(axis, len(shape)))


def padded(g, x, begin, end, mode="constant", value=0):
    shape = [dim + b + e for dim, b, e in zip(x.shape, begin, end, strict=True)]
    if g.opset < 11:
        require(x.dtype == F32)
        return g.op("Pad", x, shape=shape, pads=begin + end, mode=mode, value=float(value))
    fill = g.constant(value, x.dtype) if value or g.chance(0.3) else None
    axes = [axis for axis in range(x.rank) if begin[axis] or end[axis]]
    if g.opset < 18 or not axes or g.chance(0.7):
        return g.op("Pad", x, g.constant(begin + end, I64), fill, shape=shape, mode=mode)
    widths = g.constant([side[axis] for side in (begin, end) for axis in axes], I64)
    axes = g.constant([g.spell(axis, x.rank) for axis in axes], I64)
    return g.op("Pad", x, widths, fill, axes, shape=shape, mode=mode)


@step(5, None, rank=1)
def transpose(g, x):
    return permute(g, x, g.random.sample(range(x.rank), x.rank))


@step(5, None)
def reshape(g, x):
    shape = list(x.shape)
    for _ in range(g.pick(0, 1, 1, 1, 2, 3)):
        axis = g.between(0, len(shape))
        way = g.pick("merge", "merge", "split", "split", "one", "swap")
        if way == "one" or axis == len(shape):
            shape.insert(axis, 1)
        elif way == "merge":
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        elif way == "swap":
            shape[axis : axis + 2] = shape[axis : axis + 2][::-1]
        else:
            factor = g.pick(2, 2, 3, 4)
            if all(size % factor == 0 for size in sizes_of(shape[axis])):
                shape[axis : axis + 1] = [shape[axis] // factor, factor][:: g.pick(1, -1)]
    return reshape_to(g, x, shape)


@step(1, None, rank=1)
def flatten(g, x):
    axis = g.between(0, x.rank)
    shape = [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]
    return g.op("Flatten", x, shape=shape, axis=g.spell(axis, x.rank) if axis < x.rank else axis)


@step(2, None)
def unsqueeze(g, x):
    count = g.pick(1, 1, 2)
    return unsqueeze_at(g, x, g.random.sample(range(x.rank + count), count))


@step(3, None)
def squeeze(g, x):
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    require(ones)
    if is_static(*x.shape) and g.chance(0.2):
        return g.op("Squeeze", x, shape=[dim for dim in x.shape if dim != 1])
    return squeeze_at(g, x, g.random.sample(ones, g.between(1, len(ones))))


@step(4, None, rank=1)
def slice_(g, x):
    ranges = {}
    for axis in g.some_axes(x.rank):
        size = x.shape[axis]
        stride = g.mostly(1, 2, 2, 3, -1, -1, -2)
        other = g.pick(*g.pick(*g.values).shape, size) if g.values else size
        if stride < 0:
            start, end = g.pick(-1, -1, INT64_MAX, 2, -2, -9), g.pick(-INT64_MAX, -INT64_MAX, 0, -4)
        else:
            start = g.pick(0, 0, 0, 0, 1, 1, 2, -1, -2, -3, -100, size // 2, size - 1)
            end = g.pick(INT64_MAX, INT64_MAX, 2**31 - 1, size, size, 1, 2, 3, 5, -1, -2, other)
        ranges[axis] = (start, end, stride)
    return sliced(g, x, ranges)


@step(2, None, rank=1)
def concat(g, x):
    axis = g.axis(x.rank)
    outline = with_dim(x.shape, axis, None)
    parts = [x]
    for _ in range(g.pick(0, 1, 1, 1, 2, 3)):
        shape = with_dim(x.shape, axis, g.pick(0, 1, 2))
        if is_static(*shape) and g.chance(0.5):
            parts.insert(g.between(0, len(parts)), g.weight(shape, x.dtype))
            continue
        part = g.find(
            lambda v: (
                v.dtype == x.dtype and v.rank == x.rank and with_dim(v.shape, axis, None) == outline
            )
        )
        parts.insert(g.between(0, len(parts)), part or x)
    y = joined(g, parts, axis)
    way = g.pick("end", "end", "again", "take", "split")
    if way == "again":
        return joined(g, [y, x][:: g.pick(1, -1)], axis)
    if way == "take":
        index = g.axis(len(parts))
        start = sum(part.shape[axis] for part in parts[:index]) + g.mostly(0, 1)
        return sliced(g, y, {axis: (start, start + parts[index].shape[axis], g.mostly(1, 2))})
    if way == "split":
        return g.pick(*split_into(g, y, axis, [part.shape[axis] for part in parts]))
    return y


def split_into(g, x, axis, sizes):
    require(all(sizes_of(size)[0] > 0 for size in sizes))
    inputs, attributes = [x], {"axis": g.spell(axis, x.rank)}
    if len(set(sizes)) == 1 and g.chance(0.5):
        attributes["num_outputs"] = len(sizes) if g.opset >= 18 else None
    elif g.opset >= 13:
        inputs.append(g.sizes(sizes))
    else:
        require(is_static(*sizes))
        attributes["split"] = sizes
    names = g.node("Split", inputs, len(sizes), **attributes)
    return [
        g.share(Value(name, x.dtype, with_dim(x.shape, axis, size), x.exact))
        for name, size in zip(names, sizes, strict=True)
    ]


@step(3, (F32, I64, I32), rank=1)
def take_apart(g, x):
    """Cuts an axis by Split, Slice or Gather, and may put the parts together again."""
    axis = g.axis(x.rank)
    size = x.shape[axis]
    first = g.pick(1, 2, size // 2)
    sizes = g.pick([size], [first, size - first], [first, size - first], [1, 1, size - 2])
    way = g.pick("Split", "Slice", "Gather")
    if way == "Split":
        parts = split_into(g, x, axis, sizes)
    elif way == "Slice":
        starts = [sum(sizes[:i]) + g.mostly(0, 1) for i in range(len(sizes))]
        ends = [*starts[1:], g.pick(size, INT64_MAX)]
        parts = [sliced(g, x, {axis: (a, b, 1)}) for a, b in zip(starts, ends, strict=True)]
    else:
        require(is_static(size) and size <= 4)
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        indices = [g.constant(g.mostly(i, i - size, 0), I64) for i in range(size)]
        parts = [g.share(g.op("Gather", x, i, shape=shape, axis=axis)) for i in indices]
        parts = [unsqueeze_at(g, part, [axis]) for part in parts]
    if g.chance(0.3):
        return g.pick(*map(g.share, parts))
    if g.chance(0.4):
        parts = [g.op("Neg", part) if g.chance(0.6) else part for part in parts]
    return joined(g, g.mostly(parts, parts[::-1], parts[:2], parts[-2:]), axis)


@step(3, None, rank=1)
def gather(g, x):
    axis = g.axis(x.rank)
    size = x.shape[axis] if is_static(x.shape[axis]) else g.pick(1, 1, 2)
    start = g.axis(size)
    indices = g.pick(
        start, start, -1, [start], range(size), range(start, size), range(start, size, 2),
        range(size)[::-1], range(start - size, 0), g.numbers.integers(-size, size, (2, 2)),
    )  # fmt: skip
    indices = np.asarray(indices, g.mostly(I64, I32))
    indices = g.constant(indices if g.opset >= 11 else indices % size, indices.dtype)
    if g.opset >= 11 and g.chance(0.15):
        limit = squeeze_at(g, g.size(x.shape[axis]), [0])
        bounds = g.constant(0, I64), limit, g.constant(1, I64)
        indices = g.op("Range", *bounds, shape=[x.shape[axis]])
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    return g.op("Gather", x, indices, shape=shape, axis=g.spell(axis, x.rank))


@step(3, (*NUMBERS, BOOL), opset=8)
def expand(g, x):
    known = [dim for value in g.values for dim in value.shape]
    target = [g.pick(1, 2, 3, *known) if dim == 1 else g.pick(1, dim) for dim in x.shape]
    target = g.pick(target, target, target[1:], [g.pick(1, 2, *known), *target])
    sizes = g.sizes(target)
    if g.opset >= 11 and target and g.chance(0.3):
        # As PyTorch's exporter resolves -1.
        sizes = g.sizes([-1 if dim == 1 else dim for dim in target])
        keeps = g.op("Equal", sizes, g.constant([-1] * len(target), I64), dtype=BOOL)
        sizes = g.op("Where", keeps, g.constant([1] * len(target), I64), sizes, dtype=I64)
    y = g.op("Expand", x, sizes, shape=broadcast(x.shape, target))
    if x.dtype == BOOL or g.chance(0.5):
        return y
    other = g.find(lambda v: v.dtype == x.dtype and v.shape == y.shape) or g.operand(y)
    return g.math(g.pick("Add", "Mul", "Sub"), y, other)


@step(1, NUMBERS, rank=1)
def tile(g, x):
    repeats = [g.pick(1, 1, 1, 2, 3) for _ in x.shape]
    shape = [dim * count for dim, count in zip(x.shape, repeats, strict=True)]
    return g.op("Tile", x, g.sizes(repeats), shape=shape)


@step(2, NUMBERS, rank=1)
def pad(g, x):
    mode = g.mostly("constant", "edge", "reflect")
    widths = (0, 0, 0, 1, 1, 2, -1) if mode == "constant" else (0, 0, 1)
    begin, end = ([g.pick(*widths) for _ in x.shape] for _ in range(2))
    y = padded(g, x, begin, end, mode, g.mostly(0, 1, -2))
    if g.chance(0.7):
        return y
    axis = g.axis(x.rank)
    return sliced(g, y, {axis: (begin[axis], -end[axis] or INT64_MAX, 1)})


@step(1, FLOATS, rank=4)
def move_blocks(g, x):
    """DepthToSpace and SpaceToDepth, as operators or written out."""
    require(x.rank == 4)
    n, c, h, w = x.shape
    if is_static(c) and c % 4 == 0:
        shape = (n, c // 4, h * 2, w * 2)
        if x.dtype == F32 and g.chance(0.3):
            mode = g.pick("DCR", "CRD") if g.opset >= 11 else None
            return g.op("DepthToSpace", x, shape=shape, blocksize=2, mode=mode)
        blocks, perm = g.pick(
            ((n, c // 4, 2, 2, h, w), (0, 1, 4, 2, 5, 3)),
            ((n, 2, 2, c // 4, h, w), (0, 3, 4, 1, 5, 2)),
        )
    else:
        require(is_static(h, w) and h % 2 == 0 and w % 2 == 0)
        shape, blocks = (n, c * 4, h // 2, w // 2), (n, c, h // 2, 2, w // 2, 2)
        perm = g.pick((0, 3, 5, 1, 2, 4), (0, 1, 3, 5, 2, 4))
    perm = g.mostly(perm, (*perm[:3], perm[5], perm[4], perm[3]))
    return reshape_to(g, permute(g, reshape_to(g, x, blocks), perm), shape)


@step(4, None, rank=2)
def between_transposes(g, x):
    perm = g.random.sample(range(x.rank), x.rank)
    y = permute(g, x, perm)
    if x.dtype in NUMBERS and g.chance(0.3):
        other = permute(g, g.find(lambda v: (v.dtype, v.shape) == (x.dtype, x.shape)) or x, perm)
        y = g.math("Sub", y, other) if g.chance(0.6) else joined(g, [y, other], g.axis(x.rank))
    for _ in range(g.pick(0, 1, 1, 2)):
        y = g.apply(y)
    if y.rank != x.rank:
        return transpose(g, y) if y.rank else y
    return permute(g, y, g.mostly(np.argsort(perm).tolist(), perm))


@step(2, None, rank=1)
def between_reshapes(g, x):
    y = g.apply(g.follow(x, reshape, flatten, unsqueeze))
    require(math.prod(y.shape) == math.prod(x.shape))
    return reshape_to(g, y, x.shape)


@step(6, None)
def chain(g, x):
    family = g.pick(
        (reshape, flatten, squeeze, unsqueeze), (reshape, transpose), (slice_,), (pad,), (gather,),
        (expand, tile, unsqueeze), (slice_, gather, concat, unsqueeze, squeeze),
        (transpose, gather, slice_),
    )  # fmt: skip
    for _ in range(g.pick(2, 2, 3)):
        x = g.follow(x, *family)
    return x


def split_heads(g, x):
    require(is_static(x.shape[-1]) and x.shape[-1] % 2 == 0)
    y = reshape_to(g, x, [*x.shape[:-1], 2, x.shape[-1] // 2])
    return (
        permute(g, y, [*range(y.rank - 3), y.rank - 2, y.rank - 3, y.rank - 1]) if x.rank > 1 else y
    )


def combined(g, values):
    """A value that depends on all, and on their order."""
    total = values[0]
    for value in map(g.share, values[1:]):
        if value.shape == total.shape:
            total = g.math("Sub", g.op("Abs", total), value)
    return total


def alike(g, values, build):
    """Makes the same random choices for each value, or now and then other ones."""
    seed = g.random.random()
    for value in values:
        g.random.seed(g.mostly(seed, seed, g.random.random()))
        yield build(value)


@step(4, (F32, I64), rank=1)
def parallel_parts(g, x):
    axis = g.axis(x.rank)
    size = x.shape[axis]
    require(is_static(size) and size > 1)
    count = g.pick(*[count for count in (2, 3, 4) if size % count == 0] or [size])
    parts = split_into(g, x, axis, [size // count] * count)
    if g.chance(0.2) and size // count > 1:
        parts[:1] = split_into(g, parts[0], g.mostly(axis, 0), [1, size // count - 1])
        return combined(g, parts)
    steps = g.pick((squeeze,), (reshape,), (transpose,), (reshape, unsqueeze), (slice_, gather))
    parts = list(alike(g, parts, lambda part: g.follow(part, *steps)))
    if g.chance(0.3) and parts[0].rank and len({part.shape for part in parts}) == 1:
        return joined(g, parts, g.axis(parts[0].rank))
    return combined(g, parts)


@step(1, (F32, I64), opset=11, rank=1)
def scatter(g, x):
    size = x.shape[0]
    require(is_static(size))
    rows = g.mostly(
        list(range(size)), list(range(size))[::-1], [0] if size == 1 else range(1, size)
    )
    updates = g.op("Neg", x if len(rows) == size else sliced(g, x, {0: (1, size, 1)}))
    reduction = g.mostly(None, "add") if g.opset >= 16 else None
    indices = g.constant([[row] for row in rows], I64)
    return g.op("ScatterND", x, indices, updates, reduction=reduction)


@step(1, None, rank=1)
def select(g, x):
    """One position of an axis, as Slice and Squeeze."""
    axis, index = g.axis(x.rank), g.pick(0, 0, 1, -1, -2)
    y = sliced(g, x, {axis: (index, index + 1 or INT64_MAX, 1)})
    if g.opset >= 11 and g.chance(0.3):
        last = g.op("Sub", g.size(x.shape[axis]), g.constant([g.pick(1, 1, 2)], I64))
        y = g.op("Gather", x, last, shape=with_dim(x.shape, axis, 1), axis=axis)
    return squeeze_at(g, y, [axis])


@step(1, None, rank=1)
def joined_gathers(g, x):
    axis = g.axis(x.rank)
    require(is_static(x.shape[axis]))
    parts = []
    for count in (2, 3):
        indices = g.numbers.integers(0, x.shape[axis], count)
        fed = g.depth == 0 and g.chance(0.5)
        indices = g.input(I64, [count], feed=indices) if fed else g.constant(indices, I64)
        parts.append(g.op("Gather", x, indices, shape=with_dim(x.shape, axis, count), axis=axis))
    return joined(g, parts, axis)


def swap_in_three_axes(g, x):
    """Swaps the last two of four axes, as PyTorch's exporter does in attention."""
    require(x.rank == 4)
    batch, heads, length, width = x.shape
    flat = g.op("Reshape", x, g.sizes([-1, length, width]), shape=[batch * heads, length, width])
    shape = batch, heads, width, length
    return g.op("Reshape", permute(g, flat, [0, 2, 1]), g.sizes(shape), shape=shape)


@step(2, None, opset=9, rank=4)
def swap_in_branches(g, x):
    require(g.depth == 0 and x.rank == 4 and not is_static(*x.shape))
    if is_static(x.shape[2]):
        last = max(axis for axis, dim in enumerate(x.shape) if not is_static(dim))
        perm = [axis for axis in range(4) if axis != last]
        x = g.share(permute(g, x, [*perm[:2], last, perm[2]]))
    (yes, (y,)), (no, _) = (g.body([], lambda: [swap_in_three_axes(g, x)]) for _ in range(2))
    (name,) = g.node("If", [g.input(BOOL, ())], then_branch=yes, else_branch=no)
    return Value(name, x.dtype, y.shape, x.exact)
