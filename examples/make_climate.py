"""Write the examples' Zarr store. Needs xarray and zarr, which make_data.py does not."""

from pathlib import Path

import numpy as np
import xarray as xr

STORE = Path(__file__).parent / "data/climate.zarr"


def climate() -> xr.Dataset:
    """Six days on a coarse grid. It is warmest at the equator, and rains at random."""
    days = np.datetime64("2024-01-01", "s") + np.arange(6) * np.timedelta64(1, "D")
    lat = np.array([60.0, 20.0, -20.0, -60.0])
    lon = np.arange(0.0, 360.0, 45.0)
    random = np.random.default_rng(0)
    axes = ("time", "lat", "lon")
    shape = (len(days), len(lat), len(lon))
    tas = 250 + 50 * np.cos(np.radians(lat))[:, None] + random.standard_normal(shape)
    pr = random.exponential(3, shape)
    return xr.Dataset(
        {
            "tas": (axes, tas.astype(np.float32), {"long_name": "air temperature", "units": "K"}),
            "pr": (axes, pr.astype(np.float32), {"long_name": "precipitation", "units": "mm/day"}),
        },
        coords={"time": days, "lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", lon, {"units": "degrees_east"})},
        attrs={"title": "Synthetic weather"},
    )


if __name__ == "__main__":
    climate().to_zarr(STORE, mode="w", zarr_format=3, consolidated=True)
