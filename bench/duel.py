"""Times tproc beside one peer and the I/O floor as they quantize a model, and compares their files."""

import filecmp
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import timing
from timing import PEAK_MIB, Run


class Duel(NamedTuple):
    peer: Run
    floor: float
    tproc: Run
    same: bool

    @property
    def lead(self) -> float:
        return self.peer.seconds / self.tproc.seconds

    @property
    def over_floor(self) -> float:
        return self.tproc.seconds / self.floor

    def report(self, scheme: str, peer: str, slow: bool) -> bool:
        """Print the figures, and tell whether they hold."""
        faults = {"WRONG": not self.same, "SLOW": slow, "FAT": self.tproc.peak_mib > PEAK_MIB}
        verdict = " ".join(name for name, found in faults.items() if found) or "ok"
        print(
            f"{scheme:11} floor {self.floor:.2f}s | {peer} {self.peer.seconds:.2f}s {self.peer.peak_mib:.0f}MiB"
            f" | tproc {self.tproc.seconds:.2f}s {self.tproc.peak_mib:.0f}MiB"
            f" | {self.lead:.1f}x {peer}, {self.over_floor:.2f}x floor: {verdict}",
            flush=True,
        )
        return verdict == "ok"


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()
    return folder


def duel(source: Path, peer: list[str], tproc: str, scheme: str, rounds: int, peer_prints_time: bool = False) -> Duel:
    """Return the best of the rounds. The peer runs in the folder that holds source, and writes same-named files to theirs/."""
    theirs, ours = source.with_name("theirs"), source.with_name("ours")
    inputs, target = (source, f"{ours}/") if source.is_dir() else (source.parent, str(ours / source.name))
    command = [tproc, "convert", str(source), "-o", target, "--quantize", f"{{scheme: {scheme}}}", "--no-sync"]
    peer_runs, floors, runs = [], [], []
    for _ in range(rounds):
        run, printed = timing.measure(peer, emptied(theirs).parent)
        peer_runs.append(Run(float(printed), run.peak_mib) if peer_prints_time else run)
        floors.append(
            timing.floor({inputs / file.name: file.stat().st_size for file in theirs.iterdir()}, emptied(ours), sync=False)
        )
        runs.append(timing.measure(command, emptied(ours).parent)[0])
    same = all(filecmp.cmp(file, ours / file.name, shallow=False) for file in theirs.iterdir())
    return Duel(min(peer_runs), min(floors), Run(min(runs).seconds, max(run.peak_mib for run in runs)), same)
