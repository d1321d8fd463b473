"""A family of segments as compiled code, and that code with the parameters of each layer or model that it serves."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..code import Binding, Code
from ..generator import Generator
from ..library import Runner, bytes_of
from ..precision import Precision
from .externals import External
from .patterns import Numbers, Pattern
from .text import write_for_compiler
from .trace import Segment

_MOST_BINDINGS = 256  # Each layer has one, if the graph is split between layers.
_PRODUCTS = frozenset(["Dense", "MatMul", "MatMulExt"])
_FEWEST_NARROWED = 1 << 12


class InexactError(Exception):
    """A weight that a program keeps as bfloat16 has come to need float32. The program has not run."""


def _fits_bfloat16(memory: NDArray[Any]) -> bool:
    """Most weights that do not fit show it at once."""
    words = bytes_of(memory).view(np.uint32)
    return not any(np.bitwise_or.reduce(part) & 0xFFFF for part in (words[:64], words))


def narrowable(segment: Segment) -> frozenset[int]:
    """The positions of the products whose float32 weight loses nothing as bfloat16, as with most checkpoints of
    language models. They read it in half the time, and still multiply and add in float32."""

    @functools.cache
    def fits(index: int) -> bool:
        matrix = segment.externals[~index]
        is_plain = matrix.is_weight and not matrix.is_written and not matrix.strides and matrix.type.dtype == "f32"
        return is_plain and matrix.type.size >= _FEWEST_NARROWED and _fits_bfloat16(matrix.memory())

    return frozenset(
        position
        for position, (step, operands) in enumerate(zip(segment.steps, segment.operands))
        if step.form.primitive in _PRODUCTS and operands[1] < 0 and fits(operands[1])
    )


class Program:
    def __init__(self, segment: Segment, pattern: Pattern, precision: Precision, narrowed: frozenset[int]) -> None:
        self.pattern, self._narrowed = pattern, sorted({f"w{~segment.operands[at][1]}" for at in narrowed})
        self._code = Code(write_for_compiler(segment, pattern, narrowed).encode(), precision)
        self._bindings: OrderedDict[Any, _Bound] = OrderedDict()

    def __call__(self, runner: Runner, segment: Segment, numbers: Numbers, generator: Generator) -> list[NDArray[Any]]:
        weights = [external for external in segment.externals if external.is_weight]
        inputs = [*(external.elements() for external in segment.inputs()), *self.pattern.scalars_of(numbers)]
        key = tuple([id(weight.parameter) for weight in weights])
        bound = self._bindings.get(key) or self._bindings.setdefault(key, _Bound(self._code, weights, self._narrowed))
        self._bindings.move_to_end(key)
        if len(self._bindings) > _MOST_BINDINGS:
            self._bindings.popitem(last=False)
        return [result.copy() for result in bound.call(runner, weights, inputs, generator.state(self._code.draws))]


class _Bound:
    def __init__(self, code: Code, weights: Sequence[External], narrowed: Sequence[str]) -> None:
        def check(memory: Mapping[str, Any]) -> None:
            if not all(_fits_bfloat16(memory[name]) for name in narrowed):
                raise InexactError

        self._records = {f"w{~weight.index}": weight.parameter for weight in weights}
        self._binding = Binding(code, self._records, check)
        self._addresses: list[int] | None = None
        self._memory: dict[str, Any] = {}

    def call(
        self, runner: Runner, weights: Sequence[External], inputs: Sequence[NDArray[Any]], generator: NDArray[Any]
    ) -> list[NDArray[Any]]:
        # The memory is kept alive, so an address that is the same means memory that is the same.
        addresses = [weight.address for weight in weights]
        strided = [(weight.memory(), f"w{~weight.index}") for weight in weights if weight.strides]
        if addresses != self._addresses or strided:
            dense = (np.ascontiguousarray(weight.memory()) for weight in weights)
            self._memory = dict(zip(self._records, map(bytes_of, dense)))
            self._addresses = None if strided else addresses
        results = self._binding.call(runner, self._memory, inputs, generator)
        for view, name in strided:
            view[...] = self._memory[name].view(view.dtype).reshape(view.shape)
        return results
