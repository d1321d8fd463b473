"""What the model is built on. intrinsics.cc implements each function."""

from typing import Any

Value = Any
Array = Any
Axes = Any
Shape = Any
DType = Any
# A parameter that no release takes under PyTorch's name for it, so that such a keyword is surely an error.
Strict = Any


def infer(primitive: str, *operands: Value, **attributes: Value) -> Value:
    """The result of one of fgc's operators, whose shape rule reports any error."""


def tensor(shape: Shape, dtype: DType, *sources: Value) -> Value:
    """A tensor that is made from `sources`."""


def dynamic_tensor(shape: Shape, dtype: DType, *sources: Value) -> Value:
    """The same, where an extent of None is known only at run time."""


def weight(initial: Array) -> Value:
    """The tensor as a Parameter."""


def in_numpy(array: Array) -> Value:
    """The tensor as NumPy's array."""


def in_mindspore(array: Array) -> Value:
    """The array as MindSpore's tensor."""


def outside_graph() -> Value:
    """The unknown value that Python computes for a compiled graph."""


def shape_of(array: Array) -> Value:
    """A tuple of ints that remember where they came from."""


def dtype_of(array: Array) -> Value:
    """Its dtype."""


def dtype_named(name: str) -> Value:
    """A dtype, by its name in fgc's text IR."""


def unknown() -> Value:
    """A value of which nothing is known."""


def known(value: Value) -> Value:
    """Whether the value is known, which always is."""


def is_tensor(value: Value) -> Value:
    """Whether it is a tensor or an array."""


def is_numpy(value: Value) -> Value:
    """Whether it is known to be NumPy's array."""


def hand_over(*values: Value) -> Value:
    """Gives the values to code that is not modelled, and that may change or call them. The result is unknown."""


def set_on_cells(cell: Value, name: str, value: Value) -> None:
    """Sets an attribute of a cell and of all the cells in it."""


def deep_copy(original: Value) -> Value:
    """As copy.deepcopy."""


def compiling() -> Value:
    """Whether the caller runs in graph mode."""


def fail(code: str, message: str, advice: str, *culprits: Value) -> Value:
    """Reports an error at the user's call, and gives an unknown value. The message follows the callee's name.

    A tensor among the culprits gives the line to edit. Two ints are extents that should be equal, the one to change
    first. A tuple moves the report to where it was written."""


def suspect(code: str, message: str, advice: str, *culprits: Value) -> Value:
    """The same for what fails only in some releases, or on some data. It is reported if the log bears it out."""


def call_network(function: Value, compiles: Value, precision: Value, *arguments: Value, **keywords: Value) -> Value:
    """Calls a cell's or a jitted function's body, with its weights cast to `precision` if that is a dtype."""


def note_dynamic_shape(declared: Array) -> Value:
    """Notes a declaration with a dynamic shape. True while compiling, and False in the replay of a run."""


def note_shard(primitive: str, strategy: Value) -> Value:
    """Remembers where a primitive got its strategy."""
