"""Time the transpose of a file larger than the page cache, beside a copy and np.memmap. All start cold and wait for the disk.

The copy is the faster of cp and the I/O floor.
The script caps the cache by holding the rest of the machine's memory, so run it alone and without swap.
It needs free disk for three times the file. Exits 1 if the result is wrong or takes over three times the copy.
"""

import argparse
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import timing

GIB = 1 << 30
COPY_RATIO = 3
BAND = 256  # rows


def band(first: int, rows: int, steps: tuple[int, int], columns: int) -> np.ndarray:
    """Return rows of the matrix whose elements are row * steps[0] + column * steps[1], modulo 2^32."""
    return np.add.outer(np.arange(first, first + rows, dtype="u4") * steps[0], np.arange(columns, dtype="u4") * steps[1])


def make_input(path: Path, rows: int, columns: int) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u4", "fortran_order": False, "shape": (rows, columns)})
        for first in range(0, rows, BAND):
            band(first, min(BAND, rows - first), (columns, 1), columns).tofile(file)


def is_transposed(path: Path, rows: int, columns: int) -> bool:
    y = np.load(path, mmap_mode="r")
    bands = ((y[first : first + BAND], first) for first in range(0, columns, BAND))
    return y.shape == (columns, rows) and all((got == band(first, len(got), (1, columns), rows)).all() for got, first in bands)


def memmap_transpose(source: Path, target: Path) -> None:
    x = np.load(source, mmap_mode="r")
    y = np.lib.format.open_memmap(target, "w+", x.dtype, x.shape[::-1])
    y[:] = x.T
    y.flush()


def time_memmap(source: Path, target: Path, limit: float) -> float | None:
    """Return the seconds, or None if it is not done within the limit."""
    process = multiprocessing.get_context("fork").Process(target=memmap_transpose, args=(source, target))
    start = time.perf_counter()
    process.start()
    process.join(limit)
    seconds, status = time.perf_counter() - start, process.exitcode
    process.kill()
    process.join()
    if status:
        sys.exit(f"np.memmap failed with status {status}")
    return seconds if status == 0 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=os.path.abspath, default=os.environ.get("TPROC", "bin/tproc"), help="the binary")
    parser.add_argument("--gib", type=float, default=8, help="the size of the file")
    parser.add_argument("--cache-gib", type=float, default=2, help="the memory to leave free; inf leaves it all")
    parser.add_argument("--patience", type=float, default=10, help="stop np.memmap at this multiple of the copy's time")
    parser.add_argument("--json", type=Path, help="write the results to this file")
    args = parser.parse_args()
    rows = math.isqrt(int(args.gib * GIB) // 8) | 1
    columns = 2 * rows + 1

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, target = folder / "x.npy", folder / "out" / "x.npy"
        target.parent.mkdir()
        make_input(source, rows, columns)
        timing.evict([source])
        with timing.cache_of(args.cache_gib):
            cache = timing.proc_bytes("/proc/meminfo", "MemAvailable") / GIB
            print(f"uint32 [{rows}, {columns}], {args.gib:g} GiB, with {cache:.1f} GiB for the page cache", flush=True)

            def reset() -> None:
                target.unlink(missing_ok=True)
                os.sync()
                timing.evict([source])

            copy = timing.floor({source: source.stat().st_size}, target.parent, sync=True)
            reset()
            copy = min(copy, timing.measure(["sh", "-c", "cp --reflink=never x.npy out/ && sync out/x.npy"], folder)[0].seconds)
            reset()
            copy = min(copy, timing.direct_floor(source, source.stat().st_size, target.parent, cold=True))
            print(f"copy      {copy:.1f}s", flush=True)
            reset()
            run, _ = timing.measure([args.tproc, "convert", str(source), "-o", str(target), "--transpose=1,0"], folder)
            exact = is_transposed(target, rows, columns)
            print(
                f"tproc     {run.seconds:.1f}s, {run.seconds / copy:.2f}x, {run.peak_mib:.0f} MiB",
                "exact" if exact else "WRONG",
                flush=True,
            )
            reset()
            memmap = time_memmap(source, target, args.patience * copy)
            print("np.memmap", f"{memmap:.1f}s, {memmap / copy:.2f}x" if memmap else f"not done at {args.patience:g}x")
    if args.json:
        report = {"machine": timing.machine(), "shape": [rows, columns], "cache_gib": cache, "exact": exact}
        args.json.write_text(json.dumps(report | {"copy": copy, "tproc": run._asdict(), "memmap": memmap}, indent=1) + "\n")
    sys.exit(not exact or run.seconds > COPY_RATIO * copy)


if __name__ == "__main__":
    main()
