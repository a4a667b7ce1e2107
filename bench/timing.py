"""Times commands and the I/O floor, from a warm or a cold page cache. Needs Linux and GNU time."""

import math
import mmap
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

CHUNK = 512 << 10
DIRECT_CHUNK = 4 << 20
DIRECT_REQUESTS = 8
PEAK_MIB = 256
THREADS = len(os.sched_getaffinity(0))


class Run(NamedTuple):
    seconds: float
    peak_mib: float = 0
    cpu_seconds: float = 0


class CommandError(Exception):
    pass


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{cpu}, {THREADS} cores"


def proc_bytes(path: str, key: str) -> int:
    """Read a size from a file such as /proc/meminfo."""
    return next(int(line.split()[1]) << 10 for line in Path(path).read_text().splitlines() if line.startswith(f"{key}:"))


def evict(paths: Iterable[Path]) -> None:
    """Drop files from the page cache."""
    for path in paths:
        with path.open("rb", 0) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def cache_of(gib: float) -> Iterator[None]:
    """Cap the page cache, by holding the rest of the machine's memory."""
    spare = int(max(mmap.PAGESIZE, proc_bytes("/proc/meminfo", "MemAvailable") - gib * (1 << 30)))
    with mmap.mmap(-1, spare, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE) as held:
        held.madvise(mmap.MADV_DONTFORK)
        yield


def measure(command: list[str], folder: Path, stdin: Path | None = None, stdout: Path | None = None) -> tuple[Run, str]:
    """Run a command in a folder, and return what it printed. cat carries stdin and stdout through pipes."""
    with tempfile.NamedTemporaryFile("r") as report, open(stdout or os.devnull, "wb") as sink:
        start = time.perf_counter()
        feed = subprocess.Popen(["cat", stdin], stdout=subprocess.PIPE) if stdin else None
        drain = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=sink) if stdout else None
        done = subprocess.run(
            ["time", "-f%M %U %S", "-o", report.name, *command],
            cwd=folder,
            stdin=feed.stdout if feed else subprocess.DEVNULL,
            stdout=drain.stdin if drain else subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
        for cat in filter(None, (feed, drain)):
            with cat:  # closes its pipe, and waits
                pass
        seconds = time.perf_counter() - start
        if done.returncode:
            raise CommandError(done.stderr.strip()[:400])
        peak_kib, user, system = map(float, report.read().split())
        return Run(seconds, peak_kib / 1024, user + system), done.stdout


def floor(sizes: dict[Path, int], out: Path, sync: bool) -> float:
    """Time reading each file once and writing as many bytes as it maps to, on all cores, computing nothing."""

    def copy(source: Path, share: int, shares: int) -> None:
        have, want = source.stat().st_size, sizes[source]
        steps = max(1, -(-max(have, want) // CHUNK))
        read, write = (min(CHUNK, -(-n // steps // 4096) * 4096) for n in (have, want))
        buffer = buffers[share]
        with source.open("rb", 0) as reader, (out / source.name).open("r+b" if shares > 1 else "wb", 0) as writer:
            for i in range(share % shares, steps, shares):
                os.preadv(reader.fileno(), [buffer[:read]], i * read)
                os.pwrite(writer.fileno(), buffer[: max(0, min(write, want - i * write))], i * write)

    def copy_whole(share: int) -> None:
        for source in small[share::THREADS]:
            copy(source, share, 1)

    buffers = [memoryview(bytearray(CHUNK)) for _ in range(THREADS)]
    large = [source for source, size in sizes.items() if max(size, source.stat().st_size) > THREADS * CHUNK]
    small = sorted(sizes.keys() - large)
    start = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        for source in large:
            with (out / source.name).open("wb", 0) as file:
                os.posix_fallocate(file.fileno(), 0, max(1, sizes[source]))
            list(pool.map(copy, [source] * THREADS, range(THREADS), [THREADS] * THREADS))
        list(pool.map(copy_whole, range(min(THREADS, len(small)))))
    if sync:
        os.sync()
    return time.perf_counter() - start


def direct_floor(source: Path, size: int, out: Path, cold: bool) -> float:
    """Time the floor of one file with direct I/O, up to the sync. An input that is not cold is read from the page cache.

    The time is infinite if the file is too small for that, or its file system refuses it.
    """
    steps = -(-max(source.stat().st_size, size) // DIRECT_CHUNK)
    read, write = (n // steps // mmap.PAGESIZE * mmap.PAGESIZE for n in (source.stat().st_size, size))

    def copy(first: int) -> None:
        with mmap.mmap(-1, 2 * DIRECT_CHUNK, flags=mmap.MAP_PRIVATE) as memory, memoryview(memory) as buffer:
            memory.madvise(mmap.MADV_HUGEPAGE)  # with small pages, the kernel cuts each request into many
            for i in range(first, steps, DIRECT_REQUESTS):
                os.preadv(reader, [buffer[:read]], i * read)
                os.pwrite(writer, buffer[:write], i * write)

    if steps < DIRECT_REQUESTS or not write:
        return math.inf
    start = time.perf_counter()
    with ExitStack() as stack:
        try:
            reader = os.open(source, os.O_RDONLY | (os.O_DIRECT if cold else 0))
            stack.callback(os.close, reader)
            writer = os.open(out / source.name, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
            stack.callback(os.close, writer)
        except OSError:
            return math.inf
        os.posix_fallocate(writer, 0, steps * write)
        with ThreadPoolExecutor(DIRECT_REQUESTS) as pool:
            list(pool.map(copy, range(DIRECT_REQUESTS)))
        os.fsync(writer)
    return time.perf_counter() - start
