"""Turns a failure of capture into a short message."""

from __future__ import annotations

import traceback
from pathlib import Path

from torch import nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .. import _native
from .._errors import CaptureError
from .example import Example, fresh
from .state import reference_arithmetic, scratch_state


class ModelError(CaptureError):
    """The model itself fails on the example, so no way of capturing it can work."""


def explain(method: str, error: Exception, module: nn.Module, example: Example) -> CaptureError:
    assert example.leaves is not None
    try:
        args, kwargs = example.call(fresh(example.leaves))
        with scratch_state(module), reference_arithmetic():
            module(*args, **kwargs)
    except Exception as eager_error:
        return ModelError(f"the model fails on the example inputs{_details(eager_error)}")

    if isinstance(error, GuardOnDataDependentSymNode):
        return CaptureError(
            f"{method} failed: control flow or a shape depends on a tensor's values"
            f"{_details(error)}\nWrite the branch with torch.where or torch.cond, or state what "
            "holds with torch._check."
        )
    return CaptureError(
        f"{method} failed{_details(error)}\nKeep `forward` to torch operations on tensors."
    )


def _details(error: Exception) -> str:
    summary = next(iter(str(error).strip().splitlines()), "")[:300]
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    source = _native.user_source_line("".join(traceback.format_list(outside)))
    return f"\n  {type(error).__name__}: {summary}" + (f"\n  at {source}" if source else "")
