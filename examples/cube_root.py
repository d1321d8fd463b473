"""Exports cube_root.mindir. This needs MindSpore; running the export with fgc does not."""

import mindspore as ms


def cube_root(a: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
    """Newton's method, for as many steps as the data needs."""
    x, steps = a, ms.Tensor(0, ms.int32)
    while (x * x * x / a - 1).abs().max() > 1e-6:
        x = (2 * x + a / (x * x)) / 3
        steps = steps + 1
    return x, steps


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.export(cube_root, ms.Tensor(shape=[None], dtype=ms.float32), file_name="cube_root", file_format="MINDIR")
