"""A `Model`'s boost level. MindSpore rewrites the network and the optimizer; this mends what it gets wrong, refuses
what cannot work, and tells the user how the mathematics has changed."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from mindspore import boost, nn
from mindspore.boost.less_batch_normalization import CommonHeadLastFN

from .command import Error, make_error
from .internals import boost_module
from .turns import Turns

_FEATURES = ("less_bn", "grad_freeze", "adasum", "grad_accumulation", "dim_reduce", "loss_scale_group")
_LEVELS = {"O0": _FEATURES[:0], "O1": _FEATURES[:2], "O2": _FEATURES[:3]}
_CENTRALISED_MULTIPLE = 16  # MindSpore leaves a gradient alone unless its second extent is a multiple of this.
_NOT_REWRITTEN = (
    "has no effect, since MindSpore rewrites a Model only if it has an optimizer, and metrics or an eval_network"
)

_building = Turns()


@contextlib.contextmanager
def fresh_boost_settings() -> Iterator[None]:
    """MindSpore keeps the first Model's settings for the whole process, and writes manual ones into its table of
    levels. A Model that is built in this block neither sees nor leaves any."""
    with _building.take():
        kept = boost.AutoBoost._instance, boost_module._boost_config_level
        boost.AutoBoost._instance = None
        boost_module._boost_config_level = {
            level: {name: name in features for name in _FEATURES} for level, features in _LEVELS.items()
        }
        try:
            yield
        finally:
            boost.AutoBoost._instance, boost_module._boost_config_level = kept


def _refusal(message: str, feature: str, otherwise: str = "") -> Error:
    advice = f'turn it off with boost_config_dict={{"boost": {{"mode": "manual", "{feature}": False}}}}{otherwise}'
    return make_error("E0102", message, advice)


def _names(names: list[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"


def _centralised(optimizer: Any) -> list[str]:
    """The weights whose gradients lose their mean. Under `grad_freeze`, the first optimizer has all the weights."""
    optimizer = getattr(optimizer, "opts", [optimizer])[0]
    optimizer = optimizer.opt if isinstance(optimizer, nn.LARS) else optimizer
    flags = optimizer.grad_centralization_flags if optimizer.is_group else ()
    return [
        weight.name
        for weight, is_on in zip(optimizer.parameters, flags)
        if is_on and weight.ndim > 1 and weight.shape[1] % _CENTRALISED_MULTIPLE == 0
    ]


class Boost:
    """Make it inside `fresh_boost_settings`, before MindSpore reads the settings."""

    def __init__(self, level: str, settings: Mapping[str, Any] | None, rewrites: bool) -> None:
        self._settings, self._rewrites = boost.AutoBoost(level, settings or ""), rewrites
        is_on = self._settings.boost_config
        self._features = [name for name in _FEATURES if is_on[name] and self._settings.level != "O0"]
        self._is_ignored = self._settings.level == "O0" and any(is_on.values())
        for feature in ("dim_reduce", "loss_scale_group"):
            if feature in self._features:
                raise _refusal(f"fgc does not support boost's `{feature}`", feature)
        accumulates = "grad_accumulation" in self._features and self._settings.grad_accumulation_step > 1
        if accumulates and rewrites and "grad_freeze" in self._features:
            raise _refusal("MindSpore cannot combine boost's `grad_freeze` with `grad_accumulation`", "grad_freeze")

    def completed(self, step: nn.Cell) -> nn.Cell:
        """The step that MindSpore has built, made to return its loss."""
        if isinstance(step, boost.BoostTrainOneStepCell):
            if step.enable_adasum:
                raise _refusal("fgc does not support boost's `adasum` between 16 or more workers", "adasum")
            step.sense_flag = True  # Its other branch lacks a `return`. The scale is 1 unless the user gave one.
        return step

    def with_loss_scale(self, unscaled: nn.Cell, update: nn.Cell) -> nn.Cell:
        """A step like `unscaled` whose loss is scaled, with a cell that updates the scale."""
        self.completed(unscaled)
        if isinstance(unscaled.optimizer, boost.FreezeOpt):
            message = "MindSpore cannot combine boost's `grad_freeze` with a loss scale that detects overflow"
            raise _refusal(message, "grad_freeze", ", or pass loss_scale_manager=None")
        if not getattr(unscaled, "use_grad_accumulation", False):
            return nn.TrainOneStepWithLossScaleCell(unscaled.network, unscaled.optimizer, update)
        step = boost.BoostTrainOneStepWithLossScaleCell(unscaled.network, unscaled.optimizer, update)
        step.gpu_target = True  # It then looks at the gradients, and not at a register of Ascend's.
        return step

    def announce(self, network: nn.Cell, step: nn.Cell) -> None:
        """As a warning, it is seen without any setting up of logging."""
        log = logging.getLogger("fgc")
        if self._is_ignored:
            log.warning("boost_config_dict has no effect at boost_level O0")
        lines = [f"  {name}: {line}" for name in self._features for line in self._effects(name, network, step)]
        if lines:
            log.warning(
                "boost_level %s can change the mathematics of training. Here:\n%s",
                self._settings.level,
                "\n".join(lines),
            )

    def _effects(self, feature: str, network: nn.Cell, step: nn.Cell) -> Iterator[str]:
        """Read from what MindSpore has built, where that may differ from what was asked for."""
        if feature == "adasum":
            yield "has no effect, since it needs 16 or more of MindSpore's own workers"
        elif feature == "grad_accumulation":
            count = getattr(step, "max_accumulation_step", 1)
            yield (
                f"the weights change once in {count} steps, by the mean of their gradients"
                if count > 1
                else "has no effect without an optimizer and a `grad_accumulation_step` above 1"
            )
        elif not self._rewrites:
            yield _NOT_REWRITTEN
        elif feature == "less_bn":
            yield from self._effects_of_less_bn(network, step.optimizer)
        else:
            yield self._effect_of_freezing(step.optimizer)

    def _effects_of_less_bn(self, network: nn.Cell, optimizer: nn.Cell) -> Iterator[str]:
        yield "no batch norm is dropped, as on MindSpore's CPU backend"
        heads = [cell.weight.name for _, cell in network.cells_and_names() if isinstance(cell, CommonHeadLastFN)]
        if heads:
            yield (
                f"the Dense layer of {_names(heads)} loses its bias and activation, normalises its input and its "
                "weight's rows, and gains a trained `multiplier` (fn_flag)"
            )
        if centralised := _centralised(optimizer):
            yield f"the gradient of {_names(centralised)} loses its mean over all axes but the first (gc_flag)"
        yield "the optimizer is built again over all trainable weights, so any state that was loaded into it is lost"

    def _effect_of_freezing(self, optimizer: Any) -> str:
        counts = [len(variant.parameters) for variant in optimizer.opts]
        if len(counts) == 1:
            return "nothing is frozen with one group, but the optimizer is built again"
        turns = f"{len(counts)} optimizers take turns, each with its own moments and count of steps"
        frozen = counts[0] - min(counts)
        if not frozen:
            return f"{turns}; nothing is frozen, since the network has too few weights for so many groups"
        return f"{turns}, and a step leaves up to the first {frozen} of the {counts[0]} weights frozen"
