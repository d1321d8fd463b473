"""The CUDA backend without a GPU: launches, the simulator's own checks, nvcc, and what is said of a missing part."""

import json
import re
import subprocess

import numpy as np
import pytest
from support.harness import MODELS, ROOT, TESTDATA, assert_close, assert_gives_the_answers, needs, shell
from support.learning import CLASSES, X, linear

SIMULATED = ["--engine", "cuda-sim"]
TRANSPOSE = "func @main(%x: f32[200, 300]) { %y = Transpose(%x, (1, 0)) %z = Neg(%y) return %z }"
DRIVER = """int cuInit(unsigned flags) { return STATUS; }
int cuDeviceGet(int* device, int which) { return *device = 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 16 ? 132 : which == 75 ? 9 : which == 97 ? 232448 : 0;
  return 0;
}"""
CALLER = """#include <stdio.h>
#include "net.h"
float x[200][300];
int main(void) {
  for (int i = 0; i < 200 * 300; ++i) x[i / 300][i % 300] = i;
  FgcError error;
  FgcModel* model = net_open("net.weights", &error);
  FgcModelInstance* instance = net_create(model, NULL, &error);
  FgcTensor input = {FGC_F32, 2, (int64_t[]){200, 300}, x}, result;
  if (net_call(instance, &input, 1, &result, 1, &error)) return puts(error.message), 0;
  int wrong = 0;
  for (int i = 0; i < 200 * 300; ++i) wrong += ((const float*)result.data)[i] != -x[i % 200][i / 200];
  puts(wrong ? "wrong" : "right");
  net_destroy(instance);
  net_close(model);
}"""


def launches(fgc, model, *flags):
    return fgc("show", model, "--stage", "plan", "--engine", "cuda", *flags)


def test_attention_and_norms_are_one_launch_each_and_store_no_scores(fgc):
    text = (TESTDATA / "programs/transformer.fg").read_text().replace("f32[?, 96]", "f32[256, 96]")
    plan = launches(fgc, fgc.write("model.fg", text))
    count, arena = map(int, re.match(r"function 0: (\d+) launches, (\d+) bytes", plan).groups())
    assert count == 4
    assert arena < 8 * 256 * 256 * 4


def test_a_loop_over_small_tensors_is_one_launch(fgc):
    plan = launches(fgc, ROOT / "examples/cube_root.mindir", "--input", "a=f32[100]")
    assert plan.startswith("function 0: 1 launch,")
    assert "with a loop" in plan


def test_independent_matmuls_share_a_launch_and_large_ones_go_to_cublas(fgc):
    body = "%p = MatMul(%x, %a) %q = MatMul(%x, %b) %both = MakeTuple(%p, %q) return %both"
    for side, wanted in [(256, ["launch"]), (1024, ["launch by cuBLAS"] * 2)]:
        inputs = ", ".join(f"%{name}: f32[{side}, {side}]" for name in "xab")
        plan = launches(fgc, fgc.write("model.fg", f"func @main({inputs}) {{ {body} }}"))
        assert re.findall(r"^  (launch.*)", plan, re.MULTILINE) == wanted


@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True), (True, True)])
def test_halves_reach_cublas_as_they_lie(turned, fgc):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(264, 256)).astype("f2"), random.normal(size=(256, 272)).astype("f2")
    given = [np.ascontiguousarray(x.T) if turns else x for x, turns in zip((a, b), turned, strict=True)]
    flags = json.dumps(turned)[1:-1].split(", ")
    text = f"""func @main(%a: f16{list(given[0].shape)}, %b: f16{list(given[1].shape)}) {{
      %c = MatMul(%a, %b) {{transpose_a = {flags[0]}, transpose_b = {flags[1]}}}
      return %c }}"""
    (got,) = fgc.evaluate(text, given, *SIMULATED)
    assert launches(fgc, "model.fg").splitlines()[1] == "  launch by cuBLAS"
    assert_close({"c": got}, {"c": (a.astype("f4") @ b.astype("f4")).astype("f2")}, 1e-3)


def test_tf32_is_used_only_on_request(fgc):
    a = np.random.default_rng(0).normal(size=(256, 256)).astype("f4")
    text = "func @main(%a: f32[256, 256]) { %c = MatMul(%a, %a) return %c }"
    errors = [np.abs(fgc.evaluate(text, [a], *SIMULATED, *flags)[0] - a @ a).max() for flags in ([], ["--tf32"])]
    assert errors[0] < 1e-3 < errors[1] < 0.3


@pytest.mark.parametrize("case", ["attention@2.10", "residual_batch_norm@2.10", "grad_cumsum_sort@2.10"])
def test_threads_may_run_in_the_opposite_order(case, fgc):
    fgc.environment["FGC_SIM_ORDER"] = "reverse"
    assert_gives_the_answers(fgc, MODELS / case, MODELS / case / "model.mindir", *SIMULATED)


