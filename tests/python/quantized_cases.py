"""Quantized operators, each alone, and helpers that quantize small models."""

import torch
import torch.ao.nn.intrinsic as fused
import torch.ao.quantization as tq
import torch.nn.functional as F
from torch import nn

ops = torch.ops.quantized
IMAGE = (2, 8, 12, 12)
PER_TENSOR = tq.QConfig(
    activation=tq.MinMaxObserver.with_args(quant_min=0, quant_max=127),
    weight=tq.default_weight_observer,
)
PER_CHANNEL = PER_TENSOR._replace(weight=tq.default_per_channel_weight_observer)
OFF_CENTRE = PER_TENSOR._replace(
    weight=tq.MinMaxObserver.with_args(dtype=torch.qint8, qscheme=torch.per_tensor_affine)
)


class OnCodes(nn.Module):
    """Quantizes its input, and gives the codes of a function of that."""

    def __init__(self, function, dtype=torch.quint8):
        super().__init__()
        self.function = function
        self.quantize = torch.ao.nn.quantized.Quantize(
            0.0237, 113 if dtype == torch.quint8 else -9, dtype
        )

    def forward(self, x):
        return self.function(self.quantize(x))


def statically(model, example, qconfig=PER_TENSOR):
    """Eager-mode quantization, calibrated on the example."""
    wrapped = tq.QuantWrapper(model).eval()
    wrapped.qconfig = qconfig
    tq.prepare(wrapped, inplace=True)
    wrapped(example)
    return tq.convert(wrapped)


def _other(q):
    return torch.quantize_per_tensor(q.dequantize().flip(-1) * 0.7, 0.0171, 131, q.dtype)


def _with_relu(kind, layer):
    return lambda: kind(layer(), nn.ReLU())


def _affine(layer):
    with torch.no_grad():
        for tensor in (*layer.parameters(), *layer.buffers()):
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 1.5)
    return layer


