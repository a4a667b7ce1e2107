"""Folders of diffusers, sentence-transformers and PEFT, against those libraries. $TPROC is the program."""

import json
import logging
import shutil
import warnings

import diffusers
import peft
import pytest
import sentence_transformers
import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import models as modules
from test_models import SIZES, TOKENS, assert_same_bits, config_of, convert, scheme_flags, tproc, weights_of

SENTENCES = ["a b c", "c a"]


def files_of(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name) for name in names if not any(part.startswith(".") for part in name.parts)}


def assert_rounded(got, original, dtype):
    """Both modules hold float32, so only tproc can have rounded the first."""
    want = {name: value.to(dtype).to(value.dtype) for name, value in original.state_dict().items() if value.is_floating_point()}
    assert_same_bits({name: got.state_dict()[name] for name in want}, want)


@pytest.fixture
def complaints():
    """What the loaders log as warnings. Their loggers do not pass records on to pytest."""
    found = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: found.append(record.getMessage())
    loggers = [logging.getLogger(name) for name in ("diffusers", "transformers", "sentence_transformers")]
    for logger in loggers:
        logger.addHandler(handler)
    yield found
    for logger in loggers:
        logger.removeHandler(handler)


def tiny_pipeline(scratch):
    letters = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "a": 3}
    (scratch / "vocab.json").write_text(json.dumps(letters))
    (scratch / "merges.txt").write_text("#version: 0.2\n")
    text = transformers.CLIPTextConfig(
        vocab_size=4, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2, eos_token_id=1
    )
    return diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(
            sample_size=8,
            block_out_channels=(32, 32),
            layers_per_block=1,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=32,
        ),
        vae=diffusers.AutoencoderKL(block_out_channels=(32,)),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(scratch / "vocab.json", scratch / "merges.txt", model_max_length=8),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


