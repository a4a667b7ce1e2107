"""Random arrays agree with zarr-python and tensorstore in both directions. $TPROC_SWEEP multiplies the number of cases."""

import json
import os

import numpy as np
import pytest
import zarr
from command import convert
from random_stores import (
    COMPLEX,
    ML_TYPES,
    NUMBERS,
    NUMPY_TYPES,
    assert_peers_read,
    assert_same,
    contents,
    open_zarr,
    pick,
    random_store,
)

SWEEP = int(os.environ.get("TPROC_SWEEP", "1"))
COMPRESSIONS = ["none", "zstd", "zstd:7", "gzip:1", "blosc-lz4", "blosc-zstd:1"]


def listed(numbers):
    return ",".join(map(str, numbers))


def random_stage(random, x):
    """Return a stage's flag, and what NumPy makes of it."""
    axis = int(random.integers(x.ndim))
    match pick(random, ["transpose", "reverse", "slice", "take", "reshape", "cast"]):
        case "transpose":
            order = random.permutation(x.ndim)
            return f"--transpose={listed(order)}", x.transpose(order)
        case "slice":
            starts, steps = random.integers(0, 3, x.ndim), random.choice([1, 1, 2, -1], x.ndim)
            index = [slice(start if step > 0 else None, None, step) for start, step in zip(starts, steps, strict=True)]
            text = listed(f"{each.start or ''}::{each.step}" for each in index)
            return f"--slice={json.dumps({'index': text})}", x[tuple(index)]
        case "take" if x.size:
            index = random.integers(0, x.shape[axis], 5).tolist()
            return f"--take={json.dumps({'index': index, 'axis': axis})}", x.take(index, axis)
        case "reshape" if x.size:
            return f"--reshape={listed(x.shape[::-1])}", x.reshape(x.shape[::-1])
        case "cast" if x.dtype.kind in "iu":
            return "--cast=float64", x.astype(np.float64)
    return f"--reverse={axis}", np.flip(x, axis)


def random_output(random, rank):
    """Return the flags of an output, and the chunks that they ask for."""
    version = pick(random, [2, 3])
    flags = ["--output-format=zarr-v2"] if version == 2 else []
    if random.random() < 0.5:
        flags.append(f"--compression={pick(random, COMPRESSIONS + ['zlib'] * (version == 2))}")
    if rank == 0 or random.random() < 0.4:
        return flags, None
    chunks = random.integers(1, 7, rank)
    shards = listed(chunks * random.integers(1, 4, rank)) if version == 3 and random.random() < 0.5 else "none"
    return [*flags, f"--chunks={listed(chunks)}", f"--shards={shards}"], tuple(chunks)


@pytest.mark.parametrize("seed", range(150 * SWEEP))
def test_small(tmp_path, seed):
    random = np.random.default_rng(seed)
    rank = int(random.integers(5))
    shape = random.integers(0 if random.random() < 0.2 else 1, [1, 40, 14, 8, 6][rank], rank).tolist()
    name = pick(random, NUMBERS + COMPLEX + ML_TYPES + NUMPY_TYPES)
    stored = random_store(random, tmp_path / "x.zarr", name, shape, random.integers(2, 7, rank).tolist())

    convert(stored.path, "-o", tmp_path / "x.bin", "--output-format=raw")
    assert (tmp_path / "x.bin").read_bytes() == stored.values.tobytes()

    stages, want = [], stored.values
    for _ in range(random.integers(3) if rank else 0):
        flag, want = random_stage(random, want)
        stages.append(flag)
    flags, chunks = random_output(random, rank)
    convert(stored.path, "-o", tmp_path / "y.zarr", *stages, *flags)
    assert_peers_read(tmp_path / "y.zarr", name, want)
    if chunks and name not in ML_TYPES:
        assert open_zarr(tmp_path / "y.zarr").chunks == chunks


