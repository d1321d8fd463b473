"""The native code of a graph that MindSpore has compiled, with the weights and the assumptions of that graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from .code import Binding, Code
from .command import make_error
from .graphs import Graph, Pattern
from .library import Runner
from .sharded import RemoteCode
from .weights import Contents, Places, Watch, own_memory


def _written_memory(argument: ms.Tensor) -> NDArray[np.uint8]:
    memory = own_memory(argument)
    if memory is None:
        raise make_error("E0102", "the code writes to an argument that is a view", "pass the whole tensor, or a copy")
    return memory


class Compiled:
    def __init__(self, graph: Graph, patterns: Sequence[Pattern], code: Code | RemoteCode) -> None:
        self.patterns, self.result, self.weights = list(patterns), graph.result, graph.weights
        self._assumptions = graph.assumptions
        self._assumptions.settle()
        self._inputs, self._kinds = code.inputs, code.report["structure"][:-1]
        self._written_inputs = {position: f"<input {position}>" for position in code.written_inputs}
        self.written_constants: list[list[int]] = code.report["written_constants"]
        self.draws = code.draws
        # Whether a call has no side effect once copies are passed in place of the weights that it writes.
        self.keeps_to_itself = code.keeps_to_itself

        self._places = Places(graph.weights)
        self.locate_weights()
        self._binding = Binding(code, graph.weights) if isinstance(code, Code) else code
        self.written = self._binding.written
        self._watches: list[Watch] = []

    def locate_weights(self) -> bool:
        """This must come before each call, and says whether the weights still fit the program."""
        return self._places.locate()

    def is_current(self) -> bool:
        """Whether MindSpore would compile the same graph now. It locates the weights too."""
        return self._assumptions.hold() and self.locate_weights()

    def copy_written(self) -> Contents:
        return {name: self._places.memory[name].copy() for name in self.written}

    def snapshot(self) -> Contents:
        """Copies of all the weights. One that has not changed since the last time gets the same copy."""
        memory = self._places.memory
        self._watches = list(map(Watch.of, memory.values()))
        return dict(zip(memory, map(Watch.snapshot, self._watches)))

    def restore(self, snapshot: Contents) -> None:
        for name in self.written:
            self._places.memory[name][...] = snapshot[name]

    def _input_arrays(self, leaves: Sequence[Any]) -> Iterator[NDArray[Any]]:
        read = [leaf for position, leaf in enumerate(leaves) if position not in self._written_inputs]
        for leaf, (dtype, _) in zip(read, itertools.cycle(self._inputs)):
            elements = leaf.asnumpy() if isinstance(leaf, ms.Tensor) else np.array(leaf, dtype)
            yield elements if elements.flags.c_contiguous else elements.copy()

    def __call__(
        self,
        runner: Runner,
        leaves: Sequence[Any],
        generator: NDArray[np.uint64],
        stand_ins: Contents | None = None,
    ) -> list[Any]:
        """Maps the flattened arguments to the flattened result. A weight with a stand-in is not written."""
        memory = {**self._places.memory, **stand_ins} if stand_ins else self._places.memory
        written = {name: _written_memory(leaves[position]) for position, name in self._written_inputs.items()}
        results = self._binding.call(runner, memory, list(self._input_arrays(leaves)), generator, written)
        return [
            elements.item() if kind == "number" else ms.Tensor.from_numpy(elements.copy())
            for kind, elements in zip(self._kinds, results)
        ]
