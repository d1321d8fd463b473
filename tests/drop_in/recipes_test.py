"""Ways to train that do not depend on the network: accumulation, averaging, precision, optimizers and fine-tuning."""

import copy

import mindspore as ms
import pytest
from both import Data, Losses, labelled, on_both, seeded, stepper, weights
from mindspore import amp, nn, ops
from mindspore.experimental import optim


def mlp(seed=0, width=8):
    return seeded(nn.SequentialCell(nn.Dense(5, width), nn.Tanh(), nn.Dense(width, 3)), seed)


def batches(count):
    data = Data()
    return [(data.normal(6, 5), data.integers(3, 6)) for _ in range(count)]


def classifying(net):
    return nn.WithLossCell(net, nn.CrossEntropyLoss())


@ms.jit_class
class Accumulator:
    def __init__(self, optimizer, every):
        self.optimizer, self.every = optimizer, every
        self.sums = optimizer.parameters.clone("sum", "zeros")
        self.count = ms.Parameter(ms.Tensor(0, ms.int32), "count")
        self.each = ops.HyperMap()

    def __call__(self, grads):
        self.each(ops.assign_add, self.sums, grads)
        ops.assign_add(self.count, ms.Tensor(1, ms.int32))
        if self.count % self.every == 0:
            self.optimizer(self.sums)
            for total in self.sums:
                ops.assign(total, ops.zeros_like(total))
        return True


@on_both
def test_gradients_accumulate_in_a_jit_class(lib):
    net = mlp()
    accumulate = Accumulator(nn.Adam(net.trainable_params(), 1e-2), 3)
    gradient = ms.value_and_grad(classifying(net), None, net.trainable_params())

    @lib.jit
    def step(x, label):
        loss, grads = gradient(x, label)
        return ops.depend(loss, accumulate(grads))

    losses = [step(*batch) for batch in batches(7)]
    return {"losses": losses, "count": accumulate.count, "sum": accumulate.sums[0], **weights(net)}


@on_both
def test_gradients_accumulate_between_two_jitted_functions(lib):
    net = mlp()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    gradient = lib.jit(ms.value_and_grad(classifying(net), None, optimizer.parameters))

    @lib.jit
    def update(grads):
        optimizer(grads)

    losses, held = [], []
    for batch in batches(6):
        loss, grads = gradient(*batch)
        losses.append(loss)
        held.append(grads)
        if len(held) == 2:
            update(ms.mutable(tuple((first + second) / 2 for first, second in zip(*held, strict=True))))
            held.clear()
    return {"losses": losses, **weights(net)}


@on_both
def test_averaged_weights_are_swapped_in_to_evaluate(lib):
    net = mlp()
    live = ms.ParameterTuple(net.trainable_params())
    averages, loss_of = live.clone("average"), classifying(net)
    step = stepper(lib, loss_of, nn.SGD(live, 0.3))

    @lib.jit
    def evaluate(x, label):
        return loss_of(x, label)

    @lib.jit
    def average(decay):
        for index in range(len(live)):
            ops.assign(averages[index], decay * averages[index] + (1 - decay) * live[index])

    def swap():
        for mean, weight in zip(averages, live, strict=True):
            held = weight.asnumpy().copy()
            ops.assign(weight, mean)
            ops.assign(mean, ms.Tensor(held))

    losses = []
    for index, batch in enumerate(batches(4)):
        loss = step(*batch)
        average(ms.Tensor((1 + index) / (3 + index), ms.float32))
        swap()
        losses.append((loss, evaluate(*batch)))
        swap()
    return {"losses": losses, "average": averages[0], **weights(net)}


@on_both
def test_mixed_precision_skips_a_step_that_overflows(lib):
    plain = mlp()
    net = amp.auto_mixed_precision(plain, "O1")
    optimizer, scaler = nn.SGD(net.trainable_params(), 0.05), amp.DynamicLossScaler(2.0**20, 32, 2)

    def forward(x, label):
        return scaler.scale(ops.cross_entropy(net(x).float(), label))

    gradient = ms.value_and_grad(forward, None, optimizer.parameters)

    @lib.jit
    def step(x, label):
        loss, grads = gradient(x, label)
        loss, finite = scaler.unscale(loss), amp.all_finite(grads)
        if finite:
            optimizer(scaler.unscale(grads))
        scaler.adjust(finite)
        return loss

    history = [(step(*batch), float(scaler.scale_value)) for batch in batches(5)]
    return {"losses and scales": history, **weights(plain)}


