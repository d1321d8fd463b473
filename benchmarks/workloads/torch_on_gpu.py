"""Runs the twins on PyTorch on a GPU, as CUDA graphs, with cuDNN's fastest algorithms and without TF32."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from . import llama
from .backend import Tensor, Tensors
from .table import Workload
from .torch_backend import Torch
from .twins import Function, Loop
from .weights import Array, Weights

DEVICE = "cuda"
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
torch.set_grad_enabled(False)


class TorchOnGpu(Torch):
    def __init__(self, dtype: torch.dtype, layout: torch.memory_format) -> None:
        super().__init__("infer")
        self.dtype, self.layout = dtype, layout

    def to_float(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)

    def enter_images(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=self.layout)

    def lstm(self, x: Tensor, layers: list[list[Tensor]]) -> Tensor:
        """A module keeps its weights in the one block that cuDNN wants."""
        if not hasattr(self, "recurrent"):
            self.recurrent = torch.nn.LSTM(x.shape[2], layers[0][1].shape[1], len(layers)).to(x).eval()
            for own, given in zip(self.recurrent.parameters(), (w for layer in layers for w in layer), strict=True):
                own.copy_(given)
        return self.recurrent(x)[0]


def on_gpu(weights: Weights, dtype: torch.dtype) -> Tensors:
    return {name: torch.from_numpy(x).to(DEVICE, dtype) for name, x in weights.items()}


def twins_of(workload: Workload, weights: Weights, dtype: torch.dtype) -> list[Function]:
    """One for each layout of images, if it has any."""

    def twin(layout: torch.memory_format) -> Function:
        xp, function = TorchOnGpu(dtype, layout), workload.twin
        assert not isinstance(function, Loop)
        w = {name: xp.enter_images(x) if x.ndim == 4 else x for name, x in on_gpu(weights, dtype).items()}
        return lambda *inputs: function(xp, w, *(x.to(dtype) if x.is_floating_point() else x for x in inputs))

    has_images = any(x.ndim == 4 for x in weights.values())
    return [twin(layout) for layout in [torch.contiguous_format, torch.channels_last][: 1 + has_images]]


def llama_twin(config: llama.Config, weights: Weights, dtype: torch.dtype, repeats_heads: bool) -> Function:
    """Its graph is for one length of the cache, so it needs no mask but the causal one of a prompt.

    In float32, only PyTorch's slowest attention takes grouped heads, so it can pay to repeat them.
    """
    w, (heads, groups, width) = on_gpu(weights, dtype), llama.sizes(config)
    shape = (config["num_hidden_layers"], 2, 1, groups, llama.CAPACITY, width)
    cache = torch.zeros(shape, dtype=dtype, device=DEVICE)

    def norm(x: Tensor, name: str) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], w[name], config["rms_norm_eps"])

    def forward(tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        x, cos, sin, places = w["words"][tokens], w["constant0"][positions], w["constant1"][positions], positions.long()

        def rotate(y: Tensor) -> Tensor:
            return y * cos + torch.cat((-y[..., width // 2 :], y[..., : width // 2]), -1) * sin

        for index, (keys, values) in enumerate(cache):
            layer = f"layers.{index}."
            y = norm(x, layer + "input_layernorm")
            q, k, v = (F.linear(y, w[f"{layer}{part}_proj"]).view(len(tokens), -1, width) for part in "qkv")
            keys.index_copy_(2, places, rotate(k).transpose(0, 1)[None])
            values.index_copy_(2, places, v.transpose(0, 1)[None])
            seen = [kept[:, :, : len(mask)] for kept in (keys, values)]
            if repeats_heads:
                seen = [kept[:, :, None].expand(-1, -1, heads // groups, -1, -1).flatten(1, 2) for kept in seen]
            query = rotate(q).transpose(0, 1)[None]
            mixed = F.scaled_dot_product_attention(
                query, *seen, is_causal=len(tokens) > 1, enable_gqa=not repeats_heads
            )
            x = x + F.linear(mixed[0].transpose(0, 1).reshape(x.shape), w[layer + "o_proj"])
            y = norm(x, layer + "post_attention_layernorm")
            wide = F.silu(F.linear(y, w[layer + "gate_proj"])) * F.linear(y, w[layer + "up_proj"])
            x = x + F.linear(wide, w[layer + "down_proj"])
        return F.linear(norm(x[-1:], "scale"), w["words"])

    return forward


def as_cuda_graph(function: Function, inputs: Sequence[Array]) -> Callable[[], Array]:
    """The copies from and to pinned memory are part of the graph."""
    pinned = [torch.from_numpy(x).pin_memory() for x in inputs]

    def forward() -> Tensor:
        return function(*(x.to(DEVICE, non_blocking=True) for x in pinned)).float()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        forward()
        result = forward().contiguous().cpu().pin_memory()
    with torch.cuda.graph(graph, stream=stream):
        result.copy_(forward(), non_blocking=True)
    staged = [x.numpy() for x in pinned]
    answer: Array = result.numpy()

    # The graph reads the function's weights, so the function must live as long as this does.
    def call(_kept: Function = function) -> Array:
        for place, given in zip(staged, inputs, strict=True):
            np.copyto(place, given)
        graph.replay()
        torch.cuda.current_stream().synchronize()
        return answer

    return call
