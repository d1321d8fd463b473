"""Times fgc beside llama.cpp, on the folder that make_llama.py wrote. README.md gives the method."""

import argparse
import contextlib
import ctypes
import json
import math
import os
import sqlite3  # noqa: F401 (llama_cpp needs it, and it needs a later libstdc++ than llama.cpp would load)
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from cases import load_arrays
from common import absolute_path, fgc_report, time_calls
from make_llama import JOBS, TRIALS
from workloads.llama import CAPACITY, GGUF_TYPES
from workloads.weights import Array

DIVERGENCE_SLACK = 1e-4  # So that of two exact engines, either passes.
# The peak that the kernel reports for a child starts from its parent's, so a small process starts the example.
PEAK_OF_EXAMPLE = """import resource, subprocess
subprocess.run("./a.out", check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
IGNORE_LOG = llama_cpp.llama_log_callback(lambda level, text, data: None)


class LlamaCpp:
    """A model with two contexts: one with flash attention, and one without."""

    def __init__(self, path: Path, threads: int) -> None:
        llama_cpp.llama_log_set(IGNORE_LOG, None)
        llama_cpp.llama_backend_init()
        self.folder = path.parent
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        self.vocabulary_size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        self.contexts = []
        for flash in (llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED, llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED):
            settings = llama_cpp.llama_context_default_params()
            settings.n_ctx, settings.n_threads, settings.n_threads_batch = CAPACITY, threads, threads
            settings.flash_attn_type = flash
            self.contexts.append(llama_cpp.llama_init_from_model(self.model, settings))

    def bind(self, context: Any, inputs: Path) -> Callable[[], Array]:
        """A function that rewinds the cache to the inputs' first position, reads their tokens, and gives logits."""
        with np.load(inputs) as archive:
            tokens, first = archive["tokens"], int(archive["positions"][0])
        pointer = tokens.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))
        batch = llama_cpp.llama_batch_get_one(pointer, len(tokens))

        def call(keep_alive: Array = tokens) -> Array:  # The batch only points at the tokens.
            llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, first, -1)
            if llama_cpp.llama_decode(context, batch):
                sys.exit("llama.cpp failed")
            return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (self.vocabulary_size,))

        return call

    def median_ms(self, context: Any, job: str, seconds: float) -> float:
        if job == "decode":
            self.bind(context, self.folder / "prompt.npz")()
        return time_calls(self.bind(context, self.folder / f"{job}.npz"), seconds)["median_ms"]

    def fastest_context(self, job: str, seconds: float) -> Any:
        return min(self.contexts, key=lambda context: self.median_ms(context, job, seconds))

    def close(self) -> None:
        for context in self.contexts:
            llama_cpp.llama_free(context)
        llama_cpp.llama_model_free(self.model)


def saved_logits(folder: Path) -> list[Array]:
    return [load_arrays(folder / f"out{k}.npz")[0] for k in range(TRIALS)]


def divergence(exact: list[Array], logits: list[Array]) -> float:
    """The mean Kullback-Leibler divergence of the next token's distribution from the exact one."""

    def log_softmax(rows: list[Array]) -> Any:
        x = np.array(rows, "f8").reshape(len(rows), -1)
        return x - np.logaddexp.reduce(x, 1, keepdims=True)

    want = log_softmax(exact)
    return float((np.exp(want) * (want - log_softmax(logits))).sum(1).mean())


def footprint(options: argparse.Namespace, precision: str) -> dict[str, float]:
    """The size of a package's weights, and the peak memory of its C example without the key-value cache, in MB."""
    with tempfile.TemporaryDirectory() as package:
        flags = ["--precision", precision, "--cpu", "native", "--name", "net", "-o", package]
        fgc_report(options.fgc, "compile", options.folder / "model.mindir", *flags)
        subprocess.run(["cc", "example.c", "libnet.a", "-lm", "-pthread"], cwd=package, check=True)
        peak_kb = int(subprocess.check_output([sys.executable, "-Sc", PEAK_OF_EXAMPLE], cwd=package))
        state = json.loads(Path(package, "manifest.json").read_text())["state"]
        cache_bytes = sum(4 * math.prod(tensor["shape"]) for tensor in state)
        return {
            "weights_mb": Path(package, "net.weights").stat().st_size / 1e6,
            "peak_mb": (1024 * peak_kb - cache_bytes) / 1e6,
            "gguf_mb": (options.folder / f"{precision}.gguf").stat().st_size / 1e6,
        }


