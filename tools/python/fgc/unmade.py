"""Chooses weights for parameter servers, and keeps those that they are to make from being made anywhere else."""

from __future__ import annotations

import contextlib
import fnmatch
import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import mindspore as ms
from mindspore.common import initializer as initializers

from .command import make_error

# Each line is `KIND A B NAME`.
_KEY = "fgc.initializers"

# A cut this many sigmas from the mean changes two draws in a billion, so it is as good as none.
_FAR = 6

# An export writes what `data.get_bytes()` of each weight returns.
_BLANK = SimpleNamespace(data=SimpleNamespace(get_bytes=bytes))

_ACCESSES = ("init_data", "set_data", "assign_value", "copy_", "asnumpy", "numpy", "tolist", "value")

_WITHOUT = "do without `on_server`"
_CHOICES = "give a weight, its name, a layer's name, or a pattern with *"


class Recipe(NamedTuple):
    """`normal` and `truncated-normal` have a mean and a sigma, `uniform` has its bounds, and `constant` its value."""

    kind: str
    a: float
    b: float = 0.0


def _truncated(name: str, init: Any) -> Recipe:
    """MindSpore's bounds are values, not counts of sigmas. Its defaults, -2 and 2, are 200 sigmas from the mean."""
    below, above = init.mean - init.a, init.b - init.mean
    if min(below, above) >= _FAR * init.sigma:
        return Recipe("normal", init.mean, init.sigma)
    if all(math.isclose(reach, 2 * init.sigma, rel_tol=1e-6) for reach in (below, above)):
        return Recipe("truncated-normal", init.mean, init.sigma)
    message = f"a server cannot make `{name}`, whose TruncatedNormal is cut at {init.a} and {init.b}"
    raise make_error("E0102", message, f"set `a` and `b` two sigmas from the mean, or {_WITHOUT}")


def _scaled_sigma(init: Any, shape: Sequence[int]) -> float:
    """The deviation that Xavier's or He's rule gives a weight of this shape."""
    fan_out, fan_in = (extent * math.prod(shape[2:]) for extent in shape[:2])
    if hasattr(init, "gain"):
        return float(init.gain * math.sqrt(2 / (fan_in + fan_out)))
    squared_gains = {"relu": 2, "leaky_relu": 2 / (1 + init.negative_slope**2), "tanh": 25 / 9}
    return math.sqrt(squared_gains.get(init.nonlinearity, 1) / (fan_out if init.mode.lower() == "fan_out" else fan_in))


def recipe_of(name: str, weight: Any) -> Recipe:
    if not weight.has_init:
        advice = f"{_WITHOUT}, or build its layer under `mindspore.nn.utils.no_init_parameters()` and do not run it"
        raise make_error("E0007", f"`{name}` already has values, which `on_server` would lose", advice)
    init = weight.init_mode.init
    kind = type(init)  # A subclass may draw anything.
    if kind in (initializers.Zero, initializers.One):
        return Recipe("constant", kind is initializers.One)
    if kind is initializers.Constant:
        return Recipe("constant", init.value)
    if kind is initializers.Uniform:
        return Recipe("uniform", -init.scale, init.scale)
    if kind is initializers.Normal:
        return Recipe("normal", init.mean, init.sigma)
    if kind is initializers.TruncatedNormal:
        return _truncated(name, init)
    if kind in (initializers.XavierNormal, initializers.HeNormal) and weight.ndim >= 2:
        return Recipe("normal", 0, _scaled_sigma(init, weight.shape))
    if kind in (initializers.XavierUniform, initializers.HeUniform) and weight.ndim >= 2:
        bound = math.sqrt(3) * _scaled_sigma(init, weight.shape)
        return Recipe("uniform", -bound, bound)
    advice = f"use Normal, TruncatedNormal, Uniform, a constant or, for a matrix, Xavier's or He's; or {_WITHOUT}"
    raise make_error("E0102", f"a server cannot make `{name}`, whose initializer is {kind.__name__}", advice)


