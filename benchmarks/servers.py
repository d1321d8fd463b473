"""Measures parameter servers on the Wide&Deep of examples/recommender.py, with its skewed ids.

  cache  Steps a second with and without the cache, for one worker and three servers on four hosts with delayed links.
  size   A step's time with a million rows and with many more, while each process's own memory is capped.
  kills  Kills a rank at a random moment, again and again, and compares each resumed run with the unbroken one.

The two sides of a ratio take turns. `cache` needs root, to make its hosts.
"""

import argparse
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from common import absolute_path, memory_mb
from support.harness import MPI_SETTINGS, MPIRUN
from support.hosts import Hosts

FIELDS, FEATURES, HIDDEN = 26, 4, 64
MODEL = """
weight $wide = f32[{rows}, 1](...)
weight $deep = f32[{rows}, {width}](...)
{dense}
func @main(%ids: i32[?, {fields}], %dense: f32[?, {features}]) {{
  %vectors = EmbeddingLookup($deep, %ids, 0)
  %flat = Flatten(%vectors)
  %parts = MakeTuple(%flat, %dense)
  %features = Concat(%parts, 1)
  %layer = Dense(%features, $hidden.weight, $hidden.bias)
  %active = ReLU(%layer)
  %deep = Dense(%active, $out.weight, $out.bias)
  %numbers = EmbeddingLookup($wide, %ids, 0)
  %wide = ReduceSum(%numbers, (1), false)
  %logit = Add(%wide, %deep)
  return %logit {{initializers = ("normal 0 0.01 wide", "normal 0 0.01 deep")}}
}}
"""


def write_job(folder: Path, rows: int, width: int, examples: int) -> list[object]:
    """Writes a model whose tables the servers make, and its data. Gives the words that train it."""
    numbers = np.random.default_rng(0)
    shapes = {"hidden.weight": [HIDDEN, FIELDS * width + FEATURES], "hidden.bias": [HIDDEN]}
    shapes |= {"out.weight": [1, HIDDEN], "out.bias": [1]}
    dense = "\n".join(
        f"weight ${name} = f32{shape}({', '.join(f'{x:.4f}' for x in numbers.normal(0, 0.05, shape).ravel())})"
        for name, shape in shapes.items()
    )
    model, data = folder / f"{rows}.fg", folder / f"{rows}.npz"
    model.write_text(MODEL.format(rows=rows, width=width, dense=dense, fields=FIELDS, features=FEATURES))
    ranks = numbers.zipf(1.2, (examples, FIELDS)) % rows
    ids = (ranks * FIELDS + np.arange(FIELDS)) % rows * 2_654_435_761 % rows
    features = numbers.normal(size=(examples, FEATURES)).astype("f4")
    np.savez(data, ids=ids.astype("i4"), dense=features, label=(features[:, :1] + ids[:, :1] % 2 > 1).astype("f4"))
    return ["train", model, "--data", data, "--loss", "bce-with-logits", "--lr", 0.01, "--threads", 1]


def start(command: Sequence[object], environment: dict[str, str]) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    words = [*map(str, command), "--format", "json"]
    return subprocess.Popen(words, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)


def finish(job: subprocess.Popen[str]) -> Any:
    report, errors = job.communicate()
    if job.returncode:
        sys.exit(f"the job failed:\n{errors}{report}")
    return json.loads(report)


def ranks_of(job: subprocess.Popen[str]) -> list[int]:
    try:
        children = [(task / "children").read_text() for task in Path(f"/proc/{job.pid}/task").iterdir()]
    except OSError:
        return []
    return sorted(map(int, " ".join(children).split()))


