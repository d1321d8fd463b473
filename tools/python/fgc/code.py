"""One graph as native code, and that code with weights, which it reads and writes in their own memory."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from typing import IO, Any

import mindspore as ms
import numpy as np
from numpy.typing import NDArray

from ._native import address_of
from .collectives import count_workers
from .command import Error, run
from .library import Library, Runner, Types, types_of, write_words
from .package import memory_file, path_of, private_memory
from .precision import Precision, log_accuracy
from .weights import Check, Prepared, table_of

GENERATOR = "<random>"


def _save(weights: Mapping[str, ms.Tensor], file: IO[bytes]) -> None:
    """As an archive of NumPy's, which has no bfloat16."""
    arrays = {name: (x.float() if x.dtype == ms.bfloat16 else x).asnumpy() for name, x in weights.items()}
    np.savez(file, **arrays)
    file.flush()


def _compile(graph: bytes, precision: Precision, weights: Mapping[str, ms.Tensor]) -> tuple[dict[str, Any], memoryview]:
    with memory_file(graph) as model, memory_file() as saved, memory_file() as output:
        words = [f"--to-descriptor={output.fileno()}", f"--workers={count_workers()}", *precision.flags()]
        if precision.calibration:
            _save(weights, saved)
            words.append(f"--weights={path_of(saved)}")
        try:
            report = run("jit", *words, path_of(model), descriptors=[f.fileno() for f in (model, saved, output)])
        except Error as error:
            raise Error([{**diagnostic, "model": None} for diagnostic in error.diagnostics]) from None
        contents = private_memory(output.seek(0, 2))  # A mapping of the file would keep it open.
        output.seek(0)
        output.readinto(contents)
    log_accuracy(report)
    return report, memoryview(contents)


def as_reals(inputs: Sequence[NDArray[Any]], types: Types) -> list[NDArray[Any]]:
    """Compiled code takes a complex array as reals, with a last axis for the two parts."""
    return [x[..., None].view(dtype) if x.dtype.kind == "c" else x for x, (dtype, _) in zip(inputs, types)]


def results_in(slots: Sequence[NDArray[Any]], report: Mapping[str, Any]) -> list[NDArray[Any]]:
    """A result that may have several ranks is a tag, and then a slot for each."""
    rest, results = iter(slots), []
    for position, ranks in enumerate(report["ranks_of_results"]):
        elements = next(rest)
        if ranks > 1:
            elements = [next(rest) for _ in range(ranks)][int(elements)]
        if position in report["complex_results"]:
            elements = elements.view(f"c{2 * elements.itemsize}")[..., 0]
        results.append(elements)
    return results


class Code:
    """`graph` is MindIR or graph IR, and returns a tuple. Only calibration reads the weights."""

    def __init__(self, graph: bytes, precision: Precision, weights: Mapping[str, ms.Tensor] | None = None) -> None:
        self.report, self.contents = _compile(graph, precision, weights or {})
        self.main, self.inputs = self.report["main"], types_of(self.report["inputs"])
        self.library = Library(self.main, self.contents)
        self.state: list[str] = [entry["name"] for entry in self.main["state"]]
        self.draws = GENERATOR in self.state
        self.written_inputs: list[int] = self.report["written_inputs"]
        self.keeps_to_itself = not (self.written_inputs or self.main["prints"] or self.main["exchanges"])


class Binding:
    """`weights` has an object for each weight's name. Bindings with the same objects share what is prepared. `check`
    is given their bytes whenever something is to be prepared from them, and may raise."""

    def __init__(self, code: Code, weights: Mapping[str, Any], check: Check | None = None) -> None:
        self._code, self._check = code, check
        preparation = code.report["preparation"]
        self._prepared = preparation and Prepared.of(preparation, code.contents, weights)
        self.written = [name for name in code.state if name in weights and name not in code.report["settings"]]
        # The state that each call brings, by the place of its address among the words.
        self._brought = {name: 2 * i for i, name in enumerate(code.state) if name not in weights}
        self._memory: Mapping[str, Any] | None = None
        self._table, self._state_words = array("q"), array("q")

    def _lay_out(self, memory: Mapping[str, Any]) -> tuple[array[int], array[int]]:
        main = self._code.main
        table = table_of(main, self._code.contents, memory, self._prepared.addresses if self._prepared else ())
        words = array("q")
        for entry in main["state"]:
            words.extend((0 if entry["name"] in self._brought else address_of(memory[entry["name"]]), entry["size"]))
        return table, words

    def call(
        self,
        runner: Runner,
        memory: Mapping[str, Any],
        inputs: Sequence[NDArray[Any]],
        generator: NDArray[np.uint64],
        written_inputs: Mapping[str, NDArray[np.uint8]] | None = None,
    ) -> list[NDArray[Any]]:
        """`memory` has the weights' bytes, and is the same dict for as long as none moves. The inputs are contiguous.
        The results are good until the runner's next call."""
        if self._prepared:
            self._prepared.bring_up_to_date(runner, memory, self._check)
        if memory is not self._memory:
            (self._table, self._state_words), self._memory = self._lay_out(memory), memory
        words = write_words(as_reals(inputs, self._code.inputs)) + self._state_words
        for name, place in self._brought.items():
            words[place - len(self._state_words)] = address_of((written_inputs or {}).get(name, generator))
        return results_in(self._code.library.call(runner, self._table, words, bool(self.written)), self._code.main)
