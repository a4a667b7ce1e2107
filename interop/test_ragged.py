"""pad, reshape and nan_to_num, and ragged or null rows, against NumPy and pyarrow."""

import os
import subprocess

import datasets
import duckdb
import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from command import attempt, convert, refusal
from test_arrow import COMPRESSIONS, load, save
from test_rows import SMALL, order

KINDS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def lists(rows, longest, dtype="int32", item=(), seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(0, 100, (n, *item)).astype(dtype) for n in random.integers(0, longest + 1, rows)]


def column(rows, kind=pa.list_, inner=None):
    """A list of arrays and Nones as an Arrow array. The axes of an item are fixed-size lists, unless inner is given."""
    first = next(row for row in rows if row is not None)
    item = pa.from_numpy_dtype(first.dtype)
    for extent in first.shape[:0:-1]:
        item = inner(item) if inner else pa.list_(item, extent)
    return pa.array([None if row is None else row.tolist() for row in rows], kind(item))


def table_of(rows, **options):
    return pa.table({"id": np.arange(len(rows)), "x": column(rows, **options), "text": [f"row {i}" for i in range(len(rows))]})


def padded(rows, length, value=0):
    result = np.full((len(rows), length, *rows[0].shape[1:]), value, rows[0].dtype)
    for to, row in zip(result, rows, strict=True):
        to[: len(row)] = row[:length]
    return result


def with_nulls(rows, share=0.2, seed=1):
    return [None if null else row for row, null in zip(rows, np.random.default_rng(seed).random(len(rows)) < share, strict=True)]


def same(path, want):
    got = np.load(path)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"])
