"""`fgc.explain`: how a jitted cell or function has been compiled so far."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .capture.report import Event


class Explanation(NamedTuple):
    captured: str | None  # Why some calls were captured and not exported.
    programs: int  # Compiled so far.
    events: Sequence[Event]  # Of captured code.

    def __str__(self) -> str:
        how = f"Captured, because {self.captured}" if self.captured else "Exported"
        summary = f"{how}.\n{self.programs} program{'' if self.programs == 1 else 's'} compiled."
        return "\n".join([summary, *map(str, self.events)])


def explain(jitted: Any) -> Explanation:
    """Says where the graphs of what `jit` gave were split or compiled again, and why."""
    if not hasattr(jitted, "_fgc_dispatchers_in_use"):
        raise TypeError(f"fgc.explain takes what fgc.jit gives, but is given {type(jitted).__name__}")
    parts = [dispatcher.explain() for dispatcher in jitted._fgc_dispatchers_in_use()]
    return Explanation(
        next((part.captured for part in parts if part.captured), None),
        sum(part.programs for part in parts),
        [event for part in parts for event in part.events],
    )
