"""Runs the fgc that FGC names, in a folder and with a cache of the test's own."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parent
ENGINES = ["host", "interpreter"]


class Fgc:
    def __init__(self, program, folder):
        self.program, self.folder = Path(program).absolute(), folder
        self.environment = {"PATH": os.environ["PATH"], "FGC_CACHE_DIR": str(folder / "cache")}

    def start(self, *words, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [self.program, *map(str, words)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, encoding="utf-8", **streams)

    def __call__(self, *words, status=0, **options):
        """Standard output, then standard error."""
        process = self.start(*words, **options)
        text = "".join(part or "" for part in process.communicate(timeout=120))
        assert status in (None, process.returncode), text
        self.status = process.returncode
        return text

    def error(self, *words, status):
        """The one diagnostic that the command gives."""
        process = self.start(*words, "--format", "json")
        (diagnostic,) = json.loads(process.communicate(timeout=120)[0])["diagnostics"]
        assert process.returncode == status
        assert diagnostic["help"]
        return diagnostic

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return name

    def evaluate(self, text, arrays, *flags):
        np.savez(self.folder / "in.npz", *arrays)
        self("run", self.write("model.fg", text), "in.npz", "-o", "out", *flags)
        return list(np.load(self.folder / "out/out0.npz").values())
