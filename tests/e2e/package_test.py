"""Packages, as C programmers and `fgc run` use them."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.harness import MODELS, ROOT, TESTDATA, assert_close, assert_gives_the_answers, needs, shell
from support.learning import CLASSES, B, W, X, cross_entropy, linear

CUBE_ROOT = ROOT / "examples/cube_root.mindir"
CLANG = os.environ.get("FGC_CLANG", "clang")
SUMS = """weight $total = f32[](0)
func @main(%x: f32[128, 128]) {
  %square = MatMul(%x, %x)
  %again = MatMul(%square, %x)
  %sum = ReduceSum(%square)
  %all = ReduceSum(%again)
  %nothing = Mul(%all, 0)
  %term = Add(%sum, %nothing)
  %total = AssignAdd($total, %term)
  return %total
}"""
DEPTH = """func @main(%n: i32[]) {
  %more = Greater(%n, 0)
  %arm = Switch(%more, @deeper, @stop)
  %r = %arm(%n)
  return %r
}
func @deeper(%n) { %m = Sub(%n, 1) %r = @main(%m) %s = Add(%r, 1) return %s }
func @stop(%n) { return %n }"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about x86-64")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "name",
    ["greedy_decoder@2.7", "attention@2.10", "rank_queries@2.10", "if_ranks_differ@2.10", "residual_batch_norm@2.10"],
)
def test_a_package_gives_the_answers_and_its_example_builds(name, fgc):
    case = MODELS / name
    fgc("compile", case / "model.mindir", "-o", "net", "--cpu", "native")
    assert_gives_the_answers(fgc, case, "net")
    shell(
        fgc,
        "cd net; cc -std=c99 -Wall -Wextra -pedantic -Werror example.c libmodel.a -lm -pthread;"
        "c++ -fsyntax-only -xc++ model.h",
    )


@on_x86
@pytest.mark.parametrize("compiler", ["cc", pytest.param(CLANG, id="clang", marks=needs(CLANG))])
def test_every_instruction_set_is_there_and_the_best_is_chosen(compiler, fgc):
    case = MODELS / "residual_batch_norm@2.10"
    fgc("compile", case / "model.mindir", "-o", "net", "--cc", compiler)
    assert json.loads((fgc.folder / "net/manifest.json").read_text())["cpus"] == ["avx512", "avx2", "sse2"]
    with open("/proc/cpuinfo") as file:
        flags = file.read().split()
    usable = [cpu for cpu, flag in [("avx512", "avx512bw"), ("avx2", "avx2"), ("sse2", "sse2")] if flag in flags]
    assert f"ran on {usable[0]}" in shell(fgc, "cd net; cc example.c libmodel.a -lm -pthread; ./a.out")
    for fgc.environment["FGC_CPU"] in usable:
        assert_gives_the_answers(fgc, case, "net")


@on_x86
@needs("qemu-x86_64")
def test_an_old_processor_falls_back_or_is_told(fgc):
    script = "cd net; cc example.c libcube_root.a -lm -pthread; qemu-x86_64 -cpu Nehalem ./a.out || true"
    fgc("compile", CUBE_ROOT, "-o", "net")
    assert "ran on sse2" in shell(fgc, script)
    fgc("compile", CUBE_ROOT, "-o", "net", "--cpu", "avx2")
    assert "error[E0009]: the package has code for avx2, which this processor cannot run" in shell(fgc, script)


@on_x86
@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize("name", ["greedy_decoder@2.7", "residual_batch_norm@2.10"])
def test_aarch64(name, fgc):
    case = MODELS / name
    facts = json.loads((case / "case.json").read_text())
    calls = [case / f"in{k}.npz" for k in range(facts["calls"])]
    stand_in = [sys.executable, ROOT / "tools/dev/as_package.py", fgc.program, "aarch64"]
    subprocess.run(
        [*stand_in, "run", case / "model.mindir", *calls, "-o", "out"], cwd=fgc.folder, env=fgc.environment, check=True
    )
    for k in range(facts["calls"]):
        assert_close(np.load(fgc.folder / f"out/out{k}.npz"), np.load(case / f"out{k}.npz"), facts["tolerance"])


def test_it_needs_only_libc_and_exports_only_its_own_names(fgc):
    fgc("compile", CUBE_ROOT, "-o", "net", "--name", "roots")
    needed = re.findall(r"NEEDED.*\[(\w+)", shell(fgc, "readelf -d net/libroots.so"))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread"}
    names = re.findall(r"^\w+ [A-Z] (\w+)", shell(fgc, "nm -g --defined-only net/libroots.a"), re.MULTILINE)
    assert "roots_run" in names
    assert all(name.startswith("roots_") for name in names)


@needs("cmake", "pkg-config")
def test_build_systems_find_it_wherever_it_is_moved(fgc):
    fgc("compile", CUBE_ROOT, "-o", "first", "--cpu", "native")
    fgc("compile", CUBE_ROOT, "-o", "source", "--emit-source")
    script = """mv first net
        for form in net source; do cmake -S $form -B build-$form; cmake --build build-$form
          build-$form/cube_root_example $form/cube_root.weights; done
        cp net/example.c .; cc example.c $(pkg-config --cflags --libs cube_root)
        ./a.out $(pkg-config --variable=weights cube_root)"""
    assert shell(fgc, script, PKG_CONFIG_PATH=str(fgc.folder / "net")).count("out_1[0] = 0") == 3


