"""Times fgc and its peers side by side, on a folder of cases. README.md gives the method.

It imports no NumPy, because the peak memory that the kernel reports for a child starts from its parent's.
"""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import signal
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import absolute_path
from contestants import (
    ERROR_BUDGETS,
    GROUPS,
    PEERS,
    Case,
    Contestant,
    EngineError,
    Fgc,
    Peer,
    peer_options,
    peer_thread_counts,
)

CORES = sorted(os.sched_getaffinity(0))
TRIAL_ROUNDS = 2  # After these, each peer keeps only its fastest setting.
# The options of peers start with these words when they compute in the lower precision.
LOW_PRECISION_OPTIONS = {"bf16": "default", "int8": "int8"}


class Contest:
    """One workload. Its engines start one by one, and then take turns."""

    def __init__(self, case: Case, options: argparse.Namespace) -> None:
        self.case, self.options = case, options
        self.contestants: list[Contestant] = []
        self.tried: list[dict[str, Any]] = []  # Every setting, after the trial rounds.
        self.notes: list[str] = []  # Why an engine was left out.

    def run(self) -> dict[str, Any]:
        """Returns the workload's part of the report."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self.start_engines(Path(scratch))
                self.play(range(min(TRIAL_ROUNDS, self.options.rounds)))
                self.keep_fastest_settings()
                self.play(range(TRIAL_ROUNDS, self.options.rounds))
            finally:
                for contestant in self.contestants:
                    contestant.close()
        best = min(self.peers(), key=Contestant.median_ms, default=None)
        fgc = next((contestant for contestant in self.contestants if isinstance(contestant, Fgc)), None)
        return {
            "group": self.case.group,
            "gflop": self.case.gflop,
            "engines": {contestant.name: contestant.report() for contestant in self.contestants},
            "best_peer": best.name if best else None,
            "speedup": self.speedup(fgc, best) if fgc and best else None,
            "tried": self.tried,
            "notes": self.notes,
        }

    def peers(self) -> list[Peer]:
        return [contestant for contestant in self.contestants if isinstance(contestant, Peer)]

    @contextlib.contextmanager
    def noting_failure(self, label: str) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            self.notes.append(f"{label}: {error}")

    def start_engines(self, scratch: Path) -> None:
        case, options = self.case, self.options
        for name in options.engines or [name for name, kind in PEERS.items() if case.group in kind.groups]:
            with self.noting_failure(name):
                self.start_peer(name, scratch)
        if options.fgc:
            with self.noting_failure("fgc"):
                precision = options.fgc_precision or options.precision
                self.contestants.append(Fgc(options.fgc, options.threads, case, precision, scratch))

    def start_peer(self, name: str, scratch: Path) -> None:
        if not importlib.util.find_spec(PEERS[name].package):
            raise EngineError("not installed")
        precision = self.options.precision
        for option in peer_options(name, self.case, precision):
            for threads in peer_thread_counts(name, self.case, self.options.threads):
                with self.noting_failure(f"{name} {option} on {threads}"):
                    self.contestants.append(Peer(name, option, threads, self.case, precision, scratch))

    def play(self, rounds: range) -> None:
        for number in rounds:
            first = number % max(len(self.contestants), 1)  # Each round starts with a different engine.
            for contestant in self.contestants[first:] + self.contestants[:first]:
                if self.is_hopeless(contestant):
                    continue
                try:
                    contestant.turns.append(contestant.measure(self.options.seconds))
                except EngineError as error:
                    self.notes.append(f"{contestant.name}: {error}")
                    self.drop(contestant)

    def is_hopeless(self, contestant: Contestant) -> bool:
        """A peer that needs over a second, and five times as long as another, gets only one turn."""
        timed = [peer for peer in self.peers() if peer.turns]
        return contestant in timed and contestant.median_ms() > max(1000, 5 * min(map(Contestant.median_ms, timed)))

    def keep_fastest_settings(self) -> None:
        self.tried = [{"engine": each.name, **each.facts, "median_ms": each.median_ms()} for each in self.contestants]
        seen = set()
        for contestant in sorted(self.contestants, key=Contestant.median_ms):
            if contestant.name in seen:
                self.drop(contestant)
            seen.add(contestant.name)

    def drop(self, contestant: Contestant) -> None:
        contestant.close()
        self.contestants.remove(contestant)

    def speedup(self, fgc: Contestant, best: Contestant) -> float | None:
        """There is none if fgc buys its speed with more error than the most accurate peer has at that precision."""
        precision = self.options.precision
        if precision != "f32":
            rows = [row for row in self.tried if row.get("option", "").startswith(LOW_PRECISION_OPTIONS[precision])]
            # A peer within the float32 tolerance did not lower its precision after all.
            errors = [row["error"] for row in rows if row["error"] > self.case.tolerance]
            least = min(errors, default=ERROR_BUDGETS[precision])
            if fgc.facts.get("error", 0) > least:
                self.notes.append(f"fgc: its error is over a peer's {least:.2g}")
                return None
        # The machine's speed drifts, so only turns of the same round are compared.
        return statistics.median(theirs / ours for theirs, ours in zip(best.rounds_ms(), fgc.rounds_ms(), strict=False))


def print_workload(name: str, result: dict[str, Any]) -> None:
    print(f"\n{name} ({result['group']}" + (f", {result['gflop']:.3g} GFLOP)" if result["gflop"] else ")"))
    print(f"  {'engine':14}{'median ms':>11}{'spread':>8}{'GFLOP/s':>9}{'first s':>9}{'RSS MB':>8}{'error':>9}", end="")
    print("  threads, option")
    for engine, row in result["engines"].items():
        spread = (max(row["rounds_ms"]) - min(row["rounds_ms"])) / row["median_ms"]
        rate = f"{result['gflop'] / row['median_ms'] * 1e3:.1f}" if result["gflop"] else "-"
        error = f"{row['error']:.2g}" if "error" in row else "-"
        print(
            f"  {engine:14}{row['median_ms']:11.4g}{spread:8.0%}{rate:>9}{row['first_answer_s']:9.2f}"
            f"{row['peak_rss_mb']:8.0f}{error:>9}  {row['threads']} {row.get('option', '')}".rstrip()
        )
    speedup = f"; fgc's speed-up over it: {result['speedup']:.2f}x" if result["speedup"] else ""
    print(f"  best peer: {result['best_peer']}{speedup}")
    for note in result["notes"]:
        print("  skipped", note)
    sys.stdout.flush()


def print_means(results: list[dict[str, Any]]) -> None:
    for group in GROUPS:
        speedups = [result["speedup"] for result in results if result["group"] == group]
        if known := [speedup for speedup in speedups if speedup]:
            print(
                f"{group}: fgc's speed-up over the best peer is {statistics.geometric_mean(known):.2f}x, "
                f"the geometric mean of {len(known)} of {len(speedups)} workloads"
            )


def parse_arguments() -> tuple[argparse.Namespace, list[Case]]:
    def names(text: str) -> list[str]:
        return text.split(",")

    precisions = ["f32", *ERROR_BUDGETS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=absolute_path)
    parser.add_argument("--fgc", type=absolute_path, help="the program; without it, only the peers are timed")
    parser.add_argument("--only", type=names, help="workloads or groups (dense, control, training), with commas")
    parser.add_argument("--engines", type=names, help="peers, with commas, from: " + " ".join(PEERS))
    parser.add_argument("--precision", choices=precisions, default="f32", help="the lowest that an engine may use")
    parser.add_argument("--fgc-precision", choices=precisions, help="hold fgc to another")
    parser.add_argument("--threads", type=int, default=len(CORES))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.25, help="of each engine's turn in a round")
    parser.add_argument("--json", type=Path, help="also write the whole report here")
    options = parser.parse_args()
    cases = [Case.read(path.parent) for path in sorted(options.models.glob("*/case.json"))]
    only = options.only or GROUPS
    unknown = set(only) - {*GROUPS, *(case.folder.name for case in cases)} | set(options.engines or []) - set(PEERS)
    if unknown:
        parser.error("unknown, or not made: " + " ".join(sorted(unknown)))
    if not 1 <= options.threads <= len(CORES) or options.rounds < 1:
        parser.error(f"--threads must be from 1 to {len(CORES)}, and --rounds at least 1")
    if options.fgc and not (options.fgc.is_file() and os.access(options.fgc, os.X_OK)):
        parser.error(f"cannot run {options.fgc}")
    cases = [case for case in cases if case.folder.name in only or case.group in only]
    if options.precision != "f32":
        cases = [case for case in cases if case.has("trials")]
        options.engines = options.engines or ["onnxruntime", "openvino"]
    if not cases:
        parser.error(f"{options.models} has no such cases at precision {options.precision}")
    return options, sorted(cases, key=lambda case: GROUPS.index(case.group))


def main() -> None:
    options, cases = parse_arguments()
    os.sched_setaffinity(0, CORES[: options.threads])  # Every engine inherits it.
    for number in (signal.SIGTERM, signal.SIGHUP):  # Unwind, or stopped peers would stay behind.
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    installed = [kind.package for kind in PEERS.values() if importlib.util.find_spec(kind.package)]
    load = os.getloadavg()[0]
    if load > 0.5:
        print(f"The load average is {load:.1f}. Timings from a busy machine mean little.")
    results: dict[str, dict[str, Any]] = {}
    report = {
        "threads": options.threads,
        "precision": options.precision,
        "load_at_start": load,
        "versions": {package: importlib.metadata.version(package) for package in installed},
        "workloads": results,
    }
    for case in cases:
        results[case.folder.name] = Contest(case, options).run()
        print_workload(case.folder.name, results[case.folder.name])
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")
    print_means(list(results.values()))
    if options.fgc and any(
        "fgc" not in each["engines"] or (each["best_peer"] and not each["speedup"]) for each in results.values()
    ):
        sys.exit("fgc failed on some workloads")


if __name__ == "__main__":
    main()
