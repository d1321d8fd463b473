"""Checks a program for dynamic shapes against a static one. MindSpore builds another graph for those, above all for a
gradient, and it is not always right. The user did not ask for that graph, so it is used only if they agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .compiled import Compiled
from .internals import numpy_type_of
from .library import Runner

_SAMPLES = 1 << 16  # Of each tensor.
# Adam turns a gradient that is only rounding noise, such as that of a bias before a norm, into a step of real size.
_ABSOLUTE_TOLERANCE = 1e-3
_RELATIVE_TOLERANCE = 1e-2


class Example(NamedTuple):
    """A program for fixed shapes, and a call that it has served."""

    program: Compiled
    leaves: list[Any]


def _sample(elements: NDArray[Any]) -> NDArray[np.float64]:
    return elements.reshape(-1)[:: elements.size // _SAMPLES | 1].astype(np.float64)


def _outcome(program: Compiled, runner: Runner, leaves: Sequence[Any]) -> list[tuple[Any, NDArray[np.float64]]]:
    """A label and a sample for each result and each written weight. The real weights are left alone."""
    written = program.copy_written()
    results = program(runner, leaves, np.zeros(2, np.uint64), written)
    arrays = [result.asnumpy() if isinstance(result, ms.Tensor) else np.array(result) for result in results]
    outcome: list[tuple[Any, NDArray[np.float64]]] = [(array.shape, _sample(array)) for array in arrays]
    for name in sorted(written):
        outcome.append((name, _sample(written[name].view(numpy_type_of(program.weights[name].dtype)))))
    return outcome


def agrees(program: Compiled, example: Example, runner: Runner) -> bool:
    expected, found = (_outcome(each, runner, example.leaves) for each in (example.program, program))
    return (
        program.result == example.program.result
        and [label for label, _ in found] == [label for label, _ in expected]
        and all(
            np.allclose(ours, theirs, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE, equal_nan=True)
            for (_, ours), (_, theirs) in zip(found, expected)
        )
    )
