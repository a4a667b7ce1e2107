"""GGUF against llama.cpp and Python's gguf. $TPROC is the program; llama.cpp's tools are on PATH or beside Python."""

import filecmp
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_models import Model

SCHEMES = ["q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k"]

SPECIAL_NAMES = """
    position_embd token_types per_layer_token_embd per_layer_model_proj altup_proj v.position_embd v.patch_embd
    v.sam.pos_embd v.sam.neck.0 v.sam.net_2 v.blk.0.attn.rel_pos_h mm.patch_merger enc.blk.0.attn_rel_b enc.blk.0.attn_v
    blk.0.laurel_l blk.0.ssm_conv1d blk.0.ssm_conv1d_q blk.0.shortconv.conv blk.0.attn_q_norm blk.0.attn_kv_b
    blk.0.ffn_down_shexp blk.0.ffn_gate_inp_shexp blk.1.cross_attn_k blk.0.time_mix_first blk.0.time_mix_lerp_fused
    blk.0.time_mix_decay_w1 blk.0.time_mix_w0 blk.0.time_mix_v2 blk.0.time_mix_a1 blk.0.time_mix_g2 blk.0.time_mix_key
"""
SPECIAL_SHAPES = (("one_row.weight", (1, 256)), ("one_matrix.weight", (1, 2, 256)), ("matrix.bias", (2, 256)))
SPECIAL = (*((f"{name}.weight", (2, 256)) for name in SPECIAL_NAMES.split()), *SPECIAL_SHAPES)

RUNNABLE = {
    "dense": Model(layers=12, vocabulary=4000),
    "float32_tied": Model(dtype="F32", tied=True),
    "bfloat16_odd": Model(dtype="BF16", layers=4, width=320, hidden=512, heads=5, key_heads=1),
    "odd_tied": Model(layers=4, width=96, hidden=160, heads=3, key_heads=3, tied=True),
    "8_experts": Model(layers=3, experts=8),
    "4_experts": Model(layers=9, experts=4, hidden=96),
}
MODELS = RUNNABLE | {
    "no_block_fits": Model(dtype="BF16", layers=4, hidden=72),
    "fused": Model(layers=9, fused=True),
    "falcon": Model(architecture="falcon", layers=17, fused=True),
    "llama_70b": Model(layers=80, hidden=32),
    "llama_65b": Model(layers=80, hidden=32, key_heads=4),
    "qwen2_72b": Model(architecture="qwen2", layers=80, hidden=32),
    "special_names": Model(layers=9, tied=True, extra=SPECIAL),
    "special_names_experts": Model(layers=3, experts=8, hidden=32, extra=SPECIAL),
}
CASES = [(name, scheme) for name in RUNNABLE for scheme in SCHEMES]
CASES += [(name, "q4_k_m") for name in MODELS if name not in RUNNABLE]
CASES += [(name, scheme) for name in ("no_block_fits", "fused", "falcon") for scheme in ("q5_k_m", "q6_k")]


def run(*command, check=True, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, check=False, **options)
    assert not check or result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return result


def llama(tool, *arguments, **options):
    program = shutil.which(f"llama-{tool}", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    assert program, f"llama-{tool} is not installed"
    return run(program, *arguments, **options)


def convert(source, target, *stages, **options):
    return run(os.environ["TPROC"], "convert", source, "-o", target, *stages, **options)


def quantize(source, target, scheme, **options):
    return convert(source, target, "--quantize", f"{{scheme: {scheme}}}", **options)


def assert_same_file(ours, theirs):
    if filecmp.cmp(ours, theirs, shallow=False):
        return
    got, want = gguf.GGUFReader(ours), gguf.GGUFReader(theirs)
    assert list(got.fields) == list(want.fields)
    assert [(t.name, t.tensor_type.name) for t in got.tensors] == [(t.name, t.tensor_type.name) for t in want.tensors]
    assert [a.name for a, b in zip(got.tensors, want.tensors, strict=True) if a.data.tobytes() != b.data.tobytes()] == []
    pytest.fail("the tensors are equal, but the header or the padding differs")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def make(name):
        path = folder / f"{name}.gguf"
        return path if path.exists() else MODELS[name].write(path)

    return make


@pytest.fixture
def ours(tmp_path):
    return tmp_path / "ours.gguf"


@pytest.fixture
def theirs(tmp_path):
    return tmp_path / "theirs.gguf"


@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_file_equals_llama_quantizes(model, ours, theirs, name, scheme):
    llama("quantize", model(name), theirs, scheme)
    quantize(model(name), ours, scheme)
    assert_same_file(ours, theirs)


@pytest.mark.parametrize("kernels", ["generic", "avx2"])
def test_lower_tiers_give_the_same_file(model, ours, theirs, kernels):
    llama("quantize", model("bfloat16_odd"), theirs, "q5_k_m")
    quantize(model("bfloat16_odd"), ours, "q5_k_m", env=os.environ | {"TPROC_KERNELS": kernels})
    assert_same_file(ours, theirs)


@pytest.mark.parametrize("name", RUNNABLE)
def test_llama_cpp_runs_the_model(model, ours, name):
    quantize(model(name), ours, "q4_k_m")
    assert b"decoded" in llama("simple", "-m", ours, "-n", 2, "hi").stderr


@pytest.mark.parametrize(("name", "to"), [("float32_tied", "f16"), ("4_experts", "bf16")])
def test_cast_leaves_what_llama_quantize_leaves(model, ours, theirs, name, to):
    llama("quantize", model(name), theirs, to)
    assert b"as llama.cpp needs" in convert(model(name), ours, "--cast", to).stderr
    got, want = ({t.name: t.tensor_type for t in gguf.GGUFReader(path).tensors} for path in (ours, theirs))
    assert got == want
    assert b"decoded" in llama("simple", "-m", ours, "-n", 2, "hi").stderr


@pytest.mark.parametrize("to", ["F16", "BF16"])
@pytest.mark.parametrize("part", ["_norm.weight", ".bias", "rope_freqs", "ffn_gate_inp"])
def test_cast_is_refused_just_where_llama_cpp_aborts(tmp_path, ours, theirs, part, to):
    runs = part == "ffn_gate_inp"

    class Narrowed(Model):
        def type_of(self, name, shape):
            return gguf.GGMLQuantizationType[to] if part in name else super().type_of(name, shape)

    options = {"layers": 1, "experts": 4, "extra": (("blk.0.attn_q.bias", (256,)), ("rope_freqs.weight", (32,)))}
    Narrowed(**options).write(theirs)
    assert (llama("simple", "-m", theirs, "-n", 2, "hi", check=False, cwd=tmp_path).returncode == 0) == runs
    source = Model(**options).write(tmp_path / "source.gguf")
    result = convert(source, ours, "--cast", f"{{to: {to.lower()}, only: '*{part}*'}}", check=False)
    assert (result.returncode == 0) == ours.exists() == runs
    assert runs or b"only in float32" in result.stderr


@pytest.mark.parametrize("kind", ["F16", "Q8_0"])
def test_original_shapes_of_comfyui(tmp_path, ours, theirs, kind):
    shape, kind = (128, 40, 3, 3), gguf.GGMLQuantizationType[kind]
    stored = gguf.quantize(np.random.default_rng(0).standard_normal(shape, np.float32).reshape(-1, 256), kind)
    writer = gguf.GGUFWriter(theirs, "sdxl")
    writer.add_array("comfy.gguf.orig_shape.conv.weight", shape)
    writer.add_tensor("conv.weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    convert(theirs, ours)
    assert_same_file(ours, theirs)
    convert(theirs, tmp_path / "w.npy", "--cast", "{to: float32, only: '*'}", "--transpose", "0,2,3,1")
    want = gguf.dequantize(stored, kind).reshape(shape).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), want, strict=True)


