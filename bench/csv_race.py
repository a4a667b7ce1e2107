"""Time .npy to CSV beside polars, pyarrow and np.savetxt.

Each figure is the best of --rounds, on a warm page cache, with no sync. The peers' times leave out the start of Python.
np.savetxt writes a sixteenth of the rows, and its time is scaled up. Exits 1 if a result differs or a target is missed.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from analysis_race import best, run

COLUMNS = 256
LEAST_SPEEDUP = 2
SAVETXT_SHARE = 16
# The digits that np.savetxt needs to give the same bits back.
SAVETXT_FORMATS = {"float16": "%.5g", "float32": "%.9g", "float64": "%.17g", "int32": "%d", "uint8": "%d"}


def with_polars(source: Path, output: Path) -> None:
    pl.from_numpy(np.load(source, mmap_mode="r")).write_csv(output, include_header=False)


def with_pyarrow(source: Path, output: Path) -> None:
    columns = list(np.load(source, mmap_mode="r").T)
    table = pa.table(columns, names=[str(i) for i in range(len(columns))])
    pyarrow.csv.write_csv(table, output, pyarrow.csv.WriteOptions(include_header=False))


def with_savetxt(source: Path, output: Path) -> None:
    x = np.load(source, mmap_mode="r")
    np.savetxt(output, x[: len(x) // SAVETXT_SHARE], fmt=SAVETXT_FORMATS[x.dtype.name], delimiter=",")


def race(tproc: str, kind: str, folder: Path, rows: int, rounds: int) -> bool:
    random, shape = np.random.default_rng(0), (rows, COLUMNS)
    values = random.standard_normal(shape) if kind.startswith("float") else random.integers(0, 50_000, shape)
    x = values.astype(kind)
    source, output = folder / "x.npy", folder / "x.csv"
    np.save(source, x)

    def seconds(work: Callable[[], object]) -> float:
        times = []
        for _ in range(rounds):
            output.unlink(missing_ok=True)
            times.append(best(1, work))
        return min(times)

    ours = seconds(partial(run, [tproc, "convert", source, "-o", output, "--no-sync"]))
    agrees = np.array_equal(np.loadtxt(output, kind, delimiter=",", max_rows=1000), x[:1000])
    peers = {
        "polars": seconds(partial(with_polars, source, output)),
        "pyarrow": seconds(partial(with_pyarrow, source, output)),
        "np.savetxt": SAVETXT_SHARE * seconds(partial(with_savetxt, source, output)),
    }
    figures = "  ".join(f"{name} {theirs:.2f} s ({theirs / ours:.1f}x)" for name, theirs in peers.items())
    print(f"{kind:8}{ours:7.3f} s  {figures}{'' if agrees else '  the values differ'}", flush=True)
    return agrees and min(peers.values()) >= LEAST_SPEEDUP * ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, help="the binary to time")
    parser.add_argument("--rows", type=int, default=100_000, help=f"of {COLUMNS} values each")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", type=Path, help="where the files go")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        passed = [race(options.tproc, kind, Path(name), options.rows, options.rounds) for kind in SAVETXT_FORMATS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
