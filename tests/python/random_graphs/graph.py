"""The graph under construction. A step takes one of its values and adds a few nodes."""

import math
import operator
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

NEWEST_OPSET = 28  # that ONNX Runtime loads
OPSETS = [*range(7, NEWEST_OPSET + 1), 11, 13, 13, 17, 18, 18, 20, 21, 23]
MAX_ELEMENTS = 6000

F16, F32, F64, I32, I64, U8, BOOL = map(np.dtype, ["e", "f", "d", "i", "q", "B", "?"])
FLOATS = (F32, F64)
NUMBERS = (F32, F64, I32, I64)

# The dynamic axes in each run. A graph is built to run in the first three, and may in the others.
RUNS = [
    {"n": 3, "m": 5},
    {"n": 1, "m": 1},
    {"n": 4, "m": 2},
    {"n": 0, "m": 3},
    {"n": 2, "m": 0},
    {"n": 1, "m": 8},
]
PLANNED_RUNS = 3


@dataclass(frozen=True, eq=False)
class Dim:
    """A dynamic size: its value in each planned run, and how a graph can compute it."""

    sizes: tuple
    name: str = None
    formula: tuple = None

    def __eq__(self, other):
        return isinstance(other, Dim) and self.sizes == other.sizes

    def __hash__(self):
        return hash(self.sizes)

    def __add__(self, other):
        return each(operator.add, self, other, op="Add")

    def __sub__(self, other):
        return each(operator.sub, self, other, op="Sub")

    def __mul__(self, other):
        return each(operator.mul, self, other, op="Mul")

    def __floordiv__(self, other):
        return each(operator.floordiv, self, other, op="Div")

    __radd__ = __add__
    __rmul__ = __mul__


def sizes_of(dim):
    return dim.sizes if isinstance(dim, Dim) else (dim,) * PLANNED_RUNS


def each(function, *dims, op=None):
    """Applies a function of sizes in each planned run."""
    sizes = tuple(map(function, *map(sizes_of, dims)))
    return sizes[0] if len(set(sizes)) == 1 else Dim(sizes, formula=op and (op, *dims))


def is_static(*dims):
    return not any(isinstance(dim, Dim) for dim in dims)


