"""Makes a small PyTorch model of any architecture in Hugging Face's transformers, with inputs for it."""

import inspect
import re
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import torch
import transformers

Arrays = dict[str, Any]

MOST_WEIGHTS = 100_000_000
VOCABULARY = 128

# By the name of a setting. The first table alone is tried if a model cannot take both.
DEPTH = {
    r"(num|n)_(hidden_|decoder_|encoder_)?(layers?|blocks)|(en|de)coder_layers|depth": 2,
    r"(\w+_)?vocab_size": VOCABULARY,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 4,
    r"num_experts_per_tok(en)?|moe_k|moe_topk|num_selected_experts": 2,
    r"n_group|topk_group|first_k_dense_replace": 1,
    r"num_queries": 8,
}
WIDTH = {
    r"hidden_(size|dim)|d_model|n_embd|embed(ding)?_(dim|size)|emb_dim|dim|word_embed_proj_dim|projection_dim": 64,
    r"(num|n)_(attention_|decoder_|encoder_)?heads?|(en|de)coder_attention_heads|num_(key_value|kv)_heads": 4,
    r"head_dim|d_kv|d_head|kv_channels|v_head_dim|qk_(nope|rope)_head_dim|(kv|q)_lora_rank": 16,
    r"rotary_dim": 8,
    r"\w*intermediate_size(_mlp)?|d_ff|d_inner|n_inner|(\w+_)?ffn_dim|ffn_hidden_size|dff|mlp_dim": 96,
    r"attention_hidden_size|cross_attention_hidden_size|out_hidden_size|(\w+_)?projection_dim|mamba_d_ssm": 64,
    r"mamba_d_state|state_size|mamba_chunk_size|chunk_size|linear_(key|value)_head_dim|mamba_dt_rank": 16,
    r"mamba_n_heads|attention_heads|linear_num_(key|value)_heads": 4,
    r"image_size": 64,
    r"patch_size": 8,
}


# Settings that some defaults leave out, though their models cannot do without them.
NEEDED = {"head_dim": 16, "num_key_value_heads": 4, "vocab_size": VOCABULARY, "n_shared_experts": 1}
NEEDED |= {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}


_ENCODER = {"model_type": "bert"}
_DECODER = {"model_type": "roberta", "is_decoder": True, "add_cross_attention": True}
_MAMBA = {"use_mamba_kernels": False, "attn_layer_period": 2, "attn_layer_offset": 1}
# By the type of a configuration: what cannot be made without arguments, and what the rules would break.
PARTS: dict[str, dict[str, dict[str, Any]]] = {
    "encoder-decoder": {"encoder": _ENCODER, "decoder": _DECODER},
    "speech-encoder-decoder": {"encoder": {"model_type": "wav2vec2"}, "decoder": _DECODER},
    "vision-encoder-decoder": {"encoder": {"model_type": "deit"}, "decoder": _DECODER},
    "vision-text-dual-encoder": {"vision_config": {"model_type": "deit"}, "text_config": _ENCODER},
}
SETTINGS: dict[str, dict[str, Any]] = {
    "apertus": {"hidden_act": "silu"},
    "chameleon": {"vocabulary_map": {"<image>": 127}},
    "esm": {"pad_token_id": 1, "mask_token_id": 2, "intermediate_size": 96},
    "glm4v_text": {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 1, 1]}, "partial_rotary_factor": 0.5},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "jamba": _MAMBA | {"expert_layer_period": 2, "expert_layer_offset": 1},
    "jetmoe": {"num_experts_per_tok": 1},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "mllama_text_model": {"cross_attention_layers": [1], "rope_scaling": {"rope_type": "default"}},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "perceiver": {"num_latents": 8, "d_latents": 64, "num_self_attends_per_block": 2},
    "qwen3": {"use_cache": False},
    "qwen3_next": {"layer_types": ["linear_attention", "full_attention"]},
    "tvp": {"type_vocab_size": 2},
    "vitpose_backbone": {"image_size": [64, 64], "patch_size": [8, 8]},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_heads": 2},
    "xmod": {"default_language": "en_XX"},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"], "hybrid_layer_ids": [1], "mamba_headdim": 16},
}


def _fitted(small: dict[str, Any]) -> dict[str, Any]:
    """Brings the settings that depend on the shrunk ones into line."""
    if stages := len(small.get("out_indices") or ()):
        is_staged = "depths" in small or "num_hidden_layers" not in small
        small |= {} if is_staged else {"num_hidden_layers": max(stages, 2), "out_indices": list(range(1, stages + 1))}
        small["out_features"] = None
    if small.get("attention_types"):
        small["attention_types"] = [[["global", "local"], 1]]
    if small.get("mamba_n_heads") == 4:
        small["mamba_d_head"] = "auto"
    if "_vl" in small.get("model_type", "") and "rope_scaling" in small:
        small["rope_scaling"] = {"rope_type": "default", "mrope_section": [2, 3, 3]}
    return small | SETTINGS.get(small.get("model_type", ""), {})


