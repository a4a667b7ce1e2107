"""Time tproc against PyTorch and the I/O floor, from PyTorch's files to a model folder, on a generated bfloat16 model.

The inputs are a folder of pytorch_model*.bin, and a distributed checkpoint that four processes have cut by rows or by
columns. Each figure is the best of --rounds, without waiting for the disk; the page cache is warm as far as memory allows.
PyTorch's time leaves out its import, and it holds the whole model of a distributed checkpoint in memory.
Needs torch, safetensors and GNU time. Exits 1 if a tensor differs or a target is missed.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.distributed.device_mesh import init_device_mesh

import ranks
import timing
from duel import Duel, emptied
from model_race import generate
from timing import Run

FLOOR_RATIO = 1.3
INPUTS = ["bin", "dcp-rows", "dcp-columns"]
PREFIX = "model."


def save_pickles(model: Path, folder: Path) -> None:
    def pickle_name(name: str) -> str:
        return f"pytorch_{name.removesuffix('.safetensors')}.bin"

    folder.mkdir()
    for file in model.glob("*.safetensors"):
        torch.save({name: value.clone() for name, value in load_file(file).items()}, folder / pickle_name(file.name))
    files = json.loads((model / "model.safetensors.index.json").read_text())["weight_map"]
    weight_map = {name: pickle_name(file) for name, file in files.items()}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))


def sharded_state(model: Path, axis: int) -> dict[str, object]:
    mesh = init_device_mesh("cpu", (ranks.RANKS,))
    weights = (item for file in sorted(model.glob("*.safetensors")) for item in load_file(file).items())
    return {PREFIX + name: ranks.shard(value, mesh, min(axis, value.ndim - 1)) for name, value in weights}


def peer(source: Path, output: Path) -> None:
    start = time.perf_counter()
    for file in sorted(source.glob("*.bin")):
        save_file(torch.load(file, mmap=True), output / f"{file.stem}.safetensors", {"format": "pt"})
    if (source / ".metadata").exists():
        described = dcp.FileSystemReader(source).read_metadata().state_dict_metadata
        state = {name: torch.empty(each.size, dtype=each.properties.dtype) for name, each in described.items()}
        dcp.load(state, checkpoint_id=source, no_dist=True)
        renamed = {name.removeprefix(PREFIX): value for name, value in state.items()}
        save_file(renamed, output / "model.safetensors", {"format": "pt"})
    print(time.perf_counter() - start)


def same_tensors(got: Path, want: Path) -> bool:
    def files_by_tensor(folder: Path) -> dict[str, Path]:
        return {name: file for file in folder.glob("*.safetensors") for name in safe_open(file, "pt").keys()}  # noqa: SIM118

    def bits(files: dict[str, Path], name: str) -> torch.Tensor:
        return safe_open(files[name], "pt").get_tensor(name).view(torch.int16)

    ours, theirs = files_by_tensor(got), files_by_tensor(want)
    return ours.keys() == theirs.keys() and all(torch.equal(bits(ours, name), bits(theirs, name)) for name in ours)


def race(model: Path, kind: str, args: argparse.Namespace) -> bool:
    source, output = model.with_name(kind), model.with_name("out")
    command = [args.tproc, "convert", str(source), "-o", f"{output}/", "--no-sync"]
    if kind == "bin":
        save_pickles(model, source)
    else:
        ranks.save(partial(sharded_state, model, 0 if kind == "dcp-rows" else 1), source)
        command += ["--tensors", "model.*", "--rename", r'{from: ^model\., to: ""}', "--split", "5GB"]
    sizes = {file: file.stat().st_size for file in source.iterdir()}
    shutil.copy(model / "config.json", source)
    peer_command = [sys.executable, os.path.abspath(__file__), "--tproc", args.tproc, "--peer", str(source)]
    peer_runs, floors, runs = [], [], []
    for _ in range(args.rounds):
        run, printed = timing.measure(peer_command, emptied(output))
        peer_runs.append(Run(float(printed), run.peak_mib))
        floors.append(timing.floor(sizes, emptied(output), sync=False))
        runs.append(timing.measure(command, emptied(output).parent)[0])
    ours = Run(min(runs).seconds, max(run.peak_mib for run in runs))
    result = Duel(min(peer_runs), min(floors), ours, same_tensors(output, model))
    shutil.rmtree(source)
    shutil.rmtree(output)
    return result.report(kind, "PyTorch", slow=result.over_floor > FLOOR_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, type=os.path.abspath, help="the binary")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--gigabytes", type=float, default=8, help="the least size of the model; needs 3 times that on disk")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(timing.THREADS)
    if args.peer:
        peer(args.peer, Path.cwd())
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(model := Path(folder, "model"), args.gigabytes)
        size = sum(file.stat().st_size for file in model.iterdir())
        print(f"{size / 1e9:.2f} GB of bfloat16, {timing.THREADS} threads", flush=True)
        held = [race(model, kind, args) for kind in args.inputs]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
