"""shuffle, take and splits by shares, against NumPy and pyarrow."""

import decimal
import io
import re
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from command import convert, refusal
from test_arrow import load, save, tensors

SMALL = ("--memory", "64MiB")


def documented_order():
    """The function in the manual, so that the manual is what is tested."""
    manual = (Path(__file__).parent.parent / "docs" / "rows.md").read_text()
    scope = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL).group(1), scope)
    return scope["order"]


order = documented_order()


def noise(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def through(tmp_path, x, *arguments):
    np.save(tmp_path / "x.npy", x)
    convert(tmp_path / "x.npy", "-o", tmp_path / "y.npy", *arguments)
    return np.load(tmp_path / "y.npy")


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("n", [0, 1, 2, 7, 16384, 16385, 65536, 65537, 1_000_003])
@pytest.mark.parametrize("seed", [0, 2**63 - 1])
def test_the_order_is_the_documented_one(tmp_path, n, seed):
    got = through(tmp_path, np.arange(n), "--shuffle", seed)
    assert_same(got, order(seed, n))
    assert_same(np.sort(got), np.arange(n))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3_000_000,), "u1"),
        ((900_000, 3), "f4"),
        ((5000, 768), "f4"),
        ((40, 3, 50_000), "f4"),
        ((200_000, 2), ">i2"),
        ((70_000, 0), "f4"),
    ],
)
@pytest.mark.parametrize("layout", ["C", "F"])
def test_shuffle(tmp_path, shape, dtype, layout):
    x = np.asarray(noise(shape, dtype), order=layout)
    want = x[order(3, len(x))].astype(x.dtype.newbyteorder("<"))
    assert_same(through(tmp_path, x, "--shuffle", "3"), want)
    piped = convert("-", "-o", "-", "--shuffle", "3", *SMALL, "--threads", "3", stdin=(tmp_path / "x.npy").read_bytes())
    assert_same(np.load(io.BytesIO(piped)), want)