def _covers(choice: Any, name: str, weight: Any) -> bool:
    """A string means what it does to `fgc train --freeze`."""
    if not isinstance(choice, str):
        return choice is weight
    return name == choice or name.startswith(f"{choice}.") or fnmatch.fnmatchcase(name, choice)


def checked_choices(on_server: Any, capture: bool | None) -> list[Any]:
    """What `on_server` lists. A name or a parameter may also stand alone."""
    choices = [on_server] if isinstance(on_server, (str, ms.Tensor)) else list(on_server)
    for choice in choices:
        if not isinstance(choice, (str, ms.Parameter)):
            message = f"`on_server` takes parameters and names, and not a {type(choice).__name__}"
            raise make_error("E0007", message, _CHOICES)
    if choices and capture:
        message = "a captured export runs the network, so it cannot leave weights for a server to make"
        raise make_error("E0007", message, f"leave out `capture`, or {_WITHOUT}")
    if choices and ms.get_auto_parallel_context("parallel_mode") in ("semi_auto_parallel", "auto_parallel"):
        message = "MindSpore makes each weight as it shards it, so `on_server` cannot leave one out"
        raise make_error("E0007", message, "export it with no such context, and give it to `fgc train --devices`")
    return choices


def chosen_weights(weights: dict[str, Any], choices: Sequence[Any]) -> dict[str, Any]:
    for choice in choices:
        if not any(_covers(choice, *item) for item in weights.items()):
            message = f"`{getattr(choice, 'name', choice)}` in `on_server` names no weight that the network uses"
            raise make_error("E0007", message, _CHOICES)
    return {name: weight for name, weight in weights.items() if any(_covers(c, name, weight) for c in choices)}


class _OnServers(initializers.Initializer):  # type: ignore[misc]
    """Stands for the initializer of a weight that only the servers have, which MindSpore hands on to a copy."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        advice = (
            "save it with the `servers.save(cell, file)` of the Model or the jitted cell. To read or set it in Python, "
            "give it values before making that, as `load_checkpoint` does"
        )
        raise make_error("E0102", f"`{self._name}` lies only on parameter servers, which made it", advice)

    _initialize = refuse


def keep_unmade(weight: Any) -> None:
    """MindSpore would initialise the weight when it is first read, or else read memory that holds nothing."""
    weight.init = weight.init_mode.init = stand_in = _OnServers(weight.name)
    members = {**dict.fromkeys(_ACCESSES, stand_in.refuse), "data": property(stand_in.refuse)}
    weight.__class__ = type(type(weight).__name__, (type(weight),), members)


@contextlib.contextmanager
def passed_over(weight: Any) -> Iterator[None]:
    """For such a weight while MindSpore compiles, which asks for the values of all and reads none."""
    weight.init_data = lambda *arguments, **named: weight
    try:
        yield
    finally:
        del weight.init_data


def defer_weights(wrapper: Any) -> None:
    """Stops an export of the wrapper from making any weight, since only the graph says which there are.

    The export asks for its dictionary of weights before it calls `custom_func`, and writes their values afterwards. So
    the wrapper now gives out one dictionary, in which `leave_out` can replace some.
    """
    weights: dict[str, Any] = {}
    find = wrapper.parameters_dict

    def parameters_dict(recurse: bool = True) -> dict[str, Any]:
        weights.update(find(recurse))
        return weights

    wrapper.parameters_dict = parameters_dict
    wrapper.init_parameters_data = lambda auto_parallel_mode=False: {}


def leave_out(model: Any, weights: dict[str, Any], choices: Sequence[Any]) -> None:
    """Records how to make each chosen weight, and puts a blank in its place. The others are given their values."""
    names = [tensor.name.partition(":")[2] for tensor in model.graph.parameter]
    held = {name: weights[name] for name in names if name in weights}
    recipes = {name: recipe_of(name, weight) for name, weight in chosen_weights(held, choices).items()}
    model.user_info[_KEY] = "\n".join(f"{kind} {float(a)} {float(b)} {name}" for name, (kind, a, b) in recipes.items())
    for name, weight in held.items():
        if name in recipes:
            weights[name] = _BLANK
        elif weight.has_init:
            weight.init_data()
