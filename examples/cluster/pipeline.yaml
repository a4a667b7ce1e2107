# Images become int8 codes with a scale each. The shards fill one output, and its sidecar, together.
input: ../data/images.npy
output: out/images.npy
stages:
  - normalize: {mean: 127.5, std: 127.5}
  - transpose: [0, 3, 1, 2]
  - quantize: {to: int8, axis: 0}