def test_nan_to_num(tmp_path, name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    x = np.frombuffer(np.random.default_rng(0).bytes(200_003 * dtype.itemsize), dtype).copy()
    x[::1001] = np.resize(np.array([np.inf, -np.inf, np.nan, -0.0]).astype(dtype), 200)
    x.tofile(tmp_path / "x.bin")
    largest = float(ml_dtypes.finfo(dtype).max)
    for options, replacements in [("{}", (0, largest, -largest)), ("{nan: 0.1, posinf: 7, neginf: -3}", (0.1, 7, -3))]:
        convert(tmp_path / "x.bin", "--dtype", name, "-o", tmp_path / "y.bin", f"--nan-to-num={options}")
        with np.errstate(invalid="ignore"):
            want = np.nan_to_num(x.astype("float64"), True, *replacements).astype(dtype)
        assert (tmp_path / "y.bin").read_bytes() == want.tobytes()


def test_nan_to_num_takes_floats_and_refuses_what_does_not_fit(tmp_path):
    x, y = np.array([1, np.nan, np.inf], "float16"), np.arange(3)
    np.savez(tmp_path / "x.npz", x=x, y=y)
    convert(tmp_path / "x.npz", "-o", tmp_path / "y.npz", "--nan-to-num")
    got = np.load(tmp_path / "y.npz")
    assert (got["x"].tolist(), got["y"].tolist()) == (np.nan_to_num(x).tolist(), y.tolist())
    assert "posinf 1e9 does not fit float16" in refusal(
        tmp_path / "x.npz", "--nan-to-num", "{posinf: 1e9}", output=tmp_path / "z.npz"
    )


@pytest.mark.parametrize(
    ("dtype", "value"), [("float32", np.nan), ("int64", -(2**62) - 1), ("bool", 1), ("complex64", 0), (">i2", 7)]
)
@pytest.mark.parametrize("shape", [(9, 40, 6), (-1, -1, 700), (3, 30, 2), (7, 0, 5)])
def test_pad_a_tensor(tmp_path, dtype, value, shape):
    x = np.arange(7 * 20 * 5).reshape(7, 20, 5).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    options = f"{{shape: {list(shape)}, value: {value}, truncate: true}}"
    convert("-", "-o", tmp_path / "y.npy", "--pad", options, stdin=(tmp_path / "x.npy").read_bytes())
    shape = np.where(np.array(shape) < 0, x.shape, shape)
    kept = x[tuple(map(slice, shape))].astype(x.dtype.newbyteorder("<"))
    same(tmp_path / "y.npy", np.pad(kept, [(0, n) for n in shape - kept.shape], constant_values=value))


@pytest.mark.parametrize("shape", [(-1, 9), (8, -1), (-1, 3, 11), (-1, 1000)])
def test_reshape_drops_a_remainder(tmp_path, shape):
    x = np.arange(700).reshape(7, 20, 5)
    np.save(tmp_path / "x.npy", x)
    convert(
        tmp_path / "x.npy", "-o", tmp_path / "y.npy", "--transpose", "--reshape", f"{{shape: {list(shape)}, remainder: drop}}"
    )
    row = -np.prod(shape)
    same(tmp_path / "y.npy", x.T.ravel()[: x.size // row * row].reshape([x.size // row if n < 0 else n for n in shape]))


PICKS = {
    "all": ([], lambda rows: rows),
    "reverse": (["--reverse", "0"], lambda rows: rows[::-1]),
    "slice": (["--slice", "5:-7"], lambda rows: rows[5:-7]),
    "steps": (["--slice", "::3", "--slice", "-2::-2"], lambda rows: rows[::3][-2::-2]),
    "shuffle": (["--shuffle", "3"], lambda rows: [rows[i] for i in order(3, len(rows))]),
    "take": (["--take", "[7, 7, -1, 0, 8, 9]"], lambda rows: [rows[i] for i in (7, 7, -1, 0, 8, 9)]),
    "sparse": (["--slice", "::97"], lambda rows: rows[::97]),
}


@pytest.mark.parametrize("compression", [*COMPRESSIONS, "parquet"])
@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize(("count", "longest", "item"), [(30_000, 60, ()), (100, 40_000, ()), (2000, 20, (3, 8))])
def test_lists_become_tensors(tmp_path, compression, pick, count, longest, item):
    rows = lists(count, longest, item=item)
    source = save(tmp_path / "x.arrow", table_of(rows), compression, count // 3)
    picking, picked = PICKS[pick]
    rows = [row.astype("uint16") for row in picked(rows)]
    common = [source, "-o", tmp_path / "y.npy", "--cast", "uint16", *picking]
    for length in (longest + 3, longest // 2):
        convert(*common, "--pad", f"{{shape: {[-1, length, *item]}, value: 65535, truncate: true}}")
        same(tmp_path / "y.npy", padded(rows, length, 65535))
    flat = np.concatenate(rows).ravel()
    convert(*common, "--reshape", "-1")
    same(tmp_path / "y.npy", flat)
    convert(*common, "--reshape", "{shape: [-1, 77], remainder: drop}")
    same(tmp_path / "y.npy", flat[: flat.size // 77 * 77].reshape(-1, 77))


@pytest.mark.parametrize("dtype", ["int64", "bool"])
@pytest.mark.parametrize("count", [20_000, 3_000_000])
def test_short_compressed_rows_that_are_picked_twice(tmp_path, dtype, count):
    lengths = np.arange(count) % 3
    values = pa.array((np.arange(lengths.sum()) % 7).astype(dtype))
    table = pa.table({"x": pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), values)})
    source, kept = save(tmp_path / "x.arrow", table, "lz4", count), count * 3 // 4
    convert(source, "-o", tmp_path / "y.arrow", "--shuffle", "1", "--slice", f":{kept}")
    assert load(tmp_path / "y.arrow").equals(table.take(order(1, count)[:kept]))
    convert(source, "-o", tmp_path / "y.npy", "--slice", "::2", "--reshape", "-1", *SMALL)
    same(tmp_path / "y.npy", table["x"][::2].combine_chunks().flatten().to_numpy(zero_copy_only=False))


@pytest.mark.parametrize("compression", [None, "zstd", "parquet"])
@pytest.mark.parametrize(
    ("stage", "apply"),
    [
        (["--transpose"], lambda x: x.T),
        (["--slice", "::2, 3:40"], lambda x: x[::2, 3:40]),
        (["--slice", ":, 1400:"], lambda x: x[:, 1400:]),
        (["--reverse"], lambda x: x[::-1, ::-1]),
        (["--reshape", "-1,7"], lambda x: x.reshape(-1, 7)),
        (["--shuffle"], lambda x: x[order(0, len(x))]),
        (["--pad", "2500,2000"], lambda x: np.pad(x, [(0, 400), (0, 500)])),
    ],
)
def test_stages_after_pad(tmp_path, compression, stage, apply):
    rows = lists(2100, 1600)
    source = save(tmp_path / "x.arrow", pa.table({"x": column(rows)}), compression, 500)
    convert(source, "-o", tmp_path / "y.npy", "--pad", "{shape: [-1, 1500], truncate: true}", *stage)
    same(tmp_path / "y.npy", apply(padded(rows, 1500)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "to"), [("int32", "uint8"), ("bool", "float32"), ("float64", "bool")])
@pytest.mark.parametrize(("item", "inner"), [((), None), ((3,), None), ((2, 3), pa.list_), ((2,), pa.list_view)])
def test_cast_keeps_lists_and_nulls(tmp_path, kind, dtype, to, item, inner):
    rows = with_nulls(lists(5000, 9, dtype, item))
    source = save(tmp_path / "x.arrow", table_of(rows, kind=kind, inner=inner), batch_rows=4500)
    convert(source, "-o", tmp_path / "y.arrow", "--cast", to, "--slice", "::-1", "--compression", "lz4" if item else "none")
    want = table_of([None if row is None else row.astype(to) for row in rows], kind=kind, inner=inner)
    got = load(tmp_path / "y.arrow")
    assert got.schema == want.schema
    assert got.to_pylist() == want.to_pylist()[::-1]


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
@pytest.mark.parametrize(("dtype", "to"), [("int32", "uint8"), ("bool", "float32"), ("float64", "bool"), ("int8", "int64")])
@pytest.mark.parametrize(("item", "inner"), [((), None), ((3,), None), ((2, 3), pa.list_)])
@pytest.mark.parametrize("pick", ["all", "steps", "shuffle"])
def test_cast_keeps_the_lists_and_nulls_of_parquet(tmp_path, kind, dtype, to, item, inner, pick):
    rows = with_nulls(lists(5000, 9, dtype, item))
    source = save(tmp_path / "x", table_of(rows, kind=kind, inner=inner), "parquet", 4500)
    picking, picked = PICKS[pick]
    convert(source, "-o", tmp_path / "y.parquet", "--cast", to, *picking)
    want = table_of([None if row is None else row.astype(to) for row in rows], kind=kind, inner=inner)
    assert load(tmp_path / "y.parquet").equals(want.take(picked(list(range(len(rows))))))


def nullable_columns(x, null):
    flat = pa.FixedSizeListArray.from_arrays(x.ravel(), 6, mask=pa.array(null))
    return {
        "number": pa.array(x[:, 0, 0], mask=null),
        "fixed": flat,
        "nested": pa.array(
            [None if n else row.tolist() for row, n in zip(x, null, strict=True)], pa.list_(pa.list_(flat.type.value_type), 2)
        ),
        "tensor": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(flat.type.value_type, [2, 3]), flat),
    }


@pytest.mark.parametrize("to", ["float16", "bool"])
@pytest.mark.parametrize("share", [0.01, 0.7, 1])
@pytest.mark.parametrize("name", ["number", "fixed", "nested", "tensor"])
def test_null_rows_of_a_fixed_size_stay(tmp_path, name, share, to):
    random = np.random.default_rng(2)
    x, null = random.standard_normal((9000, 2, 3), np.float32), random.random(9000) < share
    want = np.clip(np.nan_to_num(np.where(x > 1, np.nan, x)), -1, 0.5).astype(to)
    x[x > 1] = np.nan
    x[null] = 1e30
    source = save(tmp_path / "x.arrow", pa.table({"x": nullable_columns(x, null)[name]}), batch_rows=5001)
    convert(source, "-o", tmp_path / "y.arrow", "--nan-to-num", "--clip", "{min: -1, max: 0.5}", "--cast", to)
    got, want = load(tmp_path / "y.arrow")["x"], nullable_columns(want, null)[name]
    assert got.type == want.type
    assert got.to_pylist() == want.to_pylist()


@pytest.mark.parametrize("share", [0.01, 0.7, 1])
@pytest.mark.parametrize("name", ["number", "fixed", "nested"])
@pytest.mark.parametrize("stage", [[], ["--cast", "float64"]])
def test_null_rows_of_a_fixed_size_go_through_parquet(tmp_path, name, share, stage):
    random = np.random.default_rng(2)
    x, null = random.standard_normal((9000, 2, 3), np.float32), random.random(9000) < share
    source = save(tmp_path / "x.arrow", pa.table({"x": nullable_columns(x, null)[name]}))
    convert(source, "-o", tmp_path / "y.parquet", *stage)
    assert load(tmp_path / "y.parquet").to_pylist() == load(source).to_pylist()
    convert(tmp_path / "y.parquet", "-o", tmp_path / "y.npy", "--drop_nulls", "--cast", "float32", "--reshape", "-1")
    same(tmp_path / "y.npy", (x[:, 0, 0] if name == "number" else x)[~null].ravel())


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_pieces_with_and_without_a_null_join_again(tmp_path, order, suffix):
    table = pa.table({"id": range(4), "x": pa.array([[1, 2], [3, 4], None, [5, 6]][::order], pa.list_(pa.int8(), 2))})
    convert(save(tmp_path / "x.arrow", table), "-o", tmp_path / "out/{index}.parquet", "--split", "2")
    convert(tmp_path / "out", "--join", "concat", "-o", tmp_path / f"y.{suffix}")
    assert load(tmp_path / f"y.{suffix}").to_pylist() == table.to_pylist()


def test_only_fixed_size_lists_with_a_null_become_plain_in_parquet(tmp_path):
    pair = pa.list_(pa.int8(), 2)
    columns = {
        "holes": ([[1, None], [2, 3]], pair, pair),
        "inner": ([[[1, 2], None], [[3, 4], [5, 6]]], pa.list_(pair, 2), pa.list_(pa.list_(pa.int8()), 2)),
        "outer": ([None, [[3, 4]]], pa.list_(pair), pa.list_(pair)),
        "member": ([None, {"a": [1, 2]}], pa.struct({"a": pair}), pa.struct({"a": pa.list_(pa.int8())})),
        "map": ([[("a", None)], [("b", [1, 2])]], pa.map_(pa.string(), pair), pa.map_(pa.string(), pa.list_(pa.int8()))),
    }
    table = pa.table({name: pa.array(rows, given) for name, (rows, given, _) in columns.items()})
    convert(save(tmp_path / "x.arrow", table), "-o", tmp_path / "y.parquet")
    got = load(tmp_path / "y.parquet")
    assert got.schema.types == [written for _, _, written in columns.values()]
    assert got.to_pylist() == table.to_pylist()
    tensors = nullable_columns(np.zeros((2, 2, 3)), np.array([False, True]))["tensor"]
    assert "add drop_nulls" in refusal(save(tmp_path / "x.arrow", pa.table({"x": tensors})), output=tmp_path / "z.parquet")


@pytest.mark.parametrize(
    "write", [pl.DataFrame.write_parquet, lambda frame, path: duckdb.from_arrow(frame.to_arrow()).to_parquet(path)]
)
def test_null_embeddings_from_other_tools(tmp_path, write):
    random = np.random.default_rng(5)
    x, null = random.standard_normal((200_000, 2, 3), np.float32), random.random(200_000) < 0.1
    write(pl.DataFrame(pa.table({"x": nullable_columns(x, null)["fixed"]})), str(tmp_path / "x.parquet"))
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.npy", "--drop_nulls")
    same(tmp_path / "y.npy", x[~null].reshape(-1, 6))


def test_values_of_no_row_are_not_cast(tmp_path):
    hidden = pa.ListArray.from_arrays([0, 2, 4, 5], [1, 2, 999, 999, 3], mask=pa.array([False, True, False]))
    views = pa.ListViewArray.from_arrays([4, 0, 0], [1, 2, 1], [1, 2, 999, 999, 3])
    source = save(tmp_path / "x.arrow", pa.table({"hidden": hidden, "views": views}))
    convert(source, "-o", tmp_path / "y.arrow", "--cast", "{to: int8, only: '*'}")
    assert load(tmp_path / "y.arrow").to_pydict() == {"hidden": [[1, 2], None, [3]], "views": [[3], [1, 2], [1]]}


@pytest.mark.parametrize("compression", [None, "zstd", "parquet"])
@pytest.mark.parametrize("item", [(), (4,)])
def test_join_of_even_and_ragged_files(tmp_path, compression, item):
    shaped = lambda n, length: list(np.arange(n * length * int(np.prod(item)), dtype="int32").reshape(n, length, *item) % 99)  # noqa: E731
    parts = [shaped(3, 0), shaped(1, 5), lists(40, 8, item=item), shaped(6, 2), shaped(2, 7)]
    for i, rows in enumerate(parts):
        save(tmp_path / f"in{i}.arrow", table_of(rows, inner=pa.list_), compression)
    for pattern, chosen in [("in*.*", parts), ("in[134].*", [parts[1], *parts[3:]])]:
        rows = [row for part in chosen for row in part]
        common = [tmp_path / pattern, "--join", "concat", "--reverse", "0"]
        convert(*common, "-o", tmp_path / "y.npy", "--pad", str([-1, 8, *item]))
        same(tmp_path / "y.npy", padded(rows[::-1], 8))
        convert(*common, "-o", tmp_path / "y.arrows", "--cast", "int8")
        assert load(tmp_path / "y.arrows")["x"].to_pylist() == [row.tolist() for row in rows[::-1]]


def test_join_of_two_fixed_sizes_has_lists(tmp_path):
    for i, size in enumerate([2, 3]):
        save(tmp_path / f"in{i}.arrow", pa.table({"x": pa.array([[i] * size], pa.list_(pa.int32(), size))}))
    convert(tmp_path / "in*.arrow", "--join", "concat", "-o", tmp_path / "y.arrows", "--cast", "int8")
    assert load(tmp_path / "y.arrows")["x"].combine_chunks() == pa.array([[0, 0], [1, 1, 1]], pa.list_(pa.int8()))


def test_even_files_are_treated_like_ragged_ones(tmp_path):
    files = {"even": ([[1], [2]], [[3, 4], [5, 6]]), "ragged": ([[1], [2, 3]], [[4], []]), "empty": ([[]], [[]])}
    (tmp_path / "in").mkdir()
    for name, columns in files.items():
        save(tmp_path / "in" / f"{name}.arrow", pa.table([pa.array(c, pa.list_(pa.int32())) for c in columns], ["a", "b"]))
    convert(tmp_path / "in", "-o", f"{tmp_path}/out/", "--pad", "-1,2")
    for name, columns in files.items():
        got = load(tmp_path / "out" / f"{name}.arrow")
        assert got.schema.types == [pa.list_(pa.int32())] * 2
        assert list(got.to_pydict().values()) == [[[*row, 0, 0][:2] for row in c] for c in columns]


@pytest.mark.parametrize("split", ["700", "40KB"])
@pytest.mark.parametrize(
    ("compression", "suffix"), [(None, "arrow"), ("lz4", "arrow"), ("parquet", "arrow"), ("parquet", "parquet")]
)
def test_split(tmp_path, split, compression, suffix):
    rows = with_nulls(lists(3000, 100))
    source = save(tmp_path / "x.arrow", table_of(rows), compression, 1000)
    convert(source, "-o", tmp_path / f"out/{{index:03}}.{suffix}", "--split", split, "--cast", "int16", "--slice", "1::2")
    paths = sorted((tmp_path / "out").iterdir())
    assert len(paths) > 2
    assert split == "700" or all(path.stat().st_size <= 40_000 for path in paths)
    assert pa.concat_tables(map(load, paths)).to_pylist() == table_of(rows).to_pylist()[1::2]


@pytest.mark.parametrize("compression", [None, "zstd", "parquet"])
@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("y.npy", ["--pad", "{shape: [-1, 300], truncate: true}"]),
        ("y.npy", ["--reshape", "-1"]),
        ("y.arrow", ["--cast", "int16"]),
        ("y.arrow", ["--shuffle", "5"]),
        ("y.parquet", ["--cast", "int16"]),
        ("y.parquet", ["--shuffle", "5"]),
    ],
)
def test_shards_and_pipes_give_the_same_bytes(tmp_path, compression, name, stage):
    source = save(tmp_path / "x.arrow", table_of(lists(20_000, 400)), compression, 3000)
    convert(source, "-o", tmp_path / name, *stage)
    want = (tmp_path / name).read_bytes()
    assert convert("-", "-o", "-", "--output-format", name[2:], *stage, stdin=source.read_bytes()) == want
    (tmp_path / "p.yaml").write_text(f"input: {source.name}\noutput: out/{name}\nstages:\n  - {stage[0][2:]}: {stage[1]}\n")
    for arguments in [["run", "--shard", f"{i}/3"] for i in range(3)] + [["finish"]]:
        subprocess.run([os.environ["TPROC"], *arguments, tmp_path / "p.yaml"], check=True)
    assert (tmp_path / "out" / name).read_bytes() == want


def test_a_tokenized_dataset(tmp_path):
    ids = lists(300, 30)
    masks = [np.ones(len(row), "int8") for row in ids]
    datasets.Dataset.from_dict({"input_ids": ids, "attention_mask": masks, "text": ["a"] * 300}).save_to_disk(
        tmp_path / "in", num_shards=3
    )
    cast = ["--cast", "{to: uint16, only: input_ids}"]
    convert(tmp_path / "in", "-o", f"{tmp_path}/small/", *cast)
    small = datasets.load_from_disk(tmp_path / "small")
    assert small.features["input_ids"].feature.dtype == "uint16"
    assert list(small["input_ids"]) == [row.tolist() for row in ids]
    pads = ["--pad", "{shape: [-1, 32], value: 50256, only: input_ids}", "--pad", "{shape: [-1, 32], only: attention_mask}"]
    convert(tmp_path / "in", "-o", tmp_path / "{name}.npy", *cast, *pads)
    same(tmp_path / "input_ids.npy", padded([row.astype("uint16") for row in ids], 32, 50256))
    same(tmp_path / "attention_mask.npy", padded(masks, 32))


def test_a_datasets_array_of_any_length(tmp_path):
    rows = lists(40, 6, "float32", (3,))
    rows = [np.ones((1, 3), "float32") if len(row) == 0 else row for row in rows]
    features = datasets.Features({"x": datasets.Array2D((None, 3), "float32")})
    datasets.Dataset.from_dict({"x": rows}, features).save_to_disk(tmp_path / "in")
    convert(tmp_path / "in", "-o", f"{tmp_path}/out/", "--cast", "float64")
    got = datasets.load_from_disk(tmp_path / "out")
    assert got.features["x"] == datasets.Array2D((None, 3), "float64")
    assert list(got["x"]) == [row.tolist() for row in rows]
    convert(tmp_path / "in", "-o", tmp_path / "y.npy", "--pad", "-1,6,4")
    same(tmp_path / "y.npy", np.pad(padded(rows, 6), [(0, 0), (0, 0), (0, 1)]))


def test_a_permuted_tensor_with_null_rows(tmp_path):
    x, null = np.arange(5 * 24).reshape(5, 2, 3, 4), np.arange(5) % 2 == 1
    flat = pa.FixedSizeListArray.from_arrays(x.ravel(), 24, mask=pa.array(null))
    for name, permutation in [("inner", [0, 2, 1]), ("outer", [1, 0, 2])]:
        kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=permutation)
        save(tmp_path / f"{name}.arrow", pa.table({"x": pa.ExtensionArray.from_storage(kind, flat)}))
    convert(tmp_path / "inner.arrow", "-o", tmp_path / "y.npy", "--drop_nulls")
    same(tmp_path / "y.npy", x[~null].transpose(0, 1, 3, 2))
    assert "permutation" in refusal(tmp_path / "outer.arrow", "--drop_nulls", output=tmp_path / "z.npy")
    convert(tmp_path / "outer.arrow", "-o", tmp_path / "y.arrow", "--drop_nulls")
    assert load(tmp_path / "y.arrow") == load(tmp_path / "outer.arrow").drop_null()


@pytest.mark.parametrize("compression", [None, "parquet"])
def test_audio_in_a_struct(tmp_path, compression):
    clips = lists(20, 3000, "float32")
    audio = pa.StructArray.from_arrays([column(clips), pa.array([16000] * 20)], ["array", "sampling_rate"])
    source = save(tmp_path / "x.arrow", pa.table({"id": np.arange(20), "audio": audio}), compression)
    convert(source, "-o", tmp_path / "y.npy", "--pad", "{shape: [-1, 2000], truncate: true}")
    same(tmp_path / "y.npy", padded(clips, 2000))
    convert(source, "-o", tmp_path / "y.npy", "--slice", "3")
    same(tmp_path / "y.npy", clips[3])
    convert(source, "-o", tmp_path / "y.arrow", "--tensors", "id,audio.array")
    assert load(tmp_path / "y.arrow")["audio.array"].to_pylist() == pc.struct_field(audio, "array").to_pylist()
    assert "struct column" in refusal(source, "--cast", "float16", output=tmp_path / "z.arrow")


def test_pad_leaves_a_ragged_axis(tmp_path):
    rows = with_nulls(lists(50, 5, item=(3,)))
    source = save(tmp_path / "x.arrow", table_of(rows))
    convert(source, "-o", tmp_path / "y.arrow", "--pad", "{shape: [30, -1, 4], value: 7, truncate: true}")
    want = [None if row is None else np.pad(row, [(0, 0), (0, 1)], constant_values=7) for row in rows[:30]]
    assert load(tmp_path / "y.arrow") == table_of(want)


@pytest.mark.parametrize(
    ("rows", "stages", "words"),
    [
        ([[1], [2, 3, 4], [5] * 4], ["--pad", "-1,2"], "row 1 has length 3, which is more than 2; set truncate: true"),
        ([[1, 2, 3]], ["--pad", "-1,2"], "row 0 has length 3, which is more than 2; set truncate: true"),
        ([[1], None], ["--pad", "-1,2"], "row 1 is null; put drop_nulls first"),
        ([[1], None], ["--reshape", "-1"], "row 1 is null; put drop_nulls first"),
        ([[1], [2, 3], [4, None]], ["--pad", "-1,2"], "row 2 holds a null"),
        ([[[1]], [], [[2], [3, 4]]], ["--reshape", "-1"], "row 2 has a list of length 2 where 1 is expected"),
        ([[1], [2, 3]], ["--reshape", "-1,2"], "the lists have 3 elements"),
        ([[1], [2, 3]], ["--pad", "2"], "the tensor has 2"),
        ([[1], [2, 3]], ["--cast", "uint8", "--pad", "{shape: [-1, 2], value: -1}"], "value -1 does not fit uint8"),
        ([[1], [], [2, 300], [4]], ["--cast", "int8", "--reverse", "0", "--pad", "-1,2"], "300 at [2, 1] does not fit int8"),
        ([[1], [], [2, 300], [4]], ["--reverse", "0", "--cast", "int8", "--reshape", "-1"], "300 at [1, 1] does not fit int8"),
        ([[1], [2, 3], [4]], ["--slice", "1:"], "of the rows that are left, row 1 has a list of length 1 where 2 is expected"),
    ],
)
@pytest.mark.parametrize("compression", [None, "parquet"])
def test_errors_name_the_row(tmp_path, rows, stages, words, compression):
    assert words in refusal(save(tmp_path / "x.arrow", pa.table({"x": rows}), compression), *stages, output=tmp_path / "y.npy")


def test_packed_rows_leave_their_ids(tmp_path):
    # As many rows come out as went in, but they hold other values.
    source = save(tmp_path / "x.arrow", pa.table({"id": [0, 1], "x": [[1, 2, 3, 4, 5]] * 2}))
    assert "axis 0" in refusal(source, "--reshape", "{shape: [-1, 4], remainder: drop}", output=tmp_path / "y.arrow")
    source = save(tmp_path / "x.arrow", pa.table({"id": [0, 1], "x": [[1], [2, 3, 4]]}))
    assert "axis 0" in refusal(source, "--reshape", "-1,2", output=tmp_path / "y.arrow")
    assert attempt(source, "--reshape", "-1,2", "--tensors", "x", "-o", tmp_path / "y.arrow").returncode == 0
    assert load(tmp_path / "y.arrow")["x"].to_pylist() == [[1, 2], [3, 4]]


def table_with_nulls(rows=40_000):
    random = np.random.default_rng(3)
    null = lambda: random.random(rows) < 0.05  # noqa: E731
    x = random.standard_normal((rows, 2, 3), np.float32)
    return pa.table({
        "id": pa.array(np.arange(rows), mask=null()),
        "embedding": nullable_columns(x, null())["fixed"],
        "text": pa.array([f"row {i}" for i in range(rows)], mask=null()),
        "tokens": column(with_nulls(lists(rows, 4), 0.05)),
        "holes": pa.array([[1, None]] * rows, mask=null()),
        "pair": pa.StructArray.from_arrays([pa.array([[1.0]] * rows, mask=null())], ["a"], mask=pa.array(null())),
        "kind": pa.array(["a", "b"] * (rows // 2), mask=null()).dictionary_encode(),
    })  # fmt: skip


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("pick", ["all", "steps", "shuffle"])
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ("{}", None),
        ("{only: [id, holes]}", ["id", "holes"]),
        ("{only: 't*', skip: text}", ["tokens"]),
        ("{only: pair.a}", ["pair.a"]),
    ],
)
def test_drop_nulls(tmp_path, compression, pick, options, columns):
    table = table_with_nulls()
    source = save(tmp_path / "x.arrow", table, compression, 9000)
    picking, picked = PICKS[pick]
    convert(source, "-o", tmp_path / "y.arrow", *picking, "--drop_nulls", options)
    want = table.take(picked(list(range(len(table)))))
    for name in columns or []:
        want = want.filter(want.flatten()[name].is_valid())
    got = load(tmp_path / "y.arrow")
    assert got.schema == table.schema
    assert got.equals(want if columns else want.drop_null())


@pytest.mark.parametrize("pick", ["all", "steps", "shuffle"])
def test_drop_nulls_in_parquet(tmp_path, pick):
    table = table_with_nulls().drop_columns("embedding")
    table = pa.Table.from_pylist(table.to_pylist(), table.schema)  # pyarrow cannot write values that lie under a null
    source = save(tmp_path / "x", table, "parquet", 9000)
    picking, picked = PICKS[pick]
    convert(source, "-o", tmp_path / "y.parquet", *picking, "--drop_nulls")
    assert load(tmp_path / "y.parquet").to_pylist() == table.take(picked(list(range(len(table))))).drop_null().to_pylist()


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("name", ["number", "fixed", "nested", "tensor"])
def test_a_column_is_a_tensor_without_its_null_rows(tmp_path, compression, name):
    random = np.random.default_rng(4)
    x, null = random.standard_normal((30_000, 2, 3), np.float32), random.random(30_000) < 0.1
    null[:100], null[20_000:] = True, False
    table = pa.table({"x": nullable_columns(x, null)[name], "text": pa.array(["a", "b", None] * 10_000)})
    for i, (start, end) in enumerate([(0, 100), (100, 20_000), (20_000, 30_000)]):
        save(tmp_path / f"in{i}.arrow", table[start:end], compression, 7000)
    x = {"number": x[:, 0, 0], "fixed": x.reshape(-1, 6)}.get(name, x)
    common = [tmp_path / "in*.arrow", "--join", "concat", "-o", tmp_path / "y.npy"]
    convert(*common, "--drop-nulls")
    same(tmp_path / "y.npy", x[~null & (np.arange(30_000) % 3 < 2)])
    convert(*common, "--cast", "float16", "--drop_nulls", "only: x", "--shuffle", "--transpose")
    same(tmp_path / "y.npy", x[~null][order(0, int((~null).sum()))].astype("float16").T.copy())
    convert(*common, "--drop_nulls", "only: text", "--slice", "-50:")
    same(tmp_path / "y.npy", x[np.arange(30_000) % 3 < 2][-50:])


def test_drop_nulls_at_its_edges(tmp_path):
    source = save(tmp_path / "x.arrow", pa.table({"x": pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), "none": pa.nulls(2)}))
    convert(source, "-o", tmp_path / "y.npy", "--drop_nulls")
    same(tmp_path / "y.npy", np.zeros((0, 2), "int8"))
    convert(source, "-o", tmp_path / "y.arrow", "--drop_nulls")
    assert load(tmp_path / "y.arrow") == load(source).drop_null()
    assert "nan_to_num" in refusal(tmp_path / "y.npy", "--drop_nulls", output=tmp_path / "z.npy")
    assert "matches no" in refusal(source, "--drop_nulls", "only: y", output=tmp_path / "z.arrow")
    source = save(tmp_path / "x.arrow", pa.table({"x": [[1], None, [2, 3]]}))
    assert "row 1 has a list of length 2" in refusal(source, "--drop_nulls", output=tmp_path / "z.npy")
