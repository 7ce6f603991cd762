"""Calls of neural network operators, in families that share their inputs and one capture.

A family takes a type and gives its inputs' shapes and its calls. In a shape, a name from `SIZES` is
a dynamic axis.
"""

from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
import torchvision.ops
from torch import nn
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
# The example, and then other sizes to run at.
SIZES = {"n": (2, 3, 1), "h": (14, 20, 9), "w": (11, 8, 21), "l": (5, 7, 2), "s": (6, 3, 9)}
FAMILIES = {}


def family(make):
    FAMILIES[make.__name__] = make
    return make


def grid(function, **choices):
    """The calls of `function` with every combination of the keyword arguments."""
    return [
        partial(function, **dict(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    ]


def on(index, calls):
    """Each call on one of the inputs."""
    return [partial(_on, index=index, call=call) for call in calls]


def _on(*inputs, index, call):
    return call(inputs[index])


def in_full_precision(function):
    """For operators that PyTorch's CPU lacks in float16, or whose coordinates it rounds to that."""

    def call(x, *others, **keywords):
        if x.dtype != torch.float16 or torch.compiler.is_exporting():
            return function(x, *others, **keywords)
        wide = tree_map_only(torch.Tensor, torch.Tensor.float, (x, *others))
        return function(*wide, **keywords).half()

    return call


@family
def linear(dtype):
    w, b, cube = (torch.randn(shape, dtype=dtype) for shape in [(3, 4), (3,), (3, 4, 4)])
    return [("n", "l", 4)], [
        lambda x: (F.linear(x, w, b), F.linear(x, w), F.linear(x, w[0])),
        lambda x: (F.linear(x[0], w, b), F.linear(x[0], w), F.linear(x[0, 0], w, b)),
        lambda x: F.bilinear(x, x.cos(), cube, b),
        lambda x: torch._weight_norm(x, x[:, :1, :1], 0),
        lambda x: torch._weight_norm(x, b[0], -1),
    ]


@family
def convolution(dtype):
    w, b = torch.randn(4, 2, 3, 2, dtype=dtype), torch.randn(4, dtype=dtype)
    return [("n", 4, "h", "w")], [
        lambda x: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2),
        lambda x: F.conv2d(x[0], w, None, padding="same", dilation=(2, 3), groups=2),
        lambda x: F.conv1d(x[..., 0], w[..., 0], b, padding="valid", groups=2),
        lambda x: F.conv3d(x[:, :, None], w[:, :, None], b, 2, 1, groups=2),
        lambda x: F.conv_transpose2d(x, w, b, (2, 3), (1, 2), (1, 2), 2, (2, 1)),
        lambda x: F.conv_transpose1d(x[0, ..., 0], w[..., 0], None, 2),
        lambda x: F.conv_transpose2d(x, w, None, 2, 1, (3, 2), 1, 4),
        lambda x: aten.convolution(x, w, b, [2], [0], [1], True, [1], 2),
        lambda x: torch.conv_tbc(x[0, :, :5, :3].contiguous(), w[:, 0].reshape(2, 3, 4), b, 1),
    ]


@family
def normalization(dtype):
    w, b, mean = torch.randn(3, 6, dtype=dtype)
    var = torch.rand(6, dtype=dtype) + 0.5
    return [("n", 6, "h", "w")], [
        lambda x: F.batch_norm(x, mean, var, w, b, eps=0.25),
        lambda x: F.batch_norm(x[..., 0, 0], mean, var),
        lambda x: F.batch_norm(x, None, None, w, b, training=True),
        lambda x: aten._native_batch_norm_legit_functional(x, w, b, mean, var, True, 0.25, 0.5),
        lambda x: aten._native_batch_norm_legit_no_training(x, w, None, mean, var, 0.1, 0.5)[0],
        lambda x: (F.instance_norm(x), F.instance_norm(x, weight=w, bias=b, eps=0.25)),
        lambda x: F.instance_norm(x, mean, var, w, b, use_input_stats=False),
        lambda x: (F.group_norm(x, 3, w, b, 0.25), F.group_norm(x, 1), F.group_norm(x, 6, w)),
        lambda x: F.group_norm(x[..., 0, 0], 2, w, b, 0.25),
        lambda x: F.layer_norm(x.transpose(1, 3), [6], w, b, 0.25),
        lambda x: (F.layer_norm(x, x.shape[2:]), F.layer_norm(x.transpose(1, 3), [6], bias=b)),
        lambda x: torch.native_layer_norm(x.transpose(1, 3), [6], w, b, 0.25),
        lambda x: (F.rms_norm(x.transpose(1, 3), [6], w, 0.25), F.rms_norm(x / 64, x.shape[2:])),
    ]


@family
def pooling(dtype):
    windows = {"kernel_size": [(3, 2)], "stride": [2, 3], "padding": [0, 1], "ceil_mode": [True]}
    return [("n", 2, "h", "w")], [
        *grid(F.avg_pool2d, **windows, count_include_pad=[False, True]),
        *grid(F.max_pool2d, **windows, dilation=[1, 3], return_indices=[True]),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=5),
        lambda x: (F.avg_pool2d(x[0], 3, 2, 1), F.max_pool2d(x[0], 3, 2, 1)),
        lambda x: (F.avg_pool1d(x[0], 2), F.max_pool1d(x[0, ..., :5], 2), F.max_pool3d(x, 2)),
    ]


