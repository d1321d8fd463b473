"""Starts and ends recording on a thread."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms

from .._native import Value
from ..internals import current_mode
from ..turns import Turns
from . import interception
from .calls import Calls
from .execution import Executor, Policy
from .internals import NativeTensor, modes, tag_of
from .placeholders import without_elements
from .recorder import Recorder, current
from .tags import TAG, fill
from .trace import Trace

# A compile takes about as long as the interpreter does for 50 million units of work.
_EAGER = Policy(floor=1 << 21, most=1 << 25, budget=1 << 25)


class _Thread(threading.local):
    process = 0
    calls: Calls
    eager_executor: Executor


_thread = _Thread()


def _this_threads_calls() -> Calls:
    if _thread.process != os.getpid():
        if _thread.process:
            _thread.calls.recorder.server.abandon()
        # The operators that MindSpore lacks all take a generator of its own, so fgc's seed must add nothing.
        _thread.eager_executor = Executor(_EAGER, seed=0)
        _thread.calls = Calls(Recorder(_thread.eager_executor))
        _thread.process = os.getpid()
    return _thread.calls


def is_capturing() -> bool:
    return current.recorder is not None and not current.recorder.is_eager


def is_eager() -> bool:
    return current.recorder is not None and current.recorder.is_eager


class _Python:
    """Makes MindSpore run the Python of cells and of `ms.jit` functions, while any thread captures."""

    def __init__(self) -> None:
        self._turns, self.users = Turns(), 0
        self._setting: str | None = None
        self._mode = ms.PYNATIVE_MODE

    def __enter__(self) -> None:
        with self._turns.take():
            self.users += 1
            if self.users == 1:
                self._setting, self._mode = os.environ.get("MS_JIT"), current_mode()
                os.environ["MS_JIT"] = "0"
                if self._mode != ms.PYNATIVE_MODE:
                    ms.set_context(mode=ms.PYNATIVE_MODE)

    def __exit__(self, *failure: object) -> None:
        with self._turns.take():
            self.users -= 1
            if self.users == 0:
                del os.environ["MS_JIT"]
                os.environ.update({} if self._setting is None else {"MS_JIT": self._setting})
                if self._mode != ms.PYNATIVE_MODE:
                    ms.set_context(mode=self._mode)


python_only = _Python()


@contextlib.contextmanager
def _hooked(calls: Calls) -> Iterator[None]:
    if current.calls is calls:
        yield
        return
    depth, before = modes.depth(), current.calls
    with interception.counted(1):
        modes.push(calls.recorder)
        current.use(calls)
        try:
            yield
        finally:
            current.use(before)
            while modes.depth() > depth:  # MindSpore pushes a mode again when an operator fails.
                modes.pop()


def _fill_strays(recorder: Recorder, result: Any) -> None:
    """Fills the copies of placeholders that MindSpore has made out of sight, as for a gradient or `Tensor(x)`."""

    def visit(item: Any) -> None:
        if isinstance(item, NativeTensor) and type(value := tag_of(item, TAG)) is Value and value.trace is None:
            fill(item, without_elements(item) if value.real is None else value.real)

    def search(item: Any) -> None:
        visit(item)
        for part in item.values() if isinstance(item, dict) else item if isinstance(item, (tuple, list)) else ():
            search(part)

    values, recorder.filled = recorder.filled, []
    with recorder.aside():
        if any(value() is not None for value in values):
            search(result)
        if any(value() is not None for value in values):
            for item in gc.get_objects():
                if issubclass(type(item), NativeTensor):
                    visit(item)


@contextlib.contextmanager
def recording(executor: Executor, is_eager: bool, calls: Calls | None = None) -> Iterator[Recorder]:
    """Inside a capture, this changes nothing."""
    if is_capturing():
        assert current.recorder
        yield current.recorder
        return
    calls = calls or _this_threads_calls()
    recorder = calls.recorder
    before = recorder.executor, recorder.is_eager, recorder.resume
    recorder.executor, recorder.is_eager = executor, is_eager
    recorder.resume = functools.partial(recording, executor, True)
    try:
        with _hooked(calls), contextlib.nullcontext() if is_eager else python_only:
            yield recorder
    finally:
        recorder.executor, recorder.is_eager, recorder.resume = before


def capture(executor: Executor, function: Callable[[], Any], calls: Calls | None = None) -> Any:
    """Calls the function, and has run all that it recorded by the time that it returns or raises."""
    result = None
    with recording(executor, False, calls) as recorder:
        try:
            try:
                assert current.calls
                current.calls.look_for_casts()
                result = function()
            except Exception:
                with contextlib.suppress(Exception):  # What Python did before it failed stays done, as in eager mode.
                    recorder.flush()
                raise
            recorder.flush()
            return result
        except BaseException:
            recorder.abandon()
            raise
        finally:
            recorder.trace = Trace()  # The last one kept parameters for the next.
            _fill_strays(recorder, result)


@contextlib.contextmanager
def eager() -> Iterator[None]:
    _this_threads_calls()
    with recording(_thread.eager_executor, is_eager=True):
        yield


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """Takes the patches away, for MindSpore's compiler, which reads the source of what it calls."""
    if current.recorder is None:
        yield
        return
    with current.recorder.aside(), interception.counted(-1):
        yield
