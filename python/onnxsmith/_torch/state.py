"""Runs a model and leaves it as it was."""

from __future__ import annotations

import collections
import contextlib
import copy
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor, nn

# A module keeps its hooks in ordered dictionaries, and some install hooks in their first run.
_CONTAINERS = (list, dict, set, collections.OrderedDict, collections.defaultdict, collections.deque)


@contextlib.contextmanager
def in_mode(model: nn.Module | None, training: bool | None) -> Iterator[None]:
    """Afterwards, each module has its own mode back."""
    modes = [(module, module.training) for module in model.modules()] if model is not None else []
    try:
        if model is not None and training is not None and any(m != training for _, m in modes):
            # The module of an ExportedProgram has no modes.
            with contextlib.suppress(NotImplementedError):
                model.train(training)
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@contextlib.contextmanager
def scratch_state(model: nn.Module, written: Collection[str] = ()) -> Iterator[None]:
    """Inside, the model changes only copies of its attributes, buffers and `written` parameters."""
    clones: dict[int, Tensor] = {}
    written_ids = {id(tensor) for name, tensor in model.named_parameters() if name in written}

    def scratch(value: Any) -> Any:
        if isinstance(value, Tensor):
            if isinstance(value, nn.Parameter) and id(value) not in written_ids:
                return value
            if id(value) not in clones:
                clones[id(value)] = value.detach().clone()
            return clones[id(value)]
        return copy.copy(value) if type(value) in _CONTAINERS else value

    modules = (
        module for module in model.modules() if not isinstance(module, torch.jit.ScriptModule)
    )
    saved = [(module, dict(vars(module))) for module in modules]
    try:
        for module, attributes in saved:
            vars(module).update({name: scratch(value) for name, value in attributes.items()})
            for store in ("_parameters", "_buffers"):
                vars(module)[store] = {key: scratch(t) for key, t in attributes[store].items()}
        yield
    finally:
        for module, attributes in saved:
            vars(module).clear()
            vars(module).update(attributes)


@contextlib.contextmanager
def reference_arithmetic() -> Iterator[None]:
    """No gradients, the caller's random state kept, and full float32 on every device."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        # The fused path of nn.TransformerEncoder zeroes padded positions; the modules' own code,
        # which capture sees, does not.
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        if torch.cuda.is_initialized():
            backend: Any
            for backend in (torch.backends.cuda.matmul, torch.backends.cudnn):
                stack.callback(setattr, backend, "allow_tf32", backend.allow_tf32)
                backend.allow_tf32 = False
        yield
