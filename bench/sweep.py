"""Race tproc on seeded random jobs, check every result, and rank the jobs by how badly tproc does.

Exits 1 if a job fails, is wrong or goes over the memory budget, or if the large jobs miss their targets.
"""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

import timing
from contest import Result, add_options, contest, write_json
from files import TABLES
from job import Job
from random_jobs import MIB, random_job
from timing import PEAK_MIB

LARGE_MIB = 64
MEDIAN_OVER_FLOOR = 1.5
WORST_OVER_FLOOR = 3


def describe(job: Job) -> str:
    traits = ["Fortran"] * job.fortran + ["big-endian"] * job.big_endian
    traits += [f"{job.batch_rows}-row batches"] * (job.format in TABLES)
    stages = [f"{name} {json.dumps(options)[:90]}".replace('"', "") for stage in job.stages for name, options in stage.items()]
    return " ".join([f"{job.via}: {job.format}>{job.output} {job.dtype}{list(job.shape)}", *traits, "|", ", ".join(stages)])


def line(result: Result) -> str:
    figures = result.fault
    if not figures:
        seconds, peak, _ = result.runs["tproc"]
        figures = f"{seconds:6.3f}s {peak:3.0f}MiB {result.over_floor:5.2f}x floor {result.lead:5.2f}x {result.fastest_peer:11}"
    return f"{result.name:>4} {result.mib:8.2f}MiB {figures} {describe(result.job)}"


def show(title: str, results: Iterable[Result], args: argparse.Namespace) -> None:
    print(f"\n{title}")
    for result in results:
        modes = " --cold" * args.cold + " --sync" * args.sync
        print(line(result))
        print(
            f"     make bench-sweep ARGS='--seed {args.seed} --max-mib {args.max_mib:g}{modes} --only {result.name} --keep kept'"
        )


def summarize(results: list[Result], args: argparse.Namespace) -> bool:
    """Print the rankings, and tell whether the targets hold."""
    timed = [result for result in results if not result.fault]
    large = sorted((result for result in timed if result.mib > LARGE_MIB), key=lambda result: -result.over_floor)
    slower = sorted((result for result in timed if result.lead < 1), key=lambda result: result.lead)
    # A peer's time leaves out starting its process, so a small job can be lost on tproc's start alone.
    start = min(timing.measure([args.tproc, "version"], Path())[0].seconds for _ in range(10))
    beaten = [r for r in slower if r.runs["tproc"].seconds - r.runs[r.fastest_peer].seconds > start]
    bad = [result for result in results if result.fault or result.runs["tproc"].peak_mib > PEAK_MIB]

    show(f"Furthest from the floor, of the jobs above {LARGE_MIB} MiB", large[: args.worst], args)
    show(
        f"Slower than the fastest peer by more than the {start * 1000:.1f} ms that a process takes to start",
        beaten[: args.worst],
        args,
    )
    show(f"Failed, wrong or above {PEAK_MIB} MiB", bad, args)
    print(f"\n{len(results) - len(bad)} of {len(results)} jobs are exact and within the budget")
    print(f"{len(slower)} are slower than the fastest peer, {len(beaten)} of them by more than a process start")
    if not large:
        return not bad
    median, worst = statistics.median(result.over_floor for result in large), large[0].over_floor
    lead = statistics.geometric_mean(result.lead for result in large)
    print(f"{len(large)} are above {LARGE_MIB} MiB: median {median:.2f}x the floor, worst {worst:.2f}x, mean lead {lead:.2f}x")
    return not bad and median <= MEDIAN_OVER_FLOOR and worst <= WORST_OVER_FLOOR and all(result.lead >= 1 for result in large)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="run only these jobs")
    parser.add_argument("--max-mib", type=float, default=4096, help="shrink the jobs that are larger")
    parser.add_argument("--worst", type=int, default=15, help="how many jobs a ranking shows")
    add_options(parser, rounds=2)
    args = parser.parse_args()

    results = []
    for number in args.only or range(args.count):
        job = random_job(args.seed, number, args.max_mib * MIB)
        is_small = math.prod(job.shape) < 1 << 20  # its peers are cheap to repeat, and a first call would dominate
        results.append(contest(str(number), job, args, args.rounds if is_small else 1))
        print(line(results[-1]), flush=True)
    if args.json:
        write_json(args, results)
    sys.exit(not summarize(results, args))


if __name__ == "__main__":
    main()
