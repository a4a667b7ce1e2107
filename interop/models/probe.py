"""Finds which layers of a checkpoint the installed transformers can load quantized. It does not use tproc."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tiny
import torch
from layer_kinds import Layer, Loading, replaced_experts
from names import pattern
from safetensors.torch import load_file, save_file

type Weights = dict[str, torch.Tensor]

STEP = 2**-8
BLOCK = 128
# The format, the type of the codes, and the most by which the outputs may move. w4a16 is stored as w8a16 is.
LAYOUTS = {
    "fp8-dynamic": ("float-quantized", torch.float8_e4m3fn, 0.3),
    "fp8-block": ("float-quantized", torch.float8_e4m3fn, 0.3),
    "w8a8": ("int-quantized", torch.int8, 0.3),
    "w8a16": ("pack-quantized", torch.int8, 0.05),
}


def make_exact(model: tiny.Model) -> None:
    """Round the matrices to a few steps, so that every layout holds them without error."""
    for parameter in model.parameters():
        if parameter.ndim in (2, 3):
            parameter.data = (parameter.data / STEP).round().clamp(-7, 7) * STEP


def encode(weight: torch.Tensor, scheme: str) -> Weights:
    layout, code, _ = LAYOUTS[scheme]
    rows, columns = weight.shape
    if scheme == "fp8-block":
        scale = torch.full((rows // BLOCK, columns // BLOCK), STEP, dtype=torch.bfloat16)
        return {"weight": (weight / STEP).to(code), "weight_scale": scale}
    # The scales differ, to show a loader that mixes up the rows.
    scale = (STEP / 4 ** torch.randint(2, (rows, 1))).to(torch.bfloat16)
    codes = (weight / scale).to(code)
    if layout != "pack-quantized":
        return {"weight": codes, "weight_scale": scale}
    unsigned = torch.nn.functional.pad(codes.view(torch.uint8) ^ 0x80, (0, -columns % 4))
    return {"weight_packed": unsigned.view(torch.int32), "weight_scale": scale, "weight_shape": torch.tensor(weight.shape)}


def quantization_config(scheme: str, ignore: list[str]) -> dict[str, Any]:
    layout, code, _ = LAYOUTS[scheme]
    common: dict[str, Any] = {"num_bits": 8, "type": "float" if code.is_floating_point else "int", "symmetric": True}
    weights = common | {"strategy": "channel"}
    activations = common | {"dynamic": True, "strategy": "token"}
    if scheme == "fp8-block":
        weights |= {"strategy": "block", "block_structure": [BLOCK, BLOCK]}
        activations |= {"strategy": "group", "group_size": BLOCK}
    is_packed = layout == "pack-quantized"
    group = {"targets": ["Linear"], "format": layout, "weights": weights, "input_activations": None if is_packed else activations}
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "ignore": ignore,
        "config_groups": {"group_0": group},
    }


def parts_of(stacked: str) -> list[str]:
    """Name the layers of one expert that a stacked tensor holds."""
    last = stacked.rpartition(".")[2]
    return ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]


def unstack(name: str, stacked: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    """Cut up experts that are stacked as [expert, input, output]."""
    parent = name.rpartition(".")[0]
    parts = parts_of(name)
    for number, expert in enumerate(stacked):
        for part, weight in zip(parts, expert.T.chunk(len(parts)), strict=True):
            yield f"{parent}.{number}.{part}", weight.contiguous()


class Probe:
    """One saved model, which it quantizes in many ways."""

    def __init__(self, model: tiny.Model, folder: Path) -> None:
        make_exact(model)
        self.folder = folder
        self.model = tiny.save(model, folder)
        self.want = tiny.outputs(self.model)
        if tiny.error(tiny.outputs(self.model), self.want) != 0:
            raise ValueError("its outputs are not finite, or change from run to run")
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
        self.linears = {name for name, module in self.model.named_modules() if isinstance(module, torch.nn.Linear)}
        self.layers: dict[str, Layer] = {}
        self.unstacked: list[str] = []
        loading = Loading(self.model, self._idle_layers())
        replaced = replaced_experts(self.model)
        for key in list(self.weights):
            layer = loading.layer(key)
            if layer and layer.loaded.rpartition(".")[0] in replaced:
                self._unstack(key, layer.loaded)
            elif layer:
                self.layers[key.removesuffix(".weight")] = layer

    def _idle_layers(self) -> frozenset[str]:
        idle = set(self.linears)
        for name in self.linears:
            self.model.get_submodule(name).register_forward_hook(lambda *_, name=name: idle.discard(name))
        tiny.outputs(self.model)
        return frozenset(idle)

    def _unstack(self, key: str, loaded: str) -> None:
        self.unstacked.append(key)
        for name, weight in unstack(key, self.weights.pop(key)):
            self.weights[f"{name}.weight"] = weight
            self.layers[name] = Layer("linear", loaded.rpartition(".")[0] + name.removeprefix(key.rpartition(".")[0]))
            self.linears.add(self.layers[name].loaded)

    def _fits(self, name: str, scheme: str) -> bool:
        rows, columns = self.weights[f"{name}.weight"].shape
        return scheme != "fp8-block" or (rows % BLOCK == 0 and columns % BLOCK == 0 and columns > BLOCK)

    def loads(self, scheme: str, patterns: list[str]) -> bool:
        """Report whether the model gives its outputs when the layers of some patterns are quantized."""
        chosen = [name for name in self.layers if pattern(name) in patterns and self._fits(name, scheme)]
        weights = dict(self.weights)
        for name in chosen:
            weights |= {f"{name}.{part}": value for part, value in encode(weights.pop(f"{name}.weight"), scheme).items()}
        ignore = sorted(self.linears - {self.layers[name].loaded for name in chosen})
        (self.folder / "model.safetensors").unlink()  # the first model may still map it
        save_file(weights, self.folder / "model.safetensors", {"format": "pt"})
        described = quantization_config(scheme, ignore) | ({"dequantize": True} if tiny.calls_submodels(self.model) else {})
        config = self.config | {"quantization_config": described}
        (self.folder / "config.json").write_text(json.dumps(config))
        try:
            return tiny.error(tiny.outputs(tiny.load(type(self.model), self.folder)), self.want) < LAYOUTS[scheme][2]
        except Exception:
            return False

    def _failing(self, scheme: str, patterns: list[str], beside: list[str]) -> list[str]:
        if not patterns or self.loads(scheme, patterns + beside):
            return []
        if len(patterns) == 1:
            return patterns
        half = len(patterns) // 2
        return self._failing(scheme, patterns[:half], beside) + self._failing(scheme, patterns[half:], beside)

    def limits(self, scheme: str) -> dict[str, list[str]]:
        """List the patterns of the layers that cannot be quantized, and of those that cannot stay plain."""
        linears = sorted({pattern(name) for name, layer in self.layers.items() if layer.kind in ("linear", "head")})
        experts = sorted({pattern(name) for name, layer in self.layers.items() if layer.kind == "expert"})
        if not experts:
            return {"quantized": self._failing(scheme, linears, []), "plain": []}
        # transformers merges the experts as it loads them, so they are quantized together or not at all.
        may_quantize, may_stay = self.loads(scheme, experts), self.loads(scheme, [])
        failing = self._failing(scheme, linears, experts if may_quantize else []) if may_quantize or may_stay else []
        return {"quantized": failing + ([] if may_quantize else experts), "plain": [] if may_stay else experts}
