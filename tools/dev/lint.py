"""Runs every formatter and linter. With --fix, the formatters rewrite files instead of complaining."""

import functools
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import compdb
from compdb import PREFIX, ROOT, project_files

STATE = Path(os.environ["FGC_DEV_DIR"])


def tool(name: str, *arguments: str) -> bool:
    done = subprocess.run([PREFIX / "bin" / name, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(f"{name} failed:\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode == 0


@functools.cache
def digest(name: str) -> bytes:
    """Covers a file and the project's headers under it. Other headers are pinned by the environment."""
    found = [path for folder in compdb.INCLUDE_ROOTS if (path := ROOT / folder / name).is_file()]
    if not found:
        return b""
    text = found[0].read_bytes()
    included = [] if name.endswith(".inc") else re.findall(rb'^#include "(.+?)"', text, re.MULTILINE)
    return hashlib.sha256(name.encode() + text + b"".join(digest(header.decode()) for header in included)).digest()


def tidy(name: str) -> bool:
    """clang-tidy is slow, so a pass is remembered under the hash of all that went into it."""
    inputs = (name, ".clang-tidy", "tools/bazel/environment.txt", "tools/dev/compdb.py")
    stamp = STATE / "tidy" / hashlib.sha256(b"".join(map(digest, inputs))).hexdigest()
    if not stamp.exists() and tool("clang-tidy", "--quiet", "--experimental-custom-checks", "-p", str(ROOT), name):
        stamp.parent.mkdir(exist_ok=True)
        stamp.touch()
    return stamp.exists()


def main() -> int:
    fix = "--fix" in sys.argv[1:]
    python = project_files("*.py", "*.pyi")
    starlark = project_files("*BUILD", "*WORKSPACE", "*.bzl")
    results = [
        tool(
            "clang-format",
            *(["-i"] if fix else ["--dry-run", "--Werror"]),
            *project_files("*.cc", "*.c", "*.h", "*.cu", "*.cuh"),
        ),
        tool("buildifier", *(["--lint=fix"] if fix else ["--mode=check", "--lint=warn"]), *starlark),
        tool("ruff", "format", "--no-cache", *([] if fix else ["--diff"]), *python),
        tool("ruff", "check", "--no-cache", *(["--fix"] if fix else []), *python),
        tool("mypy", f"--cache-dir={STATE / 'mypy'}", *(name for name in python if not name.startswith("tests/"))),
    ]
    compdb.write()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(tidy, project_files("*.cc", "*.c"))
    print(f"lint: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
