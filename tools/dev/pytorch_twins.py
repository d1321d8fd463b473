"""Makes a call of `mint` in PyTorch, whose interface `mint` copies. MindSpore cannot run most of `mint` on a CPU."""

import importlib
import inspect
from typing import Any

import mindspore as ms
import numpy as np
import torch

NAMESPACES = ["", ".nn", ".nn.functional", ".linalg", ".special"]


def find_twins() -> dict[int, Any]:
    """PyTorch's function or class for each of `mint`'s, by the latter's id."""
    twins: dict[int, Any] = {}
    for namespace in NAMESPACES:
        ours, theirs = (importlib.import_module(root + namespace) for root in ("mindspore.mint", "torch"))
        for name in dir(ours):
            # `mint` also shows some inner names, such as `elu_ext` for `elu` and `inplace_elu` for `elu_`.
            plain = name.removesuffix("_ext")
            if plain.startswith("inplace_"):
                plain = plain.removeprefix("inplace_") + "_"
            twin = getattr(theirs, plain, None) or getattr(torch.nn.functional, plain, None)
            is_operator = issubclass(twin, torch.nn.Module) if inspect.isclass(twin) else callable(twin)
            if is_operator and not name.startswith("_"):
                twins.setdefault(id(getattr(ours, name)), twin)
    return twins


TWINS = find_twins()


def to_pytorch(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(to_pytorch, value))
    if isinstance(value, ms.Tensor):
        return torch.tensor(value.asnumpy())
    if isinstance(value, ms.Type):
        return torch.from_numpy(np.zeros(0, ms.dtype_to_nptype(value))).dtype
    return value


def widened(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.to({torch.int32: torch.int64, torch.float16: torch.float32}.get(value.dtype, value.dtype))


def to_mindspore(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(to_mindspore, value))
    return ms.Tensor(value.detach().resolve_conj().numpy().copy()) if isinstance(value, torch.Tensor) else value


class Twins:
    """Knows the twin of each function, and of each layer that it has seen built."""

    def __init__(self) -> None:
        self.layers: dict[int, torch.nn.Module] = {}

    def has(self, callee: Any) -> bool:
        return id(callee) in self.layers or id(callee) in TWINS

    def call_either(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls MindSpore, or PyTorch if that fails, so that an example can make its inputs and go on."""
        if inspect.isclass(callee):
            layer: Any = callee(*args, **kwargs)
            self.layers[id(layer)] = self.invoke(TWINS[id(callee)], args, kwargs).train(layer.training)
            return layer
        try:
            result = callee(*args, **kwargs)
            repr(result)  # MindSpore raises only when a result is read.
        except Exception:
            return self.call(callee, args, kwargs)
        return result

    def call(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return to_mindspore(self.invoke(self.twin_of(callee), args, kwargs))

    def gradients(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Those of the sum of the first result's sines, by each float tensor that is given."""
        leaves: list[torch.Tensor] = []

        def track(value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(map(track, value))
            if isinstance(value, ms.Parameter) or not isinstance(value, ms.Tensor):
                return value
            tensor = to_pytorch(value)
            if tensor.is_floating_point():
                leaves.append(tensor.requires_grad_())
            return tensor

        result = self.invoke(self.twin_of(callee), track(args), {key: track(value) for key, value in kwargs.items()})
        first = result[0] if isinstance(result, (tuple, list)) else result
        return to_mindspore(torch.autograd.grad(first.sin().sum(), leaves, materialize_grads=True))

    def twin_of(self, callee: Any) -> Any:
        if id(callee) not in self.layers:
            return TWINS[id(callee)]
        layer = self.layers[id(callee)].train(callee.training)
        layer.load_state_dict({name: to_pytorch(weight) for name, weight in callee.parameters_and_names()}, False)
        return layer

    @staticmethod
    def invoke(twin: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given, named = to_pytorch(args), {key: to_pytorch(value) for key, value in kwargs.items()}
        try:
            return twin(*given, **named)
        except RuntimeError:  # PyTorch takes labels only as int64, and lacks some kernels for float16.
            result = twin(*map(widened, given), **named)
            return result.half() if given[0].dtype == torch.float16 else result
