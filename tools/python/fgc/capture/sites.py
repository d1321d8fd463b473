"""The user's line that is running."""

from __future__ import annotations

import dis
import functools
import os
from types import CodeType

import mindspore as ms

from .._native import site_outside

# A function and an instruction. Every operator notes one, and few are ever turned into lines.
Site = tuple[CodeType, int]

LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (ms.__file__, os.path.dirname(__file__)))

current_site = functools.partial(site_outside, LIBRARIES)


@functools.lru_cache(maxsize=4096)
def _line(code: CodeType, instruction: int) -> int:
    lines = [line for start, line in dis.findlinestarts(code) if start <= instruction and line]
    return lines[-1] if lines else code.co_firstlineno


def place_of(site: Site) -> tuple[str, int]:
    """A file and a line."""
    return site[0].co_filename, _line(*site)
