"""Each .fg file in a folder below this one is a test.

Its `// RUN:` lines are commands, in which %s is the file, and its `// OUT:` lines are what they print. A `run` must
print the same on every engine. `./dev regenerate` rewrites the OUT lines.
"""

import shlex
import sys
import tempfile
from pathlib import Path

import pytest
from support.harness import ENGINES, ROOT, Fgc

FILES = sorted(Path(__file__).parent.rglob("*.fg"))
OPERATORS = ROOT / "docs/operators.md"


def regenerated(path, fgc):
    source = "".join(line for line in path.read_text().splitlines(keepends=True) if not line.startswith("// OUT:"))
    fgc.write(path.name, source)
    commands = [line.removeprefix("// RUN: fgc ") for line in source.splitlines() if line.startswith("// RUN:")]
    assert commands, f"{path} has no RUN line"
    printed = []
    for command in commands:
        words = shlex.split(command.replace("%s", path.name))
        variants = [["--engine", engine] for engine in ENGINES] if words[0] == "run" else [[]]
        outcomes = {(fgc(*words, *variant, status=None), fgc.status) for variant in variants}
        assert len(outcomes) == 1, f"the engines disagree on {path}: {outcomes}"
        text, status = outcomes.pop()
        printed += [f"$ {command}"] * (len(commands) > 1) + text.splitlines() + [f"(exit {status})"] * (status != 0)
    return source + "".join(f"// OUT: {line}".rstrip() + "\n" for line in printed)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_file(path, fgc):
    assert regenerated(path, fgc) == path.read_text()


def regenerated_list(fgc):
    return f"{OPERATORS.read_text().split('```')[0]}```\n{fgc('explain', '--operators')}```\n"


def test_the_docs_list_the_registry(fgc):
    assert regenerated_list(fgc) == OPERATORS.read_text()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        program = Fgc(sys.argv[1], Path(scratch))
        for file in FILES:
            file.write_text(regenerated(file, program))
        OPERATORS.write_text(regenerated_list(program))
