"""Times the step that `fgc train` builds from a forward export, beside MindSpore's export of the whole step.

Both go through `fgc train` on the same data, taking turns. `fgc bench` of the exported step is a third turn.
"""

import argparse
import contextlib
import json
import multiprocessing
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import absolute_path, memory_mb
from workloads.table import WORKLOADS, Optimizer

BATCHES = 8


def export(name: str, folder: Path) -> None:
    import mindspore as ms
    from workloads import cells

    ms.set_context(mode=ms.GRAPH_MODE)
    workload, rng = WORKLOADS[name], np.random.RandomState(0)
    weights = workload.first_weights(rng)
    batches = [workload.inputs(rng) for _ in range(BATCHES)]
    inputs = [ms.Tensor(array) for array in batches[0]]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        forward = cells.load(workload.cell(), weights).set_train()
        ms.export(forward, *inputs[:-1], file_name="forward", file_format="MINDIR")
        ms.export(cells.build(workload, weights), *inputs, file_name="step", file_format="MINDIR")
        np.savez("batch.npz", *batches[0])
        *columns, labels = map(np.concatenate, zip(*batches, strict=True))
        np.savez("data.npz", *columns, label=labels)


def measure(command: list[str], folder: Path) -> tuple[dict[str, Any], float]:
    """The report, and the peak memory in MB. The kernel's own count for a child would include this process."""
    peak = 0.0
    with open(folder / "report.json", "w") as report:
        process = subprocess.Popen([*command, "--format", "json"], cwd=folder, stdout=report, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, memory_mb("VmHWM", process.pid))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed in {folder}")
    return json.loads((folder / "report.json").read_text()), peak


def own_step(optimizer: Optimizer, options: argparse.Namespace) -> list[str]:
    kind, rate = optimizer
    command = [options.fgc, "train", "forward.mindir", "--data", "data.npz", "--no-shuffle", "--loss", "cross-entropy"]
    command += ["--threads", str(options.threads), "--optimizer", kind, "--lr", str(rate)]
    return command + (["--momentum", "0.9"] if kind == "momentum" else [])


def compare(name: str, optimizer: Optimizer, folder: Path, options: argparse.Namespace) -> None:
    shared = ["--threads", str(options.threads)]
    own = own_step(optimizer, options)
    exported = [options.fgc, "train", "step.mindir", "--data", "data.npz", "--no-shuffle", *shared]
    bench = [options.fgc, "bench", "step.mindir", "batch.npz", *shared]

    losses = []
    for command in (own, exported):
        measure([*command, "--log", "log.jsonl"], folder)
        losses.append([json.loads(line)["loss"] for line in (folder / "log.jsonl").read_text().splitlines()[:3]])
    np.testing.assert_allclose(losses[0], losses[1], rtol=1e-3)  # A training workload's case has three steps too.
    # Enough epochs for a turn of about a second.
    guess_ms = measure(bench, folder)[0]["median_ms"]
    epochs = ["--epochs", str(max(3, int(1000 / BATCHES / guess_ms)))]
    rounds = [[measure(c, folder) for c in (own + epochs, exported + epochs, bench)] for _ in range(options.rounds)]
    times = [[report["median_ms"] for report, _ in turns] for turns in rounds]
    columns = [f"{statistics.median(column):.4g}" for column in zip(*times, strict=True)]
    columns += [f"{statistics.median(turns[other] / turns[0] for turns in times):.2f}" for other in (1, 2)]
    columns += [f"{statistics.median(turns[turn][1] for turns in rounds):.1f}" for turn in range(3)]
    print(f"{name:18}", *(f"{column:>9}" for column in columns), flush=True)


def compare_amp(name: str, optimizer: Optimizer, folder: Path, options: argparse.Namespace) -> None:
    """fgc's own step in float32, beside the same in bfloat16."""
    plain = [*own_step(optimizer, options), "--epochs", "4"]
    commands = (plain, [*plain, "--amp", "O1", "--amp-dtype", "bfloat16"])
    times = [[measure(command, folder)[0]["median_ms"] for command in commands] for _ in range(options.rounds)]
    wide, narrow = map(statistics.median, zip(*times, strict=True))
    speedup = statistics.median(first / second for first, second in times)
    print(f"{name:18} float32 {wide:.4g} ms, bfloat16 {narrow:.4g} ms: {speedup:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=lambda path: str(absolute_path(path)))
    parser.add_argument("models", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD")
    parser.add_argument("--amp", action="store_true", help="time mixed precision in place of the exported step")
    options = parser.parse_args()
    titles = ["own ms", "exported", "bench", "speed-up", "on bench", "own MB", "exported", "bench"]
    if not options.amp:
        print(" " * 18, *(f"{title:>9}" for title in titles), flush=True)
    for name, workload in WORKLOADS.items():
        if not workload.optimizer or name not in (options.only or [name]):
            continue
        folder = options.models.resolve() / name
        if not (folder / "data.npz").exists():
            exporter = multiprocessing.Process(target=export, args=(name, folder))
            exporter.start()
            exporter.join()
        (compare_amp if options.amp else compare)(name, workload.optimizer, folder, options)


if __name__ == "__main__":
    main()
