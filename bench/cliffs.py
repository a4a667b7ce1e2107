"""Time jobs whose inputs are awkward for tproc, each beside a similar job with an easy input.

Each figure is the least CPU time (user and system) of --rounds, on a warm page cache. Needs GNU time.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import timing

RANDOM = np.random.default_rng(0)


class Pair(NamedTuple):
    title: str
    write_inputs: Callable[[Path], None]
    awkward: str
    easy: str


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    written_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:6.2f} s {self.peak_mib:4.0f} MiB {self.written_mb:6.0f} MB"


def words(count: int) -> pa.Array:
    return pa.array([f"w{i}" for i in range(count)])


def encoded(indices: np.ndarray, values: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(indices.astype(np.int32), values)


def save(path: Path, columns: list[pa.Array], compression: str | None = None, batch_rows: int | None = None) -> None:
    """Write the columns beside one of vectors."""
    vectors = pa.FixedSizeListArray.from_arrays(RANDOM.random(4 * len(columns[0]), np.float32), 4)
    table = pa.table({"x": vectors} | {f"other{i}": column for i, column in enumerate(columns)})
    with pa.ipc.new_file(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=batch_rows)


def write_large_dictionary(folder: Path) -> None:
    rows = 1_000_000
    values = words(rows)
    save(folder / "in.arrow", [encoded(np.arange(rows), values)])
    save(folder / "shuffled.arrow", [encoded(RANDOM.permutation(rows), values)])


def write_parts(folder: Path) -> None:
    values = words(20_000)
    for i in range(100):
        column = encoded(RANDOM.integers(0, len(values), 10_000), values)
        save(folder / f"encoded{i}.arrow", [column])
        save(folder / f"plain{i}.arrow", [column.dictionary_decode()])


def write_small_batches(folder: Path) -> None:
    save(folder / "zstd.arrow", [words(20_000)], "zstd", batch_rows=1)
    save(folder / "plain.arrow", [words(20_000)], batch_rows=1)


def write_both_orders(folder: Path) -> None:
    x = RANDOM.random((50_000_000, 2), np.float32)
    np.save(folder / "c.npy", x)
    np.save(folder / "fortran.npy", np.asfortranarray(x))


def write_mixed_columns(folder: Path) -> None:
    rows = 2_000_000
    offsets = np.concatenate([[0], np.cumsum(RANDOM.integers(0, 6, rows))]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1], dtype=np.int32))
    save(folder / "in.arrow", [words(rows), lists, encoded(RANDOM.integers(0, 100, rows), words(100))], batch_rows=65_536)


def convert(arguments: str, output: str = "all.arrow") -> str:
    return f"convert {arguments} -o out/{output} --no-sync"


PAIRS = [
    Pair(
        "split, large dictionary",
        write_large_dictionary,
        convert("in.arrow --split 10000", "{index}.arrow"),
        convert("in.arrow --cast f16"),
    ),
    Pair(
        "split, shuffled dictionary",
        write_large_dictionary,
        convert("shuffled.arrow --split 10000", "{index}.arrow"),
        convert("shuffled.arrow --cast f16"),
    ),
    Pair("join, one dictionary", write_parts, convert("encoded*.arrow --join concat"), convert("plain*.arrow --join concat")),
    Pair("compressed one-row batches", write_small_batches, convert("zstd.arrow --cast f16"), convert("plain.arrow --cast f16")),
    Pair("stats, Fortran order", write_both_orders, "stats fortran.npy", "stats c.npy"),
    Pair("reverse, mixed columns", write_mixed_columns, convert("in.arrow --reverse 0"), convert("in.arrow --cast f16")),
]


def cost(tproc: Path, arguments: str, folder: Path) -> Cost:
    shutil.rmtree(folder / "out", ignore_errors=True)
    run, _ = timing.measure([str(tproc), *arguments.split()], folder)
    return Cost(run.cpu_seconds, run.peak_mib, sum(path.stat().st_size for path in folder.glob("out/*")) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=Path, required=True, help="the binary to time")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", type=Path, help="where the inputs go")
    options = parser.parse_args()
    print(f"{timing.machine()}; CPU time, peak memory and output size")
    print(f"{'':28}{'awkward':30}easy")
    for pair in PAIRS:
        with tempfile.TemporaryDirectory(dir=options.dir) as name:
            folder = Path(name)
            pair.write_inputs(folder)
            awkward, easy = (
                min(cost(options.tproc.resolve(), arguments, folder) for _ in range(options.rounds))
                for arguments in (pair.awkward, pair.easy)
            )
        print(f"{pair.title:28}{awkward}   {easy}", flush=True)


if __name__ == "__main__":
    main()
