"""The members of `Model`, and the places where `jit` can go."""

import mindspore as ms
import numpy as np
import pytest
from both import Data, Losses, labelled, on_both, seeded, stepper, weights
from mindspore import nn, ops, train


def classifier():
    return seeded(nn.SequentialCell(nn.Dense(5, 8, has_bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dense(8, 3)))


class Margin(train.Metric):
    """The mean lead of the right class's logit over the mean logit."""

    def __init__(self):
        super().__init__()
        self.clear()

    def clear(self):
        self.leads = []

    def update(self, *inputs):
        logits, label = (value.asnumpy() for value in inputs)
        self.leads.extend(logits[np.arange(len(label)), label] - logits.mean(1))

    def eval(self):
        return np.mean(self.leads)


@on_both
def test_fit_with_custom_metrics_and_callbacks(lib):
    net, losses, history, scores = classifier(), Losses(), train.History(), []
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    model = lib.Model(net, nn.CrossEntropyLoss(), optimizer, {"margin": Margin(), "loss": train.Loss()})

    def record(context):
        scores.append(list(context.original_args().eval_results.values()))

    callbacks = [losses, history, train.LambdaCallback(on_train_epoch_end=record)]
    callbacks.append(train.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=10))
    callbacks.append(train.EarlyStopping("loss", min_delta=10, patience=3, restore_best_weights=True))
    model.fit(6, labelled(12, (5,), 3, 6), labelled(7, (5,), 3, 4, 2), callbacks=callbacks)
    return {
        "losses": losses.seen,
        "scores": scores,
        "history": history.history["net_output"],
        **weights(net, optimizer),
    }


@on_both
def test_two_labels_with_an_eval_network_and_predict(lib):
    class WithLoss(nn.Cell):
        def __init__(self, net):
            super().__init__(auto_prefix=False)
            self.net = net

        def construct(self, x, label, size):
            out = self.net(x)
            return ops.cross_entropy(out[:, :2], label) + ops.l1_loss(out[:, 2], size)

    class WithOutputs(WithLoss):
        def construct(self, x, label, size):
            out = self.net(x)
            return out[:, :2], label, out[:, 2], size

    net, data, losses = classifier(), Data(), Losses()
    columns = tuple(column.asnumpy() for column in (data.normal(12, 5), data.integers(2, 12), data.normal(12)))
    rows = ms.dataset.NumpySlicesDataset(columns, ["x", "label", "size"], shuffle=False).batch(4)
    metrics = {"accuracy": train.Accuracy().set_indexes([0, 1]), "error": train.MAE().set_indexes([2, 3])}
    optimizer = nn.Adam(net.trainable_params(), 1e-2)
    model = lib.Model(WithLoss(net), optimizer=optimizer, eval_network=WithOutputs(net), metrics=metrics)
    model.train(2, rows, callbacks=losses)
    scores = model.eval(rows)
    predicted = ops.cat([lib.Model(net).predict(data.normal(count, 5)) for count in (1, 3)])
    return {"losses": losses.seen, "predicted": predicted, **scores, **weights(net)}


@on_both
def test_a_callback_schedules_the_rate_and_stops_the_run(lib):
    class Stop(train.Callback):
        def step_end(self, run_context):
            if run_context.original_args().cur_step_num == 5:
                run_context.request_stop()

    net, losses = classifier(), Losses()
    optimizer = nn.SGD(net.trainable_params(), 0.2)
    model = lib.Model(net, nn.CrossEntropyLoss(), optimizer)
    schedule = train.LearningRateScheduler(lambda rate, step: rate * 0.5 if step % 2 else rate)
    model.train(3, labelled(12, (5,), 3, 4), callbacks=[losses, schedule, Stop()])
    return {"losses": losses.seen, "predicted": model.predict(Data().normal(2, 5)), **weights(net, optimizer)}


