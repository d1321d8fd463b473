"""The arguments of `fgc.load` and `fgc.jit` that lower a model's precision."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from .command import Path, headline


class Precision(NamedTuple):
    lowest: str | None = None
    calibration: Path | None = None
    keep_wide: str | Sequence[str] = ()

    def flags(self) -> list[str]:
        names = [self.keep_wide] if isinstance(self.keep_wide, str) else self.keep_wide
        flags = [f"--precision={self.lowest}"] if self.lowest else []
        flags += [f"--calibration={os.fspath(self.calibration)}"] if self.calibration else []
        return flags + [f"--keep-wide={name}" for name in names]


def log_accuracy(report: dict[str, Any]) -> None:
    """Shows what calibration measured. As a warning, it is seen without any setting up of logging."""
    for diagnostic in report["diagnostics"]:
        if diagnostic["code"] == "N0005":
            logging.getLogger("fgc").warning(headline(diagnostic))
