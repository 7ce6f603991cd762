"""The arguments that the operations share, checked and converted for the native library."""

from __future__ import annotations

import json
import math
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsBytes, TypeAlias, TypeVar

from . import _native
from ._errors import Error
from ._tensors import to_native

if TYPE_CHECKING:
    import onnx

Path: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "Path | bytes | SupportsBytes | onnx.ModelProto"
Arrays: TypeAlias = "Path | Mapping[str, Any] | Sequence[Any]"
Shapes = Mapping[str, Sequence[int | str | None] | int] | Sequence[int | str | None] | str

T = TypeVar("T")


def check_options(
    *,
    inputs: Arrays | None = None,
    symbolic_dims: Mapping[str, int] | str | None = None,
    seed: int = 0,
    provider: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
    require_verified: bool = False,
    custom_libraries: Iterable[Path] | Path = (),
) -> dict[str, Any]:
    if not isinstance(provider, str):
        raise Error(f"provider must be one name, such as 'cuda', not {provider!r}")
    if isinstance(symbolic_dims, str):
        symbolic_dims = _native.parse_symbolic_dims(symbolic_dims)
    return {
        "inputs": {} if inputs is None else to_arrays(inputs),
        "symbolic_dims": {
            str(name): to_count(size, f"the size of {name!r}")
            for name, size in dict(symbolic_dims or {}).items()
        },
        "seed": to_count(seed, "seed"),
        "provider": provider,
        "rtol": optional(float, rtol),
        "atol": optional(float, atol),
        "require_verified": bool(require_verified),
        "custom_libraries": to_paths(custom_libraries),
    }


def optional(convert: Callable[[Any], T], value: Any) -> T | None:
    """None stays, and leaves the choice to the native library."""
    return None if value is None else convert(value)


def optional_count(value: Any, label: str, bits: int = 31) -> int | None:
    return None if value is None else to_count(value, label, bits)


def to_count(value: Any, label: str, bits: int = 63) -> int:
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 2**bits:
        raise Error(f"{label} must be a whole number from 0 to 2**{bits} - 1, not {value!r}")
    return operator.index(value)


def to_path(path: Path) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise Error(f"{path!r:.80} is no path")
    return os.fsencode(path)


def to_paths(paths: Iterable[Path] | Path) -> list[bytes]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [to_path(path) for path in listed]


def to_names(names: Sequence[str] | None) -> list[str]:
    """A string is one name."""
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def spell_shapes(shape: Shapes | None) -> list[str]:
    """As `--shape` takes them."""

    def spell(sizes: Any) -> str:
        listed = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
        return ",".join(map(str, listed))

    if shape is None:
        return []
    if isinstance(shape, Mapping):
        return [f"{name}:{spell(sizes)}" for name, sizes in shape.items()]
    return [spell(shape)]


def to_arrays(arrays: Arrays) -> dict[str, _native.Tensor]:
    """From a NumPy file, a mapping, or arrays in order."""
    if isinstance(arrays, str | os.PathLike):
        return _native.read_arrays(to_path(arrays))
    if isinstance(arrays, Mapping):
        return {str(name): to_native(array) for name, array in arrays.items()}
    ordered = arrays if isinstance(arrays, list | tuple) else [arrays]
    return {f"arr_{index}": to_native(array) for index, array in enumerate(ordered)}


def is_proto(model: object) -> bool:
    return type(model).__name__ == "ModelProto"


def to_source(model: Any) -> tuple[bytes, bytes | None]:
    """A path, or else the serialized model."""
    if isinstance(model, str | os.PathLike):
        return to_path(model), None
    if isinstance(model, bytes | bytearray | memoryview | SupportsBytes):
        return b"", bytes(model)
    if not is_proto(model):
        raise Error(
            f"a model is a path, bytes, a Graph or an onnx.ModelProto, not {type(model).__name__}. "
            "onnxsmith.export converts a PyTorch model"
        )
    try:
        return b"", model.SerializeToString()
    except Exception as error:  # protobuf's own class, which differs between its versions
        raise Error(
            f"the model cannot be serialized ({error}). "
            "Above 2 GB, save it with external data and pass its path"
        ) from error


def in_form_of(model: Any, serialized: bytes) -> Any:
    """A ModelProto if `model` is one, and else the bytes."""
    return type(model).FromString(serialized) if is_proto(model) else serialized


def read_result(text: str, path: object, quiet: bool) -> dict[str, Any]:
    """The fields of a result, whose warnings go to the caller of the operation unless `quiet`."""
    fields: dict[str, Any] = json.loads(text)
    fields["path"] = os.fsdecode(path) if isinstance(path, str | os.PathLike) else ""
    if fields["verified"] is False and fields["max_error"] is None:
        fields["max_error"] = math.inf
    for warning in [] if quiet else fields["warnings"]:
        warnings.warn(warning, stacklevel=3)
    return fields
