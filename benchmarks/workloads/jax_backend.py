"""Runs the twins on JAX, each as one jitted program. Images are held channels last, as XLA prefers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .backend import Tensor, Tensors
from .table import Optimizer, Workload
from .twins import Function, Loop, State
from .weights import Weights


class Jax:
    relu = staticmethod(jax.nn.relu)
    relu6 = staticmethod(jax.nn.relu6)
    sigmoid = staticmethod(jax.nn.sigmoid)
    softmax = staticmethod(jax.nn.softmax)
    tanh_gelu = staticmethod(jax.nn.gelu)
    tanh = staticmethod(jnp.tanh)
    sin = staticmethod(jnp.sin)
    minimum = staticmethod(jnp.minimum)
    where = staticmethod(jnp.where)
    clip = staticmethod(jnp.clip)
    split = staticmethod(jnp.split)
    constant = staticmethod(jnp.asarray)
    concat = staticmethod(jnp.concatenate)
    permute = staticmethod(jnp.transpose)
    branch = staticmethod(lax.cond)

    def __init__(self, training: bool = False) -> None:
        self.training = training
        self.statistics: Tensors = {}  # What batch norms make of their moving averages, in training.

    def to_float(self, x: Tensor) -> Tensor:
        return x.astype(jnp.float32)

    def rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return table.at[ids].get(mode="promise_in_bounds")

    def put_row(self, table: Tensor, i: Tensor, row: Tensor) -> Tensor:
        return lax.dynamic_update_slice_in_dim(table, row, i[0], 0)

    def argmax(self, x: Tensor) -> Tensor:
        return x.argmax(1)

    def row_max(self, x: Tensor) -> Tensor:
        return x.max(1)

    def gelu(self, x: Tensor) -> Tensor:
        return jax.nn.gelu(x, approximate=False)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = jnp.einsum("ri,oi->ro", x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], -1)
        return y if bias is None else y + bias

    def layer_norm(self, x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
        return jax.nn.standardize(x, epsilon=epsilon) * gamma + beta

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        scores = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
        if isinstance(bias, str):
            bias = jnp.triu(jnp.full(scores.shape[-2:], -10000.0), 1)
        return jax.nn.softmax(scores if bias is None else scores + bias) @ value

    def gru_cell(self, x: Tensor, state: Tensor, weights: list[Tensor]) -> Tensor:
        weight_ih, weight_hh, bias_ih, bias_hh = weights
        reset_x, keep_x, new_x = jnp.split(self.linear(x, weight_ih, bias_ih), 3, 1)
        reset_h, keep_h, new_h = jnp.split(self.linear(state, weight_hh, bias_hh), 3, 1)
        new = jnp.tanh(new_x + self.sigmoid(reset_x + reset_h) * new_h)
        return new + self.sigmoid(keep_x + keep_h) * (state - new)

    def lstm(self, x: Tensor, layers: list[list[Tensor]]) -> Tensor:
        for layer in layers:
            x = self._lstm_layer(x, *layer)
        return x

    def _lstm_layer(self, x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor) -> Tensor:
        def step(state: State, gates: Tensor) -> tuple[State, Tensor]:
            enter, keep, new, show = jnp.split(gates + self.linear(state[0], weight_hh, None), 4, 1)
            memory = self.sigmoid(keep) * state[1] + self.sigmoid(enter) * jnp.tanh(new)
            hidden = self.sigmoid(show) * jnp.tanh(memory)
            return (hidden, memory), hidden

        zero = jnp.zeros((x.shape[1], weight_hh.shape[1]))
        return lax.scan(step, (zero, zero), self.linear(x, weight_ih, bias_ih + bias_hh))[1]

    def enter_images(self, x: Tensor) -> Tensor:
        return x.transpose(0, 2, 3, 1)

    def leave_images(self, x: Tensor) -> Tensor:
        return x.transpose(0, 3, 1, 2) if x.ndim == 4 else x

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int, pad: int, groups: int) -> Tensor:
        y = lax.conv_general_dilated(
            x,
            weight,
            (stride,) * 2,
            [(pad, pad)] * 2,
            feature_group_count=groups,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return y if bias is None else y + bias

    def batch_norm(self, x: Tensor, w: Tensors, path: str) -> Tensor:
        mean, variance = w[path + "moving_mean"], w[path + "moving_variance"]
        if self.training:
            old, count = (mean, variance), x.size // x.shape[-1]
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
            self.statistics[path + "moving_mean"] = 0.9 * old[0] + 0.1 * mean
            self.statistics[path + "moving_variance"] = 0.9 * old[1] + 0.1 * count / (count - 1) * variance
        return (x - mean) * (w[path + "gamma"] * lax.rsqrt(variance + 1e-5)) + w[path + "beta"]

    def max_pool(self, x: Tensor, size: int, stride: int, pad: int) -> Tensor:
        if (size, pad) == (stride, 0):  # Its gradient is far cheaper than that of reduce_window.
            return x.reshape(x.shape[0], x.shape[1] // size, size, x.shape[2] // size, size, -1).max((2, 4))
        return lax.reduce_window(
            x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), ((0, 0), (pad, pad), (pad, pad), (0, 0))
        )

    def global_mean(self, x: Tensor) -> Tensor:
        return x.mean((1, 2), keepdims=True)


def prepare(workload: Workload, weights: Weights) -> Function:
    """A function from input arrays to a list of output arrays."""
    w = jax.device_put({name: x.transpose(2, 3, 1, 0).copy() if x.ndim == 4 else x for name, x in weights.items()})
    twin, xp = workload.twin, Jax()
    if not isinstance(twin, Loop) and workload.optimizer:
        return _training_step(twin, w, workload.optimizer)

    def run(w: Tensors, *inputs: Tensor) -> list[Tensor]:
        if not isinstance(twin, Loop):
            return [twin(xp, w, *inputs)]
        state = lax.while_loop(
            lambda state: twin.more(xp, *state)[0], lambda state: twin.step(xp, w, *state), twin.start(xp, w, *inputs)
        )
        return [state[k] for k in twin.results]

    jitted = jax.jit(run)
    return lambda *inputs: jitted(w, *inputs)


def _training_step(twin: Function, w: Tensors, optimizer: Optimizer) -> Function:
    """The whole step is one program, which is given the buffers of its state to update in place."""
    kind, rate = optimizer
    statistics = {name: w.pop(name) for name in list(w) if ".moving_" in name}

    def loss_of(w: Tensors, statistics: Tensors, inputs: State) -> tuple[Tensor, Tensors]:
        xp = Jax(training=True)
        scores = jax.nn.log_softmax(twin(xp, w | statistics, *inputs[:-1]))
        return -jnp.take_along_axis(scores, inputs[-1][:, None], 1).mean(), xp.statistics

    def update(x: Tensor, gradient: Tensor, moments: State, count: Tensor) -> tuple[Tensor, State]:
        if kind == "momentum":
            velocity = 0.9 * moments[0] + gradient
            return x - rate * velocity, (velocity,)
        first, second = 0.9 * moments[0] + 0.1 * gradient, 0.999 * moments[1] + 0.001 * gradient * gradient
        size = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return x - size * first / (jnp.sqrt(second) + 1e-8), (first, second)

    def advance(state: Any, inputs: State) -> tuple[Any, Tensor]:
        w, statistics, moments, count = state
        (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(w, statistics, inputs)
        for name in w:
            w[name], moments[name] = update(w[name], gradients[name], moments[name], count)
        return (w, statistics, moments, count + 1), loss

    jitted = jax.jit(advance, donate_argnums=0)
    moments = {name: tuple(np.zeros(x.shape, "f4") for _ in range(2 if kind == "adam" else 1)) for name, x in w.items()}
    state = jax.device_put((w, statistics, moments, np.float32(1)))

    def step(*inputs: Tensor) -> list[Tensor]:
        nonlocal state
        state, loss = jitted(state, inputs)
        return [loss]

    return step
