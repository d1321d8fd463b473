"""Builds a layer twice over: as text IR for fgc, and as the list of library calls that peers.cu reads."""

import math
from dataclasses import dataclass, field

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass
class Network:
    dtype: str = "f32"
    inputs: list[str] = field(default_factory=list)
    weights: dict[str, Shape] = field(default_factory=dict)
    ops: list[str] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)

    def text(self, result: Value) -> str:
        weights = [f"weight ${name} = {self.dtype}{list(shape)}(...)" for name, shape in self.weights.items()]
        return "\n".join([*weights, f"func @main({', '.join(self.inputs)}) {{", *self.ops, f"  return {result}", "}\n"])

    def input(self, *shape: int, is_dynamic: bool = False) -> Value:
        """measure.cu gives a dynamic first extent the length 4096."""
        value = Value(f"%x{len(self.inputs)}", shape)
        extents = ["?" if is_dynamic else shape[0], *shape[1:]]
        self.inputs.append(f"{value}: {self.dtype}[{', '.join(map(str, extents))}]")
        return value

    def weight(self, *shape: int) -> Value:
        name = f"w{len(self.weights)}"
        self.weights[name] = shape
        return Value(f"${name}", shape)

    def op(self, call: str, shape: Shape) -> Value:
        value = Value(f"%v{len(self.ops)}", shape)
        self.ops.append(f"  {value} = {call}")
        return value

    def layer(self, kind: str, tensors: list[Value], weight_elements: int, *numbers: int) -> None:
        """The sizes are those of float32, which is room enough for halves."""
        sizes = (4 * max(tensor.size for tensor in tensors), 4 * weight_elements)
        self.layers.append(
            " ".join([kind, *(str(int(number)) for number in (self.dtype == "f16", *sizes, *numbers))]) + "\n"
        )

    def over_rows(self, kind: str, call: str, x: Value) -> Value:
        self.layer(kind, [x], 0, x.size // x.shape[-1], x.shape[-1])
        return self.op(call, x.shape)

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op(f"Transpose({x}, {order})", tuple(x.shape[axis] for axis in order))

    def softmax(self, x: Value) -> Value:
        return self.over_rows("softmax", f"Softmax({x}, -1)", x)

    def layer_norm(self, x: Value) -> Value:
        all_three = self.over_rows(
            "layer_norm", f"LayerNorm({x}, {self.weight(x.shape[1])}, {self.weight(x.shape[1])})", x
        )
        return self.op(f"TupleGetItem({all_three}, 0)", x.shape)

    def matmul(self, a: Value, b: Value, transposed: bool = False) -> Value:
        *batch, rows, depth = a.shape
        columns = b.shape[-2 if transposed else -1]
        call = f"{'BatchMatMul' if batch else 'MatMul'}({a}, {b}) {{transpose_b = {str(transposed).lower()}}}"
        y, is_weight = self.op(call, (*batch, rows, columns)), b.name.startswith("$")
        tensors = [a, y] if is_weight else [a, b, y]
        self.layer("matmul", tensors, b.size * is_weight, math.prod(batch), rows, columns, depth, transposed)
        return y

    def attention(self, query: Value, key: Value, value: Value) -> Value:
        """cuBLAS scales a matmul at no cost, so the peer is given no layer for the scale."""
        scores = self.matmul(query, key, transposed=True)
        return self.matmul(self.softmax(self.op(f"Mul({scores}, {query.shape[-1] ** -0.5})", scores.shape)), value)

    def convolution(self, x: Value, outputs: int, taps: int, stride: int) -> Value:
        """With the bias that a batch norm folds into, and a ReLU."""
        batch, inputs, side, _ = x.shape
        shape, weight = (batch, outputs, side // stride, side // stride), self.weight(outputs, inputs, taps, taps)
        y = self.op(f'Conv2D({x}, {weight}) {{stride = {stride}, pad_mode = "pad", pad = {(taps // 2,) * 4}}}', shape)
        y = self.op(f"BiasAdd({y}, {self.weight(outputs)})", shape)
        self.layer("convolution", [x, y], weight.size, batch, inputs, side, outputs, taps, stride)
        return self.op(f"ReLU({y})", shape)
