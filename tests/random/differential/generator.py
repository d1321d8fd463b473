"""Chains random steps into a program."""

import random

import numpy as np

from . import control  # noqa: F401 (It adds its steps.)
from .graph import DTYPES, Node
from .tensors import STEPS

EXTENTS = [0, *[1, 2, 3, 4] * 4, *[5, 6, 7, 8, 9, 12, 16, 17, 24, 33] * 2]
MOST_ELEMENTS = 6000
LARGEST_FLOAT = 30  # So that a sum of a row of them is exact in float16.


class Generator:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.open_share = self.pick([0, 0, 0.4])
        self.nodes = []

    def pick(self, options):
        return self.random.choice(list(options))

    def flip(self, chance=0.5):
        return self.random.random() < chance

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def extent(self):
        return self.pick(EXTENTS)

    def shape(self, rank):
        while np.prod(shape := [self.extent() for _ in range(rank)]) > MOST_ELEMENTS / 4:
            pass
        return shape

    def axis(self, x):
        return self.pick(range(x.value.ndim))

    def broadcastable(self, x):
        shape = [self.pick([n, n, 1]) if n != 1 else self.pick([1, 1, 3]) for n in x.value.shape]
        return shape[self.pick(range(len(shape) + 1)) :]

    def given(self, array, may_be_weight=True):
        if may_be_weight and array.size < 500 and self.flip(0.4):
            return Node(array, is_weight=True)
        return Node(array, open_axes=tuple(axis for axis in range(array.ndim) if self.flip(self.open_share)))

    def fresh(self, shape, dtype, reach=4, may_be_weight=True):
        low = 0 if np.dtype(dtype).kind in "bu" else -reach
        values = self.numbers.integers(low, 2 if np.dtype(dtype) == bool else reach + 1, shape)
        return self.given(np.asarray(values, dtype), may_be_weight)

    def partner(self, x):
        alike = [node for node in self.nodes if (node.value.shape, node.value.dtype) == (x.value.shape, x.value.dtype)]
        return self.pick(alike) if self.flip(0.4) else self.fresh(self.broadcastable(x), x.value.dtype)


def is_usable(value):
    is_exact = value.dtype.kind != "f" or np.abs(value).max(initial=0) <= LARGEST_FLOAT
    return (
        is_exact
        and value.ndim <= 5
        and np.prod(np.maximum(value.shape, 1)) <= MOST_ELEMENTS
        and max(value.shape, default=0) <= 68
    )


def program(seed, length=6):
    make = Generator(seed)
    dtype = make.pick([*DTYPES, *[np.dtype("f4")] * 8])
    make.nodes.append(make.fresh(make.shape(make.pick([0, 1, 2, 2, 3, 3, 4])), dtype, may_be_weight=False))
    while len(make.nodes) <= length:
        with np.errstate(all="ignore"):
            made = make.pick(STEPS)(make, make.nodes[-1])
        if made and is_usable(made.value):
            make.nodes.append(made)
    return make.nodes[-1]
