"""Exported modules do less arithmetic than they were written with, and give PyTorch's results."""

import math

import onnx
import pytest
import torch
from commands import operators
from exporting import Function
from matching import assert_matches
from torch import nn
from torch.nn.functional import interpolate, scaled_dot_product_attention

import onnxsmith

WIDTH, LENGTH, BATCH = 32, 20, 4


def multiply_adds(path, *inputs):
    """Of Conv, Gemm and MatMul, by ONNX's own shape inference."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for value, x in zip(model.graph.input, inputs, strict=True):
        for dim, size in zip(value.type.tensor_type.shape.dim, x.shape, strict=True):
            dim.dim_value = size
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {t.name: list(t.dims) for t in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    total = 0
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul"):
            left, right, result = (shapes[name] for name in (*node.input[:2], node.output[0]))
            assert all(result), node
            total += math.prod(result) * math.prod(
                right[1:] if node.op_type == "Conv" else left[-1:]
            )
    return total


def exported(module, x, path, **options):
    result = onnxsmith.export(module.eval(), (x,), path, **options)
    assert (result.verified, result.warnings) == (True, [])
    assert_matches(path, module, (x,))
    return operators(path)


class Block(nn.Module):
    def __init__(self, causal=False):
        super().__init__()
        self.causal, self.norm = causal, nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        normed = self.norm(x)
        heads = (f(normed).unflatten(2, (4, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = scaled_dot_product_attention(*heads, is_causal=self.causal)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def block_work(rows):
    """For one sequence, of whose positions `rows` are read."""
    return (2 * LENGTH + 10 * rows) * WIDTH**2 + 2 * rows * LENGTH * WIDTH


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("part", "rows"), [(0, 1), (-1, 1), (7, 1), (slice(-3, None), 3), (slice(0, 2), 2)], ids=str
)
def test_only_the_positions_that_are_read(part, rows, causal, onnx_path):
    model = nn.Sequential(Block(causal), Function(lambda x: x[:, part]))
    x = torch.randn(BATCH, LENGTH, WIDTH)
    exported(model, x, onnx_path)
    assert multiply_adds(onnx_path, x) == BATCH * block_work(rows)


@pytest.mark.parametrize("exporter", ["ours", "dynamo", "script"])
def test_the_class_token_of_a_packed_block(exporter, onnx_path):
    from timm.models.vision_transformer import Block as Packed

    model = nn.Sequential(Packed(WIDTH, 4, qkv_bias=True), Function(lambda x: x[:, 0])).eval()
    x = torch.randn(BATCH, LENGTH, WIDTH)
    if exporter == "ours":
        exported(model, x, onnx_path)
    else:
        torch.onnx.export(model, (x,), onnx_path, dynamo=exporter == "dynamo", opset_version=18)
        assert onnxsmith.optimize(onnx_path, onnx_path).verified
    assert_matches(onnx_path, model, (x,))
    assert multiply_adds(onnx_path, x) == BATCH * block_work(1)


@pytest.mark.parametrize("opset", [13, 18, 23])
def test_a_decoder_at_any_length(opset, onnx_path):
    model = nn.Sequential(Block(True), nn.Linear(WIDTH, 100), Function(lambda x: x[:, -1]))
    shapes = ({0: "batch", 1: "length"},)
    x = torch.randn(BATCH, LENGTH, WIDTH)
    exported(model, x, onnx_path, dynamic_shapes=shapes, opset_version=opset)
    assert_matches(onnx_path, model, (x[:1, :1],), (torch.randn(2, 33, WIDTH),))
    last = operators(onnx_path)[-3:]
    assert not {"Gather", "Slice"} & set(last)


class Queries(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries, self.block = nn.Parameter(torch.randn(1, LENGTH, WIDTH)), Block()

    def forward(self, x):
        return self.block(self.queries.repeat(x.shape[0], 1, 1)) * x


def test_learned_queries_are_computed_once(onnx_path):
    steps = exported(Queries(), torch.randn(BATCH, 1, 1), onnx_path, dynamic_shapes=({0: "n"},))
    assert not {"MatMul", "Gemm", "Softmax"} & set(steps)


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(WIDTH, WIDTH, bias=False)
        self.low = nn.Sequential(nn.Linear(WIDTH, 2, bias=False), nn.Linear(2, WIDTH, bias=False))

    def forward(self, x):
        return self.base(x) + self.low(x) * 8


@pytest.mark.parametrize("shape", [(LENGTH, WIDTH), (1, LENGTH, WIDTH)])
def test_adapters_on_sibling_projections(shape, onnx_path):
    block, x = Block(), torch.randn(shape)
    block.q, block.v = Adapted(), Adapted()
    model = nn.Sequential(Adapted(), Function(lambda x: x.view(1, LENGTH, WIDTH)), block)
    exported(model, x, onnx_path)
    assert multiply_adds(onnx_path, x) == block_work(LENGTH) + LENGTH * WIDTH**2


@pytest.mark.parametrize("name", ["RepVggBlock", "MobileOneBlock"])
@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"group_size": 1}], ids=str)
def test_reparameterized_blocks(name, options, onnx_path):
    from timm.models import byobnet

    block = getattr(byobnet, name)(8, 8, **options)
    block(torch.randn(4, 8, 9, 9) * 3 + 1)  # for statistics that are not 0 and 1
    assert exported(block, torch.randn(2, 8, 9, 9), onnx_path) == ["Conv", "Relu"]


def test_the_small_side_of_an_upsample(onnx_path):
    double = Function(lambda x: interpolate(x, scale_factor=2.0))
    model = nn.Sequential(double, nn.Conv2d(8, 4, 1), nn.BatchNorm2d(4), nn.SiLU())
    steps = exported(model, torch.randn(2, 8, 5, 6), onnx_path, dynamic_shapes=({2: "h", 3: "w"},))
    assert steps == ["Conv", "Sigmoid", "Mul", "Resize"]


def test_the_attention_scale_is_in_the_weights(onnx_path):
    block = Block()
    block.mlp = nn.Identity()
    assert "Mul" not in exported(block, torch.randn(BATCH, LENGTH, WIDTH), onnx_path)
