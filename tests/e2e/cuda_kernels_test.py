"""The CUDA backend's kernels on the simulator: their answers, and the counts that stand in for their speed."""

import itertools
import json
import lzma
import re

import numpy as np
import pytest
from support.harness import ROOT, assert_close, needs, shell

SIMULATED = ["--engine", "cuda-sim"]
ATTENTION = """func @main(%q: T[2, QUERIES, 20], %k: T[2, KEYS, 20], %v: T[2, KEYS, 27], %mask: T[QUERIES, KEYS]) {
  %products = BatchMatMul(%q, %k) {transpose_b = true}
  %scores = Add(%products, %mask)
  %shares = Softmax(%scores)
  %y = BatchMatMul(%shares, %v)
  return %y
}"""


def normal(dtype, *shape):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def plan_of(fgc, *flags):
    return fgc("show", "model.fg", "--stage", "plan", "--engine", "cuda", *flags)


def counts_of(fgc, text, *flags):
    report = fgc(
        "bench", fgc.write("model.fg", text), *SIMULATED, "--profile", "--seconds", 0, "--format", "json", *flags
    )
    return json.JSONDecoder().raw_decode(report)[0]["counts"]


def every_layout(dtype, rows, depth, columns):
    """One model, with a product for each way in which its two operands can lie."""
    text = f"""func @main(%a: {dtype}[{rows}, {depth}], %at: {dtype}[{depth}, {rows}],
                          %b: {dtype}[{depth}, {columns}], %bt: {dtype}[{columns}, {depth}]) {{"""
    for a, b in itertools.product(["a", "at"], ["b", "bt"]):
        turns = f"transpose_a = {json.dumps(a == 'at')}, transpose_b = {json.dumps(b == 'bt')}"
        text += f"%{a}{b} = MatMul(%{a}, %{b}) {{{turns}}}\n"
    return text + "%all = MakeTuple(%ab, %abt, %atb, %atbt) return %all }"


def assert_multiplies(fgc, dtype, sizes, tolerance, *flags):
    a, b = normal(dtype.replace("f", "float"), *sizes[:2]), normal(dtype.replace("f", "float"), *sizes[1:])
    results = fgc.evaluate(every_layout(dtype, *sizes), [a, a.T.copy(), b, b.T.copy()], *SIMULATED, *flags)
    assert_close(dict(enumerate(results)), dict.fromkeys(range(4), (a.astype("f8") @ b).astype(a.dtype)), tolerance)


@pytest.mark.parametrize("sizes", [(72, 136, 88), (37, 51, 69), (24, 9000, 16)], ids=["aligned", "odd", "split"])
@pytest.mark.parametrize(
    ("dtype", "flags", "unit", "tolerance"),
    [("f32", [], "fgc_fma_f32", 1e-5), ("f32", ["--tf32"], "FgcMmaTf32", 1e-3), ("f16", [], "FgcMmaF16", 1e-3)],
)
def test_products_are_right_however_their_operands_lie(sizes, dtype, flags, unit, tolerance, fgc):
    fgc.environment["FGC_SIM_ORDER"] = "reverse" if sizes[0] == 72 else "forward"
    assert_multiplies(fgc, dtype, sizes, tolerance, *flags)
    plan = plan_of(fgc, *flags)
    assert set(re.findall(r"tiles of .* by (\w+)", plan)) == {unit}
    assert (" parts" in plan) == (sizes[1] == 9000)


@pytest.mark.parametrize("library", ["present", "absent"])
def test_large_products_go_to_cublas_as_they_lie_if_it_is_there(library, fgc):
    fgc.environment["FGC_SIM_CUBLAS"] = library
    text = """func @main(%a: f16[16, 512, 512], %b: f16[16, 520, 512]) {
      %c = BatchMatMul(%a, %b) {transpose_b = true} return %c }"""
    assert "by cuBLAS as FGC_OF_F16, or without it" in fgc(
        "show", fgc.write("model.fg", text), "--stage", "plan", *SIMULATED
    )
    (counts,) = counts_of(
        fgc, text.replace("[16,", "[?,"), "--input", "a=f16[8,512,512]", "--input", "b=f16[8,520,512]"
    )
    assert (counts["by_tensor_cores"] > 0, counts["by_cublas"]) == (
        (True, 0) if library == "absent" else (False, 8 * 512 * 512 * 520)
    )


@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True), (True, True)])
def test_cublas_is_right_however_its_operands_lie(turned, fgc):
    a, b = normal("f2", 16, 512, 512), normal("f2", 16, 512, 520)
    given = [x.transpose(0, 2, 1).copy() if turns else x for x, turns in zip((a, b), turned, strict=True)]
    text = f"""func @main(%a: f16{list(given[0].shape)}, %b: f16{list(given[1].shape)}) {{
      %c = BatchMatMul(%a, %b) {{transpose_a = {json.dumps(turned[0])}, transpose_b = {json.dumps(turned[1])}}}
      return %c }}"""
    (got,) = fgc.evaluate(text, given, *SIMULATED)
    assert "by cuBLAS as FGC_OF_F16" in plan_of(fgc)
    assert_close({"c": got}, {"c": (a.astype("f4") @ b.astype("f4")).astype("f2")}, 1e-3)


