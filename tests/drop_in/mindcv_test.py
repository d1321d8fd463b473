"""mindcv's own trainer, with nothing changed but its `Model`."""

from pathlib import Path

import mindcv
import mindspore as ms
import pytest
from both import Losses, labelled, on_both, weights
from mindcv.models.vit import VisionTransformer
from mindcv.utils import StateMonitor, create_trainer, get_metrics, trainer_factory
from mindspore import nn

CLASSES, EPOCHS, STEPS = 5, 2, 2


@mindcv.models.registry.register_model
def vit_small_enough(pretrained=False, **options):
    return VisionTransformer(image_size=8, patch_size=4, embed_dim=8, depth=1, num_heads=2, qkv_bias=False, **options)


@mindcv.models.registry.register_model
def plain_convolution(num_classes, in_channels, pretrained=False):
    return nn.SequentialCell(nn.Conv2d(in_channels, 4, 3, 4), nn.Tanh(), nn.Flatten(), nn.Dense(16, num_classes))


def run(lib, monkeypatch, name="vit_small_enough", size=8, rate=0.01, loss="CE", optimizing=None, **training):
    monkeypatch.setattr(trainer_factory, "Model", lib.Model)
    net = mindcv.create_model(name, num_classes=CLASSES)
    rates = mindcv.create_scheduler(STEPS, "cosine_decay", rate, 0, 1, 0.1, decay_epochs=1, num_epochs=EPOCHS)
    optimizing = {"opt": "momentum", "weight_decay": 0.05, "weight_decay_filter": "norm_and_bias"} | (optimizing or {})
    optimizer = mindcv.create_optimizer(net.trainable_params(), lr=rates, **optimizing)
    criterion, metrics = mindcv.create_loss(loss, label_smoothing=0.1), get_metrics(CLASSES)
    model = create_trainer(net, criterion, optimizer, metrics, "O0", None, "fixed", **training)

    shape, losses = (3, size, size), Losses()
    monitor = StateMonitor(
        model,
        model_name="net",
        dataset_sink_mode=False,
        dataset_val=labelled(8, shape, CLASSES, 4, 2),
        metric_name=list(metrics),
        ckpt_save_policy="latest_k",
    )
    model.train(EPOCHS, labelled(4 * STEPS, shape, CLASSES, 4), callbacks=[monitor, losses], dataset_sink_mode=False)
    logged = [line.replace("%", "").split()[:4] for line in Path("result.log").read_text().splitlines()[1:]]
    return {"losses": losses.seen, "logged": logged, **weights(model.train_network)}


@pytest.mark.parametrize("opt", ["sgd", "momentum", "adam", "adamw", "lion", "nadam", "rmsprop", "adagrad"])
@on_both
def test_an_optimizer_with_filtered_weight_decay(lib, monkeypatch, opt):
    return run(lib, monkeypatch, optimizing={"opt": opt})


@on_both
def test_adan(lib, monkeypatch):
    # It branches on whether a gradient's sum is 0. Before a layer norm or a softmax, rounding would decide that.
    return run(lib, monkeypatch, "plain_convolution", loss="BCE", optimizing={"opt": "adan"})


@on_both
def test_nesterov_momentum(lib, monkeypatch):
    # By SGD, since MindSpore's CPU kernel for Momentum ignores `use_nesterov`.
    return run(lib, monkeypatch, optimizing={"opt": "sgd", "nesterov": True})


@pytest.mark.parametrize("decay_filter", ["disable", "auto"])
@on_both
def test_another_filter_with_a_loss_scale(lib, monkeypatch, decay_filter):
    optimizing = {"weight_decay_filter": decay_filter, "loss_scale": 128.0}
    return run(lib, monkeypatch, loss="BCE", optimizing=optimizing, loss_scale=128.0)


@pytest.mark.parametrize(
    "options",
    [{"clip_grad": True, "clip_value": 0.5}, {"ema": True, "ema_decay": 0.9}, {"gradient_accumulation_steps": 2}],
    ids=["clip_grad", "ema", "accumulation"],
)
@on_both
def test_a_customized_step(lib, monkeypatch, options):
    ms.set_context(mode=ms.GRAPH_MODE)
    return run(lib, monkeypatch, **options)


@on_both
def test_a_model_of_the_zoo(lib, monkeypatch):
    return run(lib, monkeypatch, "mobilenet_v1_025", size=64, rate=1e-4)
