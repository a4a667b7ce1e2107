"""Records what the installed transformers does with each architecture, for make_table.py.

    python observe.py transformers4.json
    python observe.py transformers5.json --older transformers4.json
"""

import argparse
import contextlib
import json
import re
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import tiny
import torch
import transformers
from layer_kinds import Loading, heads, shared_linears
from names import pattern
from probe import LAYOUTS, Probe, parts_of
from tiny_configs import Settings, tiny_settings, variants


@dataclass
class Observation:
    """What one version of transformers does with one architecture. Layers are named as checkpoints name them."""

    model_type: str  # as saved, which may differ from the name that transformers lists it under
    prefix: str  # of the base model's names, in a class that has a head
    parts: dict[str, str]  # the model type of each nested config
    calls_submodels: bool
    kinds: list[tuple[str, str]] = field(default_factory=list)  # a layer, and what it is
    renames: list[tuple[str, str]] = field(default_factory=list)  # a layer, and another name of it
    limits: list[tuple[str, str, str]] = field(default_factory=list)  # a pattern, a scheme, and the state that does not load
    unstored: list[str] = field(default_factory=list)  # the linear layers that a checkpoint may lack
    float32: list[str] = field(default_factory=list)  # tensors
    stacks: list[tuple[str, list[str], bool]] = field(default_factory=list)  # a tensor, its parts, and if it is replaced

    def follow(self, loading: Loading, layers: list[str]) -> None:
        """Note what becomes of some layers in a model."""
        for name in layers:
            layer = loading.layer(f"{name}.weight")
            if layer:
                self.kinds.append((name, layer.kind))
                self.renames += [(name, layer.loaded)] if layer.loaded else []

    def add(self, probe: Probe) -> None:
        for name, layer in probe.layers.items():
            self.kinds.append((name, layer.kind))
            self.renames += [(name, layer.loaded)] if layer.loaded else []
            self.renames += [(name, other) for other in text_names(probe.model, layer.loaded, layer.kind in ("head", "tied"))]
        loading = Loading(probe.model)
        for key in probe.weights:
            name = loading.rename(key)[0]
            is_float32 = name in loading.state and loading.state[name].dtype == torch.float32
            if is_float32 and is_kept_in_float32(probe.model, name):
                self.float32 += [pattern(key), pattern(name)]
        self.stacks += [(pattern(key), parts_of(key), True) for key in probe.unstacked]
        self.stacks += merged_stacks(probe, loading)
        self.unstored += shared_linears(probe.model) | heads(probe.model)
        # A tensor that is cut up as it loads becomes layers that no checkpoint names.
        for name in probe.linears - {layer.loaded for layer in probe.layers.values()}:
            self.unstored += [name, *(text_names(probe.model, name) if "#" in pattern(name) else [])]
        for scheme in LAYOUTS:
            self.limits += [(name, scheme, state) for state, names in probe.limits(scheme).items() for name in names]


def text_names(model: tiny.Model, module: str, is_head: bool = False) -> list[str]:
    """Give the names that a module has if only the text model is loaded, with its head and without."""
    text = getattr(model.config, "text_config", None)
    path = next((name for name, each in model.named_modules() if name and text and getattr(each, "config", None) is text), None)
    if not path or not module.startswith(f"{path}."):
        return []
    inner = module.removeprefix(f"{path}.").removeprefix("model.")
    return [inner] if is_head else [inner, f"model.{inner}"]


def is_kept_in_float32(model: tiny.Model, name: str) -> bool:
    kept = getattr(model, "_keep_in_fp32_modules_strict", None) or []
    return any(re.search(rf"(^|\.){module}($|\.)", name) for module in kept)


def merged_stacks(probe: Probe, loading: Loading) -> list[tuple[str, list[str], bool]]:
    """List the tensors into which transformers stacks experts as [expert, output, input]. It can also save those."""
    parts: dict[str, set[str]] = {}
    for name, layer in probe.layers.items():
        if layer.kind == "expert":
            parts.setdefault(loading.rename(f"{name}.weight")[0], set()).add(name)
    stacks = []
    for stacked, names in parts.items():
        lasts = sorted({name.rpartition(".")[2] for name in names})
        sample = min(names).rsplit(".", 2)[0]
        weights = [probe.weights.get(f"{sample}.0.{each}.weight") for each in lasts]
        if all(weight is not None for weight in weights) and torch.equal(torch.cat(weights), loading.state[stacked][0]):
            stacks.append((pattern(stacked), lasts, False))
    return stacks


def matrices(model: tiny.Model) -> set[str]:
    return {pattern(name) for name, parameter in model.named_parameters() if parameter.ndim >= 2}


def linears(model: tiny.Model) -> set[str]:
    return {name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}


def observe_other_classes(architecture: str, main: tiny.Model, seen: Observation) -> None:
    """Note the linear layers that another class expects, and that a checkpoint of the main class lacks."""
    python_module = sys.modules[type(main).__module__]
    known = {name.removeprefix(f"{seen.prefix}.") for name in linears(main)}
    for name in python_module.__all__:
        kind = getattr(python_module, name)
        if getattr(kind, "config_class", None) is type(main.config) and "PreTrained" not in name:
            with contextlib.suppress(Exception):
                model = tiny.skeleton(kind, architecture)
                seen.unstored += shared_linears(model) | heads(model)
                if kind is type(main.base_model):
                    seen.unstored += [each for name in linears(model) - known for each in (name, f"{seen.prefix}.{name}")]


def observe(architecture: str, older: list[str]) -> Observation:
    def probe(changes: Settings | None) -> Probe:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        found = Probe(tiny.build(architecture, changes), folder)
        seen.add(found)
        seen.follow(Loading(found.model), older)
        return found

    kind = tiny.model_class(architecture)
    main = tiny.skeleton(kind, architecture)
    settings = main.config.to_dict()
    parts = {key: part["model_type"] for key, part in settings.items() if isinstance(part, dict) and part.get("model_type")}
    seen = Observation(main.config.model_type, main.base_model_prefix, parts, tiny.calls_submodels(main))
    with tempfile.TemporaryDirectory() as scratch:
        known = matrices(probe(None).model)
        for changes in variants(tiny_settings(architecture)):
            with contextlib.suppress(Exception):  # many changes make no valid model
                new = matrices(tiny.skeleton(kind, architecture, changes)) - known
                if new:
                    probe(changes)
                    known |= new
    observe_other_classes(architecture, main, seen)
    return seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--older", type=Path, help="the output for an older version, whose checkpoints this one loads too")
    parser.add_argument("--only", nargs="+", help="observe these architectures again, and keep the others")
    arguments = parser.parse_args()
    older = json.loads(arguments.older.read_text())["architectures"] if arguments.older else {}
    observed = json.loads(arguments.output.read_text())["architectures"] if arguments.only else {}
    for architecture in arguments.only or tiny.architectures():
        older_layers = sorted({name for name, _ in older.get(architecture, {}).get("kinds", [])})
        try:
            observed[architecture] = asdict(observe(architecture, older_layers))
        except Exception as error:
            observed[architecture] = {}
            print(f"{architecture} cannot be built tiny: {error!r:.100}", flush=True)
    arguments.output.write_text(json.dumps({"version": transformers.__version__, "architectures": observed}))


if __name__ == "__main__":
    main()
