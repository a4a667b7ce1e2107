"""Makes random arrays, stores them in random ways with zarr-python or tensorstore, and reads stores with both."""

import base64
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tensorstore as ts
import zarr
from numpy.random import Generator
from numpy.typing import NDArray

type Json = dict[str, Any]

NUMBERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
# Only tensorstore has the first, and only zarr-python the second.
ML_TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
NUMPY_TYPES = ["M8[s]", "M8[10ms]", "m8[ns]", "U3", "S5"]

LITTLE: Json = {"name": "bytes", "configuration": {"endian": "little"}}
CHECKSUM: Json = {"name": "crc32c"}


def pick[T](random: Generator, choices: list[T]) -> T:
    return choices[random.integers(len(choices))]


def dtype_of(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name) if name in ML_TYPES else name)


def random_values(random: Generator, dtype: np.dtype[Any], shape: list[int]) -> NDArray[Any]:
    numbers = np.asarray(random.integers(0, 100, shape))
    if dtype.kind == "b":
        return np.asarray(numbers > 50)
    if dtype.kind == "c":
        return np.asarray(numbers + 1j * (numbers % 7), dtype)
    if dtype.kind in "iu" and random.random() < 0.5:
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    return numbers.astype(dtype)


def random_fill(random: Generator, name: str, version: int) -> tuple[Any, NDArray[Any]]:
    """Return a fill value's JSON, and the element that it stands for."""
    dtype = dtype_of(name)
    for_null = np.array("NaT", dtype) if dtype.kind in "Mm" else np.zeros((), dtype)
    choices: list[tuple[Any, Any]] = [(None, for_null)] if version == 2 else []
    if "float" in name:
        choices += [(0.0, 0), (-0.0, -0.0), (1.5, 1.5), ("NaN", np.nan)]
        if name in NUMBERS:
            choices += [("-Infinity", -np.inf), (0.1, 0.1)]
        if name == "float32" and version == 3:
            choices += [(hex(bits), np.uint32(bits).view(dtype)) for bits in (0x7FC00001, 0x3F800001)]
    elif dtype.kind == "b":
        choices += [(False, False), (True, True)]
    elif dtype.kind in "iu":
        choices += [(n, n) for n in (0, 7, np.iinfo(dtype).min, np.iinfo(dtype).max)]
    elif dtype.kind == "c":
        choices += [([0.0, 0.0], 0), ([1.5, "NaN"], complex(1.5, np.nan))]
    elif dtype.kind in "Mm":
        choices += [(n, np.int64(n).view(dtype)) for n in (0, 9, -(2**63))]
    elif dtype.kind == "U":
        choices += [("", ""), ("é0", "é0"), ("0", "0")]
    else:
        choices += [("", b""), (base64.b64encode(b"ab").decode(), b"ab")]
    text, value = pick(random, choices)
    return text, np.asarray(value, dtype)


def random_compressor(random: Generator, version: int, size: int) -> Json | None:
    shuffle = int(random.integers(3))
    inner = pick(random, ["lz4", "lz4hc", "blosclz", "zstd", "zlib"])
    blosc = {"cname": inner, "clevel": pick(random, [0, 1, 5]), "blocksize": 0}
    choices: list[Json | None] = [None]
    if version == 2:
        choices += [{"id": name, "level": 1} for name in ("zstd", "gzip", "zlib")]
        choices += [{"id": "blosc", **blosc, "shuffle": n} for n in (shuffle, -1)]
    else:
        blosc |= {"shuffle": ["noshuffle", "shuffle", "bitshuffle"][shuffle], "typesize": size}
        choices += [
            {"name": "zstd", "configuration": {"level": pick(random, [-3, 0, 7]), "checksum": shuffle == 0}},
            {"name": "gzip", "configuration": {"level": pick(random, [0, 1])}},
            {"name": "blosc", "configuration": blosc},
        ]
    return pick(random, choices)


def type_text(dtype: np.dtype[Any]) -> str | Json:
    """Name a type as version 3 does."""
    if dtype.kind in "Mm":
        unit, scale = np.datetime_data(dtype)
        return {"name": f"numpy.{dtype.type.__name__}", "configuration": {"unit": unit, "scale_factor": scale}}
    if dtype.kind in "US":
        name = "fixed_length_utf32" if dtype.kind == "U" else "null_terminated_bytes"
        return {"name": name, "configuration": {"length_bytes": dtype.itemsize}}
    return dtype.name


def metadata2(random: Generator, name: str, chunks: list[int]) -> Json:
    dtype = dtype_of(name)
    return {
        "chunks": chunks,
        "dtype": name if name in ML_TYPES else (dtype.newbyteorder(">") if random.random() < 0.3 else dtype).str,
        "compressor": random_compressor(random, 2, dtype.itemsize),
        "order": pick(random, ["C", "F"]),
        "filters": None,
        "dimension_separator": pick(random, [".", "/"]),
    }