def test_a_dynamic_product_has_a_schedule_for_each_size(fgc):
    text = """func @main(%x: f32[?, 512], %w: f32[512, 1024]) { %y = MatMul(%x, %w) %z = ReLU(%y) return %z }"""
    w, calls = (
        normal("f4", 512, 1024),
        {f"in{k}.npz": normal("f4", rows, 512) for k, rows in enumerate([1, 40, 1500, 0])},
    )
    for name, x in calls.items():
        np.savez(fgc.folder / name, x, w)
    fgc("run", fgc.write("model.fg", text), *calls, *SIMULATED, "-o", "out")
    for k, x in enumerate(calls.values()):
        assert_close(np.load(fgc.folder / f"out/out{k}.npz"), {"0": np.maximum(x @ w, 0)}, 1e-5)
    plan = plan_of(fgc, "--tf32")
    rows = [int(count) for count in re.findall(r"tiles of (\d+)", plan)]
    assert rows[0] <= 16
    assert rows[-1] >= 128


@pytest.mark.parametrize(
    ("precision", "units"),
    [("bf16", {"FgcMmaBf16"}), ("int8", {"FgcMmaU8I8", "FgcMmaI8U8"}), ("int4", {"FgcMmaU8I8", "FgcMmaI8U8"})],
)
def test_each_precision_runs_on_tensor_cores_and_gives_the_hosts_answers(precision, units, fgc):
    text = """weight $first = f32[32, 16, 3, 3](...)
    weight $dense = f32[200, 288](...)
    func @main(%image: f32[2, 16, 9, 9], %x: f32[21, 288]) {
      %map = Conv2D(%image, $first) {pad_mode = "same"}
      %y = MatMul(%x, $dense) {transpose_b = true}
      %both = MakeTuple(%map, %y)
      return %both }"""
    np.savez(fgc.folder / "weights.npz", first=normal("f4", 32, 16, 3, 3), dense=normal("f4", 200, 288))
    flags, inputs = (
        ["--weights", "weights.npz", "--precision", precision],
        [normal("f4", 2, 16, 9, 9), normal("f4", 21, 288)],
    )
    got, wanted = (dict(enumerate(fgc.evaluate(text, inputs, *flags, *engine))) for engine in (SIMULATED, []))
    assert_close(got, wanted, 1e-3)
    assert set(re.findall(r"by (FgcMma\w+)", plan_of(fgc, *flags))) == units


def attend(q, k, v, mask):
    with np.errstate(invalid="ignore"):
        scores = q.astype("f8") @ k.transpose(0, 2, 1) + mask
        shares = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        return ((shares / shares.sum(-1, keepdims=True)) @ v).astype(q.dtype)


@pytest.mark.parametrize(("dtype", "unit", "tolerance"), [("f32", "FgcMma3xTf32", 1e-5), ("f16", "FgcMmaF16", 1e-2)])
def test_attention_streams_over_keys_of_any_length(dtype, unit, tolerance, fgc):
    text, kind = (
        ATTENTION.replace("T[", dtype + "[").replace("QUERIES", "37").replace("KEYS", "?"),
        dtype.replace("f", "float"),
    )
    calls = [
        [
            normal(kind, 2, 37, 20),
            normal(kind, 2, keys, 20),
            normal(kind, 2, keys, 27),
            np.where(np.tri(37, keys, keys // 2), 0, -np.inf).astype(kind),
        ]
        for keys in (1, 301, 3000, 0)
    ]
    for k, call in enumerate(calls):
        np.savez(fgc.folder / f"in{k}.npz", *call)
    fgc("run", fgc.write("model.fg", text), *(f"in{k}.npz" for k in range(4)), *SIMULATED, "-o", "out")
    for k, call in enumerate(calls):
        assert_close(np.load(fgc.folder / f"out/out{k}.npz"), {"0": attend(*call)}, tolerance)
    plan = plan_of(fgc)
    assert set(re.findall(r"online softmax .* by (\w+)", plan)) == {unit}
    assert " parts" in plan


def test_attention_in_float32_keeps_infinity_and_nan(fgc):
    q, k, v, mask = normal("f4", 2, 16, 20), normal("f4", 2, 40, 20), normal("f4", 2, 40, 27), np.zeros((16, 40), "f4")
    v[0, 3, 5], v[0, 4, 6], q[1, 2, 0], mask[7] = np.inf, -np.inf, np.nan, -np.inf
    text = ATTENTION.replace("T[", "f32[").replace("QUERIES", "16").replace("KEYS", "40")
    np.testing.assert_allclose(fgc.evaluate(text, [q, k, v, mask], *SIMULATED)[0], attend(q, k, v, mask), atol=1e-5)


def test_a_long_sum_is_right_in_any_number_of_parts(fgc):
    text = """func @main(%x: f32[?, 3]) {
      %all = ReduceSum(%x, (0, 1)) %greatest = ReduceMax(%x, 0) %both = MakeTuple(%all, %greatest) return %both }"""
    for rows in (1, 700, 300_007):
        x = np.random.default_rng(0).integers(-9, 9, (rows, 3)).astype("f4")
        x[-1] = 10
        total, greatest = fgc.evaluate(text, [x], *SIMULATED)
        assert (total, list(greatest)) == (x.sum(), [10] * 3)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("%x: f32[4, 3, 512, 512]", "%squares = Square(%x) %y = ReduceMean(%squares, (0, 1, 2, 3))"),
        ("%x: f32[4099, 768]", "%y = ReduceSum(%x, (0, 1))"),
        ("%x: f32[2, 1500000]", "%y = ReduceSum(%x, 1)"),
        ("%x: f32[30011, 96]", "%y = ReduceSum(%x, 0)"),
    ],
    ids=["mean_of_squares", "prime_rows", "two_rows", "columns"],
)
def test_a_large_sum_uses_the_whole_chip_and_reads_each_byte_once(inputs, body, fgc):
    counts = counts_of(fgc, f"func @main({inputs}) {{ {body} return %y }}")[0]
    assert counts["blocks"] >= 132
    assert 10e6 < counts["least_bytes"] <= counts["bytes_moved"] < 1.1 * counts["least_bytes"]


