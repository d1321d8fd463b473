"""The types of MindSpore's tensors, and their elements where they lie."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from ..internals import numpy_type_of
from .internals import NativeTensor, shallow_copy

DTYPES: dict[str, Any] = {
    "bool": ms.bool_,
    **{f"i{bits}": getattr(ms, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(ms, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": getattr(ms, f"float{bits}") for bits in (16, 32, 64)},
    **{"bf16": ms.bfloat16, "c64": ms.complex64, "c128": ms.complex128},
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
NUMPY_DTYPES = {name: np.dtype(numpy_type_of(dtype)) for name, dtype in DTYPES.items()}
DIFFERENTIABLE = frozenset(["f16", "bf16", "f32", "f64", "c64", "c128"])


class Type(NamedTuple):
    dtype: str
    shape: tuple[Any, ...]  # An extent of None depends on the values of an operator's operands.

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if extent is None else str(extent) for extent in self.shape)}]"

    @property
    def size(self) -> int:
        return math.prod(extent for extent in self.shape if extent is not None)

    @property
    def bytes(self) -> int:
        return self.size * NUMPY_DTYPES[self.dtype].itemsize


def type_of_array(elements: NDArray[Any]) -> Type:
    return Type(next(name for name, dtype in NUMPY_DTYPES.items() if dtype == elements.dtype), elements.shape)


def span_of(kind: Type, strides: tuple[int, ...] | None) -> int:
    """The bytes from a tensor's first element to the end of its last. It has no strides if it is contiguous."""
    if strides is None or kind.size == 0:
        return kind.bytes
    last: int = sum((extent - 1) * stride for extent, stride in zip(kind.shape, strides))
    return (last + 1) * NUMPY_DTYPES[kind.dtype].itemsize


class _Owner:
    """Keeps a tensor's memory for an array, even if the tensor is given other memory."""

    def __init__(self, tensor: ms.Tensor, address: int, size: int) -> None:
        self._tensor = shallow_copy(ms.Tensor, tensor)
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}


def elements_of(tensor: ms.Tensor, kind: Type, strides: tuple[int, ...] | None = None) -> NDArray[Any]:
    """The tensor's own memory. MindSpore would give a copy of a view's."""
    dtype = NUMPY_DTYPES[kind.dtype]
    if kind.size == 0:
        return np.empty(kind.shape, dtype)
    memory = np.asarray(_Owner(tensor, NativeTensor._data_ptr(tensor), span_of(kind, strides)))
    return np.ndarray(kind.shape, dtype, memory, strides=strides and [stride * dtype.itemsize for stride in strides])
