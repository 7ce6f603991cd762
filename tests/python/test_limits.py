"""What docs/limits.md states, under a cap on memory, stack and processor time."""

import json
import os
import resource

import numpy as np
import onnx
import pytest
from commands import call, normal, outputs_of, parse, refusal, write
from onnx import helper

FLOAT = onnx.TensorProto.FLOAT


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (40,) * 2)


def field(number, content):
    """A protobuf field of bytes. Python's own encoder refuses deep nesting."""
    length, encoded = len(content), bytes([number << 3 | 2])
    while length > 127:
        encoded += bytes([length & 127 | 128])
        length >>= 7
    return encoded + bytes([length]) + content


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        branch = field(1, b"then_branch") + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, branch))
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x12")


def nested_text(depth):
    opening = "{ y = If(c) <then_branch = g () => (float y) " * depth
    return f'<ir_version: 10, opset_import: ["" : 18]> g (bool c) => (float y) {opening}'.encode()


WILD_AXIS = f"(float[2,2] x, int64 i) => (float[2] y) {{ y = Gather<axis={-(2**63)}>(x, i) }}"


def with_weight(dims):
    model = parse("(float x) => (float y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=FLOAT, dims=dims, raw_data=bytes(4))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: nested_graphs(5000), "100"),
        (lambda: nested_text(20000), "100"),
        (lambda: with_weight([1] * 100_000), "64"),
        (lambda: with_weight([2**40, 2**40]), "too large"),
        (lambda: with_weight([2**40]), "bytes"),
        (lambda: parse(WILD_AXIS).SerializeToString(), "no tensor has"),
    ],
    ids=["nesting", "nesting in text", "rank", "element count", "short weight", "axis"],
)
def test_past_a_limit_a_file_is_refused(content, message, tmp_path):
    (tmp_path / "in.onnx").write_bytes(content())
    assert message in refusal("optimize", "in.onnx", "out.onnx", cwd=tmp_path, preexec_fn=cap)


def test_huge_inputs_are_not_generated(tmp_path):
    model = write(tmp_path / "in.onnx", "(float[100000,100000] x) => (float[] y) { y = Relu(x) }")
    assert "too large" in refusal("run", model, preexec_fn=cap)


@pytest.mark.parametrize(
    "node", ["ConstantOfShape(big)", "Expand(one, big)", "Tile(one, big)", "Range(zero, far, step)"]
)
def test_huge_constants_are_not_folded(node, tmp_path):
    weights = {
        "big": [10**6, 10**6],
        "one": np.ones((1, 1), "f"),
        "zero": 0,
        "far": 10**12,
        "step": 1,
    }
    graph = f"""(float x) => (float y) {{ c = {node} f = Cast<to = 1>(c) s = Sin(f)
        m = ReduceMax<keepdims = 0>(s) y = Add(x, m) }}"""
    model = write(tmp_path / "in.onnx", graph, **weights)
    done = call("optimize", model, tmp_path / "out.onnx", "--no-verify", preexec_fn=cap)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out.onnx").stat().st_size < 10_000


@pytest.mark.parametrize("operator", ["Sin", "Transpose", "Identity", "Neg"])
@pytest.mark.parametrize("start", ["x", "w"], ids=["from an input", "from a weight"])
def test_nothing_recurses_on_a_long_chain(operator, start, tmp_path):
    count = 10_000
    model = parse(
        f"(float[2,2] x) => (float[2,2] t{count}) {{ t0 = Add({start}, w) }}", w=normal(2, 2)
    )
    nodes = [helper.make_node(operator, [f"t{i}"], [f"t{i + 1}"]) for i in range(count)]
    model.graph.node.extend(reversed(nodes))
    onnx.save(model, tmp_path / "in.onnx")
    done = call("optimize", "in.onnx", "out.onnx", "--no-verify", cwd=tmp_path, preexec_fn=cap)
    assert done.returncode == 0, done.stderr


LAYERS = """(float[n,512] x, int64[n] ids) => (float[n,512] y, float[n,512] early, int64[n] same) {
    e = Gather(a, ids) t = Transpose(a) h = MatMul(x, t) early = Tanh(h)
    list = SequenceConstruct(early, e) p = MatMul(early, b) q = Sin(p)
    index = ArgMax<axis = 0, keepdims = 0>(pair) picked = SequenceAt(list, index)
    r = MatMul(q, c) s = Sin(r) u = MatMul(s, d) same = Identity(ids)
    y = Sum(u, picked, e, x) }"""


def test_a_model_that_does_not_fit_runs_in_pieces(tmp_path):
    weights = {name: normal(512, 512, seed=i) / 20 for i, name in enumerate("abcd")} | {
        "pair": normal(2)
    }
    model = write(tmp_path / "in.onnx", LAYERS, **weights)
    inputs = {"x": normal(3, 512), "ids": np.array([5, 0, 511])}
    np.savez(tmp_path / "in.npz", **inputs)
    tight = {"cwd": tmp_path, "env": os.environ | {"ONNXSMITH_MEMORY_MB": "1"}}

    assert call("run", model, "--inputs", "in.npz", "--outputs", "out.npz", **tight).returncode == 0
    for actual, expected in zip(
        np.load(tmp_path / "out.npz").values(), outputs_of(model, **inputs), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)

    assert json.loads(call("optimize", model, "out.onnx", "--json", **tight).stdout)["verified"]
    wrong = write(tmp_path / "wrong.onnx", LAYERS, **weights | {"c": weights["c"] * 1.01})
    assert call("verify", model, wrong, **tight).returncode == 1
