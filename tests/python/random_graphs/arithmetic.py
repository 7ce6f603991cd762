"""Steps that do more arithmetic than they need, and their near misses.

They have a list of their own, so that the seeds of the other steps keep their graphs.
"""

import math
from functools import partial

from . import algebra, fusions, layout
from .algebra import batch_norm, per_channel, product, swap_last
from .graph import F32, each, is_static, require, step
from .layout import joined, permute, reshape_to, split_into, unsqueeze_at

STEPS = []
RULES = {
    "compute_before_upsample",
    "compute_only_what_is_read",
    "compute_repeats_once",
    "merge_consecutive_layers",
    "merge_parallel_layers",
    "merge_scale_into_weights",
    "reorder_products",
    "split_conv_of_upsample",
}
own_step = partial(step, among=STEPS)


def linear(g, x, outputs, bias=0.6):
    require(is_static(x.shape[-1]))
    if x.rank > 2 and g.chance(0.25):
        rows = reshape_to(g, x, [math.prod(x.shape[:-1]), x.shape[-1]])
        return reshape_to(g, linear(g, rows, outputs, bias), [*x.shape[:-1], outputs])
    if x.rank == 2 and g.chance(0.5):
        weight, addend = g.weight([outputs, x.shape[1]]), g.weight([outputs])
        return g.op(
            "Gemm", x, weight, addend, shape=[x.shape[0], outputs], rounds=True,
            transB=1, alpha=g.mostly(None, 0.5), beta=g.mostly(None, 2.0),
        )  # fmt: skip
    y = product(g, x, g.weight([x.shape[-1], outputs]))
    return g.math("Add", y, g.weight([outputs])) if g.chance(bias) else y


