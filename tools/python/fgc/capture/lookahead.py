"""Runs a program's next call on other cores, while Python is still recording it.

In decoding, each call takes what the last one gave. The guess runs on copies of its own, and is used only if the real
call has the same program, weights and inputs, byte for byte. Results do not depend on the count of threads, so nothing
but the time depends on whether a guess is made or is right.
"""

from __future__ import annotations

import array
import itertools
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..library import Runner, bytes_of

_FEWEST_SECONDS = 1e-3  # Of a call that repays a thread.
_MOST_OTHER_BYTES = 1 << 16  # Of an input that the last call did not give.
_MOST_MISSES = 3  # In a row.

Arrays = Sequence[NDArray[Any]]


class Callee(Protocol):
    """A program that has its weights, and that changes nothing."""

    def call(self, runner: Runner, inputs: Arrays, is_prepared: bool = False) -> list[NDArray[Any]]: ...

    def versions(self) -> Any:
        """They are equal for as long as the weights are."""


class _Call(NamedTuple):
    callee: Callee
    others: list[NDArray[Any] | None]  # Copies of its inputs, but for those that are large or that the call before gave.
    outputs: dict[int, int]  # The position of each, by the address of the copy that Python has.
    held: Arrays  # Those copies, so that no other array can get their addresses.
    seconds: float  # That it takes on all threads.
    end: float


class _Guess(NamedTuple):
    inputs: Arrays
    versions: Any
    results: Future[tuple[Arrays, list[NDArray[Any]]]]  # In its runner's memory, and as copies.


def _address(x: NDArray[Any]) -> int:
    return _native.address_of(x if x.dtype.isbuiltin == 1 else bytes_of(x))


def _copies(originals: Arrays) -> list[NDArray[Any]]:
    """NumPy would let go of Python's lock for each one, and wait for it again."""
    copies = list(map(np.empty_like, originals))
    spans = [(_address(to), _address(of), of.nbytes) for to, of in zip(copies, originals) if of.size]
    _native.copy_spans(array.array("q", itertools.chain.from_iterable(spans)))
    return copies


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    is_alike = a.shape == b.shape and a.dtype == b.dtype
    return is_alike and _native.same_bytes(_address(a), _address(b), a.nbytes)


def _following(now: NDArray[Any] | None, before: NDArray[Any] | None) -> NDArray[Any] | None:
    """The next value of an input that stays the same, or of a counter."""
    if now is None or before is None or now.shape != before.shape:
        return None
    if now.dtype.kind == "i":
        return (now.reshape(-1) * 2 - before.reshape(-1)).reshape(now.shape)
    return now if _same(now, before) else None


class Lookahead:
    def __init__(self, threads: int) -> None:
        self._process = os.getpid()
        self._spare = min(threads or _native.available_threads(), _native.available_threads()) - 1
        self._pool = ThreadPoolExecutor(1, "fgc")
        self._runners: list[Runner] = []  # They take turns, since each reads what the other gave.
        self._last: _Call | None = None
        self._guess: _Guess | None = None
        self._misses = 0

    def close(self) -> None:
        self._pool.shutdown(wait=self._process == os.getpid())

    def call(self, callee: Callee, runner: Runner, inputs: Arrays) -> list[NDArray[Any]]:
        """Gives arrays that nothing else holds."""
        last = self._last if self._last and self._last.callee is callee and self._process == os.getpid() else None
        start, guess = time.perf_counter(), self._take(last, inputs)
        if guess and last:
            (results, outputs), seconds = guess.results.result(), last.seconds
        else:
            begun, results = time.perf_counter(), callee.call(runner, inputs)
            seconds, outputs = time.perf_counter() - begun, _copies(results)
        sources = [last.outputs.get(_address(x)) if last else None for x in inputs]
        others = [x.copy() if at is None and x.nbytes <= _MOST_OTHER_BYTES else None for x, at in zip(inputs, sources)]
        # On fewer threads it takes longer, and Python must hide more time than that adds.
        if last and _FEWEST_SECONDS < seconds < self._spare * (start - last.end) and self._misses < _MOST_MISSES:
            following = [_following(now, before) if at is None else results[at] for at, now, before in zip(sources, others, last.others)]
            known = [x for x in following if x is not None]
            if len(known) == len(inputs) and any(at is not None for at in sources):
                self._start(callee, known if guess else _copies(known), guess)
        addresses = {_address(output): position for position, output in enumerate(outputs) if output.size}
        self._last = _Call(callee, others, addresses, outputs, seconds, time.perf_counter())
        return outputs

    def _take(self, last: _Call | None, inputs: Arrays) -> _Guess | None:
        """Waits for the guess, and gives it if it was right."""
        guess, self._guess = self._guess, None
        if guess is None or self._process != os.getpid():
            return None
        is_right = last is not None and last.callee.versions() == guess.versions and all(map(_same, inputs, guess.inputs))
        is_right = guess.results.exception() is None and is_right
        self._misses = 0 if is_right else self._misses + 1
        return guess if is_right else None

    def _start(self, callee: Callee, inputs: Arrays, before: _Guess | None) -> None:
        self._runners = self._runners[::-1] or [Runner.new(self._spare), Runner.new(self._spare)]
        runner, has_begun = self._runners[0], threading.Event()

        def run() -> tuple[Arrays, list[NDArray[Any]]]:
            has_begun.set()
            results = callee.call(runner, inputs, is_prepared=True)
            return results, _copies(results)

        self._guess = _Guess(inputs, before.versions if before else callee.versions(), self._pool.submit(run))
        has_begun.wait()  # Or the thread would wait milliseconds for Python's lock.
