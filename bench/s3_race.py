"""Time a float32 to float16 cast from S3 to S3 beside download, NumPy and upload with boto3.

It starts SeaweedFS on a private loopback network, behind a proxy that delays every request.
SeaweedFS takes much of a small machine; --bare races against a server that only moves bytes.
Each figure is the best of --rounds. Needs Linux, weed and GNU time. Exits 1 if the objects differ or a target is missed.
"""

import argparse
import contextlib
import fcntl
import filecmp
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import boto3
import numpy as np
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.handlers import add_expect_header

import bare_s3

if TYPE_CHECKING:
    from botocore.client import BaseClient

LEAST_SPEEDUP = 2
PEAK_MIB = 256
BUCKET = "bucket"
CHUNK = 1 << 20
CONNECTIONS = 16
TRANSFER = TransferConfig(max_concurrency=CONNECTIONS, multipart_chunksize=16 << 20, io_chunksize=CHUNK)
WITH_S3 = Path(__file__).parents[1] / "examples" / "cluster" / "with_s3.sh"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    served_seconds: float  # the CPU time of the server and the proxy, which share the machine
    peak_mib: float


def relay(source: socket.socket, target: socket.socket, answered: threading.Event, delay: float | None) -> None:
    """Carry one direction of a connection. With a delay, the first bytes after an answer wait: they start a request."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, CHUNK)
    with contextlib.suppress(OSError):
        while count := os.splice(source.fileno(), writer, CHUNK):
            if delay is None:
                answered.set()
            elif answered.is_set():
                answered.clear()
                time.sleep(delay)
            while count:
                count -= os.splice(reader, target.fileno(), count)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
    os.close(reader)
    os.close(writer)


def start_proxy(endpoint: str, delay: float) -> str:
    listener = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        while True:
            near, _ = listener.accept()
            far = socket.create_connection(("127.0.0.1", urlsplit(endpoint).port))
            answered = threading.Event()
            answered.set()
            for source, target, wait in (near, far, delay), (far, near, None):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=relay, args=(source, target, answered, wait), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def connect() -> "BaseClient":
    """Give a client that, like tproc, adds no checksums and does not ask before it sends a part."""
    only = "when_required"
    config = Config(max_pool_connections=CONNECTIONS, request_checksum_calculation=only, response_checksum_validation=only)
    client = boto3.client("s3", config=config)
    client.meta.events.unregister("before-call.s3", add_expect_header)
    return client


def cast_with_numpy(folder: Path) -> None:
    client = connect()
    client.download_file(BUCKET, "in.npy", folder / "in.npy", Config=TRANSFER)
    np.save(folder / "out.npy", np.load(folder / "in.npy", mmap_mode="r").astype(np.float16))
    client.upload_file(folder / "out.npy", BUCKET, "numpy.npy", Config=TRANSFER)


def serving_seconds() -> float:
    processes = [path.read_text().split() for path in Path("/proc").glob("[0-9]*/stat")]
    ticks = sum(int(fields[13]) + int(fields[14]) for fields in processes if fields[1] == "(weed)")
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def measure(command: list[str | Path], endpoint: str) -> Run:
    os.sync()
    before = serving_seconds()
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "-f%e %U %S %M", "-o", report.name, *command]
        subprocess.run(timed, env=os.environ | {"AWS_ENDPOINT_URL": endpoint}, check=True)
        seconds, user, system, peak = map(float, report.read().split())
    return Run(seconds, user + system, serving_seconds() - before, peak / 1024)


def race(tproc: Path, gibibytes: float, delay: float, rounds: int, folder: Path) -> bool:
    client = connect()
    np.save(folder / "in.npy", np.random.default_rng(0).random((int(gibibytes * (1 << 18)), 1024), np.float32))
    client.upload_file(folder / "in.npy", BUCKET, "in.npy", Config=TRANSFER)
    proxy = start_proxy(os.environ["AWS_ENDPOINT_URL"], delay)
    commands: dict[str, list[str | Path]] = {
        "tproc": [tproc, "convert", f"s3://{BUCKET}/in.npy", "-o", f"s3://{BUCKET}/tproc.npy", "--cast", "float16", "--quiet"],
        "numpy": [sys.executable, __file__, "--tproc", tproc, "--as-peer", folder],
    }
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            for path in folder.iterdir():
                path.unlink()
            runs[name].append(measure(command, proxy))
    peaks = {name: max(run.peak_mib for run in each) for name, each in runs.items()}
    for name, each in runs.items():
        best = min(each)
        cpu = f"CPU {best.cpu_seconds:.1f} s, and {best.served_seconds:.1f} s in the server and proxy"
        print(f"{name}: {best.seconds:.2f} s, peak {peaks[name]:.0f} MiB; {cpu}")
    client.download_file(BUCKET, "tproc.npy", folder / "tproc.npy", Config=TRANSFER)
    same = filecmp.cmp(folder / "tproc.npy", folder / "out.npy", shallow=False)
    speedup = min(runs["numpy"]).seconds / min(runs["tproc"]).seconds
    print(f"{speedup:.2f}x; the objects {'are the same' if same else 'DIFFER'}")
    return same and speedup >= LEAST_SPEEDUP and peaks["tproc"] < PEAK_MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", type=Path, required=True)
    parser.add_argument("--gib", type=float, default=2, help="the size of the input")
    parser.add_argument("--delay", type=float, default=30, help="milliseconds added to each request")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bare", action="store_true", help="use bare_s3.py in place of SeaweedFS")
    parser.add_argument("--served", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--as-peer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        cast_with_numpy(options.as_peer)
    elif not options.served:
        os.execv(WITH_S3, [str(WITH_S3), sys.executable, *sys.argv, "--served"])
    else:
        if options.bare:
            os.environ["AWS_ENDPOINT_URL"] = bare_s3.start()
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(not race(options.tproc, options.gib, options.delay / 1000, options.rounds, Path(folder)))


if __name__ == "__main__":
    main()