@pytest.mark.parametrize("save_all", [np.savez, np.savez_compressed])
def test_images_keep_their_labels(tmp_path, save_all):
    x, y = noise((60_000, 5, 4), "u1"), np.arange(60_000)
    save_all(tmp_path / "in.npz", x=x, y=y, version=3)
    convert(tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--shuffle")
    got = np.load(tmp_path / "out.npz")
    assert_same(got["y"], order(0, len(y)))
    assert_same(got["x"], x[got["y"]])
    assert got["version"] == 3


@pytest.mark.parametrize("shape", [(9, 5, 4), (50_000, 3, 2), (3, 70_000, 2), (2, 3, 90_000)])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("kind", ["repeats", "few", "sorted", "mask", "matrix", "scalar", "empty"])
def test_take(tmp_path, shape, axis, kind):
    x, n, random = noise(shape), shape[axis], np.random.default_rng(1)
    index = {
        "repeats": random.integers(-n, n, 2 * n, np.int32),
        "few": random.integers(0, n, 3, np.uint64),
        "sorted": np.sort(random.integers(0, n, n // 2)),
        "mask": random.random(n) < 0.6,
        "matrix": np.asfortranarray(random.integers(0, n, (4, 3))),
        "scalar": np.array(-1),
        "empty": np.array([], int),
    }[kind]
    np.save(tmp_path / "i.npy", index)
    want = np.compress(index, x, axis) if kind == "mask" else np.take(x, index.astype(int), axis)
    take = f"{{index: {tmp_path / 'i.npy'}, axis: {axis}}}"
    assert_same(through(tmp_path, x, "--take", take), want)
    assert_same(through(tmp_path, x, "--cast", "float64", "--take", take, *SMALL), want.astype(float))


def test_take_by_a_list(tmp_path):
    x = noise((4, 3))
    assert_same(through(tmp_path, x, "--take", "3,0,-1"), x[[3, 0, -1]])
    assert_same(through(tmp_path, x, "--take", "[2]"), x[[2]])
    assert_same(through(tmp_path, x, "--take", "{index: [true, false, true], axis: 1}"), x[:, [0, 2]])


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.array([0, 4]), "index 4 at position 1 is out of range for an axis of extent 4"),
        (np.array([-5]), "index -5 at position 0 is out of range"),
        (np.array([1, 2**64 - 1], np.uint64), "index 18446744073709551615 at position 1"),
        (np.ones(3, bool), "the mask has shape [3], and the axis needs [4]"),
        (np.ones(3), "it must hold integers"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, index, message):
    np.save(tmp_path / "x.npy", noise((4, 3)))
    np.save(tmp_path / "i.npy", index)
    error = refusal(tmp_path / "x.npy", "--take", tmp_path / "i.npy", output=tmp_path / "y.npy")
    assert message in error
    assert "i.npy" in error


@pytest.mark.parametrize("blocking", ["axis: 0", "axis: 1", "group: 4", "symmetric: false"])
def test_scales_follow_their_rows(tmp_path, blocking):
    x = np.random.default_rng(2).standard_normal((100_000, 8), np.float32)
    quantize = ("--quantize", f"{{to: int8, {blocking}}}")
    want = through(tmp_path, x, *quantize, "--dequantize")[order(0, len(x))]
    assert_same(through(tmp_path, x, *quantize, "--shuffle", "--dequantize"), want)
    convert("-", "-o", tmp_path / "q.npy", *quantize, "--shuffle", stdin=(tmp_path / "x.npy").read_bytes())
    convert(tmp_path / "q.npy", "-o", tmp_path / "y.npy", "--dequantize")
    assert_same(np.load(tmp_path / "y.npy"), want)


def every_type(first, count):
    rows = range(first, first + count)
    numbers = pa.array(rows)
    words = pa.array([None if i % 7 == 0 else f"{i}" * (i % 9) for i in rows])
    codes = pa.array([i % 2 for i in rows], pa.int8())
    ragged = [None if i % 5 == 0 else [i, None, 3][: i % 4] for i in rows]
    labels = pa.array([f"class {i % 3 + first}" for i in rows]).dictionary_encode()
    return pa.table(
        {
            "id": numbers,
            "x": tensors(np.array(rows, np.float32)[:, None] + np.arange(4, dtype=np.float32)),
            "text": words,
            "large": words.cast(pa.large_string()),
            "view": words.cast(pa.string_view()),
            "flag": [None if i % 3 == 0 else i % 2 == 0 for i in rows],
            "nothing": pa.nulls(count),
            "price": pa.array([decimal.Decimal(i) / 4 for i in rows], pa.decimal128(9, 2)),
            "uuid": pa.array([i.to_bytes(16, "big") for i in rows], pa.uuid()),
            "label": labels,
            "labels": pa.ListArray.from_arrays(range(count + 1), labels),
            "ragged": ragged,
            "ragged_view": pa.array(ragged, pa.large_list_view(pa.int64())),
            "pair": pa.array([None if i % 4 == 0 else [f"{i}", None] for i in rows], pa.list_(pa.string(), 2)),
            "struct": [None if i % 6 == 0 else {"name": f"{i}", "tags": [[f"{i}"], []]} for i in rows],
            "map": pa.array([[(f"{i}", i)] * (i % 2) for i in rows], pa.map_(pa.string(), pa.int64())),
            "sparse": pa.UnionArray.from_sparse(codes, [numbers, words]),
            "dense": pa.UnionArray.from_dense(codes, pa.array(range(count), pa.int32()), [numbers, words]),
            "runs": pa.RunEndEncodedArray.from_arrays(pa.array([count // 2, count], pa.int32()), [f"{first}", None]),
        }
    )


def assert_rows(got, table, index):
    assert got.schema == table.schema
    for name in table.schema.names:
        values = table[name].to_pylist()
        assert got[name].to_pylist() == [values[i] for i in index], name


@pytest.mark.parametrize(("rows", "compression"), [(30, "none"), (20_000, "none"), (20_000, "lz4")])
@pytest.mark.parametrize("how", ["shuffle", "mask", "repeats", "chain"])
def test_every_column_follows(tmp_path, rows, compression, how):
    parts = [every_type(0, rows), every_type(rows, rows // 2)]
    for i, part in enumerate(parts):
        save(tmp_path / f"in{i}.arrow", part, None if compression == "none" else compression, batch_rows=7001)
    table = pa.concat_tables(parts)
    n, random = len(table), np.random.default_rng(3)
    given = random.random(n) < 0.5 if how == "mask" else random.integers(0, n, n + 5)
    np.save(tmp_path / "i.npy", given)
    stages, index = {
        "shuffle": (["--shuffle"], order(0, n)),
        "chain": (
            ["--slice", "[::-2]", "--shuffle", "--shuffle", "1", "--reverse", "0"],
            np.arange(n)[::-2][order(0, (n + 1) // 2)][order(1, (n + 1) // 2)][::-1],
        ),
    }.get(how, (["--take", tmp_path / "i.npy"], np.arange(n)[given]))
    convert(tmp_path / "in*.arrow", "--join", "concat", "-o", tmp_path / "out.arrow", "--compression", compression, *stages)
    assert_rows(load(tmp_path / "out.arrow"), table, index)


def test_a_table_without_tensors_and_an_empty_mask(tmp_path):
    table = every_type(0, 20).drop_columns(["x", "ragged", "ragged_view"])
    save(tmp_path / "in.arrow", table)
    convert(tmp_path / "in.arrow", "-o", tmp_path / "out.arrow", "--shuffle")
    assert_rows(load(tmp_path / "out.arrow"), table, order(0, 20))
    convert(tmp_path / "in.arrow", "-o", tmp_path / "out.arrow", "--take", str([False] * 20))
    assert_rows(load(tmp_path / "out.arrow"), table, [])


@pytest.mark.parametrize("name", ["id", None])
def test_a_pandas_index(tmp_path, name):
    frame = pd.DataFrame({"x": list(noise((9, 2))), "text": list("abcdefghi")}, pd.RangeIndex(100, 118, 2, name=name))
    save(tmp_path / "in.arrow", pa.Table.from_pandas(frame))
    convert(tmp_path / "in.arrow", "-o", tmp_path / "out.arrow", "--shuffle")
    want = frame.iloc[order(0, 9)]
    pd.testing.assert_frame_equal(load(tmp_path / "out.arrow").to_pandas(), want if name else want.reset_index(drop=True))


def test_a_saved_dataset(tmp_path):
    dataset = datasets.Dataset.from_dict({"x": noise((50, 3)), "text": [f"{i}" for i in range(50)], "label": [0, 1] * 25})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    dataset.save_to_disk(tmp_path / "in", num_shards=3)
    convert(tmp_path / "in", "-o", f"{tmp_path}/out/", "--shuffle")
    got = datasets.load_from_disk(tmp_path / "out")
    assert got.features == dataset.features
    assert got.to_list() == dataset.select(order(0, 50)).to_list()


@pytest.mark.parametrize(
    ("n", "shares", "ends"),
    [
        (100_001, "90%,10%", [90_000]),
        (1000, "[33.3%, 33.3%, 33.4%]", [333, 666]),
        (5, "10%,80%,10%", [0, 4]),
        (0, "50%,50%", [0]),
    ],
)
def test_split_by_shares(tmp_path, n, shares, ends):
    x = noise((n, 6))
    np.save(tmp_path / "x.npy", x)
    convert("-", "-o", tmp_path / "{index}.npy", "--shuffle", "--split", shares, stdin=(tmp_path / "x.npy").read_bytes())
    for i, want in enumerate(np.split(x[order(0, n)], ends)):
        assert_same(np.load(tmp_path / f"{i}.npy"), want)


@pytest.mark.parametrize(("rows", "ends"), [(40, [4, 36]), (4, [0, 3])])
def test_shares_of_a_table(tmp_path, rows, ends):
    table = every_type(0, rows)
    convert(save(tmp_path / "in.arrow", table), "-o", tmp_path / "{index}.arrow", "--shuffle", "--split", "10%,80%,10%")
    for i, index in enumerate(np.split(order(0, rows), ends)):
        assert_rows(load(tmp_path / f"{i}.arrow"), table, index)


def test_shares_of_a_saved_dataset(tmp_path):
    dataset = datasets.Dataset.from_dict({"x": noise((50, 3)), "text": [f"{i}" for i in range(50)]})
    dataset.save_to_disk(tmp_path / "in", num_shards=3)
    assert "{index}.arrows" in refusal(tmp_path / "in", "--split", "80%,20%", output=tmp_path / "out")
    convert(tmp_path / "in", "-o", tmp_path / "out/{index}.arrows", "--split", "80%,20%")
    assert datasets.Dataset.from_file(str(tmp_path / "out/1.arrows")).to_list() == dataset.to_list()[40:]
