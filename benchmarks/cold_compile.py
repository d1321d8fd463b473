"""Times how long fgc takes to compile a model when its cache is empty: `compile_ms` of `fgc bench`."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from common import absolute_path, fgc_report


def compile_seconds(fgc: Path, case: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FGC_CACHE_DIR"] = cache
        report = fgc_report(fgc, "bench", case / "model.mindir", case / "in0.npz", "--seconds", 0)
    return float(report["compile_ms"]) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=absolute_path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", nargs="+", default=["resnet50", "bert_base", "lenet"], metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in options.only:
        times = sorted(compile_seconds(options.fgc, options.models / name) for _ in range(options.rounds))
        print(f"{name}: {statistics.median(times):.2f} s ({times[0]:.2f} to {times[-1]:.2f})", flush=True)


if __name__ == "__main__":
    main()
