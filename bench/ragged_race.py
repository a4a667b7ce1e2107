"""Time jobs on ragged token ids and on embeddings with null rows, beside a script of pyarrow and NumPy.

The inputs are in the page cache, and nobody waits for the disk. The script's time leaves out starting Python.
Exits 1 if a result is wrong, or if tproc is not twice as fast.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

import timing
from shuffle_race import GIB, PEER_RATIO, load_table, save_table, time_peer

LONGEST = 512
WIDTH = 768


def make_tokens(path: Path, size: int) -> None:
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *random.integers(1, LONGEST, size // (2 * LONGEST))])
    ids = pa.LargeListArray.from_arrays(offsets, random.integers(0, 50_000, offsets[-1], "int32"))
    save_table(path, pa.table({"input_ids": ids}))


def make_embeddings(path: Path, size: int) -> None:
    random, rows = np.random.default_rng(0), size // (4 * WIDTH)
    null = pa.array(random.random(rows) < 0.02)
    save_table(path, pa.table({"x": pa.FixedSizeListArray.from_arrays(random.random(rows * WIDTH, "float32"), WIDTH, mask=null)}))


def pad(source: Path, target: Path) -> None:
    ids = load_table(source)["input_ids"]
    result, first = np.zeros((len(ids), LONGEST), "uint16"), 0
    for chunk in ids.chunks:
        filled = np.arange(LONGEST) < chunk.value_lengths().to_numpy()[:, None]
        result[first : first + len(chunk)][filled] = chunk.flatten().to_numpy()
        first += len(chunk)
    np.save(target, result)


def pack(source: Path, target: Path) -> None:
    ids = load_table(source)["input_ids"].combine_chunks()
    np.save(target, ids.take(np.random.default_rng(0).permutation(len(ids))).values.to_numpy().astype("uint16"))


def drop_nulls(source: Path, target: Path) -> None:
    np.save(target, load_table(source).drop_null()["x"].combine_chunks().values.to_numpy().reshape(-1, WIDTH))


def same_tokens(a: np.ndarray, b: np.ndarray) -> bool:
    """Compare the results of two different shuffles."""
    return np.array_equal(np.bincount(a), np.bincount(b))


type Job = tuple[Callable[[Path, int], None], list[str], Callable[[Path, Path], None], Callable[[np.ndarray, np.ndarray], bool]]

JOBS: dict[str, Job] = {
    "pad": (make_tokens, ["--cast=uint16", f"--pad=-1,{LONGEST}"], pad, np.array_equal),
    "pack": (make_tokens, ["--cast=uint16", "--shuffle", "--reshape=-1"], pack, same_tokens),
    "drop_nulls": (make_embeddings, ["--drop_nulls"], drop_nulls, np.array_equal),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=os.path.abspath, default=os.environ.get("TPROC", "bin/tproc"), help="the binary")
    parser.add_argument("--gib", type=float, default=1, help="the size of each input")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        source, theirs, ours = (Path(folder, name) for name in ("x.arrow", "theirs.npy", "ours.npy"))
        for name, (make, flags, peer, same) in JOBS.items():
            make(source, int(args.gib * GIB))
            peer_seconds, runs = [], []
            for _ in range(args.rounds):
                theirs.unlink(missing_ok=True)
                os.sync()
                peer_seconds.append(time_peer(peer, source, theirs))
                ours.unlink(missing_ok=True)
                os.sync()
                runs.append(
                    timing.measure([args.tproc, "convert", str(source), "-o", str(ours), "--no-sync", *flags], Path(folder))[0]
                )
            run, exact = min(runs), same(np.load(theirs, mmap_mode="r"), np.load(ours, mmap_mode="r"))
            lead = min(peer_seconds) / run.seconds
            line = f"{name:<11} tproc {run.seconds:.2f}s, {run.peak_mib:.0f} MiB; peer {min(peer_seconds):.2f}s ({lead:.1f}x)"
            print(line if exact else f"{line}; WRONG", flush=True)
            passed = passed and exact and lead >= PEER_RATIO and run.peak_mib < timing.PEAK_MIB
    sys.exit(not passed)


if __name__ == "__main__":
    main()
