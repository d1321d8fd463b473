"""--precision and --calibration as a user meets them. tests/random/layers_test.py has the kernels."""

import json
import re

import numpy as np
import pytest
from support.learning import report

RNG = np.random.default_rng(0)
WIDTH = 256
WEIGHTS = {name: RNG.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("f4") for name in ("first", "second", "third")}
SAMPLES = RNG.normal(0, 1, (32, WIDTH)).astype("f4")
CALIBRATED = ["--precision", "int8", "--calibration", "samples.npz"]


def network(fgc, dtype="f32", batch="?"):
    """Three layers. Gives the words that name the model and its weights."""
    np.savez(fgc.folder / "weights.npz", **WEIGHTS)
    np.savez(fgc.folder / "samples.npz", x=SAMPLES)
    weights = "".join(f"weight ${name} = {dtype}[{WIDTH}, {WIDTH}](...)\n" for name in WEIGHTS)
    text = f"""{weights}func @main(%x: f32[{batch}, {WIDTH}]) {{
      %narrow = Cast(%x, {dtype})
      %a = MatMul(%narrow, $first) scope "Default/first-Dense/MatMul-op0"
      %b = MatMul(%a, $second) scope "Default/second-Dense/MatMul-op1"
      %c = MatMul(%b, $third) scope "Default/third-Linear/MatMul-op2"
      %y = Cast(%c, f32)
      return %y
    }}"""
    return [fgc.write("model.fg", text), "--weights", "weights.npz"]


def error_of(fgc, *words):
    fgc("run", *words[:1], "samples.npz", *words[1:], "-o", "out")
    exact = SAMPLES @ WEIGHTS["first"] @ WEIGHTS["second"] @ WEIGHTS["third"]
    return np.sqrt(np.mean((np.load(fgc.folder / "out/out0.npz")["0"] - exact) ** 2)) / exact.std()


def test_the_default_and_f32_lower_nothing_and_each_precision_has_its_own_place_in_the_cache(fgc):
    model = network(fgc)
    errors = [error_of(fgc, *model, "--precision", name) for name in ("int4", "int8", "bf16", "f32")]
    assert errors == sorted(set(errors), reverse=True)
    assert errors[-1] == error_of(fgc, *model) < 1e-5


def test_the_report_gives_the_true_error_also_from_the_cache(fgc):
    model = network(fgc)
    (note,) = [d for d in report(fgc, "run", *model, *CALIBRATED)["diagnostics"] if d["code"] == "N0005"]
    said = float(re.search(r"on 32 samples, int8 changes the results by (\S+) of", note["message"])[1])
    assert said == pytest.approx(error_of(fgc, *model, *CALIBRATED), rel=0.05)
    assert all(f"`{name}`" in note["message"] for name in WEIGHTS)
    assert note["message"] in fgc("bench", *model, *CALIBRATED, "--seconds", 0)

    np.savez(fgc.folder / "samples.npz", x=SAMPLES[:8])
    assert "on 8 samples" in fgc("run", *model, *CALIBRATED)


def test_a_sensitive_layer_is_kept_wider(fgc):
    """One sample has a huge input that the layer ignores, which leaves a fixed grid no steps for the others."""
    model, samples = network(fgc), SAMPLES.copy()
    samples[0, 0] = 3e4
    np.savez(fgc.folder / "weights.npz", **WEIGHTS | {"first": WEIGHTS["first"] * (np.arange(WIDTH) > 0)[:, None]})
    np.savez(fgc.folder / "samples.npz", x=samples)
    assert re.search(r"fgc kept wider `first`$", fgc("run", *model, *CALIBRATED), re.MULTILINE)


def test_a_layer_whose_samples_are_zero_still_works(fgc):
    model = network(fgc)
    np.savez(fgc.folder / "zeros.npz", x=0 * SAMPLES)
    assert error_of(fgc, *model, "--precision", "int8", "--calibration", "zeros.npz") < 0.03


def test_the_report_does_not_blame_a_layer_for_a_table(fgc):
    np.savez(fgc.folder / "weights.npz", table=RNG.normal(0, 1, (4096, WIDTH)).astype("f4"))
    np.savez(fgc.folder / "samples.npz", ids=np.arange(8, dtype="i4"))
    text = "weight $table = f32[4096, 256](...) func @main(%ids: i32[?]) { %y = Gather($table, %ids, 0) return %y }"
    assert "tables and all else 100%" in fgc(
        "run", fgc.write("model.fg", text), "--weights", "weights.npz", *CALIBRATED
    )


def test_the_samples_need_fit_only_one_rank_of_a_package(fgc):
    network(fgc)
    text = "weight $first = f32[256, 256](...) func @main(%x: f32[*]) { %y = Dense(%x, $first, none) return %y }"
    words = ["compile", fgc.write("model.fg", text), "--weights", "weights.npz", *CALIBRATED, "--loadable"]
    assert "on 32 samples" in fgc(*words, "--cpu", "sse", "-o", "net")
    np.savez(fgc.folder / "samples.npz", x=SAMPLES[:2])
    assert "samples.npz" in fgc(*words, "-o", "other", status=None)
    assert fgc.status > 0


