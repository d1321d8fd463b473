"""The engines against NumPy. They share the operators and the builder's algebra, so this is the independent check."""

import itertools
import math

import numpy as np
import pytest
from numpy_programs import Program
from support.harness import ENGINES

INTEGERS = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "u8": "u1", "u16": "u2", "u32": "u4", "u64": "u8"}
EDGES = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-30, 1e30, -1e30, 88.7, 88.8, -87, -200, 12345.678])


def program(types, *lines):
    """Returns every line's result."""
    names = [f"%r{k}" for k in range(len(lines))]
    body = "".join(f"{name} = {line}\n" for name, line in zip(names, lines, strict=True))
    return f"func @main({types}) {{\n{body}%all = MakeTuple({', '.join(names)})\nreturn %all\n}}"


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed, fgc):
    case = Program(seed)
    for engine in ENGINES:
        results = fgc.evaluate(case.text(), case.inputs, "--engine", engine, "--threads", 3)
        for got, want in zip(results, case.results, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_transcendentals_are_accurate_to_the_last_few_bits(engine, fgc):
    functions = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Sin": np.sin, "Cos": np.cos, "Sqrt": np.sqrt}
    functions["Erf"] = np.vectorize(math.erf)
    small = np.geomspace(1e-20, 120, 20_000)
    x = np.concatenate([EDGES, np.linspace(-87, 110, 50_001), small, -small[small < 87]]).astype("f4")
    results = fgc.evaluate(program("%x: f32[?]", *(f"{name}(%x)" for name in functions)), [x], "--engine", engine)
    with np.errstate(all="ignore"):
        for (name, function), got in zip(functions.items(), results, strict=True):
            np.testing.assert_allclose(got, function(x.astype("f8")).astype("f4"), rtol=6e-7, err_msg=name)


@pytest.mark.parametrize("engine", ENGINES)
def test_nan_survives_on_either_side(engine, fgc):
    x, y = np.meshgrid(EDGES, EDGES)
    lines = ["Maximum(%x, %y)", "Minimum(%x, %y)", "ReLU(%x)", "ReduceMax(%y, 1)", "ReduceMin(%x, 1)", "Argmax(%x, 1)"]
    text = program("%x: f32[15, 15], %y: f32[15, 15]", *lines, "Cast(%x, bool)")
    wanted = [np.maximum(x, y), np.minimum(x, y), np.maximum(x, 0), y.max(1), x.min(1), x.argmax(1), x.astype(bool)]
    for got, want in zip(fgc.evaluate(text, [x, y], "--engine", engine), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floor(name, engine, fgc):
    limits = np.iinfo(INTEGERS[name])
    numbers = [limits.min, limits.max, 1, 2, 7, 100] + ([-1, -2, -7] if limits.min else [])
    x, y = np.meshgrid(np.array([*numbers, 0], limits.dtype), np.array([n for n in numbers if n], limits.dtype))
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "FloorDiv": np.floor_divide}
    functions |= {"FloorMod": np.mod, "Less": np.less, "Maximum": np.maximum}
    text = program(f"%x: {name}[?, ?], %y: {name}[?, ?]", *(f"{primitive}(%x, %y)" for primitive in functions))
    with np.errstate(all="ignore"):
        for function, got in zip(functions.values(), fgc.evaluate(text, [x, y], "--engine", engine), strict=True):
            np.testing.assert_array_equal(got, function(x, y), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_every_half_survives_and_rounds_to_even(engine, fgc):
    halves = np.arange(2**16, dtype="u2").view("f2")
    brains = (np.arange(2**16, dtype="u4") << 16).view("f4")
    brains = brains[np.isfinite(brains) & (np.abs(brains) > 1e-37)]
    finite = np.sort(halves[np.isfinite(halves)].astype("f4"))
    between = np.concatenate([(finite[1:] + finite[:-1]) / 2, EDGES])
    ties = (brains.view("u4") + 0x8000).view("f4")
    lines = ["Cast(%h, f32)", "Add(%h, %h)", "Cast(%x, f16)", "Cast(%t, bf16)", "Cast(%r3, f32)"]
    text = program("%h: f16[?], %x: f32[?], %t: f32[?]", *lines)
    wide, doubled, narrow, _, brain = fgc.evaluate(text, [halves, between, ties], "--engine", engine)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, halves.astype("f4"), strict=True)
        np.testing.assert_array_equal(doubled, halves + halves, strict=True)
        np.testing.assert_array_equal(narrow, between.astype("f2"), strict=True)
    np.testing.assert_array_equal(brain.view("u4"), (brains.view("u4") + 0x10000) & ~np.uint32(0x1FFFF))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_wide_integer_is_rounded_once(engine, fgc):
    """Each value is just past the midpoint of two floats, so going through a double would round it wrongly."""
    x = np.int64([sign * (2**bits + 2 ** (bits - 24) + 1) for bits in range(54, 63) for sign in (1, -1)])
    text = program("%x: i64[?], %y: u64[?]", "Cast(%x, f32)", "Cast(%y, f32)")
    inputs = [x, x.astype("u8")]
    for got, given in zip(fgc.evaluate(text, inputs, "--engine", engine), inputs, strict=True):
        np.testing.assert_array_equal(got, given.astype("f4"), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_long_sums_do_not_drift(engine, fgc):
    text = program("%x: f32[?, 8]", "ReduceMean(%x, 0)", "ReduceMean(%x)")
    for mean in fgc.evaluate(text, [np.full((500_000, 8), 0.1, "f4")], "--engine", engine):
        np.testing.assert_allclose(mean, 0.1, rtol=2e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_chain_of_views(engine, fgc):
    x = np.arange(210, dtype="f4").reshape(6, 35)
    lines = [f"Reshape(%r{k - 1}, (6, 35))" if k % 2 else f"Transpose(%r{k - 1}, (1, 0))" for k in range(1, 80)]
    text = program("%x: f32[6, 35]", "Transpose(%x, (1, 0))", *lines, "MatMul(%r79, %x, false, true)")
    want = x
    for _ in range(40):
        want = want.T.reshape(6, 35)
    (got,) = fgc.evaluate(text.replace("return %all", "return %r80"), [x], "--engine", engine)
    np.testing.assert_array_equal(got, want @ x.T)


@pytest.mark.parametrize("engine", ENGINES)
def test_lstm(engine, fgc):
    rng, steps, batch, width, hidden = np.random.default_rng(0), 6, 3, 5, 7
    shapes = [(steps, batch, width), (1, batch, hidden), (1, batch, hidden), (4 * hidden * (width + hidden + 1),)]
    x, h, c, flat = inputs = [rng.normal(0, 0.5, shape).astype("f4") for shape in shapes]
    text = program(
        "%x: f32[?, ?, 5], %h: f32[1, ?, 7], %c: f32[1, ?, 7], %w: f32[?]",
        "LSTM(%x, %h, %c, %w) {input_size = 5, hidden_size = 7}",
    )
    of_input, of_state, bias = (w.reshape(4 * hidden, -1).T for w in np.split(flat, [4 * hidden * width, -4 * hidden]))
    outputs = []
    for row in x:
        i, f, g, o = np.split(row @ of_input + h @ of_state + bias, 4, -1)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        outputs.append(h := np.tanh(c) / (1 + np.exp(-o)))
    results = fgc.evaluate(text, inputs, "--engine", engine)
    for got, want in zip(results[:3], [np.concatenate(outputs), h, c], strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("stored", [False, True])
def test_positions_past_two_to_the_31(stored, fgc):
    """On the host alone, which needs 2 GB where the tensor is stored. The other engines would take minutes."""
    height, width = 46_341, 46_349
    random = np.random.default_rng(0)
    rows, columns = random.integers(0, 100, (height, 1), "u1"), random.integers(0, 100, (1, width), "u1")
    rows[-1], columns[0, -2] = 100, 100
    at = np.int64([5, 2**31 - 1, 2**31, height * width - 1])
    uses = {
        "Gather(%flat, %at, 0)": rows[at // width, 0] + columns[0, at % width],
        f"StridedSlice(%flat, ({at[-1] - 2}), ({at[-1] + 1}), (1))": rows[-1] + columns[0, -3:],
        "ArgMaxExt(%flat, 0)": at[-1] - 1,
    }
    for lines in [list(uses)] if stored else [[line] for line in uses]:
        text = program(f"%rows: u8[{height}, 1], %columns: u8[1, {width}], %at: i64[4]", *lines)
        text = text.replace("{\n", "{\n%sum = Add(%rows, %columns)\n%flat = Reshape(%sum, (-1))\n", 1)
        for got, line in zip(fgc.evaluate(text, [rows, columns, at]), lines, strict=True):
            np.testing.assert_array_equal(got, uses[line])


def run_lines(fgc, inputs, lines, engine):
    """`inputs` names the arrays."""
    names = {"float32": "f32", "float64": "f64", "int32": "i32"}
    types = ", ".join(f"%{name}: {names[x.dtype.name]}{list(x.shape)}" for name, x in inputs.items())
    return fgc.evaluate(program(types, *lines), inputs.values(), "--engine", engine)


def assert_all_close(results, wanted):
    for k, (got, want) in enumerate(zip(results, wanted, strict=True)):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6, err_msg=f"result {k}")


def test_dense_optimizers(fgc):
    rng, norm = np.random.default_rng(0), np.linalg.norm
    w, m, g = rng.normal(size=(3, 2, 3))
    v, top = rng.uniform(0.1, 1, (2, 2, 3))
    mean, square = 0.9 * m + 0.1 * g, 0.8 * v + 0.2 * g**2
    highest = np.maximum(top, square)
    lamb = mean / (1 - 0.9**3) / (np.sqrt(square / (1 - 0.8**3)) + 0.01) + 0.2 * w
    adam_w = mean / (1 - 0.9**3) / (np.sqrt(highest / (1 - 0.8**3)) + 0.01) + 0.2 * w
    lars = 0.1 * norm(w) / (norm(g) + 0.2 * norm(w) + 1e-5)
    rows, columns = 0.8 * v[:, 0] + 0.2 * (g**2 + 0.01).mean(1), 0.8 * v[0] + 0.2 * (g**2 + 0.01).mean(0)
    factored = g / np.sqrt(np.outer(rows, columns) / rows.mean())
    rate = 0.1 * norm(w) / 6**0.5
    factored = 0.9 * m + 0.1 * rate * factored / (norm(factored) / 6**0.5 / 0.5)
    flags = "{enable_scale_parameter = true, enable_first_moment = true, enable_weight_decay = true}"
    lines = {
        "SquareSumAll(%w, %g)": [norm(w) ** 2, norm(g) ** 2],
        "TupleGetItem(%r0, 0)": [norm(w) ** 2],
        "TupleGetItem(%r0, 1)": [norm(g) ** 2],
        "LARSUpdate(%w, %g, %r1, %r2, 0.2, 0.5) {hyperpara = 0.1}": [lars * (g + 0.2 * w)],
        "LARSUpdate(%w, %g, %r1, %r2, 0.2, 0.5) {hyperpara = 0.1, use_clip = true}": [2 * lars * (g + 0.2 * w)],
        "Lamb(%w, %m, %v, 0.1, 0.9, 0.8, 0.01, 0.2, 3, %g)": [w - 0.1 * norm(w) / norm(lamb) * lamb],
        "AdamW(%w, %m, %v, %top, %g, 2, 0.1, 0.9, 0.8, 0.2, 0.01, true)": [w - 0.1 * adam_w, mean, square],
        "AdamNoUpdateParam(%m, %v, 0.5, 0.75, 0.1, 0.9, 0.8, 0.01, %g)": [-0.1 * mean / (np.sqrt(square) + 0.01)],
        "ApplyAdagradV2(%w, %v, 0.1, %g) {epsilon = 0.5}": [w - 0.1 * g / (np.sqrt(v + g**2) + 0.5), v + g**2],
        "ClipByNorm(%v, 1.0) {axis = 0}": [v / np.maximum(norm(v, axis=0), 1)],
        f"FusedAdaFactor((0.01, 0.001), 0.5, 0.9, 0.8, 0.2, 0.1, %g, %u, %n, %rows, %columns, %s, token) {flags}": [
            0 * w
        ],
        "Load(%u, token)": [w - factored - 0.2 * rate * w],
    }
    inputs = {"w": w, "m": m, "v": v, "top": top, "g": g, "rows": v[:, 0], "columns": v[0]}
    inputs |= {"u": w, "n": m, "s": v}  # AdaFactor only writes its results, so it has copies of its own.
    assert_all_close(run_lines(fgc, inputs, lines, "interpreter"), [x for each in lines.values() for x in each])


@pytest.mark.parametrize("engine", ENGINES)
def test_sparse_optimizers(engine, fgc):
    """One id is repeated, two lie outside the table, and its first and last rows are not named."""
    rng, ids = np.random.default_rng(0), np.int32([2, 5, 1, 2, -1, 2])
    w, m, v, g = rng.normal(size=(4, 2)), rng.normal(size=(4, 2)), rng.uniform(0.1, 1, (4, 2)), rng.normal(size=(6, 2))
    in_turn = [(row, gradient) for row, gradient in zip(ids, g, strict=True) if 0 <= row < 4]
    summed = [(row, g[ids == row].sum(0)) for row in range(4)]

    def shrink(x, amount):
        return np.sign(x) * np.maximum(np.abs(x) - amount, 0)

    def adam(g, w, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.8 * v + 0.2 * g**2
        return w - 0.1 * (0.9 * m + 0.1 * g) / (np.sqrt(v) + 0.01), m, v

    def ftrl(g, w, v, m):
        m = m + g - (np.sqrt(v + g**2) - np.sqrt(v)) / 0.1 * w
        return -shrink(m, 0.3) / (np.sqrt(v + g**2) / 0.1 + 0.4), v + g**2, m

    def proximal(g, w, v):
        rate = 0.1 / np.sqrt(v + g**2)
        return shrink(w - rate * g, rate * 0.3) / (1 + rate * 0.2), v + g**2

    def adagrad(g, w, v):
        return w - 0.1 * g / (np.sqrt(v + g**2) + 0.5), v + g**2

    def after(steps, rule, *tables):
        tables = np.stack(tables)
        for row, gradient in steps:
            tables[:, row] = rule(gradient, *tables[:, row])
        return list(tables)

    of_adam = "(%w, %m, %v, 0.5, 0.75, 0.1, 0.9, 0.8, 0.01, %g, %ids) {use_nesterov = true}"
    of_ftrl = "(%w, %v, %m, %g, %ids) {lr = 0.1, l1 = 0.3, l2 = 0.2, lr_power = -0.5}"
    of_proximal = "(%w, %v, 0.1, 0.3, 0.2, %g, %ids)"
    lines = {
        f"FusedSparseAdam{of_adam}": after(summed, adam, w, m, v),
        f"FusedSparseLazyAdam{of_adam}": after(summed[1:3], adam, w, m, v),
        f"FusedSparseFtrl{of_ftrl}": after(summed[1:3], ftrl, w, v, m),
        f"FusedSparseProximalAdagrad{of_proximal}": after(summed[1:3], proximal, w, v),
        f"SparseApplyFtrl{of_ftrl}": after(in_turn, ftrl, w, v, m),
        f"SparseApplyProximalAdagrad{of_proximal}": after(in_turn, proximal, w, v),
        "SparseApplyAdagradV2(%w, %v, %g, %ids) {lr = 0.1, epsilon = 0.5}": after(in_turn, adagrad, w, v),
        "SparseGatherV2(%w, i32[2](3, 0), 0)": [w[[3, 0]]],
    }
    inputs = {name: x.astype("f4") for name, x in {"w": w, "m": m, "v": v, "g": g}.items()} | {"ids": ids}
    assert_all_close(run_lines(fgc, inputs, lines, engine), [x for each in lines.values() for x in each])


def test_ctc_sums_over_every_alignment(fgc):
    x = np.log(np.random.default_rng(0).dirichlet([1, 1, 1], (4, 4)))
    targets, durations = [[1, 1], [2, 1], [], [1, 1]], [4, 3, 2, 2]
    chances = np.zeros(4)
    for row, (target, duration) in enumerate(zip(targets, durations, strict=True)):
        for path in itertools.product(range(3), repeat=duration):
            if [label for label, _ in itertools.groupby(path) if label] == target:
                chances[row] += np.exp(x[range(duration), row, path].sum())
    line = "CTCLossV2(%x, i32[4, 2](1, 1, 2, 1, -1, -1, 1, 1), (4, 3, 2, 2), (2, 2, 0, 2))"
    np.testing.assert_allclose(np.exp(-run_lines(fgc, {"x": x}, [line], "interpreter")[0]), chances)


def test_an_affine_grid(fgc):
    theta = np.random.default_rng(0).normal(size=(1, 2, 3))
    lines = [f"AffineGrid(%theta, (1, 1, 2, 3), {corners})" for corners in ("true", "false")]
    points = [np.stack([*np.meshgrid([-x, 0, x], [-y, y]), np.ones((2, 3))], -1) for x, y in ((1, 1), (2 / 3, 0.5))]
    assert_all_close(run_lines(fgc, {"theta": theta}, lines, "interpreter"), [p[None] @ theta[0].T for p in points])


IMAGES, VOLUMES, ROWS = {"x": (2, 3, 4, 5)}, {"x": (1, 2, 3, 4, 3)}, {"x": (3, 4)}
LABELS = "i32[2, 2](1, 1, 2, 0), (5, 3), (2, 1)"
TARGET = "f64[4](1, -1, -1, 1)"
NORMED = ROWS | {"w": (4,), "b": (4,)}
BATCH_NORM = "BatchNormExt(%x, %w, %b, f64[4](0, 1, 0, 1), f64[4](1, 2, 3, 4), {}, 0.1, 0.01)"
# The inputs, the lines that end in a result, and the lines that end in its gradient by each input. Among the latter,
# %y, %y1 and %y2 are the results of the former, and %dy is the gradient of %y.
GRADIENTS = [
    (ROWS, "LeakyReLUExt(%x, 0.3)", "LeakyReLUGradExt(%dy, %x, 0.3, false)"),
    (ROWS, "EluExt(%x, 0.7)", "EluGradExt(%dy, %x, 0.7, false)"),
    (ROWS, "EluExt(%x, 0.7)", "EluGradExt(%dy, %y, 0.7, true)"),
    (ROWS, "SoftplusExt(%x, 2, 1)", "SoftplusGradExt(%dy, %x, 2, 1)"),
    (ROWS, "Hardtanh(%x, -0.5, 0.5)", "HardtanhGrad(%dy, %x, -0.5, 0.5)"),
    (ROWS, "MishExt(%x)", "MishGradExt(%dy, %x)"),
    (ROWS, "LogSigmoid(%x)", "LogSigmoidGrad(%dy, %x, %y1)"),
    (ROWS, "GLU(%x)", "GluGrad(%dy, %x)"),
    (ROWS | {"w": (4,)}, "Maximum(%x, %w)", "MaximumGrad(%x, %w, %dy)"),
    (ROWS | {"w": (3, 1)}, "Minimum(%x, %w)", "MinimumGrad(%x, %w, %dy)"),
    (ROWS, f"L1LossExt(%x, {TARGET})", f"L1LossBackwardExt(%dy, %x, {TARGET})"),
    (ROWS, f"MSELossExt(%x, {TARGET})", f"MSELossGradExt(%dy, %x, {TARGET})"),
    (ROWS, f"SoftMarginLoss(%x, {TARGET})", f"SoftMarginLossGrad(%x, {TARGET}, %dy)"),
    (
        {"x": (5, 2, 3)},
        f"%p = LogSoftmax(%x); CTCLossV2(%p, {LABELS})",
        f"%dp = CTCLossV2Grad(%dy, %p, {LABELS}, %y, %y1); LogSoftmaxGrad(%p, %dp)",
    ),
    (ROWS, "Trace(%x)", "TraceGrad(%dy, (3, 4))"),
    ({"x": (3,)}, "Diag(%x)", "DiagPart(%dy)"),
    (IMAGES, "Diagonal(%x, -1, 2, 3)", "%zeros = ZerosLike(%x); MatrixSetDiagV3(%zeros, %dy, -1)"),
    (ROWS, "IndexSelect(%x, 1, i32[2](3, 3))", "%0 = ZerosLike(%x); InplaceIndexAddExt(%0, 1, i32[2](3, 3), %dy)"),
    (ROWS, "%i = Argmax(%x, 1, i64, true); ScatterValue(%x, 1, %i, 2.0)", "ScatterValue(%dy, 1, %i, 0.0)"),
    ({"x": (3, 1)}, "%wide = Ones((3, 4)); ExpandAs(%x, %wide)", "ReduceSum(%dy, 1, true)"),
    ({"x": (3, 1)}, "MaskedSelect(%x, bool[3](1, 0, 1))", "MaskedSelectGrad(%x, bool[3](1, 0, 1), %dy)"),
    (IMAGES, "AvgPool2D(%x, 3, 2, 1, true, false)", "AvgPool2DGrad(%dy, %x, 3, 2, 1, true, false)"),
    (IMAGES, "MaxPoolWithMask(%x, 2)", "MaxPoolGradWithMask(%x, %dy, %y1)"),
    ({"x": (2, 5, 4)}, "AdaptiveMaxPool2D(%x, 3)", "AdaptiveMaxPool2DGrad(%dy, %x, %y1)"),
    (IMAGES, "AdaptiveAvgPool2DExt(%x, 3)", "AdaptiveAvgPool2DGradExt(%dy, %x)"),
    (VOLUMES, "AdaptiveAvgPool3D(%x, 2)", "AdaptiveAvgPool3DGrad(%dy, (1, 2, 3, 4, 3))"),
    (IMAGES, "Im2Col(%x, (3, 2), 2, (1, 2), 1)", "Col2Im(%dy, (4, 5), (3, 2), (1, 2), 1, 2)"),
    ({"x": (1, 2, 3)}, "UpsampleNearest1D(%x, none, (2.5))", "UpsampleNearest1DGrad(%dy, (1, 2, 3), none, (2.5))"),
    (IMAGES, "UpsampleNearest2D(%x, (7, 3))", "UpsampleNearest2DGrad(%dy, (2, 3, 4, 5), (7, 3))"),
    (VOLUMES, "UpsampleNearest3D(%x, 5)", "UpsampleNearest3DGrad(%dy, (1, 2, 3, 4, 3), 5)"),
    (IMAGES, "UpsampleBilinear2D(%x, none, (1.7, 2))", "UpsampleBilinear2DGrad(%dy, (2, 3, 4, 5), none, (1.7, 2))"),
    (VOLUMES, "UpsampleTrilinear3D(%x, 5)", "UpsampleTrilinear3DGrad(%dy, (1, 2, 3, 4, 3), 5)"),
    ({"x": (1, 2, 3)}, "ResizeLinear1D(%x, 7, 2)", "ResizeLinear1DGrad(%dy, %x, 2)"),
    (IMAGES, "ResizeBicubic(%x, 7, false, true)", "ResizeBicubicGrad(%dy, %x, false, true)"),
    *(
        (IMAGES | {"w": (2, 3, 3, 2)}, f"GridSampler2D(%x, %w, {modes})", f"GridSampler2DGrad(%dy, %x, %w, {modes})")
        for modes in ("0, 0, false", "0, 1, true", "0, 2, false", "1, 0, false")
    ),
    ({"x": (2, 3, 4)}, "AffineGrid(%x, (2, 1, 2, 3, 4))", "AffineGridGrad(%dy, (2, 1, 2, 3, 4))"),
    (
        {"x": (2, 4, 5, 5), "w": (6, 2, 2, 3), "b": (6,)},
        "Conv2DExt(%x, %w, %b, 2, 1, (2, 1), 2)",
        "ConvolutionGrad(%dy, %x, %w, %b, 2, 1, (2, 1), false, 0, 2)",
    ),
    (IMAGES, "LRN(%x, 1, 2.0, 0.5, 0.75)", "LRNGrad(%dy, %x, %y, 1, 2.0, 0.5, 0.75)"),
    (ROWS | {"w": (4,)}, "RmsNorm(%x, %w)", "RmsNormGrad(%dy, %x, %y1, %w)"),
    (NORMED, "LayerNormExt(%x, (4), %w, %b)", "LayerNormGradExt(%dy, %x, (4), %y1, %y2, %w, %b)"),
    *(
        (NORMED, BATCH_NORM.format(mode), f"BatchNormGradExt(%dy, %x, %w, none, none, %y1, %y2, {mode}, 0.01)")
        for mode in ("true", "false")
    ),
]
# The same for the gradients of gradients, which are given %dy, %dy1 and %dy2.
STATISTICS = "%n = {}; %mean = TupleGetItem(%n, 1); %var = TupleGetItem(%n, 2)"
GRADIENTS += [
    (
        ROWS | {"g": (3, 4), "w": (4,)},
        f"{STATISTICS.format('LayerNorm(%x, %w, %w, 1, 1, 1e-12)')}; LayerNormGrad(%x, %g, %var, %mean, %w)",
        "LayerNormGradGrad(%x, %g, %var, %mean, %w, %dy, %dy1, %dy2)",
    ),
    *(
        (
            ROWS | {"g": (3, 4), "w": (4,)},
            f"{STATISTICS.format(BATCH_NORM.replace('%b', '%w').format(mode))}; "
            f"BatchNormGrad(%g, %x, %w, %mean, %var, none, {mode}, 0.01)",
            f"BatchNormGradGrad(%x, %g, %w, %mean, %var, %dy, %dy1, %dy2, {mode}, 0.01)",
        )
        for mode in ("true", "false")
    ),
]
RESULT_COUNTS = {"LogSigmoid": 2, "CTCLossV2": 2, "MaxPoolWithMask": 2, "AdaptiveMaxPool2D": 2, "RmsNorm": 2}
RESULT_COUNTS |= dict.fromkeys(["LayerNormExt", "BatchNormExt", "LayerNormGrad", "BatchNormGrad"], 3)


def last_primitive(lines):
    return lines.split("; ")[-1].split("(")[0]


@pytest.mark.parametrize(("shapes", "forward", "backward"), GRADIENTS, ids=[last_primitive(g[2]) for g in GRADIENTS])
def test_a_gradient_primitive_agrees_with_differences(shapes, forward, backward, fgc):
    *before, result = forward.split("; ")
    *after, gradients = backward.split("; ")
    count = RESULT_COUNTS.get(last_primitive(forward), 1)
    suffixes = ["", "1", "2"][:count]
    scored = suffixes if "%dy1" in backward else [""]
    lines = [*before, f"%f = {result}"]
    lines += [f"%y{s} = TupleGetItem(%f, {k})" if count > 1 else "%y = Identity(%f)" for k, s in enumerate(suffixes)]
    lines += [*(f"%dy{s} = Cos(%y{s})" for s in scored), *after, f"%dx = {gradients}"]
    lines += [f"%all = MakeTuple(%dx, {', '.join(f'%y{s}' for s in scored)})", "return %all", "}"]
    types = ", ".join(f"%{name}: f64{list(shape)}" for name, shape in shapes.items())
    text = "\n".join([f"func @main({types}) {{", *lines])
    rng, step = np.random.default_rng(0), 1e-6
    inputs, directions = ([rng.normal(size=shape) for shape in shapes.values()] for _ in range(2))
    below, above = (
        fgc.evaluate(text, [x + h * d for x, d in zip(inputs, directions, strict=True)], "--engine", "interpreter")
        for h in (-step, step)
    )
    n = len(shapes)
    rise = sum((np.sin(b) - np.sin(a)).sum() for a, b in zip(below[n:], above[n:], strict=True))
    slope = sum(((a + b) / 2 * d).sum() for a, b, d in zip(below[:n], above[:n], directions, strict=True))
    assert slope == pytest.approx(rise / (2 * step), rel=1e-5)


@pytest.mark.parametrize("count", ["6", "?"])
@pytest.mark.parametrize("engine", ENGINES)
def test_sums_into_a_few_rows_of_a_large_table(engine, count, fgc):
    """The scheduler keeps only the rows that get something. A negative id is dropped."""
    size, ids = 1 << 15, np.int32([7, (1 << 15) - 1, 7, -1, 0, 7])
    rows = np.random.default_rng(0).normal(size=(6, 8)).astype("f4")
    lines = [f"UnsortedSegmentSum(%rows, %ids, {size})", "Add(%r0, 1.0)"]
    text = program(f"%rows: f32[{count}, 8], %ids: i32[{count}]", *lines).replace("MakeTuple(%r0, ", "MakeTuple(")
    expected = np.zeros((size, 8), "f4")
    np.add.at(expected, ids[ids >= 0], rows[ids >= 0])
    np.testing.assert_array_equal(fgc.evaluate(text, [rows, ids], "--engine", engine)[0], expected + 1)
