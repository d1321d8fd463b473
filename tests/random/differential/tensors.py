"""Steps that apply tensor operators. Each takes the generator and a node, and gives another node or None."""

import numpy as np

from .graph import DTYPES, Node, apply, spell

STEPS = []


def step(least_rank=0, kinds="biuf", may_be_empty=True):
    def register(function):
        def guarded(make, x):
            suits = x.value.ndim >= least_rank and x.value.dtype.kind in kinds and (may_be_empty or x.value.size)
            return function(make, x) if suits else None

        STEPS.append(guarded)
        return function

    return register


@step(kinds="if")
def unary(make, x):
    name, function = make.pick({"Neg": np.negative, "Abs": np.abs, "Sign": np.sign, "Square": np.square}.items())
    return (
        apply(name, function(x.value), x)
        if make.flip(0.8)
        else apply("ReLU", np.maximum(x.value, np.zeros_like(x.value)), x)
    )


@step(kinds="iuf")
def arithmetic(make, x):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum, "Minimum": np.minimum}
    name, function = make.pick(functions.items())
    a, b = make.shuffled([x, make.partner(x)])
    return apply(name, function(a.value, b.value), a, b)


@step(kinds="if")
def nearly_an_identity(make, x):
    name, function = make.pick({"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum}.items())
    constant = Node(np.full(make.broadcastable(x), make.pick([0, 1, -1, 2]), x.value.dtype), is_weight=True)
    written = Node(
        constant.value,
        f"%v{{n}} = FillV2({spell(constant.value.shape)}, {DTYPES[x.value.dtype]}[]({constant.value.max(initial=-1)}))",
    )
    a, b = make.shuffled([x, make.pick([constant, written])])
    return apply(name, function(a.value, b.value), a, b)


@step(kinds="iuf")
def divide(make, x):
    name, function = make.pick({"FloorDiv": np.floor_divide, "FloorMod": np.mod, "TruncateMod": np.fmod}.items())
    divisors = make.numbers.choice(
        [1, 2, 3, 7] if x.value.dtype.kind == "u" else [1, 2, 3, -1, -2, -7], make.broadcastable(x)
    )
    y = make.given(np.asarray(divisors, x.value.dtype))
    return apply(name, function(x.value, y.value), x, y)


@step(kinds="iuf")
def compare(make, x):
    name, function = make.pick({"Less": np.less, "GreaterEqual": np.greater_equal, "Equal": np.equal}.items())
    y = make.partner(x)
    return apply(name, function(x.value, y.value), x, y)


@step(kinds="b")
def logic(make, x):
    name, function = make.pick(
        {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalXor": np.logical_xor}.items()
    )
    y = make.partner(x)
    return apply(name, function(x.value, y.value), x, y) if make.flip(0.7) else apply("LogicalNot", ~x.value, x)


@step()
def select(make, x):
    y = make.partner(x)
    mask = x if x.value.dtype == bool else make.fresh(x.value.shape, bool)
    return apply("Select", np.where(mask.value, x.value, y.value), mask, x, y)


@step()
def cast(make, x):
    dtype = make.pick([*DTYPES, np.dtype(bool), *[np.dtype("f4")] * 4])
    if x.value.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)  # Past these, fgc saturates and NumPy does not say.
        return apply("Cast", np.clip(x.value.astype("i8"), limits.min, limits.max).astype(dtype), x, dtype)
    return apply("Cast", x.value.astype(dtype), x, dtype)


@step(least_rank=1)
def transpose(make, x):
    order = make.shuffled(range(x.value.ndim))
    return apply("Transpose", x.value.transpose(order), x, order)


@step(may_be_empty=False)
def reshape(make, x):
    left, shape = x.value.size, []
    for _ in range(make.pick(range(4))):
        shape.append(make.pick([n for n in range(1, 40) if left % n == 0]))
        left //= shape[-1]
    shape = make.shuffled(shape if left == 1 else [*shape, make.pick([left, -1])])
    return apply("Reshape", x.value.reshape(shape), x, shape)


@step()
def broadcast(make, x):
    shape = [*make.shape(make.pick([0, 1])), *(make.extent() if n == 1 else n for n in x.value.shape)]
    return apply("BroadcastTo", np.broadcast_to(x.value, shape), x, shape)


@step(least_rank=1)
def strided_slice(make, x):
    parts = []
    for n in x.value.shape:
        stride = make.pick([1, 1, 1, 2, 3, -1, -2])
        whole = slice(0, n, stride) if stride > 0 else slice(-1, -n - 1, stride)
        low, high = sorted(make.pick(range(n + 1)) for _ in range(2))
        parts.append(
            whole if make.flip(0.6) else slice(low, high + 1, stride) if stride > 0 else slice(high, low, stride)
        )
    bounds = ([getattr(part, field) for part in parts] for field in ("start", "stop", "step"))
    return apply("StridedSlice", x.value[tuple(parts)], x, *bounds)


@step(least_rank=1, kinds="iuf")
def pad_or_crop(make, x):
    pads = [[make.pick([0, 0, 1, 3, *[-1] * (n > 1)]) for _ in range(2)] for n in x.value.shape]
    fill = make.pick([0, 0, 5])
    kept = x.value[tuple(slice(max(-a, 0), n - max(-b, 0)) for (a, b), n in zip(pads, x.value.shape, strict=True))]
    value = np.pad(kept, np.maximum(pads, 0), constant_values=fill)
    return apply("ConstantPadND", value, x, [n for pair in reversed(pads) for n in pair], fill)


@step(least_rank=1)
def rearrange(make, x):
    axis, shift, multiples = make.axis(x), make.pick([-2, 1, 5]), [make.pick([1, 1, 2]) for _ in x.value.shape]
    return make.pick(
        [
            apply("ReverseV2", np.flip(x.value, axis), x, [axis]),
            apply("Roll", np.roll(x.value, shift, axis), x, [shift], [axis]),
            apply("Tile", np.tile(x.value, multiples), x, multiples),
        ]
    )


@step(least_rank=2)
def triangle(make, x):
    name, function, diagonal = *make.pick({"Tril": np.tril, "Triu": np.triu}.items()), make.pick([-1, 0, 2])
    return apply(name, function(x.value, diagonal), x, diagonal)


@step(least_rank=1)
def concatenate(make, x):
    axis = make.axis(x)
    other = make.fresh([make.extent() if k == axis else n for k, n in enumerate(x.value.shape)], x.value.dtype)
    parts = make.shuffled([x, other, *[x] * make.flip()])
    listed = ", ".join(f"{{{k}}}" for k in range(len(parts)))
    code = f"%parts{{n}} = MakeTuple({listed}) %v{{n}} = Concat(%parts{{n}}, {axis})"
    return Node(np.concatenate([part.value for part in parts], axis), code, tuple(parts))


@step(least_rank=1, may_be_empty=False)
def gather(make, x):
    axis = make.axis(x)
    extent = x.value.shape[axis]
    at = make.given(np.asarray(make.numbers.integers(-extent, extent, make.shape(make.pick([0, 1, 1, 2]))), "i4"))
    return apply("Gather", np.take(x.value, at.value, axis), x, at, axis)


@step(least_rank=1, kinds="iuf", may_be_empty=False)
def scatter(make, x):
    name, function = make.pick({"Add": np.add, "Max": np.maximum, "Update": None}.items())
    depth, count, value = make.pick(range(1, x.value.ndim + 1)), make.pick([1, 2, 5]), x.value.copy()
    at = make.given(make.numbers.integers(0, x.value.shape[:depth], (count, depth)))
    at.open_axes = ()
    rows = make.fresh([count, *x.value.shape[depth:]], x.value.dtype)
    for place, row in zip(map(tuple, at.value), rows.value, strict=True):
        value[place] = function(value[place], row) if function else row
    return apply(f"TensorScatter{name}", value, x, at, rows)


@step(least_rank=1)
def reduce(make, x):
    axes, keep = sorted({make.axis(x), make.axis(x)}), make.flip()
    functions = (
        {"ReduceAll": np.logical_and, "ReduceAny": np.logical_or} if x.value.dtype == bool else {"ReduceSum": np.add}
    )
    if x.value.size and x.value.dtype != bool:
        functions |= {"ReduceMax": np.maximum, "ReduceMin": np.minimum}
    name, function = make.pick(functions.items())
    wide = x.value.astype("f8") if x.value.dtype.kind == "f" else x.value
    return apply(name, function.reduce(wide, tuple(axes), keepdims=keep).astype(x.value.dtype), x, axes, keep)


@step(least_rank=1, kinds="iuf", may_be_empty=False)
def along_an_axis(make, x):
    axis = make.axis(x)
    if make.flip(0.3):
        return Node(
            np.sort(x.value, axis), f"%both{{n}} = Sort({{0}}, {axis}) %v{{n}} = TupleGetItem(%both{{n}}, 0)", (x,)
        )
    if make.flip(0.4):
        return apply("Argmax", x.value.argmax(axis).astype("i4"), x, axis)
    return apply("CumSum", x.value.cumsum(axis, x.value.dtype), x, axis)


@step(least_rank=2, kinds="f")
def matmul(make, x):
    turn_x, turn_w = make.flip(), make.flip()
    a = x.value.swapaxes(-1, -2) if turn_x else x.value
    batch = make.pick([[], [make.pick([n, 1]) for n in a.shape[:-2]]])
    w = make.fresh(batch + [a.shape[-1], make.extent()][:: -1 if turn_w else 1], x.value.dtype, reach=1)
    value = a.astype("f8") @ (w.value.swapaxes(-1, -2) if turn_w else w.value)
    return apply("BatchMatMul", value.astype(a.dtype), x, w, turn_x, turn_w)


@step(least_rank=1, kinds="if", may_be_empty=False)
def write_through_a_view(make, x):
    """What was read before the write must not see it."""
    axis, other, value = make.axis(x), make.axis(x), x.value.copy()
    start, stride = make.pick(range(value.shape[axis])), make.pick([1, 2])
    view = value[(slice(None),) * axis + (slice(start, None, stride),)]
    view = view.swapaxes(axis, other)
    y = make.fresh(view.shape[make.pick(range(view.ndim + 1)) :], value.dtype)
    name, function = make.pick(
        {"InplaceAddExt": np.add, "InplaceMul": np.multiply, "InplaceCopy": lambda _, b: b}.items()
    )
    view[...] = function(view, y.value)
    code = f"""%own{{n}} = Clone({{0}}) %old{{n}} = Neg(%own{{n}})
  %part{{n}} = SliceExtView(%own{{n}}, {axis}, {start}, {value.shape[axis]}, {stride}, token)
  %turned{{n}} = TransposeExtView(%part{{n}}, {axis}, {other}, token)
  %done{{n}} = {name}(%turned{{n}}, {{1}}, token) %new{{n}} = Depend(%own{{n}}, %done{{n}})
  %v{{n}} = Maximum(%new{{n}}, %old{{n}})"""
    return Node(np.maximum(value, -x.value), code, (x, y))
