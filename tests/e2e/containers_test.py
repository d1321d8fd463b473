"""The files that models and weights arrive in, and those that --save writes."""

import json
import os
import struct

import numpy as np
import pytest
from support.harness import TESTDATA, damaged_copies

SAMPLES = TESTDATA / "containers"
SPLIT = SAMPLES / "split@2.10"
MODEL = SPLIT / "model_graph.mindir"
WEIGHTS = dict(np.load(SAMPLES / "crc.ckpt.npz"))
SQUARE = np.float32([[1, 2], [3, 4]])
SPECTRUM = np.complex64([1j, 2])
KEY = "0123456789abcdef"
CHECKPOINTS = ["extras@2.0.ckpt", "extras@2.10.ckpt", "crc.ckpt", "sliced.ckpt", "aes_gcm.ckpt", "weights.safetensors"]


def message(*fields):
    """A protocol buffer, from pairs of a field's number and its integer, text or bytes."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value % 2**64)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*pair) for pair in fields)


def model(release, *graph):
    return message((1, "0.1.0"), (2, "MindSpore"), (5, release), (7, message((2, "g"), *graph)))


def split_model(location, offset, count):
    """Gives the last two elements of a vector that lies in another file."""
    place = message((1, location), (2, offset), (3, 4 * count))
    weight = message((1, count), (2, 1), (7, "g:w"), (12, place))
    bounds = [message((1, name), (16, 7), (3, n)) for name, n in [("begin", count - 2), ("size", 2)]]
    node = message((1, "g:w"), (2, "g:1"), (4, "Slice"), *((5, bound) for bound in bounds))
    return model("2.10.0", (3, weight), (1, node), (6, message((1, "g:1"))))


def holder_of(arrays):
    """A model that only has weights, of these names and types."""
    lines = []
    for name, array in arrays.items():
        dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
        parts = 2 if array.dtype.kind == "c" else 1
        lines.append(f'weight $"{name}" = {dtype}{list(array.shape)}({"0, " * array.size * parts})')
    return "\n".join([*lines, "func @main() { return none }"])


@pytest.mark.parametrize("path", ["split@2.0/model_graph.mindir", MODEL, "aes_gcm.mindir", "aes_cbc.mindir"], ids=str)
def test_containers_of_a_model(path, fgc):
    fgc("run", SAMPLES / path, SPLIT / "in0.npz", "-o", "out", "--key-file", fgc.write("key", KEY + "\r\n"))
    np.testing.assert_allclose(np.load(fgc.folder / "out/out0.npz")["0"], np.load(SPLIT / "out0.npz")["0"], rtol=1e-5)
    assert (fgc.folder / "cache").exists() == ("aes" not in str(path))


@pytest.mark.parametrize("name", ["aes_gcm.mindir", "aes_cbc.mindir"])
def test_a_missing_or_wrong_key(name, fgc):
    assert "--key-file" in fgc.error("check", SAMPLES / name, status=2)["help"]
    assert fgc.error("check", SAMPLES / name, "--key-file", fgc.write("key", KEY.upper()), status=2)["code"] == "E0008"


@pytest.mark.parametrize("suffix", ["ckpt", "safetensors", "npz"])
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_weights_are_read_and_written_whole(name, suffix, fgc):
    wanted = {key: array for key, array in np.load(SAMPLES / f"{name}.npz").items() if array.dtype.kind != "U"}
    command = ["run", fgc.write("model.fg", holder_of(wanted)), "--engine", "interpreter", "--key-file", "key"]
    fgc.write("key", KEY)
    fgc(*command, "--weights", SAMPLES / name, "--save", f"once.{suffix}")
    fgc(*command, "--weights", f"once.{suffix}", "--save", "twice.npz")
    got = np.load(fgc.folder / "twice.npz")
    assert list(got) == list(wanted)
    for key, array in wanted.items():
        np.testing.assert_array_equal(got[key], array, strict=True)


def test_safetensors_lists_its_entries_in_the_order_of_their_data_as_mindspore_requires(fgc):
    weights = {"z": np.ones(3, "f4"), "b": np.ones(5, "i1"), "m": np.ones(2, "f8")}
    np.savez(fgc.folder / "given.npz", **weights)
    fgc("run", fgc.write("model.fg", holder_of(weights)), "--weights", "given.npz", "--save", "saved.safetensors")
    saved = (fgc.folder / "saved.safetensors").read_bytes()
    header = json.loads(saved[8 : 8 + int.from_bytes(saved[:8], "little")])
    del header["__metadata__"]
    assert [entry["data_offsets"] for entry in header.values()] == [[0, 16], [16, 28], [28, 33]]


def test_a_checkpoint_has_the_bytes_that_mindspore_writes(fgc):
    fgc("run", fgc.write("model.fg", holder_of(WEIGHTS)), "--weights", SAMPLES / "crc.ckpt", "--save", "saved.ckpt")
    assert (fgc.folder / "saved.ckpt").read_bytes() == (SAMPLES / "crc.ckpt").read_bytes().split(b"crc_num")[0]


def test_text_in_a_checkpoint(fgc):
    assert json.loads(fgc("show", SAMPLES / "extras@2.10.ckpt", "--format", "json"))["texts"] == {"note": "naïve run ✓"}


def test_a_wrappers_prefix_is_noticed(fgc):
    np.savez(fgc.folder / "w.npz", **{f"net.backbone.{name}": 0 * array + 1 for name, array in WEIGHTS.items()})
    printed = fgc("run", MODEL, "--weights", "w.npz", "--value", "x=1")
    assert printed.startswith("0: f32[2, 3] = 43, 43")
    assert "prefix `net.backbone.`" in printed


def test_mismatched_weights_are_all_listed(fgc):
    others = {"first.weight": WEIGHTS["first.weight"].T, "second.bias": WEIGHTS["second.bias"], "third": np.ones(1)}
    np.savez(fgc.folder / "w.npz", **others)
    labels = [label["message"] for label in fgc.error("check", MODEL, "--weights", "w.npz", status=1)["labels"]]
    assert labels == [
        "2 missing from the file: `first.bias`, `second.weight`",
        "1 of another shape or kind: `first.weight` is f32[7, 5] but the file has f32[5, 7]",
        "1 in the file but not used: `third`",
    ]


@pytest.mark.parametrize("name", ["crc.ckpt", "sliced.ckpt", "weights.safetensors", "aes_gcm.ckpt"])
def test_damaged_weights_never_crash(name, fgc):
    statuses = set()
    fgc.write("key", KEY)
    for damaged in damaged_copies((SAMPLES / name).read_bytes(), 40):
        fgc("show", fgc.write(name, damaged), "--key-file", "key", status=None)
        statuses.add(fgc.status)
    assert {2} <= statuses <= {0, 2}


def test_a_hash_table_is_refused_whatever_type_it_states(fgc):
    entry = message((1, "table"), (2, message((2, "Float32"))), (3, b""))
    holder = fgc.write("model.fg", holder_of({"table": np.ones(1, "f4")}))
    assert (
        fgc.error("check", holder, "--weights", fgc.write("t.ckpt", message((1, entry))), status=1)["code"] == "E0102"
    )


@pytest.mark.parametrize("path", [SAMPLES / "complex.ckpt", SAMPLES / "crc.safetensors", "complex.npz"], ids=str)
def test_a_complex_tensor_is_read_and_saved(path, fgc):
    np.savez(fgc.folder / "complex.npz", w=SQUARE, spectrum=SPECTRUM)
    fgc.write("model.fg", holder_of({"w": SQUARE, "spectrum": SPECTRUM}))
    fgc("run", "model.fg", "--weights", path, "--engine", "interpreter", "--save", "saved.npz")
    np.testing.assert_array_equal(np.load(fgc.folder / "saved.npz")["w"], SQUARE)
    np.testing.assert_array_equal(np.load(fgc.folder / "saved.npz")["spectrum"], SPECTRUM)


@pytest.mark.parametrize("part", [SQUARE.tobytes(), np.int64(5).tobytes(), b"rate"], ids=["weight", "scalar", "name"])
def test_mindspores_checksum_of_a_safetensors_file(part, fgc):
    whole = (SAMPLES / "crc.safetensors").read_bytes()
    fgc.write("w.safetensors", whole.replace(part, bytes([part[0] ^ 1]) + part[1:]))
    assert "checksum does not match" in fgc.error("show", "w.safetensors", status=2)["message"]


def test_fgcs_own_checksum_is_checked_wherever_the_file_is_read(fgc):
    whole = (TESTDATA / "format_1/CKP-2_6.ckpt").read_bytes()
    words = ["check", fgc.write("model.fg", holder_of({"fc.weight": np.ones((3, 5), "f4")})), "--weights", "w.ckpt"]
    fgc.write("w.ckpt", whole)
    fgc(*words)
    at = whole.index(b"fc.weight") + 40
    fgc.write("w.ckpt", whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for command in (words, ["show", "w.ckpt"]):
        assert "checksum does not match" in fgc.error(*command, status=2)["message"]


def test_a_checkpoint_with_both_encryption_and_a_checksum(fgc):
    assert "w: f32[2, 2] = 1, 2, 3, 4" in fgc("show", SAMPLES / "aes_gcm_crc.ckpt", "--key-file", fgc.write("key", KEY))


def test_a_weight_of_over_2_gib_is_mapped(fgc):
    count = 2**29 + 2**20
    with (fgc.folder / "data").open("wb") as sparse:
        sparse.seek(4 * (count - 2))
        sparse.write(struct.pack("2f", 3, 4))
    for engine in ["host", "interpreter"]:
        process = fgc.start("run", fgc.write("model.mindir", split_model("data", 0, count)), "--engine", engine)
        assert process.stdout.read() == "0: f32[2] = 3, 4\n"
    assert os.wait4(process.pid, 0)[2].ru_maxrss < 2**18


@pytest.mark.parametrize(
    ("location", "offset", "says"),
    [
        ("../outside", 0, "outside its folder"),
        ("link", 0, "outside its folder"),
        ("data", 4, "beyond the 8 bytes"),
        ("data", -4, "beyond the 8 bytes"),
        ("absent", 0, "No such file"),
    ],
)
def test_split_weights_stay_in_bounds(location, offset, says, fgc):
    (fgc.folder / "in").mkdir()
    (fgc.folder / "in/link").symlink_to(fgc.folder / fgc.write("outside", bytes(8)))
    fgc.write("in/data", bytes(8))
    path = fgc.write("in/model.mindir", split_model(location, offset, 2))
    assert says in fgc.error("check", path, status=2)["message"]


def test_the_encoding_of_release_1_1(fgc):
    def legacy(name, layout, *values):
        return (5, message((1, name), (15, layout), *values))

    x = message((1, "g:x"), (2, message((1, 2), (1, 3), (2, 1))))
    axes = message((2, "g:axes"), (4, "Constant"), legacy("value", "scalar:Tuple[value1,],", (16, 7), (10, 1)))
    twice = message((1, "g:x"), (1, "g:x"), (2, "g:1"), (4, "TensorAdd"))
    keep = legacy("keep_dims", "scalar:value0", (16, 9), (3, 1))
    total = message((1, "g:1"), (1, "g:axes"), (2, "g:2"), (4, "ReduceSum"), keep)
    fgc.write("old.mindir", model("1.1.0", (5, x), (1, axes), (1, twice), (1, total), (6, message((1, "g:2")))))
    assert fgc("run", "old.mindir", "--value", "x=1,2,3,4,5,6") == "0: f32[2, 1] = 12, 30\n"


def test_a_python_number_of_half_precision_keeps_its_value(fgc):
    float16, one_and_a_half = 10, b"\x15" + struct.pack("<f", 1.5)
    factor = message((1, "y"), (16, float16)) + one_and_a_half
    weight = message((1, 1), (2, 1), (7, "g:w"), (9, np.float32(4).tobytes()))
    node = message((1, "g:w"), (2, "g:1"), (4, "Mul"), (5, factor))
    fgc.write("model.mindir", model("2.10.0", (3, weight), (1, node), (6, message((1, "g:1")))))
    assert "f32[1] = 6" in fgc("run", "model.mindir", "--engine", "interpreter")
