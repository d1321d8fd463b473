"""Each mistake gets one message and the documented exit status, and loses nothing."""

import json
import os

import numpy as np
import pytest
from support.harness import ENGINES, MODELS, damaged_copies, full_disk

EXPORT = MODELS / "rnn_early_exit@2.10/model.mindir"
DOUBLE = "func @main(%x: f32[2, 3], %n: i32[]) {\n  %y = Mul(%x, %n)\n  return %y\n}\n"
X, N = np.arange(6, dtype="f4").reshape(2, 3), np.int32(2)


@pytest.mark.parametrize("command", ["run", "bench", "check", "show"])
@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (EXPORT.read_bytes()[:1000], "cut short"),
        (b"PK\x03\x04", "zip archive"),
        (b"version https://git-lfs.example/spec", "Git LFS"),
        (DOUBLE.encode("utf-16"), "UTF-16"),
        (b"just some notes\n", "not a MindIR model"),
    ],
    ids=["missing", "empty", "truncated", "zip", "lfs", "utf16", "foreign"],
)
def test_unusable_model(command, contents, says, fgc):
    if contents is not None:
        fgc.write("model.mindir", contents)
    diagnostic = fgc.error(command, "model.mindir", status=2)
    assert (diagnostic["kind"], diagnostic["file"]) == ("file", "model.mindir")
    assert says in diagnostic["message"]


def test_a_folder_or_a_pipe_is_refused_at_once(fgc):
    os.mkfifo(fgc.folder / "pipe")
    assert "pipe" in fgc.error("check", "pipe", status=2)["message"]
    assert "folder" in fgc.error("check", ".", status=2)["message"]


def test_damaged_exports_never_crash(fgc):
    statuses = set()
    for damaged in damaged_copies(EXPORT.read_bytes(), 150):
        fgc("check", fgc.write("model.mindir", damaged), status=None)
        statuses.add(fgc.status)
    assert statuses == {0, 1, 2}


@pytest.mark.parametrize(
    ("arrays", "code", "says"),
    [
        ({"x": X.T, "n": N}, "E0602", "f32[3, 2]"),
        ({"x": X.astype("i4"), "n": N}, "E0603", "astype(numpy.float32)"),
        ({"x": X, "n": np.int64(2**40)}, "E0603", "1099511627776, which does not fit"),
        ({"x": X[0], "n": N}, "E0602", "add the batch axis"),
        ({"x": X}, "E0601", "no array for `n`"),
        ({"0": X, "1": N, "2": N}, "E0601", "`2` is not an input"),
        ({"x": X, "arr_0": X, "n": N}, "E0601", "twice"),
    ],
)
def test_wrong_inputs(arrays, code, says, fgc):
    np.savez(fgc.folder / "good.npz", X, N)
    np.savez(fgc.folder / "bad.npz", **arrays)
    diagnostic = fgc.error("run", fgc.write("model.fg", DOUBLE), "good.npz", "bad.npz", "-o", "out", status=1)
    assert diagnostic["code"] == code
    assert says in diagnostic["message"] + diagnostic["help"]
    assert not (fgc.folder / "out").exists()


def test_unusable_archives(fgc):
    np.savez(fgc.folder / "objects.npz", np.array([None]), N)
    np.savez(fgc.folder / "good.npz", X, N)
    whole = (fgc.folder / "good.npz").read_bytes()
    fgc.write("cut.npz", whole[:200])
    fgc.write("flipped.npz", whole.replace(X.tobytes(), (X + 1).tobytes()))
    size = whole.index(b"PK\x01\x02") + 24  # What the directory says that the first array unpacks to.
    fgc.write("boastful.npz", whole[:size] + (2**31).to_bytes(4, "little") + whole[size + 4 :])
    messages = {
        "objects": "not a number",
        "cut": "cut short",
        "flipped": "damaged",
        "boastful": "claims more bytes",
    }
    for name, says in messages.items():
        assert says in fgc.error("run", fgc.write("model.fg", DOUBLE), f"{name}.npz", status=2)["message"]


