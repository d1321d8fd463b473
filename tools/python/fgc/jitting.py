"""`fgc.jit`: a live MindSpore cell, function or method, run as native code."""

from __future__ import annotations

import functools
import inspect
import os
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import mindspore as ms
from mindspore import nn

from . import capturing
from .command import Path, make_error
from .compiled import Compiled
from .explanations import Explanation
from .gradients import Gradients
from .graphs import Pattern
from .internals import current_mode, eager_executor, with_declared_inputs
from .parallel import current_sharding
from .precision import Precision
from .programs import Options, Programs
from .served import ServedDispatcher
from .servers import asks_for_servers, servers_for
from .structures import Signature, flatten_call, object_in, rebuild
from .turns import Turns

_ANY_RANK = (-2,)
_MOST_UNEXPORTED = 256


@runtime_checkable
class Jitted(Protocol):
    """What `jit` gives: a cell for a cell, and a function for a function."""

    def __call__(self, *arguments: Any, **named: Any) -> Any: ...

    def refresh(self) -> None:
        """Makes the next call compile again, and so read the Python values that are constants of the graph."""

    def write_back(self) -> None:
        """Waits for a call on another thread, after which no weight is half updated."""


def _runs_as_python() -> bool:
    """Inside another capture, or if the user has switched jit off."""
    return capturing.is_capturing() or (os.environ.get("MS_JIT") == "0" and not capturing.holds_jit_off())


