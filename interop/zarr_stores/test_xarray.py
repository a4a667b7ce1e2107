"""xarray opens what tproc makes of a dataset, and finds what its own methods give."""

import json

import numpy as np
import pytest
import xarray as xr
import zarr
from command import convert, refusal

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore::zarr.errors.UnstableSpecificationWarning")
AXES = ("time", "lat", "lon")
FORMATS = {2: "--output-format=zarr-v2", 3: "--output-format=zarr"}
each_version = pytest.mark.parametrize("version", [2, 3])
each_pair_of_versions = pytest.mark.parametrize(("old", "new"), [(2, 2), (2, 3), (3, 2), (3, 3)])


def weather(first_day=0):
    """Has a packed variable, one with a _FillValue, bounds, and coordinates of 0, 1 and 2 axes."""
    random = np.random.default_rng(first_day)
    tas, pr, packed = (random.integers(0, 40, (6, 4, 5)).astype(np.float32) for _ in range(3))
    tas[1, 2] = pr[2, 1] = packed[3, 0] = np.nan
    lat = np.array([0.0, 10, 20, 30])
    data = xr.Dataset(
        {"tas": (AXES, tas, {"units": "K"}), "pr": (AXES, pr), "packed": (AXES, packed / 4)},
        coords={
            "time": np.datetime64("2024-01-01", "ns") + np.arange(first_day, first_day + 6) * np.timedelta64(1, "D"),
            "lat": lat,
            "lon": np.arange(5),
            "lat_bounds": (("lat", "side"), np.stack([lat - 5, lat + 5], 1)),
            "area": (("lat", "lon"), np.arange(20.0).reshape(4, 5)),
            "height": 2.0,
        },
        attrs={"title": "weather"},
    )
    data.lat.encoding = {"bounds": "lat_bounds"}
    data.time.encoding = {"units": "days since 2024-01-01"}
    data.tas.encoding = {"chunks": (4, 3, 2)}
    data.pr.encoding = {"_FillValue": -9999.0}
    data.packed.encoding = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 1.0, "_FillValue": -99}
    return data


def saved(data, path, version=3):
    data.to_zarr(path, zarr_format=version, consolidated=True)
    return path


def opened(path):
    """Read by the consolidated metadata, which must agree with the rest."""
    data = xr.load_dataset(path, engine="zarr", consolidated=True, decode_coords="all")
    xr.testing.assert_identical(data, xr.load_dataset(path, engine="zarr", consolidated=False, decode_coords="all"))
    return data


def converted(tmp_path, data, *flags, old=3, new=3):
    convert(saved(data, tmp_path / "x.zarr", old), "-o", tmp_path / "y.zarr", FORMATS[new], *flags)
    return opened(tmp_path / "y.zarr")


def refused(tmp_path, data, *flags):
    return refusal(saved(data, tmp_path / "x.zarr"), *flags, output=tmp_path / "y.zarr")


def transposed(data):
    return data.assign({name: x.variable.transpose("lon", "time", "lat") for name, x in data.data_vars.items()})


TRANSPOSE = "--transpose={axes: [2, 0, 1], only: '*'}"
BACKWARDS = slice(None, None, -1)
MOVES = {
    "copy": ([], lambda d: d),
    "transpose": ([TRANSPOSE], transposed),
    "reverse": (["--reverse={axes: 1, only: '*'}"], lambda d: d.isel(lat=BACKWARDS)),
    "reverse a coordinate": (["--reverse={only: lat}"], lambda d: d.isel(lat=BACKWARDS)),
    "slice": (["--slice={index: '1:, ::-1, :3', only: '*'}"], lambda d: d.isel(time=slice(1, None), lat=BACKWARDS, lon=slice(3))),
    "index": (["--slice=2"], lambda d: d.isel(time=2)),
    "index one variable": (["--slice={index: ':, 1, -1', only: tas}"], lambda d: d.isel(lat=1, lon=-1)),
    "index the last day left": (["--slice=3:4", "--slice=0"], lambda d: d.isel(time=3)),
    "take": (["--take={index: [3, 0, 0], axis: 2, only: pr}"], lambda d: d.isel(lon=[3, 0, 0])),
    "transpose and slice": ([TRANSPOSE, "--slice=:2"], lambda d: transposed(d).isel(lon=slice(2))),
    "rename": (["--rename={from: ^lon$, to: x}", "--rename={from: ^area$, to: size}"], lambda d: d.rename(lon="x", area="size")),
    "pick": (["--tensors=pr"], lambda d: d.drop_vars(["tas", "packed"])),
    "cast": (["--cast={to: float64, only: '*'}"], lambda d: d),
    "rechunk": (["--chunks=2,2,-1", "--compression=blosc-lz4"], lambda d: d),
}


