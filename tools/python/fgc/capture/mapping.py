"""`vmap` as a loop. MindSpore's own exists only in its graph compiler, which capture holds off."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
from mindspore import nn, ops


def _paired(items: Any, axes: Any) -> Iterator[tuple[Any, Any]]:
    """One axis serves all the items."""
    if isinstance(axes, (tuple, list)) and len(axes) != len(items):
        raise ValueError(f"vmap is given {len(axes)} axes for {len(items)} values")
    return zip(items, axes if isinstance(axes, (tuple, list)) else [axes] * len(items))


def _lengths(value: Any, axes: Any) -> Iterator[int]:
    if isinstance(value, (tuple, list)):
        for item, axis in _paired(value, axes):
            yield from _lengths(item, axis)
    elif axes is not None:
        yield value.shape[axes]


def _part(value: Any, axes: Any, position: int) -> Any:
    if isinstance(value, (tuple, list)):
        return type(value)([_part(item, axis, position) for item, axis in _paired(value, axes)])
    return value if axes is None else value[(*[slice(None)] * (axes % value.ndim), position)]


def _stacked(results: Any, axes: Any) -> Any:
    if isinstance(results[0], (tuple, list)):
        return type(results[0])([_stacked(items, axis) for items, axis in _paired(list(zip(*results)), axes)])
    if axes is None or results[0] is None:
        return results[0]
    return ops.stack([item if isinstance(item, ms.Tensor) else ms.Tensor(item) for item in results], axes)


def vmap(function: Any, in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    def mapped(*arguments: Any) -> Any:
        is_ensemble = isinstance(function, nn.CellList)
        lengths = {*_lengths(arguments, in_axes), *([len(function)] if is_ensemble else [])}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"vmap needs axes of one length above zero, but they have {sorted(lengths)}")
        callees = function if is_ensemble else [function] * lengths.pop()
        results = [callee(*_part(arguments, in_axes, position)) for position, callee in enumerate(callees)]
        is_alone = isinstance(out_axes, tuple) and len(out_axes) == 1 and not isinstance(results[0], (tuple, list))
        return _stacked(results, out_axes[0] if is_alone else out_axes)

    return mapped
