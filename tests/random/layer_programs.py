"""Seeded models of layers with weights, and of attention, built together with NumPy's answers."""

import numpy as np
from numpy_programs import Program, windows


class Layers(Program):
    """Independent layers of awkward sizes, each with a result of its own. Their weights are in `arrays`."""

    def __init__(self, seed, kinds=("dense", "dense", "convolution", "convolution", "lookup"), stored="f32"):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.parameters, self.weights, self.lines, self.arrays = [], [], [], [], {}
        self.open_share, self.stored = 0, stored
        results = [getattr(self, kind)() for kind in kinds]
        self.results = [array for _, array in results]
        self.lines += [f"%all = MakeTuple({', '.join(name for name, _ in results)})", "return %all"]

    def input(self, array, dynamic=()):
        name = f"%x{len(self.inputs)}"
        extents = ", ".join("?" if axis in dynamic else str(n) for axis, n in enumerate(array.shape))
        self.inputs.append(array)
        self.parameters.append(f"{name}: {'f32' if array.dtype.kind == 'f' else 'i32'}[{extents}]")
        return name, array

    def normal(self, *shape, dynamic=()):
        return self.input(self.rng.normal(0, 1, shape).astype("f4"), dynamic)

    def weight(self, shape, depth):
        """Its elements have few enough bits for any half to hold them."""
        name = f"w{len(self.weights)}"
        array = np.round(self.rng.normal(0, 40, shape)).clip(-127, 127) * 2.0 ** -np.round(5 + np.log2(depth) / 2)
        self.arrays[name] = array.astype("f4") * (np.float32(1.003) if self.stored == "f32" else 1)
        self.weights.append(f"weight ${name} = {self.stored}{list(shape)}(...)\n")
        return f"${name}", self.arrays[name]

    def applied(self, result, primitive, x, w, *rest):
        """A model that is stored in halves either widens its weights, or narrows its inputs."""
        if self.stored == "f32":
            return self.emit(result, primitive, x, w, *rest)
        if self.pick([True, False]):
            return self.emit(result, primitive, x, self.emit(0, "Cast", w, "f32"), *rest)
        return self.emit(result, "Cast", self.emit(0, primitive, self.emit(0, "Cast", x, self.stored), w, *rest), "f32")

    def dense(self):
        rows, depth = self.pick([[1], [1], [5], [2, 19], [70]]), self.pick([33, 64, 100, 258, 4200])
        columns, turned = self.pick([9, 16, 50, 200]), self.pick([True, False])
        x = self.normal(*rows, depth, dynamic=self.pick([(), (0,)]))
        w = self.weight([columns, depth] if turned else [depth, columns], depth)
        y = self.applied(x[1] @ (w[1].T if turned else w[1]), "BatchMatMul", x, w, False, turned)
        return self.emit(np.maximum(y[1], 0), "ReLU", y) if self.pick([True, False]) else y

    def convolve(self, x, groups, outputs, size, stride):
        shape = [outputs, x[1].shape[1] // groups, size, size]
        w, pad = self.weight(shape, np.prod(shape[1:])), size // 2
        view = windows(np.pad(x[1], [(0, 0), (0, 0), (pad, pad), (pad, pad)]), size, stride)
        view = view.reshape(len(view), groups, -1, *view.shape[2:])
        y = np.einsum("ngchwij,gocij->ngohw", view, w[1].reshape(groups, -1, *shape[1:]), optimize=True)
        y = y.reshape(len(y), -1, *y.shape[3:])
        return self.applied(y, "Conv2D", x, w, stride, 1, '"pad"', pad, 0, groups)

    def convolution(self):
        """A stem, and a residual block whose groups may be depthwise."""
        x = self.normal(self.pick([1, 2]), self.pick([3, 8]), 9, self.pick([7, 16]), dynamic=self.pick([(), (0,)]))
        channels = self.pick([32, 40])
        y = self.convolve(x, 1, channels, 3, self.pick([1, 2]))
        y = self.emit(np.maximum(y[1], 0), "ReLU", y) if self.pick([True, False]) else y
        z = self.convolve(y, self.pick([1, 2, channels]), channels, 3, 1)
        z = self.convolve(self.emit(z[1].clip(0, 6), "ReLU6", z), 1, channels, 1, 1)
        return self.emit(y[1] + z[1], "Add", y, z)

    def lookup(self):
        """A table that is tied to a matmul."""
        rows, depth = self.pick([(50, 40), (8200, 130)])
        table, ids = self.weight([rows, depth], depth), self.input(self.rng.integers(0, rows, (6,), "i4"), [0])
        x = self.emit(table[1][ids[1]], "Cast", self.emit(0, "Gather", table, ids, 0), "f32")
        return self.applied(x[1] @ table[1].T, "BatchMatMul", x, table, False, True)

    def mask(self, scores):
        """Causal, of padding, given whole, or none. Some rows may have nothing that they can see."""
        batch, _, queries, keys = scores[1].shape
        kind = self.pick(["causal", "causal", "padding", "whole", "none"])
        if kind == "none":
            return scores
        if kind == "causal":
            rows = self.input(np.arange(keys - queries, keys, dtype="i4")[:, None], self.dynamic(0))
            columns = self.input(np.arange(keys, dtype="i4"), self.dynamic(0))
            hidden = self.emit(rows[1] < columns[1], "Less", rows, columns)
        else:
            shape = [batch, 1, 1 if kind == "padding" else queries, keys]
            given = self.input((np.arange(keys) >= self.rng.integers(0, keys, [*shape[:3], 1])).astype("i4"))
            hidden = self.emit(given[1] > 0, "Greater", given, 0)
        fill = self.pick([-1e4, -1e9, -np.inf])
        if fill != -1e4:
            return self.emit(np.where(hidden[1], fill, scores[1]), "MaskedFill", scores, hidden, fill)
        bias = self.emit(hidden[1] * np.float32(fill), "Mul", self.emit(0, "Cast", hidden, "f32"), fill)
        return self.emit(scores[1] + bias[1], "Add", scores, bias)

    def dynamic(self, *axes):
        return axes if self.is_dynamic else ()

    def softmax(self, x):
        with np.errstate(invalid="ignore"):
            powers = np.exp(x[1] - x[1].max(-1, keepdims=True))
        shares = powers / powers.sum(-1, keepdims=True)
        if self.pick([True, False]):
            return self.emit(shares, "Softmax", x, -1)
        powers = self.emit(0, "Exp", self.emit(0, "Sub", x, self.emit(0, "ReduceMax", x, -1, True)))
        return self.emit(shares, "Div", powers, self.emit(0, "ReduceSum", powers, -1, True))

    def attention(self):
        self.is_dynamic = self.pick([True, False])
        batch, groups, members = (self.pick([1, 2]) for _ in range(3))
        queries, keys = self.pick(
            [(1, 37), (3, 1), (70, 300)] if self.is_dynamic else [(16, 128), (290, 290), (33, 530)]
        )
        width, value_width = self.pick([(64, 64), (32, 32), (20, 7), (130, 80)])
        q = self.normal(batch, groups * members, queries, width, dynamic=self.dynamic(2))
        k = self.normal(batch, groups, keys, width, dynamic=self.dynamic(2))
        v = self.normal(batch, groups, keys, value_width, dynamic=self.dynamic(2))

        def regrouped(x, heads):
            """The last extent is asked for, as it may be dynamic."""
            last = self.emit(0, "TupleGetItem", self.emit(0, "Shape", x), 3)
            shape = self.emit(0, "MakeTuple", batch, heads, -1, last)
            return self.emit(x[1].reshape(batch, heads, -1, x[1].shape[3]), "Reshape", x, shape)

        q = regrouped(q, groups)
        scores = regrouped(self.emit(q[1] @ k[1].swapaxes(2, 3), "BatchMatMul", q, k, False, True), groups * members)
        divisor = self.pick([0.5, width**0.5])
        scores = self.emit(scores[1] / np.float32(divisor), "Div", scores, divisor)
        if self.rng.random() < 0.2:
            scores = self.emit(np.tanh(scores[1]), "Tanh", scores)
        shares = regrouped(self.softmax(self.mask(scores)), groups)
        y = self.emit(shares[1] @ v[1], "BatchMatMul", shares, v, False, False)
        return self.emit(y[1].swapaxes(1, 2), "Transpose", y, [0, 2, 1, 3]) if self.pick([True, False]) else y
