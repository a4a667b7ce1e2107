"""Write this folder's chunks with numcodecs, which wraps c-blosc.

Every chunk holds a start of data.bin. Its name ends with the length of that start.
"""

import struct
from pathlib import Path

import numpy as np
from numcodecs import Blosc, blosc

HERE = Path(__file__).parent
SHUFFLES = {"none": Blosc.NOSHUFFLE, "byte": Blosc.SHUFFLE, "bit": Blosc.BITSHUFFLE}
HEADER_BYTES = 16


def make_data() -> bytes:
    """Give bytes that make short and long literals, and near, far and overlapping copies, but take little room."""
    rng = np.random.default_rng(0)
    noise = rng.bytes(300)
    image = (1000 + rng.poisson(3, 200)).astype("<u2").tobytes()
    return noise + image + b"abc" * 200 + bytes(8000) + image + noise + b"x" * 60000 + image[:101]


DATA = make_data()


def encode(compressor: str, shuffle: str, size: int, length: int, level: int = 5, block: int = 0) -> bytes:
    return bytes(blosc.compress(DATA[:length], compressor.encode(), level, SHUFFLES[shuffle], block, size))


def save(name: str, chunk: bytes) -> None:
    (length,) = struct.unpack_from("<i", chunk, 4)
    (HERE / f"{name}-{length}.blosc").write_bytes(chunk)


def unordered() -> bytes:
    """Threads store blocks as they finish, so try until that is out of order."""
    blosc.set_nthreads(4)
    for _ in range(100_000):
        chunk = encode("zstd", "byte", 2, 10_000, block=1024)
        offsets = list(struct.unpack_from("<10i", chunk, HEADER_BYTES))
        if offsets != sorted(offsets):
            return chunk
    raise RuntimeError("the threads always finished in order")


def main() -> None:
    (HERE / "data.bin").write_bytes(DATA)
    blosc.set_nthreads(1)
    # c-blosc makes split blocks at least 64 KiB long, so only all of the data gives them a short last block.
    for compressor in ("blosclz", "lz4", "lz4hc", "zlib", "zstd"):
        for shuffle in SHUFFLES:
            save(f"{compressor}-{shuffle}-2", encode(compressor, shuffle, 2, len(DATA), block=4096))
    # LZ4 splits blocks up to a type size of 16, and zstd never does.
    for size in (1, 3, 4, 8, 16, 17):
        for shuffle in ("byte", "bit"):
            save(f"lz4-{shuffle}-{size}", encode("lz4", shuffle, size, 4083))
    save("zstd-bit-3", encode("zstd", "bit", 3, 2000, block=1000))  # no block has a multiple of 8 elements
    save("blosclz-far", encode("blosclz", "none", 1, 40_000, level=9))
    save("stored-level0", encode("lz4", "byte", 2, 1000, level=0))
    save("stored-noise", encode("zstd", "byte", 4, 300))
    save("stored-short", encode("lz4", "bit", 8, 5))
    save("empty", encode("lz4", "byte", 2, 0))
    save("unordered", unordered())


if __name__ == "__main__":
    main()
