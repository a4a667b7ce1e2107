"""Time shuffles of short and of long rows, beside NumPy and the I/O floor.

By default the input is in the page cache, and nobody waits for the disk. A table of ids, text and embeddings then races
pyarrow too. Exits 1 if a result is wrong, or if tproc is not twice as fast as NumPy.

With --cold the input is larger than the page cache, and everyone starts cold and waits for the disk. The script caps the
cache by holding the rest of the machine's memory, so run it alone and without swap. It needs free disk for four times
the file. Exits 1 if a result is wrong, or takes over three times as long as a copy.
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import timing

GIB = 1 << 30
PEER_RATIO = 2
COPY_RATIO = 3
BAND = 1 << 22  # elements

type Figures = dict[str, float]


def make_input(path: Path, rows: int, columns: int) -> None:
    """Write a matrix in which each element is the number of its row plus that of its column."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (rows, columns)})
        for first in range(0, rows, BAND // columns):
            np.add.outer(np.arange(first, min(first + BAND // columns, rows)), np.arange(columns)).tofile(file)


def is_shuffled(path: Path, rows: int, columns: int) -> bool:
    """Check that every row is there and is whole, and that few are in their old place."""
    y = np.load(path, mmap_mode="r")
    seen, unmoved = np.zeros(rows, bool), 0
    for first in range(0, rows, BAND // columns):
        band = y[first : first + BAND // columns]
        if not (band - band[:, :1] == np.arange(columns)).all():
            return False
        seen[band[:, 0]] = True
        unmoved += (band[:, 0] == np.arange(first, first + len(band))).sum()
    return bool(y.shape == (rows, columns) and seen.all() and unmoved < 20)


def make_table(path: Path, rows: int) -> None:
    ids = np.arange(rows)
    embeddings = pa.FixedSizeListArray.from_arrays(np.repeat(ids.astype("f4"), 768), 768)
    save_table(path, pa.table({"id": ids, "text": [f"{i} " * (i % 60 + 1) for i in ids], "embedding": embeddings}))


def save_table(path: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=10_000)


def load_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def is_table_shuffled(source: Path, target: Path) -> bool:
    before, after = load_table(source), load_table(target)
    ids = after["id"].to_numpy()
    return bool((np.sort(ids) == before["id"].to_numpy()).all() and (np.diff(ids) < 0).any() and before.take(ids).equals(after))


def numpy_shuffle(source: Path, target: Path) -> None:
    x = np.load(source)
    np.save(target, x[np.random.default_rng(0).permutation(len(x))])


def pyarrow_shuffle(source: Path, target: Path) -> None:
    table = load_table(source)
    save_table(target, table.take(np.random.default_rng(0).permutation(len(table))))


def time_peer(shuffle: Callable[[Path, Path], None], source: Path, target: Path) -> float:
    process = multiprocessing.get_context("fork").Process(target=shuffle, args=(source, target))
    start = time.perf_counter()
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"the peer failed with status {process.exitcode}")
    return time.perf_counter() - start


def race(args: argparse.Namespace, source: Path, target: Path, peer: Callable[[Path, Path], None]) -> Figures:
    """Give the best seconds of each contestant. The target is left as tproc wrote it."""
    size, best = source.stat().st_size, {"peak_mib": 0.0}

    def tproc() -> float:
        flags = [] if args.cold else ["--no-sync"]
        run, _ = timing.measure([args.tproc, "convert", str(source), "-o", str(target), "--shuffle", *flags], source.parent)
        best["peak_mib"] = max(best["peak_mib"], run.peak_mib)
        return run.seconds

    contestants: list[tuple[str, Callable[[], float]]] = [
        ("floor", partial(timing.floor, {source: size}, target.parent, args.cold))
    ]
    if args.cold:
        contestants.append(("floor", partial(timing.direct_floor, source, size, target.parent, cold=True)))
    else:
        contestants.append(("peer", partial(time_peer, peer, source, target)))
    for name, contestant in [*contestants, ("tproc", tproc)] * args.rounds:
        target.unlink(missing_ok=True)
        os.sync()
        if args.cold:
            timing.evict([source])
        best[name] = min(best.get(name, math.inf), contestant())
    return best


def report(name: str, figures: Figures, exact: bool) -> None:
    seconds, floor = figures["tproc"], figures["floor"]
    line = f"{name:<16} tproc {seconds:.2f}s, {figures['peak_mib']:.0f} MiB; floor {floor:.2f}s ({seconds / floor:.2f}x)"
    if "peer" in figures:
        line += f"; peer {figures['peer']:.2f}s (tproc is {figures['peer'] / seconds:.2f}x as fast)"
    print(line if exact else f"{line}; WRONG", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=os.path.abspath, default=os.environ.get("TPROC", "bin/tproc"), help="the binary")
    parser.add_argument("--cold", action="store_true", help="shuffle a file that is larger than the page cache")
    parser.add_argument("--gib", type=float, help="the size of the file; 1 by default, and 8 with --cold")
    parser.add_argument("--cache-gib", type=float, default=2, help="with --cold, the memory to leave free; inf leaves it all")
    parser.add_argument("--row-bytes", type=int, nargs="+", default=[8, 3072], help="multiples of 8")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="write the results to this file")
    args = parser.parse_args()
    size = int((args.gib or (8 if args.cold else 1)) * GIB)
    results, passed = {}, True

    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "x.npy"), Path(folder, "out", "x.npy")
        target.parent.mkdir()
        for row_bytes in args.row_bytes:
            rows, columns = size // row_bytes, row_bytes // 8
            make_input(source, rows, columns)
            if args.cold:
                timing.evict([source])
            with timing.cache_of(args.cache_gib if args.cold else math.inf):
                figures = results[f"{row_bytes} bytes"] = race(args, source, target, numpy_shuffle)
            exact = is_shuffled(target, rows, columns)
            report(f"{row_bytes}-byte rows", figures, exact)
            allowed = COPY_RATIO * figures["floor"] if args.cold else figures["peer"] / PEER_RATIO
            passed = passed and exact and figures["tproc"] <= allowed and figures["peak_mib"] < timing.PEAK_MIB
            source.unlink()
            target.unlink()
        if not args.cold:
            source, target = source.with_suffix(".arrow"), target.with_suffix(".arrow")
            make_table(source, size // 3300)
            results["table"] = race(args, source, target, pyarrow_shuffle)
            exact = is_table_shuffled(source, target)
            report("table", results["table"], exact)
            passed = passed and exact
    if args.json:
        args.json.write_text(
            json.dumps({"machine": timing.machine(), "bytes": size, "cold": args.cold, **results}, indent=1) + "\n"
        )
    sys.exit(not passed)


if __name__ == "__main__":
    main()
