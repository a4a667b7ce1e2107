"""stats --axis, and the stages that take their parameters from other files, agree with NumPy."""

import os
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from command import convert, refusal

SUFFIXES = ["npy", "npz", "safetensors", "arrow", "parquet"]


def tproc(*arguments, stdin=None, status=0):
    done = subprocess.run([os.environ["TPROC"], *map(str, arguments)], input=stdin, capture_output=True, check=False)
    assert done.returncode == status, done.stderr.decode()
    return done.stderr.decode()


def random(seed, shape, dtype="f4"):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return (rng.normal(1, 1 + seed, shape) * rng.uniform(0.5, 2, shape[-1])).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def save_all(folder, arrays):
    folder.mkdir()
    for i, x in enumerate(arrays):
        np.save(folder / f"{i}.npy", x)
    return folder


def write_table(path, **columns):
    table = pa.table(columns)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=100)


def vectors(x):
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def parameters(x, to, axis):
    """Return the scale and the zero point that cover x."""
    others = tuple(a for a in range(x.ndim) if axis is None or a != axis % x.ndim)
    low, high = np.minimum(x.min(others, keepdims=True), 0), np.maximum(x.max(others, keepdims=True), 0)
    if to == "int8":
        return np.maximum(high, -low) / np.float32(127), np.float32(0)
    scale = (high - low) / np.float32(255)
    return scale, np.rint(-low / scale)


def check_codes(path, x, to, scale, zero):
    """Check an output of any format, by way of an npy and its sidecar."""
    copy = path.parent.parent / f"copy-of-{path.name}.npy"
    convert(path, "-o", copy)
    want = np.clip(np.rint(x / scale) + zero, np.iinfo(to).min, np.iinfo(to).max).astype(to)
    np.testing.assert_array_equal(np.load(copy), want, strict=True)
    stored = np.load(copy.with_suffix(".quant.npz"))
    np.testing.assert_array_equal(stored["scale"], scale, strict=True)
    np.testing.assert_array_equal(stored["zero_point"], zero)


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ([(5, 70, 90, 3), (2, 33, 200, 3)], -1),
        ([(5, 3, 70, 90), (1, 3, 150, 100)], 1),
        ([(700, 768), (1, 768), (300, 768)], -1),
        ([(9, 40, 37), (300, 2, 37)], 2),
        ([(50,), (50,)], 0),
    ],
)
def test_stats_by_channel(tmp_path, dtype, shapes, axis):
    arrays = [random(seed, shape, dtype) for seed, shape in enumerate(shapes)]
    if arrays[0].dtype.kind == "f" and arrays[0].ndim > 1:
        arrays[0].flat[[1, 4, 777]] = np.nan, np.inf, -np.inf
    tproc("stats", save_all(tmp_path / "train", arrays), "--axis", axis, "-o", tmp_path / "stats.npz")
    stats = np.load(tmp_path / "stats.npz")
    x = np.concatenate([np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in arrays], axis=1).astype("f8")
    finite = np.where(np.isfinite(x), x, np.nan)
    largest = np.nanmax(np.abs(finite))
    np.testing.assert_allclose(stats["mean"], np.nanmean(finite, 1), rtol=0, atol=1e-14 * largest, strict=True)
    np.testing.assert_allclose(stats["std"], np.nanstd(finite, 1), rtol=1e-13, strict=True)
    exact = {"min": np.nanmin(finite, 1), "max": np.nanmax(finite, 1), "count": np.full(len(x), x.shape[1])}
    counted = {"zeros": x == 0, "nan": np.isnan(x), "posinf": x == np.inf, "neginf": x == -np.inf}
    for key, want in (exact | {key: mask.sum(1) for key, mask in counted.items()}).items():
        np.testing.assert_array_equal(stats[key], want, strict=True)
    assert (stats["axis"], stats["ndim"]) == (axis % arrays[0].ndim, arrays[0].ndim)

    y = random(9, shapes[-1], dtype)
    np.save(tmp_path / "y.npy", y)
    convert(tmp_path / "y.npy", "-o", tmp_path / "out.npy", f"--normalize={{like: {tmp_path / 'stats.npz'}}}")
    precision = "f8" if dtype == "f8" else "f4"
    mean, std = (stats[key].astype(precision) for key in ("mean", "std"))
    want = (np.moveaxis(y, axis, -1).astype(precision) - mean) / np.where(std == 0, 1, std)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.moveaxis(want, -1, axis), strict=True)


@pytest.mark.parametrize(
    ("shape", "axis"), [((3001, 1100), 1), ((37, 130, 150, 3), 3), ((37, 3, 130, 150), 1), ((900, 3000), None)]
)
def test_stats_have_the_same_bits_however_they_are_read(tmp_path, shape, axis):
    x = random(0, shape)
    np.save(tmp_path / "c.npy", x)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(x))
    np.savez_compressed(tmp_path / "deflated.npz", x)
    output = tmp_path / "stats.npz"
    results = set()
    for name in ["c.npy", "fortran.npy", "deflated.npz", "-"]:
        for budget in [["--threads=1"], ["--threads=5", "--memory=64MiB"]]:
            path, stdin = ("-", (tmp_path / "c.npy").read_bytes()) if name == "-" else (tmp_path / name, None)
            tproc("stats", path, *([] if axis is None else ["--axis", axis]), "-o", output, *budget, stdin=stdin)
            results.add(output.read_bytes())
    assert len(results) == 1
    others = tuple(a for a in range(x.ndim) if a != axis)
    np.testing.assert_allclose(np.load(output)["std"], x.std(others, dtype="f8"), rtol=1e-12, strict=True)


