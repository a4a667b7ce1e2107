"""Time reading, writing and rechunking Zarr arrays, beside tensorstore, zarr-python and Dask.

The array is uint16 images that compress about twofold. The inputs are in the page cache, and nobody waits for the disk
unless --sync is given. Each peer is timed from its first read to its last write, after its imports.

Exits 1 if a result is wrong, if tproc takes over 256 MiB, or if it misses a target. With blosc-lz4 and without compression it
must be twice as fast as the fastest peer. With zstd it must be ahead of them all, take at most 1.2 times as long as its codec
alone, and write at most 5% more bytes.

With --scale, tproc alone rechunks that array and one of ten times the size, and writes, copies and reads a tenth of a
million and a million small chunks. Ten times the size may then take 15 times as long. That takes about ten minutes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask.array
import numpy as np
import tensorstore
import zarr

import timing
from timing import Run

SIDE = 1024
FRAME = (1, SIDE, SIDE)
PIXELS = 64
PEER_RATIO = 2
CODEC_RATIO = 1.2
SIZE_RATIO = 1.05
SCALE_RATIO = 15
JOBS = ("read", "write", "rechunk")
BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": 2, "blocksize": 0}
CODECS: dict[str, list[dict[str, object]]] = {
    "none": [],
    "blosc-lz4": [{"name": "blosc", "configuration": BLOSC}],
    "zstd": [{"name": "zstd", "configuration": {"level": 0, "checksum": False}}],
}

type Chunks = tuple[int, ...]


def make_images(path: Path, frames: int) -> None:
    """Write a camera's view of drifting blobs: an offset, a smooth signal and Poisson noise."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[:SIDE, :SIDE]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": (frames, SIDE, SIDE)})
        some = [100 + random.poisson(5 + 400 * (np.sin(x / 70 + t / 9) * np.cos(y / 50)) ** 4) for t in range(32)]
        for t in range(frames):
            np.roll(some[t % len(some)], (t, 3 * t), (0, 1)).astype("<u2").tofile(file)


def chunks_for(job: str, shape: Chunks) -> Chunks:
    return (shape[0], PIXELS, PIXELS) if job == "rechunk" else FRAME


def with_tensorstore(job: str, codec: str, source: Path, target: Path) -> None:
    def spec(path: Path) -> dict[str, object]:
        return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, "context": {"file_io_sync": False}}

    x = np.load(source, mmap_mode="r") if job == "write" else tensorstore.open(spec(source)).result()
    if job == "read":
        np.save(target, x.read().result())
        return
    grid = {"name": "regular", "configuration": {"chunk_shape": chunks_for(job, x.shape)}}
    metadata = {"shape": x.shape, "data_type": "uint16", "chunk_grid": grid, "codecs": ["bytes", *CODECS[codec]]}
    # Copying from store to store is several times slower than going through memory.
    data = x.read().result() if job == "rechunk" else x
    out = tensorstore.open(spec(target) | {"metadata": metadata}, create=True).result()
    out.write(data, can_reference_source_data_indefinitely=True).result()


def create(job: str, codec: str, shape: Chunks, target: Path) -> zarr.Array:
    return zarr.create_array(target, shape=shape, dtype="uint16", chunks=chunks_for(job, shape), compressors=CODECS[codec])


def with_zarr_python(job: str, codec: str, source: Path, target: Path) -> None:
    x = np.load(source, mmap_mode="r") if job == "write" else zarr.open_array(source)[...]
    if job == "read":
        np.save(target, x)
    else:
        create(job, codec, x.shape, target)[...] = x


def with_dask(job: str, codec: str, source: Path, target: Path) -> None:
    if job == "write":
        x = dask.array.from_array(np.load(source, mmap_mode="r"), chunks=(16, SIDE, SIDE), name=False)
    else:
        x = dask.array.from_zarr(source, chunks=(16, SIDE, SIDE))
    if job == "read":
        x.store(np.lib.format.open_memmap(target, "w+", x.dtype, x.shape), lock=False)
    else:
        x = x.rechunk(chunks_for(job, x.shape)) if job == "rechunk" else x
        x.store(create(job, codec, x.shape, target), lock=False)


