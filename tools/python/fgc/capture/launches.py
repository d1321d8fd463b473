"""Patches for the three ways in which MindSpore's Python launches a primitive."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np

from . import replacements
from .internals import NativeTensor, shallow_copy, wait
from .primitives import OldStyle
from .recorder import Recorder, current, lacks_kernel
from .steps import tensors_in, with_tensors
from .tags import rebind

Function = Callable[..., Any]


def _visible(recorder: Recorder, arguments: Sequence[Any]) -> Any:
    """The hook does not see a primitive whose tensors are all results of MindSpore's own, but it does see copies."""

    def copy(tensor: ms.Tensor) -> ms.Tensor:
        if recorder.pending(tensor) or tensor.param_info is not None:
            return tensor
        if not tensor._requires_grad:
            return shallow_copy(ms.Tensor, tensor)
        rebind(made := NativeTensor.from_numpy(np.empty(1)), tensor)
        return made

    return with_tensors(arguments, map(copy, tensors_in(arguments)))


def _launch(name: str, launch: Function, *arguments: Any) -> Any:
    """The hook sees a primitive only if it has a tensor, alone or in a tuple, that is not converted to a number."""
    recorder: Any = current.recorder
    given = _visible(recorder, arguments)
    if not any(True for _ in tensors_in(given)):
        return recorder.apply(name, given, launch)
    uses = recorder.uses
    try:
        result = launch(*given)
        if recorder.uses == uses:
            wait()  # Or the lack of a kernel would come to light at some later operator.
        return result
    except RuntimeError as failure:
        if recorder.uses != uses or not lacks_kernel(failure) or recorder.placeholders.were_used():
            raise
    return recorder.apply(name, [_as_numbers(item) for item in given], launch)


def _as_numbers(value: Any) -> Any:
    if isinstance(value, ms.Tensor):
        return value.tolist()
    return tuple(map(_as_numbers, value)) if isinstance(value, tuple) else value


def generated_primitive(original: Function) -> Function:
    """For a function that takes a primitive and a list of its arguments."""

    def launch(primitive: Any, *arguments: Any) -> Any:
        if replacement := replacements.PRIMITIVES.get(primitive.name):
            return replacement(*arguments)
        return _launch(primitive.name, lambda *given: original(primitive, list(given)), *arguments)

    def patch(primitive: Any, arguments: Sequence[Any]) -> Any:
        calls = current.calls
        if calls is None:
            return original(primitive, arguments)
        return calls.call(primitive.name, functools.partial(launch, primitive), arguments, {})

    return patch


def inner_primitive(name: str, original: Function) -> Function:
    def patch(self: Any, *arguments: Any, **named: Any) -> Any:
        calls = current.calls
        if calls is None:
            return original(self, *arguments, **named)
        given = inspect.signature(original).bind(self, *arguments, **named).args[1:] if named else arguments
        return calls.call(
            f"inner {name}", functools.partial(_launch, name, functools.partial(original, self)), given, {}
        )

    return patch


def any_primitive(original: Function) -> Function:
    """Its attributes may change at any time, so they count as arguments."""

    def patch(self: Any, primitive: Any, name: str, arguments: Sequence[Any]) -> Any:
        calls = current.calls
        if calls is None:
            return original(self, primitive, name, arguments)

        def launch(*given: Any, **attributes: Any) -> Any:
            return original(self, primitive, name, _visible(calls.recorder, given))

        return calls.call(name, launch, arguments, OldStyle(primitive).attributes())

    return patch
