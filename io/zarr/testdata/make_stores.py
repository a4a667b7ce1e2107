"""Write the stores that the Go tests read. Needs zarr and tensorstore.

Each array has the shape (3, 5). Its element at (row, column) is 5 * row + column, except that the last row is never
written, and so has the fill value, 7.
"""

from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import tensorstore as ts
import zarr
from zarr import codecs

HERE = Path(__file__).parent
SHAPE = (3, 5)
FILL = 7
WRITTEN = np.arange(10).reshape(2, 5)


def with_zarr(name: str, dtype: str, **options: Any) -> None:
    array = zarr.create_array(HERE / name, shape=SHAPE, dtype=dtype, chunks=(2, 3), fill_value=FILL, overwrite=True, **options)
    array[:2] = WRITTEN


def with_tensorstore(name: str, dtype: str, index_location: str) -> None:
    little = {"name": "bytes", "configuration": {"endian": "little"}}
    shard = {"chunk_shape": [3, 2], "codecs": [little, {"name": "gzip"}], "index_location": index_location}
    transpose = {"name": "transpose", "configuration": {"order": [1, 0]}}
    metadata = {
        "shape": SHAPE,
        "data_type": dtype,
        "fill_value": FILL,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 6]}},
        "codecs": [transpose, {"name": "sharding_indexed", "configuration": shard}],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{HERE.resolve() / name}", "metadata": metadata}
    array = ts.open(spec, create=True, delete_existing=True).result()
    array[:2] = WRITTEN.astype(array.dtype.numpy_dtype)


if __name__ == "__main__":
    with_zarr("v2_fortran_big_endian.zarr", ">i4", zarr_format=2, order="F", compressors=numcodecs.Zlib())
    with_zarr("v2_blosc.zarr", "<f8", zarr_format=2, compressors=numcodecs.Blosc("lz4", shuffle=2))
    with_zarr("v3_zstd.zarr", "float16", compressors=[codecs.ZstdCodec(), codecs.Crc32cCodec()])
    with_zarr("v3_shards.zarr", "uint16", shards=(4, 6), serializer=codecs.BytesCodec(endian="big"), compressors=None)
    with_tensorstore("v3_transposed_shards.zarr", "bfloat16", "start")
