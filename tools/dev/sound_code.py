"""Checks that `fgc check` finds no error in sound code: MindSpore's own examples, and libraries that are built on it.

Run it with the Python that has MindSpore. Each example that fgc refuses is run, to see whether it is sound. A library's
files cannot all be run, so their errors are listed, but for those that are known to be true.
"""

import argparse
import ast
import importlib.util
import json
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from docstring_examples import PRELUDE, code_of

LIBRARIES = ("mindcv==0.3.0", "mindocr==0.5.0", "mindyolo==0.5.0")
# The errors in those releases that are real: parts that do not concatenate, and a missing argument.
TRUE_ERRORS = {("mindocr/models/label_assignment.py", 234), ("mindyolo/utils/convert_weight_darknet53.py", 65)}
# Examples that may reach other machines or start other programs are never run.
UNSAFE = re.compile(r"communication|distributed|\binit\(|msrun|://|download|socket|subprocess|\bos\.system")
# Each example ends in this error, so that a checker that has stopped looking cannot pass.
PLANTED, PLANTED_MESSAGE = '{}["planted"]\n', "has no key `planted`"
LEAST_SHARE_FOLLOWED = 0.8
FILES_IN_A_CALL = 200


def examples() -> Iterator[str]:
    """Those in any string of the installed package, since many are attached to functions that are written in C++."""
    spec = importlib.util.find_spec("mindspore")
    if spec is None or spec.origin is None:
        sys.exit("this Python has no MindSpore")
    for path in sorted(Path(spec.origin).parent.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)) if ">>>" in source else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and (code := code_of(node.value)):
                yield f"# From {path.name}:{node.lineno}\n{PRELUDE}{code}\n"


def errors_in(fgc: str, scripts: list[Path], folder: Path) -> list[tuple[str, int, str]]:
    """The file, line and message of each, with the file named from the folder."""
    errors = set()
    for first in range(0, len(scripts), FILES_IN_A_CALL):
        names = [str(script.relative_to(folder)) for script in scripts[first : first + FILES_IN_A_CALL]]
        command = [fgc, "check", "--format", "json", "--source", ".", *names]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1, 2):
            sys.exit(f"fgc failed on one of {names[0]} to {names[-1]}:\n{done.stderr}")
        for found in json.loads(done.stdout)["diagnostics"]:
            if found["severity"] == "error":
                errors.add((found["file"], found["line"] or 0, found["message"]))
    return sorted(errors)


def run_quietly(source: str, folder: str) -> None:
    os.chdir(folder)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    Path("example.py").write_text(source, encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")


def fails(source: str) -> bool:
    """It runs in a fork of a process that has imported MindSpore, which takes longer than most examples."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["mindspore"])
    with tempfile.TemporaryDirectory() as scratch:
        process = processes.Process(target=run_quietly, args=(source, scratch))
        process.start()
        process.join(timeout=120)
        status = process.exitcode
        process.kill()
    return bool(status)


def check_examples(fgc: str, folder: Path) -> int:
    sources = {f"example_{number}.py": source for number, source in enumerate(examples())}
    for name, source in sources.items():
        (folder / name).write_text(source + PLANTED, encoding="utf-8")
    errors = errors_in(fgc, [folder / name for name in sources], folder)
    followed = sum(PLANTED_MESSAGE in message for _, _, message in errors)
    refused = {name: f"line {line}: {message}" for name, line, message in errors if PLANTED_MESSAGE not in message}
    false = 0
    for name, error in refused.items():
        if UNSAFE.search(re.sub(r"(?m)^ *#.*", "", sources[name])):
            print(f"not run: {sources[name].splitlines()[0]}, {error}")
        elif not fails(sources[name]):
            print(f"FALSE: {error}\n{sources[name]}")
            false += 1
    print(f"examples: {len(sources)} checked, {followed} followed to the end, {len(refused)} refused, {false} falsely")
    return false + (followed < LEAST_SHARE_FOLLOWED * len(sources))


def check_library(fgc: str, requirement: str, folder: Path) -> int:
    download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", str(folder), requirement]
    subprocess.run([sys.executable, "-m", "pip", "--disable-pip-version-check", *download], check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    scripts = sorted(folder.rglob("*.py"))
    errors = errors_in(fgc, scripts, folder)
    unexplained = [(name, line, message) for name, line, message in errors if (name, line) not in TRUE_ERRORS]
    for name, line, message in unexplained:
        print(f"{name}:{line}: {message}")
    print(f"{requirement}: {len(scripts)} files, {len(errors)} errors, {len(unexplained)} not known to be true")
    return len(unexplained)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("libraries", nargs="*", help="wheels on PyPI, in place of the examples and the usual ones")
    options = parser.parse_args()
    failures = 0
    if not options.libraries:
        with tempfile.TemporaryDirectory() as folder:
            failures += check_examples(options.fgc, Path(folder))
    for requirement in options.libraries or LIBRARIES:
        with tempfile.TemporaryDirectory() as folder:
            failures += check_library(options.fgc, requirement, Path(folder))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
