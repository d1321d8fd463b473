"""Patches the ways into MindSpore's C++, for as long as any thread records.

The dispatch hook alone would miss subscripts, factories, operands in lists, reads of values, and the methods that
refuse a CPU before they reach it. A patch does nothing on a thread that is not recording.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
from mindspore import mint, nn, ops

from ..turns import Turns
from . import indexing, launches, mapping, replacements
from .internals import (
    OPERATOR_METHODS,
    NativeTensor,
    Vmap,
    eager_executor,
    extension,
    inner_primitives,
    tag,
)
from .recorder import Recorder, current
from .sites import LIBRARIES
from .steps import tensors_in
from .tags import TAG

# Methods that MindSpore writes in Python, and that are worth remembering as a whole.
_COMMON_METHODS = str.split(
    "__eq__ __ge__ __gt__ __le__ __lt__ __matmul__ __ne__ __neg__ __radd__ __rmul__ __rsub__ astype "
    "expand float softmax swapaxes"
)
# The other methods of the C++ class, by what they need of a tensor. Any that is not named may write its elements.
_READ_NOTHING = str.split(
    "dim hooks is_complex is_init is_pinned is_shared is_signed offload_file_path requires_grad_ "
    "set_cast_dtype set_init_flag _get_user_data _has_auto_grad _retain_grad _set_user_data __getitem__ "
    "__setitem__ _item assign_value_cpp"
)
_READ_LAYOUT = ("is_contiguous", "stride", "storage_offset", "_need_contiguous")
_READ_VALUES = ("__getstate__", "__repr__", "__str__", "_tolist", "get_bytes")
_ABSENT: Any = object()

Function = Callable[..., Any]


def _operator(name: str, original: Function, replacement: Function | None = None) -> Function:
    function = replacement or original

    def patch(*arguments: Any, **named: Any) -> Any:
        calls = current.calls
        return original(*arguments, **named) if calls is None else calls.call(name, function, arguments, named)

    return patch


def _dropout(original: Function) -> Function:
    """It would take a step of MindSpore's generator even if it drops nothing, and so be new on every call."""

    @functools.wraps(original)
    def patch(input: Any, p: Any = 0.5, training: Any = True, inplace: Any = False) -> Any:
        is_idle = isinstance(p, float) and 0 <= p <= 1 and (training is False or p == 0)
        return (
            input
            if is_idle and current.calls is not None and isinstance(input, ms.Tensor)
            else original(input, p, training, inplace)
        )

    return patch


def _reader(name: str, original: Function, prepare: Callable[[Recorder, ms.Tensor, str], None]) -> Function:
    reason = f"Python reads a tensor with `{name}`"

    def patch(*arguments: Any, **named: Any) -> Any:
        recorder = current.recorder
        if recorder is None:
            return original(*arguments, **named)
        for tensor in tensors_in(arguments):
            prepare(recorder, tensor, reason)
        with recorder.aside():
            return original(*arguments, **named)

    return patch


def _read_layout(recorder: Recorder, tensor: ms.Tensor, reason: str) -> None:
    """A placeholder is contiguous, and so is every value but a view."""
    recorder.reads += 1
    value = recorder.pending(tensor)
    if value is not None and value.base is not None:
        recorder.read(tensor, reason)


def _read_memory(recorder: Recorder, tensor: ms.Tensor, reason: str) -> None:
    recorder.read(tensor, reason, may_write=True)
    tag(tensor, TAG, None)


def _item(tensor: ms.Tensor) -> Any:
    return NativeTensor._item(tensor) if current.recorder is None else current.recorder.item(tensor)


def _assign(target: ms.Tensor, source: ms.Tensor) -> None:
    (NativeTensor.assign_value_cpp if current.recorder is None else current.recorder.assign)(target, source)


def _contiguous(original: Function) -> Function:
    def copied(tensor: ms.Tensor) -> Any:
        recorder: Any = current.recorder
        return recorder.apply("Contiguous", (tensor,), original)

    def patch(tensor: ms.Tensor) -> Any:
        calls = current.calls
        if calls is None or calls.recorder.is_eager:
            return original(tensor)
        value, first = calls.recorder.pending(tensor), calls.first_own_value
        # Whether a tensor is a view is no part of a call's description.
        calls.recorder.reads += value is None or first is None or value.index < first
        if value.base is None if value else not NativeTensor._need_contiguous(tensor):
            return tensor
        return calls.call("contiguous", copied, (tensor,), {})

    return patch


def _subscripted(x: ms.Tensor, index: Any) -> Any:
    recorder: Any = current.recorder
    return indexing.get_item(recorder, x, index)


def _get_item(x: ms.Tensor, index: Any) -> Any:
    calls, is_basic = current.calls, indexing.is_basic(index)
    if calls is None or (is_basic and calls.recorder.is_eager):
        return NativeTensor.__getitem__(x, index)
    part = calls.call("__getitem__", _subscripted, (x, index), {})
    if is_basic and part is not x:
        part.parent_tensor_, part.index_of_parent_ = x, index
    return part


def _set_item(x: ms.Tensor, index: Any, value: Any) -> Any:
    calls = current.calls
    if calls is None or (calls.recorder.is_eager and indexing.is_basic(index) and not indexing.goes_backwards(index)):
        return NativeTensor.__setitem__(x, index, value)
    return calls.call_anew("__setitem__", functools.partial(indexing.set_item, calls), (x, index, value), {})


