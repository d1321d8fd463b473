"""Steps with branches, loops, closures and recursion. Their functions capture operand 1 from the entry."""

import numpy as np

from .graph import Node
from .tensors import step


def body(make, x, y, may_grow=True):
    """Code that makes %r of %x, and the same in NumPy."""
    axis = make.axis(x) if x.value.ndim else None
    options = [
        ("%r = Sub({1}, %x)", lambda v: y.value - v),
        ("%s = Add(%x, {1}) %r = FloorMod(%s, 7)", lambda v: (v + y.value) % 7),
        ("%s = Neg(%x) %r = Maximum(%s, {1})", lambda v: np.maximum(-v, y.value)),
    ]
    if axis is not None:
        options += [
            (f"%s = ReverseV2(%x, ({axis})) %r = Add(%s, {{1}})", lambda v: np.flip(v, axis) + y.value),
            (f"%s = CumSum(%x, {axis}) %r = FloorMod(%s, 5)", lambda v: v.cumsum(axis, v.dtype) % 5),
        ]
    if axis is not None and may_grow and y.value.ndim == 0:
        options += [
            (
                f"%s = Add(%x, {{1}}) %p = MakeTuple(%s, %x) %r = Concat(%p, {axis})",
                lambda v: np.concatenate([v + y.value, v], axis),
            )
        ] * 3
    return make.pick(options)


def captured(make, x):
    return make.fresh(x.value.shape[make.pick(range(x.value.ndim + 1)) :], x.value.dtype)


@step(kinds="if")
def branch(make, x):
    y = captured(make, x)
    (first, then), (second, otherwise) = body(make, x, y), body(make, x, y)
    code = """%wide{n} = Cast({0}, i64) %sum{n} = ReduceSum(%wide{n}) %if{n} = Greater(%sum{n}, 0)
  %arm{n} = Switch(%if{n}, @then{n}, @else{n}) %v{n} = %arm{n}({0})"""
    functions = f"func @then{{n}}(%x) {{{{ {first} return %r }}}}\nfunc @else{{n}}(%x) {{{{ {second} return %r }}}}\n"
    value = (then if x.value.astype("i8").sum() > 0 else otherwise)(x.value)
    return Node(np.asarray(value, x.value.dtype), code, (x, y), functions)


HEADER = """func @head{n}(%x, %k) {{
  %more = Greater(%k, 0) %arm = Switch(%more, @iteration{n}, @end{n}) %r = %arm(%x, %k) return %r }}
func @end{n}(%x, %k) {{ return %x }}
"""
# Each applies @body as many times as operand 2 says: as a loop, by recursion, or by a chain of closures.
REPEATERS = [
    ("%v{n} = @head{n}({0}, {2})", "%y = @body{n}(%x) %r = @head{n}(%y, %less)", ""),
    ("%v{n} = @head{n}({0}, {2})", "%y = @head{n}(%x, %less) %r = @body{n}(%y)", ""),
    (
        "%chain{n} = @head{n}(@same{n}, {2}) %v{n} = %chain{n}({0})",
        "%f = Partial(@link{n}, %x) %r = @head{n}(%f, %less)",
        "func @same{n}(%x) {{ return %x }}\nfunc @link{n}(%f, %x) {{ %y = %f(%x) %r = @body{n}(%y) return %r }}\n",
    ),
]


@step(kinds="if")
def repeat(make, x):
    y, iterations = captured(make, x), Node(np.asarray(make.pick([0, 1, 2, 3]), "i4"))
    (text, function), (code, iteration, more) = body(make, x, y), make.pick([REPEATERS[0], *REPEATERS])
    value = x.value
    for _ in range(iterations.value):
        value = np.asarray(function(value), x.value.dtype)
    functions = f"func @iteration{{n}}(%x, %k) {{{{ %less = Sub(%k, 1) {iteration} return %r }}}}\n"
    functions += f"func @body{{n}}(%x) {{{{ {text} return %r }}}}\n"
    return Node(np.asarray(value), code, (x, y, iterations), HEADER + functions + more)
