"""Freeing axes whose sizes an exporter baked into the graph. PyTorch or NumPy is the judge."""

import numpy as np
import onnx
import pytest
import reference
import torch
from commands import normal, parse, shape_of
from torch import nn

import onnxsmith


class Transformer(nn.Module):
    """A class token, position embeddings, and heads that are merged with the batch."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 4, 4)
        self.token = nn.Parameter(torch.randn(1, 1, 12))
        self.positions = nn.Parameter(torch.randn(1, 17, 12))
        self.qkv = nn.Linear(12, 36)

    def forward(self, x):
        n = x.shape[0]
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(n, -1, -1), x], 1) + self.positions
        q, k, v = self.qkv(x).view(n, 17, 3, 3, 4).permute(2, 0, 3, 1, 4).reshape(3, n * 3, 17, 4)
        x = (q @ k.transpose(1, 2)).softmax(-1) @ v
        return x.view(n, 3, 17, 4).transpose(1, 2).reshape(n, 17, 12)


class Detector(nn.Module):
    """Upsampling to a size, a channel shuffle, and boxes from two scales."""

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = nn.Conv2d(3, 12, 3, 2, 1), nn.Conv2d(12, 12, 3, 2, 1)

    def forward(self, x):
        fine = self.fine(x)
        coarse = self.coarse(fine)
        n, c, h, w = fine.shape
        fine = fine + nn.functional.interpolate(coarse, size=(h, w))
        fine = fine.view(n, 2, 6, h, w).transpose(1, 2).reshape(n, c, h, w)
        heads = [y.view(n, 3, 4, -1).transpose(2, 3).reshape(n, -1, 4) for y in (fine, coarse)]
        return torch.cat(heads, 1)


class Recurrent(nn.Module):
    """PyTorch's own layers put the batch second."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        self.lstm = nn.LSTM(16, 8, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.lstm(self.encoder(x.mean(1)))[0][:, -1]


def baked(model, batch, exporter, path):
    x = torch.randn(batch, 3, 16, 16)
    if exporter == "onnxsmith":
        onnxsmith.export(model, (x,), path, input_names=["x"], verify=False)
    else:
        torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=exporter == "dynamo")
    return onnx.load(path)


def assert_computes(edited, model, *shape):
    onnx.checker.check_model(edited, full_check=True)
    x = torch.randn(*shape)
    (actual,) = reference.load(edited).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(actual, model(x).detach().numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("kind", [Transformer, Detector, Recurrent])
@pytest.mark.parametrize(
    "exporter", ["onnxsmith", "tracer", pytest.param("dynamo", marks=pytest.mark.sweep)]
)
def test_a_baked_batch_size_is_freed_or_changed(exporter, kind, batch, onnx_path):
    torch.manual_seed(0)
    model = kind().eval()
    original = baked(model, batch, exporter, onnx_path)

    freed = onnxsmith.edit(original, shape={"x": ("batch", 3, 16, 16)})
    assert freed.verified is True
    assert shape_of(freed.model.graph.output[0])[0] == "batch"
    for size in (1, 5):
        assert_computes(freed.model, model, size, 3, 16, 16)

    fixed = onnxsmith.edit(original, shape="7x3x16x16")
    assert fixed.verified is True
    assert shape_of(fixed.model.graph.output[0])[0] == 7
    assert_computes(fixed.model, model, 7, 3, 16, 16)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["onnxsmith", "tracer"])
def test_image_sizes_are_freed_or_changed(exporter, onnx_path):
    model = Detector().eval()
    original = baked(model, 1, exporter, onnx_path)
    freed = onnxsmith.edit(original, shape="x:-1,3,height,width")
    assert freed.warnings == [
        "compared at height=16, width=16 only, as the original runs at no other size"
    ]
    assert_computes(freed.model, model, 3, 3, 24, 40)

    fixed = onnxsmith.edit(original, shape=(1, 3, 32, 32))
    assert fixed.verified is None
    assert_computes(fixed.model, model, 1, 3, 32, 32)
    with pytest.raises(onnxsmith.MismatchError, match="does not run at the new size"):
        onnxsmith.edit(original, shape=(1, 3, 32, 32), require_verified=True)


