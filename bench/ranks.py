"""Saves a distributed checkpoint from several processes of this machine."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

RANKS = 4


def shard(tensor: torch.Tensor, mesh: DeviceMesh, *axes: int) -> DTensor:
    """Cut a tensor that every rank has, along one of its axes for each axis of the mesh."""
    return distribute_tensor(tensor, mesh, [Shard(axis) for axis in axes], src_data_rank=None)


def save_rank(rank: int, store: str, state: Callable[[], dict[str, object]], folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    os.chdir(folder.parent)  # the metadata records the path
    dcp.save(state(), checkpoint_id=folder.name)
    dist.destroy_process_group()


def save(state: Callable[[], dict[str, object]], folder: Path) -> None:
    """Have each rank call state, which must be picklable, and save its part of the result."""
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(save_rank, (f"{scratch}/store", state, folder.absolute()), RANKS)
