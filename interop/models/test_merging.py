"""Means against NumPy, and fused layers against transformers. $TPROC is the program."""

import ml_dtypes
import numpy as np
import pytest
import torch
import transformers
from test_lora import LLAMA, assert_same_logits, make_base, refusal
from test_models import assert_same_bits, convert, load, tproc, weights_of

ATTENTION = '["*.q_proj.*", "*.k_proj.*", "*.v_proj.*"]'
MLP = '["*.gate_proj.*", "*.up_proj.*"]'


def rounded_once(exact, dtype):
    if dtype != torch.bfloat16:
        return torch.from_numpy(exact.astype(torch.empty(0, dtype=dtype).numpy().dtype))
    # PyTorch and ml_dtypes both go through float32, which rounds twice.
    fraction, exponent = np.frexp(exact)
    digits = ml_dtypes.finfo(ml_dtypes.bfloat16).nmant + 1
    return torch.from_numpy(np.ldexp(np.rint(np.ldexp(fraction, digits)), exponent - digits)).bfloat16()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("weights", [None, [1, 2, 4], [0.7, 0.6, -0.2]], ids=str)
def test_a_mean_is_rounded_once(tmp_path, dtype, weights):
    folders = [tmp_path / f"checkpoint-{step}" for step in (500, 1000, 1500)]
    for seed, folder in enumerate(folders):
        torch.manual_seed(seed)
        transformers.LlamaForCausalLM(LLAMA).to(dtype).save_pretrained(folder, max_shard_size=f"{seed + 1}MB")
    flags = ["--weights", ",".join(map(str, weights))] if weights else []
    tproc("convert", tmp_path / "checkpoint-*", "-o", f"{tmp_path}/out/", "--join", "mean", *flags)
    inputs = [weights_of(folder) for folder in folders]
    exact = {name: np.average([each[name].double().numpy() for each in inputs], axis=0, weights=weights) for name in inputs[0]}
    assert_same_bits(weights_of(tmp_path / "out"), {name: rounded_once(value, dtype) for name, value in exact.items()})


def test_a_llama_becomes_a_phi3_and_back(tmp_path):
    llama = make_base(tmp_path / "base", LLAMA)
    fuse = "--fuse", f'{{from: {ATTENTION}, to: "*.qkv_proj.*"}}', "--fuse", f'{{from: {MLP}, to: "*.gate_up_proj.*"}}'
    assert "model_type" in refusal(tmp_path, *fuse, "--config", "{}")
    settings = "{model_type: phi3, architectures: [Phi3ForCausalLM], pad_token_id: null}"
    phi = convert(tmp_path / "base", tmp_path / "phi", *fuse, "--config", settings)
    assert isinstance(load(phi), transformers.Phi3ForCausalLM)
    assert_same_logits(load(phi), llama)

    unfuse = (
        *("--unfuse", f'{{from: "*.qkv_proj.*", to: {ATTENTION}, sizes: [256, 128, 128]}}'),
        *("--unfuse", f'{{from: "*.gate_up_proj.*", to: {MLP}, sizes: [384, 384]}}'),
    )
    back = convert(phi, tmp_path / "back", *unfuse, "--config", "{model_type: llama, architectures: [LlamaForCausalLM]}")
    assert_same_bits(load(back).state_dict(), llama.state_dict())
