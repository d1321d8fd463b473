"""The state of the random operators of one jitted function."""

from __future__ import annotations

import secrets

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .internals import next_operator_seed


class Generator:
    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._state = np.zeros(2, np.uint64)  # A seed, and the count of draws so far.
        self._global_seed: int | None = -1

    def state(self, is_needed: bool) -> NDArray[np.uint64]:
        """For the operators that have no seed of their own. Each function that asks MindSpore gets another stream."""
        if is_needed and self._seed is not None:
            self._state[0] = self._seed
        elif is_needed and ms.get_seed() != self._global_seed:
            self._global_seed = ms.get_seed()
            high, low = next_operator_seed(None, "fgc")
            self._state[0] = secrets.randbits(64) if self._global_seed is None else high << 32 | low
        return self._state
