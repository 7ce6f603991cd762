"""Tells whether weights are still as they were when a session took them."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

_version = operator.attrgetter("_version")
_snapshots: weakref.WeakSet[Snapshot] = weakref.WeakSet()


class Snapshot:
    """`statistics` are compared by value. `forget` is called when a weight is freed."""

    def __init__(
        self, weights: Sequence[Tensor], statistics: list[Tensor], forget: Callable[[Any], Any]
    ) -> None:
        self._versions = list(map(_version, weights))
        self._pointers = list(map(Tensor.data_ptr, weights))
        self._statistics = torch.cat(statistics).detach() if statistics else None
        # While the memory is held, no other weights can get its address.
        self._held = [(weakref.ref(w, forget), w.untyped_storage()) for w in weights]
        self._ids, self._was_stepped = set(map(id, weights)), False
        _snapshots.add(self)

    def holds(self, weights: Sequence[Tensor], statistics: list[Tensor]) -> bool:
        return (
            not self._was_stepped
            and list(map(_version, weights)) == self._versions
            and list(map(Tensor.data_ptr, weights)) == self._pointers
            and (self._statistics is None or self._statistics.equal(torch.cat(statistics)))
        )

    def note_step(self, parameter_ids: set[int]) -> None:
        self._was_stepped |= not self._ids.isdisjoint(parameter_ids)


def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Fused optimizers, and those that write through `.data`, leave the versions as they were."""
    if not torch.compiler.is_compiling() and _snapshots:
        stepped = {id(p) for group in optimizer.param_groups for p in group["params"]}
        for snapshot in list(_snapshots):
            snapshot.note_step(stepped)


register_optimizer_step_post_hook(_after_step)
