"""What happens when Python calls one of MindSpore's functions or tensor methods.

MindSpore resolves the overload, converts the arguments and calls the dispatch hook with each primitive. That takes
longer than most kernels, so the steps that a call gave are remembered, and the next call like it only repeats them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mindspore as ms

from . import autograd
from .internals import NativeTensor, amp_strategy, records_gradients, shallow_copy, tag_of
from .recorder import Recorder, placeholder
from .sites import current_site
from .steps import Step, UnrecordableError, tensors_in
from .trace import TAG, AliasError, Value, rebind

_MOST_EXPANSIONS = 1 << 15
_PLAIN = frozenset([int, str, type(None), type(...)])
_DOUBLE = ms.Tensor(0.0, ms.float64)


class Expansion(NamedTuple):
    """The steps of a call. They number its operands from 0, and then their own results."""

    steps: list[tuple[Step, list[int]]]
    templates: list[Any]  # By number. None for an operand.
    results: list[int]
    container: Any  # The type that holds the results, or None for one alone.
    is_itself: bool  # Whether it gives the very object of its first argument.
    only: Step | None  # Its step, if that takes just the operands and gives just the result.


class Calls:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._expansions: dict[Any, Expansion] = {}
        self.casts = False  # Whether MindSpore may be casting operands, for `to_float`.

    def look_for_casts(self) -> None:
        """MindSpore has no way to ask whether `to_float` is in force, but then it casts this operand."""
        seen: list[str] = []

        class Probe(ms.MsDispatchMode):  # type: ignore[misc]
            def __ms_dispatch__(self, function: Any, arguments: Sequence[Any], named: Any = None) -> Any:
                seen.append(function.name)
                return arguments[0]

        with self.recorder.aside(), autograd.switched_off(), Probe():
            NativeTensor.abs(_DOUBLE)
        self.casts = len(seen) > 1

    def _describe(self, items: Any, operands: list[Value], tensors: list[ms.Tensor]) -> tuple[Any, ...]:
        """All about some arguments that could decide their steps."""
        key: list[Any] = []
        for item in items:
            kind = type(item)
            if kind in _PLAIN:
                key.append(item)
            elif isinstance(item, NativeTensor):
                value = tag_of(item, TAG)
                if type(value) is not Value or value.trace is not self.recorder.trace:
                    scalar = self.recorder.scalar_of(item)
                    if scalar is not None:
                        key.append((item._dtype, repr(scalar)))
                        continue
                    value = self.recorder.value_of(item)
                key.append((Value, operands.index(value)) if value in operands else value.type)
                operands.append(value)
                tensors.append(item)
            elif kind is tuple or kind is list:
                key.append((kind, self._describe(item, operands, tensors)))
            elif kind is slice:
                key.append((kind, self._describe((item.start, item.stop, item.step), operands, tensors)))
            elif kind is float or kind is bool:
                key.append((kind, repr(item)))
            elif isinstance(item, ms.Type):
                key.append(item)
            else:
                raise UnrecordableError
        return tuple(key)

    def call(self, name: str, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        """`name` tells the function from all others. Its steps must follow from its arguments."""
        recorder = self.recorder
        if recorder.is_eager or recorder.differentiates or self.casts or records_gradients() or amp_strategy():
            return self.call_anew(name, function, arguments, named)
        operands: list[Value] = []
        tensors: list[ms.Tensor] = []
        try:
            key: Any = name, self._describe(arguments, operands, tensors)
            if named:
                key = key, tuple(named), self._describe(named.values(), operands, tensors)
        except (UnrecordableError, AliasError):
            key = None
        expansion = self._expansions.get(key)
        if expansion is None:
            return self._learn(key, name, function, arguments, named, operands, tensors)
        step = expansion.only
        if step is not None:
            return placeholder(recorder.trace.add(step, operands, current_site())[0], step.templates[0])
        return self._repeat(expansion, operands, tensors)

    def _repeat(self, expansion: Expansion, values: list[Value], tensors: Sequence[ms.Tensor]) -> Any:
        if expansion.is_itself:
            return tensors[0]
        for step, operands in expansion.steps:
            values += self.recorder.trace.add(step, [values[number] for number in operands], current_site())
        results = []
        for number in expansion.results:
            if number < len(tensors):
                results.append(shallow_copy(ms.Tensor, tensors[number]))
                values[number].adopt(results[-1])
            else:
                results.append(placeholder(values[number], expansion.templates[number]))
        return expansion.container(results) if expansion.container else results[0]

    def _learn(
        self,
        key: Any,
        name: str,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        named: dict[str, Any],
        operands: Sequence[Value],
        tensors: Sequence[ms.Tensor],
    ) -> Any:
        recorder, trace = self.recorder, self.recorder.trace
        before, first_step, first_value = (recorder.reads, recorder.writes), len(trace.steps), len(trace.values)
        result = self.call_anew(name, function, arguments, named)
        container = type(result) if type(result) in (tuple, list) else None
        results = result if container else [result]
        if key is None or recorder.trace is not trace or (recorder.reads, recorder.writes) != before:
            return result
        numbers = {value.index: number for number, value in reversed(list(enumerate(operands)))}
        numbers.update(zip(range(first_value, len(trace.values)), range(len(operands), 1 << 62)))
        with contextlib.suppress(KeyError):  # It has used a tensor that it was not given.
            steps = [(step, [numbers[i] for i in used]) for step, used in zip(trace.steps[first_step:], trace.operands[first_step:])]
            given = [numbers[self._index_of(item, operands)] for item in results]
            # MindSpore may have read the elements of a real tensor that no step takes.
            taken = {numbers[value.index] for value in operands if value.index >= 0}.union(given, *(used for _, used in steps))
            if len(set(given)) == len(given) and all(numbers[value.index] in taken for value in operands):
                templates = [*[None] * len(operands), *(template for step, _ in steps for template in step.templates)]
                is_plain = len(steps) == 1 and steps[0][1] == list(range(len(operands))) and given == [len(operands)]
                only = steps[0][0] if is_plain and not container and len(steps[0][0].results) == 1 else None
                if len(self._expansions) == _MOST_EXPANSIONS:
                    self._expansions.clear()
                is_itself = bool(tensors) and result is tensors[0]
                self._expansions[key] = Expansion(steps, templates, given, container, is_itself, only)
        return result

    def _index_of(self, result: Any, operands: Sequence[Any]) -> int | None:
        if not isinstance(result, ms.Tensor):
            return None
        if value := self.recorder.pending(result):
            return value.index
        same = (value for value in operands if value.index < 0 and value.is_of(result))
        return next((value.index for value in same), None)

    def call_anew(self, name: str, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        """If MindSpore turns out to read a placeholder, the trace is run and the call is made again."""
        recorder = self.recorder
        if recorder.is_eager:
            result = self._call_once(name, function, arguments, named)
            if recorder.trace.steps:
                self._adopt(result)
                recorder.flush()
            return result
        recorder.require_all_seen()
        tensors = list(tensors_in([*arguments, *named.values()]))
        real = [tensor for tensor in tensors if not recorder.pending(tensor)]
        if any(recorder.is_stale(tensor) and not recorder.trace.knows(tensor) for tensor in real):
            recorder.flush(f"`{name}` uses memory that is written through another tensor", current_site())
        stale = [recorder.value_of(tensor).index for tensor in real if recorder.is_stale(tensor)]
        trace, writes, count = recorder.trace, recorder.writes, len(recorder.trace.steps)
        try:
            result = self._call_once(name, function, arguments, named)
            taken = {index for operands in trace.operands[count:] for index in operands}
            if self._adopt(result) and (recorder.trace is not trace or taken.issuperset(stale) or self._passes(result, real)):
                return result
        except Exception:
            if not recorder.placeholders.were_used():
                raise
        if recorder.trace is not trace or recorder.writes != writes:
            recorder.require_all_seen()
            return result
        result = None
        trace.truncate(count)
        recorder.placeholders.forget_use()
        recorder.flush(f"`{name}` reads a tensor's value", current_site())
        for tensor in tensors:
            recorder.pending(tensor)
        result = self._call_once(name, function, arguments, named)
        self._adopt(result)
        return result

    def _passes(self, result: Any, tensors: Sequence[ms.Tensor]) -> bool:
        """Whether the result is one of the tensors, or says only something of their types."""
        if not isinstance(result, ms.Tensor):
            return not any(tensors_in(result)) and not isinstance(result, (bool, float))
        return not self.recorder.pending(result) and self.recorder.trace.knows(result)

    def _adopt(self, result: Any) -> bool:
        """Notes the placeholders among the results, and says whether they were all made in sight."""
        placeholders = self.recorder.placeholders
        for tensor in tensors_in(result):
            value = self.recorder.pending(tensor)
            if value is not None and tensor._shape == value.type.shape and NativeTensor.is_contiguous(tensor):
                value.adopt(tensor)
            elif value is not None or placeholders.hold(NativeTensor._data_ptr(tensor)):
                return False
        return not placeholders.were_used()

    def _call_once(self, name: str, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        recorder, writes = self.recorder, self.recorder.writes
        definition = recorder.server.operators.get(name)
        is_in_place = definition.updates if definition else name.endswith("_") and not name.endswith("__")
        target: Any = arguments[0] if is_in_place and arguments and isinstance(arguments[0], ms.Tensor) else None
        given = list(arguments)
        if target is not None and recorder.is_real_view(target):
            given[0] = recorder.copy_of(target)  # MindSpore would hand the hook a copy, or write to one itself.
        if records_gradients() or recorder.differentiates:
            given = [item if item is target else autograd.without_views(recorder, item) for item in given]
            named = {key: autograd.without_views(recorder, item) for key, item in named.items()}
        with autograd.taken_over(recorder) if records_gradients() else contextlib.nullcontext():
            result = function(*given, **named)
            if target is None or not isinstance(result, ms.Tensor):
                return result
            # On a CPU, MindSpore also gives the new value of `x.add_(y)` and leaves `x` as it was.
            if given[0] is not target or recorder.writes == writes:
                result = recorder.apply("InplaceCopy", (target, result))
            if recorder.differentiates and result._requires_grad and target.param_info is None:
                rebind(target, result)
            return target
