"""`fgc train --boost`, against MindSpore's recorded numbers and against NumPy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import TESTDATA, assert_close
from support.learning import (
    CLASSES,
    B,
    W,
    X,
    column,
    command,
    cross_entropy,
    linear,
    outcome,
    records,
    report,
    saved,
    weight,
)

SHAPES = [(16, 16), (16,), (16, 16), (16,), (3, 16), (3,)]
NAMES = [f"fc{layer}.{part}" for layer in (1, 2, 3) for part in ("weight", "bias")]
FIRST = {
    name: (0.3 * np.cos(k + 0.7 * np.arange(np.prod(shape)) ** 2.0)).reshape(shape).astype("f4")
    for k, (name, shape) in enumerate(zip(NAMES, SHAPES, strict=True))
}
NETWORK = """func @main(%x: f32[8, 16]) {
  %1 = Dense(%x, $fc1.weight, $fc1.bias)
  %2 = Tanh(%1)
  %3 = Dense(%2, $fc2.weight, $fc2.bias)
  %4 = Tanh(%3)
  %5 = MatMul(%4, $fc3.weight, false, true)
  %6 = BiasAdd(%5, $fc3.bias)
  return %6
}"""


def only(feature, **sections):
    return {"boost": {"mode": "manual", "less_bn": False, "grad_freeze": False, feature: True}, **sections}


def boost(fgc, config, level="O1"):
    return ["--boost", level, "--boost-config", fgc.write("boost.json", json.dumps(config))]


def reference(fgc, rows=32):
    model = "".join(weight(*entry) for entry in FIRST.items()) + NETWORK
    x, label = np.sin(np.arange(512)).reshape(32, 16).astype("f4"), np.arange(32) % 3
    return [*command(fgc, model, x[:rows], label[:rows], optimizer="momentum"), "--lr", 0.1, "--momentum", 0.9]


# What MindSpore 2.0.0 and 2.10 give: the four losses, and the L1 norm of the first weight.
@pytest.mark.parametrize(
    ("config", "losses", "norm"),
    [
        ({"boost": {"mode": "disable_all"}}, [1.073252, 1.193207, 1.228497, 1.085843], 50.935024),
        (only("less_bn", less_bn={"gc_flag": False}), [1.072715, 1.130365, 1.202232, 1.101882], 50.991318),
        (
            only("grad_accumulation", grad_accumulation={"grad_accumulation_step": 2}),
            [1.073252, 1.197284, 1.243126, 1.090079],
            50.939804,
        ),
        (
            only("grad_freeze", grad_freeze={"param_groups": 2, "freeze_type": 0, "freeze_p": 0.5}),
            [1.073252, 1.193207, 1.239239, 1.078106],
            50.942211,
        ),
        ({"less_bn": {"gc_flag": False}}, [1.072715, 1.130365, 1.202547, 1.100376], 50.984432),
    ],
    ids=["nothing", "head", "accumulation", "freezing", "O1"],
)
def test_mindspores_numbers(config, losses, norm, fgc):
    fgc(*reference(fgc), "--no-shuffle", *boost(fgc, config))
    assert_allclose(column(fgc, "loss"), losses, atol=3e-6)
    assert np.abs(saved(fgc)["fc1.weight"]).sum() == pytest.approx(norm, abs=2e-5)


def test_a_centralised_gradient_loses_each_rows_mean_after_weight_decay(fgc):
    words = [*reference(fgc, 8), "--weight-decay", 0.1]
    fgc(*words)
    plain = {name: saved(fgc)[name] - first for name, first in FIRST.items()}
    assert "centralises the gradients of `fc1.weight`, `fc2.weight`, `fc3.weight`" in fgc(
        *words, *boost(fgc, only("less_bn", less_bn={"fn_flag": False}))
    )
    for name, change in plain.items():
        wanted = change - change.mean(1, keepdims=True) if change.ndim == 2 else change
        assert_allclose(saved(fgc)[name] - FIRST[name], wanted, atol=1e-7)


def test_a_boosted_run_says_what_changes_and_resumes(fgc):
    words = [*reference(fgc), "--boost", "O2", "--resume", "--checkpoint-dir"]
    printed = fgc(*words, "unbroken", "--epochs", 3)
    for said in ("drops no batch norm", "makes `fc3` give", "centralises", "9 other optimizers", "Adasum changes nothing"):
        assert said in printed
    unbroken = outcome(fgc)
    fgc(*words, "run")
    fgc(*words, "run", "--epochs", 3)
    assert_close(outcome(fgc), unbroken, 0)


def test_the_original_export_runs_what_boost_trained(fgc):
    model = TESTDATA / "boost/residual.mindir"
    random = np.random.default_rng(0)
    np.savez(fgc.folder / "data.npz", x=random.normal(size=(16, 16, 4, 4)).astype("f4"), label=np.arange(16) % 3)
    scoring = [model, "--data", "data.npz", "--loss", "cross-entropy"]
    words = ["train", *scoring, "--optimizer", "adam", "--lr", 0.01, "--epochs", 3, "--validation-data", "data.npz"]
    printed = fgc(*words, "--boost", "O1", "--save", "saved.npz", "--log", "log.jsonl")
    assert "drops the batch norms `block.bn1`, `block.bn2`," in printed
    assert "makes `head.1` give" in printed
    assert "gradients of `block.conv1.weight`, `head.0.weight`:" in printed
    weights = saved(fgc)
    assert "head.1.bias" not in weights
    assert weights["head.1.multiplier"] != 1
    assert (weights["block.bn1.moving_mean"] == 0).all()
    assert (weights["block.bn3.moving_mean"] != 0).all()
    evaluated = report(fgc, "eval", *scoring, "--weights", "saved.npz")["metrics"]
    assert evaluated == pytest.approx(records(fgc, "validation")[-1]["validation"], rel=1e-5)

    # The head gives cosines, with no sigmoid after them.
    np.savez(fgc.folder / "in.npz", x=np.load(fgc.folder / "data.npz")["x"][:8])
    np.savez(fgc.folder / "flipped.npz", **weights | {"head.1.weight": -3 * weights["head.1.weight"]})
    results = []
    for file in ("saved.npz", "flipped.npz"):
        fgc("run", model, "in.npz", "--weights", file, "-o", "out")
        results.extend(np.load(fgc.folder / "out/out0.npz").values())
    assert_allclose(results[0], -results[1], atol=1e-6)


def chain(layers, join):
    """Convolutions with their norms, of which %r0, %r1 and so on are the outputs after ReLU. `join` ends it."""
    weights, lines = "", ["%r0 = Reshape(%x, (-1, 5, 1, 1))"]
    for n, source in layers.items():
        vectors = {"gamma": 1, "beta": 0, "moving_mean": 0, "moving_variance": 1}
        weights += weight(f"conv{n}.weight", np.eye(5)[..., None, None])
        weights += "".join(weight(f"bn{n}.{name}", np.full(5, value)) for name, value in vectors.items())
        lines += [
            f"%c{n} = Conv2D(%r{source}, $conv{n}.weight)",
            f"%t{n} = BatchNorm(%c{n}, {', '.join(f'$bn{n}.{name}' for name in vectors)}, token) {{is_training = true}}",
            f"%n{n} = TupleGetItem(%t{n}, 0)",
            f"%r{n} = ReLU(%n{n})",
        ]
    return weights + linear(before="\n".join([*lines, f"%sum = {join}", "%h = Flatten(%sum)"]))


@pytest.mark.parametrize(
    ("layers", "join", "said"),
    [
        ({1: 0, 2: 1, 3: 2}, "Add(%r0, %n3)", "norms `bn1`, `bn2`,"),
        ({1: 0, 2: 1, 3: 2, 4: 0}, "InplaceAddExt(%n3, %n4, 1, token)", "norms `bn1`, `bn2`,"),
        ({1: 0, 2: 1, 3: 2}, "Add(%n3, %r1)", "no batch norm"),
    ],
    ids=["identity", "projection", "two convolutions after a stem"],
)
def test_norms_are_dropped_only_inside_a_block_of_three(layers, join, said, fgc):
    assert said in fgc(*command(fgc, chain(layers, join)), "--boost", "O1", "--engine", "interpreter")


def test_every_option_together(fgc):
    printed = fgc(*reference(fgc), "--boost", "O1", "--boost-config", TESTDATA / "boost/config.json")
    for said in ("makes `fc3` give", "2 other optimizers", "hosts of 4 devices", "once in 2 steps"):
        assert said in printed
    assert "centralises" not in printed


def adasum(changes):
    """The bias, of three elements, can be halved only once."""
    for level in range(len(changes).bit_length() - 1):
        pairs = zip(changes[::2], changes[1::2], strict=True)
        if level > 0 and changes[0].ndim == 1:
            changes = [(a + b) / 2 for a, b in pairs]
        else:
            changes = [sum((1 - np.vdot(a, b) / (2 * np.vdot(x, x))) * x for x in (a, b)) for a, b in pairs]
    return changes[0]


@pytest.mark.parametrize(("devices", "of_host"), [(16, 8), (4, 1)])
def test_adasum_merges_the_steps_of_the_hosts(devices, of_host, fgc):
    hosts, x, label = devices // of_host, X[:19], CLASSES[:19]
    words = [*command(fgc, linear("?"), x, label, optimizer="momentum"), "--lr", 0.1, "--momentum", 0.5]
    words += ["--batch-size", 16, "--epochs", 2, "--no-shuffle", "--devices", devices, "--parallel", "data"]
    fgc(*words, *boost(fgc, only("adasum", common={"device_number": of_host}), "O2"), "--engine", "interpreter")
    weights, velocities = [W.astype("f8"), B.astype("f8")], [[0] * hosts, [0] * hosts]
    for shares in [np.split(np.arange(16), hosts), [np.arange(16, 19)] * hosts] * 2:
        gradients = [cross_entropy(*weights, x[rows], label[rows])[1] for rows in shares]
        for i in range(2):
            velocities[i] = [0.5 * v + g[i] for v, g in zip(velocities[i], gradients, strict=True)]
            weights[i] = weights[i] - adasum([0.1 * v for v in velocities[i]])
    assert_allclose(saved(fgc)["fc.weight"], weights[0], atol=1e-5)
    assert_allclose(saved(fgc)["fc.bias"], weights[1], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (only("dim_reduce"), "`dim_reduce`"),
        (only("loss_scale_group"), "`loss_scale_group`"),
        ({"boost": {"mode": "enable_all"}}, "`dim_reduce`"),
        ({"boost": {"mode": "fast"}}, "`mode` in `boost`"),
        ({"grad_freeze": {"freeze_type": 2}}, "`freeze_type`"),
        ({"grad_freeze": {"freeze_p": 1}}, "`freeze_p`"),
        ({"less_bn": {"fn_flag": "no"}}, "`fn_flag`"),
        ([], "not a JSON object"),
    ],
)
def test_a_wrong_dictionary_is_refused(config, said, fgc):
    error = fgc.error(*command(fgc), *boost(fgc, config), status=2)
    assert said in error["message"]
    assert error["file"] == "boost.json"
