"""A file that is rewritten while fgc uses it changes no result: the command goes on unharmed, or says why it stops."""

import os
import shutil
import time

import numpy as np
import pytest
from support.learning import CLASSES, B, W, X, command, saved

WIDE = "weight $w = f32[4096](...)\nfunc @main(%x: f32[]) { %y = Mul(%x, $w) %s = ReduceSum(%y) return %s }"


def midway(fgc, words, change):
    """The command cannot end before the change, because it blocks once the pipe that takes its lines is full."""
    process = fgc.start(*words, pipesize=4096)
    first = process.stdout.readline()
    change()
    return first + process.stdout.read(), process.stderr.read(), process.wait()


def save_wide(fgc, name, value):
    np.savez(fgc.folder / "w.npz", w=np.full(4096, value, "f4"))
    fgc("run", fgc.write("wide.fg", WIDE), "--weights", "w.npz", "--save", name, "--engine", "interpreter")


@pytest.mark.parametrize("engine", ["host", "interpreter"])
def test_training_outlasts_new_weights_data_and_rates(engine, fgc):
    words = command(fgc)
    (fgc.folder / "data").mkdir()
    for name, array in {"data/x": X, "data/label": CLASSES, "rates": [0.1, 0.01]}.items():
        np.save(fgc.folder / name, array)
    np.savez(fgc.folder / "w.npz", **{"fc.weight": 2 * W, "fc.bias": 2 * B})
    fgc("run", "model.fg", "--weights", "w.npz", "--save", "w.ckpt", "--engine", "interpreter")
    words = [word.replace("data.npz", "data") for word in words]
    words += ["--weights", "w.ckpt", "--freeze", "fc.bias", "--lr-file", "rates.npy", "--epochs", 800]
    fgc(*words, "--engine", engine)
    wanted = saved(fgc)

    def spoil():
        for name in ("w.ckpt", "model.fg", "data/x.npy", "data/label.npy", "rates.npy"):
            fgc.write(name, "")

    assert midway(fgc, [*words, "--engine", engine], spoil)[2] == 0
    np.testing.assert_equal(saved(fgc), wanted)


@pytest.mark.parametrize("order", [[], ["--no-shuffle"]])
def test_data_that_are_too_large_to_hold_stop_the_run_at_a_checkpoint(order, fgc):
    rows, width = 40_000, 2048
    model = f"""weight $w = f32[](1)
    func @main(%x: f32[?, {width}]) {{ %m = Slice(%x, (0, 0), (-1, 1)) %y = Mul(%m, $w) return %y }}"""
    (fgc.folder / "data").mkdir()
    first = np.arange(rows, dtype="f4") % 7
    np.save(fgc.folder / "data/label", 3 * first[:, None])

    def save_data():
        sparse = np.lib.format.open_memmap(fgc.folder / "data/x.npy", "w+", "f4", (rows, width))
        sparse[:700, 0] = first[:700]
        sparse.flush()

    words = ["train", fgc.write("model.fg", model), "--data", "data", "--loss", "mse", "--optimizer", "sgd", *order]
    words += ["--lr", 0.01, "--sink-size", 5, "--save", "saved.npz"]
    save_data()
    fgc(*words)
    wanted = saved(fgc)
    assert wanted["w"] > 1.5
    (fgc.folder / "stdout").symlink_to("/proc/self/fd/1")
    _, errors, status = midway(fgc, [*words, "--log", "stdout"], lambda: fgc.write("data/x.npy", ""))
    assert (status, "changed while it was in use" in errors, "checkpoint is CKP-1_" in errors) == (2, True, True)
    save_data()
    assert "resuming from" in fgc(*words, "--resume")
    np.testing.assert_equal(saved(fgc), wanted)


@pytest.mark.parametrize("engine", ["host", "interpreter"])
@pytest.mark.parametrize("replace", [shutil.copyfile, os.rename])
def test_a_run_saves_the_weights_that_it_used_or_none(replace, engine, fgc):
    save_wide(fgc, "used.ckpt", 1)
    save_wide(fgc, "other.ckpt", 2)
    np.save(fgc.folder / "in", np.float32(1))
    words = ["run", "wide.fg", *["in.npy"] * 1000, "--weights", "used.ckpt", "--save", "saved.npz", "--engine", engine]
    printed, errors, status = midway(fgc, words, lambda: replace(fgc.folder / "other.ckpt", fgc.folder / "used.ckpt"))
    assert set(printed.splitlines()) == {"in.npy:", "0: f32[] = 4096"}
    if replace is os.rename:
        assert (status, set(saved(fgc)["w"])) == (0, {1})
    else:
        assert (status, "while it was in use" in errors, (fgc.folder / "saved.npz").exists()) == (2, True, False)


def test_weights_that_change_during_a_compile_are_not_cached(fgc):
    save_wide(fgc, "used.ckpt", 1)
    save_wide(fgc, "other.ckpt", 2)
    shutil.copy(fgc.folder / "used.ckpt", fgc.folder / "original.ckpt")
    fgc.write_script("meddling-cc", '[ -e other.ckpt ] && cp other.ckpt used.ckpt && rm other.ckpt; exec cc "$@"')
    words = ["run", "wide.fg", "--value", "x=1", "--cc", "./meddling-cc", "--weights"]
    assert fgc.error(*words, "used.ckpt", status=2)["file"] == "used.ckpt"
    assert fgc(*words, "original.ckpt") == "0: f32[] = 4096\n"


def test_weights_that_are_edited_through_an_open_mapping_are_not_served_stale(fgc):
    save_wide(fgc, "w.safetensors", 0)
    mapped = np.memmap(fgc.folder / "w.safetensors", "f4", "r+")
    words = ["run", "wide.fg", "--value", "x=1", "--weights", "w.safetensors"]
    mapped[-1] = 1
    time.sleep(3.1)  # The cache trusts a file's time stamps only once they are three seconds old.
    assert fgc(*words) == "0: f32[] = 1\n"
    mapped[-1] = 2
    assert fgc(*words) == "0: f32[] = 2\n"
