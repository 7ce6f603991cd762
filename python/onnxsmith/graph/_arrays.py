"""Data types and tensors, between NumPy and the graph."""

from __future__ import annotations

import contextlib
import importlib
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _native
from .._errors import Error, UnsupportedError
from .._tensors import PACKED_BITS, TEXT_KINDS, pack, to_native, unpack

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Shape: TypeAlias = list[int | str | None]


@dataclass(frozen=True, eq=False)
class TensorAttribute:
    """An attribute that is a tensor. To change it, assign an array to the attribute."""

    values: Array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.values.astype(dtype or self.values.dtype, copy=bool(copy))


def numpy_dtype(name: str) -> np.dtype[Any] | None:
    import numpy as np

    if name == "unknown":
        return None
    with contextlib.suppress(TypeError):
        return np.dtype(object if name == "string" else name)
    try:
        importlib.import_module("ml_dtypes")
        return np.dtype(name)
    except (ImportError, TypeError):
        raise UnsupportedError(f"NumPy has no type {name}: pip install -U ml_dtypes") from None


def is_dtype(item: object) -> bool:
    return isinstance(item, type) or type(item).__name__.lower().endswith("dtype")


def to_dtype_code(dtype: Any) -> int:
    """From ONNX's number, a name, or a data type of NumPy or PyTorch. None is 0."""
    import numpy as np

    if dtype is None or isinstance(dtype, int):
        return dtype or 0
    name = str(dtype).removeprefix("torch.")
    # In ONNX's spelling, "float" has 32 bits.
    if name == "float":
        name = "float32"
    else:
        with contextlib.suppress(TypeError):
            name = "string" if np.dtype(dtype).kind in TEXT_KINDS else np.dtype(dtype).name
    return _native.dtype_code(name)


def to_shape(shape: Sequence[int | str | None] | None) -> Shape | None:
    if shape is None:
        return None
    try:
        if not isinstance(shape, str):
            return [x if x is None or isinstance(x, str) else operator.index(x) for x in shape]
    except TypeError:
        pass
    raise Error(f"a shape is a list of sizes, names and None, not {shape!r:.80}")


def to_array(tensor: _native.Tensor) -> Array:
    """Read-only, since the graph would not see a change."""
    import numpy as np

    name, dims, elements = _native.Workspace.elements(tensor)
    dtype = np.dtype(numpy_dtype(name))
    if isinstance(elements, list):
        array = np.array(elements, dtype)
    elif bits := PACKED_BITS.get(name):
        array = unpack(np.frombuffer(elements, np.uint8), bits, dims).view(dtype)
    elif name.startswith("float6_"):
        raise UnsupportedError(f"tensors of {name} cannot be read")
    else:
        array = np.frombuffer(elements, dtype)
    array = array.reshape(dims)
    array.flags.writeable = False
    return array


def to_tensor(array: Any) -> _native.Tensor:
    """From a NumPy array or a torch tensor. Plain floats become float32."""
    import numpy as np

    if type(array).__module__.split(".")[0] == "torch":
        return to_native(array)
    typed = hasattr(array, "__array__")
    try:
        array = np.asarray(array)
    except ValueError as error:
        raise Error(f"that is no array: {error}") from None
    if array.dtype.kind == "O" and not all(isinstance(x, str | bytes) for x in array.flat):
        raise Error(f"an array of numbers or strings is needed here, not {array.tolist()!r:.80}")
    if bits := PACKED_BITS.get(array.dtype.name):
        packed = to_native(pack(array, bits))
        return _native.Workspace.unpacked(to_dtype_code(array.dtype), array.shape, packed)
    return to_native(array if typed or array.dtype != np.float64 else array.astype(np.float32))
