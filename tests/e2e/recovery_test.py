"""Checkpoints, signals, and runs that go wrong."""

import json
import random
import signal
import time

import numpy as np
import pytest
from support.harness import ENGINES, TESTDATA, full_disk
from support.learning import CLASSES, X, column, command, linear, report, saved, stateful

KEEPING = ["--checkpoint-dir", "run"]


def everything(fgc, epochs):
    """A run with each kind of state."""
    flags = "--amp O2 --loss-scale-window 9 --accumulate 2 --lr-schedule cosine --validation-data data.npz"
    return [*command(fgc, stateful(), optimizer="adam"), *flags.split(), "--plot", "loss.svg", "--epochs", epochs]


def outputs(fgc):
    return [(fgc.folder / name).read_bytes() for name in ("saved.npz", "log.jsonl", "loss.svg")]


def kept(fgc):
    return sorted(path.name for path in (fgc.folder / "run").iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_sink_size_and_threads_change_no_bit(engine, fgc):
    words = [*everything(fgc, 8), "--engine", engine, "--batch-size", 2]
    fgc(*words)
    wanted = outputs(fgc)
    for size, threads in [(1, 1), (7, 2), (-1, 3)]:
        fgc(*words, "--sink-size", size, "--threads", threads)
        assert outputs(fgc) == wanted


def test_fifty_kills_change_no_bit(fgc):
    """The run cannot outpace the kills: it blocks once the pipe that takes its lines is full."""
    words, rng = everything(fgc, 9000), random.Random(0)
    fgc(*words)
    wanted = outputs(fgc)
    for name in ("saved.npz", "log.jsonl", "loss.svg"):
        (fgc.folder / name).unlink()
    for _ in range(50):
        words_now = [*words, *KEEPING, "--resume", "--checkpoint-every", rng.choice([1, 5, 7]), "--keep", 2]
        process = fgc.start(*words_now, pipesize=4096)
        if rng.random() < 0.8:
            process.stdout.readline()
        time.sleep(rng.random() * 0.01)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert "resuming from" in fgc(*words, *KEEPING, "--resume", "--checkpoint-every", 10**6, "--keep", 1)
    assert outputs(fgc) == wanted
    assert kept(fgc) == ["CKP-9000_6.ckpt"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(number, fgc):
    words = everything(fgc, 3000)
    process = fgc.start(*words, pipesize=4096)
    assert process.stdout.readline().startswith("epoch ")
    process.send_signal(number)
    assert "--resume goes on" in process.communicate()[0]
    assert process.returncode == 128 + number
    assert not (fgc.folder / "saved.npz").exists()
    fgc(*words, "--resume", "--checkpoint-every", 10**6)
    resumed = outputs(fgc)
    fgc(*words)
    assert outputs(fgc) == resumed


def test_the_checkpoints_of_an_encrypted_model_are_encrypted(fgc):
    np.savez(fgc.folder / "data.npz", X[:4], label=X[:4, :3])
    words = ["train", TESTDATA / "containers/aes_gcm.mindir", "--key-file", fgc.write("key", "0123456789abcdef")]
    words += ["--data", "data.npz", "--loss", "mse", "--optimizer", "sgd", "--lr", 0.001, "--epochs", 1000]
    words += ["--engine", "interpreter", "--save", "saved.npz"]
    process = fgc.start(*words, pipesize=4096)
    process.stdout.readline()
    process.terminate()
    process.communicate()
    (checkpoint,) = fgc.folder.glob("*.ckpt")
    assert b"first.weight" not in checkpoint.read_bytes()
    assert "first.weight" in fgc("show", checkpoint, "--key-file", "key")
    assert "resuming from" in fgc(*words, "--resume", "--checkpoint-every", 10**6)
    assert not any(b"first.weight" in path.read_bytes() for path in fgc.folder.glob("*.ckpt"))
    resumed = saved(fgc)
    fgc(*words)
    np.testing.assert_equal(saved(fgc), resumed)


def test_no_line_of_a_log_is_lost(fgc):
    words, log = [*command(fgc), "--engine", "interpreter", "--resume"], fgc.folder / "log.jsonl"
    fgc(*words, *KEEPING, "--epochs", 2)
    log.write_text(first := "# first try\n" + log.read_text())
    log.chmod(0o600)
    (fgc.folder / "run/CKP-2_6.ckpt").unlink()
    assert "after step 6 is now in log.jsonl.1.old" in fgc(*words, *KEEPING, "--epochs", 2)
    assert log.read_text() == first
    assert (fgc.folder / "log.jsonl.1.old").read_text() == first[first.index('{"step": 7') :]
    assert "the earlier log is now log.jsonl.2.old" in fgc(*words, "--checkpoint-dir", "mistyped")
    aside = fgc.folder / "log.jsonl.2.old"
    assert (aside.read_text(), aside.stat().st_mode & 0o777, len(column(fgc, "loss"))) == (first, 0o600, 6)


def test_names_and_contents(fgc):
    fgc(
        *command(fgc, optimizer="adam"),
        *KEEPING,
        "--epochs",
        2,
        "--checkpoint-every",
        5,
        "--keep",
        2,
        "--checkpoint-prefix",
        "net",
    )
    assert kept(fgc) == ["net-2_4.ckpt", "net-2_6.ckpt"]
    tensors = report(fgc, "show", "run/net-2_6.ckpt")["tensors"]
    assert {"fc.weight", "moment1.fc.weight", "moment2.fc.bias", "beta1_power", "learning_rate"} <= tensors.keys()
    assert [tensors[name]["max"] for name in ("epoch_num", "step_num", "global_step")] == [2, 12, 12]


def test_the_first_format_still_resumes(fgc):
    """testdata/format_1 was written by the first 2 epochs of this run."""
    words = [*command(fgc, stateful(), optimizer="adam"), "--epochs", 3, "--engine", "interpreter"]
    fgc(*words)
    wanted = saved(fgc)
    fgc.write("CKP-2_6.ckpt", (TESTDATA / "format_1/CKP-2_6.ckpt").read_bytes())
    assert "after step 12" in fgc(*words, "--resume")
    for name, array in saved(fgc).items():
        np.testing.assert_allclose(array, wanted[name], atol=1e-5)


def test_damaged_checkpoints_are_passed_over_and_kept(fgc):
    words = [*command(fgc, stateful(), optimizer="adam"), *KEEPING]
    fgc(*words, "--epochs", 4)
    wanted, whole = saved(fgc), (fgc.folder / "run/CKP-4_6.ckpt").read_bytes()
    at = whole.index(b"fc.weight") + 40
    damage = {
        "CKP-4_6.ckpt": whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
        "CKP-3_6.ckpt": whole[: whole.index(b"fgc.checksum") - 4],
        "CKP-1_6.ckpt": b"",
        "CKP-9_1.ckpt": whole[:100],
    }
    for name, contents in damage.items():
        fgc.write(f"run/{name}", contents)
    text = fgc(*words, "--epochs", 4, "--resume", "--keep", 1)
    assert (text.count("passing over"), "resuming from run/CKP-2_6.ckpt" in text) == (3, True)
    assert all((wanted[name] == array).all() for name, array in saved(fgc).items())
    assert {(fgc.folder / "run" / name).read_bytes() for name in kept(fgc)} == {whole, *damage.values()}


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 2, "an earlier run"),
        ("--resume --seed 1", 1, "with seed 0"),
        ("--resume --batch-size 2", 1, "in batches of 4"),
        ("--resume --momentum 0.9", 1, "no `accum.fc.weight`"),
        ("--resume --freeze fc.bias", 1, "other values for `fc.bias`"),
    ],
)
def test_another_run_is_not_mixed_in(flags, status, words, fgc):
    run = [*command(fgc), *KEEPING, "--engine", "interpreter"]
    fgc(*run)
    log = column(fgc, "loss")
    assert words in fgc.error(*run, "--epochs", 2, *flags.split(), status=status)["message"]
    assert column(fgc, "loss") == log


