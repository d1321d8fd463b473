"""The CUDA backend without a GPU: launches, the runtime, the simulator's own checks, nvcc, and missing parts."""

import re
import subprocess

import numpy as np
import pytest
from support.harness import MODELS, ROOT, TESTDATA, assert_close, assert_gives_the_answers, needs, shell
from support.learning import CLASSES, X, linear

SIMULATED = ["--engine", "cuda-sim"]
TRANSPOSE = "func @main(%x: f32[200, 300]) { %y = Transpose(%x, (1, 0)) %z = Neg(%y) return %z }"
COUNTED_LOOP = """func @main(%x: f32[?]) { %y = @loop(%x, 0) return %y }
func @loop(%x, %i) { %more = ScalarLt(%i, 3000) %next = Switch(%more, @body, @done) %y = %next(%x, %i) return %y }
func @body(%x, %i) { %sum = Add(%x, %i) %j = ScalarAdd(%i, 1) %y = @loop(%sum, %j) return %y }
func @done(%x, %i) { return %x }"""
DRIVER = """int cuInit(unsigned flags) { return STATUS; }
int cuDeviceGet(int* device, int which) { return *device = 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 16 ? 132 : which == 75 ? MAJOR : which == 97 ? 232448 : 0;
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

CALLER_WITH_A_GPU = """#include <cuda_runtime_api.h>
#include <stdio.h>
#include "net.h"
float x[200][300];
int main(void) {
  FgcError error;
  FgcModel* model = net_open("net.weights", &error);
  cudaSetDevice(1);
  for (int gpu = 0; gpu < 4; gpu += 1 + (gpu == 0)) {
    FgcModelInstance* instance = net_create(model, &(FgcSettings){.gpu = gpu}, &error);
    FgcTensor input = {FGC_F32, 2, (int64_t[]){200, 300}, x}, result;
    int failed = net_call(instance, &input, 1, &result, 1, &error), current = -1;
    net_destroy(instance);
    cudaGetDevice(&current);
    printf("%d: %s, on %d\\n", gpu, failed ? error.message : "ran", current);
  }
}"""


def edited_by(fgc, script):
    """The flags for a compiler that first edits the kernels and the runtime with sed."""
    fgc.write_script(
        "edit", f'for word; do case $word in *.c | *.cu) sed -i "{script}" $word;; esac; done; exec cc "$@"'
    )
    return [*SIMULATED, "--cc", f"{fgc.folder}/edit -DLENGTH={len(script)}"]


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


@pytest.mark.parametrize(("condition", "is_whole"), [("ScalarLt(%i, 9)", False), ("Less(%top, 9.0)", True)])
def test_a_loop_with_a_large_matrix_stays_in_one_block_only_to_save_a_wait(condition, is_whole, fgc):
    text = f"""weight $w = f32[512, 512](...)
    func @main(%x: f32[1, 512]) {{ %y = @loop(%x, 0) return %y }}
    func @loop(%x, %i) {{
      %top = ReduceMax(%x, (0, 1)) %more = {condition} %next = Switch(%more, @body, @done) %y = %next(%x, %i) return %y
    }}
    func @body(%x, %i) {{ %product = MatMul(%x, $w) %j = ScalarAdd(%i, 1) %y = @loop(%product, %j) return %y }}
    func @done(%x, %i) {{ return %x }}"""
    assert ("with a loop" in launches(fgc, fgc.write("model.fg", text))) == is_whole


def test_independent_kernels_move_together_into_one_launch(fgc):
    body = """%p = MatMul(%x, %a) %rows = Softmax(%p) %q = MatMul(%x, %b) %more = Softmax(%q)
      %both = MakeTuple(%rows, %more) return %both"""
    for rows in ["256", "?"]:
        text = f"func @main(%x: f32[{rows}, 256], %a: f32[256, 256], %b: f32[256, 256]) {{ {body} }}"
        assert launches(fgc, fgc.write("model.fg", text)).startswith("function 0: 2 launches")


def test_tf32_is_used_only_on_request(fgc):
    a = np.random.default_rng(0).normal(size=(256, 256)).astype("f4")
    text = "func @main(%a: f32[256, 256]) { %c = MatMul(%a, %a) return %c }"
    errors = [np.abs(fgc.evaluate(text, [a], *SIMULATED, *flags)[0] - a @ a).max() for flags in ([], ["--tf32"])]
    assert errors[0] < 1e-3 < errors[1] < 0.3


@pytest.mark.parametrize("case", ["attention@2.10", "residual_batch_norm@2.10", "grad_cumsum_sort@2.10"])
def test_threads_may_run_in_the_opposite_order(case, fgc):
    fgc.environment["FGC_SIM_ORDER"] = "reverse"
    assert_gives_the_answers(fgc, MODELS / case, MODELS / case / "model.mindir", *SIMULATED)


def build_over_the_simulator(fgc, text, caller, flags=""):
    """Leaves the objects of all but the kernels in the folder `net`, and gives the flags for compiling those."""
    fgc("compile", fgc.write("net.fg", text), "--engine", "cuda", "--emit-source", "-o", "net")
    fgc.write("net/example.c", caller)
    simulator = ROOT / "backends/cuda/simulator"
    flags += f" -w -I{simulator} -I{ROOT}"
    shell(fgc, f"cd net; cc {flags} -c *.c {simulator}/*.c")
    return flags


@needs("g++")
def test_the_simulator_catches_bugs_in_kernels(fgc):
    flags = build_over_the_simulator(fgc, TRANSPOSE, CALLER, "-fsanitize=address")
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
    assert "never waited for the launch before it" in outcomes("fgc_await_earlier_launches();", "")


@needs("g++")
def test_the_simulator_finishes_asynchronous_copies_late_and_counts_bank_conflicts(fgc):
    text = "func @main(%a: f16[64, 2048]) { %c = MatMul(%a, %a) {transpose_b = true} return %c }"
    a = np.random.default_rng(0).normal(size=(64, 2048)).astype("f2")
    assert np.isfinite(fgc.evaluate(text, [a], *SIMULATED)[0]).all()
    early = edited_by(fgc, "0,/^ *fgc_cp_async_wait<.>();/s//fgc_cp_async_wait<9>();/")
    assert np.isnan(fgc.evaluate(text, [a], *early)[0]).any()
    unswizzled = edited_by(fgc, "s/(column ^ .*/column;/")
    assert " 8-way " in fgc("bench", "model.fg", *unswizzled, "--profile", "--seconds", 0)


@needs("g++")
def test_a_package_runs_on_the_gpu_that_it_is_given_and_leaves_the_callers_choice(fgc):
    flags = build_over_the_simulator(fgc, TRANSPOSE, CALLER_WITH_A_GPU)
    said = shell(fgc, f"cd net; g++ {flags} -xc++ net_cuda_0.cu -xnone *.o; ./a.out", FGC_SIM_GPUS="3")
    assert said.splitlines() == [
        "0: ran, on 1",
        "2: ran, on 1",
        "3: there is no GPU 3: this process sees 3, counted from 0, on 1",
    ]


def test_a_scalar_keeps_its_value_until_the_gpu_has_read_it(fgc):
    """The host runs far ahead in this loop, and its counter is an operand of each launch."""
    (got,) = fgc.evaluate(COUNTED_LOOP, [np.zeros(4, "f4")], *SIMULATED)
    assert "wait for the device" not in launches(fgc, "model.fg")
    assert set(got) == {sum(range(3000))}
    unpinned = edited_by(fgc, "s/to + done, pinned, piece/to + done, from + done, piece/")
    assert set(fgc.evaluate(COUNTED_LOOP, [np.zeros(4, "f4")], *unpinned)[0]) != {sum(range(3000))}


def test_short_iterations_are_replayed_many_to_a_graph(fgc):
    noisy = edited_by(fgc, r"s/if (graph != NULL) FGC_CHECK(stream, cudaGraphLaunch/if (graph) dprintf(2, \"@\"); &/")
    assert 15 < fgc("run", fgc.write("model.fg", COUNTED_LOOP), "--value", "x=1,2", *noisy).count("@") < 50


def test_a_concatenation_may_have_more_operands_than_a_kernel(fgc):
    names = [f"%x{k}" for k in range(4200)]
    signature = ", ".join(f"{name}: f32[1]" for name in names)
    text = f"func @main({signature}) {{ %all = MakeTuple({', '.join(names)}) %y = Concat(%all, 0) return %y }}"
    (got,) = fgc.evaluate(text, list(np.arange(4200, dtype="f4")[:, None]), *SIMULATED)
    assert list(got) == list(range(4200))


def write_ranks(fgc, *bodies):
    (fgc.folder / "ranks").mkdir()
    for rank, body in enumerate(bodies):
        body = body.replace("GROUP", "group_rank_ids = (0, 1)")
        fgc.write(f"ranks/{rank}.fg", f"func @main(%x: f32[?]) {{ {body} return %y }}")
    return ["run", "ranks", "--devices", len(bodies), *SIMULATED]


def test_each_rank_needs_a_gpu_of_its_own(fgc):
    command = [*write_ranks(fgc, *['%y = AllReduce(%x) {op = "sum", GROUP}'] * 2), "--value", "x=1,2"]
    fgc.environment["FGC_SIM_GPUS"] = "2"
    assert "2, 4" in fgc(*command)
    fgc.environment["FGC_SIM_GPUS"] = "1"
    assert fgc.error(*command, status=2)["message"] == "2 ranks would run on this machine, which has 1 GPU"


@pytest.mark.parametrize("combiner", ["max", "min"])
def test_a_maximum_across_gpus_keeps_nan(combiner, fgc):
    reduce = f'%y = AllReduce(%own) {{op = "{combiner}", GROUP}}'
    command = write_ranks(fgc, f"%own = Sqrt(%x) {reduce}", f"%turned = Neg(%x) %own = Sqrt(%turned) {reduce}")
    assert "nan, 0, nan" in fgc(*command, "--value", "x=-1,0,1").replace("-0", "0")


def test_a_rank_that_fails_ends_the_wait_of_the_others(fgc):
    body = """%sum = AllReduce(%x) {op = "sum", GROUP} %pairs = Reshape(%sum, (-1, WIDTH))
      %flat = Reshape(%pairs, (-1)) %y = AllReduce(%flat) {op = "sum", GROUP}"""
    command = write_ranks(fgc, body.replace("WIDTH", "1"), body.replace("WIDTH", "2"))
    assert "cannot arrange 3 elements" in fgc.error(*command, "--value", "x=1,2,3", status=1)["message"]
    unwatched = edited_by(fgc, r"s/watch != NULL/watch == NULL \&\& 0/")[2:]
    assert "this wait would never end" in fgc(*command, "--value", "x=1,2,3", *unwatched, status=70)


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
        shell(fgc, f"cc -shared -DSTATUS={status} -DMAJOR=9 driver.c -o libcuda.so.1")
        assert cause in fgc.error("run", fgc.write("net.fg", TRANSPOSE), "--engine", "cuda", status=2)["message"]


@pytest.mark.parametrize(
    ("major", "said"),
    [
        (7, "is too new to compile for this GPU, which is an sm_70"),
        (9, "compute_90a,code=sm_90a"),
        (13, "-gencode=arch=compute_120,code=compute_120"),
    ],
)
def test_nvcc_is_asked_only_for_what_it_knows(major, said, fgc):
    fgc.environment |= {"LD_LIBRARY_PATH": str(fgc.folder), "CUDACXX": str(fgc.folder / "nvcc")}
    shell(fgc, f"cc -shared -DSTATUS=0 -DMAJOR={major} {fgc.write('driver.c', DRIVER)} -o libcuda.so.1")
    fgc.write_script(
        "nvcc", '[ "$1" = --list-gpu-arch ] && exec printf "compute_%s\\n" 75 90 120 100; echo "$@"; exit 1'
    )
    assert said in fgc("run", fgc.write("net.fg", TRANSPOSE), "--engine", "cuda", status=2)


@needs("nvcc")
def test_nvcc_builds_a_package_that_says_when_there_is_no_gpu(fgc):
    text = "func @main(%x: f16[256, 256]) { %y = MatMul(%x, %x) %z = Sort(%y) return %z }"
    fgc("compile", fgc.write("net.fg", text), "--engine", "cuda", "-o", "net")
    assert all(mark in (fgc.folder / "net/libnet.so").read_bytes() for mark in [b"sm_80", b"sm_90"])
    shell(fgc, "cd net; nvcc example.c libnet.a")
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
        assert "ld.global.v4.f32" in kernel or "cp.async.cg" in kernel
        assert "st.global.v4.f32" in kernel
