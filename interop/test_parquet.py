"""Parquet files read as pyarrow reads them, and pyarrow, polars, DuckDB and datasets load those that tproc writes."""

import datetime
import decimal
import json
import os
import subprocess
import uuid

import datasets
import duckdb
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import convert, refusal
from test_corpus import each

ROWS = 3000


def lists(x, kind="fixed"):
    """Return an array of one level of lists for each axis after the first."""
    column = pa.array(x.ravel())
    for axis in reversed(range(1, x.ndim)):
        offsets = np.arange(int(np.prod(x.shape[:axis])) + 1) * x.shape[axis]
        column = (
            pa.FixedSizeListArray.from_arrays(column, x.shape[axis])
            if kind == "fixed"
            else pa.ListArray.from_arrays(offsets, column)
        )
    return column


def vectors(rows=ROWS, length=24):
    return np.random.default_rng(0).standard_normal((rows, length), np.float32)


def embeddings(x):
    ids = np.arange(len(x))
    return pa.table({"id": ids, "text": [f"row {i} " * (i % 7) for i in ids], "embedding": lists(x)})


def zoo(rows=ROWS):
    """Return a table with a column of nearly every type that Parquet holds, most of them with nulls."""

    def column(value, kind):
        return pa.array([None if i % 11 == 3 else value(i) for i in range(rows)], kind)

    def ragged(i):
        return [None if j == 3 else (i + j) % 120 for j in range(i % 6)]

    def text(i):
        return f"é{i % 400}" * (i % 9)

    point = pa.struct([("x", pa.int16()), pa.field("tag", pa.string(), nullable=False), ("more", pa.list_(pa.float64()))])
    day = datetime.date(1960, 1, 1)
    columns = {
        str(kind): column(lambda i: i % 100, kind) for kind in (pa.int8(), pa.uint16(), pa.int32(), pa.float32(), pa.float64())
    }
    columns |= {str(kind): column(text, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())}
    columns |= {str(kind): column(lambda i: text(i).encode(), kind) for kind in (pa.binary(), pa.large_binary())}
    columns |= {
        "id": pa.array(range(-5, rows - 5)),
        "negative": column(lambda i: -(i % 128), pa.int8()),
        "uint32": column(lambda i: 2**32 - 1 - i, pa.uint32()),
        "uint64": column(lambda i: 2**64 - 1 - i**4, pa.uint64()),
        "half": column(lambda i: np.float16(i / 8), pa.float16()),
        "bool": column(lambda i: i % 3 == 0 or i > 2000, pa.bool_()),
        "null": pa.nulls(rows),
        "fixed": column(lambda i: b"%05d" % i, pa.binary(5)),
        "uuid": column(lambda i: uuid.UUID(int=i).bytes, pa.binary(16)).cast(pa.uuid()),
        "json": column(lambda i: json.dumps([i]), pa.string()).cast(pa.json_()),
        "small decimal": column(lambda i: decimal.Decimal(i - 900) / 100, pa.decimal128(7, 2)),
        "decimal": column(lambda i: decimal.Decimal(-(i**7)), pa.decimal128(30, 0)),
        "decimal256": column(lambda i: decimal.Decimal(i**7), pa.decimal256(50, 3)),
        "date": column(lambda i: day + datetime.timedelta(i * 9), pa.date32()),
        "date64": column(lambda i: day + datetime.timedelta(i), pa.date64()),
        "time32": column(lambda i: i, pa.time32("s")),
        "time64": column(lambda i: i * 999, pa.time64("ns")),
        "seconds": column(lambda i: i * 9999 - 5, pa.timestamp("s")),
        "zoned": column(lambda i: i * 10**9, pa.timestamp("us", "Asia/Tokyo")),
        "duration": column(lambda i: i, pa.duration("s")),
        "category": column(lambda i: f"c{i // 500}{i % 3}", pa.string()).dictionary_encode(),
        "ragged": column(ragged, pa.list_(pa.int64())),
        "large": column(ragged, pa.large_list(pa.int8())),
        "nested": column(lambda i: [ragged(j + i) if j != 1 else None for j in range(i % 4)], pa.list_(pa.list_(pa.int32()))),
        "words": column(lambda i: [text(i + j) for j in range(i % 3)], pa.list_(pa.string())),
        "pairs": pa.array([[text(i), None] for i in range(rows)], pa.list_(pa.string(), 2)),
        "map": column(lambda i: [(f"k{j}", ragged(i + j)) for j in range(i % 3)], pa.map_(pa.string(), pa.list_(pa.int32()))),
        "struct": column(lambda i: {"x": i if i % 2 else None, "tag": text(i), "more": ragged(i) if i % 5 else None}, point),
        "structs": column(lambda i: [{"x": j, "tag": "t", "more": []} if j else None for j in range(i % 4)], pa.list_(point)),
        "embedding": lists(vectors(rows, 5)),
    }
    return pa.table(columns, metadata={"origin": "a test"})


