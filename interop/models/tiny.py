"""Builds a tiny random model of any architecture in transformers 4 or 5, and runs it."""

import contextlib
import inspect
import io
import logging
import os
import warnings
from pathlib import Path
from typing import Any

os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_VERBOSITY="critical", TQDM_DISABLE="1", COMPRESSED_TENSORS_LOG_DISABLED="true")

import accelerate
import torch
import transformers
from names import pattern
from tiny_configs import OVERRIDES, Settings, tiny_config
from transformers.models.auto import modeling_auto

logging.disable(logging.CRITICAL)
warnings.simplefilter("ignore")
transformers.utils.logging.disable_progress_bar()
torch.set_num_threads(1)

# transformers has no types here, since it is not installed where mypy runs.
type Model = Any
type ModelClass = Any
type Outputs = torch.Tensor

VERSION: str = transformers.__version__
MAJOR = int(VERSION.split(".")[0])
RUNTIME = f"transformers{MAJOR}"
CAUSAL = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
CLASSIFYING = modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES
BASE = modeling_auto.MODEL_MAPPING_NAMES
# The tasks whose class stands for an architecture, best first.
TASKS = [
    modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    CAUSAL,
    modeling_auto.MODEL_FOR_CTC_MAPPING_NAMES,
    CLASSIFYING,
    BASE,
]
MOST_PARAMETERS = 60_000_000
TOKENS = 16


def architectures() -> list[str]:
    """List the model types of the installed transformers."""
    known = {model_type for task in TASKS for model_type in task}
    return sorted(known | {name for name in OVERRIDES if name.partition(":")[0] in known})


def model_class(architecture: str) -> ModelClass:
    model_type = architecture.partition(":")[0]
    task = next(task for task in TASKS if model_type in task)
    if task is CLASSIFYING and "text_config" in transformers.CONFIG_MAPPING[model_type].sub_configs:
        task = BASE  # the classifier of CLIP and its kin has no text model
    names = task[model_type]
    return getattr(transformers, names if isinstance(names, str) else names[0])


def skeleton(kind: ModelClass, architecture: str, changes: Settings | None = None) -> Model:
    """Build a model that has shapes and no values."""
    config = tiny_config(architecture, changes)
    try:
        with torch.device("meta"):
            return kind(config)
    except (NotImplementedError, RuntimeError):  # it reads the values of a buffer as it is built
        with accelerate.init_empty_weights():
            return kind(config)


def build(architecture: str, changes: Settings | None = None) -> Model:
    """Build a model in bfloat16 in which every linear layer has an effect on the output."""
    kind = model_class(architecture)
    count = sum(parameter.numel() for parameter in skeleton(kind, architecture, changes).parameters())
    if count > MOST_PARAMETERS:
        raise ValueError(f"{count} parameters are not tiny")
    torch.manual_seed(0)
    model = kind(tiny_config(architecture, changes))
    for name, parameter in model.named_parameters():
        is_matrix = parameter.ndim == 2 or (parameter.ndim == 3 and "experts" in name)
        if is_matrix and name.endswith(("weight", "_proj", "w1", "v1", "w2")):
            parameter.data.normal_(std=0.02)
    return model.to(torch.bfloat16)


def save(model: Model, folder: Path) -> Model:
    """Save a model, and give it as it loads, which is with some tensors in float32."""
    model.save_pretrained(folder)
    return load(type(model), folder)


def load(kind: ModelClass, folder: Path, other_head: bool = False) -> Model:
    """Load a folder, and fail if a tensor is missing from it, or is left over. With another head, only the blocks must fit."""
    torch.manual_seed(2)
    with contextlib.redirect_stderr(io.StringIO()):  # compressed-tensors draws progress bars
        model, report = kind.from_pretrained(folder, dtype="auto", output_loading_info=True)
    if other_head:
        report = {"missing_keys": [name for name in report["missing_keys"] if "#." in pattern(name)]}
    problems = {key: sorted(map(str, names))[:2] for key, names in report.items() if names}
    if problems:
        raise ValueError(f"it loads with {problems}")
    return model.eval()


def inputs(model: Model) -> dict[str, torch.Tensor]:
    torch.manual_seed(1)
    config = model.config
    accepted = inspect.signature(model.forward).parameters
    tokens = torch.randint(3, 200, (2, TOKENS))
    given = {}
    main = model.main_input_name
    is_dual_encoder = hasattr(model, "logit_scale")
    if main == "pixel_values" or (is_dual_encoder and "pixel_values" in accepted):
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
        side = getattr(vision, "image_size", 64)
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        sides = [side, side] if isinstance(side, int) else side
        given["pixel_values"] = torch.randn(2, *frames, getattr(vision, "num_channels", 3), *sides).to(model.dtype)
    if main == "input_values":
        given[main] = torch.randn(2, 4000).to(model.dtype)
    if main == "input_features":
        frames_last = hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions")
        shape = (config.num_mel_bins, 2 * config.max_source_positions) if frames_last else (64, feature_size(config))
        given[main] = torch.randn(2, *shape).to(model.dtype)
    if "input_ids" in accepted and (not given or not config.is_encoder_decoder):
        given["input_ids"] = tokens
    if config.is_encoder_decoder and "decoder_input_ids" in accepted:
        given["decoder_input_ids"] = tokens
    return given


def feature_size(config: Any) -> int:
    return getattr(config, "feature_projection_input_dim", getattr(config, "input_feat_per_channel", 80))


def calls_submodels(model: Model) -> bool:
    """Report whether users call a part of the model by itself, as generate does with an encoder."""
    return model.config.is_encoder_decoder or hasattr(model, "get_text_features")


def outputs(model: Model) -> torch.Tensor:
    given = inputs(model)
    with torch.no_grad():
        # A part goes first, since a call of the whole may prepare the weights for it.
        if model.config.is_encoder_decoder and model.can_generate():
            model.get_encoder()(given[model.main_input_name])
        result = model(**given)
    if "text_embeds" in result and "image_embeds" in result:
        return torch.cat([result["text_embeds"].flatten(), result["image_embeds"].flatten()]).float()
    values = (value for value in result.values() if torch.is_tensor(value) and value.is_floating_point())
    return next(value for value in values if value.numel() > 1).float()


def error(got: torch.Tensor, want: torch.Tensor) -> float:
    """Give the size of the difference, relative to that of want. A model may mask its outputs with huge values."""
    if got.shape != want.shape:
        return 1.0  # the length of speech depends on the weights
    unmasked = want.abs() < 1e30
    return float((got - want)[unmasked].norm() / want[unmasked].norm())
