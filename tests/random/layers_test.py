"""The kernels for narrow types and for attention, against NumPy and the interpreter."""

import json
import platform
import subprocess
import sys

import numpy as np
import pytest
from layer_programs import Layers
from numpy_programs import Program
from support.harness import ROOT, needs

# The most that each may move a few layers' results, as a share of their deviation.
BOUNDS = {"bf16": 0.01, "int8": 0.05, "int4": 0.2}
X86 = {"avx512_bf16", "avx512_vnni", "avx512", "avx_vnni", "avx2", "sse2"}


def error(got, want):
    assert got.shape == want.shape
    return np.sqrt(np.mean((got.astype("f8") - want) ** 2)) / want.std()


def run(fgc, case, *flags):
    np.savez(fgc.folder / "weights.npz", **case.arrays)
    return fgc.evaluate(case.text(), case.inputs, "--weights", "weights.npz", *flags)


def assert_like_the_reference(results, reference, case):
    """An engine may round a number the other way, which is far less than the error of rounding all of them."""
    for got, wanted, exact in zip(results, reference, case.results, strict=True):
        assert error(got, wanted) <= 0.3 * error(wanted, exact) + 1e-5


def calibrate(fgc, case):
    """The samples are the inputs at several scales."""
    scales = np.float32([1, 0.9, 0.5, -1])
    samples = [np.stack([x * scale if x.dtype.kind == "f" else x for scale in scales]) for x in case.inputs]
    np.savez(fgc.folder / "samples.npz", *samples)
    return "--calibration", "samples.npz"


@pytest.mark.parametrize("precision", [*BOUNDS, "calibrated"])
@pytest.mark.parametrize("seed", range(3))
def test_each_precision(seed, precision, fgc):
    case = Layers(10 * seed + len(precision) + (precision == "int4"))
    flags = ["--precision", *(["int8", *calibrate(fgc, case)] if precision == "calibrated" else [precision])]
    reference = run(fgc, case, *flags, "--engine", "interpreter")
    for got, want in zip(reference, case.results, strict=True):
        assert 1e-4 < error(got, want) < BOUNDS[flags[1]]
    assert_like_the_reference(run(fgc, case, *flags, "--threads", 3), reference, case)


@pytest.mark.parametrize("precision", BOUNDS)
def test_a_gpu_gives_the_same_answers(precision, fgc):
    case = Layers(4, ["dense", "convolution"])
    reference = run(fgc, case, "--precision", precision, "--engine", "interpreter")
    assert_like_the_reference(run(fgc, case, "--precision", precision, "--engine", "cuda-sim"), reference, case)


@pytest.mark.parametrize("stored", ["f16", "bf16"])
@pytest.mark.parametrize("seed", range(2))
def test_weights_that_are_halves_already(seed, stored, fgc):
    case = Layers(seed, stored=stored)
    assert_like_the_reference(run(fgc, case), run(fgc, case, "--engine", "interpreter"), case)


@pytest.mark.parametrize("seed", range(100, 108))
def test_layers_among_other_operators(seed, fgc):
    case = Program(seed)
    while "weight" not in case.text() or not any(name in case.text() for name in ("MatMul", "Conv2D")):
        seed += 100
        case = Program(seed)
    for precision in ("bf16", "int8"):
        for got, want in zip(
            fgc.evaluate(case.text(), case.inputs, "--precision", precision), case.results, strict=True
        ):
            np.testing.assert_allclose(got, want, atol=BOUNDS[precision] * np.abs(want).max(initial=1))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about x86-64")
@pytest.mark.parametrize("precision", BOUNDS)
def test_every_instruction_set_that_this_processor_has(precision, fgc):
    case = Layers(7, ["dense", "convolution", "attention"])
    reference = run(fgc, case, "--precision", precision, "--engine", "interpreter")
    fgc("compile", "model.fg", "--weights", "weights.npz", "--precision", precision, "--loadable", "-o", "net")
    cpus = json.loads((fgc.folder / "net/manifest.json").read_text())["cpus"]
    assert set(cpus) == X86 - ({"avx512_vnni", "avx_vnni"} if precision == "bf16" else {"avx512_bf16"})
    for fgc.environment["FGC_CPU"] in cpus:
        said = fgc("run", "net", "in.npz", "-o", "out", status=None)
        if fgc.environment["FGC_CPU"] == "sse2" or "E0009" not in said:
            assert fgc.status == 0, said
            assert_like_the_reference(list(np.load(fgc.folder / "out/out0.npz").values()), reference, case)


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize(
    ("precision", "cpu"),
    [("bf16", "neon_i8mm"), ("int8", "neon_i8mm"), ("int8", "neon_dot"), ("int4", "neon_dot"), ("int8", "neon")],
)
def test_arm(precision, cpu, fgc):
    case = Layers(7, ["dense", "convolution"])
    reference = run(fgc, case, "--precision", precision, "--engine", "interpreter")
    stand_in = [sys.executable, ROOT / "tools/dev/as_package.py", fgc.program, "aarch64"]
    words = ["run", "model.fg", "in.npz", "-o", "arm", "--weights", "weights.npz", "--precision", precision]
    subprocess.run([*stand_in, *words], cwd=fgc.folder, env=fgc.environment | {"FGC_CPU": cpu}, check=True)
    assert_like_the_reference(list(np.load(fgc.folder / "arm/out0.npz").values()), reference, case)


@pytest.mark.parametrize("seed", range(6))
def test_attention_is_streamed_however_it_is_spelled(seed, fgc):
    case = Layers(seed, ["attention"] * 4)
    for got, want in zip(fgc.evaluate(case.text(), case.inputs, "--threads", 3), case.results, strict=True):
        # Beside a mask of -10,000, float32 keeps only three decimals of a score.
        np.testing.assert_allclose(got, want, atol=2e-3 if "-10000" in case.text() else 1e-4)
    assert fgc("show", "model.fg", "--stage", "scheduled").count("softmax = true") == 4
