"""The archive and the wheel stand alone, and `fgc.load` works without MindSpore."""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import fgc
import numpy as np
import pytest
from support.harness import ROOT
from support.learning import B, W, X, linear

CUBE_ROOT = ROOT / "examples/cube_root.mindir"
COUNTER = "weight $n = i64[2](0, 0) func @main(%by: i64[2]) { %y = AssignAdd($n, %by) return %y }"


def output(*words):
    return subprocess.check_output(words, text=True)


def load(text, **settings):
    Path("model.fg").write_text(text)
    return fgc.load("model.fg", **settings)


def test_the_archive_runs_wherever_it_is_unpacked(archive):
    assert output("bin/fgc", "run", CUBE_ROOT, "--value", "a=8").startswith("0: f32[1] = 2\n")
    assert output("bin/fgc", "--version").split()[1] in archive.name
    for program in ["bin/fgc", Path(fgc.__file__).parent / "bin/fgc"]:
        assert os.environ["FGC_PREFIX"] not in output("ldd", program)


def test_the_readme_example_by_command_and_by_load():
    assert output(os.environ["FGC"], "run", CUBE_ROOT, "--value", "a=8").startswith("0: f32[1] = 2\n")
    script = f"import fgc, sys; print(*fgc.load({str(CUBE_ROOT)!r})([8, 27]), 'mindspore' in sys.modules)"
    assert output(sys.executable, "-c", script) == "[2. 3.] 9 False\n"


def test_inputs_as_users_have_them():
    model, wanted = load(linear("?")), X @ W.T + B
    assert model.inputs == (fgc.Port("x", np.dtype("f4"), (None, 5)),)
    frozen = np.frombuffer(b"\0" + X.tobytes(), "f4", offset=1).reshape(X.shape)
    for x in [
        X,
        X.astype("f8"),
        np.asfortranarray(X),
        X.astype(">f4"),
        X.tolist(),
        frozen,
        pickle.loads(pickle.dumps(X)),
    ]:
        np.testing.assert_allclose(model(x), wanted, atol=1e-6)
    first = model(x=X[::2])
    assert model(X[:0]).shape == (0, 3)
    np.testing.assert_allclose(first, wanted[::2], atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "name"),
    [
        ((X.T,), "input-shape"),
        ((X.astype("i4"),), "input-dtype"),
        (("text",), "input-dtype"),
        ((X.astype("f8") * 1e300,), "input-dtype"),
        ((), "input-count"),
        ((X, X), "input-count"),
    ],
)
def test_a_wrong_call_raises_a_diagnostic(inputs, name):
    with pytest.raises(fgc.Error) as caught:
        load(linear("?"))(*inputs)
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics[0]["name"] == name


def test_a_wrong_model_raises_its_diagnostics():
    with pytest.raises(fgc.Error, match="takes 5 features but receives 7"):
        load(linear(), inputs={"x": "f32[2,7]"})
    for path, name in [("missing.mindir", "unreadable-file"), (".", "malformed-file")]:
        with pytest.raises(fgc.Error) as caught:
            fgc.load(path)
        assert caught.value.diagnostics[0]["name"] == name


def test_state_threads_and_forks():
    model = load(COUNTER)
    threads = [threading.Thread(target=lambda: [model([1, 2]) for _ in range(500)]) for _ in range(4)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert model.state()["n"].tolist() == [2000, 4000]
    model.set_state({"n": [5, 5]})
    if os.fork() == 0:
        os._exit(int(model([1, 1])[0]))
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 6
    model.reset()
    assert model([1, 1]).tolist() == [1, 1]


def test_reading_a_devices_state_during_calls_loses_no_update():
    size, calls = 100_000, 100  # Calls that are long enough for a read to fall inside one.
    Path("net.fg").write_text(COUNTER.replace("(0, 0)", str((0,) * size)).replace("[2]", f"[{size}]"))
    output(os.environ["FGC"], "compile", "net.fg", "-o", "net", "--engine", "cuda-sim")
    model = fgc.load("net")
    caller = threading.Thread(target=lambda: [model(np.ones(size, "i8")) for _ in range(calls)])
    caller.start()
    while caller.is_alive():
        assert np.ptp(model.state()["n"]) == 0
    assert set(model.state()["n"]) == {calls}


def test_a_package_can_be_replaced_while_it_is_open():
    models = []
    for factor in (2, 3):
        Path("net.fg").write_text(f"func @main(%x: f32[]) {{ %y = Mul(%x, {factor}) return %y }}")
        output(os.environ["FGC"], "compile", "net.fg", "-o", "net", "--cpu", "native")
        models.append(fgc.load("net"))
        fgc.load("net")  # One that is closed again at once.
    assert [model(1.0) for model in models] == [2, 3]


def test_a_call_lets_other_threads_run():
    """The call spins until another thread changes its input, which that could not do if the call held the GIL."""
    waiting = """func @main(%flags: i64[2]) { %r = @poll(i64[](0)) return %r }
        func @poll(%iteration) { %at = FloorMod(%iteration, 2) %flag = Gather(%flags, %at, 0) %set = Equal(%flag, 1)
          %f = Switch(%set, @stop, @again) %r = %f(%iteration) return %r }
        func @again(%iteration) { %next = Add(%iteration, 1) %r = @poll(%next) return %r }
        func @stop(%iteration) { return %iteration }"""
    model, flags = load(waiting, max_trips=10**11), np.zeros(2, "i8")
    threading.Timer(0.05, flags.fill, [1]).start()
    assert model(flags) >= 0
