"""Runs the fgc that FGC names, in a folder and with a cache of the test's own."""

import json
import os
import random
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).absolute().parents[2]
TESTDATA = ROOT / "tests/testdata"
MODELS = TESTDATA / "models"
ENGINES = ["host", "interpreter", "cuda-sim"]
MPIRUN = os.environ.get("FGC_MPIRUN")
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # Shared memory only, and no spinning, since other tests want the cores.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


class Fgc:
    def __init__(self, program, folder):
        self.program, self.folder = Path(program).absolute(), folder
        self.environment = {"PATH": os.environ["PATH"], "FGC_CACHE_DIR": str(folder / "cache")}
        self.environment |= {
            name: value for name, value in os.environ.items() if name.endswith(("SAN_OPTIONS", "EXACT_THREADS"))
        }

    def start(self, *words, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [self.program, *map(str, words)]
        # So that the simulator is compiled once for all the tests.
        shared = {"FGC_CACHE_DIR": str(self.folder.parent / "simulator")} if "cuda-sim" in words else {}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment | shared, encoding="utf-8", **streams)

    def __call__(self, *words, status=0, **options):
        """Runs fgc, requires the status unless that is None, and returns standard output and then standard error."""
        process = self.start(*words, **options)
        text = "".join(part or "" for part in process.communicate(timeout=120))
        assert status in (None, process.returncode), text
        self.status = process.returncode
        return text

    def error(self, *words, status):
        """The one diagnostic that the command gives."""
        process = self.start(*words, "--format", "json")
        (diagnostic,) = json.loads(process.communicate(timeout=120)[0])["diagnostics"]
        assert process.returncode == status
        assert diagnostic["help"]
        return diagnostic

    def diagnostics(self, *words, status):
        return json.loads(self(*words, "--format", "json", status=status))["diagnostics"]

    def job_environment(self):
        """The environment for a shell or an mpirun that starts fgc."""
        folders = [self.program.parent, *([Path(MPIRUN).parent] if MPIRUN else []), os.environ["PATH"]]
        return self.environment | MPI_SETTINGS | {"PATH": os.pathsep.join(map(str, folders)), "HOME": str(self.folder)}

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return name

    def write_script(self, name, script):
        (self.folder / self.write(name, f"#!/bin/sh\n{script}\n")).chmod(0o755)

    def evaluate(self, text, arrays, *flags):
        np.savez(self.folder / "in.npz", *arrays)
        self("run", self.write("model.fg", text), "in.npz", "-o", "out", *flags)
        return list(np.load(self.folder / "out/out0.npz").values())


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"it needs {', '.join(programs)}")


def full_disk(room):
    """The options for a command that can write no file of more than so many bytes."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}


def damaged_copies(whole, count):
    """Each is cut short, or has one byte changed."""
    rng = random.Random(0)
    for _ in range(count):
        at = rng.randrange(len(whole))
        yield rng.choice([whole[:at], whole[:at] + bytes([rng.randrange(256)]) + whole[at + 1 :]])


def shell(fgc, script, **environment):
    options = {"cwd": fgc.folder, "env": {**os.environ, **environment}, "timeout": 120}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_close(got, want, tolerance):
    for key, array in want.items():
        error = tolerance * (np.abs(array).max(initial=0) or 0.01) if array.dtype.kind == "f" else 0
        assert (got[key].dtype, got[key].shape) == (array.dtype, array.shape), key
        assert np.abs(got[key].astype("f8") - array).max(initial=0) <= error, key


def assert_gives_the_answers(fgc, case, model, *flags):
    facts = json.loads((case / "case.json").read_text())
    inputs = (case / f"in{k}.npz" for k in range(facts["calls"]))
    fgc("run", model, *inputs, "-o", "out", "--save", "saved.npz", *flags)
    for k in range(facts["calls"]):
        got, want = np.load(fgc.folder / f"out/out{k}.npz"), np.load(case / f"out{k}.npz")
        assert list(got) == list(want)
        assert_close(got, want, facts["tolerance"])
    if (case / "weights.npz").exists():
        assert_close(np.load(fgc.folder / "saved.npz"), np.load(case / "weights.npz"), facts["tolerance"])
