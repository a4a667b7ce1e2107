"""Write a tiny random Llama as PyTorch saves it in three ways. Needs torch and transformers, and PYTHONPATH=bench."""

import shutil
from pathlib import Path

import torch
import transformers
from torch.distributed.device_mesh import init_device_mesh

import ranks

DATA = Path(__file__).parent.parent / "data"


def llama() -> transformers.PreTrainedModel:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        architectures=["LlamaForCausalLM"],
        vocab_size=10,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config)


def training_state() -> dict[str, object]:
    model = llama()
    optimizer = torch.optim.AdamW(model.model.norm.parameters())
    model(torch.tensor([[1, 2]])).logits.sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}


def sharded_state() -> dict[str, object]:
    mesh = init_device_mesh("cpu", (ranks.RANKS,))
    weights = llama().state_dict()
    model = {name: ranks.shard(value, mesh, 1 if "down_proj" in name else 0) for name, value in weights.items()}
    moments = {"model.norm.weight": {"exp_avg": ranks.shard(torch.zeros(8), mesh, 0)}}
    return {"model": model, "optimizer": {"state": moments}, "epoch": 3}


if __name__ == "__main__":
    torch.save(training_state(), DATA / "checkpoint.pt")
    llama().save_pretrained(DATA / "tiny-llama-bin", safe_serialization=False, max_shard_size=1500)
    shutil.rmtree(DATA / "tiny-llama-dcp", ignore_errors=True)
    ranks.save(sharded_state, DATA / "tiny-llama-dcp")
    llama().config.save_pretrained(DATA / "tiny-llama-dcp")
