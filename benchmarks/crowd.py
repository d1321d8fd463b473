"""Counts the calls that several processes make together with default threads, beside those with one thread each.

The two settings take turns, and each round gives one ratio. A process alone shows what the threads still gain.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path


def calls(command: list[str], processes: int) -> int:
    running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(processes)]
    reports = [process.communicate()[0] for process in running]
    if any(process.returncode for process in running):
        sys.exit(f"{' '.join(command)} failed")
    return sum(json.loads(report)["calls"] for report in reports)


def ratio(command: list[str], processes: int, default_first: bool) -> float:
    settings = {"default": command, "one": [*command, "--threads", "1"]}
    counts = {name: calls(settings[name], processes) for name in sorted(settings, reverse=not default_first)}
    return counts["default"] / counts["one"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc")
    parser.add_argument("models", type=Path, help="a folder with model.mindir and in0.npz in a folder for each model")
    parser.add_argument("--only", nargs="+", default=["lstm", "minilm", "resnet50"], metavar="MODEL")
    parser.add_argument("--processes", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", default="3")
    options = parser.parse_args()
    print(" " * 18, *(f"{title:>9}" for title in ["processes", "median", "least", "greatest"]), flush=True)
    for name in options.only:
        files = [str(options.models / name / file) for file in ("model.mindir", "in0.npz")]
        command = [options.fgc, "bench", *files, "--format", "json", "--seconds"]
        calls([*command, "0"], 1)  # So that the timed processes find it compiled, and start together.
        for processes in options.processes:
            ratios = [ratio([*command, options.seconds], processes, turn % 2 == 0) for turn in range(options.rounds)]
            figures = (f"{summary(ratios):9.2f}" for summary in (statistics.median, min, max))
            print(f"{name:18} {processes:9}", *figures, flush=True)


if __name__ == "__main__":
    main()
