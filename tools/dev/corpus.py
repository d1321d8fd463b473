"""Runs the corpus cases that corpus_claims.txt lists, on every engine and as packages."""

import argparse
import fnmatch
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ENGINES = ("interpreter", "host", "cuda-sim")
SAMPLE_STRIDE = 3
PACKAGED = ("control", "dynamic", "effects", "ops", "steps")
PACKAGE_SAMPLE = 25  # Cases of each family, at most.
CONFORM = Path(__file__).with_name("conform.py")
CLAIMS = Path(__file__).with_name("corpus_claims.txt")


def claimed_cases(corpus: Path) -> list[str]:
    """The last pattern that matches a case decides, and one that starts with `!` leaves it out."""
    patterns = [line for line in CLAIMS.read_text().splitlines() if line and not line.startswith("#")]
    names = sorted(str(path.parent.relative_to(corpus)) for path in corpus.rglob("case.json"))
    verdicts = {name: [line for line in patterns if fnmatch.fnmatch(name, line.lstrip("!"))] for name in names}
    return [name for name, matches in verdicts.items() if matches and not matches[-1].startswith("!")]


def check_packages(options: argparse.Namespace, cases: list[str], scratch: Path) -> bool:
    """Packages differ from the host engine only at their edges, so the larger families are sampled."""
    families = {family: [case for case in cases if case.startswith(f"{family}/")] for family in PACKAGED}
    sample = [case for members in families.values() for case in members[:: len(members) // PACKAGE_SAMPLE + 1]]
    runs = {"native": sorted({*families["control"], *families["dynamic"], *sample})}
    if shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc"):
        runs["aarch64"] = sample
    passed = True
    for cpu, chosen in runs.items():
        print(f"corpus as packages for {cpu}:", flush=True)
        stand_in = scratch / cpu
        words = [sys.executable, str(Path(__file__).with_name("as_package.py")), options.fgc, cpu]
        stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        stand_in.chmod(0o755)
        command = [sys.executable, CONFORM, stand_in, options.corpus, *chosen]
        passed &= subprocess.run(command, env=os.environ | {"FGC_CACHE_DIR": str(scratch)}).returncode == 0
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sample", action="store_true", help=f"take one case in {SAMPLE_STRIDE}")
    options = parser.parse_args()
    cases = claimed_cases(options.corpus)[:: SAMPLE_STRIDE if options.sample else 1]
    if not cases:
        sys.exit(f"{options.corpus} has none of the cases that {CLAIMS.name} names")
    failed = False
    with tempfile.TemporaryDirectory() as cache:
        for engine in ENGINES:
            print(f"corpus on {engine}:", flush=True)
            command = [sys.executable, CONFORM, options.fgc, options.corpus, *cases, "--engine", engine]
            failed |= subprocess.run(command, env=os.environ | {"FGC_CACHE_DIR": cache}).returncode != 0
        if not options.sample:
            failed |= not check_packages(options, cases, Path(cache))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
