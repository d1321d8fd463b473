"""The layers of mindspore.mint.nn."""

from . import layers, nn
from .dtypes import float32
from .intrinsics import DType, Shape, Value, tensor, unknown, weight

__all__ = """
ReLU GELU SiLU Sigmoid Tanh Dropout Identity BatchNorm1d BatchNorm2d GroupNorm AdaptiveAvgPool2d MSELoss L1Loss Linear
Conv2d Embedding LayerNorm
""".split()

ReLU, GELU, SiLU, Sigmoid, Tanh, Dropout = nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Tanh, nn.Dropout
Identity, AdaptiveAvgPool2d, MSELoss, L1Loss = layers.Identity, layers.AdaptiveAvgPool2d, nn.MSELoss, nn.L1Loss


class BatchNorm2d(layers.BatchNorm2d):
    def __init__(
        self,
        num_features: Value,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features if affine or track_running_stats else unknown())


class BatchNorm1d(BatchNorm2d):
    _ranks = (2, 3)


class GroupNorm(layers.GroupNorm):
    def __init__(self, num_groups: Value, num_channels: Value, eps: float = 1e-5, affine: bool = True) -> None:
        super().__init__(num_groups, num_channels if affine else unknown())


class Linear(layers.Dense):
    def __init__(
        self,
        in_features: Value,
        out_features: Value,
        bias: bool = True,
        weight_init: Value = None,
        bias_init: Value = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(
            in_features, out_features, weight_init, has_bias=bias, dtype=float32 if dtype is None else dtype
        )


class Conv2d(layers.Conv2d):
    def __init__(
        self,
        in_channels: Value,
        out_channels: Value,
        kernel_size: Shape,
        stride: Value = 1,
        padding: Value = 0,
        dilation: Value = 1,
        groups: Value = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding if isinstance(padding, str) else "pad",
            padding,
            dilation,
            groups,
            bias,
        )


class Embedding(layers.Embedding):
    def __init__(self, num_embeddings: Value, embedding_dim: Value, padding_idx: Value = None) -> None:
        super().__init__(num_embeddings, embedding_dim)


class LayerNorm(layers.LayerNorm):
    def __init__(
        self, normalized_shape: Shape, eps: float = 1e-5, elementwise_affine: bool = True, bias: bool = True
    ) -> None:
        self.gamma = weight(tensor(normalized_shape, float32))
