"""Classifiers, segmenters and a detector."""

import mindspore as ms
import numpy as np
import pytest
from both import Data, Losses, labelled, on_both, seeded, stepper, weights
from mindspore import mint, nn, ops, train
from mindspore.dataset import transforms, vision


@on_both
def test_quick_start_with_transforms_and_a_saved_checkpoint(lib):
    def digits(count, seed):
        rng = np.random.default_rng(seed)
        labels = rng.integers(0, 4, count).astype("u4")
        images = rng.integers(0, 120, (count, 8, 8, 1)).astype("u1")
        images[np.arange(count), 2 * labels] += 120
        data = ms.dataset.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=True)
        data = data.map([vision.Rescale(1 / 255, 0), vision.Normalize([0.3], [0.2]), vision.HWC2CHW()], "image")
        return data.map(transforms.TypeCast(ms.int32), "label").batch(8)

    def network():
        return nn.SequentialCell(nn.Flatten(), nn.Dense(64, 16), nn.ReLU(), nn.Dense(16, 4))

    net, criterion = seeded(network()), nn.CrossEntropyLoss()
    optimizer = nn.SGD(net.trainable_params(), 0.05)

    def forward(image, label):
        logits = net(image)
        return criterion(logits, label), logits

    gradient = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)

    @lib.jit
    def step(image, label):
        (loss, _), grads = gradient(image, label)
        optimizer(grads)
        return loss

    def train_loop(data):
        net.set_train()
        return [step(image, label).asnumpy() for image, label in data.create_tuple_iterator(num_epochs=1)]

    def test_loop(data):
        net.set_train(False)
        return sum((net(image).argmax(1) == label).asnumpy().sum() for image, label in data)

    losses, right = [], []
    for epoch in range(2):
        losses += train_loop(digits(20, epoch))
        right.append(test_loop(digits(16, 9)))
    ms.save_checkpoint(net, "digits.ckpt")
    loaded = network()
    ms.load_param_into_net(loaded, ms.load_checkpoint("digits.ckpt"))
    return {"losses": losses, "right": right, **weights(net, loaded)}


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(1, 3, 5, pad_mode="valid")
        self.second = nn.Conv2d(3, 6, 3, pad_mode="valid")
        self.pool = nn.MaxPool2d(2, 2)
        self.head = nn.SequentialCell(nn.Flatten(), nn.Dense(24, 12), nn.ReLU(), nn.Dense(12, 4))

    def construct(self, x):
        x = self.pool(ops.relu(self.first(x)))
        return self.head(self.pool(ops.relu(self.second(x))))


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["pynative", "graph"])
@on_both
def test_lenet_resumes_from_a_checkpoint(lib, mode):
    ms.set_context(mode=mode)

    def build(seed):
        net = seeded(LeNet(), seed)
        optimizer = nn.Momentum(net.trainable_params(), nn.piecewise_constant_lr([4, 9], [0.05, 0.01]), 0.9)
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        return net, optimizer, lib.Model(net, loss, optimizer, metrics={"accuracy"})

    data, losses = labelled(12, (1, 16, 16), 4, 4), Losses()
    saver = train.ModelCheckpoint("lenet", "saved", train.CheckpointConfig(3, append_info=["epoch_num"]))
    build(0)[2].train(2, data, callbacks=[saver, losses, train.LossMonitor(3)])

    net, optimizer, model = build(1)
    saved = ms.load_checkpoint(saver.latest_ckpt_file_name)
    ms.load_param_into_net(net, saved)
    ms.load_param_into_net(optimizer, saved)
    data = labelled(12, (1, 16, 16), 4, 4)
    model.train(3, data, callbacks=losses, initial_epoch=int(saved["epoch_num"]))
    return {"losses": losses.seen, **model.eval(data), **weights(net, optimizer)}


def conv_norm(inputs, outputs, kernel=3, stride=1, group=1):
    return [nn.Conv2d(inputs, outputs, kernel, stride, group=group), nn.BatchNorm2d(outputs)]


