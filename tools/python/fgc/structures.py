"""Compiled code takes and gives flat lists. These turn nested arguments and results into such lists, and back.

A structure is a tuple of tokens in prefix order. Each is a kind and a detail:

    LEAF      anything        a tensor, or a number that only the run knows
    CONSTANT  its value
    TUPLE     its length      followed by its items
    LIST      its length      followed by its items
    DICT      its keys        followed by its values
    OTHER     None            a result that is none of these
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, ops

LEAF, CONSTANT, TUPLE, LIST, DICT, OTHER = "leaf", "constant", "tuple", "list", "dict", "other"
Token = tuple[str, Any]
Signature = tuple[
    Token, ...
]  # All that there is to a call's arguments, but for the extents and contents of its leaves.

_NUMBERS = (bool, int, float)
_PLAIN_MODULES = ("builtins", "collections", "mindspore", "numpy")


class Constant:
    """An argument that is compiled in. Two are equal only if they would give the same graph."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key: Hashable = id(value)
        if isinstance(value, (*_NUMBERS, str, bytes, slice, range, np.generic)):
            self._key = type(value), repr(value)  # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
        elif isinstance(value, Tensor) and not isinstance(value, Parameter):
            self._key = value.dtype, value.shape, value.asnumpy().tobytes()
        elif hasattr(value, "__self__") and hasattr(value, "__func__"):  # A method is a new object each time.
            self._key = id(value.__self__), id(value.__func__)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key


def flatten_call(arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Signature, list[Any]]:
    tokens: list[Token] = []
    leaves: list[Any] = []
    _flatten(arguments, tokens, leaves)
    _flatten(named, tokens, leaves)
    return tuple(tokens), leaves


def _flatten(value: Any, tokens: list[Token], leaves: list[Any], is_mutable: bool = False) -> None:
    if isinstance(value, Tensor):
        if isinstance(value, Parameter) or getattr(value, "const_arg", False):
            tokens.append((CONSTANT, Constant(value)))
        else:
            tokens.append((LEAF, (value.dtype, value.ndim)))
            leaves.append(value)
        return
    if hasattr(value, "__ms_mutable__"):
        is_mutable = True
        if isinstance(value, _NUMBERS):  # Of a class of MindSpore's own, in which a bool is an int.
            value = getattr(value, "__ms_origin_object__", value)
    if isinstance(value, (tuple, list)):
        tokens.append((LIST if isinstance(value, list) else TUPLE, len(value)))
        for item in value:
            _flatten(item, tokens, leaves, is_mutable)
    elif isinstance(value, dict):
        tokens.append((DICT, tuple(value)))
        for item in value.values():
            _flatten(item, tokens, leaves, is_mutable)
    elif isinstance(value, np.ndarray):
        _flatten(Tensor(value), tokens, leaves)
    elif is_mutable and isinstance(value, _NUMBERS):
        tokens.append((LEAF, type(value)))
        leaves.append(value)
    else:
        tokens.append((CONSTANT, Constant(value)))


def object_in(value: Any) -> str | None:
    """The class of an argument that holds state, such as a cache. A graph would not see it change, nor change it."""
    kind = type(value)
    is_known = kind.__module__.partition(".")[0] in _PLAIN_MODULES or hasattr(value, "__ms_class__")
    if not is_known and hasattr(value, "__dict__") and not (callable(value) or isinstance(value, (enum.Enum, Tensor))):
        return kind.__name__
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (tuple, list)) else ()
    return next(filter(None, map(object_in, items)), None)


def copy_leaves(leaves: Sequence[Any]) -> list[Any]:
    """Copies the tensors for a later call, which must not see what is written to them meanwhile."""
    return [Tensor(leaf.asnumpy()) if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def rebuild(tokens: Iterator[Token], leaves: Iterator[Any]) -> Any:
    """A result."""
    kind, detail = next(tokens)
    if kind == LEAF:
        return next(leaves)
    if kind == CONSTANT:
        return detail
    if kind == DICT:
        return {key: rebuild(tokens, leaves) for key in detail}
    items = [rebuild(tokens, leaves) for _ in range(detail)]
    return items if kind == LIST else tuple(items)


def builder(tokens: Iterator[Token], positions: Iterator[int]) -> Callable[[Any], Any]:
    """A function for MindSpore to compile, which makes an argument from the tuple of all the leaves."""
    kind, detail = next(tokens)
    if kind == LEAF:
        return _leaf_builder(next(positions))
    if kind == CONSTANT:
        return _constant_builder(detail.value)
    if kind == DICT:
        return _dict_builder(detail, tuple(builder(tokens, positions) for _ in detail))
    return _sequence_builder(kind == LIST, tuple(builder(tokens, positions) for _ in range(detail)))


# MindSpore compiles the inner functions from here on, so they keep to its subset of Python.


def _leaf_builder(position: int) -> Callable[[Any], Any]:
    def leaf(leaves: Any) -> Any:
        return leaves[position]

    return leaf


def _constant_builder(value: Any) -> Callable[[Any], Any]:
    def constant(leaves: Any) -> Any:
        return value

    return constant


def _dict_builder(keys: tuple[Any, ...], parts: tuple[Any, ...]) -> Callable[[Any], Any]:
    def mapping(leaves: Any) -> Any:
        return {key: part(leaves) for key, part in zip(keys, parts)}

    return mapping


def _sequence_builder(is_list: bool, parts: tuple[Any, ...]) -> Callable[[Any], Any]:
    def sequence(leaves: Any) -> Any:
        items = [part(leaves) for part in parts]
        return items if is_list else tuple(items)

    return sequence


def split_result(value: Any) -> Any:
    """Its tokens, which are constants of the graph, and its leaves."""
    if isinstance(value, ms.Tensor):
        return ((LEAF, None),), (value,)
    if isinstance(value, dict):
        return _split_items(((DICT, tuple(value.keys())),), value.values())
    if isinstance(value, (tuple, list)):
        return _split_items(((LIST if isinstance(value, list) else TUPLE, len(value)),), value)
    if value is None or ops.isconstant(value):
        return ((CONSTANT, value),), ()
    if isinstance(value, (bool, int, float)):
        return ((LEAF, None),), (value,)
    return ((OTHER, None),), ()


def _split_items(tokens: Any, items: Any) -> Any:
    leaves: Any = ()
    for item in items:
        more_tokens, more_leaves = split_result(item)
        tokens, leaves = tokens + more_tokens, leaves + more_leaves
    return tokens, leaves
