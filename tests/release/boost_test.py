"""Boost through `fgc.Model`. The numbers are those that MindSpore 2.10 gives, or 2.0 where 2.10 returns no loss."""

import fgc
import mindspore as ms
import numpy as np
import pytest
from mindspore import amp, nn, train
from numpy.testing import assert_allclose

X, LABELS = np.sin(np.arange(512)).reshape(32, 16).astype("f4"), (np.arange(32) % 3).astype("i4")
BATCHES = [(X[i : i + 8], LABELS[i : i + 8]) for i in range(0, 32, 8)]


def only(feature, **options):
    return {"boost": {"mode": "manual", "less_bn": False, "grad_freeze": False, feature: True}, feature: options}


ACCUMULATION = only("grad_accumulation", grad_accumulation_step=2)
# The level, the settings, the losses, the first weight's L1 norm, and part of what fgc says.
REFERENCE = {
    "nothing": ("O0", None, [1.073252, 1.193207, 1.228497, 1.085843], 50.935024, ""),
    "fn_flag": ("O1", only("less_bn", gc_flag=False), [1.072715, 1.130365, 1.202232, 1.101882], 50.991318, "fn_flag"),
    "accumulation": ("O1", ACCUMULATION, [1.073252, 1.197284, 1.243126, 1.090079], 50.939804, "once in 2 steps"),
    "freezing": (
        "O1",
        only("grad_freeze", param_groups=2, freeze_type=0, freeze_p=0.5),
        [1.073252, 1.193207, 1.239239, 1.078106],
        50.942211,
        "up to the first 4 of the 6 weights frozen",
    ),
    "O1 less gc_flag": (
        "O1",
        {"less_bn": {"gc_flag": False}},
        [1.072715, 1.130365, 1.202547, 1.100376],
        50.984432,
        "nothing is frozen",
    ),
}


class Losses(train.Callback):
    def __init__(self):
        self.seen = []

    def on_train_step_end(self, run_context):
        outputs = run_context.original_args().net_outputs
        self.seen.append(float(outputs[0] if isinstance(outputs, tuple) else outputs))


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.tanh = nn.Dense(16, 16), nn.Dense(16, 16), nn.Dense(16, 3), nn.Tanh()
        for k, weight in enumerate(self.trainable_params()):
            elements = 0.3 * np.cos(k + 0.7 * np.arange(weight.size) ** 2)
            weight.set_data(ms.Tensor(elements.reshape(weight.shape), ms.float32))

    def construct(self, x):
        return self.c(self.tanh(self.b(self.tanh(self.a(x)))))


def model_of(net, level, settings=None, metrics=frozenset({"accuracy"}), **options):
    np.random.seed(0)  # Freezing draws its turns.
    loss, optimizer = nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9)
    metrics = metrics and set(metrics)
    return fgc.Model(net, loss, optimizer, metrics, boost_level=level, boost_config_dict=settings, **options)


def outcome(*arguments, **options):
    net, losses = Net(), Losses()
    model_of(net, *arguments, **options).train(1, BATCHES, losses)
    return [*losses.seen, np.abs(net.a.weight.asnumpy()).sum()]


@pytest.mark.parametrize("row", REFERENCE)
def test_the_reference_numbers(row, caplog):
    """They share a process, where MindSpore would give every Model the settings of the first."""
    level, settings, losses, norm, news = REFERENCE[row]
    assert_allclose(outcome(level, settings), [*losses, norm], rtol=2e-6)
    assert [news in message for message in caplog.messages] == ([True] if news else [])


def test_the_default_levels_centralise_gradients(caplog):
    """MindSpore has no kernel for that. After one step, a weight has changed by the rate times its gradient."""

    def change(level, settings=None):
        net = Net()
        model = model_of(net, level, settings)
        model.train(1, BATCHES[:1])
        return model, net.a.weight.asnumpy() - Net().a.weight.asnumpy()

    plain = change("O1", only("less_bn", gc_flag=False))[1]
    assert np.abs(plain.mean(1)).max() > 1e-5
    caplog.clear()
    model, centralised = change("O2")
    assert_allclose(centralised, plain - plain.mean(1, keepdims=True), atol=1e-7)
    assert 0 <= model.eval(BATCHES)["accuracy"] <= 1
    (news,) = caplog.messages
    for part in ("a.weight`, `", "(gc_flag)", "no batch norm is dropped", "adasum: has no effect"):
        assert part in news


def test_accumulation_goes_with_a_loss_scale():
    _, _, losses, norm, _ = REFERENCE["accumulation"]
    found = outcome("O1", ACCUMULATION, loss_scale_manager=amp.DynamicLossScaleManager(1024))
    assert_allclose(found, [*losses, norm], rtol=2e-6)


def test_it_says_what_has_no_effect(caplog):
    model_of(Net(), "O1", metrics=None)
    model_of(Net(), "O0", ACCUMULATION)
    without_metrics, without_level = (record.message for record in caplog.records if record.name == "fgc")
    assert without_metrics.count("only if it has an optimizer, and metrics") == 2
    assert without_level == "boost_config_dict has no effect at boost_level O0"


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        (only("dim_reduce"), {}, "`dim_reduce`"),
        (only("loss_scale_group"), {}, "`loss_scale_group`"),
        ({**ACCUMULATION, "boost": {"mode": "manual", "grad_accumulation": True}}, {}, "`grad_freeze` with `grad_acc"),
        (only("grad_freeze", total_steps=9), {"amp_level": "O2"}, "`grad_freeze` with a loss scale"),
    ],
)
def test_what_cannot_work_is_refused(settings, options, cause):
    with pytest.raises(fgc.Error, match=cause):
        model_of(Net(), "O1", settings, **options)
