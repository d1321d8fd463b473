"""Runs the twins on PyTorch."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F

from . import twins
from .backend import Tensor, Tensors
from .layers import Network
from .table import Optimizer, Workload
from .twins import Function, Loop
from .weights import Array, Weights


class Torch:
    """A backend. The mode "export" picks the forms that ONNX optimizers know, and "calibrate" sets batch statistics."""

    linear = staticmethod(F.linear)
    relu = staticmethod(F.relu)
    relu6 = staticmethod(F.relu6)
    gelu = staticmethod(F.gelu)
    sigmoid = staticmethod(torch.sigmoid)
    tanh = staticmethod(torch.tanh)
    sin = staticmethod(torch.sin)
    minimum = staticmethod(torch.minimum)
    where = staticmethod(torch.where)
    clip = staticmethod(torch.clip)
    permute = staticmethod(torch.permute)
    concat = staticmethod(torch.cat)

    def __init__(self, mode: Literal["infer", "train", "export", "calibrate"]) -> None:
        self.mode = mode

    def constant(self, array: Array) -> Tensor:
        return torch.from_numpy(array)

    def to_float(self, x: Tensor) -> Tensor:
        return x.float()

    def rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return F.embedding(ids, table)

    def put_row(self, table: Tensor, i: Tensor, row: Tensor) -> Tensor:
        return table.index_put((i.long(),), row) if self.mode == "export" else table.index_put_((i,), row)

    def split(self, x: Tensor, parts: int, axis: int) -> Tensor:
        return x.split(int(x.shape[axis]) // parts, axis)

    def argmax(self, x: Tensor) -> Tensor:
        return x.argmax(1).int()

    def row_max(self, x: Tensor) -> Tensor:
        return x.amax(1)

    def softmax(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def tanh_gelu(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate="tanh")

    def layer_norm(self, x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
        return F.layer_norm(x, (int(x.shape[-1]),), gamma, beta, epsilon)

    def branch(self, condition: Tensor, yes: Function, no: Function, x: Tensor) -> Tensor:
        return yes(x) if condition else no(x)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        if self.mode == "export":
            scores = query @ key.transpose(-1, -2) / int(query.shape[-1]) ** 0.5
            return (scores if bias is None else scores + bias).softmax(-1) @ value
        causal = isinstance(bias, str)
        return F.scaled_dot_product_attention(query, key, value, None if causal else bias, is_causal=causal)

    def gru_cell(self, x: Tensor, state: Tensor, weights: list[Tensor]) -> Tensor:
        if self.mode == "export":  # This becomes one step of ONNX's GRU operator.
            return torch.gru(x[None], state[None], weights, True, 1, 0.0, False, False, False)[0].squeeze(0)
        return torch.gru_cell(x, state, *weights)

    def lstm(self, x: Tensor, layers: list[list[Tensor]]) -> Tensor:
        zeros = torch.zeros(len(layers), int(x.shape[1]), int(layers[0][1].shape[1]))
        weights = [weight for layer in layers for weight in layer]
        return torch.lstm(x, (zeros, zeros), weights, True, len(layers), 0.0, False, False, False)[0]

    def enter_images(self, x: Tensor) -> Tensor:
        return x if self.mode == "export" else x.contiguous(memory_format=torch.channels_last)

    def leave_images(self, x: Tensor) -> Tensor:
        return x

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, pad: int, groups: int) -> Tensor:
        return F.conv2d(x, weight, bias, stride, pad, 1, groups)

    def batch_norm(self, x: Tensor, w: Tensors, path: str) -> Tensor:
        weights = (w[path + part] for part in ("moving_mean", "moving_variance", "gamma", "beta"))
        momentum = 1.0 if self.mode == "calibrate" else 0.1
        return F.batch_norm(x, *weights, self.mode in ("train", "calibrate"), momentum)

    def max_pool(self, x: Tensor, size: int, stride: int, pad: int) -> Tensor:
        return F.max_pool2d(x, size, stride, pad)

    def global_mean(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, 1)


def tensors(weights: Weights) -> Tensors:
    return {
        name: Torch("infer").enter_images(torch.from_numpy(x)) if x.ndim == 4 else torch.from_numpy(x)
        for name, x in weights.items()
    }


def calibrate(net: Network, weights: Weights, images: Array) -> None:
    """Overwrites the batch-norm statistics among the weights with those of the images."""
    twins.tree(net)(Torch("calibrate"), tensors(weights), torch.from_numpy(images))


def prepare(workload: Workload, weights: Weights, compiled: bool) -> Function:
    """A function from input tensors to a list of output tensors."""

    def wrap(function: Function) -> Function:
        wrapped: Function = torch.compile(function) if compiled else function
        return wrapped

    w, twin, xp = tensors(weights), workload.twin, Torch("infer")
    if not isinstance(twin, Loop) and workload.optimizer:
        return _training_step(twin, w, workload.optimizer, wrap)
    torch.set_grad_enabled(False)
    if not isinstance(twin, Loop):
        return wrap(lambda *inputs: [twin(xp, w, *inputs)])
    step = wrap(twin.step)

    def run(*inputs: Tensor) -> list[Tensor]:
        state = twin.start(xp, w, *inputs)
        while twin.more(xp, *state):
            state = step(xp, w, *state)
        return [state[k] for k in twin.results]

    return run


def _training_step(twin: Function, w: Tensors, optimizer: Optimizer, wrap: Callable[[Function], Function]) -> Function:
    xp, trained = Torch("train"), [x.requires_grad_() for name, x in w.items() if ".moving_" not in name]
    if optimizer.kind == "adam":
        update = torch.optim.Adam(trained, optimizer.learning_rate, fused=True)
    else:
        update = torch.optim.SGD(trained, optimizer.learning_rate, 0.9, fused=True)
    forward = wrap(lambda *inputs: F.cross_entropy(twin(xp, w, *inputs[:-1]), inputs[-1].long()))
    # MindSpore gives a weight on the branch not taken a zero gradient and still applies its momentum.
    zeros = [torch.zeros_like(x) for x in trained]

    def step(*inputs: Tensor) -> list[Tensor]:
        loss = forward(*inputs)
        for x, gradient, zero in zip(
            trained, torch.autograd.grad(loss, trained, allow_unused=True), zeros, strict=True
        ):
            if gradient is not None and gradient.stride() != x.stride():  # The fused update ignores strides.
                gradient = torch.empty_like(x).copy_(gradient)
            x.grad = zero if gradient is None else gradient
        update.step()
        return [loss.detach()]

    return step