class Residual(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.SequentialCell(*conv_norm(inputs, outputs, 3, stride), nn.ReLU(), *conv_norm(outputs, outputs))
        self.shortcut = nn.SequentialCell(conv_norm(inputs, outputs, 1, stride)) if stride > 1 else None

    def construct(self, x):
        skipped = x if self.shortcut is None else self.shortcut(x)
        return ops.relu(self.body(x) + skipped)


class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        stem = [*conv_norm(3, 4), nn.ReLU(), nn.MaxPool2d(3, 2, "same")]
        self.backbone = nn.SequentialCell(*stem, Residual(4, 4, 1), Residual(4, 8, 2), nn.AvgPool2d(3), nn.Flatten())
        self.head = nn.Dense(8, 10)

    def construct(self, x):
        return self.head(self.backbone(x))


@on_both
def test_transfer_learning_freezes_and_then_thaws_a_resnet(lib):
    net = seeded(ResNet())
    net.head = seeded(nn.Dense(8, 3), 1)
    losses, scores = Losses(), []
    for thawed, rate in (False, 0.1), (True, 0.01):
        for weight in net.backbone.get_parameters():
            weight.requires_grad = thawed and "moving" not in weight.name
        optimizer = nn.Momentum(net.trainable_params(), rate, 0.9)
        model = lib.Model(net, nn.CrossEntropyLoss(), optimizer, metrics={"loss"})
        data = labelled(12, (3, 12, 12), 3, 6)
        model.train(1, data, callbacks=losses)
        scores.append(model.eval(data)["loss"])
    return {"losses": losses.seen, "scores": scores, **weights(net)}


class ViT(nn.Cell):
    def __init__(self, width=8, heads=2):
        super().__init__()
        self.heads = heads
        self.patches = nn.Conv2d(3, width, 4, 4, has_bias=True)
        self.token = ms.Parameter(ops.zeros((1, 1, width)))
        self.positions = ms.Parameter(ops.zeros((1, 5, width)))
        self.norms = nn.CellList([nn.LayerNorm((width,)) for _ in range(3)])
        self.qkv = nn.Dense(width, 3 * width, has_bias=False)
        self.mlp = nn.SequentialCell(nn.Dense(width, 16), nn.GELU(), nn.Dropout(p=0.0), nn.Dense(16, width))
        self.head = nn.Dense(width, 5)

    def attend(self, x):
        batch, tokens, width = x.shape
        q, k, v = ops.unstack(self.qkv(x).reshape(batch, tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4))
        scores = ops.BatchMatMul(transpose_b=True)(q, k) * (width // self.heads) ** -0.5
        return (ops.softmax(scores) @ v).swapaxes(1, 2).reshape(batch, tokens, width)

    def construct(self, image):
        x = self.patches(image).flatten(start_dim=2).transpose(0, 2, 1)
        x = ops.concat((ops.tile(self.token, (x.shape[0], 1, 1)), x), 1) + self.positions
        x = x + self.attend(self.norms[0](x))
        x = x + self.mlp(self.norms[1](x))
        return self.head(self.norms[2](x)[:, 0])


class SmoothedLoss(nn.LossBase):
    def __init__(self, classes, smoothing):
        super().__init__()
        self.on, self.off = ms.Tensor(1 - smoothing, ms.float32), ms.Tensor(smoothing / (classes - 1), ms.float32)
        self.entropy = nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, label):
        return self.get_loss(self.entropy(logits, ops.one_hot(label, logits.shape[1], self.on, self.off)))


@on_both
def test_vit_with_label_smoothing_and_a_cosine_rate(lib):
    net, data, losses = seeded(ViT()), labelled(10, (3, 8, 8), 5, 4), Losses()
    optimizer = nn.Adam(net.trainable_params(), nn.cosine_decay_lr(1e-4, 1e-2, 6, 3, 2))
    metrics = {"top1": train.Top1CategoricalAccuracy(), "top3": train.TopKCategoricalAccuracy(3)}
    model = lib.Model(net, SmoothedLoss(5, 0.1), optimizer, metrics=metrics)
    model.train(2, data, callbacks=losses)
    return {"losses": losses.seen, **model.eval(data), **weights(net)}


class Shuffle(nn.Cell):
    def __init__(self, width):
        super().__init__()
        half = width // 2
        self.branch = nn.SequentialCell(
            *conv_norm(half, half, 1, group=2), nn.ReLU6(), *conv_norm(half, half, 3, 1, half)
        )

    def construct(self, x):
        kept, changed = ops.chunk(x, 2, 1)
        x = ops.cat([kept, self.branch(changed)], 1)
        n, c, h, w = x.shape
        return x.reshape(n, 2, c // 2, h, w).transpose(0, 2, 1, 3, 4).reshape(n, c, h, w)


class Excite(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.gate = nn.SequentialCell(nn.Conv2d(width, 2, 1), nn.SiLU(), nn.Conv2d(2, width, 1), nn.HSigmoid())

    def construct(self, x):
        return x * self.gate(x.mean((2, 3), keep_dims=True))


@on_both
def test_shufflenet_and_mobilenet_blocks_with_a_fixed_loss_scale(lib):
    blocks = [*conv_norm(3, 8, 3, 2), nn.HSwish(), Shuffle(8), nn.AvgPool2d(3, 2, "same"), Excite(8)]
    net = seeded(nn.SequentialCell(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(8, 3)))
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9, weight_decay=1e-3, loss_scale=1024.0)
    scale, losses = ms.FixedLossScaleManager(1024.0, drop_overflow_update=False), Losses()
    model = lib.Model(net, nn.CrossEntropyLoss(label_smoothing=0.1), optimizer, loss_scale_manager=scale)
    model.train(2, labelled(12, (3, 10, 10), 3, 6), callbacks=losses)
    return {"losses": losses.seen, **weights(net)}


class UNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.top = nn.SequentialCell(*conv_norm(1, 4), nn.ReLU())
        self.middle = nn.SequentialCell(nn.MaxPool2d(2, 2), nn.Conv2d(4, 4, 3, dilation=2), nn.PReLU(4))
        self.bottom = nn.Conv2d(4, 6, 3, 2, has_bias=True)
        self.up = nn.Conv2dTranspose(6, 4, 2, 2, has_bias=True)
        self.out = nn.Conv2d(12, 3, 1, has_bias=True)

    def construct(self, x):
        top = self.top(x)
        middle = self.middle(top)
        x = ops.concat((self.up(self.bottom(middle)), middle), 1)
        x = ops.interpolate(x, size=top.shape[2:], mode="bilinear", align_corners=False)
        return self.out(ops.concat((x, top), 1))


@on_both
def test_unet_with_ignored_pixels_and_a_dice_loss(lib):
    net, data = seeded(UNet()).set_train(), Data()
    entropy, dice = nn.CrossEntropyLoss(ms.Tensor([1.0, 2.0, 0.5]), ignore_index=3), nn.DiceLoss()

    def forward(image, mask):
        logits = net(image)
        return entropy(logits, mask) + dice(ops.softmax(logits, 1)[:, 1], (mask == 1).astype(ms.float32))

    step = stepper(lib, forward, nn.RMSProp(net.trainable_params(), 1e-2, momentum=0.5))
    return {"losses": [step(data.normal(2, 1, 8, 8), data.integers(4, 2, 8, 8)) for _ in range(4)], **weights(net)}


@on_both
def test_a_detector_with_focal_and_overlap_losses(lib):
    net = seeded(nn.SequentialCell(nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.Mish(), nn.Conv2d(8, 7, 3, 2)))
    data = Data()

    def forward(image, boxes, classes):
        cells = net(image).transpose(0, 2, 3, 1).reshape(image.shape[0], -1, 7)
        sides, logits = ops.exp(cells[..., :4].clamp(-2, 2)), cells[..., 4:]
        positive = (classes > 0).float()
        common = ops.minimum(sides, boxes)
        areas = [(box[..., 0] + box[..., 2]) * (box[..., 1] + box[..., 3]) for box in (sides, boxes, common)]
        overlap = areas[2] / (areas[0] + areas[1] - areas[2])
        located = ops.smooth_l1_loss(sides, boxes).sum(-1) + 1 - overlap
        chance = ops.gather_elements(ops.softmax(logits), 2, classes.expand_dims(-1)).squeeze(-1)
        focal = -((1 - chance) ** 2) * chance.log()
        hardest, _ = ops.topk(focal * (1 - positive), 2)
        return (((located + focal) * positive).sum() + hardest.sum()) / ops.maximum(positive.sum(), 1.0)

    step = stepper(lib, forward, nn.SGD(net.trainable_params(), 0.01, 0.9, weight_decay=1e-3, nesterov=True))
    losses = [step(data.normal(2, 3, 12, 12), data.uniform(2, 9, 4) + 0.5, data.integers(3, 2, 9)) for _ in range(4)]
    return {"losses": losses, **weights(net)}


@on_both
def test_a_mixer_in_mint_with_mixup(lib):
    class Mixer(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embed, self.tokens, self.head = nn.Dense(4, 6), nn.Dense(4, 4), nn.Dense(6, 3)

        def construct(self, image):
            patches = mint.permute(mint.reshape(image, (-1, 2, 2, 2, 2)), (0, 1, 3, 2, 4))
            x = self.embed(mint.reshape(patches, (-1, 4, 4)))
            mixed = mint.permute(mint.tanh(self.tokens(mint.permute(x, (0, 2, 1)))), (0, 2, 1))
            return self.head(mint.mean(mint.add(x, mixed), 1))

    net, data = seeded(Mixer()), Data()

    def forward(image, label, share):
        logits = net(share * image + (1 - share) * mint.flip(image, (0,)))
        return share * ops.cross_entropy(logits, label) + (1 - share) * ops.cross_entropy(logits, label[::-1])

    step = stepper(lib, forward, nn.AdamWeightDecay(net.trainable_params(), 1e-2, weight_decay=0.05))
    losses = [step(data.normal(6, 4, 4), data.integers(3, 6), share) for share in (0.9, 0.4, 0.9, 0.7)]
    return {"losses": losses, **weights(net)}
