"""What `fgc train` and `fgc eval` compute, against MindSpore's records and against NumPy."""

import json
import os
import pty
import runpy
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import ENGINES, MODELS, ROOT, TESTDATA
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
    softmax,
    stateful,
    weight,
)

QUICK = ["--engine", "interpreter", "--no-shuffle"]


@pytest.mark.parametrize("case", sorted((TESTDATA / "training").iterdir()), ids=lambda path: path.name)
@pytest.mark.parametrize("engine", ENGINES)
def test_it_trains_as_mindspore_did(case, engine, fgc):
    facts = json.loads((case / "case.json").read_text())
    files = [case / "model.mindir", "--data", case / "data.npz", "--log", "log.jsonl", "--save", "saved.npz"]
    fgc("train", *files, *facts["flags"], "--no-shuffle", "--engine", engine)
    assert_allclose(column(fgc, "loss"), facts["losses"], atol=facts["tolerance"] * max(facts["losses"]))
    for name, wanted in np.load(case / "weights.npz").items():
        assert_allclose(saved(fgc)[name], wanted, atol=facts["tolerance"] * np.abs(wanted).max(), err_msg=name)


def descend(fgc, change, label=CLASSES, batch=4, accumulate=1):
    """Checks one epoch in order, with a last short batch. `change(gradient, state, update)` is what a weight loses."""
    weights, states, losses, sums = [W.astype("f8"), B.astype("f8")], [{}, {}], [], [0, 0]
    for step, first in enumerate(range(0, len(X), batch), 1):
        loss, gradients = cross_entropy(*weights, X[first : first + batch], label[first : first + batch])
        losses.append(loss)
        sums = [total + gradient / accumulate for total, gradient in zip(sums, gradients, strict=True)]
        if step % accumulate == 0:
            weights = [w - change(g, s, step // accumulate - 1) for w, g, s in zip(weights, sums, states, strict=True)]
            sums = [0, 0]
    assert_allclose(column(fgc, "loss"), losses, rtol=1e-5)
    assert_allclose(saved(fgc)["fc.weight"], weights[0], atol=1e-5)
    assert_allclose(saved(fgc)["fc.bias"], weights[1], atol=1e-5)


def plain(gradient, state, update):
    return 0.1 * gradient


def nesterov(gradient, state, update):
    state["m"] = 0.8 * state.get("m", 0) + gradient
    return 0.1 * (gradient + 0.8 * state["m"])


def dampened(gradient, state, update):
    state["m"] = 0.8 * state["m"] + 0.7 * gradient if update else gradient
    return 0.1 * state["m"]


def adam(gradient, state, update):
    state["m"], state["v"] = 0.5 * state.get("m", 0) + 0.5 * gradient, 0.75 * state.get("v", 0) + 0.25 * gradient**2
    return (
        0.1 * np.sqrt(1 - 0.75 ** (update + 1)) / (1 - 0.5 ** (update + 1)) * state["m"] / (np.sqrt(state["v"]) + 0.01)
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("optimizer", "flags", "change", "accumulate"),
    [
        ("sgd", "--momentum 0.8 --nesterov", nesterov, 1),
        ("momentum", "--momentum 0.8 --nesterov --accumulate 2", nesterov, 2),
        ("sgd", "--momentum 0.8 --dampening 0.3", dampened, 1),
        ("adam", "--beta1 0.5 --beta2 0.75 --epsilon 0.01 --accumulate 3 --loss-scale 1024", adam, 3),
    ],
)
def test_optimizers(optimizer, flags, change, accumulate, engine, fgc):
    fgc(*command(fgc, optimizer=optimizer), "--lr", 0.1, *flags.split(), "--no-shuffle", "--engine", engine)
    descend(fgc, change, accumulate=accumulate)


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("--lr 0.4 --warmup-steps 2 --lr-schedule linear", [0.2, 0.4, 0.4, 0.3, 0.2, 0.1]),
        ("--lr 0.5 --lr-schedule cosine --decay-steps 3 --min-lr 0.1", [0.5, 0.4, 0.2, 0.1, 0.1, 0.1]),
        ("--lr 0.4 --lr-schedule step --decay-steps 2 --decay-rate 0.5", [0.4, 0.4, 0.2, 0.2, 0.1, 0.1]),
        (
            "--lr 0.8 --lr-schedule exponential --decay-steps 2 --decay-rate 0.25 --min-lr 0.06",
            [0.8, 0.4, 0.2, 0.1, 0.06, 0.06],
        ),
        ("--lr-file rates.npy", [0.3, 0, 0.1, 0.1, 0.1, 0.1]),
    ],
)
def test_schedules(flags, rates, fgc):
    np.save(fgc.folder / "rates.npy", [0.3, 0, 0.1])
    fgc(*command(fgc), *flags.split(), *QUICK, "--sink-size", 4)
    assert_allclose(column(fgc, "lr"), rates, rtol=1e-6)
    descend(fgc, lambda gradient, state, update: rates[update] * gradient)


