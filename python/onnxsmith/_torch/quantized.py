"""What quantized models hold besides plain tensors: packed weights, and observers."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import ScriptObject, Tensor, nn

from .._errors import Error, UnsupportedError
from .._tensors import from_torch

_PER_TENSOR = (torch.per_tensor_affine, torch.per_tensor_symmetric)
_PACKED = ("PackedParamsBase", "CellParamsBase")
_OBSERVER_SWITCHES = ("observer_enabled", "static_enabled")


def is_quantized(model: nn.Module, leaves: Sequence[Any]) -> bool:
    """Whether it was quantized, or prepared for training, in a way that only tracing can follow."""
    return (
        any(isinstance(leaf, Tensor) and leaf.is_quantized for leaf in leaves)
        or bool(_packed_weights(model))
        or any(map(_fakes_quantization, model.modules()))
        or any(isinstance(module, torch.ao.nn.quantized.Quantize) for module in model.modules())
    )


def packed_constants(model: nn.Module) -> Any:
    """A function to call first under the tracer, which takes only objects that it has seen made.

    It must live until the trace is inlined.
    """
    packed = _packed_weights(model)
    if not packed:
        return lambda: None
    graph: Any = torch.Graph()
    constants = graph.insertNode(
        graph.create("prim::TupleConstruct", [graph.insertConstant(item) for item in packed])
    )
    constants.output().setType(torch.TupleType([value.type() for value in constants.inputs()]))
    graph.registerOutput(constants.output())
    return torch._C._create_function_from_graph("packed_weights", graph)


def describe_packed(packed: Any) -> list[Any]:
    """In the lists that `aten/quantized/restate.h` defines."""
    kind = _class_name(packed)
    if kind.endswith("CellParamsBase"):
        _, _, _, integers, layers = packed.__getstate__()[0]
        if len(layers) != 2:
            raise UnsupportedError(
                "its weights are in an old packed form. Quantize the model with quantize_dynamic"
            )
        return [*map(describe_packed, layers), bool(integers and integers[0])]
    if kind.endswith("EmbeddingPackedParamsBase"):
        return [_describe_weight(torch.ops.quantized.embedding_bag_unpack(packed))]
    if kind.endswith("quantized.LinearPackedParamsBase"):
        return [*_describe_layer(*packed.__getstate__()[0]), not _uses_qnnpack()]
    if ".quantized.Conv" not in kind:
        raise UnsupportedError(f"its argument of type {kind} has no form in ONNX")
    try:
        layer = _describe_layer(*packed.unpack())
    except RuntimeError as error:
        raise UnsupportedError(
            f"PyTorch cannot unpack its weight ({error}). Convert the model with "
            "torch.backends.quantized.engine = 'x86'"
        ) from None
    window = (packed.stride(), packed.padding(), packed.dilation(), packed.groups())
    return [
        *layer,
        *window,
        packed.output_padding(),
        packed.transpose(),
    ]


def averages_contiguously(node: torch.Node) -> bool:
    """Whether a traced call takes the kernel for contiguous codes, which has its own ties."""
    if "avg_pool" not in node.kind() and node.kind() != "aten::mean":
        return False
    seen: Any = node.inputsAt(0).type()
    if seen.dtype() not in (torch.quint8, torch.qint8) or seen.strides() is None:
        return False
    is_contiguous = torch.empty_strided(seen.sizes(), seen.strides(), device="meta").is_contiguous()
    return is_contiguous and not _uses_qnnpack()


def remake(tensor: Tensor) -> tuple[Any, list[Any]]:
    """The operator, and its other arguments, that make a quantized tensor from its codes."""
    aten = torch.ops.aten
    scale, zero_point, axis = _grid(tensor)
    if axis is None:
        return aten._make_per_tensor_quantized_tensor.default, [scale, zero_point]
    return aten._make_per_channel_quantized_tensor.default, [scale, zero_point, axis]


@contextlib.contextmanager
def frozen_observers(model: Any) -> Iterator[list[str]]:
    """Inside, fake quantization keeps the ranges that it has. Gives warnings."""
    modules = model.named_modules() if isinstance(model, nn.Module) else ()
    observing = False
    with contextlib.ExitStack() as stack:
        for path, module in modules:
            if not _fakes_quantization(module):
                continue
            stack.callback(module._buffers.update, dict(module._buffers))
            module._buffers.update(
                {k: t.clone() for k, t in module._buffers.items() if t is not None}
            )
            for switch in filter(module._buffers.__contains__, _OBSERVER_SWITCHES):
                observing |= bool(module._buffers[switch].any())
                module._buffers[switch].zero_()
            if _is_uncalibrated(module):
                stack.enter_context(
                    module.register_forward_pre_hook(functools.partial(_refuse_uncalibrated, path))
                )
            else:
                _refresh_scale(module)
        note = "observers were still on: the file has the ranges that they had reached"
        yield [note] if observing else []


def _uses_qnnpack() -> bool:
    return bool(torch.backends.quantized.engine == "qnnpack")


def _class_name(packed: Any) -> str:
    return str(packed._type().qualified_name())


def _packed_weights(model: nn.Module) -> list[ScriptObject]:
    return [
        value
        for module in model.modules()
        for value in vars(module).values()
        if type(value) is ScriptObject and _class_name(value).endswith(_PACKED)
    ]


def _grid(tensor: Tensor) -> tuple[Any, Any, int | None]:
    if tensor.qscheme() in _PER_TENSOR:
        return tensor.q_scale(), tensor.q_zero_point(), None
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return scales, zero_points, tensor.q_per_channel_axis()


def _describe(value: Any) -> Any:
    return ("tensor", from_torch(value)) if isinstance(value, Tensor) else value


def _describe_weight(weight: Tensor) -> Any:
    if not weight.is_quantized:  # It was packed as float16.
        return _describe(weight.half())
    return [_describe(part) for part in (weight, *_grid(weight))]


def _describe_layer(weight: Tensor, bias: Tensor | None) -> list[Any]:
    return [_describe_weight(weight), _describe(bias)]


def _fakes_quantization(module: nn.Module) -> bool:
    """PyTorch and torchao each have their own classes."""
    return (
        not isinstance(module, torch.jit.ScriptModule) and "fake_quant_enabled" in module._buffers
    )


def _is_uncalibrated(module: Any) -> bool:
    lowest = getattr(getattr(module, "activation_post_process", None), "min_val", None)
    if lowest is None or not module.fake_quant_enabled.any():
        return False
    has_seen_nothing = lowest.numel() == 0 or bool(lowest.isinf().all())
    return has_seen_nothing and bool((module.scale == 1).all())


def _refuse_uncalibrated(path: str, _module: nn.Module, _inputs: Any) -> None:
    raise Error(f"the observer {path!r} has seen no data: train or calibrate the model first")


def _refresh_scale(module: Any) -> None:
    """A fused observer derives its scale from its range only when it is called."""
    if not hasattr(module, "is_symmetric_quant") or not module.fake_quant_enabled.any():
        return
    lowest = module.activation_post_process.min_val
    shape = [*[1] * module.ch_axis, lowest.numel(), 1]
    with torch.no_grad():
        module(lowest.new_zeros(shape))
