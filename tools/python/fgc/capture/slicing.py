"""Finds the few steps that one small value needs, so that Python can read it and a long graph need not be split."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Mapping

from .._native import Value
from .server import Definition
from .trace import Column, Segment, Trace

_FEWEST_SPARED = 128  # A trace of fewer steps is simply run.
_MOST_STEPS = 48
_MOST_WORK = 1 << 15


def slice_for(trace: Trace, value: Value, operators: Mapping[str, Definition]) -> Segment | None:
    """The steps stay in the trace, so they must give the same when they are run again."""
    if len(trace.steps) < _FEWEST_SPARED:
        return None
    starts = Column(trace.steps, trace.first_value_at)
    needed, chosen, waiting = {value.index}, set[int](), [value.index]
    while waiting and len(chosen) <= _MOST_STEPS:
        chosen.add(position := bisect.bisect_right(starts, waiting.pop()) - 1)
        waiting += [index for index in trace.operands_at(position) if index >= 0 and index not in needed]
        needed.update(trace.operands_at(position))
    positions = sorted(chosen)
    steps = [trace.steps[position] for position in positions]
    if waiting or sum(step.work for step in steps) > _MOST_WORK or not needed.isdisjoint(trace.written):
        return None
    if any(step.form.written or operators[step.form.primitive].draws for step in steps):
        return None
    externals = [trace.externals[~index] for index in sorted(needed) if index < 0]
    renamed = {external.index: ~position for position, external in enumerate(externals)}
    results = (starts[at] + item for at, step in zip(positions, steps) for item in range(len(step.results)))
    renamed.update(zip(results, itertools.count()))
    operands = tuple([tuple(map(renamed.__getitem__, trace.operands_at(position))) for position in positions])
    signature = tuple([step.key for step in steps]), operands
    return Segment(steps, operands, list(map(trace.site_at, positions)), externals, (renamed[value.index],), signature)
