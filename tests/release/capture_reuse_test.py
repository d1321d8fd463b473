"""What capture remembers and predicts so as to be quick must never change an answer."""

import sys

import fgc
import mindspore as ms
import numpy as np
import pytest
from capture_test import captured
from fgc.capture.server import Server
from jit_test import assert_close, normal
from mindspore import mint, nn, ops

GAIN = 2.0


def activate(x):
    return ops.tanh(x) * GAIN


class Scaled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.shift = ms.Parameter(normal(4)), 1.0

    def construct(self, x, power=1):
        return activate(x**power * self.weight + self.shift)


def test_a_pure_layer_is_skipped_until_something_that_it_reads_changes(monkeypatch):
    net, x, runs = Scaled(), normal(3, 4), []
    fast, construct = captured(nn.SequentialCell([net])), Scaled.construct

    def compare():
        sys.setprofile(
            lambda frame, event, _: event == "call" and frame.f_code is construct.__code__ and runs.append(1)
        )
        try:
            got = fast(x)
        finally:
            sys.setprofile(None)
        assert Scaled.construct is construct
        assert_close(got, net(x))

    for _ in range(6):
        compare()
    assert len(runs) <= 2
    changes = [
        lambda: setattr(net, "shift", -1.0),
        lambda: net.weight.set_data(normal(4)),
        lambda: monkeypatch.setitem(globals(), "GAIN", 3.0),
        lambda: monkeypatch.setattr(ops, "tanh", ops.sin),
        lambda: monkeypatch.setattr(activate, "__code__", (lambda x: -x).__code__),
        lambda: monkeypatch.setattr(construct, "__defaults__", (2,)),
    ]
    for change in changes:
        change()
        for _ in range(3):
            compare()


class Appends(nn.Cell):
    def __init__(self):
        super().__init__()
        self.seen = []

    def construct(self, x):
        seen = self.seen
        seen += [1]
        return x * len(seen)


class Counts(nn.Cell):
    count = 0

    @property
    def next(self):
        self.count += 1
        return self.count

    def construct(self, x):
        return x * self.next


class Reads(nn.Cell):
    def construct(self, x):
        return x * int(x.max())


@pytest.mark.parametrize("kind", [Appends, Counts, Reads])
def test_a_layer_that_only_looks_pure_runs_every_time(kind):
    fast, plain = captured(nn.SequentialCell([kind()])), kind()
    for value in range(1, 6):
        x = ms.Tensor([value, 1.0])
        assert_close(fast(x), plain(x))


def test_a_layer_that_draws_is_never_repeated():
    class Noisy(nn.Cell):
        def construct(self, x):
            return x + mint.rand(4)

    fast = captured(nn.SequentialCell([Noisy()]))
    assert len({tuple(fast(ops.zeros(4)).tolist()) for _ in range(5)}) == 5


def test_growing_lengths_are_predicted_only_as_far_as_that_is_right(monkeypatch):
    def function(x):
        y = x * 2
        window, every_third, tail = y[-30:], y[::3], y[41:]
        return window.sum(0), every_third.T, tail.reshape(-1), mint.cat([y, window]).shape, y[: 45 - len(y)].shape

    fast = captured(function)
    for length in range(5, 60):
        x = normal(length, 2)
        (*got, first, second), (*wanted, third, fourth) = fast(x), function(x)
        assert_close(got, wanted)
        assert (first, second) == (third, fourth)

    asked, infer = [], Server.infer
    monkeypatch.setattr(Server, "infer", lambda *arguments: asked.append(1) or infer(*arguments))
    fast = captured(lambda x: mint.cat([x, x[:1]]).swapaxes(0, 1).exp())
    for length in range(100, 140):
        assert fast(normal(length, 3)).shape == (3, length + 1)
    assert len(asked) < 25


def test_a_small_read_does_not_split_a_long_graph():
    def function(x, mask):
        count = mask.sum()
        for _ in range(150):
            x = x * 0.99
        return x * 2 if count > 1 else x

    fast = captured(function)
    for mask in ([1, 1], [1, 0], [1, 1]):
        assert_close(fast(ops.ones(2), ms.Tensor(mask)), function(ops.ones(2), ms.Tensor(mask)))
    assert [event.kind for event in fgc.explain(fast).events] == ["compile", "compile"]


def test_a_small_read_sees_what_was_written_in_the_graph():
    def function(x):
        flag = x * 0
        flag.add_(1)
        for _ in range(150):
            x = x * 0.99
        return x * float(flag.sum())

    np.testing.assert_allclose(captured(function)(ops.ones(2)).asnumpy(), 2 * 0.99**150, rtol=1e-4)


class Decoder(nn.Cell):
    WIDTH = 16

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(50, self.WIDTH), nn.Dense(self.WIDTH, 50)
        self.layers = nn.CellList([nn.Dense(self.WIDTH, self.WIDTH) for _ in range(4)])

    def construct(self, tokens, cache):
        x = self.table(tokens)
        for position, layer in enumerate(self.layers):
            keys = cache[position] = mint.cat([cache[position], layer(x)]) if position in cache else layer(x)
            weights = ops.softmax(x @ keys.T + mint.arange(len(keys)) / 50)
            x = ops.sin(x * 30 + mint.cat([keys[:, 8:], keys[:, :8]], 1).mean(0) + weights @ keys)
        return self.head(x[-1:])

    def generate(self, tokens, count):
        cache, made = {}, []
        while len(made) < count:
            tokens = self(tokens, cache).argmax(-1)
            made.append(int(tokens))
        return made


@pytest.mark.parametrize("first", [5, 7, 8, 15])  # Some are at or beside a size of the model's own.
def test_generate_compiles_three_programs_for_any_lengths(first):
    ms.set_seed(first)
    net = Decoder()
    fast = fgc.jit(net)
    with fgc.eager():
        for length in (first, 20, 33):
            prompt = ms.Tensor(np.arange(length))
            assert fast.generate(prompt, 3) == net.generate(prompt, 3)
    assert fgc.explain(fast).programs == 3
