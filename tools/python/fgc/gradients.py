"""Lets MindSpore differentiate through a compiled call. The compiled backward pass repeats the forward one."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import mindspore as ms

from .compiled import Compiled
from .graphs import FlatCall
from .internals import GradientFunction, eager_executor
from .precision import Precision
from .programs import Programs
from .structures import Signature, copy_leaves, flatten_call
from .weights import Contents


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


def _stand_ins(program: Compiled, past: Contents) -> Contents:
    """Gives stand-ins with which a program runs on the weights as they were, and changes none of them."""
    present = program.snapshot()
    names = [name for name in present if name in past and (name in program.written or present[name] is not past[name])]
    return {name: past[name].copy() for name in names}


class Gradients:
    """Records the calls of some programs for MindSpore's backward pass."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        # For each program, by the ids of the weights that train.
        self._pullbacks: MutableMapping[Compiled, dict[tuple[int, ...], Gradients]] = weakref.WeakKeyDictionary()
        self._failed: weakref.WeakSet[Compiled] = weakref.WeakSet()

    def try_to_record(self, program: Compiled, signature: Signature, leaves: Sequence[Any]) -> list[Any] | None:
        """Runs the program. Gives None, with nothing changed, if MindSpore must make the call itself."""
        if program.draws or not program.keeps_to_itself or program in self._failed:
            return None
        before = program.snapshot()
        results = self._programs.run(program, leaves)
        try:
            return self._tie(program, signature, leaves, results, before)
        except Exception as failure:
            self._failed.add(program)
            program.restore(before)
            reason = str(failure).strip().partition("\n")[0]
            warnings.warn(f"fgc cannot compile the gradient of this call, so MindSpore runs it: {reason}", stacklevel=4)
            return None

    def _tie(
        self, program: Compiled, signature: Signature, leaves: Sequence[Any], results: list[Any], before: Contents
    ) -> list[Any]:
        """Gives the results of a call again, as MindSpore's record has them. `before` is what the weights were."""
        inputs, outputs, weights = _floats(leaves), _floats(results), _trained(program)
        if not outputs or not (inputs or weights):
            return results
        pullbacks, trained = self._pullbacks.setdefault(program, {}), tuple(map(id, weights))
        if trained not in pullbacks:
            pullback = _pullback(FlatCall(self._programs.callee, signature, []), inputs, outputs, weights)
            exact = self._programs.options._replace(precision=Precision())  # Rounding has no useful gradient.
            pullbacks[trained] = Gradients(Programs(pullback, exact))
        backward, known = pullbacks[trained], tuple(results[i] for i in outputs)
        its_signature, its_leaves = flatten_call((known, list(map(_as_argument, leaves))), {})
        # Now, since a cell's mode may have changed by the time that the gradient is wanted.
        its_program = backward._programs.find(its_signature, its_leaves, may_fail=True)
        copies = copy_leaves(leaves)

        def pull_back(cotangents: Sequence[ms.Tensor]) -> list[Any]:
            eager_executor.sync()
            if not its_program.locate_weights():
                raise RuntimeError("a weight has changed its shape or dtype between a jitted call and its gradient")
            gradients = backward._programs.run(its_program, [*cotangents, *copies], _stand_ins(its_program, before))
            if eager_executor.requires_grad():  # They will be differentiated in their turn.
                return backward._tie(its_program, its_signature, [*cotangents, *leaves], gradients, before)
            return gradients

        tied = dict(zip(outputs, _Node.apply(lambda: (known, pull_back), *(leaves[i] for i in inputs), *weights)))
        return [tied.get(position, result) for position, result in enumerate(results)]