@on_both
def test_a_callback_changes_a_plain_attribute_of_the_loss(lib):
    class Tempered(nn.Cell):
        def __init__(self):
            super().__init__()
            self.temperature = 4.0

        def construct(self, logits, label):
            return ops.cross_entropy(logits / self.temperature, label)

    def cool(_):
        loss.temperature /= 2

    net, loss, losses = classifier(), Tempered(), Losses()
    model = lib.Model(net, loss, nn.SGD(net.trainable_params(), 0.2))
    model.train(3, labelled(8, (5,), 3, 4), callbacks=[losses, train.LambdaCallback(on_train_epoch_end=cool)])
    return {"losses": losses.seen, **weights(net)}


@on_both
def test_a_callback_freezes_batch_norm(lib):
    def freeze(context):
        if context.original_args().cur_epoch_num == 2:
            net[1].set_train(False)

    net, losses = classifier(), Losses()
    model = lib.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.2))
    model.train(3, labelled(8, (5,), 3, 4), callbacks=[losses, train.LambdaCallback(on_train_step_begin=freeze)])
    return {"losses": losses.seen, **weights(net)}


@on_both
def test_a_jitted_block_inside_an_eager_model(lib):
    class Block(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense, self.norm = nn.Dense(5, 5, has_bias=False), nn.BatchNorm1d(5)

        @lib.jit
        def construct(self, x):
            return x + ops.tanh(self.norm(self.dense(x)))

    @lib.jit
    def swish(x):
        return x * ops.sigmoid(x)

    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.stem, self.block, self.head = nn.Dense(5, 5), Block(), nn.Dense(5, 3)

        def construct(self, x, label):
            x = self.block(swish(self.stem(x)))
            if x.asnumpy()[0, 0] > 0:
                x = self.block(x)
            return ops.cross_entropy(self.head(x), label)

    net, losses = seeded(Net()).set_train(), []
    optimizer = nn.SGD(net.trainable_params(), 0.2)
    gradient = ms.value_and_grad(net, None, optimizer.parameters)
    for x, label in labelled(24, (5,), 3, 4):
        loss, grads = gradient(x, label)
        optimizer(grads)
        losses.append(loss)
    return {"losses": losses, **weights(net)}


@on_both
def test_model_trains_a_network_that_has_a_jitted_method(lib):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Dense(5, 6), nn.Dense(6, 3)

        @lib.jit
        def features(self, x):
            return ops.gelu(self.first(x))

        def construct(self, x):
            return self.second(self.features(x))

    net, losses = seeded(Net()), Losses()
    model = lib.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.2))
    model.train(1, labelled(12, (5,), 3, 4), callbacks=losses)
    return {"losses": losses.seen, "features": net.features(Data().normal(2, 5)), **weights(net)}


@pytest.mark.parametrize("options", [{"jit_level": "O1"}, {"dynamic": 1}], ids=["O1", "dynamic"])
@on_both
def test_a_train_one_step_cell_is_called_from_a_jitted_function(lib, options):
    net = classifier()
    cell = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.SGD(net.trainable_params(), 0.2))
    cell.set_train()

    # Not a dict of tensors: `ms.jit` then updates the running statistics twice, where eager mode and fgc do so once.
    @lib.jit(**options)
    def step(image, label):
        return cell(image, label)

    losses = [step(**batch) for batch in labelled(12, (5,), 3, 4).create_dict_iterator(num_epochs=1)]
    return {"losses": losses, **weights(net)}


@on_both
def test_a_step_clips_in_a_hook_and_counts_in_a_parameter(lib):
    net, seen = classifier().set_train(), ms.Parameter(ms.Tensor(0, ms.int32), "seen", requires_grad=False)

    def clipped(grad):
        return grad.clip(-0.05, 0.05)

    def doubled(cell, inputs, output):
        return output * 2

    def damped(grad):
        return grad * 0.1

    clip = ops.InsertGradientOf(clipped)
    net[3].register_forward_hook(doubled)
    net[0].weight.register_hook(damped)

    def forward(x, label):
        logits = clip(net(x))
        ops.assign_add(seen, (logits.argmax(1) == label).sum().astype(ms.int32))
        return ops.cross_entropy(logits, label)

    step = stepper(lib, forward, nn.SGD(net.trainable_params(), 0.2))
    return {"losses": [step(*batch) for batch in labelled(12, (5,), 3, 4)], "seen": seen, **weights(net)}
