"""Time a LoRA merge, the same with a scheme after it, and the mean of three models, on a generated bfloat16 model.

The peer is a PyTorch script that does one weights file at a time; its time leaves out its import. Each figure is the best
of --rounds. Everyone waits for the disk, and the page cache is warm as far as memory allows.
Needs torch, safetensors and GNU time. Exits 1 if a result is wrong or a target is missed.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import timing
from duel import Duel, emptied
from model_race import SCHEMES, compress, generate, shapes
from timing import Run

SCHEME = "fp8-dynamic"
LEAST_SPEEDUP = {"lora": 3, "lora+fp8": 5, "mean": 3}
MODELS = ["model", "second", "third"]
SCALE = 2


def generate_adapter(folder: Path, gigabytes: float, rank: int, dora: bool) -> None:
    """Adapt every linear layer of the blocks."""
    tensors: dict[str, torch.Tensor] = {}
    for name, shape in shapes(gigabytes):
        if name.endswith("_proj.weight"):
            module = "base_model.model." + name.removesuffix(".weight")
            tensors[f"{module}.lora_A.weight"] = torch.randn(rank, shape[1]) * 0.02
            tensors[f"{module}.lora_B.weight"] = torch.randn(shape[0], rank) * 0.02
            if dora:
                tensors[f"{module}.lora_magnitude_vector"] = 1 + torch.rand(shape[0])
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": SCALE * rank, "use_dora": dora}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def merged(name: str, weight: torch.Tensor, adapter: dict[str, torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    module = "base_model.model." + name.removesuffix(".weight")
    if f"{module}.lora_A.weight" not in adapter:
        return weight
    a, b = (adapter[f"{module}.lora_{side}.weight"].to(dtype) for side in "AB")
    total = weight.to(dtype).addmm_(b, a, alpha=SCALE)
    if (magnitude := adapter.get(f"{module}.lora_magnitude_vector")) is not None:
        total *= magnitude[:, None] / total.norm(dim=1, keepdim=True)
    return total.to(weight.dtype)


def mean_of(weights: list[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    total = weights[0].to(dtype)
    for weight in weights[1:]:
        total += weight
    return total.div_(len(weights)).to(weights[0].dtype)


def result_of(
    job: str, name: str, weights: list[torch.Tensor], adapter: dict[str, torch.Tensor], dtype: torch.dtype
) -> dict[str, torch.Tensor]:
    if job == "mean":
        return {name: mean_of(weights, dtype)}
    weight = merged(name, weights[0], adapter, dtype)
    if job == "lora" or not name.endswith("_proj.weight"):
        return {name: weight}
    return {name + suffix: part for suffix, part in compress(weight, SCHEMES[SCHEME]).items()}


def sources_of(job: str, folder: Path) -> list[Path]:
    return [folder / name for name in (MODELS if job == "mean" else MODELS[:1])]


def peer(job: str, folder: Path, sync: bool) -> None:
    start = time.perf_counter()
    adapter = load_file(folder / "adapter/adapter_model.safetensors")
    for file in sorted(folder.glob("model/*.safetensors")):
        contents = [load_file(source / file.name) for source in sources_of(job, folder)]
        stored: dict[str, torch.Tensor] = {}
        for name in contents[0]:
            stored |= result_of(job, name, [content[name] for content in contents], adapter, torch.float32)
        save_file(stored, folder / "theirs" / file.name, {"format": "pt"})
    if sync:
        os.sync()
    print(time.perf_counter() - start)


def is_right(job: str, folder: Path) -> bool:
    """Compare one layer with float64 arithmetic. PyTorch rounds that to bfloat16 twice, so a rare value may differ."""
    adapter = load_file(folder / "adapter/adapter_model.safetensors")
    weight_map = json.loads((folder / "model/model.safetensors.index.json").read_text())["weight_map"]
    for name in (name for name in weight_map if ".layers.0." in name):
        weights = [safe_open(source / weight_map[name], "pt").get_tensor(name) for source in sources_of(job, folder)]
        for part, want in result_of(job, name, weights, adapter, torch.float64).items():
            got = safe_open(folder / "ours" / weight_map[name], "pt").get_tensor(part)
            if float((got.float() != want.float()).float().mean()) > 1e-3:
                return False
    return True


def floor_of(job: str, folder: Path, sizes: dict[str, int], args: argparse.Namespace) -> float:
    """Time reading every input once, and writing as much as the output, by the faster of buffered and direct I/O."""
    first, *others = sources_of(job, folder)
    ours = folder / "ours"
    best = timing.floor({first / name: size for name, size in sizes.items()}, emptied(ours), sync=args.sync)
    if args.sync:
        emptied(ours)
        best = min(best, sum(timing.direct_floor(first / name, size, ours, cold=False) for name, size in sizes.items()))
    return best + sum(timing.floor({other / name: 0 for name in sizes}, emptied(ours), sync=False) for other in others)


def race(job: str, folder: Path, args: argparse.Namespace) -> bool:
    flags = {"lora": ["--lora", "adapter"], "lora+fp8": ["--lora", "adapter", "--quantize", SCHEME], "mean": ["--join", "mean"]}
    sync = [] if args.sync else ["--no-sync"]
    command = [args.tproc, "convert", *map(str, sources_of(job, folder)), "-o", "ours/", *flags[job], *sync]
    script = [sys.executable, os.path.abspath(__file__), "--tproc", args.tproc, "--jobs", job, "--peer", str(folder), *sync]
    peers, floors, runs = [], [], []
    for _ in range(args.rounds):
        run, printed = timing.measure(script, emptied(folder / "theirs").parent)
        peers.append(Run(float(printed), run.peak_mib))
        sizes = {file.name: file.stat().st_size for file in (folder / "theirs").iterdir()}
        emptied(folder / "theirs")
        floors.append(floor_of(job, folder, sizes, args))
        runs.append(timing.measure(command, emptied(folder / "ours").parent)[0])
    result = Duel(min(peers), min(floors), Run(min(runs).seconds, max(run.peak_mib for run in runs)), is_right(job, folder))
    emptied(folder / "ours")
    return result.report(job, "PyTorch", slow=result.lead < LEAST_SPEEDUP[job])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, type=os.path.abspath, help="the binary")
    parser.add_argument("--jobs", nargs="+", choices=LEAST_SPEEDUP, default=list(LEAST_SPEEDUP))
    parser.add_argument("--gigabytes", type=float, default=8, help="the least size of the model; needs 4.2 times that on disk")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--dora", action="store_true")
    parser.add_argument("--no-sync", dest="sync", action="store_false", help="nobody waits for the disk")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(timing.THREADS)
    if args.peer:
        peer(args.jobs[0], args.peer, args.sync)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder / "model", args.gigabytes)
        generate_adapter(folder / "adapter", args.gigabytes, args.rank, args.dora)
        size = sum(file.stat().st_size for file in folder.glob("model/*"))
        print(f"{size / 1e9:.2f} GB of bfloat16, rank {args.rank}, {timing.THREADS} threads", flush=True)
        held = []
        for job in args.jobs:
            for seed, source in enumerate(sources_of(job, folder)):
                if not source.exists():
                    generate(source, args.gigabytes, seed)
            held.append(race(job, folder, args))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
