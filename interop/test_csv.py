"""CSV text reads back to the same bits in NumPy and pandas."""

import io

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import torch
from command import convert, refusal

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
# The shortest digits of the first give its neighbour when they are read through float64.
HARD_SINGLES = [0x15AE43FD, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x80000000, 0x7F800000, 0xFF800000]


def text_of(x, *options):
    file = io.BytesIO()
    np.save(file, x)
    return convert("-", "-o", "-", "--output-format=csv", *options, stdin=file.getvalue()).decode()


def loadtxt(text, kind):
    return np.loadtxt(io.StringIO(text), kind, delimiter=",", ndmin=2)


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), header=None, **options).to_numpy()


def noise(kind, rows=2000):
    return np.frombuffer(np.random.default_rng(0).bytes(rows * 64 * np.dtype(kind).itemsize), kind).reshape(-1, 64).copy()


def every(kind):
    size = np.dtype(kind).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(kind).reshape(-1, 16)


def assert_same_bits(got, want):
    """Compare all but the payloads of NaNs."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    with np.errstate(invalid="ignore"):
        nan = np.isnan(want)
        np.testing.assert_array_equal(np.isnan(got), nan)
    bits = f"u{want.itemsize}"
    np.testing.assert_array_equal(got[~nan].view(bits), want[~nan].view(bits))


@pytest.mark.parametrize("kind", INTEGERS)
def test_integers(kind):
    x = noise(kind)
    x >>= np.arange(64, dtype=kind) % (8 * x.itemsize)
    x[0, :3] = np.iinfo(kind).min, np.iinfo(kind).max, 0
    text, want = text_of(x), io.StringIO()
    np.savetxt(want, x, fmt="%d", delimiter=",")
    assert text == want.getvalue()
    assert_same_bits(loadtxt(text, kind), x)
    assert_same_bits(read_csv(text, dtype=kind), x)


def test_booleans():
    x = noise("u1", 10) > 127
    assert_same_bits(loadtxt(text_of(x), bool), x)
    assert_same_bits(read_csv(text_of(x), dtype=bool), x)


@pytest.mark.parametrize("kind", ["f2", "f4"])
def test_floats_that_are_read_through_float64(kind):
    x = every(kind) if kind == "f2" else noise(kind)
    if kind == "f4":
        x[0, : len(HARD_SINGLES)] = np.array(HARD_SINGLES, "u4").view(kind)
        x[1000:] = np.random.default_rng(1).standard_normal((1000, 64)) * np.logspace(-6, 17, 64)
    text = text_of(x)
    assert_same_bits(loadtxt(text, kind), x)
    assert_same_bits(read_csv(text).astype(kind), x)
    assert_same_bits(read_csv(text, dtype="f4").astype(kind), x)
    np.testing.assert_array_equal(np.signbit(loadtxt(text, kind)), np.signbit(x))


def test_float64_is_written_as_repr_does():
    x = noise("f8")
    x[1000:] = np.random.default_rng(1).standard_normal((1000, 64)) * np.logspace(-6, 30, 64)
    x[0, :4] = -0.0, np.inf, 5e-324, 1e23
    text = text_of(x)
    want = "".join(",".join(map(repr, row)) + "\n" for row in x.tolist())
    assert text.replace("-NaN", "nan").replace("NaN", "nan") == want
    assert_same_bits(loadtxt(text, "f8"), x)
    assert_same_bits(read_csv(text, float_precision="round_trip"), x)


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_small_float(name):
    x = every(getattr(ml_dtypes, name))
    text = text_of(x.view(f"V{x.itemsize}"), f"--dtype={name}")
    for wide in (loadtxt(text, "f8"), loadtxt(text, "f4"), read_csv(text)):
        assert_same_bits(wide.astype(x.dtype), x)
        narrowed = torch.tensor(wide).contiguous().to(getattr(torch, name))
        assert_same_bits(narrowed.view(torch.uint8).numpy().view(x.dtype), x)


def test_float16_has_the_digits_that_numpy_prints():
    x = every("f2").ravel()
    x = x[np.isfinite(x)]
    x = x[x != np.trunc(x)]
    assert [float(line) for line in text_of(x).split()] == [float(np.format_float_scientific(v)) for v in x]


def test_whole_floats_stay_floats():
    x = np.array([[-0.0, 1], [2, 3]], "f4")
    assert_same_bits(read_csv(text_of(x)), x.astype("f8"))


@pytest.mark.parametrize("shape", [(), (1,), (5,), (1, 5), (5, 1), (2, 300_000), (300_000, 2)], ids=str)
def test_shapes(shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    want = io.StringIO()
    np.savetxt(want, np.atleast_1d(x.T), fmt="%d", delimiter=",")
    assert text_of(x, "--transpose={}") == want.getvalue()


@pytest.mark.parametrize("kind", ["c8", "M8[s]", "U3"])
def test_other_types_are_refused(kind, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(3, kind))
    assert "csv holds booleans, integers and floats" in refusal(tmp_path / "x.npy", output=tmp_path / "x.csv")
