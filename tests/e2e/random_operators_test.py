"""Random operators: the right distributions, and the same values for a seed however they are computed."""

import math

import numpy as np
import pytest

COUNT = 200_000
DRAWS = f"""func @main(%x: f32[{COUNT}]) {{
  %uniform = UniformReal(({COUNT}))
  %normal = StandardNormal(({COUNT}))
  %truncated = TruncatedNormal(({COUNT}))
  %laplace = StandardLaplace(({COUNT}))
  %die = UniformInt(({COUNT}), 1, 7)
  %class = Multinomial(f32[3](1, 0, 3), {COUNT})
  %order = RandpermV2(1000)
  %dropped = Dropout(%x) {{keep_prob = 0.75}}
  %all = MakeTuple(%uniform, %normal, %truncated, %laplace, %die, %class, %order, %dropped)
  return %all
}}"""
ONES = [np.ones(COUNT, "f4")]


def normal_share(x):
    return np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def assert_uniform(shares):
    """Kolmogorov's test, at a level of about one in a million."""
    assert np.abs(np.sort(shares) - np.linspace(0, 1, COUNT)).max() < 2.7 / math.sqrt(COUNT)


def test_distributions(fgc):
    uniform, normal, truncated, laplace, die, chosen, order, dropped, mask = fgc.evaluate(DRAWS, ONES)
    assert_uniform(uniform)
    assert_uniform(normal_share(normal))
    assert_uniform((normal_share(truncated) - normal_share(-2)) / (1 - 2 * normal_share(-2)))
    assert_uniform(0.5 - np.sign(laplace) * np.expm1(-np.abs(laplace)) / 2)
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 0.01
    assert np.bincount(die) / COUNT == pytest.approx([0] + [1 / 6] * 6, abs=0.005)
    assert np.bincount(chosen) / COUNT == pytest.approx([0.25, 0, 0.75], abs=0.005)
    assert sorted(order) == list(range(1000)) != list(order)
    assert mask.mean() == pytest.approx(0.75, abs=0.005)
    np.testing.assert_array_equal(dropped, mask / np.float32(0.75))


def test_only_the_seed_changes_the_values(fgc):
    alone = fgc.evaluate(DRAWS, ONES, "--seed", 7, "--threads", 1)
    for got, want in zip(fgc.evaluate(DRAWS, ONES, "--seed", 7, "--threads", 5), alone, strict=True):
        np.testing.assert_array_equal(got, want)
    for got, want in zip(fgc.evaluate(DRAWS, ONES, "--seed", 7, "--engine", "interpreter"), alone, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)
    assert np.mean(fgc.evaluate(DRAWS, ONES, "--seed", 8)[0] == alone[0]) < 0.001


def test_each_call_draws_afresh(fgc):
    np.savez(fgc.folder / "in.npz", *ONES)
    fgc("run", fgc.write("model.fg", DRAWS), "in.npz", "in.npz", "-o", "out")
    first, second = (np.load(fgc.folder / f"out/out{k}.npz")["0"] for k in range(2))
    assert np.mean(first == second) < 0.001
