"""What the scripts share. It imports no NumPy, for the reason that compare.py gives."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# No framework may log at length, or report its use over the network.
QUIET = {"GLOG_v": "3", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def block_openvino_telemetry() -> None:
    """Call this before importing OpenVINO or NNCF, whose converter and quantizer report their use over the network."""
    os.environ["NNCF_CI"] = "1"
    for module in ("openvino_telemetry", "openvino.tools.ovc"):
        sys.modules[module] = None  # type: ignore[assignment]  # Importing it then fails, which they allow for.


def absolute_path(text: str) -> Path:
    """For arguments, since engines run in folders of their own."""
    return Path(text).absolute()


def time_calls(call: Callable[[], object], seconds: float) -> dict[str, float]:
    """Times calls for that long, after a fifth as long to wake threads and refill caches."""
    for span in (seconds / 5, seconds):
        times: list[float] = []
        end = time.perf_counter() + span
        while (start := time.perf_counter()) < end or not times:
            call()
            times.append((time.perf_counter() - start) * 1e3)
        if times[0] > 1000:  # A call this long is its own warm-up.
            break
    return {"median_ms": statistics.median(times), "min_ms": min(times), "calls": len(times)}


def memory_mb(field: str, process: int | str = "self") -> float:
    """A field of a process's status: VmHWM is its peak, and VmRSS its present size. It is 0 once the process ends."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def fgc_report(fgc: Path, *words: object) -> Any:
    """Runs a command of fgc, and returns its JSON. If the command fails, so does the script."""
    done = subprocess.run([fgc, *map(str, words), "--format", "json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"fgc {words[0]} failed:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout)
