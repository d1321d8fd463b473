"""A lock that the child of a fork finds released, since the thread that held it is not there to release it."""

from __future__ import annotations

import os
import threading


class Turns:
    def __init__(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()

    def take(self) -> threading.RLock:
        """For a `with` statement."""
        if self._process != os.getpid():
            self._process, self._lock = os.getpid(), threading.RLock()
        return self._lock
