"""Live cells and the command with parameter servers, against MindSpore. This file is also the script of a job."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops, train
from mindspore.nn.utils import no_init_parameters
from numpy.testing import assert_allclose

ROWS = 41
RNG = np.random.default_rng(0)
IDS = RNG.integers(0, ROWS - 5, (6, 8, 3)).astype("i4")  # The last rows are never looked up.
IDS[:, :, 1] = IDS[:, :1, 0]
BATCHES = list(zip(IDS, RNG.normal(0, 1, (6, 8, 1)).astype("f4")))
SERVED = {"servers": 2, "on_server": ["wide", "deep"]}
CACHED = {**SERVED, "embedding_cache": 24}
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


class Net(nn.Cell):
    def __init__(self, sparse=True, seed=0, init=None):
        super().__init__()
        rng = np.random.default_rng(seed)

        def drawn(*shape):
            return ms.Tensor(rng.normal(0, 0.4, shape), ms.float32)

        lookup = {} if sparse else {"target": "DEVICE", "sparse": False}
        self.wide = nn.EmbeddingLookup(ROWS, 1, init or drawn(ROWS, 1), **lookup)
        self.deep = nn.EmbeddingLookup(ROWS, 4, init or drawn(ROWS, 4), **lookup)
        self.head = nn.Dense(12, 1, ms.Tensor(np.cos(np.arange(12)).reshape(1, 12), ms.float32), "zeros")
        self.unused = ms.Parameter(ms.Tensor([1.0, 2.0]), "unused")

    def construct(self, ids):
        deep = self.deep(ids).reshape(-1, 12)
        return self.wide(ids).sum(1) + self.head(ops.tanh(deep)) + ops.stop_gradient(deep[:, :1])


def summing(optimizer):
    """By default, MindSpore updates a row once for each time that a batch repeats its id."""
    optimizer.target = "CPU"
    return optimizer


def lazy_adam(net):
    return summing(nn.LazyAdam(net.trainable_params(), 0.05, weight_decay=0.01))


def ftrl(net, l1=0.0):
    return summing(nn.FTRL(net.trainable_params(), 0.2, 0.05, l1=l1, l2=0.01, weight_decay=0.01))


def step_of(net, optimizer):
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer(net)).set_train()


def tensors(batch):
    return [ms.Tensor(column) for column in batch]


def values_of(cell):
    return {weight.name: weight.asnumpy().copy() for weight in cell.get_parameters()}


def assert_same(found, expected, **close):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_allclose(found[name], expected[name], err_msg=name, **(CLOSE | close))


def loaded(path):
    return {name: weight.asnumpy() for name, weight in ms.load_checkpoint(path).items()}


@pytest.fixture(autouse=True)
def in_graph_mode():
    mode = ms.get_context("mode")
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.set_context(mode=mode)


class Meddler(train.Callback):
    """Reads a table after each step, halves it after the second, and after the eighth goes back to the third."""

    def __init__(self, net):
        self.table, self.seen = net.deep.embedding_table, []

    def on_train_step_end(self, run_context):
        facts = run_context.original_args()
        self.seen += [float(facts.net_outputs), float(ops.sum(self.table))]
        if facts.cur_step_num == 2:
            self.table.set_data(self.table * 0.5)
        if facts.cur_step_num == 3:
            self.kept = {name: ms.Parameter(value, name) for name, value in values_of(facts.train_network).items()}
        if facts.cur_step_num == 8:
            ms.load_param_into_net(facts.train_network, self.kept)


def data_set(batches):
    return ms.dataset.NumpySlicesDataset(tuple(map(np.stack, zip(*batches))), ["ids", "label"], shuffle=False)


def fitted(kind, batches=BATCHES, seed=0, **settings):
    net = Net(seed=seed)
    meddler, data = Meddler(net), data_set(batches)
    model = kind(net, nn.MSELoss(), lazy_adam(net), {"loss"}, **settings)
    meddler.seen.append(model.eval(data, dataset_sink_mode=False)["loss"])
    model.fit(2, data, data, callbacks=[meddler])
    meddler.seen += [model.eval(data, dataset_sink_mode=False)["loss"]]
    predicted = model.predict(ms.Tensor(batches[0][0])).asnumpy()
    return model, {**values_of(model.train_network), "seen": np.array(meddler.seen), "predicted": predicted}


@functools.cache
def in_mindspore():
    return fitted(ms.Model)[1]


def test_a_model_and_its_callbacks_see_what_they_do_in_mindspore():
    model, found = fitted(fgc.Model, **CACHED)
    assert_same(found, in_mindspore())
    traffic = model.servers.traffic
    assert traffic.hits + traffic.misses == 2 * 2 * sum(len(np.unique(ids)) for ids in IDS)
    assert 0 < traffic.hit_rate < 1
    assert min(traffic.bytes_sent, traffic.bytes_received) > ROWS * 5 * 4


OPTIMIZERS = {
    "ftrl": (True, ftrl),
    "adam": (True, lambda net: summing(nn.Adam(net.trainable_params(), nn.ExponentialDecayLR(0.05, 0.5, 2)))),
    "sgd": (False, lambda net: nn.SGD(net.trainable_params()[1:], 0.05, 0.8, weight_decay=0.1, nesterov=True)),
    "momentum": (False, lambda net: nn.Momentum(net.trainable_params(), [0.01 * i for i in range(1, 7)], 0.8)),
    "adamw": (False, lambda net: nn.AdamWeightDecay(net.trainable_params(), 0.05, 0.8, 0.9, 1e-3, 0.1)),
    "rmsprop": (False, lambda net: nn.RMSProp(net.trainable_params(), 0.01, 0.8, 0.5, 1e-3)),
    "adagrad": (False, lambda net: nn.Adagrad(net.trainable_params(), 0.3, 0.05)),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sink_mode_leaves_the_weights_and_the_state_of_mindspores_optimizer(name):
    sparse, optimizer = OPTIMIZERS[name]
    reference, net = step_of(Net(sparse), optimizer), Net(sparse)
    for batch in BATCHES:
        reference(*tensors(batch))
    model = fgc.Model(net, nn.MSELoss(), optimizer(net), **(CACHED if sparse else {"servers": 1, "on_server": "deep"}))
    model.train(2, BATCHES, dataset_sink_mode=True, sink_size=3)
    close = {"atol": 1e-4} if name == "rmsprop" else {}  # MindSpore's kernel is off by 1e-5 in each step.
    assert_same(values_of(model.train_network), values_of(reference), **close)


def test_jitted_cells_share_their_servers_and_scale_the_loss():
    def run(**settings):
        net = Net()
        scaler = nn.DynamicLossScaleUpdateCell(1024, 2, 2)
        cell = nn.TrainOneStepWithLossScaleCell(nn.WithLossCell(net, nn.MSELoss()), lazy_adam(net), scaler)
        step, forward, seen = fgc.jit(cell, **settings), fgc.jit(net, **settings), []
        for at, (ids, label) in enumerate(BATCHES):
            seen += map(float, step(ms.Tensor(ids), ms.Tensor(label * np.float32(np.inf if at == 3 else 1))))
        return step, forward, {**values_of(cell), "seen": np.array(seen), "result": forward(ms.Tensor(ids)).asnumpy()}

    ms.set_context(mode=ms.PYNATIVE_MODE)
    step, forward, found = run(**SERVED)
    assert step.servers is forward.servers
    assert list(found["seen"][1::3]) == [0, 0, 0, 1, 0, 0]
    assert_same(found, run()[2])


def test_a_table_that_the_servers_make_is_saved_and_never_made_in_python():
    with no_init_parameters():
        net = Net(init="normal")
        cell = step_of(net, lazy_adam)
    step, table = fgc.jit(cell, **CACHED), net.deep.embedding_table
    step(*tensors(BATCHES[0]))
    step.servers.save(cell, "first")
    reference = step_of(Net(), lazy_adam)
    assert ms.load_param_into_net(reference, ms.load_checkpoint("first.ckpt")) == ([], [])
    assert 0.007 < reference.network._backbone.deep.embedding_table.asnumpy()[-5:].std() < 0.014
    for refused in (
        table.asnumpy,
        lambda: ms.save_checkpoint(cell, "whole"),
        lambda: ms.load_param_into_net(net, ms.load_checkpoint("first.ckpt")),
        lambda: table.data,
        table.clone,
        cell.optimizer.moment1[2].asnumpy,
    ):
        with pytest.raises(fgc.Error, match=r"servers\.save"):
            refused()
    with no_init_parameters(), pytest.raises(fgc.Error, match="optimizer cannot change"):
        fgc.jit(step_of(net, ftrl), **CACHED)(*tensors(BATCHES[0]))
    for batch in map(tensors, BATCHES[1:]):
        assert_allclose(float(step(*batch)), float(reference(*batch)), **CLOSE)
    step.servers.save(cell, "last.ckpt")
    assert_same(loaded("last.ckpt"), values_of(reference))
    assert table.has_init


class OwnStep(nn.TrainOneStepCell):
    pass


class Doubling(nn.Cell):
    def construct(self, x):
        return x * 1

    def bprop(self, x, result, gradient):
        return (gradient * 2,)


def groups(net):
    return nn.Adam([{"params": net.trainable_params(), "lr": 0.1}])


@pytest.mark.parametrize(
    ("cell", "settings", "cause"),
    [
        (lambda: step_of(Net(), lambda net: nn.Lamb(net.trainable_params(), 0.1)), SERVED, "optimizer Lamb"),
        (lambda: step_of(Net(), groups), SERVED, "parameter groups"),
        (lambda: step_of(Net(), lambda net: nn.Adam(net.trainable_params(), use_amsgrad=True)), SERVED, "amsgrad"),
        (lambda: OwnStep(net := Net(), lazy_adam(net)), SERVED, "OwnStep"),
        (lambda: step_of(Net(), lambda net: nn.LazyAdam(net.trainable_params())), SERVED, 'target = "CPU"'),
        (lambda: step_of(Net(sparse=False), lazy_adam), SERVED, "only the rows that were looked up"),
        (lambda: step_of(Net(), lazy_adam), {**SERVED, "embedding_cache": 2}, "`embedding_cache` is too small"),
        (
            lambda: step_of(nn.SequentialCell(Net(), Doubling()), ftrl),
            {"servers": 1, "on_server": "*deep*"},
            "Doubling",
        ),
        (Net, {"servers": 1, "on_server": "shallow"}, "names no weight"),
        (Net, {"on_server": "deep"}, "`servers` must be"),
    ],
)
def test_what_servers_cannot_do_exactly_is_refused(cell, settings, cause):
    made = cell()
    before = values_of(made)
    with pytest.raises(fgc.Error, match=cause):
        fgc.jit(made, **settings)(*tensors(BATCHES[0]))
    assert_same(values_of(made), before)


def test_boost_is_refused():
    with pytest.raises(fgc.Error, match="boost_level O1"):
        fgc.Model(net := Net(), nn.MSELoss(), lazy_adam(net), boost_level="O1", **SERVED)


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [(lazy_adam, "lazy-adam"), (lambda net: ftrl(net, l1=0.01), "ftrl --initial-accumulator 0.2 --l1 0.01 --l2 0.01")],
    ids=["lazy-adam", "ftrl"],
)
def test_the_commands_lazy_optimizers_are_mindspores(optimizer, words):
    net, ids, labels = Net(), IDS.copy(), np.stack([label for _, label in BATCHES])
    ids[:, 2, 2] = -1
    for (
        weight
    ) in net.head.get_parameters():  # MindSpore's dense FTRL gives l1 the wrong sign, as docs/operators.md says.
        weight.requires_grad = optimizer is lazy_adam
    fgc.export(net, ms.Tensor(ids[0]), file_name="net")
    np.savez("data.npz", ids=np.concatenate(ids), label=np.concatenate(labels))
    words = (
        f"train net.mindir --data data.npz --loss mse --no-shuffle --lr 0.05 --weight-decay 0.01 --optimizer {words}"
    )
    reference = step_of(net, optimizer)
    for batch in zip(ids, labels):
        reference(*tensors(batch))
    for more in ("--save alone.ckpt", "--servers 2 --on-server wide --on-server deep --save served.ckpt"):
        subprocess.run([os.environ["FGC"], *words.split(), *more.split()], stdin=subprocess.DEVNULL, check=True)
        expected = values_of(net)
        del expected["unused"]  # An export leaves it out.
        assert_same(loaded(more.split()[-1]), expected)


def test_under_mpirun_the_last_rank_serves_and_the_others_share_each_batch(mpi_environment):
    words = [os.environ["FGC_MPIRUN"], "-n", "3", "--oversubscribe", sys.executable, __file__]
    subprocess.run(words, env=mpi_environment, stdin=subprocess.DEVNULL, timeout=150, check=True)
    assert sorted(path.name for path in Path().glob("*.npz")) == ["0.npz", "1.npz"]
    for rank in range(2):
        assert_same(dict(np.load(f"{rank}.npz")), in_mindspore())


def run_as_rank():
    ms.set_context(mode=ms.GRAPH_MODE)
    rank = fgc.get_rank()
    own = [tuple(np.split(column, 2)[rank % 2] for column in batch) for batch in BATCHES]
    # The workers start with different weights, and the first one's win.
    found = fitted(fgc.Model, own, seed=rank, **{**CACHED, "servers": 1})[1]
    assert fgc.get_group_size() == 2
    np.savez(f"{rank}.npz", **found)


if __name__ == "__main__":
    run_as_rank()
