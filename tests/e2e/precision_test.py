"""Mixed precision and loss scaling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import ENGINES
from support.learning import CLASSES, B, W, X, column, command, linear, report, saved, stateful

TAIL = '%t = Tanh(%z) scope "Default/act-Tanh/Tanh-op1" %y = Exp(%t)'


def float16(x):
    return x.astype("f2").astype("f4")


def bfloat16(x):
    bits = x.astype("f4").view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).astype("u4").view("f4")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("flags", "rounded"),
    [
        ("--amp O1", "Dense"),
        ("--amp O2", "Dense Tanh Exp"),
        ("--amp auto", "Dense Tanh"),
        ("--amp O3 --amp-float32 fc --amp-float32 Exp", "Tanh"),
        ("--amp O1 --amp-half Exp --amp-dtype bfloat16", "Dense Exp"),
    ],
)
def test_each_level_rounds_its_own_primitives(flags, rounded, engine, fgc):
    def run(name, function, *operands):
        half = (bfloat16 if "bfloat16" in flags else float16) if name in rounded else np.float32
        return half(function(*map(half, operands)))

    z = run("Dense", np.add, run("Dense", np.matmul, X, W.T), B)
    command(fgc, linear(after=TAIL), label=run("Exp", np.exp, run("Tanh", np.tanh, z)))
    words = ["eval", "model.fg", "--data", "data.npz", "--loss", "l1", "--engine", engine]
    assert report(fgc, *words, *flags.split())["metrics"]["loss"] < 1e-6
    assert report(fgc, *words)["metrics"]["loss"] > 5e-5


def test_batch_norm_stays_in_float32_unless_told(fgc):
    def losses(*flags):
        fgc(
            *command(fgc, stateful()),
            "--amp-float32",
            "conv",
            "--loss-scale",
            "none",
            "--engine",
            "interpreter",
            *flags,
        )
        return column(fgc, "loss")

    assert losses("--amp", "O2") == losses("--amp", "O3", "--keep-batchnorm-fp32") != losses("--amp", "O3")
    assert losses("--amp", "O3") == losses("--amp", "O2", "--no-keep-batchnorm-fp32")
    assert all((float16(array) != array).any() for array in saved(fgc).values())


def test_a_scale_saves_small_gradients_and_is_undone(fgc):
    def change(*flags):
        words = command(fgc, linear(after="%y = Mul(%z, 1e-8)"), x=X[:4], label=CLASSES[:4])
        text = fgc(*words, "--lr", 1e7, *flags)
        assert ("gives no speed" in text) == ("--amp" in flags)
        return saved(fgc)["fc.weight"] - W

    assert not change("--amp", "O1").any()
    assert_allclose(change("--amp", "O1", "--loss-scale", 2**20), change(), atol=1e-4)
    assert np.abs(change()).max() > 0.01


@pytest.mark.parametrize("engine", ENGINES)
def test_an_overflow_changes_nothing_but_the_scale(engine, fgc):
    words = [*command(fgc, stateful(), X[:4], CLASSES[:4], optimizer="adam"), "--amp", "O2", "--no-shuffle"]
    words += ["--engine", engine, "--warmup-steps", 5]
    assert report(fgc, *words, "--epochs", 24)["skipped_steps"] == sum(column(fgc, "overflow"))
    skipped = column(fgc, "overflow").index(False)
    assert skipped > 0
    assert column(fgc, "loss_scale")[: skipped + 1] == pytest.approx([2.0 ** (24 - k) for k in range(skipped + 1)])
    fgc(*words, "--epochs", skipped + 1)
    late = saved(fgc)
    fgc(*words, "--loss-scale", 2 ** (24 - skipped))
    assert all((late[name] == array).all() for name, array in saved(fgc).items())


def test_a_scale_grows_after_a_clean_window(fgc):
    flags = ["--loss-scale", "dynamic", "--initial-loss-scale", 2, "--loss-scale-factor", 4, "--loss-scale-window", 2]
    fgc(*command(fgc), *flags, "--engine", "interpreter")
    assert column(fgc, "loss_scale") == [2, 2, 8, 8, 32, 32]


def test_endless_overflows_stop_the_run(fgc):
    error = fgc.error(*command(fgc), "--amp", "O1", "--loss-scale", 1e30, "--epochs", 999, status=1)
    assert "overflowed 1001 times" in error["message"]
