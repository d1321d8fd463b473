"""The programs of one cell or function: which serves a call, and when one for dynamic shapes takes over."""

from __future__ import annotations

import contextlib
import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Optional

import mindspore as ms

from .code import Code
from .command import Error, make_error
from .compiled import Compiled
from .exporting import named_layers
from .generator import Generator
from .graphs import Graph, Pattern, compile_graph
from .library import Runner
from .parallel import Sharding, current_sharding
from .precision import Precision
from .servers import Servers
from .sharded import Phases, ShardedCode
from .structures import Signature, copy_leaves
from .trials import Example, agrees
from .weights import Contents

# Gives the patterns that the user has declared for the leaves, if there are any.
Declared = Callable[[], Optional[list[Pattern]]]

_MOST_SIGNATURES = 256  # A function that updates one parameter has a signature for each.
_MOST_PROGRAMS = 16  # For one signature.


class Options(NamedTuple):
    threads: int = 0
    seed: int | None = None
    static_shapes: int = 2  # That get programs of their own: a full batch and the short last one.
    while_compiling: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
    precision: Precision = Precision()
    capture: bool | None = None  # None captures what cannot be exported.
    phases: Phases | None = None  # If it shares its weights with other programs, which must slice them alike.
    servers: Servers | None = None


class _Family:
    """The programs of one signature and one sharding, the oldest first."""

    def __init__(self) -> None:
        self.programs: list[Compiled] = []
        self.example: Example | None = None
        self.may_be_dynamic = True


def _join(calls: Sequence[Sequence[Pattern]]) -> list[Pattern]:
    """Makes dynamic each extent that differs between the calls."""
    return [tuple(dims[0] if len(set(dims)) == 1 else None for dims in zip(*shapes)) for shapes in zip(*calls)]


def _shapes(leaves: Sequence[Any]) -> list[Pattern]:
    return [getattr(leaf, "shape", ()) for leaf in leaves]


def _fits(shapes: Sequence[Pattern], patterns: Sequence[Pattern]) -> bool:
    return shapes == patterns or _join([shapes, patterns]) == patterns


