"""Write the files of this folder. Needs torch, numpy and safetensors, and PYTHONPATH=bench."""

import argparse
import collections
import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch.distributed.device_mesh import init_device_mesh

import ranks

HERE = Path(__file__).parent


def views() -> dict[str, torch.Tensor]:
    x = torch.arange(24.0).reshape(4, 6)
    return {
        "whole": x,
        "tied": x,
        "transposed": x.T,
        "slice": x[1:3, 2::2],
        "expanded": x[2].expand(3, 6),
        "windows": x.flatten().unfold(0, 4, 3),
        "scalar": x[3, 1],
        "empty": x[4:],
        "parameter": torch.nn.Parameter(torch.tensor([1.5, -2]).bfloat16()),
        "mask": x > 7,
        "ids": torch.tensor([-1, 1 << 40]),
        "complex": torch.tensor([1 + 2j]),
    }


def wholes() -> dict[str, torch.Tensor]:
    x = torch.arange(35.0).reshape(5, 7)
    return {"rows": x, "columns": x + 100, "blocks": (x + 200).half(), "replicated": x[0].long(), "empty": x[:0]}


def sharded() -> dict[str, object]:
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    state = wholes()
    cut = {
        "rows": ranks.shard(state["rows"], line, 0),
        "columns": ranks.shard(state["columns"], line, 1),
        "blocks": ranks.shard(state["blocks"], square, 0, 1),
    }
    return state | cut | {"epoch": 3}


def save_expected(tensors: dict[str, torch.Tensor], name: str) -> None:
    save_file({key: value.detach().contiguous().clone() for key, value in tensors.items()}, HERE / name)


if __name__ == "__main__":
    torch.save(views(), HERE / "views.pt")
    torch.save(views(), HERE / "views_legacy.pt", _use_new_zipfile_serialization=False)
    save_expected(views(), "views.safetensors")
    w = torch.ones(2)
    nested = {"model": collections.OrderedDict(w=w), "states": [{0: (w, 0.5)}], "epoch": 3, "args": argparse.Namespace(lr=0.1)}
    torch.save(nested, HERE / "nested.pt")
    odd = {
        "w": w,
        "sparse": torch.eye(2).to_sparse(),
        "quantized": torch.quantize_per_tensor(w, 0.5, 0, torch.qint8),
        "meta": torch.empty(2, device="meta"),
        "conj": torch.tensor([1j]).conj(),
        "array": np.ones(2),
        "module": torch.nn.Linear(1, 1, bias=False),
        "keyed": {(1, 2): w},
        "a": {"b": w},
        "a.b": w,
    }
    torch.save(odd, HERE / "odd.pt")
    shutil.rmtree(HERE / "sharded", ignore_errors=True)
    ranks.save(sharded, HERE / "sharded")
    save_expected(wholes(), "sharded.safetensors")
