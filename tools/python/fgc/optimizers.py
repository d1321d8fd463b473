"""Says what one of MindSpore's optimizers does in the terms of fgc's own, which parameter servers run, or refuses."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import nn
from numpy.typing import NDArray

from .command import Error, make_error


class _Method(NamedTuple):
    name: str
    slots: dict[str, str]  # The optimizer's attributes that hold state for each weight, by fgc's prefix for it.
    settings: dict[str, str]  # Its attributes, by fgc's name for them.


_BETAS = {"beta1": "beta1", "beta2": "beta2", "epsilon": "eps"}
_ADAM = {"moment1": "moment1", "moment2": "moment2"}, {**_BETAS, "nesterov": "use_nesterov"}
_METHODS = {
    nn.SGD: _Method("sgd", {"accum": "accum", "stat": "stat"}, {"momentum": "momentum", "nesterov": "nesterov"}),
    nn.Momentum: _Method("momentum", {"moments": "moments"}, {"momentum": "momentum", "nesterov": "use_nesterov"}),
    nn.Adam: _Method("adam", *_ADAM),
    nn.LazyAdam: _Method("lazy-adam", *_ADAM),
    nn.AdamWeightDecay: _Method("adamw", {"adam_m": "moments1", "adam_v": "moments2"}, _BETAS),
    nn.RMSProp: _Method(
        "rmsprop",
        {"mean_square": "ms", "moment": "moment"},
        {"rho": "decay", "momentum": "momentum", "epsilon": "epsilon"},
    ),
    nn.Adagrad: _Method("adagrad", {"accum": "accum"}, {}),
    nn.FTRL: _Method("ftrl", {"moments": "moments", "linear": "linear"}, {"l1": "l1", "l2": "l2"}),
}
# The arguments that must keep their defaults.
_DEFAULTS = {
    "loss_scale": 1,
    "dampening": 0,
    "use_amsgrad": False,
    "use_offload": False,
    "centered": False,
    "update_slots": True,
    "lr_power": -0.5,
}
_COUNTERS = ("global_step", "beta1_power", "beta2_power")


def refusal(subject: str, advice: str) -> Error:
    return make_error("E0102", f"parameter servers cannot run {subject}", f"{advice}, or train without servers")


def _number(value: Any) -> Any:
    return value.asnumpy().item() if isinstance(value, ms.Tensor) else value


class Optimizer:
    def __init__(self, optimizer: Any) -> None:
        self._optimizer, self._kind = optimizer, type(optimizer).__name__
        if type(optimizer) not in _METHODS:
            kinds = ", ".join(kind.__name__ for kind in _METHODS)
            raise refusal(f"the optimizer {self._kind}", f"use one of MindSpore's own {kinds}")
        self._method = _METHODS[type(optimizer)]
        self._arguments = getattr(optimizer, "init_args", {})
        self.weights: list[ms.Parameter] = list(optimizer.parameters)
        self._is_lazy = self._method.name in ("lazy-adam", "ftrl") or getattr(optimizer, "use_lazy", False)
        if optimizer.is_group:
            raise refusal(f"{self._kind} with parameter groups", "give it one list of parameters")
        if optimizer.dynamic_weight_decay:
            raise refusal(f"{self._kind} with a schedule as its `weight_decay`", "give it a number")
        for name, default in _DEFAULTS.items():
            if (value := getattr(optimizer, name, self._arguments.get(name, default))) != default:
                raise refusal(f"{self._kind} with `{name}={value}`", f"leave that at {default}")

    def is_for_same(self, other: Optimizer | None) -> bool:
        return other is not None and other._optimizer is self._optimizer

    def settings(self) -> dict[str, Any]:
        """As they are now, since some are parameters."""
        optimizer, method = self._optimizer, self._method
        settings = {name: _number(getattr(optimizer, held)) for name, held in method.settings.items()}
        settings["method"] = "lazy-adam" if getattr(optimizer, "use_lazy", False) else method.name
        settings["weight_decay"] = _number(optimizer.weight_decay) if optimizer.exec_weight_decay else 0
        if method.name in ("adagrad", "ftrl"):
            settings["initial_accumulator"] = self._arguments["accum" if method.name == "adagrad" else "initial_accum"]
        return settings

    def slots_of(self, position: int) -> dict[str, ms.Parameter]:
        """The state for one of the weights, by its prefix."""
        return {prefix: getattr(self._optimizer, held)[position] for prefix, held in self._method.slots.items()}

    def state(self) -> dict[str, ms.Parameter]:
        """The weights and all the state, by the names that fgc's step has for them."""
        state = {name: getattr(self._optimizer, name) for name in _COUNTERS if hasattr(self._optimizer, name)}
        for position, weight in enumerate(self.weights):
            state[weight.name] = weight
            state.update({f"{prefix}.{weight.name}": slot for prefix, slot in self.slots_of(position).items()})
        return state

    def updates_done(self) -> int:
        return int(_number(self._optimizer.global_step))

    def rates(self, count: int) -> NDArray[np.float32]:
        """For the next updates."""
        rate, first = self._optimizer.learning_rate, self.updates_done()
        if not self._optimizer.dynamic_lr:
            return np.full(count, _number(rate), np.float32)
        return np.array([_number(rate(ms.Tensor([first + i], ms.int32))) for i in range(count)], np.float32)

    def note_update(self) -> None:
        """SGD with momentum has a flag for each element, which an update clears. fgc's does not need one."""
        if self._method.name == "sgd" and _number(self._optimizer.momentum) > 0:
            for flags in self._optimizer.stat:
                if not flags.has_init and flags.asnumpy().flat[:1].any():
                    flags.set_data(ms.Tensor(np.zeros(flags.shape, np.float32)))

    def check_weights(self) -> None:
        optimizer = self._optimizer
        for weight, decays in zip(self.weights, optimizer.decay_flags):
            if weight.dtype != ms.float32:
                raise refusal(f"an update of `{weight.name}`, which is {weight.dtype}", "keep it in float32")
            if not weight.requires_grad:
                subject = f"an optimizer that holds `{weight.name}`, whose `requires_grad` is off"
                raise refusal(subject, "make the optimizer again, without it")
            is_exempt = self._method.name != "ftrl" and ("gamma" in weight.name or "beta" in weight.name)
            if optimizer.exec_weight_decay and decays == is_exempt:
                subject = f"the weight decay of `{weight.name}`, since its name says otherwise than `decay_flags`"
                raise refusal(subject, "name the weights before making the optimizer")

    def _sums_repeats(self) -> bool:
        """`target` reads "CPU" from the start, but only setting it chooses the kernels that do."""
        if self._method.name == "ftrl":
            return bool(self._optimizer.sparse_opt.name == "FusedSparseFtrl")
        return not self._optimizer._is_device

    def check_lookups(self, sparse: Collection[str], in_rows: Collection[str]) -> None:
        """MindSpore gives the `sparse` weights a gradient of rows, and fgc is lazy for those `in_rows`."""
        optimizer, is_adam = self._optimizer, self._method.name == "adam"
        for name in (weight.name for weight in self.weights if self._is_lazy or is_adam):
            if name in in_rows and name not in sparse:
                subject = (
                    f"{self._kind} on `{name}`: they would update only the rows that were looked up, and MindSpore all"
                )
                raise refusal(subject, "look it up with nn.EmbeddingLookup alone, or use nn.Adam")
            if name not in sparse:
                continue
            if not self._sums_repeats():
                subject = (
                    f"{self._kind} on `{name}`: they add up the gradients of a repeated id, and MindSpore does not"
                )
                raise refusal(subject, 'set `optimizer.target = "CPU"`, with which MindSpore does too')
            if self._is_lazy and name not in in_rows:
                subject = f"{self._kind} on `{name}`, which is not only looked up by ids that are known beforehand"
                raise refusal(subject, "use it only in lookups, or use nn.Adam")
            if not self._is_lazy and (optimizer.exec_weight_decay or optimizer.use_nesterov):
                subject = f"Adam with `weight_decay` or `use_nesterov` on `{name}`, whose gradient is sparse"
                raise refusal(subject, "look it up with nn.Embedding, or use nn.LazyAdam")
