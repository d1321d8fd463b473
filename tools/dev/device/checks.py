"""The checks of the device folder: models, with the answers that check.c compares them with.

A file of answers holds the tolerance as a double, the number of calls, and each call's inputs and results. Then come
the number of weights to compare, and each one's length of name, name and tensor. Tensors are as package_runner.c
has them.
"""

import json
import math
import re
import shutil
import struct
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from as_package import ROOT, encode, tensors_in
from numpy.typing import NDArray

FAMILIES = ("control", "ops", "effects", "dynamic", "steps")
DYNAMIC_EXTENTS = (3, 21)
# `fgc compile` builds a step only from a model that gives its own loss.
OWN_LOSS = ROOT / "tests/testdata/training/own_loss_tied_weight@2.10"
STEPS = {
    "adam": "--optimizer adam",
    "clipped_momentum": "--optimizer momentum --momentum 0.9 --weight-decay 0.02 --clip-norm 0.5",
}
EVERY_LAYOUT = """func @main(%a: T[72, 136], %b: T[136, 88], %at: T[136, 72], %bt: T[88, 136]) {
  %nn = MatMul(%a, %b)
  %tn = MatMul(%at, %b) {transpose_a = true}
  %nt = MatMul(%a, %bt) {transpose_b = true}
  %tt = MatMul(%at, %bt) {transpose_a = true, transpose_b = true}
  %all = MakeTuple(%nn, %tn, %nt, %tt)
  return %all
}"""
# Its operands are made from two vectors, so that it is large enough for cuBLAS and still small to store.
LARGE = """func @main(%u: T[2048, 1], %v: T[1, 2048]) {
  %sum = Add(%u, %v)
  %a = Sin(%sum)
  %product = MatMul(%a, %a) {transpose_b = true}
  %y = ReduceMax(%product, 1)
  return %y
}"""
ATTENTION = """func @main(%q: T[2, ?, 40], %k: T[2, 700, 40], %mask: T[700]) {
  %products = BatchMatMul(%q, %k) {transpose_b = true}
  %small = Mul(%products, 0.1)
  %scores = Add(%small, %mask)
  %shares = Softmax(%scores)
  %y = BatchMatMul(%shares, %k)
  return %y
}"""
DENSE = """weight $w = f32[72, 192](...)
func @main(%x: f32[?, 192]) {
  %y = MatMul(%x, $w) {transpose_b = true}
  return %y
}"""
CONVOLUTION = """weight $w = f32[24, 32, 3, 3](...)
func @main(%x: f32[2, 32, 9, 9]) {
  %y = Conv2D(%x, $w) {pad_mode = "same"}
  return %y
}"""
# It is large enough for warpgroups, and so is made as LARGE is.
LARGE_CONVOLUTION = """weight $w = f32[64, 64, 2, 2](...)
func @main(%u: f32[1, 64, 129, 1], %v: f32[1, 64, 1, 129]) {
  %x = Mul(%u, %v)
  %map = Conv2D(%x, $w) {pad_mode = "valid"}
  %y = ReduceMax(%map, 2)
  return %y
}"""
SCATTER = """func @main(%x: f32[700, 9], %ids: i32[700]) {
  %few = FloorMod(%ids, 50)
  %y = UnsortedSegmentSum(%x, %few, 50)
  return %y
}"""
LONG_SUM = """func @main(%u: f32[2048, 1], %v: f32[1, 2048]) {
  %sum = Add(%u, %v)
  %squares = Square(%sum)
  %y = ReduceSum(%squares, (0, 1))
  return %y
}"""
# Each has its flags and its tolerance.
OWN_PROGRAMS: dict[str, tuple[str, list[str], float]] = {
    **{
        f"{kind}-{name}": (text.replace("T[", dtype + "["), flags, tolerance)
        for kind, text in {"layouts": EVERY_LAYOUT, "cublas": LARGE, "attention": ATTENTION}.items()
        for name, dtype, flags, tolerance in [
            ("f32", "f32", [], 1e-4),
            ("f16", "f16", [], 5e-3),
            ("tf32", "f32", ["--tf32"], 5e-3),
        ]
    },
    **{f"dense-{name}": (DENSE, ["--precision", name], 1e-3) for name in ("bf16", "int8", "int4")},
    "convolution-int8": (CONVOLUTION, ["--precision", "int8"], 1e-3),
    **{f"warpgroups-{name}": (LARGE_CONVOLUTION, ["--precision", name], 1e-3) for name in ("bf16", "int8")},
    "scatter-in-order": (SCATTER, [], 1e-6),
    "sum-long": (LONG_SUM, [], 1e-4),
    "tuned-f16": (EVERY_LAYOUT.replace("T[", "f16["), ["--tune"], 5e-3),
}
# For `fgc run`, which is given 1, NaN and 3. The second is the export of a job's only rank.
COMMANDS = {
    "model.fg": "func @main(%x: f32[3]) { %y = Add(%x, %x) return %y }",
    "ranks/rank_0.fg": """func @main(%x: f32[3]) {
  %sum = AllReduce(%x) {op = "sum", group_rank_ids = (0)}
  %greatest = AllReduce(%x) {op = "max", group_rank_ids = (0)}
  %y = Add(%sum, %greatest)
  return %y
}""",
}


