"""What OpInfo's samples leave out: NaN and infinity, huge integers, dynamic sizes, float64."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
import torch
from opinfo.check import difference, run_file

import onnxsmith

NAN, INF = math.nan, math.inf
SPECIAL = [NAN, INF, -INF, 0.0, 1.0, -1.0, 0.5, -2.5, 1.5, 3.0, 0.1, 1e-10, -1e-6, 30.0, -1e20]
WHOLE = [0, 1, -1, 2, -3, 7, 63, 64, 2**31, -(2**40) - 1, 2**53 + 1, 2**62 + 3, -(2**62) - 5]


def named(names, source=torch):
    return {name: getattr(source, name) for name in names.split()}


def grid(values, dtype):
    pairs = torch.tensor(list(itertools.product(values, repeat=2)), dtype=dtype)
    return pairs[:, 0].clone(), pairs[:, 1].clone()


def holes(*shape):
    """Ties everywhere, NaN in two rows and infinities in a third."""
    x = torch.randint(-3, 4, shape).float()
    x[0, 2] = x[1, 0] = x[1, -1] = NAN
    x[2, 1], x[2, 3] = INF, -INF
    return x


UNARY = {
    **named(
        "abs sign signbit floor ceil round trunc frac sqrt rsqrt reciprocal exp exp2 expm1 log log2"
        " log10 log1p sigmoid tanh sinh cosh asin acos atan asinh acosh atanh erf erfc erfinv logit"
        " isnan isinf isfinite isposinf isneginf nan_to_num angle frexp"
    ),
    **named("entr erfcx ndtr ndtri log_ndtr", torch.special),
    "clamp": lambda x: (x.clamp(min=0), x.clamp(max=1), x.clamp(2, 1), x.clamp(min=NAN)),
    "pow": lambda x: (x**0.5, x**-0.5, x**2, x**0, 2**x),
    "by a number": lambda x: (x // 0.1, x // -2, x % 0.1, x % -2, x != 0),
}
BINARY = {
    **named(
        "maximum minimum fmax fmin eq ne le ge atan2 hypot logaddexp logaddexp2 xlogy fmod"
        " remainder floor_divide heaviside isclose logical_xor"
    ),
    "nextafter": lambda x, y: (torch.nextafter(x, y) - x) / x.abs().clamp(min=1e-30) * 1e16,
    "clamp": lambda x, y: x.clamp(min=y),
}
INTEGER = {
    **named("maximum minimum le gcd bitwise_and bitwise_or bitwise_xor"),
    **named("bitwise_left_shift bitwise_right_shift"),
    "quotients": lambda x, y: (x // (y | 1), x % (y | 1), x.fmod(y | 1), x // -7, x // 4),
    "trunc": lambda x, y: x.div(y | 1, rounding_mode="trunc"),
    "by a number": lambda x, y: (x & 15, ~x, x >> 3, x << 2, x**3, x.clamp(min=5)),
    "pow": lambda x, y: (x % 7 - 3) ** (y % 41),
    "prod": lambda x, y: (x[:19] % 2 * 2 + 7).prod(),
}
ALONG_AXES = {
    **{
        name: lambda x, function=function: function(x, 1)
        for name, function in named(
            "amax amin max min argmax argmin sum nansum mean nanmean prod logsumexp any all cumsum"
            " cumprod cummax cummin logcumsumexp median nanmedian count_nonzero"
        ).items()
    },
    **named("argmax max median tril triu diff trace unique_consecutive"),
    "var": lambda x: (x.var(1), x.std(0, correction=0), x.var(1, correction=2.5)),
    "sort": lambda x: (x.sort(stable=True), x.sort(dim=0, descending=True, stable=True)),
    "topk": lambda x: [x.topk(k, largest=up).values for k in (1, 2) for up in (True, False)],
    "quantile": lambda x: (x[:, 4:].quantile(0.3, 1), x[:, 4:].nanquantile(0.3, 1)),
    "mode": lambda x: x.gather(1, x.nan_to_num(9).mode(1, keepdim=True).indices),
    "norm": lambda x: [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, INF, -INF)],
    "unique": lambda x: x.nan_to_num().unique(return_inverse=True, return_counts=True),
    "search": lambda x: torch.searchsorted(x[3].sort().values, x, right=True),
    "mean of a selection": lambda x: (x[3][x[3] > 9].mean(), x[3][x[3] > 9].all()),
}
SIZES = {
    "arange": lambda x: (
        torch.arange(x.shape[1]),
        torch.arange(x.shape[1], -2, -2, dtype=torch.int32),
        torch.arange(0.5, x.shape[1], 0.3),
        torch.arange(x.shape[0], dtype=torch.float16),
    ),
    "eye": lambda x: torch.eye(x.shape[0], x.shape[1]),
    "full": lambda x: (torch.full(x.shape, x.shape[0]), x.new_full((2,), x.shape[1] / 2)),
    "scalars": lambda x: (x * x.shape[0], x / x.shape[1] ** 0.5, x.clamp(max=x.shape[0] - 4)),
    "triu": lambda x: x.triu(x.shape[1] - x.shape[0]),
    "sum_to_size": lambda x: ((x > 0).sum_to_size(x.shape), (x > 0).sum_to_size(x.shape[1])),
    "einsum": lambda x: (
        torch.einsum("ij,kj,kl->li", x, x, x),
        torch.einsum("ii->i", x @ x.T),
        torch.einsum("...j,...j", x, x[:1]),
    ),
    "products": lambda x: (x[0].outer(x[1]), x[0] @ x.T),
    "addmm": lambda x: (torch.addmm(x[:, 0], x, x.T, beta=2), (x[0] / 0).addmm(x.T, x, beta=0)),
}
HALF = {
    "scalars out of range": lambda x: (x * 1e-4 * 1e5, x * 1e-7 * 1e4, x * 1e3 / 1e5),
    "var": lambda x: (x * 50).std(),
}


def ordinary(*shape):
    return (torch.randn(shape),)


# The functions, and the inputs to run them on. With more than one, all sizes are dynamic.
GROUPS = {
    "unary": (UNARY, lambda: [(torch.tensor(SPECIAL),)]),
    "unary float64": (UNARY, lambda: [(torch.tensor(SPECIAL, dtype=torch.float64),)]),
    "binary": (BINARY, lambda: [grid(SPECIAL, torch.float32)]),
    "binary float64": (BINARY, lambda: [grid(SPECIAL, torch.float64)]),
    "int64": (INTEGER, lambda: [grid(WHOLE, torch.int64)]),
    "int8": (INTEGER, lambda: [grid([0, 1, -1, 3, -7, 8, 100, 127, -127], torch.int8)]),
    "along axes": (ALONG_AXES, lambda: [(holes(5, 37),)]),
    "along dynamic axes": (ALONG_AXES, lambda: [(holes(5, 9),), (holes(6, 40),)]),
    "sizes": (SIZES, lambda: [ordinary(4, 7), ordinary(5, 3)]),
    "float16": (HALF, lambda: [(torch.linspace(-9, 9, 50).half(),)]),
}


class Functions(torch.nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, inputs):
        return {name: function(*inputs) for name, function in self.functions.items()}


@cache
def captured(group):
    torch.manual_seed(0)
    functions, make_inputs = GROUPS[group]
    module, runs = Functions(functions), make_inputs()
    dynamic = tuple([torch.export.Dim.DYNAMIC] * x.ndim for x in runs[0])
    shapes = (dynamic,) if len(runs) > 1 else None
    return module, runs, torch.export.export(module, (runs[0],), dynamic_shapes=shapes)


def faults(module, inputs, path):
    expected = torch.utils._pytree.tree_leaves_with_path(module(inputs))
    results = run_file(path, [x.numpy() for x in inputs])
    for result, (place, tensor) in zip(results, expected, strict=True):
        # Element by element, so that a huge result does not excuse the others.
        if fault := difference(result, tensor.numpy(), typical=1):
            yield f"{torch.utils._pytree.keystr(place)}: {fault}"


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("group", GROUPS)
def test_matches_pytorch(group, opset, tmp_path):
    module, runs, program = captured(group)
    path = tmp_path / "model.onnx"
    onnxsmith.export(program, None, path, opset_version=opset, verify=False, quiet=True)
    assert [fault for inputs in runs for fault in faults(module, inputs, path)] == []


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 2e-5), (torch.float64, 1e-12)])
def test_small_results_keep_their_digits(dtype, bound, tmp_path):
    special = torch.special
    module = Functions(
        {
            "near zero": lambda x: [
                f(x) for f in (torch.log1p, torch.expm1, torch.erfinv, torch.erf)
            ],
            "inverse": lambda x: [
                f(x) for f in (torch.asinh, torch.atanh, torch.asin, special.ndtri)
            ],
            "tails": lambda x: [f(x * 9) for f in (torch.erfc, special.erfcx, special.log_ndtr)],
        }
    )
    x = torch.logspace(-20, -0.01, 200, dtype=dtype)
    path = tmp_path / "model.onnx"
    onnxsmith.export(module, ((x,),), path, verify=False, quiet=True)
    expected = torch.utils._pytree.tree_leaves(module((x.double(),)))
    for result, tensor in zip(run_file(path, [x.numpy()]), expected, strict=True):
        np.testing.assert_allclose(result, tensor.numpy(), rtol=bound, atol=0)


def test_grouped_product_follows_its_offsets(tmp_path):
    def inputs(*offsets):
        x, weights = torch.randn(12, 8), torch.randn(3, 8, 4)
        return x, weights, torch.tensor(offsets, dtype=torch.int32)

    pytest.importorskip("transformers.integrations.moe")
    module = Functions({"product": torch.ops.transformers.grouped_mm_fallback})
    path = tmp_path / "model.onnx"
    onnxsmith.export(module, (inputs(2, 7, 12),), path, verify=False, quiet=True)
    for offsets in [(0, 0, 12), (5, 5, 9), (4, 8, 12)]:
        assert list(faults(module, inputs(*offsets), path)) == []


def test_random_numbers_follow_their_distributions(tmp_path):
    weights = torch.tensor([1.0, 0.0, 3.0, 6.0])
    module = Functions(
        {
            "uniform": lambda x: (torch.rand(x.shape), x.clone().uniform_(-3, 2)),
            "normal": lambda x: (
                torch.randn_like(x),
                torch.normal(x, 2.0),
                x.clone().normal_(1, 3),
            ),
            "independent": lambda x: torch.randn_like(x) - torch.randn_like(x),
            "integers": lambda x: (torch.randint(-2, 3, x.shape), torch.randperm(len(x))),
            "bernoulli": lambda x: (torch.bernoulli(x), x.clone().bernoulli_(0.8)),
            "exponential": lambda x: x.clone().exponential_(4),
            "with replacement": lambda x: torch.multinomial(weights, len(x), replacement=True),
            "without": lambda x: torch.multinomial(weights.expand(len(x), 4), 2)[:, 1],
        }
    )
    x = torch.full((50_000,), 0.3)
    path = tmp_path / "model.onnx"
    onnxsmith.export(module, ((x,),), path, verify=False, quiet=True)
    expected = torch.utils._pytree.tree_leaves(module((x,)))
    for result, tensor in zip(run_file(path, [x.numpy()]), expected, strict=True):
        assert result.dtype == tensor.numpy().dtype
        # Kolmogorov and Smirnov's distance: above 0.025 by chance less than once in 10**12 times.
        both = np.concatenate([result, tensor.numpy()])
        ranks = [np.searchsorted(np.sort(v), both, "right") / len(x) for v in (result, tensor)]
        assert np.abs(ranks[0] - ranks[1]).max() < 0.025
