"""Writes the files beside it with pyarrow 24: one table in several encodings, and want.arrow as pyarrow reads it back."""

import decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 70
HERE = Path(__file__).parent


def column(values: list[object], kind: pa.DataType) -> pa.Array:
    return pa.array([None if i % 7 == 3 else value for i, value in enumerate(values)], kind)


rows = range(ROWS)
point = pa.struct([("name", pa.string()), ("tags", pa.list_(pa.string()))])
table = pa.table(
    {
        "id": pa.array([i * i - 9 for i in rows]),
        "text": column([f"row {i // 2} " * (i % 4) for i in rows], pa.string()),
        "flag": column([i % 3 == 0 for i in rows], pa.bool_()),
        "price": column([decimal.Decimal(i - 30) / 4 for i in rows], pa.decimal128(9, 2)),
        "kind": column([f"k{i % 5}" for i in rows], pa.string()).dictionary_encode(),
        "point": column([{"name": str(i), "tags": ["a", None][: i % 3]} for i in rows], point),
        "tokens": column([list(range(i, i + i % 5)) for i in rows], pa.list_(pa.int32())),
        "vector": pa.array([[i + j / 4 for j in range(3)] for i in rows], pa.list_(pa.float32(), 3)),
        "image": pa.array([[[i - 3 * j - k for k in range(2)] for j in range(3)] for i in rows], pa.list_(pa.list_(pa.int8()))),
    }
)
encodings = {
    "id": "DELTA_BINARY_PACKED",
    "text": "DELTA_BYTE_ARRAY",
    "flag": "RLE",
    "point.name": "DELTA_LENGTH_BYTE_ARRAY",
    "vector.list.element": "BYTE_STREAM_SPLIT",
    "image.list.element.list.element": "DELTA_BINARY_PACKED",
}
pages = {"row_group_size": 40, "max_rows_per_page": 16, "write_statistics": ["id", "vector.list.element"]}
pq.write_table(table, HERE / "snappy.parquet", **pages)
pq.write_table(table, HERE / "plain.parquet", compression="none", use_dictionary=False, **pages)
pq.write_table(table, HERE / "deltas.parquet", compression="none", use_dictionary=False, column_encoding=encodings, **pages)
codecs = {"id": "lz4", "text": "gzip", "point.name": "brotli", "vector.list.element": "zstd", "tokens.list.element": "lz4"}
pq.write_table(table, HERE / "version2.parquet", compression=codecs, data_page_version="2.0", write_page_checksum=True, **pages)
want = pq.read_table(HERE / "snappy.parquet").unify_dictionaries().combine_chunks()
with pa.ipc.new_file(HERE / "want.arrow", want.schema) as writer:
    writer.write_table(want)
