"""A program is a node, which knows its value. Any set of nodes can be written as one model."""

import dataclasses

import numpy as np

DTYPES = {np.dtype(bool): "bool"} | {
    np.dtype(f"{kind}{size}"): f"{kind}{8 * size}"
    for kind, sizes in {"i": [1, 2, 4, 8], "u": [1], "f": [2, 4, 8]}.items()
    for size in sizes
}


@dataclasses.dataclass(eq=False)
class Node:
    """In its texts, {0} is its first operand and {n} is its own number. Its code leaves the value in %v{n}."""

    value: np.ndarray
    code: str = ""
    operands: tuple = ()
    functions: str = ""
    is_weight: bool = False
    open_axes: tuple = ()


def spell(item):
    if isinstance(item, list | tuple):
        return f"({', '.join(map(spell, item))})"
    return DTYPES[item] if isinstance(item, np.dtype) else str(item).lower()


def apply(primitive, value, *arguments):
    operands = [x for x in arguments if isinstance(x, Node)]
    positions = iter(range(len(operands)))
    words = [f"{{{next(positions)}}}" if isinstance(x, Node) else spell(x) for x in arguments]
    return Node(np.asarray(value), f"%v{{n}} = {primitive}({', '.join(words)})", tuple(operands))


def ancestry(roots, cut=()):
    """The nodes in topological order. The operands of a node in `cut` are not followed."""
    found = {}

    def visit(node):
        if node not in found:
            for operand in () if node in cut else node.operands:
                visit(operand)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


def model(roots, cut=()):
    """The text and the inputs. A node that is cut becomes an input."""
    names, inputs, parameters, weights, lines, functions = {}, [], [], [], [], []
    for number, node in enumerate(ancestry(roots, cut)):
        names[node], dtype = f"%v{number}", DTYPES[node.value.dtype]
        if node.is_weight:
            names[node] = f"$w{number}"
            weights.append(f"weight $w{number} = {dtype}{list(node.value.shape)}{spell(node.value.ravel().tolist())}\n")
        elif node in cut or not node.code:
            extents = ["?" if axis in node.open_axes else str(n) for axis, n in enumerate(node.value.shape)]
            parameters.append(f"%v{number}: {dtype}[{', '.join(extents)}]")
            inputs.append(node.value)
        else:
            for texts, template in [(lines, f"  {node.code}\n"), (functions, node.functions)]:
                texts.append(template.format(*(names[operand] for operand in node.operands), n=number))
    results = f"  %all = MakeTuple({', '.join(names[root] for root in roots)})\n  return %all\n"
    entry = f"func @main({', '.join(parameters)}) {{\n{''.join(lines)}{results}}}\n"
    return "".join([*weights, entry, *functions]), inputs