class Programs:
    def __init__(self, callee: Any, options: Options) -> None:
        self.callee, self.options = callee, options
        self._families: OrderedDict[tuple[Signature, Sharding | None], _Family] = OrderedDict()
        self.count = 0  # Of the programs that it has compiled.
        self._refused: set[Signature] = set()
        self._is_calibrated = False
        self._runner: Runner | None = None
        self._generator = Generator(options.seed)

    def clear(self) -> None:
        self._families.clear()

    def existing(self, signature: Signature, leaves: Sequence[Any]) -> Compiled | None:
        key = signature, current_sharding()
        family, shapes = self._families.get(key), _shapes(leaves)
        if family is not None:
            self._families.move_to_end(key)
            for program in family.programs:
                if _fits(shapes, program.patterns) and program.is_current():
                    return program
        return None

    def find(
        self, signature: Signature, leaves: Sequence[Any], declared: Declared = lambda: None, may_fail: bool = False
    ) -> Compiled:
        """If it `may_fail`, a failure is neither printed nor explained."""
        if known := self.existing(signature, leaves):
            return known
        shapes, sharding = _shapes(leaves), current_sharding()
        family = self._families.setdefault((signature, sharding), _Family())
        if len(self._families) > _MOST_SIGNATURES:
            self._families.popitem(last=False)
        if sharding:
            made: Compiled | None = self._compile_sharded(family, signature, leaves, sharding, may_fail)
        else:
            made = self._compile_dynamic(family, signature, leaves, shapes, declared())
        if made is None:
            made = self._compile(signature, leaves, shapes, may_fail)
            family.example = Example(made, copy_leaves(leaves)) if made.keeps_to_itself else None
        family.programs = [*family.programs[1 - _MOST_PROGRAMS :], made]
        self.count += 1
        return made

    def can_compile(self, signature: Signature, leaves: Sequence[Any], declared: Declared) -> bool:
        if signature not in self._refused:
            try:
                self.find(signature, leaves, declared, may_fail=True)
            except Exception:
                self._refused.add(signature)
        return signature not in self._refused

    def _compile(
        self, signature: Signature, leaves: Sequence[Any], patterns: list[Pattern], may_fail: bool
    ) -> Compiled:
        return self._compile_with(lambda graph: self._build(graph, patterns), signature, leaves, patterns, may_fail)

    def _compile_sharded(
        self, family: _Family, signature: Signature, leaves: Sequence[Any], sharding: Sharding, may_fail: bool
    ) -> Compiled:
        """The strategies must fit the first call. They are cut down for other shapes, such as a last batch's."""
        if self.options.precision.lowest:
            raise make_error("E0007", "a model that is sharded keeps its own precision", "leave out `precision`")
        shapes, phases = _shapes(leaves), self.options.phases or Phases()
        is_lenient = bool(family.programs) and family.programs[0].patterns != shapes
        shards = [position for position, shape in enumerate(shapes) if shape and sharding.feeds_shards]
        whole = [
            (leaves[position].shape[0] * sharding.devices, *shape[1:]) if position in shards else shape
            for position, shape in enumerate(shapes)
        ]

        def build(graph: Graph) -> Compiled:
            code = ShardedCode(graph.mindir, sharding, shards, phases, self.options.threads, is_lenient)
            return Compiled(graph, shapes, code)

        return self._compile_with(build, signature, leaves, whole, may_fail)

    def _compile_with(
        self,
        build: Callable[[Graph], Compiled],
        signature: Signature,
        leaves: Sequence[Any],
        patterns: list[Pattern],
        may_fail: bool,
    ) -> Compiled:
        def graph_with(variables: Sequence[ms.Tensor]) -> Graph:
            # Only a lower precision asks for the layers' names, in its report and in `keep_wide`.
            owner = getattr(self.callee, "__self__", self.callee) if self.options.precision.lowest else None
            with self.options.while_compiling(), named_layers(owner):
                return compile_graph(self.callee, signature, leaves, patterns, may_fail=may_fail, variables=variables)

        graph = graph_with(())
        program = build(graph)
        # A plain tensor that a cell holds is a constant of the graph. If it may be written, it must be a weight.
        written = [tensor for tensor in graph.assumptions.tensors if list(tensor.shape) in program.written_constants]
        return build(graph_with(written)) if written else program

    def _build(self, graph: Graph, patterns: list[Pattern]) -> Compiled:
        """The samples must fit the first call. A later one of other shapes should not end a run."""
        precision = self.options.precision
        try:
            code = Code(graph.mindir, precision, graph.weights)
        except Error:
            if not self._is_calibrated:
                raise
            code = Code(graph.mindir, precision._replace(calibration=None))
            logging.getLogger("fgc").warning("the samples do not fit this call, so its error has not been measured")
        self._is_calibrated = precision.calibration is not None
        return Compiled(graph, patterns, code)

    def _compile_dynamic(
        self,
        family: _Family,
        signature: Signature,
        leaves: Sequence[Any],
        shapes: list[Pattern],
        declared: list[Pattern] | None,
    ) -> Compiled | None:
        others = [program.patterns for program in family.programs if program.is_current()]
        example = family.example if family.example and family.example.program.is_current() else None
        if declared and list(map(len, declared)) == list(map(len, shapes)):
            patterns, example = _join([shapes, declared]), None
        elif example and len(others) >= self.options.static_shapes:
            patterns = _join([shapes, example.program.patterns, *others])
        else:
            return None
        if patterns == shapes or not family.may_be_dynamic:
            return None
        # Much code needs its extents to be constants. An error of any other kind comes again with fixed shapes.
        with contextlib.suppress(Exception):
            program = self._compile(signature, leaves, patterns, may_fail=True)
            if example is None or agrees(program, example, self._this_threads_runner()):
                return program
        family.may_be_dynamic = False
        return None

    def _this_threads_runner(self) -> Runner:
        self._runner = Runner.of_this_thread(self.options.threads)  # It lasts as long as someone holds it.
        return self._runner

    def run(self, program: Compiled, leaves: Sequence[Any], stand_ins: Contents | None = None) -> list[Any]:
        return program(self._this_threads_runner(), leaves, self._generator.state(program.draws), stand_ins)