def load(path):
    return pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()


def assert_same(got, want, rows=slice(None)):
    got.validate(full=True)
    assert got.column_names == want.column_names
    for name in want.column_names:
        assert got[name].type == want[name].type, name
        assert repr(got[name].to_pylist()) == repr(want[name].to_pylist()[rows]), name  # repr, as NaN is not equal to itself


def matrix(column):
    return np.array(column.to_pylist())


DELTAS = {
    "id": "DELTA_BINARY_PACKED",
    "int32": "DELTA_BINARY_PACKED",
    "uint64": "DELTA_BINARY_PACKED",
    "string": "DELTA_BYTE_ARRAY",
}
DELTAS |= {
    "binary": "DELTA_LENGTH_BYTE_ARRAY",
    "fixed": "DELTA_BYTE_ARRAY",
    "ragged.list.element": "DELTA_BINARY_PACKED",
    "bool": "RLE",
}
SPLITS = dict.fromkeys(["id", "float", "double", "half", "fixed", "int8", "embedding.list.element"], "BYTE_STREAM_SPLIT")
SMALL = {"data_page_size": 700, "write_batch_size": 50, "row_group_size": 1100}
OPTIONS = {
    "defaults": {},
    "small pages": SMALL,
    "fallback from dictionaries": SMALL | {"dictionary_pagesize_limit": 300},
    "plain": SMALL | {"use_dictionary": False, "compression": "none", "write_statistics": False},
    "version 2": SMALL | {"data_page_version": "2.0", "compression": "zstd", "write_page_index": True},
    "deltas": SMALL | {"use_dictionary": False, "column_encoding": DELTAS, "compression": "gzip"},
    "split streams": SMALL
    | {"use_dictionary": False, "column_encoding": SPLITS, "compression": "lz4", "data_page_version": "2.0"},
    "checksums": SMALL | {"write_page_checksum": True, "compression": "brotli"},
    "no Arrow schema": {"store_schema": False, "store_decimal_as_integer": True},
    "old": {"version": "1.0", "use_compliant_nested_type": False, "use_deprecated_int96_timestamps": True},
}


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("rows", ["::1", "::-1", "1095:2900:7", "2500:3:-400", "5:5"])
@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
def test_every_type_and_encoding(tmp_path, options, rows, suffix):
    source, output = tmp_path / "x.parquet", tmp_path / f"y{suffix}"
    pq.write_table(zoo(), source, **OPTIONS[options])
    convert(source, "-o", output, f"--slice={rows}")
    assert_same(load(output), load(source), slice(*(int(part) if part else None for part in rows.split(":"))))


@pytest.mark.parametrize("compression", ["snappy", "zstd", "none"])
def test_arrow_becomes_what_pyarrow_would_write(tmp_path, compression):
    table = zoo()
    with pa.ipc.new_file(tmp_path / "x.arrow", table.schema) as writer:
        writer.write_table(table, 700)
    pq.write_table(table, tmp_path / "want.parquet")
    convert(tmp_path / "x.arrow", "-o", tmp_path / "y.parquet", "--compression", compression)
    assert_same(load(tmp_path / "y.parquet"), load(tmp_path / "want.parquet"))
    got, want = pq.ParquetFile(tmp_path / "y.parquet"), pq.ParquetFile(tmp_path / "want.parquet")
    assert got.schema_arrow.metadata == {b"origin": b"a test"}
    assert got.metadata.row_group(0).column(0).compression == compression.upper().replace("NONE", "UNCOMPRESSED")
    for ours, theirs in zip(got.schema, want.schema, strict=True):
        assert (ours.path, ours.physical_type, ours.length) == (theirs.path, theirs.physical_type, theirs.length)
    query = "select * exclude (decimal256, zoned, time64) from read_parquet(?)"
    assert (
        duckdb.execute(query, [str(tmp_path / "y.parquet")]).fetchall()
        == duckdb.execute(query, [str(tmp_path / "want.parquet")]).fetchall()
    )


TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
SHAPES = [(700,), (700, 1), (9, 3, 1, 5), (2200, 300), (2, 5_000_001), (0, 4), (5, 0), (4, 3, 0, 2)]


def random_array(dtype, shape):
    rng = np.random.default_rng(1)
    if dtype == "bool" or dtype.startswith("float"):
        return (rng.standard_normal(shape) > 0) if dtype == "bool" else rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def flat(column):
    column = column.combine_chunks()
    while pa.types.is_nested(column.type):
        column = column.flatten()
    return column.to_numpy(zero_copy_only=False)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_tensors_go_out_and_come_back(tmp_path, dtype, shape):
    x = random_array(dtype, shape)
    np.save(tmp_path / "x.npy", x)
    convert(tmp_path / "x.npy", "-o", tmp_path / "y.parquet")
    convert(tmp_path / "y.parquet", "-o", tmp_path / "z.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), x, strict=True)
    if x.size:
        np.testing.assert_array_equal(flat(pq.read_table(tmp_path / "y.parquet")["x"]), x.ravel(), strict=True)
        np.testing.assert_array_equal(pl.read_parquet(tmp_path / "y.parquet")["x"].to_numpy(), x, strict=True)
    assert duckdb.execute("select count(x) from read_parquet(?)", [str(tmp_path / "y.parquet")]).fetchone() == (len(x),)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", ["fixed", "variable"])
@pytest.mark.parametrize("options", ["defaults", "fallback from dictionaries", "plain", "version 2", "checksums"])
def test_lists_are_tensors(tmp_path, dtype, kind, options):
    x = random_array(dtype, (1500, 7, 3))
    x[200:900] = x[0, 0, 0]
    pq.write_table(pa.table({"id": np.arange(len(x)), "x": lists(x, kind)}), tmp_path / "x.parquet", **OPTIONS[options])
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.npy", "--slice=1400:7:-3", "--transpose=2,0,1")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x[1400:7:-3].transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "brotli", "lz4", "none"])
@pytest.mark.parametrize("encoding", ["PLAIN", "BYTE_STREAM_SPLIT"])
def test_pages_larger_than_the_budget_allows(tmp_path, compression, encoding):
    x = np.round(vectors(4000, 1000), 1)
    table = embeddings(x).append_column("long", pa.array([f"{i} " * 500 for i in range(len(x))]))
    options = {"data_page_size": 1 << 30, "use_dictionary": False, "column_encoding": {"embedding.list.element": encoding}}
    level = 1 if compression in ("brotli", "gzip") else None
    pq.write_table(table, tmp_path / "x.parquet", compression=compression, compression_level=level, **options)
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.arrow", "--memory=64MiB", "--slice=::-1")
    assert load(tmp_path / "y.arrow").equals(load(tmp_path / "x.parquet")[::-1])


def test_a_dictionary_of_images_larger_than_the_budget_allows(tmp_path):
    rng = np.random.default_rng(0)
    images = [{"bytes": rng.bytes(300_000), "path": f"{i}.jpg"} for i in range(100)]
    pq.write_table(pa.table({"image": images, "label": range(100)}), tmp_path / "x.parquet")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.parquet", "--memory=64MiB", "--slice=::-3")
    assert load(tmp_path / "y.parquet")["image"].to_pylist() == images[::-3]


def write_with(tool, table, path):
    if tool.startswith("duckdb"):
        version = "v2" if tool.endswith("2") else "v1"
        connection = duckdb.connect()
        connection.register("source", table)
        connection.execute(f"copy source to '{path}' (parquet_version {version})")
    elif tool == "polars":
        pl.from_arrow(table).write_parquet(path)
    elif tool == "datasets":
        datasets.Dataset(table).to_parquet(path)
    elif tool == "pandas":
        table.to_pandas().to_parquet(path)
    else:
        pq.write_table(table, path, flavor="spark" if tool == "spark" else None)


@pytest.mark.parametrize("tool", ["pyarrow", "spark", "polars", "duckdb", "duckdb 2", "datasets", "pandas"])
@pytest.mark.parametrize("stages", ["float16", "int8"])
def test_each_tool_writes_and_all_load_the_result(tmp_path, tool, stages):
    x = vectors(30_000, 96)
    source, output = tmp_path / "x.parquet", tmp_path / "y.parquet"
    write_with(tool, embeddings(x), source)
    if stages == "float16":
        convert(source, "-o", output, "--cast=float16")
        want = x.astype(np.float16)
    else:
        convert(source, "-o", output, "--quantize={to: int8, axis: 0}")
        scales = np.abs(x).max(1, keepdims=True) / np.float32(127)
        want = np.rint(x / scales).astype(np.int8)
        convert(output, "-o", tmp_path / "z.npy", "--dequantize")
        np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), want * scales)
    loaded = {
        "pyarrow": pq.read_table(output),
        "polars": pl.read_parquet(output).to_arrow(),
        "duckdb": duckdb.read_parquet(str(output)).to_arrow_table(),
        "datasets": datasets.Dataset.from_parquet(str(output), cache_dir=str(tmp_path / "cache")).data.table,
        "pandas": pa.Table.from_pandas(pd.read_parquet(output)),
    }
    for name, got in loaded.items():
        assert got["id"].to_pylist() == list(range(len(x))), name
        assert got["text"].to_pylist() == embeddings(x)["text"].to_pylist(), name
        np.testing.assert_array_equal(flat(got["embedding"]), want.ravel(), name)


