"""Runs fgc on recorded cases, and compares what it does with what MindSpore did.

A case is a folder with a case.json, whose keys say what is asked of fgc:

  calls    `run` gives outK.npz for each inK.npz, in order on one instance, and leaves weights.npz if there is one.
           Shapes, dtypes, integers and bools must match exactly. Floats must lie within `tolerance` times the tensor's
           largest expected magnitude. In a `random` case, only shapes and dtypes count.
  flags    `train` with these flags gives the `losses` and weights.npz.
  shard    `shard` agrees with MindSpore's plan or refusal, and the sharded run gives the unsharded answers.
  kind     `check` on the log and dump gives this kind of error, with its `line`, `mentions` and help, and no other.
  warning  `check` gives this warning, and few others.
  sound    `check` finds no error in net.py.

With none of them, the case holds dumps, which `show --ir` must read.
The status is 0 only if some case ran and none failed.
"""

import argparse
import fnmatch
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Json: TypeAlias = dict[str, Any]
Strategies: TypeAlias = dict[str, list[list[int]]]  # By an operator's scope.
Tally: TypeAlias = tuple[str, bool]  # Something that is counted but is no reason to fail, and whether fgc achieved it.

ANSWERS = ("case.json", "out*.npz", "weights.npz")
MODES = {"data_parallel": "data", "semi_auto_parallel": "semi-auto", "auto_parallel": "auto"}
LONGEST_DIAGNOSTIC = 900  # Characters. Echoing MindSpore's log is no explanation.
ZERO_SCALE = 0.01  # Terms that cancel exactly in MindSpore need not under a fused multiply-add.
MOST_WARNINGS = 3  # Different ones, for a model with one flaw.
NUMBERS = ["zero", "one|single", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
DTYPES = {
    "float16": "f16|fp16|half",
    "float32": "f32|fp32",
    "float64": "f64|fp64|double",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "bool": "i1|boolean",
}


class MismatchError(Exception):
    """fgc's behaviour is not what the case expects."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise MismatchError(message)


def compare_tensor(label: str, got: NDArray[Any], want: NDArray[Any], tolerance: float | None) -> None:
    """With no tolerance, as for random results, only the types are compared."""
    require(
        (got.dtype, got.shape) == (want.dtype, want.shape),
        f"{label}: {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}",
    )
    if tolerance is None:
        return
    if want.dtype.kind not in "fc":
        require(np.array_equal(got, want), f"{label}: {np.sum(got != want)} of {want.size} values differ")
        return
    finite = np.isfinite(want)
    require(np.array_equal(got[~finite], want[~finite], equal_nan=True), f"{label}: NaN or inf misplaced")
    wide = np.result_type(want.dtype, np.float64)
    got, want = got[finite].astype(wide), want[finite].astype(wide)
    error, scale = np.abs(got - want).max(initial=0), np.abs(want).max(initial=0) or ZERO_SCALE
    require(error <= tolerance * scale, f"{label}: error {error / scale:.2g} of the largest value, over {tolerance:g}")


def compare_archive(got_path: Path, want_path: Path, tolerance: float | None, extras_allowed: bool = False) -> None:
    require(got_path.exists(), f"{got_path.name} was not written")
    got, want = np.load(got_path), np.load(want_path)
    wrong = set(want) - set(got) if extras_allowed else set(want) ^ set(got)
    require(not wrong, f"{want_path.name}: missing or extra keys {sorted(wrong)[:4]}")
    for key in want:
        compare_tensor(f"{want_path.name}[{key}]", got[key], want[key], tolerance)


def compare_strategies(got: Strategies, want: Strategies, export: bytes) -> None:
    """Compares the operators in the bytes of the export; MindSpore also plans nodes that no export holds."""

    def by_operator(strategies: Strategies) -> dict[str, list[list[list[int]]]]:
        table: dict[str, list[list[list[int]]]] = {}
        for scope, strategy in strategies.items():
            table.setdefault(re.sub(r"-op\d+$", "", scope), []).append([list(dims) for dims in strategy if dims])
        return table

    ours, theirs = by_operator(got), by_operator(want)
    for scope in sorted(scope for scope in theirs if f"{scope}-op".encode() in export):
        require(scope in ours, f"the plan has no strategy for {scope}")
        require(all(s in theirs[scope] for s in ours[scope]), f"{scope}: {ours[scope]}, expected {theirs[scope]}")


def says(text: str, fact: str) -> bool:
    """Whether the text has one of the fact's spellings, `a|b`. Numbers, dtypes and short words must stand whole."""

    def pattern(word: str) -> str:
        if word.isdigit():
            # A number counts in `16x6x6`, but not in `fc1`.
            digits = rf"(?<![\d_a-wyz])(?<!\d\.){int(word):,}(?!\.?\d)".replace(",", ",?")
            return digits + (rf"|\b({NUMBERS[int(word)]})\b" if int(word) < len(NUMBERS) else "")
        if word in DTYPES:
            return rf"(?<![a-z])({word}|{DTYPES[word]})(?![a-z\d])"
        return rf"(?<![a-z]){re.escape(word)}(?![a-z\d])" if len(word) <= 3 else re.escape(word)

    return any(re.search(pattern(word), text.lower()) for word in fact.lower().split("|"))


def location(located: Json) -> tuple[str, int | None]:
    """(file name, line) of a diagnostic or of its edit."""
    return (located.get("file") or "").replace("\\", "/").split("/")[-1], located.get("line")


class Attempt:
    """One case, copied without its answers into a scratch folder."""

    def __init__(self, folder: Path, scratch: str, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.case = json.loads((folder / "case.json").read_text())
        self.work = Path(scratch, "case")
        shutil.copytree(folder, self.work, ignore=shutil.ignore_patterns(*ANSWERS), copy_function=shutil.copyfile)
        self.work.chmod(0o755)
        self.model = min((path.name for path in folder.glob("*.mindir")), default="")
        self.engine = ["--engine", options.engine] if options.engine else []
        self.tallies: list[Tally] = []

    def fgc(self, *words: object, status: int = 0) -> str:
        done = subprocess.run(
            [self.options.fgc, *map(str, words)],
            cwd=self.work,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=self.options.timeout,
        )
        said = (done.stderr.strip() or done.stdout.strip()).split("\n")[0][:160]
        require(done.returncode == status, f"fgc {words[0]} exited {done.returncode}, not {status}: {said}")
        return done.stdout

    def diagnostics(self, *words: object, status: int) -> list[Json]:
        return list(json.loads(self.fgc(*words, "--format", "json", status=status))["diagnostics"])

    def require_mentions(self, diagnostic: Json) -> None:
        text = " ".join(
            [
                diagnostic["message"],
                diagnostic.get("help") or "",
                *(label["message"] for label in diagnostic.get("labels") or []),
            ]
        )
        require(len(text) <= LONGEST_DIAGNOSTIC, f"the diagnostic has {len(text)} characters")
        missing = [fact for fact in self.case.get("mentions", []) if not says(text, fact)]
        require(not missing, f"does not mention {missing}: {diagnostic['message'][:120]}")

    def require_answers(self, *extra: object) -> None:
        calls, tolerance = range(self.case["calls"]), None if self.case.get("random") else self.case["tolerance"]
        save = ["--save", "saved.npz"] if (self.folder / "weights.npz").exists() else []
        self.fgc("run", self.model, *(f"in{k}.npz" for k in calls), "-o", "results", *save, *self.engine, *extra)
        for k in calls:
            compare_archive(self.work / f"results/out{k}.npz", self.folder / f"out{k}.npz", tolerance)
        if save:
            compare_archive(self.work / "saved.npz", self.folder / "weights.npz", tolerance, extras_allowed=True)

    def valid_model(self) -> None:
        self.fgc("check", self.model)
        self.require_answers()

    def fit(self) -> None:
        tolerance = self.case["tolerance"]
        self.fgc(
            "train",
            self.model,
            "--data",
            "data.npz",
            *self.case["flags"],
            "--no-shuffle",
            "--log",
            "log.jsonl",
            "--save",
            "saved.npz",
            *self.engine,
        )
        records = map(json.loads, (self.work / "log.jsonl").read_text().splitlines())
        losses = np.array([r["loss"] for r in records if "step" in r], dtype=float)
        compare_tensor("losses", losses, np.array(self.case["losses"], dtype=float), tolerance)
        compare_archive(self.work / "saved.npz", self.folder / "weights.npz", tolerance, extras_allowed=True)

    def shard(self) -> None:
        wanted, phases = self.case["shard"], [self.model]
        valid, mode = wanted["valid"], MODES[wanted["mode"]]
        flags = ["--devices", wanted["devices"], "--parallel", mode, *(["--full-batch"] * wanted["full_batch"])]
        if wanted.get("after"):
            earlier = self.folder.with_name(wanted["after"] + "@" + self.folder.name.split("@")[1])
            shutil.copyfile(earlier / "model.mindir", self.work / "earlier.mindir")
            phases.insert(0, "earlier.mindir")
            # MindSpore lets two phases slice one weight differently; fgc must refuse that.
            earlier_slices = json.loads((earlier / "case.json").read_text())["shard"]["weight_slices"]
            valid &= earlier_slices == wanted["weight_slices"]
        if not valid:
            found = self.diagnostics("shard", *phases, *flags, status=1)
            require(any(d.get("kind") == "sharding" and d.get("help") for d in found), "no sharding error with help")
            return
        plan = json.loads(self.fgc("shard", *phases, *flags, "--format", "json"))
        if mode != "auto" or wanted["devices"] == 1:  # A search may find another plan.
            for name, shape in wanted["weight_slices"].items():
                got = plan["weight_slices"].get(name)
                require(got == shape, f"slice of {name} is {got}, expected {shape}")
            compare_strategies(plan["strategies"], wanted["strategies"], (self.folder / self.model).read_bytes())
        self.require_answers(*flags)

    def failure(self) -> None:
        evidence = [p.name for p in sorted(self.work.glob("analyze_fail.*"))] + ["log.txt"]
        case, errors = self.case, []
        edits = [(case["file"], line) for line in [case.get("cause_line"), *case.get("also_lines", [])] if line]
        accepted = [(case["file"], case["line"]), *edits]
        try:
            found = self.diagnostics("check", *evidence, "--source", ".", status=1)
            errors = [d for d in found if d["severity"] == "error"]
        finally:
            if case.get("cause_line"):
                edit = location(errors[0].get("edit") or {}) if errors else None
                self.tallies.append(("lines to edit named", edit in edits))
            for other in case.get("more_faults", []):
                self.tallies.append(
                    ("further errors found", (case["file"], other["line"]) in map(location, errors[1:]))
                )
        require(errors, "no error reported")
        others = set(map(location, errors[1:])) - set(accepted)  # One wrong line may be reached by several calls.
        require(len(others) <= len(case.get("more_faults", [])), f"{len(errors)} errors: some are false")
        first = errors[0]
        require(first["kind"] == case["kind"], f"kind {first['kind']}, expected {case['kind']}")
        require(location(first) in accepted, f"points at {location(first)}, expected line {case['line']}")
        self.require_mentions(first)
        require(first.get("help"), "offers no help")

    def warning(self) -> None:
        name = self.case["warning"].replace("_", "-")
        every = self.diagnostics("check", self.model, status=0)
        warnings = [d for d in every if d["severity"] != "note" or d["name"] == name]
        names, found = {d["name"] for d in warnings}, [d for d in warnings if d["name"] == name]
        require(found, f"no {name} warning")
        require(len(names) <= MOST_WARNINGS, f"some warnings are false: {sorted(names)}")
        self.require_mentions(found[0])

    def sound(self) -> None:
        self.fgc("check", "net.py")

    def dump(self) -> None:
        for path in sorted([*self.work.glob("*.ir"), *self.work.glob("*.dat")]):
            printed, given = self.fgc("show", path.name, "--ir"), path.read_text(errors="replace")
            require(printed.strip() and printed.strip() != given.strip(), f"{path.name}: no IR printed")
            for operator in set(re.findall(r"= (?:PrimFunc_)?(Conv|MatMul|Mul|Add|ReLU)(?:2D)?\(", given)):
                require(operator.lower() in printed.lower().replace("_", ""), f"{path.name}: the IR has no {operator}")

    def judge(self) -> None:
        checks: dict[str, Callable[[], None]] = {
            "shard": self.shard,
            "flags": self.fit,
            "warning": self.warning,
            "kind": self.failure,
            "sound": self.sound,
            "calls": self.valid_model,
        }
        check = next((check for key, check in checks.items() if key in self.case), self.dump)
        check()


def verdict(folder: Path, options: argparse.Namespace) -> tuple[str | None, list[Tally]]:
    """The reason why the case fails, or None; and its tallies."""
    with tempfile.TemporaryDirectory() as scratch:
        attempt, reason = Attempt(folder, scratch, options), None
        try:
            attempt.judge()
        except MismatchError as mismatch:
            reason = str(mismatch)
        except subprocess.TimeoutExpired:
            reason = f"no answer in {options.timeout} s"
        except (KeyError, TypeError, ValueError, OSError) as error:
            reason = f"output is not as docs/cli.md describes: {error!r}"
    return reason, attempt.tallies


def executable(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return Path(found).absolute()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fgc", type=executable)
    parser.add_argument("root", type=Path, help="a folder that has cases anywhere below it")
    parser.add_argument("patterns", nargs="*", default=["*"], help="folders or cases, such as control or 'ops/conv*'")
    parser.add_argument("--engine")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one command")
    options = parser.parse_intermixed_args()
    names = sorted(str(p.parent.relative_to(options.root)) for p in options.root.rglob("case.json"))
    names = [n for n in names if any(fnmatch.fnmatch(n, p) or n.startswith(p + "/") for p in options.patterns)]
    failed, tallies = 0, []
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = pool.map(lambda name: verdict(options.root / name, options), names)
        for name, (reason, counted) in zip(names, verdicts, strict=True):
            tallies += counted
            if reason:
                failed += 1
                print(f"FAIL {name}: {reason}", flush=True)
    for what in sorted({what for what, _ in tallies}):
        results = [achieved for other, achieved in tallies if other == what]
        print(f"{what}: {sum(results)} of {len(results)}")
    print(f"{len(names) - failed} passed, {failed} failed")
    return 0 if names and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
