"""A Llama-family language model: as a MindSpore export, as GGUF files, and in NumPy for the right answers.

The export takes new tokens, their positions, and a mask as long as all the tokens so far. Its key-value cache is
weights that it writes. It gives the last token's logits.
"""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .weights import Array, Weights

Config: TypeAlias = dict[str, Any]  # The model's config.json.

CAPACITY = 2048  # Tokens in the key-value cache.
GGUF_TYPES = {"f32": "F32", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


def sizes(config: Config) -> tuple[int, int, int]:
    """The counts of query heads and of key-value heads, and the width of a head."""
    heads = config["num_attention_heads"]
    return heads, config["num_key_value_heads"], config["hidden_size"] // heads


def rotations(config: Config) -> list[Array]:
    """The cosines and sines of the rotary position embedding."""
    width = sizes(config)[2]
    angles = np.arange(CAPACITY)[:, None] * config["rope_theta"] ** (-np.arange(0, width, 2) / width)
    return [np.tile(f(angles), 2).astype("f4")[:, None] for f in (np.cos, np.sin)]


def reference(config: Config, w: Weights, tokens: Array) -> Any:
    """The logits at every position."""
    (heads, groups, width), count = sizes(config), len(tokens)
    cos, sin = (table[:count] for table in rotations(config))

    def norm(x: Array, name: str) -> Any:
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w[name]

    def rotate(x: Array) -> Any:
        return x * cos + np.concatenate((-x[..., width // 2 :], x[..., : width // 2]), -1) * sin

    x = w["embed_tokens"][tokens]
    for layer in (f"layers.{index}." for index in range(config["num_hidden_layers"])):
        y = norm(x, layer + "input_layernorm")
        q, k, v = ((y @ w[f"{layer}self_attn.{part}_proj"].T).reshape(count, -1, width) for part in "qkv")
        k, v = (np.repeat(z, heads // groups, 1).transpose(1, 0, 2) for z in (rotate(k), v))
        scores = rotate(q).transpose(1, 0, 2) @ k.transpose(0, 2, 1) / np.float32(width**0.5)
        scores = np.where(np.tri(count, dtype=bool), scores, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + mixed.transpose(1, 0, 2).reshape(count, -1) @ w[layer + "self_attn.o_proj"].T
        y = norm(x, layer + "post_attention_layernorm")
        gate = y @ w[layer + "mlp.gate_proj"].T
        x = x + (gate / (1 + np.exp(-gate)) * (y @ w[layer + "mlp.up_proj"].T)) @ w[layer + "mlp.down_proj"].T
    return norm(x, "norm") @ w["embed_tokens"].T


def export(config: Config, w: Weights, path: Path) -> None:
    import mindspore as ms
    from mindspore import Tensor, nn, ops

    (heads, groups, width), epsilon = sizes(config), config["rms_norm_eps"]
    linear = ops.MatMul(transpose_b=True)

    def norm(x: Tensor, scale: Tensor) -> Tensor:
        return x * ops.rsqrt((x * x).mean(-1, True) + epsilon) * scale

    def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        low, high = ops.split(x, width // 2, 2)
        return x * cos + ops.concat((-high, low), 2) * sin

    class Layer(nn.Cell):
        def __init__(self, prefix: str) -> None:
            super().__init__()
            for name, x in w.items():
                if name.startswith(prefix):
                    setattr(self, name.rsplit(".", 1)[1], ms.Parameter(Tensor(x)))
            self.keys, self.values = (
                ms.Parameter(ops.zeros((CAPACITY, groups, width)), requires_grad=False) for _ in "kv"
            )
            self.put, self.match = ops.ScatterUpdate(), ops.BatchMatMul(transpose_b=True)

        def construct(self, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, bias: Tensor) -> Tensor:
            y, seen = norm(x, self.input_layernorm), bias.shape[1]
            # Read what the updates return: MindSpore does not order a slice of the weight itself after them.
            keys = self.put(self.keys, positions, rotate(linear(y, self.k_proj).reshape(-1, groups, width), cos, sin))
            values = self.put(self.values, positions, linear(y, self.v_proj).reshape(-1, groups, width))
            query = rotate(linear(y, self.q_proj).reshape(-1, heads, width), cos, sin).transpose(1, 0, 2)
            keys, values = keys[:seen].transpose(1, 0, 2), values[:seen].transpose(1, 0, 2)
            scores = self.match(query.reshape(groups, -1, width), keys).reshape(heads, -1, seen) / width**0.5
            mixed = ops.bmm(ops.softmax(scores + bias, -1).reshape(groups, -1, seen), values)
            x = x + linear(mixed.reshape(heads, -1, width).transpose(1, 0, 2).reshape(-1, heads * width), self.o_proj)
            y = norm(x, self.post_attention_layernorm)
            return x + linear(ops.silu(linear(y, self.gate_proj)) * linear(y, self.up_proj), self.down_proj)

    class Llama(nn.Cell):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.scale = ms.Parameter(Tensor(w["embed_tokens"])), ms.Parameter(Tensor(w["norm"]))
            self.layers = nn.CellList([Layer(f"layers.{k}.") for k in range(config["num_hidden_layers"])])
            self.cos, self.sin = map(Tensor, rotations(config))

        def construct(self, tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
            hidden = ops.logical_or(ops.cumsum(mask, 0).reshape(1, -1) - 1 > positions.reshape(-1, 1), mask == 0)
            bias, x = hidden.astype(ms.float32) * -1e9, ops.gather(self.words, tokens, 0)
            cos, sin = ops.gather(self.cos, positions, 0), ops.gather(self.sin, positions, 0)
            for layer in self.layers:
                x = layer(x, positions, cos, sin, bias)
            return linear(norm(x[-1:], self.scale), self.words)

    ms.set_context(mode=ms.GRAPH_MODE)
    inputs = [Tensor(shape=[None], dtype=ms.int32) for _ in range(3)]
    ms.export(Llama(), *inputs, file_name=str(path.with_suffix("")), file_format="MINDIR")


def stored_type(name: str, weight: Array, kind: str) -> str:
    """As llama.cpp's own tools would choose: norms stay in float32, and a tied embedding keeps 8 bits."""
    if weight.ndim == 1:
        return "F32"
    return "Q8_0" if (name, kind) == ("embed_tokens", "Q4_0") else kind


def write_gguf(config: Config, w: Weights, kind: str, path: Path) -> None:
    import gguf

    heads, groups, width = sizes(config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(path, "llama")
    settings = {
        "context_length": CAPACITY,
        "embedding_length": heads * width,
        "head_count": heads,
        "head_count_kv": groups,
        "block_count": config["num_hidden_layers"],
        "feed_forward_length": config["intermediate_size"],
        "vocab_size": config["vocab_size"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "rope_freq_base": float(config["rope_theta"]),
        "rope_dimension_count": width,
        "tokenizer_model": "none",
    }
    for key, value in settings.items():
        getattr(writer, "add_" + key)(value)
    for name, x in w.items():
        if name.endswith(
            ("q_proj", "k_proj")
        ):  # llama.cpp rotates neighbouring elements, where the model rotates halves.
            x = x.reshape(-1, 2, width // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        stored = gguf.GGMLQuantizationType[stored_type(name, x, kind)]
        writer.add_tensor(names.get_name("model." + name) + ".weight", gguf.quantize(x, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
