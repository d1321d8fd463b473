"""mindspore.mint and its nn.functional, which follow PyTorch's signatures."""

from . import ops, windows
from .intrinsics import Array, Axes, DType, Shape, Value, infer, is_tensor, unknown

__all__ = """
mean max min argmin softmax log_softmax cat concat stack split chunk transpose permute flatten narrow gather
index_select topk ones linear conv2d
""".split()

SHARED_WITH_OPS = """
add div where matmul bmm mm outer reshape unsqueeze tile broadcast_to masked_select nonzero clamp clip
zeros full zeros_like ones_like rand randn eye arange argmax sum pad interpolate adaptive_avg_pool2d
mse_loss l1_loss cross_entropy nll_loss isnan isfinite logical_not
""".split()


def __getattr__(name: str) -> Value:
    return getattr(ops, name) if name in [*SHARED_WITH_OPS, *ops.SAME_TYPE, *ops.OF_FLOATS, *ops.BINARY] else unknown()


def mean(input: Array, dim: Axes = None, keepdim: bool = False, *, dtype: DType = None) -> Value:
    return ops.mean(input if dtype is None else ops.cast(input, dtype), dim, keepdim)


def max(input: Array, dim: Axes = None, keepdim: bool = False) -> Value:
    if is_tensor(dim):
        return infer("Maximum", input, dim)
    if dim is None:
        return ops.reduce(input, None, False)
    return ops.max(input, dim, keepdim) if isinstance(dim, int) and is_tensor(input) else unknown()


def argmin(input: Array, dim: Axes = None, keepdim: bool = False) -> Value:
    return ops.argmax(input, dim, keepdim)


def permute(input: Array, dims: Axes) -> Value:
    return ops.transpose(input, dims)


def narrow(input: Array, dim: Axes, start: Value, length: Value) -> Value:
    return ops.narrow(input, dim, start, length)


def index_select(input: Array, dim: Axes, index: Value) -> Value:
    return ops.index_select(input, dim, index)


def topk(input: Array, k: Value, dim: Axes = -1, largest: bool = True, sorted: bool = True) -> Value:
    return infer("TopkExt", input, k, dim)


def ones(size: Shape, *, dtype: DType = None) -> Value:
    return ops.zeros(size, dtype)


def softmax(input: Array, dim: Axes = None, *, dtype: DType = None) -> Value:
    return ops.softmax(input, -1 if dim is None else dim, dtype=dtype)


def cat(tensors: Value, dim: Axes = 0) -> Value:
    return ops.concat(tensors, dim)


def stack(tensors: Value, dim: Axes = 0) -> Value:
    return ops.stack(tensors, dim)


def split(tensor: Array, split_size_or_sections: Value, dim: Axes = 0) -> Value:
    return ops.split(tensor, split_size_or_sections, dim)


def chunk(input: Array, chunks: Value, dim: Axes = 0) -> Value:
    return ops.chunk(input, chunks, dim)


def transpose(input: Array, dim0: Axes, dim1: Axes) -> Value:
    return ops.swapaxes(input, dim0, dim1)


def flatten(input: Array, start_dim: Axes = 0, end_dim: Axes = -1) -> Value:
    return infer("FlattenExt", input, start_dim, end_dim)


def gather(input: Array, dim: Axes, index: Value) -> Value:
    return ops.gather_elements(input, dim, index)


def linear(input: Array, weight: Array, bias: Array = None) -> Value:
    return ops.dense(input, weight, bias)


def conv2d(
    input: Array,
    weight: Array,
    bias: Array = None,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
) -> Value:
    return windows.convolve(
        input, weight, stride, padding if isinstance(padding, str) else "pad", padding, dilation, groups
    )


min, concat, log_softmax = max, cat, softmax
