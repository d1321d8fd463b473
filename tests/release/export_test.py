"""`fgc.export`, and `fgc train` on what it writes, against MindSpore's training of the same network."""

import os
import subprocess
import sys
from pathlib import Path

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.common import initializer as init
from mindspore.nn.utils import no_init_parameters
from mindspore.train.mind_ir_pb2 import ModelProto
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


IDS = ms.Tensor(shape=(None, 3), dtype=ms.int32)
TABLES = ["tables.0.embedding_table", "tables.1.embedding_table"]


class Tables(nn.Cell):
    def __init__(self, rows=5000, initializer="normal"):
        super().__init__()
        with no_init_parameters():
            tables = [nn.EmbeddingLookup(rows, 8, initializer), nn.Embedding(rows, 8, embedding_table="ones")]
            self.tables, self.unused, self.last = nn.CellList(tables), nn.Embedding(rows, 8), nn.Dense(8, 2)

    def construct(self, ids):
        return self.last(self.tables[0](ids) * self.tables[1](ids))


def read_export(path="net.mindir"):
    """The weights' messages and the recorded initializers, by name."""
    model = ModelProto.FromString(Path(path).read_bytes())
    lines = [line.split(" ", 3) for line in model.user_info["fgc.initializers"].splitlines()]
    weights = {tensor.name.partition(":")[2]: tensor for tensor in model.graph.parameter}
    return weights, {name: (kind, float(a), float(b)) for kind, a, b, name in lines}


@pytest.mark.parametrize(
    ("choose", "chosen"),
    [
        (lambda net: [net.tables[1].embedding_table], TABLES[1:]),
        (lambda net: net.tables[1].embedding_table, TABLES[1:]),
        (lambda net: TABLES[:1], TABLES[:1]),
        (lambda net: "tables", TABLES),
        (lambda net: ["*_table", "tables.0"], TABLES),
    ],
)
def test_weights_for_a_server_have_shapes_but_no_values(choose, chosen):
    net = Tables()
    fgc.export(net, IDS, file_name="net", on_server=choose(net))
    weights, recipes = read_export()
    assert sorted(recipes) == chosen
    assert sorted(weights) == ["last.bias", "last.weight", *TABLES]
    for name, tensor in weights.items():
        weight = net.parameters_dict()[name]
        assert (tuple(tensor.dims), tensor.data_type) == (weight.shape, tensor.FLOAT)
        assert weight.has_init == (name in chosen)
        assert tensor.raw_data == (b"" if name in chosen else weight.asnumpy().tobytes())
    assert Path("net.mindir").stat().st_size < 20_000 + (2 - len(chosen)) * 5000 * 8 * 4


def test_the_network_can_still_make_the_weights_that_were_left_out():
    net = Tables()
    fgc.export(net, IDS, file_name="net", on_server=["tables"])
    fgc.export(net, IDS, file_name="whole")
    weights, recipes = read_export("whole.mindir")
    assert not recipes
    assert weights[TABLES[1]].raw_data == np.ones((5000, 8), "f4").tobytes()


def test_a_function_over_a_network_leaves_weights_out_too():
    def shifted(ids):
        return net(ids) + 1

    net = Tables()
    fgc.export(shifted, IDS, file_name="net", on_server=TABLES[:1])
    weights, _ = read_export()
    assert [weights[name].raw_data for name in TABLES] == [b"", np.ones((5000, 8), "f4").tobytes()]


def test_a_split_model_leaves_weights_out_too(monkeypatch):
    monkeypatch.setattr("mindspore.train.serialization.TOTAL_SAVE", 0)
    fgc.export(Tables(), IDS, file_name="net", on_server=["tables"])
    weights, recipes = read_export("net_graph.mindir")
    assert [weights[name].external_data.length for name in ("last.bias", *recipes)] == [8, 0, 0]
    assert Path("net_variables/data_0").stat().st_size < 1000


