# Images as a decoder gives them (NHWC uint8) become a network's input (normalized NCHW float16).
input: ../data/images.npy
output: out/images.npy
stages:
  - expect: {shape: [-1, -1, -1, 3], dtype: uint8}
  - normalize: # ImageNet's channel statistics, on the scale of 0 to 255
      mean: [123.675, 116.28, 103.53]
      std: [58.395, 57.12, 57.375]
  - transpose: [0, 3, 1, 2]
  - cast: float16
