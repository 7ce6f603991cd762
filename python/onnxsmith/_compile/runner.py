"""Calls ONNX Runtime for one run of calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import SymBool, SymFloat, Tensor
from torch.fx import GraphModule, Node

from .._errors import Error
from .._native import session as native
from .._tensors import from_torch
from .._torch.state import reference_arithmetic
from .builds import Builds
from .effects import tensors_of
from .program import example
from .settings import Settings

Conversion = Callable[[Any], Any]


class Runner:
    """Raises `UnsupportedError` if the calls cannot be lowered or loaded."""

    __name__ = "onnx_runtime"  # FX writes it into its code.

    def __init__(
        self,
        module: GraphModule,
        expansions: Mapping[Node, GraphModule],
        weights: Mapping[int, Tensor],
        settings: Settings,
    ) -> None:
        self._module, self._settings = module, settings
        self.builds = Builds(module, expansions, settings.session, weights)
        self._must_verify, self._is_faulty = settings.verify, False
        takes_cuda = native.uses_cuda(settings.session["provider"])
        inputs = module.graph.find_nodes(op="placeholder")
        self._to_feed = [_input_conversion(x.meta["val"], takes_cuda) for x in inputs]
        results = module.graph.output_node().all_input_nodes
        self._to_result = [_output_conversion(x.meta["val"]) for x in results]

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        updated = self.builds.updated
        if self._is_faulty:
            return self._in_pytorch(arguments)
        if updated and _share_memory(arguments, updated):
            return self._in_pytorch(arguments, "it writes to an input that shares memory")
        try:
            build = self.builds.for_arguments(arguments)
            feeds = [self._to_feed[i](arguments[i]) for i in build.fed]
            outputs = build.session.call(feeds, {}, None, True)
        except Error as error:
            # If the inputs are at fault, PyTorch raises its own error.
            return self._in_pytorch(arguments, str(error))
        if self._must_verify:
            self._is_faulty = not self._matches_pytorch(arguments, outputs)
            self._must_verify = False
            if self._is_faulty:
                cause = "ONNX Runtime's results differed from it at the first call"
                return self._in_pytorch(
                    arguments, f"{cause} (the option verify=False accepts them)"
                )
        for position, value in zip(updated, outputs[len(self._to_result) :], strict=True):
            arguments[position].copy_(value)
        return [convert(x) for convert, x in zip(self._to_result, outputs, strict=False)]

    def _in_pytorch(self, arguments: Sequence[Any], cause: str | None = None) -> Sequence[Any]:
        results: Sequence[Any] = self._module(*arguments)
        if cause:
            self._settings.warn(f"a graph runs in PyTorch: {cause}")
        return results

    def _matches_pytorch(self, arguments: Sequence[Any], outputs: Sequence[Tensor]) -> bool:
        updated = self.builds.updated
        copies = [x.clone() if i in updated else x for i, x in enumerate(arguments)]
        with reference_arithmetic():
            expected = [*self._module(*copies), *(copies[i] for i in updated)]
        types = (t.dtype for node in self._module.graph.nodes for t in tensors_of(node))
        floats = (dtype for dtype in types if dtype.is_floating_point and dtype.itemsize > 1)
        coarsest = max(floats, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float64)
        for ours, theirs in zip(outputs, expected, strict=True):
            wanted = (
                theirs if isinstance(theirs, Tensor) else torch.tensor(theirs, dtype=ours.dtype)
            )
            if ours.dtype != wanted.dtype:
                return False
            # The type decides the tolerance.
            dtype = coarsest if ours.is_floating_point() else ours.dtype
            if not from_torch(wanted.to(dtype)).matches(from_torch(ours.to(dtype))):
                return False
        return True


def _share_memory(arguments: Sequence[Any], written: Sequence[int]) -> bool:
    """Dynamo has no guard on that."""
    owners = [x.untyped_storage().data_ptr() if isinstance(x, Tensor) else 0 for x in arguments]
    return any(owners[i] and owners.count(owners[i]) > 1 for i in written)


def _unchanged(value: Any) -> Any:
    return value


def _input_conversion(fake: Any, takes_cuda: bool) -> Conversion:
    if isinstance(fake, Tensor):
        return _unchanged if fake.device.type in ("cpu", takes_cuda and "cuda") else Tensor.cpu
    is_flag, is_real = isinstance(fake, SymBool | bool), isinstance(fake, SymFloat | float)
    dtype = np.bool_ if is_flag else np.float64 if is_real else np.int64
    return lambda number: np.array(number, dtype)


def _output_conversion(fake: Any) -> Conversion:
    """Gives a tensor the device and the order of axes in memory that later views count on."""
    if not isinstance(fake, Tensor):
        return Tensor.item
    device, strides = fake.device, [example(step) for step in fake.stride()]
    long_axes = [axis for axis, size in enumerate(fake.shape) if example(size) > 1]
    steps = [strides[axis] for axis in long_axes]
    if 0 in steps or steps == sorted(steps, reverse=True):
        return lambda tensor: tensor if tensor.device == device else tensor.to(device)
    order = sorted(range(fake.ndim), key=lambda axis: -strides[axis])
    return lambda tensor: torch.empty_permuted(
        tensor.shape, order, dtype=tensor.dtype, device=device
    ).copy_(tensor)
