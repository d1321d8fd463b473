"""Runs segments: small ones on the interpreter, and the rest as compiled code that later segments use again."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..code import Binding, Code
from ..command import Error
from ..generator import Generator
from ..library import Runner, bytes_of
from ..precision import Precision
from .memory import NUMPY_DTYPES
from .patterns import Numbers, Pattern
from .report import Journal
from .server import Server
from .sites import Site
from .text import is_weight, write_for_compiler, write_for_interpreter
from .trace import External, Segment

_MOST_FAMILIES = 512
_MOST_PROGRAMS = 16  # Of a family.
_MOST_BINDINGS = 256  # Of a program. Each layer has one, if the graph is split between layers.
_STEP_WORK = 4096  # What it costs the interpreter to start on a step.

_key, _numbers, _work = map(operator.attrgetter, ("key", "numbers", "work"))


class Policy(NamedTuple):
    """A segment is interpreted until its family has done `budget` work, in which work under `floor` does not count.
    Times play no part, so a program's results are the same on every run."""

    floor: int
    budget: int


class _Program:
    def __init__(self, segment: Segment, pattern: Pattern, precision: Precision) -> None:
        self.pattern = pattern
        self._code = Code(write_for_compiler(segment, pattern).encode(), precision)
        self._bindings: OrderedDict[Any, _Weights] = OrderedDict()

    def __call__(
        self, runner: Runner, externals: Sequence[External], numbers: Numbers, generator: Generator
    ) -> list[NDArray[Any]]:
        weights, inputs = [], []
        for external in externals:
            if is_weight(external):
                weights.append(external)
            else:
                inputs.append(external.memory() if external.snapshot is None else external.snapshot)
        extents = sum(array.ndim for array in inputs)
        symbols = [numbers[at] for at in self.pattern.symbols if at >= extents]
        inputs += [np.array(number, "f4" if isinstance(number, str) else "i8") for number in symbols]
        key = tuple([id(weight.parameter) for weight in weights])
        bound = self._bindings.get(key) or self._bindings.setdefault(key, _Weights(self._code, weights))
        self._bindings.move_to_end(key)
        if len(self._bindings) > _MOST_BINDINGS:
            self._bindings.popitem(last=False)
        results = bound.call(runner, weights, inputs, generator.state(self._code.draws))
        return [result.copy() for result in results]


class _Weights:
    """A program, with the parameters of one layer or model."""

    def __init__(self, code: Code, weights: Sequence[External]) -> None:
        self._records = {f"w{~weight.index}": weight.parameter for weight in weights}
        self._binding = Binding(code, self._records)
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


class _Family:
    """The segments that differ only in their numbers."""

    def __init__(self, segment: Segment) -> None:
        self.keys = list(zip(map(_key, segment.steps), segment.operands))
        self.start = segment.sites[0]
        self.programs: list[_Program] = []
        self.interpreted = 0  # The work so far.
        self.example: Numbers | None = None  # The last that was interpreted.


def _describe_number(segment: Segment, position: int) -> tuple[str, Site]:
    """What a number is, and the line that first uses it."""
    for external in itertools.filterfalse(is_weight, segment.externals):
        if position < len(external.type.shape):
            uses = (site for site, operands in zip(segment.sites, segment.operands) if external.index in operands)
            return f"axis {position} of an input", next(uses, segment.sites[0])
        position -= len(external.type.shape)
    for step, site in zip(segment.steps, segment.sites):
        if position < len(step.numbers):
            return f"an argument of {step.form.primitive}", site
        position -= len(step.numbers)
    raise IndexError(position)


