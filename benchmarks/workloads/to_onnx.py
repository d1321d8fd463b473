"""Exports a twin to ONNX in the form that the peers' optimizers recognize."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper

from .backend import Tensor, Tensors
from .table import Workload
from .torch_backend import Torch
from .twins import Function, Loop, State
from .weights import Array, Weights

OPSET = 20
XP = Torch("export")


class _Module(torch.nn.Module):
    def __init__(self, function: Function, weights: Weights) -> None:
        super().__init__()
        self.function, self.names = function, list(weights)
        self.values = torch.nn.ParameterList(torch.from_numpy(x) for x in weights.values()).requires_grad_(False)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(dict(zip(self.names, self.values, strict=True)), *inputs)


def _trace(function: Function, weights: Weights, inputs: Sequence[Tensor]) -> onnx.ModelProto:
    """Traces function(w, *inputs) into a model whose inputs are in0, in1 and so on."""
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Module(function, weights).eval(),
            tuple(inputs),
            stream,
            dynamo=False,
            opset_version=OPSET,
            input_names=[f"in{k}" for k in range(len(inputs))],
        )
    return onnx.load_from_string(stream.getvalue())


def _declare(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
    return helper.make_tensor_value_info(name, dtype, list(tensor.shape))


def _loop(loop: Loop, weights: Weights, inputs: Sequence[Tensor]) -> onnx.ModelProto:
    """Traces the start and one step, and joins them with a Loop node. Every shape is static."""

    def with_condition(function: Function) -> Function:
        def run(w: Tensors, *arguments: Tensor) -> State:
            state = function(XP, w, *arguments)
            return loop.more(XP, *state).reshape(()), *state

        return run

    state = with_condition(loop.start)({name: torch.from_numpy(x) for name, x in weights.items()}, *inputs)
    model = _trace(with_condition(loop.start), weights, inputs)
    body = _trace(with_condition(loop.step), weights, state[1:]).graph
    onnx.compose.add_prefix_graph(body, "body/", inplace=True)
    carried = [value.name for value in body.input]
    assert len(carried) == len(state) - 1, "the step must use all of its state"
    # A part of the state that the step leaves alone needs a node to carry it through.
    nodes = list(body.node) + [
        helper.make_node("Identity", [value.name], [f"next{k}"])
        for k, value in enumerate(body.output)
        if value.name in carried
    ]
    outputs = [f"next{k}" if value.name in carried else value.name for k, value in enumerate(body.output)]
    body = helper.make_graph(
        nodes,
        "step",
        list(map(_declare, ["iteration", "more", *carried], [torch.tensor(0), *state])),
        list(map(_declare, outputs, state)),
        body.initializer,
    )
    graph, last = model.graph, [f"last{k}" for k in range(len(carried))]
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(2**31 - 1), "most_iterations"))
    first = [value.name for value in graph.output]
    graph.node.append(helper.make_node("Loop", ["most_iterations", *first], last, body=body))
    del graph.output[:]
    graph.output.extend(_declare(last[k], state[k + 1]) for k in loop.results)
    return model


def export(workload: Workload, weights: Weights, arrays: list[Array], folder: Path) -> dict[str, Any]:
    """Writes model.onnx and, for transformers, fused.onnx. Returns what case.json should say of them."""
    inputs, twin = [torch.from_numpy(np.array(x)) for x in arrays], workload.twin
    if isinstance(twin, Loop):
        onnx.save(_loop(twin, weights, inputs), folder / "model.onnx")
        return {}
    model = _trace(lambda w, *arguments: twin(XP, w, *arguments), weights, inputs)
    onnx.save(model, folder / "model.onnx")
    facts: dict[str, Any] = {"gflop": _count_flops(model) / 1e9}
    if workload.heads:
        from onnxruntime.transformers.optimizer import optimize_model

        width = next(x.size for name, x in weights.items() if name.endswith("gamma"))
        fused = optimize_model(model, "bert", workload.heads, width, opt_level=0)
        fused.save_model_to_file(str(folder / "fused.onnx"))
        facts["onnxruntime_fusions"] = {kind: n for kind, n in fused.get_fused_operator_statistics().items() if n}
    return facts


def _count_flops(model: onnx.ModelProto) -> int:
    """Two for each multiply-add of a matmul, convolution or LSTM."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {x.name: list(x.dims) for x in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    total = 0
    for node in graph.node:
        if node.op_type not in ("MatMul", "Gemm", "Conv", "LSTM"):
            continue
        x, w, y = shapes[node.input[0]], shapes[node.input[1]], shapes[node.output[0]]
        if node.op_type == "LSTM":
            count = x[0] * x[1] * (math.prod(w) + math.prod(shapes[node.input[2]]))
        elif node.op_type in ("MatMul", "Gemm"):
            count = math.prod(y) * x[-1]
        else:
            count = math.prod(y) * math.prod(w[1:])
        assert count, f"{node.name} has no static shape"
        total += 2 * count
    return total
