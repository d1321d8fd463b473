"""The model of MindSpore that `fgc check` follows, against the real one.

Every name in the model is called with a grid of arguments. Wherever MindSpore gives a result, fgc must find no error,
and must give the same type or none.
"""

import contextlib
import importlib
import inspect
import itertools
import json
import multiprocessing
import os
import re
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops

sys.path.append(str(Path(__file__).parents[2] / "analysis/replay"))

HEAD = """import numpy as np
import mindspore as ms
import mindspore.mint.nn.functional as F
from mindspore import Tensor, mint, nn, ops
x = Tensor(np.ones((2, 3, 4), np.float32))
image = Tensor(np.ones((2, 4, 6, 8), np.float32))
square = Tensor(np.ones((4, 4), np.float32))
row = Tensor(np.ones(4, np.float32))
scalar = Tensor(np.ones((), np.float32))
half = x.astype(ms.float16)
whole = x.astype(ms.int32)
mask = x.astype(ms.bool_)
ids = Tensor(np.zeros(4, np.int32))
long = Tensor(np.zeros((4, 4), np.int64))
array = np.ones((2, 3, 4), np.float32)
pixels = np.ones((2, 3, 4), np.uint8)
counts = np.ones(4, np.int64)
"""
TENSORS = ["x", "image", "square", "row", "scalar", "half", "whole", "mask"]
ARRAYS = ["array", "pixels", "counts"]
# What follows the first argument.
RESTS = [
    *["", "0", "1", "-1", "2.5", "None", "()", "(0, 1)", "(4, -1)", "(1, 1, 2, 2)", "ms.float16", "ms.int32"],
    *["x", "square", "row", "scalar", "half", "whole", "mask", "ids", "long"],
    *["1, True", "0, 1", "1, 0", "1, 0, 2", "1, None, True", "None, True", "ids, 0", "0, ids", "0, long", "mask, 2.5"],
    *["x, x", "x, half", "1, 2.5", "x, 1"],
]
KEYWORDS = {
    **dict.fromkeys(["axis", "dim", "start_dim", "end_dim"], ("0", "-1")),
    **dict.fromkeys(["keepdim", "keepdims", "keep_dims"], ("True",)),
    "dtype": ("ms.float16",),
}
OTHER_FIRSTS = ["3", "(2, 3)", "2, 3", "1, 7, 2", "0.5, 3", "(x, x)", "[x, x], 1", "(x, half)", "(row, ids), 0", "None"]
NUMPY_RESTS = ["", "0", "-1", "2", "2.5", "(0, 1)", "(4, -1)", "0, 1", "2, 0", "np.float32", *ARRAYS]
NUMPY_FIRSTS = ["3", "(2, 3)", "2, 3", "1, 7, 2", "0.5, 3", "(2, 3), True", "[[1, 2], [3.5, 4]]", "[True, 2]"]
NUMPY_FIRSTS += ["(array, array)", "[array, pixels], 1", "0, 1, (2, 3)", "(x, x)", "x"]
SETTINGS = ["", "4", "2", "(4,)", "(2, 3)", "2, 2", "4, 4", "4, 2, 3", "4, 6, 3, 2", "3, 2, 'same'", "'none'"]
SETTINGS += [
    "3, 2, 'pad', 1",
    "3, 2, 'pad', 1, True",
    "3, 1, 'pad', 1, 2",
    "4, 4, 3, 2, 'pad', 1",
    "4, 4, 3, 2, 'valid'",
]
INPUTS = ["x", "image", "square", "row", "half", "whole", "x[0], x[0]", "square, ids", "square, row", "x, x, x"]
SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "==", "<"]
OPERANDS = ["x", "row", "scalar", "half", "whole", "mask", "long", *ARRAYS, "2", "2.5", "True", "(1, 2, 3, 4)"]
SUBSCRIPTS = ["0", "-1", ":", "1:", "::2", "::-1", "5:", "None", "...", "[0, 1]", "ids", "True", "ids > -1"]
DTYPES = {"bool": "bool", "bfloat16": "bf16"}
PROBES_IN_A_SCRIPT = 150


def model(name):
    return importlib.import_module(f"library.{name}")


def members(modelled, real):
    """Each name that both have, with the model's value and the real one."""
    for name in dir(real):
        is_seen = name in getattr(modelled, "__all__", [name]) or name not in vars(modelled)
        value = getattr(modelled, name, None) if is_seen and not name.startswith("_") else None
        if callable(value) and value is not model("prelude").inert:
            yield name, value, getattr(real, name)


