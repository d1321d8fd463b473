"""A compiled model that takes and gives NumPy arrays."""

from __future__ import annotations

import base64
import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Instance
from .command import Error, Path, make_error, run
from .package import Package, compile_in_memory, forget_weights, memory_file, path_of, read, reading
from .precision import Precision, log_accuracy

_BFLOAT16 = np.dtype("V2")  # As compiled code takes and gives it.
# In the order of fgc_api.h.
DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype("?"),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{"f16": np.dtype("f2"), "bf16": _BFLOAT16, "f32": np.dtype("f4"), "f64": np.dtype("f8")},
}


class Port(NamedTuple):
    """An input, a result or a weight. An extent of None may be anything, and so may a shape of None.

    NumPy has no bfloat16, so such a port is float32 here.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None


def _ports(entries: list[dict[str, Any]]) -> tuple[Port, ...]:
    return tuple(
        Port(
            entry.get("name", str(i)),
            DTYPES[entry["dtype"]],
            None if entry["shape"] is None else tuple(entry["shape"]),
        )
        for i, entry in enumerate(entries)
    )


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """MindSpore and ml_dtypes each have one, and two raw bytes stand for one too."""
    return dtype.name == "bfloat16" or dtype == _BFLOAT16


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """bfloat16 is the upper half of a float32."""
    if not _is_bfloat16(array.dtype):
        return array
    wide = array.view(np.uint16).astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def _narrowed(wide: NDArray[np.float32]) -> NDArray[Any]:
    """To the nearest bfloat16, and at a tie to the even one."""
    bits = wide.reshape(-1).view(np.uint32)
    rounded = np.where(np.isnan(wide.reshape(-1)), bits | 0x40_0000, bits + (0x7FFF + (bits >> 16 & 1)))
    return (rounded >> 16).astype(np.uint16).view(_BFLOAT16).reshape(wide.shape)


def _as_users_see(ports: tuple[Port, ...]) -> tuple[Port, ...]:
    return tuple(port._replace(dtype=DTYPES["f32"]) if port.dtype == _BFLOAT16 else port for port in ports)


def _converted(port: Port, given: ArrayLike) -> NDArray[Any]:
    """Floats become the model's floats and integers its integers, unless a value would be lost and not only rounded."""
    array = np.asarray(given)
    if port.dtype == _BFLOAT16 and _is_bfloat16(array.dtype):
        return np.asarray(array, order="C").view(port.dtype)
    if port.dtype == _BFLOAT16:
        return _narrowed(_converted(port._replace(dtype=DTYPES["f32"]), given))
    array = _widened(array)
    kinds = {array.dtype.kind, port.dtype.kind}
    is_python = not hasattr(given, "dtype") and array.dtype.kind in "biu" and port.dtype.kind in "iuf"
    if not (is_python or len(kinds) == 1 or kinds == {"i", "u"}):
        raise make_error(
            "E0603", f"`{port.name}` is {array.dtype}, but the model takes {port.dtype}", "convert it with astype"
        )
    with np.errstate(over="ignore"):
        converted = np.asarray(array, port.dtype, order="C").view(port.dtype)
    if array.dtype != port.dtype and np.any(
        np.isinf(converted) != np.isinf(array) if port.dtype.kind in "fc" else converted != array
    ):
        raise make_error(
            "E0603", f"`{port.name}` holds a value that does not fit the model's {port.dtype}", "check the data"
        )
    return converted


