"""inspect, stats and diff agree with NumPy. $TPROC is the path of the binary."""

import json
import os
import subprocess

import numpy as np
import pytest

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f4"]
SHAPES = [(), (0, 3), (7,), (40,), (2000,), (5, 31), (50, 60), (3, 4, 5), (9, 2, 80), (7, 7, 7, 7)]


def tproc(*arguments, stdin=None, status=0):
    result = subprocess.run([os.environ["TPROC"], *map(str, arguments)], input=stdin, capture_output=True, check=False)
    assert result.returncode == status, result.stderr.decode()
    return result.stdout.decode()


def tensors(*arguments, **options):
    return json.loads(tproc(*arguments, "--json", **options), parse_constant=pytest.fail)["tensors"]


def random(seed, dtype, shape, scale=1.0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    if dtype.kind == "f":
        return np.asarray(rng.normal(0.5, 1, shape) * scale).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_values_print_as_numpy(tmp_path, dtype):
    arrays = [random(seed, dtype, shape) for seed, shape in enumerate(SHAPES)]
    if np.dtype(dtype).kind == "f":
        scales = [1e-6, 1e-2, 30, 3e3] + ([] if dtype == "f2" else [1e7, 1e12, 1e30])
        arrays += [random(1, dtype, (6, 9), scale) for scale in scales]
        specials = [[1, np.nan, -np.inf], [np.nan, np.inf], [0.5, -0.0, 2], [1e-5, 1, np.nan], np.arange(30)]
        arrays += [np.array(values, dtype) for values in specials]
    np.savez(tmp_path / "a.npz", *arrays)
    shown = tproc("inspect", tmp_path / "a.npz", "--values").removesuffix("\n").split("\n\narr_")[1:]
    assert shown == [f"{i}\n{array!s}" for i, array in enumerate(arrays)]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (61, 67), (3, 701, 307), (300_001, 2)])
def test_stats(tmp_path, dtype, shape):
    x = random(2, dtype, shape)
    if x.dtype.kind == "f" and shape:
        x.flat[[3, 50, 51, 900, 901]] = np.nan, np.inf, np.inf, -np.inf, 0
    np.save(tmp_path / "c.npy", x)
    np.save(tmp_path / "f.npy", np.array(x, order="F"))
    got, fortran = tensors("stats", tmp_path / "c.npy", tmp_path / "f.npy")
    finite = x[np.isfinite(x)]
    assert (got["min"], got["max"]) == (finite.min().item(), finite.max().item())
    wide = finite.astype(np.float64)
    assert (got["mean"], got["std"]) == pytest.approx((wide.mean(), wide.std()), rel=1e-11)
    counts = [np.sum(x == 0), np.isnan(x).sum(), np.isposinf(x).sum(), np.isneginf(x).sum()]
    assert [got[key] for key in ("zeros", "nan", "posinf", "neginf")] == counts

    histogram = got["histogram"]
    assert fortran["histogram"] == histogram
    if shape:
        want, _ = np.histogram(wide, len(histogram["counts"]), (float(histogram["low"]), float(histogram["high"])))
        if histogram["sampled"]:
            np.testing.assert_allclose(np.divide(histogram["counts"], sum(histogram["counts"])), want / want.sum(), atol=0.006)
        else:
            assert histogram["counts"] == want.tolist()

    (piped,) = tensors("stats", "-", "--threads", 5, "--memory", "64MiB", stdin=(tmp_path / "c.npy").read_bytes())
    assert piped | {"file": got["file"], "name": got["name"]} == got


@pytest.mark.parametrize("first", ["u1", "i4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("second", ["i2", "i8", "f4", "f8"])
def test_diff(tmp_path, first, second):
    rng = np.random.default_rng(3)
    base = rng.uniform(10, 200, (501, 703))
    a, b = (base + rng.normal(0, 1, base.shape)).astype(first), base.astype(second)
    np.save(tmp_path / "a.npy", np.asfortranarray(a))
    np.savez_compressed(tmp_path / "b.npz", other=b)
    (got,) = tensors("diff", tmp_path / "a.npy", tmp_path / "b.npz", "--atol", 0.5, "--rtol", 0.01, status=1)
    a, b = a.astype(np.float64), b.astype(np.float64)
    error = np.abs(a - b)
    at = np.unravel_index(error.argmax(), error.shape)
    assert got["outside"] == np.sum(~np.isclose(a, b, rtol=0.01, atol=0.5))
    assert (got["max_error"], tuple(got["at"]), got["value_a"], got["value_b"]) == (error.max(), at, a[at], b[at])
    assert got["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-11)
    assert got["snr_db"] == pytest.approx(10 * np.log10(np.sum(b**2) / np.sum(error**2)), rel=1e-11)


def test_overall_snr(tmp_path):
    b = {"w": random(1, "f4", (501, 703)), "v": random(2, "f8", (40,), 30), "same": random(3, "f2", (9, 80))}
    a = {"w": b["w"].astype("f2"), "v": b["v"].astype("f2"), "same": b["same"]}
    ids = np.arange(100_000)
    np.savez(tmp_path / "a.npz", ids=ids, **a)
    np.savez(tmp_path / "b.npz", ids=ids, **b)
    x, y = (np.concatenate([array.ravel() for array in side.values()], dtype="f8") for side in (a, b))
    want = 10 * np.log10(np.sum(y**2) / np.sum((x - y) ** 2))
    command = "diff", tmp_path / "a.npz", tmp_path / "b.npz"
    assert json.loads(tproc(*command, "--json", status=1))["snr_db"] == pytest.approx(want, rel=1e-11)
    assert f"overall SNR: {want:.1f} dB in 3 of 4 tensors" in tproc(*command, status=1)
    tproc(*command, "--min-snr", want - 1e-6)
    tproc(*command, "--min-snr", want + 1e-6, status=1)


def test_one_tensor_cannot_hide_the_loss_of_another(tmp_path):
    w = random(1, "f4", (50, 70))
    for name, (constant, changed) in {"scalar": (np.float32(-1e9), w * 1.1), "mask": (np.full(9, 1e9, "f4"), w * 0)}.items():
        np.savez(tmp_path / f"a-{name}.npz", constant=constant, w=changed)
        np.savez(tmp_path / f"b-{name}.npz", constant=constant, w=w)
    for name, want in {"scalar": "overall SNR: 20.0 dB", "mask": "0 dB or less"}.items():
        assert want in tproc("diff", tmp_path / f"a-{name}.npz", tmp_path / f"b-{name}.npz", "--min-snr", 30, status=1)
