"""Takes a TrainOneStepCell apart, so that fgc can build the same step around its network, with tables on servers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn
from numpy.typing import NDArray

from .optimizers import Optimizer, refusal

_LOSS, _OVERFLOW = 0, 3  # Among a step's results, as in compiler/training/step.h.
_STEPS = (nn.TrainOneStepCell, nn.TrainOneStepWithLossScaleCell)
_SCALERS = (type(None), nn.FixedLossScaleUpdateCell, nn.DynamicLossScaleUpdateCell)


class Step:
    def __init__(self, cell: Any) -> None:
        if type(cell) not in _STEPS:
            advice = "use nn.TrainOneStepCell or nn.TrainOneStepWithLossScaleCell itself"
            raise refusal(f"{type(cell).__name__}, which has its own way to call an optimizer", advice)
        self._cell, self.network, self.optimizer = cell, cell.network, Optimizer(cell.optimizer)
        self._scales = type(cell) is nn.TrainOneStepWithLossScaleCell
        scaler = getattr(cell, "loss_scaling_manager", None)
        if cell.sens != 1:
            raise refusal(f"a step with `sens={cell.sens}`", "scale the loss with nn.TrainOneStepWithLossScaleCell")
        if cell.return_grad:
            raise refusal("a step with `return_grad=True`", "leave that out")
        if type(cell.grad_reducer) is not nn.Identity:
            raise refusal("a step with a `grad_reducer`", "leave that out")
        if type(scaler) not in _SCALERS:
            raise refusal(f"the loss scale of {type(scaler).__name__}", "use MindSpore's fixed or dynamic one")
        self._scaler = scaler if type(scaler) is nn.DynamicLossScaleUpdateCell else None
        # fgc counts the steps since the scale changed, and MindSpore keeps two counts whose difference that is.
        self._clean_steps = ms.Tensor(np.zeros(1, np.int32))

    def description(self) -> dict[str, Any]:
        scale: dict[str, Any] | None = {} if self._scales else None
        if scaler := self._scaler:
            scale = {"factor": scaler.scale_factor.asnumpy().item(), "window": scaler.scale_window.asnumpy().item()}
        return {"trained": {weight.name: weight.shape for weight in self.optimizer.weights}, "loss_scale": scale}

    def state(self) -> dict[str, ms.Tensor]:
        """By the names that fgc's step has for it."""
        scale = (
            {"loss_scale": self._cell.scale_sense, "loss_scale_clean_steps": self._clean_steps} if self._scales else {}
        )
        return {**self.optimizer.state(), **scale}

    def begin(self, count: int) -> list[NDArray[Any]]:
        """Gives the inputs that follow each of so many batches."""
        if scaler := self._scaler:
            self._clean_steps.asnumpy()[0] = scaler.cur_iter.asnumpy() - scaler.last_overflow_iter.asnumpy() - 1
        return [self.optimizer.rates(count), np.array(self.optimizer.updates_done(), np.int64)]

    def end(self, results: Sequence[Sequence[float]], dtype: Any, rank: int) -> Any:
        """Takes each step's results, and gives what the cell would for the last."""
        if not all(each[_OVERFLOW] for each in results):
            self.optimizer.note_update()
        if scaler := self._scaler:
            steps = scaler.cur_iter.asnumpy().item() + len(results)
            scaler.cur_iter.set_data(steps)
            scaler.last_overflow_iter.set_data(steps - self._clean_steps.asnumpy().item() - 1)
        loss = ms.Tensor(np.full((1,) * rank, results[-1][_LOSS]).astype(dtype))
        if not self._scales:
            return loss
        return loss, ms.Tensor(bool(results[-1][_OVERFLOW])), ms.Tensor(self._cell.scale_sense.asnumpy().copy())
