"""The programs of one cell or function: which serves a call, and when one for dynamic shapes takes over."""

from __future__ import annotations

import secrets
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore.common.seed import _get_graph_seed

from .compiled import Compiled, Contents
from .graphs import Pattern, compile_graph
from .library import Runner
from .structures import Signature

_MOST_SIGNATURES = 256  # A function that updates one parameter has a signature for each.
_MOST_PROGRAMS = 8  # For one signature.


class Options(NamedTuple):
    threads: int = 0
    seed: int | None = None
    static_shapes: int = 2  # That get programs of their own: a full batch and the short last one.


def _fits(shapes: Sequence[Pattern], patterns: Sequence[Pattern]) -> bool:
    return shapes == patterns or _join([shapes, patterns]) == patterns


def _join(calls: Sequence[Sequence[Pattern]]) -> list[Pattern]:
    """Leaves open each extent that differs between the calls."""
    return [tuple(dims[0] if len(set(dims)) == 1 else None for dims in zip(*shapes)) for shapes in zip(*calls)]


class Programs:
    def __init__(self, callee: Any, options: Options) -> None:
        self.callee, self.options = callee, options
        self._programs: OrderedDict[Signature, list[Compiled]] = OrderedDict()
        self._static_only: set[Signature] = set()
        self._runner: Runner | None = None
        self._generator = np.zeros(2, np.uint64)  # A seed, and the count of draws so far.
        self._global_seed: int | None = -1

    def clear(self) -> None:
        self._programs.clear()
        self._static_only.clear()

    def find(self, signature: Signature, leaves: Sequence[Any], declared: Any = None) -> Compiled:
        """`declared` is a function that gives the patterns which the user has declared for the leaves, if any."""
        shapes: list[Pattern] = [getattr(leaf, "shape", ()) for leaf in leaves]
        programs = self._programs.get(signature, [])
        for program in programs:
            if _fits(shapes, program.patterns) and program.is_current():
                self._programs.move_to_end(signature)
                return program
        others = [program.patterns for program in programs if program.is_current()]
        hints = [patterns] if declared and (patterns := declared()) else []
        if not hints and len(others) >= self.options.static_shapes:
            hints = others
        program = self._compile(signature, leaves, shapes, _join([shapes, *hints]))
        self._programs[signature] = [*programs[1 - _MOST_PROGRAMS :], program]
        if len(self._programs) > _MOST_SIGNATURES:
            self._static_only.discard(self._programs.popitem(last=False)[0])
        return program

    def _compile(
        self, signature: Signature, leaves: Sequence[Any], shapes: list[Pattern], patterns: list[Pattern]
    ) -> Compiled:
        if patterns != shapes and signature not in self._static_only:
            try:
                return Compiled(compile_graph(self.callee, signature, leaves, patterns, explains=False), patterns)
            except Exception:  # Much code needs its extents to be constants. A fault of another kind comes again.
                self._static_only.add(signature)
        return Compiled(compile_graph(self.callee, signature, leaves, shapes, explains=True), shapes)

    def run(self, program: Compiled, leaves: Sequence[Any], stand_ins: Contents | None = None) -> list[Any]:
        if program.draws and ms.get_seed() != self._global_seed:
            self._seed()
        self._runner = runner = Runner.of_this_thread(self.options.threads)  # It lasts as long as someone holds it.
        return program(runner, leaves, self._generator, stand_ins)

    def _seed(self) -> None:
        """For the operators that have no seed of their own. Each function that asks MindSpore gets another stream."""
        self._global_seed = ms.get_seed()
        high, low = _get_graph_seed(None, "fgc")
        derived = secrets.randbits(64) if self._global_seed is None else high << 32 | low
        self._generator[0] = derived if self.options.seed is None else self.options.seed