def calls(name, firsts, rests, parameters):
    """`firsts` is None for a method."""
    named = [f"{key}={value}" for key in KEYWORDS if key in parameters for value in KEYWORDS[key]]
    named += [f"{first}, {second}" for first, second in itertools.combinations(named, 2) if "keep" in second]
    for first, rest in itertools.product(firsts or [""], [*rests, *named]):
        yield f"{name}({', '.join(filter(None, [first, rest]))})"


def parameters_of(function):
    with contextlib.suppress(ValueError, TypeError):
        return inspect.signature(function).parameters
    return {}


def function_probes(prefix, modelled, real, rests=RESTS, firsts=TENSORS, others=OTHER_FIRSTS):
    for name, function, _ in members(modelled, real):
        if name.islower() or name == "Tensor":
            yield from calls(f"{prefix}.{name}", firsts, rests, parameters_of(function))
            yield from (f"{prefix}.{name}({arguments})" for arguments in others)


def method_probes(modelled, real, receivers, rests):
    for (name, method, _), receiver in itertools.product(members(modelled, real), receivers):
        yield from calls(f"{receiver}.{name}", None, rests, parameters_of(method))


def class_probes(prefix, modelled, real, settings, inputs):
    for name, _, _ in members(modelled, real):
        if not name.islower():
            yield from (f"{prefix}.{name}({setting})({given})" for setting in settings for given in inputs)


def primitive_probes():
    inputs = [", ".join(filter(None, pair)) for pair in itertools.product(["x", "square", "whole"], RESTS)]
    for name, attributes in model("primitives").POSITIONS.items():
        for setting in ["", "1", "True"] if attributes else [""]:
            yield from (f"ops.{name}({setting})({given})" for given in [*inputs, *OTHER_FIRSTS])


FAMILIES = {
    "ops": lambda: function_probes("ops", model("ops"), ops),
    "mint": lambda: function_probes("mint", model("mint"), mint),
    "functional": lambda: function_probes("F", model("mint"), mint.nn.functional),
    "methods": lambda: method_probes(model("tensors").Tensor, ms.Tensor, TENSORS, RESTS),
    "primitives": primitive_probes,
    "layers": lambda: class_probes("nn", model("nn"), nn, SETTINGS, INPUTS),
    "mint layers": lambda: class_probes("mint.nn", model("mint_nn"), mint.nn, SETTINGS, INPUTS),
    "operators": lambda: map(" ".join, itertools.product(OPERANDS, SYMBOLS, OPERANDS)),
    "subscripts": lambda: (
        f"{name}[{', '.join(parts)}]"
        for name, count in [("x", 1), ("x", 2), ("image", 3)]
        for parts in itertools.product(SUBSCRIPTS, repeat=count)
    ),
    "numpy": lambda: function_probes("np", model("numerical"), np, NUMPY_RESTS, ARRAYS, NUMPY_FIRSTS),
    "numpy.random": lambda: function_probes("np.random", model("randoms"), np.random, [], [], NUMPY_FIRSTS),
    "numpy methods": lambda: method_probes(model("tensors").ndarray, np.ndarray, ARRAYS, NUMPY_RESTS),
}


def described(expression, value):
    """The expression and each of its items, with what fgc would call its value."""
    if isinstance(value, (tuple, list)):
        yield expression, f"{'list' if isinstance(value, list) else 'tuple'} of {len(value)} item"
        for position in range(min(len(value), 3)):
            yield from described(f"({expression})[{position}]", value[position])
    elif isinstance(value, (ms.Tensor, np.ndarray, np.generic)):
        dtype = str(value.dtype).lower()
        dtype = DTYPES.get(dtype, dtype[0] + re.sub(r"\D", "", dtype))
        yield expression, f"{dtype}[{', '.join(map(str, value.shape))}]"
    else:
        yield expression, "None" if value is None else type(value).__name__


def real_types(expression, names):
    """Nothing if MindSpore refuses it, which it may do only when the result is read."""
    try:
        value = eval(expression, names)
        for part in value if isinstance(value, (tuple, list)) else [value]:
            if isinstance(part, ms.Tensor):
                part.asnumpy()
        return list(described(expression, value))
    except Exception:
        return []


def answer(expressions, pipe):
    names = {}
    exec(HEAD, names)
    for expression in expressions:
        pipe.send(real_types(expression, names))


