# For make bench-zarr and make interop-zarr. tensorstore needs an older protobuf than the other peers do.
name: tproc-zarr
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - numpy=2.5
  - ml_dtypes
  - zarr=3
  - numcodecs
  - tensorstore
  - xarray
  - dask-core
  - time
  - pytest
