"""Fuzzes each reader for a while, from the tests' own files and from what earlier runs kept."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2] / "tests"
STATE = Path(os.environ["FGC_DEV_DIR"]) / "fuzz"
LONGEST = 40_000
SEEDS = {
    "mindir": ["testdata/**/*.mindir"],
    "text": ["filetests/**/*.fg", "testdata/programs/*.fg"],
    "dump": ["testdata/failures/*/analyze_fail.*", "testdata/dumps/*.ir"],
    "log": ["testdata/failures/*/log.txt"],
    "script": ["testdata/failures/*/program.txt"],
    "notebook": ["testdata/failures/*/program.txt"],
    "settings": ["../.github/workflows/*.yml", "testdata/**/manifest.json"],
    "checkpoint": ["testdata/**/*.ckpt", "testdata/**/*.safetensors"],
    "slice": ["testdata/servers/**/server-*.ckpt"],
    "boost": ["testdata/boost/*.json"],
    "numpy": ["testdata/containers/*.npz", "testdata/models/mint_*/*.npz"],
    "manifest": ["testdata/**/manifest.json"],
}
# The sanitizers make fgc ten or more times slower, and three times larger. `./dev damage` holds it to the real limits.
LIMITS = [f"-max_len={LONGEST}", "-timeout=120", "-rss_limit_mb=6000", "-malloc_limit_mb=2000"]


def as_notebook(script: str) -> bytes:
    frame = "Cell In[1], line 1\n----> 1 " + script.splitlines()[0]
    error = {"output_type": "error", "ename": "ValueError", "evalue": "bad", "traceback": [frame, "ValueError: bad"]}
    cells = [
        {"cell_type": "code", "execution_count": count, "source": part.splitlines(keepends=True), "outputs": [error]}
        for count, part in enumerate(script.split("\n\n\n"), 1)
    ]
    return json.dumps({"nbformat": 4, "cells": cells}, indent=1).encode()


def seeds_of(reader: str) -> list[bytes]:
    seeds = [path.read_bytes() for pattern in SEEDS[reader] for path in sorted(TESTS.glob(pattern))]
    if reader == "numpy":  # An archive's checksums would shield the arrays in it.
        seeds += [b"\x93NUMPY" + array for seed in seeds for array in seed.split(b"\x93NUMPY")[1:]]
    if reader == "notebook":
        seeds = [as_notebook(seed.decode()) for seed in seeds]
    return [seed for seed in seeds if len(seed) <= LONGEST]


def fuzz(reader: str, options: argparse.Namespace) -> bool:
    kept, log = STATE / reader, STATE / f"{reader}.log"
    kept.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds_of(reader)):
        (kept / f"seed{number}").write_bytes(seed)
    command = [options.fuzzer, kept, *LIMITS, f"-max_total_time={round(60 * options.minutes)}", "-print_final_stats=1"]
    with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"FGC_READER": reader, "TMPDIR": scratch}
        done = subprocess.run([*command, f"-artifact_prefix={options.o}/{reader}-"], env=environment, stderr=output)
    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    verdict = f"a finding, which {log} describes" if done.returncode else "no finding"
    print(f"{reader}: {int(runs[-1]) if runs else 0:,} inputs, {verdict}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer")
    parser.add_argument("minutes", type=float, help="for each reader")
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("-o", type=Path, default=Path("dist/failures"), help="where the input of a finding goes")
    options = parser.parse_args()
    options.o.mkdir(parents=True, exist_ok=True)
    # As deep as the stack that fgc gives itself.
    resource.setrlimit(resource.RLIMIT_STACK, (2**30, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(not all(list(pool.map(lambda reader: fuzz(reader, options), options.only))))


if __name__ == "__main__":
    sys.exit(main())