@pytest.fixture(scope="module", params=["1GB", "50KB"])
def pipeline(request, tmp_path_factory):
    """A folder, and the pipeline of each variant in it. They differ, so that a mix-up shows."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("pipeline")
    variants = {variant: tiny_pipeline(tmp_path_factory.mktemp("tokenizer")) for variant in ("ema", None)}
    for variant, each in variants.items():
        saved = tmp_path_factory.mktemp("variant")
        each.save_pretrained(saved, variant=variant, max_shard_size=request.param)
        shutil.copytree(saved, folder, dirs_exist_ok=True)
    save_file({"model.diffusion_model.weight": torch.ones(2, 2)}, folder / "whole.safetensors")
    return folder, variants


def load_pipeline(folder, **options):
    return diffusers.DiffusionPipeline.from_pretrained(folder, **options)


@pytest.mark.parametrize("split", [[], ["--split", "80KB"], ["--split", "1GB"]])
def test_pipeline_is_cast(pipeline, split, tmp_path, complaints):
    folder, variants = pipeline
    out = convert(folder, tmp_path / "out", "--cast", "bfloat16", *split)
    assert split or files_of(out) == files_of(folder)
    for variant, original in variants.items():
        loaded = load_pipeline(out, variant=variant, torch_dtype=torch.float32)
        for name in ("unet", "vae", "text_encoder"):
            assert_rounded(getattr(loaded, name), getattr(original, name), torch.bfloat16)
    assert [text for text in complaints if "`torch_dtype` is deprecated" not in text] == []
    assert config_of(out / "text_encoder")["dtype"] == "bfloat16"
    assert (out / "unet/config.json").read_bytes() == (folder / "unet/config.json").read_bytes()
    assert loaded("a", num_inference_steps=1, output_type="pt").images.isfinite().all()


def test_component_is_cast(pipeline, tmp_path, complaints):
    folder, variants = pipeline
    out = convert(folder / "unet", tmp_path / "out", "--cast", "float16")
    for variant, original in variants.items():
        assert_rounded(diffusers.UNet2DConditionModel.from_pretrained(out, variant=variant), original.unet, torch.float16)
    assert complaints == []


def test_pipeline_is_compared_set_by_set(pipeline, tmp_path):
    folder, _ = pipeline
    tproc("diff", folder, convert(folder, tmp_path / "resharded", "--split", "80KB"))
    changed = convert(folder, tmp_path / "changed", "--cast", "{to: float16, only: quant_conv.weight}")
    done = tproc("diff", folder, changed, "--json", check=False)
    assert done.returncode == 1
    assert [each["a"]["name"] for each in json.loads(done.stdout)["tensors"] if not each["equal"]] == ["quant_conv.weight"] * 2


def test_pickles_are_read_only_where_there_are_no_safetensors(tmp_path):
    original = tiny_pipeline(tmp_path)
    original.save_pretrained(tmp_path / "in")
    names = files_of(tmp_path / "in")
    original.save_pretrained(tmp_path / "in", safe_serialization=False)
    assert files_of(convert(tmp_path / "in", tmp_path / "out", "--cast", "float16")) == names

    (tmp_path / "in/vae/diffusion_pytorch_model.safetensors").unlink()
    assert files_of(convert(tmp_path / "in", tmp_path / "other", "--cast", "float16")) == names
    tproc("diff", tmp_path / "out", tmp_path / "other")


def test_text_encoder_is_quantized_by_itself(tmp_path):
    original = tiny_pipeline(tmp_path)
    original.save_pretrained(tmp_path / "in")
    done = tproc("convert", tmp_path / "in", "-o", f"{tmp_path}/out/", *scheme_flags("w8a16"), check=False)
    assert "in/text_encoder/ as the input" in done.stderr

    out = convert(tmp_path / "in", tmp_path / "out")
    convert(tmp_path / "in/text_encoder", out / "text_encoder", *scheme_flags("w8a16"))
    tokens = torch.tensor([[0, 2, 1]])
    got, want = (each.text_encoder(tokens).last_hidden_state for each in (load_pipeline(out), original))
    assert 0 < (got - want).norm() / want.norm() < 0.04


@pytest.fixture(scope="module")
def sentence_model(tmp_path_factory):
    torch.manual_seed(0)
    base, folder = tmp_path_factory.mktemp("bert"), tmp_path_factory.mktemp("sentence")
    (base / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]))
    transformers.BertTokenizerFast(base / "vocab.txt").save_pretrained(base)
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=2
    )
    transformers.BertModel(config).save_pretrained(base)
    steps = [
        modules.Transformer(str(base)),
        modules.Pooling(128),
        modules.Dense(128, 24),
        modules.Dense(24, 16),
        modules.Normalize(),
    ]
    model = sentence_transformers.SentenceTransformer(modules=steps, device="cpu")
    model.save(str(folder), create_model_card=False)
    return folder, model


def load_sentence_model(folder):
    return sentence_transformers.SentenceTransformer(str(folder), device="cpu")


def embedding_error(got, original):
    a, b = (each.encode(SENTENCES, convert_to_tensor=True) for each in (got, original))
    return float((a - b).norm() / b.norm())


@pytest.mark.parametrize("split", [[], ["--split", "200KB"]])
def test_sentence_model_is_cast(sentence_model, split, tmp_path, complaints):
    folder, original = sentence_model
    source = shutil.copytree(folder, tmp_path / "in")
    for name in ("onnx/model.onnx", "openvino/openvino_model.xml", "openvino/openvino_model.bin"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text("the weights before the cast")
    out = convert(source, tmp_path / "out", "--cast", "float16", *split)
    assert split or files_of(out) == files_of(folder)
    loaded = load_sentence_model(out)
    assert_rounded(loaded, original, torch.float16)
    assert embedding_error(loaded, original) < 0.01
    assert complaints == []


@pytest.mark.parametrize(("scheme", "tolerance"), [("w8a16", 0.04), ("w4a16", 0.35)])
def test_scheme_leaves_dense_modules_plain(sentence_model, scheme, tolerance, tmp_path):
    folder, original = sentence_model
    out = convert(folder, tmp_path / "out", *scheme_flags(scheme))
    assert config_of(out)["quantization_config"]["format"] == "pack-quantized"
    for dense in ("2_Dense", "3_Dense"):
        assert_same_bits(weights_of(out / dense), weights_of(folder / dense))
    assert 0 < embedding_error(load_sentence_model(out), original) < tolerance


def test_router_is_cast(sentence_model, tmp_path):
    folder, _ = sentence_model
    query, document = ([modules.Transformer(str(folder)), modules.Pooling(128), modules.Dense(128, 8)] for _ in range(2))
    original = sentence_transformers.SentenceTransformer(
        modules=[modules.Router.for_query_document(query, document)], device="cpu"
    )
    original.save(str(tmp_path / "in"), create_model_card=False)
    out = convert(tmp_path / "in", tmp_path / "out", "--cast", "bfloat16")
    assert files_of(out) == files_of(tmp_path / "in")
    assert_rounded(load_sentence_model(out), original, torch.bfloat16)


def base_model():
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))


# PEFT saves the adapter called "default" at the top, and any other in a subfolder.
@pytest.mark.parametrize("names", [["default"], ["default", "other"], ["first", "second"]])
def test_adapters_are_cast(names, tmp_path):
    def lora():
        return peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)

    original = peft.get_peft_model(base_model(), lora(), adapter_name=names[0])
    for name in names[1:]:
        original.add_adapter(name, lora())
    original.save_pretrained(tmp_path / "in")
    out = convert(tmp_path / "in", tmp_path / "out", "--cast", "bfloat16")
    assert files_of(out) == files_of(tmp_path / "in")

    for name in names:
        with warnings.catch_warnings(action="error", category=UserWarning):
            loaded = peft.PeftModel.from_pretrained(base_model(), out if name == "default" else out / name)
        want = peft.get_peft_model_state_dict(original, adapter_name=name)
        assert_same_bits(peft.get_peft_model_state_dict(loaded), {key: value.bfloat16().float() for key, value in want.items()})
        assert loaded(TOKENS).logits.isfinite().all()