class Dispatcher:
    """Makes the calls of one callee."""

    def __init__(self, callee: Any, options: Options) -> None:
        self._programs = Programs(callee, options)
        self._gradients = Gradients(self._programs)
        self._turns = Turns()
        self._capturer: capturing.Capturer | None = None
        # Until some call has been exported, one that has been captured is reason enough to capture all.
        self._why_captured = "`capture=True` asks for that" if options.capture else None
        self._unexported: dict[Signature, str] = {}
        owner = getattr(callee, "__self__", None)
        self._cell = owner if isinstance(owner, nn.Cell) and callee.__name__ == "construct" else None

    def _declared(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Pattern] | None:
        """The shapes that `set_inputs` gives the leaves. One whose rank it makes dynamic keeps the rank that it has."""
        if self._cell is None:
            return None
        self._cell.check_names_and_refresh_name()  # As its first call would.
        if not self._cell.get_inputs():
            return None
        bound = inspect.signature(self._programs.callee).bind(*arguments, **named)
        bound.apply_defaults()
        examples = flatten_call(tuple(with_declared_inputs(bound.args, self._cell.get_inputs())), {})[1]
        declared = {id(leaf): example for leaf, example in zip(flatten_call(bound.args, {})[1], examples)}

        def pattern(leaf: Any) -> Pattern:
            shape = getattr(declared.get(id(leaf), leaf), "shape", ())
            return (None,) * leaf.ndim if shape == _ANY_RANK else tuple(None if n < 0 else n for n in shape)

        return list(map(pattern, flatten_call(arguments, named)[1]))

    def compile(self, *arguments: Any) -> None:
        with self._turns.take():
            self._programs.find(*flatten_call(arguments, {}), lambda: self._declared(arguments, {}))

    def can_compile(self, *arguments: Any) -> bool:
        with self._turns.take():
            return self._programs.can_compile(*flatten_call(arguments, {}), lambda: self._declared(arguments, {}))

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if _runs_as_python():
            return self._programs.callee(*arguments, **named)
        if current_sharding():
            return self._call_sharded(arguments, named)
        if self._why_captured and not self._programs.count:
            return self._capture(lambda: self._programs.callee(*arguments, **named))
        eager_executor.sync()  # Operators that are still queued may read or write the weights.
        signature, leaves = flatten_call(arguments, named)
        with self._turns.take():
            program = self._programs.existing(signature, leaves) or self._export(signature, leaves, arguments, named)
            if not isinstance(program, Compiled):
                return self._capture_instead(program, signature, leaves, arguments, named)
            if not eager_executor.requires_grad():
                return rebuild(iter(program.result), iter(self._programs.run(program, leaves)))
            with capturing.lifted():
                results = self._gradients.try_to_record(program, signature, leaves)
        if results is None:
            return self._programs.callee(*arguments, **named)
        return rebuild(iter(program.result), iter(results))

    def _call_sharded(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Neither capture nor MindSpore can stand in here, since they would run it on one device."""
        if self._programs.options.capture:
            raise make_error("E0102", "fgc cannot shard captured code", "leave out `capture=True`")
        if eager_executor.requires_grad():
            eager_executor.set_grad_flag(False)  # MindSpore would go on recording, and so every later call would fail.
            advice = "give fgc.jit the whole step, or use fgc.Model; if no gradient is wanted, call `set_grad(False)`"
            raise make_error("E0102", "MindSpore cannot differentiate through a sharded call", advice)
        eager_executor.sync()
        signature, leaves = flatten_call(arguments, named)
        with self._turns.take(), capturing.lifted():
            program = self._programs.find(signature, leaves)
            return rebuild(iter(program.result), iter(self._programs.run(program, leaves)))

    def _export(
        self, signature: Signature, leaves: list[Any], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Compiled | str:
        """Gives the reason instead, if the call is to be captured."""
        may_capture = self._programs.options.capture is None and capturing.IS_AVAILABLE
        if signature in self._unexported:
            return self._unexported[signature]
        if may_capture and (kind := object_in((arguments, named))):
            return f"it is given a {kind}, which a graph cannot read or change"
        try:
            with capturing.lifted():
                return self._programs.find(signature, leaves, lambda: self._declared(arguments, named), may_capture)
        except Exception as failure:
            if not may_capture or not capturing.can_get_past(failure):
                raise capturing.with_news_of_capture(
                    failure, self._programs.options.capture is None
                ) from failure.__cause__
            return f"MindSpore cannot export it: {capturing.first_line(failure)}"

    def generate(self, loop: Callable[[], Any]) -> Any:
        """Runs a library's loop of calls. Captured with them, its own small operators cost next to nothing."""
        choice = self._programs.options.capture
        if current_sharding() or (not choice and (choice is False or self._programs.count or not capturing.is_eager())):
            return loop()
        self._why_captured = self._why_captured or "`generate` is called inside `fgc.eager()`"
        return self._capture(loop)

    def _capture(self, function: Callable[[], Any]) -> Any:
        with self._turns.take():
            self._capturer = self._capturer or capturing.Capturer(self._programs.callee, self._programs.options)
            return self._capturer.call(function)

    def _capture_instead(
        self, reason: str, signature: Signature, leaves: list[Any], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        is_exportable = not object_in((arguments, named))
        try:
            result = self._capture(lambda: self._programs.callee(*arguments, **named))
        except Exception as failure:
            if is_exportable and signature not in self._unexported:
                capturing.raise_if_explained(failure, lambda: self._programs.find(signature, leaves))
            raise
        self._why_captured = reason
        if is_exportable and len(self._unexported) < _MOST_UNEXPORTED:
            self._unexported[signature] = reason
        return result

    def explain(self) -> Explanation:
        programs, events = (self._capturer.programs, self._capturer.events()) if self._capturer else (0, [])
        return Explanation(self._why_captured, self._programs.count + programs, events)

    def refresh(self) -> None:
        with self._turns.take():
            self._programs.clear()

    def write_back(self) -> None:
        with self._turns.take():
            pass  # The weights are the cell's own, so there is only the wait.


class _Dispatchers(dict[Any, Dispatcher]):
    """The dispatchers of an object's jitted methods. They are stored in the object, but copies do not get them."""

    def __init__(self, members: dict[str, Any] | None = None) -> None:
        self.members = members  # Of the object. A shallow copy has another dict.

    def __reduce__(self) -> Any:
        return _Dispatchers, ()


def _jit_function(function: Any, options: Options) -> Any:
    """MindSpore's compiler follows `__wrapped__`, so inside another graph this is the function itself."""
    plain = Dispatcher(function, options)
    bound: weakref.WeakSet[Dispatcher] = weakref.WeakSet()

    def dispatcher_of(owner: Any) -> Dispatcher:
        held: _Dispatchers | None = vars(owner).get("_fgc_dispatchers")
        if held is None or held.members is not vars(owner):
            held = vars(owner)["_fgc_dispatchers"] = _Dispatchers(vars(owner))
        if plain not in held:
            held[plain] = Dispatcher(types.MethodType(function, owner), options)
            bound.add(held[plain])
        return held[plain]

    is_function = inspect.isfunction(function)

    @functools.wraps(function, updated=("__dict__",) if is_function else ())
    def jitted(*arguments: Any, **named: Any) -> Any:
        first = arguments[0] if arguments else None
        if is_function and hasattr(type(first), function.__name__) and _may_own_methods(first):
            return dispatcher_of(first).call(arguments[1:], named)
        return plain.call(arguments, named)

    def on_each(method: Callable[[Dispatcher], None]) -> Callable[[], None]:
        def act() -> None:
            for dispatcher in (plain, *bound):
                method(dispatcher)

        return act

    vars(jitted).update(refresh=on_each(Dispatcher.refresh), write_back=on_each(Dispatcher.write_back))
    vars(jitted).update(_fgc_dispatchers_in_use=lambda: (plain, *bound))
    return jitted


def _may_own_methods(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, (ms.Tensor, tuple, list, dict, type))


def _jit_method(method: Any, options: Options) -> Any:
    jitted = _jit_function(method.__func__, options)
    return types.MethodType(jitted, method.__self__)


def _generating(generate: Callable[..., Any], dispatcher: Dispatcher) -> Callable[..., Any]:
    @functools.wraps(generate)
    def method(*arguments: Any, **named: Any) -> Any:
        loop = functools.partial(generate, *arguments, **named)
        return loop() if _runs_as_python() else dispatcher.generate(loop)

    return method


def jit_cell(cell: nn.Cell, options: Options) -> Any:
    """A twin of the cell that shares its attributes, layers, weights and hooks. Only `construct` differs."""
    dispatcher = (
        ServedDispatcher(cell, options.servers, options.threads, options.seed)
        if options.servers
        else Dispatcher(cell.construct, options)
    )

    @functools.wraps(getattr(cell.construct, "__func__", cell.construct))
    def construct(self: nn.Cell, *arguments: Any, **named: Any) -> Any:
        return dispatcher.call(arguments, named)

    def call(self: nn.Cell, *arguments: Any, **named: Any) -> Any:
        if current_mode() == ms.GRAPH_MODE or isinstance(cell, nn.GraphCell) or options.servers:
            # MindSpore would compile the cell by itself, or give values to a table that the servers make.
            return self._run_construct(*arguments, **named)
        return type(cell).__call__(self, *arguments, **named)

    members = {
        "__call__": call,
        "__del__": lambda self: None,
        "__module__": type(cell).__module__,
        "__reduce_ex__": lambda self, protocol: (jit_cell, (cell, options)),
        "construct": property(lambda self: types.MethodType(construct, self)),
        "_fgc_dispatcher": dispatcher,
        "_fgc_dispatchers_in_use": lambda self: (dispatcher,),
    }
    if options.servers and not hasattr(cell, "servers"):
        members["servers"] = options.servers
    if isinstance(dispatcher, Dispatcher) and inspect.isfunction(generate := getattr(type(cell), "generate", None)):
        members["generate"] = _generating(generate, dispatcher)
    for method in (dispatcher.refresh, dispatcher.write_back):
        if hasattr(cell, "_fgc_dispatcher") or not hasattr(cell, method.__name__):  # The user's own come first.
            members[method.__name__] = method
    kind: Any = types.new_class(type(cell).__name__, (type(cell),), exec_body=lambda body: body.update(members))
    twin = kind.__new__(kind)
    twin.__setstate__(cell.__getstate__())  # The state holds the cell's own dict.
    return twin


def jit(
    cell: Any = None,
    *,
    threads: int = 0,
    seed: int | None = None,
    precision: str | None = None,
    calibration: Path | None = None,
    keep_wide: str | Sequence[str] = (),
    capture: bool | None = None,
    servers: int = 0,
    on_server: Any = (),
    embedding_cache: int = 0,
    table_dir: Path | None = None,
    **settings: Any,
) -> Any:
    """Compiles a cell, a function or a method when it is first called. It takes the options of `mindspore.jit`."""
    cell = settings.pop("function", cell)
    ms.jit(**settings)  # Refuses what MindSpore would. But for `dynamic`, they choose among its own backends.
    options = Options(threads, seed, precision=Precision(precision, calibration, keep_wide), capture=capture)
    if settings.get("dynamic"):
        options = options._replace(static_shapes=1)

    def decorate(callee: Any) -> Any:
        if asks_for_servers(servers, on_server, embedding_cache, table_dir):
            if not isinstance(callee, nn.Cell) or capture or options.precision.lowest:
                message = "with `servers`, fgc.jit takes only a cell, and neither `capture` nor `precision`"
                raise make_error("E0007", message, "give it a network, or an nn.TrainOneStepCell")
            held = servers_for(callee, servers, on_server, embedding_cache, table_dir)
            return jit_cell(callee, options._replace(servers=held))
        if isinstance(callee, nn.Cell):
            return jit_cell(callee, options)
        if nn.Cell in getattr(callee, "__mro__", ()):
            callee.construct = _jit_function(callee.construct, options)
            return callee
        if inspect.ismethod(callee):
            return _jit_method(callee, options)
        if isinstance(callee, functools.partial):
            return functools.partial(decorate(callee.func), *callee.args, **callee.keywords)
        if callable(callee):
            return _jit_function(callee, options)
        raise TypeError(f"fgc.jit takes a cell, a function or a method, but is given {type(callee).__name__}")

    return decorate if cell is None else decorate(cell)
