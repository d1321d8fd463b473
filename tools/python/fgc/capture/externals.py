"""The real tensors that a trace reads or writes."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .._native import Value, address_of
from ..library import bytes_of
from .internals import NativeTensor, shallow_copy, tag_of, wait
from .memory import NUMPY_DTYPES, Type, elements_of, span_of
from .steps import type_of
from .tags import TAG

_parameter_of = NativeTensor.param_info.__get__


def _is_array_of(array: NDArray[Any], kind: Type, address: int) -> bool:
    """A tag may outlast the memory that it came with."""
    is_alike = array.shape == kind.shape and array.dtype == NUMPY_DTYPES[kind.dtype]
    return bool(is_alike and address_of(array if array.dtype.isbuiltin == 1 else bytes_of(array)) == address)


class External(Value):
    """The index of the first is -1, and of the next -2."""

    __slots__ = (
        "address",
        "array",
        "end",
        "is_weight",
        "is_written",
        "layout",
        "parameter",
        "snapshot",
        "source",
        "strides",
    )

    def __init__(self, index: int, kind: Type, address: int, strides: Any, tensor: ms.Tensor) -> None:
        self.real, self.address, self.strides = shallow_copy(ms.Tensor, tensor), address, strides
        self.layout = kind, address, strides
        self.end: int = address + (span_of(kind, strides) if strides else tensor._nbytes)
        self.parameter = _parameter_of(tensor)  # MindSpore's record of a Parameter, which outlasts `set_data`.
        self.source = None if self.parameter is None else tensor
        array = tag_of(tensor, TAG)
        is_fgcs = type(array) is np.ndarray and not strides and array.size > 0 and _is_array_of(array, kind, address)
        self.array: NDArray[Any] | None = array if is_fgcs else None  # If it is a result, and so needs no snapshot.
        self.is_written = False
        self.is_weight = self.parameter is not None  # Whether compiled code uses it where it lies, at a fixed shape.
        # Its elements when it was read. NumPy may share its memory, and write to it before the trace has run.
        self.snapshot: NDArray[Any] | None = None

    def is_of(self, tensor: ms.Tensor) -> bool:
        return layout_of(tensor) == self.layout

    def take_snapshot(self) -> None:
        wait()
        self.snapshot, self.is_weight = self.memory().copy(), False

    def elements(self) -> NDArray[Any]:
        """As the trace is to read them, unless it is a view that is written."""
        return self.memory() if self.snapshot is None else self.snapshot

    def memory(self) -> NDArray[Any]:
        return elements_of(self.real, self.type, self.strides) if self.array is None else self.array


def layout_of(tensor: ms.Tensor) -> tuple[Type, int, tuple[int, ...] | None]:
    """The type, the address and the strides of a real tensor."""
    kind = type_of(tensor)
    strides = None if NativeTensor.is_contiguous(tensor) else tuple(NativeTensor.stride(tensor))
    return kind, NativeTensor._data_ptr(tensor), strides
