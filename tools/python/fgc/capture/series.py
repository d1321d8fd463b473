"""Works out the steps of a call whose lengths keep growing, as they do in decoding, without asking again each time.

When a line's call has grown twice by the same amount, it is rehearsed far ahead. Extents are made of sums, products,
clamps and rounded quotients, which bend one way. So if two neighbours and the far call lie on a straight line, every
call between them does too. A window that fills up, or a stride, fails that test, and a nearer rehearsal is tried.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .expansions import Expansion
from .memory import Type
from .placeholders import Placeholders
from .sites import Site

_REACHES = (1024, 256, 64, 16, 4)
_MOST_SERIES = 8  # Of a form.
_MOST_RUNS = 1 << 12
_MOST_BYTES = 1 << 32  # Of a placeholder in a rehearsal, which takes addresses though not memory.

Ints = Sequence[int]


def _split(key: Sequence[Any]) -> tuple[Any, list[int]]:
    """A call's form, and its ints and extents."""
    form, numbers = list[Any](), list[int]()
    for word in key:
        if type(word) is int:
            form.append(int)
            numbers.append(word)
        elif type(word) is Type:
            form.append((word.dtype, len(word.shape)))
            numbers += word.shape
        else:
            form.append(word)
    return tuple(form), numbers


def with_numbers(words: Sequence[Any], numbers: Iterable[int]) -> list[Any]:
    """The words, with the next of these in place of each int and each extent."""
    given = iter(numbers)

    def resized(word: Any) -> Any:
        if type(word) is Type:
            return Type(word.dtype, tuple(itertools.islice(given, len(word.shape))))
        return next(given) if type(word) is int else word

    return list(map(resized, words))


def _flatten(expansion: Expansion) -> tuple[Any, list[int]]:
    """An expansion's form, and its ints and extents."""
    words = (word for step, *_ in expansion.steps for word in (*step.numbers, *step.results))
    form, numbers = _split(list(words))
    wiring = [(step.key, step.view is None, operands) for step, operands, _ in expansion.steps]
    return (form, wiring, expansion.results, expansion.container, expansion.is_itself), numbers


def _moved(start: Ints, slopes: Ints, distance: int) -> list[int]:
    return [number + slope * distance for number, slope in zip(start, slopes)]


def _difference(after: Ints, before: Ints) -> list[int]:
    return [a - b for a, b in zip(after, before)]


def _stay_ordinary(start: Ints, end: Ints) -> bool:
    """-1, 0 and 1 have meanings of their own, so no number may come to them on its way."""
    return all(a == b or min(a, b) > 1 or max(a, b) < -1 for a, b in zip(start, end))


class _Series(NamedTuple):
    start: Ints  # The numbers of the first call.
    direction: Ints
    leader: int  # The position of one that changes.
    length: int
    first: Expansion
    last: Expansion
    values: Ints  # The numbers of the first expansion.
    slopes: Ints

    def distance_of(self, numbers: Ints) -> int | None:
        distance = (numbers[self.leader] - self.start[self.leader]) // self.direction[self.leader]
        is_on_it = 0 <= distance <= self.length and _moved(self.start, self.direction, distance) == numbers
        return distance if is_on_it else None

    def at(self, distance: int, placeholders: Placeholders) -> Expansion:
        first, given, steps = self.first, iter(_moved(self.values, self.slopes, distance)), []
        for (step, operands, site), (far, *_) in zip(first.steps, self.last.steps):
            numbers, results = with_numbers(step.numbers, given), with_numbers(step.results, given)
            work = step.work + (far.work - step.work) * distance // self.length
            steps.append(
                (step.resized(numbers, results, list(map(placeholders.template, results)), work), operands, site)
            )
        return first._replace(steps=steps)


class _Run(NamedTuple):
    """The last new call of one form at one site."""

    numbers: Ints
    expansion: Expansion
    direction: Ints | None
    length: int  # How often in a row it has moved that way.


class Predictor:
    def __init__(self, placeholders: Placeholders) -> None:
        self._placeholders = placeholders
        self._series: dict[Any, list[_Series]] = {}
        self._runs: dict[Any, _Run] = {}

    def predict(self, key: Sequence[Any]) -> Expansion | None:
        form, numbers = _split(key)
        for series in self._series.get(form, ()):
            if (distance := series.distance_of(numbers)) is not None:
                return series.at(distance, self._placeholders)
        return None

    def observe(
        self, key: Sequence[Any], site: Site, expansion: Expansion, rehearse: Callable[[Ints], Expansion | None]
    ) -> None:
        """For a call that was not predicted. `rehearse` makes it with other numbers."""
        if len(self._runs) == _MOST_RUNS:
            self._runs, self._series = {}, {}
        form, numbers = _split(key)
        before = self._runs.get((form, site))
        direction = before and _difference(numbers, before.numbers)
        length = before.length + 1 if before and before.direction == direction else 1
        self._runs[form, site] = _Run(numbers, expansion, direction, length)
        # A call that is never straight is tried ever more rarely.
        if before and direction and any(direction) and length > 1 and length & (length - 1) == 0:
            series = _extend(before, numbers, expansion, rehearse)
            self._series[form] = [*([series] if series else []), *self._series.get(form, ())][:_MOST_SERIES]


def _extend(
    before: _Run, numbers: Ints, expansion: Expansion, rehearse: Callable[[Ints], Expansion | None]
) -> _Series | None:
    (earlier_form, earlier), (form, values) = _flatten(before.expansion), _flatten(expansion)
    if form != earlier_form:
        return None
    direction, slopes = _difference(numbers, before.numbers), _difference(values, earlier)
    leader = next(position for position, change in enumerate(direction) if change)
    size = max((kind.bytes for step, *_ in expansion.steps for kind in step.results), default=0)
    for length in _REACHES:
        end, expected = _moved(numbers, direction, length), _moved(values, slopes, length)
        if size * length < _MOST_BYTES and _stay_ordinary([*before.numbers, *earlier], [*end, *expected]):
            last = rehearse(end)
            if last is not None and _flatten(last) == (form, expected):
                return _Series(numbers, direction, leader, length, expansion, last, values, slopes)
    return None
