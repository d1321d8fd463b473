"""Parameter servers as ranks of a job under real Open MPI, on one host and on several."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.harness import MPIRUN, assert_close
from support.hosts import Hosts, can_make_hosts
from support.learning import outcome, records, saved
from support.tables import ON_SERVER, clicks, lookups, trained

pytestmark = pytest.mark.skipif(not MPIRUN, reason="FGC_MPIRUN names no mpirun")
CACHE = ["--embedding-cache", 200]


def start(fgc, launcher, environment, *words):
    command = list(map(str, [*launcher, fgc.program, *words]))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=fgc.folder, env=environment, text=True, **streams)


def launch(fgc, ranks, *words):
    return start(fgc, [MPIRUN, "-n", ranks], fgc.job_environment(), *words)


def finish(job, succeeds=True):
    printed = job.communicate(timeout=120)[0]
    assert (job.returncode == 0) == succeeds, printed
    return printed


def assert_each_job_matches_one_process(fgc, words, jobs):
    """A job is a function that starts it with some words."""
    alone = trained(fgc, *words)
    metrics = [pytest.approx(record["validation"], rel=1e-4) for record in records(fgc, "validation")]
    for job in jobs:
        for cache in ([], CACHE):
            (fgc.folder / "saved.npz").unlink()
            assert finish(job(*words, *cache)).count("finished after") == 1
            assert_close(outcome(fgc), alone, 1e-4)
            assert [record["validation"] for record in records(fgc, "validation")] == metrics


def wide_and_deep(fgc, optimizer):
    return [*clicks(fgc), "--epochs", 3, "--optimizer", optimizer, "--lr", 0.02, "--validation-data", "data.npz"]


@pytest.mark.parametrize("optimizer", ["lazy-adam", "adam"])
def test_one_or_two_workers_with_one_or_two_servers(optimizer, fgc):
    jobs = [
        lambda *words, n=workers + servers, servers=servers: launch(fgc, n, *words, "--servers", servers, *ON_SERVER)
        for workers in (1, 2)
        for servers in (1, 2)
    ]
    assert_each_job_matches_one_process(fgc, wide_and_deep(fgc, optimizer), jobs)


@pytest.mark.parametrize("workers", [2, 3])
def test_a_branch_on_the_whole_batch_with_a_dynamic_loss_scale(workers, fgc):
    words = [*lookups(fgc, "branch")[0], "--optimizer", "lazy-adam", "--loss-scale", "dynamic", "--epochs", 2]
    words += ["--initial-loss-scale", 3e38, "--clip-norm", 0.1, "--validation-data", "data.npz"]
    jobs = [lambda *words: launch(fgc, workers + 1, *words, "--servers", 1, "--on-server", "table")]
    assert_each_job_matches_one_process(fgc, words, jobs)


@pytest.mark.skipif(not can_make_hosts(), reason="network namespaces need root")
@pytest.mark.parametrize("delay", [0, 0.001])
def test_four_hosts_over_tcp(delay, fgc):
    with Hosts(4, delay) as hosts:
        launcher, environment = hosts.mpirun(fgc.job_environment())
        servers = 3 if delay else 2
        jobs = [lambda *words: start(fgc, launcher, environment, *words, "--servers", servers, *ON_SERVER)]
        assert_each_job_matches_one_process(fgc, wide_and_deep(fgc, "lazy-adam"), jobs)
        fetched = sum(record["bytes_received"] for record in records(fgc, "mean_loss"))
        assert sum(traffic.sent for traffic in hosts.traffic()[-servers:]) > fetched > 50_000


@pytest.mark.parametrize(("victim", "how"), [(0, signal.SIGKILL), (3, signal.SIGKILL), (2, signal.SIGTERM)])
def test_a_job_that_loses_a_rank_resumes_to_the_same_weights(victim, how, fgc):
    words = [*clicks(fgc), "--optimizer", "lazy-adam", "--epochs", 60, *ON_SERVER, *CACHE, "--checkpoint-every", 25]
    words += ["--resume", "--checkpoint-dir"]
    finish(launch(fgc, 4, *words, "unbroken", "--servers", 2))
    unbroken = saved(fgc)
    (fgc.folder / "saved.npz").unlink()

    job = launch(fgc, 4, *words, "run", "--servers", 2)
    while not list(fgc.folder.glob("run/*.ckpt")):
        assert job.poll() is None
        time.sleep(0.001)
    ranks = [pid for task in Path(f"/proc/{job.pid}/task").iterdir() for pid in (task / "children").read_text().split()]
    os.kill(int(ranks[victim]), how)
    assert (f"rank {victim}" if how == signal.SIGKILL else "interrupted") in finish(job, False)
    assert not (fgc.folder / "saved.npz").exists()

    assert "resuming" in finish(launch(fgc, 5, *words, "run", "--servers", 3))
    assert_close(saved(fgc), unbroken, 0)


def test_a_job_with_no_room_for_its_workers_is_refused(fgc):
    words = [*clicks(fgc), "--optimizer", "sgd", *ON_SERVER, "--servers", 2]
    assert "started 2 ranks, but the job is for 1 worker and 2 servers" in finish(launch(fgc, 2, *words), False)
    assert "for 2 workers and 2 servers" in finish(launch(fgc, 3, *words, "--devices", 2), False)


def test_a_servers_own_error_is_shown(fgc):
    words = [*clicks(fgc), *ON_SERVER, "--servers", 1, "--checkpoint-dir", "run", "--resume", "--optimizer"]
    fgc(*words, "adagrad", "--freeze", "deep", "--freeze", "wide")
    assert "no `accum.wide.embedding_table`" in finish(launch(fgc, 2, *words, "adagrad", "--epochs", 2), False)
