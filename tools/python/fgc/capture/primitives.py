"""Turns a call of one of MindSpore's primitives into a step, whose types come from the compiler's shape rules."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import mindspore as ms

from ..command import Error
from .expansions import Expansion
from .internals import eager_executor
from .memory import Type
from .placeholders import Placeholders
from .series import Predictor, with_numbers
from .server import Definition, Server
from .sites import Site
from .steps import Arguments, Form, Number, Step, UnrecordableError, attributes_of, estimate_work, type_of
from .text import write_step

PULLBACK = "Pullback"
_PULLBACK_PARAMETERS = ("primitive", "wanted", "gradients")

# In eager mode these may share their first operand's memory, though in a graph they are copies. To list too many is
# safe, if MindSpore can run them.
_VIEWS = frozenset(
    str.split(
        "BroadcastTo Chunk Contiguous Detach Diagonal ExpandDims FlattenExt Narrow Reshape SelectExt Slice "
        "SliceExt Split SplitTensor SplitWithSize Squeeze StopGradient StridedSlice TExt Transpose "
        "TransposeExt Unstack"
    )
)
# These depend on more than their operands' values, or do more than give a result.
_MINDSPORES_OWN = frozenset(
    ["AsStrided", "Assert", "Generator", "Print", "AllGather", "AllReduce", "AlltoAll", "Broadcast", "ReduceScatter"]
)
# With dynamic lengths, the compiler cannot tell where these stop at an end. So the extents of the result follow their
# other numbers, and a program is told which of those stay the same.
_CLAMPING = frozenset(["SliceExt", "StridedSlice"])
_WORK_OF_A_DRAW = 32
_MOST_STEPS = 1 << 15


class Use(NamedTuple):
    name: str
    arguments: Sequence[Any]
    attributes: Mapping[str, Any]
    run: Callable[..., Any] | None
    site: Site


@dataclasses.dataclass
class OldStyle:
    """Runs a primitive that has attributes, and no generated C++ of its own."""

    primitive: ms.ops.Primitive

    def __call__(self, *arguments: Any) -> Any:
        return eager_executor.run_op_async(self.primitive, self.primitive.name, arguments)

    def attributes(self) -> dict[str, Any]:
        """A primitive that initialises its base twice, as LpNorm does, keeps some only in C++."""
        return {**self.primitive.get_attr_dict(), **self.primitive.attrs}


class Primitives:
    def __init__(self, server: Server, placeholders: Placeholders) -> None:
        self._server, self._placeholders = server, placeholders
        self._predictor = Predictor(placeholders)
        self._steps: dict[Any, Step | UnrecordableError] = {}

    def _definition(self, name: str) -> Definition:
        definition = self._server.operators.get(name)
        if definition is None or definition.carries or name in _MINDSPORES_OWN or name.endswith("Summary"):
            raise UnrecordableError("is not one that fgc captures")
        return definition

    def _parameters(self, name: str, arguments: Sequence[Any]) -> list[str]:
        """The name of each argument's parameter."""
        if name == PULLBACK:
            return [*_PULLBACK_PARAMETERS, *self._parameters(arguments[0], arguments[len(_PULLBACK_PARAMETERS) :])]
        names = self._definition(name).parameters
        return [*names, *names[-1:] * len(arguments)]

    def makes_view(self, use: Use) -> bool:
        definition = self._server.operators.get(use.name)
        return use.run is not None and definition is not None and (definition.views or use.name in _VIEWS)

    def step_of(self, use: Use, scalar_of: Callable[[ms.Tensor], Any]) -> tuple[Step, list[ms.Tensor]]:
        """Also gives its operands."""
        definition, parameters = self._definition(use.name), self._parameters(use.name, use.arguments)
        is_view = self.makes_view(use)
        is_training = dict(zip(parameters, use.arguments)).get("is_training", use.attributes.get("is_training", True))
        references = definition.references if is_training and not definition.views else ()
        taken, slots, written = Arguments(scalar_of), [], []
        for position, (argument, parameter) in enumerate(zip(use.arguments, parameters)):
            if isinstance(argument, ms.Tensor) and (position in references or (is_view and position == 0)):
                written += [len(taken.tensors)] if position in references else []
                slots.append(taken.add_operand(argument))
            else:
                slots.append(taken.add(argument, parameter))
        types = tuple(map(type_of, taken.tensors))
        ranks = tuple([(kind.dtype, len(kind.shape)) for kind in types])
        form = Form(use.name, tuple(slots), attributes_of(use.attributes), ranks, tuple(written))
        key = form, tuple(taken.numbers), types, is_view
        step = self._steps.get(key)
        if step is None:
            if len(self._steps) == _MOST_STEPS:
                self._steps.clear()
            try:
                step = self._new_step(form, taken.numbers, types, use, is_view)
            except UnrecordableError as refusal:
                step = refusal.with_traceback(None)
            self._steps[key] = step
        if isinstance(step, UnrecordableError):
            raise UnrecordableError(*step.args) from step.__cause__
        return step, taken.tensors

    def _new_step(
        self, form: Form, constants: Sequence[Number], types: Sequence[Type], use: Use, is_view: bool
    ) -> Step:
        key = (form, is_view, *constants, *types)
        if predicted := self._predictor.predict(key):
            return predicted.steps[0][0]

        def rehearse(numbers: Sequence[int]) -> Expansion | None:
            words = with_numbers(key[2:], numbers)
            with contextlib.suppress(UnrecordableError):
                far = self._infer(Step(form, words[: len(constants)]), use, words[len(constants) :], is_view)
                return Expansion([(far, [], None)], []) if len(far.templates) == len(far.results) else None
            return None

        step = self._infer(Step(form, constants), use, types, is_view)
        if form.written and len(step.templates) == len(step.results):  # Other steps are predicted with their calls.
            self._predictor.observe(key, use.site, Expansion([(step, [], None)], []), rehearse)
        return step

    def _infer(self, step: Step, use: Use, operands: Sequence[Type], is_view: bool) -> Step:
        try:
            result = self._server.infer(write_step(step, operands))
        except Error as error:
            raise UnrecordableError(f"is refused by fgc ({error.diagnostics[0]['message']})") from error
        definition = self._definition(use.name)
        step.is_tuple = isinstance(result, list)
        items = result if step.is_tuple else [result]
        if not all(isinstance(item, dict) for item in items):
            raise UnrecordableError("gives something other than tensors")
        results = tuple(Type(item["dtype"], tuple(item["shape"])) for item in items)
        step.results = () if definition.updates and step.form.written else results
        if all(None not in kind.shape for kind in step.results):
            step.templates = list(map(self._placeholders.template, step.results))
        if use.name in _CLAMPING and step.templates:
            step.numbers += step.results[0].shape
        if is_view and len(operands) == 1 and step.templates:
            step.view = use.run
        elif is_view:
            raise UnrecordableError("makes a view at a place that a tensor gives")
        computed = self._definition(use.arguments[0]) if use.name == PULLBACK else definition
        step.work = estimate_work(operands, results, computed.is_expensive) * (
            _WORK_OF_A_DRAW if definition.draws else 1
        )
        return step
