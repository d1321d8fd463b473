"""Puts what fgc runs into MindSpore's record for gradients.

MindSpore's own backward pass launches most of its kernels past the dispatch hook, where they would read placeholders.
So each primitive gets a node of ours, whose backward pass records a `Pullback`. MindSpore still orders the nodes, adds
up the gradients, and calls the user's hooks and `bprop`s.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import mindspore as ms

from ..command import make_error
from ..internals import GradientFunction
from .internals import eager_executor, extension, records_gradients, shallow_copy
from .memory import DIFFERENTIABLE, DTYPE_NAMES
from .primitives import PULLBACK, Use
from .steps import Step, tensors_in, with_tensors
from .tags import adopt, restore_gradient_record

if TYPE_CHECKING:
    from .recorder import Recorder

_WITHOUT_GRADIENT = frozenset(["StopGradient", "Detach", "ZerosLike", "OnesLike", "ZerosLikeExt", "OnesLikeExt"])
# Other primitives that draw give a sample, which has no gradient.
_DRAWING_WITH_GRADIENT = ("Dropout", "Fractional", "RandomShuffle")


@contextlib.contextmanager
def _enabled(is_enabled: bool) -> Iterator[None]:
    before = eager_executor.enable_grad()
    eager_executor.set_enable_grad(is_enabled)
    try:
        yield
    finally:
        eager_executor.set_enable_grad(before)


def switched_off() -> contextlib.AbstractContextManager[None]:
    return _enabled(False) if records_gradients() else contextlib.nullcontext()


def run_with_own_node(recorder: Recorder, use: Use) -> Any:
    """The function that the hook is given lies below MindSpore's recording, so this starts from above it."""
    assert use.run
    with _enabled(True):
        if isinstance(use.run, extension.OpFunc):
            result = getattr(extension, f"{use.name}Prim_")()(list(use.arguments))
        else:
            result = use.run(*use.arguments)
    return without_views(recorder, result)  # A view would lose its node on the way out of the hook.


@contextlib.contextmanager
def taken_over(recorder: Recorder) -> Iterator[None]:
    """Keeps MindSpore from making nodes of its own, which would replace ours."""
    before, recorder.differentiates = recorder.differentiates, True
    try:
        with _enabled(False):
            yield
    finally:
        recorder.differentiates = before


def _is_float(tensor: Any) -> bool:
    return isinstance(tensor, ms.Tensor) and DTYPE_NAMES.get(tensor._dtype) in DIFFERENTIABLE


def is_needed(recorder: Recorder, use: Use, step: Step, tensors: Sequence[ms.Tensor]) -> bool:
    if use.name in _WITHOUT_GRADIENT or (not step.results and tensors[0].param_info is not None):
        return False
    if recorder.server.operators[use.name].draws and not any(word in use.name for word in _DRAWING_WITH_GRADIENT):
        return False
    return any(tensor._requires_grad and _is_float(tensor) for tensor in tensors)


def _refuse_view(recorder: Recorder, use: Use, target: ms.Tensor) -> None:
    """The other tensors in that memory would keep the gradients of what it held before."""
    value = recorder.pending(target)
    if value.base if value else recorder.is_real_view(target):
        message = f"{use.name} writes to a view while a gradient is being taken"
        raise make_error("E0102", message, "assign to the whole tensor, as in `x[i] = y`")


class _Node(GradientFunction):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, parts: list[Any], *sources: ms.Tensor) -> Any:
        context.set_materialize_grads(False)
        context.pull_back, results = parts
        parts.clear()  # MindSpore keeps the arguments, and the results would stay alive with them.
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: ms.Tensor | None) -> Any:
        return (None, *context.pull_back(gradients))


