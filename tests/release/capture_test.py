"""Captured code against MindSpore's eager mode, or against NumPy where that has no kernel."""

import copy
import dataclasses
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fgc
import fgc.capturing
import mindspore as ms
import numpy as np
import pytest
from jit_test import assert_close, normal
from mindspore import mint, multiprocessing, nn, ops
from numpy.testing import assert_allclose


@pytest.fixture
def always_compiled(monkeypatch):
    monkeypatch.setattr(fgc.capturing, "_BUDGET", 0)


def captured(callee, **options):
    return fgc.jit(callee, capture=True, **options)


@dataclasses.dataclass
class Output:
    scores: ms.Tensor
    rows: int


class Library(nn.Cell):
    """As libraries write it, and as graph mode cannot compile it."""

    def __init__(self):
        super().__init__()
        self.dense, self.config = nn.Dense(4, 3), {"name": "library"}

    def construct(self, x, **options):
        if (scale := options.pop("scale", None)) is not None:
            x = x * scale
        return Output(self.dense(x.transpose(1, 2)), len(x))


def test_what_cannot_be_exported_is_captured_and_is_still_the_model():
    net, x = Library(), normal(2, 4, 5)
    fast = fgc.jit(net)
    got = fast(x, scale=2.0)
    assert (type(got), got.rows, fast.config) == (Output, 2, net.config)
    assert_close(got.scores, net.dense(x.swapaxes(1, 2) * 2))
    assert "cannot export" in fgc.explain(fast).captured
    with pytest.raises(fgc.Error):
        fgc.jit(net, capture=False)(x, scale=2.0)


def test_export_comes_first():
    @fgc.jit
    def fast(x):
        return x + 1 if x.sum() > 0 else x - 1

    assert [float(fast(ms.Tensor(x))) for x in (1.0, -1.0)] == [2, -2]
    assert fgc.explain(fast) == (None, 1, [])


def test_python_is_read_and_changed_on_every_call(always_compiled):
    settings, seen, table = {"scale": 1.0, "flip": False}, [], np.ones(3, "f4")

    def function(x):
        y = x * settings["scale"] + ms.Tensor.from_numpy(table)
        table[0] += 1  # The sum above has not run yet, and must not see this.
        seen.append(y)
        return -y if settings["flip"] else y

    fast, x = captured(function), normal(3)
    for count, (scale, flip) in enumerate([(1.0, False), (2.5, False), (2.5, True), (-3.0, False)], 1):
        settings.update(scale=scale, flip=flip)
        wanted = x.asnumpy() * scale + [count, 1, 1]
        assert_allclose(fast(x).asnumpy(), -wanted if flip else wanted, rtol=1e-6)
        assert_allclose(seen[count - 1].asnumpy(), wanted, rtol=1e-6)


def test_numpy_may_write_to_a_result_that_it_was_given():
    def function(x):
        y = x * 2
        elements = y.asnumpy()
        z = y + 1
        elements[...] = 0
        return y, z

    assert [y.tolist() for y in captured(function)(ops.ones(1))] == [[0], [3]]


def test_a_number_that_changes_keeps_all_its_digits_beside_float64(always_compiled):
    fast, x = captured(lambda x, scale: x * scale + ms.Tensor(np.float64(scale))), ops.ones(2, ms.float64)
    for scale in (0.1, 0.2, 0.3):
        assert fast(x, scale).tolist() == [2 * scale] * 2


def test_results_of_one_operator_have_gradients_of_their_own():
    def loss(x, y):
        return (x.sum() * 3 + y.sum() + ops.ones_like(x).sum()).square()

    x, y = normal(3), normal(3)
    wanted = ms.grad(loss, (0, 1))(x * 2, y * 2)
    doubled = captured(lambda x, y: (x * 2, y * 2))(x, y)
    assert_close(ms.grad(loss, (0, 1))(*doubled), wanted)
    assert_close(captured(ms.grad(loss, (0, 1)))(*doubled), wanted)


