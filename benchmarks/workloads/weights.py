"""Starting weights, either published on Hugging Face or seeded, and inputs that suit them.

A source of weights takes the shapes of a cell's weights, by name and in order, and a random generator.
"""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from . import layers

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = dict[str, Array]
Shapes: TypeAlias = dict[str, tuple[int, ...]]
WeightSource: TypeAlias = Callable[[Shapes, RandomState], Weights]

# Patterns in the published names, and what the cells call those parts. They are applied in order.
BERT_NAMES = {
    r"^bert\.": "",
    r"LayerNorm\.weight": "LayerNorm.gamma",
    r"LayerNorm\.bias": "LayerNorm.beta",
    "embeddings.word_embeddings.weight": "words.embedding_table",
    "embeddings.token_type_embeddings.weight": "kinds.embedding_table",
    "embeddings.position_embeddings.weight": "places",
    "embeddings.LayerNorm": "norm",
    "encoder.layer": "blocks",
    "attention.self": "attention",
    "attention.output.dense": "attention.out",
    "attention.output.LayerNorm": "norm1",
    "intermediate.dense": "up",
    "output.dense": "down",
    "output.LayerNorm": "norm2",
}
GPT2_NAMES = {
    r"^transformer\.": "",
    "wte.weight": "words",
    "wpe.weight": "places",
    r"^h\.": "blocks.",
    r"ln_(.)\.weight": r"norm\1.gamma",
    r"ln_(.)\.bias": r"norm\1.beta",
    "normf": "norm",
    "attn.c_attn": "qkv",
    "attn.c_proj": "out",
    "mlp.c_fc": "up",
    "mlp.c_proj": "down",
}


def images(rng: RandomState, count: int, channels: int, height: int, width: int) -> Array:
    """Noise with coarse structure, so that deep layers still tell two images apart."""
    coarse = rng.normal(0, 0.9, (count, channels, height // 8, width // 8)).repeat(8, 2).repeat(8, 3)
    return (coarse + rng.normal(0, 0.4, coarse.shape)).astype("f4")


def manual_words() -> list[str]:
    """Real English that every Python has: the topics of `help()`."""
    from pydoc_data.topics import topics

    return " ".join(topics.values()).split()


def seeded(shapes: Shapes, rng: RandomState) -> Weights:
    def draw(leaf: str, shape: tuple[int, ...]) -> Array:
        if leaf in ("gamma", "moving_variance"):
            return rng.uniform(0.5, 1.5, shape)
        if leaf in ("embedding_table", "words", "places"):
            return rng.normal(0, 0.7, shape)
        return rng.normal(0, 0.1 if len(shape) < 2 else np.prod(shape[1:]) ** -0.5, shape)

    return {name: draw(name.rsplit(".", 1)[-1], shape).astype("f4") for name, shape in shapes.items()}


def calibrated(net: layers.Network, image_shape: tuple[int, int, int]) -> WeightSource:
    """Seeded weights whose batch-norm statistics are those of a batch of images, so no layer dies or saturates."""

    def make(shapes: Shapes, rng: RandomState) -> Weights:
        from . import torch_backend

        weights = seeded(shapes, rng)
        for name in weights:
            if name.endswith("beta"):
                weights[name] += 0.5  # With half of the units off, a deep random network magnifies rounding errors.
        torch_backend.calibrate(net, weights, images(rng, 4, *image_shape))
        return weights

    return make


def gru_decoder(shapes: Shapes, rng: RandomState) -> Weights:
    weights = seeded(shapes, rng)
    for name in ("cell.weight_ih", "cell.weight_hh", "head.weight"):
        weights[name] *= 2
    # The closing token's score starts low and rises at each step, so that it wins at step 200.
    weights["urge"] = np.eye(96, dtype="f4")[0] * 20
    weights["head.bias"][0] = -20 * 198.5
    return weights


def ode_solver(shapes: Shapes, rng: RandomState) -> Weights:
    weights = seeded(shapes, rng)
    return {"coupling": weights["coupling"] - weights["coupling"].T, "drive": weights["drive"] * 4}


def download(repository: str, renames: dict[str, str]) -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = {}
    for name, weight in load_file(hf_hub_download(repository, "model.safetensors")).items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = weight
    return weights


def resnet50(shapes: Shapes, rng: RandomState) -> Weights:
    """The names have nothing in common, so layers are matched by their order."""
    published, order = download("timm/resnet50.a1_in1k", {}), ["conv1", "bn1"]
    for stage, depth in enumerate(layers.RESNET50_DEPTHS, 1):
        for k in range(depth):
            parts = "conv1 bn1 conv2 bn2 conv3 bn3" + ("" if k else " downsample.0 downsample.1")
            order += [f"layer{stage}.{k}.{part}" for part in parts.split()]
    owners = dict(zip(dict.fromkeys(name.rsplit(".", 1)[0] for name in shapes), [*order, "fc"], strict=True))
    leaves = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
    return {
        f"{owner}.{leaf}": published[f"{owners[owner]}.{leaves.get(leaf, leaf)}"]
        for owner, leaf in (name.rsplit(".", 1) for name in shapes)
    }


def bert(repository: str) -> WeightSource:
    def make(shapes: Shapes, rng: RandomState) -> Weights:
        published = download(repository, BERT_NAMES)
        return {name: published[name] for name in shapes}

    return make


def distilgpt2(shapes: Shapes, rng: RandomState) -> Weights:
    """Its dense layers are stored transposed."""
    published = download("distilbert/distilgpt2", GPT2_NAMES)
    return {name: published[name].T.copy() if name.endswith(".weight") else published[name] for name in shapes}
