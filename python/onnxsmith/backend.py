"""The `torch.compile` backend, which is registered as "onnxsmith" and as "onnxrt"."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._native import session as native
from ._options import Path
from ._session import Provider, session_options

if TYPE_CHECKING:
    from torch.fx import GraphModule

__all__ = ["ProviderError", "default_provider", "has_onnxruntime", "onnxrt"]

_DEFAULT_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class ProviderError(Error, AssertionError):
    """The installed ONNX Runtime lacks the provider, or has none for the device."""


def has_onnxruntime() -> bool:
    try:
        return bool(native.available_providers())
    except Error:
        return False


def default_provider(device_type: str) -> str:
    """ONNXRT_PROVIDER if that is set, and else the provider for "cpu" or "cuda"."""
    if provider := os.environ.get("ONNXRT_PROVIDER") or _DEFAULT_PROVIDERS.get(device_type):
        return provider
    raise ProviderError(f"no provider is the default for {device_type!r}: set ONNXRT_PROVIDER")


def onnxrt(
    gm: GraphModule,
    example_inputs: Sequence[Any],
    *,
    filename: Path | None = None,
    provider: Provider | Sequence[Provider] | None = None,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., list[Any]]:
    """Compiles an FX graph to a function that runs it in ONNX Runtime and gives a list.

    Args:
        gm: From `torch.compile`, or from `torch.fx.symbolic_trace`.
        example_inputs: Its arguments.
        filename: Where to keep the model. Further graphs go to `<name>.1.onnx` and so on.
        provider: As for `Session`. By default, `default_provider` of the first input's device.
        options: What `torch.compile(..., options=...)` passes: `filename` and `provider`, and
            `freeze` (True): whether parameters and buffers become constants;
            `verify` (True): whether the first call is compared with PyTorch;
            `threads`: by default `torch.get_num_threads()`.
        mode: Inductor's; it has no effect.
    """
    import torch

    from ._compile.compiler import compile_module
    from ._compile.settings import Settings

    chosen: dict[str, Any] = {
        "filename": filename,
        "provider": provider,
        "freeze": True,
        "verify": True,
        "threads": torch.get_num_threads(),
    }
    if unknown := [key for key in options or {} if key not in chosen]:
        raise Error(f"the backend has no option {unknown[0]!r}. It has: {', '.join(chosen)}")
    chosen |= options or {}
    devices = (x.device.type for x in example_inputs if isinstance(x, torch.Tensor) and x.ndim)
    provider = chosen["provider"] or default_provider(next(devices, "cpu"))
    session = session_options(provider, None, chosen["threads"])
    session["shares_cores"] = True
    try:
        native.check_provider(session["provider"])
    except Error as error:
        raise ProviderError(str(error)) from None
    settings = Settings(
        session,
        freeze=bool(chosen["freeze"]),
        verify=bool(chosen["verify"]),
        filename=chosen["filename"],
        request=options or filename,
    )
    return compile_module(gm, example_inputs, settings)
