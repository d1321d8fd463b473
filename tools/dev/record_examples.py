"""Records the examples in the installed MindSpore's API reference as cases, for conform.py.

The example of each public name is run. Its first calls of that name, or of a cell that it defines, that have tensor
arguments are exported, and become OUT/NAME-K@RELEASE with MindSpore's answer. A call that exports but has no answer on
a CPU goes to OUT/unanswered, with export.json in place of case.json. OUT/journal.jsonl says what became of each name,
and lets a run resume. Examples that communicate, download or write files are not run.

Each call of `mint` is also in OUT/pytorch, with PyTorch's answer. With --variants, each name's first call is exported
three more ways: with unknown extents, as its gradient, and as both.
"""

import argparse
import ast
import contextlib
import fnmatch
import importlib
import inspect
import itertools
import json
import multiprocessing
import os
import re
import shutil
import signal
import sys
import tempfile
import types
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import mindspore as ms
import numpy as np
from docstring_examples import PRELUDE, code_of
from mindspore.train import mind_ir_pb2
from numpy.typing import NDArray
from pytorch_twins import Twins

Arrays: TypeAlias = list[NDArray[Any]]
Outcomes: TypeAlias = list[str]  # What became of each call in an example, or of the example as a whole.

MODULES = ["ops", "nn", "numpy", "mint", "mint.nn", "mint.nn.functional", "mint.linalg", "mint.special"]
RELEASE = ".".join(ms.__version__.split(".")[:2])
# Examples that may reach other machines, start other programs or write files are never run.
UNSAFE = re.compile(
    r"communication|distributed|parallel|\binit\(|msrun|://|download|dataset|socket|subprocess"
    r"|\bos\.|\bopen\(|Custom|Summary|[Dd]ump"
)
# Primitives whose results no other implementation can match.
RANDOM = re.compile(
    r"Dropout|Rand|Uniform|Normal$|Normal[A-Z]|Bernoulli|Multinomial|Poisson|^Gamma$|Sampler$"
    r"|Fractional|Empty|Exponential|Cauchy|Geometric|Laplace"
)
MOST_CALLS = 3  # Recorded from one example.
MOST_SECONDS = 30  # For one example.
MOST_BYTES = 4 << 20  # Of a case's inputs and weights.
EXAMPLES_IN_A_PROCESS = 150  # MindSpore leaks memory with each export.
CALL_CELL = """from mindspore import nn
class Call(nn.Cell):
    def construct(self{inputs}):
        return self.callee({arguments})
"""
GRADIENT_CELL = """from mindspore import grad, nn, ops
class Gradient(nn.Cell):
    def loss(self{inputs}):
        return ops.sin(self.call({arguments}){first}).sum()
    def construct(self{inputs}):
        return grad(self.loss, {positions})({arguments})
"""
serial = itertools.count()


class Exported(NamedTuple):
    cell: ms.nn.Cell
    model: bytes
    inputs: Arrays


def brief(error: BaseException) -> str:
    said = next((line for line in str(error).splitlines() if line.strip() and not line.startswith("-")), "")
    return f"{type(error).__name__}: {said.strip()[:160]}"


def flatten(value: Any) -> Arrays:
    """The tensors and numbers of a result, depth first, in the dtypes that fgc gives Python's numbers."""
    if isinstance(value, (tuple, list, dict)):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in flatten(item)]
    if isinstance(value, ms.Tensor):
        return [np.array(value.asnumpy())]
    if isinstance(value, (bool, int, float, np.ndarray, np.generic)):
        return [np.array(value, np.float32 if type(value) is float else None)]
    if value is not None:
        raise TypeError(f"a result of type {type(value).__name__}")
    return []


def new_module(source: str) -> types.ModuleType:
    """An empty module whose file holds the source, since MindSpore compiles from files."""
    module = types.ModuleType(f"recorded{next(serial)}")
    module.__file__ = os.path.abspath(module.__name__ + ".py")
    Path(module.__file__).write_text(source)
    sys.modules[module.__name__] = module
    return module


def load_module(source: str) -> types.ModuleType:
    module = new_module(source)
    exec(compile(source, inspect.getfile(module), "exec"), vars(module))
    return module