@each_pair_of_versions
@pytest.mark.parametrize("name", MOVES)
def test_moves(tmp_path, name, old, new):
    flags, move = MOVES[name]
    xr.testing.assert_identical(converted(tmp_path, weather(), *flags, old=old, new=new), move(weather()))


def test_shuffle(tmp_path):
    got = converted(tmp_path, weather(), "--shuffle=1")
    assert not got.indexes["time"].is_monotonic_increasing
    xr.testing.assert_identical(got.sortby("time"), weather())


def test_take_by_a_scalar(tmp_path):
    np.save(tmp_path / "index.npy", 4)
    xr.testing.assert_identical(converted(tmp_path, weather(), f"--take={tmp_path / 'index.npy'}"), weather().isel(time=4))


def test_variables_with_other_axes_follow(tmp_path):
    data = weather().assign(height_of_land=weather().area.variable.T)
    got = converted(tmp_path, data, "--slice={index: '1, 1:3', only: tas}")
    xr.testing.assert_identical(got, data.isel(time=1, lat=slice(1, 3)))


@each_pair_of_versions
def test_concat(tmp_path, old, new):
    parts = [weather(0), weather(6)]
    inputs = [saved(part, tmp_path / f"{i}.zarr", old) for i, part in enumerate(parts)]
    convert(*inputs, "--join=concat", "-o", tmp_path / "y.zarr", FORMATS[new])
    xr.testing.assert_identical(opened(tmp_path / "y.zarr"), xr.concat(parts, "time", coords="minimal", compat="equals"))


@pytest.mark.parametrize("join", ["mean", "stack"])
def test_members_of_an_ensemble(tmp_path, join):
    parts = [weather()[["tas"]], weather()[["tas"]].assign(tas=lambda d: d.tas.copy(data=d.tas.data * 3))]
    parts = [part.drop_encoding() for part in parts]
    inputs = [saved(part, tmp_path / f"{i}.zarr") for i, part in enumerate(parts)]
    convert(*inputs, f"--join={join}", "-o", tmp_path / "y.zarr")
    want = xr.concat(parts, "concat_dim", coords="minimal", compat="equals")
    xr.testing.assert_equal(opened(tmp_path / "y.zarr"), want.mean("concat_dim") if join == "mean" else want)


def test_joins_that_would_mislead_are_refused(tmp_path):
    first = saved(weather(), tmp_path / "first.zarr")
    later = weather(6)
    later.time.encoding = {"units": "days since 2024-01-07"}
    others = {"units": later, "lacks the dimension": weather(6).assign_coords(lon=np.arange(1, 6))}
    for i, (cause, other) in enumerate(others.items()):
        assert cause in refusal(first, saved(other, tmp_path / f"{i}.zarr"), "--join=concat", output=tmp_path / "y.zarr")
    same = saved(weather(), tmp_path / "same.zarr")
    assert "_FillValue" in refusal(first, same, "--join=mean", "--tensors=pr", output=tmp_path / "y.zarr")


