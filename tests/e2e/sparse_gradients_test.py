"""The gradient of a lookup is rows with their ids. These hold each optimizer to NumPy, and to the dense gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import ENGINES, assert_close
from support.learning import weight
from support.tables import LOOKUPS, TABLE, lookups, trained

RATE = 0.05


def lazy_adam(w, g, state, step):
    m, v = state
    m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return w - RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-8)


def ftrl(w, g, state, step):
    squares, linear = state
    before, after = np.sqrt(0.2 + squares) / RATE, np.sqrt(0.2 + squares + g * g) / RATE
    squares += g * g
    linear += g - (after - before) * w
    return -np.sign(linear) * np.maximum(np.abs(linear) - 0.01, 0) / (after + 2 * 0.5)


def adagrad(w, g, state, step):
    state[0] += g * g
    return w - RATE * g / np.sqrt(0.1 + state[0])


def by_hand(rule, ids, label, decay=0.0, most=np.inf, accumulate=1):
    """Only the rows that were looked up change. Repeats are summed, and each of them decays its row."""
    table, state = TABLE.astype("f8"), np.zeros((2, *TABLE.shape))
    sums, counts = np.zeros(TABLE.shape), np.zeros(len(TABLE))
    for step, (batch, wanted) in enumerate(zip(ids.reshape(-1, 8, 2), label.reshape(-1, 8, 3), strict=True), 1):
        inside = (batch >= 0) & (batch < len(table))
        slopes = 2 * ((table[batch % len(table)] * inside[..., None]).sum(1) - wanted) / wanted.size
        np.add.at(sums, batch[inside], slopes[np.nonzero(inside)[0]] / accumulate)
        np.add.at(counts, batch[inside], 1 / accumulate)
        if step % accumulate:
            continue
        rows = np.nonzero(counts)[0]
        gradient = sums[rows] * min(1, most / np.linalg.norm(sums)) + decay * counts[rows, None] * table[rows]
        part = state[:, rows]
        table[rows] = rule(table[rows], gradient, part, step // accumulate)
        state[:, rows], sums[:], counts[:] = part, 0, 0
    return table


FTRL = "ftrl --l1 0.01 --l2 0.5 --initial-accumulator 0.2"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("flags", "rule", "settings"),
    [
        ("lazy-adam", lazy_adam, {}),
        ("lazy-adam --weight-decay 0.1 --clip-norm 0.3 --loss-scale 64", lazy_adam, {"decay": 0.1, "most": 0.3}),
        ("lazy-adam --weight-decay 0.1 --accumulate 2", lazy_adam, {"decay": 0.1, "accumulate": 2}),
        (FTRL, ftrl, {}),
        ("adagrad", adagrad, {}),
    ],
)
def test_only_the_rows_that_were_looked_up_change(flags, rule, settings, engine, fgc):
    ids = np.random.default_rng(1).integers(0, 30, (40, 2))
    ids[0], ids[9], ids[20] = (0, 399), (-1, 400), (-5, 7)  # Those outside must not move the first or the last row.
    words, ids, label = lookups(fgc, "plain", ids)
    got = trained(fgc, *words, "--lr", RATE, "--optimizer", *flags.split(), "--engine", engine)
    assert_allclose(got["table"], by_hand(rule, ids, label, **settings), atol=2e-5)


@pytest.mark.parametrize("kind", LOOKUPS)
def test_the_rows_add_up_to_the_dense_gradient(kind, fgc):
    """On its first step, Adam has nothing to be lazy about. It takes the dense gradient, since the table is small."""
    words, ids, label = lookups(fgc, kind)
    np.savez(fgc.folder / "data.npz", ids=ids[:8], label=label[:8])
    words += ["--lr", 1, "--epsilon", 0.01, "--optimizer"]
    dense = trained(fgc, *words, "adam", "--engine", "interpreter")
    assert np.abs(dense["table"] - TABLE).max() > 0.01
    assert_close(trained(fgc, *words, "lazy-adam"), dense, 1e-5)


@pytest.mark.parametrize("kind", ["plain", "loop"])
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "lazy-adam", "ftrl"])
def test_no_kernel_goes_over_a_large_table(optimizer, kind, fgc):
    fgc.write("model.fg", weight("table", np.ones((77777, 3), int)) + LOOKUPS[kind])
    fgc("opt", "model.fg", "--pass", "train", "--loss", "mse", "--optimizer", optimizer, "-o", "step.fg")
    lines = [line for line in (fgc.folder / "step.fg").read_text().splitlines() if line.endswith(": f32[77777, 3]")]
    assert {line.split(" = ")[1].split("(")[0] for line in lines} == {"reshape", "scatter"}
