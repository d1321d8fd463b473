"""Makes cases of mindcv's architectures, with seeded weights: those named, or the ten in docs/performance.md."""

from pathlib import Path
from typing import Any

import numpy as np
from recording import make_cases, record, rng_for
from workloads.weights import images

TIMED = """convnext_tiny ghostnet_050 inception_v3 mlp_mixer_s_p32 pit_ti regnet_y_200mf resnest14 shufflenet_v2_x0_5
    swin_tiny vgg11"""
# With those, a small member of each family in mindcv 0.3.0 that MindSpore 2.10 can export.
OTHERS = """BiT_resnet50 cait_xxs24_224 cmt_tiny coat_lite_tiny convit_tiny convnextv2_atto crossvit_9 densenet121 dpn92
    edgenext_xx_small efficientnet_b0 googlenet hrnet_w32 inception_v4 mae_b_16_224_finetune mixnet_s mnasnet_050
    mobilenet_v1_025 mobilenet_v2_050_224 mobilenet_v3_small_075 mobilevit_xx_small nasnet_a_4x1056 pnasnet
    poolformer_s12 pvt_v2_b0 repmlp_t224 repvgg_a0 res2net50 resnet18 resnetv2_50 seresnet18 shufflenet_v1_g3_05
    skresnet18 squeezenet1_1 swinv2_tiny_window8 visformer_tiny vit_b_32_224 xception xcit_tiny_12_p16_224"""
# The side of the square input, where it is not 224.
SIDES = {
    "cmt_tiny": 160,
    "crossvit_9": 240,
    "edgenext_xx_small": 256,
    "mobilevit_xx_small": 256,
    "swinv2_tiny_window8": 256,
    "xception": 299,
    "inception_v3": 299,
    "inception_v4": 299,
}


def seed_weights(cell: Any, name: str) -> None:
    """Gives trainable weights and batch-norm statistics values that keep the activations at a useful size."""
    import mindspore as ms

    for key, weight in cell.parameters_and_names():
        rng, shape, leaf = rng_for(name + key), tuple(weight.shape), key.rsplit(".", 1)[-1]
        if weight.dtype not in (ms.float16, ms.float32, ms.float64):
            continue
        if leaf in ("gamma", "moving_variance", "running_var"):
            value = rng.uniform(0.5, 1.5, shape)
        elif weight.requires_grad or leaf in ("moving_mean", "running_mean"):
            value = rng.normal(0, 0.1 if len(shape) < 2 else np.prod(shape[1:]) ** -0.5, shape)
        else:
            continue
        weight.set_data(ms.Tensor(np.asarray(value), weight.dtype))


def make(name: str, folder: Path) -> None:
    import mindcv

    net, side = mindcv.create_model(name).set_train(False), SIDES.get(name, 224)
    seed_weights(net, name)
    # `images` makes whole blocks of 8 x 8 pixels, so a larger image is cropped.
    image = images(rng_for(name), 1, 3, side + 8, side + 8)[:, :, :side, :side].copy()
    record(folder, lambda: net, [[image]], {"about": f"mindcv's {name} on one {side}x{side} image.", "tolerance": 1e-4})


if __name__ == "__main__":
    make_cases(make, sorted(f"{TIMED} {OTHERS}".split()), TIMED.split())
