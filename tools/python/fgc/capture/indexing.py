"""Subscripts as primitives. MindSpore's own go past the dispatch hook.

They mean what they do in eager mode on a CPU. Reading follows NumPy. An assignment gives the Python object new memory,
and then does the same for the tensor that it was sliced from.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

from .calls import Calls
from .internals import NativeTensor
from .recorder import Recorder
from .tags import rebind

_WHOLE = slice(None)
_BASIC = frozenset([int, slice, type(None), type(...)])


def is_basic(index: Any) -> bool:
    return _BASIC.issuperset(map(type, index)) if type(index) is tuple else type(index) in _BASIC


def goes_backwards(index: Any) -> bool:
    """MindSpore's CPU kernel cannot assign to such a slice."""
    items = index if type(index) is tuple else (index,)
    return any(isinstance(item, slice) and item.step is not None and item.step < 0 for item in items)


def _item(item: Any) -> Any:
    """An int, a slice of ints, None, an ellipsis, or a tensor."""
    if isinstance(item, slice):
        return slice(*(None if part is None else operator.index(part) for part in (item.start, item.stop, item.step)))
    if isinstance(item, (bool, np.bool_, list, tuple, range, np.ndarray)):
        array = np.asarray(item)
        item = ms.Tensor(array if array.size else array.astype(np.int64))
    if not isinstance(item, ms.Tensor):
        return item if item is None or item is ... else operator.index(item)
    if item.is_floating_point() or item.is_complex():
        raise IndexError(f"a tensor in a subscript must hold integers or bools, but this one holds {item.dtype}")
    return item


def _is_mask(item: Any) -> bool:
    return isinstance(item, ms.Tensor) and item.dtype == ms.bool_


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


class _Subscript(NamedTuple):
    """First `basic` is taken, and then the tensors index some axes of that."""

    basic: tuple[Any, ...]
    tensors: tuple[ms.Tensor, ...]
    order: tuple[int, ...]  # Brings the indexed axes to the front.
    before: int  # How many of the other axes come before the tensors' own in the result.

    def result_order(self, rank: int, indexed: int) -> tuple[int, ...]:
        """Takes the result from having the tensors' axes first to NumPy's order."""
        return (*range(indexed, indexed + self.before), *range(indexed), *range(indexed + self.before, rank))

    @property
    def depth(self) -> int:
        return sum(map(_axes_taken, self.tensors))


