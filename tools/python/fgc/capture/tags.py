"""Ties MindSpore's tensors to the values that they stand for, and fills them."""

from __future__ import annotations

import weakref
from typing import Any

import mindspore as ms
from numpy.typing import NDArray

from .._native import Value
from .internals import NativeTensor, shallow_copy, share_memory, tag, tag_of

# A placeholder's tag is its Value. A tensor that fgc has filled has its array, until NumPy is given it.
TAG = "fgc"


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
