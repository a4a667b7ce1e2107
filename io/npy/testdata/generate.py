"""Write this folder's files with NumPy. A copy of NAME.npy must equal NAME.want if there is one, else NAME.npy."""

import io
from pathlib import Path

import ml_dtypes
import numpy as np

HERE = Path(__file__).parent


def save(name: str, x: np.ndarray, version: tuple[int, int] | None = None) -> None:
    given, want = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array(given, x, version)
    is_swapped = x.dtype.byteorder == ">"
    np.save(want, x.astype(x.dtype.newbyteorder("<") if is_swapped else x.dtype, order="C"))
    (HERE / f"{name}.npy").write_bytes(given.getvalue())
    if want.getvalue() != given.getvalue():
        (HERE / f"{name}.want").write_bytes(want.getvalue())


counting = np.arange(24).reshape(2, 3, 4)
save("bool", counting % 3 == 0)
save("float16", counting.astype("f2"))
save("bfloat16", counting.astype(ml_dtypes.bfloat16))
save("scalar", np.array(2.5))
save("empty", np.zeros((1000000, 0, 3), "f4"))
save("rank32", np.ones((1,) * 31 + (2,), "u1"))
save("full_padding", np.zeros((0,) + (10,) * 8 + (1,) * 3, "i1"))
save("version2", counting.astype("i2"), (2, 0))
save("version3", counting.astype("u4"), (3, 0))
save("big_fortran", np.asfortranarray(counting.astype(">f8")))
save("big_complex", (counting[0] + 1j).astype(">c8"))
save("big_text", np.array(["a", "żółw"], ">U4"))
save("big_datetime", np.array(["2001-02-03", "NaT"], ">M8[25ms]"))
save("bytes", np.array([b"abc", b"d"]))
save("record", np.ones(2, [(("title", "it's"), ">i2"), ("é", [("x", "f4", (2, 3)), ("y", "S2")], (2,))]))
save("record_padded", np.zeros(2, np.dtype([("a", "u1"), ("b", "f8")], align=True)))
save("record_utf8", np.ones(1, [("名前", "u1")]))
