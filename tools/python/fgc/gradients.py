"""Lets MindSpore differentiate through a compiled call. The compiled backward pass repeats the forward one."""

from __future__ import annotations

import weakref
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import mindspore as ms

from .compiled import Compiled
from .graphs import flat_cell
from .internals import GradientFunction, eager_executor
from .programs import Programs
from .structures import Signature, flatten_call
from .weights import Contents, own_memory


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


class _Node(GradientFunction):  # type: ignore[misc]
    """Ties results that are already known to their sources, in MindSpore's record of the forward pass."""

    @staticmethod
    def forward(context: Any, call: Callable[[], Any], *sources: ms.Tensor) -> Any:
        results, context.pull_back = call()
        return results

    @staticmethod
    def backward(context: Any, *cotangents: ms.Tensor) -> Any:
        return (None, *context.pull_back(cotangents))


def _as_argument(leaf: Any) -> Any:
    return leaf if isinstance(leaf, ms.Tensor) else ms.mutable(leaf)


def _trained(program: Compiled) -> list[ms.Parameter]:
    weights = [weight for weight in program.weights.values() if isinstance(weight, ms.Parameter)]
    return [weights[i] for i in _floats(weights) if weights[i].requires_grad]


def _copied(contents: Contents) -> Contents:
    return {name: elements.copy() for name, elements in contents.items()}


class NoGradientError(Exception):
    """The backward pass cannot be compiled, for the reason that is its cause. The call has changed nothing."""


class Gradients:
    """Records the calls of some programs for MindSpore's backward pass."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        # For each program, by the ids of the weights that train.
        self._pullbacks: MutableMapping[Compiled, dict[tuple[int, ...], Gradients]] = weakref.WeakKeyDictionary()

    def record(
        self, program: Compiled, signature: Signature, leaves: Sequence[Any], written: Contents | None = None
    ) -> list[Any]:
        """Runs a program that has no effect but on weights. With `written`, it starts from those and changes none."""
        before = program.copy_written() if written is None else written
        results = self._programs.run(program, leaves, written and _copied(written))
        inputs, outputs, weights = _floats(leaves), _floats(results), _trained(program)
        if not outputs or not (inputs or weights):
            return results
        pullbacks, trained = self._pullbacks.setdefault(program, {}), tuple(map(id, weights))
        if trained not in pullbacks:
            pullback = _pullback(flat_cell(self._programs.callee, signature, []), inputs, outputs, weights)
            pullbacks[trained] = Gradients(Programs(pullback, self._programs.options))
        backward, known = pullbacks[trained], tuple(results[i] for i in outputs)
        its_signature, its_leaves = flatten_call((known, list(map(_as_argument, leaves))), {})
        try:  # Now, since a cell's mode may have changed by the time that the gradient is wanted.
            its_program = backward._programs.find(its_signature, its_leaves)
        except Exception as failure:
            for name, elements in before.items() if written is None else ():
                own_memory(program.weights[name])[...] = elements
            raise NoGradientError("fgc cannot compile the gradient of a jitted call; leave out its jit") from failure

        def pull_back(cotangents: Sequence[ms.Tensor]) -> list[Any]:
            eager_executor.sync()
            if not its_program.locate_weights():
                raise RuntimeError("a weight has changed its shape or dtype between a jitted call and its gradient")
            if eager_executor.requires_grad():  # This gradient will be differentiated in its turn.
                return backward.record(its_program, its_signature, [*cotangents, *leaves], before)
            return backward._programs.run(its_program, [*cotangents, *leaves], _copied(before))

        tied = _Node.apply(lambda: (known, pull_back), *(leaves[i] for i in inputs), *weights)
        for position, result in zip(outputs, tied):
            results[position] = result
        return results
