"""Live cells under a parallel context, against their stand-alone run. This file is also the script of a job."""

import contextlib
import json
import logging
import os
import subprocess
import sys

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops, train
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(0, 1, (18, 6)).astype("f4"), RNG.integers(0, 3, 18).astype("i4")
BATCHES = [(X[i : i + 8], LABELS[i : i + 8]) for i in range(0, 18, 8)]  # The last has two rows.
SEMI = {"parallel_mode": "semi_auto_parallel"}


class Net(nn.Cell):
    """The first product is split by columns, and the second along its sum."""

    def __init__(self, slices=1, rows=1, seed=0):
        super().__init__()
        rng = np.random.default_rng(seed)
        self.widen = ops.MatMul().shard(((rows, 1), (1, slices)))
        self.narrow = ops.MatMul().shard(((rows, slices), (slices, 1)))
        self.up = ms.Parameter(ms.Tensor(rng.normal(0, 0.4, (6, 8)), ms.float32), "up")
        self.down = ms.Parameter(ms.Tensor(rng.normal(0, 0.4, (8, 3)), ms.float32), "down")
        self.norm = nn.BatchNorm1d(8)

    def construct(self, x):
        return self.narrow(ops.tanh(self.norm(self.widen(x, self.up))), self.down)


class Meddler(train.Callback):
    """Reads the weights after each step, and halves one after the second."""

    def __init__(self, net):
        self.net, self.seen = net, []

    def on_train_step_end(self, run_context):
        facts = run_context.original_args()
        self.seen += [float(facts.net_outputs), float(self.net.up.asnumpy().sum())]
        if facts.cur_step_num == 2:
            self.net.down.set_data(self.net.down * 0.5)

    def on_train_epoch_end(self, run_context):
        self.seen.append(run_context.original_args().eval_results["loss"])


@contextlib.contextmanager
def parallel(**settings):
    ms.set_auto_parallel_context(**settings)
    try:
        yield
    finally:
        ms.reset_auto_parallel_context()


def story(make_model, net, batches=BATCHES, folder="saved"):
    """All the numbers that two epochs show, with those of their checkpoint."""

    def dataset(batches):
        return ms.dataset.GeneratorDataset(batches, ["x", "label"], shuffle=False)

    model = make_model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9), {"loss"})
    meddler, saver = Meddler(net), train.ModelCheckpoint(directory=folder)
    model.fit(2, dataset(batches), dataset(batches[:1]), callbacks=[meddler, saver])
    saved = ms.load_checkpoint(saver.latest_ckpt_file_name)
    return np.concatenate([meddler.seen, *(saved[name].asnumpy().ravel() for name in ("up", "down", "moments.up"))])


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        return story(ms.Model, Net(), folder=str(tmp_path_factory.mktemp("alone")))
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.mark.parametrize(
    ("settings", "slices"),
    [
        ({**SEMI, "full_batch": True}, "`down` in [2, 1]"),
        ({"parallel_mode": "auto_parallel"}, "`up` in [1, 2]"),
        ({"parallel_mode": "data_parallel", "gradients_mean": True}, "none"),
    ],
)
def test_threads_train_and_evaluate_as_one_device_does(alone, caplog, settings, slices):
    with parallel(device_num=8, **settings), caplog.at_level(logging.INFO, "fgc"):
        found = story(fgc.Model, Net(2, rows=4))
        assert all(ms.get_auto_parallel_context(name) == value for name, value in settings.items())
    assert_allclose(found, alone, rtol=1e-3, atol=1e-4)
    plans = [line for line in caplog.messages if line.startswith("sharded over 8 devices")]
    assert [slices in plan for plan in plans] == [True, True]


