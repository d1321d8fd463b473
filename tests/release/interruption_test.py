"""Signals and forks during a call from Python. Each script has calls that would not end by themselves."""

import subprocess
import sys
from pathlib import Path

import pytest

HEAD = """func @main(%x: SHAPE, %n: i64[]) { %y = @head(%x, %n) return %y }
func @head(%x, %n) { %more = Greater(%n, 0) %arm = Switch(%more, @iteration, @end) %y = %arm(%x, %n) return %y }
func @end(%x, %n) { return %x }
func @iteration(%x, %n) """
LOOP = HEAD + "{ %y = Tanh(%x) %m = Sub(%n, 1) %z = @head(%y, %m) return %z }"
TREE = HEAD + "{ %m = FloorDiv(%n, 2) %a = @head(%x, %m) %b = @head(%a, %m) %y = Tanh(%b) return %y }"
COUNTING = "weight $count = i64[](0)\n" + LOOP.replace("%y = Tanh", "%c = AssignAdd($count, i64[](1)) %y = Tanh")
START = """
import os, signal, threading, time, fgc, numpy as np, pytest
ENDLESS = 2**60
model = fgc.load("model.fg", max_trips=2**62)
x = np.ones([extent or 1000 for extent in model.inputs[0].shape], "f4")
def on_alarm(handler, again=0):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2, again)
def call_for_ever():
    threading.Thread(target=model, args=(x, ENDLESS), daemon=True).start()
    time.sleep(0.5)
def in_a_child(work):
    if os.fork() == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.wait()[1] == 0
"""


def run(model, script, shape="f32[64]"):
    Path("model.fg").write_text(model.replace("SHAPE", shape))
    done = subprocess.run([sys.executable, "-c", START + script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("shape", ["f32[]", "f32[4096]", "f32[1000, 1000]", "f32[?]"])
@pytest.mark.parametrize("model", [LOOP, TREE], ids=["loop", "recursion"])
def test_an_interrupt_ends_a_call_and_the_next_is_right(model, shape):
    script = """
before = model(x, 5)
for _ in range(2):
    on_alarm(signal.default_int_handler)
    pytest.raises(KeyboardInterrupt, model, x, ENDLESS)
    assert (model(x, 5) == before).all()"""
    run(model, script, shape)


def test_a_handler_runs_as_it_would_between_calls_but_cannot_use_the_model():
    script = """
def handler(*_):
    assert float("1e-310") * 2 > 0
    pytest.raises(RuntimeError, model, x, 1)
    raise TimeoutError
on_alarm(handler)
pytest.raises(TimeoutError, model, x, ENDLESS)"""
    run(LOOP, script)


def test_an_interrupt_ends_the_wait_for_another_threads_call():
    run(LOOP, "call_for_ever(); on_alarm(signal.default_int_handler); pytest.raises(KeyboardInterrupt, model, x, 1)")


def test_one_interrupt_lets_a_call_that_writes_weights_finish():
    script = """
iterations, began = 1000, time.time()
while time.time() - began < 0.5:
    iterations, began = 2 * iterations, time.time()
    model(x, iterations)
model.reset()
on_alarm(signal.default_int_handler)
pytest.raises(KeyboardInterrupt, model, x, 4 * iterations)
assert model.state()["count"] == 4 * iterations"""
    run(COUNTING, script)


def test_a_second_interrupt_ends_it_and_half_updated_weights_are_never_used():
    script = """
for mend in (model.reset, lambda: model.set_state({"count": 0})):
    on_alarm(signal.default_int_handler, again=0.5)
    pytest.raises(KeyboardInterrupt, model, x, ENDLESS)
    signal.alarm(0)
    pytest.raises(fgc.Error, model, x, 1).match("half updated")
    pytest.raises(fgc.Error, model.state).match("half updated")
    mend()
    model(x, 3)
    assert model.state()["count"] == 3"""
    assert "interrupt again" in run(COUNTING, script)


def test_a_child_that_was_forked_during_a_call_gets_the_right_answer():
    script = """
before = model(x, 5)
call_for_ever()
in_a_child(lambda: np.testing.assert_array_equal(model(x, 5), before))"""
    run(LOOP, script, "f32[1000, 1000]")


def test_such_a_child_must_set_the_weights_that_the_call_was_writing():
    script = """
def work():
    pytest.raises(fgc.Error, model, x, 1).match("half updated")
    model.reset()
    model(x, 3)
    assert model.state()["count"] == 3
call_for_ever()
in_a_child(work)"""
    run(COUNTING, script)
