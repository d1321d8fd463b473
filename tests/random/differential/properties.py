"""Two properties of the programs in floats.py, which hold however an engine rounds.

A value is the same wherever it is read. The program does not return its last value, which would make the compiler store
it. It returns the negation, which gives the value exactly, and other uses, which NumPy then works out from that.

An element depends only on what the operators say. Those that the changed input does not reach keep their bits, and a
convolution's error is bounded by its own window.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from .floats import FloatGenerator, chain, traced
from .graph import Node, apply

DENORMAL = np.finfo("f4").tiny  # An engine may flush these.
CONVOLUTION_ERROR = 1e-5  # Of the window's largest input, times the filter's sum of magnitudes.


@dataclasses.dataclass
class Use:
    """`expected` takes the value, and gives the result and the error that each element may have."""

    node: Node
    expected: Callable


def exact(node, function):
    return Use(node, lambda v: (function(v), 0))


def on(primitive, *arguments):
    return apply(primitive, np.float32(0), *arguments)


def selected_by_maximum(make, v):
    axis = make.axis(v)
    found = on("Cast", on("Equal", v, on("ReduceMax", v, axis, True)), np.dtype("f4"))
    return exact(found, lambda v: v == v.max(axis, keepdims=True))


def less_the_minimum(make, v):
    axis = make.axis(v)
    return exact(on("Sub", v, on("ReduceMin", v, axis, True)), lambda v: v - v.min(axis, keepdims=True))


def root_of_the_rest(make, v):
    whole = np.float32(make.pick([0, 1, 255]))
    return exact(on("Sqrt", on("Sub", float(whole), v)), lambda v: np.sqrt(whole - v))


def scaled_and_shifted(make, v):
    scale, shift = np.float32(make.constant()), make.given(make.ordinary(v.value.shape[-1:]))
    return exact(on("Add", on("Mul", v, float(scale)), shift), lambda v: v * scale + shift.value)


def transposed(make, v):
    order = make.shuffled(range(v.value.ndim))
    return exact(on("Add", on("Transpose", v, order), 1.0), lambda v: v.transpose(order) + np.float32(1))


def divided(make, v):
    divisor = np.float32(make.pick([0.1, -0.3, 7]))
    return exact(on("FloorDiv", v, float(divisor)), lambda v: v // divisor)


USES = [selected_by_maximum, less_the_minimum, root_of_the_rest, scaled_and_shifted, transposed, divided]


@dataclasses.dataclass
class Convolution:
    """In float64, one tap at a time. The filter is [groups, outputs, inputs, height, width]."""

    filter: np.ndarray
    stride: int
    dilation: int
    pad: int

    def reach(self):
        return (self.filter.shape[-1] - 1) * self.dilation + 1

    def extent(self, given):
        return (given + 2 * self.pad - self.reach()) // self.stride + 1

    def taps(self, extents):
        """Each tap's matrices, and the cells of the padded image that it meets in windows of these counts."""
        for tap in np.ndindex(self.filter.shape[-2:]):
            starts = [at * self.dilation for at in tap]
            cells = [slice(s, s + (n - 1) * self.stride + 1, self.stride) for s, n in zip(starts, extents, strict=True)]
            yield self.filter[(..., *tap)], (..., *cells)

    def in_groups(self, x):
        return x.astype("f8").reshape(len(x), len(self.filter), -1, *x.shape[2:])

    def forward(self, x):
        padded = np.pad(self.in_groups(x), [(0, 0)] * 3 + [(self.pad, self.pad)] * 2)
        total = largest = 0
        for matrices, cells in self.taps([self.extent(n) for n in x.shape[2:]]):
            total = total + np.einsum("goi,ngihw->ngohw", matrices, padded[cells])
            largest = np.maximum(largest, np.abs(padded[cells]).max(2, keepdims=True))
        return self.bounded(total, largest, (2, 3, 4))

    def backward(self, dy, extents):
        dy = self.in_groups(dy)
        total = np.zeros([*dy.shape[:2], self.filter.shape[2], *(n + 2 * self.pad for n in extents)])
        largest = np.zeros_like(total)
        for matrices, cells in self.taps(dy.shape[3:]):
            total[cells] += np.einsum("goi,ngohw->ngihw", matrices, dy)
            largest[cells] = np.maximum(largest[cells], np.abs(dy).max(2, keepdims=True))
        inside = (..., *(slice(self.pad, self.pad + n) for n in extents))
        return self.bounded(total[inside], largest[inside], (1, 3, 4))

    def bounded(self, total, largest, summed):
        size = largest * np.abs(self.filter).sum(summed)[..., None, None]
        # A sum that may overflow in float32 can give anything.
        error = np.where(np.isfinite(size) & (size > 1e38), np.inf, CONVOLUTION_ERROR * size)
        return tuple(array.reshape(len(total), -1, *total.shape[3:]) for array in (total, error))


