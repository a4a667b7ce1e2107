"""The stage lora against PEFT, which makes each adapter and merges it in float64. $TPROC is the program."""

import copy
import json
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers import models as modules
from test_models import SIZES, TOKENS, assert_same_bits, config_of, convert, load, tproc, weights_of

pytestmark = pytest.mark.filterwarnings("ignore")

LINEAR = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
LLAMA = transformers.LlamaConfig(**SIZES)
QWEN = transformers.Qwen2Config(**SIZES)
TIED = transformers.Qwen2Config(**SIZES, tie_word_embeddings=True)
GPT2 = transformers.GPT2Config(vocab_size=200, n_embd=64, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
VARIANTS = {
    "plain": (LLAMA, {"target_modules": LINEAR, "r": 16, "lora_alpha": 32}),
    "rslora": (LLAMA, {"r": 5, "use_rslora": True}),
    "patterns": (
        LLAMA,
        {
            "target_modules": LINEAR,
            "rank_pattern": {"q_proj": 3, r"^model\.layers\.[1-9]\.mlp\.(up|down)_proj": 12, "proj": 1},
            "alpha_pattern": {"layers.0.self_attn.v_proj": 0.5, "v_proj": 64},
        },
    ),
    "some_layers": (LLAMA, {"target_modules": LINEAR, "layers_to_transform": [1]}),
    "embeddings": (LLAMA, {"target_modules": ["embed_tokens", "lm_head", "q_proj"]}),
    "modules_to_save": (LLAMA, {"modules_to_save": ["lm_head", "embed_tokens", "input_layernorm"]}),
    "dora": (LLAMA, {"target_modules": [*LINEAR, "embed_tokens"], "use_dora": True}),
    "biases": (QWEN, {"target_modules": ["q_proj"], "bias": "all"}),
    "lora_bias": (QWEN, {"target_modules": ["q_proj", "k_proj"], "lora_bias": True}),
    "fan_in_fan_out": (GPT2, {"target_modules": ["c_attn", "c_proj", "c_fc"], "fan_in_fan_out": True}),
    "fan_in_fan_out_dora": (GPT2, {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "use_dora": True}),
    "tied": (TIED, {"target_modules": LINEAR}),
}
# PEFT's own merge changes the one weight for both layers, so these are compared with the model that was trained.
UNTYING = {
    "head": (TIED, {"target_modules": ["lm_head", "q_proj"]}),
    "embeddings": (TIED, {"target_modules": ["embed_tokens"]}),
    "both": (TIED, {"target_modules": ["embed_tokens", "lm_head"]}),
    "saved_head": (TIED, {"modules_to_save": ["lm_head"]}),
    "saved_embeddings": (TIED, {"modules_to_save": ["embed_tokens"]}),
    "saved_both": (TIED, {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "gpt2": (GPT2, {"target_modules": ["c_proj", "lm_head"]}),
}


def make_base(folder, config, dtype=torch.float32, auto=transformers.AutoModelForCausalLM):
    torch.manual_seed(1)
    model = auto.from_config(copy.deepcopy(config)).to(dtype).eval()
    model.save_pretrained(folder, max_shard_size="700KB")
    return model


def train(model, folder, seed=2, **options):
    """Save an adapter in which all that can be trained has moved, and give its model."""
    torch.manual_seed(seed)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**options)).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.03 * torch.randn_like(parameter)
    adapted.save_pretrained(folder)
    return adapted


def merged_by_peft(base, *adapters, dtype=torch.float64):
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=dtype)
    for adapter in adapters:
        model = peft.PeftModel.from_pretrained(model, adapter).merge_and_unload()
    return model


def assert_within_one_unit(got, exact):
    for name, value in got.items():
        rounded = exact[name].to(value.dtype)
        unit = torch.nextafter(rounded.abs(), torch.tensor(torch.inf, dtype=value.dtype)).double() - rounded.abs().double()
        assert bool(((value.double() - exact[name]).abs() <= unit).all()), name


def assert_same_logits(got, want, tolerance=1e-5):
    with torch.no_grad():
        got, want = (model(TOKENS).logits.double() for model in (got, want))
    assert float((got - want).norm() / want.norm()) < tolerance


