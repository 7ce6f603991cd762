"""The backend's options, and what the graphs of one `torch.compile` call share."""

from __future__ import annotations

import os
import pathlib
import warnings
from dataclasses import dataclass, field
from typing import Any

from torch._guards import CompileContext

from .._options import Path, to_path

# For each file name, the request that last used it and how many files that has written.
_files: dict[bytes, tuple[object, int]] = {}
# For each of Dynamo's frames, the warnings that it has had.
_warned: dict[int | None, set[str]] = {}


@dataclass
class Settings:
    session: dict[str, Any]
    freeze: bool
    verify: bool
    filename: Path | None
    request: object
    """The same object for all graphs of one `torch.compile` call."""
    is_recompilation: bool = field(init=False, default=False)
    _told: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        compilation = CompileContext.current_compile_id()
        self.is_recompilation = bool(compilation and compilation.frame_compile_id)
        if compilation is not None:
            if not self.is_recompilation:
                _warned[compilation.frame_id] = set()
            self._told = _warned.setdefault(compilation.frame_id, set())
        # Dynamo numbers its frames from 0 again after a reset.
        if self.filename is not None and not (
            self.is_recompilation or (compilation and compilation.frame_id)
        ):
            _files.pop(to_path(self.filename), None)

    def warn(self, text: str) -> None:
        """Once, even if the code is compiled again for other sizes."""
        if text not in self._told:
            self._told.add(text)
            warnings.warn(f"onnxsmith: {text}", stacklevel=2)

    def next_file(self) -> bytes | None:
        """`filename`, then "<name>.1.onnx" and so on."""
        if self.filename is None:
            return None
        first = to_path(self.filename)
        request, count = _files.get(first, (None, 0))
        count = count if request is self.request else 0
        _files[first] = self.request, count + 1
        path = pathlib.Path(os.fsdecode(first))
        return to_path(path.with_suffix(f".{count}{path.suffix}")) if count else first
