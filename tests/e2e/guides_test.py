"""Runs the manual's commands, with a small classifier as the reader's `net.mindir`."""

import re
import shutil

import numpy as np
import pytest
from support.harness import MODELS, MPIRUN, ROOT, TESTDATA, shell

PAGES = sorted(ROOT.glob("docs/*.md"))
BLOCKS = {
    f"{page.stem}-{number}": block
    for page in PAGES
    for number, block in enumerate(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    if "net.mindir" in block
}


def lay_out_files(fgc):
    network, step = TESTDATA / "training/mlp_adam@2.0", MODELS / "step_amsgrad@2.10"
    for name, source in {
        "net.mindir": network / "model.mindir",
        "train.npz": network / "data.npz",
        "test.npz": network / "data.npz",
        "step.mindir": step / "model.mindir",
        "a.npz": step / "in0.npz",
        "b.npz": step / "in1.npz",
    }.items():
        shutil.copyfile(source, fgc.folder / name)
    np.savez(fgc.folder / "in.npz", next(iter(np.load(network / "data.npz").values()))[:4])
    np.savez(fgc.folder / "samples.npz", next(iter(np.load(network / "data.npz").values()))[:32])
    fgc("run", "net.mindir", "in.npz", "--save", "best.ckpt")


def test_each_guide_has_commands():
    assert {name.split("-")[0] for name in BLOCKS} >= {"cli", "checking", "packages", "training", "sharding"}


@pytest.mark.parametrize("name", BLOCKS)
def test_the_commands_succeed(name, fgc):
    if "mpirun" in BLOCKS[name] and not MPIRUN:
        pytest.skip("FGC_MPIRUN names no mpirun")
    lay_out_files(fgc)
    shell(fgc, re.sub("--engine cuda(-sim)?", "--engine cuda-sim", BLOCKS[name]), **fgc.job_environment())


TRANSCRIPTS = re.findall(
    r"^```console\n\$ fgc (.*?)\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE | re.DOTALL
)


def test_the_architecture_shows_every_stage():
    stages = {stage for command, _ in TRANSCRIPTS for stage in re.findall(r"--stage (\w+)", command)}
    assert stages == {"graph", "typed", "core", "scheduled", "plan", "c"}


@pytest.mark.parametrize(("command", "shown"), TRANSCRIPTS, ids=[command for command, _ in TRANSCRIPTS])
def test_the_architecture_shows_real_output(command, shown, fgc):
    """A line of dots stands for any lines."""
    printed = fgc(*(ROOT / word if word.startswith("examples/") else word for word in command.split()))
    pattern = "".join(".*" if line == "...\n" else re.escape(line) for line in shown.splitlines(keepends=True))
    assert re.fullmatch(pattern, printed, re.DOTALL), printed
