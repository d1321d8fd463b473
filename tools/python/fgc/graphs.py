"""Has MindSpore compile one call into a graph, which holds none of its weights' elements."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Optional

import mindspore as ms
from mindspore import nn
from mindspore.nn.cell import _cell_graph_executor, _pynative_executor

from .checking import graph_mode
from .command import fault
from .structures import OTHER, Token, builder, split_result
from .turns import Turns

# An extent of None may be anything. A number has the empty shape.
Pattern = tuple[Optional[int], ...]

_RESULTS = "return tensors, numbers and constants, alone or in tuples, lists and dicts"
_TABLES = ("_cells", "_params", "_buffers")  # In which a cell keeps its members.
_compiler = Turns()  # MindSpore compiles one graph at a time.
_mode, _requires_grad = operator.attrgetter("training"), operator.attrgetter("requires_grad")


class Assumptions:
    """What a graph took from the cells that it reaches: their modes, their members, and which weights train."""

    def __init__(self, cells: Sequence[nn.Cell], weights: Sequence[ms.Tensor]) -> None:
        self._cells = cells
        self._parameters = [weight for weight in weights if isinstance(weight, ms.Parameter)]
        self._views = [table.values() for cell in cells for name in _TABLES if (table := getattr(cell, name))]
        self._members = [*itertools.chain(*self._views)]  # While they live, no other object can have their ids.
        self._facts = self._look()

    def _look(self) -> list[Any]:
        return [
            *map(_mode, self._cells),
            *map(_requires_grad, self._parameters),
            *map(id, itertools.chain.from_iterable(self._views)),
        ]

    def hold(self) -> bool:
        return self._look() == self._facts


class Graph(NamedTuple):
    mindir: bytes
    weights: dict[str, ms.Tensor]
    result: tuple[Token, ...]
    assumptions: Assumptions


class _Observer:
    """Notes the cells that the compiler reads. A graph would take a buffer for a constant, and lose what is written to
    it, so the compiler is given a parameter that stands for it."""

    def __init__(self) -> None:
        self.cells: dict[int, nn.Cell] = {}
        self.buffers: dict[str, ms.Tensor] = {}
        self._stand_ins: dict[int, ms.Parameter] = {}

    def _stand_in(self, name: str, buffer: ms.Tensor) -> ms.Parameter:
        if id(buffer) not in self._stand_ins:
            unique = f"{name}#{len(self.buffers)}"
            self.buffers[unique] = buffer
            self._stand_ins[id(buffer)] = ms.Parameter(buffer, unique, requires_grad=False)
        return self._stand_ins[id(buffer)]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        read = nn.Cell.__getattribute__

        def observe(cell: nn.Cell, name: str) -> Any:
            members = read(cell, "__dict__")
            if name in ("construct", "training") or any(name in members.get(table, ()) for table in _TABLES):
                self.cells[id(cell)] = cell
            buffer = members.get("_buffers", {}).get(name)
            return read(cell, name) if buffer is None else self._stand_in(name, buffer)

        nn.Cell.__getattribute__ = observe
        try:
            yield
        finally:
            del nn.Cell.__getattribute__


def flat_cell(callee: Any, arguments: Sequence[Token], structures: list[tuple[Token, ...]]) -> nn.Cell:
    """A new cell from the arguments' leaves to the result's. Compiling it adds the result's structure to the list."""
    tokens, positions = iter(arguments), itertools.count()
    positional, keywords = builder(tokens, positions), builder(tokens, positions)

    @ms.constexpr(reuse_result=False)
    def record(structure: tuple[Token, ...]) -> None:
        structures.append(structure)

    class Wrapper(nn.Cell):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(auto_prefix=False)
            self.network = callee

        def construct(self, *leaves: Any) -> Any:
            result = self.network(*positional(leaves), **keywords(leaves))
            structure, results = split_result(result)
            record(structure)
            # MindSpore replaces a call or a graph whose result is a constant with that constant, and loses what it
            # writes. It keeps a call that is also a statement, and a graph with a result that is not constant.
            result  # noqa: B018
            return results + (ms.mutable(0),)  # noqa: RUF005

    return Wrapper()


def _example(leaf: Any, pattern: Pattern) -> Any:
    if not isinstance(leaf, ms.Tensor):
        return ms.mutable(leaf)
    return ms.Tensor(shape=pattern, dtype=leaf.dtype) if None in pattern else leaf


@contextlib.contextmanager
def _outside_any_gradient() -> Iterator[None]:
    was_recording = _pynative_executor.grad_flag()
    _pynative_executor.set_grad_flag(False)
    try:
        yield
    finally:
        _pynative_executor.set_grad_flag(was_recording)


def _compile(callee: Any, arguments: Sequence[Token], examples: Sequence[Any], syntax: str) -> Graph:
    """`mindspore.export` would copy every weight twice over, and refuse those that no cell owns."""
    structures: list[tuple[Token, ...]] = []
    cell, observer = flat_cell(callee, arguments, structures), _Observer()
    settings = ms.JitConfig(jit_syntax_level=syntax).jit_config_dict
    with observer.watching():
        phase, _ = _cell_graph_executor.compile(cell, *examples, phase="export.mindir", jit_config_dict=settings)
    if (OTHER, None) in structures[-1]:
        raise fault("E0102", "the result holds an object that fgc cannot return", _RESULTS)
    executor = _cell_graph_executor._graph_executor
    weights = {**executor.get_params(phase), **observer.buffers}
    cells = [reached for reached in observer.cells.values() if reached is not cell]
    mindir = executor.get_func_graph_proto(phase, "mind_ir", False)
    return Graph(mindir, weights, structures[-1], Assumptions(cells, [*weights.values()]))


def compile_graph(
    callee: Any, arguments: Sequence[Token], leaves: Sequence[Any], patterns: Sequence[Pattern], explains: bool
) -> Graph:
    """The arguments are a tuple and a dict. The graph takes their leaves, and gives its result's and a zero."""
    examples = list(map(_example, leaves, patterns))
    with _compiler.take(), _outside_any_gradient(), graph_mode(hasattr(callee, "construct"), explains):
        try:
            return _compile(callee, arguments, examples, "LAX")
        except RuntimeError as failure:
            if "Cannot export" not in str(failure):
                raise
        # Something was left for Python to run. The strict syntax either has a form for it, or says where it is.
        return _compile(callee, arguments, examples, "STRICT")
