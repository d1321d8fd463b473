"""Hard values whose answers are known exactly. The random programs of differential/floats.py cover their kinds."""

import numpy as np
import pytest
from support.harness import ENGINES

f32 = np.float32
pytestmark = pytest.mark.parametrize("engine", ENGINES)


@pytest.fixture
def run(fgc, engine):
    """Runs the body of a function. Arrays with names are its inputs, and those in `weights` its weights."""

    def type_of(array):
        return f"{array.dtype.kind}{8 * array.itemsize}{list(array.shape)}"

    def results(body, weights=None, **inputs):
        text = "".join(f"weight ${name} = {type_of(array)}(...)\n" for name, array in (weights or {}).items())
        parameters = ", ".join(f"%{name}: {type_of(array)}" for name, array in inputs.items())
        np.savez(fgc.folder / "weights.npz", **(weights or {}))
        flags = ["--engine", engine, *(["--weights", "weights.npz"] if weights else [])]
        return fgc.evaluate(f"{text}func @main({parameters}) {{ {body} }}", inputs.values(), *flags)

    return results


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(f32)


def test_each_row_has_one_element_that_equals_its_maximum(run):
    body = """%u = Mul(%x, 0.7) %w = Add(%u, %b) %m = ReduceMax(%w, -1, true) %e = Equal(%w, %m)
              %f = Cast(%e, f32) %y = Mul(%f, %u) %z = Mul(%y, %x) return %z"""
    (routed,) = run(body, x=normal(256, 8), b=normal(8, seed=1))
    assert (np.count_nonzero(routed, -1) == 1).all()


def test_a_product_is_rounded_before_it_is_subtracted(run):
    x = np.arange(256, dtype=f32)
    body = """%u = Mul(%x, 0.00392156862745098) %d = Sub(1.0, %u) %r = Sqrt(%d)
              %a = Square(%u) %b = Square(%y) %z = Sub(%a, %b) %t = MakeTuple(%r, %z) return %t"""
    root, nothing = run(body, x=x, y=x * f32(1 / 255))
    np.testing.assert_array_equal(root, np.sqrt(1 - x * f32(1 / 255)))
    assert not nothing.any()


def test_a_sum_takes_the_rounded_products_if_something_else_reads_them(run):
    x = normal(64, 1) * f32([1, -1])
    body = "%u = Mul(%x, 0.7) %s = ReduceSum(%u, -1) %a = Add(%u, %x) %t = MakeTuple(%s, %a) return %t"
    assert not run(body, x=x)[0].any()


def test_a_scaled_softmax_of_a_masked_row_is_uniform(run):
    x = normal(8, 50)
    x[0] = np.finfo(f32).min
    body = "%u = Mul(%x, 0.7) %p = Softmax(%u, -1) %q = Softmax(%x, -1) %t = MakeTuple(%p, %q) return %t"
    np.testing.assert_allclose(run(body, x=x)[0][0], 1 / 50, rtol=1e-6)


CONVOLVE = '%c = Conv2D(%x, $w) {pad_mode = "same"} return %c'


@pytest.mark.parametrize("level", [1, 1e-25])
def test_a_window_of_zeros_gives_zero(level, run):
    mask = np.full((2, 32, 30, 32), level, f32)
    mask[1, :, 5:22, 6:27] = 0
    (counts,) = run(CONVOLVE, {"w": np.ones((32, 32, 3, 3), f32)}, x=mask)
    assert not counts[1, :, 6:21, 7:26].any()
    assert np.count_nonzero(counts) == counts.size - 32 * 15 * 19


