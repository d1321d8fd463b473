"""Convolutional networks as plain data, so that one description serves every framework.

A network is a layer or a list of networks. A weight is named by its path in that tree, as in "3.left.0.weight".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class Conv:
    inputs: int
    outputs: int
    size: int
    stride: int = 1
    pad: int = 0
    groups: int = 1
    bias: bool = False


@dataclass(frozen=True)
class BatchNorm:
    channels: int


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Activation:
    kind: Literal["relu", "relu6"]


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride: int
    pad: int = 0


@dataclass(frozen=True)
class GlobalMean:
    pass


@dataclass(frozen=True)
class Flatten:
    pass


@dataclass(frozen=True)
class Sum:
    """Adds what two networks make of one input. An empty list is the identity."""

    left: "Network"
    right: "Network"


Layer: TypeAlias = Conv | BatchNorm | Dense | Activation | MaxPool | GlobalMean | Flatten | Sum
Network: TypeAlias = Layer | Sequence[Layer]

RELU, RELU6 = Activation("relu"), Activation("relu6")
RESNET50_DEPTHS = (3, 4, 6, 3)
# For each stage: the expansion factor, the width, the count of blocks, and the stride of the first.
MOBILENET_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def conv_bn(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[Layer]:
    return [Conv(inputs, outputs, size, stride, size // 2, groups), BatchNorm(outputs)]


def classifier(inputs: int, classes: int) -> list[Layer]:
    return [GlobalMean(), Flatten(), Dense(inputs, classes)]


def residual(body: list[Layer], inputs: int, outputs: int, stride: int) -> list[Layer]:
    shortcut = [] if (inputs, stride) == (outputs, 1) else conv_bn(inputs, outputs, 1, stride)
    return [Sum(body, shortcut), RELU]


def basic_block(inputs: int, outputs: int, stride: int) -> list[Layer]:
    body = [*conv_bn(inputs, outputs, 3, stride), RELU, *conv_bn(outputs, outputs, 3)]
    return residual(body, inputs, outputs, stride)


def bottleneck(inputs: int, outputs: int, stride: int) -> list[Layer]:
    inner = outputs // 4
    body = [*conv_bn(inputs, inner, 1), RELU, *conv_bn(inner, inner, 3, stride), RELU, *conv_bn(inner, outputs, 1)]
    return residual(body, inputs, outputs, stride)


def stages(
    block: Callable[[int, int, int], list[Layer]], inputs: int, widths: Sequence[int], depths: Sequence[int]
) -> list[Layer]:
    """Each stage but the first starts by halving the image."""
    net = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for k in range(depth):
            net += block(inputs, width, 2 if stage > 0 and k == 0 else 1)
            inputs = width
    return net


def mobilenet_v2() -> list[Layer]:
    inputs = 32
    net = [*conv_bn(3, inputs, 3, 2), RELU6]
    for expansion, width, depth, first_stride in MOBILENET_STAGES:
        for k in range(depth):
            inner = inputs * expansion
            body = [*conv_bn(inputs, inner, 1), RELU6] if expansion > 1 else []
            body += [*conv_bn(inner, inner, 3, 1 if k else first_stride, inner), RELU6, *conv_bn(inner, width, 1)]
            net += [Sum(body, [])] if k else body
            inputs = width
    return [*net, *conv_bn(inputs, 1280, 1), RELU6, *classifier(1280, 1000)]


MOBILENET_V2 = mobilenet_v2()
RESNET50: list[Layer] = [
    *conv_bn(3, 64, 7, 2),
    RELU,
    MaxPool(3, 2, 1),
    *stages(bottleneck, 64, (256, 512, 1024, 2048), RESNET50_DEPTHS),
    *classifier(2048, 1000),
]
RESNET20: list[Layer] = [
    *conv_bn(3, 16, 3),
    RELU,
    *stages(basic_block, 16, (16, 32, 64), (3, 3, 3)),
    *classifier(64, 10),
]
LENET: list[Layer] = [
    Conv(1, 6, 5, bias=True),
    RELU,
    MaxPool(2, 2),
    Conv(6, 16, 5, bias=True),
    RELU,
    MaxPool(2, 2),
    Flatten(),
    Dense(400, 120),
    RELU,
    Dense(120, 84),
    RELU,
    Dense(84, 10),
]