def write_two_packages(fgc, *flags):
    for name, text in [("sums", SUMS), ("depth", DEPTH)]:
        fgc("compile", fgc.write(f"{name}.fg", text), "-o", name, "--cpu", "native", *flags)
    return f"cc -I{ROOT} {ROOT}/tests/e2e/package_user.c"


def test_two_packages_serve_threads_forks_and_misuse(fgc):
    command = write_two_packages(fgc)
    assert shell(fgc, f"{command} sums/libsums.a depth/libdepth.a -lm -pthread; ./a.out") == "done\n"
    assert (
        shell(fgc, f"{command} -Lsums -Ldepth -lsums -ldepth -pthread; ./a.out", LD_LIBRARY_PATH="sums:depth")
        == "done\n"
    )


def test_eight_instances_are_clean_under_thread_sanitizer(fgc):
    command = write_two_packages(fgc, "--emit-source")
    flags = "-w -Wno-psabi -O1 -g -fwrapv -fno-strict-aliasing -fsanitize=thread"
    # The sanitizer of GCC 12 cannot start under the address randomisation of newer kernels.
    script = f"rm */example.c; {command} {flags} sums/*.c depth/*.c -lm -pthread;"
    script += "if setarch -R true; then setarch -R ./a.out threads; else ./a.out threads; fi"
    printed = shell(fgc, script)
    assert printed.endswith("done\n")
    assert "failed:" not in printed


def test_the_same_input_gives_the_same_bytes(fgc):
    model = MODELS / "greedy_decoder@2.7/model.mindir"
    fgc("compile", model, "-o", "a")
    shutil.rmtree(fgc.folder / "cache")
    (fgc.folder / "elsewhere").mkdir()
    fgc("compile", shutil.copy(model, fgc.folder / "elsewhere"), "-o", "b")
    assert contents(fgc.folder / "a") == contents(fgc.folder / "b")


def test_names_stay_text(fgc):
    name = r'"*/ \"; $(x) ??/ %s\n"'
    model = f"weight ${name} = f32[](1) func @main(%{name}: f32[2], %int: i32[]) "
    model += f"{{ %y = AssignAdd(${name}, 1) return %{name} }}"
    fgc("compile", fgc.write("2 odd-name.fg", model), "-o", "net", "--cpu", "native")
    assert "out_0[0] = 0" in shell(fgc, "cd net; cc -Wall -Werror example.c libmodel.a -lm -pthread; ./a.out")
    fgc("run", "net", "--save", "saved.npz")
    assert dict(np.load(fgc.folder / "saved.npz")) == {'*/ "; $(x) ??/ %s\n': 2}


def test_a_network_with_its_loss_becomes_a_step(fgc):
    model = linear(after="%y = SparseSoftmaxCrossEntropyWithLogits(%z, %label)").replace(
        "5]) {", "5], %label: i32[4]) {"
    )
    fgc(
        "compile",
        fgc.write("net.fg", model),
        "-o",
        "step",
        "--cpu",
        "native",
        "--optimizer",
        "sgd",
        "--freeze",
        "fc.bias",
    )
    np.savez(fgc.folder / "in.npz", x=X[:4], label=CLASSES[:4], learning_rate=0.5)
    fgc("run", "step", "in.npz", "-o", "out", "--save", "saved.npz")
    loss, gradients = cross_entropy(W, B, X[:4], CLASSES[:4])
    assert np.load(fgc.folder / "out/out0.npz")["0"] == pytest.approx(loss)
    np.testing.assert_allclose(np.load(fgc.folder / "saved.npz")["fc.weight"], W - 0.5 * gradients[0], atol=1e-6)


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("net.weights", lambda data: data[:-1], "cut short"),
        ("net.weights", lambda data: b"", "cut short"),
        ("net.weights", lambda data: data[:20] + b"x" + data[21:], "another package"),
        ("net.weights", lambda data: bytes(len(data)), "not the weights file"),
        ("libnet.so", lambda data: bytes(len(data)), "does not match its checksum"),
        ("libnet.so", lambda data: data[: len(data) // 2], "cut short"),
        ("manifest.json", lambda data: data[:30], "not the manifest"),
        ("manifest.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "a later release"),
    ],
)
def test_a_damaged_package_is_named(file, change, words, fgc):
    fgc("compile", fgc.write("net.fg", linear()), "-o", "net", "--cpu", "native")
    fgc.write(f"net/{file}", change((fgc.folder / "net" / file).read_bytes()))
    assert words in fgc("run", "net", status=None)
    assert fgc.status in (1, 2)


def test_a_failure_or_a_slip_loses_nothing(fgc):
    fgc("compile", CUBE_ROOT, "-o", "net", "--cpu", "native")
    fgc.write("net/notes.txt", "mine")
    before = contents(fgc.folder / "net")
    fgc("compile", CUBE_ROOT, "-o", "net", "--cc", "false", status=2)
    assert contents(fgc.folder / "net") == before
    assert "other files" in fgc.error("compile", CUBE_ROOT, "-o", ".", status=2)["message"]
    for taken in ["sem", "fgc_stack"]:
        assert "C library" in fgc.error("compile", CUBE_ROOT, "-o", "x", "--name", taken, status=2)["message"]
    fgc("compile", CUBE_ROOT, "-o", "net", "--loadable", "--cpu", "native")
    assert sorted(contents(fgc.folder / "net")) == ["libmodel.so", "manifest.json", "model.weights", "notes.txt"]


@on_x86
def test_the_first_format_still_runs(fgc):
    assert fgc("run", TESTDATA / "format_1/package", "--value", "a=8,27").startswith("0: f32[2] = 2, 3\n")
