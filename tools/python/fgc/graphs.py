"""Has MindSpore compile one call into a graph, which holds none of its weights' elements."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Optional

import mindspore as ms
from mindspore import nn, ops

from .assumptions import Assumptions, Observer
from .checking import graph_mode
from .command import fault
from .internals import cell_compiler, eager_executor, graph_executor
from .structures import OTHER, Token, builder, split_result
from .turns import Turns

# An extent of None may be anything. A number has the empty shape.
Pattern = tuple[Optional[int], ...]

_RESULTS = "return tensors, numbers and constants, alone or in tuples, lists and dicts"
_compiler = Turns()  # MindSpore compiles one graph at a time.


class Graph(NamedTuple):
    mindir: bytes
    weights: dict[str, ms.Tensor]
    result: tuple[Token, ...]
    assumptions: Assumptions


def flat_cell(callee: Any, arguments: Sequence[Token], structures: list[tuple[Token, ...]]) -> nn.Cell:
    """A new cell from the arguments' leaves to the result's. Compiling it adds the result's structure to the list."""
    tokens, positions = iter(arguments), itertools.count()
    positional, keywords = builder(tokens, positions), builder(tokens, positions)

    @ms.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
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
            # writes.
            kept = results + (ms.mutable(0),)  # noqa: RUF005
            return ops.depend(kept, result) if ops.isconstant(results) else kept

    return Wrapper()


def _example(leaf: Any, pattern: Pattern) -> Any:
    if not isinstance(leaf, ms.Tensor):
        return ms.mutable(leaf)
    return ms.Tensor(shape=pattern, dtype=leaf.dtype) if None in pattern else leaf


@contextlib.contextmanager
def _outside_any_gradient() -> Iterator[None]:
    was_recording = eager_executor.grad_flag()
    eager_executor.set_grad_flag(False)
    try:
        yield
    finally:
        eager_executor.set_grad_flag(was_recording)


def _compile(callee: Any, arguments: Sequence[Token], examples: Sequence[Any], syntax: str) -> Graph:
    """`mindspore.export` would copy every weight twice over, and refuse those that no cell owns."""
    structures: list[tuple[Token, ...]] = []
    cell, observer = flat_cell(callee, arguments, structures), Observer()
    settings = ms.JitConfig(jit_syntax_level=syntax).jit_config_dict
    with observer.watching(but=cell):
        phase, _ = cell_compiler.compile(cell, *examples, phase="export.mindir", jit_config_dict=settings)
    if (OTHER, None) in structures[-1]:
        raise fault("E0102", "the result holds an object that fgc cannot return", _RESULTS)
    weights = {**graph_executor.get_params(phase), **observer.buffers}
    mindir = graph_executor.get_func_graph_proto(phase, "mind_ir", False)
    assumptions = Assumptions(observer, [*weights.values()], has_gradient=b"Gradients/" in mindir)
    return Graph(mindir, weights, structures[-1], assumptions)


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
