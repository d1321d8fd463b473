"""The parameter servers of some tables; see tools/servers/jit_servers.h.

Python keeps its copy of a table right, with the optimizer's state for it, so it can be read or written between any two
calls. A table that has no values yet is the servers' alone, and Python is kept from making it.
"""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import nn
from numpy.typing import NDArray

from .command import Error, Path, make_error
from .library import bytes_of
from .optimizers import Optimizer
from .program import DTYPES
from .ranks import ranks
from .turns import Turns
from .unmade import checked_choices, chosen_weights, keep_unmade, passed_over, recipe_of
from .weights import Places, Watch

_ARGUMENTS = {"--embedding-cache": "`embedding_cache`", "--on-server": "`on_server`", "--table-dir": "`table_dir`"}
_START_AGAIN = "save them with `servers.save`, and load that file into a new network"
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

_log = logging.getLogger("fgc")


class Settings(NamedTuple):
    servers: int
    cached_rows: int
    folder: str


class Traffic(NamedTuple):
    """Between the first worker and the servers. A hit is one of a batch's distinct rows that the cache had already."""

    bytes_sent: int = 0
    bytes_received: int = 0
    hits: int = 0
    misses: int = 0

    @property
    def hit_rate(self) -> float | None:
        return self.hits / (self.hits + self.misses) if self.hits + self.misses else None


def _reworded(text: str) -> str:
    for flag, argument in _ARGUMENTS.items():
        text = text.replace(flag, argument)
    return text


@contextlib.contextmanager
def in_pythons_words() -> Iterator[None]:
    try:
        yield
    except Error as error:
        for found in error.diagnostics:
            found["message"], found["help"] = _reworded(found["message"]), found["help"] and _reworded(found["help"])
        raise Error(error.diagnostics).with_traceback(error.__traceback__) from None


class Started:
    """The servers as they run for one optimizer, or for none. Its programs are lost with it."""

    def __init__(self, setup: dict[str, Any], seed: int, threads: int) -> None:
        self.ranks, self.setup = ranks(), setup
        with self.ranks.turn():
            self.number: int = self.ranks.ask("start", setup=setup, seed=seed, threads=threads)["number"]
        weakref.finalize(self, self.ranks.dropped.append, self.number)
        if self.ranks.launcher:
            self.ranks.newest_servers = self.number
        self.optimizer: Optimizer | None = None  # Once a step has been compiled.
        self.columns: list[dict[str, ms.Parameter]] = []  # For each table: itself, and the optimizer's state for it.
        self.copies: dict[int, Places] = {}  # Of the tables that Python has.
        self.sent: dict[int, list[tuple[Watch, int]]] = {}  # The versions that the servers have.
        self.traffic = Traffic()
        self.has_run = False

    def is_running(self) -> bool:
        return self.ranks is ranks() and self.ranks.newest_servers in (None, self.number)