@dataclass(frozen=True)
class Writer:
    fgc: Path
    folder: Path
    scratch: Path

    def run_fgc(self, *words: object) -> None:
        command = [str(word) for word in (self.fgc, *words)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")

    def empty_case(self) -> Path:
        path = self.scratch / "case"
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        return path


def add_check(writer: Writer, name: str, model: Path, flags: Sequence[str], case: Path, tolerance: float) -> None:
    """`case` has the inputs, results and final weights, named as in the corpus."""
    folder = writer.folder / "checks" / name
    folder.mkdir(parents=True)
    shutil.copyfile(model, folder / f"model{model.suffix}")
    (folder / "flags").write_text(" ".join(flags) + "\n")
    calls = len(list(case.glob("in*.npz")))
    parts = [struct.pack("dq", tolerance, calls)]
    parts += [tensors_in(case / f"{side}{call}.npz") for call in range(calls) for side in ("in", "out")]
    final: Mapping[str, NDArray[Any]] = np.load(case / "weights.npz") if (case / "weights.npz").exists() else {}
    parts += [struct.pack("q", len(final))]
    parts += [struct.pack("q", len(key.encode())) + key.encode() + encode(weight) for key, weight in final.items()]
    (folder / "answers").write_bytes(b"".join(parts))


def add_corpus(writer: Writer, families: Mapping[str, Path], count: int) -> None:
    """Takes cases at even steps through each family, and twice as many of the operators."""
    for family, folder in families.items():
        cases = sorted(path.parent for path in folder.glob("*/in0.npz") if path.with_name("out0.npz").exists())
        wanted = min(len(cases), count * (2 if family == "ops" else 1))
        for case in (cases[i * len(cases) // wanted] for i in range(wanted)):
            tolerance = json.loads((case / "case.json").read_text())["tolerance"]
            add_check(writer, f"{family}-{case.name}", case / "model.mindir", [], case, tolerance)


def record_answers(writer: Writer, case: Path, calls: Sequence[Sequence[NDArray[Any]]], *model: object) -> None:
    paths = [case / f"in{call}.npz" for call in range(len(calls))]
    for path, inputs in zip(paths, calls, strict=True):
        named: dict[str, Any] = {str(position): tensor for position, tensor in enumerate(inputs)}
        np.savez(path, **named)
    writer.run_fgc("run", model[0], *paths, *model[1:], "-o", case)


def add_training_steps(writer: Writer) -> None:
    data = np.load(OWN_LOSS / "data.npz")
    for name, flags in STEPS.items():
        case, model = writer.empty_case(), [OWN_LOSS / "model.mindir", *flags.split()]
        writer.run_fgc("compile", *model, "--loadable", "--cpu", "native", "-o", case / "host")
        batch = json.loads((case / "host/manifest.json").read_text())["inputs"][0]["shape"][0]
        calls = [
            [*(data[key][step * batch :][:batch] for key in data), np.array(0.03 / (1 + step), "f4")]
            for step in range(3)
        ]
        record_answers(writer, case, calls, case / "host", "--save", case / "weights.npz")
        add_check(writer, f"fit-{name}", OWN_LOSS / "model.mindir", flags.split(), case, 1e-3)


def seeded(random: np.random.Generator, dtype: str, extents: str, open_extent: int) -> NDArray[Any]:
    shape = [open_extent if "?" in extent else int(extent) for extent in extents.split(",")]
    if dtype == "i32":
        return random.integers(0, 1000, shape, np.int32)
    return random.normal(size=shape).astype(dtype.replace("f", "float"))


def add_text(writer: Writer, name: str, text: str, flags: Sequence[str], tolerance: float) -> None:
    """The answers are the host's."""
    random, case = np.random.default_rng(0), writer.empty_case()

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
    record_answers(writer, case, calls, model, *flags, "--engine", "host")
    add_check(writer, name, model, flags, case, tolerance)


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
    for name, text in COMMANDS.items():
        path = writer.folder / "commands" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