def test_a_jitted_cell_follows_the_context_and_its_weights(caplog, capsys):
    class Table(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(6, 4, dtype=ms.float16)  # The context leaves its elements for later.
            self.dense.matmul.shard(((1, 1), (2, 1)))

        def construct(self, x, scale):
            print(scale)
            return {"y": self.dense(x.half()).float() * scale}

    def expected():
        return (X @ net.dense.weight.asnumpy().T + net.dense.bias.asnumpy()) * 3

    with parallel(device_num=2, **SEMI), caplog.at_level(logging.INFO, "fgc"):
        net = Table()
        jitted, arguments = fgc.jit(net), (ms.Tensor(X), ms.Tensor(3.0))
        assert_allclose(jitted(*arguments)["y"].asnumpy(), expected(), atol=0.02)
        net.dense.weight.asnumpy()[3] = 1
        assert_allclose(jitted(*arguments)["y"].asnumpy(), expected(), atol=0.02)
    assert_allclose(jitted(*arguments)["y"].asnumpy(), expected(), atol=0.02)
    assert caplog.messages == ["sharded over 2 devices; slices of weights: `dense.weight` in [2, 1]"]
    assert capsys.readouterr().out == "3.0\n" * 3
    assert fgc.explain(jitted).programs == 2


def test_a_call_that_fails_changes_no_weight():
    class Counter(nn.Cell):
        def __init__(self):
            super().__init__()
            self.total = ms.Parameter(ms.Tensor(np.zeros(2, "f4")), "total")

        def construct(self, x, ids):
            ops.assign_add(self.total, x)
            return ops.gather(self.total, ids, 0)

    jitted, x = fgc.jit(Counter()), ms.Tensor([1.0, 2.0])
    with parallel(device_num=2, **SEMI):
        assert jitted(x, ms.Tensor([1, 0])).tolist() == [2, 1]
        with pytest.raises(fgc.Error, match="index"):
            jitted(x, ms.Tensor([1, 7]))
        assert jitted(x, ms.Tensor([1, 0])).tolist() == [4, 2]


def test_ranks_that_were_killed_start_again():
    net, x = Net(2), ms.Tensor(X)
    jitted = fgc.jit(net)
    with parallel(device_num=2, **SEMI):
        before, process = jitted(x), fgc.ranks.ranks()._process
        process.kill()
        with pytest.raises(fgc.Error, match="has ended, with status -9"):
            jitted(x)
        assert_allclose(jitted(x).asnumpy(), before.asnumpy())


def test_an_invalid_strategy_gets_the_commands_diagnostic():
    net, x = Net(rows=4), ms.Tensor(X)
    fgc.export(net, x, file_name="net", file_format="MINDIR")
    words = [os.environ["FGC"], "shard", "net.mindir", "--devices=4", "--format=json"]
    expected = json.loads(subprocess.run(words, capture_output=True).stdout)["diagnostics"]
    with parallel(device_num=4, **SEMI), pytest.raises(fgc.Error) as caught:
        fgc.jit(net)(x)
    found, expected = (
        [(d["code"], d["message"], d["help"]) for d in each] for each in (caught.value.diagnostics, expected)
    )
    assert found == expected
    assert len(found) == 2


def test_evaluation_must_slice_a_weight_as_training_does():
    net, other = Net(2), Net(1, rows=2)
    other.up, loss = net.up, nn.CrossEntropyLoss()
    with parallel(device_num=2, **SEMI):
        evaluation = nn.WithEvalCell(other, loss)
        model = fgc.Model(net, loss, nn.SGD(net.trainable_params()), {"loss"}, evaluation, [0, 1, 2])
        model.train(1, BATCHES[:1])
        with pytest.raises(fgc.Error, match=r"`up` in the slices \(1, 1\), but an earlier phase keeps it in \(1, 2\)"):
            model.eval(BATCHES[:1])


@pytest.mark.parametrize(
    "settings",
    [
        {"pipeline_stages": 2},
        {"gradients_mean": True},
        {"loss_repeated_mean": False},
        {"dataset_strategy": ((1, 2),)},
        {"full_batch": True, "parallel_mode": "data_parallel"},
    ],
)
def test_a_setting_that_would_change_the_results_is_refused(settings):
    with parallel(device_num=2, **SEMI | settings), pytest.raises(fgc.Error, match=f"`{next(iter(settings))}="):
        fgc.jit(Net())(ms.Tensor(X))


def test_what_would_run_on_one_device_is_refused():
    def overwrite(x):
        return ops.assign_add(x, x)

    net, x = Net(), ms.Tensor(X)
    with parallel(device_num=2, **SEMI):
        with pytest.raises(fgc.Error, match="captured"):
            fgc.jit(net, capture=True)(x)
        with pytest.raises(fgc.Error, match="differentiate"):
            ms.grad(fgc.jit(Net()))(x)
        with pytest.raises(fgc.Error, match="precision"):
            fgc.jit(net, precision="int8")(x)
        with pytest.raises(fgc.Error, match="write to its argument"):
            fgc.jit(overwrite)(x)


def test_processes_train_on_their_own_rows(alone, mpi_environment):
    words = [os.environ["FGC_MPIRUN"], "-n", "2", "--oversubscribe", sys.executable, __file__]
    subprocess.run(words, env=mpi_environment, stdin=subprocess.DEVNULL, timeout=150, check=True)
    for rank in range(2):
        assert_allclose(np.load(f"{rank}.npy"), alone, rtol=1e-3, atol=1e-4)


def run_as_rank():
    @fgc.jit
    def double(x):
        return x * 2

    rank = fgc.get_rank()
    own = [tuple(np.split(column, fgc.get_group_size())[rank] for column in batch) for batch in BATCHES]
    with parallel(**SEMI):
        # The ranks start with different weights, and the first one's win.
        np.save(f"{rank}.npy", story(fgc.Model, Net(2, seed=rank), own, folder=f"saved{rank}"))
    with parallel(device_num=4, **SEMI), pytest.raises(fgc.Error, match="mpirun started 2 ranks"):
        double(ms.Tensor(X))
    with parallel(device_num=2, full_batch=True, **SEMI):
        with pytest.raises(fgc.Error, match="rank 1 has other arguments"):
            double(ms.Tensor(X + rank))
        with pytest.raises(fgc.Error, match="rank 1 calls another program"):
            double(ms.Tensor(X[rank:]))
        assert_allclose(double(ms.Tensor(X)).asnumpy(), X * 2)
        if rank == 0:
            with pytest.raises(fgc.Error, match="rank 1 has ended"):
                double(ms.Tensor(X))


if __name__ == "__main__":
    run_as_rank()