class Servers:
    """Holds some tables for all the cells that name them."""

    def __init__(self, tables: Mapping[str, ms.Parameter], settings: Settings) -> None:
        self.tables, self.settings, self.turns = dict(tables), settings, Turns()
        self._recipes = {name: recipe_of(name, table) for name, table in tables.items() if table.has_init}
        self._seed = secrets.randbits(63) if ms.get_seed() is None else ms.get_seed()
        self._started: Started | None = None
        self._earlier_traffic = Traffic()
        self._has_only_copy = False  # Of a table that has been trained.
        self._is_torn = False
        for name, table in tables.items():
            table._fgc_servers = self
            if name in self._recipes:
                keep_unmade(table)

    @property
    def traffic(self) -> Traffic:
        """So far."""
        present = self._started.traffic if self._started else Traffic()
        return Traffic(*map(sum, zip(self._earlier_traffic, present)))

    def save(self, cell: nn.Cell, file_name: Path) -> None:
        """As `mindspore.save_checkpoint`, with the tables that only the servers have. Only the first worker writes."""
        path = os.path.abspath(os.fspath(file_name).removesuffix(".ckpt") + ".ckpt")
        if ranks().rank == 0:
            (self._save_with_tables if self._recipes else ms.save_checkpoint)(cell, path)
        if self._started and self._started.is_running():
            ranks().has_unsaved_tables = False

    def _save_with_tables(self, cell: nn.Cell, path: str) -> None:
        with self.turns.take(), in_pythons_words():
            started = self._started and self.start()
            if not (started and started.has_run):
                raise make_error("E0007", "the servers have not made their tables yet", "save after the first call")
            columns = {id(held): name for each in started.columns for name, held in each.items() if held.has_init}
            weights = list(cell.get_parameters())
            served = {columns[id(weight)]: weight.name for weight in weights if id(weight) in columns}
            # State for which the servers have no use has never been made, so it is left out.
            own = {w.name: w.asnumpy() for w in weights if not w.has_init or vars(w).get("_fgc_servers") is not self}
            types = [(name, _DTYPE_NAMES.get(array.dtype, "bf16"), array.shape) for name, array in own.items()]
            with started.ranks.turn():
                for array in own.values():
                    started.ranks.mailbox.write(bytes_of(array).data)
                started.ranks.ask("save", servers=started.number, path=path, served=served, own=types)

    # The rest is for the cells that use them.

    def admit(self, optimizer: Optimizer) -> None:
        """The servers make the optimizer's state for the tables that they make."""
        unmade = {id(self.tables[name]) for name in self._recipes}
        for position, weight in enumerate(optimizer.weights):
            for slot in optimizer.slots_of(position).values() if id(weight) in unmade else ():
                if not slot.has_init:
                    message = f"`{slot.name}` has values, but the servers make `{weight.name}` and its state"
                    raise make_error("E0007", message, "build the optimizer under `no_init_parameters()` too")
                slot._fgc_servers = self
                keep_unmade(slot)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """The servers know a table by the name that it had at first, which a new parent cell may have changed."""
        with contextlib.ExitStack() as stack:
            for name, table in self.tables.items():
                stack.callback(setattr, table, "name", table.name)
                table.name = name
                if name in self._recipes:
                    stack.enter_context(passed_over(table))
            yield

    def start(self, optimizer: Optimizer | None = None, threads: int = 0) -> Started:
        """Starts them again if that is needed for this optimizer. Python's copies then bring them up to date."""
        started, settings = self._started, optimizer and optimizer.settings()
        if self._is_torn:
            message = "a call failed part of the way, so the servers' tables no longer go with the other weights"
            raise make_error("E0702", message, "load the last checkpoint into a new network")
        if started and started.is_running():
            if optimizer is None or (
                optimizer.is_for_same(started.optimizer) and settings == started.setup["optimizer"]
            ):
                return started
            if self._has_only_copy:
                message = "the servers have trained tables that they made, so their optimizer cannot change"
                raise make_error("E0102", message, _START_AGAIN)
        elif self._has_only_copy:
            message = "the servers that made and trained the tables have ended"
            raise make_error("E0702", message, "load their last checkpoint into a new network")
        if ranks().launcher and ranks().has_unsaved_tables:
            message = "a job runs one set of servers at a time, and the present one has the only copy of a table"
            raise make_error("E0702", message, "first call its `servers.save` in every worker")
        tables = [{"name": n, "shape": t.shape, "recipe": self._recipes.get(n)} for n, t in self.tables.items()]
        self._earlier_traffic, self._started = self.traffic, None
        setup = {**self.settings._asdict(), "optimizer": settings, "tables": tables}
        self._started = Started(setup, self._seed, threads)
        return self._started

    def note_compiled(self, started: Started, report: Mapping[str, Any], state: Mapping[str, ms.Parameter]) -> None:
        known = {**self.tables, **{name: held for each in started.columns for name, held in each.items()}, **state}
        started.columns = [{name: known[name] for name in names} for names in report["columns"]]
        copied = [which for which, name in enumerate(self.tables) if name not in self._recipes]
        started.copies = {which: Places(started.columns[which]) for which in copied}
        _log_notes(started, report)

    def send_changed(self, started: Started) -> list[int]:
        """Writes the tables that Python has changed to the mailbox, and gives their positions."""
        sent, started.sent, changed = started.sent, {}, []  # Nothing is known of them until the call has ended well.
        for which, places in started.copies.items():
            if not places.locate():
                name = next(iter(started.columns[which]))
                raise make_error("E0605", f"`{name}` has changed its shape or dtype", "make a new network for that")
            if sent.get(which) != _versions(places):
                changed.append(which)
                started.ranks.mailbox.write(np.stack(_rows_of(started, which), axis=1).data)
        return changed

    def take_changed(self, started: Started, reply: Mapping[str, Any], changes: Sequence[Any]) -> None:
        """Each change is a table's position, some ids, and those rows with their state."""
        for which, ids, rows in changes:
            for column, own in enumerate(_rows_of(started, which)):
                own[ids] = bytes_of(rows).reshape(*rows.shape[:2], -1)[:, column]
        started.sent = {which: _versions(places) for which, places in started.copies.items()}
        started.traffic, started.has_run = Traffic(*reply["traffic"]), True
        _log_notes(started, reply)

    @contextlib.contextmanager
    def training(self, steps: int) -> Iterator[None]:
        """A step that fails changes nothing. But only Python's copy can undo the steps before it."""
        try:
            yield
        except BaseException as failure:
            self._is_torn = bool(self._recipes) and (steps > 1 or not isinstance(failure, Error))
            raise
        self._has_only_copy = ranks().has_unsaved_tables = bool(self._recipes)


