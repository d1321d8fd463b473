"""numpy.random."""

from .dtypes import as_dtype, int64
from .intrinsics import DType, Shape, Value, unknown
from .numerical import zeros

__all__ = "rand randn random standard_normal normal uniform randint".split()


def rand(*shape: Shape) -> Value:
    return zeros(shape) if shape else unknown()


def random(size: Shape = None) -> Value:
    return zeros(size)


def normal(loc: float = 0.0, scale: float = 1.0, size: Shape = None) -> Value:
    return zeros(size)


def uniform(low: float = 0.0, high: float = 1.0, size: Shape = None) -> Value:
    return zeros(size)


def randint(low: Value, high: Value = None, size: Shape = None, dtype: DType = None) -> Value:
    return zeros(size, as_dtype(dtype, int64))


randn, standard_normal = rand, random
