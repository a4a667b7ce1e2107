# Jobs of about 1 GiB, for runs that wait for the disk. floor: the most that tproc may take, as a multiple of the I/O floor.
cast:
  {dtype: float32, shape: [16384, 16384], floor: 1.2, stages: [cast: {to: float16}]}
widen:
  {dtype: uint8, shape: [1800, 224, 224, 3], floor: 1.2, stages: [cast: {to: float32}]}
reverse-rows:
  {dtype: float32, shape: [350000, 768], floor: 1.25, stages: [reverse: {axes: [0]}]}
transpose:
  {dtype: float32, shape: [16384, 16384], floor: 1.7, stages: [transpose: {axes: [1, 0]}]}
quantize-rows:
  {dtype: float32, shape: [32768, 8192], floor: 1.25, stages: [quantize: {to: int8, axis: 0}]}
checkpoint:
  {format: safetensors, tensors: 64, dtype: float32, shape: [1024, 4096], floor: 1.25, stages: [cast: {to: bfloat16}]}
