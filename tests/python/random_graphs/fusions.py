"""Steps that write out an operator, now and then with one thing wrong."""

import math

from .algebra import clipped, product, reduced, swap_last
from .graph import BOOL, F16, F32, F64, is_static, require, step
from .layout import combined, reshape_to, split_heads


def near(g, number):
    return g.mostly(number, number * 1.05, -number, [number])


def same(g, x):
    """`x` itself, or rarely something else of its shape."""
    return x if g.chance(0.95) else g.op("Tanh", x, rounds=True)


def multiply(g, *factors):
    """In any order."""
    x, *rest = factors
    g.random.shuffle(rest)
    if len(rest) == 2 and g.chance(0.3):
        return g.math("Mul", x, g.math("Mul", *rest))
    for factor in rest:
        x = g.math("Mul", x, factor)
    return x


def divide(g, x, number):
    return g.math("Div", x, number) if g.chance(0.6) else g.math("Mul", x, 1 / number)


def square(g, x):
    return g.math("Pow", x, g.mostly(2, 4)) if g.chance(0.5) else g.math("Mul", x, x)


def standardize(g, x, axes, center):
    if center:
        x = g.math("Sub", x, reduced(g, "ReduceMean", same(g, x), axes))
    axes = g.mostly(axes, g.some_axes(x.rank))
    variance = reduced(g, g.mostly("ReduceMean", "ReduceSum"), square(g, x), axes)
    variance = g.math("Add", variance, g.pick(0.01, 0.1, 0.5))
    way = g.pick("Div", "Div", "Reciprocal", "Pow", "One")
    if way == "Pow":
        return g.math("Mul", x, g.math("Pow", variance, g.mostly(-0.5, -1)))
    deviation = g.math("Sqrt", variance)
    if way == "Div":
        return g.math("Div", same(g, x), deviation)
    inverse = g.math("Div", 1, deviation) if way == "One" else g.math(way, deviation)
    return g.math("Mul", same(g, x), inverse)


def affine(g, x, shape):
    for op, probability in (("Mul", 0.8), ("Add", 0.6)):
        if g.chance(probability):
            x = g.math(
                op, x, g.weight(shape) if is_static(*shape) and g.chance(0.85) else g.operand(x)
            )
    return x


@step(4, rank=1)
def norm(g, x):
    if g.chance(0.1):
        return g.cast(standardize(g, g.cast(x, F64), [x.rank - 1], g.chance(0.5)), F32)
    first = g.mostly(x.rank - 1, g.axis(x.rank), g.axis(x.rank))
    axes = g.mostly(list(range(first, x.rank)), [first])
    if g.opset >= 17 and is_static(*x.shape[first:]) and g.chance(0.2):
        terms = [g.weight(x.shape[first:]) for _ in range(g.pick(1, 2))]
        y = g.op("LayerNormalization", x, *terms, rounds=True, axis=first, epsilon=0.1)
    else:
        y = standardize(g, x, axes, center=g.chance(0.6))
    return affine(g, y, x.shape[first:])


