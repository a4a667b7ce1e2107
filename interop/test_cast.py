"""Every pair of types, against NumPy and ml_dtypes."""

import functools

import numpy as np
import pytest
from command import convert, flags, refusal

import files
import reference
from reference import FLOATS, INTEGERS, ML_TYPES, TYPES, dtype

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def exact(x):
    """Widen to a type that holds every value of every other."""
    return (x.astype(np.float32) if x.dtype.name in ML_TYPES else x).astype(np.longdouble)


@functools.cache
def samples(kind):
    """Every pattern of a narrow type. Of a wide one: noise, and the ties and limits of the others with their neighbours."""
    width = dtype(kind).itemsize
    if kind == "bool":
        return np.arange(99) % 3 == 0
    if width <= 2:
        return np.arange(1 << 8 * width, dtype=f"u{width}").view(dtype(kind))
    grids = [np.unique(exact(samples(narrow))) for narrow in ("float16", *ML_TYPES)]
    powers = np.longdouble(2) ** np.arange(65)
    edges = [*grids, *((g[1:] + g[:-1]) / 2 for g in grids), [464, 61440, 65520], powers, powers - 0.5, powers * (1 + 2.0**-24)]
    points = np.concatenate([edge[:: 1 + len(edge) // 4000] for edge in edges])
    points = np.concatenate([points, -points, [np.inf, -np.inf, np.nan]])
    noise = np.frombuffer(np.random.default_rng(0).bytes(4000 * width), kind)
    if kind in FLOATS:
        x = points.astype(kind)
        return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf), noise])
    low, high = reference.limits(kind)
    x = points[(points >= low) & (points <= high)].astype(kind)
    return np.concatenate([x, x + 1, x - 1, noise])


def expected(x, to, rounding=None):
    """Return the saturating cast, and which values fit without it."""
    value, (low, high) = exact(x), reference.limits(to)
    if to == "bool":
        return value != 0, np.ones(len(x), bool)
    if to in INTEGERS:
        whole = {None: np.trunc, "even": np.rint, "away": reference.round_away}[rounding](value)
        low, high = np.array([low, high], to).astype(np.longdouble)
        return np.nan_to_num(whole).clip(low, high).astype(to), (whole >= low) & (whole <= high)
    y = reference.cast(x, to)
    fit = np.isfinite(exact(y)) | np.isnan(value) | (np.isinf(value) & (to != "float8_e4m3fn"))
    y[~fit] = np.copysign(high, value[~fit]).astype(np.float64)
    return y, fit


def cast(folder, x, **options):
    files.save(folder / "x.safetensors", {"x": x})
    convert(folder / "x.safetensors", "-o", folder / "y.npy", *flags([{"cast": options}]))
    return files.load(folder / "y.npy", options["to"])["x"]


def check(got, want):
    """Compare bits, except that the libraries differ on a NaN's payload."""
    assert got.dtype == want.dtype
    nan = np.isnan(exact(want))
    assert (np.isnan(exact(got)) == nan).all()
    assert not files.difference({"x": got[~nan]}, {"x": want[~nan]})


@pytest.mark.parametrize("to", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_pair(tmp_path, source, to):
    x = samples(source)
    want, fit = expected(x, to)
    check(cast(tmp_path, x[fit], to=to), want[fit])
    if fit.all():
        return
    check(cast(tmp_path, x, to=to, overflow="saturate"), want)
    message = refusal(tmp_path / "x.safetensors", "--cast", to, output=tmp_path / "z.npy")
    assert f"does not fit {to}" in message
    assert not fit[int(message.split(" at [")[1].split("]")[0])]
    if to in FLOATS:
        check(cast(tmp_path, x, to=to, overflow="inf"), reference.cast(x, to))
    elif source in INTEGERS:
        check(cast(tmp_path, x, to=to, overflow="wrap"), x.astype(to))


@pytest.mark.parametrize("rounding", ["even", "away"])
@pytest.mark.parametrize("to", INTEGERS)
@pytest.mark.parametrize("source", FLOATS)
def test_rounding(tmp_path, source, to, rounding):
    x = samples(source)
    check(cast(tmp_path, x, to=to, rounding=rounding, overflow="saturate"), expected(x, to, rounding)[0])


@pytest.mark.parametrize("to", FLOATS)
def test_numpy_nan_keeps_the_bits_that_the_libraries_give(tmp_path, to):
    x = np.float32([np.nan, -np.nan] * 40)
    assert cast(tmp_path, x, to=to).tobytes() == x.astype(dtype(to)).tobytes()
