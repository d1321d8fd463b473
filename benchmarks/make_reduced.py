"""Prepares workloads for `compare.py --precision`.

Each case gains calibration.npz, trials/ (other inputs, with their float32 answers) and the peers' 8-bit models.
The inputs are real ones: crops of scikit-image's photographs, or passages of Python's manual.
"""

import argparse
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from cases import load_arrays, save_arrays
from common import QUIET, block_openvino_telemetry
from numpy.random import RandomState
from workloads.weights import Array, manual_words

CALIBRATIONS, TRIALS = 32, 12
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SEPARATOR = 102  # BERT's [SEP].


def photographs(rng: RandomState, count: int, channels: int, height: int, width: int) -> Array:
    from PIL import Image
    from skimage import data

    def crop() -> Any:
        image = Image.fromarray(getattr(data, rng.choice(PHOTOGRAPHS))())
        side = int(min(image.size) * rng.uniform(0.4, 1))
        left, top = (rng.randint(extent - side + 1) for extent in image.size)
        pixels = np.asarray(image.crop((left, top, left + side, top + side)).resize((width, height))) / 255
        return ((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)[:channels]

    return np.array([crop() for _ in range(count)], "f4", order="C")


def passages(rng: RandomState, count: int, length: int) -> list[list[Array]]:
    """Calls of an encoder, each with one segment and no padding."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json")).compile()
    words, calls = manual_words(), []
    for start in rng.randint(len(words) - length, size=count):
        ids = tokenizer.encode(" ".join(words[start : start + length])).ids
        tokens = np.array([[*ids[: length - 1], SEPARATOR]], "i4")
        calls.append([tokens, np.zeros_like(tokens), np.ones_like(tokens)])
    return calls


def quantize_for_peers(folder: Path, feeds: list[dict[str, Array]]) -> None:
    """Each peer gets the method that its own manual gives for the kind of model."""
    import nncf
    import openvino
    from onnxruntime import quantization

    class Feeds(quantization.CalibrationDataReader):
        remaining = iter(feeds)

        def get_next(self) -> dict[str, Array] | None:
            return next(self.remaining, None)

    model, fused = folder / "model.onnx", folder / "fused.onnx"
    is_transformer = fused.exists()
    if is_transformer:
        quantization.quantize_dynamic(
            fused, folder / "int8.onnx", per_channel=True, extra_options={"DefaultTensorType": 1}
        )
    else:
        quantization.quantize_static(
            model, folder / "int8.onnx", Feeds(), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
    quantized = nncf.quantize(
        openvino.Core().read_model(model),
        nncf.Dataset(feeds),
        subset_size=len(feeds),
        preset=nncf.QuantizationPreset.MIXED,
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    openvino.save_model(quantized, folder / "int8.xml", compress_to_fp16=False)


def prepare(folder: Path) -> None:
    import onnxruntime

    rng, first, count = RandomState(0), load_arrays(folder / "in0.npz")[0], CALIBRATIONS + TRIALS
    if first.dtype.kind == "i":
        calls = passages(rng, count, first.shape[1])
    else:
        calls = [[photographs(rng, *first.shape)] for _ in range(count)]
    save_arrays(folder / "calibration.npz", [np.stack(column) for column in zip(*calls[:CALIBRATIONS], strict=True)])
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    feeds = [{value.name: x for value, x in zip(session.get_inputs(), call, strict=True)} for call in calls]
    quantize_for_peers(folder, feeds[:CALIBRATIONS])
    # The trials appear last, and at once, because they mark the case as prepared.
    trials = folder / "trials.tmp"
    trials.mkdir(exist_ok=True)
    for k, feed in enumerate(feeds[CALIBRATIONS:]):
        save_arrays(trials / f"in{k}.npz", list(feed.values()))
        save_arrays(trials / f"out{k}.npz", session.run(None, feed)[:1])
    trials.rename(folder / "trials")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="*", default=["resnet50", "mobilenet_v2", "bert_base", "minilm"])
    options = parser.parse_args()
    os.environ.update(QUIET)
    block_openvino_telemetry()
    logging.disable(logging.WARNING)
    for folder in (options.models / name for name in options.names):
        if not (folder / "trials").exists():
            prepare(folder)
            print(f"prepared {folder}", flush=True)


if __name__ == "__main__":
    main()
