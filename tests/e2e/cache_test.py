"""The cache gives the right answer whatever happens to it."""

import json
import os

import numpy as np
import pytest
from support.harness import full_disk

MODEL = """weight $w = f32[4, 4]({}, 0, 0, 0, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0, 0, 4)
func @main(%x: f32[1, 4]) {{
  %y = MatMul(%x, $w)
  return %y
}}"""
COMMAND = ["run", "model.fg", "--value", "x=1", "--cc", "./counting-cc"]
ANSWER = "0: f32[1, 4] = 1, 2, 3, 4\n"


@pytest.fixture(autouse=True)
def model_and_counting_compiler(fgc):
    fgc.write("model.fg", MODEL.format(1))
    fgc.write_script("counting-cc", 'echo >> calls; exec cc "$@"')


def compiler_calls(fgc):
    return len((fgc.folder / "calls").read_text())


def test_a_second_run_compiles_nothing(fgc):
    assert fgc(*COMMAND) == ANSWER
    cold = compiler_calls(fgc)
    assert fgc(*COMMAND) == ANSWER
    assert compiler_calls(fgc) == cold


def test_a_copy_is_found_by_its_contents_and_errors_name_the_copy(fgc):
    text = "func @main(%x: i32[2]) {\n  %y = FloorDiv(%x, %x)\n  return %y\n}"
    fgc("run", fgc.write("first.fg", text), "--value", "x=1")
    assert "second.fg:2" in fgc("run", fgc.write("second.fg", text), "--value", "x=0", status=None)
    assert fgc.status != 0
    assert {b"first.fg" in entry.read_bytes() for entry in (fgc.folder / "cache").glob("*.model")} == {True}


def test_new_weights_reuse_the_code(fgc):
    fgc(*COMMAND)
    cold = compiler_calls(fgc)
    fgc.write("model.fg", MODEL.format(9))
    assert fgc(*COMMAND) == ANSWER.replace("= 1", "= 9")
    assert compiler_calls(fgc) == cold


@pytest.mark.parametrize("suffix", ["so", "weights", "model"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:2] + b"?!" + b[4:]])
def test_a_damaged_entry_is_made_again(suffix, damage, fgc):
    fgc(*COMMAND)
    entries = list((fgc.folder / "cache").glob(f"*.{suffix}"))
    assert entries
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    assert fgc(*COMMAND) == ANSWER


def test_processes_share_a_cold_cache(fgc):
    processes = [fgc.start(*COMMAND) for _ in range(16)]
    assert [process.communicate() for process in processes] == [(ANSWER, "")] * 16
    assert {entry.suffix for entry in (fgc.folder / "cache").iterdir()} == {".so", ".weights", ".model"}


def test_an_unwritable_cache_only_costs_time(fgc):
    fgc.write("cache", "a file is in the way")
    printed = fgc(*COMMAND)
    assert printed.startswith(ANSWER)
    assert "FGC_CACHE_DIR" in printed


def test_a_killed_compiler_leaves_nothing_behind(fgc):
    fgc.write_script("killed-cc", 'cc "$@" && [ -e mended ] || kill -9 $$')
    (fgc.folder / "tmp").mkdir()
    fgc.environment["TMPDIR"] = str(fgc.folder / "tmp")
    command = [*COMMAND[:-1], "./killed-cc"]
    assert "signal 9" in fgc.error(*command, status=2)["message"]
    assert not [*fgc.folder.glob("cache/*"), *fgc.folder.glob("tmp/*")]
    fgc.write("mended", "")
    assert fgc(*command) == ANSWER


@pytest.mark.parametrize("room", [100, 12_000])
def test_a_full_disk_leaves_no_part_of_an_entry(room, fgc):
    assert "help" in fgc(*COMMAND, status=2, **full_disk(room))
    assert not list(fgc.folder.glob("cache/*.tmp"))
    assert fgc(*COMMAND) == ANSWER


