"""Programs over real floats, with infinities, NaNs, outliers and runs of zeros.

No reference gives their exact answers, so a node's value is only a placeholder of the right shape. What a node knows is
which of its elements depend on the one input element that is changed between the program's two calls.
"""

import dataclasses

import numpy as np

from .generator import Generator
from .graph import Node, apply

HARD_VALUES = np.float32([np.nan, np.inf, -np.inf, 1e20, -1e9, -9999, np.finfo("f4").min, 0, 1e-20])
CONSTANTS = [0.7, 0.1, -1.3, 1 / 255, 3.0, 1e10]
STEPS = []


@dataclasses.dataclass(eq=False)
class Traced:
    node: Node
    reached: np.ndarray

    @property
    def shape(self):
        return self.reached.shape


def traced(primitive, reached, *arguments):
    operands = [x.node if isinstance(x, Traced) else x for x in arguments]
    return Traced(apply(primitive, np.zeros(reached.shape, "f4"), *operands), reached)


def first_result(x):
    return traced("TupleGetItem", x.reached, x, 0)


class FloatGenerator(Generator):
    def ordinary(self, shape):
        return self.numbers.standard_normal(shape).astype("f4")

    def hard(self, shape):
        x = self.ordinary(shape) * np.float32(self.pick([1, 1, 1, 100, 1e-3]))
        if self.flip():
            # It often spans whole axes, as a hole in an image spans the channels.
            run = [slice(None) if self.flip() else slice(*sorted(self.numbers.integers(0, n + 1, 2))) for n in shape]
            x[tuple(run)] = self.pick([0, 0, 0, 255, np.finfo("f4").min])
        for _ in range(self.pick([0, 0, 1, 3])):
            x[self.position(shape)] = self.pick(HARD_VALUES)
        return x

    def position(self, shape):
        return tuple(self.numbers.integers(0, n) for n in shape)

    def constant(self):
        return float(np.float32(self.pick(CONSTANTS)))

    def other(self, x):
        """An earlier value of the same shape, or a new one that broadcasts to it."""
        if self.flip():
            return self.pick(earlier for earlier in self.nodes if earlier.shape == x.shape)
        shape = [self.pick([n, n, 1]) for n in x.shape][self.pick(range(len(x.shape))) :]
        node = self.given(self.hard(shape), may_be_weight=False) if self.flip() else self.given(self.ordinary(shape))
        return Traced(node, np.zeros(shape, bool))


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


@step(weight=2)
def unary(make, x):
    names = "Neg Abs Square Sqrt Exp Log Tanh Sigmoid Sin Erf ReLU GeLU Softplus Cosh Sinh Reciprocal"
    return traced(make.pick(names.split()), x.reached, x)


@step(weight=4)
def with_a_constant(make, x):
    return traced(make.pick(["Mul", "Mul", "Mul", "Add", "Sub", "RealDiv"]), x.reached, x, make.constant())


@step(weight=4)
def binary(make, x):
    a, b = make.shuffled([x, make.other(x)])
    name = make.pick(["Add", "Add", "Sub", "Mul", "Mul", "RealDiv", "Maximum", "FloorDiv"])
    return traced(name, a.reached | b.reached, a, b)


@step()
def masked(make, x):
    keep = make.numbers.random(x.shape) < 0.7
    return traced("Select", x.reached & keep, make.given(keep, may_be_weight=False), x, make.constant())


@step()
def normalised(make, x):
    axis = make.axis(x.node)
    reached = np.broadcast_to(x.reached.any(axis, keepdims=True), x.shape)
    if axis == len(x.shape) - 1 and not make.open_share and make.flip():
        return first_result(traced("LayerNormExt", reached, x, [x.shape[-1]]))
    return traced(make.pick(["Softmax", "LogSoftmax", "L2Normalize"]), reached, x, axis)


@step()
def less_a_reduction(make, x):
    axis = make.axis(x.node)
    name = make.pick(["ReduceSum", "ReduceMean", "ReduceMax"])
    reduced = traced(name, x.reached.any(axis, keepdims=True), x, axis, True)
    return traced("Sub", x.reached | reduced.reached, x, reduced)


@step()
def running_sum(make, x):
    axis = make.axis(x.node)
    return traced("CumSum", np.logical_or.accumulate(x.reached, axis), x, axis)


@step()
def rearranged(make, x):
    if len(x.shape) < 4 and make.flip():
        order = make.shuffled(range(len(x.shape)))
        return traced("Transpose", x.reached.transpose(order), x, order)
    axis = make.axis(x.node)
    return traced("ReverseV2", np.flip(x.reached, axis), x, [axis])


@step()
def matmul(make, x):
    matrix = make.given(make.ordinary([x.shape[-1], make.pick([3, 8, 17, 20])]))
    return traced("MatMulExt", x.reached.any(-1, keepdims=True).repeat(matrix.value.shape[1], -1), x, matrix)


@step()
def pooled(make, x):
    size, stride = make.pick([2, 3]), make.pick([1, 2])
    if len(x.shape) != 4 or min(x.shape[2:]) < 3 * size:
        return None
    windows = np.lib.stride_tricks.sliding_window_view(x.reached, (size, size), (2, 3))[:, :, ::stride, ::stride]
    return traced(make.pick(["MaxPool", "AvgPool"]), windows.any((4, 5)), x, size, stride)


def chain(make):
    """Gives the first input, what it holds in the second call, and the last value."""
    if make.flip(0.4):
        shape = [make.pick([1, 1, 2]), make.pick([1, 2, 3, 16, 32, 32, 40]), *make.numbers.integers(5, 25, 2)]
    else:
        shape = [make.pick([1, 2, 3, 7, 8, 16, 33]) for _ in range(make.pick([1, 1, 2]))]
        shape.append(make.pick([3, 8, 17, 50, 64, 130]))
    source = make.given(make.hard(shape), may_be_weight=False)
    changed, reached, position = source.value.copy(), np.zeros(shape, bool), make.position(shape)
    changed[position], reached[position] = make.pick([*HARD_VALUES, 0.5]), True
    make.nodes.append(Traced(source, reached))
    # Images get fewer steps, so that their holes and outliers reach a convolution.
    length = make.pick([0, 1, 2] if len(shape) == 4 else [1, 2, 3, 4])
    while len(make.nodes) <= length:
        if made := make.pick(STEPS)(make, make.nodes[-1]):
            make.nodes.append(made)
    return source, changed, make.nodes[-1]
