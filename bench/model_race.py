"""Time tproc against PyTorch, one weights file at a time, and against the I/O floor, on a generated bfloat16 model.

Each figure is the best of --rounds, without waiting for the disk; the page cache is warm as far as memory allows.
PyTorch's time leaves out its import. Needs torch, safetensors and GNU time. Exits 1 if a file differs or a target is missed.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file

import timing
from duel import duel

LEAST_SPEEDUP = 5
FLOOR_RATIO = 2.5


class Scheme(NamedTuple):
    divisor: float
    block: tuple[int, int] | None = None  # one row if None
    bits: int | None = None  # float8 if None
    packed: bool = False


SCHEMES = {
    "fp8-dynamic": Scheme(448),
    "fp8-block": Scheme(448, (128, 128)),
    "w8a8": Scheme(127.5, bits=8),
    "w8a16": Scheme(127.5, bits=8, packed=True),
    "w4a16": Scheme(7.5, (1, 128), bits=4, packed=True),
}


def shapes(gigabytes: float) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Give the shallowest Llama of at least that size, with Mistral 7B's widths unless it is small."""
    width = 4096 if gigabytes >= 3 else 2048
    hidden, vocabulary = width * 7 // 2, width * 125 // 16
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (width // 4, width),
        "self_attn.v_proj": (width // 4, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    layers = math.ceil((gigabytes * 1e9 / 2 - 2 * vocabulary * width) / sum(map(math.prod, layer.values())))
    yield "model.embed_tokens.weight", (vocabulary, width)
    for i in range(max(layers, 1)):
        yield from ((f"model.layers.{i}.{name}.weight", shape) for name, shape in layer.items())
    yield "model.norm.weight", (width,)
    yield "lm_head.weight", (vocabulary, width)


def generate(folder: Path, gigabytes: float, seed: int = 0) -> None:
    """Write files of at most a quarter of the model. Each weight is another window on one pool of normal values."""
    groups: list[dict[str, tuple[int, ...]]] = [{}]
    for name, shape in shapes(gigabytes):
        if groups[-1] and 2 * sum(map(math.prod, [*groups[-1].values(), shape])) > gigabytes * 1e9 / 4:
            groups.append({})
        groups[-1][name] = shape
    spare = 1 << 20
    torch.manual_seed(seed)
    pool = (torch.randn(max(math.prod(shape) for _, shape in shapes(gigabytes)) + spare) * 0.02).bfloat16()
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for i, group in enumerate(groups):
        file = f"model-{i + 1:05}-of-{len(groups):05}.safetensors"
        windows = {name: pool[int(torch.randint(spare, ())) :][: math.prod(shape)].view(shape) for name, shape in group.items()}
        save_file({name: window.clone() for name, window in windows.items()}, folder / file, {"format": "pt"})
        weight_map |= dict.fromkeys(group, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "dtype": "bfloat16"}))


def compress(weight: torch.Tensor, scheme: Scheme) -> dict[str, torch.Tensor]:
    """Do compressed-tensors' arithmetic in as few passes as eager PyTorch allows; the library itself takes more."""
    rows, columns = weight.shape
    height, width = scheme.block or (1, columns)
    blocks = weight.view(rows // height, height, columns // width, width)
    scale = blocks.abs().amax((1, 3), keepdim=True) / scheme.divisor
    scale[scale == 0] = torch.finfo(scale.dtype).eps
    quotient, parts = (blocks / scale).view(rows, columns), {"_scale": scale[:, 0, :, 0].contiguous()}
    if scheme.bits is None:
        return parts | {"": quotient.clamp_(-448, 448).to(torch.float8_e4m3fn)}
    half = 1 << scheme.bits - 1
    codes = quotient.clamp_(-half, half - 1).round_().to(torch.int8)
    if not scheme.packed:
        return parts | {"": codes}
    offset = codes.view(torch.uint8).add_(half)
    if scheme.bits == 4:
        offset = offset[:, 0::2] | offset[:, 1::2] << 4
    return parts | {"_packed": offset.view(torch.int32), "_shape": torch.tensor(weight.shape)}


def peer(source: Path, output: Path, scheme: Scheme) -> None:
    start = time.perf_counter()
    for file in sorted(source.glob("*.safetensors")):
        stored: dict[str, torch.Tensor] = {}
        for name, weight in load_file(file).items():
            parts = compress(weight, scheme) if name.endswith("_proj.weight") else {"": weight}
            stored |= {name + suffix: part for suffix, part in parts.items()}
        save_file(stored, output / file.name, {"format": "pt"})
    print(time.perf_counter() - start)


def race(source: Path, scheme: str, args: argparse.Namespace) -> bool:
    peer = [sys.executable, os.path.abspath(__file__), "--tproc", args.tproc, "--schemes", scheme, "--peer", str(source)]
    result = duel(source, peer, args.tproc, scheme, args.rounds, peer_prints_time=True)
    return result.report(scheme, "PyTorch", slow=result.lead < LEAST_SPEEDUP or result.over_floor > FLOOR_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tproc", required=True, type=os.path.abspath, help="the binary")
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=list(SCHEMES))
    parser.add_argument("--gigabytes", type=float, default=8, help="the least size of the model; needs 2.2 times that on disk")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(timing.THREADS)
    if args.peer:
        peer(args.peer, args.peer.with_name("theirs"), SCHEMES[args.schemes[0]])
        return
    with tempfile.TemporaryDirectory() as folder:
        generate(source := Path(folder, "model"), args.gigabytes)
        size = sum(file.stat().st_size for file in source.iterdir())
        print(f"{size / 1e9:.2f} GB of bfloat16, {timing.THREADS} threads", flush=True)
        held = [race(source, scheme, args) for scheme in args.schemes]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
