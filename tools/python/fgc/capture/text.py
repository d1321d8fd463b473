"""Writes recorded steps as graph IR; see docs/ir.md."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from ..command import make_error
from .externals import External
from .memory import Type
from .patterns import Pattern
from .sites import place_of
from .steps import INTEGER, OPERAND, SCALAR, Fixed, Number, Step, quoted
from .trace import Segment

_WIDER_THAN_FLOAT32 = frozenset(["f64", "c128"])


class _Writer:
    """`variables` is as in a Pattern, and `position` is that of the first step's first number."""

    def __init__(self, variables: Mapping[int, tuple[int, int]], position: int) -> None:
        self.lines: list[str] = []
        self._variables, self._position = variables, position
        self._sums: dict[tuple[int, int], str] = {}
        self._needs_doubles = False  # Of the step that is being written.

    def emit(self, call: str) -> str:
        name = f"%t{len(self.lines)}"
        self.lines.append(f"  {name} = {call}")
        return name

    def variable(self, position: int) -> str:
        symbol, offset = key = self._variables[position]
        if key not in self._sums:
            self._sums[key] = self.emit(f"ScalarAdd(%n{symbol}, {offset})") if offset else f"%n{symbol}"
        return self._sums[key]

    def sequence(self, items: Sequence[str]) -> str:
        text = f"({', '.join(items)})"
        return self.emit(f"MakeTuple{text}") if any(item[0] in "%$" for item in items) else text

    def _argument(self, argument: Any, operands: Iterator[str], numbers: Iterator[Number]) -> str:
        if type(argument) is tuple:
            return self.sequence([self._argument(item, operands, numbers) for item in argument])
        if isinstance(argument, Fixed):
            return argument
        if argument is OPERAND:
            return next(operands)
        number, position = next(numbers), self._position
        self._position += 1
        if position not in self._variables:
            return f"{argument.dtype}[]({number})" if argument.kind == SCALAR else str(number)
        if isinstance(number, str) and self._needs_doubles:
            raise make_error("E0102", "it would be rounded to float32", "make it a tensor")
        name = self.variable(position)
        return self.emit(f"ScalarToTensor({name}, {argument.dtype})") if argument.kind == SCALAR else name

    def step(self, step: Step, operands: Sequence[str], origin: str = "") -> str:
        form, names, numbers = step.form, iter(operands), iter(step.numbers)
        dtypes = [dtype for dtype, _ in (*form.operands, *step.results)]
        self._needs_doubles = form.primitive == "Arange" or not _WIDER_THAN_FLOAT32.isdisjoint(dtypes)
        arguments = [self._argument(argument, names, numbers) for argument in form.arguments]
        attributes = ", ".join(f"{name} = {text}" for name, text in form.attributes)
        call = f"{form.primitive}({', '.join([*arguments, 'token'] if form.written else arguments)})"
        name = self.emit(f"{call} {{{attributes}}}{origin}" if attributes else call + origin)
        extents = [self._argument(INTEGER, names, iter([number])) for number in numbers]
        return self.emit(f"Reshape({name}, {self.sequence(extents)}){origin}") if extents and self._variables else name

    def function(self, parameters: Sequence[str], result: str) -> str:
        return "\n".join([f"func @main({', '.join(parameters)}) {{", *self.lines, f"  return {result}", "}\n"])


def write_step(step: Step, operands: Sequence[Type]) -> str:
    """A graph that gives the step's result."""
    writer = _Writer({}, 0)
    names = [f"%x{position}" for position in range(len(operands))]
    return writer.function([f"{name}: {kind}" for name, kind in zip(names, operands)], writer.step(step, names))


def scope_of(step: Step, operands: Sequence[int], externals: Sequence[External]) -> str | None:
    """A step that takes a weight belongs to that weight's layer, which messages and `keep_wide` name."""
    for index in operands:
        if index < 0 and externals[~index].parameter is not None:
            layers = externals[~index].parameter.name.split(".")[:-1]
            return "/".join(["Default", *(f"{layer}-Cell" for layer in layers), f"{step.form.primitive}-op0"])
    return None


