"""The engines that compare.py times, each in a process of its own and checked against the right answers first."""

import abc
import contextlib
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from common import QUIET

HERE = Path(__file__).absolute().parent
CONFORM = HERE.parent / "tools/dev/conform.py"
PATIENCE = 600  # Seconds that an engine may take over one request.
GROUPS = ("dense", "control", "training")
ERROR_BUDGETS = {"bf16": 0.06, "int8": 0.35}  # The most `cases.trial_error` that a lower precision may cost.


class PeerKind(NamedTuple):
    package: str
    groups: tuple[str, ...]  # Those that it runs by default.


PEERS = {
    "ms-graph": PeerKind("mindspore", GROUPS),
    "ms-eager": PeerKind("mindspore", GROUPS),
    "onnxruntime": PeerKind("onnxruntime", ("dense", "control")),
    "openvino": PeerKind("openvino", ("dense", "control")),
    "torch": PeerKind("torch", ("training",)),
    "torch-compile": PeerKind("torch", ("training",)),
    "jax": PeerKind("jax", ("control", "training")),
}


class EngineError(Exception):
    """An engine gave no timing. The message says why."""


@dataclass(frozen=True)
class Case:
    """The fields with defaults are what make_models.py adds to a case.json."""

    folder: Path
    tolerance: float
    group: str = "dense"
    small: bool = False
    gflop: float | None = None

    @staticmethod
    def read(folder: Path) -> "Case":
        facts = json.loads((folder / "case.json").read_text())
        known = {key: value for key, value in facts.get("bench", {}).items() if key in Case.__dataclass_fields__}
        return Case(folder, facts["tolerance"], **known)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def allowed_error(self, precision: str) -> float:
        return ERROR_BUDGETS.get(precision, self.tolerance)


def peer_options(peer: str, case: Case, precision: str) -> list[str]:
    """The ways in which a peer can run a case. peer.py gives them their meanings."""
    if PEERS[peer].package in ("onnxruntime", "openvino"):
        if not case.has("model.onnx"):
            raise EngineError("the case has no model.onnx")
    elif peer != "ms-graph" and not case.has("start.npz"):
        raise EngineError("the case has no live network")
    files = ["model", "fused", "int8"] if precision == "int8" else ["model", "fused"]
    return {
        "ms-graph": ["live" if case.has("start.npz") else "file"],
        "ms-eager": ["eager", "eager-blocking"],
        "onnxruntime": [name for name in files if case.has(f"{name}.onnx")],
        "openvino": {"f32": [""], "bf16": ["default"], "int8": ["default", "int8", "int8-default"]}[precision],
        "torch": [""],
        "torch-compile": ["compile"],
        "jax": ["", "whole-loop"] if case.small and case.group != "training" else [""],
    }[peer]


def peer_thread_counts(peer: str, case: Case, threads: int) -> list[int]:
    return sorted({threads, 1} if case.small and peer not in ("ms-eager", "torch-compile") else {threads})


class Process:
    """A command in a session of its own, so that a signal reaches its children too."""

    def __init__(self, command: list[object], threads: int, scratch: Path) -> None:
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (`close` closes it.)
        self.started = time.monotonic()
        self.child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            cwd=scratch,
            env=os.environ | QUIET | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)

    def send(self, line: str) -> None:
        assert self.child.stdin
        try:
            os.write(self.child.stdin.fileno(), f"{line}\n".encode())
        except BrokenPipeError:
            raise self.failure() from None

    def reply(self, *, whole_output: bool = False) -> Any:
        """The JSON in the next line of its output, or in all of it."""
        assert self.child.stdout
        if not select.select([self.child.stdout], [], [], PATIENCE)[0]:
            raise EngineError(f"no answer in {PATIENCE} s")
        try:
            return json.loads(self.child.stdout.read() if whole_output else self.child.stdout.readline())
        except json.JSONDecodeError:
            raise self.failure() from None

    def failure(self) -> EngineError:
        self.log.seek(0)
        return EngineError((self.log.read().strip().splitlines() or ["ended without an answer"])[-1][:200])

    def close(self) -> None:
        if self.child.returncode is None:
            self.signal(signal.SIGKILL)
            self.child.wait()
        self.log.close()


