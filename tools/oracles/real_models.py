"""A scenario's `model`, built by Transformers or torchvision on the current default device."""

import json
from copy import deepcopy
from importlib.metadata import version

import torch
import transformers

from oracle_file import ROOT, Json, UnsupportedCase

PRESETS = ROOT / "models/presets/models"

# A config that names no architecture stands for a causal language model, except in these families.
AUTO_CLASSES = {
    "bert": "AutoModelForMaskedLM",
    "modernbert": "AutoModelForMaskedLM",
    "vit": "AutoModelForImageClassification",
}

transformers.logging.set_verbosity_error()


def release(package: str) -> str:
    """The release leaves out a build's suffix, such as +cpu."""
    return version(package).partition("+")[0]


def config_of(model: str | Json) -> Json:
    """A model is a preset's name, a config, or a `preset` with overrides."""
    config = {"preset": model} if isinstance(model, str) else dict(model)
    if "preset" in config:
        path = PRESETS / f"{config.pop('preset')}.json"
        if not path.is_file():
            raise UnsupportedCase(f"no preset at {path}")
        config = json.loads(path.read_text(encoding="utf-8")) | config
        config.pop("source", None)
    return config


def build_resnet(config: Json) -> torch.nn.Module:
    from torchvision.models import resnet

    block = {"basic": resnet.BasicBlock, "bottleneck": resnet.Bottleneck}[config["layer_type"]]
    if config["hidden_sizes"] != [width * block.expansion for width in (64, 128, 256, 512)]:
        raise UnsupportedCase("torchvision's ResNet has fixed hidden_sizes")
    return resnet.ResNet(block, config["depths"], num_classes=config["num_labels"])


def build_model(model: str | Json, dtype: torch.dtype = torch.float32, attention: str | None = None) -> torch.nn.Module:
    settings = config_of(model)
    family = settings.pop("model_type")
    if family == "torchvision_resnet":
        return build_resnet(settings).to(dtype)
    config = transformers.AutoConfig.for_model(family, **deepcopy(settings))
    config.use_cache = False
    # A family's default padding token can lie beyond a small vocabulary, which nn.Embedding refuses.
    if (
        "pad_token_id" not in settings
        and getattr(config, "pad_token_id", None)
        and config.pad_token_id >= config.vocab_size
    ):
        config.pad_token_id = None
    if config.architectures:
        from_config = getattr(transformers, config.architectures[0])._from_config
    elif "vision_config" in settings:
        from_config = transformers.AutoModelForImageTextToText.from_config
    else:
        from_config = getattr(transformers, AUTO_CLASSES.get(family, "AutoModelForCausalLM")).from_config
    return from_config(config, dtype=dtype, attn_implementation=attention).train()


def count_parameters(model: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def list_tensors(model: torch.nn.Module) -> str:
    return " ".join(f"{name}:{'x'.join(map(str, tensor.shape))}" for name, tensor in model.named_parameters())