@pytest.mark.parametrize(
    ("name", "scheduler", "options"),
    [
        ("SGD", "MultiStepLR", {"milestones": [1, 3]}),
        ("AdamW", "CosineAnnealingLR", {"T_max": 4}),
        ("RAdam", "ExponentialLR", {"gamma": 0.7}),
        ("NAdam", "LinearLR", {"total_iters": 3}),
        ("RMSprop", "StepLR", {"step_size": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@on_both
def test_experimental_optimizers_follow_their_schedulers(lib, name, scheduler, options):
    net = mlp()
    groups = [{"params": net[0].trainable_params(), "lr": 0.01}, {"params": net[2].trainable_params()}]
    optimizer = getattr(optim, name)(groups, lr=0.03, weight_decay=0.01)
    schedule = getattr(optim.lr_scheduler, scheduler)(optimizer, **options)
    step, losses = stepper(lib, classifying(net), optimizer), []
    for batch in batches(7):
        losses.append(step(*batch))
        schedule.step()
    return {"losses": losses, "rates": schedule.get_last_lr(), **weights(net)}


class SignedLookahead(nn.Optimizer):
    def __init__(self, parameters, rate):
        super().__init__(rate, parameters, weight_decay=0.01)
        self.slow = self.parameters.clone("slow")
        self.steps = ms.Parameter(ms.Tensor(0.0), "steps")

    def construct(self, grads):
        grads, rate = self.decay_weight(grads), self.get_lr()
        self.steps += 1
        for weight, slow, grad in zip(self.parameters, self.slow, grads):  # noqa: B905 (graphs take no `strict`)
            ops.assign_sub(weight, rate * grad / (grad.abs() + 0.01))
            if self.steps % 2 == 0:
                ops.assign(slow, (slow + weight) / 2)
                ops.assign(weight, slow)
        return True


@on_both
def test_a_custom_optimizer_in_model(lib):
    net, losses = mlp(), Losses()
    model = lib.Model(net, nn.CrossEntropyLoss(), SignedLookahead(net.trainable_params(), 0.05))
    model.train(1, labelled(20, (5,), 3, 4), callbacks=losses)
    return {"losses": losses.seen, **weights(net)}


@on_both
def test_sharpness_aware_steps_move_the_weights_between_two_gradients(lib):
    net = mlp()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    parameters = optimizer.parameters
    gradient = ms.value_and_grad(classifying(net), None, parameters)

    @lib.jit
    def step(x, label):
        loss, grads = gradient(x, label)
        scale = 0.3 / ops.stack([grad.square().sum() for grad in grads]).sum().sqrt()
        for index, weight in enumerate(parameters):
            ops.assign_add(weight, scale * grads[index])
        worst, sharp = gradient(x, label)
        for index, weight in enumerate(parameters):
            ops.assign_sub(weight, scale * grads[index])
        optimizer(sharp)
        return loss, worst

    return {"losses": [step(*batch) for batch in batches(4)], **weights(net)}


@on_both
def test_adversarial_training_takes_gradients_of_inputs(lib):
    net = mlp()
    loss_of = classifying(net)

    @lib.jit
    def perturb(x, label):
        moved = x
        for _ in range(2):
            moved = x + ops.clamp(moved + 0.2 * ms.grad(loss_of)(moved, label).sign() - x, -0.3, 0.3)
        return moved

    step = stepper(lib, loss_of, nn.SGD(net.trainable_params(), 0.2))
    return {"losses": [step(perturb(x, label), label) for x, label in batches(4)], **weights(net)}


@on_both
def test_distillation_from_a_teacher_that_stays_in_inference_mode(lib):
    teacher = seeded(nn.SequentialCell(nn.Dense(5, 9), nn.BatchNorm1d(9), nn.Dropout(p=0.5), nn.Dense(9, 3)), 1)
    teacher.update_parameters_name("teacher.")
    teacher.set_train(False)
    student, divergence = mlp().set_train(), nn.KLDivLoss("batchmean")

    def forward(x, label):
        logits, soft = student(x), ops.softmax(teacher(x) / 2)
        return 0.3 * ops.cross_entropy(logits, label) + 2.8 * divergence(ops.log_softmax(logits / 2), soft)

    step = stepper(lib, forward, nn.Adam(student.trainable_params(), 1e-2))
    return {"losses": [step(*batch) for batch in batches(4)], **weights(student, teacher)}


@on_both
def test_lora_is_added_trained_and_merged(lib):
    class LoRA(nn.Cell):
        def __init__(self, base):
            super().__init__()
            self.base = base
            self.down = ms.Parameter(Data(2).normal(2, base.in_channels), "down")
            self.up = ms.Parameter(ops.zeros((base.out_channels, 2)), "up")

        def construct(self, x):
            return self.base(x) + 0.5 * (x @ self.down.T @ self.up.T)

    net, data, losses = mlp(), labelled(12, (5,), 3, 4), Losses()
    lib.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.1)).train(1, data, callbacks=losses)
    for weight in net.get_parameters():
        weight.requires_grad = False
    adapter = net[0] = LoRA(net[0])
    model = lib.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.05))
    model.train(2, labelled(12, (5,), 3, 4, 2), callbacks=losses)
    adapted = model.predict(Data().normal(2, 5))
    adapter.base.weight.set_data(adapter.base.weight + 0.5 * adapter.up @ adapter.down)
    net[0] = adapter.base
    merged = lib.Model(net).predict(Data().normal(2, 5))
    return {"losses": losses.seen, "adapted": adapted, "merged": merged, **weights(net, adapter)}


