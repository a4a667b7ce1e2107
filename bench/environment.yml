# The peers, and the Python tools, for make bench and make interop.
name: tproc-peers
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - numpy=2.5
  - ml_dtypes=0.5
  - pyarrow=24
  - polars
  - python-duckdb
  - safetensors=0.8
  - pytorch-cpu=2.10
  - onnx
  - onnxruntime=1.24
  - datasets=5
  - gguf
  - matplotlib-base
  - boto3
  - seaweedfs
  - pyyaml
  - time
  - pytest
  - ruff=0.16
  - mypy=1.20
  - types-pyyaml
