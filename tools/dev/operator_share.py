"""Prints the share of MindSpore's public primitives that an fgc has, and names the rest. It needs MindSpore.

Usage: operator_share.py FGC
"""

import inspect
import subprocess
import sys
import textwrap

import mindspore
from mindspore import ops


def public_primitives() -> set[str]:
    """The classes that `mindspore.ops.operations` exports, deprecated ones included."""
    exported = {name: getattr(ops.operations, name, None) for name in ops.operations.__all__}
    return {name for name, kind in exported.items() if inspect.isclass(kind) and issubclass(kind, ops.Primitive)}


def main(fgc: str) -> None:
    listing = subprocess.run([fgc, "explain", "--operators"], check=True, capture_output=True, text=True).stdout
    public = public_primitives()
    missing = public - {line.partition("(")[0] for line in listing.splitlines()}
    count = len(public) - len(missing)
    share = f"{count} of the {len(public)} public primitives of MindSpore {mindspore.__version__}"
    print(f"fgc has {share} ({count / len(public):.0%}).")
    print(textwrap.fill("It lacks: " + " ".join(sorted(missing)), 120))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
