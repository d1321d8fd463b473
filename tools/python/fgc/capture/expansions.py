"""The steps that one call of a function or a method comes to."""

from __future__ import annotations

from typing import Any, NamedTuple

from .steps import Step


class Expansion(NamedTuple):
    """Its steps number the call's operands from 0, and then their own results. memo.c reads the first three fields."""

    only: Step | None  # Its step, if that takes just the operands and gives just the result.
    template: Any  # For the placeholder of that result.
    is_itself: bool  # Whether it gives the very object of its first argument.
    operands: int
    steps: list[tuple[Step, list[int]]]
    results: list[int]
    container: Any  # The type that holds the results, or None for one alone.

    @classmethod
    def of(
        cls, operands: int, steps: list[tuple[Step, list[int]]], results: list[int], container: Any, is_itself: bool
    ) -> Expansion:
        is_plain = len(steps) == 1 and steps[0][1] == list(range(operands)) and results == [operands] and not container
        only = steps[0][0] if is_plain and len(steps[0][0].results) == 1 else None
        return cls(only, only and only.templates[0], is_itself, operands, steps, results, container)
