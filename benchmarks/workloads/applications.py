"""Networks that depend on operators beyond convolutions and products: boxes, CTC and Fourier transforms."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops


def conv_block(before: int, after: int, stride: int | tuple[int, int]) -> nn.Cell:
    return nn.SequentialCell(nn.Conv2d(before, after, 3, stride), nn.BatchNorm2d(after), nn.ReLU())


def anchors(side: int, stride: int) -> Tensor:
    """Three sizes by three aspects around each cell of a square feature map, as corners."""
    centres = (np.arange(side // stride) + 0.5) * stride
    y, x, size, aspect = np.meshgrid(centres, centres, [32, 64, 128], [0.5, 1, 2], indexing="ij")
    half_width, half_height = size * aspect**0.5 / 2, size / aspect**0.5 / 2
    return Tensor(
        np.stack([x - half_width, y - half_height, x + half_width, y + half_height], -1).reshape(-1, 4), ms.float32
    )


class Detector(nn.Cell):
    """Faster R-CNN's two stages on one image. It gives boxes with their scores, classes, and which of them survive."""

    def __init__(self, side: int, classes: int = 21, candidates: int = 1000, proposals: int = 128) -> None:
        super().__init__()
        stride, width, cells, hidden = 16, 256, 7, 512
        self.classes, self.candidates, self.proposals = classes, candidates, proposals
        stages = [(3, 32, 2), (32, 64, 2), (64, 64, 1), (64, 128, 2), (128, 128, 1), (128, width, 2)]
        self.backbone = nn.SequentialCell([conv_block(*stage) for stage in stages])
        self.shared = conv_block(width, width, 1)
        self.objectness = nn.Conv2d(width, 9, 1, has_bias=True)
        self.offsets = nn.Conv2d(width, 9 * 4, 1, has_bias=True)
        self.anchors = anchors(side, stride)
        self.decode = ops.BoundingBoxDecode((side, side), stds=(0.1, 0.1, 0.2, 0.2))
        self.thin_proposals = ops.NMSWithMask(0.7)
        self.thin_detections = ops.NMSWithMask(0.5)
        self.align = ops.ROIAlign(cells, cells, 1 / stride, 2)
        self.head = nn.SequentialCell(
            nn.Flatten(), nn.Dense(width * cells**2, hidden), nn.ReLU(), nn.Dense(hidden, hidden), nn.ReLU()
        )
        self.classify = nn.Dense(hidden, classes)
        self.refine = nn.Dense(hidden, classes * 4)
        self.ranks = Tensor(np.arange(candidates, 0, -1), ms.float32)

    def propose(self, features: Tensor) -> Tensor:
        shared = self.shared(features)
        scores, best = ops.topk(self.objectness(shared).transpose(0, 2, 3, 1).reshape(-1), self.candidates)
        offsets = self.offsets(shared).transpose(0, 2, 3, 1).reshape(-1, 4)
        boxes = self.decode(ops.gather(self.anchors, best, 0), ops.gather(offsets, best, 0))
        boxes, _, kept = self.thin_proposals(ops.cat((boxes, ops.sigmoid(scores)[:, None]), 1))
        _, survivors = ops.topk(self.ranks + kept.astype(ms.float32) * self.candidates, self.proposals)
        return ops.gather(boxes[:, :4], survivors, 0)

    def construct(self, image: Tensor) -> tuple[Tensor, ...]:
        features = self.backbone(image)
        proposals = self.propose(features)
        described = self.head(self.align(features, ops.cat((ops.zeros((self.proposals, 1)), proposals), 1)))
        scores, labels = ops.max(ops.softmax(self.classify(described))[:, 1:], 1)
        offsets = ops.gather(self.refine(described).reshape(-1, self.classes, 4), labels + 1, 1, batch_dims=1)
        scores, order = ops.topk(scores, self.proposals)
        boxes = ops.gather(self.decode(proposals, offsets), order, 0)
        boxes, _, kept = self.thin_detections(ops.cat((boxes, scores[:, None]), 1))
        return boxes[:, :4], boxes[:, 4], ops.gather(labels, order, 0), kept


class Recogniser(nn.Cell):
    """A CRNN for lines of text 32 pixels high. It gives scores by step, line and class. The last is the blank."""

    def __init__(self, classes: int, hidden: int = 128) -> None:
        super().__init__()
        stages: list[Any] = [(1, 32, 2), (32, 64, 2), (64, 128, (2, 1)), (128, 128, (2, 1))]
        self.features = nn.SequentialCell([conv_block(*stage) for stage in stages])
        self.context = nn.LSTM(256, hidden, bidirectional=True)
        self.classify = nn.Dense(2 * hidden, classes)

    def construct(self, lines: Tensor) -> Tensor:
        features = self.features(lines)
        steps = features.reshape(features.shape[0], -1, features.shape[3]).transpose(2, 0, 1)
        return ops.log_softmax(self.classify(self.context(steps)[0]))


class Reader(nn.Cell):
    """A recogniser with greedy decoding. It gives the text as a sparse tensor, and each line's score."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.recogniser = Recogniser(classes)

    def construct(self, lines: Tensor, steps: Tensor) -> Any:
        return ops.ctc_greedy_decoder(self.recogniser(lines), steps)


class ReadingLoss(nn.Cell):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.recogniser = Recogniser(classes)
        self.loss = nn.CTCLoss(blank=classes - 1)

    def construct(self, lines: Tensor, steps: Tensor, text: Tensor, lengths: Tensor) -> Tensor:
        return self.loss(self.recogniser(lines), text, steps, lengths)


class SpectralConvolution(nn.Cell):
    """Mixes the channels of the lowest frequencies with complex weights, and drops the other frequencies."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.real = ms.Parameter(np.zeros((2 * modes * modes, width, width), "f4"))
        self.imaginary = ms.Parameter(np.zeros((2 * modes * modes, width, width), "f4"))

    def construct(self, x: Tensor) -> Tensor:
        batch, width, rows, _ = x.shape
        modes = self.modes
        spectrum = ops.rfft2(x)
        low = ops.cat((spectrum[:, :, :modes, :modes], spectrum[:, :, -modes:, :modes]), 2)
        weights = ops.Complex()(self.real, self.imaginary)
        mixed = ops.bmm(low.reshape(batch, width, -1).transpose(2, 0, 1), weights)
        mixed = mixed.transpose(1, 2, 0).reshape(batch, width, 2 * modes, modes)
        gap = ops.zeros((batch, width, rows - 2 * modes, modes), ms.complex64)
        return ops.irfft2(ops.cat((mixed[:, :, :modes], gap, mixed[:, :, modes:]), 2), x.shape[2:])


class FourierOperator(nn.Cell):
    """A two-dimensional Fourier neural operator, from a field and its two coordinates to another field."""

    def __init__(self, width: int = 32, modes: int = 12, depth: int = 4) -> None:
        super().__init__()
        self.lift = nn.Conv2d(3, width, 1, has_bias=True)
        self.spectral = nn.CellList([SpectralConvolution(width, modes) for _ in range(depth)])
        self.local = nn.CellList([nn.Conv2d(width, width, 1, has_bias=True) for _ in range(depth)])
        self.project = nn.SequentialCell(nn.Conv2d(width, 128, 1, has_bias=True), nn.GELU(), nn.Conv2d(128, 1, 1))

    def construct(self, field: Tensor) -> Tensor:
        x = self.lift(field)
        for k in range(len(self.local)):
            x = ops.gelu(self.spectral[k](x) + self.local[k](x), "tanh")
        return self.project(x)