def test_tables_of_gigabytes_are_exported_in_little_memory():
    script = """
import re, fgc, export_test
fgc.export(export_test.Tables(100_000_000), export_test.IDS, file_name="net", on_server=["tables"])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    peak = int(subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120).split()[-1]) * 1024
    assert peak < 100_000_000 * 8 * 4 / 2  # Half of one table.
    assert [list(read_export()[0][name].dims) for name in TABLES] == [[100_000_000, 8]] * 2
    assert Path("net.mindir").stat().st_size < 20_000


@pytest.mark.parametrize(
    ("initializer", "kind"),
    [
        (init.Normal(0.5, 3), "normal"),
        (init.TruncatedNormal(0.1, 1, 0.8, 1.2), "truncated-normal"),
        (init.TruncatedNormal(), "normal"),  # Its bounds are 200 sigmas away.
        (init.Uniform(0.3), "uniform"),
        (init.Zero(), "constant"),
        (init.One(), "constant"),
        (init.Constant(-2.5e-7), "constant"),
        (init.XavierNormal(3), "normal"),
        (init.XavierUniform(), "uniform"),
        (init.HeNormal(0.5), "normal"),
        (init.HeNormal(mode="fan_out", nonlinearity="tanh"), "normal"),
        (init.HeUniform(nonlinearity="relu"), "uniform"),
        (init.HeUniform(nonlinearity="sigmoid"), "uniform"),
    ],
)
def test_the_recorded_initializer_draws_what_mindspore_does(initializer, kind):
    net = Tables(initializer=initializer)
    fgc.export(net, IDS, file_name="net", on_server=TABLES[:1])
    recorded, a, b = read_export()[1][TABLES[0]]
    assert recorded == kind
    random = np.random.default_rng(0)
    normal = random.normal(size=1_000_000)
    ours = {
        "normal": a + b * normal,
        "truncated-normal": a + b * normal[abs(normal) < 2],
        "uniform": a + (b - a) * random.random(1_000_000),
        "constant": np.array([a + b]),
    }[kind]
    theirs = net.tables[0].embedding_table.init_data().asnumpy()
    levels = [0.02, 0.2, 0.5, 0.8, 0.98]
    assert_allclose(np.quantile(ours, levels), np.quantile(theirs, levels), rtol=1e-6, atol=0.08 * ours.std())


class OwnNormal(init.Normal):
    pass


@pytest.mark.parametrize(
    ("initializer", "options", "message"),
    [
        ("normal", {"on_server": ["tables", "table"]}, "`table` in `on_server` names no weight"),
        ("normal", {"on_server": ["unused"]}, "`unused` in `on_server` names no weight"),
        ("normal", {"on_server": [0]}, "takes parameters and names"),
        ("normal", {"on_server": ["tables"], "capture": True}, "a captured export runs the network"),
        (init.Orthogonal(), {"on_server": ["tables"]}, "`tables.0.embedding_table`, whose initializer is Orthogonal"),
        (OwnNormal(), {"on_server": ["tables"]}, "whose initializer is OwnNormal"),
        (init.TruncatedNormal(0.5), {"on_server": ["tables"]}, "is cut at -2.0 and 2.0"),
    ],
)
def test_what_a_server_cannot_make_is_refused(initializer, options, message):
    net = Tables(initializer=initializer)
    with pytest.raises(fgc.Error, match=message):
        fgc.export(net, IDS, file_name="net", **options)
    assert not Path("net.mindir").exists()
    assert all(weight.has_init for weight in net.get_parameters())


@pytest.mark.parametrize(
    "give_values",
    [
        lambda net: net.init_parameters_data(),
        lambda net: ms.load_param_into_net(net, {TABLES[0]: ms.Parameter(np.ones((5000, 8), "f4"))}),
    ],
)
def test_values_are_not_lost_to_a_server(give_values):
    net = Tables()
    give_values(net)
    with pytest.raises(fgc.Error, match=r"(?s)`tables.0.embedding_table` already has values.*without `on_server`"):
        fgc.export(net, IDS, file_name="net", on_server=["tables.0"])
