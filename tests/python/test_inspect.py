import dataclasses
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import torch
from commands import COMMAND, call, normal, parse, refusal, report, write
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import onnxsmith

LINEAR = "(float[batch, 4] x) => (float[batch, 3] y) { p = MatMul(x, w) y = Relu(p) }"


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.ConvTranspose2d(8, 4, 2, groups=2)
        )
        self.head = nn.Linear(4, 5)

    def forward(self, x):
        tokens = self.stem(x).flatten(2).transpose(1, 2)
        return self.head(torch.einsum("bic,bjc->bij", tokens, tokens).softmax(-1) @ tokens)


def export_with(exporter, model, x, path):
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    if exporter == "onnxsmith":
        onnxsmith.export(model, (x,), path, **options)
    else:
        torch.onnx.export(model, (x,), path, dynamo=exporter == "dynamo", **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "exporter", ["onnxsmith", "tracer", pytest.param("dynamo", marks=pytest.mark.sweep)]
)
def test_counts_by_module_match_pytorch(exporter, onnx_path):
    model, x = Network().eval(), torch.randn(2, 3, 9, 9)
    export_with(exporter, model, x, onnx_path)
    with FlopCounterMode(display=False) as counter:
        model(x)
    flops = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}

    found = onnxsmith.inspect(onnx_path, symbolic_dims={"batch": 2})
    modules = {module.name: module for module in found.modules}
    assert 2 * found.multiply_adds == flops["Global"]
    assert found.multiply_adds_formula == f"{flops['Global'] // 4}*batch"
    for name in ("stem", "stem.0", "stem.2", "head"):
        parameters = sum(weight.numel() for weight in model.get_submodule(name).parameters())
        assert 2 * modules[name].multiply_adds == flops[f"Network.{name}"]
        assert (modules[name].parameters, modules[name].bytes) == (parameters, 4 * parameters)
    assert {module.depth for module in onnxsmith.inspect(onnx_path, depth=1).modules} == {1}


def test_describes_the_file(onnx_path):
    graph = """(float[n, 4] x, int64[?] k, float[4] gain) => (float[rows, ?] y, int64[1, found] z) {
        p = Mul(x, gain) y = Concat<axis=0>(p, p) z = NonZero(k) }"""
    model = parse(graph, gain=normal(4))
    model.doc_string, model.model_version, model.producer_name = "About it", 7, "maker"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, onnx_path)

    found = onnxsmith.inspect(onnx_path)
    assert [(port.name, port.dtype, port.shape, port.has_default) for port in found.inputs] == [
        ("x", "float32", ["n", 4], False),
        ("k", "int64", [None], False),
        ("gain", "float32", [4], True),
    ]
    assert [port.shape for port in found.outputs] == [["2*n", 4], [1, "found"]]
    assert (found.opsets, found.ir_version) == ({"ai.onnx": 18}, 10)
    assert (found.doc_string, found.model_version, found.producer) == ("About it", 7, "maker")
    assert found.metadata == {"labels": "cat,dog"}
    assert found.operators == {"Concat": 1, "Mul": 1, "NonZero": 1}
    assert (found.parameters, found.weight_bytes) == (4, 16)
    assert found.bytes == onnx_path.stat().st_size
    assert onnxsmith.inspect(model).outputs == found.outputs

    printed = report("inspect", onnx_path)
    assert printed | {"seconds": 0} == dataclasses.asdict(found) | {"seconds": 0}
    text = call("inspect", onnx_path).stdout
    assert all(part in text for part in ("float32[2*n, 4]", "labels = cat,dog", "NonZero"))