@step(2, rank=3)
def group_norm(g, x):
    channels = x.shape[1]
    require(is_static(channels))
    groups = g.pick(*[count for count in (1, 2, 3, channels) if channels % count == 0])
    y = reshape_to(g, x, [x.shape[0], groups, math.prod(x.shape[2:]) * (channels // groups)])
    if g.chance(0.7):
        g.may_be_empty = False  # ONNX Runtime would read past the end
        terms = [g.constant([g.mostly(number, 0.5)] * groups, x.dtype) for number in (1, 0)]
        y = g.op("InstanceNormalization", y, *terms, rounds=True, epsilon=0.1)
    else:
        y = standardize(g, y, [2], center=True)
    return affine(g, reshape_to(g, y, x.shape), [channels] + [1] * (x.rank - 2))


@step(3, opset=9)
def gelu(g, x):
    if g.chance(0.5):
        gate = g.math("Erf", divide(g, x, g.mostly(math.sqrt(2), 1.5)))
    else:
        cube = g.math("Pow", x, g.mostly(3, 2)) if g.chance(0.6) else multiply(g, x, x, x)
        inner = g.math("Add", x, g.math("Mul", cube, near(g, 0.044715)))
        gate = g.math("Tanh", g.math("Mul", inner, near(g, math.sqrt(2 / math.pi))))
    return multiply(g, same(g, x), g.math("Add", gate, near(g, 1)), near(g, 0.5))


@step(4)
def gated(g, x):
    way = g.pick("HardSigmoid", "Clip", "Clip", "Mish", "Swish", "Leaky", "Softplus")
    if way == "HardSigmoid":
        gate = g.math(way, x, alpha=g.mostly(1 / 6, None), beta=g.mostly(None, 0.5, 0.6))
    elif way == "Mish":
        written = g.chance(0.3)
        x = g.math("Tanh", x) if written else x
        soft = (
            g.math("Log", g.math("Add", g.math("Exp", x), 1)) if written else g.math("Softplus", x)
        )
        gate = g.math("Tanh", soft)
    elif way == "Swish":
        gate = g.math("Sigmoid", g.math("Mul", x, 1.702) if g.chance(0.3) else x)
    elif way == "Leaky":
        require(g.opset >= 9)
        scaled = g.math("Mul", x, g.pick(0.1, 0.2, 1.5, -0.5))
        return g.math("Max", x, scaled) if g.chance(0.5) else above(g, x, g.mostly(0, 1), scaled)
    elif way == "Softplus":
        require(g.opset >= 9)
        return above(g, x, g.mostly(20, 1), g.math("Softplus", x))
    else:
        gate = clipped(g, g.math("Add", x, near(g, 3)), g.mostly(0, None, 1), g.mostly(6, 5))
        if g.chance(0.5):
            return divide(g, g.math("Mul", same(g, x), gate), g.mostly(6, 5))
        gate = divide(g, gate, g.mostly(6, 5))
    return g.math("Mul", same(g, x), gate) if g.chance(0.85) else gate


@step(2, rank=1)
def written_softmax(g, x):
    axes = g.mostly([g.pick(x.rank - 1, g.axis(x.rank))], g.some_axes(x.rank))
    x = g.math("Tanh", x)
    if g.chance(0.6):
        x = g.math("Sub", x, reduced(g, "ReduceMax", x, g.mostly(axes, g.some_axes(x.rank))))
    powers = g.math("Exp", x)
    total = reduced(g, "ReduceSum", powers, axes, keep=g.mostly(True, False))
    if g.chance(0.2):
        return g.math("Sub", x, g.math("Log", total))
    y = g.math("Div", powers, total)
    return g.math("Log", y) if g.chance(0.2) else y


@step(2, rank=3)
def attention(g, x):
    x = g.math("Tanh", x)
    query, key, value = (g.math("Mul", x, g.operand(x)) for _ in range(3))
    scores = divide(g, product(g, query, swap_last(g, key)), g.pick(2, 3))
    if g.chance(0.5):
        scores = g.math("Add", scores, g.operand(scores))
    axis = g.spell(g.mostly(scores.rank - 1, scores.rank - 2), scores.rank)
    return product(g, g.op("Softmax", scores, rounds=True, axis=axis), value)


def above(g, x, threshold, otherwise):
    require(x.exact or threshold != 1)
    mask = g.op(g.mostly("Greater", "Less"), x, g.constant(threshold, F32), dtype=BOOL)
    return g.op("Where", mask, x, otherwise, dtype=F32)


@step(1, rank=3)
def instance_norm(g, x):
    axes = list(range(2, x.rank))
    if g.chance(0.4):
        return reduced(g, "ReduceMean", x, axes, keep=g.chance(0.6))
    return affine(g, standardize(g, x, axes, center=True), [x.shape[1]] + [1] * len(axes))


@step(1, rank=1)
def distributed_norm(g, x):
    """As Keras writes it."""
    require(is_static(x.shape[-1]))
    axes = g.mostly([x.rank - 1], g.some_axes(x.rank))
    mean = reduced(g, "ReduceMean", x, axes)
    variance = reduced(g, "ReduceMean", square(g, g.math("Sub", x, mean)), axes)
    inverse = g.math("Reciprocal", g.math("Sqrt", g.math("Add", variance, 0.1)))
    gain = g.math("Mul", inverse, g.weight(x.shape[-1:]))
    shift = g.math("Sub", g.weight(x.shape[-1:]), g.math("Mul", mean, gain))
    return g.math("Add", g.math("Mul", same(g, x), gain), shift)


@step(2, rank=2)
def sibling_products(g, x):
    require(is_static(x.shape[-1]))
    columns, biased, heads = g.pick(2, 4), g.chance(0.6), g.chance(0.5)
    results = []
    for _ in range(g.pick(2, 3, 3, 4)):
        y = product(g, x, g.weight([x.shape[-1], g.mostly(columns, 6)]))
        if g.mostly(biased, not biased):
            y = g.math("Add", y, g.mostly(g.weight(y.shape[-1:]), g.operand(y)))
        results.append(split_heads(g, y) if heads else y)
    return combined(g, results)


@step(1, opset=17, rank=1)
def half_precision_norm(g, x):
    """Only its shape and its NaNs are compared, as the tolerance is that of float32."""
    y = standardize(g, g.cast(g.cast(x, F16), F32), [x.rank - 1], center=g.chance(0.5))
    return g.op("IsNaN", g.cast(y, F16), dtype=BOOL)
