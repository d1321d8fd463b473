"""Lets MindSpore differentiate through a compiled call. The backward pass is compiled too, and repeats the forward one."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore.nn.cell import _pynative_executor

from .compiled import Compiled
from .graphs import flat_cell
from .programs import Programs, Signature
from .structures import Token, flatten
from .weights import own_memory


def _floats(values: Sequence[Any]) -> tuple[int, ...]:
    return tuple(i for i, value in enumerate(values) if isinstance(value, ms.Tensor) and value.is_floating_point())


def _pullback(cell: Any, inputs: tuple[int, ...], results: tuple[int, ...], weights: Any) -> Callable[..., Any]:
    """A function for MindSpore to compile, from the leaves and the results' gradients to the sources' gradients."""

    def weighted_sum(cotangents: Any, *leaves: Any) -> Any:
        values = cell(*leaves)
        total = 0
        for i in range(len(results)):
            total = total + (values[results[i]] * cotangents[i]).sum()
        return total

    gradient = ms.grad(weighted_sum, tuple(1 + position for position in inputs) or None, weights or None)

    def pullback(cotangents: Any, leaves: Any) -> Any:
        return gradient(cotangents, *leaves)

    return pullback


class _Node(ms._Function):  # type: ignore[misc]
    """Ties results that are already known to their sources, in MindSpore's record of the forward pass."""

    @staticmethod
    def forward(context: Any, call: Callable[[], Any], *sources: ms.Tensor) -> Any:
        results, context.pull_back = call()
        return results

    @staticmethod
    def backward(context: Any, *cotangents: ms.Tensor) -> Any:
        return (None, *context.pull_back(cotangents))


class Gradients:
    def __init__(self, forward: Programs) -> None:
        self._forward = forward
        # None stands for a backward pass that could not be compiled.
        self._backward: weakref.WeakKeyDictionary[Compiled, Programs | None] = weakref.WeakKeyDictionary()

    def record(self, program: Compiled, signature: Signature, leaves: Sequence[Any]) -> list[Any] | None:
        """Runs the program. Gives None, with nothing changed, if MindSpore must make the call itself."""
        is_repeatable = not (program.draws or program.has_other_effects)
        if not is_repeatable or _pynative_executor.high_order() or self._backward.get(program, True) is None:
            return None
        before = program.copy_written()
        results = self._forward.run(program, leaves)
        inputs, outputs = _floats(leaves), _floats(results)
        weights = [*program.weights.values()]
        weights = [weights[i] for i in _floats(weights) if isinstance(weights[i], ms.Parameter) and weights[i].requires_grad]
        if not outputs or not (inputs or weights):
            return results
        if program not in self._backward:
            pullback = _pullback(flat_cell(self._forward.callee, signature, []), inputs, outputs, weights)
            self._backward[program] = Programs(pullback, self._forward.options)
        backward, known = self._backward[program], tuple(results[i] for i in outputs)
        assert backward is not None
        tokens: list[Token] = []
        for argument in ((known, [_as_input(leaf) for leaf in leaves]), {}):
            flatten(argument, tokens, [])
        try:  # Now, since a cell's mode may have changed by the time that the gradient is wanted.
            compiled = backward.find(tuple(tokens), [*known, *leaves])
        except Exception:
            self._backward[program] = None
            for name, contents in before.items():
                own_memory(program.weights[name])[...] = contents
            return None

        def pull_back(cotangents: Sequence[ms.Tensor]) -> list[Any]:
            _pynative_executor.sync()
            stand_ins = {name: contents.copy() for name, contents in before.items()}
            return backward.run(compiled, [*cotangents, *leaves], stand_ins)

        tied = _Node.apply(lambda: (known, pull_back), *(leaves[i] for i in inputs), *weights)
        for position, result in zip(outputs, tied):
            results[position] = result
        return results


def _as_input(leaf: Any) -> Any:
    return leaf if isinstance(leaf, ms.Tensor) else ms.mutable(leaf)
