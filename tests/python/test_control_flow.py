"""Branches, loops, autocast regions and Python's numbers, against eager PyTorch."""

import math

import pytest
import torch
from exporting import Function, check, export
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

import onnxsmith


def on_the_data(x):
    return torch.cond(x.sum() > 0, lambda v: v.relu().view(-1), lambda v: v.t().reshape(-1), (x,))


def on_the_size(x):
    return torch.cond(x.shape[0] > 4, lambda v: v + v.shape[0], lambda v: v.clone(), (x,))


def writes_in_a_branch(x):
    def marked(v):
        v = v.clone()
        v[:, 1] = 5
        return v

    def nested(v):
        return torch.cond(v.min() < -2, torch.sin, torch.cos, (v,))

    return torch.cond(x.sum() > 0, marked, nested, (x,))


def doubles_until_large(x):
    steps, y = while_loop(
        lambda i, v: v.abs().max() < 2.5, lambda i, v: (i + 1, v * 2 + x), (torch.tensor(0), x * 1)
    )
    return steps, y.view(-1)


def counts_with_an_integer(x):
    return while_loop(lambda i, v: i < x.shape[0], lambda i, v: (i + 2, v + i), (0, x * 1))[1]


def running_state(x):
    return scan(lambda c, row: (c + row, c * row + x[0]), torch.zeros(3), x, reverse=True)


def each_row(x):
    return map_rows(lambda row, all_rows: row + all_rows, x, x * 2).flatten(1)


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (on_the_data, "If"),
        (on_the_size, "If"),
        (writes_in_a_branch, "If"),
        (doubles_until_large, "Loop"),
        (counts_with_an_integer, "Loop"),
        (running_state, "Scan"),
        (each_row, "Scan"),
    ],
)
def test_subgraphs(function, operator, tmp_path):
    torch.manual_seed(0)
    others = [(-torch.rand(2, 3),), (-9 * torch.rand(7, 3),)]
    for opset in (18, 11)[: 1 + (operator == "If")]:
        model = check(function, (torch.rand(5, 3),), tmp_path, others=others, opset=opset)
        assert operator in {node.op_type for node in model.graph.node}


def test_size_arithmetic(tmp_path):
    def function(x):
        n = x.shape[0]
        sizes = (n // 2, (3 - n) // 2, (3 - n) % 4, n * n - 1, torch.sym_max(n, 6), n**2, -n)
        rounded = (torch.sym_int(n * 0.75), torch.sym_int((3 - n) / 2), math.trunc(n * 0.1))
        rounded += (math.ceil(n / 4), math.floor(n * 0.3), round(n / 2))
        return *sizes, *rounded, x * (n / 3), x * n**-0.5, x + torch.sym_float(n) // 0.3

    check(function, (torch.rand(10),), tmp_path, others=[(torch.rand(n),) for n in (1, 5, 30)])


def test_items(tmp_path):
    def function(x, count, scale):
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= x.shape[0])
        return x[:n] * scale.item(), torch.ones(n + 1)

    inputs, other = ((torch.rand(6), torch.tensor(n), torch.tensor([n / 4])) for n in (4, 0))
    check(function, inputs, tmp_path, others=[other])


def test_autocast(tmp_path):
    def function(x):
        with torch.autocast("cpu", dtype=torch.float16):
            narrow = x @ x.t()
            with torch.autocast("cpu", enabled=False):
                wide = x @ x.t()
            return narrow, wide, narrow.prod(1), narrow.relu(), narrow + wide

    check(function, (torch.rand(2, 3),), tmp_path, tolerance=2e-3)


def test_autocast_inside_of_an_operator_is_refused(tmp_path):
    def function(x):
        with torch.autocast("cpu"):
            return torch.einsum("ij,kj->ik", x, x)

    with pytest.raises(onnxsmith.Error, match=r"aten\.einsum.*autocast"):
        export(Function(function), (torch.rand(2, 3),), tmp_path)


def test_all_missing_operators_are_listed(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = torch.linalg.eigvalsh(x)
            return y, torch.special.airy_ai(x)

    with pytest.raises(onnxsmith.Error) as error:
        export(Model(), (torch.rand(2, 2),), tmp_path)
    for part in ("2 operators", "aten.linalg_eigvalsh", "y = torch.linalg", "aten.special_airy_ai"):
        assert part in str(error.value)