def as_cell(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[ms.nn.Cell, list[ms.Tensor]]:
    """A cell that makes this call. Tensors become its inputs, parameters its weights and the rest constants."""
    inputs: list[ms.Tensor] = []
    held: dict[str, Any] = {"callee": callee}

    def spell(value: Any) -> str:
        if type(value) in (tuple, list):
            items = "".join(spell(item) + ", " for item in value)
            return f"({items})" if type(value) is tuple else f"[{items}]"
        if isinstance(value, ms.Tensor) and not isinstance(value, ms.Parameter):
            inputs.append(value)
            return f"x{len(inputs) - 1}"
        held[f"held{len(held)}"] = value
        return f"self.held{len(held) - 1}"

    call = ", ".join([*map(spell, args), *(f"{key}={spell(value)}" for key, value in kwargs.items())])
    names = "".join(f", x{k}" for k in range(len(inputs)))
    cell = load_module(CALL_CELL.format(inputs=names, arguments=call)).Call(auto_prefix=False)
    for key, value in held.items():
        setattr(cell, key, value)
    return cell, inputs


def gradient_cell(exported: Exported, gives_tuple: bool) -> ms.nn.Cell:
    """Gives the gradients of the sum of the first result's sines, by each input that holds floats."""
    names = [f"x{k}" for k in range(len(exported.inputs))]
    source = GRADIENT_CELL.format(
        inputs="".join(f", {name}" for name in names),
        arguments=", ".join(names),
        first="[0]" if gives_tuple else "",
        positions=tuple(k for k, x in enumerate(exported.inputs) if x.dtype.kind == "f"),
    )
    cell = load_module(source).Gradient(auto_prefix=False)
    cell.call = exported.cell
    return cell


def export(cell: ms.nn.Cell, inputs: list[ms.Tensor]) -> bytes:
    before = {key: ms.get_context(key) for key in ("mode", "jit_syntax_level")}
    try:
        ms.set_context(mode=ms.GRAPH_MODE)
        ms.export(cell, *inputs, file_name="model", file_format="MINDIR")
        return Path("model.mindir").read_bytes()
    finally:
        ms.set_context(**before)


def weights_of(cell: ms.nn.Cell) -> dict[str, NDArray[Any]]:
    return {weight.name: flatten(weight)[0] for weight in cell.get_parameters()}


class Recorder:
    """Writes the first calls that it is given as cases, and keeps the outcome of each."""

    def __init__(self, out: Path, name: str, has_variants: bool) -> None:
        self.out, self.name, self.has_variants = out, name, has_variants
        self.twins = Twins()
        self.busy = False  # A call inside a recorded call is not recorded itself.
        self.outcomes: Outcomes = []

    def call(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes the call for the example, which sees the same result or exception as it would without a recorder."""
        if self.busy or len(self.outcomes) >= MOST_CALLS:
            return callee(*args, **kwargs)
        self.busy = True
        try:
            exported = self.export_call(callee, args, kwargs)
            if exported is None:
                return callee(*args, **kwargs)
            if self.name.startswith("mint.") and self.twins.has(callee):
                call = (callee, args, kwargs)
                with contextlib.suppress(Exception):
                    result = self.twins.call(*call)
                    self.write(self.out / "pytorch", exported, flatten(result), {})
                    self.record_variants("pytorch-", exported, result, lambda _: self.twins.gradients(*call))
            result = self.record(exported, lambda: callee(*args, **kwargs))
            if not self.name.startswith("mint.") and not weights_of(exported.cell):
                self.record_variants("", exported, result, lambda cell: cell(*map(ms.Tensor, exported.inputs)))
            self.outcomes.append("recorded")
            return result
        finally:
            self.busy = False

    def record_variants(self, prefix: str, call: Exported, result: Any, gradients: Callable[[Any], Any]) -> None:
        """A variant that MindSpore cannot export, or that has no answer, is left out."""
        if self.outcomes or not self.has_variants:
            return
        fixed = [ms.Tensor(x) for x in call.inputs]
        unknown = [ms.Tensor(shape=[None] * x.ndim, dtype=x.dtype) if x.ndim > 0 else x for x in fixed]

        def record(folder: str, cell: ms.nn.Cell, inputs: list[ms.Tensor], answer: Any) -> None:
            with contextlib.suppress(Exception):
                variant = Exported(cell, export(cell, inputs), call.inputs)
                self.write(self.out / (prefix + folder), variant, flatten(answer), {})

        record("dynamic", call.cell, unknown, result)
        if not any(x.dtype.kind == "f" for x in call.inputs) or flatten(result)[0].dtype.kind != "f":
            return
        with contextlib.suppress(Exception):
            cell = gradient_cell(call, isinstance(result, (tuple, list)))
            answer = flatten(gradients(cell))
            record("gradient", cell, fixed, answer)
            record("dynamic-gradient", cell, unknown, answer)

    def export_call(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exported | None:
        """There is nothing if the call has no tensors, or if MindSpore cannot export it."""
        try:
            cell, inputs = as_cell(callee, args, kwargs)
            tensors = [*inputs, *cell.get_parameters()]
            if not tensors:
                return None
            if sum(x.nbytes for x in tensors) > MOST_BYTES:
                raise MemoryError("too large to keep")
            arrays = flatten(inputs)  # They are copied now, because the call may write to its inputs.
            copies = [ms.Tensor(x.copy(), given.dtype) for x, given in zip(arrays, inputs, strict=True)]
            return Exported(cell, export(cell, copies), arrays)
        except MemoryError:
            self.outcomes.append("skipped: too large")
            raise
        except Exception as error:
            self.outcomes.append("no export: " + brief(error))
            return None

    def record(self, exported: Exported, run: Callable[[], Any]) -> Any:
        before = weights_of(exported.cell)
        try:
            result = run()
            answer = flatten(result)
        except Exception as error:
            self.write(self.out / "unanswered", exported, None, {})
            self.outcomes.append("no answer: " + brief(error))
            raise
        changed = {name: x for name, x in weights_of(exported.cell).items() if x.tobytes() != before[name].tobytes()}
        self.write(self.out, exported, answer, changed)
        return result

    def write(self, root: Path, exported: Exported, answer: Arrays | None, weights: dict[str, NDArray[Any]]) -> None:
        folder = root / f"{self.name}-{len(self.outcomes)}@{RELEASE}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "model.mindir").write_bytes(exported.model)
        np.savez(folder / "in0.npz", **{str(k): x for k, x in enumerate(exported.inputs)})
        if answer is not None:
            np.savez(folder / "out0.npz", **{str(k): x for k, x in enumerate(answer)})
        if weights:
            np.savez(folder / "weights.npz", **weights)
        primitives = sorted({p.op_type for p in mind_ir_pb2.ModelProto.FromString(exported.model).primitives})
        has_halves = any(x.dtype.kind in "fV" and x.itemsize == 2 for x in [*exported.inputs, *(answer or [])])
        case = {
            "about": self.name,
            "mindspore": ms.__version__,
            "calls": 1,
            "tolerance": 1e-2 if has_halves else 1e-4,
            "oracle": "graph" if ms.get_context("mode") == ms.GRAPH_MODE else "eager",
            "primitives": primitives,
            "random": any(map(RANDOM.search, primitives)),
        }
        (folder / ("export.json" if answer is None else "case.json")).write_text(json.dumps(case, indent=1) + "\n")


class Hooked(ast.NodeTransformer):
    """Turns `f(x)` into `_hook(f)(x)`."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = ast.Call(ast.Name("_hook", ast.Load()), [node.func], [])
        return node


def on_cpu(callee: Any) -> Any:
    """The callee, unless it would choose a device or change more of the context than the mode."""
    if callee is ms.set_context:
        return lambda **options: ms.set_context(mode=options.get("mode", ms.get_context("mode")))
    return (lambda *_, **__: None) if callee is ms.set_device else callee


def subjects() -> Iterator[tuple[str, Any]]:
    """The public names that have an example, each object once."""
    seen: set[int] = set()
    for path in MODULES:
        module = importlib.import_module("mindspore." + path)
        for name in sorted(n for n in dir(module) if not n.startswith("_")):
            subject = getattr(module, name)
            if callable(subject) and id(subject) not in seen and code_of(subject.__doc__ or ""):
                seen.add(id(subject))
                yield f"{path}.{name}", subject


def run_example(out: Path, name: str, subject: Any, has_variants: bool) -> Outcomes:
    """Runs the example with a hook on each call at its top level, which passes calls of the subject to a recorder."""
    source, recorder = code_of(subject.__doc__ or ""), Recorder(out, name, has_variants)
    module = new_module(source)

    def hook(callee: Any) -> Any:
        own = isinstance(callee, ms.nn.Cell) and type(callee).__module__ == module.__name__
        if own or (isinstance(callee, subject) if inspect.isclass(subject) else callee is subject):
            return lambda *args, **kwargs: recorder.call(callee, args, kwargs)
        if name.startswith("mint.") and recorder.twins.has(callee):
            return lambda *args, **kwargs: recorder.twins.call_either(callee, args, kwargs)
        return on_cpu(callee)

    try:
        tree = ast.parse(source)
        if UNSAFE.search(ast.unparse(tree)):
            return ["skipped: it communicates, downloads or writes files"]
        tree.body = [s if isinstance(s, (ast.ClassDef, ast.FunctionDef)) else Hooked().visit(s) for s in tree.body]
        for owner in (ms.ops, ms.nn):  # Examples of `mint` often use an inner name that is not exported.
            vars(owner).setdefault(getattr(subject, "__name__", name), subject)
        ms.set_context(mode=ms.PYNATIVE_MODE)
        ms.set_seed(1)
        np.random.seed(zlib.crc32(name.encode()))
        exec(PRELUDE, vars(module))
        vars(module).update(P=ms.ops, _hook=hook)
        exec(compile(ast.fix_missing_locations(tree), inspect.getfile(module), "exec"), vars(module))
    except Exception as error:
        return recorder.outcomes or ["example fails: " + brief(error)]
    return recorder.outcomes or ["no call with tensors"]


class Journal:
    """A line of JSON for each example that has been run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def add(self, name: str, outcomes: Outcomes) -> None:
        with self.path.open("a") as file:
            print(json.dumps({"name": name, "outcomes": outcomes}), file=file)

    def read(self) -> dict[str, Outcomes]:
        return {entry["name"]: entry["outcomes"] for entry in map(json.loads, self.path.read_text().splitlines())}

    def missing(self, names: Iterable[str]) -> list[str]:
        done = self.read()
        return [name for name in names if name not in done]


def run_batch(options: argparse.Namespace, batch: dict[str, Any], journal: Journal, scratch: str) -> None:
    """The body of a forked process. The alarm ends it if an example hangs."""
    os.chdir(scratch)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    for name, subject in batch.items():
        signal.alarm(MOST_SECONDS)
        journal.add(name, run_example(options.out, name, subject, options.variants))


def run_all(options: argparse.Namespace, chosen: dict[str, Any], journal: Journal) -> None:
    """Runs the examples in forked batches, so that a crash or a hang in MindSpore costs only one of them."""
    while names := journal.missing(chosen)[:EXAMPLES_IN_A_PROCESS]:
        with tempfile.TemporaryDirectory(dir=options.out) as scratch:
            batch = {name: chosen[name] for name in names}
            child = multiprocessing.get_context("fork").Process(
                target=run_batch, args=(options, batch, journal, scratch)
            )
            child.start()
            child.join()
        if unfinished := journal.missing(names):
            journal.add(unfinished[0], [f"MindSpore died: status {child.exitcode}"])
        print(f"{len(chosen) - len(journal.missing(chosen))} of {len(chosen)} examples", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=lambda path: Path(path).absolute())
    parser.add_argument("pattern", nargs="?", default="*", help="of the names to record, such as 'nn.Conv*'")
    parser.add_argument("--variants", action="store_true", help="also record gradients and unknown extents")
    options = parser.parse_args()
    chosen = {name: subject for name, subject in subjects() if fnmatch.fnmatchcase(name, options.pattern)}
    if not chosen:
        parser.error(f"no name with an example matches {options.pattern}")
    options.out.mkdir(parents=True, exist_ok=True)
    journal = Journal(options.out / "journal.jsonl")
    run_all(options, chosen, journal)
    outcomes = [outcome for name, each in journal.read().items() if name in chosen for outcome in each]
    for kind, count in Counter(outcome.partition(":")[0] for outcome in outcomes).most_common():
        print(f"{kind}: {count}")


if __name__ == "__main__":
    main()