def _parse(recorder: Recorder, shape: Sequence[int], index: Any) -> _Subscript:
    is_several = isinstance(index, tuple) or (isinstance(index, list) and any(type(item) is slice for item in index))
    items = [_item(item) for item in (index if is_several else (index,))]
    spare = len(shape) - sum(map(_axes_taken, items))
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for a tensor of rank {len(shape)}")
    at = next((position for position, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [_WHOLE] * spare
    has_tensors = any(isinstance(item, ms.Tensor) for item in items)
    basic: list[Any] = []
    tensors, indexed, places = [], list[int](), []
    axis = 0
    for position, item in enumerate(items):
        if isinstance(item, int) and not -shape[axis] <= item < shape[axis]:
            raise IndexError(f"index {item} is out of bounds for axis {axis} with size {shape[axis]}")
        if _is_mask(item) and item.shape != tuple(shape[axis : axis + item.ndim]):
            raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of the shape {tuple(shape)}")
        axis += _axes_taken(item)
        if has_tensors and isinstance(item, (int, ms.Tensor)):
            tensor = ms.Tensor(item) if isinstance(item, int) else item
            axes = [_WHOLE if _axes_taken(tensor) else None] * max(_axes_taken(tensor), 1)
            tensors.append(tensor if _axes_taken(tensor) else recorder.apply("Reshape", (tensor, (1,))))
            indexed += range(len(basic), len(basic) + len(axes))
            places.append(position)
            basic += axes
        else:
            basic.append(item)
    order = (*indexed, *(axis for axis in range(len(basic)) if axis not in indexed))
    is_adjacent = bool(places) and places[-1] - places[0] == len(places) - 1
    return _Subscript(tuple(basic), tuple(tensors), order, indexed[0] if is_adjacent else 0)


def _sliced(recorder: Recorder, x: ms.Tensor, basic: tuple[Any, ...]) -> ms.Tensor:
    slices = [item if isinstance(item, slice) else _WHOLE if item is None else slice(item, None) for item in basic]

    def mask(flags: Any) -> int:
        return sum(1 << position for position, flag in enumerate(flags) if flag)

    begin, end = (tuple(getattr(item, name) or 0 for item in slices) for name in ("start", "stop"))
    if any(item.step == 0 for item in slices):
        raise ValueError("slice step cannot be zero")
    masks = (
        mask(item.start is None for item in slices),
        mask(item.stop is None for item in slices),
        0,
        mask(item is None for item in basic),
        mask(isinstance(item, int) for item in basic),
    )
    arguments = x, begin, end, tuple(item.step or 1 for item in slices), *masks
    return recorder.apply("StridedSlice", arguments, _slice_in_mindspore)


def _slice_in_mindspore(x: ms.Tensor, begin: Any, end: Any, steps: Any, *masks: int) -> ms.Tensor:
    def item(position: int) -> Any:
        from_start, to_end, _, is_new, is_one = (mask >> position & 1 for mask in masks)
        if is_new or is_one:
            return None if is_new else begin[position]
        return slice(None if from_start else begin[position], None if to_end else end[position], steps[position])

    return NativeTensor.__getitem__(x, tuple(map(item, range(len(begin)))))


def _transposed(recorder: Recorder, x: ms.Tensor, order: Sequence[int]) -> ms.Tensor:
    return x if list(order) == sorted(order) else recorder.apply("Transpose", (x, tuple(order)))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _indexed_first(recorder: Recorder, x: ms.Tensor, subscript: _Subscript) -> ms.Tensor:
    part = x if all(item == _WHOLE for item in subscript.basic) else _sliced(recorder, x, subscript.basic)
    return _transposed(recorder, part, subscript.order)


def get_item(recorder: Recorder, x: ms.Tensor, index: Any) -> ms.Tensor:
    subscript = _parse(recorder, x.shape, index)
    if not subscript.tensors:
        return _sliced(recorder, x, subscript.basic) if subscript.basic and index is not ... else x
    part = _indexed_first(recorder, x, subscript)
    picked = recorder.apply("Index", (part, subscript.tensors))
    return _transposed(recorder, picked, subscript.result_order(picked.ndim, picked.ndim - part.ndim + subscript.depth))


def _with_rank(recorder: Recorder, value: ms.Tensor, rank: int) -> ms.Tensor:
    extra = max(value.ndim - rank, 0)
    if any(extent != 1 for extent in value.shape[:extra]):
        raise ValueError(f"a value of shape {value.shape} cannot be assigned to {rank} axes")
    shape = (*[1] * (rank - value.ndim), *value.shape[extra:])
    return value if shape == value.shape else recorder.apply("Reshape", (value, shape))


def _replaced(recorder: Recorder, x: ms.Tensor, basic: Sequence[Any], value: ms.Tensor) -> ms.Tensor:
    """A copy of x with the value in that part."""
    extents, shape, ranges = iter(x.shape), [], []
    for item in basic:
        extent = 1 if item is None else next(extents)
        taken = range(extent)[
            item if isinstance(item, slice) else slice((item or 0) % extent, (item or 0) % extent + 1)
        ]
        shape += [] if isinstance(item, int) else [len(taken)]
        if item is not None:
            ranges.append(
                (taken.start, taken.stop if taken.stop >= 0 else -extent - 1, taken.step) if taken else (0, 0, 1)
            )
    patch = _with_rank(recorder, value, len(shape))
    patch = patch if patch.shape == tuple(shape) else recorder.apply("BroadcastTo", (patch, tuple(shape)))
    return recorder.apply("TensorCopySlices", (x, patch, *zip(*ranges)) if ranges else (x, patch, (), (), ()))


def with_item(recorder: Recorder, x: ms.Tensor, index: Any, given: Any) -> ms.Tensor:
    """A copy of x after the assignment."""
    subscript = _parse(recorder, x.shape, index)
    if isinstance(given, (tuple, list)) and any(isinstance(item, ms.Tensor) for item in given):
        given = ms.ops.stack([item if isinstance(item, ms.Tensor) else ms.Tensor(item, x.dtype) for item in given])
    value = given if isinstance(given, ms.Tensor) else ms.Tensor(np.asarray(given))
    value = value if value.dtype == x.dtype else recorder.apply("Cast", (value, x.dtype))
    if subscript.tensors:
        part = _indexed_first(recorder, x, subscript)
        indexed = max(1 if _is_mask(tensor) else tensor.ndim for tensor in subscript.tensors)
        rank = part.ndim - subscript.depth + indexed
        value = _transposed(
            recorder, _with_rank(recorder, value, rank), _inverse(subscript.result_order(rank, indexed))
        )
        value = _transposed(
            recorder, recorder.apply("IndexPut", (part, value, subscript.tensors)), _inverse(subscript.order)
        )
    return _replaced(recorder, x, subscript.basic, value)


def set_item(calls: Calls, x: ms.Tensor, index: Any, given: Any) -> None:
    recorder = calls.recorder
    whole = calls.call("with item", functools.partial(with_item, recorder), (x, index, given), {})
    if x.param_info is not None:
        recorder.apply("InplaceCopy", (x, whole))
    else:
        rebind(x, whole)
        recorder.writes += 1
    if x.parent_tensor_ is not None and x.index_of_parent_ is not None:
        set_item(calls, x.parent_tensor_, x.index_of_parent_, x)
