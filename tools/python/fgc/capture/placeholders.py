"""Tensors that have a type but no elements yet, and a tripwire that says if anything has read one."""

from __future__ import annotations

import mmap
import os
from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..command import make_error
from .internals import shallow_copy, wait
from .memory import NUMPY_DTYPES, Type


class Placeholders:
    """Every placeholder lies on the same file in memory, which has no pages. Linux gives it one at the first read or
    write, by whatever code, so the size of the file tells of every use that capture has not seen."""

    def __init__(self) -> None:
        self._file = open(_native.create_memory_file(), "r+b", buffering=0)  # noqa: SIM115
        self._descriptor, self._size = self._file.fileno(), 0
        self._mappings: dict[int, tuple[mmap.mmap, int]] = {}  # Each with its address, by its size.
        self._grow(mmap.PAGESIZE)
        if self.were_used():
            advice = "run it under Linux's own kernel, and not in a sandbox that stands in for one"
            raise make_error("E0102", "capture needs files in memory that have holes, and this system has none", advice)

    def _grow(self, size: int) -> None:
        self._size = max(self._size, size)
        os.ftruncate(self._descriptor, self._size)
        mapping = mmap.mmap(self._descriptor, size)
        self._mappings[size] = mapping, _native.address_of(mapping)

    def template(self, kind: Type) -> NDArray[Any]:
        """Each placeholder of the type is made from this. Copies of one tensor would share a record for gradients."""
        size = max(1 << kind.bytes.bit_length(), mmap.PAGESIZE)
        if size not in self._mappings:
            self._grow(size)
        return np.ndarray(kind.shape, NUMPY_DTYPES[kind.dtype], self._mappings[size][0])

    def hold(self, address: int) -> bool:
        return any(start <= address < start + size for size, (_, start) in self._mappings.items())

    def were_used(self) -> bool:
        wait()
        return os.fstat(self._descriptor).st_blocks > 0

    def forget_use(self) -> None:
        wait()
        os.ftruncate(self._descriptor, 0)
        os.ftruncate(self._descriptor, self._size)


def without_elements(tensor: ms.Tensor) -> ms.Tensor:
    """A tensor of the same type, which MindSpore refuses to read."""
    return shallow_copy(ms.Tensor, ms.mint.empty(tensor.shape, dtype=tensor.dtype, device="meta"))
