"""Remembers a model's pure functions as a whole, such as a normalisation or a rotary embedding, as if each were one of
MindSpore's. Their Python then runs only when something that it depends on is new."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from mindspore import nn

from .purity import ImpureError, Proof
from .recorder import current
from .sites import LIBRARIES

_ABSENT = object()  # No call that is given this is remembered.
_MOST_PROOFS = 8  # Of a function whose globals keep changing.
_DEPTH = 2  # Of the calls from a `construct` among which pure functions are sought.


def _is_worth_trying(proof: Proof, cell: Any) -> bool:
    """A call of another layer is not pure."""
    return proof.covers(type(cell)) and not any(
        isinstance(getattr(cell, name, None), nn.Cell) for name in proof.attributes
    )


def _shortcut(function: types.FunctionType) -> Callable[..., Any]:
    """Raises ImpureError if the function is not pure."""
    proof: Any = Proof(function)
    proofs, covered = 1, dict[type, bool]()

    @functools.wraps(function)  # MindSpore's compiler follows `__wrapped__`.
    def patch(*arguments: Any, **named: Any) -> Any:
        nonlocal proof, proofs
        calls = current.calls
        if calls is None or proof is None or not arguments:
            return function(*arguments, **named)
        if not proof.still_holds():
            proof, proofs = None, proofs + 1
            covered.clear()
            with contextlib.suppress(ImpureError):
                proof = Proof(function) if proofs <= _MOST_PROOFS else None
            return function(*arguments, **named)
        inputs = arguments
        if proof.has_cell:
            cell = arguments[0]
            if type(cell) not in covered:
                covered[type(cell)] = _is_worth_trying(proof, cell)
            if not covered[type(cell)]:
                return function(*arguments, **named)
            inputs = (
                *map(getattr, itertools.repeat(cell), proof.attributes, itertools.repeat(_ABSENT)),
                *arguments[1:],
            )
        used = named and {name: item for name, item in named.items() if name in proof.parameters or not takes_others}
        return calls.call(proof, lambda: function(*arguments, **named), inputs, used)

    takes_others = bool(function.__code__.co_flags & inspect.CO_VARKEYWORDS)
    vars(patch)["_fgc_original"] = function
    return patch


def _is_users(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and not value.__code__.co_filename.startswith(LIBRARIES)


class Shortcuts:
    """For the layers of a cell, and the functions that they call."""

    def __init__(self, cell: Any) -> None:
        self._patches: dict[tuple[int, str], tuple[Any, str, Any, Any]] = {}
        kinds = {type(layer) for _, layer in cell.cells_and_names()} if isinstance(cell, nn.Cell) else ()
        for owner in {base for kind in kinds for base in kind.__mro__}:
            self._search(owner, "construct", _DEPTH)

    def _search(self, owner: Any, name: str, depth: int) -> None:
        function = vars(owner).get(name)
        if not _is_users(function) or (id(owner), name) in self._patches:
            return
        try:
            self._patches[id(owner), name] = owner, name, function, _shortcut(function)
        except ImpureError:
            function = inspect.unwrap(function)
            module = sys.modules.get(function.__module__) if _is_users(function) else None
            if depth and module and vars(module) is function.__globals__:
                for used in function.__code__.co_names:
                    self._search(module, used, depth - 1)

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        patches = [entry for entry in self._patches.values() if vars(entry[0]).get(entry[1]) is entry[2]]
        try:
            for owner, name, _, patch in patches:
                setattr(owner, name, patch)
            yield
        finally:
            for owner, name, function, patch in patches:
                if vars(owner).get(name) is patch:
                    setattr(owner, name, function)
