"""Builds a model twice over: as text IR for fgc, and as the list of library calls that peers.cu reads."""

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
    inputs: list[str] = field(default_factory=list)
    weights: dict[str, Shape] = field(default_factory=dict)
    ops: list[str] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)

    def text(self, result: Value) -> str:
        weights = [f"weight ${name} = f32{list(shape)}(...)" for name, shape in self.weights.items()]
        return "\n".join([*weights, f"func @main({', '.join(self.inputs)}) {{", *self.ops, f"  return {result}", "}\n"])

    def input(self, *shape: int, dtype: str = "f32") -> Value:
        value = Value(f"%x{len(self.inputs)}", shape)
        self.inputs.append(f"{value}: {dtype}{list(shape)}")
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
        self.layers.append(" ".join([kind, *(str(int(number)) for number in (*sizes, *numbers))]) + "\n")

    def over_rows(self, kind: str, call: str, x: Value) -> Value:
        self.layer(kind, [x], 0, x.size // x.shape[-1], x.shape[-1])
        return self.op(call, x.shape)

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op(f"Transpose({x}, {order})", tuple(x.shape[axis] for axis in order))

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op(f"Reshape({x}, {shape})", shape)

    def add(self, x: Value, y: Value) -> Value:
        return self.over_rows("add", f"Add({x}, {y})", x)

    def softmax(self, x: Value) -> Value:
        return self.over_rows("softmax", f"Softmax({x}, -1)", x)

    def gelu(self, x: Value) -> Value:
        """The exact form, as BERT has it."""
        error = self.op(f"Erf({self.op(f'Mul({x}, 0.70710678)', x.shape)})", x.shape)
        share = self.op(f"Mul({self.op(f'Add({error}, 1.0)', x.shape)}, 0.5)", x.shape)
        return self.over_rows("gelu", f"Mul({x}, {share})", x)

    def layer_norm(self, x: Value) -> Value:
        all_three = self.over_rows(
            "layer_norm", f"LayerNorm({x}, {self.weight(x.shape[1])}, {self.weight(x.shape[1])})", x
        )
        return self.op(f"TupleGetItem({all_three}, 0)", x.shape)

    def matmul(self, a: Value, b: Value, transposed: bool = False, kind: str = "matmul") -> Value:
        *batch, rows, depth = a.shape
        columns = b.shape[-2 if transposed else -1]
        call = f"{'BatchMatMul' if batch else 'MatMul'}({a}, {b}) {{transpose_b = {str(transposed).lower()}}}"
        y, is_weight = self.op(call, (*batch, rows, columns)), b.name.startswith("$")
        tensors = [a, y] if is_weight else [a, b, y]
        self.layer(kind, tensors, b.size * is_weight, math.prod(batch), rows, columns, depth, transposed)
        return y

    def dense(self, x: Value, outputs: int) -> Value:
        y = self.matmul(x, self.weight(outputs, x.shape[1]), transposed=True)
        return self.over_rows("bias", f"BiasAdd({y}, {self.weight(outputs)})", y)

    def attention(self, query: Value, key: Value, value: Value) -> Value:
        """cuBLAS scales a matmul at no cost, so the peer is given no layer for the scale."""
        scores = self.matmul(query, key, transposed=True)
        return self.matmul(self.softmax(self.op(f"Mul({scores}, {query.shape[-1] ** -0.5})", scores.shape)), value)

    def convolution(
        self, x: Value, outputs: int, taps: int, stride: int = 1, relu: bool = True, residual: Value | None = None
    ) -> Value:
        """With the bias that a batch norm folds into."""
        batch, inputs, side, _ = x.shape
        shape, weight = (batch, outputs, side // stride, side // stride), self.weight(outputs, inputs, taps, taps)
        y = self.op(f'Conv2D({x}, {weight}) {{stride = {stride}, pad_mode = "pad", pad = {(taps // 2,) * 4}}}', shape)
        y = self.op(f"BiasAdd({y}, {self.weight(outputs)})", shape)
        y = self.op(f"Add({y}, {residual})", shape) if residual else y
        self.layer("convolution", [x, y], weight.size, batch, inputs, side, outputs, taps, stride, bool(residual), relu)
        return self.op(f"ReLU({y})", shape) if relu else y

    def max_pool(self, x: Value) -> Value:
        batch, channels, side, _ = x.shape
        self.layer("max_pool", [x], 0, batch, channels, side, 3, 2, 1)
        return self.op(f'MaxPool({x}, 3, 2, "same")', (batch, channels, side // 2, side // 2))

    def mean_pool(self, x: Value) -> Value:
        batch, channels, side, _ = x.shape
        self.layer("mean_pool", [x], 0, batch, channels, side, side, side, 0)
        return self.op(f"ReduceMean({x}, (2, 3))", (batch, channels))
