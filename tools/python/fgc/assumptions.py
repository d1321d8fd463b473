"""What a graph took from the cells that it reaches, and whether that still holds."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import nn

from .structures import flatten_call

_TABLES = ("_cells", "_params", "_buffers")  # In which a cell keeps its members.
_BOOKKEEPING = frozenset([*vars(nn.Cell()), "_cell_init_args", "_func_graph_flags"])
_MODES = ("training", "mixed_precision_type")
_requires_grad = operator.attrgetter("requires_grad")


class Observer:
    """Notes the cells that MindSpore's compiler reads, and the attributes that it reads from them."""

    def __init__(self) -> None:
        self.cells: dict[int, nn.Cell] = {}
        self.attributes: dict[tuple[int, str], None] = {}  # By the cell's id and the name.
        self.buffers: dict[str, ms.Tensor] = {}  # By the names of their stand-ins.
        self._stand_ins: dict[int, ms.Parameter] = {}

    def _stand_in(self, name: str, buffer: ms.Tensor) -> ms.Parameter:
        """A graph would take a buffer for a constant, and lose what is written to it, so it gets a parameter."""
        if id(buffer) not in self._stand_ins:
            unique = f"{name}#{len(self.buffers)}"
            self.buffers[unique] = buffer
            self._stand_ins[id(buffer)] = ms.Parameter(buffer, unique, requires_grad=False)
        return self._stand_ins[id(buffer)]

    @contextlib.contextmanager
    def watching(self, but: nn.Cell) -> Iterator[None]:
        read = nn.Cell.__getattribute__
        # The compiler has threads of its own, which Python does not know of beforehand.
        others = {thread.ident for thread in threading.enumerate() if not isinstance(thread, threading._DummyThread)}
        others.discard(threading.get_ident())

        def observe(cell: nn.Cell, name: str) -> Any:
            if cell is but or name.startswith("__") or threading.get_ident() in others:
                return read(cell, name)
            members = read(cell, "__dict__")
            if name in members and name not in _BOOKKEEPING:
                self.attributes[id(cell), name] = None
            elif name not in ("construct", "training") and all(name not in members.get(t, ()) for t in _TABLES):
                return read(cell, name)
            self.cells[id(cell)] = cell
            buffer = members.get("_buffers", {}).get(name)
            return read(cell, name) if buffer is None else self._stand_in(name, buffer)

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


class Assumptions:
    """The cells' modes, their members, the attributes that were read, and which weights train.

    Every call asks, with the cache full of the last call's weights, so this touches as few objects as it can.
    """

    def __init__(self, observer: Observer, weights: Sequence[ms.Tensor], has_gradient: bool) -> None:
        cells = observer.cells
        self._views = [dict.values(table) for cell in cells.values() for t in _TABLES if (table := getattr(cell, t))]
        read = sorted([*observer.attributes, *itertools.product(cells, _MODES)])
        self._owners, self._names = [vars(cells[cell]) for cell, _ in read], [sys.intern(name) for _, name in read]
        self._objects = self._look()
        # A gradient leaves no trace in a graph if all its weights are frozen.
        parameters = [weight for weight in weights if isinstance(weight, ms.Parameter)]
        self._records = [weight.param_info for weight in parameters if has_gradient or not weight.requires_grad]
        self._trained = list(map(_requires_grad, self._records))

    def _look(self) -> list[Any]:
        return [*map(dict.get, self._owners, self._names), *itertools.chain.from_iterable(self._views)]

    def hold(self) -> bool:
        objects = self._look()
        return (
            len(objects) == len(self._objects)
            and (all(map(operator.is_, self._objects, objects)) or all(map(_is_same, self._objects, objects)))
            and list(map(_requires_grad, self._records)) == self._trained
        )
