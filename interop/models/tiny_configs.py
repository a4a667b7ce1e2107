"""Shrinks the default config of an architecture. Sides stay multiples of 128, so that every scheme fits."""

import copy
from collections.abc import Iterator
from typing import Any

import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

type Settings = dict[str, Any]

LAYERS = 2
WIDTH = 256
EXPERTS = 4


def _each(value: int, keys: str) -> Settings:
    return dict.fromkeys(keys.split(), value)


LAYER_COUNTS = """num_hidden_layers num_layers n_layer n_layers depth encoder_layers decoder_layers num_decoder_layers
    num_encoder_layers encoder_num_hidden_layers decoder_num_hidden_layers num_blocks conf_num_hidden_layers"""
SIZES = (
    _each(LAYERS, LAYER_COUNTS)
    | _each(
        WIDTH,
        """hidden_size d_model n_embd dim embed_dim emb_dim hidden_dim embedding_size embedding_dim word_embed_proj_dim
        projection_dim out_hidden_size output_hidden_size lru_width attention_hidden_size q_lora_rank kv_lora_rank o_lora_rank
        pooler_hidden_size d_embed hidden_size_per_layer_input input_embedding_size output_embedding_size
        cross_attention_hidden_size encoder_hidden_size decoder_hidden_size mm_embed_dim output_proj_dims text_hidden_size
        projector_output_dim projector_input_dim projection_size""",
    )
    | _each(
        384,
        """intermediate_size ffn_dim d_ff n_inner d_inner dff ffn_hidden_size encoder_ffn_dim decoder_ffn_dim mlp_dim
        moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp dim_ff
        expert_ffn_hidden_size moe_shared_expert_intermediate_size dense_intermediate_size feed_forward_size block_ff_dim
        expert_intermediate_size prefix_dense_intermediate_size""",
    )
    | _each(
        2,
        """num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads decoder_attention_heads
        num_key_value_heads num_kv_heads kv_n_heads encoder_num_attention_heads decoder_num_attention_heads
        encoder_num_key_value_heads decoder_num_key_value_heads num_global_key_value_heads linear_num_key_heads
        linear_num_value_heads linear_num_heads index_n_heads swa_num_attention_heads swa_num_key_value_heads""",
    )
    | _each(128, "head_dim d_kv d_head dim_head kv_channels global_head_dim linear_key_head_dim linear_value_head_dim")
    | _each(512, "vocab_size vocab_size_per_layer_input src_vocab_size tgt_vocab_size decoder_vocab_size entity_vocab_size")
    | _each(256, "max_position_embeddings n_positions max_seq_len")
    # Every token goes to every expert, so that rounding cannot change the choice.
    | _each(
        EXPERTS,
        """num_experts num_local_experts n_routed_experts moe_num_experts num_experts_per_tok moe_top_k moe_topk moe_k
        top_k_experts num_experts_per_token""",
    )
    | _each(1, "n_group topk_group first_k_dense_replace num_dense_layers n_shared_experts")
    | _each(16, "mamba_chunk_size chunk_size mamba_d_state state_size ssm_state_size")
    | _each(32, "max_source_positions")
)
# These are None by default in some architectures, which then cannot be built.
REQUIRED = {"n_routed_experts", "num_experts_per_tok", "n_group", "topk_group", "num_experts", "top_k_experts", "vocab_size"}
REQUIRED |= {"n_shared_experts", "num_key_value_heads", "head_dim", "moe_intermediate_size", "expert_intermediate_size"}
# These follow from the number of layers.
DERIVED = {"out_features", "out_indices", "stage_names", "per_layer_config"}