def compare(title: str, first: Callable[[], float], second: Callable[[], float], rounds: int) -> None:
    pairs = [(first(), second()) if turn % 2 else (second(), first())[::-1] for turn in range(rounds)]
    ratios = [a / b for a, b in pairs]
    times = " and ".join(f"{statistics.median(side):.2f} ms" for side in zip(*pairs, strict=True))
    print(f"{title}: {times}, ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def measure_cache(options: argparse.Namespace, folder: Path) -> None:
    words = write_job(folder, 1_000_000, 16, 1000 * options.batch_size)
    words += ["--batch-size", options.batch_size, "--optimizer", options.optimizer, "--servers", 3]
    with Hosts(4, options.delay) as hosts:
        launcher, environment = hosts.mpirun(os.environ)
        epochs = {}

        def step_ms(cached: int) -> float:
            report = finish(start([*launcher, options.fgc, *words, "--embedding-cache", cached], environment))
            epochs[cached] = report["epochs"][0]
            return float(report["median_ms"])

        compare("a step without and with the cache", lambda: step_ms(0), lambda: step_ms(options.cache), options.rounds)
    for cached, epoch in sorted(epochs.items()):
        print(f"  --embedding-cache {cached}: {epoch}")


def measure_size(options: argparse.Namespace, folder: Path) -> None:
    """The same batches come again in each epoch, so after the first their rows are in memory.

    The servers choose where the tables lie, so the small one is in memory and the large one in files.
    """
    peaks: dict[int, float] = {}
    jobs = {rows: write_job(folder, rows, 20, 200 * options.batch_size) for rows in (options.rows, 1_000_000)}
    flags = ["--batch-size", options.batch_size, "--optimizer", options.optimizer, "--epochs", 20, "--servers", 2]
    capped = [MPIRUN, "-n", 3, "--bind-to", "none", "prlimit", f"--data={options.cap}", options.fgc]

    def step_ms(rows: int) -> float:
        job = start([*capped, *jobs[rows], *flags], {**os.environ, **MPI_SETTINGS, "TMPDIR": str(folder)})
        while job.poll() is None:
            for rank in ranks_of(job):
                try:
                    peaks[rows] = max(peaks.get(rows, 0), memory_mb("RssAnon", rank))
                except OSError:
                    continue  # It has just ended.
            time.sleep(0.25)
        return float(finish(job)["median_ms"])

    title = f"a step with {options.rows:,} and 1,000,000 rows"
    compare(title, lambda: step_ms(options.rows), lambda: step_ms(1_000_000), options.rounds)
    print("  the most memory of a rank's own:", " and ".join(f"{peaks[rows]:.0f} MiB" for rows in jobs))


def measure_kills(options: argparse.Namespace, folder: Path) -> None:
    run, saved = folder / "run", folder / "saved.npz"
    words = write_job(folder, 20_000, 16, 100 * options.batch_size)
    words += ["--batch-size", options.batch_size, "--optimizer", options.optimizer, "--epochs", 8, "--save", saved]
    words += ["--embedding-cache", 8000, "--checkpoint-dir", run, "--checkpoint-every", 30, "--resume"]

    def launch(servers: int) -> subprocess.Popen[str]:
        command = [MPIRUN, "-n", 2 + servers, "--bind-to", "none", options.fgc, *words, "--servers", servers]
        return start(command, {**os.environ, **MPI_SETTINGS})

    def from_nothing() -> float:
        shutil.rmtree(run, ignore_errors=True)
        began = time.monotonic()
        finish(launch(2))
        return time.monotonic() - began

    seconds = min(from_nothing(), from_nothing())  # The first also compiles.
    unbroken, chance, kills = dict(np.load(saved)), random.Random(options.seed), 0
    while kills < options.kills:
        shutil.rmtree(run)
        job, moment = launch(2), chance.uniform(0, seconds)
        time.sleep(moment)
        ranks, victim = ranks_of(job), kills % 4
        if len(ranks) == 4:
            os.kill(ranks[victim], signal.SIGKILL)
        said = job.communicate()[1]
        run.mkdir(exist_ok=True)
        if job.returncode == 0:
            continue  # It had not begun, or had ended.
        servers = chance.choice([1, 2, 3])
        left = sorted(path.name for path in run.iterdir())
        saved.unlink(missing_ok=True)
        finish(launch(servers))
        is_same = all(np.array_equal(array, unbroken[name]) for name, array in np.load(saved).items())
        print(f"{'server' if victim > 1 else 'worker'} killed at {moment:.2f} s, leaving {len(left)} entries;", end=" ")
        print(f"resumed on {servers} servers: {'the same bits' if is_same else 'DIFFERENT'}", flush=True)
        if not is_same or "rank" not in said:
            sys.exit(f"the folder held {left}, and the killed job said:\n{said}")
        kills += 1


def main() -> None:
    measures = {"cache": measure_cache, "size": measure_size, "kills": measure_kills}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fgc", type=absolute_path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--optimizer", default="lazy-adam")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--delay", type=float, default=0.001, help="seconds from one host to another")
    parser.add_argument("--cache", type=int, default=100_000, help="rows")
    parser.add_argument("--rows", type=int, default=100_000_000, help="each takes 84 bytes, and as much for each moment")
    parser.add_argument("--cap", type=int, default=2 * 10**9, help="bytes")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", default="/var/tmp", help="on a disk with room for the tables")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        measures[options.measure](options, Path(folder))


if __name__ == "__main__":
    main()
