"""Runs segments: small ones on the interpreter, and the rest as compiled code that later segments use again."""

from __future__ import annotations

import itertools
import marshal
import operator
from collections import OrderedDict
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..command import Error
from ..generator import Generator
from ..library import Runner
from ..precision import Precision
from .growth import Precedent
from .interpretation import Interpreter
from .patterns import Numbers, Pattern
from .programs import InexactError, Program, narrowable
from .report import Journal
from .server import Server
from .sites import Site
from .trace import Segment

_AS_WRITTEN = Precision()
_MOST_FAMILIES = 512
_MOST_PROGRAMS = 16  # Of a family.
_UNSHARED = 2  # The last version of `marshal` whose bytes depend on values alone.
_STEP_WORK = 4096  # What it costs the interpreter to start on a step.

_key, _numbers, _work = map(operator.attrgetter, ("key", "numbers", "work"))


class Policy(NamedTuple):
    """A segment of more than `most` work is compiled. A smaller one is interpreted until its family has done `budget`
    work, in which work under `floor` does not count. Times play no part, so the results are the same on every run."""

    floor: int
    most: int
    budget: int


class _Family:
    """The segments that differ only in their numbers."""

    def __init__(self, segment: Segment) -> None:
        self.keys = list(zip(map(_key, segment.steps), segment.operands))
        self.start = segment.sites[0]
        self.programs: list[Program] = []
        self.interpreted = 0  # The work so far.
        self.is_outdated = False  # Whether a program of its has been dropped for its narrowed weights.
        self.interpreter = Interpreter()


def _describe_number(segment: Segment, position: int) -> tuple[str, Site]:
    """What a number is, and the line that first uses it."""
    for external in segment.inputs():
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
    def __init__(
        self, policy: Policy, threads: int = 0, seed: int | None = None, precision: Precision = _AS_WRITTEN
    ) -> None:
        self._policy, self._threads, self._precision = policy, threads, precision
        self._generator = Generator(seed)
        self._families: OrderedDict[Any, _Family] = OrderedDict()
        self._runner: Runner | None = None
        self._precedent: Precedent | None = None
        self._narrows = precision.lowest is None
        self.journal = Journal()

    def run(self, segment: Segment, server: Server, may_compile: bool = True) -> list[NDArray[Any]]:
        """Gives the outputs, as arrays that nothing else holds."""
        kinds = [
            (e.type.dtype, e.type.shape if e.is_weight else len(e.type.shape), e.is_written) for e in segment.externals
        ]
        extents = [extent for external in segment.inputs() for extent in external.type.shape]
        key = segment.signature, marshal.dumps(kinds, _UNSHARED), segment.outputs  # Bytes are hashed only once.
        numbers = (*extents, *itertools.chain.from_iterable(map(_numbers, segment.steps)))
        family = self._families.pop(key, None) or _Family(segment)
        self._families[key] = family
        if len(self._families) > _MOST_FAMILIES:
            self._families.popitem(last=False)
        program = next((program for program in family.programs if program.pattern.fits(numbers)), None)
        if program is None:
            if not may_compile or self._is_better_interpreted(family, segment):
                return family.interpreter.run(segment, numbers, len(extents), server, self._generator)
            program = self._compile(family, segment, numbers, len(extents))
            family.programs = [*family.programs[1 - _MOST_PROGRAMS :], program]
            self._precedent = Precedent(segment)
            self.journal.programs += 1
        self._runner = Runner.of_this_thread(self._threads)  # It lasts as long as someone holds it.
        try:
            return program(self._runner, segment, numbers, self._generator)
        except InexactError:
            self._narrows, family.is_outdated = False, True
            family.programs.remove(program)
        return self.run(segment, server)

    def _is_better_interpreted(self, family: _Family, segment: Segment) -> bool:
        if self._precision.lowest and any(len(e.type.shape) > 1 and e.is_weight for e in segment.externals):
            return False
        work = sum(map(_work, segment.steps)) + _STEP_WORK * len(segment.steps)
        if work < self._policy.floor:
            return True
        family.interpreted += work
        return work <= self._policy.most and family.interpreted <= self._policy.budget

    def _compile(self, family: _Family, segment: Segment, numbers: Numbers, extents: int) -> Program:
        if family.programs:
            nearest = min(
                (program.pattern for program in reversed(family.programs)), key=lambda p: len(p.misfits(numbers))
            )
            position, examples, guess = nearest.misfits(numbers)[0], [*nearest.examples, numbers], None
            what, site = _describe_number(segment, position)
            reason = f"{what} has changed from {nearest.examples[-1][position]} to {numbers[position]}"
        else:
            reason, site = self._why_new(family, segment)
            examples = [*(example for example in family.interpreter.examples[-1:] if example != numbers), numbers]
            guess = self._precedent.next_numbers(segment) if self._precedent and len(examples) == 1 else None
        narrowed = narrowable(segment) if self._narrows else frozenset()
        if len(examples) > 1 or guess:
            try:
                program = Program(segment, Pattern(examples, extents, guess), self._precision, narrowed)
            except Error as error:  # An error of any other kind comes again with fixed numbers.
                reason += "" if guess else f", and cannot be dynamic: {error.diagnostics[0]['message']}"
            else:
                self.journal.note("compile", reason + (", so it is now dynamic" if family.programs else ""), site)
                return program
        program = Program(segment, Pattern([numbers], extents), self._precision, narrowed)
        self.journal.note("compile", reason, site)
        return program

    def _why_new(self, family: _Family, segment: Segment) -> tuple[str, Site]:
        def shared(other: _Family) -> int:
            differs = (i for i, (ours, theirs) in enumerate(zip(family.keys, other.keys)) if ours != theirs)
            return next(differs, min(len(family.keys), len(other.keys)))

        if family.is_outdated:
            return "a weight has changed, and no longer fits bfloat16 exactly", family.start
        rivals = [other for other in self._families.values() if other.programs and other.start == family.start]
        if not rivals:
            return "the first graph that starts here", family.start
        count = max(map(shared, rivals))
        if count == len(segment.steps):
            return "the graph has other weights, results or length than the earlier ones", segment.sites[-1]
        return (
            f"from this {segment.steps[count].form.primitive} on, the graph differs from the earlier ones",
            segment.sites[count],
        )
