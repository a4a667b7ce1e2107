"""Write the tiny random Llama models and the adapter that these examples read. Needs numpy, ml_dtypes and safetensors."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

DATA = Path(__file__).parent.parent / "data"
VOCABULARY = 16
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def weights(width: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    norms = ["model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm", "model.norm"]
    linears = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    values = {"model.embed_tokens.weight": random.normal(0, 0.02, (VOCABULARY, width))}
    values |= {f"model.layers.0.{name}.weight": random.normal(0, 0.02, (width, width)) for name in linears}
    values |= {f"{name}.weight": np.ones(width) for name in norms}
    return {name: value.astype(ml_dtypes.bfloat16) for name, value in values.items()}


def in_fp8(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Quantize as DeepSeek does. Each matrix is one short block."""
    scales = {
        name: np.abs(value.astype(np.float32)).max(keepdims=True) / 448 for name, value in tensors.items() if "_proj" in name
    }
    codes = {name: (tensors[name] / scale).astype(ml_dtypes.float8_e4m3fn) for name, scale in scales.items()}
    return tensors | codes | {f"{name}_scale_inv": scale for name, scale in scales.items()}


def save(folder: Path, tensors: dict[str, np.ndarray], width: int, **more: object) -> None:
    folder.mkdir(exist_ok=True)
    weight_map = {name: f"model-{1 + (2 * i >= len(tensors)):05}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for file in set(weight_map.values()):
        save_file({name: tensors[name] for name in tensors if weight_map[name] == file}, folder / file, {"format": "pt"})
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": width,
        "intermediate_size": width,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "tie_word_embeddings": True,
        "vocab_size": VOCABULARY,
    }
    index = {"metadata": {"total_size": sum(value.nbytes for value in tensors.values())}, "weight_map": weight_map}
    texts = {"config": config | more, "model.safetensors.index": index, "generation_config": {"eos_token_id": 2}}
    for name, content in texts.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")


def save_adapter(folder: Path, width: int, rank: int) -> None:
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(1)
    targets = ["q_proj", "v_proj"]
    tensors = {
        f"base_model.model.model.layers.0.self_attn.{target}.lora_{side}.weight": random.normal(0, 0.02, shape).astype(np.float32)
        for target in targets
        for side, shape in (("A", (rank, width)), ("B", (width, rank)))
    }
    save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": 2 * rank, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    save(DATA / "tiny-llama", weights(128), 128)
    save(DATA / "tiny-llama-fp8", in_fp8(weights(16)), 16, quantization_config=FP8)
    save_adapter(DATA / "tiny-llama-lora", 128, 4)
