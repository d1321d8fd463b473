"""Times a model that MindSpore exported with a dynamic extent, in turns with its static export, on the same input."""

import argparse
import contextlib
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from cases import largest_error, load_arrays
from common import QUIET, absolute_path, fgc_report
from workloads.table import WORKLOADS

# The axis of each input that is dynamic: the batch of images, and the length of a text.
DYNAMIC_AXES = {"lenet": 0, "resnet50": 0, "minilm": 1}


def export(case: Path, path: Path) -> None:
    import mindspore as ms
    from workloads import cells

    ms.set_context(mode=ms.GRAPH_MODE)
    inputs = []
    for x in load_arrays(case / "in0.npz"):
        shape = [None if axis == DYNAMIC_AXES[case.name] else extent for axis, extent in enumerate(x.shape)]
        inputs.append(ms.Tensor(shape=shape, dtype=ms.Tensor(x).dtype))
    cell = cells.build(WORKLOADS[case.name], dict(np.load(case / "start.npz")))
    ms.export(cell, *inputs, file_name=str(path.with_suffix("")), file_format="MINDIR")


def compare(case: Path, options: argparse.Namespace) -> None:
    dynamic, inputs = Path("dynamic.mindir"), case / "in0.npz"
    export(case, dynamic)
    fgc_report(options.fgc, "run", dynamic, inputs, "-o", "results")
    error = largest_error(load_arrays(Path("results/out0.npz")), load_arrays(case / "out0.npz"))
    if error > WORKLOADS[case.name].tolerance:
        raise SystemExit(f"{case.name}: the dynamic model has an error of {error:.1e}")

    def median_ms(model: Path) -> float:
        return float(fgc_report(options.fgc, "bench", model, inputs, "--seconds", options.seconds)["median_ms"])

    ratios = sorted(median_ms(case / "model.mindir") / median_ms(dynamic) for _ in range(options.rounds))
    print(f"{case.name} keeps {statistics.median(ratios):.0%} of its static speed", end=" ")
    print(f"({ratios[0]:.0%} to {ratios[-1]:.0%})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=absolute_path)
    parser.add_argument("models", type=absolute_path)
    parser.add_argument("--only", nargs="+", choices=DYNAMIC_AXES, default=["resnet50", "minilm"])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    os.environ.update(QUIET)
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            compare(options.models / name, options)


if __name__ == "__main__":
    main()