@on_both
def test_contrastive_learning_with_a_momentum_encoder_and_a_queue(lib):
    class MoCo(nn.Cell):
        def __init__(self):
            super().__init__()
            self.query, self.key = mlp(), mlp()
            self.pairs = list(zip(self.query.trainable_params(), self.key.trainable_params(), strict=True))
            self.queue = ms.Parameter(Data(3).normal(8, 3), requires_grad=False)
            self.normalize = ops.L2Normalize(1)

        def construct(self, first, second):
            query, key = self.normalize(self.query(first)), ops.stop_gradient(self.normalize(self.key(second)))
            logits = ops.cat(((query * key).sum(1, keepdims=True), query @ self.queue.T), 1) / 0.5
            return ops.cross_entropy(logits, ops.zeros(len(first), ms.int32)), key

    net, data = MoCo(), Data()
    optimizer = nn.Momentum(net.query.trainable_params(), 0.05, 0.9)
    gradient = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)

    @lib.jit
    def step(first, second, start):
        (loss, key), grads = gradient(first, second)
        optimizer(grads)
        for source, target in net.pairs:
            ops.assign(target, 0.8 * target + 0.2 * source)
        net.queue[start + ops.arange(4)] = key
        return loss

    losses = []
    for index in range(4):
        x = data.normal(4, 5)
        losses.append(step(x, x + 0.1 * data.normal(4, 5), ms.Tensor(index * 4 % 8)))
    return {"losses": losses, **weights(net)}


@on_both
def test_federated_clients_train_copies_of_a_network(lib):
    server, losses = mlp(), Losses()
    for _ in range(2):
        clients = [copy.deepcopy(server) for _ in range(2)]
        for seed, client in enumerate(clients):
            model = lib.Model(client, nn.CrossEntropyLoss(), nn.SGD(client.trainable_params(), 0.2))
            model.train(1, labelled(8, (5,), 3, 4, seed), callbacks=losses)
        for weight, *copies in zip(*(net.get_parameters() for net in (server, *clients)), strict=True):
            weight.set_data(sum(copies) / len(copies))
    return {"losses": losses.seen, **weights(server)}


@on_both
def test_pruning_writes_into_the_weights_between_steps(lib):
    net = mlp()
    step, losses = stepper(lib, classifying(net), nn.Momentum(net.trainable_params(), 0.1, 0.9)), []
    for index, batch in enumerate(batches(4)):
        losses.append(step(*batch))
        net[0].weight[index] = 0
        ops.assign(net[2].weight, net[2].weight * (net[2].weight.abs() > 0.2))
    return {"losses": losses, **weights(net)}


@on_both
def test_a_block_is_recomputed(lib):
    net = seeded(nn.SequentialCell(nn.Dense(5, 5), mlp(), nn.Dense(3, 3)))
    net[1].recompute()
    step = stepper(lib, classifying(net), nn.SGD(net.trainable_params(), 0.2))
    return {"losses": [step(*batch) for batch in batches(3)], **weights(net)}
