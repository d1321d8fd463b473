"""The checks of the device folder: packages, with the answers that check.c compares them with.

A file of answers holds the tolerance as a double, the number of calls, and each call's inputs and results. Then come
the number of weights to compare, and each one's position in the state and its tensor. Tensors are as package_runner.c
has them.
"""

import json
import math
import re
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from as_package import ROOT, encode, tensors_in
from numpy.typing import NDArray

from device.packages import Writer

FAMILIES = ("control", "ops", "effects", "dynamic", "steps")
DYNAMIC_EXTENTS = (3, 21)
# `fgc compile` builds a step only from a model that gives its own loss.
OWN_LOSS = ROOT / "tests/testdata/training/own_loss_tied_weight@2.10"
STEPS = {
    "adam": "--optimizer adam",
    "clipped_momentum": "--optimizer momentum --momentum 0.9 --weight-decay 0.02 --clip-norm 0.5",
}
EVERY_LAYOUT = """func @main(%a: f16[264, 256], %b: f16[256, 272], %at: f16[256, 264], %bt: f16[272, 256]) {
  %nn = MatMul(%a, %b)
  %tn = MatMul(%at, %b) {transpose_a = true}
  %nt = MatMul(%a, %bt) {transpose_b = true}
  %tt = MatMul(%at, %bt) {transpose_a = true, transpose_b = true}
  %all = MakeTuple(%nn, %tn, %nt, %tt)
  return %all
}"""
TWO_LAYERS = """func @main(%a: f32[264, 256], %b: f32[256, 256]) {
  %matmul = MatMul(%a, %b)
  %positive = ReLU(%matmul)
  %y = MatMul(%positive, %b) {transpose_b = true}
  return %y
}"""
LARGE = """func @main(%a: f32[816, 816]) {
  %matmul = MatMul(%a, %a)
  %y = ReduceMax(%matmul, 1)
  return %y
}"""
# It takes more shared memory than a kernel gets without asking.
LONG_ATTENTION = """func @main(%x: f32[4, 512, 16]) {
  %scores = BatchMatMul(%x, %x) {transpose_b = true}
  %small = Mul(%scores, 0.1)
  %weights = Softmax(%small)
  %y = BatchMatMul(%weights, %x)
  return %y
}"""
# Each has its flags and its tolerance.
OWN_PROGRAMS = {
    "cublas-f16": (EVERY_LAYOUT, [], 2e-3),
    "cublas-tf32": (TWO_LAYERS, ["--tf32"], 5e-3),
    "cublas-f32": (LARGE, [], 1e-4),
    "programs-long_attention": (LONG_ATTENTION, [], 1e-4),
}


def add_check(writer: Writer, name: str, model: Sequence[object], case: Path, tolerance: float) -> None:
    """`case` has the inputs, results and final weights, named as in the corpus."""
    folder, manifest = writer.add_package(f"checks/{name}", *model)
    calls = len(list(case.glob("in*.npz")))
    parts = [struct.pack("dq", tolerance, calls)]
    parts += [tensors_in(case / f"{side}{call}.npz") for call in range(calls) for side in ("in", "out")]
    final: Mapping[str, NDArray[Any]] = np.load(case / "weights.npz") if (case / "weights.npz").exists() else {}
    state = [(position, port["name"]) for position, port in enumerate(manifest["state"]) if port["name"] in final]
    parts += [struct.pack("q", len(state)), *(struct.pack("q", at) + encode(final[key]) for at, key in state)]
    (folder / "answers").write_bytes(b"".join(parts))