@pytest.mark.parametrize("seed", range(6 * SWEEP))
def test_chunks_that_stream(tmp_path, seed):
    """The chunks are above 4 MiB, and those at the edges are padded."""
    random = np.random.default_rng([1, seed])
    shape, chunks = pick(random, [([700_000], [600_000]), ([900, 850], [800, 700]), ([3, 500, 600], [2, 450, 700])])
    name = pick(random, ["float64", "int64", "complex64", "U3"])
    stored = random_store(random, tmp_path / "x.zarr", name, shape, chunks)
    compression = COMPRESSIONS[seed % len(COMPRESSIONS)]
    flags = [f"--compression={compression}", "--transpose={}"]
    if random.random() < 0.5:
        flags.append(f"--shards={listed(2 * extent for extent in chunks[::-1])}")
    elif random.random() < 0.5:
        flags.append("--output-format=zarr-v2")
    convert(stored.path, "-o", tmp_path / "y.zarr", *flags, "--memory=64MiB", "--threads=3")
    assert_peers_read(tmp_path / "y.zarr", name, stored.values.T)
    convert(stored.path, "-o", tmp_path / "z.zarr", *flags, "--memory=1GiB", "--threads=1")
    assert contents(tmp_path / "z.zarr") == contents(tmp_path / "y.zarr")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_rechunking_gives_the_same_bytes_for_any_threads_and_memory(tmp_path, compression):
    x = np.random.default_rng(2).integers(0, 50, (40, 130, 150)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    convert(tmp_path / "x.npy", "-o", tmp_path / "frames.zarr", "--chunks=1,-1,-1")
    flags = ["--chunks=-1,16,16", "--shards=-1,64,64", f"--compression={compression}"]
    convert(tmp_path / "frames.zarr", "-o", tmp_path / "y.zarr", *flags, "--memory=64MiB", "--threads=7")
    convert(tmp_path / "frames.zarr", "-o", tmp_path / "z.zarr", *flags, "--threads=1")
    assert contents(tmp_path / "z.zarr") == contents(tmp_path / "y.zarr")
    assert_same(open_zarr(tmp_path / "y.zarr")[...], x)


@pytest.mark.parametrize("seed", range(12 * SWEEP))
def test_sections_and_interleaved_chunks(tmp_path, seed):
    """Plain and Blosc chunks of half a MiB or more are read in parts, and written side by side."""
    random = np.random.default_rng(seed)
    shape = (int(random.integers(30, 60)), pick(random, [512, 700]), pick(random, [512, 333]))
    chunks = pick(random, [(1, 1024, 512), (1, *shape[1:]), (7, 512, 400), shape, (60, 128, 64)])
    x = random.integers(0, 1000, shape).astype(pick(random, ["<u2", ">u4", "<f8"]))
    x[: random.integers(20)] = 7
    blosc = {
        "id": "blosc",
        "cname": pick(random, ["lz4", "zstd"]),
        "clevel": pick(random, [0, 1]),
        "blocksize": pick(random, [0, 5000]),
    }
    options = {
        "zarr_format": 2,
        "order": pick(random, ["C", "F"]),
        "compressors": pick(random, [None, blosc, blosc]),
        "fill_value": 7,
    }
    zarr.create_array(tmp_path / "x.zarr", shape=shape, dtype=x.dtype, chunks=chunks, **options)[...] = x
    stage, want = random_stage(random, x) if random.random() < 0.5 else ("--slice=:", x)
    flags = [
        stage,
        "--chunks=" + pick(random, ["-1,128,96", "25,256,64", "1,-1,-1"]),
        "--compression=" + pick(random, ["none", "blosc-lz4"]),
    ]
    convert(tmp_path / "x.zarr", "-o", tmp_path / "y.zarr", *flags)
    convert(tmp_path / "x.zarr", "-o", tmp_path / "z.zarr", *flags, "--memory=64MiB", "--threads=5")
    assert np.array_equal(open_zarr(tmp_path / "y.zarr")[...], want)
    assert contents(tmp_path / "y.zarr") == contents(tmp_path / "z.zarr")