class Contestant(abc.ABC):
    """An engine with one of its settings, and the turns that it has had."""

    def __init__(self, name: str, facts: dict[str, Any]) -> None:
        self.name = name
        self.facts = facts  # They go into the report.
        self.turns: list[dict[str, float]] = []

    @abc.abstractmethod
    def measure(self, seconds: float) -> dict[str, float]:
        """Warms up and then times calls. Gives at least `median_ms`, `min_ms` and `peak_rss_mb`."""

    @abc.abstractmethod
    def close(self) -> None:
        """Ends any process that it keeps."""

    def rounds_ms(self) -> list[float]:
        return [turn["median_ms"] for turn in self.turns]

    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms())

    def report(self) -> dict[str, Any]:
        return self.facts | {
            "median_ms": self.median_ms(),
            "rounds_ms": self.rounds_ms(),
            "min_ms": min(turn["min_ms"] for turn in self.turns),
            "peak_rss_mb": max(turn["peak_rss_mb"] for turn in self.turns),
        }


class Peer(Contestant):
    """It is stopped between its turns, so that its spinning threads cost the others nothing."""

    def __init__(self, name: str, option: str, threads: int, case: Case, precision: str, scratch: Path) -> None:
        super().__init__(name, {"option": option, "threads": threads})
        command = [sys.executable, HERE / "peer.py", PEERS[name].package, case.folder, threads, option, precision]
        self.process = Process(command, threads, scratch)
        try:
            ready = self.reply()
            if not ready["error"] <= case.allowed_error(precision):
                raise EngineError(f"wrong answer: error {ready['error']:.1e}")
        except BaseException:
            self.close()
            raise
        self.facts |= {"error": ready["error"], "first_answer_s": ready["answered"] - self.process.started}

    def reply(self) -> dict[str, float]:
        reply: dict[str, float] = self.process.reply()
        self.process.signal(signal.SIGSTOP)
        return reply

    def measure(self, seconds: float) -> dict[str, float]:
        self.process.signal(signal.SIGCONT)
        self.process.send(str(seconds))
        return self.reply()

    def close(self) -> None:
        self.process.close()


class Fgc(Contestant):
    """Every turn is a fresh `fgc bench`. A whole run of zero seconds stands for the time to the first answer."""

    def __init__(self, program: Path, threads: int, case: Case, precision: str, scratch: Path) -> None:
        super().__init__("fgc", {"threads": threads})
        self.threads, self.scratch = threads, scratch
        folder = case.folder
        flags: list[object] = [] if precision == "f32" else ["--precision", precision]
        if precision == "int8":
            flags += ["--calibration", folder / "calibration.npz"]
        # Checking the answers also fills fgc's cache.
        if precision == "f32":
            self.check(sys.executable, CONFORM, program, folder.parent, folder.name, "--timeout", PATIENCE)
        else:
            trials = [folder / f"trials/in{k}.npz" for k in range(len(list(folder.glob("trials/in*.npz"))))]
            self.check(program, "run", folder / "model.mindir", *trials, "-o", "results", *flags)
            self.facts["error"] = float(self.check(sys.executable, HERE / "cases.py", folder, "results"))
            if not self.facts["error"] <= case.allowed_error(precision):
                raise EngineError(f"wrong answer: error {self.facts['error']:.1e}")
        self.command = [program, "bench", folder / "model.mindir", folder / "in0.npz", "--threads", threads, *flags]
        first = self.measure(0)
        self.facts |= {"first_answer_s": first["wall_s"], "compile_ms": first["compile_ms"]}

    def check(self, *command: object) -> str:
        done = subprocess.run(list(map(str, command)), cwd=self.scratch, capture_output=True, text=True)
        if done.returncode:
            raise EngineError("no right answer: " + (done.stdout + done.stderr).partition("\n")[0][:200])
        return done.stdout

    def measure(self, seconds: float) -> dict[str, float]:
        process = Process([*self.command, "--seconds", seconds, "--format", "json"], self.threads, self.scratch)
        try:
            reply: dict[str, float] = process.reply(whole_output=True)
            _, status, usage = os.wait4(process.child.pid, 0)
            process.child.returncode = os.waitstatus_to_exitcode(status)
        finally:
            process.close()
        if process.child.returncode:
            raise EngineError(f"exit status {process.child.returncode}, output {json.dumps(reply)[:200]}")
        return reply | {"wall_s": time.monotonic() - process.started, "peak_rss_mb": usage.ru_maxrss / 1024}

    def close(self) -> None:
        """No process outlives a turn."""
