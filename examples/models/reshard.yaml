# The same tensors in weights files of another size. A real model would take 5GB or so.
input: ../data/tiny-llama
output: {path: out/resharded/, split: 100KB}
