from array import array
from mmap import mmap
from typing import Any

def address_of(buffer: Any, /) -> int: ...
def checksum(buffer: Any, /) -> int: ...
def create_memory_file() -> int: ...
def memory_at(address: int, size: int, /) -> memoryview: ...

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
