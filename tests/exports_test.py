"""Real exports, with the answers that MindSpore or PyTorch gave."""

import json

import numpy as np
import pytest
from harness import ENGINES, TESTS

CASES = sorted(path.parent for path in (TESTS / "fixtures").glob("*/case.json"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)


def assert_close(got, want, tolerance):
    for key, array in want.items():
        error = tolerance * (np.abs(array).max(initial=0) or 0.01) if array.dtype.kind == "f" else 0
        assert (got[key].dtype, got[key].shape) == (array.dtype, array.shape), key
        assert np.abs(got[key].astype("f8") - array).max(initial=0) <= error, key


def assert_gives_the_answers(fgc, case, model, *flags):
    facts = json.loads((case / "case.json").read_text())
    inputs = (case / f"in{k}.npz" for k in range(facts["calls"]))
    fgc("run", model, *inputs, "-o", "out", "--save", "saved.npz", *flags)
    for k in range(facts["calls"]):
        got, want = np.load(fgc.folder / f"out/out{k}.npz"), np.load(case / f"out{k}.npz")
        assert list(got) == list(want)
        assert_close(got, want, facts["tolerance"])
    if (case / "weights.npz").exists():
        assert_close(np.load(fgc.folder / "saved.npz"), np.load(case / "weights.npz"), facts["tolerance"])


@each_case
@pytest.mark.parametrize("engine", ENGINES)
def test_export(case, engine, fgc):
    assert_gives_the_answers(fgc, case, case / "model.mindir", "--engine", engine)


@each_case
@pytest.mark.parametrize("stage", ["graph", "core"])
def test_text_round_trips(case, stage, fgc):
    fgc("show", case / "model.mindir", "--stage", stage, "-o", "once.fg")
    fgc("show", "once.fg", "-o", "twice.fg")
    assert (fgc.folder / "once.fg").read_bytes() == (fgc.folder / "twice.fg").read_bytes()
    if stage == "graph":
        assert_gives_the_answers(fgc, case, "twice.fg", "--engine", "interpreter")


def test_the_readme_example(fgc):
    printed = fgc("run", TESTS.parent / "examples/cube_root.mindir", "--value", "a=2,8,27,1000")
    assert printed.startswith("0: f32[4] = 1.25992, 2, 3, 10\n")
    assert printed in (TESTS.parent / "README.md").read_text()
