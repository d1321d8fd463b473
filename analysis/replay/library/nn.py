"""mindspore.nn."""

from . import losses
from .cells import *
from .dtypes import FLOATS
from .intrinsics import Array, Value, dtype_of, fail, infer, shape_of, suspect
from .layers import *
from .sequences import *

__all__ = """
Cell CellList SequentialCell Optimizer WithLossCell TrainOneStepCell TrainOneStepWithLossScaleCell Dense Embedding
Conv1d Conv2d Conv3d Conv1dTranspose Conv2dTranspose BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm2d GroupNorm
LayerNorm PReLU MaxPool1d MaxPool2d AvgPool1d AvgPool2d AdaptiveAvgPool1d AdaptiveAvgPool2d Upsample PixelShuffle Pad
ZeroPad2d Flatten Softmax Identity GRU LSTM RNN GRUCell LSTMCell RNNCell MultiheadAttention TransformerEncoderLayer
LossBase MSELoss L1Loss SmoothL1Loss BCELoss BCEWithLogitsLoss CrossEntropyLoss NLLLoss SoftmaxCrossEntropyWithLogits
""".split()

# Layers whose parameters and types are another's.
ALIKE = {
    "ReLU ReLU6 LeakyReLU ELU SeLU CELU GELU FastGelu SiLU Mish Sigmoid LogSigmoid": Elementwise,
    "Tanh HSwish HSigmoid Hardtanh Softsign Dropout Dropout1d Dropout2d": Elementwise,
    "AdaptiveMaxPool1d": AdaptiveAvgPool1d,
    "AdaptiveMaxPool2d": AdaptiveAvgPool2d,
    "LogSoftmax": Softmax,
    "ReflectionPad2d ReplicationPad2d": ZeroPad2d,
    "Adam AdamWeightDecay Adagrad Adadelta AdaMax Lamb Momentum RMSProp SGD": Optimizer,
}


class LossBase(Cell):
    def __init__(self, reduction: str = "mean") -> None:
        self.reduction = reduction

    def get_loss(self, x: Array, weights: float = 1.0) -> Value:
        return losses.reduced(x, self.reduction)


class MSELoss(LossBase):
    def construct(self, logits: Array, labels: Array) -> Value:
        return losses.pairwise(logits, labels, self.reduction)


class L1Loss(MSELoss):
    pass


class SmoothL1Loss(MSELoss):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        self.reduction = reduction


class BCELoss(LossBase):
    def __init__(self, weight: Array = None, reduction: str = "mean") -> None:
        self.reduction = reduction

    def construct(self, logits: Array, labels: Array) -> Value:
        return losses.binary(logits, labels, None, self.reduction)


class BCEWithLogitsLoss(BCELoss):
    def __init__(self, reduction: str = "mean", weight: Array = None, pos_weight: Value = None) -> None:
        self.reduction = reduction


class CrossEntropyLoss(LossBase):
    def __init__(
        self, weight: Array = None, ignore_index: Value = -100, reduction: str = "mean", label_smoothing: float = 0.0
    ) -> None:
        self.reduction, self._weight = reduction, weight

    def construct(self, logits: Array, labels: Array) -> Value:
        return losses.cross_entropy(logits, labels, self._weight, self.reduction, losses.by_class)


class NLLLoss(LossBase):
    def __init__(self, weight: Array = None, ignore_index: Value = -100, reduction: str = "mean") -> None:
        self.reduction = reduction

    def construct(self, logits: Array, labels: Array) -> Value:
        return losses.by_class(logits, labels, self.reduction)


class SoftmaxCrossEntropyWithLogits(LossBase):
    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        self.sparse, self.reduction = sparse, reduction

    def construct(self, logits: Array, labels: Array) -> Value:
        if self.sparse:
            return losses.by_class(logits, labels, self.reduction)
        if len(shape_of(labels)) == 1 and dtype_of(labels) not in FLOATS:
            message = f"takes one-hot {dtype_of(logits)} labels of shape {shape_of(logits)}, "
            message += f"but they are {dtype_of(labels)} class numbers"
            return fail("dtype-mismatch", message, "build it with sparse=True")
        return losses.reduced(infer("SoftmaxCrossEntropyWithLogits", logits, labels)[0], self.reduction)


def named(model: Value, name: str) -> Value:
    """Messages call a layer by its class."""

    class Alike(model):  # type: ignore[misc]
        pass

    Alike.__name__ = name
    return Alike


FROM_PYTORCH = {
    "Module": "nn.Cell",
    "ModuleList": "nn.CellList",
    "Sequential": "nn.SequentialCell",
    "functional": "mindspore.ops",
    "ConvTranspose2d": "nn.Conv2dTranspose",
}
CLASSES = {name: named(model, name) for names, model in ALIKE.items() for name in names.split()}


def __getattr__(name: str) -> Value:
    if name in FROM_PYTORCH:
        suspect("no-such-attribute", "is PyTorch's, and is not in mindspore.nn", f"write {FROM_PYTORCH[name]}")
    return CLASSES.get(name)
