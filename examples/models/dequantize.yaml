# Block FP8, as DeepSeek ships it, to a plain model. The scales are in a different weights file from their codes.
input: ../data/tiny-llama-fp8
output: out/bfloat16/
stages:
  - dequantize: bfloat16