def refusal(tmp_path, *stages):
    done = tproc(
        "convert", tmp_path / "base", "-o", f"{tmp_path}/out/", *(stages or ("--lora", tmp_path / "adapter")), check=False
    )
    assert done.returncode != 0
    assert not list(tmp_path.glob("out/*"))
    return done.stderr


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(tmp_path, variant, dtype):
    config, options = VARIANTS[variant]
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    train(make_base(base, config, dtype), adapter, **options)
    out = convert(base, tmp_path / "out", "--lora", adapter)

    got, before = weights_of(out), weights_of(base)
    assert {name: value.dtype for name, value in got.items()} == {name: value.dtype for name, value in before.items()}
    assert config_of(out) == config_of(base)
    assert_within_one_unit(got, merged_by_peft(base, adapter).state_dict())
    assert_same_logits(load(out), merged_by_peft(base, adapter, dtype=dtype), 1e-5 if dtype == torch.float32 else 0.02)


@pytest.mark.parametrize("variant", UNTYING)
def test_a_tied_head_computes_what_was_trained(tmp_path, variant):
    config, options = UNTYING[variant]
    trained = train(make_base(tmp_path / "base", config), tmp_path / "adapter", **options)
    out = convert(tmp_path / "base", tmp_path / "out", "--lora", tmp_path / "adapter")
    assert config_of(out) == config_of(tmp_path / "base") | {"tie_word_embeddings": False}
    assert_same_logits(load(out), trained)


def test_a_head_that_was_trained_tied_stays_tied(tmp_path):
    options = {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}
    trained = train(make_base(tmp_path / "base", TIED), tmp_path / "adapter", **options)
    out = convert(tmp_path / "base", tmp_path / "out", "--lora", tmp_path / "adapter")
    assert weights_of(out).keys() == weights_of(tmp_path / "base").keys()
    assert_same_logits(load(out), trained)


@pytest.mark.parametrize("config", [LLAMA, TIED], ids=["untied", "tied"])
@pytest.mark.parametrize(
    "options", [{}, {"target_modules": ["embed_tokens", "lm_head"]}, {"modules_to_save": ["embed_tokens", "lm_head"]}], ids=str
)
def test_new_tokens_come_with_their_tokenizer(tmp_path, config, options):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    make_base(base, config)
    model = load(base)
    model.resize_token_embeddings(208)
    trained = train(model, adapter, **options)
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "tokenizer.model"):
        (base / name).write_text("base")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (adapter / name).write_text("adapter")

    out = convert(base, tmp_path / "out", "--lora", adapter)
    assert config_of(out)["vocab_size"] == 208
    assert_same_logits(load(out), trained)
    texts = {path.name: path.read_text() for path in [*out.glob("tokenizer*"), *out.glob("chat*")]}
    assert texts == {"tokenizer.json": "adapter", "tokenizer_config.json": "adapter", "tokenizer.model": "base"}
    kept = convert(base, tmp_path / "kept", "--lora", f"{{adapter: {adapter}, tokenizer: false}}")
    assert (kept / "tokenizer.json").read_text() == (kept / "chat_template.jinja").read_text() == "base"


