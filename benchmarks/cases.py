"""A case is a folder with a model, its inputs and the right answers. tools/dev/conform.py describes the files.

As a script, `cases.py CASE RESULTS` prints the error of the results that `fgc run` wrote for a case's trials.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from workloads.weights import Array


def load_arrays(path: Path) -> list[Array]:
    with np.load(path) as archive:
        return [archive[str(k)] for k in range(len(archive))]


def save_arrays(path: Path, arrays: Sequence[Array]) -> None:
    np.savez(path, **{str(k): array for k, array in enumerate(arrays)})


def largest_error(got: Sequence[Array], want: Sequence[Array]) -> float:
    """The largest difference over the largest expected value. Any other mismatch, or a NaN, is infinite."""
    if [(x.shape, x.dtype) for x in got] != [(x.shape, x.dtype) for x in want]:
        return np.inf
    errors = [0.0]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind == "f":
            errors.append(np.abs(ours - theirs).max() / np.abs(theirs).max())
        elif not np.array_equal(ours, theirs):
            return np.inf
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def trial_error(folder: Path, answer: Callable[[int], Array]) -> float:
    """The RMS error over a case's trials, as a share of the RMS deviation of their float32 answers.

    Trials are the inputs on which a lower precision is judged. `answer(k)` runs trial k.
    """
    trials = range(len(list(folder.glob("trials/in*.npz"))))
    got = np.stack([np.array(answer(k), "f8") for k in trials])
    want = np.stack([load_arrays(folder / f"trials/out{k}.npz")[0] for k in trials])
    return float(np.nan_to_num(np.sqrt(np.mean((got - want) ** 2)) / want.std(), nan=np.inf, posinf=np.inf))


if __name__ == "__main__":
    print(trial_error(Path(sys.argv[1]), lambda k: load_arrays(Path(sys.argv[2], f"out{k}.npz"))[0]))