@pytest.mark.parametrize("channels", [1, 32])
def test_a_missing_pixel_changes_only_the_windows_that_hold_it(channels, run):
    values = [1e20, -9999, np.nan, np.inf, np.finfo(f32).min]
    x = normal(1, channels, 24, 32).repeat(1 + len(values), 0)
    x[1:, 0, 7, 7] = values
    (y,) = run(CONVOLVE, {"w": normal(channels, channels, 3, 3, seed=1) / f32(17)}, x=x)
    held = np.zeros((24, 32), bool)
    held[6:9, 6:9] = True
    for marked in y[1:]:
        np.testing.assert_array_equal((~np.isclose(marked, y[0], atol=5e-5)).any(0), held)
    assert np.isinf(y[4][:, held]).all()


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(3, 2, 1), (1, 2, 1), (4, 3, 1), (3, 1, 2), (3, 2, 3)])
def test_a_transposed_convolution_spreads_a_nan_over_its_taps_alone(taps, stride, dilation, run):
    x = normal(1, 4, 6, 6)
    x[0, 1, 2, 3] = np.nan
    side = 5 * stride + (taps - 1) * dilation + 1
    body = f"%y = Conv2DBackpropInput(%x, $w, (1, 5, {side}, {side}), {stride}, {dilation}) return %y"
    (y,) = run(body, {"w": normal(4, 5, taps, taps)}, x=x)
    reached = np.zeros_like(y, bool)
    reached[(..., *np.ix_(*(at * stride + dilation * np.arange(taps) for at in (2, 3))))] = True
    np.testing.assert_array_equal(np.isnan(y), reached)


def test_a_scale_after_a_convolution_may_be_infinite(run):
    """A batch norm has such a scale when its variance and its epsilon are zero."""
    x, w, scale = normal(1, 3, 6, 6), normal(4, 3, 1, 1, seed=1), f32([1, np.inf, -np.inf, 2]).reshape(4, 1, 1)
    (y,) = run("%c = Conv2D(%x, $w) %y = Mul(%c, $s) return %y", {"w": w, "s": scale}, x=x)
    np.testing.assert_allclose(y, np.einsum("nihw,oi->nohw", x, w[..., 0, 0]) * scale, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floor_division_is_numpys(dtype, run):
    edges = [0, -0.0, 0.1, -0.1, 0.3, 7, 1e-20, 1e20, np.inf, -np.inf, np.nan]
    x, y = np.meshgrid(np.array([*range(-50, 50), *edges], dtype), np.array(edges, dtype))
    (got,) = run("%q = FloorDiv(%x, %y) return %q", x=x, y=y)
    with np.errstate(all="ignore"):
        want = x // y
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("width", [7, 768, 50_000])
def test_the_layer_norm_of_a_constant_row_is_zero(width, run):
    x = (normal(8, 1) * f32([[1e-3], [1], [10], [10], [1e3], [1e6], [1e12], [1e30]])).repeat(width, 1)
    y, mean, _ = run(f"%t = LayerNormExt(%x, ({width})) {{epsilon = 1e-12}} return %t", x=x)
    assert not y.any()
    np.testing.assert_array_equal(mean, x[:, :1])


def test_hyperbolic_functions_overflow_only_where_their_results_do(run):
    x = f32([0, 1e-20, 0.5, 1, 20, 88.7, 89, 89.4, 89.5, np.inf, np.nan])
    x = np.concatenate([x, -x])
    results = run("%s = Sinh(%x) %c = Cosh(%x) %t = MakeTuple(%s, %c) return %t", x=x)
    with np.errstate(over="ignore"):
        for got, function in zip(results, [np.sinh, np.cosh], strict=True):
            np.testing.assert_allclose(got, function(x.astype("f8")).astype(f32), rtol=6e-7)


def test_a_power_of_python_integers_is_exact(run):
    body = "%n = TensorToScalar(%x) %a = ScalarPow(3, 39) %b = ScalarPow(3, %n) %t = MakeTuple(%a, %b) return %t"
    assert [int(power) for power in run(body, x=np.array(39))] == [3**39] * 2


def test_a_row_of_halves_that_is_shorter_than_a_vector_is_read_back(run):
    """The kernel keeps the row in a small array, which it writes with masked stores and then reads as a scalar."""
    table, ids = normal(41, 4).astype("f2"), np.arange(24, dtype="i4").reshape(8, 3)
    body = """%g = Gather(%table, %ids, 0) %y = Reshape(%g, (8, 12)) %a = Tanh(%y) %p = Mul(%a, %w)
      %s = ReduceSum(%p, (1), true) %first = Slice(%y, (0, 0), (8, 1)) %z = Add(%s, %first) return %z"""
    (got,) = run(body, table=table, ids=ids, w=np.zeros((8, 12), "f2"))
    np.testing.assert_array_equal(got, table[ids[:, 0], :1])
