"""Adapters that change embeddings or heads, against the models that were trained. $TPROC is the program."""

import re
import shlex

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from test_lora import TIED, assert_same_logits, make_base, refusal, train
from test_models import SIZES, TOKENS, config_of, convert, load, tproc

pytestmark = pytest.mark.filterwarnings("ignore")

SEQ2SEQ = transformers.AutoModelForSeq2SeqLM
MASKED = transformers.AutoModelForMaskedLM
CLASSIFIER = transformers.AutoModelForSequenceClassification
ENCODER = {"vocab_size": 200, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT = transformers.BertConfig(**ENCODER)
BART = transformers.BartConfig(
    vocab_size=200, d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32
)
T5 = transformers.T5Config(vocab_size=200, d_model=32, d_ff=32, num_layers=1, num_heads=2, d_kv=8, tie_word_embeddings=False)


def advised_rename(message):
    return shlex.split(re.search("--rename '.*?'", message)[0])


def assert_same_translation(got, want):
    with torch.no_grad():
        torch.testing.assert_close(
            *(model(input_ids=TOKENS, decoder_input_ids=TOKENS).logits for model in (got, want)), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize(
    "config",
    [BERT, transformers.Qwen3Config(**SIZES), transformers.GPT2Config(vocab_size=200, n_embd=32, n_layer=1, n_head=2)],
    ids=lambda config: config.model_type,
)
def test_a_classifier_on_a_base_without_a_prefix(tmp_path, config):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    make_base(base, config, auto=transformers.AutoModel)
    model = CLASSIFIER.from_pretrained(base, num_labels=3, pad_token_id=0)
    settings = f"architectures: [{type(model).__name__}], pad_token_id: 0"
    trained = train(model, adapter, task_type="SEQ_CLS")
    stage = "--lora", f"{{adapter: {adapter}, add: '{{score,classifier}}.*'}}"
    rename = advised_rename(refusal(tmp_path, *stage, "--config", f"{{{settings}, num_labels: 3}}"))
    assert "num_labels: 3" in refusal(tmp_path, *rename, *stage, "--config", f"{{{settings}}}")
    out = convert(base, tmp_path / "out", *rename, *stage, "--config", f"{{{settings}, num_labels: 3}}")
    assert_same_logits(load(out, CLASSIFIER), trained)


def test_a_classifier_with_other_labels(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    make_base(base, transformers.BertConfig(**ENCODER, id2label={0: "no", 1: "yes"}), auto=CLASSIFIER)
    trained = train(CLASSIFIER.from_pretrained(base, num_labels=5, ignore_mismatched_sizes=True), adapter, task_type="SEQ_CLS")
    assert "num_labels: 5" in refusal(tmp_path, "--lora", adapter, "--config", "{}")
    assert_same_logits(
        load(convert(base, tmp_path / "out", "--lora", adapter, "--config", "{num_labels: 5}"), CLASSIFIER), trained
    )


@pytest.mark.parametrize("safe", [True, False], ids=["safetensors", "pickle"])
@pytest.mark.parametrize(("tokens", "bias"), [(200, "all"), (208, "none"), (208, "all")])
@pytest.mark.parametrize("config", [BERT, transformers.RobertaConfig(**ENCODER)], ids=lambda config: config.model_type)
def test_masked_language_models(tmp_path, config, tokens, bias, safe):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    make_base(tmp_path / "made", config, auto=MASKED).save_pretrained(base, safe_serialization=safe)
    model = load(base, MASKED)
    model.resize_token_embeddings(tokens)
    trained = train(model, adapter, bias=bias)
    out = convert(base, tmp_path / "out", "--lora", adapter)
    assert config_of(out)["vocab_size"] == tokens
    assert_same_logits(load(out, MASKED), trained)


def test_a_base_with_gamma_and_beta(tmp_path):
    base = tmp_path / "base"
    make_base(base, BERT, auto=MASKED)
    stored = load_file(base / "model.safetensors")
    old = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value for name, value in stored.items()}
    save_file(old, base / "model.safetensors", {"format": "pt"})
    trained = train(load(base, MASKED), tmp_path / "adapter", bias="all")
    assert_same_logits(load(convert(base, tmp_path / "out", "--lora", tmp_path / "adapter"), MASKED), trained)


@pytest.mark.parametrize("safe", [True, False], ids=["safetensors", "pickle"])
@pytest.mark.parametrize(
    ("config", "tokens", "bias"), [(BART, 208, "none"), (BART, 192, "none"), (BART, 208, "all"), (T5, 208, "none")]
)
def test_an_encoder_decoder_with_another_vocabulary(tmp_path, config, tokens, bias, safe):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    model = make_base(tmp_path / "made", config, auto=SEQ2SEQ)
    if config is BART:
        model.final_logits_bias.normal_()
    model.save_pretrained(base, safe_serialization=safe)
    model = load(base, SEQ2SEQ)
    model.resize_token_embeddings(tokens)
    trained = train(model, adapter, bias=bias)
    assert_same_translation(load(convert(base, tmp_path / "out", "--lora", adapter), SEQ2SEQ), trained)


@pytest.mark.parametrize(
    "options", [{"target_modules": ["shared"]}, {"modules_to_save": ["shared"]}, {"modules_to_save": ["embed_tokens"]}], ids=str
)
@pytest.mark.parametrize("config", [T5, BART], ids=lambda config: config.model_type)
def test_a_shared_embedding_cannot_be_parted(tmp_path, config, options):
    train(make_base(tmp_path / "base", config, auto=SEQ2SEQ), tmp_path / "adapter", **options)
    assert "cannot be stored apart" in refusal(tmp_path)


def test_a_single_file_does_not_say_whether_its_head_is_tied(tmp_path):
    model = make_base(tmp_path / "made", TIED)
    model.save_pretrained(tmp_path / "base")
    train(model, tmp_path / "adapter", target_modules=["embed_tokens"])
    stage = "--lora", tmp_path / "adapter"
    done = tproc("convert", tmp_path / "base/model.safetensors", "-o", tmp_path / "out.safetensors", *stage, check=False)
    assert "give the model's folder" in done.stderr