def contest(options: argparse.Namespace, precision: str) -> dict[str, dict[str, Any]]:
    folder, seconds = options.folder, options.seconds
    trials, exact = [folder / f"trials/in{k}.npz" for k in range(TRIALS)], saved_logits(folder / "trials")
    own_precision = options.fgc_precision or precision
    flags = ["--threads", options.threads, *([] if own_precision == "f32" else ["--precision", own_precision])]

    def fgc(command: str, *words: object) -> Any:
        time.sleep(0.1)  # Long enough for the peer's threads to stop spinning.
        return fgc_report(options.fgc, command, folder / "model.mindir", *words, *flags)

    with tempfile.TemporaryDirectory() as results:
        fgc("run", *trials, "-o", results)
        ours = divergence(exact, saved_logits(Path(results)))
    report = {}
    with contextlib.closing(LlamaCpp(folder / f"{precision}.gguf", options.threads)) as peer:
        theirs = divergence(exact, [peer.bind(peer.contexts[0], trial)().copy() for trial in trials])
        print(f"{precision}: divergence {ours:.2g} for fgc, {theirs:.2g} for llama.cpp's {GGUF_TYPES[precision]}")
        for job in options.jobs:
            context, rounds = peer.fastest_context(job, seconds), []
            for _ in range(options.rounds):
                own_ms = fgc("bench", folder / f"{job}.npz", "--seconds", seconds)["median_ms"]
                rounds.append((own_ms, peer.median_ms(context, job, seconds)))
            fgc_ms, peer_ms = map(statistics.median, zip(*rounds, strict=True))
            speedup = statistics.median(other / own for own, other in rounds)
            print(f"  {job:12} fgc {fgc_ms:8.2f} ms, llama.cpp {peer_ms:8.2f} ms: {speedup:.2f}x", flush=True)
            report[f"{job}_{precision}"] = {
                "group": job,
                "fgc_ms": fgc_ms,
                "peer_ms": peer_ms,
                "divergence": [ours, theirs],
                "speedup": speedup if ours <= theirs + DIVERGENCE_SLACK else None,
            }
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=absolute_path)
    parser.add_argument("--fgc", type=absolute_path, required=True)
    parser.add_argument("--precisions", nargs="+", choices=GGUF_TYPES, default=list(GGUF_TYPES))
    parser.add_argument("--fgc-precision", choices=GGUF_TYPES, help="hold fgc to one")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.4)
    parser.add_argument("--sizes", action="store_true", help="also measure a package and its memory")
    parser.add_argument("--json", type=Path, help="also write the whole report here")
    options = parser.parse_args()
    workloads = {name: row for precision in options.precisions for name, row in contest(options, precision).items()}
    for job in options.jobs:
        if speedups := [row["speedup"] for row in workloads.values() if row["group"] == job and row["speedup"]]:
            print(
                f"{job}: the geometric mean of {len(speedups)} speed-ups is {statistics.geometric_mean(speedups):.2f}x"
            )
    sizes = {precision: footprint(options, precision) for precision in options.precisions if options.sizes}
    for precision, row in sizes.items():
        print(f"{precision}:", ", ".join(f"{name} {size:.1f}" for name, size in row.items()))
    if options.json:
        options.json.write_text(json.dumps({"workloads": workloads, "sizes": sizes}, indent=1) + "\n")
    if not all(row["speedup"] for row in workloads.values()):
        sys.exit("fgc strays further from float32 than llama.cpp does")


if __name__ == "__main__":
    main()