# What the rules above get wrong. A name with a colon is a second form of an architecture, made of other parts.
MAMBA2 = {"mamba_n_heads": 8, "mamba_d_head": 64}
NO_KERNELS = {"use_mamba_kernels": False}
TWO_KINDS = {"layer_types": ["sliding_attention", "full_attention"], "num_kv_shared_layers": 0}
IMAGE_TOKENS = {"vocabulary_map": {"<image>": 300, "<|extra_200|>": 301}}
SMALL_SWIN = {"embed_dim": 128, "depths": [1, 1], "num_heads": [2, 2], "image_size": 32, "window_size": 4, "hidden_size": 256}
CROSS = {"is_decoder": True, "add_cross_attention": True}
SHARED_BLOCK = {"attention_hidden_size": 2 * WIDTH, "attention_head_dim": WIDTH}
BYTES = {"hidden_size_global": WIDTH, "cross_attn_k": 1}


def _rope(*sections: int) -> Settings:
    key = "rope_scaling" if transformers.__version__.startswith("4.") else "rope_parameters"
    return {key: {"rope_type": "default", "mrope_section": list(sections)}}


def _part(model_type: str, **changes: Any) -> Settings:
    return {"model_type": model_type, **changes}


def _text_and_whole(model_type: str, changes: Settings) -> dict[str, Settings]:
    return {f"{model_type}_text": changes, model_type: {"text_config": changes}}


OVERRIDES: dict[str, Settings] = {
    "bamba": MAMBA2 | {"attn_layer_indices": [1]},
    "blt": {"encoder_hash_byte_group_vocab": 512, "cross_attn_k": 1, "use_cache": False}
    | {"encoder_config": BYTES, "decoder_config": BYTES},
    "chameleon": IMAGE_TOKENS,
    "codegen": {"n_head": 4},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "ffn_config": {"hidden_size": WIDTH}},
    "donut-swin": SMALL_SWIN,
    "emu3": IMAGE_TOKENS | {"vq_config": {"base_channels": 32, "channel_multiplier": [1, 1], "codebook_size": 64}},
    "encoder-decoder": {"encoder": _part("bert"), "decoder": _part("bert", **CROSS)},
    "esm": {"pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": MAMBA2 | {"mamba_d_ssm": 512},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "granitemoehybrid": MAMBA2 | {"layer_types": ["mamba", "attention"]},
    "jamba": NO_KERNELS | {"attn_layer_offset": 1, "attn_layer_period": 2},
    "jetmoe": {"num_attention_heads": 2 * EXPERTS},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "longcat_flash": {"num_layers": 1, "zero_expert_num": 0},
    "mamba2": {"num_heads": 4, "n_groups": 1},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "mllama": {"text_config": {"cross_attention_layers": [1], "rope_scaling": {"rope_type": "default", "rope_theta": 1e4}}},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "swin": SMALL_SWIN,
    "swinv2": SMALL_SWIN,
    "vision-encoder-decoder": {"encoder": _part("vit"), "decoder": _part("gpt2", **CROSS)},
    "vision-encoder-decoder:donut": {"encoder": _part("donut-swin"), "decoder": _part("mbart", **CROSS)},
    "vision-encoder-decoder:trocr": {"encoder": _part("vit"), "decoder": _part("trocr", **CROSS)},
    "wav2vec2-bert": {"vocab_size": 512},
    "xmod": {"default_language": "en_XX"},
    "zamba": NO_KERNELS | {"num_hidden_layers": 6, "layers_block_type": ["mamba", "mamba", "hybrid"] * 2} | SHARED_BLOCK,
    "zamba2": {"layers_block_type": ["mamba", "hybrid"], "hybrid_layer_ids": [1], "mamba_headdim": 64} | SHARED_BLOCK,
    "zaya": {"num_experts_per_tok": 1},
    "gemma3n_text": TWO_KINDS,
    "gemma3n": {
        "text_config": TWO_KINDS | {"activation_sparsity_pattern": [0.0, 0.0]},
        "vision_config": {"architecture": "test_resnet", "vocab_offset": 256, "vocab_size": 128},
        "audio_config": {"vocab_offset": 384, "vocab_size": 128},
    },
    **_text_and_whole("gemma4", TWO_KINDS),
    **_text_and_whole("gemma4_unified", TWO_KINDS),
    **_text_and_whole("glm4v", _rope(8, 12, 12) | {"partial_rotary_factor": 0.5}),
    **_text_and_whole("glm4v_moe", _rope(8, 12, 12)),
    **_text_and_whole("qwen2_vl", _rope(16, 24, 24)),
    **_text_and_whole("qwen2_5_vl", _rope(16, 24, 24)),
    **_text_and_whole("qwen3_vl", _rope(24, 20, 20)),
    **_text_and_whole("qwen3_vl_moe", _rope(24, 20, 20)),
}


