"""Captures a model by running it under TorchScript's tracer, or takes a ScriptModule's graph."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit._trace import TracerWarning
from torch.utils import _pytree as pytree

from .._errors import Error, UnsupportedError
from .captured import Captured, Weight
from .example import Example, fresh
from .failures import explain
from .quantized import packed_constants
from .state import reference_arithmetic, scratch_state
from .torchscript import Translator


def trace(model: nn.Module, example: Example) -> Captured:
    assert example.leaves is not None
    weights = list(_weights(model))
    leaves = fresh(example.leaves)
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    show_packed = packed_constants(model)

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        show_packed()
        given = iter(inputs)
        args, kwargs = example.call([next(given) if isinstance(x, Tensor) else x for x in leaves])
        outputs = pytree.tree_leaves(model(*args, **kwargs))
        return tuple(_as_tensor(output) for output in outputs if output is not None)

    try:
        with scratch_state(model), reference_arithmetic(), _module_scopes(model):
            state = [weight.tensor for weight in _weights(model)]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", TracerWarning)
                graph, _ = torch._C._create_graph_by_tracing(
                    run, (*tensors, *state), lambda _: "", False, False
                )
    except Error:
        raise
    except Exception as error:
        raise explain("tracing", error, model, example) from error

    torch._C._jit_pass_inline(graph)  # scripted helpers that the model called
    inputs = list(graph.inputs())
    translator = _translator(example, inputs[: len(tensors)])
    for value, weight in zip(inputs[len(tensors) :], weights, strict=True):
        translator.add_weight(value, weight)
    captured = translator.translate(graph)
    captured.frozen = list(dict.fromkeys(filter(None, map(_frozen_value, caught))))
    return captured


def read_script(model: torch.jit.ScriptModule, example: Example) -> Captured:
    if model.training:
        raise UnsupportedError("a ScriptModule is exported only in eval mode")
    # Unlike torch.jit.freeze, this inlines and does nothing else to the arithmetic.
    graph = torch._C._freeze_module(model._c)._get_method("forward").graph
    inputs = list(graph.inputs())[1:]
    assert example.leaves is not None
    if len(inputs) != len(example.leaves) or not all(example.fed):
        raise UnsupportedError("a ScriptModule must take plain tensors, and get all of them")
    return _translator(example, inputs).translate(graph)


def _translator(example: Example, inputs: Sequence[torch.Value]) -> Translator:
    translator = Translator()
    values = iter(inputs)
    for leaf in example.leaves or ():
        translator.add_input(next(values) if isinstance(leaf, Tensor) else None, leaf)
    return translator


def _weights(model: nn.Module) -> Iterator[Weight]:
    """Each tensor of the model, once. As inputs of the trace they keep their names and values."""
    seen: set[int] = set()
    for path, module in model.named_modules():
        stores = {
            "parameter": module._parameters,
            "buffer": module._buffers,
            "constant": vars(module),
        }
        for kind, store in stores.items():
            for name, tensor in store.items():
                if isinstance(tensor, Tensor) and id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield Weight(kind, f"{path}.{name}" if path else name, tensor)


@contextlib.contextmanager
def _module_scopes(model: nn.Module) -> Iterator[None]:
    """Makes the tracer note the module of each node."""
    previous = torch.jit._trace._trace_module_map
    torch.jit._trace._trace_module_map = {module: path for path, module in model.named_modules()}
    try:
        yield
    finally:
        torch.jit._trace._trace_module_map = previous


def _as_tensor(output: Any) -> Tensor:
    if isinstance(output, Tensor):
        return output
    if isinstance(output, bool | int | float):
        return torch.tensor(output, dtype=torch.float64 if isinstance(output, float) else None)
    raise UnsupportedError(
        f"the model returns a {type(output).__name__}: return tensors, in tuples, lists or dicts"
    )


def _frozen_value(warning: warnings.WarningMessage) -> str | None:
    text = str(warning.message)
    # PyTorch's own layers look at sizes only to check their arguments.
    is_pytorch = Path(warning.filename).is_relative_to(Path(torch.__file__).parent)
    if is_pytorch or not issubclass(warning.category, TracerWarning):
        return None
    if "Python boolean" in text:
        what = "a branch"
    elif text.startswith(("Converting a tensor", "Using len")):
        what = "a value"
    elif text.startswith("Iterating over a tensor"):
        what = "the length of a loop"
    else:
        return None
    return f"{what} at {warning.filename}:{warning.lineno}"
