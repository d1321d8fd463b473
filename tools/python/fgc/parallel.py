"""Reads what `set_auto_parallel_context` asks for. MindSpore cannot shard on a CPU, so it is shown one device."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import mindspore as ms
from mindspore.communication import GlobalComm

from .collectives import count_workers
from .command import Error, make_error
from .internals import parallel_context
from .ranks import Ranks, ranks

_STAND_ALONE, _DATA = "stand_alone", "data_parallel"
_AUTOMATIC = ("semi_auto_parallel", "auto_parallel")
# The settings that would change the results, each with the values that fgc supports and what to do about another.
_LIMITED: dict[str, tuple[tuple[Any, ...], str]] = {
    "pipeline_stages": ((1,), "leave it at 1, and split the weights with `shard`"),
    "auto_pipeline": ((False,), "leave it off, and split the weights with `shard`"),
    "grad_accumulation_step": ((0, 1), "leave it at 1, and use boost's `grad_accumulation`"),
    "dataset_strategy": (("data_parallel", "full_batch", []), "use 'data_parallel' or 'full_batch'"),
    "loss_repeated_mean": ((True,), "leave it on, which gives the gradient of one device"),
}


class Sharding(NamedTuple):
    mode: str
    devices: int
    full_batch: bool
    strategies: str  # The path of a strategy checkpoint, or nothing.
    feeds_shards: bool  # This process is one rank, and has only its own rows of a batch.
    ranks: Ranks  # Its programs are lost with it.


_hidden: Sharding | None = None  # What the context asked for, while `as_one_device` has changed it.


def _unsupported(name: str, advice: str) -> Error:
    value = ms.get_auto_parallel_context(name)
    return make_error("E0102", f"fgc cannot shard with `{name}={value!r}` in the parallel context", advice)


@functools.cache
def _warn_of_summed_gradients() -> None:
    logging.getLogger("fgc").warning(
        "under data_parallel, fgc takes the gradient of the whole batch's loss. With gradients_mean=False, MindSpore "
        "adds the devices' gradients, which is device_num times as much if the loss is a mean"
    )


def _check_settings(mode: str) -> None:
    setting = ms.get_auto_parallel_context
    for name, (supported, advice) in _LIMITED.items():
        if setting(name) not in supported:
            raise _unsupported(name, advice)
    if mode in _AUTOMATIC and setting("gradients_mean"):
        raise _unsupported("gradients_mean", f"leave it off: under {mode}, the gradient is that of the whole batch")
    if mode == _DATA and setting("full_batch"):
        raise _unsupported("full_batch", "leave it off under data_parallel, or use semi_auto_parallel or auto_parallel")
    if mode == _DATA and not setting("gradients_mean"):
        _warn_of_summed_gradients()


def _count_devices(job: Ranks) -> int:
    if not parallel_context.get_device_num_is_set():
        return job.size
    devices: int = parallel_context.get_device_num()
    if job.launcher and job.size != devices:
        message = f"{job.launcher} started {job.size} ranks, but `device_num` is {devices}"
        raise make_error("E0702", message, f"give {job.launcher}'s -n and `device_num` the same number")
    return devices


def current_sharding() -> Sharding | None:
    """None if there is one device, or if the workers share their gradients through MindSpore's own communication."""
    mode = parallel_context.get_parallel_mode()
    if mode == _STAND_ALONE:
        return _hidden
    if mode not in _AUTOMATIC and (mode != _DATA or GlobalComm.INITED):
        return None
    if count_workers() > 1:
        advice = "start the script with mpirun, and leave out `communication.init()`; or use data_parallel"
        raise make_error("E0102", f"fgc cannot run {mode} over MindSpore's own communication", advice)
    job = ranks()
    devices = _count_devices(job)
    if mode == _DATA and devices == 1:
        return None
    _check_settings(mode)
    full_batch = parallel_context.get_full_batch()
    strategies = "" if mode == _DATA else parallel_context.get_strategy_ckpt_load_file()
    return Sharding(mode, devices, full_batch, strategies, job.size > 1 and not full_batch, job)


@contextlib.contextmanager
def as_one_device() -> Iterator[None]:
    """In this block, MindSpore builds stand-alone graphs, which keep their strategies, and takes the weights for whole,
    as they are. `current_sharding` gives what it gave before."""
    global _hidden
    sharding = current_sharding()
    if sharding is None or parallel_context.get_parallel_mode() == _STAND_ALONE:
        yield
        return
    outer, _hidden = _hidden, sharding
    parallel_context.set_parallel_mode(_STAND_ALONE)
    parallel_context.set_full_batch(False)
    try:
        yield
    finally:
        parallel_context.set_full_batch(sharding.full_batch)
        parallel_context.set_parallel_mode(sharding.mode)
        _hidden = outer
