"""Views, indexing and scatters at dynamic sizes, against eager PyTorch.

PyTorch's operator samples cover their arguments at fixed sizes.
"""

import pytest
import torch
from exporting import check


def slices(x):
    n = x.shape[1]
    return (
        *(x[:, 1:], x[:, -2:], x[:, :-1], x[:, 1::2], x[:, :100], x[:, n // 2 :], x[1:, -1]),
        *(x[:, -1:].squeeze(1), x[:, n - 1], x.narrow(1, n - 1, 1), x[:, :1].expand(-1, n, -1)),
    )


def reshapes(x):
    batch, n, _ = x.shape
    return (
        *(x.view(-1, 4), x.flatten(1), x.unflatten(2, (2, -1)), x.reshape(n, batch, -1), x.mT),
        *(x.movedim(0, -1).ravel(), x.repeat(2, 1, batch), x[:, None].tile(1, n, 1, 1)),
    )


def pieces(x):
    n = x.shape[1]
    return *x.split([1, n - 1], 1), *x.chunk(2, 2), *x.unbind(2), *x.tensor_split([1], 1)


def joins(x):
    rows, columns = torch.meshgrid(x[:, 0, 0], x[0, :, 0], indexing="xy")
    return rows, columns, torch.cat([x, x.int(), torch.empty(0)], 1), torch.stack([x, -x], -1)


def rearrangements(x):
    counts = (x[:, 0, 0] * 3).abs().long()
    return (
        *(x.roll(-5, 1), x.roll((1, 2), (0, 2)), x.roll(3), x.flip(0, 1), x.rot90(1, (0, 1))),
        *(x.diagonal(1, 1, 2), x.diagonal(-1), x[..., 0].diag_embed(-1), x.unfold(1, 1, 2)),
        *(x.repeat_interleave(2, 1), x.repeat_interleave(counts, 0)),
    )


def indices(x):
    first, second = x[..., 0].argmax(1), x[:, 0].argmax(1) - 4
    rows = torch.arange(x.shape[0])
    return (
        *(x[rows, first], x[rows, :, second], x[:, first[:, None], second], x[..., second]),
        *(x.gather(1, x.argmin(1, keepdim=True)), x.take(first - 1)),
    )


def masks(x):
    mask = x[..., 0] > 0.8
    return (
        *(x[mask], x[:, mask[0]], x[mask, 1], mask.nonzero(), *torch.where(mask)),
        *(x.masked_select(x > 1), x.masked_scatter(mask[..., None], -x)),
    )


def assignments(x):
    mask, rows = x[..., 0] > 0.8, torch.arange(x.shape[0])
    a, b, c, d = (x.clone() for _ in range(4))
    a[mask] = torch.arange(4.0)
    b[mask] = x[mask] * 2
    c[rows, :, rows % 4 - 4] = x[..., 0]
    d[:, :, torch.tensor([3, 1])] = x[..., :2]
    return a, b, c, d, x.index_put((rows // 2,), x, accumulate=True)


def scatters(x):
    index = x.argmax(1, keepdim=True).expand(-1, x.shape[1], -1)[..., :3]
    spoiled = torch.where(x > 1.5, torch.nan, x)
    reduced = [
        x.scatter_reduce(1, index, spoiled, how, include_self=with_self)
        for how in ("sum", "prod", "mean", "amax", "amin")
        for with_self in (False, True)
    ]
    rows = torch.arange(x.shape[0]) // 2
    return *reduced, x.scatter(1, index, 2.0), x.index_add(0, rows, x, alpha=2)


@pytest.mark.parametrize("opset", [18, pytest.param(11, marks=pytest.mark.sweep)])
@pytest.mark.parametrize(
    "function",
    [slices, reshapes, pieces, joins, rearrangements, indices, masks, assignments, scatters],
)
def test_at_other_sizes(function, opset, tmp_path):
    torch.manual_seed(0)
    others = [(torch.randn(size),) for size in ((2, 9, 4), (7, 2, 4), (1, 1, 4))]
    check(function, (torch.randn(5, 6, 4),), tmp_path, others=others, opset=opset)
