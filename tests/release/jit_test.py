"""`fgc.jit` against MindSpore's eager mode, which is never stale."""

import copy
import gc
import mmap
import os
import threading
import weakref

import fgc
import fgc.programs
import mindspore as ms
import numpy as np
import psutil
import pytest
from mindspore import nn, ops
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)


def normal(*shape):
    return ms.Tensor(RNG.normal(0, 0.5, shape), ms.float32)


def assert_close(ours, theirs):
    if isinstance(theirs, (tuple, list)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_close(*pair)
    else:
        assert_allclose(ours.asnumpy(), theirs.asnumpy(), rtol=1e-4, atol=1e-4)


@pytest.fixture
def compiled(monkeypatch):
    """The programs that are made."""
    made, make = [], fgc.programs.Compiled
    monkeypatch.setattr(fgc.programs, "Compiled", lambda *given: (made.append(make(*given)), made[-1])[1])
    return made


def test_every_kind_of_write_is_seen_at_once(compiled):
    net, x = nn.Dense(256, 256), normal(8, 256)
    jitted = fgc.jit(net)

    def halve():
        ops.assign(net.weight, net.weight * 0.5)

    def through_the_kernel():
        with open("/dev/zero", "rb", buffering=0) as zeros:
            zeros.readinto(net.weight.asnumpy()[100])

    def one_element(row, column):
        return lambda: net.weight.asnumpy().__setitem__((row, column), 9)

    writes = [halve, ms.jit(halve), fgc.jit(halve), through_the_kernel]
    writes += [one_element(0, 0), one_element(128, 7), one_element(255, 255)]
    writes += [lambda: net.weight.set_data(normal(256, 256)), lambda: net.weight.set_data(net.weight.T)]
    writes += [lambda: nn.SGD([net.weight], 0.1)((normal(256, 256),))]
    writes += [lambda: ms.load_param_into_net(net, {"bias": ms.Parameter(normal(256))})]
    for write in writes:
        before = [jitted(x) for _ in range(3)][-1]  # By the third call, Linux is tracking writes to the weights.
        write()
        after = jitted(x)
        assert_close(after, net(x))
        assert np.abs((after - before).asnumpy()).max() > 0.01
    assert len(compiled) == 2


def test_a_write_by_another_process_is_seen():
    net, x = nn.Dense(256, 256, has_bias=False), normal(8, 256)
    shared = np.frombuffer(mmap.mmap(-1, 4 * 256 * 256), "f4").reshape(256, 256)
    net.weight.set_data(ms.Tensor.from_numpy(shared))
    jitted = fgc.jit(net)
    assert not any(jitted(x).asnumpy().any() for _ in range(4))
    if (child := os.fork()) == 0:
        shared[128] = 1
        os._exit(0)
    os.waitpid(child, 0)
    assert_close(jitted(x)[:, 128], x.sum(1))


def test_it_follows_modes_and_replaced_layers(compiled):
    ours = nn.SequentialCell(nn.Dense(6, 6), nn.BatchNorm1d(6))
    theirs, x = copy.deepcopy(ours), normal(8, 6)

    @fgc.jit
    def forward(x):
        return ours(x)

    for training in (False, True, False, True, True, False):
        ours[1].set_train(training)
        theirs[1].set_train(training)
        assert_close(forward(x), theirs(x))
    assert len(compiled) == 2
    ours[0] = nn.Tanh()
    assert_close(forward(x), theirs[1](x.tanh()))


def test_it_follows_the_attributes_that_it_reads(compiled):
    class Scale(nn.Cell):
        def construct(self, x):
            return x * self.by

    scale, seen = fgc.jit(Scale()), []
    for step, by in enumerate(["0.5", "0.5", "2", "0.5"]):
        scale.by, scale.unread = float(by), step
        seen.append(float(scale(ops.ones(1))))
    assert (seen, len(compiled)) == ([0.5, 0.5, 2, 0.5], 2)


def test_it_follows_what_changes_inside_a_cell():
    class Net(nn.Cell):
        power = 1

        def __init__(self):
            super().__init__()
            self.layers, self.mask, self.settings = nn.CellList([nn.Tanh()]), ops.ones(3), {"shifts": [1.0]}
            self.first = nn.Sigmoid()

        def construct(self, x):
            return self.layers[0](self.first(x) * self.mask + self.settings["shifts"][0]) ** self.power

    def doubled(cell, inputs, output):
        return output * 2

    net, x = Net(), normal(3)
    jitted = fgc.jit(net)
    changes = [lambda: None, lambda: net.mask.__setitem__(0, 0.0), lambda: net.settings["shifts"].insert(0, 2.0)]
    changes += [lambda: net.layers.__setitem__(0, nn.ReLU()), lambda: setattr(net, "power", 2)]
    seen = set()
    for change in [*changes, lambda: net.first.register_forward_hook(doubled)]:
        change()
        assert_close(jitted(x), net(x))
        seen.add(float(net(x).sum()))
    assert len(seen) == 6


def test_a_gradient_is_of_the_weights_that_the_call_saw():
    centre, x = ms.Parameter(normal(3), name="centre", requires_grad=False), normal(3)
    expected = 1 - ops.tanh(x - centre) ** 2

    @fgc.jit
    def centred(x):
        return ops.tanh(x - centre)

    def loss(x):
        result = centred(x)
        ops.assign(centre, ops.stop_gradient(x))
        return result

    assert_close(ms.grad(loss)(x), expected)


def test_declared_inputs_may_have_any_rank_and_come_by_name(compiled):
    class Total(nn.Cell):
        def construct(self, x, start):
            return x.sum() + start

    net = Total()
    net.set_inputs(x=ms.Tensor(shape=None, dtype=ms.float32))
    jitted = fgc.jit(net)
    assert [float(jitted(start=ops.ones(1), x=ops.ones(shape))) for shape in [(3, 4), (2, 5), (6,)]] == [13, 11, 7]
    assert len(compiled) == 2


def test_a_cell_goes_when_its_jitted_face_does():
    jitted = fgc.jit(nn.Dense(2, 2))
    jitted(normal(1, 2))
    weight = weakref.ref(jitted.weight)
    del jitted
    gc.collect()
    assert weight() is None


def test_a_gradient_follows_requires_grad():
    net, x = nn.Dense(3, 2), normal(4, 3)
    ours, theirs = (ms.grad(each, None, net.trainable_params()) for each in (fgc.jit(net), net))
    for net.bias.requires_grad in (False, True):
        assert_close(ours(x), theirs(x))


def test_refresh_reads_python_values_again():
    scale = 2

    @fgc.jit
    def scaled(x):
        return x * scale

    first, scale = scaled(ops.ones(1)), 3
    scaled.write_back()
    scaled.refresh()
    assert (float(first), float(scaled(ops.ones(1)))) == (2, 3)


def test_arguments_and_results_keep_their_structure(compiled, capsys):
    count = ms.Parameter(ms.Tensor(0.0), name="count")

    @fgc.jit
    def function(pair, table, counter, by, *, offset=0, **more):
        ops.assign_add(counter, 1)
        print("count:", counter)
        return {"sum": pair[0] + pair[1][0] + more["z"] + offset, 7: [table["a"] * by, None, "text", (pair[1][1],)]}

    one = ops.ones(2)
    for by in (0.5, 4.0):
        result = function((one, [one * 2, 5]), {"a": np.ones(1, "f4")}, count, ms.mutable(by), z=one, offset=10)
        assert (list(result), result["sum"].tolist()) == (["sum", 7], [14, 14])
        assert (result[7][0].tolist(), result[7][1:]) == ([by], [None, "text", (5,)])
    assert (float(count), len(compiled), capsys.readouterr().out) == (2, 1, "count: 1.0\ncount: 2.0\n")


def test_a_result_of_another_kind_is_refused():
    @fgc.jit(capture=False)
    def sparse(x):
        return ms.COOTensor(ms.Tensor([[0, 1]], ms.int32), x, (2, 2))

    with pytest.raises(fgc.Error, match="cannot return"):
        sparse(ops.ones(1))


def test_buffers_and_arguments_are_written_in_place():
    class Tally(nn.Cell):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", ops.zeros(3))
            self.calls = ops.zeros(1)

        def construct(self, x, seen):
            self.total.add_(x)
            self.calls.add_(1.0)
            seen.add_(1.0)

    tally, seen = fgc.jit(Tally()), ops.zeros(2)
    assert [tally(ops.ones(3), seen) for _ in range(2)] == [None, None]
    assert (tally.total.tolist(), tally.calls.tolist(), seen.tolist()) == ([2, 2, 2], [2], [2, 2])


def test_bfloat16_goes_in_and_comes_out():
    weight = ms.Parameter(ms.Tensor([1.5, -2], ms.bfloat16), name="weight")

    @fgc.jit
    def step(x):
        ops.assign(weight, weight * x)
        return weight + x

    result = step(ms.Tensor([2, 4], ms.bfloat16))
    assert result.dtype == ms.bfloat16
    assert [tensor.asnumpy().astype("f4").tolist() for tensor in (weight, result)] == [[3, -8], [5, -4]]


def test_a_changing_extent_becomes_dynamic_and_programs_share_threads(compiled):
    net = nn.Dense(512, 512)
    jitted, threads = fgc.jit(net), []
    for rows in range(64, 76):
        x = normal(rows, 512)
        assert_close(jitted(x), net(x))
        threads.append(psutil.Process().num_threads())
    assert [program.patterns for program in compiled] == [[(64, 512)], [(65, 512)], [(None, 512)]]
    assert len({id(program._binding._prepared) for program in compiled}) == 1
    assert threads[-1] <= threads[0]


def test_code_that_needs_its_extents_stays_static(compiled, capfd):
    @fgc.jit(dynamic=1)
    def ramp(x):
        return x + ms.Tensor(np.arange(x.shape[0]), ms.float32)

    assert [ramp(ops.zeros(n)).tolist() for n in (1, 2, 3)] == [[0], [0, 1], [0, 1, 2]]
    assert (len(compiled), capfd.readouterr().err.count("ERROR")) == (3, 0)


def test_a_dynamic_graph_that_differs_is_not_used():
    @fgc.jit(dynamic=1)
    def fickle(x):
        return x + 1 if ops.isconstant(x.shape[0]) else x

    assert [fickle(ops.zeros(n)).tolist() for n in (1, 2)] == [[1], [1, 1]]


def test_a_jitted_cell_is_a_part_that_mindspore_differentiates(compiled):
    ours = nn.SequentialCell(nn.Dense(6, 5), nn.SequentialCell(nn.Dense(5, 4), nn.BatchNorm1d(4)), nn.Dense(4, 1))
    theirs, x = copy.deepcopy(ours.set_train()), normal(8, 6)
    ours[1] = fgc.jit(ours[1])
    assert isinstance(ours[1], nn.SequentialCell)
    assert list(ours.parameters_dict()) == list(theirs.parameters_dict())
    for _ in range(2):
        assert_close(*(ms.value_and_grad(net, 0, net.trainable_params())(x) for net in (ours, theirs)))
        assert_close(list(ours.get_parameters()), list(theirs.get_parameters()))
    assert len(compiled) == 2, "a forward and a backward program"

    def penalty(net):
        return ms.grad(lambda x: (ms.grad(net)(x) ** 2).sum())(x)

    curved = nn.SequentialCell(nn.Dense(6, 2), nn.Tanh())
    assert_close(penalty(fgc.jit(curved)), penalty(curved))
    assert_close(ms.jit(ours.set_train(False))(x), theirs.set_train(False)(x))
    twin = copy.deepcopy(ours)
    twin[1][0].bias.set_data(normal(4))
    assert_close(ours(x), theirs(x))
    assert np.abs((twin(x) - theirs(x)).asnumpy()).max() > 1e-4


def test_the_gradient_of_dropout_has_the_forward_mask():
    value, gradient = ms.value_and_grad(fgc.jit(nn.Dropout(p=0.5).set_train()))(ops.ones(64))
    assert_close(gradient, value)
    assert 0 < np.count_nonzero(value.asnumpy()) < 64


def test_each_object_has_its_own_programs():
    class Scale(nn.Cell):
        def __init__(self, by):
            super().__init__()
            self.by = ms.Parameter(ms.Tensor([by, by]), name="by")

        @fgc.jit(jit_level="O1")
        def construct(self, x):
            return x * self.by

    first = Scale(2.0)
    assert first(ops.ones(2)).tolist() == [2, 2]
    second = copy.deepcopy(first)
    second.by.set_data(ms.Tensor([3.0, 3.0]))
    assert (second(ops.ones(2)).tolist(), first(ops.ones(2)).tolist()) == ([3, 3], [2, 2])


def test_random_numbers_follow_the_seeds_and_go_on(monkeypatch):
    monkeypatch.setitem(ms.set_seed.__globals__, "_GLOBAL_SEED", None)

    def draws(own_seed):
        draw = ops.StandardNormal(seed=own_seed)

        @fgc.jit
        def noise():
            return draw((4,))

        first = noise().tolist()
        noise.refresh()
        return first, noise().tolist()

    assert draws(3) == draws(3) != draws(0)
    runs = []
    for seed in (1, 1, 2):
        ms.set_seed(seed)
        runs.append(draws(0))
    assert runs[0] == runs[1] != runs[2]
    assert runs[0][0] != runs[0][1]


def test_threads_take_turns_at_a_step():
    count = ms.Parameter(ops.zeros(100_000), name="count")

    @fgc.jit
    def step():
        ops.assign_add(count, ops.ones_like(count))

    workers = [threading.Thread(target=lambda: [step() for _ in range(50)]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert set(count.asnumpy()) == {150}


def test_a_call_that_fails_raises_and_the_next_call_works():
    @fgc.jit
    def look_up(table, index):
        if index == 7:
            raise ValueError("it costs $1")
        return ops.gather(table, index, 0)

    with pytest.raises(fgc.Error, match=r"ValueError: it costs \$1"):
        look_up(ops.ones(3), ms.Tensor(7))
    with pytest.raises(fgc.Error, match=r"\b5\b"):
        look_up(ops.ones(3), ms.Tensor(5))
    assert float(look_up(ops.ones(3), ms.Tensor(2))) == 1


def test_a_lower_precision_still_follows_the_weights(compiled, caplog):
    net, x = nn.SequentialCell(nn.Dense(64, 64), nn.ReLU(), nn.Dense(64, 64)), normal(8, 64)
    np.savez("samples.npz", x.asnumpy())

    def error(jitted):
        return (jitted(x) - net(x)).asnumpy().std() / net(x).asnumpy().std()

    for options in ({"precision": "bf16"}, {"precision": "int8"}, {"precision": "int8", "calibration": "samples.npz"}):
        jitted = fgc.jit(net, **options)
        assert 1e-4 < error(jitted) < 0.03
        net[2].weight.set_data(normal(64, 64))
        assert 1e-4 < error(jitted) < 0.03
    assert len(compiled) == 3
    assert "`2`" in caplog.text
    x = normal(16, 64)  # More than the samples can fill.
    assert 1e-4 < error(jitted) < 0.03
    assert error(fgc.jit(net, precision="int8", keep_wide="Dense")) < 1e-5


def test_complex_arguments_weights_and_results():
    gain = ms.Parameter(ops.fft(normal(10)), name="gain")

    def filtered(z, x):
        return ops.ifft(ops.fft(x) * z * gain)

    z, x = ops.fft(normal(3, 10)), normal(3, 10)
    assert_close(fgc.jit(filtered)(z, x), filtered(z, x))
