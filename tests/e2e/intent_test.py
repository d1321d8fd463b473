"""`fgc train` trains the model that was meant: what is frozen, the mode of its norms, and a short last batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.learning import B, W, command, linear, outcome, report, saved, stateful

QUICK = ["--engine", "interpreter", "--no-shuffle"]
NORMED = stateful().replace("%d = Dropout(%flat) {keep_prob = 0.8}", "%d = MakeTuple(%flat)")
IN_INFERENCE = NORMED.replace(", token) {is_training = true}", ")")


def recorded(model, record):
    return model.replace("return %y", f"return %y {{{record}}}")


def trained(fgc, model, *flags):
    fgc(*command(fgc, model), *QUICK, *flags)
    return outcome(fgc)


def assert_alike(got, wanted):
    for name, array in wanted.items():
        assert_allclose(got[name], array, atol=2e-5, err_msg=name)


def test_flags_narrow_what_the_export_lets_train(fgc):
    fgc("show", fgc.write("first.fg", recorded(NORMED, 'frozen = ("bn.gamma", "conv.weight")')), "-o", "second.fg")
    words = [*command(fgc, (fgc.folder / "second.fg").read_text()), *QUICK]
    for flags, names in [
        ("--freeze fc.bias", ["bn.beta", "fc.weight"]),
        ("--train-only bn", ["bn.beta"]),
        ("--train-only bn.gamma", ["bn.gamma"]),
    ]:
        assert report(fgc, *words, *flags.split())["weights"]["trained"] == names
    assert "requires_grad=False" in fgc.error(*words, "--train-only", "conv", status=2)["message"]


def test_a_marked_gradient_stops_but_its_weights_still_decay(fgc):
    after = "%s = Depend(%z, %z) {fgc_stops_gradient = true} %y = Add(%s, $fc.bias)"
    printed = fgc(*command(fgc, recorded(linear(after=after), "frozen = ()")), *QUICK, "--weight-decay", 0.5)
    assert "fgc.export" not in printed
    assert_allclose(saved(fgc)["fc.weight"], W * 0.95**6, rtol=1e-5)
    assert not np.allclose(saved(fgc)["fc.bias"], B * 0.95**6)
    assert "fgc.export records both" in fgc(*command(fgc), *QUICK)


def test_a_custom_gradient_is_refused(fgc):
    words = command(fgc, recorded(linear(), 'frozen = (), custom_gradients = ("Reversal")'))
    for refused in (words, ["compile", "model.fg", "-o", "step", "--optimizer", "sgd"]):
        assert "`Reversal`" in fgc.error(*refused, status=1)["message"]
    fgc("eval", "model.fg", "--data", "data.npz", "--engine", "interpreter")


def test_it_asks_about_norms_in_inference_mode(fgc):
    assert "set_train" in fgc.error(*command(fgc, IN_INFERENCE), status=2)["message"]
    assert_alike(trained(fgc, IN_INFERENCE, "--batch-norm", "batch"), trained(fgc, NORMED))
    kept = trained(fgc, IN_INFERENCE, "--batch-norm", "running")
    assert (kept["bn.moving_mean"] == 0).all()
    assert_alike(trained(fgc, NORMED, "--batch-norm", "running"), kept)
    assert_alike(trained(fgc, recorded(IN_INFERENCE, "training = true")), kept)
    fixed = IN_INFERENCE.replace("moving_variance)", "moving_variance) {fgc_fixed_statistics = true}")
    assert_alike(trained(fgc, fixed), kept)
    assert "has one" in fgc.error(*command(fgc), "--batch-norm", "batch", status=2)["message"]


# Each example becomes three rows, with the batch's rows in one of several orders.
STEPS = "%a = Mul(%x, %x) %b = Tanh(%x) %parts = MakeTuple(%x, %a, %b) "
NORM = """%n = BatchNorm(%rows, $bn.gamma, $bn.beta, $bn.moving_mean, $bn.moving_variance, token) {is_training = true}
    %first = TupleGetItem(%n, 0) """


def with_layers(before, batch):
    """N stands for the batch's size."""
    model = linear(batch, before.replace("(N", f"({batch}").replace(" N,", f" {batch},"))
    return NORMED[: NORMED.index("weight $fc.weight")] + model.replace("(?", "(-1").replace(" ?,", " -1,")


@pytest.mark.parametrize(
    ("before", "is_filled"),
    [
        (
            STEPS
            + "%s = Stack(%parts) {axis = 1} %rows = Reshape(%s, (-1, 5)) "
            + NORM
            + "%r = Reshape(%first, (N, 3, 5))"
            "%h = ReduceMax(%r, (1))",
            True,
        ),
        (
            STEPS
            + "%rows = Concat(%parts) {axis = 0} "
            + NORM
            + "%r = Reshape(%first, (3, N, 5)) %h = ReduceMax(%r, (0))",
            True,
        ),
        (
            STEPS
            + "%s = Stack(%parts) {axis = 0} %rows = Transpose(%s, (0, 2, 1)) "
            + NORM
            + "%m = ReduceMax(%first, (0)) %t = Transpose(%m, (1, 0)) %h = Reshape(%t, (N, 5))",
            True,
        ),
        ("%r = Reshape(%x, (N, 5)) %m = ReduceMean(%r, (0)) %h = Sub(%r, %m)", False),
        ("%r = StridedSlice(%x, (0, 0), (8, 5), (1, 1)) %m = ReduceMean(%r, (0)) %h = Sub(%r, %m)", False),
        ("%r = Reshape(%x, (N, 5)) %h = Softmax(%r) {axis = (0)}", False),
        ("%r = Reshape(%x, (N, 5)) %p = MatMul(%r, %r) {transpose_b = true} %q = Tanh(%p) %h = MatMul(%q, %r)", False),
    ],
)
def test_a_short_batch_trains_as_at_its_own_size(before, is_filled, fgc):
    wanted = trained(fgc, with_layers(before, "?"), "--batch-size", 8)
    printed = fgc(*command(fgc, with_layers(before, 8)), *QUICK)
    assert ("filled up" in printed, "cannot tell" in printed) == (is_filled, False)
    assert_alike(outcome(fgc), wanted)


@pytest.mark.parametrize("divisor", [8, 7])
def test_a_short_batch_that_cannot_be_right_is_left_out(divisor, fgc):
    before = f"%s = ReduceSum(%x, (0)) %m = Div(%s, {divisor}) %h = Sub(%x, %m)"
    printed = fgc(*command(fgc, linear(8, before)), *QUICK)
    assert "ReduceSum mixes the examples of a batch, so the last 6 examples of each epoch will be left out" in printed


def test_it_says_where_it_cannot_follow_the_examples(fgc):
    before = "%h = Gather(%x, i32[4](1, 0, 3, 2), 0) %r = Reshape(%x, (4, 5))"
    assert "cannot tell whether Gather" in fgc(
        *command(fgc, linear(4, before + " %k = Add(%h, %r)").replace("(%h, $", "(%k, $")), *QUICK
    )
