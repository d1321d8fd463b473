"""The process that runs sharded programs and parameter servers for this one; see tools/fgc/ranks.cc.

Under `mpirun` it inherits the launcher's variables and joins the job in this process's place. A rank can join only
once, so there is one such process, which lasts until Python ends.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from typing import IO, Any, cast

from fgc_command import PROGRAM

from ._native import create_memory_file
from .command import Error, make_error
from .package import path_of
from .turns import Turns


class Ranks:
    def __init__(self) -> None:
        self.mailbox = open(create_memory_file(), "r+b")  # noqa: SIM115
        words, pipe = [PROGRAM, "ranks", f"--mailbox={path_of(self.mailbox)}"], subprocess.PIPE
        self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, pass_fds=[self.mailbox.fileno()])
        self._requests, self._replies = cast("IO[bytes]", self._process.stdin), cast("IO[bytes]", self._process.stdout)
        self._owner, self._turns = os.getpid(), Turns()
        self._asked, self._answered = 0, -1  # Its greeting is the reply to a request 0.
        self._reply: dict[str, Any] = {}
        self.dropped: list[int] = []  # The programs that it may forget.
        atexit.register(self._end)
        greeting = self._outcome()
        self.rank: int = greeting["rank"]
        self.size: int = greeting["size"]
        self.launcher: str | None = greeting.get("launcher")
        self.newest_servers: int | None = None  # The ranks of a job are only one set of servers at a time.
        self.has_unsaved_tables = False  # Those servers have trained one of which Python has no copy.
        self.has_told_size = False
        self._servers = 0

    def set_aside(self, servers: int) -> None:
        """Makes the last ranks of a job parameter servers. They serve until the workers end, and then exit."""
        if not self.launcher or servers == self._servers:
            return
        if self._servers:
            message = f"{self._servers} of the job's ranks are servers already, so there cannot be {servers}"
            raise make_error("E0702", message, "give every cell the same `servers`")
        if servers >= self.size:
            message = f"{self.launcher} started {self.size} ranks, which leaves no worker beside {servers} servers"
            raise make_error("E0702", message, "start as many as the workers and the servers together")
        if self.has_told_size:
            message = "`get_group_size` has counted the ranks that are now to be servers, and they read no data"
            raise make_error("E0702", message, "call it after making the Model or the jitted cell")
        with self.turn():
            self.ask("set aside", count=servers)
        self.size, self._servers = self.size - servers, servers
        if self.rank >= self.size:
            raise SystemExit(0)

    def is_replaceable(self) -> bool:
        """Whether it has ended, or belongs to the parent of a fork, where a new one can do its work."""
        return not self.launcher and (self._owner != os.getpid() or self._process.returncode is not None)

    def _wait(self) -> None:
        while self._answered < self._asked:
            line = self._replies.readline()
            if not line:
                message = f"the process that runs the ranks has ended, with status {self._process.wait()}"
                raise make_error("E0702", message, "see what it printed, and whether the machine ran out of memory")
            self._reply = json.loads(line)
            self._answered = self._reply["number"]

    def _outcome(self) -> dict[str, Any]:
        self._wait()
        # A graph's path is that of a file in memory, which means nothing to the user.
        self._reply["diagnostics"] = [
            {**found, "model": None} if (found["model"] or "").startswith("/proc/") else found
            for found in self._reply["diagnostics"]
        ]
        if "failed" in self._reply:
            raise Error(self._reply["diagnostics"])
        return self._reply

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """For one request: write the mailbox, `ask`, and read the mailbox."""
        if self._owner != os.getpid():
            raise make_error("E0102", "the child of a fork is no rank of the job", "make sharded calls in its parent")
        with self._turns.take():
            self._wait()  # A request that Ctrl-C cut short may still be using the mailbox.
            self.mailbox.seek(0)
            yield

    def ask(self, verb: str, **details: Any) -> dict[str, Any]:
        self.mailbox.flush()
        dropped = [self.dropped.pop() for _ in range(len(self.dropped))]
        line = json.dumps({"verb": verb, "number": self._asked + 1, "dropped": dropped, **details})
        self._asked += 1
        self._send(line)
        reply = self._outcome()
        self.mailbox.seek(0)
        return reply

    def _send(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # Reading the reply says why.
            self._requests.write(f"{line}\n".encode())
            self._requests.flush()

    def _end(self) -> None:
        """In a job, this waits for the other ranks to end too."""
        if self._owner == os.getpid():
            if self._answered < self._asked:
                self._process.kill()
            self._send("")
            with contextlib.suppress(BrokenPipeError), self.mailbox, self._process:
                self._process.wait()


_ranks: Ranks | None = None
_starting = Turns()


def ranks() -> Ranks:
    global _ranks
    with _starting.take():
        if _ranks is None or _ranks.is_replaceable():
            _ranks = Ranks()
        return _ranks


def get_rank() -> int:
    """Which of the processes that `mpirun` started this is, or 0 without a launcher. It joins the job."""
    return ranks().rank


def get_group_size() -> int:
    """How many processes `mpirun` started, less any parameter servers, or 1 without a launcher. It joins the job."""
    job = ranks()
    job.has_told_size = True
    return job.size
