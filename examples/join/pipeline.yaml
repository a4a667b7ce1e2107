# A folder of arrays becomes one. They are taken in natural order: 1.npy, 2.npy, 10.npy.
input:
  path: ../data/parts
  join: concat
output: out/all.npy
