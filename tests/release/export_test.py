"""`fgc.export`, and `fgc train` on what it writes, against MindSpore's training of the same network."""

import os
import subprocess
from pathlib import Path

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(0, 1, (10, 4)).astype("f4"), RNG.integers(0, 4, 10).astype("i4")


class Net(nn.Cell):
    def __init__(self, *middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Dense(4, 4), nn.SequentialCell(list(middle)), nn.Dense(4, 4)
        for seed, weight in enumerate(self.trainable_params()):
            weight.set_data(ms.Tensor(np.random.default_rng(seed).normal(0, 0.5, weight.shape), ms.float32))

    def construct(self, x):
        return self.last(self.middle(self.first(x)))


def run(*words, status=0):
    done = subprocess.run([os.environ["FGC"], *words], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr


def train(*flags, model="net.mindir", status=0):
    np.savez("data.npz", x=X, label=LABELS)
    words = ["--data=data.npz", "--loss=cross-entropy", "--optimizer=sgd", "--epochs=3", "--save=saved.npz"]
    return run("train", model, *words, "--engine=interpreter", *flags, status=status)


def assert_trained_alike(net, **settings):
    optimizer = nn.SGD(net.trainable_params(), 0.1, **settings)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer).set_train()
    for _ in range(3):
        step(ms.Tensor(X), ms.Tensor(LABELS))
    for name, array in np.load("saved.npz").items():
        assert_allclose(array, net.parameters_dict()[name].asnumpy(), atol=2e-5, err_msg=name)


class Stops(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stop, self.teacher = ops.StopGradient(), nn.Dense(4, 4)

    def construct(self, x):
        a, (b, two) = ops.stop_gradient((self.teacher(x), (ops.tanh(x), 2)))
        x = x + a * b / two
        iterations = ops.zeros((), ms.int32)
        while iterations < (x.abs().max() > 0) + 1:
            x = x * self.stop(ops.sigmoid(x)) if iterations > 0 else x + ops.StopGradient()(x * x) / 8
            iterations = iterations + 1
        return x


def test_what_is_frozen_or_stopped_stays_so():
    net = Net(Stops(), nn.BatchNorm1d(4, affine=False))
    net.first.bias.requires_grad = False
    ms.export(net, ms.Tensor(X), file_name="plain", file_format="MINDIR")
    fgc.export(net, ms.Tensor(X), file_name=Path("net"))
    assert_allclose(*(nn.GraphCell(ms.load(f"{name}.mindir"))(ms.Tensor(X)).asnumpy() for name in ("net", "plain")))
    assert "fgc.export records both" in train("--batch-norm=batch", model="plain.mindir")

    fgc.export(net.set_train(), ms.Tensor(shape=[None, 4], dtype=ms.float32), file_name="net")
    run("show", "net.mindir", "--ir", "-o", "net.fg")
    assert "fgc.export" not in train("--weight-decay=0.1", model="net.fg")
    assert_trained_alike(net, weight_decay=0.1)


def test_an_export_made_without_set_train():
    net = Net(nn.BatchNorm1d(4, momentum=0.5), nn.BatchNorm1d(4, use_batch_statistics=False))
    fgc.export(net, ops.zeros((16, 4)), file_name="net")
    assert "set_train" in train(status=2)
    train("--batch-norm=batch")
    assert_trained_alike(net)

    net.middle[0].set_train(False)
    ms.export(net, ms.Tensor(X), file_name="net", file_format="MINDIR")
    train()
    fgc.export(Net(nn.BatchNorm1d(4, use_batch_statistics=False), nn.Dropout(p=0.5)), ms.Tensor(X), file_name="net")
    assert "trains without its Dropout" in train()


def test_a_custom_bprop_is_refused_by_name():
    class Reversal(nn.Cell):
        def construct(self, x):
            return x

        def bprop(self, x, out, dout):
            return (-dout,)

    fgc.export(Net(Reversal()), ms.Tensor(X), file_name="net")
    assert "`Reversal`" in train(status=1)


def test_a_split_and_encrypted_model(monkeypatch):
    monkeypatch.setattr("mindspore.train.serialization.TOTAL_SAVE", 0)
    net = Net()
    net.first.weight.requires_grad = False
    fgc.export(net, ms.Tensor(X), file_name="net", enc_key=Path("key").write_bytes(b"k" * 16) * b"k")
    train("--key-file=key", model="net_graph.mindir")
    assert_trained_alike(net)


def test_a_failure_leaves_everything_as_it_was():
    def everything():
        classes = [dict(vars(kind)) for kind in (nn.Cell, ops.StopGradient, ops.InsertGradientOf)]
        cells = [(cell.get_scope(), id(getattr(cell, "bn_infer", None))) for _, cell in net.cells_and_names()]
        return [list(names) for names in classes], cells, ms.get_context("mode"), ms.get_context("jit_syntax_level")

    net = Net(nn.BatchNorm1d(4))
    before = everything()
    with pytest.raises(fgc.Error):
        fgc.export(net, ops.zeros((2, 5)), file_name="net")
    assert everything() == before