def test_a_full_disk_loses_no_checkpoint(fgc):
    run = [*(word for word in command(fgc) if "log" not in word), *KEEPING, "--keep", 1, "--engine", "interpreter"]
    fgc(*run)
    before = (fgc.folder / "run/CKP-1_6.ckpt").read_bytes()
    text = fgc(*run, "--epochs", 2, "--resume", status=2, **full_disk(99))
    assert "the last good checkpoint is run/CKP-1_6.ckpt" in text
    assert kept(fgc) == ["CKP-1_6.ckpt"]
    assert (fgc.folder / "run/CKP-1_6.ckpt").read_bytes() == before


LATE = np.arange(22)[:, None] == 13
MASKED = "%m = Add(%z, f32[3](0, 0, -inf)) %s = Softmax(%m) "


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("after", "x", "flags", "words"),
    [
        ("%y = Identity(%z)", np.where(LATE, np.nan, X), "", "step 4, in epoch 1: row 13 of `x` holds nan"),
        ("%y = Identity(%z)", np.where(LATE, 1e6, X), "--amp O1", "`fc` (Dense) was the first"),
        (
            MASKED + '%a = Add(%z, 50) %r = Sqrt(%a) scope "Default/top-Root/Sqrt-op1" %y = Mul(%r, %s)',
            np.where(LATE, 1e3, X),
            "",
            "`top` (Sqrt) was the first to give a NaN",
        ),
        (
            "%a = Mul(%z, %z) %y = Sqrt(%a)",
            np.where(LATE, 0, X),
            "--weights zero.npz --allow-missing --freeze fc.bias",
            "left `fc.weight` not finite",
        ),
    ],
    ids=["data", "overflow", "layer", "gradient"],
)
def test_a_nan_is_traced_and_leaves_the_last_good_checkpoint(after, x, flags, words, engine, fgc):
    np.savez(fgc.folder / "zero.npz", **{"fc.bias": np.zeros(3, "f4")})
    run = [*command(fgc, linear(after=after), x), *KEEPING, "--checkpoint-every", 1, "--no-shuffle", "--engine", engine]
    error = json.loads(fgc.start(*run, *flags.split(), "--format", "json").communicate()[0])["diagnostics"][0]
    assert (error["name"], error["labels"][-1]["message"]) == (
        "not-finite",
        "the last good checkpoint is run/CKP-1_3.ckpt",
    )
    assert words in error["message"]
    assert kept(fgc)[-1] == "CKP-1_3.ckpt"
    assert not (fgc.folder / "saved.npz").exists()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (
            {"x": X, "label": np.where(LATE[:, 0], 3, CLASSES)},
            "row 13 of `label` holds 3, but the model's classes are 0 to 2",
        ),
        ({"x": X, "label": CLASSES - 1}, "holds -1"),
        ({"x": X, "label": CLASSES + 0.5}, ".5, but"),
        ({"x": X, "label": CLASSES[:-1]}, "`x` has 22 rows, but `label` has 21"),
        ({"x": X, "label": np.tile(CLASSES, 2)}, "does not fit the model's result"),
        ({"x": X[:, :4], "label": CLASSES}, "`x` is f32[22, 4]"),
        ({"x": X[:0], "label": CLASSES[:0]}, "the data set is empty"),
        ({"x": X, "labels": CLASSES}, "no array of numbers is called `label`; there are only `x`, `labels`"),
        ({"images": X, "label": CLASSES}, "no array of numbers is called `x` or `0`"),
        ({"x": X, "label": 1}, "`label` is one number"),
        ({}, "there are none"),
        ({"x": X, "label": np.full(22, -100)}, "every label is -100"),
        ({"x": X, "label": np.eye(3)[CLASSES] * 255}, "share lies from 0 to 1"),
    ],
)
@pytest.mark.parametrize("flag", ["--data", "--validation-data"])
def test_bad_data_is_named(arrays, words, flag, fgc):
    run = [*command(fgc), "--validation-data", "data.npz", "--engine", "interpreter"]
    run[run.index(flag) + 1] = "bad.npz"
    np.savez(fgc.folder / "bad.npz", **arrays)
    error = fgc.error(*run, status=1)
    assert words in error["message"]
    assert error["model"] == "bad.npz"
    assert not (fgc.folder / "log.jsonl").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--epochs 0", "--epochs cannot be 0"),
        ("--epochs 2 --initial-epoch 2", "leaves no epoch"),
        ("--sink-size 0", "--sink-size cannot be 0"),
        ("--sink-size -2", "--sink-size cannot be -2"),
        ("--lr nan", "--lr cannot be"),
        ("--beta1 0.5", "needs --optimizer adam"),
        ("--nesterov", "with --momentum"),
        ("--metric accuracy", "needs --validation-data"),
        ("--restore-best", "needs --validation-data"),
        ("--validation-data data.npz --metric f1", "no metric called `f1`"),
        ("--validation-data data.npz --validate-at 2", "not an epoch"),
        ("--amp-dtype bfloat16", "need --amp"),
        ("--amp O1 --amp-half Nothing", "no primitive, class of cell or layer"),
        ("--freeze fc.wieght", "names no weight"),
        ("--freeze fc", "no weight is left"),
        ("--train-only head", "no weight is left"),
        ("--validation-data ./saved.npz", "would be overwritten"),
        ("--class-axis 2", "has no axis 2"),
        ("--plot nowhere/loss.svg", "does not exist"),
    ],
)
def test_bad_settings_are_refused_before_compiling(flags, words, fgc):
    assert words in fgc.error(*command(fgc), *flags.split(), status=2)["message"]
    assert not list(fgc.folder.glob("cache/*"))
