"""Captures one call as a whole graph. A file has no Python to go back to, so what would split the graph is refused, and
a flag or a count that Python reads from a tensor becomes a check in the graph."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

from .._native import Value
from ..command import Error
from . import sessions
from .calls import Calls
from .execution import Executor, Policy
from .externals import External, layout_of
from .internals import NativeTensor
from .memory import DIFFERENTIABLE, DTYPE_NAMES
from .mindir import Writer
from .primitives import Use
from .recorder import Recorder, error_at
from .sites import Site, current_site, place_of
from .steps import UnrecordableError
from .tags import made_by_fgc
from .text import scope_of, write_for_interpreter
from .trace import Segment, Trace

_ADVICE = (
    "write that with tensor operators, such as `where`; or run the model with `fgc.jit`, which can split its graph"
)


def _refusal(site: Site, reason: str) -> Error:
    return error_at(site, "E0102", f"the model cannot be captured as one graph, because {reason}", _ADVICE)


def _detached(external: External) -> External:
    """An export changes no weight."""
    if not external.is_written:
        return external
    tensor = made_by_fgc(external.memory().copy())
    twin = External(external.index, external.type, NativeTensor._data_ptr(tensor), None, tensor)
    twin.parameter, twin.is_written, twin.is_weight = external.parameter, True, True
    return twin


class _Recorder(Recorder):
    def __init__(self) -> None:
        super().__init__(Executor(Policy(floor=0, most=1 << 26, budget=1 << 26)))
        self.guards: list[tuple[int, str]] = []  # A value that must be true, and what that means.
        self.inputs: set[int] = set()  # Their addresses.
        # What earlier calls made of their inputs and left in Python, by address. While it is held, no other gets that.
        self.kept: dict[int, Value] = {}

    def flush(self, reason: str | None = None, site: Site | None = None) -> None:
        if reason and site:
            raise _refusal(site, reason)
        self.trace.externals = list(map(_detached, self.trace.externals))
        super().flush()

    def value_of(self, tensor: ms.Tensor) -> Value:
        self._address(tensor)
        return super().value_of(tensor)

    def _address(self, tensor: ms.Tensor) -> int | None:
        address = None if self.pending(tensor) or not tensor.size else NativeTensor._data_ptr(tensor)
        if address in self.kept:
            raise _refusal(current_site(), "it keeps a tensor in Python from one call to the next")
        return address

    def assign(self, target: ms.Tensor, source: ms.Tensor) -> None:
        """A file's weights stay where they are."""
        if target.param_info is None:
            super().assign(target, source)
        elif (target.shape, target.dtype) == (source.shape, source.dtype):
            self.apply("InplaceCopy", (target, source))
        else:
            raise _refusal(current_site(), "it gives a parameter another shape or dtype")

    def scalar_of(self, tensor: ms.Tensor) -> Any:
        return None if self._address(tensor) in self.inputs else super().scalar_of(tensor)

    def read(self, tensor: ms.Tensor, reason: str, may_write: bool = False) -> None:
        self.reads += 1
        if tensor.size and (self._address(tensor) is None or tensor.param_info is not None or self.is_stale(tensor)):
            raise _refusal(current_site(), reason)

    def leave_to_mindspore(self, use: Use, cause: UnrecordableError) -> Any:
        if use.name == "Generator":
            raise _refusal(use.site, "it draws from a generator of MindSpore's, and would draw the same on every call")
        return super().leave_to_mindspore(use, cause)

    def item(self, tensor: ms.Tensor) -> Any:
        self.reads += 1
        if self._address(tensor) is not None and tensor.param_info is None and not self.is_stale(tensor):
            return NativeTensor._item(tensor)
        if DTYPE_NAMES[tensor.dtype] in DIFFERENTIABLE or tensor.size != 1:
            raise _refusal(current_site(), "Python reads a tensor's value")
        self.require_all_seen()
        now = self.apply("Clone", (tensor,))
        externals = list(map(_detached, self.trace.externals))
        with self.aside():
            value = self.executor.run(
                self.trace.segment([self.value_of(now)])._replace(externals=externals), self.server
            )[0]
        file, line = place_of(current_site())
        holds = self.apply("Equal", (now, made_by_fgc(value)))
        self.guards.append(
            (self.value_of(holds).index, f"{file}:{line} read {value.item()} from a tensor when this was captured")
        )
        return value.item()

    def record(self, step: Any, tensors: Sequence[ms.Tensor], site: Site) -> Any:
        if len(step.templates) < len(step.results):
            raise _refusal(site, f"the shape that {step.form.primitive} gives depends on values")
        return super().record(step, tensors, site)


class _Call(NamedTuple):
    segment: Segment
    inputs: list[int]  # The indices of their externals.
    guards: list[tuple[int, str]]
    structure: Any  # Indices, in nested tuples.

    def fingerprint(self) -> Any:
        constants = [
            e.snapshot.tobytes() for e in self.segment.externals if e.snapshot is not None and e.parameter is None
        ]
        return write_for_interpreter(self.segment), constants, self.structure


