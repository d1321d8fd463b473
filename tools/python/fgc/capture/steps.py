"""A step is one use of a primitive, without its operands: the constants that it is given, and the types that it gives.

Its form is all but the numbers and the extents. Steps of one form can share compiled code.
"""

from __future__ import annotations

import itertools
import math
import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

import mindspore as ms
import numpy as np

from .. import _native
from .memory import DTYPE_NAMES, NUMPY_DTYPES, Type, type_of_array

# A float is its text, so that NaN equals itself and 0.0 differs from -0.0.
Number = Union[int, str]


class Slot(NamedTuple):
    """Stands for one of a step's operands or numbers."""

    kind: str
    dtype: str = ""


class Fixed(str):
    """A constant that is part of the form, as graph IR spells it."""

    value: Any

    @classmethod
    def of(cls, value: Any) -> Fixed:
        fixed = cls(_constant_text(value))
        fixed.value = value
        return fixed


OPERAND = Slot("operand")
INTEGER = Slot("number", "i64")
FLOAT = Slot("number", "f64")
SCALAR = "scalar"  # The kind of a tensor of rank 0 whose value is known.

# The arguments that decide the structure of a result. Two calls that differ in one have nothing to share.
_STRUCTURAL = ("axis", "dim0", "dim1", "order", "dtype", "_type", "_mask", "format", "_mode", "reduction", "wanted")
# What a primitive keeps for MindSpore's own use.
_BOOKKEEPING = ("input_names", "output_names", "side_effect", "primitive_", "cust_", "cnode_", "in_strategy")


class UnrecordableError(Exception):
    """fgc cannot run this use of a primitive. The message says why, as it follows the primitive's name."""


def type_of(tensor: ms.Tensor) -> Type:
    dtype = DTYPE_NAMES.get(tensor._dtype)
    if dtype is None:
        raise UnrecordableError(f"is given a tensor of {tensor.dtype}")
    return Type(dtype, tensor._shape)


def quoted(text: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(text))
    return f'"{"".join(plain)}"'


def number_of(value: Any) -> Number:
    return int(value) if isinstance(value, numbers.Integral) else repr(float(value))


def constant_of(slot: Slot, number: Number) -> Any:
    value = float(number) if isinstance(number, str) else number
    return np.array(value, NUMPY_DTYPES[slot.dtype]) if slot.kind == SCALAR else value


def _constant_text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return f"{type_of_array(value)}({_constant_text(value.item())})"
    if value is None or isinstance(value, (bool, np.bool_)):
        return str(value).lower()
    if isinstance(value, numbers.Real):
        return str(number_of(value))
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(_constant_text, value))})"
    if isinstance(value, ms.Type) and value in DTYPE_NAMES:
        return DTYPE_NAMES[value]
    raise UnrecordableError(f"is given a {type(value).__name__}")


class Form(NamedTuple):
    primitive: str
    arguments: tuple[Any, ...]  # Slots, fixed constants and tuples of them.
    attributes: tuple[tuple[str, Fixed], ...]
    operands: tuple[tuple[str, int], ...]  # The dtype and the rank of each.
    written: tuple[int, ...]  # The positions, among the operands, of those that it writes.


class Arguments:
    """Takes a primitive's arguments apart. `scalar_of` gives the value of a tensor that may count as a constant."""

    def __init__(self, scalar_of: Callable[[ms.Tensor], Any]) -> None:
        self._scalar_of = scalar_of
        self.tensors: list[ms.Tensor] = []
        self.numbers: list[Number] = []

    def add_operand(self, tensor: ms.Tensor) -> Slot:
        self.tensors.append(tensor)
        return OPERAND

    def add(self, value: Any, parameter: str) -> Any:
        if isinstance(value, ms.Tensor):
            return self._add_tensor(value, parameter)
        if isinstance(value, (tuple, list)):
            return tuple([self.add(item, parameter) for item in value])
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or parameter.endswith(_STRUCTURAL):
            return Fixed.of(value)
        self.numbers.append(number_of(value))
        return INTEGER if isinstance(self.numbers[-1], int) else FLOAT

    def _add_tensor(self, tensor: ms.Tensor, parameter: str) -> Any:
        value = self._scalar_of(tensor)
        if value is None:
            return self.add_operand(tensor)
        dtype = DTYPE_NAMES[tensor.dtype]
        if isinstance(value, bool) or parameter.endswith(_STRUCTURAL):
            return Fixed.of(np.array(value, NUMPY_DTYPES[dtype]))
        self.numbers.append(number_of(value))
        return Slot(SCALAR, dtype)


def attributes_of(given: Mapping[str, Any]) -> tuple[tuple[str, Fixed], ...]:
    wanted = (name for name in given if name.isidentifier() and not name.startswith(_BOOKKEEPING))
    return tuple((name, Fixed.of(given[name])) for name in sorted(wanted))


def tensors_in(value: Any) -> Iterator[ms.Tensor]:
    if isinstance(value, ms.Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from tensors_in(item)


def with_tensors(value: Any, tensors: Iterator[ms.Tensor]) -> Any:
    """The value, with the next of these in place of each of its own tensors."""
    if isinstance(value, ms.Tensor):
        return next(tensors)
    return tuple([with_tensors(item, tensors) for item in value]) if isinstance(value, (tuple, list)) else value


_forms: dict[Form, int] = {}
_form_numbers = itertools.count()


class Step(_native.Step):
    __slots__ = ("form", "is_tuple", "numbers", "work")

    def __init__(self, form: Form, constants: Sequence[Number]) -> None:
        self.form, self.numbers = form, tuple(constants)
        self.key = _forms.setdefault(form, next(_form_numbers))  # Quicker to hash than the form.
        self.results = ()  # None at all if its result is the operand that it has written.
        self.is_tuple = False
        self.templates = []  # For its placeholders. None at all if a shape is unknown.
        # If its results may share their first operand's memory, this has MindSpore run the primitive.
        self.view = None
        self.work = 0

    def resized(self, constants: Sequence[Number], results: Sequence[Type], templates: list[Any], work: int) -> Step:
        step = Step.__new__(Step)
        step.form, step.key, step.is_tuple, step.view = self.form, self.key, self.is_tuple, self.view
        step.numbers, step.results, step.templates, step.work = tuple(constants), tuple(results), templates, work
        return step

    def view_of(self, base: ms.Tensor) -> Any:
        """Its results for a real tensor, as MindSpore makes them."""
        constants = iter(self.numbers)

        def given(argument: Any) -> Any:
            if type(argument) is tuple:
                return tuple(map(given, argument))
            value = argument.value if isinstance(argument, Fixed) else constant_of(argument, next(constants))
            return ms.Tensor(value) if isinstance(value, np.ndarray) else value

        assert self.view
        return self.view(base, *given(self.form.arguments[1:]))


def estimate_work(operands: Sequence[Type], results: Sequence[Type], multiplies: bool) -> int:
    """Roughly, in operations on elements. For a product of matrices the square root is exact."""
    sizes = sorted(kind.size for kind in operands)
    given = max((kind.size for kind in results), default=0)
    return max(given, *sizes[-1:], math.isqrt(math.prod(sizes[-2:]) * given) if multiplies else 0)
