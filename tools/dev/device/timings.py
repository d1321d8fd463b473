"""The timings of the device folder: the shapes of the benchmark's ResNet-50 and BERT-base, and the whole of both."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from device.networks import Network, Value
from device.packages import Writer

Model = Callable[[Network], Value]

HEADER_BYTES = 64
TOKENS, WIDTH, HEADS = 128, 768, 12


def convolution(inputs: int, side: int, outputs: int, taps: int, stride: int = 1) -> Model:
    """It takes and gives channels last, as a layer inside a model does, so that no transpose is timed."""

    def model(net: Network) -> Value:
        x = net.transpose(net.input(1, side, side, inputs), 0, 3, 1, 2)
        return net.transpose(net.convolution(x, outputs, taps, stride), 0, 2, 3, 1)

    return model


def matmul(rows: int, depth: int, columns: int) -> Model:
    return lambda net: net.matmul(net.input(rows, depth), net.weight(columns, depth), transposed=True)


def half_matmul(net: Network) -> Value:
    a, b = (net.input(4096, 4096, dtype="f16") for _ in range(2))
    return net.matmul(a, b, kind="half_matmul")


def attention(batch: int, tokens: int) -> Model:
    return lambda net: net.attention(*(net.input(batch * HEADS, tokens, WIDTH // HEADS) for _ in range(3)))


def fused_map(net: Network) -> Value:
    x, y = net.input(8192, 4096), net.input(8192, 4096)
    shifted = net.op(f"Add({net.op(f'Mul({x}, {y})', x.shape)}, 0.5)", x.shape)
    return net.op(f"Mul({net.op(f'Sigmoid({shifted})', x.shape)}, {x})", x.shape)


def sums(axis: int) -> Model:
    return lambda net: net.op(f"ReduceSum({net.input(8192, 8192)}, {axis})", (8192,))


def resnet50(net: Network) -> Value:
    x = net.max_pool(net.convolution(net.input(1, 3, 224, 224), 64, 7, 2))
    for width, depth in ((256, 3), (512, 4), (1024, 6), (2048, 3)):
        for block in range(depth):
            stride = 2 if block == 0 and width > 256 else 1
            shortcut = net.convolution(x, width, 1, stride, relu=False) if block == 0 else x
            inner = net.convolution(net.convolution(x, width // 4, 1), width // 4, 3, stride)
            x = net.convolution(inner, width, 1, residual=shortcut)
    return net.dense(net.mean_pool(x), 1000)


def bert_encoder(net: Network) -> Value:
    """Without the embeddings or a mask. cuBLAS could stride over the heads, so it is charged for no transpose."""
    x = net.input(TOKENS, WIDTH)
    for _ in range(12):
        split = [net.reshape(net.dense(x, WIDTH), TOKENS, HEADS, WIDTH // HEADS) for _ in range(3)]
        mixed = net.attention(*(net.transpose(heads, 1, 0, 2) for heads in split))
        merged = net.reshape(net.transpose(mixed, 1, 0, 2), TOKENS, WIDTH)
        x = net.layer_norm(net.add(x, net.dense(merged, WIDTH)))
        x = net.layer_norm(net.add(x, net.dense(net.gelu(net.dense(x, 4 * WIDTH)), WIDTH)))
    return x


# These are far larger than any cache.
MEMORY_BOUND: dict[str, Model] = {
    "memory-fused_map": fused_map,
    "memory-transpose": lambda net: net.transpose(net.input(8192, 4096), 1, 0),
    "memory-row_sums": sums(1),
    "memory-column_sums": sums(0),
    "memory-softmax_262144x128": lambda net: net.softmax(net.input(262144, TOKENS)),
    "memory-layer_norm_49152x768": lambda net: net.layer_norm(net.input(49152, WIDTH)),
}
MODELS: dict[str, Model] = {
    "convolution-7x7_3to64_at224": convolution(3, 224, 64, 7, 2),
    "convolution-3x3_64to64_at56": convolution(64, 56, 64, 3),
    "convolution-1x1_64to256_at56": convolution(64, 56, 256, 1),
    "convolution-3x3_256to256_at14": convolution(256, 14, 256, 3),
    "convolution-1x1_1024to256_at14": convolution(1024, 14, 256, 1),
    "convolution-3x3_512to512_at7": convolution(512, 7, 512, 3),
    "matmul-128x768x768": matmul(TOKENS, WIDTH, WIDTH),
    "matmul-128x768x3072": matmul(TOKENS, WIDTH, 4 * WIDTH),
    "matmul-128x3072x768": matmul(TOKENS, 4 * WIDTH, WIDTH),
    "matmul-f16_4096x4096x4096": half_matmul,
    "rows-softmax_1536x128": lambda net: net.softmax(net.input(HEADS * TOKENS, TOKENS)),
    "rows-layer_norm_128x768": lambda net: net.layer_norm(net.input(TOKENS, WIDTH)),
    "attention-12x128x64": attention(1, TOKENS),
    "attention-96x512x64": attention(8, 512),
    "whole-resnet50": resnet50,
    "whole-bert_base_encoder": bert_encoder,
    **MEMORY_BOUND,
}


def add_timing(writer: Writer, name: str, model: Model) -> None:
    net, scratch, random = Network(), writer.empty_scratch("case"), np.random.default_rng(0)
    (scratch / "model.fg").write_text(net.text(model(net)))
    # They must differ, or fgc would store equal ones once.
    weights: dict[str, Any] = {
        key: random.random(shape, np.float32) / math.prod(shape[1:]) for key, shape in net.weights.items()
    }
    np.savez(scratch / "weights.npz", **weights)
    flags = ["--weights", scratch / "weights.npz"] if weights else []
    folder, _ = writer.add_package(f"timings/{name}", scratch / "model.fg", *flags)
    stored = folder / "net.weights"
    with stored.open("rb") as file:
        (folder / "weights.head").write_bytes(file.read(HEADER_BYTES) + f"{stored.stat().st_size}\n".encode())
    stored.unlink()
    (folder / "layers").write_text("".join(net.layers))
    if name in MEMORY_BOUND:
        (folder / "memory_bound").touch()


def add_timings(writer: Writer) -> None:
    for name, model in MODELS.items():
        add_timing(writer, name, model)
