"""Finds weights where MindSpore keeps them, and keeps what is prepared from them current."""

from __future__ import annotations

import itertools
import operator
import weakref
from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from . import _native
from .internals import data_address
from .library import Library, Runner, bytes_of
from .package import private_memory
from .turns import Turns

Contents = dict[str, NDArray[np.uint8]]  # The bytes of some weights, by name.
Check = Callable[[Mapping[str, Any]], None]

_CACHE_LINE = 64
_is_dense = ms.Tensor.is_contiguous
_type = operator.attrgetter("shape", "dtype")


def own_memory(tensor: ms.Tensor) -> NDArray[np.uint8] | None:
    """The bytes of the tensor itself, unless it is a view, of which NumPy gets only a copy."""
    memory = bytes_of(tensor.asnumpy())
    return (
        memory
        if memory.size == 0 or (_native.address_of(memory) == data_address(tensor) and _is_dense(tensor))
        else None
    )


def _settled_memory(weight: ms.Tensor) -> NDArray[np.uint8]:
    """A view, as after `set_data(w.T)`, is first given memory of its own."""
    if (memory := own_memory(weight)) is not None:
        return memory
    weight.assign_value(ms.Tensor(weight.asnumpy()))
    return bytes_of(weight.asnumpy())


class Places:
    """Where some weights lie. `set_data` moves one, so each call asks again."""

    def __init__(self, weights: Mapping[str, ms.Tensor]) -> None:
        self._names, self._tensors = list(weights), list(weights.values())
        self._matrices = [tensor for tensor in self._tensors if tensor.ndim > 1]  # A transpose has the same address.
        self._types = list(map(_type, self._tensors))
        self._facts: list[Any] | None = None
        # The same dict for as long as none has moved. It keeps the memory alive, so no address can be reused.
        self.memory: Contents = {}

    def _look(self) -> list[Any]:
        return [*map(data_address, self._tensors), *map(_is_dense, self._matrices)]

    def locate(self) -> bool:
        """Brings `memory` up to date, unless a weight has another shape or dtype than it had at first."""
        if self._look() == self._facts:
            return True
        if list(map(_type, self._tensors)) != self._types:
            return False
        self.memory = dict(zip(self._names, map(_settled_memory, self._tensors)))
        self._facts = self._look()
        return True


def table_of(
    report: dict[str, Any], contents: memoryview, memory: Mapping[str, Any], prepared: Sequence[int] = ()
) -> array[int]:
    """The address of each weight that a library reads."""
    addresses, base = iter(prepared), _native.address_of(contents)

    def find(entry: dict[str, Any]) -> int:
        if "parameter" in entry:
            return _native.address_of(memory[entry["parameter"]])
        return int(base + entry["constant"][0]) if "constant" in entry else next(addresses)

    return array("q", map(find, report["weights"]))


class Watch(_native.Watch):
    """The kernel tracks a page for one watch only, so all who read the same memory share it."""

    _shared: weakref.WeakValueDictionary[tuple[int, int], Watch] = weakref.WeakValueDictionary()

    @classmethod
    def of(cls, memory: NDArray[np.uint8]) -> Watch:
        key = _native.address_of(memory), memory.size
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(memory))

    def __init__(self, memory: NDArray[np.uint8]) -> None:
        self._memory, self._copy, self._copied_version = memory, memory, -1

    def snapshot(self) -> NDArray[np.uint8]:
        """A copy, which must not be written. It is the same one for as long as the memory is unchanged."""
        version = self.version()
        if version != self._copied_version:
            self._copy, self._copied_version = self._memory.copy(), version
        return self._copy


class Prepared:
    """Weights as the kernels want them: packed, transformed or folded together."""

    _shared: weakref.WeakValueDictionary[Any, Prepared] = weakref.WeakValueDictionary()

    @classmethod
    def of(cls, report: dict[str, Any], contents: memoryview, weights: Mapping[str, Any]) -> Prepared:
        """Programs that prepare the same weights in the same way share the result."""

        def identity(entry: dict[str, Any]) -> Any:
            if "constant" in entry:
                return _native.checksum(contents[slice(*entry["constant"])])
            return entry["parameter"], id(weights[entry["parameter"]])

        key = _native.checksum(contents[slice(*report["code"])]), *map(identity, report["weights"])
        return cls._shared.get(key) or cls._shared.setdefault(key, cls(report, contents))

    def __init__(self, report: dict[str, Any], contents: memoryview) -> None:
        self._report, self._contents, self._library = report, contents, Library(report, contents)
        self._sources = [entry["parameter"] for entry in report["weights"] if "parameter" in entry]
        sizes = [-(-entry["bytes"] // _CACHE_LINE) * _CACHE_LINE for entry in report["state"]]
        self._results = private_memory(sum(sizes) + 1)
        self.addresses = list(itertools.accumulate(sizes[:-1], initial=_native.address_of(self._results)))
        self._turns = Turns()
        self._memory: Mapping[str, Any] | None = None
        self._watches: list[Watch] = []
        self._versions: list[int] | None = None

    def bring_up_to_date(self, runner: Runner, memory: Mapping[str, Any], check: Check | None) -> None:
        with self._turns.take():
            if memory is not self._memory:
                watches = [Watch.of(memory[name]) for name in self._sources]
                self._versions = self._versions if watches == self._watches else None
                self._watches, self._memory = watches, memory
            versions = list(map(Watch.version, self._watches))
            if versions == self._versions:
                return
            self._versions = None  # In case the call is interrupted.
            if check:
                check(memory)
            sizes = [entry["size"] for entry in self._report["state"]]
            words = array("q", itertools.chain(*zip(self.addresses, sizes)))
            self._library.call(runner, table_of(self._report, self._contents, memory), words, False)
            self._versions = versions