@pytest.mark.parametrize("tool", ["polars", "duckdb", "duckdb 2"])
@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
def test_every_type_from_other_tools(tmp_path, tool, suffix):
    source, output = tmp_path / "x.parquet", tmp_path / f"y{suffix}"
    table = zoo().drop_columns(["decimal256", "half", "uuid", "json"])
    write_with(tool, table, source)
    write_with(tool.removesuffix(" 2"), table, tmp_path / "want.parquet")  # pyarrow fails on some of DuckDB's newer pages
    convert(source, "-o", output, "--slice=::-1")
    assert_same(load(output), load(tmp_path / "want.parquet"), slice(None, None, -1))


def test_what_only_polars_has(tmp_path):
    frame = pl.DataFrame(
        {
            "wide": pl.Series([2**100, None, -5], dtype=pl.Int128),
            "enum": pl.Series(["b", "c", None], dtype=pl.Enum(["c", "a", "b"])),
        }
    )
    frame = frame.with_columns(
        kind=pl.Series(["x", "y", "x"], dtype=pl.Categorical), v=pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Int32, 2))
    )
    frame.write_parquet(tmp_path / "x.parquet")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.parquet", "--slice=::-1")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.arrow", "--slice=::-1")
    for got in pl.read_parquet(tmp_path / "y.parquet"), pl.read_ipc(tmp_path / "y.arrow"):
        assert got.drop("v").schema == frame.drop("v").schema
        assert got.to_dicts() == frame.reverse().to_dicts()


def test_pandas_keeps_its_index_and_categories(tmp_path):
    kinds = pd.Categorical(list("mlmms"), categories=["s", "m", "l", "xl"], ordered=True)
    frame = pd.DataFrame({"size": kinds, "v": list(vectors(5, 3))}, index=pd.RangeIndex(10, 20, 2, name="key"))
    frame.to_parquet(tmp_path / "x.parquet")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.parquet", "--slice=3::-1", "--cast=float64")
    got = pd.read_parquet(tmp_path / "y.parquet")
    pd.testing.assert_series_equal(got["size"], frame["size"].iloc[3::-1])
    np.testing.assert_array_equal(np.stack(got["v"].to_list()), vectors(5, 3)[3::-1].astype(np.float64), strict=True)


def test_datasets_keeps_its_features(tmp_path):
    features = datasets.Features({"label": datasets.ClassLabel(names=["cat", "dog"]), "image": datasets.Array2D((2, 3), "uint8")})
    x = random_array("uint8", (4, 2, 3))
    datasets.Dataset.from_dict({"label": [0, 1, 1, 0], "image": x}, features).to_parquet(tmp_path / "x.parquet")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.parquet", "--transpose=0,2,1", "--cast={to: float32, only: image}")
    got = datasets.Dataset.from_parquet(str(tmp_path / "y.parquet"), cache_dir=str(tmp_path / "cache"))
    assert got.features == {"label": features["label"], "image": datasets.Array2D((3, 2), "float32")}
    assert got[:]["image"] == x.transpose(0, 2, 1).tolist()


