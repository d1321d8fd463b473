"""Real exports, with the answers that MindSpore or PyTorch gave."""

import pytest
from support.harness import ENGINES, MODELS, ROOT, assert_gives_the_answers

CASES = sorted(path.parent for path in MODELS.glob("*/case.json"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)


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
    printed = fgc("run", ROOT / "examples/cube_root.mindir", "--value", "a=2,8,27,1000")
    assert printed.startswith("0: f32[4] = 1.25992, 2, 3, 10\n")
    assert printed in (ROOT / "README.md").read_text()
