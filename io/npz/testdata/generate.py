"""Write this folder's files with NumPy."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ARRAYS = {
    "layer/é": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
    "scalar": np.array(7, "u1"),
    "empty": np.zeros((0, 2), "f4"),
}

np.savez(HERE / "stored.npz", allow_pickle=False, **ARRAYS)
np.savez_compressed(HERE / "deflated.npz", allow_pickle=False, **ARRAYS)
np.savez(HERE / "mixed.npz", x=np.array(7, "u1"), objects=np.array([None]))
