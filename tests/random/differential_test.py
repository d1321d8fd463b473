"""A few hundred of the programs that `./dev compare` runs by the thousand."""

import numpy as np
import pytest
from differential.compare import WAYS_WITHOUT_A_GPU, check, check_floats, mismatch, shrink
from differential.generator import program
from differential.graph import Node, ancestry, apply, model


@pytest.mark.parametrize("way", WAYS_WITHOUT_A_GPU)
@pytest.mark.parametrize("batch", range(2))
def test_random_programs_give_numpys_answers(way, batch, fgc):
    count = 200 if way == "interpreter" else 20
    first = 1000 * list(WAYS_WITHOUT_A_GPU).index(way) + batch * count
    failure = check(fgc.program, way, range(first, first + count), fgc.folder, fgc.environment)
    assert not failure, failure.read_text()


@pytest.mark.parametrize(("way", "count"), {"interpreter": 100, "host": 40, "cuda-sim": 15, "package": 15}.items())
def test_a_float_equals_itself_and_depends_only_on_its_inputs(way, count, fgc):
    first = 1000 * list(WAYS_WITHOUT_A_GPU).index(way)
    failure = check_floats(fgc.program, way, range(first, first + count), fgc.folder, fgc.environment)
    assert not failure, failure.read_text()


def test_a_wrong_step_is_found_among_many_programs(fgc):
    x = apply("Cast", np.arange(3, dtype="f4"), Node(np.arange(3)), np.dtype("f4"))
    wrong = apply("Neg", x.value, x)
    roots = [*map(program, range(5)), apply("Sign", np.sign(wrong.value), wrong), *map(program, range(5, 10))]
    roots, cut = shrink(roots, lambda roots, cut=(): mismatch(fgc.program, "interpreter", roots, cut, fgc.environment))
    assert ancestry(roots, cut) == [x, wrong]
    assert "Cast" not in model(roots, cut)[0]
