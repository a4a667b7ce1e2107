"""Model folders against transformers and compressed-tensors. $TPROC is the program."""

import json
import os
import subprocess

import pytest
import torch
import transformers
from hf_reference import SCHEMES, compress, decompress
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

INDEX = "model.safetensors.index.json"
SIZES = {
    "vocab_size": 200,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 256}
MODELS = {
    "llama": (transformers.LlamaConfig(**SIZES), torch.bfloat16, "700KB"),
    "tied": (transformers.Qwen2Config(**SIZES, tie_word_embeddings=True), torch.float16, "1GB"),
    "mixtral": (transformers.MixtralConfig(**SIZES, num_local_experts=2), torch.float32, "3MB"),
    "shared_experts": (
        transformers.Qwen2MoeConfig(**SIZES, **EXPERTS, shared_expert_intermediate_size=256),
        torch.bfloat16,
        "1MB",
    ),
}
# The most that the logits may move, relative to their size: a few times the codes' own relative step.
TOLERANCE = {"fp8-dynamic": 0.15, "fp8-block": 0.15, "w8a8": 0.05, "w8a16": 0.04, "w4a16": 0.35}
DOWN = ["layers.0.mlp.down_proj", "layers.1.mlp.down_proj"]
TOKENS = torch.arange(1, 33).reshape(2, 16)


def tproc(*arguments, check=True):
    done = subprocess.run([os.environ["TPROC"], *map(str, arguments)], capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, done.stderr
    return done


def convert(source, output, *stages):
    tproc("convert", source, "-o", f"{output}/", "--no-sync", *stages)
    return output


def scheme_flags(scheme, more=""):
    if scheme in ("w8a8", "fp8-block"):
        more += ", runtime: transformers4"  # transformers 5 cannot load their experts
    return "--quantize", f"{{scheme: {scheme}{more}}}"


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def weights_of(folder):
    """Give all tensors, having checked that the index matches the weights files."""
    contents = {path.name: load_file(path) for path in folder.glob("*.safetensors")}
    tensors = {name: value for content in contents.values() for name, value in content.items()}
    if list(contents) != ["model.safetensors"]:
        index = json.loads((folder / INDEX).read_text())
        assert index["weight_map"] == {name: file for file, content in contents.items() for name in content}
        assert index["metadata"]["total_size"] == sum(value.nbytes for value in tensors.values())
    return tensors


def assert_same_bits(got, want):
    assert got.keys() == want.keys()
    for name, value in want.items():
        assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), name
        assert torch.equal(got[name].flatten().view(torch.uint8), value.flatten().view(torch.uint8)), name


def load(folder, loader=transformers.AutoModelForCausalLM):
    model, report = loader.from_pretrained(folder, dtype="auto", output_loading_info=True)
    assert not any(report.values()), report
    return model


def logits_error(folder, original):
    with torch.no_grad():
        got, want = (load(each)(TOKENS).logits.float() for each in (folder, original))
    return float((got - want).norm() / want.norm())


def is_linear(name, value):
    return value.ndim == 2 and not any(word in name for word in ("embed", "lm_head", "gate.weight"))