def broadcast(*shapes):
    rank = max(map(len, shapes))
    columns = zip(*[(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes], strict=True)
    result = []
    for column in columns:
        others = {dim for dim in column if dim != 1}
        require(len(others) <= 1)
        result.append(others.pop() if others else 1)
    return tuple(result)


def with_dim(shape, axis, dim):
    return (*shape[:axis], dim, *shape[axis + 1 :])


@dataclass(eq=False)
class Value:
    name: str
    dtype: np.dtype
    shape: tuple
    # No rule that only rounds differently can change it, so it may be compared, floored or cast.
    exact: bool = True

    @property
    def rank(self):
        return len(self.shape)


class NotApplicable(Exception):
    pass


def require(condition):
    if not condition:
        raise NotApplicable


STEPS = []


def step(weight=1, dtypes=(F32,), opset=7, rank=0, among=STEPS):
    """Registers a step for values of these types (None: any) and at least this rank."""

    def register(function):
        among.extend([(function, dtypes, opset, rank)] * weight)
        return function

    return register


def describe(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def describe_rank(value):
    return describe(value.name, value.dtype, [None] * value.rank)


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice(OPSETS)
        self.nodes, self.initializers, self.inputs, self.functions = [], [], [], []
        self.values = []  # those that steps may pick
        self.fixed_feeds = {}
        self.depth = 0
        self.may_be_empty = True
        self.self_contained = False  # within a function, which sees nothing of its caller
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def mostly(self, usual, *near_misses):
        return usual if self.chance(0.88) else self.pick(*near_misses)

    def between(self, low, high):
        return self.random.randint(low, high)

    def axis(self, rank):
        return self.random.randrange(rank)

    def some_axes(self, rank):
        return self.random.sample(range(rank), self.between(1, min(rank, self.pick(1, 2, 4))))

    def spell(self, axis, rank):
        """An axis, counted from either end."""
        return axis - rank if self.opset >= 11 and self.chance(0.3) else axis

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def node(self, op, inputs, outputs=1, **attributes):
        names = [self.name() for _ in range(outputs)]
        inputs = [getattr(value, "name", value) or "" for value in inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def op(self, op, *inputs, shape=None, dtype=None, rounds=False, **attributes):
        """A node with one output, which is like the first input unless stated."""
        shape = tuple(inputs[0].shape if shape is None else shape)
        require(len(shape) <= 6 and max(sizes_of(math.prod(shape))) <= MAX_ELEMENTS)
        require(all(sizes_of(dim)[0] > 0 for dim in shape))
        dtype = inputs[0].dtype if dtype is None else dtype
        exact = all(getattr(value, "exact", True) for value in inputs)
        exact = exact and not (rounds and dtype.kind == "f")
        value = Value(self.node(op, inputs, **attributes)[0], dtype, shape, exact)
        return self.share(value) if self.chance(0.15) else value

    def share(self, value):
        if value not in self.values:
            self.values.append(value)
        return value

    def math(self, op, *inputs, **attributes):
        """An operator that broadcasts and rounds. Numbers become constants."""
        dtype = next(value.dtype for value in inputs if isinstance(value, Value))
        inputs = [v if isinstance(v, Value) else self.constant(v, dtype) for v in inputs]
        shape = broadcast(*[value.shape for value in inputs])
        if op in ("Add", "Mul") and self.chance(0.3):
            inputs.reverse()
        return self.op(op, *inputs, shape=shape, rounds=True, **attributes)

    def versioned(self, op, x, since, shape, rounds=False, attributes=None, **arguments):
        """An operator whose integer lists are inputs from an opset on, and attributes before."""
        if self.opset >= since:
            lists = [None if v is None else self.constant(v, I64) for v in arguments.values()]
            return self.op(op, x, *lists, shape=shape, rounds=rounds, **(attributes or {}))
        return self.op(op, x, shape=shape, rounds=rounds, **arguments, **(attributes or {}))

    def cast(self, x, dtype):
        return self.op("Cast", x, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        tensor = numpy_helper.from_array(array)
        may_be_node = self.opset >= 9 or array.dtype.kind == "f"
        if self.self_contained or (may_be_node and self.chance(0.2)):
            return Value(self.node("Constant", [], value=tensor)[0], array.dtype, array.shape)
        value = Value(self.name(), array.dtype, array.shape)
        tensor.name = value.name
        self.initializers.append(tensor)
        return value

    def weight(self, shape, dtype=F32, low=-1.0, high=1.0):
        """Mostly a constant; now and then an input, with or without a default."""
        array = (self.numbers.uniform(low, high, shape) * (1 if dtype.kind == "f" else 4)).round(2)
        array = np.asarray(array > 0 if dtype == BOOL else array).astype(dtype)
        if self.depth > 0 or self.chance(0.95):
            return self.constant(array)
        value = self.input(dtype, array.shape, feed=array)
        if self.chance(0.5):
            self.initializers.append(numpy_helper.from_array(np.ones_like(array), value.name))
        return value

    def input(self, dtype, shape, feed=None):
        value = Value(self.name(), dtype, tuple(shape))
        self.inputs.append(value)
        if feed is not None:
            self.fixed_feeds[value.name] = feed
        return value

    def find(self, predicate):
        found = [value for value in self.values if predicate(value)]
        return self.random.choice(found) if found else None

    def operand(self, x, low=-1.0, high=1.0):
        """A weight that broadcasts against `x`, and may add axes to it."""
        shape = [dim if is_static(dim) and self.chance(0.5) else 1 for dim in x.shape]
        shape = shape[self.between(0, x.rank) :] if self.chance(0.93) else [1, *shape]
        return self.weight(shape, x.dtype, low, high)

    def size(self, dim):
        """Computes a size as an int64 vector of one element."""
        if is_static(dim) and self.chance(0.8):
            return self.constant([dim], I64)
        source = self.find(lambda value: dim in value.shape)
        if source is None or (not is_static(dim) and dim.formula and self.chance(0.3)):
            if is_static(dim):
                return self.constant([dim], I64)
            require(dim.formula)
            return self.op(dim.formula[0], *map(self.size, dim.formula[1:]))
        axis = source.shape.index(dim)
        if self.opset >= 15 and self.chance(0.3):
            return self.op("Shape", source, shape=[1], dtype=I64, start=axis, end=axis + 1)
        shape = self.op("Shape", source, shape=[source.rank], dtype=I64)
        way = self.between(0, 2)
        if way == 0:
            size = self.op("Gather", shape, self.constant([axis], I64), shape=[1])
        elif way == 1:
            size = self.versioned("Slice", shape, 10, [1], starts=[axis], ends=[axis + 1])
        else:
            index = self.constant(self.spell(axis, source.rank), I64)
            size = self.op("Gather", shape, index, shape=[])
            size = self.versioned("Unsqueeze", size, 13, [1], axes=[0])
        size.exact = True
        return size

    def sizes(self, dims):
        if is_static(*dims) and (not dims or self.chance(0.8)):
            return self.constant(list(dims), I64)
        parts = [self.size(dim) for dim in dims]
        return self.op("Concat", *parts, shape=[len(parts)], axis=0)

    def apply(self, x, steps=STEPS):
        """Applies one random step to `x`, or gives `x` if none fits."""
        for _ in range(12):
            function, dtypes, opset, rank = self.random.choice(steps)
            if self.opset < opset or x.rank < rank or (dtypes and x.dtype not in dtypes):
                continue
            marks = [(part, len(part)) for part in self.parts()]
            try:
                return self.share(function(self, x))
            except NotApplicable:
                for part, length in marks:
                    del part[length:]
        return x

    def parts(self):
        return self.nodes, self.initializers, self.inputs, self.functions, self.values

    def follow(self, x, *functions):
        """Applies one of these steps, so that they meet more often than by chance."""
        return self.apply(x, [entry for entry in STEPS if entry[0] in functions])

    def body(self, inputs, build, self_contained=False):
        """A subgraph, and its outputs. `build` gives those."""
        outer = self.nodes, self.initializers, self.values, self.self_contained
        self.nodes, self.initializers = [], []
        self.values = [] if self_contained else list(self.values)
        self.self_contained |= self_contained
        self.depth += 1
        try:
            outputs = build()
            produced = {name for node in self.nodes for name in node.output}
            outputs = [v if v.name in produced else self.op("Identity", v) for v in outputs]
            declared = [[describe_rank(value) for value in part] for part in (inputs, outputs)]
            return helper.make_graph(self.nodes, self.name(), *declared, self.initializers), outputs
        finally:
            self.nodes, self.initializers, self.values, self.self_contained = outer
            self.depth -= 1


@dataclass
class Sample:
    model: onnx.ModelProto
    runs: list  # pairs of sizes and feeds
    values: dict  # by name: those of the main graph that could be outputs


def random_feed(numbers, value, sizes):
    shape = [dim if is_static(dim) else sizes[dim.name] for dim in value.shape]
    if value.dtype == BOOL:
        return np.asarray(numbers.random(shape) < 0.5)
    if value.dtype.kind == "i":
        return np.asarray(numbers.integers(-5, 6, shape), value.dtype)
    # Some whole numbers, so that comparisons and bounds meet ties.
    array = numbers.normal(0, 1.5, shape)
    return np.asarray(np.where(numbers.random(shape) < 0.15, array.round(), array), value.dtype)


def generate(seed, favoured=None):
    """`favoured` is a list of further steps, which are then taken half of the time."""
    g = Graph(seed)
    n, m = (Dim(tuple(run[name] for run in RUNS[:PLANNED_RUNS]), name) for name in "nm")
    dynamic = g.chance(0.7)
    for _ in range(g.pick(1, 1, 2, 3)):
        shape = [g.pick(1, 2, 3, 4, 4, 6, 8) for _ in range(g.pick(1, 2, 2, 3, 3, 4, 4, 4))]
        if dynamic and g.chance(0.8):
            shape[0] = n
        if dynamic and g.chance(0.5):
            shape[g.axis(len(shape))] = m
        if g.inputs and g.chance(0.4):
            shape = g.inputs[0].shape
        x = g.share(g.input(g.mostly(F32, F64, I64, I32), shape))

    results = []
    for _ in range(g.between(2, 9)):
        steps = favoured if favoured and g.chance(0.5) else STEPS
        x = g.apply(x if g.chance(0.8) else g.random.choice(g.values), steps)
        results.append(x)
    read = {name for node in g.nodes for name in node.input}
    outputs = [
        v for v in g.values if g.chance(0.9 if v in results and v.name not in read else 0.06)
    ]
    outputs = [v for v in dict.fromkeys([*outputs, x]) if v not in g.inputs or v is x]

    inputs = [
        describe(v.name, v.dtype, [dim if is_static(dim) else dim.name for dim in v.shape])
        for v in g.inputs
    ]
    graph = helper.make_graph(g.nodes, "g", inputs, map(describe_rank, outputs), g.initializers)
    imports = [helper.make_opsetid("", g.opset)]
    ir_version = max(helper.find_min_ir_version_for(imports), 8 if g.functions else 4)
    if g.functions:
        imports.append(helper.make_opsetid("local", 1))
    model = helper.make_model(
        graph, opset_imports=imports, ir_version=ir_version, functions=g.functions
    )
    runs = []
    for sizes in RUNS if dynamic else RUNS[:2]:
        if 0 in sizes.values() and not g.may_be_empty:
            continue
        feeds = {v.name: random_feed(g.numbers, v, sizes) for v in g.inputs}
        runs.append((sizes, {name: g.fixed_feeds.get(name, feeds[name]) for name in feeds}))
    return Sample(model, runs, {value.name: value for value in g.values})
