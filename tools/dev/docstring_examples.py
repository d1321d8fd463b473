"""Finds the example code in MindSpore's docstrings."""

# Many examples leave these imports out.
PRELUDE = """import numpy as np
import mindspore
import mindspore as ms
from mindspore import Parameter, Tensor, mint, nn, ops
from mindspore import dtype as mstype
"""


def code_of(docstring: str) -> str:
    """The lines after prompts. A `...` that follows printed output is output too."""
    code, prompted = [], False
    for line in map(str.strip, docstring.splitlines()):
        prompted = line.startswith(">>>") or (prompted and line.startswith("..."))
        if prompted:
            code.append(line[4:])
    return "\n".join(code)
