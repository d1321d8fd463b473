"""Makes cases of a detector, a CTC recogniser with its training step, and a Fourier neural operator."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from make_zoo import seed_weights
from recording import make_cases, record, rng_for
from workloads.weights import Array, images

ABOUT = {
    "detector": "A Faster R-CNN on one 320x320 image, with 1,000 candidates and 128 proposals.",
    "recogniser": "A CRNN that reads 16 lines of 32x256 pixels, with greedy CTC decoding.",
    "recogniser_train": "A training step of that CRNN, with the CTC loss and momentum.",
    "fourier_operator": "A Fourier neural operator of four layers on four 64x64 fields.",
    "fourier_operator_85": "The same on 85x85 fields, whose side is not a power of two.",
}
CLASSES, LINES, STEPS, LONGEST_TEXT = 37, 16, 64, 20


def lines_of_text(rng: np.random.RandomState) -> list[Array]:
    """Images, their lengths in steps, their labels, and the lengths of those."""
    return [
        images(rng, LINES, 1, 32, 4 * STEPS),
        rng.randint(STEPS - 16, STEPS + 1, LINES).astype("i4"),
        rng.randint(0, CLASSES - 1, (LINES, LONGEST_TEXT)).astype("i4"),
        rng.randint(5, LONGEST_TEXT + 1, LINES).astype("i4"),
    ]


def make(name: str, folder: Path) -> None:
    from mindspore import nn
    from workloads import applications

    def seeded(cell: Any) -> Any:
        seed_weights(cell, name)
        return cell

    def training_step() -> Any:
        loss = seeded(applications.ReadingLoss(CLASSES))
        return nn.TrainOneStepCell(loss, nn.Momentum(loss.trainable_params(), 0.01, 0.9)).set_train()

    rng = rng_for(name)
    kinds: dict[str, tuple[Callable[[], Any], Callable[[], list[Array]]]] = {
        "detector": (lambda: seeded(applications.Detector(320)), lambda: [images(rng, 1, 3, 320, 320)]),
        "recogniser": (lambda: seeded(applications.Reader(CLASSES)), lambda: lines_of_text(rng)[:2]),
        "recogniser_train": (training_step, lambda: lines_of_text(rng)),
        "fourier_operator": (
            lambda: seeded(applications.FourierOperator()),
            lambda: [rng.randn(4, 3, 64, 64).astype("f4")],
        ),
        "fourier_operator_85": (
            lambda: seeded(applications.FourierOperator()),
            lambda: [rng.randn(4, 3, 85, 85).astype("f4")],
        ),
    }
    build, inputs = kinds[name]
    record(folder, build, [inputs() for _ in range(3)], {"about": ABOUT[name], "tolerance": 1e-4})


if __name__ == "__main__":
    make_cases(make, ABOUT, ABOUT)