def convolved(make, v):
    batch, channels, *extents = v.value.shape
    is_plain = make.flip(0.6)  # Only such convolutions get special kernels.
    groups = 1 if is_plain else make.pick([1, 1, channels])
    taps, stride, dilation = (3, 1, 1) if is_plain else map(make.pick, ([1, 2, 3, 4], [1, 2, 3], [1, 1, 2]))
    others = make.pick([1, 2, 4, 32, 32]) if groups == 1 else 1
    is_transposed = make.flip(0.3)
    pair = (channels // groups, others) if is_transposed else (others, channels // groups)
    filter = make.ordinary([groups, *pair, taps, taps])
    layer = Convolution(filter, stride, dilation, make.pick(range((taps + 1) // 2 + 1)))
    weight = Node(filter.reshape(-1, *filter.shape[2:]), is_weight=make.flip(0.7))
    geometry = (stride, dilation, '"pad"', layer.pad, 0, groups)
    if not is_transposed:
        return Use(on("Conv2D", v, weight, *geometry), layer.forward) if layer.extent(min(extents)) > 0 else None
    extents = [(n - 1) * stride + layer.reach() - 2 * layer.pad + make.pick(range(stride)) for n in extents]
    node = on("Conv2DBackpropInput", v, weight, [batch, groups * others, *extents], *geometry)
    return Use(node, lambda dy: layer.backward(dy, extents)) if min(extents) > 0 else None


class Program:
    def __init__(self, seed):
        make = FloatGenerator(seed)
        self.source, self.changed, last = chain(make)
        self.reached = last.reached
        uses = [use(make, last.node) for use in make.shuffled(USES)[: make.pick([1, 2, 3])]]
        self.uses = list(filter(None, [*uses, len(last.shape) == 4 and convolved(make, last.node)]))
        # The compiler repeats a cheap step only if the tensor before it has another user.
        earlier = on("ReduceMax", make.pick(make.nodes).node)
        self.roots = [traced("Neg", last.reached, last).node, *(use.node for use in self.uses), earlier]

    def mismatch(self, first, second):
        """Takes the roots' values in each call, and says what is wrong, if anything is."""
        moved = ~self.reached & (first[0] != second[0]) & ~(np.isnan(first[0]) & np.isnan(second[0]))
        if moved.any():
            return f"{moved.sum()} elements moved that do not depend on the changed one, as at {np.argwhere(moved)[0]}"
        for call, results in enumerate([first, second]):
            for number, use in enumerate(self.uses, 1):
                with np.errstate(all="ignore"):
                    want, error = use.expected(-results[0])
                    got = results[number]
                    alike = (got == want) | (np.isnan(got) & np.isnan(want))
                    may_overflow = np.isinf(error) & (np.isfinite(want) | ~np.isfinite(got))
                    wrong = ~(alike | may_overflow | (np.abs(got.astype("f8") - want) <= error + DENORMAL))
                if wrong.any():
                    at = tuple(np.argwhere(wrong)[0])
                    return (
                        f"in call {call}, result {number} is {got[at]} at {at} for {want[at]}; {wrong.sum()} are wrong"
                    )
        return None
