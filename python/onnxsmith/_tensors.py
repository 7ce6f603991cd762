"""NumPy arrays and torch tensors as native tensors, without a copy where their memory allows."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, UnsupportedError

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

# ONNX packs these into bytes, low bits first. NumPy gives each element a byte.
PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}
# NumPy's kinds of arrays that hold strings: objects, bytes, and both kinds of Unicode.
TEXT_KINDS = "OSUT"


@functools.cache
def dtype_code(dtype: object) -> int:
    """ONNX's number for a NumPy or torch data type; for a quantized one, that of its codes."""
    name = str(dtype).removeprefix("torch.")
    if name.startswith("quint") and name != "quint8":
        raise UnsupportedError(f"ONNX holds no {name}: quantize to quint8 or qint8")
    return _native.dtype_code(name.removeprefix("q"))


def to_native(value: Any) -> _native.Tensor:
    torch_module = sys.modules.get("torch")
    if torch_module is not None and isinstance(value, torch_module.Tensor):
        return from_torch(value)
    return _from_numpy(value)


def from_torch(tensor: torch.Tensor) -> _native.Tensor:
    if tensor.is_meta:
        raise Error("a tensor on the meta device has no values: load the weights first")
    if hasattr(tensor, "__tensor_flatten__"):
        raise UnsupportedError(
            f"a weight is a {type(tensor).__name__}, which holds other tensors and has no form in "
            "ONNX. If torchao's quantize_ made it, quantize with PT2E or quantize_dynamic instead, "
            "or export the float model and run `onnxsmith quantize`"
        )
    if tensor.is_quantized:
        dtype_code(tensor.dtype)
        tensor = tensor.int_repr()
    if tensor.is_sparse or tensor.is_sparse_csr:
        tensor = tensor.to_dense()
    if not tensor.is_cpu or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    storage = tensor.untyped_storage()
    return _native.Tensor.borrow(
        dtype_code(tensor.dtype),
        tensor.shape,
        tensor.stride(),
        int(tensor.storage_offset()),
        storage.data_ptr(),
        storage.nbytes(),
        storage,
    )


def pack(array: NDArray[Any], bits: int) -> NDArray[Any]:
    """The bytes in which ONNX holds an array of one of the `PACKED_BITS` types."""
    import numpy as np

    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields = array.ravel().view(np.uint8) & np.uint8(2**bits - 1)
    rows = np.pad(fields, (0, -fields.size % shifts.size)).reshape(-1, shifts.size)
    packed: NDArray[Any] = (rows << shifts).sum(1, dtype=np.uint8)
    return packed


def unpack(packed: NDArray[Any], bits: int, dims: Sequence[int]) -> NDArray[Any]:
    """From such bytes, to a byte for each element."""
    import numpy as np

    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields: NDArray[Any] = (packed[:, None] >> shifts) & np.uint8(2**bits - 1)
    return fields.ravel()[: math.prod(dims)].reshape(dims)


def _from_numpy(value: Any) -> _native.Tensor:
    import numpy as np

    array = np.asarray(value)
    if array.dtype.kind in TEXT_KINDS:
        texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
        return _native.Tensor.strings(array.shape, texts)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    strides = [stride // array.itemsize for stride in array.strides]
    return _native.Tensor.borrow(
        dtype_code(array.dtype), array.shape, strides, 0, array.ctypes.data, array.nbytes, array
    )