def convolved(g, x, outputs, kernel, stride=1, dilation=1, groups=1):
    """Its padding keeps the size at a stride of 1, and is now and then all on one side."""
    require(is_static(x.shape[1]) and x.rank <= 5)
    g.may_be_empty = False
    reach = [(taps - 1) * dilation for taps in kernel]
    begin = [g.mostly(total // 2, 0, total) for total in reach]
    end = [total - first for total, first in zip(reach, begin, strict=True)]
    weight = g.weight([outputs, x.shape[1] // groups, *kernel])
    sizes = [each(lambda size: -(-size // stride), dim) for dim in x.shape[2:]]
    return g.op(
        "Conv", x, weight, g.weight([outputs]) if g.chance(0.6) else None,
        shape=[x.shape[0], outputs, *sizes], rounds=True, group=groups, pads=begin + end,
        strides=[stride] * len(kernel), dilations=[dilation] * len(kernel),
    )  # fmt: skip


def some_kernel(g, x):
    return [g.pick(1, 1, 2, 3) for _ in x.shape[2:]]


def attended(g, x):
    g.may_be_empty = False  # ONNX Runtime's Attention takes no empty tensor
    width = x.shape[-1]
    q, k, v = (linear(g, x, width) if g.chance(0.6) else x for _ in range(3))
    scores = g.math("Mul", product(g, q, swap_last(g, k)), 0.25)
    return product(g, g.op("Softmax", scores, rounds=True, axis=x.rank - 1), v)


def block(g, x):
    """A few layers, most of which work row by row."""
    for _ in range(g.between(1, 3)):
        way = g.pick("Linear", "Linear", "Residual", "Attention", "Conv", "Other", "Other")
        if way == "Other" or not is_static(x.shape[-1]):
            others = algebra.unary, algebra.binary, algebra.softmax, algebra.reduce, fusions.norm
            x = g.follow(x, *others, layout.transpose, layout.reshape, layout.concat)
        elif way == "Conv" and x.rank >= 3:
            x = convolved(g, x, g.pick(2, 4), some_kernel(g, x))
        elif way == "Attention" and x.rank >= 2:
            x = attended(g, x)
        elif way == "Residual":
            x = g.math("Add", x, g.op("Tanh", linear(g, x, x.shape[-1]), rounds=True))
        else:
            x = linear(g, x, g.pick(2, 4, 8))
        require(x.rank > 0 and x.dtype == F32)
    return x


@own_step(4, rank=2)
def partly_read(g, x):
    y = block(g, x)
    if g.chance(0.2):
        g.share(g.follow(y, layout.gather, layout.slice_))
    return g.follow(y, layout.gather, layout.slice_)


@own_step(3, opset=8, rank=1)
def repeated(g, x):
    if g.chance(0.6):
        x = unsqueeze_at(g, x, [g.axis(x.rank)])
    return block(g, g.follow(x, layout.expand, layout.tile))


def upsampled(g, x, scales):
    pairs = zip(x.shape, scales, strict=True)
    shape = [each(lambda size, scale=scale: int(size * scale), dim) for dim, scale in pairs]
    mode = g.mostly("nearest", "linear")
    if g.opset < 11:
        op = "Resize" if g.opset == 10 else "Upsample"
        return g.op(op, x, g.constant(scales, F32), shape=shape, rounds=True, mode=mode)
    empty = g.constant([], F32) if g.opset < 13 else None
    inputs = [empty, g.constant(scales, F32)] if g.chance(0.6) else [empty, empty, g.sizes(shape)]
    mapping = g.pick(None, "asymmetric", "align_corners")
    return g.op(
        "Resize", x, *inputs, shape=shape, rounds=True, mode=mode,
        coordinate_transformation_mode=mapping,
    )  # fmt: skip


@own_step(4, opset=9, rank=4)
def after_upsample(g, x):
    require(x.rank == 4)
    g.may_be_empty = False
    scales = [1, 1, g.pick(2, 2, 3, 1.5), g.pick(2, 2, 1)]
    if g.chance(0.4):
        wide = convolved(g, x, 16, [1, 1])
        skip = g.op("Neg", upsampled(g, convolved(g, x, 1, [1, 1]), scales))
        parts = [upsampled(g, g.op("Relu", wide), scales), convolved(g, skip, 1, [3, 3])]
        return convolved(g, joined(g, parts[:: g.pick(1, -1)], 1), 2, g.mostly([1, 1], [1, 3]))
    y = upsampled(g, x, scales)
    if g.chance(0.6):
        y = convolved(g, y, g.pick(1, 3), g.mostly([1, 1], [3, 1]), stride=g.mostly(1, 2))
    return g.follow(per_channel(g, y), algebra.unary, algebra.binary, fusions.gated)


def summed(g, terms):
    g.may_be_empty = False  # the maximum of nothing is infinite, and inf - inf is not 0 * inf
    g.random.shuffle(terms)
    if g.opset >= 8 and g.chance(0.2):
        return g.math("Sum", *terms)
    while len(terms) > 1:
        terms.insert(g.pick(0, 1), g.math(g.mostly("Add", "Sub"), terms.pop(), terms.pop()))
    return terms[0]


@own_step(3, rank=3)
def parallel_convolutions(g, x):
    channels, stride = x.shape[1], g.pick(1, 1, 2)
    terms = []
    for kernel in [[3] * (x.rank - 2), *(some_kernel(g, x) for _ in range(g.pick(0, 1, 2)))]:
        groups, dilation = g.pick(1, 1, channels), g.mostly(1, 2)
        y = convolved(g, fusions.same(g, x), channels, kernel, stride, dilation, groups)
        terms.append(batch_norm(g, y) if g.chance(0.3) else y)
    if stride == 1:
        terms.append(per_channel(g, x))
    return summed(g, terms)


@own_step(3, rank=1)
def adapted(g, x):
    outputs = g.pick(x.shape[-1], 4)
    require(is_static(outputs))
    terms = [linear(g, x, outputs)]
    for _ in range(g.pick(1, 1, 2)):
        low = linear(g, fusions.same(g, x), g.pick(1, 2), bias=0.2)
        terms.append(g.math("Mul", linear(g, fusions.same(g, low), outputs, bias=0.2), 0.5))
    return summed(g, terms + [x] * (outputs == x.shape[-1] and g.chance(0.5)))


@own_step(3, rank=2)
def consecutive(g, x):
    way = g.pick("Linear", "Conv", "Computed")
    if way == "Computed":
        column = g.op("Tanh", linear(g, x, 1), rounds=True)
        return product(g, product(g, x, swap_last(g, x)), column)
    for outputs in (g.pick(1, 8), g.pick(2, 3)):
        if way == "Conv" and x.rank >= 3:
            kernel = some_kernel(g, x) if g.chance(0.5) else [1] * (x.rank - 2)
            x = convolved(g, x, outputs, kernel, g.mostly(1, 2), g.mostly(1, 2))
        else:
            x = linear(g, x, outputs)
    return x


@own_step(2, rank=2)
def scaled_heads(g, x):
    rows = x.shape[:-1]
    y = reshape_to(g, linear(g, x, 8), [*rows, 4, 2])
    if g.chance(0.3):
        return g.math("Mul", y, g.weight(g.pick([2], [4, 1], [4, 2])))
    y = permute(g, y, [*range(x.rank - 2), x.rank - 1, x.rank - 2, x.rank])
    q, k = split_into(g, y, x.rank - 2, g.pick([2, 2], [3, 1]))
    if g.chance(0.4):
        low, high = split_into(g, q, x.rank, [1, 1])
        turned = joined(g, [g.op("Neg", high), low], x.rank)
        q = g.math("Add", g.math("Mul", q, g.operand(q)), g.math("Mul", turned, g.operand(q)))
    scores = g.math("Div", product(g, fusions.same(g, q), swap_last(g, k)), 3)
    return g.follow(scores, layout.gather, layout.slice_) if g.chance(0.4) else scores