PEERS: dict[str, Callable[[str, str, Path, Path], None]] = {
    "tensorstore": with_tensorstore,
    "zarr-python": with_zarr_python,
    "dask": with_dask,
}


def files_in(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_in(path))


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    os.sync()


def run_peer(args: argparse.Namespace, peer: str, job: str, codec: str, source: Path, target: Path) -> Run:
    command = [sys.executable, __file__, "--peer", peer, job, codec, str(source), str(target)] + ["--sync"] * args.sync
    run, printed = timing.measure(command, target.parent)
    return run._replace(seconds=float(printed))


def run_tproc(args: argparse.Namespace, source: Path, target: Path, *flags: str) -> Run:
    command = [args.tproc, "convert", str(source), "-o", str(target), *flags] + ["--no-sync"] * (not args.sync)
    return timing.measure(command, target.parent)[0]


def flags_for(job: str, codec: str) -> list[str]:
    return {"read": [], "write": ["--chunks=1,-1,-1", f"--compression={codec}"], "rechunk": ["--chunks=-1,64,64"]}[job]


def floor(source: Path, written: int, out: Path, sync: bool) -> float:
    """Time reading the source's files and writing as many bytes as the job does."""
    files = [file for file in files_in(source) if file.name != "zarr.json"]
    out.mkdir()
    # Chunks in different folders have the same names.
    links = [out / "in" / str(i) for i in range(len(files))]
    (out / "in").mkdir()
    for link, file in zip(links, files, strict=True):
        link.hardlink_to(file)
    seconds = timing.floor(dict.fromkeys(links, written // len(links)), out, sync)
    remove(out)
    return seconds


def codec_seconds(job: str, store: Path) -> float:
    """Time tproc's zstd library alone on a sample of the chunks, in memory, as if all the cores shared the work perfectly."""
    command = ["go", "run", "./bench/zstd", job, str(store)]
    return float(subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parent.parent).stdout)


def is_same(path: Path, images: Path) -> bool:
    want = np.load(images, mmap_mode="r")
    got = np.load(path, mmap_mode="r") if path.suffix == ".npy" else zarr.open_array(path)
    step = PIXELS if got.shape != want.shape or getattr(got, "chunks", FRAME) != FRAME else SIDE
    return bool(
        got.shape == want.shape and all((got[:, y : y + step] == want[:, y : y + step]).all() for y in range(0, SIDE, step))
    )


def race(args: argparse.Namespace, job: str, codec: str, images: Path, store: Path) -> dict[str, float]:
    source = images if job == "write" else store
    target = images.with_name("out.npy" if job == "read" else "out.zarr")
    best: dict[str, Run] = {}
    sizes: dict[str, int] = {}
    rivals = list(PEERS)
    for _ in range(args.rounds):
        for who in [*rivals, "tproc"]:
            remove(target)
            if who == "tproc":
                run = run_tproc(args, source, target, *flags_for(job, codec))
            else:
                run = run_peer(args, who, job, codec, source, target)
            best[who] = min(best.get(who, run), run)._replace(peak_mib=max(best.get(who, run).peak_mib, run.peak_mib))
            sizes[who] = size_of(target)
        os.sync()
        run = Run(floor(source, sizes["tproc"], images.with_name("floor"), args.sync))
        best["floor"] = min(best.get("floor", run), run)
        fastest = min(rivals, key=best.__getitem__)
        rivals = [peer for peer in rivals if best[peer].seconds < 1.5 * best[fastest].seconds]
    ours = best["tproc"]
    figures = {who: run.seconds for who, run in best.items()} | {"peak_mib": ours.peak_mib, "peer_mib": best[fastest].peak_mib}
    figures |= {"lead": best[fastest].seconds / ours.seconds, "size": sizes["tproc"] / sizes[fastest]}
    passed = figures["lead"] >= PEER_RATIO
    line = f"{job:<8}{codec:<10} tproc {ours.seconds:.2f}s, {ours.peak_mib:.0f} MiB; "
    line += f"{ours.seconds / figures['floor']:.2f}x the floor; "
    line += f"{figures['lead']:.2f}x {fastest} ({best[fastest].peak_mib:.0f} MiB); size {figures['size']:.3f}"
    if codec == "zstd":
        figures["codec"] = codec_seconds(job, store)
        passed = figures["lead"] > 1 and ours.seconds <= CODEC_RATIO * figures["codec"] and figures["size"] <= SIZE_RATIO
        line += f"; {ours.seconds / figures['codec']:.2f}x the codec"
    exact = is_same(target, images)
    remove(target)
    figures["passed"] = passed and exact and ours.peak_mib <= timing.PEAK_MIB
    print(line + "; WRONG" * (not exact) + "; MISSED" * (not figures["passed"]), flush=True)
    return figures


def race_all(args: argparse.Namespace, folder: Path) -> dict[str, dict[str, float]]:
    images, store, results = folder / "images.npy", folder / "frames.zarr", {}
    make_images(images, args.frames)
    for codec in args.codecs:
        remove(store)
        run_peer(args, "zarr-python", "write", codec, images, store)
        print(f"{codec} compresses {images.stat().st_size / size_of(store):.2f}-fold", flush=True)
        for job in args.jobs:
            results[f"{job} {codec}"] = race(args, job, codec, images, store)
    return results


def scale(args: argparse.Namespace, folder: Path) -> dict[str, dict[str, float]]:
    images, store, target = folder / "images.npy", folder / "frames.zarr", folder / "out.zarr"
    runs: dict[str, list[Run]] = {}
    for times in (1, 10):
        make_images(images, args.frames * times)
        run_tproc(args, images, store, *flags_for("write", "blosc-lz4"))
        remove(images)
        runs.setdefault("rechunk", []).append(run_tproc(args, store, target, *flags_for("rechunk", "")))
        remove(store)
        remove(target)
        make_images(images, 100 * times)  # each frame is 1,024 chunks
        for job, source, to, flags in (
            ("write small chunks", images, store, ["--chunks=1,32,32"]),
            ("copy small chunks", store, target, ["--cast=float32"]),
            ("read small chunks", store, folder / "out.npy", []),
        ):
            os.sync()
            runs.setdefault(job, []).append(run_tproc(args, source, to, *flags))
            print(f"{job}, {100 * times} frames: {runs[job][-1].seconds:.1f}s", flush=True)
        if not is_same(folder / "out.npy", images):
            sys.exit("the small chunks read back as other values")
        remove(store)
        remove(target)
    results = {}
    for job, (small, large) in runs.items():
        ratio = large.seconds / small.seconds
        passed = ratio <= SCALE_RATIO and max(small.peak_mib, large.peak_mib) <= timing.PEAK_MIB
        results[job] = {"small": small.seconds, "large": large.seconds, "peak_mib": large.peak_mib, "passed": passed}
        print(
            f"{job:<20}{small.seconds:.1f}s, then {large.seconds:.1f}s ({ratio:.1f}x) in {large.peak_mib:.0f} MiB"
            + "; MISSED" * (not passed)
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=os.path.abspath, default=os.environ.get("TPROC", "bin/tproc"), help="the binary")
    parser.add_argument("--frames", type=int, default=1024, help="each is 2 MiB")
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sync", action="store_true", help="everyone waits for the disk")
    parser.add_argument("--scale", action="store_true", help="compare two sizes; needs free disk for 20 times the array")
    parser.add_argument("--json", type=Path, help="write the results to this file")
    parser.add_argument("--peer", nargs=5, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        peer, job, codec, source, target = args.peer
        start = time.perf_counter()
        PEERS[peer](job, codec, Path(source), Path(target))
        if args.sync:
            os.sync()
        print(time.perf_counter() - start)
        return
    print(timing.machine())
    with tempfile.TemporaryDirectory() as folder:
        results = (scale if args.scale else race_all)(args, Path(folder))
    if args.json:
        args.json.write_text(json.dumps({"machine": timing.machine(), "jobs": results}, indent=1) + "\n")
    sys.exit(not all(figures["passed"] for figures in results.values()))


if __name__ == "__main__":
    main()
