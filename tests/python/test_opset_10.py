"""The operators that opset 10 brought, in the forms that are easy to get wrong there."""

import pytest
import torch
import torch.nn.functional as F
from exporting import check

POOLS = {1: (F.max_pool1d, F.avg_pool1d), 2: (F.max_pool2d, F.avg_pool2d)}
POOLS[3] = (F.max_pool3d, F.avg_pool3d)


@pytest.fixture
def matches(tmp_path):
    """Compares with PyTorch, and gives the file's operators."""
    torch.manual_seed(0)

    def run(function, *inputs, **options):
        model = check(function, inputs, tmp_path, opset=10, **options)
        assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 10)]
        return {node.op_type for node in model.graph.node}

    return run


def test_division(matches):
    def divide(x, y):
        rounded = [torch.div(x, y, rounding_mode=mode) for mode in (None, "trunc", "floor")]
        return *rounded, x // y, torch.fmod(x, y)

    matches(divide, torch.tensor([7, -7, 7, -7, 0, 6]), torch.tensor([2, 2, -2, -2, 3, -3]))
    # 1.0 // 0.1 is 9, though the quotient rounds to 10.
    matches(divide, torch.tensor([1.0, -7.5, 7.5, 0.0]), torch.tensor([0.1, 2.0, -2.0, 3.0]))


@pytest.mark.parametrize("descending", [False, True])
def test_sorting(matches, descending):
    def rank(x):
        values, indices = torch.empty(0), torch.empty(0, dtype=torch.int64)
        torch.topk(x, 2, 0, descending, out=(values, indices))
        return *x.sort(1, descending), *x.topk(3, largest=descending), values, indices

    assert "TopK" in matches(rank, torch.randn(4, 6))


@pytest.mark.parametrize("batch", [(), (2,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize("rank", POOLS)
def test_pools(matches, rank, batch):
    maximum, average = POOLS[rank]

    def pool(x):
        results = [*maximum(x, 3, 2, 1, return_indices=True), maximum(x, 2, 3, 1, 2, True)]
        results += [average(x, 3, 2, 1, True, counted) for counted in (False, True)]
        return results + ([average(x, 3, 2, 1, True, divisor_override=4)] if rank > 1 else [])

    assert {"MaxPool", "AveragePool"} <= matches(pool, torch.randn(*batch, 3, *(6, 7, 8)[:rank]))


@pytest.mark.parametrize(("rank", "linear"), [(1, "linear"), (2, "bilinear"), (3, "trilinear")])
def test_upsampling(matches, rank, linear):
    def resize(x):
        results = [F.interpolate(x, 4), F.interpolate(x, scale_factor=2)]
        for aligned in (False, True):
            results.append(F.interpolate(x, 4, mode=linear, align_corners=aligned))
            results.append(F.interpolate(x, scale_factor=1.5, mode=linear, align_corners=aligned))
        return results

    assert "Resize" in matches(resize, torch.randn(2, 2, *[6] * rank))


def test_slices_with_steps(matches):
    def cut(x):
        return x[1::2, :-1:3], x.flip(0, 1), torch.stack(x.unbind(1)[1::2])

    assert "Slice" in matches(cut, torch.randn(5, 7), others=[(torch.randn(8, 7),)])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(matches, mode):
    table = torch.randn(6, 3)

    def bags(indices, offsets, factors):
        closed = F.pad(offsets, (0, 1), value=len(indices))
        return (
            F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=2),
            F.embedding_bag(indices, table, closed, mode=mode, include_last_offset=True),
            F.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=factors),
        )

    def inputs(offsets):
        return torch.tensor([2, 5, 0, 2, 1, 1, 4]), torch.tensor(offsets), torch.randn(7)

    # Another number of bags, of which one is empty and one holds only padding.
    matches(bags, *inputs([0, 3, 5]), others=[inputs([0, 1, 1, 6])])


def test_numbers_that_are_not_finite(matches):
    x = torch.tensor([1.5, torch.inf, -torch.inf, torch.nan, 0])
    matches(lambda x: (x.isinf(), x.isfinite(), x.nan_to_num(), x.nan_to_num(1, 2, -3)), x)