def _structure(recorder: Recorder, result: Any, dropped: list[str]) -> Any:
    if isinstance(result, ms.Tensor):
        return recorder.value_of(result).index
    if isinstance(result, (dict, tuple, list)):
        items = [
            _structure(recorder, item, dropped) for item in (result.values() if isinstance(result, dict) else result)
        ]
        return tuple(item for item in items if item is not None)
    if isinstance(result, (bool, int, float)):
        return recorder.value_of(ms.Tensor(result)).index
    dropped += [] if result is None else [type(result).__name__]
    return None


def _from_inputs(trace: Trace, inputs: Sequence[int]) -> Iterator[Value]:
    """The live values that depend on the inputs."""
    tainted, count = set(inputs), 0
    for step, operands in zip(trace.steps, trace.operands):
        if not tainted.isdisjoint(operands):
            tainted.update(range(count, count + len(step.results)), (operands[at] for at in step.form.written))
        count += len(step.results)
    return (value for value in trace.live_values() if value.index in tainted)


def _record(recorder: _Recorder, net: Callable[..., Any], inputs: Sequence[Any], dropped: list[str]) -> _Call:
    recorder.guards = []
    with recorder.aside():
        copies = [made_by_fgc(x.asnumpy().copy()) if isinstance(x, ms.Tensor) else x for x in inputs]
    tensors = [x for x in copies if isinstance(x, ms.Tensor)]
    recorder.inputs = {layout_of(x)[1] for x in tensors}
    indices = [recorder.value_of(x).index for x in tensors]
    # The model is given placeholders, so nothing can read an input unseen.
    result = net(*(recorder.apply("Clone", (x,)) if isinstance(x, ms.Tensor) else x for x in copies))
    structure = _structure(recorder, result, dropped)
    del result
    trace, kept = recorder.trace, list(_from_inputs(recorder.trace, indices))
    call = _Call(trace.segment([]), indices, recorder.guards, structure)
    recorder.flush()
    recorder.kept |= {NativeTensor._data_ptr(value.real): value for value in kept if value.type.size}
    return call


def _write(call: _Call, input_names: Sequence[str]) -> Writer:
    writer, segment = Writer(), call.segment
    names = {index: writer.input(name, segment.externals[~index].type) for index, name in zip(call.inputs, input_names)}
    taken = set(input_names)
    for external in segment.externals:
        if external.index in names:
            continue
        elements = external.elements()
        if external.parameter is None and not external.is_written:
            names[external.index] = writer.constant(np.array(elements))
            continue
        name = external.parameter.name if external.parameter else "buffer"
        name = f"{name}#{~external.index}" if name in taken or not external.parameter else name
        taken.add(name)
        names[external.index] = writer.weight(name, elements)
        writer.parameters.update({name: external.parameter} if external.parameter else {})
    guards, count = dict(call.guards), 0
    for step, operands in zip(segment.steps, segment.operands):
        for name in writer.step(
            step, [names[index] for index in operands], scope_of(step, operands, segment.externals)
        ):
            if count in guards:
                writer.call("Assert", [name, writer.constant((f"{guards[count]}, and this call gives another value",))])
            names[count], count = name, count + 1

    def result(structure: Any) -> str:
        return (
            writer.call("MakeTuple", list(map(result, structure))) if isinstance(structure, tuple) else names[structure]
        )

    writer.finish(result(call.structure))
    return writer


def capture_whole(net: Callable[..., Any], inputs: Sequence[Any], input_names: Sequence[str]) -> Writer:
    """`input_names` are those of the tensors among the inputs."""
    recorder, dropped = _Recorder(), list[str]()
    calls = Calls(recorder)

    def record() -> _Call:
        call: _Call = sessions.capture(recorder.executor, lambda: _record(recorder, net, inputs, dropped), calls)
        return call

    # A first call may fill tables that later ones only read. After that, a file is right only if all calls are alike.
    before, call = record(), record()
    if call.fingerprint() != before.fingerprint():
        before, call = call, record()
    if call.fingerprint() != before.fingerprint():
        ours, theirs = before.segment, call.segment
        changed = (
            site
            for a, b, site in zip(ours.steps, theirs.steps, theirs.sites)
            if (a.key, a.numbers) != (b.key, b.numbers)
        )
        raise _refusal(
            next(changed, theirs.sites[0]), "it differs from call to call, by Python's state or random numbers"
        )
    if call.structure in (None, ()):
        raise _refusal(current_site(), "it returns no tensor")
    for kind in sorted(set(dropped)):
        logging.getLogger("fgc").warning("the model's result holds a %s, which the file leaves out", kind)
    return _write(call, input_names)
