"""Jobs under real Open MPI, which `./dev test` installs and names in FGC_MPIRUN."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.harness import MPIRUN, TESTDATA, assert_close, needs, shell
from support.learning import outcome
from support.random_sharding import megatron

pytestmark = pytest.mark.skipif(not MPIRUN, reason="FGC_MPIRUN names no mpirun")
TRAIN = ["train", "model.fg", "--data", "data.npz", "--loss", "cross-entropy", "--optimizer", "adam", "--lr", 0.01]


def launch(fgc, ranks, *words, program=None):
    command = list(map(str, [MPIRUN, "-n", ranks, program or fgc.program, *words]))
    return subprocess.Popen(
        command, cwd=fgc.folder, env=fgc.job_environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(job, succeeds=True):
    printed = job.communicate(timeout=120)[0]
    assert (job.returncode == 0) == succeeds, printed
    return printed


def prepare(fgc, ranks=4):
    random = np.random.default_rng(1)
    np.savez(fgc.folder / "data.npz", x=random.normal(size=(36, 8)).astype("f4"), label=random.integers(0, 4, 36))
    fgc.write(
        "model.fg", megatron().replace(", 4))", f", {ranks}))").replace("(1, 4), (4, 1)", f"(1, {ranks}), ({ranks}, 1)")
    )


@pytest.mark.parametrize(
    ("ranks", "mode", "engine"),
    [
        (2, "data", "host"),
        (4, "data", "host"),
        (2, "semi-auto", "host"),
        (4, "semi-auto", "host"),
        (2, "semi-auto", "cuda-sim"),
    ],
)
def test_training_gives_the_losses_of_one_process(ranks, mode, engine, fgc):
    prepare(fgc, ranks)
    words = [*TRAIN, "--epochs", 3, "--log", "log.jsonl", "--save", "saved.npz", "--validation-data", "data.npz"]
    fgc(*words)
    alone = outcome(fgc)
    (fgc.folder / "saved.npz").unlink()
    printed = finish(
        launch(fgc, ranks, *words, "--devices", ranks, "--parallel", mode, "--engine", engine, "--bucket-size", 300)
    )
    assert printed.count("finished after 15 steps") == 1
    assert_close(outcome(fgc), alone, 1e-4)


def test_each_process_needs_a_gpu_unless_it_is_shown_only_its_own(fgc):
    prepare(fgc, 2)
    words = [*TRAIN, "--devices", 2, "--engine", "cuda-sim"]
    fgc.environment["FGC_SIM_GPUS"] = "1"
    assert "2 ranks would run on this machine, which has 1 GPU" in finish(launch(fgc, 2, *words), succeeds=False)
    fgc.write_script("bind", 'CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK exec fgc "$@"')
    assert "finished after" in finish(launch(fgc, 2, *words, program=fgc.folder / "bind"))
    fgc.environment["CUDA_VISIBLE_DEVICES"] = "0"
    assert "ncclCommInitRank" in finish(launch(fgc, 2, *words), succeeds=False)


def test_the_exports_of_eight_ranks(fgc):
    case = TESTDATA / "sharding/transposed_weight@2.10"
    finish(launch(fgc, 8, "run", case / "ranks", case / "in0.npz", "--devices", 8, "-o", "out"))
    assert_close(np.load(fgc.folder / "out/out0.npz"), np.load(case / "out0.npz"), 1e-5)


def test_another_count_of_ranks_is_refused(fgc):
    prepare(fgc)
    assert "started 2 ranks, but the plan is for 4 devices" in finish(launch(fgc, 2, *TRAIN, "--devices", 4), False)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_that_loses_a_rank_resumes_to_the_same_weights(how, fgc):
    prepare(fgc, 2)
    words = [*TRAIN, "--epochs", 600, "--save", "saved.npz", "--checkpoint-every", 7, "--resume"]
    finish(launch(fgc, 2, *words, "--devices", 2, "--checkpoint-dir", "unbroken"))
    unbroken = dict(np.load(fgc.folder / "saved.npz"))
    (fgc.folder / "saved.npz").unlink()

    job = launch(fgc, 2, *words, "--devices", 2, "--checkpoint-dir", "run")
    while not list(fgc.folder.glob("run/*.ckpt")):
        assert job.poll() is None
        time.sleep(0.001)
    ranks = [pid for task in Path(f"/proc/{job.pid}/task").iterdir() for pid in (task / "children").read_text().split()]
    os.kill(int(ranks[-1]), how)
    assert ("rank 1" if how == signal.SIGKILL else "interrupted") in finish(job, False)
    assert not (fgc.folder / "saved.npz").exists()

    subprocess.run(["cp", "-r", "run", "copy"], cwd=fgc.folder, check=True)
    assert "resuming" in finish(launch(fgc, 2, *words, "--devices", 2, "--checkpoint-dir", "run"))
    assert_close(np.load(fgc.folder / "saved.npz"), unbroken, 0)
    assert "resuming" in fgc(*words, "--devices", 4, "--checkpoint-dir", "copy")
    assert_close(np.load(fgc.folder / "saved.npz"), unbroken, 1e-2)


@pytest.mark.parametrize("ranks", [2, 3])
def test_large_tensors_go_in_pieces_sums_advance_unwatched_and_cores_are_shared(ranks, fgc):
    fgc.environment["PRTE_MCA_hwloc_default_binding_policy"] = "none"
    lines = finish(launch(fgc, ranks, program=fgc.program.parents[2] / "tests/e2e/mpi_rank")).splitlines()
    assert [line.split()[0] for line in lines] == ["cores:"] * ranks
    assert sum(int(line.split()[1]) for line in lines) <= max(ranks, len(os.sched_getaffinity(0)))


@needs("cc")
def test_the_launchers_library_is_preferred_to_any_other(fgc):
    prepare(fgc, 2)
    shell(fgc, "mkdir other; cc -shared -xc /dev/null -o other/libmpi.so.40")
    finish(
        launch(
            fgc,
            2,
            "LD_LIBRARY_PATH=other",
            "PATH=" + os.environ["PATH"],
            fgc.program,
            *TRAIN,
            "--devices",
            2,
            program="env",
        )
    )


def as_under_srun(fgc, tasks, *words):
    """mpirun stands in for `srun --mpi=pmix`: each task has PMIx and Slurm's variables, and none of mpirun's."""
    variables = f"-u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK SLURM_STEP_NUM_TASKS={tasks} SLURM_PROCID=$PMIX_RANK"
    fgc.write_script("task", f'exec env {variables} "$@"')
    return launch(fgc, 2, fgc.program, *words, program="./task")


def test_the_tasks_of_srun_join_one_job(fgc):
    prepare(fgc, 2)
    assert finish(as_under_srun(fgc, 2, *TRAIN, "--devices", 2)).count("finished after 5 steps") == 1


def test_a_library_that_counts_other_ranks_than_the_launcher_is_refused(fgc):
    prepare(fgc, 4)
    assert "of 2" in finish(as_under_srun(fgc, 4, *TRAIN, "--devices", 4), False)


def test_ranks_without_devices_each_say_that_they_work_alone(fgc):
    prepare(fgc)
    assert finish(launch(fgc, 2, *TRAIN)).count("each task does all the work by itself") == 2
