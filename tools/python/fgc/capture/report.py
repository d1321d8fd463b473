"""Where captured code was split into several graphs, and why each graph was compiled."""

from __future__ import annotations

import linecache
from collections import Counter
from typing import NamedTuple

from .sites import Site, place_of

_MOST_EVENTS = 1000


class Event(NamedTuple):
    kind: str  # "split" or "compile".
    reason: str
    file: str
    line: int
    times: int

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        times = f" ({self.times} times)" if self.times > 1 else ""
        return f"{self.file}:{self.line}: {self.kind}{times}: {self.reason}" + (f"\n    {source}" if source else "")


class Journal:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str, int]] = Counter()
        self.programs = 0

    def note(self, kind: str, reason: str, site: Site) -> None:
        key = kind, reason, *place_of(site)
        if key in self._counts or len(self._counts) < _MOST_EVENTS:
            self._counts[key] += 1

    def events(self) -> list[Event]:
        """In the order in which each first happened."""
        return [Event(*key, times) for key, times in self._counts.items()]