def test_types_that_parquet_lacks(tmp_path):
    x = vectors(50)
    np.save(tmp_path / "x.npy", x)
    convert(tmp_path / "x.npy", "-o", tmp_path / "y.parquet", "--cast=bfloat16")
    want = x.astype(ml_dtypes.bfloat16)
    assert b"".join(pq.read_table(tmp_path / "y.parquet")["x"].combine_chunks().flatten().to_pylist()) == want.tobytes()
    convert(tmp_path / "y.parquet", "-o", tmp_path / "z.npy", "--cast=float32")
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), want.astype(np.float32))


def chunk_bytes(path, column):
    metadata, data = pq.read_metadata(path), path.read_bytes()
    chunks = [metadata.row_group(i).column(column) for i in range(metadata.num_row_groups)]
    return [data[c.dictionary_page_offset or c.data_page_offset :][: c.total_compressed_size] for c in chunks]


def test_unchanged_chunks_are_copied(tmp_path):
    source, output = tmp_path / "x.parquet", tmp_path / "y.parquet"
    pq.write_table(
        embeddings(vectors()).append_column("other", lists(vectors())), source, row_group_size=1000, compression="gzip"
    )
    convert(source, "-o", output, "--cast={to: float16, only: other}", "--slice=500:", "--rename={from: text, to: words}")
    for column in range(3):
        assert chunk_bytes(output, column)[1:] == chunk_bytes(source, column)[1:]
    assert pq.read_metadata(output).row_group(1).column(0).statistics.min == 1000
    assert pq.read_table(output, filters=[("id", "=", 700)])["words"].to_pylist() == [""]
    convert(source, "-o", output, "--compression=zstd")
    assert pq.read_metadata(output).row_group(1).column(0).compression == "ZSTD"


def test_join_split_and_pipes(tmp_path):
    table = zoo()
    for i, start in enumerate(range(0, ROWS, 1000)):
        pq.write_table(table.slice(start, 1000), tmp_path / f"in{i}.parquet", **SMALL)
    want = pa.concat_tables(load(tmp_path / f"in{i}.parquet") for i in range(3))
    convert(
        tmp_path / "in*.parquet", "--join=concat", "-o", tmp_path / "out/{index}.parquet", "--split=200KB", "--compression=none"
    )
    pieces = [tmp_path / f"out/{i}.parquet" for i in range(len(list((tmp_path / "out").glob("*.parquet"))))]
    assert all(150_000 < piece.stat().st_size <= 200_000 for piece in pieces[:-1])
    assert_same(pa.concat_tables(map(load, pieces)), want)
    piped = convert("-", "-o", "-", "--slice=::-1", stdin=(tmp_path / "in0.parquet").read_bytes())
    assert_same(pq.read_table(pa.BufferReader(piped)), want, slice(999, None, -1))


def test_diff_compares_across_formats(tmp_path):
    pq.write_table(zoo(), tmp_path / "x.parquet", **SMALL)
    table = load(tmp_path / "x.parquet").unify_dictionaries()
    changed = table.set_column(table.column_names.index("words"), "words", table["words"][::-1])
    for expected, other in enumerate([table, changed]):
        with pa.ipc.new_file(tmp_path / "y.arrow", other.schema) as writer:
            writer.write_table(other)
        done = subprocess.run(
            [os.environ["TPROC"], "diff", tmp_path / "x.parquet", tmp_path / "y.arrow"], capture_output=True, check=False
        )
        assert done.returncode == expected, done


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        ([[1, 2]] * 5000 + [[3], [4, 5, 6]], "row 5000 has a list of length 1 where 2 is expected"),
        ([[1, 2]] * 5000 + [[]], "row 5000 has a list of length 0 where 2 is expected"),
        ([[1, 2], None, [3, 4]], "row 1 is null"),
        ([[1, 2]] * 9 + [[3, None]], "row 9 holds a null"),
        ([[[1], [2]], [[3], [4, 5]]], "row 1 has a list of length 2 where 1 is expected"),
    ],
)
def test_irregular_rows_are_named(tmp_path, rows, why):
    pq.write_table(pa.table({"x": rows}), tmp_path / "x.parquet", **SMALL)
    assert why in refusal(tmp_path / "x.parquet", output=tmp_path / "y.npy")


