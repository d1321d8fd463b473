"""One graph as a program for several ranks. Python keeps the weights whole, so they are right between any two calls."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .code import GENERATOR, as_reals, results_in
from .command import describe
from .library import Runner, bytes_of, dtype_of, show, types_of
from .parallel import Sharding
from .ranks import Ranks
from .weights import Watch

_log = logging.getLogger("fgc")


class Phases:
    """Programs that share weights, as training and evaluation do. The first decides how the weights are sliced."""

    def __init__(self) -> None:
        self.first: weakref.WeakValueDictionary[Sharding, ShardedCode] = weakref.WeakValueDictionary()

    def __reduce__(self) -> Any:
        return Phases, ()


class RemoteCode:
    """A program in the process of the ranks. It serves as both a `Code` and its `Binding`. This process has only its
    own rows of the inputs at `shards`."""

    written_inputs: Sequence[int] = ()
    keeps_to_itself = False

    def __init__(self, ranks: Ranks, graph: bytes, shards: list[int], **details: Any) -> None:
        self._ranks, self._shards = ranks, shards
        with ranks.turn():
            ranks.mailbox.write(graph)
            self.report = ranks.ask("compile", bytes=len(graph), **details)
        self._number: int = self.report["number"]
        weakref.finalize(self, ranks.dropped.append, self._number)
        self.inputs = types_of(self.report["inputs"])
        self._names: list[str] = self.report["weights"]
        self.draws = GENERATOR in self._names
        self.written = [name for name in self._names[: self.report["written"]] if name != GENERATOR]
        self._sent: dict[str, tuple[Watch, int]] = {}  # The version of each weight that the ranks have.

    def _write_more(self) -> dict[str, Any]:
        """Adds to a call's mailbox, and gives what to add to its request."""
        return {}

    def _read_more(self, reply: Mapping[str, Any]) -> None:
        """Takes the rest of a call's reply."""

    def _versions(self, memory: Mapping[str, Any]) -> dict[str, tuple[Watch, int]]:
        watches = {name: Watch.of(memory[name]) for name in self._names if name != GENERATOR}
        return {name: (watch, watch.version()) for name, watch in watches.items()}

    def _read(self, types: Sequence[tuple[str, list[int]]]) -> list[NDArray[Any]]:
        arrays = [np.empty(shape, dtype_of(dtype)) for dtype, shape in types]
        for array in arrays:
            self._ranks.mailbox.readinto(bytes_of(array).data)
        return arrays

    def _read_weights(self, weights: Sequence[NDArray[np.uint8]]) -> None:
        """Ctrl-C must not leave some of them new and the rest old."""
        start = self._ranks.mailbox.tell()

        def read() -> None:
            self._ranks.mailbox.seek(start)
            for weight in weights:
                self._ranks.mailbox.readinto(weight.data)

        try:
            read()
        except KeyboardInterrupt:
            read()
            raise

    def call(
        self,
        runner: Runner,
        memory: Mapping[str, Any],
        inputs: Sequence[NDArray[Any]],
        generator: NDArray[np.uint64],
        written_inputs: Mapping[str, NDArray[np.uint8]] | None = None,
    ) -> list[NDArray[Any]]:
        """As `Binding.call`. One that fails or is interrupted changes no weight. A step may be given the inputs of
        several calls, end to end."""
        reals = as_reals(inputs, self.inputs * (len(inputs) // max(len(self.inputs), 1)))
        weights = [bytes_of(generator) if name == GENERATOR else memory[name] for name in self._names]
        with self._ranks.turn():
            # Until this call has ended well, nothing is known of what the ranks hold.
            sent, self._sent, versions = self._sent, {}, self._versions(memory)
            changed = [i for i, name in enumerate(self._names) if name not in sent or sent[name] != versions[name]]
            for array in (*reals, *(weights[i] for i in changed)):
                self._ranks.mailbox.write(bytes_of(array).data)
            shapes = [array.shape for array in reals]
            shards = [i for i in range(len(reals)) if i % len(self.inputs) in self._shards]
            more = self._write_more()
            reply = self._ranks.ask("call", program=self._number, shapes=shapes, shards=shards, changed=changed, **more)
            slots = self._read(reply["results"])
            prints = [(texts, self._read(types)) for texts, types in reply["prints"]]
            self._read_weights([weights[i] for i in reply["weights"]])
            self._read_more(reply)
            self._sent = self._versions(memory) if reply["weights"] else versions
        for texts, values in prints:
            show(texts, values)
        return results_in(slots, self.report)


class ShardedCode(RemoteCode):
    def __init__(
        self, graph: bytes, sharding: Sharding, shards: list[int], phases: Phases, threads: int, is_lenient: bool
    ) -> None:
        earlier = None if is_lenient else phases.first.get(sharding)
        super().__init__(
            sharding.ranks,
            graph,
            shards,
            earlier=earlier._number if earlier else 0,
            threads=threads,
            is_lenient=is_lenient,
            mode=sharding.mode,
            devices=sharding.devices,
            full_batch=sharding.full_batch,
            strategies=sharding.strategies,
        )
        if not is_lenient:
            phases.first.setdefault(sharding, self)
            self._log_plan(sharding)

    def _log_plan(self, sharding: Sharding) -> None:
        if self._ranks.rank > 0:
            return
        for diagnostic in self.report["diagnostics"]:
            _log.warning("%s", describe(diagnostic))
        split = [
            f"`{name}` in {counts}" for name, counts in self.report["slices"].items() if max(counts, default=1) > 1
        ]
        _log.info("sharded over %d devices; slices of weights: %s", sharding.devices, ", ".join(split) or "none")
