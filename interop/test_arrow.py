"""pyarrow, pandas and datasets load what tproc writes. $TPROC is the path of the binary."""

import json
import os
import subprocess
import sys

import datasets
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 50
COMPRESSIONS = [None, "lz4", "zstd"]


def command(*arguments):
    return [os.environ["TPROC"], "convert", "--no-sync", *map(str, arguments)]


def convert(*arguments, stdin=None):
    result = subprocess.run(command(*arguments), input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def refusal(*arguments):
    result = subprocess.run(command(*arguments), capture_output=True, text=True, check=False)
    assert result.returncode in (1, 2), result.stderr
    return result.stderr


def differ(a, b):
    return subprocess.run([os.environ["TPROC"], "diff", a, b], capture_output=True, check=False).returncode == 1


def pipeline(folder, **spec):
    (folder / "pipeline.yaml").write_text(json.dumps(spec))
    subprocess.run([os.environ["TPROC"], "run", "--no-sync", folder / "pipeline.yaml"], check=True)


def save(path, table, compression=None, batch_rows=None):
    """Returns the path, which gets another suffix if the compression is "parquet"."""
    if compression == "parquet":
        pq.write_table(table, path.with_suffix(".parquet"), row_group_size=batch_rows, data_page_size=20_000)
        return path.with_suffix(".parquet")
    new = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=batch_rows)
    return path


def load(path):
    if path.suffix == ".parquet":
        return pq.read_table(path)
    table = (pa.ipc.open_stream if path.suffix == ".arrows" else pa.ipc.open_file)(pa.memory_map(str(path))).read_all()
    table.validate(full=True)
    return table


def values(column):
    return column.combine_chunks().to_numpy_ndarray()


def tensors(x):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(x))


@pytest.fixture
def x():
    return np.random.default_rng(1).standard_normal((ROWS, 4, 6), np.float32)


def mixed(x):
    rows = range(len(x))
    return pa.table(
        {
            "id": rows,
            "x": tensors(x),
            "text": [None if i % 7 == 0 else "w" * i for i in rows],
            "view": pa.array(["v" * i for i in rows], pa.string_view()),
            "label": pa.array([f"class {i % 3}" for i in rows]).dictionary_encode(),
            "tokens": [list(range(i % 4)) for i in rows],
            "extra": [{"at": pd.Timestamp(i, unit="s", tz="UTC"), "ok": i % 3 == 0} for i in rows],
        },
        metadata={"source": "test"},
    )


def assert_table(got, other_columns, x):
    assert got.schema.names == other_columns.schema.names
    assert got.schema.metadata == other_columns.schema.metadata
    assert got.drop_columns("x").schema == other_columns.drop_columns("x").schema
    assert got.drop_columns("x").to_pylist() == other_columns.drop_columns("x").to_pylist()
    np.testing.assert_array_equal(values(got["x"]), x, strict=True)


def pick(table, index):
    return pa.concat_tables(table.slice(i, 1) for i in range(len(table))[index])


@pytest.mark.parametrize("suffix", [".arrow", ".arrows"])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_cast_keeps_the_other_columns(tmp_path, x, suffix, compression):
    table = mixed(x)
    save(tmp_path / f"in{suffix}", table, compression, batch_rows=16)
    output = {"path": f"out{suffix}", "compression": compression or "none"}
    pipeline(tmp_path, input=f"in{suffix}", output=output, stages=[{"cast": "f16"}])
    assert_table(load(tmp_path / f"out{suffix}"), table, x.astype(np.float16))


@pytest.mark.parametrize(
    ("stage", "index"),
    [(["--reverse", "0"], np.s_[::-1]), (["--slice", "[3:40:5]"], np.s_[3:40:5]), (["--slice", "[::-3]"], np.s_[::-3])],
)
def test_rows_stay_whole(tmp_path, x, stage, index):
    table = mixed(x)
    convert(save(tmp_path / "in.arrow", table, "lz4", batch_rows=16), "-o", tmp_path / "out.arrow", *stage)
    assert_table(load(tmp_path / "out.arrow"), pick(table, index), x[index])


def test_join_and_split(tmp_path, x):
    parts = [mixed(x[:20]), mixed(x[20:])]
    for i, part in enumerate(parts):
        save(tmp_path / f"in{i}.arrow", part)
    pipeline(tmp_path, input={"path": "in*.arrow", "join": "concat"}, output={"path": "out/{index}.arrow", "split": 15})
    pieces = [load(path) for path in sorted((tmp_path / "out").iterdir())]
    assert [len(piece) for piece in pieces] == [15, 15, 15, 5]
    assert_table(pa.concat_tables(pieces), pa.concat_tables(parts), x)


