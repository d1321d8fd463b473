"""Makes the workloads that OUT lacks, or those of them that are named.

OUT/NAME is a case, with two more files for the peers: start.npz has the first weights, for those that run a live
network, and model.onnx is there unless the workload is a training step.
"""

from pathlib import Path
from typing import Any

import numpy as np
from recording import make_cases, record, rng_for
from workloads.table import WORKLOADS


def make(name: str, folder: Path) -> None:
    from workloads import cells

    workload, rng = WORKLOADS[name], rng_for(name)
    weights = workload.first_weights(rng)
    calls = [workload.inputs(rng)]
    facts: dict[str, Any] = {"group": workload.group, "small": workload.small}
    if workload.optimizer:
        # Going back to the first batch shows the update in the loss. A negated batch takes the other branch.
        # The last weights are not recorded: rounding flips a few ReLUs, which moves single gradients by percents.
        fresh = workload.inputs(rng)
        calls += [[-old if old.dtype.kind == "f" else new for old, new in zip(calls[0], fresh, strict=True)], calls[0]]
    else:
        from workloads import to_onnx

        facts |= to_onnx.export(workload, weights, calls[0], folder)
    np.savez(folder / "start.npz", **weights)
    case = {"about": workload.about, "tolerance": workload.tolerance, "bench": facts}
    record(folder, lambda: cells.build(workload, weights), calls, case)


if __name__ == "__main__":
    make_cases(make, WORKLOADS, WORKLOADS)
