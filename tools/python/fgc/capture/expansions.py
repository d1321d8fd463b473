"""The steps that one call of a function or a method comes to."""

from __future__ import annotations

from typing import Any, NamedTuple

from .sites import Site
from .steps import Step

MOST_RESULTS = 256  # Of all its steps, and the most operands of one. memo.c has room for no more.


class Expansion(NamedTuple):
    """Its steps number the call's operands from 0, and then their own results. memo.c knows the order of the fields."""

    steps: list[tuple[Step, list[int], Site | None]]  # The site is that of the call, if there is none.
    results: list[int]
    container: Any = None  # The type that holds the results, or None for one alone.
    is_itself: bool = False  # Whether it gives the very object of its first argument.
