"""Stands in for fgc before the corpus: `run` packages the model first, and calls the package.

usage: as_package.py FGC CPU COMMAND ARGS...
With `aarch64` as CPU, the package is linked into package_runner.c and run under qemu.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).absolute().parents[2]
DTYPES = [np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8"]]


def encode(array: NDArray[Any]) -> bytes:
    return np.array([DTYPES.index(array.dtype), array.ndim, *array.shape], "i8").tobytes() + array.tobytes()


def tensors_in(archive: Path) -> bytes:
    tensors = np.load(archive)
    return b"".join(encode(tensors[key]) for key in sorted(tensors, key=lambda key: int(key.removeprefix("arr_"))))


def decode(stream: io.BytesIO) -> NDArray[Any]:
    dtype, rank = np.frombuffer(stream.read(16), "i8")
    shape = np.frombuffer(stream.read(8 * rank), "i8")
    return np.frombuffer(stream.read(shape.prod() * DTYPES[dtype].itemsize), DTYPES[dtype]).reshape(shape)


def emulate(package: Path, options: argparse.Namespace) -> None:
    manifest, runner = json.loads((package / "manifest.json").read_text()), package / "runner"
    sources = [Path(__file__).with_name("package_runner.c"), package / "libnet.a"]
    subprocess.run(
        ["aarch64-linux-gnu-gcc", "-static", f"-I{ROOT}", *sources, "-lm", "-pthread", "-o", runner], check=True
    )
    inputs = b"".join(map(tensors_in, options.calls))
    command = ["qemu-aarch64", str(runner), str(package / "net.weights"), str(len(options.calls))]
    stream = io.BytesIO(subprocess.check_output(command, input=inputs))
    options.o.mkdir(exist_ok=True)
    for call in range(len(options.calls)):
        np.savez(options.o / f"out{call}.npz", **{str(i): decode(stream) for i in range(len(manifest["results"]))})
    if options.save:
        written = {weight["name"]: decode(stream) for weight in manifest["state"]}
        subprocess.run([options.fgc, "run", options.model, options.calls[0], "--save", options.save], check=True)
        np.savez(options.save, **{**np.load(options.save), **written})  # The rest never change.


def main() -> None:
    fgc, cpu, command, *words = sys.argv[1:]
    if command != "run":
        os.execv(fgc, [fgc, command, *words])
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("calls", nargs="*")
    parser.add_argument("-o", type=Path)
    parser.add_argument("--save")
    options, flags = parser.parse_known_args(words, argparse.Namespace(fgc=fgc))  # The others are for compiling.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([fgc, "compile", options.model, "-o", folder, "--name", "net", "--cpu", cpu, *flags], check=True)
        if cpu == "aarch64":
            emulate(Path(folder), options)
        else:
            subprocess.run([fgc, "run", folder, *(word for word in words[1:] if word not in flags)], check=True)


if __name__ == "__main__":
    main()
