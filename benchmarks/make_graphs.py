"""Writes benchmarks/graphs: the exports of the inference workloads, as text and without their weights.

A machine with a GPU seldom has MindSpore, and the whole exports are too large to carry there.
"""

import argparse
import itertools
import lzma
import re
import subprocess

from common import absolute_path
from seeded_graphs import GRAPHS
from workloads.table import WORKLOADS


def without_elements(text: str) -> str:
    """Each large constant becomes a weight too, so that it can be given one."""
    head, body = text.split("\nfunc ", 1)
    head = re.sub(r"(?m)^(weight \S+ = \w+\[.+?\])\(.*\)$", r"\1(...)", head)
    numbers, declarations = itertools.count(), []

    def as_weight(constant: re.Match[str]) -> str:
        name = f"$constant{next(numbers)}"
        declarations.append(f"weight {name} = {constant[0]}\n")
        return name

    body = re.sub(r"\w+\[[\d, ]+\]\(\.\.\.\)", as_weight, body)
    return f"{head}{''.join(declarations)}\nfunc {body}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("fgc", "models", "llama"):
        parser.add_argument(name, type=absolute_path)
    options = parser.parse_args()
    folders = {name: options.models / name for name, workload in WORKLOADS.items() if workload.group == "dense"}
    for name, folder in (folders | {"llama": options.llama}).items():
        text = subprocess.check_output([options.fgc, "show", folder / "model.mindir", "--stage", "graph"], text=True)
        (GRAPHS / f"{name}.fg.xz").write_bytes(lzma.compress(without_elements(text).encode()))


if __name__ == "__main__":
    main()
