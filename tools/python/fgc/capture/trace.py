"""The steps that have been recorded and not yet run, and the tensors that they take and give."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .._native import Tape, Value, address_of
from ..library import bytes_of
from .internals import NativeTensor, shallow_copy, share_memory, tag, tag_of, wait
from .memory import DTYPE_NAMES, NUMPY_DTYPES, Type, elements_of, span_of
from .sites import Site
from .steps import Step, UnrecordableError

# A placeholder's tag is its Value. A tensor that fgc has filled has its array, and so needs no snapshot.
TAG = "fgc"

_parameter_of = NativeTensor.param_info.__get__
_address_of = NativeTensor._data_ptr


def adopt(value: Value, tensor: ms.Tensor) -> None:
    """The tensor is to be filled with the value."""
    value.others = weakref.ref(tensor), value.others


def placeholders_of(value: Value) -> list[ms.Tensor]:
    found, references = [], (value.tensor, value.others) if value.tensor else value.others
    while references:
        reference, references = references
        if (tensor := reference()) is not None and tag_of(tensor, TAG) is value:
            found.append(tensor)
    return found


def _is_array_of(array: NDArray[Any], kind: Type, address: int) -> bool:
    """A tag may outlast the memory that it came with."""
    is_alike = array.shape == kind.shape and array.dtype == NUMPY_DTYPES[kind.dtype]
    return bool(is_alike and address_of(array if array.dtype.isbuiltin == 1 else bytes_of(array)) == address)


class External(Value):
    """A real tensor that a trace reads or writes. The index of the first is -1, and of the next -2."""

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
        self.array: NDArray[Any] | None = array if is_fgcs else None  # If it is a result, which NumPy cannot reach.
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


def fill(tensor: ms.Tensor, real: ms.Tensor) -> None:
    share_memory(tensor, real)
    tag(tensor, TAG, tag_of(real, TAG))


def rebind(tensor: ms.Tensor, source: ms.Tensor) -> None:
    """Makes one Python object stand for another's elements, computed or not, and for its place among the gradients."""
    value = tag_of(source, TAG)
    if type(value) is Value and value.trace and type(tag_of(tensor, TAG)) is not Value and tensor.init is None:
        value.trace.replaced.append((weakref.ref(tensor), shallow_copy(ms.Tensor, tensor)))
    NativeTensor.assign_value_cpp(tensor, source)
    tag(tensor, TAG, value)
    if type(value) is Value:
        adopt(value, tensor)


def restore_gradient_record(copy: ms.Tensor, original: ms.Tensor) -> None:
    """Puts a copy in its original's place among the gradients."""
    elements = shallow_copy(ms.Tensor, copy)
    NativeTensor.assign_value_cpp(copy, original)
    fill(copy, elements)


def made_by_fgc(elements: NDArray[Any]) -> ms.Tensor:
    tensor = NativeTensor.from_numpy(elements)
    tag(tensor, TAG, elements)
    return tensor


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
        if spare is None or spare.index != ~len(self.externals) or _address_of(tensor) != spare.address:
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
        if known is not None and made.snapshot is not None and _digest(known.snapshot) == _digest(made.snapshot):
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


def _digest(elements: Any) -> bytes:
    return bytes(elements.tobytes())


def layout_of(tensor: ms.Tensor) -> tuple[Type, int, tuple[int, ...] | None]:
    """The type, the address and the strides of a real tensor."""
    dtype = DTYPE_NAMES.get(tensor._dtype)
    if dtype is None:
        raise UnrecordableError(f"is given a tensor of {tensor.dtype}")
    strides = None if NativeTensor.is_contiguous(tensor) else tuple(NativeTensor.stride(tensor))
    return Type(dtype, tensor._shape), NativeTensor._data_ptr(tensor), strides
