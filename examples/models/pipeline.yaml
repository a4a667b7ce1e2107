# 4-bit weights in the compressed-tensors layout, but for the down projections.
# The other schemes are fp8-dynamic, fp8-block, w8a8 and w8a16.
input: ../data/tiny-llama
output: out/w4a16/
stages:
  - quantize: {scheme: w4a16, skip: "*.down_proj.weight"}