def test_pipes(tmp_path, x):
    table = mixed(x)
    written = convert(
        "-", "-o", "-", "--cast", "f16", stdin=save(tmp_path / "in.arrows", table, batch_rows=7).read_bytes()
    )
    assert_table(pa.ipc.open_stream(written).read_all(), table, x.astype(np.float16))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
def test_to_and_from_npy(tmp_path, x, dtype):
    x = np.abs(x).astype(np.uint8).astype(dtype)
    np.save(tmp_path / "in.npy", x)
    convert(tmp_path / "in.npy", "-o", tmp_path / "out.arrow")
    column = load(tmp_path / "out.arrow").column(0).combine_chunks()
    assert column.type.shape == [4, 6]
    np.testing.assert_array_equal(column.storage.flatten().to_numpy(zero_copy_only=False), x.ravel(), strict=True)
    convert(tmp_path / "out.arrow", "-o", tmp_path / "back.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "back.npy"), x, strict=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_types_that_arrow_lacks(tmp_path, x, dtype):
    convert(save(tmp_path / "in.arrow", mixed(x)), "-o", tmp_path / "out.arrow", "--cast", dtype)
    table, want = load(tmp_path / "out.arrow"), x.astype(getattr(ml_dtypes, dtype))
    assert b"".join(table["x"].combine_chunks().storage.flatten().to_pylist()) == want.tobytes()
    convert(save(tmp_path / "again.arrow", table), "-o", tmp_path / "back.arrow", "--cast", "f32")
    np.testing.assert_array_equal(values(load(tmp_path / "back.arrow")["x"]), want.astype(np.float32))


@pytest.mark.parametrize("axis", [0, 2])
def test_quantization(tmp_path, x, axis):
    convert(
        save(tmp_path / "in.arrow", mixed(x)), "-o", tmp_path / "q.arrow", "--quantize", f"{{to: int8, axis: {axis}}}"
    )
    table = load(tmp_path / "q.arrow")
    want = np.abs(x).max(axis=tuple({0, 1, 2} - {axis}), keepdims=True) / np.float32(127)
    listed = table.field("x").metadata.get(b"tproc.scale")
    scale = values(table["x_scale"]) if axis == 0 else np.array(json.loads(listed), np.float32).reshape(want.shape)
    np.testing.assert_array_equal(scale, want, strict=True)
    codes = np.rint(x / want).astype(np.int8)
    np.testing.assert_array_equal(values(table["x"]), codes, strict=True)

    convert(save(tmp_path / "some.arrow", table.slice(5, 9)), "-o", tmp_path / "back.arrow", "--dequantize", "float32")
    assert_table(load(tmp_path / "back.arrow"), mixed(x).slice(5, 9), (codes * want)[5:14])


def test_datasets(tmp_path, x):
    features = datasets.Features(
        {
            "image": datasets.Array2D((4, 6), "float32"),
            "fixed": datasets.List(datasets.Value("float32"), length=6),
            "even": datasets.List(datasets.Value("float32")),
            "label": datasets.ClassLabel(names=["no", "yes"]),
        }
    )
    labels = [i % 2 for i in range(ROWS)]
    rows = {"image": x, "fixed": x[:, 0], "even": x[:, 1], "label": labels}
    datasets.Dataset.from_dict(rows, features).save_to_disk(tmp_path / "in")
    stages = [{"cast": "f16"}, {"transpose": {"axes": [0, 2, 1], "only": "image"}}]
    pipeline(tmp_path, input="in/*.arrow", output="out/", stages=stages)
    got = datasets.Dataset.from_file(str(tmp_path / "out/data-00000-of-00001.arrow"))
    assert got.features == {
        "image": datasets.Array2D((6, 4), "float16"),
        "fixed": datasets.List(datasets.Value("float16"), length=6),
        "even": datasets.List(datasets.Value("float16")),
        "label": features["label"],
    }
    half = x.astype(np.float16)
    want = {"image": half.transpose(0, 2, 1).tolist(), "fixed": half[:, 0].tolist(), "even": half[:, 1].tolist()}
    assert got[:] == want | {"label": labels}


@pytest.mark.parametrize("rows", [ROWS, 4])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_saved_dataset_is_one_table(tmp_path, x, rows, axis):
    x = x[:rows, 0]
    columns = {"id": [f"doc {i}" for i in range(rows)], "emb": x, "tokens": [[7] * (i % 3) for i in range(rows)]}
    table = datasets.Dataset.from_dict(columns)
    datasets.DatasetDict(train=table, test=table.select([1])).save_to_disk(tmp_path / "in", num_shards={"train": 3, "test": 1})

    convert(tmp_path / "in", "-o", tmp_path / "codes", "--quantize", json.dumps({"to": "int8", "axis": axis}))
    codes = datasets.load_from_disk(tmp_path / "codes")
    scale = np.abs(x).max(axis=None if axis is None else 1 - axis, keepdims=True) / np.float32(127)
    assert codes["train"][:]["emb"] == np.rint(x / scale).tolist()
    assert codes["train"].features == codes["test"].features

    convert(tmp_path / "codes", "-o", tmp_path / "some", "--dequantize", "--slice", "[:0:-2]")
    some = datasets.load_from_disk(tmp_path / "some")
    want = columns | {"emb": (np.rint(x / scale) * scale).tolist()}
    assert some["train"][:] == {name: column[:0:-2] for name, column in want.items()}
    assert len(some["test"]) == 0


def test_pandas(tmp_path, x):
    frame = pd.DataFrame({"e": list(x[:, 0]), "kind": pd.Categorical(["a", "b"] * (ROWS // 2))})
    frame.to_feather(tmp_path / "in.feather")
    convert(tmp_path / "in.feather", "-o", tmp_path / "out.feather", "--cast", "f64", "--reverse", "0")
    frame["e"] = list(x[:, 0].astype(np.float64))
    pd.testing.assert_frame_equal(pd.read_feather(tmp_path / "out.feather"), frame.iloc[::-1])


def test_a_named_range_index_holds_ids(tmp_path, x):
    frames = [pd.DataFrame({"e": list(x[:4, 0])}, pd.RangeIndex(start, start + 4, name="uid")) for start in (500, 900)]
    for i, frame in enumerate(frames):
        frame.to_feather(tmp_path / f"{i}.feather")
    convert(tmp_path / "?.feather", "--join", "concat", "--reverse", "0", "-o", tmp_path / "all.feather")
    pd.testing.assert_frame_equal(pd.read_feather(tmp_path / "all.feather"), pd.concat(frames).iloc[::-1])
    frames[1].iloc[[0, 1, 3]].to_feather(tmp_path / "filtered.feather")  # its index is stored, not described
    convert(tmp_path / "0.feather", tmp_path / "filtered.feather", "--join", "concat", "-o", tmp_path / "all.feather")
    assert pd.read_feather(tmp_path / "all.feather").index.tolist() == [500, 501, 502, 503, 900, 901, 903]
    convert(tmp_path / "?.feather", "--join", "concat", "--tensors", "e", "-o", tmp_path / "all.feather")
    assert pd.read_feather(tmp_path / "all.feather").index.name is None
    convert(tmp_path / "?.feather", "--join", "concat", "-o", tmp_path / "e.npy")
    assert np.load(tmp_path / "e.npy").shape == (8, 6)
    convert(tmp_path / "1.feather", "--slice", "1:", "-o", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["uid"], [901, 902, 903])
    assert differ(tmp_path / "0.feather", tmp_path / "1.feather")


def test_stages_leave_a_pandas_index(tmp_path):
    frame = pd.DataFrame(np.eye(3), pd.Index([1.7e9, 1.7e9 + 0.5, 1.7e9 + 2], name="time"))
    frame.to_feather(tmp_path / "in.feather")
    convert(tmp_path / "in.feather", "--cast", "f32", "--rename", "{from: '^0$', to: a}", "-o", tmp_path / "out.feather")
    want = frame.astype(np.float32).set_axis(["a", "1", "2"], axis=1)
    pd.testing.assert_frame_equal(pd.read_feather(tmp_path / "out.feather"), want)


def test_class_labels_keep_their_meaning(tmp_path):
    for name, classes in {"a": ["cat", "dog"], "b": ["dog", "cat"]}.items():
        features = datasets.Features({"label": datasets.ClassLabel(names=classes), "size": datasets.Value("int64")})
        table = datasets.Dataset.from_dict({"label": [0, 1], "size": [5, 9]}, features)
        table.with_format("numpy", columns=["size"]).save_to_disk(tmp_path / name)
    assert "classes" in refusal(tmp_path / "a", tmp_path / "b", "--join", "concat", "-o", tmp_path / "all.arrows")
    assert differ(tmp_path / "a", tmp_path / "b")
    convert(tmp_path / "a", "--clip", "{min: 7}", "--rename", "{from: size, to: n}", "-o", tmp_path / "out")
    out = datasets.load_from_disk(tmp_path / "out")
    assert out.format["columns"] == ["n"]
    assert out.with_format(None)[:] == {"label": [0, 1], "n": [7, 9]}


def test_tensor_message(tmp_path, x):
    with pa.OSFile(str(tmp_path / "in.tensor"), "wb") as sink:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(np.asfortranarray(x)), sink)
    convert(tmp_path / "in.tensor", "-o", tmp_path / "out.tensor", "--cast", "f16")
    got = pa.ipc.read_tensor(pa.memory_map(str(tmp_path / "out.tensor"))).to_numpy()
    np.testing.assert_array_equal(got, x.astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("column", "cut", "cause"),
    [
        (pa.array([[1.0], [2.0], [3.0, 4.0]]), 0, "row 2"),
        (pa.array([[1.0], None], pa.list_(pa.float32(), 1)), 0, "row 1 is null"),
        (pa.array([[1.0], [2.0]]), 8, "end marker"),
    ],
)
def test_bad_input_leaves_no_output(tmp_path, column, cut, cause):
    path = save(tmp_path / "in.arrows", pa.table({"x": column}))
    os.truncate(path, path.stat().st_size - cut)
    message = refusal(path, "-o", tmp_path / "out.npy")
    assert "in.arrows" in message
    assert cause in message
    assert list(tmp_path.iterdir()) == [path]


# A child's peak starts from its parent's, so a small process does the measuring.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_one_large_batch_fits_the_least_budget(tmp_path, compression):
    rows = 100_000
    x = np.random.default_rng(2).integers(0, 100, (rows, 512), np.int8).astype(np.float32)
    text = pa.array([f"{i:01000}" for i in range(rows)])
    save(tmp_path / "in.arrow", pa.table({"x": tensors(x), "text": text}), compression)
    output = {"path": "out.arrow", "compression": compression or "none"}
    spec = {"input": "in.arrow", "output": output, "memory": "64MiB", "stages": [{"reverse": 0}, {"cast": "f16"}]}
    (tmp_path / "pipeline.yaml").write_text(json.dumps(spec))
    run = [sys.executable, "-c", PEAK, os.environ["TPROC"], "run", "--no-sync", tmp_path / "pipeline.yaml"]
    assert int(subprocess.check_output(run)) < 64 << 10
    got = load(tmp_path / "out.arrow")
    assert got["text"].combine_chunks() == text[::-1]
    assert np.array_equal(values(got["x"]), x[::-1])
    for path in tmp_path.glob("*.arrow"):
        path.unlink()


def test_pieces_keep_what_they_need_of_dictionaries(tmp_path):
    rows, random = 3000, np.random.default_rng(2)
    words = pa.array([f"{i:0500}" for i in range(rows)])

    def encode(values, count=rows, ordered=False):
        indices = pa.array(random.integers(0, len(values), count, np.int16), mask=random.random(count) < 0.1)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=ordered)

    table = pa.table(
        {
            "large": encode(words),
            "in list": pa.ListArray.from_arrays(np.arange(0, 2 * rows + 1, 2, np.int32), encode(words, 2 * rows)),
            "in dictionary": encode(pa.StructArray.from_arrays([encode(words), words], ["inner", "text"])),
            "ordered": encode(words[::-1], ordered=True),
            "small": encode(words[:1000]),
        }
    )
    source = save(tmp_path / "in.arrows", table, batch_rows=700)
    convert(source, "-o", tmp_path / "pieces" / "{index}.arrows", "--split", 500)
    paths = sorted((tmp_path / "pieces").glob("*.arrows"))
    assert len(paths) == 6
    for i, path in enumerate(paths):
        piece = load(path)
        assert piece.schema == table.schema
        assert piece.to_pylist() == table.slice(500 * i, 500).to_pylist()
        large, in_list, outer, ordered, small = (column.chunk(0) for column in piece.columns)
        for trimmed in (large, in_list.values, outer.dictionary.field("inner")):
            assert trimmed.dictionary.to_pylist() == sorted(set(trimmed.drop_null().to_pylist()))
        assert len(outer.dictionary) == len(outer.indices.drop_null().unique())
        assert ordered.dictionary == words[::-1]
        assert small.dictionary == words[:1000]
    convert(*paths, "--join", "concat", "-o", tmp_path / "joined.arrows")
    joined = load(tmp_path / "joined.arrows")
    assert joined.schema == table.schema
    assert joined.to_pylist() == table.to_pylist()


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_no_piece_is_larger_than_the_size_of_a_split(tmp_path, compression):
    random = np.random.default_rng(3)
    table = pa.table({"id": np.arange(2000), "text": [random.bytes(row // 4).hex() for row in range(2000)]})
    source = save(tmp_path / "in.arrows", table, batch_rows=300)
    convert(source, "-o", tmp_path / "pieces" / "{index:03}.arrows", "--split", "100KB", "--compression", compression)
    paths = sorted((tmp_path / "pieces").glob("*.arrows"))
    assert max(path.stat().st_size for path in paths) <= 100_000
    assert len(paths) <= 2 * table.nbytes // 100_000
    assert pa.concat_tables(map(load, paths)) == table
