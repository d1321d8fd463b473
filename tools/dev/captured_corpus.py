"""Runs the Python of the corpus's `control` and `effects` programs under forced capture, and in MindSpore's eager mode.

Each program's calls are made twice on one instance: once as `fgc.jit` would, which interprets small graphs, and once
with every graph compiled. A line that no call reaches is reported, since its path has not been tried.
"""

import argparse
import collections
import dis
import functools
import importlib
import inspect
import json
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from unittest import mock

import fgc
import mindspore as ms
import numpy as np
from isolation import Outcome, run_apart

FAMILIES = ("control", "effects")
SECONDS = 240
# MindSpore leaves the mapped axis where it was, against `out_axes`, unless the loop makes no trip.
TRANSPOSED_BY_MINDSPORE = ("vmap_while",)
EAGER_IS_WRONG = "matches the corpus, where eager mode does not"
EAGER_IS_TRANSPOSED = "matches but for an axis that eager mode misplaces"


def _lines(code: CodeType) -> Iterator[int]:
    yield from (line for _, line in dis.findlinestarts(code) if line and line != code.co_firstlineno)
    for inner in code.co_consts:
        yield from _lines(inner) if isinstance(inner, CodeType) else ()


def _with_missed_lines(play: Callable[[], Any], code: CodeType) -> tuple[Any, list[int]]:
    missed = set(_lines(code))

    def note(frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_filename != code.co_filename:
            return None
        missed.discard(frame.f_lineno)
        return note

    sys.settrace(note)
    try:
        return play(), sorted(missed)
    finally:
        sys.settrace(None)


def _differs(ours: list[Any], theirs: list[Any], tolerance: float) -> bool:
    def agree(a: Any, b: Any) -> bool:
        if a.shape != b.shape or a.dtype != b.dtype or b.dtype.kind != "f":
            return a.dtype == b.dtype and np.array_equal(a, b)
        return np.allclose(a, b, 0, tolerance * np.abs(b[np.isfinite(b)]).max(initial=1e-30), equal_nan=True)

    return len(ours) != len(theirs) or not all(map(agree, ours, theirs))


def _recorded(folder: Path) -> list[Any]:
    """The corpus's own answers, which have no weights after them."""
    archives = (np.load(folder / f"out{call}.npz") for call in range(len(list(folder.glob("out*.npz")))))
    return [archive[name] for archive in archives for name in archive]


def compare(kit: Any, folder: Path, kind: Any, calls: list[Any]) -> Outcome:
    def play(made_of: Any, wrap: Callable[[Any], Any]) -> list[Any]:
        cell = kit.seed_weights(made_of(), kind.__name__)
        run = wrap(cell)
        results = [kit.flatten(run(*[ms.Tensor(np.array(x)) for x in call])) for call in calls]
        return [*(leaf for result in results for leaf in result), *kit.flatten(list(cell.get_parameters()))]

    try:
        wanted = play(getattr(kind, "stand_in", kind), lambda cell: cell)
    except Exception as failure:
        return {"outcome": "fails in eager mode", "detail": str(failure).strip().splitlines()[0]}
    captured = functools.partial(play, kind, functools.partial(fgc.jit, capture=True))
    try:
        interpreted, missed = _with_missed_lines(captured, inspect.unwrap(kind.construct).__code__)
        with mock.patch("fgc.capturing._BUDGET", 0):
            compiled = captured()
    except Exception:
        return {"outcome": "raises", "detail": traceback.format_exc(-3)}
    about = json.loads((folder / "case.json").read_text())

    def differs(answers: list[Any], count: int | None = None) -> bool:
        return any(_differs(ours[:count], answers, about["tolerance"]) for ours in (interpreted, compiled))

    if differs(wanted) and about["cross_checks"].get("eager") == "differs":
        recorded = _recorded(folder)
        if not differs(recorded, len(recorded)):
            return {"outcome": EAGER_IS_WRONG}
    if differs(wanted) and kind.__name__ in TRANSPOSED_BY_MINDSPORE:
        turned = [x if x.shape == ours.shape else x.T for x, ours in zip(wanted, compiled, strict=True)]
        if not differs(turned):
            return {"outcome": EAGER_IS_TRANSPOSED}
    if differs(wanted):
        return {"outcome": "differs", "detail": f"\neager {wanted}\ninterpreted {interpreted}\ncompiled {compiled}"}
    return {"outcome": "matches", "detail": f"no call reaches lines {missed}" if missed else ""}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*", help="programs; all by default")
    options = parser.parse_args()
    sys.path.insert(0, str(options.corpus / "make"))
    kit, declared, *_ = map(importlib.import_module, ("kit", "control_kit", *FAMILIES))
    cases = {name: case for name, case in declared.CASES.items() if not name.endswith("_unlifted")}
    jobs = {}
    for name in options.names or cases:
        family, kind, _, calls, *_ = cases[name]
        folder = max((options.corpus / family).glob(f"{name}@*"), key=lambda path: path.name.endswith("@2.10"))
        jobs[name] = functools.partial(compare, kit, folder, kind, calls)
    verdicts = collections.Counter[str]()
    with tempfile.TemporaryDirectory() as logs:
        for name, outcome in run_apart(jobs, Path(logs), SECONDS):
            verdicts[outcome["outcome"]] += 1
            print(f"{name}: {outcome['outcome']} {outcome.get('detail', '')}", flush=True)
    print(", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common()))
    return 0 if verdicts.keys() <= {"matches", "fails in eager mode", EAGER_IS_WRONG, EAGER_IS_TRANSPOSED} else 1


if __name__ == "__main__":
    sys.exit(main())
