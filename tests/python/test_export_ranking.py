"""Exports whose ranking of near ties differs from PyTorch's, and the faults that look like it."""

import pytest
import torch

import onnxsmith


class Stack(torch.nn.Module):
    """Also returns a hidden state that its caller drops."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Tanh(), torch.nn.Softplus()])

    def forward(self, x):
        hidden = self.layers[0](x)
        return self.layers[1](hidden), hidden


class Proposals(torch.nn.Module):
    """Picks the best rows by a score that only has a few values."""

    def __init__(self):
        super().__init__()
        self.stack = Stack()

    def forward(self, x):
        best = x[..., 0].round().topk(20, dim=1).indices
        return self.stack(x.gather(1, best[..., None].expand(-1, -1, 3)))[0]


def export(model, x, path, **forms):
    forms = {f"aten::{name}": form for name, form in forms.items()}
    return onnxsmith.export(model, (x,), path, custom_operators=forms, quiet=True)


@pytest.fixture
def x():
    return torch.randn(2, 100, 3, generator=torch.Generator().manual_seed(0))


def test_ties_are_checked_with_pytorchs_order(x, onnx_path):
    result = export(Proposals(), x, onnx_path)
    assert result.verified and result.max_error < 1e-5
    assert "indices of TopK" in " ".join(result.warnings)


def test_a_wrong_ranking_is_no_tie(x, onnx_path):
    def smallest(g, self, k, dim):
        return g.op("TopK", self, [k], axis=dim, largest=0, outputs=2)

    with pytest.raises(onnxsmith.MismatchError):
        export(Proposals(), x, onnx_path, topk=smallest)


def test_ties_hide_no_later_fault(x, onnx_path):
    with pytest.raises(onnxsmith.MismatchError) as raised:
        export(Proposals(), x, onnx_path, softplus=lambda g, self, **_: g.op("Relu", self))
    assert "captured program already differs" not in str(raised.value)


def test_argmax_of_near_ties(onnx_path):
    class Labels(torch.nn.Module):
        def forward(self, x):
            return x.exp().argmax(1)

    # Stands for a runtime that rounds the second class up.
    def exp(g, self):
        return g.op("Mul", g.op("Exp", self), [1, 1 + 1e-6])

    x = torch.linspace(-1, 1, 8)[:, None].repeat(1, 2)
    result = export(Labels(), x, onnx_path, exp=exp)
    assert result.verified and "8 of the indices of ArgMax" in " ".join(result.warnings)
