"""Runs, trains and checks MindSpore's graphs at native speed. `load` needs only NumPy; the rest need MindSpore."""

from .checking import check
from .command import Diagnostic, Error
from .exporting import export
from .jitting import Jitted, jit
from .model import Model
from .program import Port, Program, load

__all__ = ["Diagnostic", "Error", "Jitted", "Model", "Port", "Program", "check", "export", "jit", "load"]
