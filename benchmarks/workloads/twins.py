"""The computations of cells.py, written once for PyTorch and JAX.

In each, `xp` is a backend and `w` holds the weights under MindSpore's names.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from . import layers
from .backend import Backend, Tensor, Tensors

Function: TypeAlias = Callable[..., Tensor]  # Takes (xp, w, *inputs).
State: TypeAlias = tuple[Tensor, ...]

END_OF_TEXT = 50256
RECURRENT_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Loop(NamedTuple):
    """A `while` loop in parts, so that each framework can join them with a loop of its own."""

    start: Callable[..., State]  # Takes (xp, w, *inputs).
    more: Callable[..., Tensor]  # Takes (xp, *state), and says whether to go on.
    step: Callable[..., State]  # Takes (xp, w, *state).
    results: tuple[int, ...]  # Which parts of the last state are the answer.


def dense(xp: Backend, w: Tensors, name: str, x: Tensor) -> Tensor:
    return xp.linear(x, w[name + "weight"], w.get(name + "bias"))


def norm(xp: Backend, w: Tensors, name: str, x: Tensor, epsilon: float) -> Tensor:
    return xp.layer_norm(x, w[name + "gamma"], w[name + "beta"], epsilon)


def tree(net: layers.Network) -> Function:
    """The twin of a network of layers.py."""
    return lambda xp, w, x: xp.leave_images(_apply(xp, w, net, "", xp.enter_images(x)))


def _apply(xp: Backend, w: Tensors, net: layers.Network, path: str, x: Tensor) -> Tensor:
    match net:
        case layers.Conv():
            return xp.conv(x, w[path + "weight"], w.get(path + "bias"), net.stride, net.pad, net.groups)
        case layers.BatchNorm():
            return xp.batch_norm(x, w, path)
        case layers.Dense():
            return dense(xp, w, path, x)
        case layers.Activation():
            return getattr(xp, net.kind)(x)
        case layers.MaxPool():
            return xp.max_pool(x, net.size, net.stride, net.pad)
        case layers.GlobalMean():
            return xp.global_mean(x)
        case layers.Flatten():
            return xp.leave_images(x).reshape(x.shape[0], -1)
        case layers.Sum():
            return _apply(xp, w, net.left, path + "left.", x) + _apply(xp, w, net.right, path + "right.", x)
    for k, layer in enumerate(net):
        x = _apply(xp, w, layer, f"{path}{k}.", x)
    return x


def attention(xp: Backend, w: Tensors, name: str, x: Tensor, memory: Tensor, bias: Tensor, heads: int) -> Tensor:
    def split(part: str, source: Tensor) -> Tensor:
        y = dense(xp, w, name + part, source)
        return xp.permute(y.reshape(y.shape[0], y.shape[1], heads, y.shape[2] // heads), (0, 2, 1, 3))

    mixed = xp.attend(split("query.", x), split("key.", memory), split("value.", memory), bias)
    return dense(xp, w, name + "out.", xp.permute(mixed, (0, 2, 1, 3)).reshape(x.shape))


def block(
    xp: Backend,
    w: Tensors,
    name: str,
    x: Tensor,
    bias: Tensor,
    memory: Tensor,
    heads: int,
    activation: Callable[[Tensor], Tensor],
    epsilon: float,
) -> Tensor:
    x = norm(xp, w, name + "norm1.", attention(xp, w, name + "attention.", x, x, bias, heads) + x, epsilon)
    if memory is not None:
        x = norm(xp, w, name + "cross_norm.", attention(xp, w, name + "cross.", x, memory, None, heads) + x, epsilon)
    y = dense(xp, w, name + "down.", activation(dense(xp, w, name + "up.", x)))
    return norm(xp, w, name + "norm2.", y + x, epsilon)


def bert(xp: Backend, w: Tensors, tokens: Tensor, kinds: Tensor, mask: Tensor) -> Tensor:
    x = xp.rows(w["words.embedding_table"], tokens) + xp.rows(w["kinds.embedding_table"], kinds)
    x = norm(xp, w, "norm.", x + w["places"][: tokens.shape[1]], 1e-12)
    bias = (1.0 - xp.to_float(mask[:, None, None, :])) * -10000.0
    for k in range(sum(name.endswith("up.weight") for name in w)):
        x = block(xp, w, f"blocks.{k}.", x, bias, None, 12, xp.gelu, 1e-12)
    return x


def lstm(depth: int) -> Function:
    return lambda xp, w, x: xp.lstm(x, [[w[f"rnn.{part}_l{k}"] for part in RECURRENT_WEIGHTS] for k in range(depth)])


def recommender(xp: Backend, w: Tensors, ids: Tensor, numbers: Tensor) -> Tensor:
    x = xp.concat((xp.rows(w["table.embedding_table"], ids).reshape(ids.shape[0], -1), numbers), 1)
    return xp.sigmoid(dense(xp, w, "last.", xp.relu(dense(xp, w, "second.", xp.relu(dense(xp, w, "first.", x))))))


def translator(xp: Backend, w: Tensors, source: Tensor, target: Tensor) -> Tensor:
    memory, x = (xp.rows(w["words.embedding_table"], tokens) + w["places"] for tokens in (source, target))
    for k in range(2):
        memory = block(xp, w, f"encoder.{k}.", memory, None, None, 4, xp.relu, 1e-5)
    for k in range(2):
        x = block(xp, w, f"decoder.{k}.", x, "causal", memory, 4, xp.relu, 1e-5)
    return dense(xp, w, "head.", x.reshape(-1, 128))


def branchy(xp: Backend, w: Tensors, x: Tensor) -> Tensor:
    hidden = xp.branch(
        x.mean() > 0,
        lambda h: xp.relu(dense(xp, w, "left.", h)),
        lambda h: xp.tanh(dense(xp, w, "right.", h)),
        xp.relu(dense(xp, w, "first.", x)),
    )
    return dense(xp, w, "last.", hidden)


def _zeros(xp: Backend, shape: int | tuple[int, ...], dtype: str) -> Tensor:
    return xp.constant(np.zeros(shape, dtype))


def _gpt_start(xp: Backend, w: Tensors, token: Tensor, limit: Tensor) -> State:
    cache = [_zeros(xp, (32, 12, 64), "f4") for _ in range(12)]
    return _zeros(xp, 32, "i4"), _zeros(xp, 32, "f4"), _zeros(xp, 1, "i4"), limit.reshape(1), token, *cache


def _gpt_step(
    xp: Backend, w: Tensors, tokens: Tensor, scores: Tensor, i: Tensor, limit: Tensor, token: Tensor, *cache: Tensor
) -> State:
    x = xp.rows(w["words"], token) + xp.rows(w["places"], i)
    bias, fresh = xp.to_float(xp.constant(np.arange(32, dtype="i4")) > i) * -10000.0, []
    for k in range(6):
        name = f"blocks.{k}."
        qkv = dense(xp, w, name + "qkv.", norm(xp, w, name + "norm1.", x, 1e-5)).reshape(3, 12, 64)
        query, key, value = xp.split(qkv, 3, 0)
        keys, values = xp.put_row(cache[2 * k], i, key), xp.put_row(cache[2 * k + 1], i, value)
        weights = xp.softmax(query.reshape(12, 1, 64) @ xp.permute(keys, (1, 2, 0)) / 8.0 + bias)
        x = x + dense(xp, w, name + "out.", (weights @ xp.permute(values, (1, 0, 2))).reshape(1, 768))
        wide = dense(xp, w, name + "up.", norm(xp, w, name + "norm2.", x, 1e-5))
        x = x + dense(xp, w, name + "down.", xp.tanh_gelu(wide))
        fresh += [keys, values]
    logits = xp.linear(norm(xp, w, "norm.", x, 1e-5), w["words"], None)
    token = xp.argmax(logits)
    return xp.put_row(tokens, i, token), xp.put_row(scores, i, xp.row_max(logits)), i + 1, limit, token, *fresh


GPT_DECODER = Loop(
    _gpt_start,
    lambda xp, tokens, scores, i, limit, token, *cache: (i < limit) & (token != END_OF_TEXT),
    _gpt_step,
    (0, 1),
)


def _gru_start(xp: Backend, w: Tensors, token: Tensor, state: Tensor, limit: Tensor) -> State:
    return _zeros(xp, 256, "i4"), state, _zeros(xp, 1, "i4"), limit.reshape(1), token


def _gru_step(xp: Backend, w: Tensors, tokens: Tensor, state: Tensor, i: Tensor, limit: Tensor, token: Tensor) -> State:
    cell = [w["cell." + part] for part in RECURRENT_WEIGHTS]
    state = xp.gru_cell(xp.rows(w["words"], token), state, cell)
    token = xp.argmax(dense(xp, w, "head.", state) + w["urge"] * xp.to_float(i))
    return xp.put_row(tokens, i, token), state, i + 1, limit, token


GRU_DECODER = Loop(_gru_start, lambda xp, tokens, state, i, limit, token: (i < limit) & (token != 0), _gru_step, (0, 1))


def _slope(xp: Backend, w: Tensors, t: Tensor, y: Tensor) -> Tensor:
    return y @ w["coupling"] - 0.1 * y * y * y + w["drive"] * xp.sin(t)


def _ode_start(xp: Backend, w: Tensors, y: Tensor, h: Tensor, end: Tensor) -> State:
    t = _zeros(xp, 1, "f4")
    return y, t, end.reshape(1), h.reshape(1), _slope(xp, w, t, y)


def _ode_step(xp: Backend, w: Tensors, y: Tensor, t: Tensor, end: Tensor, h: Tensor, k1: Tensor) -> State:
    h = xp.minimum(h, end - t)
    k2 = _slope(xp, w, t + 0.5 * h, y + 0.5 * h * k1)
    k3 = _slope(xp, w, t + 0.75 * h, y + 0.75 * h * k2)
    guess = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
    k4 = _slope(xp, w, t + h, guess)
    error = xp.row_max(abs(h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4))) * 1e4
    accepted, next_h = error <= 1, h * xp.clip(0.9 * (error + 1e-6) ** (-1 / 3), 0.2, 2.0)
    return xp.where(accepted, guess, y), xp.where(accepted, t + h, t), end, next_h, xp.where(accepted, k4, k1)


ODE_SOLVER = Loop(_ode_start, lambda xp, y, t, end, h, k1: t < end, _ode_step, (0,))
