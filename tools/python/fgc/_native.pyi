from mmap import mmap
from typing import Any

def checksum(contents: bytes, /) -> int: ...
def create_memory_file() -> int: ...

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
