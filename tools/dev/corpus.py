"""Runs the corpus cases that tests/corpus.txt claims, on every engine."""

import argparse
import fnmatch
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ENGINES = ("interpreter", "host")
SAMPLE_STRIDE = 3
CLAIMS = Path(__file__).resolve().parents[2] / "tests" / "corpus.txt"


def claimed_cases(corpus: Path) -> list[str]:
    """The last pattern that matches a case decides, and one that starts with `!` leaves it out."""
    patterns = [line for line in CLAIMS.read_text().splitlines() if line and not line.startswith("#")]
    names = sorted(str(path.parent.relative_to(corpus)) for path in corpus.rglob("case.json"))
    verdicts = {name: [line for line in patterns if fnmatch.fnmatch(name, line.lstrip("!"))] for name in names}
    return [name for name, matches in verdicts.items() if matches and not matches[-1].startswith("!")]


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
            command = [sys.executable, str(options.corpus / "conform.py"), options.fgc, *cases, "--engine", engine]
            failed |= subprocess.run(command, env=os.environ | {"FGC_CACHE_DIR": cache}).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