def test_an_embeddings_gradient_gets_blocks_by_its_size(fgc):
    text = "func @main(%x: f32[?, 768], %ids: i32[?]) { %y = UnsortedSegmentSum(%x, %ids, 500) return %y }"
    blocks = []
    for rows in (4, 2000):
        np.savez(fgc.folder / "in.npz", normal("f4", rows, 768), np.arange(rows, dtype="i4") * 7 % 500)
        blocks += [row["blocks"] for row in counts_of(fgc, text, "in.npz") if "scatter" in row["kernel"]]
    assert blocks[0] == 1
    assert blocks[1] >= 132


@pytest.mark.parametrize(("dtype", "flags"), [("f32", []), ("f32", ["--tf32"]), ("f16", [])])
def test_tiles_have_at_most_two_way_bank_conflicts(dtype, flags, fgc):
    counts = counts_of(fgc, every_layout(dtype, 128, 256, 192), *flags)
    counts += counts_of(
        fgc, ATTENTION.replace("T[", dtype + "[").replace("QUERIES", "64").replace("KEYS", "128"), *flags
    )
    assert max(row["bank_conflict"] for row in counts) <= 2
    assert counts[0]["sectors_per_request"] <= 16
    assert counts[0]["by_tensor_cores"] == (0 if (dtype, flags) == ("f32", []) else counts[0]["multiply_adds"])


def test_the_counts_show_a_strided_read(fgc):
    text = "func @main(%x: f32[4096, 64]) { %y = StridedSlice(%x, (0, 0), (4096, 1), (1, 1)) %z = Neg(%y) return %z }"
    (counts,) = counts_of(fgc, text)
    # Each warp reads 32 sectors four times, and writes 16 once.
    assert (counts["blocks"], counts["sectors_per_request"]) == (4, (4 * 32 + 16) / 5)
    assert counts["least_bytes"] == 4096 * (32 + 4)
    assert "These are counts, not times" in fgc("bench", "model.fg", *SIMULATED, "--profile", "--seconds", 0)


def test_tuning_tries_each_candidate_once_and_keeps_its_choice(fgc):
    text = every_layout("f16", 40, 64, 48)
    assert_multiplies(fgc, "f16", (40, 64, 48), 1e-3, "--tune")
    for copy, is_tuned in [(text + "\n", True), (text.replace("48", "56"), False)]:
        said = fgc(
            "compile", fgc.write("other.fg", copy), "-v", *SIMULATED, "--tune", "--loadable", "-o", f"{is_tuned}"
        )
        assert ("the candidates for" in said) != is_tuned


@pytest.mark.parametrize("name", ["resnet50", "bert_base", "llama"])
@needs("nvcc")
def test_whole_models_in_bfloat16_use_tensor_cores_and_spill_nothing(name, fgc):
    fgc.write("model.fg", lzma.decompress((ROOT / f"benchmarks/graphs/{name}.fg.xz").read_bytes()))
    fgc("show", "model.fg", "--stage", "c", "--engine", "cuda", "--precision", "bf16", "-o", "all.txt")
    fgc.write("kernels.cu", (fgc.folder / "all.txt").read_text().split("/* Generated by fgc. */")[1])
    report = shell(fgc, "nvcc -arch=sm_80 -std=c++17 --fmad=false -w -cubin -Xptxas=-v --keep kernels.cu")
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    code = (fgc.folder / "kernels.ptx").read_text()
    assert all(word in code for word in ["mma.sync.aligned.m16n8k16.row.col.f32.bf16", "ldmatrix", "cp.async.cg"])
