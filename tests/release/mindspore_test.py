"""Whole steps, `fgc.Model`, `fgc.check` and the plug-in, against real MindSpore."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops, train
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(0, 1, (26, 6)).astype("f4"), RNG.integers(0, 3, 26).astype("i4")
BATCHES = [(X[i : i + 8], LABELS[i : i + 8]) for i in range(0, 26, 8)]


class Branchy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.left, self.right = nn.Dense(6, 8), nn.Dense(8, 3), nn.Dense(8, 3)
        for seed, weight in enumerate(self.get_parameters()):
            weight.set_data(ms.Tensor(np.random.default_rng(seed).normal(0, 0.4, weight.shape), ms.float32))

    def construct(self, x):
        hidden = ops.tanh(self.first(x))
        if x.mean() > 0:
            return self.left(hidden)
        return self.right(hidden)


class Broken(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc = nn.Dense(5, 2)

    def construct(self, x):
        return self.fc(x)


class Losses(train.Callback):
    def __init__(self):
        self.seen = []

    def on_train_step_end(self, run_context):
        self.seen.append(float(run_context.original_args().net_outputs))


@pytest.fixture(autouse=True)
def in_pynative_mode():
    ms.set_context(mode=ms.PYNATIVE_MODE)


def dataset():
    return ms.dataset.NumpySlicesDataset((X, LABELS), ["x", "label"], shuffle=False).batch(8)


def assert_same_weights(ours, theirs, tolerance=1e-5):
    for mine, other in zip(ours.get_parameters(), theirs.get_parameters()):
        assert_allclose(mine.asnumpy(), other.asnumpy(), atol=tolerance, err_msg=mine.name)


def test_a_jitted_step_follows_graph_mode_for_100_steps():
    nets = Branchy(), Branchy()
    ours, theirs = (
        nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.Adam(net.trainable_params(), 0.01)
        ).set_train()
        for net in nets
    )
    step, batches = fgc.jit(ours), [tuple(map(ms.Tensor, batch)) for batch in BATCHES] * 25
    assert len({bool(x.mean() > 0) for x, _ in batches[:4]}) == 2
    losses = [step(*batch) for batch in batches]
    assert (ms.get_context("mode"), os.listdir(), type(losses[0])) == (ms.PYNATIVE_MODE, [], ms.Tensor)
    ms.set_context(mode=ms.GRAPH_MODE)
    assert_allclose([float(loss) for loss in losses], [float(theirs(*batch)) for batch in batches], rtol=1e-3)
    assert_same_weights(*nets, tolerance=1e-3)


@pytest.mark.parametrize("attempt", [fgc.check, lambda cell, x: fgc.jit(cell)(x)])
def test_a_failure_is_explained_in_the_users_lines(attempt, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    shutil.copy(__file__, scratch)  # Someone else's file of the same name.
    attempt(Broken(), ops.zeros((2, 5)))
    with pytest.raises(fgc.Error, match="`fc`") as caught:
        attempt(Broken(), ops.zeros((2, 6)))
    error = caught.value.diagnostics[0]
    assert (error["kind"], error["file"]) == ("shape", __file__)
    assert Path(__file__).read_text().splitlines()[error["line"] - 1].strip() == "return self.fc(x)"
    assert os.path.dirname(fgc.__file__) not in str(caught.value)
    assert (ms.get_context("mode"), os.listdir()) == (ms.PYNATIVE_MODE, [])


@pytest.mark.parametrize("ci", ["", "true"])
def test_the_plug_in_explains_only_mindspores_failures(ci, monkeypatch):
    monkeypatch.setenv("CI", ci)
    Path("net_test.py").write_text("""import mindspore as ms
class Net(ms.nn.Cell):
    def construct(self, x):
        return x + x.T
def test_graph():
    ms.set_context(mode=ms.GRAPH_MODE)
    Net()(ms.ops.zeros((2, 3)))
def test_other():
    assert 1 == 2
