"""A session's inputs and outputs, where they are not plain NumPy arrays.

The native library calls these. A description is one of:

    ("numpy" or "torch", dims, dtype code, address, GPU or None, owner)
    ("strings", dims, encoded texts)
    ("sequence", descriptions)
    ("map", keys' description, values' description)
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._tensors import PACKED_BITS, TEXT_KINDS, dtype_code, pack, unpack

if TYPE_CHECKING:
    import torch

Description = tuple[Any, ...]


def describe_tensor(value: Any, name: str, dtype: str, _key_dtype: str = "") -> Description:
    """Arrays keep their type. Python's numbers and lists take the model's."""
    torch_module = sys.modules.get("torch")
    if torch_module is not None and isinstance(value, torch_module.Tensor):
        return _describe_torch(value, name)
    if isinstance(value, bool | int | float | str | bytes | list | tuple) and not isinstance(
        value, np.generic
    ):
        return _describe_numpy(_from_literal(value, name, dtype), name)
    if not hasattr(value, "__array__"):
        raise Error(f"input {name!r} is a {type(value).__name__}, not an array of {dtype}")
    return _describe_numpy(np.asarray(value), name)


def describe_sequence(value: Any, name: str, dtype: str, key_dtype: str) -> Description:
    if not isinstance(value, list | tuple) or not value:
        raise Error(f"input {name!r} is a sequence: pass a list with at least one element")
    describe = describe_map if isinstance(value[0], Mapping) else describe_tensor
    return "sequence", [describe(v, f"{name}[{i}]", dtype, key_dtype) for i, v in enumerate(value)]


def describe_map(value: Any, name: str, dtype: str, key_dtype: str) -> Description:
    if not isinstance(value, Mapping):
        raise Error(f"input {name!r} is a map: pass a dict from {key_dtype} to {dtype}")
    keys = describe_tensor(list(value), name, key_dtype)
    return "map", keys, describe_tensor(list(value.values()), name, dtype)


def string_array(texts: list[str], dims: Sequence[int]) -> NDArray[Any]:
    return np.array(texts, dtype=object).reshape(dims)


def to_dict(keys: Any, values: Any) -> dict[Any, Any]:
    return dict(zip(keys.tolist(), values.tolist(), strict=True))


def from_dlpack(capsule: object) -> Any:
    return sys.modules["torch"].from_dlpack(capsule)


def reinterpret(raw: Any, dtype: str, dims: Sequence[int]) -> Any:
    """From unsigned integers, to a type that NumPy itself lacks."""
    if not isinstance(raw, np.ndarray):
        if dtype not in PACKED_BITS and hasattr(sys.modules["torch"], dtype):
            return raw.view(getattr(sys.modules["torch"], dtype))
        raw = raw.cpu().numpy()
    if bits := PACKED_BITS.get(dtype):
        raw = unpack(raw, bits, dims)
    return raw.view(numpy_dtype(dtype))


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if name == "bool" or hasattr(np, name):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ModuleNotFoundError:
        raise Error(f"NumPy has no {name} without the package ml_dtypes: install it") from None
    extended: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return extended


def _describe_torch(tensor: torch.Tensor, name: str) -> Description:
    gpu = None
    if not tensor.is_cpu:
        if not tensor.is_cuda:
            raise Error(f"input {name!r} is on the device {tensor.device}: move it to the CPU")
        gpu = tensor.get_device()
    torch_module = sys.modules["torch"]
    if tensor.layout is not torch_module.strided:
        tensor = tensor.to_dense()
    if not tensor.is_contiguous() or tensor.is_neg():
        tensor = tensor.detach().resolve_neg().contiguous()
    address = tensor.data_ptr()
    if address == 0 and tensor.numel() > 0:
        raise Error(f"input {name!r} is a {type(tensor).__name__} without memory of its own")
    if gpu is not None:
        # ONNX Runtime works on a stream of its own.
        torch_module.cuda.current_stream(gpu).synchronize()
    return "torch", tensor.shape, dtype_code(tensor.dtype), address, gpu, tensor


def _describe_numpy(array: NDArray[Any], name: str) -> Description:
    if array.dtype.kind in TEXT_KINDS:
        return "strings", array.shape, [_encoded(item, name) for item in array.flat]
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    dims, code = array.shape, dtype_code(array.dtype)
    if bits := PACKED_BITS.get(array.dtype.name):
        array = pack(array, bits)
    return "numpy", dims, code, array.ctypes.data, None, array


def _encoded(item: object, name: str) -> bytes:
    if not isinstance(item, str | bytes):
        raise Error(f"input {name!r} holds a {type(item).__name__} among objects, not a string")
    return bytes(item) if isinstance(item, bytes) else item.encode("utf-8", "surrogateescape")


def _from_literal(value: Any, name: str, dtype: str) -> NDArray[Any]:
    wanted = numpy_dtype(dtype)
    try:
        array = np.array(value, dtype=object if dtype == "string" else None)
    except (ValueError, RuntimeError) as error:
        raise Error(f"input {name!r} is no array of {dtype}: {error}") from None
    if array.dtype.kind in "OSU":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
    if "float" not in dtype and not np.array_equal(converted, array):
        raise Error(f"input {name!r} must be {dtype}, which cannot hold {value!r:.60}")
    return converted
