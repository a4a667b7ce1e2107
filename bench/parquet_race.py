"""Time embeddings with ids and text, in a Parquet file as pyarrow writes it by default, beside pyarrow, polars and DuckDB.

Each figure is the best of --rounds, on a warm page cache, with no sync. The peers' times leave out the start of Python.
Where a peer cannot do the arithmetic, NumPy does. Exits 1 if a result differs or a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from timing import PEAK_MIB, Run, floor, machine, measure

LENGTH = 768
LEAST_SPEEDUP = 4
JOBS = {
    "float16.npy": ["--cast", "float16"],
    "float16.parquet": ["--cast", "float16"],
    "int8.parquet": ["--normalize", "l2", "--quantize", "{to: int8, axis: 0}"],
}


def make_input(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    words = np.array([f"w{i:x}" for i in range(20_000)])
    text = [" ".join(row) for row in words[random.zipf(1.3, (rows, 24)) % len(words)]]
    values = pa.FixedSizeListArray.from_arrays(random.standard_normal(rows * LENGTH, np.float32), LENGTH)
    pq.write_table(pa.table({"id": np.arange(rows), "text": text, "embedding": values}), path)


def matrix(table: pa.Table) -> NDArray[np.generic]:
    values: NDArray[np.generic] = table["embedding"].combine_chunks().flatten().to_numpy()
    return values.reshape(-1, LENGTH)


def computed(table: pa.Table, job: str) -> dict[str, NDArray[np.generic]]:
    x = matrix(table).astype(np.float32, copy=False)
    if job.startswith("float16"):
        return {
            "embedding": table["embedding"]
            .cast(pa.list_(pa.float16(), LENGTH))
            .combine_chunks()
            .flatten()
            .to_numpy()
            .reshape(x.shape)
        }
    unit = x / np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    scales = np.abs(unit).max(1, keepdims=True) / np.float32(127)
    unit /= scales
    return {"embedding": np.rint(unit, out=unit).astype(np.int8), "embedding_scale": scales}


def save(table: pa.Table, output: Path) -> None:
    results = computed(table, output.name)
    if output.suffix == ".npy":
        np.save(output, results["embedding"])
        return
    table = table.drop_columns("embedding")
    for name, x in results.items():
        table = table.append_column(name, pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]))
    pq.write_table(table, output, use_dictionary=output.name.startswith("int8"), write_statistics=False)  # the fastest settings


def wanted(output: Path) -> list[str]:
    return ["embedding"] if output.suffix == ".npy" else ["id", "text", "embedding"]


def with_pyarrow(source: Path, output: Path) -> None:
    save(pq.read_table(source, columns=wanted(output)), output)


def with_polars(source: Path, output: Path) -> None:
    frame = pl.scan_parquet(source).select(wanted(output))
    halves = frame.with_columns(pl.col("embedding").cast(pl.Array(pl.Float16, LENGTH)))
    if output.suffix == ".npy":
        np.save(output, halves.collect()["embedding"].to_numpy())
    elif output.name.startswith("float16"):
        halves.sink_parquet(output, compression="snappy", statistics=False)
    else:
        table = frame.collect().to_arrow()
        results = [pl.Series(name, x) for name, x in computed(table, output.name).items()]
        pl.DataFrame(table).with_columns(results).write_parquet(output, compression="snappy", statistics=False)


def with_duckdb(source: Path, output: Path) -> None:
    save(duckdb.read_parquet(str(source)).select(*wanted(output)).to_arrow_table(), output)


PEERS: dict[str, Callable[[Path, Path], None]] = {"pyarrow": with_pyarrow, "polars": with_polars, "DuckDB": with_duckdb}


def agrees(source: Path, output: Path) -> bool:
    """Compare the first rows with NumPy. The order of its sum of squares may move a code by 1."""
    first = pa.Table.from_batches([next(pq.ParquetFile(source).iter_batches(1000))])
    want = computed(first, output.name)["embedding"].astype(np.float32)
    if output.suffix == ".npy":
        return np.array_equal(np.load(output, mmap_mode="r")[: len(want)], want)
    got = pa.Table.from_batches([next(pq.ParquetFile(output).iter_batches(1000))])
    allowed = 1 if output.name.startswith("int8") else 0
    return bool(got["text"].equals(first["text"]) and np.abs(matrix(got).astype(np.float32) - want).max() <= allowed)


def race(tproc: str, source: Path, job: str, rounds: int, peers: list[str]) -> bool:
    folder = source.parent
    output = folder / job
    runs: dict[str, list[Run]] = {name: [] for name in ["tproc", "floor", *peers]}
    for _ in range(rounds):
        runs["tproc"].append(measure([tproc, "convert", str(source), "-o", job, "--no-sync", *JOBS[job]], folder)[0])
        is_right, size = agrees(source, output), output.stat().st_size
        output.unlink()
        with tempfile.TemporaryDirectory(dir=folder) as copies:
            runs["floor"].append(Run(floor({source: size}, Path(copies), sync=False)))
        for name in peers:
            run, seconds = measure([sys.executable, str(Path(__file__).resolve()), "--peer", name, str(source), job], folder)
            runs[name].append(run._replace(seconds=float(seconds.split()[-1])))
            output.unlink()
    best = {name: min(times) for name, times in runs.items()}
    ours = best["tproc"]
    print(
        f"{job:16}{ours.seconds:5.2f} s {ours.peak_mib:4.0f} MiB, {ours.seconds / best['floor'].seconds:.1f}x the floor", end=""
    )
    for name in peers:
        print(f"  {name} {best[name].seconds / ours.seconds:.1f}x, {best[name].peak_mib:.0f} MiB", end="")
    print("" if is_right else "  the values differ", flush=True)
    return is_right and ours.peak_mib <= PEAK_MIB and all(best[name].seconds >= LEAST_SPEEDUP * ours.seconds for name in peers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", help="the binary to time")
    parser.add_argument("--mib", type=int, default=1024, help="the size of the embeddings")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--dir", type=Path, help="where the files go")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        start = time.perf_counter()
        PEERS[options.peer[0]](*map(Path, options.peer[1:]))
        print(time.perf_counter() - start)
        return 0
    print(machine())
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        source = Path(name) / "x.parquet"
        make_input(source, (options.mib << 20) // (4 * LENGTH))
        passed = [race(options.tproc, source, job, options.rounds, options.peers) for job in JOBS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