def test_ignored_labels_and_other_dtypes(fgc):
    label = np.where(np.arange(len(X)) % 3 == 1, -100, CLASSES)
    fgc(*command(fgc, x=np.asfortranarray(X, ">f8"), label=label[:, None].astype("f4")), "--no-shuffle")
    descend(fgc, plain, label)


def test_one_hot_labels_in_a_folder(fgc):
    words = command(fgc)
    (fgc.folder / "arrays").mkdir()
    np.save(fgc.folder / "arrays/0.npy", X)
    np.save(fgc.folder / "arrays/label.npy", np.eye(3)[CLASSES])
    fgc(*(word.replace("data.npz", "arrays") for word in words), *QUICK)
    descend(fgc, plain)


@pytest.mark.parametrize("exported", [4, "?"])
def test_another_batch_size(exported, fgc):
    fgc(*command(fgc, linear(exported)), "--batch-size", 7, *QUICK)
    descend(fgc, plain, batch=7)


@pytest.mark.parametrize("before", ["%h = Reshape(%x, (4, -1))", "%a = Reshape(%x, (4, -1)) %h = Reshape(%a, (-1, 5))"])
def test_a_short_batch_is_filled_up_when_the_graph_holds_its_size(before, fgc):
    words = command(fgc, linear(before=before))
    assert "filled up with copies" in fgc(*words, "--no-shuffle")
    descend(fgc, plain)
    metrics = report(fgc, "eval", "model.fg", "--data", "data.npz")["metrics"]
    assert metrics["loss"] == pytest.approx(cross_entropy(W, B, X, CLASSES)[0])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("examples", [3, 21, 22, 23])
def test_batch_statistics_do_not_see_the_copies_that_fill_a_batch(examples, engine, fgc):
    model = stateful().replace("keep_prob = 0.8", "keep_prob = 1.0")
    x, label = np.resize(X, (examples, 5)) + np.arange(examples)[:, None] / 9, np.resize(CLASSES, examples)
    found = []
    for text in (model, model.replace("(-1, 5, 1, 1)", "(4, 5, 1, 1)")):
        printed = fgc(*command(fgc, text, x, label), "--epochs", 2, "--engine", engine)
        assert ("filled up with copies" in printed) == (text != model)
        found.append(outcome(fgc))
    for name, wanted in found[0].items():
        assert_allclose(found[1][name], wanted, atol=2e-5, err_msg=name)


def test_a_loss_that_divides_by_the_exported_size_sees_only_whole_batches(fgc):
    words = command(fgc, linear(after="%s = ReduceSum(%z) %y = Div(%s, 4)"), loss="output")
    assert "last 2 examples of each epoch will be left out" in fgc(*words, *QUICK)
    assert len(records(fgc)) == 5
    assert "batches of 11 give wrong results" in fgc(*words, *QUICK, "--batch-size", 11)


def test_the_class_axis_is_named_when_two_fit(fgc):
    z, label = X[:18, :3].reshape(6, 3, 3), CLASSES[:18].reshape(6, 3)
    command(fgc, "func @main(%x: f32[?, 3, 3]) { return %x }", z, label)
    words = ["eval", "model.fg", "--data", "data.npz", "--engine", "interpreter"]
    assert "--class-axis -1" in fgc(*words)
    for axis in (1, -1):
        assert report(fgc, *words, "--class-axis", axis)["metrics"]["accuracy"] == pytest.approx(
            np.mean(z.argmax(axis) == label)
        )


def test_eval_says_when_it_is_still_random(fgc):
    for model, is_random in [(stateful(), False), (linear(before="%u = UniformReal((1, 5)) %h = Mul(%x, %u)"), True)]:
        command(fgc, model)
        assert (
            "depend on --seed" in fgc("eval", "model.fg", "--data", "data.npz", "--engine", "interpreter")
        ) == is_random