def _defaults(kind: Any) -> dict[str, Any]:
    parts = PARTS.get(kind.model_type, {})
    made = {name: transformers.AutoConfig.for_model(**part).to_dict() for name, part in parts.items()}
    return dict(kind(**made).to_dict())


def _shrunk(settings: dict[str, Any], rules: dict[str, int], needed: Container[str]) -> dict[str, Any]:
    small = {}
    for name, value in settings.items():
        limit = next((size for pattern, size in rules.items() if re.fullmatch(pattern, name)), None)
        if isinstance(value, dict):
            value = _shrunk(value, rules, needed) if name.endswith(("config", "coder")) else value
        elif type(value) is int and limit is not None:
            value = min(value, limit)
        elif type(value) is int and re.search(r"token_(id|index)|_index$|padding_idx", name) and value >= VOCABULARY:
            value = VOCABULARY - 1 - value % 16
        elif name in ("layer_types", "no_rope_layers", "attention_layers", "layers_block_type", "eos_token_id"):
            value = (
                [min(item, 2) if type(item) is int else item for item in value[:2]] if type(value) is list else value
            )
        elif value is None and name in needed:
            value = NEEDED[name]
        elif name == "depths" and value:
            value = [min(depth, 2) for depth in value]
        small[name] = value
    return _fitted(small)


def small_models(kind: Any) -> Iterator[Any]:
    """Each is a try, and may be an exception."""
    for rules, needed in ((DEPTH | WIDTH, ()), (DEPTH | WIDTH, NEEDED), (DEPTH, ())):
        try:
            settings = _shrunk(_defaults(kind.config_class), rules, needed)
            config = kind.config_class.from_dict(settings, attn_implementation="eager")
            with torch.device("meta"):
                count = sum(weight.numel() for weight in kind(config).parameters())
            if count > MOST_WEIGHTS:
                raise ValueError(f"it still has {count:,} weights")
            torch.manual_seed(0)
            model = kind(config).float().eval()
            with torch.no_grad():
                for weight in model.parameters():  # Or zeros, ones and tiny weights would hide mistakes.
                    if weight.is_floating_point():
                        weight += torch.randn_like(weight) * (
                            0.5 / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.05
                        )
            yield model
        except Exception as failure:
            yield failure


def _image(config: Any, rows: int, random: np.random.Generator) -> Any:
    config = getattr(config, "vision_config", None) or config
    size = getattr(config, "image_size", None) or 64
    shape = (getattr(config, "num_channels", 3), *(size if isinstance(size, (tuple, list)) else (size, size)))
    return random.normal(size=(rows, *([config.num_frames] if hasattr(config, "num_frames") else []), *shape))


def inputs_for(model: Any, rows: int, length: int) -> Iterator[Arrays]:
    """The fullest first."""
    random, config = np.random.default_rng(length), model.config
    takes = inspect.signature(model.forward).parameters
    mask = np.ones((rows, length), "i8")
    mask[0, -2:] = 0
    words = min(getattr(config, "vocab_size", None) or 90, 90)
    text = {"input_ids": random.integers(3, words, (rows, length)), "attention_mask": mask}
    answer = {"decoder_input_ids": random.integers(3, words, (rows, length - 3))}
    bins: Any = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", 80)
    frames = 2 * getattr(config, "max_source_positions", 20)
    others = [
        {"pixel_values": _image(config, rows, random)},
        {"pixel_values_videos": random.normal(size=(rows, 2, 3, 64, 64))},
        {"bbox": np.sort(random.integers(0, 100, (rows, length, 4)))},
        {"input_values": random.normal(size=(rows, getattr(config, "max_length", 0) or 1, bins))},
        {"input_values": random.normal(size=(rows, 400 * length))},
        {"input_values": random.normal(size=(rows, 1, 400 * length))},
        {"input_features": random.normal(size=(rows, bins, frames))},
        {
            "input_features": random.normal(
                size=(rows, 4 * length, getattr(config, "feature_projection_input_dim", bins))
            )
        },
    ]
    others.append(others[0] | others[2])
    pairs = {"pixel_values": random.normal(size=(rows, 2, 3, 64, 64))}
    for choice in [*(text | other for other in others), *others, text, pairs]:
        main = [name for name in choice if name != "attention_mask"]
        if all(name in takes for name in main):
            arrays = {name: x for name, x in (choice | answer).items() if name in takes}
            yield {name: x.astype("f4") if x.dtype == "f8" else x for name, x in arrays.items()}
