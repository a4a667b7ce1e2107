"""Every pair of formats: one library writes the input, and another loads the output."""

import datasets
import numpy as np
import pytest
from command import convert, flags

import files
import reference
from files import FORMATS, TABLES

SHAPE = (1500, 13)


def make(folder, name, kind):
    """Write an input; return its values, its path, and the flags that describe it."""
    x = np.random.default_rng(0).uniform(0, 100, SHAPE).astype(reference.dtype(kind))
    path = folder / f"x{FORMATS[name].suffixes[kind]}"
    files.save(path, {"x": x})
    return x, path, [f"--dtype={kind}", f"--shape=-1,{SHAPE[1]}"] if name == "raw" else []


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_pair(tmp_path, source, target):
    x, path, described = make(tmp_path, source, "float32")
    output = tmp_path / f"y{FORMATS[target].suffixes['float32']}"
    convert(path, *described, "-o", output, "--reverse=0")
    assert not files.difference(files.load(output, "float32", SHAPE), {"x": x[::-1]})

    formats = [f"--input-format={source}", f"--output-format={target}"]
    output.write_bytes(convert("-", *described, *formats, "-o", "-", "--reverse=1", stdin=path.read_bytes()))
    (y,) = files.load(output, "float32", SHAPE).values()
    assert not files.difference({"x": y}, {"x": x[:, ::-1]})


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for name, format in FORMATS.items() for kind in format.suffixes])
def test_every_type_of_a_format(tmp_path, name, kind):
    x, path, described = make(tmp_path, name, kind)
    if kind.startswith("float8") and name in ("npy", "npz"):
        described.append(f"--dtype={kind}")
    output = path.with_stem("y")
    convert(path, *described, "-o", output, "--transpose={}")
    assert not files.difference(files.load(output, kind, SHAPE[::-1]), {"x": x.T})


# A table's columns keep their kind, and datasets refuses the fixed-shape tensors that these inputs would have.
@pytest.mark.parametrize("source", [name for name in FORMATS if name not in TABLES])
def test_datasets_loads_a_stream(tmp_path, source):
    x, path, described = make(tmp_path, source, "float32")
    convert(path, *described, "-o", tmp_path / "y.arrow", "--output-format=arrow-stream")
    np.testing.assert_array_equal(np.float32(datasets.Dataset.from_file(str(tmp_path / "y.arrow")).to_dict()["x"]), x)


@pytest.mark.parametrize(
    "target", ["npy", "npz", "safetensors", "arrow", "arrow-stream", "arrow-tensor", "parquet", "raw", "fbin", "fvecs"]
)
@pytest.mark.parametrize("blocking", [{}, {"axis": 0}, {"axis": 1}, {"group": 4}], ids=str)
def test_parameters_are_saved_and_found_again(tmp_path, target, blocking):
    x, path, _ = make(tmp_path, "npy", "float32")
    stages = [{"normalize": {"mean": 30}}, {"quantize": {"to": "uint8"} | blocking}]
    output = tmp_path / f"q{FORMATS[target].suffixes['uint8']}"
    convert(path, "-o", output, *flags(stages))
    want = reference.apply(stages, x)
    assert not files.difference(files.load(output, "uint8", SHAPE), want.named("x"))
    convert(output, "-o", tmp_path / "y.npy", "--dequantize={}")
    assert not files.difference(files.load(tmp_path / "y.npy"), {"x": want.values()})


@pytest.mark.parametrize("target", [".npy", ".npz", ".safetensors", ".arrow"])
@pytest.mark.parametrize("group", [1, 2, 3])
def test_packed_codes_of_a_vector(tmp_path, target, group):
    """Packing halves the rows, so they are no longer those of the parameters."""
    x = np.arange(-3, 5, dtype=np.float32)
    options = {"to": "uint4", "group": group}
    np.save(tmp_path / "x.npy", x)
    convert(tmp_path / "x.npy", "-o", tmp_path / f"q{target}", *flags([{"quantize": options}]))
    convert(tmp_path / f"q{target}", "-o", tmp_path / "y.npy", "--dequantize={}")
    assert not files.difference(files.load(tmp_path / "y.npy"), {"x": reference.quantize(x, options).values()})


@pytest.mark.parametrize("target", [".npz", ".safetensors"])
@pytest.mark.parametrize("source", [".npz", ".safetensors", ".gguf"])
def test_stages_choose_among_several_tensors(tmp_path, source, target):
    noise = np.random.default_rng(0).standard_normal((3, 9, 32), np.float32)
    arrays = {"a.weight": noise[0], "b.weight": noise[1], "a.bias": noise[2, 0], "steps": np.arange(6).reshape(2, 3)}
    files.save(tmp_path / f"x{source}", arrays)
    quantize = {"to": "int8", "axis": 0}
    stages = [{"quantize": quantize | {"skip": ["b.*"]}}, {"cast": {"to": "float16"}}, {"rename": {"from": "^a", "to": "c"}}]
    convert(tmp_path / f"x{source}", "-o", tmp_path / f"y{target}", *flags(stages))
    want = reference.quantize(noise[0], quantize).named("c.weight")
    want |= {"b.weight": noise[1].astype("f2"), "c.bias": noise[2, 0].astype("f2"), "steps": arrays["steps"]}
    assert not files.difference(files.load(tmp_path / f"y{target}"), want)