@family
def adaptive_pooling(dtype):
    sizes = [1, (7, 5), (3, 4), (1, 13)]
    return [("n", 2, "h", "w")], [
        *grid(F.adaptive_avg_pool2d, output_size=[*sizes, (None, 2)]),
        *grid(F.adaptive_max_pool2d, output_size=sizes, return_indices=[True]),
        lambda x: (F.adaptive_avg_pool1d(x[:, 0, :2], 3), F.adaptive_avg_pool3d(x, (1, 4, 3))),
    ]


@family
def padding(dtype):
    modes = ["constant", "reflect", "replicate", "circular"]
    return [("n", 2, "h", "w")], [
        *grid(F.pad, pad=[(1, 2, 0, 3), (-2, 3, 2, -1)], mode=modes),
        lambda x: F.pad(x, (0, -x.shape[3] % 4, 1, 1, 2, 0), value=-1.5),
        lambda x: F.pad(x, (0, 12 - x.shape[3])),
    ]


@family
def nearest(dtype):
    modes = ["nearest", "nearest-exact"]
    return [("n", 2, "h", "w"), ("n", 1, "l", "s")], [
        *on(0, grid(F.interpolate, size=[(4, 46), (46, 4)], mode=modes)),
        *on(0, grid(F.interpolate, scale_factor=[2, 3, 0.5, 1.7, (41, 2.5)], mode=modes)),
        lambda x, y: F.interpolate(x, size=y.shape[2:]),
        lambda x, y: (F.interpolate(x[0], scale_factor=2.2), F.interpolate(y[None], (2, 3, 4))),
    ]


@family
def interpolation(dtype):
    kinds = {"mode": ["bilinear", "bicubic"], "align_corners": [False, True]}
    return [("n", 2, "h", "w")], [
        *grid(F.interpolate, size=[(5, 17), (1, 8)], **kinds),
        *grid(F.interpolate, scale_factor=[2, (0.7, 1.1)], **kinds),
        lambda x: F.interpolate(x[0], scale_factor=1.5, mode="linear"),
        lambda x: F.interpolate(x[None], size=(3, 4, 13), mode="trilinear"),
    ]


@family
def antialiasing(dtype):
    resize = in_full_precision(partial(F.interpolate, antialias=True))
    return [("n", 2, "h", "w")], [
        *grid(resize, size=[(5, 17)], mode=["bilinear", "bicubic"], align_corners=[False, True]),
        *grid(resize, scale_factor=[0.5, (0.3, 1.7)], mode=["bilinear", "bicubic", "lanczos"]),
    ]


@family
def activation(dtype):
    slopes = torch.randn(3, dtype=dtype)
    calls = [F.relu, F.relu6, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.selu, F.logsigmoid]
    calls += [F.hardshrink, F.softshrink, F.rrelu, F.hardtanh, partial(F.glu, dim=2)]
    calls += grid(F.gelu, approximate=["none", "tanh"]) + grid(F.celu, alpha=[1, 0.3, -8])
    calls += grid(F.softplus, beta=[1, 3], threshold=[2, 20])
    calls += grid(F.softmax, dim=[1, -1]) + grid(F.log_softmax, dim=[1, -1])
    calls += [partial(F.prelu, weight=slopes), partial(F.leaky_relu, negative_slope=0.3)]
    calls += [partial(F.threshold, threshold=0.5, value=2), partial(F.elu, alpha=0.3)]
    calls += [lambda x: aten.elu(x, 0.5, 2, 3), lambda x: aten._safe_softmax(x.relu().log(), 1)]
    return [("n", 3, 4, "l")], [lambda x, call=call: call(x * 4) for call in calls]