def _dense(original: Function) -> Function:
    """Most of a transformer's calls are this layer's. Remembered as a whole, it needs one placeholder and not three."""

    def patch(self: nn.Dense, x: Any) -> Any:
        calls, matmul = current.calls, self.matmul
        parts = type(self.reshape), type(matmul), type(self.bias_add) if self.has_bias else ops.BiasAdd
        if calls is None or self.activation_flag or parts != (ops.Reshape, ops.MatMul, ops.BiasAdd):
            return original(self, x)
        arguments = x, self.weight, self.bias if self.has_bias else None, matmul.transpose_a, matmul.transpose_b
        return calls.call("nn.Dense", lambda x, *_: original(self, x), arguments, {})

    return functools.wraps(original)(patch)  # MindSpore's compiler follows `__wrapped__`.


def _vmap(original: Function) -> Function:
    def patch(self: Any, *arguments: Any, **named: Any) -> Any:
        if current.recorder is None or current.recorder.is_eager:
            return original(self, *arguments, **named)
        return mapping.vmap(*arguments, **named)

    return functools.wraps(original)(patch)


def _set_precision(original: Function) -> Function:
    def patch(*arguments: Any) -> Any:
        result = original(*arguments)
        if current.calls is not None:
            current.calls.look_for_casts()
        return result

    return patch


def _tensor_patches() -> Iterator[tuple[str, Any]]:
    for name in (*OPERATOR_METHODS, *_COMMON_METHODS):
        yield name, _operator(name, getattr(ms.Tensor, name), replacements.METHODS.get(name))
    for name, member in vars(NativeTensor).items():
        if isinstance(member, types.MethodDescriptorType) and name not in (*OPERATOR_METHODS, *_READ_NOTHING):
            prepare = _read_layout if name in _READ_LAYOUT else Recorder.read if name in _READ_VALUES else _read_memory
            yield name, _reader(name, getattr(ms.Tensor, name), prepare)
    for name in ("numpy", "data_ptr", "flush_from_cache"):  # These call the C++ class itself.
        yield name, _reader(name, getattr(ms.Tensor, name), _read_memory)
    yield "data", property(NativeTensor.data.__get__, _reader("data", NativeTensor.data.__set__, _read_memory))
    yield "contiguous", _contiguous(ms.Tensor.contiguous)
    yield from {"_item": _item, "__getitem__": _get_item, "__setitem__": _set_item, "assign_value_cpp": _assign}.items()


def _patches() -> list[tuple[Any, str, Any]]:
    """Each is a class or a module, a name, and what goes under it."""
    patches: list[tuple[Any, str, Any]] = [(ms.Tensor, name, patch) for name, patch in _tensor_patches()]
    executor = type(eager_executor)
    patches.append((executor, "run_op_async", launches.any_primitive(executor.run_op_async)))
    patches.append((executor, "set_mixed_precision_type", _set_precision(executor.set_mixed_precision_type)))
    if nn.Dense.construct.__code__.co_filename.startswith(LIBRARIES):
        patches.append((nn.Dense, "construct", _dense(nn.Dense.construct)))
    for owner, name in ((mint.nn.functional, "dropout"), (ops.function.nn_func, "dropout_ext")):
        patches.append((owner, name, _dropout(getattr(owner, name))))
    patches.append((Vmap, "__call__", _vmap(Vmap.__call__)))
    for name, kind in vars(inner_primitives).items():
        if name.startswith("_Pyboost"):
            patches.append(
                (kind, "__call__", launches.inner_primitive(name[len("_Pyboost") : -len("Prim")], kind.__call__))
            )
    for module in [module for name, module in sys.modules.items() if name.startswith("mindspore.ops.")]:
        functions = (item for item in vars(module).values() if isinstance(item, (type, types.FunctionType)))
        if any(item.__module__ == module.__name__ for item in functions):  # The others only pass names on.
            for name in vars(module):
                item = getattr(module, name)
                if item is getattr(extension, name, _ABSENT) and name.startswith("pyboost_"):
                    patches.append((module, name, launches.generated_primitive(item)))
                elif item is getattr(extension, name, _ABSENT) and name.endswith("_instance"):
                    function = name[1 : -len("_instance")]
                    patches.append(
                        (module, name, _operator(f"mint.{function}", item, replacements.FUNCTIONS.get(function)))
                    )
    return patches


class _Patches:
    def __init__(self) -> None:
        self._turns, self._users = Turns(), 0
        self._patches: list[tuple[Any, str, Any]] = []
        self._originals: list[Any] = []

    def _present(self) -> list[Any]:
        return [vars(owner).get(name, _ABSENT) for owner, name, _ in self._patches]

    def count(self, change: int) -> None:
        with self._turns.take():
            self._users += change
            if self._users == 1 and change > 0:
                # A library that was imported meanwhile may have made patches of its own.
                if not self._patches or not all(map(operator.is_, self._present(), self._originals)):
                    self._patches = _patches()
                    self._originals = self._present()
                for owner, name, patch in self._patches:
                    setattr(owner, name, patch)
            elif self._users == 0:
                for (owner, name, _), original in zip(self._patches, self._originals):
                    if original is _ABSENT:
                        delattr(owner, name)
                    else:
                        setattr(owner, name, original)


_PATCHES = _Patches()


@contextlib.contextmanager
def counted(change: int) -> Iterator[None]:
    """The patches are in place while the count of those who need them is above zero."""
    _PATCHES.count(change)
    try:
        yield
    finally:
        _PATCHES.count(-change)