def test_damage_is_named(tmp_path):
    source, output = tmp_path / "x.parquet", tmp_path / "y.parquet"
    pq.write_table(embeddings(vectors()), source, write_page_checksum=True)
    data = source.read_bytes()
    for damaged, cause in [
        (data[:-9], "no footer"),
        (data + data, "another Parquet file starts"),
        (data[:100] + b"?" + data[101:], "fails its checksum"),
        (data[:-9000] + b"??" + data[-8998:], "fails its checksum"),
    ]:
        source.write_bytes(damaged)
        assert cause in refusal(source, "--cast=float16", output=output)


@each("*.parquet")
@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
@pytest.mark.parametrize("step", [1, -1])
def test_corpus(tmp_path, path, suffix, step):
    output = tmp_path / f"y{suffix}"
    if "int96_from_spark" in path.name and (suffix, step) != (".parquet", 1):  # pyarrow lets these times wrap round
        assert "outside the years" in refusal(path, f"--slice=::{step}", output=output)
        return
    convert(path, "-o", output, f"--slice=::{step}")
    assert_same(load(output), load(path), slice(None, None, step))


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(-5, 7, -3)])
@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
def test_long_pages_are_read_backwards(tmp_path, rows, suffix):
    duckdb.sql(f"""copy (
        select i as id, case when i % 50 = 0 then null else range(i % 90) end as tokens, repeat(md5(i::text), i % 9) as text
        from range(130000) r(i)) to '{tmp_path}/x.parquet' (compression zstd)""")
    convert(tmp_path / "x.parquet", "-o", tmp_path / f"y{suffix}", f"--slice={rows.start or ''}:{rows.stop or ''}:{rows.step}")
    assert load(tmp_path / f"y{suffix}").equals(load(tmp_path / "x.parquet").take(np.arange(130_000)[rows]))


@pytest.mark.parametrize("between", [".parquet", ".arrow"])
def test_logical_types_that_arrow_lacks_survive_a_move(tmp_path, between):
    duckdb.sql(f"""copy (
        select i as id, interval (i) day as span, [interval (i) hour] as spans, '01:02:03+00'::timetz as time, i::variant as any
        from range(10) r(i)) to '{tmp_path}/x.parquet'""")
    convert(tmp_path / "x.parquet", "-o", tmp_path / f"y{between}", "--shuffle")
    convert(tmp_path / f"y{between}", "-o", tmp_path / "z.parquet")
    got, want = (duckdb.sql(f"from '{tmp_path}/{name}.parquet' order by id") for name in "zx")
    assert got.types == want.types
    assert got.project("columns(*)::text").fetchall() == want.project("columns(*)::text").fetchall()


@pytest.mark.parametrize(
    ("was", "to", "becomes"),
    [("Int64", "uint64", "UInt64"), ("UInt64", "float64", "Float64"), ("uint64[pyarrow]", "int64", "int64[pyarrow]")],
)
def test_a_cast_keeps_a_pandas_column_nullable(tmp_path, was, to, becomes):
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None], dtype=was)})
    frame.to_parquet(tmp_path / "x.parquet")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.parquet", f"--cast={{to: {to}, only: n}}")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "y.parquet"), frame.astype(becomes))


def write_folder(folder, *tables):
    folder.mkdir()
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"part-{number}.parquet")
    return folder


def test_the_files_of_a_folder_get_the_same_columns(tmp_path):
    x = vectors(8, 5)
    x[:4] = np.abs(x[:4])  # their zero points are all zero
    source = write_folder(tmp_path / "in", embeddings(x[:4]), embeddings(x[4:]))
    convert(source, "-o", f"{tmp_path}/out/", "--quantize={to: uint8, axis: 0}")
    got = pq.read_table(tmp_path / "out")
    codes, scales, zeros = (flat(got[f"embedding{suffix}"]).reshape(8, -1) for suffix in ("", "_scale", "_zero_point"))
    np.testing.assert_allclose((codes.astype("f4") - zeros) * scales, x, atol=0.02)


