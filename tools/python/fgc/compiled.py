"""One graph as native code, which reads and writes its weights in their own memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from ._native import address_of
from .collectives import count_workers
from .command import Error, make_error, run
from .graphs import Graph, Pattern
from .library import Library, Runner, types_of, write_words
from .package import memory_file, path_of, private_memory
from .precision import Precision, log_accuracy
from .weights import Contents, Places, Prepared, Watch, own_memory, table_of

_GENERATOR = "<random>"


def _save(weights: Mapping[str, ms.Tensor], file: IO[bytes]) -> None:
    """As an archive of NumPy's, which has no bfloat16."""
    arrays = {name: (x.float() if x.dtype == ms.bfloat16 else x).asnumpy() for name, x in weights.items()}
    np.savez(file, **arrays)
    file.flush()


def _compile(graph: Graph, precision: Precision) -> tuple[dict[str, Any], memoryview]:
    with memory_file(graph.mindir) as mindir, memory_file() as weights, memory_file() as output:
        words = [f"--to-descriptor={output.fileno()}", f"--workers={count_workers()}", *precision.flags()]
        if precision.calibration:
            _save(graph.weights, weights)
            words.append(f"--weights={path_of(weights)}")
        try:
            report = run("jit", *words, path_of(mindir), descriptors=[f.fileno() for f in (mindir, weights, output)])
        except Error as error:
            raise Error([{**diagnostic, "model": None} for diagnostic in error.diagnostics]) from None
        contents = private_memory(output.seek(0, 2))  # A mapping of the file would keep it open.
        output.seek(0)
        output.readinto(contents)
    log_accuracy(report)
    return report, memoryview(contents)


def _written_memory(argument: ms.Tensor) -> NDArray[np.uint8]:
    memory = own_memory(argument)
    if memory is None:
        raise make_error("E0102", "the code writes to an argument that is a view", "pass the whole tensor, or a copy")
    return memory


class Compiled:
    def __init__(self, graph: Graph, patterns: Sequence[Pattern], precision: Precision) -> None:
        self.patterns, self.result, self.weights = list(patterns), graph.result, graph.weights
        self._assumptions = graph.assumptions
        self._assumptions.settle()
        report, self._contents = _compile(graph, precision)
        self._main, self._inputs, self._kinds = report["main"], types_of(report["inputs"]), report["structure"][:-1]
        self._library = Library(self._main, self._contents)
        self._written_inputs = {position: f"<input {position}>" for position in report["written_inputs"]}
        state = [entry["name"] for entry in self._main["state"]]
        self.written = [name for name in state if name in graph.weights and name not in report["settings"]]
        self.written_constants: list[list[int]] = report["written_constants"]
        self.draws = _GENERATOR in state
        # Whether a call has no side effect once copies are passed in place of the weights that it writes.
        self.keeps_to_itself = not (self._written_inputs or self._main["prints"] or self._main["exchanges"])

        self._places = Places(graph.weights)
        self.locate_weights()
        preparation = report["preparation"]
        self._prepared = preparation and Prepared.of(preparation, self._contents, graph.weights)
        self._watches: list[Watch] = []
        self._memory: Mapping[str, Any] | None = None
        self._table, self._state_words = array("q"), array("q")
        # The state that each call brings, by the place of its address among the words.
        self._brought = {name: 2 * i for i, name in enumerate(state) if name not in graph.weights}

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

    def _lay_out(self, memory: Mapping[str, Any]) -> tuple[array[int], array[int]]:
        table = table_of(self._main, self._contents, memory, self._prepared.addresses if self._prepared else ())
        words = array("q")
        for entry in self._main["state"]:
            words.extend((0 if entry["name"] in self._brought else address_of(memory[entry["name"]]), entry["size"]))
        return table, words

    def _input_arrays(self, leaves: Sequence[Any]) -> Iterator[NDArray[Any]]:
        read = [leaf for position, leaf in enumerate(leaves) if position not in self._written_inputs]
        for leaf, (dtype, _) in zip(read, self._inputs):
            elements = leaf.asnumpy() if isinstance(leaf, ms.Tensor) else np.array(leaf, dtype)
            elements = elements if elements.flags.c_contiguous else elements.copy()
            yield elements[..., None].view(dtype) if elements.dtype.kind == "c" else elements

    def __call__(
        self,
        runner: Runner,
        leaves: Sequence[Any],
        generator: NDArray[np.uint64],
        stand_ins: Contents | None = None,
    ) -> list[Any]:
        """Maps the flattened arguments to the flattened result. A weight with a stand-in is not written."""
        memory = {**self._places.memory, **stand_ins} if stand_ins else self._places.memory
        if self._prepared:
            self._prepared.bring_up_to_date(runner, memory)
        if memory is not self._memory:
            (self._table, self._state_words), self._memory = self._lay_out(memory), memory
        inputs = list(self._input_arrays(leaves))
        words = write_words(inputs) + self._state_words
        brought = {name: _written_memory(leaves[position]) for position, name in self._written_inputs.items()}
        for name, place in self._brought.items():
            words[place - len(self._state_words)] = address_of(brought.get(name, generator))
        slots = iter(self._library.call(runner, self._table, words, bool(self.written)))
        return [self._result(slots, position) for position in range(len(self._kinds))]

    def _result(self, slots: Iterator[NDArray[Any]], position: int) -> Any:
        """A result that may have several ranks is a tag, and then a slot for each."""
        ranks = self._main["ranks_of_results"][position]
        elements = next(slots)
        if ranks > 1:
            elements = [next(slots) for _ in range(ranks)][int(elements)]
        if position in self._main["complex_results"]:
            elements = elements.view(f"c{2 * elements.itemsize}")[..., 0]
        return elements.item() if self._kinds[position] == "number" else ms.Tensor.from_numpy(elements.copy())
