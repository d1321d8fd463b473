"""Runs the commands of docs/servers.md as they are written, in one folder."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from support.harness import MPI_SETTINGS, MPIRUN, ROOT


@pytest.mark.skipif(not MPIRUN, reason="FGC_MPIRUN names no mpirun")
def test_the_guide_trains_a_recommender_that_mindspore_loads():
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/servers.md").read_text(), re.MULTILINE | re.DOTALL)
    Path("examples").symlink_to(ROOT / "examples")
    folders = [str(Path(program).parent) for program in (sys.executable, os.environ["FGC"], MPIRUN)]
    environment = {**os.environ, **MPI_SETTINGS, "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    printed = []
    for block in blocks:
        done = subprocess.run(
            ["bash", "-ec", block], env=environment, input="", capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        printed.append(done.stdout + done.stderr)
    assert "hit rate" in printed[1]
    assert "resuming" in printed[2]
    validated, *evaluated = map(float, re.findall(r"accuracy ([\d.]+)", printed[2] + printed[3])[-3:])
    assert evaluated == pytest.approx([validated] * 2, abs=2e-4)
    assert validated > 0.72  # Always saying no gets 0.62.

    net, test = runpy.run_path("examples/recommender.py")["WideAndDeep"](100_000), np.load("test.npz")
    assert ms.load_param_into_net(net, ms.load_checkpoint("recommender.ckpt")) == ([], [])
    logits = net(ms.Tensor(test["ids"]), ms.Tensor(test["dense"])).asnumpy()
    assert np.mean((logits > 0) == test["label"]) == pytest.approx(validated, abs=2e-4)
