"""A diffusion block with all that `OnnxOptimizer` rewrites, and its plugins in NumPy."""

import functools
import io
import warnings

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch import nn

HEADS = 4


class Attention(nn.Module):
    def __init__(self, width, context_width, scale):
        super().__init__()
        self.scale = scale
        self.q = nn.Linear(width, width, bias=False)
        self.k = nn.Linear(context_width, width, bias=False)
        self.v = nn.Linear(context_width, width, bias=False)

    def split(self, x):
        batch, length, width = x.shape
        x = x.reshape(batch, length, HEADS, width // HEADS).permute(0, 2, 1, 3)
        return x.reshape(batch * HEADS, length, width // HEADS)

    def forward(self, x, context):
        q, k, v = self.split(self.q(x)), self.split(self.k(context)), self.split(self.v(context))
        scale = self.scale or q.shape[-1] ** -0.5  # which a tracer writes as nodes
        mixed = (q @ k.transpose(-1, -2) * scale).softmax(-1) @ v
        rows, length, size = mixed.shape
        mixed = mixed.reshape(rows // HEADS, HEADS, length, size).permute(0, 2, 1, 3)
        return mixed.reshape(rows // HEADS, length, size * HEADS)


class Block(nn.Module):
    """Unless it is `usual`, its scales and epsilons are not those that upstream assumes."""

    def __init__(self, width, groups, usual):
        super().__init__()
        self.group_norm = nn.GroupNorm(groups, width)
        self.norms = nn.ModuleList(
            nn.LayerNorm(width, eps=1e-5 if usual else 0.1) for _ in range(2)
        )
        self.itself = Attention(width, width, None if usual else 0.5)
        self.cross = Attention(width, 24, None if usual else 0.7)
        self.bias = nn.Parameter(torch.randn(width))
        for norm in (self.group_norm, *self.norms):
            nn.init.normal_(norm.weight, 1, 0.3)
            nn.init.normal_(norm.bias, 0, 0.3)

    def forward(self, image, context):
        small = nn.functional.max_pool2d(image, 2)
        image = nn.functional.interpolate(small, scale_factor=2.0).tanh() + image * 2
        x = nn.functional.silu(self.group_norm(image)).flatten(2).transpose(1, 2)
        normed = self.norms[0](x.relu())
        x = x + self.itself(normed, normed)
        return self.bias + (x + self.cross(self.norms[1](x), context))


def feeds(batch=2, width=128, size=4):
    generator = np.random.default_rng(0)
    shapes = {"image": (batch, width, size, size), "context": (batch, 7, 24)}
    return {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def block(width=128, groups=32, usual=False):
    torch.manual_seed(0)
    return Block(width, groups, usual).eval()


AXES = {"image": {0: "batch", 2: "height", 3: "width"}, "context": {0: "batch"}}


@functools.cache
def traced(dynamic=False, opset=16, width=128, groups=32, usual=False):
    """As the exporter that RF-DETR uses writes it."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            block(width, groups, usual),
            tuple(map(torch.from_numpy, feeds(width=width).values())),
            file,
            input_names=["image", "context"],
            output_names=["y"],
            dynamic_axes=AXES if dynamic else None,
            opset_version=opset,
            dynamo=False,
        )
    return file.getvalue()


def attend(q, k, v):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / np.float32(np.sqrt(q.shape[-1]))
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v),)


def standardize(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


class GroupNorm(OpRun):
    def _run(self, x, gamma, beta, epsilon, bSwish):
        y = standardize(x.reshape(len(x), 32, -1), epsilon).reshape(x.shape)
        y = y * gamma[:, None, None] + beta[:, None, None]
        return (y / (1 + np.exp(-y)) if bSwish else y,)


class LayerNorm(OpRun):
    def _run(self, x, gamma, beta, epsilon, axis=-1):
        return (standardize(x, epsilon) * gamma + beta,)


class fMHA_V2(OpRun):
    def _run(self, qkv):
        return attend(*np.moveaxis(qkv, 3, 0))


class fMHCA(OpRun):
    def _run(self, q, kv):
        return attend(q, *np.moveaxis(kv, 3, 0))


PLUGINS = [GroupNorm, LayerNorm, fMHA_V2, fMHCA]
for plugin in PLUGINS:
    plugin.op_domain = ""


def evaluate(model, inputs):
    """By ONNX's own reference implementation, from bytes, a graph or a ModelProto."""
    if not isinstance(model, onnx.ModelProto):
        model = onnx.load_model_from_string(bytes(model))
    return ReferenceEvaluator(model, new_ops=PLUGINS).run(None, inputs)