def answers(expressions):
    """Some senseless calls crash MindSpore, so they are made in a process that can be replaced."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["mindspore", "pytest"])
    found = []
    while len(found) < len(expressions):
        ours, theirs = processes.Pipe(duplex=False)
        worker = processes.Process(target=answer, args=(expressions[len(found) :], theirs))
        worker.start()
        theirs.close()
        with contextlib.suppress(EOFError):
            while ours.poll(timeout=30):
                found.append(ours.recv())
        worker.kill()
        found.append([])
    return dict(itertools.chain.from_iterable(found))


def claims(expressions):
    """What fgc says of each expression that it says anything of: its type, or an error."""
    if not expressions:
        return {}
    scripts = {}
    for first in range(0, len(expressions), PROBES_IN_A_SCRIPT):
        # Calling a value makes fgc describe it. The last probe shows that it was still sure of what it found.
        probes = scripts[f"probes_{first}.py"] = [*expressions[first : first + PROBES_IN_A_SCRIPT], "x + 0"]
        Path(f"probes_{first}.py").write_text(HEAD + "".join(f"y = {probe}; y()\n" for probe in probes))
    done = subprocess.run([os.environ["FGC"], "check", "--format", "json", *scripts], capture_output=True, text=True)
    said, finished = {}, set()
    for found in json.loads(done.stdout)["diagnostics"]:
        if found["severity"] == "error":
            probe = scripts[found["file"]][found["line"] - HEAD.count("\n") - 1]
            said[probe] = re.sub(r"^`y` is (.*), not a function.*", r"\1", found["message"])
            finished |= {found["file"]} if probe == "x + 0" else set()
    assert finished == set(scripts)
    del said["x + 0"]
    return said


def agrees(claim, truth):
    """An extent that depends on the data is a `?`, and NumPy's float64 is one of Python's floats."""
    if claim == "a float" and truth == "f64[]":
        return True
    return re.search(re.escape(claim).replace(r"\?", r"\d+"), truth) if "?" in claim else truth in claim


@pytest.mark.parametrize("family", FAMILIES)
def test_what_fgc_says_of_a_sound_call_is_true(family):
    said = claims(list(dict.fromkeys(FAMILIES[family]())))
    real = answers(list(said))
    said |= claims([item for item in real if item not in said])
    judged = [probe for probe in real if probe in said]
    wrong = [f"{probe} is {real[probe]}, not {said[probe]}" for probe in judged if not agrees(said[probe], real[probe])]
    assert len(judged) > 10
    assert not wrong, "\n".join(wrong)


SPACES = {
    "framework": ms,
    "dataset": ms.dataset,
    "ops": ops,
    "nn": nn,
    "mint": mint,
    "mint_nn": mint.nn,
    "numerical": np,
}

PYTORCH_NAMES = {
    *["dim", "keepdim", "keepdims", "bias", "groups", "eps"],
    *["in_features", "out_features", "num_embeddings", "embedding_dim"],
}


def positional(function):
    is_class = inspect.isclass(function)
    parameters = list(parameters_of(function.__init__ if is_class else function).values())[is_class:]
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def all_members():
    pairs = [(model(name), real) for name, real in SPACES.items()]
    pairs += [(model("mint"), mint.nn.functional), (model("tensors").Tensor, ms.Tensor), (model("cells").Cell, nn.Cell)]
    return itertools.chain.from_iterable(itertools.starmap(members, pairs))


def test_a_strict_parameter_has_no_other_name():
    compared = 0
    for name, modelled, real in all_members():
        source = (
            inspect.getsource(modelled.__init__ if inspect.isclass(modelled) else modelled)
            if positional(modelled)
            else ""
        )
        for strict in re.findall(r"(\w+): Strict", source):
            theirs = parameters_of(real.__init__ if inspect.isclass(real) else real)
            assert strict in theirs, name
            assert not PYTORCH_NAMES & set(theirs), name
            assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in theirs.values()), name
            compared += 1
    assert compared > 20


def test_parameters_have_their_real_positions_and_defaults():
    wrong, compared = [], 0
    for name, modelled, real in all_members():
        theirs = {parameter.name: (position, parameter) for position, parameter in enumerate(positional(real))}
        for position, ours in enumerate(positional(modelled)):
            if ours.name not in theirs:
                continue
            compared += 1
            real_position, real_parameter = theirs[ours.name]
            defaults = [ours.default, real_parameter.default]
            are_plain = all(isinstance(default, (bool, int, str)) for default in defaults)
            if position != real_position or (are_plain and defaults[0] != defaults[1]):
                wrong.append(f"{name}: `{ours}` at {position}, but really `{real_parameter}` at {real_position}")
    assert compared > 500
    assert not wrong, "\n".join(wrong)


def test_the_model_names_every_attribute_of_a_cell():
    modelled = model("cells").Cell
    real = {name for name in dir(nn.Cell()) if not name.startswith("_")}
    assert real - {*dir(modelled), *modelled._unmodelled_names.split()} == set()
