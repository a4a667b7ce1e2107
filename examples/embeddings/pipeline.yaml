# A table's embeddings become int8 codes of unit vectors. The other columns are copied.
input: ../data/embeddings.arrow
output: out/embeddings.arrow
stages:
  - normalize: {norm: l2, only: embedding}
  - quantize: {to: int8, axis: 0, only: embedding} # one scale a row, in the column embedding_scale
