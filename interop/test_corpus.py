"""The public files under $TPROC_CORPUS read to the values that their own libraries give, or are refused with the cause."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from command import attempt, convert, refusal

import files

CORPUS = os.environ.get("TPROC_CORPUS")


def each(*patterns):
    """Run a test on each matching file; pytest skips it if there is none."""
    paths = sorted(path for pattern in patterns for path in Path(CORPUS).rglob(pattern)) if CORPUS else []
    return pytest.mark.parametrize("path", paths, ids=lambda path: "/".join(path.parts[-2:]))


def native(arrays):
    return {name: x.astype(x.dtype.newbyteorder("=")) for name, x in arrays.items()}


@pytest.mark.filterwarnings("ignore:Reading")
@each("*.npy", "*.npz")
def test_numpy(tmp_path, path):
    output = tmp_path / f"y{path.suffix}"
    if "objarr" in path.name or "ragged" in path.name:
        assert "pickle" in refusal(path, output=output).replace(str(path), "")
        return
    convert(path, "-o", output, "--transpose={only: '*'}")
    assert not files.difference(files.load(output), {name: x.T for name, x in files.load(path).items()})


@each("*.safetensors")
def test_safetensors(tmp_path, path):
    convert(path, "-o", tmp_path / "y.safetensors", "--transpose={only: '*'}")
    assert not files.difference(files.load(tmp_path / "y.safetensors"), {name: x.T for name, x in files.load(path).items()})


@each("*.safetensors.index.json")
def test_sharded_safetensors(tmp_path, path):
    convert(path.parent, "-o", tmp_path, "--reverse={only: '*'}")
    for name, file in json.loads((tmp_path / path.name).read_text())["weight_map"].items():
        got, want = files.load(tmp_path / file)[name], np.flip(files.load(path.parent / file)[name])
        assert not files.difference({name: got}, {name: want})


@each("dummy.gguf", "dummy-00001-*.gguf", "test-?e-v3.gguf")
def test_gguf(tmp_path, path):
    want = {}
    for part in path.parent.glob(path.name.replace("-00001-", "-*-")):
        want |= native(files.load(part))
    convert(path, "-o", tmp_path / "y.safetensors")
    assert not files.difference(files.load(tmp_path / "y.safetensors"), want)


def read_table(path):
    return (pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file)(path).read_all()


def tensor_of(column):
    """Return a column's values if it is numbers without nulls, in lists of equal lengths; else None."""
    column, shape = column.combine_chunks(), [len(column)]
    while not column.null_count and isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1:
            return None
        column, shape = column.flatten(), [*shape, *lengths]
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)
    return column.to_numpy(zero_copy_only=False).reshape(shape) if numeric and not column.null_count else None


@each("*.arrow_file", "*.stream")
def test_arrow_table_is_copied(tmp_path, path):
    want, output = read_table(path), tmp_path / "y.arrow"
    convert(path, "-o", output)
    got = read_table(output)
    got.validate(full=True)
    assert got.equals(want, check_metadata=True)


def differ(x, y):
    """Scalar.equals goes by a dictionary's indices, and as_py fails on some times."""
    coded = "dictionary" in str(getattr(x.type, "storage_type", x.type))
    return x.as_py() != y.as_py() if coded else not x.equals(y)


@each("*.arrow_file")
def test_diff_counts_the_rows_that_differ(tmp_path, path):
    table, other = read_table(path), tmp_path / "turned.arrow"
    convert(path, "-o", other, "--reverse", "0")
    for b, turned in ((path.with_suffix(".stream"), table), (other, read_table(other))):
        done = subprocess.run([os.environ["TPROC"], "diff", "--json", path, b], capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr.decode()
        got = sorted((c["a"]["name"], c["outside"]) for c in json.loads(done.stdout)["tensors"] if "column_type" in c["a"])
        names = {name for name, _ in got}
        want = [
            (name, sum(differ(x, y) for x, y in zip(ours, theirs, strict=True)))
            for name, ours, theirs in zip(table.column_names, table.columns, turned.columns, strict=True)
            if name in names
        ]
        assert got == sorted(want)


@each("*.arrow_file", "*.stream")
def test_arrow_columns_are_tensors_or_refused(tmp_path, path):
    table, output = read_table(path), tmp_path / "y.npy"
    for name, column in zip(table.column_names, table.columns, strict=True):
        if table.column_names.count(name) > 1 or isinstance(column.type, pa.BaseExtensionType):
            continue
        output.unlink(missing_ok=True)
        want = tensor_of(column)
        if want is not None:
            convert(path, "--tensors", name, "-o", output)
            assert not files.difference(files.load(output), {"x": want})
        elif (done := attempt(path, "--tensors", name, "-o", output)).returncode:
            assert name in done.stderr.decode()
            assert not output.exists()
        else:
            assert column.null_count == 0
            assert len(np.load(output)) == len(column)
            assert np.load(output).size == 0 or pa.types.is_fixed_size_binary(column.type)