def test_files_as_users_save_them(fgc):
    np.savez_compressed(fgc.folder / "in.npz", n=N, x=np.asfortranarray(X.astype(">f4")))
    model = fgc.write("a model.fg", DOUBLE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert fgc("run", model, "in.npz") == "0: f32[2, 3] = 0, 2, 4, 6, 8, 10\n"


def test_numpys_default_dtypes_are_converted(fgc):
    np.savez(fgc.folder / "in.npz", X.astype("f8"), 2)
    printed = fgc("run", fgc.write("model.fg", DOUBLE), "in.npz")
    assert printed.startswith("0: f32[2, 3] = 0, 2, 4, 6, 8, 10\n")
    assert "`x` is converted from float64 to float32" in printed
    assert "`n` is converted from int64 to int32" in printed


def test_a_channels_last_image_is_recognised(fgc):
    np.save(fgc.folder / "image.npy", np.zeros((1, 8, 8, 3), "f4"))
    model = fgc.write("model.fg", "func @main(%x: f32[1, 3, 8, 8]) { return %x }")
    assert "transpose(0, 3, 1, 2)" in fgc.error("run", model, "image.npy", status=1)["help"]


def test_no_c_compiler(fgc):
    fgc.environment["PATH"] = str(fgc.folder)
    diagnostic = fgc.error("run", fgc.write("model.fg", DOUBLE), status=2)
    assert diagnostic["name"] == "compiler-unavailable"
    assert "--engine interpreter" in diagnostic["help"]
    assert "f32[2, 3]" in fgc("run", "model.fg", "--engine", "interpreter")


def test_a_failing_c_compiler_is_quoted(fgc):
    fgc.write_script("cc", "echo no licence today >&2; exit 3")
    diagnostic = fgc.error("run", fgc.write("model.fg", DOUBLE), "--cc", "./cc", status=2)
    assert "status 3" in diagnostic["message"]
    assert diagnostic["labels"][0]["message"] == "no licence today"


def test_a_full_disk_keeps_the_earlier_result(fgc):
    model = fgc.write("model.fg", "func @main(%x: f32[1000]) {\n  return %x\n}")
    command = ["run", model, "--engine", "interpreter", "-o", "out"]
    fgc(*command, "--value", "x=1")
    earlier = (fgc.folder / "out/out0.npz").read_bytes()
    printed = fgc(*command, status=2, **full_disk(500))
    assert "out/out0.npz" in printed
    assert [path.read_bytes() for path in (fgc.folder / "out").iterdir()] == [earlier]


@pytest.mark.parametrize(
    "words", [[], ["frobnicate"], ["run"], ["run", "m", "--threads", "0"], ["run", "m", "--engine", "tpu"]]
)
def test_wrong_usage(words, fgc):
    assert "--help" in fgc(*words, status=2)


@pytest.mark.parametrize("engine", ENGINES)
def test_names_stay_text(engine, fgc):
    name = r"""*/ #error \" $(touch pwned) $0 \n\x1b[2J\xff"""
    text = f"""func @"{name}"(%"{name}": f32[4, 2], %i: i32[]) {{
      %rows = Tanh(%"{name}") scope "Default/{name}-Dense/Tanh-op0"
      %y = Gather(%rows, %i, 0) scope "Default/{name}-Dense/Gather-op0"
      return %y
    }}"""
    command = ["run", fgc.write("model.fg", text), "--engine", engine, "--value"]
    assert "\x1b" not in fgc(*command, "i=1")
    assert "\x1b" not in fgc(*command, "i=9", status=1)
    assert ' #error " $(touch pwned) $0 \n' in fgc.error(*command, "i=9", status=1)["message"]
    assert json.loads(fgc("show", "model.fg", "--format", "json"))["inputs"][0]["name"].startswith("*/ #error")
    assert not (fgc.folder / "pwned").exists()


def test_deep_nesting_is_refused(fgc):
    text = "func @main() {\n  return " + "(" * 100_000
    assert fgc.error("check", fgc.write("model.fg", text), status=2)["name"] == "limit-exceeded"


def test_bfloat16_is_not_called_float16(fgc):
    model = fgc.write("model.fg", "func @main(%x: bf16[2]) { %y = Neg(%x) return %y }")
    np.savez(fgc.folder / "floats.npz", x=np.float32([1, 1e6]))
    np.savez(fgc.folder / "ints.npz", x=np.int32([1, 1e6]))
    assert "from float32 to bfloat16" in fgc("run", model, "floats.npz")
    assert "astype(numpy.float32)" in fgc.error("run", model, "ints.npz", status=1)["help"]


@pytest.mark.parametrize(
    ("dtype", "largest", "too_large"), [("f16", "65504", "7e4"), ("f32", "3e38", "-1e40"), ("f64", "1e308", "1e309")]
)
def test_a_value_that_is_too_large_does_not_become_an_infinity(dtype, largest, too_large, fgc):
    model = fgc.write("model.fg", f"func @main(%x: {dtype}[2]) {{ return %x }}")
    words = ["run", model, "--engine", "interpreter", "--value"]
    assert f"cannot hold `{too_large}`" in fgc.error(*words, f"x=1,{too_large}", status=1)["message"]
    assert fgc(*words, f"x={largest},-Infinity").count("inf") == 1


@pytest.mark.parametrize("call", ["Zeros(none)", "FillV2(none, 1)", "DivMod(%x, none)", "IsClose(%x, none)"])
def test_none_in_place_of_a_required_argument(call, fgc):
    model = fgc.write("model.fg", f"func @main(%x: f32[2]) {{ %y = {call} return %y }}")
    assert "None" in fgc.error("check", model, status=1)["message"]