def test_a_value_that_python_reads_splits_the_graph_at_the_users_line():
    def function(x):
        while (x * x).sum() > 1:
            x = x / 2
        return x * float(x.max()) + ms.Tensor(x.asnumpy()[::-1].copy())

    fast = captured(function)
    for x in (normal(5) * 20, normal(5) / 20):
        assert_close(fast(x), function(x))
    first = fgc.explain(fast).events[0]
    assert (first.kind, first.file, first.line) == ("split", __file__, function.__code__.co_firstlineno + 1)
    assert "while (x * x).sum() > 1:" in str(fgc.explain(fast))


def test_a_cache_that_grows_is_compiled_once_more_and_not_for_each_length(always_compiled):
    class Cache:
        keys = normal(2, 8)

    def attend(query, cache):
        cache.keys = mint.cat([cache.keys, query])
        return ops.softmax(query @ cache.keys.T + mint.arange(len(cache.keys)) / 10) @ cache.keys

    fast, ours, theirs = fgc.jit(attend), Cache(), Cache()
    for query in (normal(1, 8) for _ in range(12)):
        with fgc.eager():
            assert_close(fast(query, ours), attend(query, theirs))
    assert ours.keys.shape == (14, 8)
    assert fgc.explain(fast).programs == 2
    assert "is now dynamic" in fgc.explain(fast).events[-1].reason


def test_a_read_that_capture_cannot_see_stops_it():
    unseen = ms.Tensor.__base__.asnumpy
    fast = captured(lambda x, read: x + float(read(x * 2).sum()))
    with pytest.raises(fgc.Error, match="cannot see"):
        fast(ops.ones(3), unseen)
    assert fast(ops.ones(3), lambda x: x.asnumpy()).tolist() == [7, 7, 7]


def test_weights_are_written_in_order_and_changes_from_outside_are_seen(always_compiled):
    net, x = nn.Dense(64, 64, has_bias=False), normal(1, 64)

    def function(x):
        before = net(x)
        ops.assign(net.weight, net.weight * 2)
        return before, net(x)

    for callee, gain in ((function, 2), (lambda x: (net(x), net(x)), 1)):
        fast = captured(callee)
        for exact in (True, True, False, True):
            weight = normal(64, 64)
            net.weight.asnumpy()[...] = (weight.bfloat16().float() if exact else weight).asnumpy()
            wanted = net(x).asnumpy()
            assert_allclose([y.asnumpy() for y in fast(x)], [wanted, gain * wanted], atol=1e-5)


def test_subscripts_and_views_mean_what_they_do_in_eager_mode():
    def function(x, rows):
        y = x * 1
        y[1:, ::2] = x[:-1, 1::2]
        y[rows, 0] = 5.0
        part = y[0]
        part[1] = -1.0
        y[y > 0.5] = 0.25
        return y, part, x[..., None, -1], x[rows][:, ::-1], x[x > 0]

    x, rows = normal(3, 4), ms.Tensor([2, 0])
    assert_close(captured(function)(x, rows), function(x, rows))


def test_a_failure_is_raised_at_its_line_and_the_next_call_works():
    count = ms.Parameter(ms.Tensor(0.0))

    def function(x, index):
        ops.assign_add(count, 1.0)
        if index is None:
            raise KeyError("the user's own")
        return ops.gather(x, index, 0)

    fast = captured(function)
    with pytest.raises(KeyError, match="the user's own"):
        fast(ops.ones(3), None)
    assert float(count) == 1
    with pytest.raises(fgc.Error, match=r"\b5\b") as raised:
        fast(ops.ones(3), ms.Tensor([5]))
    assert raised.value.diagnostics[0]["file"] == __file__
    assert fast(ops.ones(3), ms.Tensor([2])).tolist() == [1]


def test_an_interrupted_call_loses_no_tensor():
    weight, table = ms.Parameter(ops.ones(2)), ops.zeros(2)

    def function(x, interrupted):
        weight.set_data(weight + x)
        table[0] = x[1]
        if interrupted:
            raise KeyboardInterrupt

    fast = captured(function)
    with pytest.raises(KeyboardInterrupt):
        fast(ops.ones(2), True)
    assert (weight.tolist(), table.tolist()) == ([1, 1], [0, 0])
    fast(ops.ones(2), False)
    assert (weight.tolist(), table.tolist()) == ([2, 2], [1, 0])