def test_a_sentence_adapter_brings_its_modules(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb")
    transformers.BertTokenizerFast(tmp_path / "vocab.txt").save_pretrained(tmp_path / "bert")
    config = transformers.BertConfig(vocab_size=7, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    make_base(tmp_path / "bert", config, auto=transformers.AutoModel)
    transformer, dense = modules.Transformer(str(tmp_path / "bert")), modules.Dense(16, 4)
    SentenceTransformer(modules=[transformer, modules.Pooling(16), dense]).save(str(base), create_model_card=False)
    trained = SentenceTransformer(
        modules=[transformer, modules.Pooling(16, "cls"), dense], prompts={"q": "b "}, default_prompt_name="q"
    )
    trained.add_adapter(peft.LoraConfig(init_lora_weights=False))
    trained.save(str(adapter), create_model_card=False)

    def assert_same_embeddings(folder):
        torch.testing.assert_close(
            *(model.encode("a a", convert_to_tensor=True) for model in (SentenceTransformer(str(folder)), trained))
        )

    assert_same_embeddings(convert(base, tmp_path / "merged", "--lora", adapter))
    dense.linear.weight.data += 1
    trained.save(str(adapter), create_model_card=False)
    assert "module 2_Dense has weights" in refusal(tmp_path)
    shutil.copytree(adapter / "2_Dense", base / "2_Dense", dirs_exist_ok=True)
    assert_same_embeddings(convert(base, tmp_path / "out", "--lora", adapter))


def test_a_tokenizer_that_outgrew_the_embeddings_is_refused(tmp_path):
    train(make_base(tmp_path / "base", LLAMA), tmp_path / "adapter")
    (tmp_path / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(195))]))
    tokenizer = transformers.BertTokenizerFast(tmp_path / "vocab.txt")
    tokenizer.save_pretrained(tmp_path / "adapter")
    convert(tmp_path / "base", tmp_path / "fits", "--lora", tmp_path / "adapter")
    tokenizer.add_tokens("new")
    tokenizer.save_pretrained(tmp_path / "adapter")
    assert "has 201 tokens" in refusal(tmp_path)


def test_two_adapters_with_weights(tmp_path):
    base, first, second = tmp_path / "base", tmp_path / "first", tmp_path / "second"
    train(make_base(base, LLAMA), first, target_modules=LINEAR)
    train(load(base), second, seed=3, r=4)
    out = convert(
        base, tmp_path / "out", "--lora", f"{{adapter: {first}, weight: 0.25}}", "--lora", f"{{adapter: {second}, weight: -2}}"
    )
    exact, one, other = (
        model.state_dict() for model in (merged_by_peft(base), merged_by_peft(base, first), merged_by_peft(base, second))
    )
    for name, value in weights_of(out).items():
        want = exact[name] + 0.25 * (one[name] - exact[name]) - 2 * (other[name] - exact[name])
        assert torch.allclose(value.double(), want, rtol=0, atol=3e-8), name


@pytest.mark.parametrize("scheme", ["fp8-dynamic", "w4a16"])
def test_merging_and_quantizing_at_once_equals_two_runs(tmp_path, scheme):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    train(make_base(base, TIED, torch.bfloat16), adapter, target_modules=[*LINEAR, "lm_head"])
    at_once = convert(base, tmp_path / "at_once", "--lora", adapter, "--quantize", scheme)
    in_turn = convert(convert(base, tmp_path / "merged", "--lora", adapter), tmp_path / "in_turn", "--quantize", scheme)
    assert_same_bits(weights_of(at_once), weights_of(in_turn))
    assert config_of(at_once) == config_of(in_turn)
    load(at_once)


def test_a_checkpoint_with_other_names_than_the_loaded_model(tmp_path):
    text = transformers.LlamaConfig(**SIZES)
    vision = transformers.CLIPVisionConfig(
        hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=32
    )
    config = transformers.LlavaConfig(text_config=text, vision_config=vision, image_token_index=199)
    auto = transformers.AutoModelForImageTextToText
    model = make_base(tmp_path / "base", config, auto=auto)
    trained = train(
        model, tmp_path / "adapter", target_modules=["q_proj", "patch_embedding", "lm_head"], modules_to_save=["norm"]
    )
    assert "base_model.model.model.language_model.layers.0.self_attn.q_proj.lora_A.weight" in load_file(
        tmp_path / "adapter/adapter_model.safetensors"
    )
    assert "language_model.model.layers.0.self_attn.q_proj.weight" in weights_of(tmp_path / "base")
    out = convert(tmp_path / "base", tmp_path / "out", "--lora", tmp_path / "adapter")
    assert_within_one_unit(load(out, auto).state_dict(), trained.double().merge_and_unload().state_dict())