def test_reads_no_weights(tmp_path):
    side = 40_000
    model = parse(f"(float[1, {side}] x) => (float[1, {side}] y) {{ y = MatMul(x, w) }}")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[side, side], data_location=1)
    weight.external_data.add(key="location", value="weights")
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "weights").open("wb") as sparse:
        sparse.truncate(4 * side * side)

    arguments = [COMMAND, "inspect", tmp_path / "large.onnx", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        found = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    (tmp_path / "weights").unlink()
    assert (found["parameters"], found["multiply_adds"]) == (side * side, side * side)
    # One fault maps 16 pages at most, so reading 6.4 GB would take 100,000.
    assert usage.ru_minflt + usage.ru_majflt < 20_000


def test_counts_inside_functions_and_behind_computed_padding():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2, 4] x, float[4, 4] w) => (float[2, 4] y) { p = local.f(x, w) y = local.f(p, w) }
        <domain: "local", opset_import: ["" : 18]> f (a, b) => (c) { c = MatMul(a, b) }""")
    assert onnxsmith.inspect(model).multiply_adds == 2 * 32

    padded = """(float[1, 1, n] x) => (float[1, 1, ?] y) {
        s = Shape(x) f = Cast<to=1>(s) r = Log(f) k = Cast<to=7>(r) pads = Concat<axis=0>(k, k)
        p = Pad(x, pads) y = Conv(p, w) }"""
    found = onnxsmith.inspect(parse(padded, w=normal(1, 1, 3)), symbolic_dims="n=10")
    assert (found.multiply_adds, found.multiply_adds_formula) == (3 * (10 + 2 * 2 - 2), None)


def test_says_what_it_could_not_count():
    graph = """(float[4, 2] x, bool[4] m) => (float[?, 3] y) {
        c = Compress<axis=0>(x, m) y = MatMul(c, w) }"""
    with pytest.warns(UserWarning, match="leave out 1 node whose shapes are not known"):
        assert onnxsmith.inspect(parse(graph, w=normal(2, 3))).multiply_adds_formula is None


def test_lists_the_differences(tmp_path):
    first = write(tmp_path / "a b.onnx", LINEAR, w=normal(4, 3))
    other = "(float[1, 4] x) => (float[1, 3] z) { z = MatMul(x, w) }"
    second = write(tmp_path / "é.onnx", other, 17, w=normal(4, 3))
    found = {
        (item.kind, item.name): (item.first, item.second)
        for item in onnxsmith.inspect(first, second).differences
    }
    del found["total", "bytes"]
    assert found == {
        ("input", "x"): ("float32[batch, 4]", "float32[1, 4]"),
        ("output", "y"): ("float32[batch, 3]", None),
        ("output", "z"): (None, "float32[1, 3]"),
        ("opset", "ai.onnx"): ("18", "17"),
        ("total", "nodes"): ("2", "1"),
        ("operator", "Relu"): ("1", None),
    }
    assert "Relu" in call("inspect", first, second).stdout
    assert "No differences" in call("inspect", first, first).stdout


def test_lists_what_a_target_would_not_take(onnx_path):
    graph = "(float[2, 2] x) => (float y) { r = Relu(x) y = Det(r) }"
    write(onnx_path, graph)
    assert onnxsmith.inspect(onnx_path).misfits is None
    assert onnxsmith.inspect(onnx_path, target="onnx").misfits == []
    (misfit,) = onnxsmith.inspect(onnx_path, target="tensorrt").misfits
    assert misfit.node.startswith("Det")
    assert "does not fit tensorrt" in call("inspect", onnx_path, "--target", "tensorrt").stdout
    assert "tensorrt" in refusal("inspect", onnx_path, "--target", "tensort")


def test_text_from_the_model_stays_text(tmp_path):
    hostile = "</script><b>\x1b[2J"
    model = parse(LINEAR, w=normal(4, 3))
    model.graph.node[0].name = f"/{hostile}/MatMul"
    onnx.helper.set_model_props(model, {hostile: hostile})
    onnx.save(model, tmp_path / "m.onnx")
    done = call("inspect", tmp_path / "m.onnx", "--report", tmp_path / "page é.html")
    assert done.returncode == 0
    assert "\x1b" not in done.stdout
    page = (tmp_path / "page é.html").read_text()
    assert "Versions and metadata" in page
    assert "</script><b>" not in page


def test_sizes_are_taken_as_typed(onnx_path):
    write(onnx_path, LINEAR, w=np.ones((4, 3), np.float32))
    for flags in (["--symbolic-dims", "batch = 5"], ["--shape", "x: 5x4"]):
        assert report("inspect", onnx_path, *flags)["multiply_adds"] == 60
    assert "Did you mean 'batch'" in refusal("inspect", onnx_path, "--symbolic-dims", "bach=5")
    assert "negative" in refusal("inspect", onnx_path, "--depth=-1")