class Executor:
    def __init__(self, policy: Policy, threads: int = 0, seed: int | None = None, precision: Precision = Precision()) -> None:
        self._policy, self._threads, self._precision = policy, threads, precision
        self._generator = Generator(seed)
        self._families: OrderedDict[Any, _Family] = OrderedDict()
        self._runner: Runner | None = None
        self.journal = Journal()

    def run(self, segment: Segment, server: Server) -> list[NDArray[Any]]:
        """Gives the outputs, as arrays that nothing else holds."""
        kinds, extents = [], []
        for external in segment.externals:
            if is_weight(external):
                kinds.append((external.type, external.is_written))
            else:
                kinds.append((external.type.dtype, len(external.type.shape)))
                extents += external.type.shape
        key = tuple(map(_key, segment.steps)), tuple(segment.operands), tuple(kinds), segment.outputs
        numbers = (*extents, *itertools.chain.from_iterable(map(_numbers, segment.steps)))
        family = self._families.pop(key, None) or _Family(segment)
        self._families[key] = family
        if len(self._families) > _MOST_FAMILIES:
            self._families.popitem(last=False)
        program = next((program for program in family.programs if program.pattern.fits(numbers)), None)
        if program is None:
            if self._is_better_interpreted(family, segment):
                family.example = numbers
                return self.interpret(segment, server)
            program = self._compile(family, segment, numbers, len(extents))
            family.programs = [*family.programs[1 - _MOST_PROGRAMS :], program]
            self.journal.programs += 1
        self._runner = Runner.of_this_thread(self._threads)  # It lasts as long as someone holds it.
        return program(self._runner, segment.externals, numbers, self._generator)

    def _is_better_interpreted(self, family: _Family, segment: Segment) -> bool:
        if self._precision.lowest and any(len(e.type.shape) > 1 and is_weight(e) for e in segment.externals):
            return False
        work = sum(map(_work, segment.steps)) + _STEP_WORK * len(segment.steps)
        if work < self._policy.floor:
            return True
        family.interpreted += work
        return family.interpreted <= self._policy.budget

    def interpret(self, segment: Segment, server: Server) -> list[NDArray[Any]]:
        arrays = [np.ascontiguousarray(e.memory()) if e.snapshot is None else e.snapshot for e in segment.externals]
        draws = any(server.operators[step.form.primitive].draws for step in segment.steps)
        generator = self._generator.state(draws)
        results = server.interpret(write_for_interpreter(segment), [*arrays, generator])
        written = [external for external in segment.externals if external.is_written]
        count = len(segment.outputs)
        for external, contents in zip(written, results[count:]):
            dtype = NUMPY_DTYPES[external.type.dtype]
            external.memory()[...] = bytes_of(contents).view(dtype).reshape(external.type.shape)
        if len(results) > count + len(written):
            generator[...] = results[-1]
        return results[:count]

    def _compile(self, family: _Family, segment: Segment, numbers: Numbers, extents: int) -> _Program:
        fixed = Pattern([numbers], extents)
        patterns = [program.pattern for program in family.programs]
        if not patterns:
            reason, site = self._why_new(family, segment)
            patterns = [Pattern([family.example], extents)] if family.example not in (None, numbers) else []
        if patterns:
            nearest = min(reversed(patterns), key=lambda pattern: len(pattern.misfits(numbers)))
            if family.programs:
                position = nearest.misfits(numbers)[0]
                what, site = _describe_number(segment, position)
                reason = f"{what} has changed from {nearest.examples[-1][position]} to {numbers[position]}"
            try:
                program = _Program(segment, Pattern([*nearest.examples, numbers], extents), self._precision)
            except Error as error:  # An error of any other kind comes again with fixed numbers.
                reason += f", and cannot be dynamic: {error.diagnostics[0]['message']}"
            else:
                self.journal.note("compile", reason + (", so it is now dynamic" if family.programs else ""), site)
                return program
        program = _Program(segment, fixed, self._precision)
        self.journal.note("compile", reason, site)
        return program

    def _why_new(self, family: _Family, segment: Segment) -> tuple[str, Site]:
        def shared(other: _Family) -> int:
            differs = (i for i, (ours, theirs) in enumerate(zip(family.keys, other.keys)) if ours != theirs)
            return next(differs, min(len(family.keys), len(other.keys)))

        rivals = [other for other in self._families.values() if other.programs and other.start == family.start]
        if not rivals:
            return "the first graph that starts here", family.start
        count = max(map(shared, rivals))
        if count == len(segment.steps):
            return "the graph has other weights, results or length than the earlier ones", segment.sites[-1]
        return f"from this {segment.steps[count].form.primitive} on, the graph differs from the earlier ones", segment.sites[count]
