"""Writes int128.arrow with polars 1.44."""

from pathlib import Path

import polars as pl

pl.DataFrame(
    {
        "id": pl.Series([1, -2, 2**100], dtype=pl.Int128),
        "u": pl.Series([1, None, 2**127 + 5], dtype=pl.UInt128),
        "l": pl.Series([[1], [], [2**90, 3]], dtype=pl.List(pl.Int128)),
        "emb": pl.Series([[3.0, 4.0], [1.0, 0.0], [0.0, 2.0]], dtype=pl.Array(pl.Float32, 2)),
    }
).write_ipc(Path(__file__).parent / "int128.arrow")
