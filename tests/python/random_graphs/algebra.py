"""Steps that compute."""

import math

import numpy as np
from onnx import numpy_helper

from .graph import (
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    NUMBERS,
    U8,
    Value,
    broadcast,
    each,
    is_static,
    require,
    step,
    with_dim,
)
from .layout import padded, permute, reshape_to, squeeze_at, unsqueeze_at


def partner(g, x):
    """Another value of the graph, or a weight, that broadcasts against `x`."""

    def fits(value):
        pairs = zip(value.shape[::-1], x.shape[::-1], strict=False)
        return value.dtype == x.dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    return (g.chance(0.5) and g.find(fits)) or g.operand(x)


def reduced(g, op, x, axes, keep=True):
    shape = [1 if axis in axes else dim for axis, dim in enumerate(x.shape)]
    shape = shape if keep else [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    implicit = len(axes) == x.rank and g.chance(0.4)
    return g.versioned(
        op, x, 13 if op == "ReduceSum" else 18, shape,
        rounds=op not in ("ReduceMax", "ReduceMin"),
        attributes={"keepdims": int(keep)},
        axes=None if implicit else [g.spell(axis, x.rank) for axis in axes],
    )  # fmt: skip


def clipped(g, x, low, high):
    if g.opset < 11:
        low, high = (None if bound is None else float(bound) for bound in (low, high))
        return g.op("Clip", x, min=low, max=high)
    return g.op("Clip", x, *[None if b is None else g.constant(b, x.dtype) for b in (low, high)])


@step(4)
def unary(g, x):
    op = g.pick("Relu", "Neg", "Abs", "Identity", "Sigmoid", "Tanh", "LeakyRelu", "Softplus", "Elu")
    y = g.op(op, x, rounds=op not in ("Relu", "Neg", "Abs", "Identity"))
    return g.op(op, y, rounds=not y.exact) if g.chance(0.2) else y


@step(1)
def rounding(g, x):
    require(x.exact)
    ops = ["Floor", "Ceil"] + ["Sign"] * (g.opset >= 9) + ["Round"] * (g.opset >= 11)
    for _ in range(g.pick(1, 2)):
        x = g.op(g.pick(*ops), x)
    return x


@step(5, NUMBERS)
def binary(g, x):
    extremes = ("Min", "Max") if g.opset >= (8 if x.dtype == F32 else 12) else ()
    sums = ("Sum",) if g.opset >= 8 and x.dtype == F32 else ()
    operands = [x, g.mostly(partner(g, x), x)][:: g.pick(1, -1)]
    return g.math(g.pick("Add", "Add", "Sub", "Mul", "Mul", *extremes, *sums), *operands)


@step(4, NUMBERS)
def with_constants(g, x):
    for _ in range(g.pick(1, 2, 2, 3)):
        op = g.pick("Add", "Sub", "Mul", "Div")
        operand = g.operand(x, 0.5, 2) if g.chance(0.6) else g.pick(2, 3, -2, -1, 4)
        x = g.math(op, operand, x) if op == "Sub" and g.chance(0.3) else g.math(op, x, operand)
    return x


@step(3, NUMBERS)
def neutral(g, x):
    op, number = g.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", 0), ("Mul", -1))
    if g.opset >= 9 and x.dtype == F32 and g.chance(0.2):
        fill = numpy_helper.from_array(np.array([number], F32))
        operand = g.op("ConstantOfShape", g.sizes(x.shape), shape=x.shape, dtype=F32, value=fill)
    else:
        shape = [g.pick(1, 2) if dim == 1 else 1 for dim in x.shape] if g.chance(0.3) else []
        operand = np.full(g.mostly(shape, [1] * (x.rank + 1)), number)
    return g.math(op, operand, x) if op != "Div" and g.chance(0.25) else g.math(op, x, operand)


@step(2)
def powers(g, x):
    if g.chance(0.3):
        return g.math("Pow", x, g.pick(0, 1, 2, 2, 3))
    base = g.math("Add", g.op("Abs", x), 0.5)
    for _ in range(g.pick(1, 2)):
        way = g.pick("Pow", "Sqrt", "Reciprocal", "Div")
        if way == "Pow":
            base = g.math("Pow", base, g.pick(0.5, -0.5, -1, 2, 1))
        else:
            base = g.math("Div", 1, base) if way == "Div" else g.math(way, base)
    return g.math(g.pick("Mul", "Div"), x, base) if g.chance(0.6) else base


@step(3)
def bound(g, x):
    for _ in range(g.pick(1, 2, 2, 3)):
        way = g.pick("Relu", "Clip", "Clip", "Min", "Max")
        if way == "Clip":
            x = clipped(g, x, g.pick(None, 0, 0, -1, 1, 2), g.pick(None, 6, 1, 0, -0.5, math.inf))
        elif way == "Relu" or g.opset < 8:
            x = g.op("Relu", x)
        else:
            x = g.math(way, x, g.pick(0, 1, -1, [0.5]))
    return x


@step(3, None)
def casts(g, x):
    start = x.dtype
    for _ in range(g.pick(1, 2, 2, 3)):
        options = [F32, F64, start] + [F16, I32, I64, BOOL] * x.exact + [U8] * (x.dtype.kind != "f")
        dtype = g.pick(*options)
        if dtype == F64 and not x.exact:
            continue
        x = g.cast(x, dtype)
    if x.dtype not in (F16, U8) and g.chance(0.5):
        return x
    like = g.find(lambda value: value.dtype == F32)
    if g.opset >= 15 and like and g.chance(0.3):
        return g.op("CastLike", x, like, dtype=F32)
    return g.cast(x, g.pick(F32, start) if start in NUMBERS else F32)


def condition(g, x):
    require(x.exact and (x.dtype == F32 or g.opset >= 11))
    other = g.mostly(partner(g, x), x)
    require(other.exact)
    ops = ["Less", "Greater"] + ["Equal"] * (g.opset >= 11) + ["GreaterOrEqual"] * (g.opset >= 12)
    return g.op(g.pick(*ops), x, other, shape=broadcast(x.shape, other.shape), dtype=BOOL)


@step(2, (BOOL,))
def logic(g, x):
    for _ in range(g.pick(1, 2)):
        op = g.pick("Not", "Not", "And", "Or", "Xor")
        x = g.op(op, x) if op == "Not" else g.math(op, x, g.pick(True, False, x, partner(g, x)))
    return x


@step(3, (F32, I64), opset=9)
def where(g, x):
    mask = condition(g, x) if g.chance(0.7) else g.constant(g.chance(0.5), BOOL)
    if g.chance(0.5):
        mask = logic(g, mask)
    if g.chance(0.15):
        return mask
    for _ in range(g.pick(1, 1, 2)):
        choices = [x, g.mostly(partner(g, x), x)][:: g.pick(1, -1)]
        shape = broadcast(mask.shape, *[choice.shape for choice in choices])
        x = g.op("Where", mask, *choices, shape=shape, dtype=x.dtype)
    return x


@step(3, rank=1)
def reduce(g, x):
    op = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2")
    for _ in range(g.pick(1, 1, 2)):
        if x.rank:
            axes, keep = g.some_axes(x.rank), g.chance(0.5)
            x = reduced(g, op, x, axes, keep)
            if g.chance(0.3):
                x = squeeze_at(g, x, axes) if keep else unsqueeze_at(g, x, axes)
    return x


@step(1, rank=1)
def softmax(g, x):
    axis = g.spell(g.axis(x.rank), x.rank)
    return g.op(g.pick("Softmax", "LogSoftmax"), x, rounds=True, axis=axis)


@step(1, rank=1)
def along_axis(g, x):
    axis = g.axis(x.rank)
    if g.opset >= 11 and g.chance(0.4):
        return g.op("CumSum", x, g.constant(g.spell(axis, x.rank), I64), rounds=True)
    require(x.exact)
    keep = g.chance(0.5)
    shape = x.shape[:axis] + (1,) * keep + x.shape[axis + 1 :]
    return g.op("ArgMax", x, shape=shape, dtype=I64, axis=g.spell(axis, x.rank), keepdims=int(keep))


@step(1)
def dropout(g, x):
    inputs = [x, g.constant(0.5, F32), g.constant(False)][: g.between(1, 3) if g.opset >= 12 else 1]
    return Value(g.node("Dropout", inputs, g.pick(1, 2))[0], x.dtype, x.shape, x.exact)


def batch_norm(g, x):
    require(x.rank >= 2 and is_static(x.shape[1]))
    terms = [g.weight(x.shape[1:2], low=low, high=1.5) for low in (-1, -1, -1, 0.3)]
    return g.op("BatchNormalization", x, *terms, rounds=True, epsilon=g.pick(None, 0.1))


def per_channel(g, x):
    """Scales and shifts that may fold into a neighbour."""
    for _ in range(g.pick(0, 1, 1, 2)):
        if x.rank >= 2 and is_static(x.shape[1]) and g.chance(0.35):
            x = batch_norm(g, x)
            continue
        operand = g.operand(x, 0.5, 2)
        if x.rank >= 2 and is_static(x.shape[1]) and g.chance(0.6):
            operand = g.weight([1] * g.pick(0, 1) + [x.shape[1]] + [1] * (x.rank - 2), F32, 0.5, 2)
        op = g.pick("Add", "Mul", "Mul", "Sub", "Div")
        x = g.math(op, operand, x) if op == "Sub" and g.chance(0.3) else g.math(op, x, operand)
    return x


@step(1, rank=2)
def normalize_batch(g, x):
    return per_channel(g, batch_norm(g, per_channel(g, x)))


def maybe_padded(g, x):
    if g.chance(0.6):
        return x
    begin, end = ([0, 0] + [g.mostly(g.between(0, 2), -1) for _ in x.shape[2:]] for _ in range(2))
    return padded(g, x, begin, end, g.mostly("constant", "edge"), g.mostly(0, 1, -9))


def slide(g, x, dilates, ceil_mode=False):
    """Random attributes of a sliding window, and the spatial sizes that they give."""
    count = x.rank - 2
    kernel = [g.pick(1, 1, 2, 3, 3) for _ in range(count)]
    strides = [g.pick(1, 1, 2, 3) for _ in kernel] if g.chance(0.5) else [1] * count
    dilations = [g.mostly(1, 2) if dilates else 1 for _ in kernel]
    pads = [g.axis(k) for k in kernel * 2] if g.chance(0.5) else [0] * 2 * count
    attributes = {"kernel_shape": kernel, "strides": strides}
    if set(dilations) != {1}:
        attributes["dilations"] = dilations
    elif g.chance(0.12):
        attributes["auto_pad"] = g.pick("SAME_UPPER", "SAME_LOWER")
        return attributes, [
            (dim + (s - 1)) // s for dim, s in zip(x.shape[2:], strides, strict=True)
        ]
    attributes["pads"] = pads if any(pads) or g.chance(0.5) else None
    sizes = []
    for i, dim in enumerate(x.shape[2:]):

        def size(length, i=i):
            room = length + pads[i] + pads[i + count] - (kernel[i] - 1) * dilations[i] - 1
            if not ceil_mode:
                return room // strides[i] + 1
            return min(-(-room // strides[i]) + 1, -(-(length + pads[i]) // strides[i]))

        sizes.append(each(size, dim))
    return attributes, sizes


@step(7, rank=3)
def conv(g, x):
    require(x.rank <= 4 and is_static(x.shape[1]))
    x = maybe_padded(g, per_channel(g, x) if g.chance(0.3) else x)
    require(x.rank <= 4 and is_static(x.shape[1]))
    channels = x.shape[1]
    group = g.pick(1, 1, channels, 2 - channels % 2)
    filters = group * g.pick(1, 2, 3)
    bias = g.pick(None, None, g.weight([filters]), g.weight([filters], low=0, high=g.pick(0, 1)))
    if g.chance(0.25):
        kernel, strides = ([g.between(1, most) for _ in x.shape[2:]] for most in (3, 2))
        pads = [g.axis((k + 1) // 2) for k in kernel]
        geometry = zip(x.shape[2:], kernel, strides, pads, strict=True)
        sizes = [(dim - 1) * s + (k - 2 * p) for dim, k, s, p in geometry]
        extra = [g.axis(stride) for stride in strides]
        sizes = [size + more for size, more in zip(sizes, extra, strict=True)]
        op, shape = "ConvTranspose", [channels, filters // group, *kernel]
        attributes = {"strides": strides, "pads": pads * 2, "output_padding": extra}
    else:
        attributes, sizes = slide(g, x, dilates=True)
        op, shape = "Conv", [filters, channels // group, *attributes["kernel_shape"]]
    w = g.weight(shape, low=-0.5, high=0.5)
    ends = []
    for _ in range(g.mostly(1, 2)):
        shape = [x.shape[0], filters, *sizes]
        y = g.op(op, x, w, bias, shape=shape, rounds=True, group=group, **attributes)
        ends.append(per_channel(g, y))
    return ends[0] if len(ends) == 1 else g.math("Add", *ends)


@step(3, rank=3)
def pool(g, x):
    require(x.rank <= 5)
    op = g.pick("MaxPool", "AveragePool")
    if g.chance(0.15):
        return g.op("Global" + op, x, shape=x.shape[:2] + (1,) * (x.rank - 2), rounds=True)
    x = maybe_padded(g, g.op("Relu", x) if g.chance(0.3) else x)
    ceil_mode = g.opset >= 10 and g.chance(0.25)
    attributes, sizes = slide(g, x, op == "MaxPool" and g.opset >= 10, ceil_mode)
    if ceil_mode:
        attributes["ceil_mode"] = 1
    if op == "AveragePool":
        attributes["count_include_pad"] = g.pick(None, 1)
    return g.op(op, x, shape=[*x.shape[:2], *sizes], rounds=op != "MaxPool", **attributes)


@step(1, opset=11, rank=4)
def resize(g, x):
    require(x.rank == 4)
    scales = [1, 1, g.pick(1, 1, 2, 0.5, 1.5), g.pick(1, 1, 2, 1.1)]
    pairs = zip(x.shape, scales, strict=True)
    shape = [each(lambda size, scale=scale: int(size * scale), dim) for dim, scale in pairs]
    empty = g.constant([], F32) if g.opset < 13 else None
    if g.chance(0.5):
        inputs = [empty, g.constant(scales, F32)]
    else:
        shape = with_dim(x.shape, 2, x.shape[2] * g.pick(1, 2))
        inputs = [empty, empty, g.sizes(shape)]
    return g.op("Resize", x, *inputs, shape=shape, rounds=True, mode=g.pick("nearest", "linear"))


def product(g, a, b):
    shape = broadcast(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1]
    return g.op("MatMul", a, b, shape=shape + (b.shape[-1:] if b.rank > 1 else ()), rounds=True)


def swap_last(g, x):
    return permute(g, x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@step(6, FLOATS, rank=1)
def matmul(g, x):
    if x.rank >= 2 and g.chance(0.2):
        x = swap_last(g, x)
    if g.chance(0.2):
        x = g.math(g.pick("Mul", "Div", "Add"), x, g.operand(x, 0.5, 2))
    inner, columns = x.shape[-1], g.pick(1, 2, 3, 4)
    if not is_static(inner) or g.chance(0.1):
        require(x.rank >= 2)
        y = product(g, x, swap_last(g, x))
    elif g.chance(0.2):
        y = product(g, x, swap_last(g, g.weight([columns, inner], x.dtype)))
    else:
        shapes = [inner, columns], [inner], [1, inner, columns]
        y = product(g, x, g.weight(g.mostly(*shapes), x.dtype))
    if y.rank and is_static(y.shape[-1]) and g.chance(0.6):
        y = g.math("Add", y, g.mostly(g.weight(y.shape[-1:], x.dtype), partner(g, y)))
    return per_channel(g, y) if x.dtype == F32 else y


@step(4, rank=2)
def gemm(g, x):
    leading = x.shape[:-1]
    x = reshape_to(g, x, [math.prod(leading), x.shape[-1]]) if x.rank > 2 else x
    require(is_static(x.shape[1]))
    (rows, inner), columns = x.shape, g.pick(1, 2, 3, 4)
    flip_a, flip_b = g.chance(0.2), g.chance(0.5)
    a = swap_last(g, x) if flip_a else per_channel(g, x) if g.chance(0.2) else x
    require(a.shape == (x.shape[::-1] if flip_a else x.shape))
    b = g.weight([inner, columns][:: -1 if flip_b else 1])
    c = g.weight(
        g.pick([columns], [columns], [1, columns], [], [rows if is_static(rows) else 1, 1])
    )
    y = g.op(
        "Gemm", a, b, None if g.opset >= 11 and g.chance(0.3) else c,
        shape=[rows, columns], rounds=True, transA=int(flip_a), transB=int(flip_b),
        alpha=g.mostly(None, 0.5), beta=g.mostly(None, 2.0, 0.0),
    )  # fmt: skip
    if len(leading) > 1 and g.chance(0.7):
        y = reshape_to(g, y, [*leading, columns])
    return swap_last(g, y) if g.chance(0.2) else per_channel(g, y)


@step(1, opset=12, rank=2)
def einsum(g, x):
    letters = "abcdef"[: x.rank]
    if is_static(x.shape[-1]) and g.chance(0.6):
        flip = g.pick(1, -1)
        equation = f"{letters},{(letters[-1] + 'z')[::flip]}->{letters[:-1]}z"
        inputs, shape = [x, g.weight([x.shape[-1], 3][::flip])], [*x.shape[:-1], 3]
    else:
        kept = g.random.sample(letters, g.between(1, x.rank))
        equation = f"{letters}->{''.join(kept)}"
        inputs, shape = [x], [x.shape[letters.index(letter)] for letter in kept]
    return g.op("Einsum", *inputs, shape=shape, rounds=True, equation=equation)


@step(1, opset=10)
def dequantized_weight(g, x):
    stored = g.constant(g.numbers.integers(0, 255, g.operand(x).shape), U8)
    scale, zero = g.constant(0.01, F32), g.constant(128, U8)
    return g.math("Mul", x, g.op("DequantizeLinear", stored, scale, zero, dtype=F32))


@step(1, rank=3)
def recurrent(g, x):
    require(x.rank == 3 and is_static(x.shape[2]))
    g.may_be_empty = False  # ONNX Runtime would abort
    op, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    weights = [g.weight([1, 2 * gates, width]) for width in (x.shape[2], 2)]
    state, shape = None, (1, x.shape[1], 2)
    if g.opset >= 9 and g.chance(0.7):
        fill = numpy_helper.from_array(np.array([g.mostly(0, 0.5)], F32))
        state = g.op("ConstantOfShape", g.sizes(shape), shape=shape, dtype=F32, value=fill)
    names = g.node(op, [x, *weights, None, None, state], 2, hidden_size=2)
    shapes = (x.shape[0], *shape), shape
    return g.pick(
        *[Value(name, F32, s, exact=False) for name, s in zip(names, shapes, strict=True)]
    )