@family
def attention(dtype):
    attend = F.scaled_dot_product_attention
    lowest = torch.finfo(dtype).min

    def allowed(x):
        return (x > -0.3) & (torch.arange(x.shape[2]) > 0)[:, None]

    def added(x, blocked):
        return x.masked_fill(~allowed(x), blocked)

    def flash(q, k, m):
        return aten._scaled_dot_product_flash_attention_for_cpu(q, k, k.cos(), attn_mask=m)[0]

    return [("n", 4, "l", 8), ("n", 4, "s", 8), ("n", 1, "l", "s")], [
        lambda q, k, m: (attend(q, k, k[..., :3]), attend(q, k, k, is_causal=True, scale=0.7)),
        lambda q, k, m: (attend(q, k, k, allowed(m)), attend(q, k, k, m[:, :, :1] > 0)),
        lambda q, k, m: (attend(q, k, k, added(m, -torch.inf)), attend(q, k, k, m[0, 0])),
        lambda q, k, m: attend(q.float(), k.float(), k.float(), added(m.float(), -3.4028234e38)),
        lambda q, k, m: attend(q, k, k, added(m, lowest).flip(2)[:, :, :1]),
        lambda q, k, m: attend(q, k[:, :2], k[:, 2:], allowed(m), enable_gqa=True),
        lambda q, k, m: attend(q, k[:, :2], k[:, 2:], m + q[..., :1], enable_gqa=True),
        lambda q, k, m: attend(q, k[:, :2], k[:, :1], is_causal=True, enable_gqa=True),
        lambda q, k, m: attend(q[:, 0], k[:, 0], k[:, 1], allowed(m)[:, 0], scale=-0.5),
        lambda q, k, m: (attend(q, k[:1], k[:1]), attend(q[0, 0], k[0, 0], k[0, 1])),
        flash,
    ]


@family
def fused_transformer(dtype):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dtype=dtype).requires_grad_(False)
    for parameter in layer.parameters():
        parameter.normal_(0, 0.3)
    heads = layer.self_attn
    projections = [heads.in_proj_weight, heads.in_proj_bias, *heads.out_proj.parameters()]
    rest = [layer.norm1, layer.norm2, layer.linear1, layer.linear2]
    rest = [parameter for module in rest for parameter in module.parameters()]

    def padded(x):
        return (x[..., 0] > 0) & (torch.arange(x.shape[1]) > 0)

    def encode(x, first):
        arguments = (*projections, first, first, 1e-3, *rest, padded(x), 1)
        return torch._transformer_encoder_layer_fwd(x, 8, 2, *arguments)

    return [("n", "l", 8)], [
        *grid(encode, first=[False, True]),
        lambda x: torch._native_multi_head_attention(x, x, x, 8, 2, *projections),
        lambda x: torch._native_multi_head_attention(
            x, x.cos(), x.sin(), 8, 2, *projections, padded(x), True, False, 1
        ),
    ]


@family
def rearrangement(dtype):
    window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 0), "stride": (3, 2)}

    def fractional(x):
        x = x[:1, :, :8, :7]
        samples = x[..., 0, :2].sigmoid()
        return F.fractional_max_pool2d(x, 2, (4, 3), return_indices=True, _random_samples=samples)

    return [("n", 4, "h", "w")], [
        fractional,
        lambda x: (F.pixel_shuffle(x, 2), F.pixel_shuffle(x[0], 2), F.channel_shuffle(x, 2)),
        lambda x: F.pixel_unshuffle(x.repeat(1, 1, 2, 2), 2),
        lambda x: (F.unfold(x, **window), F.fold(F.unfold(x, **window), x.shape[2:], **window)),
        lambda x: F.max_unpool2d(*F.max_pool2d(x[..., :8, :6], 2, return_indices=True), 2),
    ]


