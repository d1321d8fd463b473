"""Lets a `Model` train on any iterable of batches."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import mindspore as ms
import numpy as np

from .command import make_error


def _columns(batch: Any) -> list[ms.Tensor]:
    columns = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, (list, tuple)) else [batch]
    return [column if isinstance(column, ms.Tensor) else ms.Tensor(np.asarray(column)) for column in columns]


class _Passes:
    """Like MindSpore's iterators, it stops at the end of a pass, and then starts the next."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source
        self._rest: Iterator[Any] | None = None
        self._passes = 0

    def __next__(self) -> list[ms.Tensor]:
        starts = self._rest is None
        if self._rest is None:
            self._rest, self._passes = iter(self._source), self._passes + 1
        for batch in self._rest:
            return _columns(batch)
        self._rest = None
        if starts and self._passes > 1:
            advice = "pass a list, or an object that can be iterated again"
            raise make_error("E0606", "the data set is empty on its second pass", advice)
        if starts:
            raise make_error("E0606", "the data set is empty", "check the step that made it")
        raise StopIteration


class _IterableDataset:
    """What a `Model` asks of a data set."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source

    def __iter__(self) -> Iterator[Any]:
        return iter(self._source)

    def get_dataset_size(self) -> int:
        return (isinstance(self._source, Sized) and len(self._source)) or sys.maxsize

    def create_tuple_iterator(self, **settings: Any) -> _Passes:
        return _Passes(self._source)

    def reset(self) -> None:
        """Does nothing, since the iterator starts each new pass over the data by itself."""


def as_dataset(source: Any) -> Any:
    return source if hasattr(source, "create_tuple_iterator") else _IterableDataset(source)


def _is_double(column: Any) -> bool:
    return isinstance(column, ms.Tensor) and column.dtype == ms.float64


class Batches:
    """Each iteration is one pass. NumPy's default is float64, which few networks take, so it may become float32."""

    def __init__(self, passes: Iterable[Any], dataset: Any, network: Any) -> None:
        self._passes, self._is_mindspores, self._network = passes, not isinstance(dataset, _IterableDataset), network
        self._keeps_doubles: bool | None = None

    def _takes_doubles(self, batch: list[Any]) -> bool:
        """A data set of MindSpore's stays as `mindspore.Model` would have it, if that could run."""
        if any(map(_is_double, self._network.get_parameters())):
            return True
        return self._is_mindspores and bool(self._network._fgc_dispatcher.can_compile(*batch))

    def __iter__(self) -> Iterator[list[Any]]:
        for batch in self._passes:
            if self._keeps_doubles is None and any(map(_is_double, batch)):
                self._keeps_doubles = self._takes_doubles(batch)
            if self._keeps_doubles is False:
                batch = [ms.Tensor(column.asnumpy(), ms.float32) if _is_double(column) else column for column in batch]
            yield batch