def test_what_is_no_layer_stays_exact(fgc):
    """The convolution's input is also a result, and 41 times its reciprocal is less than 1."""
    text = """weight $w = f32[16, 16, 3, 3](...)
    func @main(%x: f32[4, 16, 8, 8], %ids: i32[4, 16]) {
      %all = Abs(%x)
      %part = Slice(%all, (0, 0, 1, 0), (4, 16, 7, 8))
      %y = Conv2D(%part, $w) {kernel_size = (3, 3), stride = (1, 1, 1, 1), dilation = (1, 1, 1, 1), group = 1,
                              pad_mode = "valid", out_channel = 16}
      %real = Cast(%ids, f32)
      %ratio = RealDiv(%real, f32[](41))
      %results = MakeTuple(%y, %part, %ratio)
      return %results
    }"""
    x, ids = RNG.normal(0, 1, (4, 16, 8, 8)).astype("f4"), np.full((4, 16), 41, "i4")
    np.savez(fgc.folder / "weights.npz", w=RNG.normal(0, 1, (16, 16, 3, 3)).astype("f4"))
    np.savez(fgc.folder / "samples.npz", x, ids)
    _, part, ratio = fgc.evaluate(text, [x, ids], "--weights", "weights.npz", *CALIBRATED)
    np.testing.assert_array_equal(part, abs(x)[:, :, 1:])
    np.testing.assert_array_equal(ratio, 1)


def test_a_user_names_layers_and_classes_to_keep(fgc):
    model = [*network(fgc), "--precision", "int4"]
    assert error_of(fgc, *model, "--keep-wide", "Dense", "--keep-wide", "third") < 1e-5
    assert "called `fourth`" in fgc.error("run", *model, "--keep-wide", "fourth", status=2)["message"]


@pytest.mark.parametrize(
    ("samples", "batch", "wanted"),
    [
        (SAMPLES[:, :100], "?", "cannot be cut into batches for input `x`"),
        (SAMPLES[:3], "?", "too few samples to calibrate on: there are 3, and this model needs at least 4"),
        (SAMPLES[:7], 8, "there are 7, and this model needs at least 8"),
        (np.where(np.arange(32)[:, None] == 5, np.nan, SAMPLES), "?", "row 5 of `x` holds nan"),
        (np.full_like(SAMPLES, 3e38), "?", "is not finite"),
    ],
    ids=["shape", "few", "batch", "nan", "overflow"],
)
def test_bad_samples(samples, batch, wanted, fgc):
    model = network(fgc, batch=batch)
    np.savez(fgc.folder / "samples.npz", x=samples)
    diagnostics = json.loads(fgc("run", *model, *CALIBRATED, "--format", "json", status=None))["diagnostics"]
    assert fgc.status > 0
    assert wanted in diagnostics[0]["message"]
    assert "samples.npz" in str(diagnostics[0])


@pytest.mark.parametrize(
    ("dtype", "flags", "bits"),
    [("f16", [], 16), ("bf16", [], 16), ("f32", ["--precision", "int8"], 8.25), ("f32", ["--precision", "int4"], 4.5)],
)
def test_a_package_stores_its_weights_narrow(dtype, flags, bits, fgc):
    fgc("compile", *network(fgc, dtype), *flags, "-o", "net", "--loadable", "--cpu", "native")
    size = (fgc.folder / "net/model.weights").stat().st_size
    assert 8 * size / (3 * WIDTH**2) == pytest.approx(bits, rel=0.03)
    assert error_of(fgc, "net") < 0.2
    assert "compiled already" in fgc.error("run", "net", "--precision", "bf16", status=2)["message"]


def test_eval_takes_a_precision(fgc):
    model = network(fgc)
    np.savez(
        fgc.folder / "data.npz", x=SAMPLES, label=SAMPLES @ WEIGHTS["first"] @ WEIGHTS["second"] @ WEIGHTS["third"]
    )
    losses = [
        report(fgc, "eval", *model, "--data", "data.npz", *flags)["metrics"]["loss"] for flags in ([], CALIBRATED)
    ]
    assert losses[0] < 1e-9
    assert 1e-5 < losses[1] < 1e-2


def test_what_has_no_lower_precision_says_so(fgc):
    model = network(fgc)
    assert "sharded" in fgc.error("run", *model, "--precision", "int8", "--devices", 2, status=2)["message"]
    assert "--precision" in fgc("run", *model, "--calibration", "samples.npz", status=2)


@pytest.mark.parametrize("length", [16, 64])
def test_a_fourier_transform_is_no_layer(length, fgc):
    text = f"func @main(%x: f32[32, {length}]) {{ %y = FFT(%x) return %y }}"
    (spectrum,) = fgc.evaluate(text, [SAMPLES[:, :length]], "--precision", "int4")
    np.testing.assert_allclose(spectrum, np.fft.fft(SAMPLES[:, :length]), atol=1e-4)
