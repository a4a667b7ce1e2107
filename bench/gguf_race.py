"""Time tproc beside llama-quantize and the I/O floor on a generated F16 model.

Each figure is the best of --rounds, on a warm page cache and without waiting for the disk.
Needs llama.cpp, Python's gguf and GNU time. Exits 1 if a file differs or a target is missed.
"""

import argparse
import math
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop" / "models"))

from gguf_models import Model

import timing
from duel import duel

LEAST_SPEEDUP = {"q8_0": 2, "q4_0": 2, "q4_k_m": 4, "q5_k_m": 4, "q6_k": 4}
FLOOR_RATIO = 1.15  # this near the floor is fast enough, whatever the speedup


def model_of(gigabytes: float) -> Model:
    """Give the shallowest model of at least that size, with TinyLlama's widths unless it is small."""
    width = 2048 if gigabytes >= 1 else 1024
    model = Model(layers=1, width=width, hidden=width * 11 // 4, heads=32, key_heads=4, vocabulary=width * 125 // 8)
    while sum(2 * math.prod(shape) for _, shape in model.tensors()) < gigabytes * 1e9:
        model = replace(model, layers=model.layers + 1)
    return model


def race(source: Path, scheme: str, args: argparse.Namespace) -> bool:
    peer = [args.llama_quantize, str(source), f"theirs/{source.name}", scheme, str(timing.THREADS)]
    result = duel(source, peer, args.tproc, scheme, args.rounds)
    return result.report(scheme, "llama-quantize", slow=result.lead < LEAST_SPEEDUP[scheme] and result.over_floor > FLOOR_RATIO)


def main() -> None:
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, type=os.path.abspath, help="the binary")
    parser.add_argument("--llama-quantize", default=shutil.which("llama-quantize", path=search) or "llama-quantize")
    parser.add_argument("--schemes", nargs="+", choices=LEAST_SPEEDUP, default=list(LEAST_SPEEDUP))
    parser.add_argument("--gigabytes", type=float, default=2, help="the least size of the model")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = model_of(args.gigabytes).write(Path(folder, "model.gguf"))
        print(f"{source.stat().st_size / 1e9:.2f} GB of F16, {timing.THREADS} threads", flush=True)
        held = [race(source, scheme, args) for scheme in args.schemes]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