def _rows_of(started: Started, which: int) -> list[NDArray[np.uint8]]:
    count = started.setup["tables"][which]["shape"][0]
    return [memory.reshape(count, -1) for memory in started.copies[which].memory.values()]


def _versions(places: Places) -> list[tuple[Watch, int]]:
    return [(watch, watch.version()) for watch in map(Watch.of, places.memory.values())]


def _log_notes(started: Started, reply: Mapping[str, Any]) -> None:
    for note in dict.fromkeys(reply["notes"] if started.ranks.rank == 0 else ()):
        _log.warning("%s", _reworded(note))


def _checked_settings(servers: Any, embedding_cache: Any, table_dir: Path | None) -> Settings:
    for name, value, least in (("servers", servers, 1), ("embedding_cache", embedding_cache, 0)):
        if type(value) is not int or not least <= value < 2**31:
            advice = "give `servers` and `on_server` together, and `embedding_cache` as a count of rows"
            raise make_error("E0007", f"`{name}` must be a whole number from {least}, and not {value!r}", advice)
    if table_dir is not None and not os.path.isdir(table_dir):
        raise make_error("E0007", f"`table_dir` is {os.fspath(table_dir)}, which is no folder", "create it first")
    if (mode := ms.get_auto_parallel_context("parallel_mode")) != "stand_alone":
        advice = "leave the parallel context alone: under mpirun, the workers share out each batch by themselves"
        raise make_error("E0102", f"fgc cannot combine `servers` with `parallel_mode={mode!r}`", advice)
    return Settings(servers, embedding_cache, "" if table_dir is None else os.path.abspath(table_dir))


def asks_for_servers(servers: Any, on_server: Any, embedding_cache: Any, table_dir: Path | None) -> bool:
    return bool(servers or isinstance(on_server, ms.Tensor) or on_server or embedding_cache or table_dir)


def servers_for(cell: nn.Cell, servers: Any, on_server: Any, embedding_cache: Any, table_dir: Path | None) -> Servers:
    """Those that hold the chosen weights already, or new ones. In a rank that becomes a server, it does not return."""
    settings = _checked_settings(servers, embedding_cache, table_dir)
    cell.check_names_and_refresh_name()
    optimizers = [inner for _, inner in cell.cells_and_names() if isinstance(inner, nn.Optimizer)]
    state = {id(held) for each in optimizers for held in each.get_parameters()}
    state -= {id(weight) for each in optimizers for weight in each.parameters}
    weights = {weight.name: weight for weight in cell.get_parameters() if id(weight) not in state}
    tables = chosen_weights(weights, checked_choices(on_server, None))
    if not tables:
        raise make_error("E0007", "`servers` needs `on_server`", "name the weights that the servers are to hold")
    for name, table in tables.items():
        if table.dtype != ms.float32 or not table.ndim or not table.size:
            message = f"`{name}` is {table.dtype} of shape {table.shape}, and a server holds rows of float32"
            raise make_error("E0102", message, "leave it out of `on_server`")
    ranks().set_aside(settings.servers)
    holders: set[Servers | None] = {vars(table).get("_fgc_servers") for table in tables.values()}
    if len(holders) == 1 and (holder := holders.pop()) and holder.settings == settings:
        return holder
    for name, table in tables.items():
        if table.has_init and "_fgc_servers" in vars(table):
            advice = "give all its cells the same `servers`, `on_server`, `embedding_cache` and `table_dir`"
            raise make_error("E0007", f"`{name}` lies on other servers, which have the only copy", advice)
    return Servers(tables, settings)
