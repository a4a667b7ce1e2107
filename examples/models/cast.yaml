# A bfloat16 model to float16. The config's dtype follows.
input: ../data/tiny-llama
output: out/float16/
stages:
  - cast: float16