def test_shuffling_is_seeded_and_takes_each_example_once(fgc):
    def losses(seed):
        fgc(*command(fgc), "--lr", 0, "--batch-size", 1, "--epochs", 2, "--seed", seed, "--engine", "interpreter")
        return column(fgc, "loss")

    first = losses(1)
    assert first == losses(1) != losses(2)
    assert first[:22] != first[22:]
    each = sorted(cross_entropy(W, B, X[i : i + 1], CLASSES[i : i + 1])[0] for i in range(22))
    assert_allclose([sorted(first[:22]), sorted(first[22:])], [each, each], rtol=1e-4)
    fgc(
        *command(fgc),
        "--lr",
        0,
        "--batch-size",
        1,
        "--epochs",
        2,
        "--initial-epoch",
        1,
        "--seed",
        1,
        "--engine",
        "interpreter",
    )
    assert (column(fgc, "loss"), records(fgc)[0]["step"], records(fgc)[0]["epoch"]) == (first[22:], 1, 2)


@pytest.mark.parametrize(("loss", "label"), [("cross-entropy", CLASSES), ("bce-with-logits", np.eye(3)[CLASSES])])
def test_large_logits(loss, label, fgc):
    fgc(*command(fgc, x=X * 1e4, label=label, loss=loss), "--lr", 1e-6)
    assert min(column(fgc, "loss")) > 100
    assert 0 < np.abs(saved(fgc)["fc.weight"] - W).max() < 1


def test_it_says_which_weights_train(fgc):
    model = weight("spare", B) + stateful().replace("%y = Identity(%z)", "%s = StopGradient($spare) %y = Add(%z, %s)")
    found = report(fgc, *command(fgc, model), "--freeze", "fc", "--freeze", "*.beta", "--weight-decay", 0.1, *QUICK)
    assert found["weights"] == {
        "trained": ["conv.weight", "bn.gamma"],
        "frozen": ["bn.beta", "fc.weight", "fc.bias"],
        "written": ["bn.moving_mean", "bn.moving_variance"],
        "unreached": ["spare"],
    }
    assert (saved(fgc)["fc.weight"] == W).all()
    assert (saved(fgc)["spare"] == B).all()


def test_descent_on_a_table_touches_only_its_rows(fgc):
    model = weight("table", X[:, :3]) + "func @main(%x: i32[2]) { %y = Gather($table, %x, 0) return %y }"
    words = command(fgc, model, x=np.array([3, 3, 9, 0]), label=np.ones((4, 3)), loss="mse")
    kernels = report(fgc, *words, "--no-shuffle", "--profile")["kernels"]
    on_the_table = [row["kernel"] for row in kernels if row["kernel"].endswith(("[22, 3]", "[66]"))]
    assert {"scatter" in kernel for kernel in on_the_table} == {True}
    wanted = X[:, :3].copy()
    for row, times in [(3, 2), (9, 1), (0, 1)]:
        wanted[row] -= 0.1 * times * 2 * (wanted[row] - 1) / 6
    assert_allclose(saved(fgc)["table"], wanted, rtol=1e-5)