@each_version
def test_quantize(tmp_path, version):
    data = weather().drop_vars(["pr", "packed"]).fillna(0)
    got = converted(tmp_path, data, "--quantize={to: int8, axis: 0}", old=version, new=version)
    scale = abs(data.tas).max(["lat", "lon"]).to_numpy().reshape(-1, 1, 1) / np.float32(127)
    assert got.tas.dtype == np.int8
    xr.testing.assert_equal(got.tas, data.tas.copy(data=np.rint(data.tas.data / scale)))
    convert(tmp_path / "y.zarr", "-o", tmp_path / "z.zarr", "--dequantize={}", "--reverse=1")
    xr.testing.assert_equal(opened(tmp_path / "z.zarr"), data.assign(tas=got.tas * scale).isel(lat=BACKWARDS))


@each_pair_of_versions
def test_zeros_and_empty_strings_do_not_become_missing(tmp_path, old, new):
    values = {"complex": [0j, 1j], "count": [0, 1], "flag": [False, True], "text": ["", "a"], "bytes": [b"", b"a"]}
    data = xr.Dataset({name: ("x", np.array(each)) for name, each in values.items()})
    data["marked"] = xr.Variable("x", [np.nan, 2j], encoding={"_FillValue": 5 + 0j})
    xr.testing.assert_identical(converted(tmp_path, data, old=old, new=new), data)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--normalize={mean: 1, std: 2, only: packed}"], "scale_factor"),
        (["--clip={min: 0, only: pr}"], "_FillValue"),
        (["--cast={to: float16, only: pr}"], "_FillValue"),
        (["--cast={to: float16, only: pr}", "--cast={to: float32, only: pr}"], "_FillValue"),
        (["--cast={to: int8, overflow: saturate, only: packed}"], "scale_factor"),
        (["--rename={from: ^tas$, to: daily/tas}"], "another group than its coordinate"),
        (["--fuse={from: [tas, pr], to: both, axis: 0}"], "_FillValue"),
        (["--pad={shape: [8, -1, -1], only: '*'}"], '"time"'),
        (["--pad={shape: [8, -1, -1], only: '*'}", "--slice=4:"], "cannot follow"),
        (["--slice={index: ':2', skip: pr}"], "cannot be skipped"),
        (["--rename={from: ^lon$, to: side}"], "both be named"),
    ],
)
def test_stages_that_would_mislead_are_refused(tmp_path, flags, cause):
    assert cause in refused(tmp_path, weather(), *flags)


def test_a_new_axis_gets_a_name_that_is_free(tmp_path):
    data = xr.Dataset({"v": (("v_dim_0",), [1, 2])})
    assert converted(tmp_path, data, "--slice=None, :").v.sizes == {"v_dim_0_": 1, "v_dim_0": 2}


def tree(first_day=0):
    """The groups share lat, and each of a and b has a time of its own."""
    time = np.arange(first_day, first_day + 3)
    values = np.arange(6.0).reshape(3, 2) + first_day
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(coords={"lat": [10, 20]}, attrs={"title": "root"}),
            "a": xr.Dataset({"v": (("time", "lat"), values)}, {"time": time}, {"title": "a"}),
            "a/deep": xr.Dataset({"w": (("time", "lat"), values * 2)}),
            "b": xr.Dataset({"v": (("time", "lat"), -values)}, {"time": time * 10}),
            "empty": xr.Dataset(attrs={"title": "empty"}),
        }
    )


def opened_tree(path):
    return xr.open_datatree(path, engine="zarr", consolidated=True).load()


@each_pair_of_versions
def test_groups(tmp_path, old, new):
    convert(saved(tree(), tmp_path / "x.zarr", old), "-o", tmp_path / "y.zarr", "--slice=1:, ::-1", FORMATS[new])
    xr.testing.assert_identical(opened_tree(tmp_path / "y.zarr"), tree().isel(time=slice(1, None), lat=BACKWARDS))


def test_concat_of_groups(tmp_path):
    convert(saved(tree(0), tmp_path / "0.zarr"), saved(tree(3), tmp_path / "1.zarr"), "--join=concat", "-o", tmp_path / "y.zarr")
    got = opened_tree(tmp_path / "y.zarr")
    for name in ("a", "a/deep", "b"):
        xr.testing.assert_identical(got[name].to_dataset(), xr.concat([tree(day)[name].to_dataset() for day in (0, 3)], "time"))


