# The runtimes that load models, for make interop-models and the model races.
name: tproc-models
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - numpy
  - ml_dtypes
  - pyarrow
  - safetensors
  - pytorch=*=cpu*
  - transformers=4.57
  - compressed-tensors=0.14
  - accelerate
  - timm
  - diffusers=0.35
  - sentence-transformers=5.3
  - peft=0.18
  - lightning
  - gguf
  - llama.cpp=9222=cpu*
  - pyyaml
  - time
  - pytest
