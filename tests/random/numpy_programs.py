"""Seeded programs of tensor operators, built together with NumPy's answers."""

import numpy as np

DTYPES = {np.dtype(k): v for k, v in {"f4": "f32", "f8": "f64", "i4": "i32", "i8": "i64", "?": "bool"}.items()}
EXTENTS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33, 64, 70]
LARGEST = 60_000


def windows(x, size, stride, dilation=1):
    reach = (size - 1) * dilation + 1
    view = np.lib.stride_tricks.sliding_window_view(x, (reach, reach), (2, 3))
    return view[:, :, ::stride, ::stride, ::dilation, ::dilation]


class Program:
    """Each step takes a value, as (name, array), and gives another or None."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.parameters, self.weights, self.lines = [], [], [], []
        self.open_share = self.pick([0, 0, 0.5])
        values = [self.fresh(self.shape(self.pick([1, 2, 2, 3, 4, 4])), frozen=False)]
        steps = [step for name, step in vars(Program).items() if name.startswith("step_")]
        while len(values) < 12:
            self.values = values
            made = self.pick(steps)(self, self.pick(values[-2:]))
            if made and made[1].size <= LARGEST and made[1].ndim <= 5:
                values.append(made)
        results = [self.pick(values), *values[-2:]]
        self.results = [array for _, array in results]
        self.lines += [f"%all = MakeTuple({', '.join(name for name, _ in results)})", "return %all"]

    def text(self):
        body = "".join(f"  {line}\n" for line in self.lines)
        return "".join(self.weights) + f"func @main({', '.join(self.parameters)}) {{\n{body}}}\n"

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, rank):
        while np.prod(shape := [self.pick(EXTENTS) for _ in range(rank)]) > LARGEST / 4:
            pass
        return shape

    def given(self, array, frozen):
        dtype = DTYPES[array.dtype]
        if frozen:
            name = f"$w{len(self.weights)}"
            elements = ", ".join(map(str, array.ravel()))
            self.weights.append(f"weight {name} = {dtype}{list(array.shape)}({elements})\n")
            return name, array
        name = f"%x{len(self.inputs)}"
        extents = ", ".join("?" if self.rng.random() < self.open_share else str(n) for n in array.shape)
        self.inputs.append(array)
        self.parameters.append(f"{name}: {dtype}[{extents}]")
        return name, array

    def fresh(self, shape, frozen=None, scale=1.0):
        array = np.asarray(self.rng.normal(0, scale, shape), np.float32)
        return self.given(array, self.pick([True, False]) if frozen is None else frozen)

    def emit(self, result, primitive, *operands):
        name = f"%v{len(self.lines)}"
        words = [x[0] if isinstance(x, tuple) else str(x).lower().translate({91: "(", 93: ")"}) for x in operands]
        self.lines.append(f"{name} = {primitive}({', '.join(words)})")
        return name, np.asarray(result)

    def partner(self, x):
        same = [other for other in self.values if other[1].shape == x[1].shape]
        shape = [self.pick([n, n, 1]) for n in x[1].shape][self.rng.integers(x[1].ndim + 1) :]
        return self.pick(same) if self.rng.random() < 0.4 else self.fresh(shape)

    def axis(self, x):
        return int(self.rng.integers(x[1].ndim))

    def step_unary(self, x):
        name, function = self.pick([("Tanh", np.tanh), ("Sin", np.sin), ("Abs", np.abs), ("Neg", np.negative)])
        return self.emit(function(x[1]), name, x)

    def step_binary(self, x):
        name, function = self.pick([("Add", np.add), ("Mul", np.multiply), ("Maximum", np.maximum)])
        y = self.partner(x)
        return self.emit(function(x[1], y[1]), name, x, y)

    def step_select(self, x):
        # The mask comes straight from inputs, so rounding cannot flip it.
        a = self.fresh([self.pick([n, 1]) for n in x[1].shape], frozen=False)
        if self.pick([True, False]):
            a = self.emit(a[1].astype(dtype := np.dtype(self.pick(["i4", "i8", "f8"]))), "Cast", a, DTYPES[dtype])
        mask, y = self.emit(a[1] > 0, "Greater", a, 0), self.partner(x)
        return self.emit(np.where(mask[1], x[1], y[1]), "Select", mask, x, y)

    def step_transpose(self, x):
        order = self.rng.permutation(x[1].ndim).tolist()
        return self.emit(x[1].transpose(order), "Transpose", x, order)

    def step_reshape(self, x):
        left, shape = x[1].size, []
        for _ in range(self.rng.integers(4)):
            shape.append(self.pick([n for n in EXTENTS if left % n == 0]))
            left //= shape[-1]
        shape.insert(self.rng.integers(len(shape) + 1), -1)
        return self.emit(x[1].reshape(shape), "Reshape", x, shape)

    def step_slice(self, x):
        begin = [self.pick([0, int(self.rng.integers(n))]) for n in x[1].shape]
        steps = [self.pick([1, 1, 1, 2, -1]) for _ in begin]
        end = [n if step > 0 else -n - 1 for n, step in zip(x[1].shape, steps, strict=True)]
        return self.emit(x[1][tuple(map(slice, begin, end, steps))], "StridedSlice", x, begin, end, steps)

    def step_pad(self, x):
        pads = [[self.pick([0, 0, 1, 2]), self.pick([0, 0, 3])] for _ in x[1].shape]
        return self.emit(np.pad(x[1], pads), "Pad", x, pads) if pads else None

    def step_tile(self, x):
        multiples = [self.pick([1, 1, 2, 3]) for _ in x[1].shape]
        return self.emit(np.tile(x[1], multiples), "Tile", x, multiples)

    def step_concat(self, x):
        if x[1].ndim == 0:
            return None
        axis, shape = self.axis(x), list(x[1].shape)
        shape[axis] = self.pick([0, 1, 5, 8])
        parts = [x, self.fresh(shape), x][self.pick([0, 1]) :]
        return self.emit(np.concatenate([a for _, a in parts], axis), "Concat", self.emit(0, "MakeTuple", *parts), axis)

    def step_gather(self, x):
        if x[1].ndim == 0:
            return None
        axis = self.axis(x)
        n = x[1].shape[axis]
        at = self.given(np.asarray(self.rng.integers(-n, n, self.pick([(), (9,), (2, 3)])), "i4"), self.pick([0, 1]))
        return self.emit(np.take(x[1], at[1], axis), "Gather", x, at, axis)

    def step_scatter(self, x):
        if x[1].ndim == 0:
            return None
        at = self.given(self.rng.integers(0, len(x[1]), (3, 1)), frozen=True)
        rows, result = self.fresh([3, *x[1].shape[1:]]), x[1].copy()
        result[at[1][:, 0]] = rows[1]
        return self.emit(result, "TensorScatterUpdate", x, at, rows)

    def step_reduce(self, x):
        axes = [axis for axis in range(x[1].ndim) if self.pick([True, False])]
        name, function = self.pick([("ReduceMean", np.mean), ("ReduceMax", np.max)])
        keep = self.pick([True, False])
        return self.emit(function(x[1], tuple(axes), keepdims=keep), name, x, axes, keep) if axes else None

    def step_softmax(self, x):
        if x[1].ndim == 0:
            return None
        axis = self.pick([-1, self.axis(x)])
        powers = np.exp(x[1] - x[1].max(axis, keepdims=True))
        return self.emit(powers / powers.sum(axis, keepdims=True), "Softmax", x, axis)

    def step_product(self, x):
        if x[1].ndim < 2:
            return None
        first, turn_x, turn_w = (self.pick([True, False]) for _ in range(3))
        a = x[1].swapaxes(-1, -2) if turn_x else x[1]
        depth = a.shape[-1 if first else -2]
        batch = self.pick([[], [self.pick([n, 1]) for n in a.shape[:-2]]])
        matrix = [depth, self.pick(EXTENTS)][:: 1 if first != turn_w else -1]
        if np.prod(batch + matrix) > LARGEST:
            return None
        w = self.fresh(batch + matrix, scale=depth**-0.5)
        b = w[1].swapaxes(-1, -2) if turn_w else w[1]
        if first:
            return self.emit(a @ b, "BatchMatMul", x, w, turn_x, turn_w)
        return self.emit(b @ a, "BatchMatMul", w, x, turn_w, turn_x)

    def step_convolution(self, x):
        size, stride, dilation, pad = map(self.pick, ([1, 2, 3, 3, 3], [1, 1, 2], [1, 1, 2], [0, 1]))
        if x[1].ndim != 4 or min(x[1].shape[2:]) + 2 * pad <= (size - 1) * dilation or x[1].shape[1] > 70:
            return None
        channels = x[1].shape[1]
        groups = self.pick([1, channels, *(n for n in (2, 3) if channels % n == 0)])
        shape = [groups * self.pick([1, 3, 8, 20]), channels // groups, size, size]
        w = self.fresh(shape, frozen=self.open_share > 0 or None, scale=np.prod(shape[1:]) ** -0.5)
        view = windows(np.pad(x[1], [(0, 0), (0, 0), (pad, pad), (pad, pad)]), size, stride, dilation)
        view = view.reshape(len(view), groups, -1, *view.shape[2:])
        y = np.einsum("ngchwij,gocij->ngohw", view, w[1].reshape(groups, -1, *shape[1:]), optimize=True)
        return self.emit(y.reshape(len(y), -1, *y.shape[3:]), "Conv2D", x, w, stride, dilation, '"pad"', pad, 0, groups)

    def step_pool(self, x):
        if x[1].ndim != 4 or min(x[1].shape[2:]) < 2:
            return None
        stride = self.pick([1, 2])
        return self.emit(windows(x[1], 2, stride).max((4, 5)), "MaxPool", x, 2, stride)