def random_transpose(random: Generator, rank: int) -> tuple[list[Json], list[int]]:
    """Return a list of no codec or one, and the order that it gives the axes."""
    if rank == 0 or random.random() < 0.6:
        return [], list(range(rank))
    order = random.permutation(rank).tolist()
    return [{"name": "transpose", "configuration": {"order": order}}], order


def metadata3(random: Generator, name: str, chunks: list[int], for_tensorstore: bool) -> Json:
    dtype = dtype_of(name)
    codecs, _ = random_transpose(random, len(chunks))
    codecs.append({"name": "bytes", "configuration": {"endian": pick(random, ["little", "little", "big"])}})
    compressor = random_compressor(random, 3, dtype.itemsize)
    after = pick(random, [[compressor], [compressor], [compressor, CHECKSUM], [CHECKSUM, compressor]])
    codecs += [codec for codec in after if codec]
    files, outer = chunks, list[Json]()
    if chunks and random.random() < 0.5:
        files = [extent * int(random.integers(1, 4)) for extent in chunks]
        # tensorstore fails on some transposes outside shards. zarr-python wants the chunks to fit before and after one.
        if not for_tensorstore and len(chunks) < 4 and max(chunks) < 10:
            outer, order = random_transpose(random, len(chunks))
            chunks = [chunks[axis] for axis in order]
            files = np.lcm(files, chunks).tolist()
        index = pick(random, [[LITTLE, CHECKSUM], [LITTLE], [{"name": "bytes", "configuration": {"endian": "big"}}, CHECKSUM]])
        shard = {"chunk_shape": chunks, "codecs": codecs, "index_codecs": index, "index_location": pick(random, ["start", "end"])}
        codecs = [*outer, {"name": "sharding_indexed", "configuration": shard}]
    keys = {"name": pick(random, ["default", "v2"]), "configuration": {"separator": pick(random, [".", "/"])}}
    grid = {"name": "regular", "configuration": {"chunk_shape": files}}
    return {"node_type": "array", "data_type": type_text(dtype), "chunk_grid": grid, "chunk_key_encoding": keys, "codecs": codecs}


@dataclass
class Stored:
    """An array in a store, and what it holds."""

    path: Path
    values: NDArray[Any]


def open_tensorstore(path: Path) -> Any:
    driver = "zarr3" if (path / "zarr.json").exists() else "zarr"
    return ts.open({"driver": driver, "kvstore": f"file://{path}"}).result()


def open_zarr(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of types and codecs that are not in the specification yet
        return zarr.open_array(path, mode="r+")


def random_store(random: Generator, path: Path, name: str, shape: list[int], chunks: list[int]) -> Stored:
    """Write the metadata, and have a peer write all of the array or a box of it."""
    version = pick(random, [2, 3])
    fill_text, fill = random_fill(random, name, version)
    # zarr-python loses the payload of a NaN, and can take 0.0 for a fill value of -0.0.
    needs_tensorstore = name in ML_TYPES or str(fill_text).startswith(("0x", "-0.0"))
    by_tensorstore = needs_tensorstore or (name not in NUMPY_TYPES and random.random() < 0.4)
    metadata = metadata2(random, name, chunks) if version == 2 else metadata3(random, name, chunks, by_tensorstore)
    metadata |= {"zarr_format": version, "shape": shape, "fill_value": fill_text}
    print(json.dumps(metadata))  # pytest shows it if the test fails
    path.mkdir()
    (path / (".zarray" if version == 2 else "zarr.json")).write_text(json.dumps(metadata))

    values = np.full(shape, fill)
    box: tuple[slice, ...] = tuple(slice(None) for _ in shape)
    if random.random() < 0.5:
        box = tuple(slice(random.integers(extent // 2 + 1), extent - random.integers(extent // 2 + 1)) for extent in shape)
    values[box] = random_values(random, values.dtype, list(np.shape(values[box])))
    if values.size and by_tensorstore:
        open_tensorstore(path)[box] = np.asarray(values[box])
    elif values.size:
        open_zarr(path)[box] = values[box]
    return Stored(path, values)


def assert_same(got: NDArray[Any], want: NDArray[Any]) -> None:
    """Compare the bits, so that a NaN's payload and a zero's sign count."""
    assert (got.dtype.name, got.shape) == (want.dtype.name, want.shape)
    assert got.astype(want.dtype).tobytes() == want.tobytes()


def assert_peers_read(path: Path, type_name: str, want: NDArray[Any]) -> None:
    if type_name not in ML_TYPES:
        array = open_zarr(path)
        assert_same(np.asarray(array[...], array.dtype), want)
    if type_name not in NUMPY_TYPES:
        assert_same(np.asarray(open_tensorstore(path).read().result()), want)


def contents(store: Path) -> dict[Path, bytes]:
    return {path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()}
