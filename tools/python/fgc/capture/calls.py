"""What happens when Python calls one of MindSpore's functions or tensor methods.

MindSpore resolves the overload, converts the arguments and calls the dispatch hook with each primitive. That takes
longer than most kernels, so the steps that a call gave are remembered, and the next call like it only repeats them.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms

from .._native import Memo, Value
from . import autograd
from .expansions import MOST_RESULTS, Expansion
from .externals import External
from .internals import NativeTensor, amp_strategy, records_gradients, shallow_copy, tag, tag_of
from .memory import Type
from .purity import Proof
from .recorder import Recorder, placeholder
from .series import Predictor
from .sites import LIBRARIES, current_site
from .steps import Form, Step, UnrecordableError, tensors_in
from .tags import TAG, adopt, rebind
from .trace import AliasError

_MOST_EXPANSIONS = 1 << 15
_DOUBLE = ms.Tensor(0.0, ms.float64)
_STAND_IN = Step(Form("", (), (), (), ()), ())


class _Resizer:
    """Makes the arguments of a call that has other ints and extents. `values` are those of its tensors, by id."""

    def __init__(self, recorder: Recorder, values: dict[int, Value], numbers: Sequence[int]) -> None:
        self._recorder, self._values, self._numbers = recorder, values, iter(numbers)
        self.stand_ins: dict[Value, ms.Tensor] = {}

    def resize(self, item: Any) -> Any:
        if type(item) in (tuple, list):
            return type(item)(map(self.resize, item))
        if type(item) is slice:
            return slice(*self.resize((item.start, item.stop, item.step)))
        value = self._values.get(id(item))
        if value is None:
            return next(self._numbers) if type(item) is int else item
        if value not in self.stand_ins:
            kind = Type(value.type.dtype, tuple(next(self._numbers) for _ in value.type.shape))
            (made,) = self._recorder.trace.add(_STAND_IN.resized((), [kind], [], 0), [], current_site())
            self.stand_ins[value] = placeholder(made, self._recorder.placeholders.template(kind))
        return self.stand_ins[value]


class Calls(Memo):
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._expansions: dict[Any, Expansion] = {}
        self._predictor = Predictor(recorder.placeholders)
        self._unrepeatable = 0  # The count of calls that have not been remembered.
        self.first_own_value: int | None = None  # The index of the first that the call being learned has made.
        self.casts = False  # Whether MindSpore may be casting operands, for `to_float`.
        copy, obstacles = functools.partial(shallow_copy, ms.Tensor), (records_gradients, amp_strategy)
        make = NativeTensor.from_numpy
        self._bind(self._expansions, NativeTensor, ms.Type, make, copy, tag, tag_of, TAG, obstacles, LIBRARIES)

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

    def _describe_real(self, tensor: ms.Tensor) -> Any:
        """Its value, or the constant that it counts as, or None if no call with it can be repeated."""
        if spare := self.recorder.trace.take_spare(tensor):
            return spare
        try:
            scalar = None if tensor._shape else self.recorder.scalar_of(tensor)
            return self.recorder.value_of(tensor) if scalar is None else (tensor._dtype, repr(scalar))
        except (UnrecordableError, AliasError):
            return None

    def _predict(self, key: Any) -> Expansion | None:
        return self._remember(key, self._predictor.predict(key))

    def _call_first(
        self,
        key: Any,
        name: str | Proof,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        named: dict[str, Any],
        operands: Sequence[Value],
        tensors: Sequence[ms.Tensor],
    ) -> Any:
        unrepeatable = self._unrepeatable
        result, expansion = self._learn(name, function, arguments, named, operands, tensors)
        if isinstance(name, Proof):  # It is not predicted, since its Python may do anything with a length.
            operators = self.recorder.server.operators
            draws = expansion and any(operators[entry[0].form.primitive].draws for entry in expansion.steps)
            self._remember(key, None if draws or list in key or self._unrepeatable != unrepeatable else expansion)
            return result
        self._unrepeatable += expansion is None

        def rehearse(numbers: Sequence[int]) -> Expansion | None:
            with self.recorder.rehearsal(), contextlib.suppress(Exception):
                resizer = _Resizer(self.recorder, dict(zip(map(id, tensors), operands)), numbers)
                moved, values = resizer.resize((arguments, [*named.values()]))
                stand_ins = [resizer.stand_ins[value] for value in operands]
                made = [tag_of(tensor, TAG) for tensor in stand_ins]
                return self._learn(name, function, moved, dict(zip(named, values)), made, stand_ins)[1]
            return None

        if self._remember(key, expansion) and expansion and not self.recorder.is_rehearsing:
            self._predictor.observe(key, current_site(), expansion, rehearse)
        return result

    def _remember(self, key: Any, expansion: Expansion | None) -> Expansion | None:
        if expansion is not None:
            if len(self._expansions) == _MOST_EXPANSIONS:
                self._expansions.clear()
            self._expansions[key] = expansion
        return expansion

    def _learn(
        self,
        name: str | Proof,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        named: dict[str, Any],
        operands: Sequence[Value],
        tensors: Sequence[ms.Tensor],
    ) -> tuple[Any, Expansion | None]:
        """Makes a call. It has an expansion if it did nothing but add steps."""
        recorder, trace = self.recorder, self.recorder.trace
        before, first_step, first_value = (recorder.reads, recorder.writes), len(trace.steps), trace.value_count
        outer, self.first_own_value = self.first_own_value, first_value
        try:
            result = self._make(name, function, arguments, named)
        finally:
            self.first_own_value = outer
        if recorder.trace is not trace or (recorder.reads, recorder.writes) != before:
            return result, None
        container = type(result) if type(result) in (tuple, list) else None
        numbers: dict[int | None, int] = {value.index: number for number, value in reversed(list(enumerate(operands)))}
        numbers.update(zip(range(first_value, trace.value_count), range(len(operands), 1 << 62)))
        try:
            used = [[numbers[index] for index in indices] for indices in trace.operands[first_step:]]
            given = [numbers[self._index_of(item, operands)] for item in (result if container else [result])]
        except KeyError:  # It has used a tensor that it was not given.
            return result, None
        # MindSpore may have read the elements of a real tensor that no step takes.
        taken = {numbers[value.index] for value in operands if value.index >= 0}.union(given, *used)
        if len(set(given)) < len(given) or any(numbers[value.index] not in taken for value in operands):
            return result, None
        if max(trace.value_count - first_value, *map(len, used), 0) > MOST_RESULTS:
            return result, None
        sites: Any = trace.sites[first_step:] if isinstance(name, Proof) else [None] * len(used)
        steps, is_itself = list(zip(trace.steps[first_step:], used, sites)), bool(tensors) and result is tensors[0]
        return result, Expansion(steps, given, container, is_itself)

    def _index_of(self, result: Any, operands: Sequence[Value]) -> int | None:
        if not isinstance(result, ms.Tensor):
            return None
        if value := self.recorder.pending(result):
            return value.index
        same = (value for value in operands if isinstance(value, External) and value.is_of(result))
        return next((value.index for value in same), None)

    def _call_undescribed(
        self, name: str | Proof, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]
    ) -> Any:
        self._unrepeatable += 1
        return self._make(name, function, arguments, named)

    def _make(
        self, name: str | Proof, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]
    ) -> Any:
        """A pure function comes with its arguments bound. Those given here only describe the call."""
        return function() if isinstance(name, Proof) else self.call_anew(name, function, arguments, named)

    def call_anew(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]
    ) -> Any:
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
            if self._adopt(result) and (
                recorder.trace is not trace or taken.issuperset(stale) or self._passes(result, real)
            ):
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
                adopt(value, tensor)
            elif value is not None or placeholders.hold(NativeTensor._data_ptr(tensor)):
                return False
        return not placeholders.were_used()

    def _call_once(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], named: dict[str, Any]
    ) -> Any:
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
