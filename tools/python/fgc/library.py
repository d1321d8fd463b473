"""A compiled library, and the words in which it takes and gives tensors; see fgc_runtime.h."""

from __future__ import annotations

import math
import re
import sys
import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from . import _native
from .collectives import exchange
from .command import Diagnostic, Error
from .internals import numpy_type_of
from .package import memory_file, path_of
from .program import DTYPES

_MAX_ITERATIONS = 100_000_000
_WORD = 8
_SUMMARY_MARK = "\x1f"  # Starts a print that stands for a summary: its primitive, its name and its value.

Types = list[tuple[np.dtype[Any], int]]  # A dtype and a rank for each tensor.


class Runner(_native.Runner):
    """Threads and working memory, which all the programs that one Python thread calls share."""

    _shared: weakref.WeakValueDictionary[tuple[int, int], Runner] = weakref.WeakValueDictionary()

    @classmethod
    def of_this_thread(cls, threads: int) -> Runner:
        key = threading.get_ident(), threads
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(threads, _MAX_ITERATIONS))


def bytes_of(elements: NDArray[Any]) -> NDArray[np.uint8]:
    """A view that has a buffer, as an array of bfloat16 has not."""
    return elements.reshape(-1).view(np.uint8)


def dtype_of(name: str) -> np.dtype[Any]:
    return np.dtype(numpy_type_of(ms.bfloat16)) if name == "bf16" else DTYPES[name]


def types_of(entries: list[dict[str, Any]]) -> Types:
    return [(dtype_of(entry["dtype"]), entry["rank"]) for entry in entries]


def write_words(tensors: Sequence[NDArray[Any]]) -> array[int]:
    """The tensors must be contiguous, and outlive the words."""
    words = array("q")
    for tensor in tensors:
        if tensor.ndim == 0:
            words.frombytes(tensor.tobytes().ljust(_WORD, b"\0"))
        else:
            words.append(_native.address_of(tensor if tensor.dtype.isbuiltin == 1 else bytes_of(tensor)))
            words.extend(tensor.shape)
    return words


def _read_words(address: int, types: Types) -> list[NDArray[Any]]:
    """Views of the runner's memory, which are good until its next call."""
    tensors: list[NDArray[Any]] = []
    for dtype, rank in types:
        first, *shape = _native.memory_at(address, _WORD * (1 + rank)).cast("q")
        elements = _native.memory_at(first if rank else address, math.prod(shape) * dtype.itemsize)
        tensors.append(np.ndarray(shape, dtype, elements))
        address += _WORD * (1 + rank)
    return tensors


def show(texts: Sequence[str], values: Sequence[NDArray[Any]]) -> None:
    """Carries out a print of compiled code. Each value goes between two of the texts."""
    if texts[0].startswith(_SUMMARY_MARK):
        primitive, _, name = texts[0][1:-1].partition(" ")
        getattr(ms.ops, primitive)()(name, ms.Tensor(values[0]))
    else:
        sys.stdout.write("".join(f"{text}{value!s}" for text, value in zip(texts, [*values, "\n"])))


class Library:
    """`report` is its part of what `fgc jit` printed, and `contents` all that the command wrote."""

    def __init__(self, report: dict[str, Any], contents: memoryview) -> None:
        self._report, self._results = report, types_of(report["results"])
        with memory_file(contents[slice(*report["code"])]) as file:
            self._native = _native.Library(path_of(file))

    def call(self, runner: Runner, weights: array[int], words: array[int], writes_weights: bool) -> list[NDArray[Any]]:
        status, address = runner.call(self._native, weights, words, writes_weights, self)
        if status == 0:
            return _read_words(address, self._results)
        reason: Diagnostic = self._report["faults"][status - 1]
        details = [_MAX_ITERATIONS] if reason["code"] == "E0504" else _native.memory_at(address, 3 * _WORD).cast("q")
        message = re.sub(r"\$([$0-2])", lambda m: "$" if m[1] == "$" else str(details[int(m[1])]), reason["message"])
        raise Error([{**reason, "message": message, "model": None}])

    # The runner calls these two during a call.

    def print(self, which: int, address: int) -> None:
        entry = self._report["prints"][which]
        show(entry["texts"], _read_words(address, types_of(entry["values"])))

    def exchange(self, which: int, address: int) -> None:
        entry = self._report["exchanges"][which]
        tensors, count = _read_words(address, types_of(entry["operands"] + entry["results"])), len(entry["operands"])
        exchange(entry["kind"], entry["combiner"], tensors[:count], tensors[count:])
