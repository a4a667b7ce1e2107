"""The public stores under $TPROC_CORPUS read as zarr-python reads them, or are refused by name."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr
from command import convert, refusal
from random_stores import assert_same

CORPUS = os.environ.get("TPROC_CORPUS")
STORES = sorted(Path(CORPUS, "zarr").rglob("*.zarr")) if CORPUS else []


def arrays_in(path):
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return {"": root}
    return {name: node for name, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}


@pytest.mark.parametrize("path", STORES, ids=lambda path: "/".join(path.parts[-2:]))
def test_store(tmp_path, path):
    output = tmp_path / "y.zarr"
    for codec in ("zfpy", "bz2"):
        if codec in path.name:
            assert codec in refusal(path, output=output).replace(str(path), "")
            return
    if not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        assert "zarr.json" in refusal(path, output=output)
        path /= "group"
    convert(path, "-o", output)
    got, want = arrays_in(output), arrays_in(path)
    assert got.keys() == want.keys()
    for name, array in want.items():
        assert_same(np.asarray(got[name][...]), np.asarray(array[...]))
        assert got[name].attrs.asdict() == array.attrs.asdict()