class Program(Instance):
    """Call it on its inputs, by position or by name. It gives an array, or a tuple of them.

    A call releases the GIL. Calls from several threads take turns, so give each thread a Program of its own.
    """

    def __init__(self, folder: Path | Package, *, threads: int = 0, seed: int = 0, max_trips: int = 0) -> None:
        package = folder if isinstance(folder, Package) else read(folder)
        try:
            self._start(package, threads, max_trips, seed)
        except Error:
            forget_weights(package)
            raise

    def _start(self, package: Package, threads: int, max_trips: int, seed: int) -> None:
        self._path, self._weights, manifest = package.path, package.weights, package.manifest
        with reading(self._path):
            symbol, architecture = f"{manifest['name']}_api".encode(), manifest["architecture"]
            self._inputs, results, self._state = (_ports(manifest[key]) for key in ("inputs", "results", "state"))
        self.inputs, self.results = _as_users_see(self._inputs), _as_users_see(results)
        if architecture != platform.machine():
            self._fail("E0009", f"the package is for {architecture}, and this machine is {platform.machine()}")
        with memory_file(package.library) as file:
            library = path_of(file).encode()
            self._open(library, symbol, self._weights, threads, max_trips, seed, (*DTYPES.values(),), np.empty)

    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of the weights that the model writes."""
        arrays = {port.name: np.empty([n or 0 for n in port.shape or ()], port.dtype) for port in self._state}
        for which, array in enumerate(arrays.values()):
            self._copy_state(which, array, False)
        return {name: _widened(array) for name, array in arrays.items()}

    def set_state(self, weights: Mapping[str, ArrayLike]) -> None:
        """Overwrites some of those, or none if any does not fit."""
        ports = {port.name: (which, port) for which, port in enumerate(self._state)}
        for name, array in weights.items():
            if name not in ports or np.shape(array) != ports[name][1].shape:
                raise make_error(
                    "E0605",
                    f"the model writes no weight `{name}` of shape {np.shape(array)}",
                    "`state()` has those that it does",
                )
        for which, array in [(ports[name][0], _converted(ports[name][1], array)) for name, array in weights.items()]:
            self._copy_state(which, array, True)

    def _convert(self, /, *inputs: ArrayLike, **named: ArrayLike) -> tuple[NDArray[Any], ...]:
        return tuple(map(_converted, self._inputs, self._in_order(inputs, named)))

    def _in_order(self, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike]) -> list[ArrayLike]:
        rest = [port.name for port in self.inputs[len(inputs) :]]
        if len(inputs) > len(self.inputs) or set(named) != set(rest):
            wanted = ", ".join(port.name for port in self.inputs)
            raise make_error(
                "E0601", f"the model takes ({wanted}), but is given {len(inputs) + len(named)}", "give each input once"
            )
        return [*inputs, *map(named.__getitem__, rest)]

    _widen = staticmethod(_widened)

    def _fail(self, code: str, message: str) -> NoReturn:
        raise make_error(code, message, f"`fgc explain {code}` says more", self._path)


def _as_complex(ports: tuple[Port, ...], positions: Sequence[int]) -> tuple[Port, ...]:
    return tuple(
        Port(port.name, np.promote_types(port.dtype, "c8"), port.shape and port.shape[:-1]) if k in positions else port
        for k, port in enumerate(ports)
    )


class _ComplexProgram(Program):
    """Compiled code takes and gives a complex array as reals, with a last axis for the two parts."""

    def _start(self, package: Package, threads: int, max_trips: int, seed: int) -> None:
        super()._start(package, threads, max_trips, seed)
        self.inputs = _as_complex(self.inputs, package.manifest.get("complex_inputs", ()))
        self.results = _as_complex(self.results, package.manifest.get("complex_results", ()))

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        reals = (
            _converted(port, given)[..., None].view(real.dtype) if port.dtype.kind == "c" else given
            for port, real, given in zip(self.inputs, self._inputs, self._in_order(inputs, named))
        )
        given = super().__call__(*reals)
        results = tuple(
            array.view(port.dtype)[..., 0] if port.dtype.kind == "c" else array
            for port, array in zip(self.results, given if isinstance(given, tuple) else (given,))
        )
        return results if isinstance(given, tuple) else results[0]


def _open(package: Package, **settings: int) -> Program:
    is_complex = "complex_inputs" in package.manifest or "complex_results" in package.manifest
    return (_ComplexProgram if is_complex else Program)(package, **settings)


def load(
    model: Path,
    *,
    weights: Path | Sequence[Path] = (),
    inputs: Mapping[str, str] | None = None,
    key_file: Path | None = None,
    precision: str | None = None,
    calibration: Path | None = None,
    keep_wide: str | Sequence[str] = (),
    threads: int = 0,
    seed: int = 0,
    max_trips: int = 0,
) -> Program:
    """Opens a package, or compiles a model through fgc's cache. The arguments are those of `fgc run`."""
    files = [weights] if isinstance(weights, (str, os.PathLike)) else weights
    flags = [f"--weights={os.fspath(file)}" for file in files]
    flags += [f"--input={name}={pattern}" for name, pattern in (inputs or {}).items()]
    flags += [f"--key-file={os.fspath(key_file)}"] if key_file else []
    flags += Precision(precision, calibration, keep_wide).flags()
    settings = {"threads": threads, "seed": seed, "max_trips": max_trips}
    if os.path.isdir(model):
        if flags:
            raise make_error(
                "E0007",
                "a package is compiled already, so its weights, inputs and precision cannot change",
                "load the model that it was made from",
            )
        return _open(read(model), **settings)
    if key_file:
        return _open(compile_in_memory(model, flags), **settings)
    report = run("compile", "--loadable", "--cpu=native", *flags, "--", model)
    log_accuracy(report)
    return _open(read(os.fsdecode(base64.b64decode(report["folder_base64"]))), **settings)
