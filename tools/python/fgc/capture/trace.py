"""The steps that have been recorded and not yet run, and the tensors that they take and give."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms

from .._native import Tape, Value
from .externals import External, layout_of
from .internals import NativeTensor
from .sites import Site
from .steps import Step


class AliasError(Exception):
    """The trace must run before it can go on, because two tensors share memory and one of them is written."""


class Segment(NamedTuple):
    """A trace that is ready to run. Results are numbered from 0 in the order of their steps."""

    steps: list[Step]
    operands: Sequence[tuple[int, ...]]
    sites: Sequence[Site]
    externals: list[External]
    outputs: tuple[int, ...]
    signature: Any  # Equal for segments whose steps have the same forms and operands.

    def inputs(self) -> list[External]:
        return [external for external in self.externals if not external.is_weight]


class Column(Sequence[Any]):
    """Something about each step, which is made when it is asked for."""

    def __init__(self, steps: list[Step], item_at: Callable[[int], Any]) -> None:
        self._steps, self._item_at = steps, item_at

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, which: Any) -> Any:
        positions = range(len(self._steps))[which]
        return list(map(self._item_at, positions)) if isinstance(which, slice) else self._item_at(positions)


class Trace(Tape):
    def __init__(self, spares: dict[int, External] | None = None) -> None:
        self._spares, self._are_spares_good = spares or {}, True
        self.writes_externals = False
        self.externals: list[External] = []
        # Real tensors that now stand for values, each with the elements that it gets back if the trace fails.
        self.replaced: list[tuple[weakref.ref[ms.Tensor], ms.Tensor]] = []
        self.written: set[int] = set()  # The indices of the values that some step writes.
        self._known: dict[Any, External] = {}
        # Those that are used where they lie, in order of address. No two overlap. Most traces never ask, so they are
        # sorted only then.
        self._starts: list[int] = []
        self._in_place: list[External] = []
        self._unsorted: list[External] = []

    def spares(self) -> dict[int, External]:
        """The parameters that the next trace is likely to read again, by id."""
        read = (e for e in self.externals if e.is_weight and not e.is_written) if self._are_spares_good else ()
        return {id(external.source): external for external in read} or self._spares

    @property
    def operands(self) -> Sequence[tuple[int, ...]]:
        return Column(self.steps, self.operands_at)

    @property
    def sites(self) -> Sequence[Site]:
        return Column(self.steps, self.site_at)

    def segment(self, outputs: Sequence[Value]) -> Segment:
        indices = tuple([value.index for value in outputs])
        return Segment(self.steps, self.operands, self.sites, self.externals, indices, self.signature())

    def overlapping(self, start: int, end: int) -> list[External]:
        """Of the externals that are used where they lie."""
        unsorted, self._unsorted = self._unsorted, []
        for external in unsorted:
            self._place(external)
        first, last = bisect.bisect_left(self._starts, start), bisect.bisect_left(self._starts, end)
        reaches = first > 0 and self._in_place[first - 1].end > start
        return self._in_place[first - reaches : last] if end > start else []

    def _place(self, external: External) -> None:
        others = self.overlapping(external.address, external.end)
        if any(other.is_written for other in others):
            raise AliasError
        if others:
            external.take_snapshot()
        else:
            self._claim(external)

    def _claim(self, external: External) -> None:
        position = bisect.bisect_left(self._starts, external.address)
        self._starts.insert(position, external.address)
        self._in_place.insert(position, external)

    def knows(self, tensor: ms.Tensor) -> bool:
        """Whether a real tensor is one that the trace uses where it lies."""
        known = self._known.get(layout_of(tensor))
        return known is not None and known.snapshot is None

    def forget_spares(self) -> None:
        """For when a parameter may be given another layout."""
        self._spares, self._are_spares_good = {}, False

    def take_spare(self, tensor: ms.Tensor) -> External | None:
        """A quick way to the external of a parameter that the last trace read at the same point."""
        spare = self._spares.pop(id(tensor), None)
        if spare is None or spare.index != ~len(self.externals) or NativeTensor._data_ptr(tensor) != spare.address:
            return None
        if self.writes_externals or self._known.setdefault(spare.layout, spare) is not spare:
            return None
        self.externals.append(spare)
        self._unsorted.append(spare)
        return spare

    def external(self, tensor: ms.Tensor) -> External:
        key = layout_of(tensor)
        known = self._known.get(key)
        if known is not None and known.snapshot is None:
            return known
        made = External(~len(self.externals), *key, tensor)
        if made.strides or made.end == made.address or not (made.is_weight or made.array is not None):
            if self.writes_externals and any(other.is_written for other in self.overlapping(made.address, made.end)):
                raise AliasError
            made.take_snapshot()
        elif self.writes_externals:
            self._place(made)
        else:
            self._unsorted.append(made)
        if known is not None and made.snapshot is not None and known.elements().tobytes() == made.snapshot.tobytes():
            return known
        self.externals.append(made)
        self._known[key] = made
        return made

    def claim_for_writing(self, value: Value) -> None:
        """Raises AliasError if some other tensor must see the write. Once they are all real, memory does that."""
        if value.base is not None or value.views:
            raise AliasError
        if isinstance(value, External):
            others = self.overlapping(value.address, value.end)
            if value.snapshot is None:
                return
            if others:
                raise AliasError
            value.snapshot = None
            self._claim(value)
