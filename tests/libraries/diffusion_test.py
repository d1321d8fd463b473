import json

import diffusers
import fgc
import mindone.diffusers
import mindspore as ms
import numpy as np
import torch
import transformers

WORDS = "a red boat on the sea"


def small_pipeline(folder):
    torch.manual_seed(0)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = ["<|startoftext|>", "<|endoftext|>", *letters]
    (folder / "vocab.json").write_text(json.dumps({word: i for i, word in enumerate(vocabulary)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
    text = transformers.CLIPTextConfig(**sizes, vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=1)
    return diffusers.StableDiffusionPipeline(
        tokenizer=transformers.CLIPTokenizer(folder / "vocab.json", folder / "merges.txt", model_max_length=24),
        text_encoder=transformers.CLIPTextModel(text).eval(),
        unet=diffusers.UNet2DConditionModel(
            sample_size=16,
            block_out_channels=(32, 64),
            layers_per_block=1,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=32,
        ).eval(),
        vae=diffusers.AutoencoderKL(
            block_out_channels=(32, 64),
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
        ).eval(),
        scheduler=diffusers.DDIMScheduler(beta_schedule="scaled_linear", clip_sample=False, steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def test_stable_diffusion_draws_pytorchs_image(tmp_path):
    theirs = small_pipeline(tmp_path)
    theirs.save_pretrained(tmp_path / "pipeline")
    noise = np.random.default_rng(0).normal(size=(1, 4, 16, 16)).astype("f4")
    options = {"num_inference_steps": 5, "output_type": "np", "return_dict": True}
    wanted = theirs(WORDS, latents=torch.tensor(noise), **options).images
    with fgc.eager():
        ours = mindone.diffusers.StableDiffusionPipeline.from_pretrained(tmp_path / "pipeline")
        ours.text_encoder, ours.unet = fgc.jit(ours.text_encoder), fgc.jit(ours.unet)
        ours.vae.decode = fgc.jit(ours.vae.decode)
        got = ours(WORDS, latents=ms.Tensor(noise), **options).images
    assert wanted.std() > 0.05
    np.testing.assert_allclose(got, wanted, atol=2e-4)
    assert fgc.explain(ours.unet).programs == 1
