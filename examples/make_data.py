"""Write the examples' inputs, and the results that their test expects. Needs numpy and pyarrow."""

from pathlib import Path

import numpy as np
import pyarrow as pa

DATA = Path(__file__).parent / "data"
EXPECTED = Path(__file__).parent.parent / "cmd/tproc/testdata/examples"


def first() -> None:
    x = np.arange(24, dtype=np.float32).reshape(4, 6) / 10
    np.save(DATA / "x.npy", x)
    x.tofile(DATA / "x.bin")
    np.save(EXPECTED / "x.npy", np.flip(x, -1).T.astype(np.float16, order="C"))


def images() -> None:
    """A red, a green, a blue and a white disc on gradients, so that a wrong channel order shows."""
    row, column = np.mgrid[:12, :16]
    x = np.tile(np.stack([column * 8, row * 10, row + column], -1), (4, 1, 1, 1)).astype(np.uint8)
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)]
    for i, colour in enumerate(colours):
        x[i, (row - 4) ** 2 + (column - 4 - 2 * i) ** 2 < 10] = colour
    np.save(DATA / "images.npy", x)
    np.savez(DATA / "labelled.npz", x_train=x, y_train=np.arange(4))
    mean = np.array([123.675, 116.28, 103.53], np.float32)
    std = np.array([58.395, 57.12, 57.375], np.float32)
    np.save(EXPECTED / "images.npy", ((x - mean) / std).transpose(0, 3, 1, 2).astype(np.float16, order="C"))


def embeddings(random: np.random.Generator) -> None:
    x = random.standard_normal((8, 32), np.float32)
    table = pa.table({"id": [f"doc-{i}" for i in range(8)], "embedding": pa.FixedSizeListArray.from_arrays(x.ravel(), 32)})
    with pa.ipc.new_file(str(DATA / "embeddings.arrow"), table.schema) as writer:
        writer.write_table(table)
    unit = x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True).astype(np.float32)
    scale = np.abs(unit).max(axis=1, keepdims=True) / np.float32(127)
    np.save(EXPECTED / "embeddings.npy", np.rint(unit / scale).astype(np.int8))


def gaps() -> None:
    """Lists of different lengths, and embeddings with a null row and a NaN."""
    ids = [[101, 7592, 102], [101, 2023, 2003, 2146, 102], [101, 102], [101, 2748, 2157, 102]]
    tokens = pa.table(
        {
            "input_ids": pa.array(ids, pa.list_(pa.int32())),
            "attention_mask": pa.array([[1] * len(row) for row in ids], pa.list_(pa.int8())),
        }
    )
    vectors = pa.array([[0.5, 1, 2], None, [np.nan, 3, 4], [5, 6, 7]], pa.list_(pa.float32(), 3))
    missing = pa.table({"title": ["a", "b", "c", None], "embedding": vectors})
    for name, table in [("tokens", tokens), ("missing", missing)]:
        with pa.ipc.new_file(str(DATA / f"{name}.arrow"), table.schema) as writer:
            writer.write_table(table)


def join(random: np.random.Generator) -> None:
    parts = {name: random.standard_normal((rows, 4), np.float32) for name, rows in [(1, 3), (2, 5), (10, 2)]}
    for name, part in parts.items():
        np.save(DATA / f"parts/{name}.npy", part)
    np.save(EXPECTED / "all.npy", np.concatenate(list(parts.values())))


def weights(random: np.random.Generator) -> None:
    arrays = {}
    for layer in range(3):
        arrays[f"module.layers.{layer}.weight"] = random.standard_normal((8, 32), np.float32)
        arrays[f"module.layers.{layer}.bias"] = random.standard_normal(8, np.float32)
    np.savez(DATA / "weights.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    first()
    images()
    embeddings(generator)
    gaps()
    join(generator)
    weights(generator)
