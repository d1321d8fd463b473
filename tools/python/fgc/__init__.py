"""Runs, trains and checks MindSpore's graphs at native speed. `load` needs only NumPy; the rest need MindSpore."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from .checking import check
from .command import Diagnostic, Error
from .explanations import Explanation, explain
from .exporting import export
from .program import Port, Program, load
from .ranks import get_group_size, get_rank

if TYPE_CHECKING:
    from .capturing import eager
    from .jitting import Jitted, jit
    from .model import Model

__all__ = ["Diagnostic", "Error", "Explanation", "Port", "Program", "check", "explain", "export", "load"]
__all__ += ["get_group_size", "get_rank"]
if importlib.util.find_spec("mindspore"):
    __all__ += ["Jitted", "Model", "eager", "jit"]

# These build on MindSpore's classes. It takes seconds to import, so that waits until one of them is used.
_MODULES = {"Jitted": ".jitting", "jit": ".jitting", "Model": ".model", "eager": ".capturing"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fgc' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
