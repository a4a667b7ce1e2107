"""The schemes as compressed-tensors itself computes them, for one weight at a time."""

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams

# compressed-tensors' own preset and format for each scheme.
SCHEMES = {
    "fp8-dynamic": ("FP8_DYNAMIC", "float-quantized"),
    "fp8-block": ("FP8_BLOCK", "float-quantized"),
    "w8a8": ("W8A8", "int-quantized"),
    "w8a16": ("W8A16", "pack-quantized"),
    "w4a16": ("W4A16", "pack-quantized"),
}


def _tools(scheme: str) -> tuple[BaseCompressor, QuantizationArgs]:
    preset, layout = SCHEMES[scheme]
    return BaseCompressor.load_from_registry(layout), preset_name_to_scheme(preset, ["Linear"]).weights


def compress(weight: torch.Tensor, scheme: str, group: int | None = None) -> dict[str, torch.Tensor]:
    """Give the tensors that are stored for a weight, by their names within its module."""
    compressor, arguments = _tools(scheme)
    if group:
        arguments = arguments.model_copy(update={"group_size": group})
    rows, columns = weight.shape
    height, width = arguments.block_structure or (1, arguments.group_size or columns)
    blocks = weight.reshape(rows // height, height, columns // width, width)
    scale, _ = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments)
    return {**compressor.compress_weight(weight=weight, scale=scale, quantization_args=arguments), "weight_scale": scale}


def decompress(parts: dict[str, torch.Tensor], scheme: str) -> torch.Tensor:
    """Undo compress."""
    compressor, arguments = _tools(scheme)
    return compressor.decompress_weight(compressed_data=dict(parts), quantization_args=arguments)
