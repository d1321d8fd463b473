"""Writes MindIR that also says how the model trains."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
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


def _custom_gradients(weights: dict[str, Any], reached: list[Any]) -> list[str]:
    custom = {type(item).__name__ for item in reached if _has_own_gradient(item)}
    return sorted(custom | {name for name, weight in weights.items() if getattr(weight, "hooks", list)()})


def _record(model: Any, weights: dict[str, Any], reached: list[Any]) -> None:
    names = [tensor.name.partition(":")[2] for tensor in model.graph.parameter]
    held = {name: weights[name] for name in names if name in weights}
    is_training = any(getattr(item, "training", False) for item in reached)
    lists = {
        "frozen": [name for name, weight in held.items() if not weight.requires_grad],
        "custom_gradients": _custom_gradients(held, reached),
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


def _parsed(mindir: bytes) -> Any:
    from mindspore.train.mind_ir_pb2 import ModelProto

    return ModelProto.FromString(mindir)


@contextlib.contextmanager
def keeping_stops() -> Iterator[Callable[[bytes, dict[str, Any]], tuple[bytes, list[str]]]]:
    """For a graph that is compiled in this block, and that fgc is to differentiate. The function takes it and its
    weights. It gives the graph with its `stop_gradient`s marked, and what has a gradient that it cannot hold."""

    def finish(mindir: bytes, weights: dict[str, Any]) -> tuple[bytes, list[str]]:
        model = _parsed(mindir)
        _edit_graphs(model, {})
        return model.SerializeToString(), _custom_gradients(weights, reached)

    with _marked_stops(), _watched() as reached:
        yield finish


def sparse_tables(mindir: bytes) -> set[str]:
    """The weights to which MindSpore gives a gradient of rows: those that it looks up, and never with a Gather."""
    model = _parsed(mindir)
    kinds = {f"REF::{primitive.name}": primitive.op_type for primitive in model.primitives}
    nodes = [(kinds.get(node.op_type), node) for graph in (model.graph, *model.functions) for node in graph.node]
    sources = {node.output[0]: node.input[0] for kind, node in nodes if kind in ("Load", "Depend", "Cast")}
    weights = {tensor.name: tensor.name.partition(":")[2] for tensor in model.graph.parameter}

    def tables_of(*wanted: str) -> set[str | None]:
        values = [node.input[0] for kind, node in nodes if kind in wanted]
        while any(value in sources for value in values):
            values = [sources.get(value, value) for value in values]
        return set(map(weights.get, values))

    sparse, dense = tables_of("EmbeddingLookup", "SparseGatherV2"), tables_of("Gather")
    if None in sparse:
        message = "fgc cannot tell which weight a sparse lookup reads, and so how MindSpore would update it"
        raise make_error("E0102", message, "give the lookup the parameter itself, or use nn.Embedding")
    return {name for name in sparse - dense if name}


def _input_names(net: Any, weights: dict[str, Any]) -> dict[str, str]:
    """Maps the wrapper's input names to the net's. Inputs and weights share one namespace in the file."""
    parameters = inspect.signature(getattr(net, "construct", net)).parameters.values()
    names = [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    return {f"inputs{position}": name for position, name in enumerate(names) if name not in weights}


def _export_graph(
    net: Any, inputs: Sequence[Any], file_name: str, on_server: Sequence[Any], custom_func: Any = None, **options: Any
) -> None:
    import mindspore as ms

    from .unmade import defer_weights, leave_out

    def edit(model: Any) -> None:
        weights = cell.parameters_dict()
        _record(model, weights, reached)
        _edit_graphs(model, _input_names(net, weights))
        if on_server:
            leave_out(model, weights, on_server)
        if custom_func is not None:
            custom_func(model)

    # The net itself may have a graph from an earlier export, which MindSpore would use again.
    with graph_mode(is_wrapped=hasattr(net, "construct")), _described(net), _marked_stops(), _watched() as reached:
        cell = wrapped(net)
        if on_server:
            defer_weights(cell)
        ms.export(cell, *inputs, file_name=file_name, file_format="MINDIR", custom_func=edit, **options)


def _export_captured(net: Any, inputs: Sequence[Any], file_name: str, custom_func: Any = None, **options: Any) -> None:
    import mindspore as ms

    from .capturing import sessions

    sessions()
    from .capture.exporting import capture_whole

    if options:
        message = f"a captured export does not take `{next(iter(options))}`"
        raise make_error("E0007", message, "leave it out, or make the model one that graph mode compiles")
    if any(
        isinstance(x, (tuple, list, dict)) or -1 in getattr(x, "shape", ()) or -2 in getattr(x, "shape", ())
        for x in inputs
    ):
        advice = (
            "give it tensors of fixed shapes, or run the model with `fgc.jit`, which makes lengths dynamic by itself"
        )
        raise make_error("E0102", "a captured export takes no dynamic shapes, and no tuples, lists or dicts", advice)
    owner = getattr(net, "__self__", net)
    cells = [cell for _, cell in owner.cells_and_names()] if isinstance(owner, ms.nn.Cell) else []
    names = _input_names(net, {})
    writer = capture_whole(
        net,
        inputs,
        [names.get(f"inputs{at}", f"inputs{at}") for at, x in enumerate(inputs) if isinstance(x, ms.Tensor)],
    )
    _record(writer.model, writer.parameters, cells)
    if custom_func is not None:
        custom_func(writer.model)
    writer.save(Path(file_name.removesuffix(".mindir")))


def export(
    net: Any,
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str = "MINDIR",
    capture: bool | None = None,
    on_server: Iterable[Any] = (),
    **options: Any,
) -> None:
    """`mindspore.export`, which also records `requires_grad`, `stop_gradient` and what else `fgc train` must know. What
    MindSpore cannot export is captured, unless `capture` says which to do.

    `on_server` lists weights to write with no values, for parameter servers to make: parameters, their names, layers'
    names or patterns with `*`. They must have none yet, so build them under `mindspore.nn.utils.no_init_parameters()`.
    """
    from . import capturing
    from .graphs import errors_held_back
    from .unmade import checked_choices

    if file_format != "MINDIR":
        raise make_error("E0007", f"fgc.export writes only MINDIR, and not {file_format}", "use mindspore.export")
    choices = checked_choices(on_server, capture)
    if choices:
        capture = False
    by_graph = functools.partial(_export_graph, net, inputs, os.fspath(file_name), choices, **options)
    may_capture = capture is None and capturing.IS_AVAILABLE
    if not capture:
        try:
            with capturing.lifted(), errors_held_back() if may_capture else contextlib.nullcontext():
                return by_graph()
        except Exception as failure:
            if not may_capture or not capturing.can_get_past(failure):
                raise capturing.with_news_of_capture(failure, capture is None) from failure.__cause__
    try:
        return _export_captured(net, inputs, os.fspath(file_name), **options)
    except Exception as failure:
        if may_capture:
            capturing.raise_if_explained(failure, by_graph)
        raise
