from array import array
from collections.abc import Callable
from mmap import mmap
from types import CodeType
from typing import Any

from .capture.memory import Type
from .capture.steps import Step as WholeStep

def address_of(buffer: Any, /) -> int: ...
def checksum(buffer: Any, /) -> int: ...
def create_memory_file() -> int: ...
def memory_at(address: int, size: int, /) -> memoryview: ...
def site_outside(folders: tuple[str, ...], /) -> tuple[CodeType, int]: ...

class Instance:
    def __call__(self, *inputs: Any, **named: Any) -> Any: ...
    def _open(
        self,
        library: bytes,
        symbol: bytes,
        weights: mmap,
        threads: int,
        max_trips: int,
        seed: int,
        dtypes: tuple[Any, ...],
        empty: Any,
        /,
    ) -> None: ...
    def _copy_state(self, which: int, array: Any, writes: bool, /) -> None: ...
    def reset(self) -> None: ...

class Library:
    def __init__(self, path: str, /) -> None: ...

class Memo:
    """A subclass has `recorder`, `casts`, `_call_undescribed`, `_call_first`, `_predict` and `_describe_real`."""

    def _bind(
        self,
        expansions: dict[Any, Any],
        tensor_class: type,
        dtype_class: type,
        from_numpy: Callable[..., Any],
        copy: Callable[..., Any],
        tag: Callable[..., Any],
        tag_of: Callable[..., Any],
        tag_name: str,
        obstacles: tuple[Callable[[], Any], ...],
        folders: tuple[str, ...],
        /,
    ) -> None:
        """Nothing is repeated while one of the `obstacles` gives true."""

    def call(self, name: Any, function: Callable[..., Any], arguments: Any, named: dict[str, Any], /) -> Any:
        """`name` tells the function from all others. Its steps must follow from its arguments."""

class Value:
    """A result of a step. It lives as long as some tensor stands for it, and only then is it an output."""

    trace: Any  # None once that has run.
    index: int
    type: Type
    real: Any
    tensor: Any  # A weak reference to its first placeholder.
    others: Any  # And a linked list of those to the rest.
    base: Value | None  # What it is a view of.
    view: WholeStep  # And by which step,
    item: int  # as which of its results.
    views: int  # How many live values are views of it.

    def settle(self) -> None:
        """Lets go of its trace and its base."""

class Step:
    key: int
    results: tuple[Type, ...]
    templates: list[Any]
    view: Callable[..., Any] | None

class Tape:
    steps: list[WholeStep]
    value_count: int

    def add(self, step: Step, operands: list[Value], site: tuple[CodeType, int], /) -> tuple[Value, ...]: ...
    def first_value_at(self, position: int, /) -> int: ...
    def live_values(self) -> list[Value]: ...
    def operands_at(self, position: int, /) -> tuple[int, ...]: ...
    def signature(self) -> bytes:
        """The key and the operands of every step."""

    def site_at(self, position: int, /) -> tuple[CodeType, int]: ...
    def truncate(self, count: int, /) -> None:
        """Forgets all but the first steps."""

class Runner:
    def __init__(self, threads: int, max_trips: int, /) -> None: ...
    def call(
        self, library: Library, weights: array[int], words: array[int], writes_weights: bool, host: Any, /
    ) -> tuple[int, int]:
        """Gives zero and the address of the results' words, or the number of an error and that of its details."""

class Watch:
    def __init__(self, buffer: Any, /) -> None: ...
    def version(self) -> int:
        """A number that grows whenever the buffer differs from the last time that this was asked."""
