"""Generate GGUF models with random weights, for the tests and the benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Model:
    """A model in the layout of Llama. With `extra` tensors, llama.cpp quantizes it but cannot run it."""

    architecture: str = "llama"
    dtype: str = "F16"
    layers: int = 2
    width: int = 256
    hidden: int = 256
    heads: int = 4
    key_heads: int = 2
    vocabulary: int = 320
    experts: int = 0
    tied: bool = False
    fused: bool = False
    extra: tuple[tuple[str, Shape], ...] = ()

    def tensors(self) -> Iterator[tuple[str, Shape]]:
        """Yield names and shapes, in another order than the one llama-quantize writes."""
        yield "token_embd.weight", (self.vocabulary, self.width)
        for layer in sorted(range(self.layers), key=str):
            for name, shape in self.layer_tensors():
                yield f"blk.{layer}.{name}.weight", shape
        yield "output_norm.weight", (self.width,)
        if not self.tied:
            yield "output.weight", (self.vocabulary, self.width)
        yield from self.extra

    def layer_tensors(self) -> Iterator[tuple[str, Shape]]:
        width, keys = self.width, self.width // self.heads * self.key_heads
        yield "attn_norm", (width,)
        if self.fused:
            yield "attn_qkv", (width + 2 * keys, width)
        else:
            yield from [("attn_q", (width, width)), ("attn_k", (keys, width)), ("attn_v", (keys, width))]
        yield "attn_output", (width, width)
        yield "ffn_norm", (width,)
        stack, suffix = ((self.experts,), "_exps") if self.experts else ((), "")
        if self.experts:
            yield "ffn_gate_inp", (self.experts, width)
        yield "ffn_gate" + suffix, (*stack, self.hidden, width)
        yield "ffn_up" + suffix, (*stack, self.hidden, width)
        yield "ffn_down" + suffix, (*stack, width, self.hidden)

    def write(self, path: Path) -> Path:
        """Write the model, holding one tensor at a time."""
        writer = gguf.GGUFWriter(path, self.architecture)
        self.add_keys(writer)
        for name, shape in self.tensors():
            kind = self.type_of(name, shape)
            size = int(np.prod(shape)) * gguf.GGML_QUANT_SIZES[kind][1]
            writer.add_tensor_info(name, shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        random = np.random.default_rng(0)
        for name, shape in self.tensors():
            writer.write_tensor_data(gguf.quantize(weights(random, shape), self.type_of(name, shape)))
        writer.close()
        return path

    def type_of(self, name: str, shape: Shape) -> gguf.GGMLQuantizationType:
        return gguf.GGMLQuantizationType["F32" if len(shape) == 1 or "ffn_gate_inp" in name else self.dtype]

    def add_keys(self, writer: gguf.GGUFWriter) -> None:
        writer.add_file_type({"F32": 0, "F16": 1, "BF16": 32}[self.dtype])
        writer.add_block_count(self.layers)
        writer.add_context_length(256)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.hidden)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_layer_norm_eps(1e-5)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(2)
        tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
        words = self.vocabulary - len(tokens)
        writer.add_tokenizer_model("llama")
        writer.add_token_list(tokens + [f"word{i}" for i in range(words)])
        writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * words)
        writer.add_token_scores([0.0] * self.vocabulary)


def weights(random: np.random.Generator, shape: Shape) -> NDArray[Any]:
    """Normal values, with some rows of zeros and some of outliers."""
    values = random.standard_normal(shape, dtype=np.float32)
    values *= 0.02
    if len(shape) > 1:
        values[..., 5::61, :] = 0
        values[..., 7::53, ::17] *= 30
    return values
