"""What a graph took from the cells that it reaches, and whether that still holds."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import mindspore as ms
from mindspore import nn

from .internals import count_hook_changes, data_address
from .structures import flatten_call
from .weights import Watch, own_memory

_TABLES = ("_cells", "_params", "_buffers")  # In which a cell keeps its members.
_HOOKS = ("_forward_pre_hook", "_forward_hook", "_backward_pre_hook", "_backward_hook")
_MODES = ("training", "mixed_precision_type")
_BOOKKEEPING = frozenset([*vars(nn.Cell()), *dir(nn.Cell), "_cell_init_args", "_func_graph_flags"])
_requires_grad = operator.attrgetter("requires_grad")


class Observer:
    """Notes the cells that MindSpore's compiler reads, and the attributes that it reads from them.

    A graph would take a buffer for a constant, and lose what is written to it. So the compiler is given a parameter
    in the place of each buffer, and of each of the `variables`.
    """

    def __init__(self, variables: Iterable[ms.Tensor]) -> None:
        self.cells: dict[int, nn.Cell] = {}
        self.attributes: set[tuple[int, str]] = set()  # By the cell's id and the name.
        self.promoted: dict[str, ms.Tensor] = {}  # By the names of their parameters.
        self._variables = set(map(id, variables))
        self._parameters: dict[int, ms.Parameter] = {}

    def _promote(self, name: str, tensor: ms.Tensor) -> ms.Parameter:
        if id(tensor) not in self._parameters:
            unique = f"{name}#{len(self.promoted)}"
            self.promoted[unique] = tensor
            self._parameters[id(tensor)] = ms.Parameter(tensor, unique, requires_grad=False)
        return self._parameters[id(tensor)]

    def _note(self, cell: nn.Cell, members: dict[str, Any], name: str) -> ms.Parameter | None:
        is_default = hasattr(type(cell), name) and not hasattr(getattr(type(cell), name), "__get__")
        if (name in members or is_default) and name not in _BOOKKEEPING:
            self.attributes.add((id(cell), name))
        elif name not in ("construct", "training", "_cells") and all(name not in members.get(t, ()) for t in _TABLES):
            return None
        self.cells[id(cell)] = cell
        tensor = members[name] if id(members.get(name)) in self._variables else members.get("_buffers", {}).get(name)
        return None if tensor is None else self._promote(name, tensor)

    @contextlib.contextmanager
    def watching(self, but: nn.Cell) -> Iterator[None]:
        read = nn.Cell.__getattribute__
        # The compiler has threads of its own, which Python does not know of beforehand.
        others = {thread.ident for thread in threading.enumerate() if not isinstance(thread, threading._DummyThread)}
        others.discard(threading.get_ident())

        def observe(cell: nn.Cell, name: str) -> Any:
            is_ours = cell is not but and not name.startswith("__") and threading.get_ident() not in others
            parameter = self._note(cell, read(cell, "__dict__"), name) if is_ours else None
            return read(cell, name) if parameter is None else parameter

        nn.Cell.__getattribute__ = observe
        try:
            yield
        finally:
            del nn.Cell.__getattribute__


def _is_same(old: Any, new: Any) -> bool:
    """A plain tensor is a constant here, so one that is new counts as different."""
    if old is new:
        return True
    (old_signature, old_tensors), (new_signature, _) = flatten_call((old,), {}), flatten_call((new,), {})
    return not old_tensors and old_signature == new_signature


def _containers(values: Iterable[Any], found: dict[int, Iterable[Any]]) -> dict[int, Iterable[Any]]:
    """Adds a live view of the items of each list and dict among the values, however deep, by its id."""
    for value in values:
        if isinstance(value, (tuple, list, dict)) and id(value) not in found:
            found[id(value)] = dict.values(value) if isinstance(value, dict) else value
            _containers(found[id(value)], found)
    return found


class Assumptions:
    """The cells' modes, members and hooks, the attributes that were read, and which weights train.

    Every call asks, with the cache full of the last call's weights, so this touches as few objects as it can.
    """

    def __init__(self, observer: Observer, weights: Mapping[str, ms.Tensor]) -> None:
        self._cells = list(observer.cells.values())
        read = sorted([*observer.attributes, *itertools.product(observer.cells, _MODES)])
        self._owners = [vars(observer.cells[cell]) for cell, _ in read]
        self._names = [sys.intern(name) for _, name in read]
        tables = [getattr(cell, name) for cell in self._cells for name in _TABLES if getattr(cell, name)]
        tables += [cell._cells for cell in self._cells if hasattr(cell, "__len__")]  # An empty list may grow.
        self._views = list(_containers([*tables, *map(dict.get, self._owners, self._names)], {}).values())
        self._objects = self._look()

        # The plain tensors, which the graph holds as constants.
        variables = set(map(id, weights.values()))
        plain = [item for item in self._objects if isinstance(item, ms.Tensor) and not isinstance(item, ms.Parameter)]
        self.tensors = [tensor for tensor in plain if id(tensor) not in variables and tensor.dtype != ms.string]
        self._watches = [Watch.of(memory) for memory in map(own_memory, self.tensors) if memory is not None]

        self._parameters = [weight for weight in weights.values() if isinstance(weight, ms.Parameter)]
        # A graph takes no notice of `requires_grad`, but `Model` does, for the weights of an optimizer.
        optimizers = [cell for cell in self._cells if isinstance(cell, nn.Optimizer)]
        self._records = [weight.param_info for optimizer in optimizers for weight in optimizer.parameters]
        self._facts = self._gather_facts()
        self._hooks: Sequence[Any] | None = None
        self._hook_changes = -1

    def _look(self) -> list[Any]:
        return [*map(dict.get, self._owners, self._names), *itertools.chain.from_iterable(self._views)]

    def _gather_facts(self) -> list[Any]:
        return [
            *map(_requires_grad, self._records),
            *map(data_address, self.tensors),
            *map(Watch.version, self._watches),
        ]

    def _gather_hooks(self) -> list[Any]:
        hooks = [list(getattr(cell, kind)) for cell in self._cells for kind in _HOOKS]
        return hooks + [weight.hooks() for weight in self._parameters]

    def settle(self) -> None:
        """Takes the hooks as they are now, once any that were there only for the compiler have gone."""
        self._hooks, self._hook_changes = self._gather_hooks(), count_hook_changes()

    def hold(self) -> bool:
        if count_hook_changes() != self._hook_changes:  # Of any hook in the process.
            if self._gather_hooks() != self._hooks:
                return False
            self._hook_changes = count_hook_changes()
        objects = self._look()
        return (
            len(objects) == len(self._objects)
            and (all(map(operator.is_, self._objects, objects)) or all(map(_is_same, self._objects, objects)))
            and self._gather_facts() == self._facts
        )
