"""Time tproc beside its peers and the I/O floor on a list of jobs, and check that it is right.

Exits 1 if a job is wrong or misses its target.
"""

import argparse
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import yaml

from contest import Result, add_options, contest, write_json
from job import Job
from timing import PEAK_MIB, THREADS

PEER_RATIO = 2.0
FLOOR_RATIO = 1.15  # this near the floor is fast enough, whatever the lead


def verdict(result: Result, sync: bool) -> str:
    if result.fault:
        return result.fault
    ahead = sync or result.lead >= PEER_RATIO  # on a slow disk, the peers may be near the floor themselves
    if result.over_floor > FLOOR_RATIO and (not ahead or result.over_floor > result.job.floor):
        return "SLOW"
    return "FAT" if result.runs["tproc"].peak_mib > PEAK_MIB else "ok"


def race(name: str, job: Job, args: argparse.Namespace) -> Result:
    result = contest(name, job, args, args.rounds)
    runs = (f"{who} {run.seconds:.3f}s" + f" {run.peak_mib:.0f}MiB" * (who != "floor") for who, run in result.runs.items())
    ratios = "" if result.fault else f"{result.lead:.2f}x {result.fastest_peer}, {result.over_floor:.2f}x floor: "
    print(f"{name:18}", *runs, ratios + verdict(result, args.sync), sep=" | ", flush=True)
    return result


def scale(name: str, job: Job, args: argparse.Namespace) -> Result:
    counts = tuple(2**i for i in range(THREADS.bit_length()))
    result = contest(name, replace(job, peers=()), args, 1, counts)
    if result.fault:
        print(f"{name:18} | {result.fault}", flush=True)
        return result
    times = (f"{n}: {result.runs[f'tproc {n}'].seconds:.3f}s {result.ratio('tproc 1', f'tproc {n}'):.1f}x" for n in counts)
    print(f"{name:18}", f"floor {result.runs['floor'].seconds:.3f}s", *times, sep=" | ", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the jobs whose names start so")
    parser.add_argument("--jobs", type=Path, default=Path(__file__).with_name("jobs.yaml"))
    parser.add_argument("--scaling", action="store_true", help="time 1, 2, 4 and more threads, and no peers")
    parser.add_argument("--via", default="file", choices=("file", "flags", "api", "pipe-in", "pipe-out", "pipes"))
    add_options(parser, rounds=5)
    args = parser.parse_args()

    listed = yaml.safe_load(args.jobs.read_text())
    jobs = {name: Job(**fields | {"shape": tuple(fields["shape"]), "via": args.via}) for name, fields in listed.items()}
    # A pipe has no room for a sidecar, so the scales of an npy need another format.
    jobs = {name: replace(job, output="safetensors") if job.pipes_out else job for name, job in jobs.items()}
    chosen = [name for name in jobs if name.startswith(tuple(args.names) or "")]
    if not chosen:
        parser.error(f"no such job; there are {', '.join(jobs)}")
    results = [(scale if args.scaling else race)(name, jobs[name], args) for name in chosen]
    if args.json:
        write_json(args, results)
    missed = [result.name for result in results if (result.fault if args.scaling else verdict(result, args.sync) != "ok")]
    print(f"{len(results) - len(missed)} of {len(results)} jobs hold", *missed)
    if not args.scaling and (leads := [result.lead for result in results if not result.fault]):
        print(f"geometric mean lead over the fastest peer: {statistics.geometric_mean(leads):.2f}x")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
