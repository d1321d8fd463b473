"""Writes a segment as MindIR, for fgc to read."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore.train.mind_ir_pb2 import AttributeProto, ModelProto, TensorProto
from numpy.typing import NDArray

from .memory import DTYPE_NAMES, Type, type_of_array
from .steps import OPERAND, Fixed, Number, Step, constant_of

_GRAPH = "captured"
_MOST_BYTES_INSIDE = 1 << 30  # As in MindSpore. A file of Protobuf cannot be over twice that.
_DATA_TYPES = {
    "bool": TensorProto.BOOL,
    **{f"i{bits}": getattr(TensorProto, f"INT{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(TensorProto, f"UINT{bits}") for bits in (8, 16, 32, 64)},
    **{"f16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16, "f32": TensorProto.FLOAT, "f64": TensorProto.DOUBLE},
    **{"c64": TensorProto.COMPLEX64, "c128": TensorProto.COMPLEX128},
}
_TOKEN = object()


def _set_type(tensor: Any, kind: Type) -> None:
    tensor.data_type = _DATA_TYPES[kind.dtype]
    tensor.dims.extend(kind.shape)


def _set_value(attribute: Any, value: Any) -> None:
    if value is None or value is _TOKEN:
        attribute.type = AttributeProto.NONE if value is None else AttributeProto.UMONAD
    elif isinstance(value, (bool, np.bool_, int, np.integer)):
        attribute.type = AttributeProto.BOOL if isinstance(value, (bool, np.bool_)) else AttributeProto.INT64
        attribute.i = int(value)
    elif isinstance(value, (float, np.floating)):
        attribute.type, attribute.d = AttributeProto.DOUBLE, value
    elif isinstance(value, str):
        attribute.type, attribute.s = AttributeProto.STRING, os.fsencode(value)
    elif isinstance(value, (tuple, list)):
        attribute.type = AttributeProto.TUPLE
        for item in value:
            _set_value(attribute.values.add(), item)
    elif isinstance(value, np.ndarray):
        attribute.type = AttributeProto.TENSORS
        _set_type(attribute.tensors.add(raw_data=value.tobytes()), type_of_array(value))
    else:
        attribute.type = AttributeProto.TENSORS
        _set_type(attribute.tensors.add(), Type(DTYPE_NAMES[value], ()))


class Writer:
    """Each method that adds a value gives its name."""

    def __init__(self) -> None:
        self.model = ModelProto(ir_version="0.1.1", producer_name="fgc", model_version=ms.__version__)
        self.model.little_endian, self.model.mind_ir_version, self.model.graph.name = True, 2, _GRAPH
        self.parameters: dict[str, Any] = {}  # MindSpore's record of each weight that is a Parameter, by its name.
        self._weights: list[NDArray[Any]] = []

    def input(self, name: str, kind: Type) -> str:
        _set_type(self.model.graph.input.add(name=f"{_GRAPH}:{name}").tensor.add(), kind)
        return f"{_GRAPH}:{name}"

    def weight(self, name: str, elements: NDArray[Any]) -> str:
        _set_type(self.model.graph.parameter.add(name=f"{_GRAPH}:{name}"), type_of_array(elements))
        self._weights.append(elements)
        return f"{_GRAPH}:{name}"

    def _node(self, operator: str, operands: Sequence[str]) -> Any:
        name = f"node:{len(self.model.graph.node)}"
        return self.model.graph.node.add(name=name, op_type=operator, input=operands, output=[name])

    def constant(self, value: Any) -> str:
        node = self._node("Constant", ())
        _set_value(node.attribute.add(name="value"), value)
        return str(node.name)

    def call(self, primitive: str, operands: Sequence[str], attributes: Any = (), scope: str | None = None) -> str:
        node = self._node(primitive, operands)
        node.domain = scope or ""
        for name, value in attributes:
            _set_value(node.attribute.add(name=name), value)
        return str(node.name)

    def _argument(self, argument: Any, operands: Iterator[str], numbers: Iterator[Number]) -> Any:
        """A constant is given as a list of its value, since a tuple of constants must be one too."""
        if type(argument) is tuple:
            items = [self._argument(item, operands, numbers) for item in argument]
            if all(isinstance(item, list) for item in items):
                return [tuple(item[0] for item in items)]
            return self.call("MakeTuple", list(map(self._named, items)))
        if isinstance(argument, Fixed):
            return [argument.value]
        if argument is OPERAND:
            return next(operands)
        return [constant_of(argument, next(numbers))]

    def _named(self, argument: Any) -> str:
        return self.constant(argument[0]) if isinstance(argument, list) else str(argument)

    def step(self, step: Step, operands: Sequence[str], scope: str | None) -> list[str]:
        form, names, numbers = step.form, iter(operands), iter(step.numbers)
        arguments = [self._named(self._argument(argument, names, numbers)) for argument in form.arguments]
        attributes = [(name, fixed.value) for name, fixed in form.attributes if name != "shape"]
        name = self.call(
            form.primitive, arguments + ([self.constant(_TOKEN)] if form.written else []), attributes, scope
        )
        if not step.is_tuple:
            return [name][: len(step.results)]
        return [self.call("TupleGetItem", [name, self.constant(item)]) for item in range(len(step.results))]

    def finish(self, result: str) -> None:
        self.model.graph.output.add(name=result)

    def save(self, stem: Path) -> None:
        """As `stem.mindir`; or if it is large as `stem_graph.mindir`, with its weights in `stem_variables`."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        pairs = list(zip(self.model.graph.parameter, self._weights))
        if sum(elements.nbytes for elements in self._weights) <= _MOST_BYTES_INSIDE:
            for tensor, elements in pairs:
                tensor.raw_data = elements.tobytes()
            return _replace(Path(f"{stem}.mindir"), iter([self.model.SerializeToString()]))
        location, offset = f"{stem.name}_variables/data_0", 0
        for tensor, elements in pairs:
            data = tensor.external_data
            data.location, data.offset, data.length = location, offset, elements.nbytes
            offset += elements.nbytes
        (stem.parent / location).parent.mkdir(exist_ok=True)
        _replace(stem.parent / location, (elements.tobytes() for elements in self._weights))
        return _replace(Path(f"{stem}_graph.mindir"), iter([self.model.SerializeToString()]))


def _replace(path: Path, parts: Iterator[bytes]) -> None:
    """An earlier file stays whole until the new one is."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fgc-") as folder:
        with open(Path(folder, path.name), "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
