"""Steps with sizes as values, repeated work, sequences, subgraphs and functions."""

import numpy as np
from onnx import helper, numpy_helper

from .algebra import reduced
from .graph import BOOL, F32, I32, I64, NUMBERS, Value, is_static, require, step, with_dim
from .layout import squeeze_at


def some_size(g):
    dims = [dim for value in g.values for dim in value.shape]
    return g.pick(2, *dims, *[dim for dim in dims if not is_static(dim)] * 3)


def size_expression(g, depth):
    """A random computation on sizes, as an int64 vector of one element."""
    if depth == 0:
        return g.size(g.pick(some_size(g), some_size(g), g.between(-3, 7)))
    a = size_expression(g, depth - 1)
    way = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Abs", "float", "narrow")
    if way in ("Neg", "Abs"):
        return g.op(way, a)
    if way == "narrow":
        return g.cast(g.cast(a, g.pick(I32, I32, np.dtype("u1"), BOOL)), I64)
    if way == "float":
        y = g.math(g.pick("Mul", "Div"), g.cast(a, F32), g.pick(2, 3, 0.5, 1.5))
        y = g.op(g.pick("Floor", "Ceil", "Identity"), y)
        y = g.cast(y, I64)
        y.exact = True
        return y
    require(g.opset >= {"Mod": 10, "Min": 12, "Max": 12}.get(way, 7))
    if way in ("Div", "Mod"):
        return g.op(way, a, g.size(g.pick(2, 3, 4, -2)))
    return g.op(way, a, size_expression(g, g.between(0, depth - 1)))


def size_test(g):
    require(g.opset >= 11)
    operands = [size_expression(g, g.pick(0, 0, 1)) for _ in range(2)]
    return g.op(g.pick("Less", "Greater", "Equal"), *operands, dtype=BOOL)


@step(4, NUMBERS)
def sizes_as_numbers(g, x):
    g.share(x)
    way = g.pick("expression", "expression", "expression", "Size", "Shape", "product", "test")
    if way == "expression":
        y = size_expression(g, g.between(1, 3))
    elif way == "test":
        y = size_test(g)
    else:
        y = g.op(
            "Size" if way == "Size" else "Shape", x, shape=[x.rank] * (way != "Size"), dtype=I64
        )
        y.exact = True
        if way != "product":
            return y
        y = reduced(g, "ReduceProd", y, [0])
    return g.math("Add", x, g.cast(y, x.dtype)) if g.chance(0.5) else y


@step(2, NUMBERS, opset=11, rank=1)
def from_shape(g, x):
    g.share(x)
    if g.chance(0.5):
        fill = numpy_helper.from_array(np.array([g.pick(0, 1, 2)], x.dtype))
        y = g.op("ConstantOfShape", g.sizes(x.shape), shape=x.shape, dtype=x.dtype, value=fill)
        return g.apply(y)
    start, delta = g.pick(0, 0, 1), g.pick(1, 1, 2)
    limit = squeeze_at(g, g.size(x.shape[-1] * delta + start), [0])
    y = g.op("Range", g.constant(start, I64), limit, g.constant(delta, I64), shape=x.shape[-1:])
    return g.math("Add", x, g.cast(y, x.dtype))


@step(1, opset=13, rank=1)
def data_dependent(g, x):
    """A size that only the data tells, and that is often 0."""
    require(x.exact)
    mask = g.op("Greater", x, g.constant(g.pick(0, 2, 4), F32), dtype=BOOL)
    (found,) = g.node("NonZero", [mask])
    (rows,) = g.node("Transpose", [found])
    (picked,) = g.node("GatherND", [x, rows])
    if g.chance(0.6):
        (count,) = g.node("Shape", [picked])
        parts = [count, g.constant([g.pick(1, -1)], I64)][:: g.pick(1, -1)]
        (picked,) = g.node("Reshape", [picked, *g.node("Concat", parts, axis=0)])
    total = Value(*g.node("ReduceSum", [picked], keepdims=0), F32, (), exact=False)
    return g.math("Add", total, g.cast(Value(*g.node("Size", [picked]), I64, ()), F32))


