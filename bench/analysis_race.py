"""Time stats and diff beside NumPy, a 1 KB convert beside Python, and inspect on 100 GB beside 1 MB.

Each figure is the best of --rounds, on a warm page cache. NumPy's times for stats and diff leave out
the start of Python and any histogram, and are those of the faster of np.load and a memory map.
Needs GNU time, and a file system with sparse files. Exits 1 if a result differs or a target is missed.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

COLUMNS = 4096
PEAK_MIB = 64
LEAST_SPEEDUP = 3
LEAST_CHANNEL_SPEEDUP = 2
LEAST_START_SPEEDUP = 10
MOST_START_SECONDS = 0.010
MOST_INSPECT_RATIO = 1.5
QUICK_ROUNDS = 30
ONE_LINER = "import sys, numpy as np; np.save(sys.argv[2], np.load(sys.argv[1]).astype(np.float16))"

Mapping = Literal["r"] | None
Figures = dict[str, float]


def best(rounds: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(command: Sequence[str | Path], status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != status:
        sys.exit(f"{command} ended with status {done.returncode}: {done.stderr[-500:]}")
    return done


def numpy_stats(paths: Sequence[Path], mapping: Mapping) -> Figures:
    x = np.load(paths[0], mmap_mode=mapping)
    odd = x.size - np.count_nonzero(np.isfinite(x))
    figures = {"min": x.min(), "max": x.max(), "mean": x.mean(), "std": x.std()}
    return {**figures, "zeros": float(np.count_nonzero(x == 0)), "nan": float(odd)}


def numpy_diff(paths: Sequence[Path], mapping: Mapping) -> Figures:
    a, b = (np.load(path, mmap_mode=mapping).ravel() for path in paths)
    error = np.abs(a - b)
    noise = float(np.square(error).sum())
    return {
        "outside": float(a.size - np.count_nonzero(np.isclose(a, b, rtol=0, atol=0, equal_nan=True))),
        "max_error": error[error.argmax()],
        "rmse": math.sqrt(noise / error.size),
        "snr_db": 10 * math.log10(float(np.square(b).sum()) / noise),
    }


def lean_numpy_diff(paths: Sequence[Path], mapping: Mapping) -> Figures:
    """Do less than tproc, as fast as NumPy can: no tolerance, no care for NaN, and sums through BLAS."""
    a, b = (np.load(path, mmap_mode=mapping).ravel() for path in paths)
    error = a - b
    np.abs(error, out=error)
    noise = float(error @ error)
    return {
        "outside": float(np.count_nonzero(error > 0)),
        "max_error": error[error.argmax()],
        "rmse": math.sqrt(noise / error.size),
        "snr_db": 10 * math.log10(float(b @ b) / noise),
    }


def write_inputs(folder: Path, mebibytes: int) -> None:
    rows = mebibytes * 2**20 // (4 * COLUMNS)
    x = np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32)
    x += 1
    np.save(folder / "full.npy", x)
    half = x.astype(np.float16)
    np.save(folder / "half.npy", half)
    np.save(folder / "rounded.npy", half.astype(np.float32))


def race_scans(tproc: str, folder: Path, rounds: int) -> bool:
    races = [
        ("stats float32", "stats", ["full.npy"], numpy_stats),
        ("diff float32, float32", "diff", ["rounded.npy", "full.npy"], numpy_diff),
        ("diff float16, float32", "diff", ["half.npy", "full.npy"], numpy_diff),
    ]
    passed = True
    for title, verb, names, peer in races:
        paths, status = [folder / name for name in names], int(verb == "diff")
        command: list[str | Path] = [tproc, verb, *paths, "--json", "--memory", f"{PEAK_MIB}MiB"]
        done = run(["time", "-f%M", *command], status)
        peak, (got,) = int(done.stderr.split()[-1]) / 1024, json.loads(done.stdout)["tensors"]
        # NumPy sums in float32 here, which is its fastest and loses digits.
        agrees = all(math.isclose(got[key], want, rel_tol=0.05) for key, want in peer(paths, "r").items())
        ours = best(rounds, partial(run, command, status))
        theirs = min(best(rounds, partial(peer, paths, None)), best(rounds, partial(peer, paths, "r")))
        print(f"{title:24}{ours:8.3f} s  NumPy {theirs:.3f} s  {theirs / ours:.1f}x  peak {peak:.0f} MiB", flush=True)
        if verb == "diff":
            lean = best(rounds, partial(lean_numpy_diff, paths, "r"))
            print(f"{'':31}lean NumPy {lean:.3f} s  {lean / ours:.1f}x (no tolerance or NaN; not a target)")
        if not agrees:
            print("  the results differ")
        passed &= agrees and theirs >= LEAST_SPEEDUP * ours and peak <= PEAK_MIB
    return passed


def numpy_channels(path: Path) -> dict[str, np.ndarray]:
    x = np.load(path, mmap_mode="r")
    others = tuple(range(x.ndim - 1))
    return {"mean": x.mean(others), "std": x.std(others), "min": x.min(others), "max": x.max(others)}


def race_channels(tproc: str, folder: Path, rounds: int) -> bool:
    values, path, output = np.load(folder / "full.npy", mmap_mode="r").ravel(), folder / "channels.npy", folder / "stats.npz"
    passed = True
    for row in [(32, 32, 3), (768,)]:
        np.save(path, values[: values.size - values.size % math.prod(row)].reshape(-1, *row))
        ours = best(rounds, partial(run, [tproc, "stats", str(path), "--axis", "-1", "-o", str(output)]))
        theirs = best(rounds, partial(numpy_channels, path))
        print(f"{f'stats, {row[-1]} channels':24}{ours:8.3f} s  NumPy {theirs:.3f} s  {theirs / ours:.1f}x", flush=True)
        # The timed sums are in float32, which loses all its digits on a long channel.
        x = np.load(path, mmap_mode="r").reshape(-1, row[-1])
        agrees = np.allclose(np.load(output)["mean"], x.mean(0, dtype=np.float64), rtol=1e-9)
        if not agrees:
            print("  the results differ")
        passed &= agrees and theirs >= LEAST_CHANNEL_SPEEDUP * ours
    return passed


def race_start(tproc: str, folder: Path, rounds: int) -> bool:
    small, output = folder / "small.npy", folder / "out.npy"
    np.save(small, np.arange(224, dtype=np.float32))
    ours = best(QUICK_ROUNDS, lambda: run([tproc, "convert", small, "-o", output, "--cast", "f16", "--no-sync"]))
    theirs = best(rounds, lambda: run([sys.executable, "-c", ONE_LINER, small, output]))
    print(f"{'convert 1 KB':24}{ours * 1e3:8.1f} ms Python {theirs * 1e3:.1f} ms  {theirs / ours:.1f}x")
    return ours < MOST_START_SECONDS and theirs >= LEAST_START_SPEEDUP * ours


def race_inspect(tproc: str, folder: Path) -> bool:
    times = []
    for size in (10**11, 10**6):
        path, shape = folder / f"{size}.npy", (size // 4000, 1000)
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            file.truncate(file.tell() + size)
        times.append(best(QUICK_ROUNDS, partial(run, [tproc, "inspect", str(path)])))
    large, small = times
    print(f"{'inspect 100 GB':24}{large * 1e3:8.1f} ms 1 MB {small * 1e3:.1f} ms")
    return large <= MOST_INSPECT_RATIO * small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, help="the binary to time")
    parser.add_argument("--mebibytes", type=int, default=1024, help="the size of the float32 inputs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", type=Path, help="where the inputs go")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        folder = Path(name)
        passed = race_start(options.tproc, folder, options.rounds) & race_inspect(options.tproc, folder)
        write_inputs(folder, options.mebibytes)
        passed &= race_scans(options.tproc, folder, options.rounds)
        passed &= race_channels(options.tproc, folder, options.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
