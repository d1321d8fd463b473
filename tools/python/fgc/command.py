"""Runs the compiler, which is a process of its own, and turns its errors into exceptions."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from typing import Any, TypedDict, Union

from fgc_command import PROGRAM

Path = Union[str, "os.PathLike[str]"]


class Diagnostic(TypedDict, total=False):
    """As `fgc check --format json` prints it."""

    code: str
    name: str
    severity: str
    kind: str
    message: str
    file: str | None
    line: int | None
    column: int | None
    scope: str | None
    model: str | None
    labels: list[dict[str, Any]]
    help: str | None
    edit: dict[str, Any] | None


class Error(Exception):
    """An error in a model, its inputs or its files. The root cause is first in `diagnostics`."""

    def __init__(self, diagnostics: Sequence[Diagnostic], text: str = "") -> None:
        super().__init__(diagnostics, text)
        self.diagnostics = list(diagnostics)
        self._text = text or "\n".join(map(describe, diagnostics))

    def __str__(self) -> str:
        return self._text


def headline(diagnostic: Diagnostic) -> str:
    return f"{diagnostic['severity']}[{diagnostic['code']}]: {diagnostic['message']}"


def describe(diagnostic: Diagnostic) -> str:
    lines = [headline(diagnostic)]
    place = diagnostic["file"] or diagnostic["model"]
    if place:
        lines.append(f"  --> {place}:{diagnostic['line']}" if diagnostic["line"] else f"  --> {place}")
    lines += [f"   = {label['message']}" for label in diagnostic["labels"]]
    return "\n".join([*lines, f"   = help: {diagnostic['help']}"] if diagnostic["help"] else lines)


def start(words: Sequence[Path], descriptors: Sequence[int] = ()) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "NO_COLOR": "1"}
    return subprocess.run(
        [PROGRAM, *words],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=environment,
        pass_fds=descriptors,
    )


def run(*words: Path, descriptors: Sequence[int] = ()) -> dict[str, Any]:
    """The report of a command that succeeds. It inherits the descriptors."""
    done = start([words[0], "--format", "json", *words[1:]], descriptors)
    if not done.stdout:
        raise make_error("E0007", done.stderr.strip() or f"fgc ended with status {done.returncode}")
    report: dict[str, Any] = json.loads(done.stdout)
    if done.returncode:
        raise Error(report["diagnostics"])
    return report


_known_codes: dict[str, dict[str, str]] = {}


def make_error(code: str, message: str, advice: str | None = None, model: str | None = None) -> Error:
    """An error that arises outside the compiler."""
    if not _known_codes:
        listed = json.loads(start(["explain", "--format", "json"]).stdout or "{}").get("codes", [])
        _known_codes.update({entry["code"]: entry for entry in listed})
    known = _known_codes.get(code, {"name": "unknown", "kind": "file"})
    diagnostic = Diagnostic(code=code, name=known["name"], severity="error", kind=known["kind"], message=message)
    diagnostic.update({"file": None, "line": None, "column": None, "scope": None, "model": model})
    diagnostic.update({"labels": [], "help": advice, "edit": None})
    return Error([diagnostic])
