"""Calls a cell whose tables lie on parameter servers."""

from __future__ import annotations

import contextlib
import itertools
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mindspore import nn

from . import capturing
from .command import make_error
from .compiled import Compiled
from .explanations import Explanation
from .exporting import keeping_stops, sparse_tables
from .generator import Generator
from .graphs import Graph, Pattern, compile_graph
from .internals import eager_executor
from .library import Runner, dtype_of
from .optimizers import refusal
from .servers import Servers, Started, in_pythons_words
from .sharded import RemoteCode
from .steps import Step
from .structures import LEAF, Signature, flatten_call, rebuild

_MOST_PROGRAMS = 32
_STEPS_IN_A_CALL = 64  # As for `fgc train`. A cache fetches ahead only within one call.


@contextlib.contextmanager
def _interrupted_afterwards() -> Iterator[None]:
    """The servers would finish a step that Python had left. So Ctrl-C waits for its end, unless it comes twice."""
    earlier, caught = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: caught.append(signal.signal(signal.SIGINT, earlier)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
    if caught:
        signal.raise_signal(signal.SIGINT)


class _ServedCode(RemoteCode):
    def __init__(self, graph: bytes, servers: Servers, started: Started, step: Step | None, shards: list[int]) -> None:
        super().__init__(started.ranks, graph, shards, servers=started.number, step=step and step.description())
        self._servers, self._started = servers, started

    def _write_more(self) -> dict[str, Any]:
        return {"tables": self._servers.send_changed(self._started)}

    def _read_more(self, reply: Mapping[str, Any]) -> None:
        changes = [(which, *self._read(types)) for which, types in reply["rows"]]
        self._servers.take_changed(self._started, reply, changes)


class _Program(NamedTuple):
    signature: Signature
    compiled: Compiled
    code: _ServedCode


def _shapes(leaves: Sequence[Any]) -> list[Pattern]:
    return [getattr(leaf, "shape", ()) for leaf in leaves]


class ServedDispatcher:
    """Does the work of a `Dispatcher`. Neither capture nor MindSpore can stand in, since they know of no servers."""

    def __init__(self, cell: nn.Cell, servers: Servers, threads: int, seed: int | None) -> None:
        self.servers, self._threads, self._generator = servers, threads, Generator(seed)
        trains = any(isinstance(inner, nn.Optimizer) for _, inner in cell.cells_and_names())
        self._step = Step(cell) if trains else None
        self._cell, self._callee = cell, self._step.network if self._step else cell.construct
        self._started: Started | None = None
        self._programs: list[_Program] = []
        self._count = 0
        if self._step:
            servers.admit(self._step.optimizer)

    def _graph(self, signature: Signature, leaves: Sequence[Any], patterns: list[Pattern]) -> Graph:
        if self._step is None:
            return compile_graph(self._callee, signature, leaves, patterns, may_fail=False)
        self._step.optimizer.check_weights()
        with keeping_stops() as finish:
            graph = compile_graph(self._callee, signature, leaves, patterns, may_fail=False)
        mindir, custom = finish(graph.mindir, graph.weights)
        if custom:
            raise refusal(f"the custom bprop or gradient hook of `{custom[0]}`", "leave that out")
        if [kind for kind, _ in graph.result] != [LEAF]:
            raise refusal("a step whose network returns anything but its loss", "return one tensor")
        return graph._replace(mindir=mindir)

    def _compile(self, started: Started, signature: Signature, leaves: Sequence[Any]) -> _Program:
        step, shapes, workers = self._step, _shapes(leaves), started.ranks.size
        shards = [position for position, shape in enumerate(shapes) if shape and workers > 1]
        whole = [(leaves[i].shape[0] * workers, *shape[1:]) if i in shards else shape for i, shape in enumerate(shapes)]
        for weight in self._cell.get_parameters():
            if weight.has_init and vars(weight).get("_fgc_servers") is not self.servers:
                weight.init_data()
        with self.servers.compiling():
            graph, state = self._graph(signature, leaves, whole), step.state() if step else {}
            for name, held in {**self.servers.tables, **state}.items():
                if graph.weights.get(name, held) is not held:
                    message = f"the network's weight `{name}` has the name of a table or of an optimizer's state"
                    raise make_error("E0102", message, "rename it, or make a new Model for a network that has changed")
            code = _ServedCode(graph.mindir, self.servers, started, step, shards)
            self.servers.note_compiled(started, code.report, state)
            if step:
                step.optimizer.check_lookups(sparse_tables(graph.mindir), code.report["in_rows"])
        if any(list(tensor.shape) in code.report["written_constants"] for tensor in graph.assumptions.tensors):
            raise refusal("a cell that writes to a plain tensor of its own", "make that a Parameter")
        if step:
            started.optimizer = step.optimizer
        own = {name: held for name, held in {**graph.weights, **state}.items() if name in code.report["weights"]}
        return _Program(signature, Compiled(graph._replace(weights=own), shapes, code), code)

    def _find(self, signature: Signature, leaves: Sequence[Any]) -> _Program:
        started = self.servers.start(self._step.optimizer if self._step else None, self._threads)
        if started is not self._started:
            self._started, self._programs = started, []
        for program in self._programs:
            if (program.signature, program.compiled.patterns) == (
                signature,
                _shapes(leaves),
            ) and program.compiled.is_current():
                return program
        self._programs = [*self._programs[1 - _MOST_PROGRAMS :], self._compile(started, signature, leaves)]
        self._count += 1
        return self._programs[-1]

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if eager_executor.requires_grad():
            eager_executor.set_grad_flag(False)  # MindSpore would go on recording, and so every later call would fail.
            advice = "give fgc.jit an nn.TrainOneStepCell, or use fgc.Model"
            raise make_error("E0102", "MindSpore cannot differentiate through a call that uses servers", advice)
        eager_executor.sync()
        with self.servers.turns.take(), capturing.lifted(), in_pythons_words():
            yield

    def _run(self, program: _Program, inputs: Sequence[Any]) -> list[Any]:
        generator = self._generator.state(program.compiled.draws)
        return program.compiled(Runner.of_this_thread(self._threads), inputs, generator)

    def _train(self, step: Step, signature: Signature, batches: Sequence[Sequence[Any]]) -> Any:
        """The batches are the leaves of calls that are alike."""
        with self._turn():
            program = self._find(signature, batches[0])
            step.optimizer.check_weights()
            more = step.begin(len(batches))
            with _interrupted_afterwards(), self.servers.training(len(batches)):
                (results,) = self._run(program, [leaf for batch in batches for leaf in (*batch, *more)])
                dtype, rank = program.code.report["loss"]
                return step.end(results.asnumpy().tolist(), dtype_of(dtype), rank)

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        signature, leaves = flatten_call(arguments, named)
        if self._step:
            return self._train(self._step, signature, [leaves])
        with self._turn():
            program = self._find(signature, leaves)
            return rebuild(iter(program.compiled.result), iter(self._run(program, leaves)))

    def call_each(self, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[int, Sequence[Any], Any]]:
        """Runs several steps at once, so that the caches can fetch ahead. After each such call, it gives the count of
        its steps, and the last one's batch and result."""
        flattened = ((batch, *flatten_call(tuple(batch), {})) for batch in batches)
        for (signature, _), alike in itertools.groupby(flattened, lambda call: (call[1], _shapes(call[2]))):
            while calls := list(itertools.islice(alike, _STEPS_IN_A_CALL if self._step else 1)):
                last, all_leaves = calls[-1][0], [leaves for _, _, leaves in calls]
                result = self._train(self._step, signature, all_leaves) if self._step else self.call(tuple(last), {})
                yield len(calls), last, result

    def compile(self, *arguments: Any) -> None:
        with self._turn():
            self._find(*flatten_call(arguments, {}))

    def can_compile(self, *arguments: Any) -> bool:
        try:
            self.compile(*arguments)
        except Exception:
            return False
        return True

    def explain(self) -> Explanation:
        return Explanation(None, self._count, [])

    def refresh(self) -> None:
        with self.servers.turns.take():
            self._programs = []

    def write_back(self) -> None:
        with self.servers.turns.take():
            pass  # Python's copies are right after every call, so there is only the wait.
