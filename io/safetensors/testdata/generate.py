"""Write this folder's file with the official library."""

from pathlib import Path

import torch
from safetensors.torch import save_file

TYPES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 complex64
float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"""

tensors = {name: (torch.arange(16, dtype=torch.uint8) % 2).view(getattr(torch, name)) for name in TYPES.split()}
tensors['<é\u2028"\\\n\x01\x7f>'] = torch.tensor(1.5)
tensors["Empty"] = torch.zeros(2, 0)
save_file(tensors, Path(__file__).parent / "official.safetensors", metadata={"format": "pt"})