@pytest.mark.parametrize("options", ["int8", "{to: int8, axis: 1}"])
def test_the_files_of_a_folder_get_no_scales_that_a_reader_would_mix_up(tmp_path, options):
    source = write_folder(tmp_path / "in", embeddings(vectors(4)), embeddings(vectors(4) * 9))
    assert "across: files" in refusal(source, "--quantize", options, "--output-format=parquet", output=tmp_path / "out")
    convert(source, "-o", f"{tmp_path}/out/", "--quantize={to: int8, across: files}")
    scale = json.loads(pq.read_table(tmp_path / "out").schema.field("embedding").metadata[b"tproc.scale"])
    assert np.float32(scale) == np.abs(vectors(4) * 9).max() / np.float32(127)


@pytest.mark.parametrize(
    ("stage", "apply"),
    [("--normalize={mean: [1, 2, 3]}", lambda x: x - np.float32([1, 2, 3])), ("--slice=:,1", lambda x: x[:, 1])],
)
def test_an_empty_file_is_treated_like_the_others(tmp_path, stage, apply):
    x = vectors(4, 3)
    table = pa.table({"embedding": lists(x, "plain")})
    convert(write_folder(tmp_path / "in", table[:0], table, table[:0]), "-o", f"{tmp_path}/out/", stage)
    assert len(list((tmp_path / "out").glob("*.parquet"))) == 3
    np.testing.assert_array_equal(pq.read_table(tmp_path / "out")["embedding"].to_pylist(), apply(x))


def test_categories_that_cannot_be_merged_are_not_joined(tmp_path):
    tables = [pa.Table.from_pandas(pd.DataFrame({"kind": pd.Categorical(f"{side}{i}" for i in range(100))})) for side in "ab"]
    source = write_folder(tmp_path / "in", *tables)
    assert "int8" in refusal(source, "--join=concat", output=tmp_path / "y.parquet")
    convert(source / "part-0.parquet", source / "part-0.parquet", "--join=concat", "-o", tmp_path / "y.parquet")
    assert load(tmp_path / "y.parquet")["kind"].to_pylist() == tables[0]["kind"].to_pylist() * 2


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("save", ["to_parquet", "to_feather"])
def test_nan_that_pandas_stored_as_null(tmp_path, dtype, save):
    x = vectors(50_000, 12).astype(dtype)
    x[::7, 3] = np.nan
    getattr(pd.DataFrame({"id": range(len(x)), "embedding": [*x[:-1], None]}), save)(tmp_path / "x")
    convert(tmp_path / "x", "-o", tmp_path / "y.npy", "--drop-nulls", "--nan-to-num=2", "--reverse=0")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.nan_to_num(x[-2::-1], nan=2), strict=True)
    convert(tmp_path / "x", tmp_path / "x", "--join=concat", "-o", tmp_path / "y.arrow", "--nan-to-num")
    assert load(tmp_path / "y.arrow")["embedding"].to_pylist() == [*np.nan_to_num(x[:-1]).tolist(), None] * 2


ROWS_WITH_NULLS = [[[1, None], [3, 4]], [[None, 6], [7, 8]]]


@pytest.mark.parametrize("kind", ["nested", "fixed", "tensor", "member"])
def test_nulls_deep_in_a_row(tmp_path, kind):
    nested = pa.array(ROWS_WITH_NULLS, pa.list_(pa.list_(pa.float32())))
    flattened = pa.FixedSizeListArray.from_arrays(nested.values.values, 4)
    column = {
        "nested": nested,
        "fixed": pa.array(ROWS_WITH_NULLS, pa.list_(pa.list_(pa.float32(), 2), 2)),
        "tensor": pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), [2, 2]), flattened),
        "member": pa.StructArray.from_arrays([nested], ["x"]),
    }[kind]
    pq.write_table(pa.table({"x": column}), tmp_path / "x.parquet")
    assert "nan_to_num" in refusal(tmp_path / "x.parquet", output=tmp_path / "y.npy")
    convert(tmp_path / "x.parquet", "-o", tmp_path / "y.npy", "--nan-to-num=-1")
    assert np.load(tmp_path / "y.npy").tolist() == [[[1, -1], [3, 4]], [[-1, 6], [7, 8]]]
