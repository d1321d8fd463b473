"""Records MindSpore networks as cases: the export, and the answers that graph mode gives."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
from cases import save_arrays
from common import QUIET, absolute_path
from workloads.weights import Array


def rng_for(name: str) -> np.random.RandomState:
    """A generator that depends on the name alone, so that every machine makes the same case."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def record(folder: Path, build: Callable[[], Any], calls: list[list[Array]], facts: dict[str, Any]) -> None:
    """Fills the folder. `build` makes a cell with its first weights, and the calls run in order on one such cell."""
    import mindspore as ms

    ms.set_context(mode=ms.GRAPH_MODE)
    tensors = [[ms.Tensor(np.array(x)) for x in call] for call in calls]
    ms.export(build(), *tensors[0], file_name=str(folder / "model"), file_format="MINDIR")
    cell = build()
    for k, call in enumerate(calls):
        result = cell(*tensors[k])
        save_arrays(folder / f"in{k}.npz", call)
        save_arrays(folder / f"out{k}.npz", [x.asnumpy() for x in (result if isinstance(result, tuple) else [result])])
    case = facts | {"mindspore": ms.__version__, "calls": len(calls)}
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")


def make_cases(make: Callable[[str, Path], None], names: Collection[str], by_default: Collection[str]) -> None:
    """The main function of a script that makes cases. `make(name, folder)` fills an empty folder.

    MindSpore leaks memory and leaves files about, so each case is made by a process of its own, in a scratch folder. A
    case appears only when it is whole, so an interrupted run can be started again.
    """
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("out", type=absolute_path)
    parser.add_argument("names", nargs="*", help="from: " + " ".join(names))
    parser.add_argument("--here", action="store_true", help="use this process and folder, for debugging")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error("unknown: " + " ".join(sorted(unknown)))
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.update(QUIET)
    failed = []
    for name in options.names or by_default:
        if (options.out / name).exists():
            continue
        if options.here:
            folder = Path(name).absolute()
            folder.mkdir()
            make(name, folder)
            shutil.move(folder, options.out / name)
            print(f"made {options.out / name}", flush=True)
            continue
        with tempfile.TemporaryDirectory(dir=options.out, prefix=".") as scratch:
            command = [sys.executable, absolute_path(sys.argv[0]), options.out, name, "--here"]
            if subprocess.run(command, cwd=scratch).returncode:
                failed.append(name)
    if failed:
        sys.exit("failed: " + " ".join(failed))
