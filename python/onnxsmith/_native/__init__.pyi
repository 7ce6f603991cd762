from collections.abc import Sequence
from typing import Any

from .graph import *  # noqa: F403
from .inspect import *  # noqa: F403
from .quantize import *  # noqa: F403
from .session import *  # noqa: F403

_Source = tuple[bytes, bytes | None]

class Tensor:
    @staticmethod
    def borrow(
        dtype: int,
        dims: Sequence[int],
        strides: Sequence[int],
        offset: int,
        address: int,
        size: int,
        owner: object,
        /,
    ) -> Tensor: ...
    @staticmethod
    def strings(dims: Sequence[int], values: Sequence[str], /) -> Tensor: ...
    def matches(self, actual: Tensor, /) -> bool: ...

class Program:
    def __init__(
        self,
        main: tuple[Any, ...],
        symbols: list[Any],
        inputs: list[Any],
        updates: Sequence[str | None],
        /,
    ) -> None: ...

class Value:
    @property
    def dtype(self) -> int: ...
    @property
    def shape(self) -> list[int | None] | None: ...

class Writer:
    @property
    def opset(self) -> int: ...
    def node(
        self,
        domain: str,
        op_type: str,
        version: int,
        inputs: tuple[Any, ...],
        attributes: dict[str, Any],
        outputs: int,
        /,
    ) -> list[Value]: ...
    def constant(self, tensor: Tensor, /) -> Value: ...

def version() -> str: ...
def prefer_library(path: str, /) -> None: ...
def enable_progress(enabled: bool, /) -> None: ...
def dtype_code(name: str, /) -> int: ...
def has_lowering(target: str, argument_names: Sequence[str], /) -> bool: ...
def user_source_line(traceback: str, /) -> str: ...
def validate_export(path: bytes, options: dict[str, Any], /) -> None: ...
def export_program(
    program: Program, path: bytes, options: dict[str, Any], oracle: object, /
) -> str: ...
def export_file(pt2: bytes, path: bytes, options: dict[str, Any], /) -> str: ...
def optimize(model: _Source, path: bytes | None, options: dict[str, Any]) -> tuple[str, bytes]: ...
def verify(
    reference: _Source,
    other: _Source | None,
    expected: dict[str, Tensor] | None,
    check: dict[str, Any],
    report: bytes | None,
) -> str: ...
def inferred_facts(model: bytes, /) -> dict[str, Any]: ...
def list_rules() -> str: ...
def read_arrays(path: bytes, /) -> dict[str, Tensor]: ...
def parse_symbolic_dims(text: str, /) -> dict[str, int]: ...
