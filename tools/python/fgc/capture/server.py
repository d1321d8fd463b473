"""The compiler as a process that stays, to infer types and to interpret small graphs; see tools/fgc/serve.cc."""

from __future__ import annotations

import json
import subprocess
import weakref
from collections.abc import Sequence
from typing import IO, Any, NamedTuple, cast

import numpy as np
from fgc_command import PROGRAM
from numpy.typing import NDArray

from ..command import Diagnostic, Error, make_error
from ..library import bytes_of, dtype_of


class Definition(NamedTuple):
    """What fgc knows of a primitive."""

    parameters: list[str]
    references: list[int]  # The positions of the parameters that it writes or views.
    updates: bool  # Its result is its first operand, which it has written.
    views: bool
    carries: bool
    draws: bool
    is_expensive: bool


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


class Server:
    """For one thread."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        # In a session of its own, it does not get the terminal's Ctrl-C.
        pipe = subprocess.PIPE
        process = subprocess.Popen([PROGRAM, "serve"], stdin=pipe, stdout=pipe, start_new_session=True)
        self._stop = weakref.finalize(self, _end, process)
        self._requests, self._replies = cast("IO[bytes]", process.stdin), cast("Any", process.stdout)
        self.operators = {name: Definition(**entry) for name, entry in self._reply()["operators"].items()}

    def abandon(self) -> None:
        """For the child of a fork, which must leave its parent's server running."""
        self._stop.detach()

    def _reply(self) -> Any:
        line = self._replies.readline()
        if not line:
            raise make_error("E0007", "fgc ended while it ran captured code", "this is a bug in fgc; please report it")
        return json.loads(line)

    def _ask(self, verb: str, text: str, arrays: Sequence[NDArray[Any]]) -> tuple[Any, list[NDArray[Any]]]:
        if not self._stop.alive:
            self._start()
        try:
            graph = text.encode()
            self._requests.write(f"{verb} {len(graph)} {sum(array.nbytes for array in arrays)}\n".encode() + graph)
            self._requests.writelines(bytes_of(array).data for array in arrays)
            self._requests.flush()
            reply = self._reply()
            results = [np.empty(shape, dtype_of(dtype)) for dtype, shape in reply.get("tensors", ())]
            for result in results:
                self._replies.readinto(bytes_of(result))
        except BaseException:
            self._stop()  # What is left in the pipes would be taken for the next reply.
            raise
        if "diagnostics" in reply:
            found: list[Diagnostic] = reply["diagnostics"]
            raise Error([{**diagnostic, "model": None} for diagnostic in found])
        return reply, results

    def infer(self, text: str) -> Any:
        """A dtype and a shape for a tensor, a list for a tuple, and None for all else."""
        return self._ask("infer", text, ())[0]["result"]

    def interpret(self, text: str, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """The last array is the random generator, and so is the last result if the graph draws."""
        shapes = ((*array.shape, 2) if array.dtype.kind == "c" else array.shape for array in arrays[:-1])
        extents = np.array([extent for shape in shapes for extent in shape], "i8")
        return self._ask("run", text, [extents, *arrays])[1]