def test_index_of_groups(tmp_path):
    convert(saved(tree(), tmp_path / "x.zarr"), "-o", tmp_path / "y.zarr", "--slice=:, 1")
    xr.testing.assert_identical(opened_tree(tmp_path / "y.zarr"), tree().isel(lat=1))


def test_a_group_that_is_renamed_keeps_its_attributes_and_coordinates(tmp_path):
    store, output = saved(tree(), tmp_path / "x.zarr"), tmp_path / "y.zarr"
    assert '"a/time"' in refusal(store, "--rename={from: ^a/, to: c/}", output=output)
    assert "both be named" in refusal(store, "--exclude=*/time", "--rename={from: ^b/v, to: a/u}", output=output)
    convert(store, "-o", output, "--rename={from: ^a/, to: c/, only: [a/v, a/time, a/deep/w]}")
    got = opened_tree(output)
    assert set(got.children) == {"b", "c", "empty"}
    xr.testing.assert_identical(got["c"].to_dataset(), tree()["a"].to_dataset())


def microscopy(path, version):
    """An OME-Zarr image of two levels, in a subgroup."""
    image = {"multiscales": [{"axes": [{"name": "y"}, {"name": "x"}], "datasets": [{"path": "0"}, {"path": "1"}]}]}
    attributes = image if version == 2 else {"ome": image}
    group = zarr.create_group(path, zarr_format=version).create_group("well", attributes=attributes)
    for level, extent in enumerate([4, 2]):
        group.create_array(str(level), data=np.arange(extent**2, dtype=np.float32).reshape(extent, extent))
    return attributes


@each_version
def test_ome_zarr_is_kept_or_refused(tmp_path, version):
    store, output = tmp_path / "x.zarr", tmp_path / "y.zarr"
    attributes = microscopy(store, version)
    stages = ["--transpose={only: '*'}", "--reverse={only: '*'}", "--slice=:1", "--quantize={to: int8, only: '*'}"]
    for flag in [*stages, "--exclude=well/1", "--rename={from: well, to: w}"]:
        assert "multiscales" in refusal(store, flag, FORMATS[version], output=output)
    assert "multiscales" in refusal(store, FORMATS[5 - version], output=output)
    convert(store, "-o", output, FORMATS[version], "--chunks=2,2", "--cast={to: uint8, only: '*'}")
    image = zarr.open_group(output, mode="r")["well"]
    assert json.dumps(image.attrs.asdict()) == json.dumps(attributes)
    assert image["1"][...].tolist() == [[0, 1], [2, 3]]


def with_static_variables(data):
    return data.assign(height_above_sea=(("lat", "lon"), np.arange(20.0).reshape(4, 5)), crs=7)


def test_a_join_keeps_static_variables_once_and_drops_attributes_that_differ(tmp_path):
    parts = [with_static_variables(weather(day)).assign_attrs(first_day=day) for day in (0, 6)]
    for part, top in zip(parts, (300, 400), strict=True):
        part.tas.attrs["valid_max"] = top
    convert(*(saved(part, tmp_path / f"{i}.zarr") for i, part in enumerate(parts)), "--join=concat", "-o", tmp_path / "y.zarr")
    options = {"data_vars": "minimal", "coords": "minimal", "compat": "equals", "combine_attrs": "drop_conflicts"}
    xr.testing.assert_identical(opened(tmp_path / "y.zarr"), xr.concat(parts, "time", **options))


@pytest.mark.parametrize("key", ["flag_meanings", "crs_wkt"])
def test_a_join_of_other_meanings_is_refused(tmp_path, key):
    parts = [with_static_variables(weather(day)) for day in (0, 6)]
    for part, text in zip(parts, ("land sea", "sea land"), strict=True):
        part.crs.attrs[key] = text
    inputs = [saved(part, tmp_path / f"{i}.zarr") for i, part in enumerate(parts)]
    assert key in refusal(*inputs, "--join=concat", output=tmp_path / "y.zarr")


