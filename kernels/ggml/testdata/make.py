"""Record what llama.cpp makes of some awkward values: make.py LIBGGML_BASE FOLDER [ROUNDS].

The library must be an x86-64 build without fused multiply-add, such as conda-forge's.
"""

import ctypes
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TYPES = {"q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q2_K": 10, "q3_K": 11, "q4_K": 12, "q5_K": 13, "q6_K": 14}


def blocks(random: np.random.Generator) -> Iterator[NDArray[np.floating]]:
    """Yield runs of 256 values, one of each sort."""

    def normal() -> NDArray[np.floating]:
        return random.standard_normal(256)

    def per_sub_block(low: float, high: float) -> NDArray[np.floating]:
        return np.repeat(10 ** random.uniform(low, high, 8), 32)

    for scale in (0.02, 1, 1e4, 1e-5, 1e-7, 1e-15, 1e-20, 1e-37, 1e-39, 1e-44):
        yield normal() * scale
    yield (normal() * 0.02).astype(np.float16)
    yield random.standard_t(2, 256).clip(-1e3, 1e3)
    yield normal() * per_sub_block(-6, 1)
    yield normal() * per_sub_block(-44, 1)
    yield normal() * np.repeat(random.integers(0, 2, 16), 16)
    yield normal() * (random.random(256) < 0.05)
    yield np.abs(normal()) * (random.random(256) < 0.7) * random.choice([-1, 1])
    yield np.abs(normal()) + 1
    yield -np.abs(normal()) - 1
    yield -1 + normal() * per_sub_block(-8, -3)
    yield np.repeat(normal()[:8], 32)
    yield np.zeros(256)
    yield np.copysign(0.0, normal())
    yield random.integers(-1, 2, 256) * 0.37
    yield random.integers(-16, 17, 256) / 2
    yield np.where(np.arange(256) % 32, random.integers(-254, 255, 256) / 2, 127)


def main() -> None:
    library, folder = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2])
    random = np.random.default_rng(1)
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 1
    values = np.concatenate([block for _ in range(rounds) for block in blocks(random)]).astype("<f4")
    values.tofile(folder / "values.f32")
    count = ctypes.c_int64(values.size)
    for name, number in TYPES.items():
        encoded = np.zeros(values.size // library.ggml_blck_size(number) * library.ggml_type_size(number), np.uint8)
        decoded = np.empty_like(values)
        library[f"quantize_row_{name}_ref"](values.ctypes, encoded.ctypes, count)
        library[f"dequantize_row_{name}"](encoded.ctypes, decoded.ctypes, count)
        encoded.tofile(folder / f"{name.lower()}.blocks")
        (folder / f"{name.lower()}.decoded.sha256").write_text(hashlib.sha256(decoded.tobytes()).hexdigest() + "\n")


if __name__ == "__main__":
    main()
