"""Writes the fixtures in this folder with pyarrow, pandas and datasets. Tensors count up from 0."""

import shutil
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa

HERE = Path(__file__).parent


def count(dtype: str, *shape: int) -> np.ndarray:
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def write(name: str, table: pa.Table, compression: str | None = None) -> None:
    new = pa.ipc.new_stream if name.endswith(".arrows") else pa.ipc.new_file
    with new(str(HERE / name), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=3)


def tensors() -> pa.Table:
    permuted = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], dim_names=["h", "w", "c"], permutation=[2, 0, 1])
    return pa.table(
        {
            "id": count("int64", 5),
            "plain": pa.FixedShapeTensorArray.from_numpy_ndarray(count("float32", 5, 2, 3)),
            "permuted": pa.ExtensionArray.from_storage(
                permuted, pa.FixedSizeListArray.from_arrays(count("int16", 120), 24)
            ),
            "text": ["a", None, "ccc", "", "e"],
            "fixed": pa.FixedSizeListArray.from_arrays(count("uint8", 20), 4),
            "even": pa.array(count("int32", 5, 2, 3).tolist(), pa.large_list(pa.list_(pa.int32()))),
            "ragged": [[1], [2], [3], [4], [5, 6]],
            "mask": pa.FixedSizeListArray.from_arrays(count("int64", 55) % 3 == 0, 11),
        },
        metadata={"source": "fixture"},
    )


def main() -> None:
    write("tensors.arrow", tensors())
    write("tensors.arrows", tensors())
    write("tensors_lz4.arrow", tensors(), "lz4")
    write("tensors_zstd.arrows", tensors(), "zstd")
    cycles = np.arange(100_000, dtype="int32") % 251  # each lz4 block refers back to the one before
    write("linked_lz4.arrows", pa.table({"x": pa.FixedSizeListArray.from_arrays(cycles, 100_000)}), "lz4")
    frame = pd.DataFrame({"e": list(count("float32", 5, 2)), "label": list("abcde")})
    write("pandas.arrow", pa.Table.from_pandas(frame))

    features = datasets.Features(
        {
            "image": datasets.Array2D((2, 3), "float32"),
            "tokens": datasets.List(datasets.Value("int32")),
            "label": datasets.ClassLabel(names=["no", "yes"]),
        }
    )
    rows = {"image": count("float32", 5, 2, 3), "tokens": count("int32", 5, 4), "label": [0, 1, 1, 0, 1]}
    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict(rows, features).save_to_disk(folder)
        shutil.copy(Path(folder) / "data-00000-of-00001.arrow", HERE / "datasets.arrow")

    with pa.OSFile(str(HERE / "fortran.tensor"), "wb") as sink:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(np.asfortranarray(count("int16", 2, 3, 4))), sink)


if __name__ == "__main__":
    main()
