"""The public face of capture, which MindSpore has had the hook for since 2.10."""

from __future__ import annotations

import contextlib
import importlib
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mindspore as ms

from .command import Error, make_error
from .graphs import errors_held_back
from .programs import Options

if TYPE_CHECKING:
    from .capture.report import Event

IS_AVAILABLE = hasattr(ms, "MsDispatchMode")
_NO_HOOK = f"fgc cannot capture eager code, because MindSpore {ms.__version__} has no `MsDispatchMode`"

# A graph of some thirty operators, or of that much work, is compiled when it is first met. A smaller one is compiled
# if it keeps coming, unless it is so small that the interpreter is about as quick.
_BUDGET = 1 << 17

_sessions: Any = None  # The module, once something has used it.


def sessions() -> Any:
    global _sessions
    if not IS_AVAILABLE:
        raise make_error("E0102", _NO_HOOK, "install MindSpore 2.10 or later")
    _sessions = importlib.import_module(".capture.sessions", __package__)
    return _sessions


def is_capturing() -> bool:
    """On this thread."""
    return bool(_sessions and _sessions.is_capturing())


def is_eager() -> bool:
    """Whether this thread is in the block of `eager`."""
    return bool(_sessions and _sessions.is_eager())


def holds_jit_off() -> bool:
    """Whether `MS_JIT=0` is the doing of a capture."""
    return bool(_sessions and _sessions.python_only.users)


def lifted() -> contextlib.AbstractContextManager[None]:
    """Lets MindSpore work as it does without `eager`."""
    return _sessions.lifted() if _sessions else contextlib.nullcontext()


def eager() -> contextlib.AbstractContextManager[None]:
    """In this block, on this thread, an operator that MindSpore has no CPU kernel for runs on fgc."""
    manager: contextlib.AbstractContextManager[None] = sessions().eager()
    return manager


def first_line(failure: Exception) -> str:
    lines = [line.strip() for line in str(failure).splitlines() if line.strip(" -")]
    return lines[0].rstrip(".") if lines else type(failure).__name__


def can_get_past(failure: Exception) -> bool:
    """Whether an export has failed for what the code does, and not for its options or for want of a C compiler."""
    return not isinstance(failure, OSError) and not (
        isinstance(failure, Error) and failure.diagnostics[0]["kind"] == "file"
    )


def with_news_of_capture(failure: Exception, is_wanted: bool) -> Exception:
    if not is_wanted or IS_AVAILABLE or not isinstance(failure, Error) or not can_get_past(failure):
        return failure
    return Error(failure.diagnostics, f"{failure}\n   = note: {_NO_HOOK}; 2.10 has it")


def raise_if_explained(failure: Exception, export: Callable[[], Any]) -> None:
    """For a call that could be neither exported nor captured. If graph mode trips on the same line, fgc says why."""
    lines = {(frame.filename, frame.lineno) for frame in traceback.extract_tb(failure.__traceback__)}
    try:
        with lifted(), errors_held_back():
            export()
    except Error as error:
        root = error.diagnostics[0]
        if root["kind"] in ("shape", "dtype") and (root["file"], root["line"]) in lines:
            raise error from failure
    except Exception:
        pass


class Capturer:
    """Makes the captured calls of one callee."""

    def __init__(self, callee: Any, options: Options) -> None:
        self._sessions = sessions()
        from .capture.execution import Executor, Policy
        from .capture.shortcuts import Shortcuts

        if options.precision.calibration:
            advice = "leave it out, or export the model with `fgc.export` and calibrate that"
            raise make_error("E0007", "captured code cannot use `calibration`", advice)
        self._shortcuts = Shortcuts(getattr(callee, "__self__", None))
        self._executor = Executor(
            Policy(_BUDGET // 4, _BUDGET, 32 * _BUDGET), options.threads, options.seed, options.precision
        )

    def call(self, function: Callable[[], Any]) -> Any:
        with self._shortcuts.in_place():
            return self._sessions.capture(self._executor, function)

    @property
    def programs(self) -> int:
        return self._executor.journal.programs

    def events(self) -> list[Event]:
        return self._executor.journal.events()
