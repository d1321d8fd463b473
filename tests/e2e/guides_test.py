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
    fgc("run", "net.mindir", "in.npz", "--save", "best.ckpt")


def test_each_guide_has_commands():
    assert {name.split("-")[0] for name in BLOCKS} >= {"cli", "checking", "packages", "training", "sharding"}


@pytest.mark.parametrize("name", BLOCKS)
def test_the_commands_succeed(name, fgc):
    if "mpirun" in BLOCKS[name] and not MPIRUN:
        pytest.skip("FGC_MPIRUN names no mpirun")
    lay_out_files(fgc)
    shell(fgc, BLOCKS[name].replace("--engine cuda", "--engine cuda-sim"), **fgc.job_environment())