@step(2, NUMBERS)
def twice(g, x):
    """The same step again, with equal constants, or with other ones."""
    state, numbers = g.random.getstate(), g.numbers.bit_generator.state
    visible = len(g.values)
    first = g.apply(x)
    made = g.values[visible:]
    del g.values[visible:]
    other_numbers = g.chance(0.3)
    g.random.setstate(state)
    if not other_numbers:
        g.numbers.bit_generator.state = numbers
    second = g.apply(x)
    g.values.extend(made)
    return g.math("Add", first, second) if first.dtype == second.dtype in NUMBERS else second


@step(2, NUMBERS)
def folded(g, x):
    y = g.weight([dim if is_static(dim) else 1 for dim in x.shape], x.dtype)
    for _ in range(g.pick(1, 2)):
        y = g.apply(y)
    return g.math("Add", x, y) if y.dtype == x.dtype and g.chance(0.7) else y


@step(2, (F32, I64), opset=11, rank=1)
def sequence(g, x):
    axis = g.axis(x.rank)
    size, spelled = x.shape[axis], g.spell(axis, x.rank)
    way = g.pick("construct", "each", "chunks", "sizes")
    if way == "construct":
        shapes = [x.shape] * 2
        (items,) = g.node("SequenceConstruct", [x, g.op("Neg", x)])
    else:
        require(is_static(size) or way == "sizes")
        keep = way != "each" or g.chance(0.5)
        if way == "sizes":
            sizes, split = [1, size - 1], g.sizes([1, size - 1])
        else:
            chunk = 1 if way == "each" else g.pick(2, 3)
            sizes = [min(chunk, size - start) for start in range(0, size, chunk)]
            split = None if way == "each" else g.constant(chunk, I64)
        shapes = [x.shape[:axis] + (part,) * keep + x.shape[axis + 1 :] for part in sizes]
        (items,) = g.node("SplitToSequence", [x, split], axis=spelled, keepdims=int(keep))
    if len(shapes[0]) == x.rank and g.chance(0.3):
        at = g.pick(None, 0, 1, -1)
        position = None if at is None else g.constant(at, I64)
        (items,) = g.node("SequenceInsert", [items, g.op("Abs", x), position])
        shapes.insert(len(shapes) if at is None else at, x.shape)
    if len(shapes) > 1 and g.chance(0.2):
        at = g.pick(0, -1)
        (items,) = g.node("SequenceErase", [items, g.constant(at, I64)])
        del shapes[at]

    way = g.pick("at", "at", "at", "concat", "concat", "length")
    if way == "length":
        return g.op("SequenceLength", items, shape=[], dtype=I64)
    if way == "at":
        at = g.between(-len(shapes), len(shapes) - 1)
        y = g.op("SequenceAt", items, g.constant(at, I64), shape=shapes[at], dtype=x.dtype)
    else:
        stacks = len(shapes[0]) < x.rank or (len(set(shapes)) == 1 and g.chance(0.5))
        if stacks:
            shape = (*shapes[0][:axis], len(shapes), *shapes[0][axis:])
        else:
            shape = with_dim(x.shape, axis, sum(shape[axis] for shape in shapes))
        attributes = {"axis": g.spell(axis, len(shape)), "new_axis": int(stacks)}
        y = g.op("ConcatFromSequence", items, shape=shape, dtype=x.dtype, **attributes)
    y.exact = x.exact
    return y


def keeping_shape(g, x):
    """A few steps, whose result has the type and shape of `x`."""
    result = y = x
    for _ in range(g.between(0, 3)):
        y = g.apply(y)
        if (y.dtype, y.shape) == (x.dtype, x.shape):
            result = y
    return result


def flag(g):
    way = g.pick("constant", "sizes", "input")
    if way == "sizes":
        return size_test(g)
    if way == "input" and g.depth == 0:
        return g.input(BOOL, ())
    return g.constant(g.chance(0.5), BOOL)


