"""No command destroys an input, and what it writes goes where the path leads."""

import fcntl
import io
import os
import shutil
import signal
import stat
import subprocess
import time

import numpy as np
import pytest
from support.harness import TESTDATA, needs

TENFOLD = "weight $w = f32[2](10, 10)\nfunc @main(%x: f32[?, 2]) { %y = Mul(%x, $w) return %y }\n"
RUN = ["run", "m.fg", "--engine", "interpreter"]
TRAIN = "train m.fg --engine interpreter --loss mse --optimizer sgd --data data"
FAILURE = min((TESTDATA / "failures").glob("*/log.txt"))


@pytest.fixture(autouse=True)
def files(fgc):
    fgc.write("m.fg", TENFOLD)
    fgc.write("key", "0123456789abcdef")
    fgc.write("a.py", "import helper\nhelper.f()\n")
    fgc.write("fgc.toml", "[check]\n")
    fgc.write("plan.json", "{}")
    fgc.write("failure.log", FAILURE.read_bytes())
    x = np.ones((4, 2), "f4")
    for folder in ("data", "r"):
        (fgc.folder / folder).mkdir()
    for name in ("data/x", "data/label"):
        np.save(fgc.folder / name, x)
    for name in ("in", "r/out1"):
        np.savez(fgc.folder / name, x)
    np.savez(fgc.folder / "w.npz", w=x[0])
    (fgc.folder / "soft.npz").symlink_to("in.npz")
    os.link(fgc.folder / "w.npz", fgc.folder / "hard")
    shutil.copytree(TESTDATA / "containers/split@2.10", fgc.folder / "split")
    mask = os.umask(0o022)
    yield
    os.umask(mask)


def contents(fgc):
    return {path: path.read_bytes() for path in fgc.folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "run m.fg in.npz --save in.npz",
        "run m.fg in.npz --save soft.npz",
        "run m.fg --weights w.npz --save r/../w.npz",
        "run m.fg in.npz r/out1.npz -o r",
        "run m.fg in.npz -o r --save r/out0.npz",
        "show m.fg -o m.fg",
        "show split/model_graph.mindir -o split/model_variables/data_0",
        "check split/model_graph.mindir -o split/model_variables/data_0",
        "check m.fg -o m.fg --deny nonsense",
        "check m.fg -o fgc.toml",
        "check -o a.py m.fg",
        "check -o m.fg a.py",
        "check -o failure.log a.py",
        "check -o key -- cat key",
        "shard m.fg --devices 2 --strategies plan.json -o plan.json",
        f"{TRAIN} --weights w.npz --log hard",
        f"{TRAIN} --weights w.npz --save w.npz",
        f"{TRAIN} --key-file key --log key",
        f"{TRAIN} --log data/label.npy",
        f"{TRAIN} --log new.npz --save ./new.npz",
    ],
)
def test_an_output_never_overwrites_an_input(words, fgc):
    before = contents(fgc)
    assert "would be overwritten" in fgc(*words.split(), status=2)
    assert contents(fgc) == before


@pytest.mark.parametrize("form", ["text", "json", "short", "sarif", "github"])
def test_a_report_replaces_an_earlier_one(form, fgc):
    for _ in range(2):
        fgc("check", "failure.log", "--format", form, "-o", "report", status=1)


def test_old_checkpoints_are_removed_unless_they_are_inputs(fgc):
    words = [*TRAIN.split(), "--checkpoint-dir", "run", "--keep", 1]
    fgc(*words)
    fgc(*words, "--resume", "--epochs", 3, "--weights", "run/CKP-1_1.ckpt")
    assert sorted(os.listdir(fgc.folder / "run")) == ["CKP-1_1.ckpt", "CKP-3_1.ckpt"]


def test_results_of_a_longer_run_are_kept_and_named(fgc):
    assert "earlier run" not in fgc(*RUN, *["in.npz"] * 11, "-o", "r")
    assert "r/out2.npz to r/out10.npz are left from an earlier run" in fgc(*RUN, "in.npz", "in.npz", "-o", "r")
    assert len(os.listdir(fgc.folder / "r")) == 11


