"""Calls the graph API at random, with parts that are removed, foreign, expired or absurd.

It runs as a program, so that a crash fails one test: `python graph_abuse.py FIRST_SEED COUNT`.
"""

import gc
import random
import sys

import numpy as np
import onnx
from graph_models import BRANCHES, LAYERS, parse

import onnxsmith
from onnxsmith.graph import Graph, Node, Refusal, Value, load, rule

LOOP = """
looping (float[N,4] x, int64 n, float[4] b) => (float[N,4] y, float[N,2] p, float[N,2] q)
<float[4] b = {1,2,3,4}>
{
  k = Constant<value = float {2}>()
  p, q = Split<axis = 1>(x)
  u = my.Thing(x)
  y = Loop(n, "", x) <body = step (int64 i, bool c, float[N,4] s) => (bool d, float[N,4] t)
    { d = Identity(c)  r = Mul(s, k)  t = Add(r, b) }>
}
"""
SOURCES = [parse(text).SerializeToString() for text in (LAYERS, BRANCHES, LOOP)]
OPERATORS = [
    *(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain),
    *["Add", "Relu", "Identity", "Concat", "Shape", "Reshape", "Transpose", "Cast", "Neg"] * 20,
    *["my::Thing", "::Plugin", "Return", "CompositeGelu", "", "::"] * 3,
]
NAMES = ["x", "y", "w", "a", "N", "", "\udcff", "a\0b", "fresh"]
ATTRIBUTES = ["axis", "axes", "alpha", "perm", "to", "value", "body", "then_branch", "keepdims"]
JUNK = [
    *(None, 0, 1, -1, 7, 2**62, -(2**63), 2**70, 0.5, float("nan"), True, "x", b"\xff", object()),
    *([], [0], [1, 0], [-1, 2], [2**40, 2**40], [1.5], [[1], [2, 3]], ["N", 4], [None, "M"]),
    *(np.float16, np.zeros((0, 4), np.float32), np.ones((4, 4), np.float32), np.array(["s"])),
]
EXPECTED = (onnxsmith.Error, LookupError, TypeError, ValueError, AttributeError)


class Abuser:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.graphs = [load(self.pick(SOURCES)) for _ in range(2)]
        self.parts = {Graph: [], Node: [], Value: []}
        self.depth = self.successes = 0
        for graph in self.graphs:
            self.keep([graph, graph.find(), list(graph.tensors().values())])

    def keep(self, result):
        if isinstance(result, list):
            for item in result:
                self.keep(item)
        elif type(result) in self.parts:
            self.parts[type(result)].append(result)

    def some(self, kind, graph):
        """Mostly a live part of this graph."""
        chance = self.random.random()
        if chance < 0.1:
            return self.pick(JUNK)
        if chance < 0.25:
            return self.pick(self.parts[kind])
        return self.pick(graph.find() if kind is Node else list(graph.tensors().values()))

    def act(self, g):
        pick, junk = self.pick, self.pick(JUNK)
        node, value = self.some(Node, g), self.some(Value, g)
        values = [self.some(Value, g) for _ in range(pick([0, 1, 1, 1, 2, 2, 3]))]
        attributes = {pick(ATTRIBUTES): junk} if self.random.random() < 0.3 else {}
        actions = [
            lambda: g.op(pick(OPERATORS), *values, outputs=pick([1, 1, 1, 2, 0]), **attributes),
            lambda: g.replace(value, g.op(pick(OPERATORS), value, *values[1:], **attributes)),
            lambda: g.replace(value, values[0]),
            lambda: g.remove(node, bypass=pick([False, True])),
            lambda: g.cleanup(remove_unused_graph_inputs=pick([False, True])),
            lambda: g.add_input(pick(NAMES), pick([np.float32, np.int64, junk]), junk),
            lambda: g.add_output(value, pick([None, *NAMES])),
            lambda: g.constant(junk, pick([None, *NAMES])),
            lambda: g.outputs.pop(),
            lambda: g.to_bytes(check=pick([False, True])),
            lambda: g.apply(
                self.rule(), pick(["fold_constants", "remove_identity", "trim_branches"])
            ),
            lambda: setattr(g, "outputs", values),
            lambda: setattr(node, "inputs", values),
            lambda: node.inputs.__setitem__(pick([0, 1, -1]), value),
            lambda: node.attrs.__setitem__(pick(ATTRIBUTES), junk),
            lambda: node.attrs.clear(),
            lambda: setattr(node, "op", pick(OPERATORS)),
            lambda: setattr(value, "name", pick(NAMES)),
            lambda: setattr(value, pick(["values", "shape", "dtype"]), junk),
            lambda: [node.graph, node.inputs, node.outputs, list(node.attrs.values()), repr(node)],
            lambda: [value.readers, value.producer, value.shape, value.dtype, value.values],
            lambda: [node.o(pick([0, 1])), node.i(pick([0, 1]))],
        ]
        return pick(actions)()

    def step(self, g):
        try:
            self.keep(self.act(g))
        except EXPECTED:
            return
        self.successes += 1

    def rule(self):
        calls = iter(range(6 if self.depth == 0 else 0))

        @rule()
        def wild(g, node):
            if next(calls, None) is None:
                return None
            self.keep([g, node, node.inputs])
            self.depth += 1
            for _ in range(3):
                self.step(self.pick([g, g, *self.graphs]))
            self.depth -= 1
            if self.random.random() < 0.2:
                raise Refusal("no")
            values = list(g.tensors().values())
            return self.pick([None, self.pick(values), node.inputs[:1], node.outputs[::-1]])

        return wild

    def run(self):
        for _ in range(60):
            self.step(self.pick([*self.graphs * 4, self.pick(self.parts[Graph])]))
        del self.graphs[1]
        gc.collect(0)
        for g in self.graphs:
            serialized = g.to_bytes(check=False)
            check_order(onnx.load_model_from_string(serialized).graph, set())
            try:
                onnxsmith.optimize(serialized, rules=[self.rule()], verify=False, quiet=True)
            except EXPECTED:
                continue
        return self.successes


def check_order(graph, outer):
    """Each name is defined once, and before it is read."""
    defined = outer | {item.name for item in (*graph.input, *graph.initializer)}
    for node in graph.node:
        assert set(node.input) - {""} <= defined, node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                check_order(attribute.g, defined)
        assert not defined & set(node.output), node
        defined |= set(node.output) - {""}
    assert {output.name for output in graph.output} <= defined


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print("seed", seed, flush=True)
        print("successes", Abuser(seed).run())
