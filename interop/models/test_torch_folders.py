"""Folders of pickles, and distributed checkpoints, against the libraries that load them. $TPROC is the program."""

import re
import shlex
import shutil

import diffusers
import peft
import pytest
import sentence_transformers
import torch
import torch.distributed.checkpoint as dcp
import transformers
from safetensors import safe_open
from sentence_transformers import models as modules
from test_models import SIZES, TOKENS, assert_same_bits, convert, load, scheme_flags, tproc, weights_of
from test_other_folders import files_of, tiny_pipeline
from test_torch import flatten
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import ranks

CONFIGS = {
    "llama": transformers.LlamaConfig(**SIZES),
    "tied": transformers.Qwen2Config(**SIZES, tie_word_embeddings=True),
    "tied_by_default": transformers.GPT2Config(vocab_size=200, n_embd=32, n_layer=2, n_head=2),
}
UNWRAP = ["--tensors", "model.*", "--rename", r'{from: ^model\., to: ""}']


def model_of(name):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[name])


@pytest.mark.parametrize("size", ["1GB", "300KB"])
@pytest.mark.parametrize("name", CONFIGS)
def test_transformers(name, size, tmp_path):
    model = model_of(name)
    model.save_pretrained(tmp_path / "in", safe_serialization=False, max_shard_size=size)
    model.save_pretrained(tmp_path / "want", max_shard_size=size)
    for other in ("training_args.bin", "optimizer.pt"):
        torch.save({"lr": 1}, tmp_path / "in" / other)
    out = convert(tmp_path / "in", tmp_path / "out")
    assert files_of(out) == files_of(tmp_path / "want")
    assert weights_of(out).keys() - weights_of(tmp_path / "want").keys() == ({"lm_head.weight"} if "default" in name else set())
    assert all(safe_open(file, "pt").metadata() == {"format": "pt"} for file in out.glob("*.safetensors"))
    assert_same_bits(load(out).state_dict(), model.state_dict())


@pytest.mark.parametrize("name", ["llama", "tied"])
def test_a_scheme_gives_what_it_does_for_safetensors(name, tmp_path):
    model = model_of(name).bfloat16()
    for folder, safe in (("pickles", False), ("safe", True)):
        model.save_pretrained(tmp_path / folder, safe_serialization=safe, max_shard_size="700KB")
        convert(tmp_path / folder, tmp_path / f"{folder}-out", *scheme_flags("w4a16"), "--split", "300KB")
    assert_same_bits(weights_of(tmp_path / "pickles-out"), weights_of(tmp_path / "safe-out"))
    assert load(tmp_path / "pickles-out")(TOKENS).logits.isfinite().all()


