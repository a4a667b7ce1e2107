"""Runs one job with tproc, each peer and the I/O floor in turn, and checks tproc's result.

Each figure is the best of the rounds, since noise only ever adds time.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import files
import timing
from files import Arrays
from job import Job
from peers import PEERS, UnsupportedError
from timing import Run


@dataclass
class Result:
    name: str
    job: Job
    mib: float = 0  # of the input or the output, whichever is larger
    command: str = ""  # from the job's folder
    fault: str = ""  # why tproc failed, or how its output is wrong
    runs: dict[str, Run] = field(default_factory=dict)  # by peer, floor, tproc, or "tproc N" for N threads

    def record(self, who: str, run: Run) -> None:
        old = self.runs.get(who, run)
        self.runs[who] = min(old, run)._replace(peak_mib=max(old.peak_mib, run.peak_mib))

    def ratio(self, slow: str, fast: str) -> float:
        return self.runs[slow].seconds / self.runs[fast].seconds

    @property
    def fastest_peer(self) -> str:
        return min((peer for peer in PEERS if peer in self.runs), key=self.runs.__getitem__)

    @property
    def lead(self) -> float:
        return self.ratio(self.fastest_peer, "tproc")

    @property
    def over_floor(self) -> float:
        return self.ratio("tproc", "floor")


def add_options(parser: argparse.ArgumentParser, rounds: int) -> None:
    add = parser.add_argument
    add("--tproc", type=os.path.abspath, default=os.environ.get("TPROC", "bin/tproc"), help="the binary")
    add("--rounds", type=int, default=rounds)
    add("--sync", action="store_true", help="everyone waits for the disk")
    add("--cold", action="store_true", help="everyone finds the inputs out of the page cache")
    add("--pause", type=float, default=2, help="with --sync, the seconds for which the disk rests before each run")
    add("--driver", type=os.path.abspath, default="bin/driver", help="the program that uses the Go API")
    add("--json", type=Path, help="write the results to this file")
    add("--keep", type=Path, help="keep each job's files in a folder under this one")


def write_json(args: argparse.Namespace, results: list[Result]) -> None:
    version = subprocess.run([args.tproc, "version"], capture_output=True, text=True, check=True).stdout.strip()
    report = {"machine": timing.machine(), "tproc": version, "cold": args.cold, "sync": args.sync, "rounds": args.rounds}
    jobs = [asdict(result) | {"runs": {who: run._asdict() for who, run in result.runs.items()}} for result in results]
    args.json.write_text(json.dumps(report | {"jobs": jobs}, indent=1) + "\n")


class Contest:
    def __init__(self, name: str, job: Job, args: argparse.Namespace, folder: Path) -> None:
        self.job, self.args, self.folder = job, args, folder
        self.result = Result(name, job)
        self.sources = job.make_inputs(folder / "in")
        self.expected: dict[Path, Arrays] = {}  # by output
        self.sizes: dict[Path, int] = {}  # of the output, by input
        if len(self.sources) > 1:
            os.sync()  # or writing the inputs back would slow whoever runs first
        else:
            with self.sources[0].open("rb") as file:
                os.fsync(file.fileno())

    def prepare(self) -> None:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir()
        if self.args.cold:
            timing.evict(self.sources)
        if self.args.sync:
            os.sync()
            time.sleep(self.args.pause)

    def run_peer(self, name: str) -> None:
        """Time a peer from first read to last write. Its peak is what it adds to this process."""
        self.prepare()
        job, peer, outputs = self.job, PEERS[name](self.job.stages), {}
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        resident, start = timing.proc_bytes("/proc/self/status", "VmRSS"), time.perf_counter()
        for source in self.sources:
            tensors = files.load(source, job.dtype, job.shape)
            arrays = {key: y for label, x in tensors.items() for key, y in peer(x).named(label).items()}
            target = job.output_for(source, next(iter(arrays.values())).dtype.name)
            files.save(target, arrays)
            if not self.expected:
                outputs[target] = arrays
        if self.args.sync:
            os.sync()
        seconds = time.perf_counter() - start
        peak = timing.proc_bytes("/proc/self/status", "VmHWM") - resident
        # Results are kept only for the check, so their memory is not charged to the peer.
        self.result.record(name, Run(seconds, 0 if len(outputs) > 1 else peak / 2**20))
        if outputs:
            # A result that maps its input would keep it in the page cache.
            self.expected = {t: {k: y.copy() for k, y in a.items()} for t, a in outputs.items()} if self.args.cold else outputs
            for source, target in zip(self.sources, outputs, strict=True):
                self.sizes[source] = sum(p.stat().st_size for p in (target, target.with_suffix(".quant.npz")) if p.exists())
            self.result.mib = max(sum(self.sizes.values()), sum(source.stat().st_size for source in self.sources)) / 2**20

    def run_floor(self) -> None:
        """Time the I/O floor of the files, or of passing as many bytes through the job's pipes if that is slower."""
        self.prepare()
        source, out = self.sources[0], self.folder / "out"
        seconds = timing.floor(self.sizes, out, self.args.sync)
        for piped, path, sink in (
            (self.job.pipes_in, source, Path(os.devnull)),
            (self.job.pipes_out, out / source.name, out / "x"),
        ):
            if piped:
                seconds = max(seconds, timing.measure(["cat", str(path)], self.folder, stdout=sink)[0].seconds)
        self.result.record("floor", Run(seconds))
        if self.args.sync and len(self.sources) == 1 and not (self.job.pipes_in or self.job.pipes_out):
            self.prepare()
            self.result.record("floor", Run(timing.direct_floor(source, self.sizes[source], out, self.args.cold)))

    def run_tproc(self, threads: int = 0) -> None:
        self.prepare()
        job, source, target = self.job, self.sources[0], next(iter(self.expected))
        options = ["--no-sync"] * (not self.args.sync) + [f"--threads={threads}"] * (threads > 0)
        arguments = job.arguments(source, target)
        command = [self.args.driver, *options, *arguments] if job.via == "api" else [self.args.tproc, *arguments, *options]
        self.result.command = f"cat in/{source.name} | " * job.pipes_in + shlex.join(command)
        self.result.command += f" | cat > out/{target.name}" * job.pipes_out
        run, printed = timing.measure(command, self.folder, source if job.pipes_in else None, target if job.pipes_out else None)
        self.result.record(
            f"tproc {threads}" if threads else "tproc", run._replace(seconds=float(printed)) if job.via == "api" else run
        )

    def check(self) -> str:
        for target, want in self.expected.items():
            first = next(iter(want.values()))
            got = files.load(target, first.dtype.name, first.shape)
            if self.job.tensors == 1:  # a pipe or a rename stage gives it another name
                name = min(got, key=len)
                got = {"x" + key.removeprefix(name): y for key, y in got.items()}
            if difference := files.difference(got, want):
                return f"WRONG: {target.name}: {difference}"
        return ""

    def run(self, peer_rounds: int, threads: tuple[int, ...] = ()) -> Result:
        """Run the rounds. Peers take part in the first `peer_rounds`; `threads` lists extra thread counts for tproc."""
        warnings.simplefilter("ignore")
        result, rivals = self.result, list(dict.fromkeys(["numpy", *self.job.peers]))
        for number in range(self.args.rounds):
            for peer in rivals if number < peer_rounds else []:
                with suppress(UnsupportedError):
                    self.run_peer(peer)
            # Only peers that are close to the fastest one are worth another round.
            rivals = [peer for peer in rivals if peer in result.runs and result.ratio(peer, result.fastest_peer) < 3]
            self.run_floor()
            try:
                for count in (*threads, 0):
                    self.run_tproc(count)
            except timing.CommandError as error:
                result.fault = f"FAILED: {error}"
                return result
        result.fault = self.check()
        return result


def contest(name: str, job: Job, args: argparse.Namespace, peer_rounds: int, threads: tuple[int, ...] = ()) -> Result:
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=args.keep, delete=not args.keep) as folder:
        result = Contest(name, job, args, Path(folder).resolve()).run(peer_rounds, threads)
    if args.keep:
        print(f"cd {shlex.quote(folder)} && {result.command}")
    return result