def test_a_whole_exported_step(fgc):
    case = MODELS / "step_adamax@2.10"
    calls = range(json.loads((case / "case.json").read_text())["calls"])
    x, label = (np.concatenate([np.load(case / f"in{k}.npz")[key] for k in calls]) for key in "01")
    np.savez(fgc.folder / "data.npz", x, label=label)
    fgc(
        "train",
        case / "model.mindir",
        "--data",
        "data.npz",
        "--no-shuffle",
        "--log",
        "log.jsonl",
        "--save",
        "saved.npz",
    )
    assert_allclose(column(fgc, "loss"), [np.load(case / f"out{k}.npz")["0"] for k in calls], rtol=1e-4)
    for name, wanted in np.load(case / "weights.npz").items():
        assert_allclose(saved(fgc)[name], wanted, atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_metrics(engine, fgc):
    z, target = X @ W.T + B, np.eye(3)[CLASSES]
    words = ["eval", "model.fg", "--data", "data.npz", "--engine", engine]
    command(fgc)
    assert report(fgc, *words, "--metric", "accuracy,top-2")["metrics"] == pytest.approx(
        {
            "loss": cross_entropy(W, B, X, CLASSES)[0],
            "accuracy": np.mean(z.argmax(1) == CLASSES),
            "top-2": np.mean(z.argmin(1) != CLASSES),
        }
    )
    command(fgc, label=target)
    assert report(fgc, *words, "--loss", "bce-with-logits", "--metric", "mae,mse,accuracy")["metrics"] == pytest.approx(
        {
            "loss": np.mean(np.logaddexp(0, z) - z * target),
            "mae": np.abs(z - target).mean(),
            "mse": np.square(z - target).mean(),
            "accuracy": np.mean((z > 0) == target),
        }
    )


def test_validation_is_in_inference_mode_and_changes_nothing(fgc):
    words = [*command(fgc, stateful()), "--epochs", 4]
    fgc(*words)
    alone = column(fgc, "loss")
    fgc(*words, "--validation-data", "data.npz", "--validate-every", 2, "--plot", "loss.svg")
    assert column(fgc, "loss") == alone
    assert [record["epoch"] for record in records(fgc, "validation")] == [2, 4]
    w = saved(fgc)
    standard = (X @ w["conv.weight"][..., 0, 0].T - w["bn.moving_mean"]) / np.sqrt(w["bn.moving_variance"] + 1e-5)
    wanted, _ = cross_entropy(w["fc.weight"], w["fc.bias"], standard * w["bn.gamma"] + w["bn.beta"], CLASSES)
    assert records(fgc, "validation")[-1]["validation"]["loss"] == pytest.approx(wanted, rel=1e-5)
    assert len(ElementTree.parse(fgc.folder / "loss.svg").findall("{*}polyline")) == 2


def test_early_stopping(fgc):
    words = [*command(fgc, label=softmax(X @ W[::-1].T).argmax(1)), "--epochs", 50, "--patience", 2, *QUICK]
    np.savez(fgc.folder / "opposed.npz", x=X, label=(X @ W.T + B).argmax(1))
    found = report(fgc, *words, "--validation-data", "opposed.npz", "--validate-at", "1,3,4,9")
    assert (found["end"], len(found["epochs"])) == ("stopped-early", 4)
    found = report(fgc, *words, "--validation-data", "data.npz", "--monitor", "accuracy")
    accuracies = [epoch["validation"]["accuracy"] for epoch in found["epochs"]]
    assert 0 < np.argmax(accuracies) == len(accuracies) - 3


def test_the_best_weights_are_saved_even_after_resuming(fgc):
    words = [*command(fgc, stateful(), label=(X @ W[::-1].T).argmax(1)), *QUICK, "--validation-data", "held_out.npz"]
    np.savez(
        fgc.folder / "held_out.npz", x=X, label=np.where(np.arange(len(X)) % 2, CLASSES, (X @ W[::-1].T).argmax(1))
    )
    found = report(fgc, *words, "--epochs", 30, "--restore-best")
    restored = saved(fgc)
    best = 1 + np.argmin([epoch["validation"]["loss"] for epoch in found["epochs"]])
    assert 1 < best < 28
    fgc(*words, "--epochs", best)
    np.testing.assert_equal(restored, saved(fgc))
    resuming = [*words, "--restore-best", "--resume", "--checkpoint-dir"]
    fgc(*resuming, "run", "--epochs", 28)
    assert f"the weights of epoch {best}," in fgc(*resuming, "run", "--epochs", 30)
    np.testing.assert_equal(restored, saved(fgc))
    fgc(*words, "--checkpoint-dir", "without")
    assert "did not keep its best" in fgc.error(*resuming, "without", "--epochs", 2, status=1)["message"]


def test_progress_shows_on_a_terminal(fgc):
    ours, theirs = pty.openpty()
    fgc(*command(fgc), *QUICK, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b" left" not in shown:
        shown += os.read(ours, 4096)
    assert b"] epoch 1, loss " in shown


def test_the_recursive_example_learns_deeper_trees_than_it_sees(fgc, monkeypatch):
    monkeypatch.chdir(fgc.folder)
    runpy.run_path(str(ROOT / "examples/formulas.py"), run_name="__main__")
    manual = (ROOT / "docs/training.md").read_text().replace("\\\n", "")
    (line,) = (line for line in manual.splitlines() if line.startswith("fgc train examples/trees.mindir"))
    found = report(fgc, "train", ROOT / "examples/trees.mindir", *shlex.split(line)[3:])
    assert found["epochs"][-1]["validation"]["accuracy"] > 0.97
    assert len(list((fgc.folder / "cache").glob("*.model"))) == 2  # The step, and validation.


def test_a_complex_weight_learns_from_complex_data(fgc):
    z = (X[:, 0] + 1j * X[:, 1]).astype("c8")[:, None]
    np.savez(fgc.folder / "data.npz", z=z, label=z * np.complex64(2 - 3j))
    text = "weight $w = c64[1](0, 0) func @main(%z: c64[?, 1]) { %y = Mul(%z, $w) return %y }"
    flags = ["--loss", "mse", "--optimizer", "sgd", "--lr", 0.2, "--epochs", 60, "--save", "saved.npz", *QUICK]
    fgc("train", fgc.write("model.fg", text), "--data", "data.npz", *flags)
    assert_allclose(np.load(fgc.folder / "saved.npz")["w"], [2 - 3j], atol=1e-3)