def test_bounds_of_other_epochs_are_not_joined(tmp_path):
    inputs = []
    for year in (2000, 2001):
        time = ("time", [0, 1], {"units": f"days since {year}-01-01", "bounds": "edges"})
        data = xr.Dataset({"x": ("time", [1, 2]), "edges": (("time", "side"), [[0, 1], [1, 2]])}, {"time": time})
        inputs.append(saved(data, tmp_path / f"{year}.zarr"))
    assert "units" in refusal(*inputs, "--join=concat", "--exclude=time", output=tmp_path / "y.zarr")


@pytest.mark.parametrize("split", ["4", "[67%, 33%]"])
def test_a_split_repeats_what_lacks_the_dimension(tmp_path, split):
    data = with_static_variables(weather())
    convert(saved(data, tmp_path / "x.zarr"), "-o", tmp_path / "y{index}.zarr", f"--split={split}")
    xr.testing.assert_identical(opened(tmp_path / "y0.zarr"), data.isel(time=slice(4)))
    xr.testing.assert_identical(opened(tmp_path / "y1.zarr"), data.isel(time=slice(4, 6)))


def test_padding_of_packed_values_must_be_missing_data(tmp_path):
    data = weather()[["packed"]].drop_vars("time")
    assert "value: -99" in refused(tmp_path, data, "--pad={shape: [8, -1, -1]}")
    got = converted(tmp_path / "again", data, "--pad={shape: [8, -1, -1], value: -99}")
    xr.testing.assert_equal(got.packed, data.packed.pad(time=(0, 2)))


def test_dates_are_not_computed_on(tmp_path):
    assert "units" in refused(tmp_path, weather(), "--clip={min: 0, max: 2, only: time}")


@pytest.mark.parametrize(("index", "stays"), [("1:", True), (":, 1:", False)])
def test_a_transform_is_dropped_when_the_pixels_move(tmp_path, index, stays):
    data = weather()[["tas"]].assign_coords(crs=((), 0, {"GeoTransform": "0 1 0 0 0 -1"}))
    data.tas.encoding["grid_mapping"] = "crs"
    assert ("GeoTransform" in converted(tmp_path, data, f"--slice={index}").crs.attrs) == stays


def test_other_references_follow_new_names(tmp_path):
    data = weather()
    data.tas.attrs = {"ancillary_variables": "pr packed", "cell_measures": "area: area", "cell_methods": "time: mean"}
    renames = [
        f"--rename={{from: ^{old}$, to: {new}, only: {old}}}" for old, new in (("pr", "flag"), ("area", "a"), ("time", "t"))
    ]
    convert(saved(data, tmp_path / "x.zarr"), "-o", tmp_path / "y.zarr", "--exclude=packed", *renames)
    want = {"ancillary_variables": "flag", "cell_measures": "area: a", "cell_methods": "t: mean"}
    assert want.items() <= zarr.open_array(tmp_path / "y.zarr/tas").attrs.asdict().items()


def test_other_files_of_a_group_are_copied(tmp_path):
    zarr.create_group(saved(weather(), tmp_path / "x.zarr") / "OME")
    (tmp_path / "x.zarr/OME/METADATA.ome.xml").write_text("<OME/>")
    convert(tmp_path / "x.zarr", "-o", tmp_path / "y.zarr", "--compression=none")
    assert (tmp_path / "y.zarr/OME/METADATA.ome.xml").read_text() == "<OME/>"


def test_a_plate_cannot_lose_a_well(tmp_path):
    plate = zarr.create_group(tmp_path / "x.zarr", attributes={"ome": {"plate": {"wells": [{"path": "A/1"}, {"path": "A/2"}]}}})
    for well in ("A/1", "A/2"):
        plate.create_array(f"{well}/0", data=np.ones(2))
    assert '"A/2"' in refusal(tmp_path / "x.zarr", "--tensors=A/1/*", output=tmp_path / "y.zarr")
