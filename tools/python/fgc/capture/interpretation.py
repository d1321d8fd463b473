"""Runs a family of segments on the compiler's interpreter, which starts no C compiler."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..command import Error
from ..generator import Generator
from ..library import bytes_of
from .memory import NUMPY_DTYPES
from .patterns import Numbers, Pattern
from .server import Server
from .text import write_for_interpreter
from .trace import Segment

_EXAMPLES = 4  # After so many with other numbers, those become dynamic.
_MOST_PATTERNS = 4


class Interpreter:
    """The server keeps the graphs that it has analysed, so a dynamic one spares that for each new length."""

    def __init__(self) -> None:
        self.examples: list[Numbers] = []  # The last few that differed.
        self._dynamic: tuple[Pattern, str] | None = None
        self._patterns = 0

    def run(
        self, segment: Segment, numbers: Numbers, extents: int, server: Server, generator: Generator
    ) -> list[NDArray[Any]]:
        state = generator.state(any(server.operators[step.form.primitive].draws for step in segment.steps))
        inputs = [external.elements() for external in segment.inputs()]
        weights = [np.asarray(external.memory(), order="C") for external in segment.externals if external.is_weight]
        try:
            dynamic = self._dynamic_for(segment, numbers, extents)
            results = dynamic and server.interpret(
                dynamic[1], [*inputs, *dynamic[0].scalars_of(numbers), *weights, state]
            )
        except Error:  # If the segment is at fault, that comes again below, and at its own lines.
            results, self._dynamic, self._patterns = None, None, _MOST_PATTERNS
        if results is None:
            results = server.interpret(write_for_interpreter(segment), [*inputs, *weights, state])
        written = [external for external in segment.externals if external.is_written]
        count = len(segment.outputs)
        for external, contents in zip(written, results[count:]):
            dtype = NUMPY_DTYPES[external.type.dtype]
            external.memory()[...] = bytes_of(contents).view(dtype).reshape(external.type.shape)
        if len(results) > count + len(written):
            state[...] = results[-1]
        return results[:count]

    def _dynamic_for(self, segment: Segment, numbers: Numbers, extents: int) -> tuple[Pattern, str] | None:
        if self._dynamic and self._dynamic[0].fits(numbers):
            return self._dynamic
        self.examples = [*(example for example in self.examples if example != numbers), numbers][-_EXAMPLES:]
        if len(self.examples) < _EXAMPLES or self._patterns == _MOST_PATTERNS:
            return None
        self._patterns += 1
        pattern = Pattern([*(self._dynamic[0].examples if self._dynamic else ()), *self.examples], extents)
        if any(isinstance(numbers[at], str) for at in pattern.scalars):  # A dynamic float would be rounded.
            return None
        self._dynamic = pattern, write_for_interpreter(segment, pattern)
        return self._dynamic