def _tie(recorder: Recorder, results: Sequence[Any], sources: Sequence[ms.Tensor], pull_back: Any) -> list[Any]:
    """Gives the results again. `pull_back` maps their gradients, of which any may be None, to the sources'."""
    positions = [position for position, result in enumerate(results) if _is_float(result)]
    count, resume = len(results), recorder.resume

    def backward(gradients: Sequence[Any]) -> Any:
        given = dict(zip(positions, gradients))
        with resume() as resumed, taken_over(resumed) if records_gradients() else contextlib.nullcontext():
            return pull_back(resumed, tuple(map(given.get, range(count))))

    if not positions:
        return list(results)
    with recorder.aside(), _enabled(True):
        outputs = _Node.apply([backward, [shallow_copy(ms.Tensor, results[at]) for at in positions]], *sources)
    tied = dict(zip(positions, outputs))
    for tensor in outputs:
        if value := recorder.pending(tensor):
            adopt(value, tensor)
    return [tied.get(position, result) for position, result in enumerate(results)]


def _dense(recorder: Recorder, view: ms.Tensor) -> Any:
    return _tie(recorder, [recorder.copy_of(view)], [view], lambda _, gradients: gradients)[0]


def without_views(recorder: Recorder, value: Any) -> Any:
    """MindSpore copies a real view before it calls the hook, and with its recording off the copy has no gradient."""
    tensors = list(tensors_in(value))
    dense = [
        _dense(recorder, tensor) if tensor._requires_grad and recorder.is_real_view(tensor) else tensor
        for tensor in tensors
    ]
    return value if all(map(operator.is_, tensors, dense)) else with_tensors(value, iter(dense))


def _saved(recorder: Recorder, tensor: ms.Tensor, use: Use) -> ms.Tensor:
    """A copy that no later write can change. It costs nothing unless the graph is split before the backward pass."""
    if tensor.param_info is not None or not (tensor._shape or tensor._requires_grad or recorder.pending(tensor)):
        return tensor
    before, recorder.differentiates = recorder.differentiates, False
    try:
        copy = recorder.apply("Clone", (tensor,), site=use.site)
    finally:
        recorder.differentiates = before
    restore_gradient_record(copy, tensor)  # For a gradient of the gradient.
    return copy


def record(recorder: Recorder, use: Use, step: Step, tensors: Sequence[ms.Tensor]) -> Any:
    if not step.results:
        _refuse_view(recorder, use, tensors[0])
    leaves = list(tensors_in(use.arguments))
    wanted = tuple(at for at, tensor in enumerate(leaves) if tensor._requires_grad and _is_float(tensor))
    arguments = with_tensors(use.arguments, iter([_saved(recorder, tensor, use) for tensor in leaves]))
    result = recorder.record(step, tensors, use.site)
    results = list(result) if step.is_tuple else [result]
    name, attributes, site = use.name, dict(use.attributes), use.site
    mask = results[1] if "Dropout" in name and "Ext" not in name else None

    def pull_back(resumed: Recorder, gradients: tuple[Any, ...]) -> Any:
        if mask is not None:
            return (resumed.apply("DropoutGrad", (gradients[0], mask, *arguments[1:2]), None, attributes, site),)
        if "Dropout" in name:  # It draws the same mask from the same seed and offset.
            again = resumed.apply(name, (gradients[0], *arguments[1:]), None, attributes, site)
            return again[:1] if step.is_tuple else (again,)
        return resumed.apply(PULLBACK, (name, wanted, gradients, *arguments), None, attributes, site)

    tied = _tie(recorder, results, [leaves[at] for at in wanted], pull_back)
    return tuple(tied) if step.is_tuple else tied[0]


def with_real_gradients(recorder: Recorder, result: Any) -> Any:
    """For the result of a primitive that MindSpore has run, whose backward pass must not be given placeholders."""

    def compute(resumed: Recorder, gradients: tuple[Any, ...]) -> Any:
        for gradient in tensors_in(gradients):
            resumed.read(gradient, "MindSpore computes a gradient")
        return gradients

    def guard(tensor: ms.Tensor) -> Any:
        return _tie(recorder, [tensor], [tensor], compute)[0] if tensor._requires_grad else tensor

    return with_tensors(result, map(guard, tensors_in(result)))