def test_old_buffers_do_not_hinder_loading(tmp_path):
    model = model_of("llama")
    model.config.save_pretrained(tmp_path / "in")
    old = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(32)}
    torch.save(model.state_dict() | old, tmp_path / "in/pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert_same_bits(load(convert(tmp_path / "in", tmp_path / "out")).state_dict(), model.state_dict())


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod.", "model."])
def test_the_advice_for_a_prefix_gives_a_model(prefix, tmp_path):
    model = model_of("llama")
    model.config.save_pretrained(tmp_path / "in")
    torch.save(model.state_dict(prefix=prefix), tmp_path / "in/pytorch_model.bin")
    message = tproc("convert", tmp_path / "in", "-o", f"{tmp_path}/out/", check=False).stderr
    advice = shlex.split(re.search("--.*'", message)[0])
    assert_same_bits(load(convert(tmp_path / "in", tmp_path / "out", *advice)).state_dict(), model.state_dict())


def test_stacked_experts_may_be_strided(tmp_path):
    sizes = SIZES | {"num_local_experts": 2, "intermediate_size_mlp": 256, "head_dim": 64}
    model = transformers.Llama4ForCausalLM(transformers.Llama4TextConfig(**sizes)).bfloat16()
    model.save_pretrained(tmp_path / "safe")
    model.config.save_pretrained(tmp_path / "pickles")
    strided = {name: value.mT.contiguous().mT if value.ndim == 3 else value for name, value in model.state_dict().items()}
    torch.save(strided, tmp_path / "pickles/pytorch_model.bin")
    got, want = (convert(tmp_path / each, tmp_path / f"{each}-out", *scheme_flags("w8a16")) for each in ("pickles", "safe"))
    assert any(".experts.1." in name for name in weights_of(got))
    assert_same_bits(weights_of(got), weights_of(want))


@pytest.mark.parametrize("variant", [None, "ema"])
def test_diffusers(variant, tmp_path):
    original = tiny_pipeline(tmp_path)
    original.save_pretrained(tmp_path / "in", safe_serialization=False, variant=variant, max_shard_size="50KB")
    out = convert(tmp_path / "in", tmp_path / "out")
    assert not any(".bin" in name for name in files_of(out))
    loaded = diffusers.DiffusionPipeline.from_pretrained(out, variant=variant, use_safetensors=True)
    for name in ("unet", "vae", "text_encoder"):
        assert_same_bits(getattr(loaded, name).state_dict(), getattr(original, name).state_dict())


def test_peft(tmp_path):
    original = peft.get_peft_model(model_of("llama"), peft.LoraConfig(r=2, init_lora_weights=False))
    original.save_pretrained(tmp_path / "in", safe_serialization=False)
    out = convert(tmp_path / "in", tmp_path / "out")
    assert files_of(out) == {"README.md", "adapter_config.json", "adapter_model.safetensors"}
    loaded = peft.PeftModel.from_pretrained(model_of("llama"), out)
    assert_same_bits(peft.get_peft_model_state_dict(loaded), peft.get_peft_model_state_dict(original))


def test_sentence_transformers(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na")
    transformers.BertTokenizerFast(tmp_path / "vocab.txt").save_pretrained(tmp_path / "base")
    config = transformers.BertConfig(vocab_size=6, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    transformers.BertModel(config).save_pretrained(tmp_path / "base")
    steps = [modules.Transformer(str(tmp_path / "base")), modules.Pooling(16), modules.Dense(16, 4)]
    original = sentence_transformers.SentenceTransformer(modules=steps, device="cpu")
    original.save(str(tmp_path / "in"), safe_serialization=False, create_model_card=False)
    out = convert(tmp_path / "in", tmp_path / "out")
    assert {"model.safetensors", "2_Dense/model.safetensors"} <= files_of(out)
    assert_same_bits(sentence_transformers.SentenceTransformer(str(out), device="cpu").state_dict(), original.state_dict())


def training_state():
    """A model under FSDP with its optimizer, and tensors that are cut in every other way."""
    model = model_of("llama")
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    fully_shard(model, mesh=line)
    weights, moments = get_state_dict(model, torch.optim.AdamW(model.parameters()))
    x = torch.randn(1001, 1303)
    cut = {
        "rows": ranks.shard(x, line, 0),
        "columns": ranks.shard(x.bfloat16(), line, 1),
        "blocks": ranks.shard(x, square, 1, 0),
        "twice": ranks.shard(x, square, 0, 0),
        "few": ranks.shard(x[:2, :3].clone(), line, 1),
        "inner": ranks.shard(x.view(7, 143, 1303), square, 1, 2),
        "hybrid": distribute_tensor(x, square, [Replicate(), Shard(1)]),
        "strided": x.T,
        "scalar": torch.tensor(3),
        "float8": ranks.shard(x.to(torch.float8_e4m3fn), line, 0),
    }
    return {"model": weights, "optimizer": moments, "cut": cut, "epoch": 3}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed") / "ckpt"
    ranks.save(training_state, folder)
    return folder


def test_distributed_tensors(checkpoint, tmp_path):
    dcp_to_torch_save(checkpoint, tmp_path / "whole.pt")
    want = flatten(torch.load(tmp_path / "whole.pt", weights_only=False))
    assert_same_bits(weights_of(convert(checkpoint, tmp_path / "out")), want)
    transposed = convert(checkpoint, tmp_path / "transposed", "--tensors", "cut.*", "--transpose", "{only: '*'}")
    cut = {name: value.permute(list(range(value.ndim))[::-1]) for name, value in want.items() if name.startswith("cut.")}
    assert_same_bits(weights_of(transposed), flatten(cut))


@pytest.mark.parametrize("more", [[], ["--split", "1MB"]])
def test_distributed_to_a_model_folder(checkpoint, more, tmp_path):
    source = shutil.copytree(checkpoint, tmp_path / "in")
    CONFIGS["llama"].save_pretrained(source)
    (source / "tokenizer.json").write_text("{}")
    assert "add --tensors 'model.*' --rename" in tproc("convert", source, "-o", f"{tmp_path}/out/", check=False).stderr
    out = convert(source, tmp_path / "out", *UNWRAP, *more)
    assert {name for name in files_of(out) if "model" not in name} == {"config.json", "tokenizer.json"}
    want = tmp_path / "want"
    dcp_to_torch_save(checkpoint, want)
    assert_same_bits(weights_of(out), torch.load(want, weights_only=False)["model"])
    assert_same_bits(load(out).state_dict(), weights_of(out))
    quantized = convert(source, tmp_path / "quantized", *UNWRAP, *scheme_flags("w8a16"), *more)
    assert_same_bits(weights_of(quantized), weights_of(convert(out, tmp_path / "two-steps", *scheme_flags("w8a16"))))
    assert load(quantized)(TOKENS).logits.isfinite().all()


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_distributed_safetensors_are_refused(tmp_path):
    writer = dcp.FileSystemWriter(tmp_path, serialization_format=dcp.filesystem.SerializationFormat.SAFETENSORS)
    dcp.save({"w": torch.ones(3)}, storage_writer=writer, no_dist=True)
    assert "SerializationFormat.SAFETENSORS" in tproc("inspect", tmp_path, check=False).stderr
