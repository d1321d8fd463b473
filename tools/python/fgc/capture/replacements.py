"""The methods and functions that refuse a CPU, or fail on one, before they call any primitive."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms

from .recorder import current


def _apply(name: str, *arguments: Any) -> Any:
    recorder: Any = current.recorder
    return recorder.apply(name, arguments)


def _repeat(x: ms.Tensor, *counts: Any, repeats: Any = None) -> Any:
    given = repeats if repeats is not None else counts[0] if isinstance(counts[0], (tuple, list)) else counts
    return _apply("Repeat", x, tuple(map(int, given)))


def _einsum(equation: str, *operands: Any) -> Any:
    return _apply("EinsumExt", equation, tuple(operands[0] if isinstance(operands[0], (tuple, list)) else operands))


METHODS: dict[str, Callable[..., Any]] = {"repeat": _repeat}
FUNCTIONS: dict[str, Callable[..., Any]] = {"einsum": _einsum}
