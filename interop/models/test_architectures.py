"""A sample of architecture_sweep.py, and the cases that it does not reach. $TPROC is the program."""

import json

import architecture_sweep as sweep
import pytest
import tiny
import torch
from hf_reference import compress
from test_models import tproc, weights_of

# Between them they have tied heads of other names, renames, towers, routers, and experts of each form.
ACCEPTED = ["bert", "biogpt", "clip", "deepseek_v3", "falcon", "gemma3", "gemma3n_text", "hunyuan_v1_moe", "llama4", "whisper"]
ADVISED = ["gpt_oss", "granitemoe", "vision-encoder-decoder"]


def outcomes(architecture, schemes):
    results = sweep.sweep(architecture, schemes)
    assert [result for result in results if result.outcome == "broken"] == []
    return {result.scheme: result.outcome for result in results if result.selection == "default"}


@pytest.mark.parametrize("architecture", ACCEPTED)
def test_accepted(architecture):
    assert outcomes(architecture, ["fp8-dynamic", "w4a16"])["fp8-dynamic"] == "accepted"


@pytest.mark.parametrize("architecture", ADVISED)
def test_refused_with_advice_that_works(architecture):
    assert outcomes(architecture, ["w8a16"]) == {"w8a16": "advised"}


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", "qwen3_moe", "t5"])
def test_every_scheme(architecture):
    assert set(outcomes(architecture, list(sweep.TOLERANCES)).values()) <= {"accepted", "advised"}


def test_a_layout_that_no_version_loads_is_refused():
    assert outcomes("modernbert", ["fp8-dynamic", "w4a16"]) == {"fp8-dynamic": "accepted", "w4a16": "refused"}


def test_conv1d_is_refused():
    assert outcomes("gpt2", ["fp8-dynamic"]) == {"fp8-dynamic": "refused"}


def test_stacked_experts_have_the_codes_of_separate_layers(tmp_path):
    tiny.build("llama4_text").save_pretrained(tmp_path / "in", max_shard_size="1MB")
    assert not sweep.convert(tmp_path / "in", tmp_path / "out", "--quantize", "w4a16")
    plain, codes = weights_of(tmp_path / "in"), weights_of(tmp_path / "out")
    experts = "model.layers.1.feed_forward.experts"
    gate, up = plain[f"{experts}.gate_up_proj"][2].chunk(2, dim=-1)
    for name, weight in {"gate_proj": gate, "up_proj": up, "down_proj": plain[f"{experts}.down_proj"][2]}.items():
        for part, want in compress(weight.T.contiguous(), "w4a16").items():
            assert torch.equal(codes[f"{experts}.2.{name}.{part}"], want)


def test_diff_pairs_stacked_experts_with_either_form(tmp_path):
    tiny.build("llama4_text").save_pretrained(tmp_path / "in")
    tproc("convert", tmp_path / "in", "-o", f"{tmp_path}/codes/", "--quantize", "w8a16")
    tproc("convert", tmp_path / "in", "-o", tmp_path / "one.safetensors")
    tproc("diff", tmp_path / "in", tmp_path / "one.safetensors")
    tproc("diff", tmp_path / "codes", tmp_path / "in", "--min-snr", 35)
    tproc("diff", tmp_path / "in", tmp_path / "codes", "--min-snr", 35, "--tensors", "*.experts.*")


def test_an_unknown_architecture_loads_by_its_named_layers(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    model = tiny.save(tiny.build("qwen2_moe"), source)
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | {"model_type": "mine"}))
    assert 'architecture "mine"' in sweep.convert(source, out, "--quantize", "w8a16")
    assert not sweep.convert(source, out, "--quantize", "{scheme: w8a16, only: '*', skip: '*.layers.1.*.o_proj.weight'}")
    assert tiny.error(tiny.outputs(tiny.load(type(model), out)), tiny.outputs(model)) < 0.05
