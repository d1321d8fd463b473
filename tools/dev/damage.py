"""Gives fgc truncated and mutated corpus files. Each run must end soon, in little memory, with a documented status."""

import argparse
import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MOST_SECONDS = 10
MOST_KILOBYTES = 2_000_000
LARGEST_FILE = 4_000_000
RUN = ["run", "model.mindir", "in0.npz", "--engine", "interpreter", "--max-trips", "2000"]
NUMBERS = [b"0", b"-1", b"65536", b"2147483648", b"9223372036854775807", b"99999999999999999999"]


def commands_for(path: Path) -> list[list[str]]:
    """They run in a copy of the file's folder. There are none for a file that fgc would not read."""
    runs = path.with_name("model.mindir").exists() and path.with_name("in0.npz").exists()
    if path.name == "model.mindir" and runs:
        return [["check", path.name, "--cost"], RUN, ["shard", path.name, "--devices", "2", "--parallel", "auto"]]
    if path.name == "in0.npz" and runs:
        return [RUN]
    if path.suffix in (".ckpt", ".safetensors"):
        return [["show", path.name]]
    if path.suffix in (".mindir", ".ir", ".dat"):
        return [["check", path.name], ["show", path.name, "--ir"]]
    if path.name == "log.txt" or (path.suffix == ".py" and path.with_name("log.txt").exists()):
        return [["check", "log.txt", "--source", "."]]
    return []


def damaged(whole: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = (rng.randrange(len(whole) + 1) for _ in range(2))
        length = rng.choice([1, 4, 40, 400])
        number = re.compile(rb"\d+").search(whole, at)
        options = [
            whole[:at],
            whole[:at] + whole[at + length :],
            whole[:at] + whole[other : other + length] + whole[at:],
        ]
        options += [whole[:at] + bytes([byte]) + whole[at + 1 :] for byte in (0, 1, 127, 255, *rng.randbytes(3))]
        if number:
            options += [whole[: number.start()] + rng.choice(NUMBERS) + whole[number.end() :]] * 2
        whole = rng.choice(options)
    return whole


def misbehaviour(command: list[str], folder: Path) -> str:
    """What is wrong with the way the command ends, or nothing."""
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    deadline, problem = time.monotonic() + MOST_SECONDS, ""
    while not problem and process.poll() is None:
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        if peak and int(peak[1]) > MOST_KILOBYTES:
            problem = "too much memory"
        elif time.monotonic() > deadline:
            problem = "too slow"
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
    process.kill()
    if process.wait() not in (0, 1, 2):
        return problem or f"status {process.returncode}"
    return problem


def attempt(seed: int, kinds: list[list[Path]], options: argparse.Namespace) -> bool:
    rng = random.Random(seed)
    source = rng.choice(rng.choice(kinds))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for neighbour in source.parent.iterdir():
            if neighbour.is_file() and neighbour.stat().st_size <= LARGEST_FILE:
                shutil.copyfile(neighbour, folder / neighbour.name)
        (folder / source.name).write_bytes(damaged(source.read_bytes(), rng))
        for words in commands_for(source):
            if problem := misbehaviour([options.fgc, *words], folder):
                shutil.copytree(folder, options.o / str(seed), dirs_exist_ok=True)
                print(f"{options.o / str(seed)}: fgc {' '.join(words)}: {problem}", flush=True)
                return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("-o", type=Path, default=Path("dist/failures"), help="where the files of a failure go")
    options = parser.parse_args()
    by_suffix: dict[str, list[Path]] = {}
    for path in sorted(options.corpus.rglob("*")):
        if path.is_file() and path.stat().st_size <= LARGEST_FILE and commands_for(path):
            by_suffix.setdefault(path.suffix, []).append(path)
    kinds = [*by_suffix.values(), *[by_suffix[".mindir"]] * 4]  # Most of fgc lies behind a model.
    seeds = range(options.first, options.first + options.count)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda seed: attempt(seed, kinds, options), seeds))
    print(f"damaged files: {passed} passed, {len(seeds) - passed} failed")
    return int(passed < len(seeds))


if __name__ == "__main__":
    sys.exit(main())
