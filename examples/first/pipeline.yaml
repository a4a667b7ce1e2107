# np.flip(x, -1).T.astype("float16")
input: ../data/x.npy # float32 [4, 6]
output: out/x.npy
stages:
  - reverse: -1
  - transpose: [1, 0]
  - cast: float16