def test_the_least_recently_used_go_when_the_cache_is_over_its_limit(fgc):
    fgc(*COMMAND)
    cold = compiler_calls(fgc)
    for entry in fgc.folder.glob("cache/*"):
        os.utime(entry, (1, 1))
    names = ["holiday.weights", f"{0:032}.package/net.weights", f"{1:032}.so.7-7-7.tmp", f"{2:032}.weights"]
    for age, name in enumerate(names):
        path = fgc.folder / "cache" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"0" * 800_000)
        os.utime(fgc.folder / "cache" / name.split("/")[0], (10 + age, 10 + age))
    fgc(*COMMAND)
    fgc.environment["FGC_CACHE_MB"] = "1"
    fgc("run", fgc.write("other.fg", "func @main(%x: f32[2]) { return %x }"))
    assert [(fgc.folder / "cache" / name).exists() for name in names] == [True, False, False, True]
    assert (fgc(*COMMAND), compiler_calls(fgc)) == (ANSWER, cold)


def test_what_is_in_use_outlasts_the_limit(fgc):
    fgc.environment["FGC_CACHE_MB"] = "0"
    fgc(*COMMAND)
    cold = compiler_calls(fgc)
    fgc("run", fgc.write("other.fg", "func @main(%x: f32[2]) { return %x }"))
    assert (fgc(*COMMAND), compiler_calls(fgc)) == (ANSWER, cold)


def test_clearing_deletes_only_entries(fgc):
    fgc(*COMMAND)
    fgc("compile", "model.fg")
    size = sum(path.stat().st_size for path in fgc.folder.glob("cache/**/*") if path.is_file())
    mine = {"notes.model", *(f"{7:032}.{suffix}" for suffix in ["model", "weights", "model.ckpt", "package"])}
    for name in mine:
        fgc.write(f"cache/{name}", "a file of the user's own, which is longer than a seal")
    assert json.loads(fgc("cache", "--format", "json"))["bytes"] == size
    assert "0 entries" in fgc("cache", "--clear")
    assert set(os.listdir(fgc.folder / "cache")) == mine


def test_one_bit_of_a_large_entry_is_noticed(fgc):
    np.savez(fgc.folder / "w.npz", w=np.ones((2304, 2048), "f4"))
    text = "weight $w = f32[2304, 2048](...) func @main(%x: f32[1, 2304]) { %y = MatMul(%x, $w) return %y }"
    words = ["run", fgc.write("model.fg", text), "--weights", "w.npz", "--value", "x=1"]
    answer = fgc(*words)
    (entry,) = fgc.folder.glob("cache/*.weights")
    whole = entry.read_bytes()
    for at in (3, len(whole) // 8 * 4 + 3, len(whole) - 33):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :])
        assert (fgc(*words), entry.read_bytes() == whole) == (answer, True)


def rights_of_others(*paths):
    return {path.stat().st_mode & 0o077 for path in paths}


def test_the_cache_is_private_even_if_it_was_left_open(fgc):
    cache = fgc.folder / "cache"
    fgc(*COMMAND, umask=0)
    assert rights_of_others(cache, *cache.iterdir()) == {0}
    for path in (cache, *cache.iterdir()):
        path.chmod(0o755)
    fgc(*COMMAND)
    assert rights_of_others(cache, *cache.iterdir()) == {0}


def test_a_folder_with_other_uses_keeps_its_mode(fgc):
    cache = fgc.folder / "cache"
    cache.mkdir()
    notes = fgc.folder / fgc.write("cache/notes", "mine")
    for path in (cache, notes):
        path.chmod(0o755)
    fgc(*COMMAND, umask=0)
    assert (rights_of_others(cache, notes), rights_of_others(*cache.glob("*.*"))) == ({0o055}, {0})


@pytest.mark.parametrize(("given", "folder"), [("relative", "/home/me/.cache/fgc"), ("/absolute", "/absolute/fgc")])
def test_only_an_absolute_xdg_folder_counts(given, folder, fgc):
    fgc.environment |= {"FGC_CACHE_DIR": "", "HOME": "/home/me", "XDG_CACHE_HOME": given}
    assert json.loads(fgc("cache", "--format", "json"))["folder"] == folder
