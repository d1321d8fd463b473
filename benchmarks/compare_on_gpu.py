"""Times whole models on a GPU, beside PyTorch replaying a CUDA graph. The device folder's `./run` calls this.

A call takes its inputs from the host's memory, and ends when its result is there.
"""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fgc
import numpy as np
import torch
from seeded_graphs import LLAMA, NAMES, SeededGraph, write_graph
from workloads import torch_on_gpu
from workloads.table import WORKLOADS
from workloads.weights import Array

Call = Callable[[], Array]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
ROUNDS, TURN_SECONDS = 9, 0.03


def time_turn(call: Call) -> float:
    """The median microseconds of a call."""
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def error_of(got: Array, wanted: Array) -> float:
    return float(np.nan_to_num(np.sqrt(np.mean((got.astype("f8") - wanted) ** 2)) / wanted.std(), nan=np.inf))


def compare(title: str, own: Call, peers: Sequence[Call], exact: Array) -> bool:
    """PyTorch keeps its fastest setting. fgc's answer must be about as near to float32's as PyTorch's is."""
    peer = min(peers, key=time_turn)
    own_error, peer_error = error_of(own(), exact), error_of(peer(), exact)
    turns = [(time_turn(own), time_turn(peer)) for _ in range(ROUNDS)]
    own_time, peer_time = (statistics.median(side) for side in zip(*turns, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in turns)
    is_right = own_error <= max(1e-3, 2 * peer_error)
    figures = f"{own_time:10.1f}{peer_time:12.1f}{ratio:9.2f}{own_error:12.1e}{peer_error:12.1e}"
    print(f"{title:34}{figures}{'' if is_right else '  FAIL'}", flush=True)
    return is_right


def compare_model(name: str, graph: SeededGraph, packages: dict[str, Path]) -> bool:
    exact: dict[str, Array] = {}
    is_right = True
    for precision, package in packages.items():
        own = fgc.load(package)
        if name == "llama":
            twins = [torch_on_gpu.llama_twin(LLAMA, graph.weights, DTYPES[precision], way) for way in (False, True)]
        else:
            twins = torch_on_gpu.twins_of(WORKLOADS[name], graph.weights, DTYPES[precision])
        for job, inputs in graph.jobs.items():
            peers = [torch_on_gpu.as_cuda_graph(twin, inputs) for twin in twins]
            wanted = exact.setdefault(job, peers[0]().copy())
            is_right &= compare(f"{job} {precision}", functools.partial(own, *inputs), peers, wanted)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()

    def prepare(name: str) -> tuple[SeededGraph, dict[str, Path]]:
        graph, packages = write_graph(name, folder), {precision: folder / f"{name}-{precision}" for precision in DTYPES}
        command = [options.fgc, "compile", *graph.files, "--engine", "cuda", "--loadable", *["--tune"] * options.tune]
        for precision, package in packages.items():
            subprocess.run([*command, "--precision", precision, "-o", package], stdout=subprocess.DEVNULL)
        return graph, packages

    # Trials that shared the GPU would spoil one another's times.
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1 if options.tune else None) as pool:
        folder, failures = Path(scratch), 0
        prepared = list(pool.map(prepare, options.names))
        print(f"{'':34}{'fgc us':>10}{'PyTorch us':>12}{'ratio':>9}{'fgc error':>12}{'its error':>12}")
        for name, (graph, packages) in zip(options.names, prepared, strict=True):
            try:
                failures += not compare_model(name, graph, packages)
            except (fgc.Error, RuntimeError) as error:
                print(f"FAIL {name}: {error}", flush=True)
                failures += 1
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
