"""An npy output is, byte for byte, what np.save writes."""

import io

import ml_dtypes
import numpy as np
import pytest
from command import convert, refusal

SHAPES = [(), (0,), (1,), (5,), (3, 0, 2), (1, 3), (10, 7), (123456, 1), (2, 3, 4, 5), (1,) * 30 + (2, 3)]
OPAQUE = ["<c8", "<c16", "<M8[ns]", "<m8[s]", "S3", "<U5", "V7", [("a", "<i2"), ("b", "<f4", (3,))], [("é", "u1")]]


def saved(x):
    file = io.BytesIO()
    np.save(file, np.asarray(x, order="C"))
    return file.getvalue()


def noise(shape, kind):
    kind = np.dtype(kind)
    return np.frombuffer(np.random.default_rng(0).bytes(int(np.prod(shape)) * kind.itemsize), kind).reshape(shape)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kind", ["u1", "<f2", "<i4", "<f8"])
def test_shapes(kind, shape):
    x = noise(shape, kind)
    assert convert("-", "-o", "-", "--transpose={}", stdin=saved(x)) == saved(x.T)


def test_header_padding_at_every_length():
    for rank in range(1, 33):
        for first in (1, 10, 100):
            x = np.zeros((first,) + (1,) * (rank - 1), "f4")
            assert convert("-", "-o", "-", stdin=saved(x)) == saved(x)


@pytest.mark.parametrize("kind", [*OPAQUE, ml_dtypes.bfloat16], ids=str)
def test_any_element_passes_through_layout_stages(kind):
    x = noise((33, 5, 17), kind)
    assert convert("-", "-o", "-", "--reverse=0", "--transpose=2,0,1", stdin=saved(x)) == saved(x[::-1].transpose(2, 0, 1))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["<f4", ">f2", ">i4", ">f8", ">c8", ">U3", ">M8[s]"])
def test_any_input_becomes_little_endian_c_order(tmp_path, kind, order, version):
    x = np.arange(7 * 11 * 13).reshape(7, 11, 13).astype(kind, order=order)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    convert(tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert (tmp_path / "y.npy").read_bytes() == saved(x.astype(x.dtype.newbyteorder("<")))


def test_a_cut_file_is_refused(tmp_path):
    (tmp_path / "x.npy").write_bytes(saved(np.zeros(100))[:-1])
    assert "x.npy" in refusal(tmp_path / "x.npy", output=tmp_path / "y.npy")
