"""A package's files: damage is found, and compiling again or copying over them loses and changes nothing."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.harness import TESTDATA, shell

OLD_PACKAGE = TESTDATA / "format_1/package"
# It has state, so its package holds `$scale` in unwritten.safetensors too.
SCALED = """weight $scale = f32[2]({0}, {0}) weight $calls = f32[](0)
func @main(%x: f32[2]) {{ %y = Mul(%x, $scale) %n = AssignAdd($calls, 1) %t = MakeTuple(%y, %n) return %t }}"""
# Calls the model, lets a shell command run, and calls it again.
TWO_CALLS = """#include <stdio.h>
#include <stdlib.h>
#include "net/net.h"
int main(int argc, char** argv) {
  FgcError error;
  FgcModel* model = net_open("net/net.weights", &error);
  if (!model) return puts(error.message) < 0;
  for (int call = 0; call < 2; ++call) {
    float y[2];
    FgcModelInstance* instance = net_create(model, NULL, NULL);
    if (net_run(instance, (float[]){1, 2}, y, NULL, NULL) || system(argv[1])) return 1;
    printf("%g %g\\n", y[0], y[1]);
    net_destroy(instance);
  }
  net_close(model);
}"""


def compile_scaled(fgc, *flags, scale=10, folder="net", status=0):
    model = fgc.write("net.fg", SCALED.format(scale))
    return fgc("compile", model, "-o", folder, "--cpu", "native", *flags, status=status)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def flip_a_bit(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_check_names_each_file_that_is_damaged_or_missing(fgc):
    compile_scaled(fgc)
    package = fgc.folder / "net"
    append(package / "example.c", "/* mine */")
    (package / "CMakeLists.txt").unlink()
    assert fgc("check", "net") == "net: no errors; the package matches its checksums\n"
    for name, whole in contents(package).items():
        if name == "example.c":
            continue
        for at in (0, len(whole) // 2, -1):
            flip_a_bit(package / name, at)
            assert f"net/{name}" in [found["file"] for found in fgc.diagnostics("check", "net", status=2)]
            (package / name).write_bytes(whole)
    (package / "libnet.a").unlink()
    assert fgc.error("check", "net", status=2)["file"] == "net/libnet.a"


def test_a_folder_with_another_kind_of_manifest_is_not_taken_for_a_package(fgc):
    (fgc.folder / "run").mkdir()
    fgc.write("run/manifest.json", '{"images": 60000}')
    fgc.write("run/train.log", (TESTDATA / "failures/classifier_width@2.10/log.txt").read_bytes())
    assert "error[E0203]" in fgc("check", "run", status=1)
    assert "other files" in compile_scaled(fgc, folder="run", status=2)


def test_run_uses_no_damaged_file(fgc):
    compile_scaled(fgc, "--loadable")
    for name in ("model.weights", "libmodel.so", "unwritten.safetensors"):
        flip_a_bit(fgc.folder / "net" / name, -1)
        error = fgc.error("run", "net", status=2)
        assert (error["file"], "checksum" in error["message"]) == (f"net/{name}", True)
        flip_a_bit(fgc.folder / "net" / name, -1)
    assert fgc("run", "net", "--value", "x=1,2").startswith("0: f32[2] = 10, 20\n")


@pytest.mark.parametrize("library", ["net/libnet.a", "-Lnet -lnet -Wl,-rpath,net"], ids=["static", "shared"])
def test_a_c_program_refuses_damaged_weights_and_outlasts_a_copy(library, fgc):
    compile_scaled(fgc)
    compile_scaled(fgc, scale=3, folder="other")
    shell(fgc, f"cc {fgc.write('user.c', TWO_CALLS)} {library} -lm -pthread")
    assert shell(fgc, "./a.out 'cp other/net.weights net'") == "10 20\n10 20\n"
    compile_scaled(fgc)
    flip_a_bit(fgc.folder / "net/net.weights", 64)
    assert "do not match their checksum" in shell(fgc, "./a.out true")


@pytest.mark.parametrize("name", ["model.weights", "libmodel.so", "manifest.json"])
def test_a_damaged_package_in_the_cache_is_made_again(name, fgc):
    words = ["compile", fgc.write("net.fg", SCALED.format(10)), "--loadable", "--cpu", "native"]
    package = Path(json.loads(fgc(*words, "--format", "json"))["folder"])
    assert package.stat().st_mode & 0o077 == 0
    before = contents(package)
    flip_a_bit(package / name, -9)
    fgc(*words)
    assert contents(package) == before


def test_compiling_again_keeps_every_edit(fgc):
    compile_scaled(fgc)
    package = fgc.folder / "net"
    assert "warning" not in compile_scaled(fgc, scale=2)
    for edit in ("first", "second"):
        for name in ("example.c", "CMakeLists.txt", "net.h", "manifest.json"):
            append(package / name, f"\n{edit}")
        printed = compile_scaled(fgc, scale=3)
        assert all(f"net/{name} may have been edited" in printed for name in ("example.c", "CMakeLists.txt", "net.h"))
    assert (package / "example.c").read_text().endswith("first\nsecond")
    assert (package / "net.h.1.old").read_text().endswith("first")
    assert (package / "net.h.2.old").read_text().endswith("second")
    assert (package / "manifest.json.2.old").read_text().endswith("second")
    fgc("check", "net")
    # A loadable package has no example program, and the next ordinary one has it again.
    for flags in (["--loadable"], []):
        compile_scaled(fgc, *flags)
        assert (package / "example.c").read_text().endswith("second")


def test_compiling_again_keeps_modes_and_links(fgc):
    compile_scaled(fgc)
    package = fgc.folder / "net"
    (package / "unwritten.safetensors").chmod(0o600)
    (package / "net.weights").rename(fgc.folder / "elsewhere")
    (package / "net.weights").symlink_to("../elsewhere")
    compile_scaled(fgc, scale=2)
    assert (package / "unwritten.safetensors").stat().st_mode & 0o777 == 0o600
    assert (package / "net.weights").is_symlink()
    assert fgc("run", "net", "--value", "x=1,2").startswith("0: f32[2] = 2, 4\n")


@pytest.mark.parametrize("words", [("check", "-o", "net/net.h"), ("run", "--save", "net/unwritten.safetensors")])
def test_no_output_replaces_a_file_of_the_package_that_is_read(words, fgc):
    compile_scaled(fgc)
    before = contents(fgc.folder / "net")
    assert "also an input" in fgc.error(*words, "net", status=2)["message"]
    assert contents(fgc.folder / "net") == before


def test_a_package_is_not_written_over_its_inputs(fgc):
    compile_scaled(fgc)
    before = contents(fgc.folder / "net")
    (fgc.folder / "link.safetensors").symlink_to("net/unwritten.safetensors")
    for weights in ("net/unwritten.safetensors", "link.safetensors"):
        assert "error[E0007]" in compile_scaled(fgc, "--weights", weights, "--allow-missing", status=2)
        assert contents(fgc.folder / "net") == before
    # This package has no such file, so the earlier one's would be removed.
    model = fgc.write("pure.fg", "weight $scale = f32[2](...) func @main() { return $scale }")
    fgc("compile", model, "-o", "net", "--cpu", "native", "--weights", "net/unwritten.safetensors")
    assert (fgc.folder / "net/unwritten.safetensors").read_bytes() == before["unwritten.safetensors"]


def test_compile_runs_again_after_it_is_killed_as_it_writes(fgc):
    np.savez(fgc.folder / "big.npz", w=np.ones(1 << 23, "f4"))
    model = fgc.write(
        "big.fg", "weight $w = f32[8388608](...) func @main(%i: i32[]) { %y = Gather($w, %i, 0) return %y }"
    )
    words = ["compile", model, "--weights", "big.npz", "-o", "net", "--loadable", "--cpu", "native"]
    with fgc.start(*words) as process:
        while process.poll() is None and not list(fgc.folder.glob("net/.*/*")):
            time.sleep(0.0005)
        process.kill()
    fgc(*words)
    assert sorted(contents(fgc.folder / "net")) == ["libmodel.so", "manifest.json", "model.weights"]


@pytest.mark.parametrize("had_package", [False, True])
def test_compile_runs_again_after_it_stopped_between_two_renames(had_package, fgc):
    if had_package:
        compile_scaled(fgc)
    compile_scaled(fgc, scale=2, folder="net/.fgc-unfinished/run")
    for name in ("net.weights", "libnet.a"):
        (fgc.folder / "net/.fgc-unfinished/run" / name).rename(fgc.folder / "net" / name)
    assert ("another package" if had_package else "not a package") in fgc("run", "net", status=None)
    assert "warning" not in compile_scaled(fgc, scale=3)
    compile_scaled(fgc, scale=3, folder="fresh")
    assert contents(fgc.folder / "net") == contents(fgc.folder / "fresh")


def test_several_runs_may_write_one_folder(fgc):
    compile_scaled(fgc, folder="warm")
    words = ["compile", "net.fg", "-o", "net", "--cpu", "native"]
    runs = [fgc.start(*words, stderr=subprocess.STDOUT) for _ in range(4)]
    assert [(run.communicate()[0].count("\n"), run.returncode) for run in runs] == [(1, 0)] * 4
    assert contents(fgc.folder / "net") == contents(fgc.folder / "warm")


def test_a_package_without_checksums_is_said_to_have_none_and_is_replaced(fgc):
    shutil.copytree(OLD_PACKAGE, fgc.folder / "net", copy_function=shutil.copyfile)
    (fgc.folder / "net").chmod(0o755)
    assert "has no checksums" in fgc.error("check", "net", status=0)["message"]
    assert "warning" not in compile_scaled(fgc, "--loadable")
    assert len(contents(fgc.folder / "net")) == 4
