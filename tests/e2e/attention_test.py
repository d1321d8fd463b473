"""Attention at lengths whose scores would not fit, and as one primitive."""

import os

import numpy as np
import pytest
from support.harness import ENGINES
from support.learning import softmax

CAUSAL = """func @main(%q: f32[{0}, 16], %k: f32[{0}, 16], %v: f32[{0}, 16], %at: i32[{0}]) {{
  %rows = ExpandDims(%at, 1)
  %hidden = Less(%rows, %at)
  %flags = Cast(%hidden, f32)
  %bias = Mul(%flags, -1e9)
  %products = MatMul(%q, %k, false, true)
  %scores = Add(%products, %bias)
  %shares = Softmax(%scores, -1)
  %y = MatMul(%shares, %v)
  return %y
}}"""


def causal_inputs(length):
    return [*np.random.default_rng(0).normal(0, 1, (3, length, 16)).astype("f4"), np.arange(length, dtype="i4")]


@pytest.mark.parametrize("extent", [16_384, "?"])
def test_memory_is_linear_in_the_length(extent, fgc):
    """The scores would take 1 GB, and so would the mask."""
    q, k, v, _ = inputs = causal_inputs(16_384)
    (y,) = fgc.evaluate(CAUSAL.format(extent), inputs)
    for row in (0, 200, 16_383):
        np.testing.assert_allclose(y[row], (softmax(q[row : row + 1] @ k[: row + 1].T) @ v[: row + 1])[0], atol=1e-4)
    with fgc.start("run", "model.fg", "in.npz", "-o", "out") as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 400_000


def test_a_score_that_outweighs_its_mask_is_not_skipped(fgc):
    q, k, v, _ = inputs = causal_inputs(700)
    q[3], k[650] = 1e4, 1e4
    (y,) = fgc.evaluate(CAUSAL.format("?"), inputs)
    np.testing.assert_allclose(y[3], v[650], atol=1e-6)


def test_extents_that_differ_after_all(fgc):
    """One query is broadcast against all the rows of the mask."""
    q, k, v, at = causal_inputs(40)
    (y,) = fgc.evaluate(CAUSAL.format("?"), [q[:1], k, v, at])
    np.testing.assert_allclose(y, softmax(q[:1] @ k.T - 1e9 * (at[:, None] < at)) @ v, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("layout", "mode"), [("BSH", 0), ("BNSD", 2), ("SBH", 3), ("BSND", 4)])
def test_flash_attention_score(layout, mode, engine, fgc):
    rng, (batch, queries, keys, width) = np.random.default_rng(mode), (2, 20, 130, 16)
    q, k, v = (rng.normal(0, 1, (batch, *shape, width)).astype("f4") for shape in ((4, queries), (2, keys), (2, keys)))
    shift, mask = rng.normal(0, 1, (1, 4, queries, keys)).astype("f4"), rng.random((queries, keys)) < 0.3
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries) * (mode >= 3)
    outside = (ahead > 50) | (ahead < -9)
    hidden = {0: mask | outside, 2: ahead > 0, 3: ahead > 0, 4: outside}[mode]
    scores = np.where(hidden, -np.inf, 0.25 * (q @ k.repeat(2, 1).swapaxes(2, 3) + shift))
    wanted = softmax(scores.reshape(-1, keys)).reshape(scores.shape) @ v.repeat(2, 1)

    def laid_out(x):
        x = x.transpose({"BNSD": (0, 1, 2, 3), "SBH": (2, 0, 1, 3)}.get(layout, (0, 2, 1, 3)))
        return x.reshape(*x.shape[:2], -1) if "H" in layout else x

    inputs = [*map(laid_out, (q, k, v)), shift]
    types = ", ".join(f"%{name}: f32{list(x.shape)}" for name, x in zip("qkvs", inputs, strict=True))
    text = f"""func @main({types}, %mask: bool[{queries}, {keys}]) {{
      %all = FlashAttentionScore(%q, %k, %v, %s, none, none, %mask, none, none, none,
                                 4, 1.0, 0.25, 9, 50, 0, "{layout}", {mode})
      %y = TupleGetItem(%all, 3)
      return %y
    }}"""
    np.testing.assert_allclose(fgc.evaluate(text, [*inputs, mask], "--engine", engine)[0], laid_out(wanted), atol=1e-5)
    assert "softmax = true" in fgc("show", "model.fg", "--stage", "scheduled")