""")
    printed = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    assert printed.count("to see MindSpore's own") == 1
    assert all(text in printed for text in ["error[E0201]", "net_test.py:4", "assert 1 == 2", "2 failed"])
    assert "FAILED net_test.py::test_graph - error[E0201]" in printed


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: nn.Adam(weights, [0.03, 0.02, 0.01] * 4, beta1=0.8, weight_decay=0.1),
        lambda weights: nn.Momentum(weights, nn.CosineDecayLR(0.01, 0.1, 8), 0.9),
        lambda weights: nn.AdaMax([{"params": weights[:2], "weight_decay": 0.1}, {"params": weights[2:], "lr": 0.05}]),
    ],
)
def test_model_trains_as_mindspore_does(make):
    ms.set_context(mode=ms.GRAPH_MODE)
    nets, losses, metrics = (Branchy(), Branchy()), (Losses(), Losses()), []
    for kind, net, seen in zip((fgc.Model, ms.Model), nets, losses):
        net.first.bias.requires_grad = False
        model = kind(net, nn.CrossEntropyLoss(), make(net.trainable_params()), {"accuracy", "loss"})
        model.train(2, dataset(), seen)
        model.train(3, dataset(), seen, initial_epoch=2)
        metrics.append(model.eval(dataset()))
    assert_allclose(losses[0].seen, losses[1].seen, rtol=1e-4)
    assert_same_weights(*nets)
    assert metrics[0] == pytest.approx(metrics[1], rel=1e-4)


def test_mindspores_own_callbacks_work(capsys):
    net, history = Branchy(), train.History()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    model = fgc.Model(
        net,
        nn.CrossEntropyLoss(),
        optimizer,
        {"accuracy"},
        amp_level="O2",
        loss_scale_manager=ms.amp.FixedLossScaleManager(),
    )
    halt = train.LearningRateScheduler(lambda rate, step: rate if step < 4 else 0.0)
    saving = train.ModelCheckpoint("net", "run", train.CheckpointConfig(save_checkpoint_steps=4))
    model.fit(
        9,
        BATCHES,
        BATCHES,
        callbacks=[
            train.LossMonitor(),
            train.TimeMonitor(),
            history,
            halt,
            saving,
            train.EarlyStopping("accuracy", patience=2),
        ],
    )
    assert "epoch: 3 step: 4, loss is" in capsys.readouterr().out
    assert len(history.history["accuracy"]) == 3
    saved = ms.load_checkpoint("run/net-1_4.ckpt")
    assert saved["moments.first.weight"].asnumpy().any()
    assert (saved["first.weight"].asnumpy() == net.first.weight.asnumpy()).all()
    assert (net.first.weight.asnumpy() != Branchy().first.weight.asnumpy()).any()


def test_sink_mode_goes_on_where_it_stopped():
    nets, seen = (Branchy(), Branchy()), Losses()
    models = [fgc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params())) for net in nets]
    models[0].train(4, dataset(), seen, dataset_sink_mode=True, sink_size=3)
    models[1].train(3, [(x.astype("f8"), label) for x, label in BATCHES])
    assert len(seen.seen) == 4
    assert_same_weights(*nets, tolerance=0)


def test_a_callback_reads_and_changes_what_it_holds():
    runs = []
    for kind in (fgc.Model, ms.Model):
        net, seen = Branchy(), []
        optimizer = nn.SGD(net.trainable_params(), 0.5)
        model = kind(net, nn.CrossEntropyLoss(), optimizer, {"loss"})

        def meddle(context, model=model, net=net, optimizer=optimizer, seen=seen):
            seen.append(model.eval(dataset().take(3))["loss"])
            ops.assign(optimizer.learning_rate, optimizer.learning_rate * 0.5)
            ops.assign(net.first.bias, ops.zeros(8))
            net.first.weight.requires_grad = not net.first.weight.requires_grad

        model.train(3, dataset().take(3), train.LambdaCallback(on_train_epoch_end=meddle))
        runs.append([*seen, *model.predict(ms.Tensor(X)).asnumpy().ravel()])
    assert_allclose(*runs, rtol=1e-4, atol=1e-5)


def test_a_dynamic_loss_scale_skips_the_steps_that_overflow():
    net, steps = Branchy(), []
    model = fgc.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.1), amp_level="O2")
    model.build(BATCHES[:1])

    def look(context):
        _, overflow, scale = context.original_args().net_outputs
        steps.append((bool(overflow), float(scale), net.first.bias.tolist()))

    model.train(12, BATCHES[:1], train.LambdaCallback(on_train_step_end=look))
    skipped = [overflow for overflow, _, _ in steps].index(False)
    assert skipped > 0
    assert steps[skipped - 1][1:] == (2 ** (24 - skipped), Branchy().first.bias.tolist())
    assert np.isfinite(steps[-1][2]).all()
    assert steps[-1][2] != steps[0][2]


def test_summaries_reach_the_collector():
    summary = ops.ScalarSummary()

    class Summarised(Branchy):
        def construct(self, x):
            summary("mean input", x.mean())
            return self.left(self.first(x))

    net = Summarised()
    collector = train.SummaryCollector("summaries", collect_freq=1)
    fgc.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params())).train(1, dataset().take(2), collector)
    assert sum(path.read_bytes().count(b"mean input") for path in Path("summaries").glob("*_MS")) == 2


def test_a_spent_generator_is_named():
    net = Branchy()
    with pytest.raises(fgc.Error, match="second pass"):
        fgc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params())).train(2, iter(BATCHES[:1]))
