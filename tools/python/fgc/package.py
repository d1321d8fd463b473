"""A package's files, copied into memory so that nothing done to them afterwards can reach a program."""

from __future__ import annotations

import contextlib
import io
import json
import mmap
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ._native import checksum, create_memory_file
from .command import Path, make_error, run
from .precision import log_accuracy

FORMAT = 1
_HEADER_BYTES = 64  # Of a weights file. They hold a hash of the rest.

# By their headers, so that the programs of one model share a copy.
_open_weights: weakref.WeakValueDictionary[bytes, mmap.mmap] = weakref.WeakValueDictionary()


class Package(NamedTuple):
    """The library has been verified, and it verifies the weights as it opens them."""

    path: str  # For messages.
    manifest: dict[str, Any]
    library: bytes
    weights: mmap.mmap


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns what a missing file or a damaged manifest raises into a diagnostic."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise make_error("E0002", f"this is not a package: {error}", "compile it again", path) from None


@contextlib.contextmanager
def memory_file(contents: bytes | memoryview = b"") -> Iterator[io.BufferedRandom]:
    """A file that is on no disk."""
    with open(create_memory_file(), "r+b") as file:
        file.write(contents)
        file.flush()
        yield file


def path_of(file: io.BufferedRandom) -> str:
    """The path is valid in this process, and in a child that inherits the descriptor."""
    return f"/proc/self/fd/{file.fileno()}"


def private_memory(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # Large pages fill three times as fast, but not every kernel has them.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def read(folder: Path) -> Package:
    path, remedy = os.fspath(folder), "copy or compile the package again"
    with reading(path):
        with open(os.path.join(path, "manifest.json"), "rb") as file:
            manifest = json.load(file)
        if manifest["format"] > FORMAT:
            raise make_error(
                "E0002", "a later release of fgc wrote this package", "use that release, or compile it again", path
            )
        library_name = f"lib{manifest['name']}.so"
        with open(os.path.join(path, library_name), "rb") as file:
            library = file.read()
        if len(library) < manifest["library_bytes"]:
            raise make_error("E0002", "the package's library is cut short", remedy, path)
        has_checksums = "xxh64" in manifest or "weights_bytes" in manifest  # The first release recorded neither.
        if has_checksums and checksum(library) != int(manifest["xxh64"][library_name], 16):
            raise make_error("E0002", f"{library_name} is damaged: it does not match its checksum", remedy, path)
        with open(os.path.join(path, f"{manifest['name']}.weights"), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size == 0 or size != manifest.get("weights_bytes", size):
                raise make_error("E0002", "the weights are cut short, or belong to another package", remedy, path)
            return Package(path, manifest, library, _read_weights(file, size))


def compile_in_memory(model: Path, flags: Sequence[str]) -> Package:
    """No disk ever holds the package, so the weights may be secret."""
    with memory_file() as file:
        descriptor = file.fileno()
        words = ["--loadable", "--cpu=native", f"--to-descriptor={descriptor}", *flags]
        log_accuracy(run("compile", *words, "--", model, descriptors=[descriptor]))
        file.seek(0)
        manifest = json.loads(file.read(int(file.readline())))
        library = file.read(manifest["library_bytes"])
        return Package(os.fspath(model), manifest, library, _read_weights(file, manifest["weights_bytes"]))


def forget_weights(package: Package) -> None:
    """Stops sharing weights that failed to open. The exception keeps them alive, so a later load would find them."""
    _open_weights.pop(package.weights[:_HEADER_BYTES], None)


def _read_weights(file: io.BufferedIOBase, size: int) -> mmap.mmap:
    header = file.read(_HEADER_BYTES)
    if (shared := _open_weights.get(header)) is not None:
        return shared
    weights = private_memory(size)
    file.seek(-len(header), os.SEEK_CUR)
    file.readinto(weights)
    return _open_weights.setdefault(header, weights)
