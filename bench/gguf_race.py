"""Time tproc beside llama-quantize and the I/O floor on a generated F16 model.

Each figure is the best of --rounds, on a warm page cache and without waiting for the disk.
Needs llama.cpp, Python's gguf and GNU time. Exits 1 if a file differs or a target is missed.
"""

import argparse
import filecmp
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "interop" / "models"))

from gguf_models import Model

LEAST_SPEEDUP = {"q8_0": 2, "q4_0": 2, "q4_k_m": 4, "q5_k_m": 4, "q6_k": 4}
FLOOR_RATIO = 1.15  # this near the floor is fast enough, whatever the speedup
PEAK_MIB = 256
CHUNK = 512 << 10


class Run(NamedTuple):
    seconds: float
    peak_mib: float


def model_of(gigabytes: float) -> Model:
    """Give the shallowest model of at least that size, with TinyLlama's widths unless it is small."""
    width = 2048 if gigabytes >= 1 else 1024
    model = Model(layers=1, width=width, hidden=width * 11 // 4, heads=32, key_heads=4, vocabulary=width * 125 // 8)
    while sum(2 * math.prod(shape) for _, shape in model.tensors()) < gigabytes * 1e9:
        model = replace(model, layers=model.layers + 1)
    return model


def measure(command: list[str | Path], output: Path) -> Run:
    output.unlink(missing_ok=True)
    os.sync()
    report = output.with_suffix(".peak")
    start = time.perf_counter()
    done = subprocess.run(["time", "-f%M", "-o", report, *command], capture_output=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr.decode(errors='replace')[-500:]}")
    return Run(seconds, int(report.read_text()) / 1024)


def floor(source: Path, output: Path, size: int, threads: int) -> float:
    """Time reading the source once while writing size bytes."""
    chunks = math.ceil(source.stat().st_size / CHUNK)
    share = math.ceil(size / chunks / 4096) * 4096

    def work(first: int) -> None:
        buffer = memoryview(bytearray(CHUNK))
        for i in range(first, chunks, threads):
            os.preadv(reader.fileno(), [buffer], i * CHUNK)
            os.pwrite(writer.fileno(), buffer[: max(0, min(share, size - i * share))], i * share)

    os.sync()
    start = time.perf_counter()
    with source.open("rb", 0) as reader, output.open("wb", 0) as writer, ThreadPoolExecutor(threads) as pool:
        os.posix_fallocate(writer.fileno(), 0, size)
        list(pool.map(work, range(threads)))
    seconds = time.perf_counter() - start
    output.unlink()
    return seconds


def race(source: Path, scheme: str, args: argparse.Namespace) -> bool:
    theirs, ours, threads = source.with_name("theirs.gguf"), source.with_name("ours.gguf"), str(args.threads)
    stage = ["--quantize", f"{{scheme: {scheme}}}"]
    peer_runs, floors, runs = [], [], []
    for _ in range(args.rounds):
        peer_runs.append(measure([args.llama_quantize, source, theirs, scheme, threads], theirs))
        floors.append(floor(source, source.with_name("floor"), theirs.stat().st_size, args.threads))
        runs.append(measure([args.tproc, "convert", source, "-o", ours, *stage, "--threads", threads, "--no-sync"], ours))
    peer, least, seconds, peak = min(peer_runs), min(floors), min(runs).seconds, max(run.peak_mib for run in runs)
    speedup, over_floor = peer.seconds / seconds, seconds / least
    faults = {
        "WRONG": not filecmp.cmp(ours, theirs, shallow=False),
        "SLOW": speedup < LEAST_SPEEDUP[scheme] and over_floor > FLOOR_RATIO,
        "FAT": peak > PEAK_MIB,
    }
    verdict = " ".join(name for name, found in faults.items() if found) or "ok"
    print(
        f"{scheme:7} floor {least:.2f}s | llama-quantize {peer.seconds:.2f}s {peer.peak_mib:.0f}MiB"
        f" | tproc {seconds:.2f}s {peak:.0f}MiB | {speedup:.1f}x llama-quantize, {over_floor:.2f}x floor: {verdict}",
        flush=True,
    )
    return verdict == "ok"


def main() -> None:
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, help="the binary")
    parser.add_argument("--llama-quantize", default=shutil.which("llama-quantize", path=search) or "llama-quantize")
    parser.add_argument("--schemes", nargs="+", choices=LEAST_SPEEDUP, default=list(LEAST_SPEEDUP))
    parser.add_argument("--gigabytes", type=float, default=2, help="the least size of the model")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = model_of(args.gigabytes).write(Path(folder, "model.gguf"))
        print(f"{source.stat().st_size / 1e9:.2f} GB of F16, {args.threads} threads", flush=True)
        held = [race(source, scheme, args) for scheme in args.schemes]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
