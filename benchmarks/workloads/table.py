"""The table of workloads. Importing it loads no framework, so that each peer pays only for its own."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import RandomState

from . import layers, twins, weights
from .weights import Array, Weights, WeightSource, seeded


class Optimizer(NamedTuple):
    kind: Literal["momentum", "adam"]
    learning_rate: float


@dataclass
class Workload:
    about: str
    cell: Callable[[], Any]  # Makes the MindSpore network, without its weights.
    twin: twins.Function | twins.Loop  # The same computation, for the other frameworks.
    inputs: Callable[[RandomState], list[Array]]  # Draws the arrays of one call.
    weights: WeightSource = seeded
    optimizer: Optimizer | None = None  # With one, the workload is a training step.
    small: bool = False  # One thread may beat several, so peers try both.
    heads: int = 0  # Of attention, for ONNX Runtime's transformer optimizer.
    tolerance: float = 1e-4

    @property
    def group(self) -> str:
        if self.optimizer:
            return "training"
        return "control" if isinstance(self.twin, twins.Loop) else "dense"

    def first_weights(self, rng: RandomState, source: WeightSource | None = None) -> Weights:
        shapes = {name: tuple(weight.shape) for name, weight in self.cell().parameters_and_names()}
        return (source or self.weights)(shapes, rng)


def cell(name: str, *arguments: object) -> Callable[[], Any]:
    """Imports cells.py, and so MindSpore, only when the cell is made."""
    return lambda: getattr(importlib.import_module(".cells", __package__), name)(*arguments)


def normal(rng: RandomState, *shape: int) -> Array:
    return rng.normal(0, 1, shape).astype("f4")


def integers(rng: RandomState, limit: int, *shape: int) -> Array:
    return rng.randint(0, limit, shape).astype("i4")


def vision(about: str, net: layers.Network, shape: tuple[int, ...], classes: int = 0, **options: Any) -> Workload:
    """With classes, a call takes labels too."""

    def inputs(rng: RandomState) -> list[Array]:
        return [weights.images(rng, *shape)] + ([integers(rng, classes, shape[0])] if classes else [])

    return Workload(about, cell("tree", net), twins.tree(net), inputs, **options)


def encoder(repository: str, width: int, depth: int, length: int) -> Workload:
    def inputs(rng: RandomState) -> list[Array]:
        """Two segments between [CLS] and [SEP], and then three tokens of padding."""
        tokens, places = integers(rng, 20000, 1, length) + 2000, np.arange(length)[None]
        tokens[0, 0], tokens[0, length - 4], tokens[0, length - 3 :] = 101, 102, 0
        return [tokens, (places >= length // 2).astype("i4"), (places < length - 3).astype("i4")]

    about = f"The encoder of {repository} on {length} tokens."
    return Workload(about, cell("Bert", width, depth), twins.bert, inputs, weights.bert(repository), heads=12)


MOMENTUM = Optimizer("momentum", 0.01)
WORKLOADS = {
    "resnet50": vision(
        "timm/resnet50.a1_in1k on one 224x224 image.", layers.RESNET50, (1, 3, 224, 224), weights=weights.resnet50
    ),
    "mobilenet_v2": vision(
        "MobileNetV2 on one 224x224 image.",
        layers.MOBILENET_V2,
        (1, 3, 224, 224),
        weights=weights.calibrated(layers.MOBILENET_V2, (3, 224, 224)),
    ),
    "bert_base": encoder("google-bert/bert-base-uncased", 768, 12, 128),
    "minilm": encoder("sentence-transformers/all-MiniLM-L6-v2", 384, 6, 32),
    "minilm_long": encoder("sentence-transformers/all-MiniLM-L6-v2", 384, 6, 512),
    "lstm": Workload(
        "Two LSTM layers of width 256 over 100 steps.",
        cell("Lstm", 256, 256, 2),
        twins.lstm(2),
        lambda rng: [normal(rng, 100, 1, 256)],
        small=True,
    ),
    "lenet": vision("LeNet-5 on one 32x32 image.", layers.LENET, (1, 1, 32, 32), small=True),
    "recommender": Workload(
        "26 embeddings and 13 numbers into a 256-128-1 perceptron, batch 64.",
        cell("Recommender"),
        twins.recommender,
        lambda rng: [integers(rng, 100000, 64, 26), normal(rng, 64, 13)],
        small=True,
    ),
    "gpt2_decode": Workload(
        "Greedy decoding of 32 tokens by distilbert/distilgpt2 with a fixed-size key-value cache.",
        cell("GptDecoder"),
        twins.GPT_DECODER,
        lambda rng: [np.array([2061], "i4"), np.array(32, "i4")],
        weights.distilgpt2,
    ),
    "gru_decode": Workload(
        "Greedy decoding by a GRU cell of width 128 that stops itself after 200 of 256 steps.",
        cell("GruDecoder"),
        twins.GRU_DECODER,
        lambda rng: [np.array([46], "i4"), np.tanh(normal(rng, 1, 128)), np.array(256, "i4")],
        weights.gru_decoder,
        small=True,
        tolerance=1e-3,
    ),
    "ode_solve": Workload(
        "An adaptive Runge-Kutta solver on 32 variables: a tensor `if` in a tensor `while`.",
        cell("OdeSolver"),
        twins.ODE_SOLVER,
        lambda rng: [normal(rng, 1, 32), np.array(0.5, "f4"), np.array(30, "f4")],
        weights.ode_solver,
        small=True,
        tolerance=1e-3,
    ),
    "lenet_train": vision(
        "A momentum step of LeNet-5, batch 32.", layers.LENET, (32, 1, 32, 32), 10, optimizer=MOMENTUM, small=True
    ),
    "resnet20_train": vision(
        "A momentum step of ResNet-20 on 32x32 images, batch 32.",
        layers.RESNET20,
        (32, 3, 32, 32),
        10,
        optimizer=MOMENTUM,
        tolerance=1e-3,
    ),
    "transformer_train": Workload(
        "An Adam step of a transformer: 2+2 layers, width 128, 32 tokens, batch 16.",
        cell("Translator"),
        twins.translator,
        lambda rng: [integers(rng, 1000, 16, 32), integers(rng, 1000, 16, 32), integers(rng, 1000, 512)],
        optimizer=Optimizer("adam", 1e-4),
    ),
    "branchy_train": Workload(
        "A momentum step of a perceptron whose middle layer a tensor `if` picks, batch 32.",
        cell("Branchy"),
        twins.branchy,
        lambda rng: [normal(rng, 32, 64), integers(rng, 10, 32)],
        optimizer=MOMENTUM,
        small=True,
    ),
}
