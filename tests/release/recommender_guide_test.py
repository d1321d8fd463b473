"""Runs the commands of docs/servers.md as they are written, in one folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import mindspore as ms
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
        done = subprocess.run(["bash", "-ec", block], env=environment, input="", capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        printed.append(done.stdout + done.stderr)
    assert "hit rate" in printed[1]
    assert "resuming" in printed[2]
    validated, *evaluated = map(float, re.findall(r"accuracy ([\d.]+)", printed[2] + printed[3])[-3:])
    assert evaluated == pytest.approx([validated] * 2, abs=2e-4)
    assert validated > 0.72  # Always saying no gets 0.62.
    table = ms.load_checkpoint("recommender.ckpt")["deep.embedding_table"].asnumpy()
    assert table.shape == (100_000, 16)
    assert abs(table).max() > 0.1
