"""Asks the installed transformers what each tensor of a checkpoint becomes when it is loaded."""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from tiny import MAJOR, Model
from tiny_configs import EXPERTS
from transformers.quantizers.base import MODULES_TO_PATCH_FOR_QUANTIZATION

if MAJOR >= 5:
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, rename_source_key


@dataclass
class Layer:
    """A matrix of a checkpoint."""

    kind: str  # see KINDS in make_table.py
    loaded: str  # the module's name in the loaded model; empty if it has no module of its own


def _runs_at_inference(node: ast.AST, harmless: tuple[str, ...]) -> Iterator[ast.AST]:
    """Walk a module's source, without the code that sets a model up, trains it, or gets one of some attributes."""
    if isinstance(node, ast.FunctionDef) and re.search("init|tie|resize|embeddings|prune|weight_norm", node.name):
        return
    if isinstance(node, ast.Attribute) and node.attr in harmless:
        return
    yield node
    is_training = isinstance(node, ast.If) and re.search(r"(?<!not )self\.training|pretraining_tp", ast.unparse(node.test))
    for child in node.orelse if isinstance(node, ast.If) and is_training else ast.iter_child_nodes(node):
        yield from _runs_at_inference(child, harmless)


@functools.cache
def _weights_read_in(python_module: str, harmless: tuple[str, ...]) -> set[str]:
    """Name the layers whose weights the code uses without calling the layer. That code may run only on a GPU."""
    nodes = _runs_at_inference(ast.parse(inspect.getsource(sys.modules[python_module])), harmless)
    owners = (node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "weight")
    return {owner.attr for owner in owners if isinstance(owner, ast.Attribute)}


def is_stacked(module: torch.nn.Module, parameter: torch.Tensor) -> bool:
    return "Expert" in type(module).__name__ and parameter.ndim >= 2 and parameter.numel() >= 128 * 128


def shared_linears(model: Model) -> set[str]:
    """Name the linear layers whose weight another module has too."""
    owners: dict[int, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        owners.setdefault(id(parameter), []).append(name.removesuffix(".weight"))
    linears = {name for name, module in model.named_modules(remove_duplicate=False) if isinstance(module, torch.nn.Linear)}
    return {name for names in owners.values() if len(names) > 1 for name in names} & linears


def heads(model: Model) -> set[str]:
    """Name the linear layers that a config can tie to the embeddings."""
    head = model.get_output_embeddings()
    return {name for name, module in model.named_modules() if module is head and isinstance(module, torch.nn.Linear)}


def replaced_experts(model: Model) -> list[str]:
    """Name the modules of stacked experts that transformers replaces with a list of linear layers in a quantized model."""
    return [name for name, module in model.named_modules() if type(module).__name__ in MODULES_TO_PATCH_FOR_QUANTIZATION]


class Loading:
    """Follows the tensors of a checkpoint into one model."""

    def __init__(self, model: Model, idle: frozenset[str] = frozenset()) -> None:
        """Idle names the layers that did not run when the model was tried."""
        self.model = model
        self.idle = idle
        self.state = model.state_dict()
        self.shared = shared_linears(model)
        self.heads = heads(model)
        if MAJOR >= 5:
            transforms = get_model_conversion_mapping(model)
            self.converters = [each for each in transforms if isinstance(each, WeightConverter)]
            self.renamings = [each for each in transforms if not isinstance(each, WeightConverter)]

    def rename(self, key: str) -> tuple[str, bool]:
        """Give a tensor's name in the model, and whether loading changes more than its name."""
        if MAJOR >= 5:
            name, source = rename_source_key(key, self.renamings, self.converters, self.model.base_model_prefix, self.state)
            return (key, False) if name not in self.state and key in self.state else (name, source is not None)
        for old, new in self.model._checkpoint_conversion_mapping.items():
            name, count = re.subn(old, new, key)
            if count and key not in self.state:
                return name, False
        return key, False

    def layer(self, key: str) -> Layer | None:
        """Say what a tensor becomes. It is None for a vector, a convolution and the like."""
        name, converted = self.rename(key)
        if name not in self.state or self.state[name].ndim < 2:
            return None
        parameter = self.state[name]
        owner = name.rpartition(".")[0]
        module = self.model.get_submodule(owner)
        if is_stacked(module, parameter) and not isinstance(module, torch.nn.Linear):
            is_one_expert = converted and re.search(r"\.\d+\.\w+\.weight$", key)
            return Layer("expert", "") if is_one_expert else Layer("stacked", name.removesuffix(".weight"))
        if parameter.ndim != 2 or not key.endswith(".weight"):
            return None
        return Layer("converted" if converted else self._kind(owner, module, parameter), owner)

    def _kind(self, name: str, module: torch.nn.Module, weight: torch.Tensor) -> str:
        parent, _, last = name.rpartition(".")
        parent_type = type(self.model.get_submodule(parent))
        if isinstance(module, torch.nn.Embedding):
            return "embedding"
        if "router" in name or (len(weight) in (1, EXPERTS) and re.search("gate|wg|rout", name)):
            return "router"
        if not isinstance(module, torch.nn.Linear):
            return "other"
        if name in self.shared:
            return "tied" if name in self.heads else "shared"
        if name in self.heads:
            return "head"
        # If the layer runs, a probe shows whether it matters that its weight has another type or shape.
        harmless = () if name in self.idle else ("device", "dtype", "shape")
        return "read" if last in _weights_read_in(parent_type.__module__, harmless) else "linear"