class Halved(nn.Cell):
    def construct(self, x):
        return x

    def bprop(self, x, out, gradient):
        return (gradient / 2,)


def network():
    layers = [nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(), Halved()]
    return nn.SequentialCell([*layers, nn.Dense(12, 4)]).set_train()


def step_by_function(net):
    optimizer = nn.Adam(net.trainable_params(), 0.01)
    gradient = ms.value_and_grad(lambda x, y: ops.cross_entropy(net(x), y), None, optimizer.parameters)

    def step(x, y):
        loss, gradients = gradient(x, y)
        optimizer(ops.clip_by_global_norm(gradients, 0.5))
        return loss

    return step


def step_by_cell(net):
    return nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.Momentum(net.trainable_params(), 0.1, 0.9)
    )


@pytest.mark.parametrize("make_step", [step_by_function, step_by_cell])
def test_a_training_step_is_one_program(make_step):
    ours = network()
    theirs = copy.deepcopy(ours)
    fast, plain = captured(make_step(ours)), make_step(theirs)
    for _ in range(4):
        x, y = normal(6, 2, 4, 4), ms.Tensor([0, 1, 2, 3, 0, 1], ms.int32)
        assert_close(fast(x, y), plain(x, y))
    assert_close(list(ours.get_parameters()), list(theirs.get_parameters()))
    assert [event.kind for event in fgc.explain(fast).events] == ["compile"]


def test_mindspore_differentiates_through_a_captured_call():
    net, x = network(), normal(6, 2, 4, 4)

    def gradients(forward):
        return ms.grad(lambda x: forward(x).square().sum(), 0, net.trainable_params())(x)

    assert_close(gradients(captured(net)), gradients(net))


@pytest.mark.parametrize("drop", [nn.Dropout(p=0.5).set_train(), mint.nn.Dropout(0.5).set_train()])
def test_dropout_draws_on_every_call_and_its_gradient_has_the_same_mask(drop):
    fast = captured(lambda x: ms.grad(lambda x: ((y := drop(x)).sum(), y), has_aux=True)(x))
    (first, (kept,)), (second, _) = fast(ops.ones(400)), fast(ops.ones(400))
    assert_close(first, kept)
    assert set(first.tolist()) == {0, 2} and first.tolist() != second.tolist()