def test_split_model(model, tmp_path, ours, theirs):
    llama("gguf-split", "--split-max-tensors", 40, model("dense"), tmp_path / "part")
    first = tmp_path / "part-00001-of-00003.gguf"
    llama("quantize", first, theirs, "q4_0")
    quantize(first, ours, "q4_0")
    assert_same_file(ours, theirs)


@pytest.mark.parametrize("scheme", ["q8_0", "q4_0"])
def test_both_refuse_rows_that_fit_no_block(model, ours, theirs, scheme):
    assert llama("quantize", model("no_block_fits"), theirs, scheme, check=False).returncode != 0
    result = quantize(model("no_block_fits"), ours, scheme, check=False)
    assert result.returncode != 0
    assert b"rows of 72 values" in result.stderr
    assert not ours.exists()


def test_both_refuse_infinity(model, tmp_path, ours, theirs):
    spoilt = shutil.copy(model("float32_tied"), tmp_path / "spoilt.gguf")
    embeddings = gguf.GGUFReader(spoilt, "r+").tensors[0].data
    embeddings[3, 17] = np.inf
    embeddings.flush()
    assert llama("quantize", spoilt, theirs, "q6_k", check=False).returncode != 0
    result = quantize(spoilt, ours, "q6_k", check=False)
    assert result.returncode == 1
    assert b"token_embd.weight" in result.stderr
    assert b"[3, 17]" in result.stderr
    assert not ours.exists()


def test_pipes(model, theirs):
    llama("quantize", model("dense"), theirs, "q8_0")
    assert quantize("-", "-", "q8_0", input=model("dense").read_bytes()).stdout == theirs.read_bytes()


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"])
def test_dequantized_values_equal_python_ggufs(model, ours, theirs, kind):
    llama("quantize", "--pure", model("float32_tied"), theirs, kind)
    convert(theirs, ours, "--dequantize", "float32")
    got, source = gguf.GGUFReader(ours), gguf.GGUFReader(theirs)
    assert kind in {t.tensor_type.name for t in source.tensors}
    assert got.fields["general.file_type"].contents() == gguf.LlamaFileType.ALL_F32
    for plain, coded in zip(got.tensors, source.tensors, strict=True):
        assert plain.name == coded.name
        np.testing.assert_array_equal(plain.data, gguf.dequantize(coded.data, coded.tensor_type), strict=True)


def test_other_block_types_are_copied_but_not_dequantized(model, ours, theirs):
    llama("quantize", model("float32_tied"), theirs, "iq4_nl")
    convert(theirs, ours)
    assert_same_file(ours, theirs)
    result = convert(theirs, ours, "--dequantize", "float32", check=False)
    assert result.returncode != 0
    assert b"iq4_nl" in result.stderr


def test_tensors_of_another_format(tmp_path, ours):
    tensors = {"w": np.arange(24, dtype=np.float16).reshape(2, 3, 4), "steps": np.arange(5, dtype=np.int32)}
    np.savez(tmp_path / "in.npz", **tensors)
    convert(tmp_path / "in.npz", ours)
    written = {t.name: t.data for t in gguf.GGUFReader(ours).tensors}
    for name, values in tensors.items():
        np.testing.assert_array_equal(written[name], values, strict=True)
    llama("gguf-hash", ours)
    for source in (tmp_path / "in.npz", ours):
        assert b"convert_hf_to_gguf.py" in quantize(source, tmp_path / "q.gguf", "q8_0", check=False).stderr
