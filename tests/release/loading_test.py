"""`fgc.load` uses no damaged file, depends on none once it returns, and writes no secret."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import fgc
import numpy as np
import pytest
from fgc._native import checksum
from support.harness import TESTDATA

SCALED = "weight $w = f32[2]({0}, {0}) func @main(%x: f32[2]) {{ %y = Mul(%x, $w) %z = {1}(%y) return %z }}"
CONTAINERS = TESTDATA / "containers"
OLD_PACKAGE = TESTDATA / "format_1/package"


def write_model(scale=10, last="Abs"):
    Path("net.fg").write_text(SCALED.format(scale, last))
    return "net.fg"


def compile_to(folder, model):
    subprocess.run([os.environ["FGC"], "compile", model, "-o", folder, "--loadable", "--cpu", "native"], check=True)


def flip_the_last_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def test_the_checksum_is_xxh64_at_every_length():
    names = [str(length) for length in range(100)]
    for name in names:
        Path(name).write_bytes(random.Random(name).randbytes(int(name)))
    printed = subprocess.check_output([f"{os.environ['FGC_PREFIX']}/bin/xxh64sum", *names], text=True)
    assert [int(word, 16) for word in printed.split()[::2]] == [checksum(Path(name).read_bytes()) for name in names]


@pytest.mark.parametrize("name", ["model.weights", "libmodel.so"])
def test_a_damaged_package_raises_until_it_is_mended(name):
    compile_to("net", write_model())
    flip_the_last_bit(Path("net", name))
    with pytest.raises(fgc.Error, match="checksum") as caught:
        fgc.load("net")
    assert caught.value.diagnostics[0]["name"] == "malformed-file"
    flip_the_last_bit(Path("net", name))
    assert fgc.load("net")([1, 2]).tolist() == [10, 20]


def test_a_cache_with_any_name_serves_and_is_mended(monkeypatch):
    cache = Path(os.fsdecode("缓存".encode("gbk")))
    monkeypatch.setenv("FGC_CACHE_DIR", str(cache))
    assert fgc.load(write_model())([1, 2]).tolist() == [10, 20]
    (weights,) = cache.glob("*.package/model.weights")
    weights.write_bytes(weights.read_bytes()[:64].ljust(weights.stat().st_size, b"\0"))
    assert fgc.load("net.fg")([1, 2]).tolist() == [10, 20]


def test_copying_over_an_open_package_changes_nothing():
    shutil.copytree(OLD_PACKAGE, "net", copy_function=shutil.copyfile)
    compile_to("tenfold", write_model())
    compile_to("negated", write_model(3, "Neg"))
    programs = []
    for source in ("tenfold", "negated"):
        programs.append(fgc.load("net"))
        subprocess.run(["cp", *Path(source).iterdir(), "net"], check=True)
    roots, tenfold = programs
    np.testing.assert_allclose(roots([8, 27])[0], [2, 3], rtol=1e-6)
    assert (tenfold([1, 2]).tolist(), fgc.load("net")([1, 2]).tolist()) == ([10, 20], [-3, -6])


def test_programs_of_one_model_share_their_weights_and_hold_no_files():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    table = np.arange(1 << 23, dtype="f4")
    np.savez("table.npz", w=table)
    Path("net.fg").write_text(
        "weight $w = f32[8388608](...) func @main(%i: i32[]) { %y = Gather($w, %i, 0) return %y }"
    )
    first = fgc.load("net.fg", weights="table.npz")
    memory, files = resident_bytes(), len(os.listdir("/proc/self/fd"))
    others = [fgc.load("net.fg", weights="table.npz") for _ in range(4)]
    assert resident_bytes() - memory < table.nbytes
    assert len(os.listdir("/proc/self/fd")) == files
    del first
    assert [program(12345) for program in others] == [12345] * 4


def test_the_weights_of_an_encrypted_model_reach_no_folder():
    Path("key").write_text("0123456789abcdef")
    Path("scratch").mkdir()
    # It dies without tidying up, once the compiler has run.
    script = f"""import fgc, os
fgc.Program.__init__ = lambda *arguments, **settings: os._exit(3)
fgc.load({str(CONTAINERS / "aes_gcm.mindir")!r}, key_file="key")"""
    environment = {**os.environ, "TMPDIR": os.path.abspath("scratch"), "FGC_CACHE_DIR": "scratch/cache"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 3
    assert [path for path in Path("scratch").rglob("*") if path.is_file()] == []
    secret, plain = (
        fgc.load(CONTAINERS / "aes_gcm.mindir", key_file="key"),
        fgc.load(CONTAINERS / "split@2.10/model_graph.mindir"),
    )
    x = np.ones(plain.inputs[0].shape, "f4")
    np.testing.assert_array_equal(secret(x), plain(x))


def test_bfloat16_is_float32_to_numpy():
    Path("negate.fg").write_text("func @main(%x: bf16[?]) { %y = Neg(%x) return %y }")
    model = fgc.load("negate.fg")
    result = model([1, 1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan])
    assert result.dtype == model.results[0].dtype == np.float32
    np.testing.assert_array_equal(result, [-1, -1, -1 - 2**-6, -np.inf, np.nan])
    assert model(np.array([0x4020], "u2").view("V2")).tolist() == [-2.5]


def test_a_lower_precision_is_close_and_calibration_is_reported(caplog):
    rng = np.random.default_rng(0)
    weight, x = rng.normal(0, 1, (64, 64)).astype("f4"), rng.normal(0, 1, (8, 64)).astype("f4")
    np.savez("weights.npz", w=weight)
    np.savez("samples.npz", x=x)
    Path("net.fg").write_text(
        "weight $w = f32[64, 64](...) func @main(%x: f32[8, 64]) { %y = MatMul(%x, $w) return %y }"
    )

    def error(**options):
        return (fgc.load("net.fg", weights="weights.npz", **options)(x) - x @ weight).std() / (x @ weight).std()

    assert error() < 1e-5 < error(precision="bf16") < error(precision="int8") < 0.03
    assert not caplog.text
    for loads in (1, 2):  # The second is from the cache.
        assert 1e-5 < error(precision="int8", calibration=Path("samples.npz")) < 0.03
        assert caplog.text.count("on 8 samples, int8 changes the results") == loads
    with pytest.raises(fgc.Error, match="precision"):
        error(precision="int3")


def test_complex_arrays_go_in_and_come_out():
    Path("net.fg").write_text("func @main(%z: c64[?], %k: f32[]) { %y = Mul(%z, %k) return %y }")
    program = fgc.load("net.fg")
    assert program.inputs[0] == fgc.Port("z", np.dtype("c8"), (None,))
    result = program(np.array([1 + 2j, -3j]), k=2)
    assert (result.dtype, result.tolist()) == ("c8", [2 + 4j, -6j])