def _shrink(settings: Settings) -> Settings:
    layers = next((settings[key] for key in LAYER_COUNTS.split() if isinstance(settings.get(key), int)), None)
    small: Settings = {}
    for key, value in settings.items():
        if key in DERIVED:
            continue
        is_number = isinstance(value, int) and not isinstance(value, bool)
        if isinstance(value, dict) and key not in ("id2label", "label2id"):
            small[key] = _shrink(value)
        elif key in SIZES and ((is_number and value > 0) or (value is None and key in REQUIRED)):
            small[key] = SIZES[key]
        elif is_number and str(key).endswith(("token_id", "token_index")) and value >= 256:
            small[key] = 256 + value % 256
        elif isinstance(value, list | tuple) and len(value) == layers:
            # Keep two kinds of layer, if there are several.
            small[key] = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
        else:
            small[key] = value
    if small.get("qk_rope_head_dim") and "head_dim" in small:
        small["head_dim"] = settings["head_dim"]  # in latent attention, it is only the rotated part
    return small


def _merge(settings: Settings, changes: Settings) -> Settings:
    merged = dict(settings)
    for key, value in changes.items():
        if isinstance(value, dict) and "model_type" in value:
            merged[key] = _merge(tiny_settings(value["model_type"]), {k: v for k, v in value.items() if k != "model_type"})
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def _drop_common_keys(settings: Settings, kind: Any) -> None:
    """Drop the keys that every config has from the parts, since some parts refuse them."""
    common = transformers.PretrainedConfig().to_dict()
    for part in (settings[key] for key in kind.sub_configs if isinstance(settings.get(key), dict)):
        has_head = "vocab_size" in part
        kept = ("model_type", "tie_word_embeddings") if has_head else ("model_type",)
        for key in [key for key in part if key in common and key not in kept and part[key] == common[key]]:
            del part[key]


def tiny_settings(architecture: str) -> Settings:
    kind = CONFIG_MAPPING[architecture.partition(":")[0]]
    defaults = {} if kind.has_no_defaults_at_init else kind().to_dict()
    _drop_common_keys(defaults, kind)
    return _merge(_shrink(defaults), OVERRIDES.get(architecture, {}))


def tiny_config(architecture: str, changes: Settings | None = None) -> Any:
    settings = _merge(tiny_settings(architecture), changes or {})
    return CONFIG_MAPPING[architecture.partition(":")[0]].from_dict(copy.deepcopy(settings))


# Settings that add or remove layers, besides the switches that variants finds for itself.
CHOICES: Settings = {
    "feed_forward_proj": "gated-gelu",
    "mlp_only_layers": [0],
    "moe_layers": [1],
    "word_embed_proj_dim": WIDTH // 2,
    "embedding_size": WIDTH // 2,
    "moe_num_shared_experts": 1,
}


def variants(settings: Settings) -> Iterator[Settings]:
    """Give changes to the settings that may give the model other layers."""
    for key, value in settings.items():
        if key.startswith(("output_", "return_", "use_cache", "torchscript", "is_encoder_decoder")):
            continue
        if key == "add_cross_attention":
            yield CROSS
        elif key in CHOICES:
            yield {key: CHOICES[key], "is_gated_act": True} if key == "feed_forward_proj" else {key: CHOICES[key]}
        elif isinstance(value, bool):
            yield {key: not value}
        elif key.endswith("lora_rank") and value:
            yield {key: None}
        elif key in SIZES and not value:
            yield {key: SIZES[key]}
        elif key in ("text_config", "vision_config"):
            yield from ({key: changes} for changes in variants(value or {}))
