"""The timings of the device folder: the layers of ResNet-50 and BERT-base, and work that only moves memory."""

import json
import math
import struct
from collections.abc import Callable
from pathlib import Path

from device.networks import Network, Value

Model = Callable[[Network], Value]

TOKENS, WIDTH, HEADS = 128, 768, 12


def convolution(batch: int, inputs: int, side: int, outputs: int, taps: int, stride: int = 1) -> Model:
    """It takes and gives channels last, as a layer inside a model does, so that no transpose is timed."""

    def model(net: Network) -> Value:
        x = net.transpose(net.input(batch, side, side, inputs), 0, 3, 1, 2)
        return net.transpose(net.convolution(x, outputs, taps, stride), 0, 2, 3, 1)

    return model


def matmul(rows: int, depth: int, columns: int, is_dynamic: bool = False) -> Model:
    return lambda net: net.matmul(
        net.input(rows, depth, is_dynamic=is_dynamic), net.weight(columns, depth), transposed=True
    )


def attention(batch: int, tokens: int) -> Model:
    return lambda net: net.attention(*(net.input(batch * HEADS, tokens, WIDTH // HEADS) for _ in range(3)))


def fused_map(net: Network) -> Value:
    x, y = net.input(8192, 4096), net.input(8192, 4096)
    shifted = net.op(f"Add({net.op(f'Mul({x}, {y})', x.shape)}, 0.5)", x.shape)
    return net.op(f"Mul({net.op(f'Sigmoid({shifted})', x.shape)}, {x})", x.shape)


def sums(shape: tuple[int, ...], *axes: int) -> Model:
    return lambda net: net.op(f"ReduceSum({net.input(*shape)}, {axes})".replace(",)", ")"), ())


def squared_error(net: Network) -> Value:
    x, y = (net.input(4, 3, 1024, 1024) for _ in range(2))
    return net.op(f"ReduceMean({net.op(f'SquaredDifference({x}, {y})', x.shape)}, (0, 1, 2, 3))", ())


# Each is timed in float32 and in float16.
PRODUCTS: dict[str, Model] = {
    "convolution-7x7_3to64_at224": convolution(1, 3, 224, 64, 7, 2),
    "convolution-3x3_64to64_at56": convolution(1, 64, 56, 64, 3),
    "convolution-1x1_64to256_at56": convolution(1, 64, 56, 256, 1),
    "convolution-3x3_256to256_at14": convolution(1, 256, 14, 256, 3),
    "convolution-1x1_1024to256_at14": convolution(1, 1024, 14, 256, 1),
    "convolution-3x3_512to512_at7": convolution(1, 512, 7, 512, 3),
    "convolution-3x3_256to256_at14_by64": convolution(64, 256, 14, 256, 3),
    "convolution-1x1_1024to256_at14_by64": convolution(64, 1024, 14, 256, 1),
    "matmul-128x768x768": matmul(TOKENS, WIDTH, WIDTH),
    "matmul-128x768x3072": matmul(TOKENS, WIDTH, 4 * WIDTH),
    "matmul-128x3072x768": matmul(TOKENS, 4 * WIDTH, WIDTH),
    "matmul-dynamic_4096x768x3072": matmul(4096, WIDTH, 4 * WIDTH, is_dynamic=True),
    "matmul-64_of_512x512x512": lambda net: net.matmul(net.input(64, 512, 512), net.input(64, 512, 512)),
    "attention-12x128x64": attention(1, TOKENS),
    "attention-96x512x64": attention(8, 512),
}
ROWS: dict[str, Model] = {
    "rows-softmax_1536x128": lambda net: net.softmax(net.input(HEADS * TOKENS, TOKENS)),
    "rows-layer_norm_128x768": lambda net: net.layer_norm(net.input(TOKENS, WIDTH)),
}
# These are larger than any cache.
MEMORY_BOUND: dict[str, Model] = {
    "memory-fused_map": fused_map,
    "memory-transpose": lambda net: net.transpose(net.input(8192, 4096), 1, 0),
    "memory-row_sums": sums((8192, 8192), 1),
    "memory-column_sums": sums((8192, 8192), 0),
    "memory-two_long_sums": sums((2, 8_000_000), 1),
    "memory-squared_error": squared_error,
    "memory-softmax_262144x128": lambda net: net.softmax(net.input(262144, TOKENS)),
    "memory-layer_norm_49152x768": lambda net: net.layer_norm(net.input(49152, WIDTH)),
}


def write_weights_header(net: Network, folder: Path) -> None:
    """The start of a .safetensors file, and the count of the random bytes that `run` puts after it."""
    header, end = {}, 0
    for name, shape in net.weights.items():
        start, end = end, end + math.prod(shape) * int(net.dtype[1:]) // 8
        header[name] = {"dtype": net.dtype.upper(), "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    (folder / "weights.head").write_bytes(struct.pack("<Q", len(text)) + text)
    (folder / "weights.bytes").write_text(f"{end}\n")


def add_timing(folder: Path, model: Model, dtype: str) -> None:
    net = Network(dtype)
    folder.mkdir(parents=True)
    (folder / "model.fg").write_text(net.text(model(net)))
    (folder / "layers").write_text("".join(net.layers))
    if net.weights:
        write_weights_header(net, folder)
    if model in MEMORY_BOUND.values():
        (folder / "memory_bound").touch()


def add_timings(folder: Path) -> None:
    for dtype, models in {"f32": PRODUCTS | ROWS | MEMORY_BOUND, "f16": PRODUCTS}.items():
        for name, model in models.items():
            add_timing(folder / f"timings/{dtype}-{name}", model, dtype)
