"""The workloads as MindSpore cells. twins.py holds the same computations for the other frameworks."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from . import layers
from .table import Workload
from .weights import Weights

END_OF_TEXT = 50256


def dense(inputs: int, outputs: int, bias: bool = True) -> nn.Cell:
    """Starts from zeros, which is quicker than from random numbers, since every weight is loaded afterwards."""
    return nn.Dense(inputs, outputs, "zeros", "zeros" if bias else None, has_bias=bias)


def embedding(rows: int, width: int) -> nn.Cell:
    return nn.Embedding(rows, width, embedding_table="zeros")


def parameter(*shape: int) -> ms.Parameter:
    return ms.Parameter(Tensor(np.zeros(shape, np.float32)))


def load(cell: nn.Cell, weights: Weights) -> nn.Cell:
    cell.update_parameters_name()
    for name, weight in cell.parameters_and_names():
        weight.set_data(Tensor(weights[name]))
    return cell


class Sum(nn.Cell):
    def __init__(self, left: layers.Network, right: layers.Network) -> None:
        super().__init__()
        self.left, self.right = tree(left), tree(right)

    def construct(self, x: Tensor) -> Tensor:
        return self.left(x) + self.right(x)


class GlobalMean(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return x.mean((2, 3), True)


class Identity(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return x


def tree(net: layers.Network) -> nn.Cell:
    """The cell for a network of layers.py."""
    match net:
        case layers.Conv(inputs, outputs, size, stride, pad, groups, bias):
            zeros = {"weight_init": "zeros", "bias_init": "zeros" if bias else None}
            return nn.Conv2d(inputs, outputs, size, stride, "pad", pad, group=groups, has_bias=bias, **zeros)
        case layers.BatchNorm(channels):
            return nn.BatchNorm2d(channels)
        case layers.Dense(inputs, outputs):
            return dense(inputs, outputs)
        case layers.Activation(kind):
            return {"relu": nn.ReLU, "relu6": nn.ReLU6}[kind]()
        case layers.MaxPool(size, stride, pad):
            # Pooling follows a ReLU wherever it pads, so zeros are as good as minus infinity.
            pool = nn.MaxPool2d(size, stride)
            return nn.SequentialCell(nn.Pad(((0, 0), (0, 0), (pad, pad), (pad, pad))), pool) if pad else pool
        case layers.GlobalMean():
            return GlobalMean()
        case layers.Flatten():
            return nn.Flatten()
        case layers.Sum(left, right):
            return Sum(left, right)
    return nn.SequentialCell([tree(layer) for layer in net]) if net else Identity()


class Attention(nn.Cell):
    def __init__(self, width: int, heads: int, key_bias: bool = True) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** 0.5
        self.query, self.key, self.value = dense(width, width), dense(width, width, key_bias), dense(width, width)
        self.out, self.match = dense(width, width), ops.BatchMatMul(transpose_b=True)

    def split(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, -1).transpose(0, 2, 1, 3)

    def construct(self, x: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        scores = self.match(self.split(self.query(x)), self.split(self.key(memory))) / self.scale
        if bias is not None:
            scores = scores + bias
        mixed = ops.bmm(ops.softmax(scores, -1), self.split(self.value(memory)))
        return self.out(mixed.transpose(0, 2, 1, 3).reshape(x.shape))


class Block(nn.Cell):
    """A transformer layer that normalizes after each residual sum."""

    def __init__(
        self, width: int, heads: int, activation: nn.Cell, epsilon: float, key_bias: bool = True, cross: bool = False
    ) -> None:
        super().__init__()
        self.attention, self.norm1 = Attention(width, heads, key_bias), nn.LayerNorm([width], epsilon=epsilon)
        if cross:
            self.cross, self.cross_norm = Attention(width, heads, key_bias), nn.LayerNorm([width], epsilon=epsilon)
        self.up, self.activation, self.down = dense(width, 4 * width), activation, dense(4 * width, width)
        self.norm2 = nn.LayerNorm([width], epsilon=epsilon)

    def construct(self, x: Tensor, bias: Tensor | None, memory: Tensor | None) -> Tensor:
        x = self.norm1(self.attention(x, x, bias) + x)
        if memory is not None:
            x = self.cross_norm(self.cross(x, memory, None) + x)
        return self.norm2(self.down(self.activation(self.up(x))) + x)


class Bert(nn.Cell):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.words, self.kinds, self.places = embedding(30522, width), embedding(2, width), parameter(512, width)
        self.norm = nn.LayerNorm([width], epsilon=1e-12)
        self.blocks = nn.CellList([Block(width, 12, nn.GELU(approximate=False), 1e-12) for _ in range(depth)])

    def construct(self, tokens: Tensor, kinds: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.kinds(kinds) + self.places[: tokens.shape[1]])
        bias = (1.0 - mask.astype(ms.float32).reshape(mask.shape[0], 1, 1, -1)) * -10000.0
        for block in self.blocks:
            x = block(x, bias, None)
        return x


class Lstm(nn.Cell):
    def __init__(self, inputs: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(inputs, hidden, depth)

    def construct(self, x: Tensor) -> Tensor:
        return self.rnn(x)[0]


class Recommender(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.table = embedding(100000, 16)
        self.first, self.second, self.last = dense(26 * 16 + 13, 256), dense(256, 128), dense(128, 1)

    def construct(self, ids: Tensor, numbers: Tensor) -> Tensor:
        x = ops.concat((self.table(ids).reshape(ids.shape[0], -1), numbers), 1)
        return ops.sigmoid(self.last(ops.relu(self.second(ops.relu(self.first(x))))))


def put_row(table: Tensor, i: Tensor, row: Tensor) -> Tensor:
    """A copy of the table in which row i is row[0]."""
    return ops.tensor_scatter_update(table, i.reshape(1, 1), row)


class GptBlock(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm([768], epsilon=1e-5), nn.LayerNorm([768], epsilon=1e-5)
        self.qkv, self.out, self.up, self.down = dense(768, 2304), dense(768, 768), dense(768, 3072), dense(3072, 768)
        self.gelu = nn.GELU(approximate=True)

    def construct(
        self, x: Tensor, keys: Tensor, values: Tensor, i: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = ops.split(self.qkv(self.norm1(x)).reshape(3, 12, 64), 1)
        keys, values = put_row(keys, i, key), put_row(values, i, value)
        scores = ops.bmm(query.reshape(12, 1, 64), keys.transpose(1, 2, 0)) / 8.0 + bias
        x = x + self.out(ops.bmm(ops.softmax(scores, -1), values.transpose(1, 0, 2)).reshape(1, 768))
        return x + self.down(self.gelu(self.up(self.norm2(x)))), keys, values


class GptDecoder(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = parameter(50257, 768), parameter(1024, 768)
        self.blocks = nn.CellList([GptBlock() for _ in range(6)])
        self.norm, self.head = nn.LayerNorm([768], epsilon=1e-5), ops.MatMul(transpose_b=True)
        self.slots = Tensor(np.arange(32, dtype=np.int32))

    def construct(self, token: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        i, tokens, scores = ops.zeros_like(limit), ops.zeros(32, ms.int32), ops.zeros(32, ms.float32)
        cache: tuple[Tensor, ...] = (ops.zeros((32, 12, 64), ms.float32),) * 12
        while ops.logical_and(i < limit, token[0] != END_OF_TEXT):
            x = ops.gather(self.words, token, 0) + ops.gather(self.places, i.reshape(1), 0)
            bias = (self.slots > i).astype(ms.float32) * -10000.0
            fresh: tuple[Tensor, ...] = ()
            for k in range(6):
                x, keys, values = self.blocks[k](x, cache[2 * k], cache[2 * k + 1], i, bias)
                fresh += (keys, values)
            logits, cache = self.head(self.norm(x), self.words), fresh
            token = ops.Argmax(1)(logits)
            tokens, scores, i = put_row(tokens, i, token), put_row(scores, i, ops.amax(logits, 1)), i + 1
        return tokens, scores


class GruDecoder(nn.Cell):
    """Token 0 ends the text; `urge` raises its score at every step."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.urge = parameter(96, 128), parameter(96)
        self.cell, self.head = nn.GRUCell(128, 128), dense(128, 96)

    def construct(self, token: Tensor, state: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        i, tokens = ops.zeros_like(limit), ops.zeros(256, ms.int32)
        while ops.logical_and(i < limit, token[0] != 0):
            state = self.cell(ops.gather(self.words, token, 0), state)
            token = ops.Argmax(1)(self.head(state) + self.urge * i.astype(ms.float32))
            tokens, i = put_row(tokens, i, token), i + 1
        return tokens, state


class OdeSolver(nn.Cell):
    """The Bogacki-Shampine 3(2) pair, with an adaptive step, on driven and damped oscillators."""

    def __init__(self) -> None:
        super().__init__()
        self.coupling, self.drive = parameter(32, 32), parameter(1, 32)

    def slope(self, t: Tensor, y: Tensor) -> Tensor:
        return ops.MatMul()(y, self.coupling) - 0.1 * y * y * y + self.drive * ops.sin(t)

    def construct(self, y: Tensor, h: Tensor, end: Tensor) -> Tensor:
        t = ops.zeros_like(end)
        k1 = self.slope(t, y)
        while t < end:
            h = ops.minimum(h, end - t)
            k2 = self.slope(t + 0.5 * h, y + 0.5 * h * k1)
            k3 = self.slope(t + 0.75 * h, y + 0.75 * h * k2)
            guess = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
            k4 = self.slope(t + h, guess)
            error = ops.amax(ops.abs(h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4))) * 1e4
            if error <= 1:
                t, y, k1 = t + h, guess, k4
            h = h * ops.clamp(0.9 * ops.pow(error + 1e-6, -1 / 3), 0.2, 2.0)
        return y