def test_stats_of_columns(tmp_path):
    (tmp_path / "in").mkdir()
    x, y = random(0, (500, 40)), random(1, (500, 3))
    for i, rows in enumerate([slice(0, 170), slice(170, 500)]):
        ids = np.arange(500)[rows]
        tokens = [[1] * (1 + n % 3) for n in ids]
        write_table(tmp_path / f"in/{i}.arrow", id=ids, x=vectors(x[rows]), y=vectors(y[rows]), tokens=tokens)
    notes = tproc("stats", tmp_path / "in", "--axis=-1", "-o", tmp_path / "stats.npz")
    assert '"tokens"' in notes
    stats = np.load(tmp_path / "stats.npz")
    np.testing.assert_allclose(stats["x.mean"], x.mean(0, dtype="f8"), rtol=1e-13)
    np.testing.assert_allclose(stats["y.std"], y.std(0, dtype="f8"), rtol=1e-13)

    # A null in one file must not leave figures that cover only the others.
    write_table(tmp_path / "in/2.arrow", x=vectors(x[:2]), y=pa.array([None, [1, 2, 3]], pa.list_(pa.float32())))
    assert "2.arrow" in tproc("stats", tmp_path / "in", "--axis=-1", "-o", tmp_path / "none.npz", status=1)
    assert not (tmp_path / "none.npz").exists()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("to", ["int8", "uint8"])
@pytest.mark.parametrize("axis", [None, -1])
def test_like(tmp_path, suffix, to, axis):
    corpus, queries = random(0, (300, 70)), random(1, (41, 70))
    folder = save_all(tmp_path / "in", [corpus, queries, queries[:, :64]])
    like, output = tmp_path / f"out/corpus.{suffix}", tmp_path / f"out/queries.{suffix}"
    convert(folder / "0.npy", "-o", like, f"--quantize={{to: {to}{'' if axis is None else ', axis: -1'}}}")
    convert(folder / "1.npy", "-o", output, f"--quantize={{like: {like}}}")
    check_codes(output, queries, to, *parameters(corpus, to, axis))
    assert "does not go with" in refusal(folder / "2.npy", f"--quantize={{like: {like}}}", output=tmp_path / "none.npy")


@pytest.mark.parametrize("options", ["to: int4", "to: uint4, pack: false", "to: fp8", "to: int16, symmetric: false"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_like_itself_changes_nothing(tmp_path, options, suffix):
    np.save(tmp_path / "x.npy", random(0, (30, 5, 8)))
    first, second = tmp_path / f"a/x.{suffix}", tmp_path / f"b/x.{suffix}"
    convert(tmp_path / "x.npy", "-o", first, f"--quantize={{{options}, axis: 1}}")
    convert(tmp_path / "x.npy", "-o", second, f"--quantize={{like: {first}}}")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("to", ["int8", "uint8"])
@pytest.mark.parametrize("axis", [None, -1])
def test_across_equals_the_concatenation(tmp_path, suffix, to, axis):
    arrays = [random(seed, (rows, 70)) for seed, rows in enumerate([3000, 1, 257])]
    stages = ["--slice=:, 3:", "--clip={max: 9}", "--rename={from: .+, to: x}"]
    stages.append(f"--quantize={{to: {to}, across: files{'' if axis is None else ', axis: -1'}}}")
    convert(save_all(tmp_path / "in", arrays), "-o", tmp_path / f"out/{{stem}}.{suffix}", *stages)
    arrays = [np.minimum(x[:, 3:], np.float32(9)) for x in arrays]
    scale, zero = parameters(np.concatenate(arrays), to, axis)
    for i, x in enumerate(arrays):
        check_codes(tmp_path / f"out/{i}.{suffix}", x, to, scale, zero)
    convert(tmp_path / "out", "--join=concat", "-o", tmp_path / f"joined/all.{suffix}")
    check_codes(tmp_path / f"joined/all.{suffix}", np.concatenate(arrays), to, scale, zero)


def test_across_by_name_and_twice(tmp_path):
    (tmp_path / "in").mkdir()
    files = [{"a": random(i, (20 + i, 6)), "b": random(i + 5, (9, 4 + i, 3))} for i in range(3)]
    for i, arrays in enumerate(files):
        np.savez(tmp_path / f"in/{i}.npz", **arrays)
    stages = ["--quantize={to: uint8, across: files}", "--quantize={to: int8, axis: -1, across: files, only: [a, b]}"]
    convert(tmp_path / "in", "-o", f"{tmp_path}/out/", *stages)
    for name in "ab":
        x = np.concatenate([arrays[name].reshape(-1, arrays[name].shape[-1]) for arrays in files])
        scale, zero = parameters(x, "uint8", None)
        x = (np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * scale
        got = [np.load(tmp_path / f"out/{i}.npz")[name].reshape(-1, x.shape[1]) for i in range(3)]
        np.testing.assert_array_equal(np.concatenate(got), np.rint(x / parameters(x, "int8", -1)[0]))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_shards_that_share_a_file(tmp_path, suffix):
    arrays = [random(seed, (rows, 256)) for seed, rows in enumerate([9000, 10])]
    save_all(tmp_path / "in", arrays)
    scale, zero = parameters(np.concatenate(arrays), "uint8", -1)
    for folder, options in [("across", "to: uint8, axis: -1, across: files"), ("like", f"like: across/1.{suffix}")]:
        job = tmp_path / "job.yaml"
        job.write_text(f"input: in\noutput: {folder}/{{stem}}.{suffix}\nstages:\n  - quantize: {{{options}}}\n")
        for shard in range(3):
            tproc("run", job, f"--shard={shard}/3", "--no-sync")
        tproc("finish", job, "--no-sync")
        for i, x in enumerate(arrays):
            check_codes(tmp_path / f"{folder}/{i}.{suffix}", x, "uint8", scale, zero)