def test_threads_and_forks_capture_by_themselves():
    def work(scale):
        fast = captured(lambda x: x * scale + 1)
        return [fast(ops.ones(2) * i).tolist() for i in range(20)] == [[i * scale + 1] * 2 for i in range(20)]

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, range(6)))
    assert work(1)
    child = multiprocessing.Process(target=lambda: sys.exit(not work(2)), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and work(3)


EAGER = """
import fgc, mindspore as ms, numpy as np, os
from mindspore import mint

def everything():
    spaces = vars(ms.Tensor), vars(ms.ops.auto_generate.gen_ops_prim), vars(ms.nn.Dense), os.environ
    return *map(dict, spaces), ms.get_context("mode")

before, table = everything(), np.arange(6, dtype="f4").reshape(3, 2)
with fgc.eager():
    rows = mint.nn.functional.embedding(mint.arange(2, 0, -1), ms.Tensor(table)).repeat(1, 2)
    assert rows.asnumpy().tolist() == np.tile(table[[2, 1]], 2).tolist()
assert everything() == before
try:
    ms.Tensor(table).repeat(1, 2).asnumpy()
except RuntimeError:
    print("as it was")
"""


def test_eager_runs_what_mindspore_cannot_with_no_c_compiler_and_leaves_no_trace():
    settings = os.environ | {"CC": "false", "GLOG_v": "2"}
    done = subprocess.run([sys.executable, "-c", EAGER], env=settings, capture_output=True, text=True)
    assert done.stdout == "as it was\n", done.stderr
    assert "deprecated" not in done.stderr


def test_a_release_without_the_hook_says_so(monkeypatch):
    monkeypatch.setattr(fgc.capturing, "IS_AVAILABLE", False)
    for attempt in (fgc.eager, lambda: fgc.jit(Library())(normal(2, 4, 5), scale=2.0)):
        with pytest.raises(fgc.Error, match="has no `MsDispatchMode`"):
            attempt()


class Guarded(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, 3)

    def construct(self, x):
        if (count := int((x > 9).sum())) > 0:
            x = x / count
        return {"scores": self.dense(x.transpose(1, 2)).repeat(1, 1, 2)}


def test_a_captured_file_runs_and_checks_what_python_read():
    net, x = Guarded(), normal(2, 4, 5)
    fgc.export(net, normal(2, 4, 5), file_name="net")
    model = fgc.load("net.mindir")
    assert_allclose(model(x=x.asnumpy()), np.tile(net.dense(x.swapaxes(1, 2)).asnumpy(), 2), atol=1e-5)
    with pytest.raises(fgc.Error, match=r"capture_test.py:\d+ read 0 from a tensor"):
        model(x.asnumpy() + 20)


@pytest.mark.parametrize("make_step", [step_by_function, step_by_cell])
def test_a_captured_file_holds_a_whole_training_step(make_step):
    ours = network()
    theirs, x, y = make_step(copy.deepcopy(ours)), normal(6, 2, 4, 4), ms.Tensor([0, 1, 2, 3, 0, 1], ms.int32)
    fgc.export(make_step(ours), x, y, file_name="step", capture=True)
    model = fgc.load("step.mindir")
    for _ in range(3):
        assert_allclose(model(x.asnumpy(), y.asnumpy()), theirs(x, y).asnumpy(), atol=1e-5)


def keeping(history):
    def function(x):
        history.append(x * 2)
        return history[max(len(history) - 2, 0)] + x

    return function


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * float(x.sum()), "Python reads a tensor's value"),
        (lambda x: ms.Tensor(x.asnumpy() * 2), "asnumpy"),
        (lambda x: x * np.random.rand(), "differs from call to call"),
        (keeping([]), "keeps a tensor in Python"),
    ],
)
def test_an_export_refuses_what_a_file_cannot_hold(function, reason):
    with pytest.raises(fgc.Error, match=reason):
        fgc.export(function, normal(3), file_name="net", capture=True)
    assert not os.listdir()


def scale_and_peak(row, y):
    return row * y.sum(), row.max()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.norm(ord=2, dim=-1, keepdim=True) + x.norm(ord=3, dim=0, keepdim=True),
        lambda x: ops.angle(ms.Tensor(np.array([1 + 2j, 3j, -1, 2], "c8"))) * x,
        lambda x: x[[slice(None), slice(1, 3)]],
        lambda x: ms.vmap(scale_and_peak, (1, None), (1, 0))(x, x),
    ],
)
def test_these_mean_what_they_do_in_eager_mode(function):
    x = normal(3, 4)
    assert_close(captured(function)(x), function(x))


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: mint.tril(x), [[1, 0], [3, 4]]),
        (lambda x: x.fill_diagonal_(9.0), [[9, 2], [3, 9]]),
        (lambda x: x.kthvalue(1)[0], [1, 3]),
        (lambda x: x.new_full((1,), 7), [7]),
        (lambda x: x.bernoulli_(1.0), [[1, 1], [1, 1]]),
        (lambda x: mint.nn.functional.max_pool2d(x[None, None], 2), [[[[4]]]]),
        (lambda x: mint.nn.functional.conv1d(x[None], x[None, :, :1], padding="same"), [[[10, 14]]]),
    ],
)
def test_what_refuses_a_cpu_runs_on_results_of_mindspores_own(function, wanted):
    assert captured(function)(ms.Tensor([[0.0, 1], [2, 3]]) + 1).tolist() == wanted
    with fgc.eager():
        assert function(ms.Tensor([[0.0, 1], [2, 3]]) + 1).tolist() == wanted


@pytest.mark.parametrize("function", [mint.exp, ops.Square(), lambda x: x / s if (s := x.sum()) != 0 else x])
def test_a_result_of_mindspores_or_of_an_earlier_graph_has_its_gradient(function):
    def gradient(callee):
        return ms.grad(lambda x: (callee(x * 2) * ops.arange(3)).sum())(ms.Tensor([1.0, 2, 0.5]))

    assert_close(gradient(captured(lambda x: function(x))), gradient(function))
