"""Carries out a compiled program's communication over MindSpore's own, between all the workers of the job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, communication, ops
from numpy.typing import NDArray

_COMBINERS = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}


def count_workers() -> int:
    return int(communication.get_group_size()) if communication.GlobalComm.INITED else 1


def exchange(kind: str, combiner: str, operands: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]) -> None:
    """Fills the results. Several operands, such as the gradients of a step, travel as one message."""
    group = communication.GlobalComm.WORLD_COMM_GROUP
    if kind == "AllGather":
        primitive = ops.AllGather(group)
    elif kind == "AlltoAll":
        primitive = ops.AlltoAll(count_workers(), 0, 0, group)
    else:
        primitive = getattr(ops, kind)(_COMBINERS[combiner], group)
    received = primitive(Tensor.from_numpy(np.concatenate([operand.ravel() for operand in operands]))).asnumpy()
    for result, part in zip(results, np.split(received, np.cumsum([result.size for result in results]))):
        result[...] = part.reshape(result.shape)