def _write_steps(
    writer: _Writer, segment: Segment, externals: Sequence[str], narrowed: Container[int] = ()
) -> list[str]:
    """Gives the names of the outputs."""
    results: list[str] = []
    for position, (step, operands, site) in enumerate(zip(segment.steps, segment.operands, segment.sites)):
        (file, line), scope = place_of(site), scope_of(step, operands, segment.externals)
        origin = f"{f' scope {quoted(scope)}' if scope else ''} at {quoted(file)}:{line}"
        names = [externals[~index] if index < 0 else results[index] for index in operands]
        if position in narrowed:
            names[1] = writer.emit(f"Cast({writer.emit(f'Cast({names[1]}, bf16)')}, f32)")
        name = writer.step(step, names, origin)
        for item in range(len(step.results)):
            results.append(writer.emit(f"TupleGetItem({name}, {item})") if step.is_tuple else name)
    return [externals[~index] if index < 0 else results[index] for index in segment.outputs]


def _write_inputs(segment: Segment, pattern: Pattern | None) -> tuple[_Writer, list[str], list[str]]:
    """Also gives the parameters, and a name for each external. The inputs are followed by the symbols that are not
    extents. The weights are left to the caller."""
    inputs = [(at, external.type) for at, external in enumerate(segment.externals) if not external.is_weight]
    extents = sum(len(kind.shape) for _, kind in inputs)
    variables, symbols = (pattern.variables, pattern.symbols) if pattern else ({}, [])
    writer, positions = _Writer(variables, extents), itertools.count()
    places = [[next(positions) for _ in kind.shape] for _, kind in inputs]
    names = [f"%x{at}" for at in range(len(segment.externals))]
    parameters = []
    for (which, kind), axes in zip(inputs, places):
        shape = tuple(None if at in variables else extent for at, extent in zip(axes, kind.shape))
        parameters.append(f"{names[which]}: {Type(kind.dtype, shape)}")
        for axis, at in enumerate(axes):
            if at in symbols:
                writer.lines.append(f"  %n{at} = TupleGetItem({writer.emit(f'Shape({names[which]})')}, {axis})")
    for (which, kind), axes in zip(inputs, places):
        if any(at in variables and at not in symbols for at in axes):
            # This moves nothing. It tells the compiler which extents are the same.
            sizes = [writer.variable(at) if at in variables else str(extent) for at, extent in zip(axes, kind.shape)]
            names[which] = writer.emit(f"Reshape({names[which]}, {writer.sequence(sizes)})")
    if pattern:
        parameters += [
            f"%n{at}: {'f64' if isinstance(pattern.examples[0][at], str) else 'i64'}" for at in pattern.scalars
        ]
    return writer, parameters, names


def write_for_interpreter(segment: Segment, pattern: Pattern | None = None) -> str:
    """The weights are the last inputs. After the outputs come the new contents of those that are written."""
    writer, parameters, names = _write_inputs(segment, pattern)
    parameters += [f"{name}: {e.type}" for name, e in zip(names, segment.externals) if e.is_weight]
    names = [writer.emit(f"Clone({name})") if e.is_written else name for name, e in zip(names, segment.externals)]
    outputs = _write_steps(writer, segment, names)
    outputs += [name for name, external in zip(names, segment.externals) if external.is_written]
    return writer.function(parameters, writer.emit(f"MakeTuple({', '.join(outputs)})"))


def write_for_compiler(segment: Segment, pattern: Pattern, narrowed: Container[int]) -> str:
    """The weights are named by their positions among the externals. The steps at the `narrowed` positions take their
    second operand by way of bfloat16."""
    writer, parameters, names = _write_inputs(segment, pattern)
    names = [f"$w{~e.index}" if e.is_weight else name for name, e in zip(names, segment.externals)]
    outputs = _write_steps(writer, segment, names, narrowed)
    weights = "".join(f"weight $w{~e.index} = {e.type}(...)\n" for e in segment.externals if e.is_weight)
    return weights + writer.function(parameters, writer.emit(f"MakeTuple({', '.join(outputs)})"))