def save_weights_files(folder, contents):
    names = [f"model-{i + 1:05}-of-{len(contents):05}.safetensors" for i in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        save_file(content, folder / name, {"format": "pt"})
    weight_map = {tensor: name for name, content in zip(names, contents, strict=True) for tensor in content}
    size = sum(value.nbytes for content in contents for value in content.values())
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": size}, "weight_map": weight_map}))


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    made = {}
    for name, (config, dtype, shard_size) in MODELS.items():
        torch.manual_seed(7)
        model = transformers.AutoModelForCausalLM.from_config(config).to(dtype)
        model.model.layers[0].self_attn.o_proj.weight.data[:128] = 0  # whose scales would be zero
        made[name] = tmp_path_factory.mktemp(name)
        model.save_pretrained(made[name], max_shard_size=shard_size)
        (made[name] / "tokenizer.json").write_text("{}")
    return made


@pytest.fixture(params=MODELS)
def source(request, folders):
    return folders[request.param]


@pytest.mark.parametrize("to", ["float16", "bfloat16", "float32"])
def test_cast(source, to, tmp_path):
    out, dtype = convert(source, tmp_path, "--cast", to), getattr(torch, to)
    assert_same_bits(weights_of(out), {name: value.to(dtype) for name, value in weights_of(source).items()})
    assert sorted(os.listdir(out)) == sorted(os.listdir(source))
    assert config_of(out) == config_of(source) | {"dtype": to}
    assert load(out).dtype == dtype
    assert logits_error(out, source) < 0.02


@pytest.mark.parametrize("scheme", SCHEMES)
def test_scheme_and_back(source, scheme, tmp_path):
    out = convert(source, tmp_path / "codes", *scheme_flags(scheme))
    want, restored = {}, {}
    for name, value in weights_of(source).items():
        parts = compress(value, scheme) if is_linear(name, value) else None
        want |= {name.removesuffix("weight") + part: stored for part, stored in parts.items()} if parts else {name: value}
        restored[name] = decompress(parts, scheme) if parts else value
    assert_same_bits(weights_of(out), want)
    assert logits_error(out, source) < TOLERANCE[scheme]

    back = convert(out, tmp_path / "values", "--dequantize", config_of(source)["dtype"])
    assert_same_bits(weights_of(back), restored)
    assert config_of(back) == config_of(source)
    assert logits_error(back, source) < TOLERANCE[scheme]


@pytest.mark.parametrize("scheme", ["fp8-dynamic", "w4a16"])
@pytest.mark.parametrize(
    "stages",
    [
        ("--cast", "float16"),
        ("--cast", "{to: bfloat16, only: '*.1.mlp.*'}"),
        ("--dequantize", "{to: bfloat16, only: '*.0.*_proj.weight'}"),
        ("--dequantize", "bfloat16", *scheme_flags("w8a16")),
        ("--split", "400KB"),
    ],
    ids=" ".join,
)
def test_the_config_stays_true_of_a_quantized_model(folders, scheme, stages, tmp_path):
    codes = convert(folders["llama"], tmp_path / "codes", *scheme_flags(scheme))
    assert logits_error(convert(codes, tmp_path / "out", *stages), codes) < 0.1


@pytest.mark.parametrize(
    ("option", "ignore"),
    [
        ("skip: '*.down_proj.*'", [*DOWN, "lm_head", *(f"model.{name}" for name in DOWN)]),
        ("only: '*'", []),
    ],
)
def test_only_and_skip(folders, option, ignore, tmp_path):
    out = convert(folders["llama"], tmp_path, *scheme_flags("w8a16", f", {option}"))
    assert config_of(out)["quantization_config"]["ignore"] == ignore
    assert logits_error(out, folders["llama"]) < TOLERANCE["w8a16"]


@pytest.mark.parametrize("group", [32, 64])
def test_groups(folders, group, tmp_path):
    out = convert(folders["llama"], tmp_path, *scheme_flags("w4a16", f", group: {group}"))
    got = weights_of(out)
    for name, value in weights_of(folders["llama"]).items():
        if is_linear(name, value):
            want = compress(value, "w4a16", group)
            assert_same_bits({part: got[name.removesuffix("weight") + part] for part in want}, want)
    assert logits_error(out, folders["llama"]) < TOLERANCE["w4a16"]


def test_a_smaller_vocabulary_and_fewer_blocks(folders, tmp_path):
    rows = "{index: ':100', only: ['*embed_tokens*', 'lm_head*']}"
    changes = ("--slice", rows, "--tensors", "*.layers.0.*,*embed*,model.norm*,lm_head*")
    out = convert(folders["llama"], tmp_path, *changes, "--config", "{vocab_size: 100, num_hidden_layers: 1}")
    whole = load(folders["llama"])
    del whole.model.layers[1]
    assert torch.allclose(load(out)(TOKENS).logits, whole(TOKENS).logits[..., :100], atol=0.02)


def test_a_vision_tower_is_left_alone(tmp_path):
    vision = transformers.CLIPVisionConfig(
        hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2, image_size=28, patch_size=14
    )
    config = transformers.LlavaConfig(vision_config=vision, text_config=transformers.LlamaConfig(**SIZES))
    transformers.LlavaForConditionalGeneration(config).bfloat16().save_pretrained(tmp_path / "in")
    out = convert(tmp_path / "in", tmp_path / "out", *scheme_flags("w4a16"))
    packed = [name for name in weights_of(out) if name.endswith("_packed")]
    assert len(packed) == 14
    load(out, transformers.LlavaForConditionalGeneration)


def test_resharding_over_an_earlier_run(folders, tmp_path):
    source = folders["llama"]
    for size in ("300KB", "1GB", "1MB"):
        tproc("convert", source, "-o", f"{tmp_path}/", "--split", size)
        assert_same_bits(weights_of(tmp_path), weights_of(source))
        assert (tmp_path / INDEX).exists() == (size != "1GB")
        assert logits_error(tmp_path, source) == 0
    for file in tmp_path.glob("*.safetensors"):
        assert file.stat().st_size <= 1e6
        with safe_open(file, "pt") as opened:
            assert opened.metadata() == {"format": "pt"}


@pytest.mark.parametrize("stage", ["--dequantize", "--cast"])
def test_block_fp8_with_scales_in_another_file(stage, tmp_path):
    torch.manual_seed(1)
    config = transformers.LlamaConfig(**SIZES | {"intermediate_size": 200}, dtype="bfloat16")
    want = transformers.AutoModelForCausalLM.from_config(config).bfloat16().state_dict()
    codes, scales = dict(want), {}
    for name in [name for name, value in want.items() if is_linear(name, value)]:
        rows, columns = want[name].shape
        codes[name] = (torch.randn(rows, columns) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
        scale = scales[f"{name}_scale_inv"] = torch.rand(-(-rows // 128), -(-columns // 128)) / 3000
        each = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:rows, :columns]
        want[name] = (codes[name].float() * each).bfloat16()
    config.quantization_config = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
    config.save_pretrained(source := tmp_path / "in")
    save_weights_files(source, [codes, scales])

    out = convert(source, tmp_path / "out", stage, "bfloat16")
    assert_same_bits(weights_of(out), want)
    assert "quantization_config" not in config_of(out)
    assert load(out)(TOKENS).logits.isfinite().all()

    refused = tproc("convert", source / "*.safetensors", "-o", f"{tmp_path}/shards/", stage, "bfloat16", check=False)
    assert refused.returncode == 2
    assert "apart from its scales" in refused.stderr


def test_mxfp4(tmp_path):
    torch.manual_seed(2)
    config = transformers.GptOssConfig(**SIZES | {"intermediate_size": 96}, num_local_experts=4, dtype="bfloat16")
    want = transformers.AutoModelForCausalLM.from_config(config).bfloat16().state_dict()
    blocks, scales = dict(want), {}
    for name in [name for name in want if name.endswith("_proj")]:
        experts, columns, rows = blocks.pop(name).shape
        blocks[f"{name}_blocks"] = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
        scales[f"{name}_scales"] = torch.randint(110, 124, (experts, rows, columns // 32), dtype=torch.uint8)
        want[name] = convert_moe_packed_tensors(blocks[f"{name}_blocks"], scales[f"{name}_scales"])
    config.quantization_config = {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}
    config.save_pretrained(source := tmp_path / "in")
    save_weights_files(source, [blocks, scales])

    out = convert(source, tmp_path / "out", "--dequantize", "bfloat16")
    assert len(scales) == 4
    assert_same_bits(weights_of(out), want)
    assert "quantization_config" not in config_of(out)
    assert load(out)(TOKENS).logits.isfinite().all()
    assert_same_bits(weights_of(convert(source, tmp_path / "copy")), blocks | scales)