class Translator(nn.Cell):
    """Keys have no bias: its gradient is pure rounding noise, which Adam would magnify."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.head = embedding(1000, 128), parameter(32, 128), dense(128, 1000)
        self.encoder = nn.CellList([Block(128, 4, nn.ReLU(), 1e-5, False) for _ in range(2)])
        self.decoder = nn.CellList([Block(128, 4, nn.ReLU(), 1e-5, False, True) for _ in range(2)])
        self.causal = Tensor(np.triu(np.full((32, 32), -10000, np.float32), 1))

    def construct(self, source: Tensor, target: Tensor) -> Tensor:
        memory, x = self.words(source) + self.places, self.words(target) + self.places
        for block in self.encoder:
            memory = block(memory, None, None)
        for block in self.decoder:
            x = block(x, self.causal, memory)
        return self.head(x.reshape(-1, 128))


class Branchy(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.left, self.right, self.last = dense(64, 128), dense(128, 128), dense(128, 128), dense(128, 10)

    def construct(self, x: Tensor) -> Tensor:
        hidden = ops.relu(self.first(x))
        if x.mean() > 0:  # noqa: SIM108 (The workload is there to time an `if` statement.)
            hidden = ops.relu(self.left(hidden))
        else:
            hidden = ops.tanh(self.right(hidden))
        return self.last(hidden)


class WithLoss(nn.Cell):
    """The last input holds the labels."""

    def __init__(self, net: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.net, self.loss = net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, *inputs: Tensor) -> Tensor:
        return self.loss(self.net(*inputs[:-1]), inputs[-1])


def build(workload: Workload, weights: Weights) -> nn.Cell:
    """A fresh cell for a workload: the network itself, or one training step of it."""
    net = load(workload.cell(), weights)
    if not workload.optimizer:
        return net.set_train(False)
    kind, rate = workload.optimizer
    trained = net.trainable_params()
    optimizer = nn.Adam(trained, rate) if kind == "adam" else nn.Momentum(trained, rate, 0.9)
    return nn.TrainOneStepCell(WithLoss(net), optimizer).set_train()
