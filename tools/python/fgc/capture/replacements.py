"""The methods and functions that refuse a CPU, or fail on one, before they call any primitive."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms

from .recorder import current


def _apply(name: str, *arguments: Any) -> Any:
    recorder: Any = current.recorder
    return recorder.apply(name, arguments)


def _repeat(x: ms.Tensor, *counts: Any, repeats: Any = None) -> Any:
    given = repeats if repeats is not None else counts[0] if isinstance(counts[0], (tuple, list)) else counts
    return _apply("Repeat", x, tuple(map(int, given)))


def _einsum(equation: str, *operands: Any) -> Any:
    tensors = operands[0] if isinstance(operands[0], (tuple, list)) else operands
    floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    promoted = [x.to(floats[0]) if floats and not (x.is_floating_point() or x.is_complex()) else x for x in tensors]
    return _apply("EinsumExt", equation, tuple(promoted))


def _fill_diagonal(x: ms.Tensor, fill_value: Any, wrap: bool = False) -> Any:
    return _apply("InplaceFillDiagonal", x, fill_value, wrap)


def _kth_value(x: ms.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _apply("Kthvalue", x, k, dim, keepdim)


def _new_full(x: ms.Tensor, size: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    return ms.mint.full(tuple(size), fill_value, dtype=dtype or x.dtype)


def _bernoulli(x: ms.Tensor, p: Any, seed: Any, offset: Any) -> Any:
    return _apply("InplaceBernoulliScalar", x, p, seed, offset)


def _convolution(rank: int) -> Callable[..., Any]:
    def convolve(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
    ) -> Any:
        name = f"Conv{rank}D{'Padding' if isinstance(padding, str) else 'Ext'}"
        return _apply(name, input, weight, bias, stride, padding, dilation, groups)

    return convolve


def _max_pool(x: ms.Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, _: bool) -> Any:
    return _apply("MaxPoolWithIndices", x, size, stride or size, padding, dilation, ceil_mode)


METHODS: dict[str, Callable[..., Any]] = {
    "fill_diagonal_": _fill_diagonal,
    "kthvalue": _kth_value,
    "new_full": _new_full,
    "repeat": _repeat,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "bernoulli_": _bernoulli,
    "einsum": _einsum,
    **{f"conv{rank}d": _convolution(rank) for rank in (1, 2, 3)},
}
PRIMITIVES: dict[str, Callable[..., Any]] = {"FuncMaxPool2D": _max_pool}
