"""`mindspore.Model`, whose networks run as compiled code. MindSpore builds the step, so it is exactly the user's."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import amp, nn, ops, train

from .batches import Batches, as_dataset
from .boost import Boost, fresh_boost_settings
from .command import Path
from .jitting import jit_cell
from .optimizers import refusal
from .parallel import as_one_device
from .programs import Options
from .servers import asks_for_servers, servers_for
from .sharded import Phases


def _no_gradient(gradient: Any) -> Any:
    return ops.zeros_like(gradient)


@contextlib.contextmanager
def _frozen_as_in_this_mode(step: nn.Cell) -> Iterator[None]:
    """Eager mode gives a weight no gradient once its `requires_grad` is off, but a graph does."""
    optimizers = [cell for _, cell in step.cells_and_names() if isinstance(cell, nn.Optimizer)]
    frozen = [weight for optimizer in optimizers for weight in optimizer.parameters if not weight.requires_grad]
    with contextlib.ExitStack() as stack:
        for weight in frozen if ms.get_context("mode") == ms.PYNATIVE_MODE else []:
            weight.requires_grad = True  # Only such a weight takes a hook.
            try:
                stack.callback(weight.register_hook(_no_gradient).remove)
            finally:
                weight.requires_grad = False
        yield


class Model(ms.Model):  # type: ignore[misc]
    """Beyond what MindSpore does on a CPU, it takes any iterable of batches, scales the loss, and has sink mode."""

    _train_network: Any
    _eval_network: Any
    _predict_network: Any
    _loss_scale_manager: Any
    _loss_scale_manager_set: bool
    _boost_level: str

    def __init__(
        self,
        *arguments: Any,
        servers: int = 0,
        on_server: Any = (),
        embedding_cache: int = 0,
        table_dir: Path | None = None,
        **named: Any,
    ) -> None:
        self._has_servers = asks_for_servers(servers, on_server, embedding_cache, table_dir)
        mode = ms.get_auto_parallel_context("parallel_mode")
        with as_one_device(), fresh_boost_settings():
            super().__init__(*arguments, **named)
        self._parallel_mode = mode
        step = self._train_network
        self.servers = servers_for(step, servers, on_server, embedding_cache, table_dir) if self._has_servers else None
        options = Options(phases=Phases(), servers=self.servers)
        self._boost.announce(self._network, step)
        while_compiling = functools.partial(_frozen_as_in_this_mode, step)
        self._train_network = jit_cell(step, options._replace(while_compiling=while_compiling))
        self._predict_network = jit_cell(self._predict_network, options)
        self._eval_network = None if self._eval_network is None else jit_cell(self._eval_network, options)
        self._sink_size: int | None = None
        self._is_training = self._is_built = False

    def train(self, epoch: int, train_dataset: Any, *arguments: Any, **named: Any) -> None:
        with as_one_device():
            super().train(epoch, as_dataset(train_dataset), *arguments, **named)

    def fit(self, epoch: int, train_dataset: Any, valid_dataset: Any = None, *arguments: Any, **named: Any) -> None:
        validation = None if valid_dataset is None else as_dataset(valid_dataset)
        with as_one_device():
            super().fit(epoch, as_dataset(train_dataset), validation, *arguments, **named)

    def eval(self, valid_dataset: Any, *arguments: Any, **named: Any) -> Any:
        if not self._is_training:
            self._read_python_again(self._eval_network)
        with as_one_device():
            return super().eval(as_dataset(valid_dataset), *arguments, **named)

    def predict(self, *arguments: Any, **named: Any) -> Any:
        with as_one_device():
            return super().predict(*arguments, **named)

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """Compiles for the first batch of each data set, and runs nothing."""
        for is_train, dataset in ((True, train_dataset), (False, valid_dataset)):
            if dataset is not None and not isinstance(dataset, Iterator):  # That would lose its first batch.
                batches, network = self._exec_preprocess(is_train, as_dataset(dataset), False)
                network._fgc_dispatcher.compile(*next(iter(batches)))
        self._is_built = True

    def _read_python_again(self, *networks: Any) -> None:
        """Eager mode would see a change to a global or to a plain object, which only compiling again can find."""
        if ms.get_context("mode") == ms.PYNATIVE_MODE and not self._is_built:
            for network in networks:
                if network is not None:
                    network._fgc_dispatcher.refresh()
        self._is_built = False

    # The rest take the place of MindSpore's own.

    def _build_boost_network(self, named: dict[str, Any]) -> None:
        level = named.get("acc_level", self._boost_level)
        if self._has_servers and level != "O0":
            raise refusal(f"boost_level {level}", "leave it at O0")
        can_evaluate = self._metrics is not None or self._eval_network is not None
        self._boost = Boost(level, named.get("boost_config_dict"), self._optimizer is not None and can_evaluate)
        super()._build_boost_network(named)

    def _build_train_network(self) -> Any:
        """MindSpore refuses to scale the loss on a CPU, for lack of a kernel that fgc has."""
        manager = self._loss_scale_manager
        if not self._loss_scale_manager_set and self._amp_level == "O2":
            manager = amp.DynamicLossScaleManager()
        update = manager and self._optimizer and manager.get_update_cell()
        if update is None:
            return self._boost.completed(super()._build_train_network())
        given, self._loss_scale_manager, self._loss_scale_manager_set = self._loss_scale_manager, None, True
        unscaled = super()._build_train_network()
        self._loss_scale_manager = given
        step = self._boost.with_loss_scale(unscaled, update).set_train()
        step._dynamic_shape_inputs = unscaled.get_inputs()
        return step

    def _check_reuse_dataset(self, dataset: Any) -> None:
        """Skips MindSpore's check, since fgc has no device queue that would tie a data set to one model."""

    def _exec_preprocess(self, is_train: bool, dataset: Any, *arguments: Any, **named: Any) -> Any:
        if is_train and self._sink_size:
            named["epoch_num"] = -1  # Its epochs are not passes over the data.
        batches, network = super()._exec_preprocess(is_train, dataset, *arguments, **named)
        return Batches(batches, dataset, network), network

    def _train(self, epoch: int, train_dataset: Any, **named: Any) -> None:
        self._sink_size = named["sink_size"] if named["dataset_sink_mode"] else None
        self._read_python_again(self._train_network, self._eval_network)
        self._is_training = True
        try:
            super()._train(epoch, train_dataset, **named)
        finally:
            self._is_training = False

    def _train_process(self, *arguments: Any) -> None:
        (self._train_in_sink_mode if self._sink_size else super()._train_process)(*arguments)

    def _train_in_sink_mode(
        self, epochs: int, dataset: Any, callbacks: Any, facts: Any, initial_epoch: int, validation: Any
    ) -> None:
        """As on a device, the step callbacks come once an epoch, and the next epoch goes on where this one stops."""
        batches, network = self._exec_preprocess(True, dataset, False)
        is_whole = self._sink_size == dataset.get_dataset_size()
        endless = itertools.chain.from_iterable(itertools.repeat(batches))
        facts.dataset_sink_mode, context = True, train.RunContext(facts)
        callbacks.on_train_begin(context)
        for epoch in range(initial_epoch, epochs):
            facts.cur_epoch_num = self._current_epoch_num = epoch + 1
            callbacks.on_train_epoch_begin(context)
            callbacks.on_train_step_begin(context)
            self._check_network_mode(network, True)
            taken = batches if is_whole else itertools.islice(endless, self._sink_size)
            calls = network._fgc_dispatcher.call_each(taken) if self.servers else ((1, b, network(*b)) for b in taken)
            for steps, batch, outputs in calls:
                facts.cur_step_num += steps
                facts.train_dataset_element, facts.net_outputs = batch, outputs
            callbacks.on_train_step_end(context)
            self._eval_during_train(validation, facts, callbacks)
            callbacks.on_train_epoch_end(context)
            facts.pop("metrics", None)
            facts.pop("eval_results", None)
            if context.get_stop_requested():
                break
        callbacks.on_train_end(context)