@pytest.mark.parametrize("dora", [False, True])
def test_convolutions_in_a_single_file(tmp_path, dora):
    torch.manual_seed(0)
    layers = {"line": torch.nn.Conv1d(3, 5, 3), "plane": torch.nn.Conv2d(4, 6, (2, 3)), "volume": torch.nn.Conv3d(2, 3, 2)}
    model = torch.nn.ModuleDict(layers)
    save_file(model.state_dict(), tmp_path / "base.safetensors")
    trained = train(model, tmp_path / "adapter", target_modules=list(layers), r=2, use_dora=dora)
    tproc("convert", tmp_path / "base.safetensors", "-o", tmp_path / "out.safetensors", "--lora", tmp_path / "adapter")
    assert_within_one_unit(load_file(tmp_path / "out.safetensors"), trained.double().merge_and_unload().state_dict())


def test_a_classifier_is_added_on_request(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    make_base(base, LLAMA)
    auto = transformers.AutoModelForSequenceClassification
    trained = train(auto.from_pretrained(base, num_labels=3, pad_token_id=0), adapter, task_type="SEQ_CLS")
    assert 'add: "score.*"' in refusal(tmp_path)
    stage = "--lora", f"{{adapter: {adapter}, add: 'score.*'}}"
    assert "would be new" in refusal(tmp_path, *stage)
    settings = "{architectures: [LlamaForSequenceClassification], num_labels: 3, pad_token_id: 0}"
    out = convert(base, tmp_path / "out", *stage, "--exclude", "lm_head.*", "--config", settings)
    assert_same_logits(load(out, auto), trained)


def test_an_adapter_that_torch_saved(tmp_path):
    trained = train(make_base(tmp_path / "base", LLAMA), tmp_path / "adapter")
    trained.save_pretrained(tmp_path / "pickled", safe_serialization=False)
    outputs = [
        convert(tmp_path / "base", tmp_path / f"from_{name}", "--lora", tmp_path / name) for name in ("adapter", "pickled")
    ]
    assert_same_bits(*map(weights_of, outputs))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({"init_lora_weights": "olora"}, "init_lora_weights"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
        ({"trainable_token_indices": [1, 2]}, "trainable_token_indices"),
        ({"alora_invocation_tokens": [1], "task_type": "CAUSAL_LM"}, "alora_invocation_tokens"),
        ({"target_parameters": ["q_proj.weight"], "target_modules": []}, "target_parameters"),
        ({"rank_pattern": {"(?<!x)q_proj": 2}}, "lookaround"),
        ({"lora_bias": True}, "only into layers that have a bias"),
    ],
    ids=str,
)
def test_options_that_are_not_implemented(tmp_path, options, words):
    train(make_base(tmp_path / "base", LLAMA), tmp_path / "adapter", **options)
    assert words in refusal(tmp_path)


def test_another_method_or_base_is_refused(tmp_path):
    model = make_base(tmp_path / "base", LLAMA)
    peft.get_peft_model(model, peft.IA3Config()).save_pretrained(tmp_path / "adapter")
    assert '"IA3"' in refusal(tmp_path)
    for sizes, words in [({"num_hidden_layers": 3}, "layers.2"), ({"hidden_size": 128}, "has shape")]:
        train(make_base(tmp_path / "other", transformers.LlamaConfig(**SIZES | sizes)), tmp_path / "adapter")
        assert words in refusal(tmp_path)


def test_an_encoder_decoder_is_not_untied(tmp_path):
    config = transformers.T5Config(vocab_size=200, d_model=32, d_ff=32, num_layers=1, num_heads=2, d_kv=8)
    auto = transformers.AutoModelForSeq2SeqLM
    trained = train(make_base(tmp_path / "base", config, auto=auto), tmp_path / "blocks")
    out = convert(tmp_path / "base", tmp_path / "merged", "--lora", tmp_path / "blocks")
    assert_within_one_unit(weights_of(out), trained.double().merge_and_unload().state_dict())
    train(load(tmp_path / "base", auto), tmp_path / "adapter", target_modules=["lm_head"])
    assert "cannot untie" in refusal(tmp_path)


def test_a_rank_that_the_config_does_not_give_is_refused(tmp_path):
    train(make_base(tmp_path / "base", LLAMA), tmp_path / "adapter", r=4)
    path = tmp_path / "adapter/adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"r": 8}))
    assert "have rank 4, and its config says 8" in refusal(tmp_path)