@family
def sampling(dtype):
    sample = in_full_precision(F.grid_sample)

    def sample_volume(x, places, **arguments):
        return sample(x[:, None], places[:, None, ..., [0, 1, 0]], **arguments)

    def affine(x, places, **arguments):
        return F.affine_grid(x[:1, 0, :2, :3], (1, 1, 4, 3), **arguments)

    kinds = {"padding_mode": ["zeros", "border", "reflection"], "align_corners": [False, True]}
    return [("n", 2, "h", "w"), ("n", "l", 3, 2)], [
        *grid(sample, mode=["bilinear", "nearest", "bicubic"], **kinds),
        *grid(sample_volume, padding_mode=["zeros", "reflection"], align_corners=[False]),
        *grid(affine, align_corners=[False, True]),
    ]


@family
def detection(dtype):
    w, b = torch.randn(4, 2, 3, 2, dtype=dtype), torch.randn(4, dtype=dtype)

    roi_align = in_full_precision(torchvision.ops.roi_align)
    deform_conv2d = in_full_precision(torchvision.ops.deform_conv2d)

    def regions(x, draws):
        corners = draws[:, :2] * 8
        images = (torch.arange(draws.shape[0]) % x.shape[0])[:, None].to(dtype)
        return torch.cat([images, corners, corners.maximum(draws[:, 2:].abs() * 16)], 1)

    def align(x, draws, **arguments):
        return roi_align(x, regions(x, draws), (3, 2), 0.5, **arguments)

    def deform(x, draws, masked):
        like = F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2)
        mask = like.repeat(1, 3, 1, 1).sigmoid() if masked else None
        offsets = torch.cat([like.roll(k, 1) * (k - 2.5) / 4 for k in range(6)], 1)
        return deform_conv2d(x, offsets, w, b, (2, 1), (1, 0), (1, 2), mask)

    def suppress(x, draws):
        boxes = torch.cat([draws[:, :2], draws[:, 2:] * 3 + 3], 1).float()
        return torchvision.ops.nms(boxes, draws.sum(1).float(), 0.2)

    return [("n", 4, "h", "w"), ("s", 4)], [
        *grid(align, sampling_ratio=[-1, 2], aligned=[False, True]),
        *grid(deform, masked=[False, True]),
        suppress,
    ]


@family
def recurrent(dtype):
    def run(module):
        module.to(dtype).requires_grad_(False)
        return partial(module.forward)

    lstm = run(nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True))
    projected = run(nn.LSTM(4, 3, bidirectional=True, batch_first=True, proj_size=2))
    gru, plain = run(nn.GRU(4, 4, batch_first=True)), run(nn.RNN(4, 3, 2, "relu", False, True))
    cells = [run(kind(4, 3)) for kind in (nn.LSTMCell, nn.GRUCell, nn.RNNCell)]
    return [("n", 5, 4)], [
        lstm,
        projected,
        plain,
        lambda x: (gru(x, x[None, :, 0].cos()), lstm(x[0])),
        *(lambda x, cell=cell: cell(x[:, 1], cell(x[:, 0])) for cell in cells),
    ]


@family
def classes(dtype):
    table, weight = torch.randn(5, 3, dtype=dtype), torch.rand(4, dtype=dtype)

    def labels(x, count):
        return (x.abs() * 16).long() % count

    def bags(x, **arguments):
        indices = labels(x, 5).flatten()
        offsets = torch.arange(x.shape[2] + 1) // 2 * 3
        return F.embedding_bag(indices, table, offsets, **arguments)

    def entropy(x, **arguments):
        return F.cross_entropy(x, labels(x[:, 0], 4), weight, ignore_index=1, **arguments)

    return [("n", 4, "s")], [
        *grid(bags, mode=["sum", "mean", "max"], padding_idx=[None, 2]),
        *grid(entropy, reduction=["none", "sum"], label_smoothing=[0, 0.2]),
        lambda x: F.embedding_bag(labels(x[0], 5), table, mode="sum", per_sample_weights=x[0]),
        lambda x: (F.one_hot(labels(x, 3), 4), F.cross_entropy(x, x.softmax(1))),
        lambda x: (F.mse_loss(x, x.cos()), F.cosine_similarity(x, x[:, :1])),
    ]