def add_corpus(writer: Writer, families: Mapping[str, Path], count: int) -> None:
    """Takes cases at even steps through each family, and twice as many of the operators."""
    for family, folder in families.items():
        cases = sorted(path.parent for path in folder.glob("*/in0.npz") if path.with_name("out0.npz").exists())
        wanted = min(len(cases), count * (2 if family == "ops" else 1))
        for case in (cases[i * len(cases) // wanted] for i in range(wanted)):
            tolerance = json.loads((case / "case.json").read_text())["tolerance"]
            add_check(writer, f"{family}-{case.name}", [case / "model.mindir"], case, tolerance)


def record_answers(writer: Writer, case: Path, calls: Sequence[Sequence[NDArray[Any]]], *model: object) -> None:
    paths = [case / f"in{call}.npz" for call in range(len(calls))]
    for path, inputs in zip(paths, calls, strict=True):
        named: dict[str, Any] = {str(position): tensor for position, tensor in enumerate(inputs)}
        np.savez(path, **named)
    writer.run_fgc("run", model[0], *paths, *model[1:], "-o", case)


def add_training_steps(writer: Writer) -> None:
    data = np.load(OWN_LOSS / "data.npz")
    for name, flags in STEPS.items():
        case, model = writer.empty_scratch("case"), [OWN_LOSS / "model.mindir", *flags.split()]
        writer.run_fgc("compile", *model, "--loadable", "--cpu", "native", "-o", case / "host")
        batch = json.loads((case / "host/manifest.json").read_text())["inputs"][0]["shape"][0]
        calls = [
            [*(data[key][step * batch :][:batch] for key in data), np.array(0.03 / (1 + step), "f4")]
            for step in range(3)
        ]
        record_answers(writer, case, calls, case / "host", "--save", case / "weights.npz")
        add_check(writer, f"fit-{name}", model, case, 1e-3)


def seeded(random: np.random.Generator, dtype: str, extents: str, open_extent: int) -> NDArray[Any]:
    shape = [open_extent if "?" in extent else int(extent) for extent in extents.split(",")]
    if dtype == "i32":
        return random.integers(0, 1000, shape, np.int32)
    return random.normal(size=shape).astype(dtype.replace("f", "float"))


def add_text(writer: Writer, name: str, text: str, flags: Sequence[str], tolerance: float) -> None:
    """The answers are the interpreter's."""
    random, case = np.random.default_rng(0), writer.empty_scratch("case")

    def with_elements(weight: re.Match[str]) -> str:
        values = seeded(random, "f32", weight[1], 0)
        values /= math.sqrt(values.size / len(values))
        return f"f32[{weight[1]}]({', '.join(f'{value:.4f}' for value in values.flat)})"

    model = case / "model.fg"
    model.write_text(re.sub(r"f32\[([^]]*)\]\(\.\.\.\)", with_elements, text))
    signature = text.partition("func @main")[2].partition("{")[0]
    inputs = re.findall(r"(\w+)\[([^]]*)\]", signature)
    # A call at a second size tests that buffers can grow, but it doubles the stored answers.
    is_small = all(math.prod(map(int, re.findall(r"\d+", extents))) < 50_000 for _, extents in inputs)
    sizes = DYNAMIC_EXTENTS if "?" in signature and is_small else DYNAMIC_EXTENTS[-1:]
    calls = [[seeded(random, dtype, extents, size) for dtype, extents in inputs] for size in sizes]
    record_answers(writer, case, calls, model, "--engine", "interpreter")
    add_check(writer, name, [model, *flags], case, tolerance)


def add_checks(writer: Writer, corpus: Path, count: int) -> None:
    if corpus.is_dir():
        add_corpus(writer, {family: corpus / family for family in FAMILIES}, count)
    else:
        print(f"There is no corpus in {corpus}, so the sample is of tests/testdata/models.")
        add_corpus(writer, {"models": ROOT / "tests/testdata/models"}, count * len(FAMILIES))
    add_training_steps(writer)
    for program in sorted(ROOT.glob("tests/testdata/programs/*.fg")):
        add_text(writer, f"programs-{program.stem}", program.read_text(), [], 1e-4)
    for name, (text, flags, tolerance) in OWN_PROGRAMS.items():
        add_text(writer, name, text, flags, tolerance)