def test_a_link_stays_and_its_target_keeps_its_mode(fgc):
    (fgc.folder / "r/link.npz").symlink_to("../target")
    target = fgc.folder / "target"
    fgc(*RUN, "--save", "r/link.npz")
    assert stat.S_IMODE(target.stat().st_mode) == 0o644
    for mode in (0o600, 0o664):
        target.write_text("old")
        target.chmod(mode)
        fgc(*RUN, "--save", "r/link.npz")
        assert (stat.S_IMODE(target.stat().st_mode), list(np.load(target)["w"])) == (mode, [10, 10])
    assert (fgc.folder / "r/link.npz").is_symlink()


def test_a_loop_of_links_is_refused(fgc):
    (fgc.folder / "loop.npz").symlink_to("loop.npz")
    assert fgc.error(*RUN, "--save", "loop.npz", status=2)["name"] == "unwritable-file"


def test_a_name_of_the_greatest_length(fgc):
    fgc(*RUN, "--save", name := "n" * 251 + ".npz")
    assert list(np.load(fgc.folder / name)) == ["w"]


def test_a_pipe_gets_the_contents(fgc):
    os.mkfifo(fgc.folder / "pipe.npz")
    reader = os.open(fgc.folder / "pipe.npz", os.O_RDONLY | os.O_NONBLOCK)
    fgc(*RUN, "--save", "pipe.npz")
    assert list(np.load(io.BytesIO(os.read(reader, 4096)))["w"]) == [10, 10]
    os.close(reader)
    assert (fgc.folder / "pipe.npz").is_fifo()


@pytest.mark.parametrize(("words", "says"), [("show m.fg -o", "func @main"), (f"{TRAIN} --log", '{"step": 1')])
def test_standard_output_is_added_to_even_if_it_is_a_file(words, says, fgc):
    (fgc.folder / "stdout").symlink_to("/proc/self/fd/1")
    with (fgc.folder / "all.txt").open("w") as redirected:
        print("before", file=redirected, flush=True)
        fgc(*words.split(), "stdout", stdout=redirected)
        print("after", file=redirected)
    text = (fgc.folder / "all.txt").read_text()
    assert (text.startswith("before\n"), says in text, text.endswith("\nafter\n")) == (True, True, True)


@needs("strace")
def test_a_file_reaches_the_disk_before_its_name_does(fgc):
    traced = ["strace", "-f", "-o", "calls", "-e", "trace=fsync,/^rename", fgc.program, *RUN, "--save", "s.ckpt"]
    subprocess.run(traced, cwd=fgc.folder, env=fgc.environment | {"ASAN_OPTIONS": "detect_leaks=0"}, check=True)
    calls = [line.split()[1][:5] for line in (fgc.folder / "calls").read_text().splitlines() if "(" in line]
    assert calls == ["fsync", "renam", "fsync"]


def test_what_a_killed_writer_left_is_removed_but_not_what_is_being_written(fgc):
    names = ["s.ckpt.1-2-3.tmp", "s.ckpt.4-5-6.tmp", "s.ckpt.tmp", "other.ckpt.1-2-3.tmp"]
    for name in names:
        fgc.write(name, "half")
    with (fgc.folder / names[1]).open("a") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        fgc(*RUN, "--save", "s.ckpt")
    assert [(fgc.folder / name).exists() for name in names] == [False, True, True, True]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_compile_leaves_no_source(number, fgc):
    (fgc.folder / "tmp").mkdir()
    fgc.environment["TMPDIR"] = str(fgc.folder / "tmp")
    fgc.write_script("slow-cc", "touch started; while kill -0 $PPID; do sleep 0.05; done")
    process = fgc.start("run", "m.fg", "--cc", "./slow-cc", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    while process.poll() is None and not (fgc.folder / "started").exists():
        time.sleep(0.01)
    assert list(fgc.folder.glob("tmp/*/*.c"))
    process.send_signal(number)
    process.communicate()
    assert (process.returncode, os.listdir(fgc.folder / "tmp")) == (-number, [])