LINE, VOLUME = (2, 8, 50), (2, 4, 6, 6, 6)
# By name: what makes the float layer, and the input's shape.
WITH_WEIGHTS = {
    "linear": (lambda: nn.Linear(24, 40), (32, 24)),
    "linear_3d": (lambda: nn.Linear(24, 40), (4, 8, 24)),
    "linear_no_bias": (lambda: nn.Linear(24, 40, bias=False), (32, 24)),
    "linear_relu": (_with_relu(fused.LinearReLU, lambda: nn.Linear(24, 40)), (32, 24)),
    "conv1d": (lambda: nn.Conv1d(8, 12, 3, stride=2, padding=1), LINE),
    "conv1d_relu": (_with_relu(fused.ConvReLU1d, lambda: nn.Conv1d(8, 12, 3, dilation=2)), LINE),
    "conv2d": (lambda: nn.Conv2d(8, 12, (3, 2), stride=(1, 2), padding=(2, 1), groups=2), IMAGE),
    "conv2d_depthwise": (lambda: nn.Conv2d(8, 8, 3, padding=1, groups=8), IMAGE),
    "conv2d_reflect": (lambda: nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect"), IMAGE),
    "conv2d_relu": (_with_relu(fused.ConvReLU2d, lambda: nn.Conv2d(8, 12, 3)), IMAGE),
    "conv3d": (lambda: nn.Conv3d(4, 6, 3, padding=1), VOLUME),
    "conv3d_relu": (_with_relu(fused.ConvReLU3d, lambda: nn.Conv3d(4, 6, 2)), VOLUME),
}
LAYERS = WITH_WEIGHTS | {
    "conv_transpose1d": (lambda: nn.ConvTranspose1d(8, 6, 3, 2, 1, 1), LINE),
    "conv_transpose2d": (lambda: nn.ConvTranspose2d(8, 6, 3, 2, 1, 1, groups=2), IMAGE),
    "conv_transpose3d": (lambda: nn.ConvTranspose3d(4, 3, 2, 2), VOLUME),
    "hardswish": (nn.Hardswish, IMAGE),
    "leaky_relu": (lambda: nn.LeakyReLU(0.13), IMAGE),
    "elu": (lambda: nn.ELU(0.7), IMAGE),
    "prelu": (lambda: _affine(nn.PReLU(8)), IMAGE),
    "layer_norm": (lambda: _affine(nn.LayerNorm((12, 12))), IMAGE),
    "group_norm": (lambda: _affine(nn.GroupNorm(2, 8)), IMAGE),
    "instance_norm": (lambda: _affine(nn.InstanceNorm2d(8, affine=True)), IMAGE),
    "batch_norm": (lambda: _affine(nn.BatchNorm2d(8)), IMAGE),
    "batch_norm_relu": (_with_relu(fused.BNReLU2d, lambda: _affine(nn.BatchNorm2d(8))), IMAGE),
}
# Of a quantized image.
FUNCTIONS = {
    "quantize": lambda q: q,
    "dequantize": lambda q: torch.quantize_per_tensor(q.dequantize() * 1.3, 0.041, 7, torch.qint8),
    "add": lambda q: ops.add(q, _other(q), 0.0313, 120),
    "add_relu": lambda q: ops.add_relu(q, _other(q), 0.0313, 0),
    "add_relu_off_zero": lambda q: ops.add_relu(q, _other(q), 0.0313, 77),
    "mul": lambda q: ops.mul(q, _other(q), 0.0293, 125),
    "mul_broadcast": lambda q: ops.mul(q, _other(q)[:, :, :1, :1], 0.0293, 125),
    "add_scalar": lambda q: ops.add_scalar(q, 0.9),
    "add_large_scalar": lambda q: ops.add_scalar(q, 3.1),
    "add_negative_scalar": lambda q: ops.add_scalar(q, -4.3),
    "mul_scalar": lambda q: ops.mul_scalar(q, 0.3),
    "mul_negative_scalar": lambda q: ops.mul_scalar(q, -1.7),
    "cat": lambda q: ops.cat([q, _other(q)], 1, 0.0313, 120),
    "torch_cat": lambda q: torch.cat([q, _other(q)], 2),
    "matmul": lambda q: ops.matmul(q, _other(q), 0.0713, 120),
    "sigmoid": lambda q: ops.sigmoid(q, 0.0041, 3),
    "softmax": lambda q: ops.softmax(q, 1, 1 / 256, 0),
    "torch_sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardsigmoid": F.hardsigmoid,
    "gelu": F.gelu,
    "relu": F.relu,
    "relu_in_place": lambda q: (F.relu(q, inplace=True), q)[1],
    "relu6": lambda q: F.relu6(ops.mul_scalar(q, 4.0)),
    "quantized_relu6": lambda q: ops.relu6(ops.mul_scalar(q, 4.0), True),
    "hardtanh": lambda q: F.hardtanh(q, -0.5, 1.3, inplace=True),
    "max_pool1d": lambda q: F.max_pool1d(q.flatten(2), 3, 2, 1),
    "max_pool2d": lambda q: F.max_pool2d(q, 3, 2, ceil_mode=True),
    "avg_pool_2x2": lambda q: F.avg_pool2d(q, 2),
    "avg_pool_3x3": lambda q: F.avg_pool2d(q, 3, 1, 1),
    "avg_pool_without_pads": lambda q: F.avg_pool2d(q, 3, 2, 1, count_include_pad=False),
    "avg_pool_channels_last": lambda q: F.avg_pool2d(
        q.contiguous(memory_format=torch.channels_last), 2
    ),
    "avg_pool3d": lambda q: F.avg_pool3d(q[None], 2),
    "adaptive_avg_pool": lambda q: F.adaptive_avg_pool2d(q, 6),
    "global_avg_pool": lambda q: F.adaptive_avg_pool2d(q.reshape(2, -1, 2, 2), 1),
    "mean": lambda q: q.reshape(2, -1, 3, 3).mean((2, 3)),
    "nearest": lambda q: F.interpolate(q, scale_factor=2.0),
    "bilinear": lambda q: F.interpolate(q, scale_factor=2.0, mode="bilinear"),
    "reshapes": lambda q: q.view(q.size(0), 2, 4, -1).transpose(1, 2).contiguous().flatten(1),
    "slices": lambda q: q[:, 1:7:2, None].squeeze(2).permute(0, 3, 1, 2),
    "chunk": lambda q: q.chunk(2, 1)[1],
    "pad": lambda q: F.pad(q, (1, 2, 0, 1)),
    "dropout": lambda q: F.dropout(q, 0.5, training=False),
}


def operator_case(name, qconfig=PER_TENSOR):
    """A model that gives codes, and its input."""
    torch.manual_seed(0)
    if name in FUNCTIONS:
        return OnCodes(FUNCTIONS[name]), torch.randn(IMAGE)
    make, shape = LAYERS[name]
    x = torch.randn(shape)
    model = statically(nn.Sequential(make()), x, qconfig)
    model.dequant = nn.Identity()
    return model, x


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            _affine(nn.BatchNorm2d(width)),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
        )
        self.join = torch.ao.nn.quantized.FloatFunctional()

    def forward(self, x):
        return self.join.add_relu(self.body(x), x)


class Residual(nn.Module):
    """Deep enough for ties to spread."""

    def __init__(self, depth=4, width=8):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Conv2d(width, 4, 1)
        self.classify = nn.Linear(4, 10)

    def forward(self, x):
        features = self.head(F.max_pool2d(self.blocks(self.stem(x)), 2))
        return self.classify(features.permute(0, 2, 3, 1).flatten(0, 2))

    def fused(self, for_training=False):
        fuse = tq.fuse_modules_qat if for_training else tq.fuse_modules
        for block in self.train(for_training).blocks:
            fuse(block.body, ["0", "1", "2"], inplace=True)
        return self


def with_pt2e(model, example, **options):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    config = x86.get_default_x86_inductor_quantization_config(**options)
    captured = torch.export.export(model, (example,)).module()
    prepared = prepare_pt2e(captured, x86.X86InductorQuantizer().set_global(config))
    prepared(example)
    return convert_pt2e(prepared)
