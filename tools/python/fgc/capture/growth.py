"""Guesses which numbers of a new graph will change, when it appends to what an earlier graph gave.

That is how decoding uses its cache, and a right guess spares it a program that would serve one token only. A wrong one
costs the compile that there would have been anyway.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from .memory import Type
from .patterns import Numbers
from .trace import Segment


def _results(segment: Segment) -> list[Type]:
    return [kind for step in segment.steps for kind in step.results]


def _arguments(segment: Segment) -> Iterator[tuple[Any, ...]]:
    """Each number of each step, after what says which it is."""
    for step, site in zip(segment.steps, segment.sites):
        yield from ((site, step.key, position, number) for position, number in enumerate(step.numbers))


class Precedent:
    """A graph that has been compiled. A number that a later one shares with it is not a length that grows."""

    def __init__(self, segment: Segment) -> None:
        results = _results(segment)
        self._arguments, self._inputs = set(_arguments(segment)), {external.type for external in segment.externals}
        self._outputs = {results[index] for index in segment.outputs if index >= 0}

    def _appended(self, segment: Segment) -> Iterator[tuple[int, int, tuple[int, int]]]:
        """The index of each input that grows into an output, the axis, and the extent before and after."""
        outputs, ends = set(segment.outputs), itertools.accumulate(len(step.results) for step in segment.steps)
        for step, operands, end in zip(segment.steps, segment.operands, ends):
            if step.form.primitive == "Concat" and end - 1 in outputs and operands[0] < 0:
                kind = segment.externals[~operands[0]].type
                for axis, extents in enumerate(zip(kind.shape, step.results[0].shape)):
                    if kind in self._outputs and 1 < extents[0] < extents[1]:
                        yield operands[0], axis, extents

    def next_numbers(self, segment: Segment) -> Numbers | None:
        """What the segment's numbers would be if all that it appends to were longer by one."""
        appended = list(self._appended(segment))
        axes = {index: axis for index, axis, _ in appended}
        lengths = {extent for *_, extents in appended for extent in extents}
        numbers: list[Any] = []
        for external in segment.inputs():
            for axis, extent in enumerate(external.type.shape):
                is_new_length = extent in lengths and external.type not in self._inputs
                numbers.append(extent + (axis == axes[external.index] if external.index in axes else is_new_length))
        for argument in _arguments(segment):
            grows = argument[-1] in lengths and argument not in self._arguments
            numbers.append(argument[-1] + 1 if grows else argument[-1])
        return tuple(numbers) if appended else None