@needs("g++")
def test_the_simulator_catches_bugs_in_kernels(fgc):
    fgc("compile", fgc.write("net.fg", TRANSPOSE), "--engine", "cuda", "--emit-source", "-o", "net")
    fgc.write("net/example.c", CALLER)
    simulator = ROOT / "backends/cuda/simulator"
    flags = f"-w -fsanitize=address -I{simulator} -I{ROOT}"
    shell(fgc, f"cd net; cc {flags} -c *.c {simulator}/*.c")
    kernels = (fgc.folder / "net/net_cuda_0.cu").read_text()

    def outcomes(old="", new=""):
        start = kernels.index("void work_0")
        assert old in kernels[start:]
        fgc.write("net/changed.cc", kernels[:start] + kernels[start:].replace(old, new, 1))
        script = f"cd net; g++ {flags} changed.cc *.o; for order in forward reverse; do "
        return shell(
            fgc, script + "FGC_SIM_ORDER=$order setarch -R ./a.out || true; done", ASAN_OPTIONS="detect_leaks=0"
        )

    assert outcomes().split() == ["right", "right"]
    assert "wrong" in outcomes("__syncthreads();", "")
    assert "only some threads of a block reached a barrier" in outcomes(
        "__syncthreads();", "if (fgc_thread() < 32) __syncthreads();"
    )
    assert "AddressSanitizer" in outcomes(" < 200)", " < 201)")
    assert "was given the host's memory" in outcomes("FGC_ARGUMENT(0)", "(uint8_t*)&arguments")


def test_a_package_keeps_its_state_on_the_device_until_it_is_asked_for(fgc):
    case = MODELS / "step_adamax@2.10"
    fgc("compile", case / "model.mindir", "-o", "step", *SIMULATED)
    assert_gives_the_answers(fgc, case, "step")


def test_training_gives_the_hosts_results_through_checkpoints_and_a_short_batch(fgc):
    np.savez(fgc.folder / "data.npz", x=X, label=CLASSES)
    flags = ["--data", "data.npz", "--loss", "cross-entropy", "--optimizer", "adam", "--epochs", 3, "--batch-size", 7]
    for engine in ["host", "cuda-sim"]:
        more = ["--checkpoint-dir", engine, "--validation-data", "data.npz", "--engine", engine]
        fgc("train", fgc.write("model.fg", linear()), *flags, *more, "--save", f"{engine}.npz")
    assert_close(np.load(fgc.folder / "cuda-sim.npz"), np.load(fgc.folder / "host.npz"), 1e-5)


def test_too_little_device_memory_is_named(fgc):
    fgc.environment["FGC_SIM_BYTES"] = "300000"
    error = fgc.error("run", fgc.write("net.fg", TRANSPOSE), *SIMULATED, status=2)
    assert re.search("too little memory.* 240000 are needed for an input", error["message"])
    fgc.environment["FGC_SIM_BYTES"] = "500000"
    assert "on the GPU" in fgc.error("run", "net.fg", *SIMULATED, status=1)["message"]


def test_a_missing_gpu_or_compiler_is_named(fgc):
    fgc.environment |= {"LD_LIBRARY_PATH": str(fgc.folder), "CUDACXX": "no-such-nvcc"}
    fgc.write("driver.c", DRIVER)
    for status, cause in [(100, "finds no GPU"), (999, "error 999"), (0, "needs `no-such-nvcc`")]:
        shell(fgc, f"cc -shared -DSTATUS={status} driver.c -o libcuda.so.1")
        assert cause in fgc.error("run", fgc.write("net.fg", TRANSPOSE), "--engine", "cuda", status=2)["message"]


@needs("nvcc")
def test_nvcc_builds_a_package_that_says_when_there_is_no_gpu(fgc):
    text = "func @main(%x: f16[256, 256]) { %y = MatMul(%x, %x) %z = Sort(%y) return %z }"
    fgc("compile", fgc.write("net.fg", text), "--engine", "cuda", "-o", "net")
    assert all(mark in (fgc.folder / "net/libnet.so").read_bytes() for mark in [b"sm_80", b"sm_90"])
    shell(fgc, "cd net; nvcc example.c libnet.a -lcublas")
    toolkit = re.search(r"TOP=(.*)", shell(fgc, "nvcc --dryrun -c nothing.cu"))[1]
    fgc.environment |= {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": f"{toolkit}/lib64"}
    assert fgc.error("run", "net", status=2)["name"] == "device-unavailable"


@needs("nvcc")
def test_kernels_move_vectors_and_spill_nothing(fgc):
    text = (TESTDATA / "programs/transformer.fg").read_text().replace("f32[?, 96]", "f32[2048, 96]")
    fgc("show", fgc.write("model.fg", text), "--stage", "c", "--engine", "cuda", "-o", "all.txt")
    fgc.write("kernels.cu", (fgc.folder / "all.txt").read_text().split("/* Generated by fgc. */")[1])
    command = ["nvcc", "-arch=sm_80", "-w", "-cubin", "-Xptxas=-v", "--keep", "kernels.cu"]
    report = subprocess.run(command, cwd=fgc.folder, check=True, capture_output=True, text=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    for kernel in (fgc.folder / "kernels.ptx").read_text().split(".entry")[1:]:
        assert "ld.global.v4.f32" in kernel
        assert "st.global.v4.f32" in kernel