@pytest.mark.parametrize(
    ("shape", "body", "weights", "error", "message"),
    [
        (
            "2,n",
            "y = MatMul(x, w)",
            {"w": normal(4, 4)},
            onnxsmith.UnsupportedError,
            "relies on the old size.*MatMul",
        ),
        (
            "2,n",
            "y = Add(x, w)",
            {"w": normal(4)},
            onnxsmith.UnsupportedError,
            "'w'.*made for the old size",
        ),
        ("n,4", "y = Softmax<axis=0>(x)", {}, onnxsmith.MismatchError, "the model mixes them"),
    ],
)
def test_what_cannot_follow_is_refused(shape, body, weights, error, message):
    model = parse(f"(float[2, 4] x) => (float[2, 4] y) {{ {body} }}", **weights)
    with pytest.raises(error, match=message):
        onnxsmith.edit(model, shape=shape)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("flat", [False, True])
def test_indices_that_count_the_batch_follow(rows, flat):
    """As transformers reads its masks: `mask[arange(batch)[:, None], positions]`."""
    items, positions = np.meshgrid(np.arange(rows), [2, 0], indexing="ij")
    body = "f = Reshape(x, all) y = Gather(f, at)" if flat else "y = GatherND(x, at)"
    at = items * 3 + positions if flat else np.stack([items, positions], -1)
    model = parse(f"(float[{rows}, 3] x) => (float[{rows}, 2] y) {{ {body} }}", at=at, all=[-1])
    x = normal(5, 3)
    (y,) = reference.load(onnxsmith.edit(model, shape="n,3").model).run(None, {"x": x})
    np.testing.assert_array_equal(y, x[:, [2, 0]])


def test_a_batch_comes_back_where_its_axis_was_dropped():
    graph = """(float[1, 3, 4] x) => (float[1, 2] y, float[3, 1, 4] time_first) {
        rows = Squeeze(x, zero) p = Gemm(rows, w, bias) t = Transpose(p) s = Softmax<axis=0>(t)
        c = Concat<axis=0>(extra, s) tail = Slice(c, one, end, zero) m = ReduceMax(tail, zero)
        y = MatMul(m, v) time_first = Unsqueeze(rows, one) }"""
    weights = {"w": normal(4, 4), "bias": normal(3, 4), "extra": normal(2, 3), "v": normal(3, 2)}
    model = parse(graph, zero=[0], one=[1], end=[4], **weights)
    x = normal(5, 3, 4)
    y, time_first = reference.load(onnxsmith.edit(model, shape="n,3,4").model).run(None, {"x": x})
    original = reference.load(model)
    singly = [original.run(None, {"x": row[None]})[0] for row in x]
    np.testing.assert_allclose(y, np.concatenate(singly), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(time_first, x.transpose(1, 0, 2))


def test_rows_slices_and_old_declarations_follow():
    graph = """(float[2, 4] x, float[2, 1] gain) => (float[2, 4] y, float[4] same)
        <float[2, 4] a, float[2, 4] g> {
        a = Slice(x, zero, two, zero) g = Expand(gain, both) m = Mul(a, g) y = Add(m, rows)
        same = Identity(row) }"""
    row = normal(4)
    model = parse(graph, zero=[0], two=[2], both=[2, 4], rows=np.stack([row, row]), row=row)
    freed = onnxsmith.edit(model, shape={"x": ("n", 4), "gain": ("n", None)}).model
    onnx.checker.check_model(freed, full_check=True)
    assert [shape_of(value) for value in freed.graph.value_info] == [["n", 4]] * 2
    x, gain = normal(5, 4), normal(5, 1, seed=1)
    y, _ = reference.load(freed).run(None, {"x": x, "gain": gain})
    np.testing.assert_allclose(y, x * gain + row, rtol=1e-6)


def test_a_batch_is_freed_beside_a_dynamic_length():
    graph = """(float[1, t, 6] x) => (float[2, t, 3] y) {
        t = Shape<start=1, end=2>(x) split = Concat<axis=0>(one, t, heads) r = Reshape(x, split)
        p = Transpose<perm=[0, 2, 1, 3]>(r) y = Reshape(p, merged) }"""
    model = parse(graph, one=[1], heads=[2, 3], merged=[2, -1, 3])
    freed = onnxsmith.edit(model, shape="x:n,?,6").model
    x = normal(4, 5, 6)
    (y,) = reference.load(freed).run(None, {"x": x})
    np.testing.assert_array_equal(y, x.reshape(4, 5, 2, 3).transpose(0, 2, 1, 3).reshape(8, 5, 3))
