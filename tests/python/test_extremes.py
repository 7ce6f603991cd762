"""Empty axes, huge numbers and impossible ranks: each gives the right result or a clear error."""

import os
import zipfile

import numpy as np
import onnx
import pytest
import torch
from commands import normal, parse, refusal, write
from exporting import capture
from fitting import fit, table
from onnx.reference import ReferenceEvaluator
from reference import load


def without(folder, *names):
    return table(folder, extends="onnx", operators=dict.fromkeys(names, False))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_composed_sum_of_nothing_is_zero(tmp_path):
    source = parse("(float[2,n] x) => (float[2,1] y) { y = ReduceSum(x, axes) }", axes=[1])
    _, fitted = fit(source, without(tmp_path, "ReduceSum"), tmp_path)
    assert "ReduceSum" not in [node.op_type for node in fitted.graph.node]
    for x in (normal(2, 0), normal(2, 3)):
        (y,) = ReferenceEvaluator(fitted).run(None, {"x": x})
        np.testing.assert_allclose(y, x.sum(1, keepdims=True), atol=1e-6)


def test_a_composed_remainder_takes_any_divisor(tmp_path):
    source = parse("(int32[4] x, int32[4] z) => (int32[4] y) { y = Mod(x, z) }")
    _, fitted = fit(source, without(tmp_path, "Mod"), tmp_path)
    assert "Mod" not in [node.op_type for node in fitted.graph.node]
    x = np.array([2**31 - 2, -5, 2 - 2**31, 5], np.int32)
    z = np.array([2**31 - 1, 2**31 - 1, 1 - 2**31, 1 - 2**31], np.int32)
    np.testing.assert_array_equal(load(fitted).run(None, {"x": x, "z": z})[0], x % z)


def test_resize_with_an_empty_list_of_axes(tmp_path):
    source = parse(
        """(float[1,1,2,2] x, float[4] scales) => (int64[4] y) {
            resized = Resize(x, , scales)
            y = Shape(resized)
        }"""
    )
    source.graph.node[0].attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    _, fitted = fit(source, without(tmp_path), tmp_path)
    feeds = {"x": normal(1, 1, 2, 2), "scales": np.array([1, 1, 2, 3], np.float32)}
    assert load(fitted).run(None, feeds)[0].tolist() == [1, 1, 4, 6]


def test_an_entry_that_unpacks_beyond_the_memory(tmp_path):
    model = write(tmp_path / "m.onnx", "(float[n] x) => (float[n] y) { y = Neg(x) }")
    np.savez_compressed(tmp_path / "in.npz", x=np.zeros(1_000_000, np.float32))
    tight = os.environ | {"ONNXSMITH_MEMORY_MB": "1"}
    assert "unpacks to" in refusal("run", model, "--inputs", tmp_path / "in.npz", env=tight)


@pytest.mark.parametrize("operator", [b"linalg_det", b"histogramdd"])
def test_a_rank_that_the_operator_cannot_have(operator, tmp_path):
    torch.export.save(capture(torch.nn.Sigmoid(), (torch.tensor(1.0),)), tmp_path / "good.pt2")
    with (
        zipfile.ZipFile(tmp_path / "good.pt2") as good,
        zipfile.ZipFile(tmp_path / "bad.pt2", "w") as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"aten.sigmoid", b"aten." + operator))
    assert "no tensor of rank 0" in refusal("export", tmp_path / "bad.pt2", tmp_path / "out.onnx")
