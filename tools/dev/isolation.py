"""Runs each of many jobs in a forked process, since MindSpore may crash or hang."""

import multiprocessing
import multiprocessing.connection
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

Outcome = dict[str, Any]  # Its "outcome" is a verdict of a few words.


def _work(job: Callable[[], Outcome], log: Path, pipe: Any) -> None:
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.chdir(log.parent)  # MindSpore leaves dumps where it runs.
    pipe.send(job())


def run_apart(jobs: Mapping[str, Callable[[], Outcome]], logs: Path, seconds: int) -> Iterator[tuple[str, Outcome]]:
    """One on each core. A job's output goes to a log under its name."""
    waiting, running = list(jobs), dict[Any, Any]()
    while waiting or running:
        while waiting and len(running) < len(os.sched_getaffinity(0)):
            name = waiting.pop(0)
            ours, theirs = multiprocessing.Pipe(duplex=False)
            process = multiprocessing.Process(target=_work, args=(jobs[name], logs / f"{name}.log", theirs))
            process.start()
            theirs.close()
            running[ours] = name, process, time.monotonic()
        ready = multiprocessing.connection.wait(list(running), timeout=1)
        for pipe, (name, process, start) in list(running.items()):
            if pipe in ready or time.monotonic() - start > seconds:
                try:
                    outcome = pipe.recv() if pipe in ready else {"outcome": "takes too long"}
                except EOFError:
                    outcome = {"outcome": "crashes"}
                process.kill()
                process.join()
                del running[pipe]
                yield name, outcome
