"""What each command promises beyond its answers."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
from support.harness import MODELS

CASE = MODELS / "greedy_decoder@2.7"


def test_every_diagnostic_is_raised_by_its_example(fgc, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    codes = json.loads(fgc("explain", "--format", "json"))["codes"]
    assert codes
    np.savez(fgc.folder / "ones.npz", w=np.ones(2))
    np.savez(fgc.folder / "samples.npz", x=np.random.default_rng(0).random((32, 64)))
    for entry in codes:
        fgc.write(entry["example_file"] or "unused", entry["example"])
        printed = fgc(*shlex.split(entry["command"])[1:], status=None)
        raised = set(re.findall(r"\w+\[[EWN]\d+]", printed))
        # A dump can be stale only beside another failure.
        beside = {"error[E0111]"} if entry["name"] == "stale-dump" else set()
        assert raised == {f"{entry['severity']}[{entry['code']}]"} | beside, printed
        assert fgc.status == (len(beside) if entry["severity"] != "error" else 2 if entry["kind"] == "file" else 1)
        assert entry["command"] in fgc("explain", entry["code"].lower())


def test_bench_and_its_profile(fgc):
    command = ["bench", CASE / "model.mindir", CASE / "in0.npz", "--format", "json"]
    once = json.loads(fgc(*command, "--seconds", 0))
    assert once["calls"] == 1
    assert once.keys() == {"median_ms", "min_ms", "calls", "compile_ms"}
    report = json.loads(fgc(*command, "--seconds", 0.01, "--profile"))
    assert {"q", "k", "v", "out"} <= {row["layer"] for row in report["layers"]}
    assert any(row["kernel"].startswith("contract") and row["gflops"] > 0 for row in report["kernels"])
    assert sum(row["ms"] for row in report["kernels"]) == pytest.approx(sum(row["ms"] for row in report["layers"]))


@pytest.mark.parametrize("case", ["greedy_decoder@2.7", "grad_while_weights@2.10", "while_grow@2.10"])
def test_the_emitted_c_draws_no_warning(case, fgc):
    """Newer compilers refuse what older ones only warn about."""
    fgc("show", MODELS / case / "model.mindir", "--stage", "c", "-o", "model.c")
    subprocess.run(["cc", "-fsyntax-only", "-Werror", "-Wno-psabi", fgc.folder / "model.c"], check=True)


@pytest.mark.parametrize("case", ["setitem_in_while@2.10", "gpt_decoder@2.10"])
def test_a_loop_updates_its_buffers_in_place(case, fgc):
    plan = fgc("show", MODELS / case / "model.mindir", "--stage", "plan")
    loop = re.search(r"^(L\d+):\n.*goto \1\n", plan, re.MULTILINE | re.DOTALL)[0]
    updated = re.findall(r"kernel \S*(?:scatter|update)\S* (\w+\[.*])", loop)
    assert updated
    assert not set(updated) & set(re.findall(r"copy (\w+\[.*])", loop))


def test_one_compilation_serves_every_shape(fgc):
    case = MODELS / "attention@2.10"
    assert np.load(case / "in0.npz")["0"].shape != np.load(case / "in1.npz")["0"].shape
    fgc("run", case / "model.mindir", case / "in0.npz")
    libraries = sorted((fgc.folder / "cache").glob("*.so"))
    fgc("run", case / "model.mindir", case / "in1.npz")
    assert sorted((fgc.folder / "cache").glob("*.so")) == libraries


def test_thousands_of_branches(fgc):
    """So long a function is compiled apart from its kernels, without optimisation."""
    steps = "".join(
        f"%c{k} = Less(%x{k}, 1500)\n%f{k} = Switch(%c{k}, @more, @same)\n%x{k + 1} = %f{k}(%x{k})\n"
        for k in range(2000)
    )
    arms = "func @more(%x) { %y = Add(%x, 1) return %y } func @same(%x) { return %x }"
    model = fgc.write("model.fg", f"func @main(%x0: i32[]) {{\n{steps}return %x2000 }} {arms}")
    assert fgc("run", model, "--value", "x0=0") == "0: i32[] = 1500\n"


def test_output_is_deterministic(fgc):
    for stage in ["graph", "typed", "core", "scheduled", "plan", "c"]:
        assert len({fgc("show", CASE / "model.mindir", "--stage", stage) for _ in range(3)}) == 1
    for folder in ["a", "b"]:
        fgc("run", CASE / "model.mindir", CASE / "in0.npz", "-o", folder)
    assert (fgc.folder / "a/out0.npz").read_bytes() == (fgc.folder / "b/out0.npz").read_bytes()


@pytest.mark.parametrize(
    "command", ["run", "bench", "compile", "train", "eval", "check", "show", "opt", "shard", "explain", "cache"]
)
def test_help_has_examples(command, fgc):
    assert f"\n  {command} " in fgc("--help")
    assert f"Examples:\n  fgc {command} " in fgc(command, "--help")
