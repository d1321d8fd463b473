"""Runs programs many to a model, and shrinks each that fails to a small file."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .generator import program
from .graph import ancestry, model
from .properties import Program

# The flags of each run.
WAYS_WITHOUT_A_GPU = {
    "interpreter": [["--engine", "interpreter"]],
    "host": [["--threads", "1"], ["--threads", "3"]],
    "cuda-sim": [["--engine", "cuda-sim"]],
    "package": [[]],
    "sharded": [["--devices", "2"], ["--devices", "4", "--parallel", "data", "--engine", "interpreter"]],
}
WAYS = WAYS_WITHOUT_A_GPU | {"cuda": [["--engine", "cuda"]]}
PROGRAMS_IN_A_MODEL = 25


class RefusedError(Exception):
    """Holds what fgc said."""


def runs(fgc, way, text, calls, environment):
    """Yields the flags of each run, with the results of each call."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model.fg").write_text(text)
        files = [f"in{k}.npz" for k in range(len(calls))]
        for name, inputs in zip(files, calls, strict=True):
            np.savez(f"{folder}/{name}", *inputs)
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        if way == "package":
            subprocess.run([fgc, "compile", "model.fg", "-o", "package", "--cpu", "native"], **options)
        for flags in WAYS[way]:
            subject = "package" if way == "package" else "model.fg"
            done = subprocess.run([fgc, "run", subject, *files, "-o", "out", *flags], **options)
            if done.returncode:
                raise RefusedError(done.stderr)
            yield " ".join(flags), [list(np.load(f"{folder}/out/out{k}.npz").values()) for k in range(len(calls))]


def mismatch(fgc, way, roots, cut=(), environment=None):
    """Says what is wrong, if anything is."""
    text, inputs = model(roots, cut)
    try:
        for flags, (results,) in runs(fgc, way, text, [inputs], environment):
            for got, root in zip(results, roots, strict=True):
                if got.dtype != root.value.dtype or not np.array_equal(got, root.value):
                    return f"with {flags} it gives\n{got!r}\nand NumPy gives\n{root.value!r}"
    except RefusedError as refusal:
        return str(refusal)
    return None


def keep(path, text, calls, complaint):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "".join(f"// {line}\n" for line in complaint.splitlines()))
    for k, inputs in enumerate(calls):
        np.savez(path.with_suffix(f".{k}.npz"), *inputs)
    return path


def fewest(items, fails):
    while half := len(items) > 1 and next(filter(fails, [items[::2], items[1::2]]), None):
        items = half
    return items


def shrink(roots, fails):
    """Keeps as few results as it can, takes the earliest that fails, and then turns what it can into inputs."""
    roots = fewest(roots, fails)
    if len(roots) == 1:
        roots = next(filter(fails, ([node] for node in ancestry(roots) if node.code)), roots)
    cut = set()
    for node in reversed(ancestry(roots)):
        if node.code and node not in roots and node in ancestry(roots, cut) and fails(roots, cut | {node}):
            cut.add(node)
    return roots, cut


def check(fgc, way, seeds, folder, environment=None):
    """Gives the file that holds a failure, if there is one. Its inputs lie beside it."""

    def fails(roots, cut=()):
        return mismatch(fgc, way, roots, cut, environment)

    roots = [program(seed) for seed in seeds]
    if not fails(roots):
        return None
    roots, cut = shrink(roots, fails)
    text, inputs = model(roots, cut)
    return keep(Path(folder) / f"{way}_{seeds[0]}.fg", text, [inputs], fails(roots, cut) or "")


def float_model(programs):
    """The text, and the inputs of its two calls."""
    text, first = model([root for member in programs for root in member.roots])
    changes = {id(member.source.value): member.changed for member in programs}
    return text, [first, [changes.get(id(given), given) for given in first]]


def float_fault(fgc, way, programs, environment=None):
    try:
        for flags, calls in runs(fgc, way, *float_model(programs), environment):
            results = [iter(call) for call in calls]
            for member in programs:
                if complaint := member.mismatch(*([next(call) for _ in member.roots] for call in results)):
                    return f"with {flags}: {complaint}"
    except RefusedError as refusal:
        return str(refusal)
    return None


def check_floats(fgc, way, seeds, folder, environment=None):
    """As `check`, for the programs whose checks are properties. They are short, so one is not shrunk further."""

    def fails(programs):
        return float_fault(fgc, way, programs, environment)

    programs = [Program(seed) for seed in seeds]
    if not fails(programs):
        return None
    programs = fewest(programs, fails)
    return keep(Path(folder) / f"floats_{way}_{seeds[0]}.fg", *float_model(programs), fails(programs) or "")


FAMILIES = {"exact": check, "floats": check_floats}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc")
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("count", type=int)
    parser.add_argument("--family", choices=FAMILIES, default="exact")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("-o", default="dist/failures", help="where shrunk programs go")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    batches = [seeds[k : k + PROGRAMS_IN_A_MODEL] for k in range(0, len(seeds), PROGRAMS_IN_A_MODEL)]
    failed, checker = 0, FAMILIES[options.family]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        environment = os.environ | {"FGC_CACHE_DIR": cache, "FGC_EXACT_THREADS": "1"}
        for path in filter(
            None, pool.map(lambda batch: checker(options.fgc, options.way, batch, options.o, environment), batches)
        ):
            failed += 1
            print(path, flush=True)
    print(f"{options.way}: {len(seeds)} programs in {len(batches)} models, of which {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
