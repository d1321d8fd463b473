"""Proves from its bytecode that a function does nothing but compute with tensors.

Its steps then follow from its arguments, from some attributes of a cell, and from some globals. Whatever is not known
to be harmless fails the proof.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import itertools
import math
import operator
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import nn

from .internals import OPERATOR_METHODS

# These touch nothing but local variables and the values that they are given.
_HARMLESS = tuple(
    str.split(
        "BINARY_ BUILD_LIST BUILD_SLICE BUILD_TUPLE CALL COMPARE_OP CONTAINS_OP COPY DUP_TOP END_FOR "
        "EXTENDED_ARG FOR_ITER GET_ITER INPLACE_ JUMP_ KW_NAMES LIST_EXTEND LIST_APPEND LIST_TO_TUPLE "
        "LOAD_CONST NOP POP_JUMP_ POP_TOP PRECALL PUSH_NULL RESUME RETURN_CONST RETURN_VALUE ROT_ SWAP UNARY_ "
        "UNPACK_"
    )
)
_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_GLOBAL")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
# What may be asked of a tensor. Capture sees it if one of these reads or writes elements.
_OF_TENSORS = frozenset(
    [
        *OPERATOR_METHODS,
        *str.split(
            "T astype broadcast_to contiguous dim dtype expand float half ndim numel permute shape softmax swapaxes"
        ),
    ]
)
_BUILTINS = (abs, float, int, isinstance, len, list, max, min, range, tuple, zip, ms.Tensor)
_OPERATOR_MODULES = ("mindspore.ops.", "mindspore.mint")
_PLAIN = (bool, int, float, str, type(None), ms.Type)


class ImpureError(Exception):
    pass


class _Load(NamedTuple):
    """A variable, and the attributes that are taken from it at once."""

    is_global: bool
    name: str
    attributes: list[str]


def _loads(code: types.CodeType) -> tuple[list[_Load], set[str]]:
    """Also gives the variables that are assigned."""
    loads, assigned, is_chained = list[_Load](), set[str](), False
    previous = ""
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind in _LOADS:
            loads.append(_Load(kind == "LOAD_GLOBAL", name, []))
        elif kind in _ATTRIBUTE_LOADS and is_chained and not instruction.is_jump_target:
            loads[-1].attributes.append(name)
        elif kind == "STORE_FAST":
            assigned.add(name)
        elif kind == "IS_OP" and previous == "LOAD_CONST":
            pass  # A description does not say whether two tensors are one object.
        elif not (name in _OF_TENSORS if kind in _ATTRIBUTE_LOADS else kind.startswith(_HARMLESS)):
            raise ImpureError
        is_chained = kind in _LOADS or (is_chained and kind in _ATTRIBUTE_LOADS and not instruction.is_jump_target)
        previous = kind
    return loads, assigned


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else type(value) in _PLAIN or isinstance(value, ms.Type)


def _is_operator(value: Any) -> bool:
    """It reaches MindSpore's C++ only in sight of capture."""
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is math:
        return True
    is_mindspores = isinstance(value, types.FunctionType) and str(value.__module__).startswith(_OPERATOR_MODULES)
    return is_mindspores or any(value is builtin for builtin in _BUILTINS)


class Proof:
    """Raises ImpureError if there is none. The first parameter may be a cell, if only its attributes are used."""

    def __init__(self, function: types.FunctionType) -> None:
        self._functions: list[types.FunctionType] = []
        self._globals: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        code = function.__code__
        loads, assigned = _loads(code)
        first = code.co_varnames[0] if code.co_argcount else None
        own = [load for load in loads if not load.is_global and load.name == first]
        self.has_cell = first is not None and first not in assigned
        self.has_cell &= all(load.attributes and load.attributes[0] not in _OF_TENSORS for load in own)
        self.attributes = sorted({load.attributes.pop(0) for load in own}) if self.has_cell else []
        self.parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self._prove(function, loads)
        self._spaces, self._names, self._values = [[entry[i] for entry in self._globals.values()] for i in range(3)]
        self._definitions = list(map(_definition, self._functions))

    def _prove(self, function: types.FunctionType, loads: list[_Load]) -> None:
        self._functions.append(function)
        code = function.__code__
        named = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
        others = code.co_varnames[named] if code.co_flags & inspect.CO_VARKEYWORDS else None
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        # A handler would hide a failure that may not come again.
        if code.co_freevars or getattr(code, "co_exceptiontable", None) or not _is_plain(defaults):
            raise ImpureError
        for load in loads:
            rest = self._resolve(function, load) if load.is_global else load.attributes
            if not _OF_TENSORS.issuperset(rest) or (load.name == others and not load.is_global):
                raise ImpureError

    def _look_up(self, space: dict[str, Any], name: str) -> Any:
        return self._globals.setdefault((id(space), name), (space, name, space.get(name)))[2]

    def _resolve(self, function: types.FunctionType, load: _Load) -> Iterator[str]:
        """Gives the attributes that are taken from a global's value, once past any modules."""
        space, name, rest = function.__globals__, load.name, iter(load.attributes)
        if self._look_up(space, name) is None and name not in space:
            space = vars(builtins)
        while isinstance(value := self._look_up(space, name), types.ModuleType):
            space, name = vars(value), next(rest, "")
        if name not in space:
            raise ImpureError
        if not _is_plain(value):
            value = getattr(value, "_fgc_original", value)
            if next(rest, None) is not None or not (_is_operator(value) or isinstance(value, types.FunctionType)):
                raise ImpureError
            if not _is_operator(value) and value not in self._functions:
                self._prove(value, _loads(value.__code__)[0])
        return rest

    def still_holds(self) -> bool:
        now = map(_entry, self._spaces, self._names)
        return (
            all(map(operator.is_, now, self._values)) and list(map(_definition, self._functions)) == self._definitions
        )

    def covers(self, kind: type) -> bool:
        """Whether the attributes of such a cell can be read with no effect."""
        if not self.attributes:
            return True
        own = itertools.takewhile(lambda base: base is not nn.Cell, kind.__mro__)
        members = {name: member for base in own for name, member in vars(base).items()}
        is_computed = any(hasattr(members.get(name), "__get__") for name in self.attributes)
        return (
            issubclass(kind, nn.Cell)
            and not is_computed
            and members.keys().isdisjoint(["__getattr__", "__getattribute__"])
        )


_entry: Any = dict.get
_definition = operator.attrgetter("__code__", "__defaults__", "__kwdefaults__")
