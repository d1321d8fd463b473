"""Writes MindIR that also says how the model trains."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Iterator
from typing import Any

from .checking import graph_mode, wrapped
from .command import make_error

# Attributes of primitives, which compiler/frontend/mindir.cc reads and MindSpore ignores.
_STOPS = "fgc_stops_gradient"
_FIXED = "fgc_fixed_statistics"

# The compiler asks each object that it meets for this. It follows the `__call__` of one that has it.
_JIT_CLASS = "__ms_class__"


@contextlib.contextmanager
def _patched(owner: type, name: str, value: Any) -> Iterator[None]:
    own = dict(vars(owner))
    setattr(owner, name, value)
    try:
        yield
    finally:
        if name in own:
            setattr(owner, name, own[name])
        else:
            delattr(owner, name)


@contextlib.contextmanager
def _marked_stops() -> Iterator[None]:
    """MindSpore erases StopGradient from an export, so each one gets a marked Identity, which stays."""
    import mindspore as ms
    from mindspore import Tensor, ops

    floats = (ms.float16, ms.bfloat16, ms.float32, ms.float64)
    mark = ops.Identity().add_prim_attr(_STOPS, True)
    # The model may take gradients itself, and those must stop too.
    original = ops.Primitive("StopGradient")

    def stop(value: Any) -> Any:
        if isinstance(value, Tensor):
            return original(mark(value) if value.dtype in floats else value)
        if isinstance(value, list):
            return [stop(item) for item in value]
        if isinstance(value, tuple):
            return tuple([stop(item) for item in value])
        if isinstance(value, dict):
            return {key: stop(item) for key, item in value.items()}
        return original(value)

    def call(self: Any, value: Any) -> Any:
        return stop(value)

    with _patched(ops.StopGradient, _JIT_CLASS, True), _patched(ops.StopGradient, "__call__", call):
        yield


@contextlib.contextmanager
def _watched() -> Iterator[list[Any]]:
    """Collects the cells and the gradient hooks that the compiler reaches, which need not be the net's own children."""
    from mindspore import nn, ops

    reached: list[Any] = []

    class Watcher:
        def __get__(self, instance: Any, owner: type) -> None:
            if instance is not None:
                reached.append(instance)
            raise AttributeError(_JIT_CLASS)

    with contextlib.ExitStack() as stack:
        for kind in (nn.Cell, ops.InsertGradientOf, ops.HookBackward):
            stack.enter_context(_patched(kind, _JIT_CLASS, Watcher()))
        yield reached


@contextlib.contextmanager
def named_layers(net: Any) -> Iterator[list[Any]]:
    """Gives the network's cells, with the scopes that they would have if it were compiled with no wrapper."""
    from mindspore import nn

    cells = [cell for _, cell in net.cells_and_names()] if isinstance(net, nn.Cell) else []
    with contextlib.ExitStack() as stack:
        for cell in cells:
            stack.callback(setattr, cell, "_scope", cell.get_scope())
        if cells:
            net._set_scope("Default")  # A cell keeps the first scope that it is given.
            net.generate_scope()
        yield cells


@contextlib.contextmanager
def _described(net: Any) -> Iterator[None]:
    """Names the layers, and makes each batch norm say what training would do with it."""
    from mindspore import ops

    with named_layers(net) as cells, contextlib.ExitStack() as stack:
        for cell in cells:
            if isinstance(getattr(cell, "bn_infer", None), ops.BatchNorm) and hasattr(cell, "use_batch_statistics"):
                stack.callback(setattr, cell, "bn_infer", cell.bn_infer)
                norm = ops.BatchNorm(False, cell.eps, cell.bn_train.momentum, cell.format)
                cell.bn_infer = norm.add_prim_attr(_FIXED, cell.use_batch_statistics is False)
        yield


def _has_own_gradient(item: Any) -> bool:
    from mindspore import nn

    return not isinstance(item, nn.Cell) or bool(item.has_bprop or item._backward_hook or item._backward_pre_hook)


def _drops(cell: Any) -> bool:
    rate = getattr(cell, "p", None)
    return "Drop" in type(cell).__name__ and (getattr(cell, "keep_prob", 0) != 1 if rate is None else rate != 0)


def _record(model: Any, weights: dict[str, Any], reached: list[Any]) -> None:
    names = [tensor.name.partition(":")[2] for tensor in model.graph.parameter]
    held = {name: weights[name] for name in names if name in weights}
    custom = {type(item).__name__ for item in reached if _has_own_gradient(item)}
    custom.update(name for name, weight in held.items() if weight.hooks())
    is_training = any(getattr(item, "training", False) for item in reached)
    lists = {
        "frozen": [name for name, weight in held.items() if not weight.requires_grad],
        "custom_gradients": sorted(custom),
        "left_out": [] if is_training else sorted({type(item).__name__ for item in reached if _drops(item)}),
    }
    for key, items in lists.items():
        model.user_info[f"fgc.{key}"] = "\n".join(items)


def _edit_graphs(model: Any, input_names: dict[str, str]) -> None:
    """Gives the inputs the net's own names, and makes each mark a Depend, which shares its operand's memory."""
    marks = set()
    for primitive in model.primitives:
        if any(attribute.name == _STOPS for attribute in primitive.attribute):
            primitive.op_type = "Depend"
            primitive.ClearField("prim_type")
            marks.add(f"REF::{primitive.name}")
    renamed = {}
    for port in model.graph.input:
        graph, _, name = port.name.partition(":")
        renamed[port.name] = f"{graph}:{input_names.get(name, name)}"
    for graph in (model.graph, *model.functions):
        for port in (*graph.input, *graph.output):
            port.name = renamed.get(port.name, port.name)
        for node in graph.node:
            operands = [renamed.get(name, name) for name in node.input]
            node.input[:] = operands * 2 if node.op_type in marks else operands


def _input_names(net: Any, weights: dict[str, Any]) -> dict[str, str]:
    """Maps the wrapper's input names to the net's. Inputs and weights share one namespace in the file."""
    parameters = inspect.signature(getattr(net, "construct", net)).parameters.values()
    names = [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    return {f"inputs{position}": name for position, name in enumerate(names) if name not in weights}


def export(
    net: Any, *inputs: Any, file_name: str | os.PathLike[str], file_format: str = "MINDIR", **options: Any
) -> None:
    """`mindspore.export`, which also records `requires_grad`, `stop_gradient` and what else `fgc train` must know."""
    import mindspore as ms

    if file_format != "MINDIR":
        raise make_error("E0007", f"fgc.export writes only MINDIR, and not {file_format}", "use mindspore.export")
    users_edit = options.pop("custom_func", None)

    def edit(model: Any) -> None:
        weights = cell.parameters_dict()
        _record(model, weights, reached)
        _edit_graphs(model, _input_names(net, weights))
        if users_edit is not None:
            users_edit(model)

    # The net itself may have a graph from an earlier export, which MindSpore would use again.
    with graph_mode(is_wrapped=hasattr(net, "construct")), _described(net), _marked_stops(), _watched() as reached:
        cell = wrapped(net)
        ms.export(cell, *inputs, file_name=os.fspath(file_name), file_format="MINDIR", custom_func=edit, **options)
