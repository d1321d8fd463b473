"""Writes a folder that checks and times the CUDA backend on a machine with only nvcc and a GPU."""

import argparse
import shutil
import tempfile
from pathlib import Path

from as_package import ROOT
from device.checks import Writer, add_checks
from device.timings import add_timings
from package import notices, python_package, tar_gz

MOST_BYTES = 32_000_000
# They keep their places, so that their includes still hold.
COPIED = (
    "tools/dev/device/*.[ch]",
    "tools/dev/device/*.cu",
    "tools/dev/device/*.cuh",
    "backends/package/support/fgc_api.h",
    "benchmarks/compare_on_gpu.py",
    "benchmarks/seeded_graphs.py",
    "benchmarks/graphs/*",
    "benchmarks/workloads/*.py",
)


def start_folder(folder: Path) -> None:
    if (folder / "tools/dev/device/check.c").exists():
        shutil.rmtree(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SystemExit(f"{folder} is neither empty nor a device folder; name another")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fgc.tar.gz").write_bytes(tar_gz(python_package() | notices()))
    shutil.copy(ROOT / "tools/dev/device/run", folder)
    for source in (path for pattern in COPIED for path in ROOT.glob(pattern)):
        target = folder / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist/device")
    parser.add_argument("--cases", type=int, default=8, help="how many to take from each family")
    options = parser.parse_args()
    start_folder(options.folder)
    with tempfile.TemporaryDirectory() as scratch:
        add_checks(Writer(options.fgc.absolute(), options.folder, Path(scratch)), options.corpus, options.cases)
    add_timings(options.folder)
    size = sum(path.stat().st_size for path in options.folder.rglob("*") if path.is_file())
    checks, timings = (len(list((options.folder / part).iterdir())) for part in ("checks", "timings"))
    print(f"{options.folder}: {checks} checks and {timings} timings in {size / 1e6:.1f} MB. Copy it, and call ./run.")
    if size > MOST_BYTES:
        raise SystemExit(f"that is over the limit of {MOST_BYTES // 10**6} MB; give a smaller --cases")


if __name__ == "__main__":
    main()