@step(3, NUMBERS, opset=9)
def branch(g, x):
    require(g.depth < 2)
    condition = flag(g)
    if g.chance(0.2):
        condition = g.op("Not", condition)
    count = g.pick(1, 1, 2)
    (yes, a), (no, b) = (
        g.body([], lambda: distinct(g, [keeping_shape(g, x) for _ in range(count)]))
        for _ in range(2)
    )
    names = g.node("If", [condition], count, then_branch=yes, else_branch=no)
    exact = all(value.exact for value in a + b)
    return g.pick(*[g.share(Value(name, x.dtype, x.shape, exact)) for name in names])


def distinct(g, values):
    return [g.op("Identity", v) if v in values[:i] else v for i, v in enumerate(values)]


@step(2, NUMBERS, opset=11)
def loop(g, x):
    require(g.depth < 2)
    trips = g.pick(0, 1, 2, 3, some_size(g))
    require(is_static(trips) or max(trips.sizes) <= 5)
    grows = x.rank > 0 and g.chance(0.25)
    scans = not grows and g.chance(0.4) and trips != 0
    counter, going = Value(g.name(), I64, ()), Value(g.name(), BOOL, ())
    carried = Value(g.name(), x.dtype, x.shape, exact=x.dtype.kind == "i")

    def build():
        if grows:
            (longer,) = g.node("Concat", [carried, x], axis=0)
            size = g.op("Size", carried, shape=[], dtype=I64)
            return [going, g.math("Add", Value(longer, x.dtype, x.shape), g.cast(size, x.dtype))]
        y = keeping_shape(g, g.share(carried))
        # It shrinks, so that iterations do not amplify a difference in rounding.
        y = g.math("Div", g.op("Tanh", y, rounds=True) if x.dtype == F32 else y, 8)
        if g.chance(0.5):
            y = g.math("Add", y, g.pick(x, g.cast(counter, x.dtype)))
        return distinct(g, [going, g.mostly(y, carried), *[keeping_shape(g, x)] * scans])

    body, _ = g.body([counter, going, carried], build)
    count = squeeze_at(g, g.size(trips), [0])
    names = g.node("Loop", [count, g.constant(True), x], 1 + scans, body=body)
    shape = with_dim(x.shape, 0, x.shape[0] * (trips + 1)) if grows else x.shape
    shapes = [shape, (trips, *x.shape)]
    results = zip(names, shapes, strict=False)
    return g.pick(*[g.share(Value(name, x.dtype, s, carried.exact)) for name, s in results])


@step(1, opset=11, rank=2)
def scan(g, x):
    require(g.depth < 2)
    state, row = (Value(g.name(), F32, x.shape[1:], exact=False) for _ in range(2))

    def build():
        total = g.math("Add", g.op("Tanh", state), keeping_shape(g, g.share(row)))
        return distinct(g, [total, keeping_shape(g, total)])

    body, _ = g.body([state, row], build)
    start = reduced(g, "ReduceMax", x, [0], keep=False)
    names = g.node("Scan", [start, x], 2, body=body, num_scan_inputs=1)
    return g.pick(Value(names[0], F32, row.shape, False), Value(names[1], F32, x.shape, False))


@step(2, opset=13)
def call(g, x):
    require(g.depth < 2)
    argument = Value(g.name(), x.dtype, x.shape, exact=False)

    def build():
        y = g.op("LeakyRelu", argument, rounds=True)
        g.nodes[-1].attribute.append(helper.make_attribute_ref("alpha", 1))
        return [keeping_shape(g, g.share(y))]

    body, (result,) = g.body([argument], build, self_contained=True)
    imports = [helper.make_opsetid("", g.opset), helper.make_opsetid("local", 1)]
    signature = "local", body.name, [argument.name], [result.name]
    g.functions.append(helper.make_function(*signature, body.node, imports, ["alpha"]))
    for _ in range(g.pick(1, 2)):
        x = g.op(body.name, x, rounds=True, domain="local", alpha=g.pick(None, 0.3, -1.0))
    return x


@step(1, opset=15)
def optional(g, x):
    (wrapped,) = g.node("Optional", [x])
    if g.chance(0.3):
        return g.op("OptionalHasElement", wrapped, shape=[], dtype=BOOL)
    return Value(*g.node("OptionalGetElement", [wrapped]), x.dtype, x.shape, x.exact)
