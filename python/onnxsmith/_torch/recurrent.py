"""Keeps the length of a recurrent layer's input dynamic during capture.

To learn a call's shapes, PyTorch runs the layer step by step, which fixes the number of steps. The
graph holds only the call itself, so a stand-in that gives the shapes is enough.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

_KEY = torch._C.DispatchKey.CompositeImplicitAutograd


def _shapes_only(
    steps: Tensor,
    state: Tensor | Sequence[Tensor],
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    states = [state] if isinstance(state, Tensor) else state
    width = states[0].shape[2] * (2 if bidirectional else 1)
    if batch_first:
        output = steps.new_empty(steps.shape[1], steps.shape[0], width).transpose(0, 1)
    else:
        output = steps.new_empty(steps.shape[0], steps.shape[1], width)
    return output, *(one.new_empty(one.shape) for one in states)


def _install(operator: Any, kernel: Any) -> None:
    operator.py_kernels.pop(_KEY, None)
    if kernel is not None:
        operator.py_kernels[_KEY] = kernel
    operator._dispatch_cache.clear()


@contextlib.contextmanager
def recurrent_layers_of_any_length() -> Iterator[None]:
    aten = torch.ops.aten
    with contextlib.ExitStack() as stack:
        for layer in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
            stack.callback(_install, layer.input, layer.input.py_kernels.get(_KEY))
            _install(layer.input, _shapes_only)
        yield
