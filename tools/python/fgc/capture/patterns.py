"""Which of a graph's numbers are compiled in, and which it takes at run time.

A graph's numbers are the extents of its inputs and the constants of its steps, in one list. Those that have changed
together share a symbol, so the compiler knows that a cache, a mask and a slice have one length.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .steps import Number

Numbers = tuple[Number, ...]


def _picker(positions: Sequence[int]) -> Callable[[Numbers], Any]:
    """It gives a tuple, whatever the count of positions."""
    return operator.itemgetter(*positions) if len(positions) > 1 else lambda items: tuple(items[i] for i in positions)


def _changes(history: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(history) if isinstance(history[0], str) else tuple(value - history[0] for value in history)


class Pattern:
    """The narrowest that fits all the examples, and the guess. The first `extents` numbers are those of inputs."""

    def __init__(self, examples: Sequence[Numbers], extents: int, guess: Numbers | None = None) -> None:
        self.examples = list(examples)
        first: Any = examples[0]
        fixed: list[int] = []
        groups: dict[Any, list[int]] = {}
        for position, history in enumerate(zip(*examples, guess or first)):
            is_fixed = history.count(history[0]) == len(history)
            (fixed if is_fixed else groups.setdefault(_changes(history), [])).append(position)
        # Each symbol is the position of the number that defines it. The shortest extent makes the best one.
        self.symbols = [min(group, key=lambda at: (at >= extents, first[at])) for group in groups.values()]
        self.scalars = [at for at in self.symbols if at >= extents]  # Those that no input gives by its shape.
        # By position, a symbol and what is added to it.
        self.variables = {
            position: (symbol, 0 if isinstance(first[symbol], str) else first[position] - first[symbol])
            for symbol, group in zip(self.symbols, groups.values())
            for position in group
        }
        self._pick_fixed = _picker(fixed)
        self._fixed = self._pick_fixed(first)
        alike: dict[tuple[int, int], list[int]] = {}
        for position, variable in self.variables.items():
            alike.setdefault(variable, []).append(position)
        self._alike = [(symbol, offset, _picker(group), len(group)) for (symbol, offset), group in alike.items()]

    def scalars_of(self, numbers: Numbers) -> list[NDArray[Any]]:
        return [np.array(numbers[at], "f4" if isinstance(numbers[at], str) else "i8") for at in self.scalars]

    def fits(self, numbers: Any) -> bool:
        return self._pick_fixed(numbers) == self._fixed and all(
            pick(numbers).count(numbers[symbol] + offset if offset else numbers[symbol]) == count
            for symbol, offset, pick, count in self._alike
        )

    def misfits(self, numbers: Any) -> list[int]:
        """The positions of the numbers that do not fit."""

        def expected(position: int) -> Any:
            symbol, offset = self.variables.get(position, (None, 0))
            if symbol is None:
                return self.examples[0][position]
            return numbers[symbol] + offset if offset else numbers[symbol]

        return [position for position, number in enumerate(numbers) if number != expected(position)]
