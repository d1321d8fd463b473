"""Has MindSpore compile one call into a graph, which holds none of its weights' elements."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Optional

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from .assumptions import Assumptions, Observer
from .checking import dumps_aside, explaining
from .command import make_error
from .internals import cell_compiler, eager_executor, graph_executor, numpy_type_of
from .package import memory_file
from .parallel import as_one_device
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


class FlatCall(nn.Cell):  # type: ignore[misc]
    """Maps the flattened arguments to the flattened result. Compiling it adds the result's structure to the list."""

    def __init__(self, callee: Any, arguments: Sequence[Token], structures: list[tuple[Token, ...]]) -> None:
        super().__init__(auto_prefix=False)

        @ms.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
        def record(structure: tuple[Token, ...]) -> None:
            structures.append(structure)

        tokens, positions = iter(arguments), itertools.count()
        self.positional, self.keywords = builder(tokens, positions), builder(tokens, positions)
        self.network, self.record = callee, record

    def construct(self, *leaves: Any) -> Any:
        result = self.network(*self.positional(leaves), **self.keywords(leaves))
        structure, results = split_result(result)
        self.record(structure)
        # MindSpore replaces a call or a graph whose result is a constant with that constant, and loses what it writes.
        kept = results + (ms.mutable(0),)  # noqa: RUF005
        return ops.depend(kept, result) if ops.isconstant(results) else kept

    def release(self) -> None:
        """MindSpore never lets go of a cell that it has compiled, so this lets go of what the user owns."""
        cell_compiler.del_net_res(self, self.compile_cache)
        del self.network, self.positional, self.keywords


def _example(leaf: Any, pattern: Pattern) -> Any:
    if not isinstance(leaf, ms.Tensor):
        return ms.mutable(leaf)
    if None in pattern:
        return ms.Tensor(shape=pattern, dtype=leaf.dtype)
    # A rank's rows of a batch stand for the whole.
    whole: Any = pattern
    return leaf if leaf.shape == whole else ms.Tensor.from_numpy(np.zeros(whole, numpy_type_of(leaf.dtype)))


@contextlib.contextmanager
def _outside_any_gradient() -> Iterator[None]:
    was_recording = eager_executor.grad_flag()
    eager_executor.set_grad_flag(False)
    try:
        yield
    finally:
        eager_executor.set_grad_flag(was_recording)


@contextlib.contextmanager
def errors_held_back() -> Iterator[None]:
    """MindSpore's compiler prints a page of errors as it fails, which would puzzle a user if a retry then works."""
    sys.stderr.flush()
    with dumps_aside(), memory_file() as held, open(os.dup(2), "wb") as errors:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(errors.fileno(), 2)
        held.seek(0)
        errors.write(held.read())


def _compile(cell: FlatCall, structures: list[Any], examples: Sequence[Any], observer: Observer, syntax: str) -> Graph:
    """`mindspore.export` would copy every weight twice over, and refuse those that no cell owns."""
    settings = ms.JitConfig(jit_syntax_level=syntax).jit_config_dict
    with observer.watching(but=cell):
        phase, _ = cell_compiler.compile(cell, *examples, phase="export.mindir", jit_config_dict=settings)
    if (OTHER, None) in structures[-1]:
        raise make_error("E0102", "the result holds an object that fgc cannot return", _RESULTS)
    weights = {**graph_executor.get_params(phase), **observer.promoted}
    mindir = graph_executor.get_func_graph_proto(phase, "mind_ir", False)
    return Graph(mindir, weights, structures[-1], Assumptions(observer, weights))


def compile_graph(
    callee: Any,
    arguments: Sequence[Token],
    leaves: Sequence[Any],
    patterns: Sequence[Pattern],
    *,
    may_fail: bool,
    variables: Sequence[ms.Tensor] = (),
) -> Graph:
    """The arguments are a tuple and a dict. The graph takes their leaves, and gives its result's and a zero.

    `variables` are plain tensors that cells hold, which are to be weights and not constants.
    """

    def attempt(syntax: str) -> Graph:
        structures: list[tuple[Token, ...]] = []
        cell = FlatCall(callee, arguments, structures)
        try:
            return _compile(cell, structures, list(map(_example, leaves, patterns)), Observer(variables), syntax)
        finally:
            cell.release()

    failures = errors_held_back() if may_fail else explaining(hasattr(callee, "construct"))
    with _compiler.take(), as_one_device(), _outside_any_gradient(), failures:
        try:
            return attempt("LAX")
        except RuntimeError as failure:
            if "Cannot export" not in str(failure):
                raise
        # Something was left for Python to run. The strict syntax either has a form for it, or says where it is.
        return attempt("STRICT")
