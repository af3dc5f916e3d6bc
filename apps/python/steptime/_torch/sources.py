"""Where a model and its inputs come from: a Transformers config, or the user's own function."""

import importlib
import inspect
import json
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from steptime._torch.cuda_on_meta import flash_attention_library
from steptime._torch.tensors import META, replace_all, tensors_in
from steptime.errors import Error, InputError

# A config that names no architecture gets the first of these heads that its family has.
AUTO_CLASSES = ("SpeechSeq2Seq", "Seq2SeqLM", "MaskedLM", "CausalLM", "ImageTextToText", "CTC", "ImageClassification")
# Transformers would import the real package for any name that has "flash" in it.
STAND_IN_ATTENTION = "steptime_fused"
TEXT_LENGTHS = (512, 8192)
# These are 2 to 33 seconds at 16 kHz, at which a second of speech has about five labels.
AUDIO_LENGTHS = (2**15, 2**19)
AUDIO_SAMPLES_PER_LABEL = 4096


@dataclass
class Source:
    name: str
    model: nn.Module
    # Takes a batch and a length, and ignores the length unless `has_lengths`.
    make_inputs: Callable[[int, int], Any]
    has_lengths: bool
    usual_lengths: tuple[int, int] | None = None
    # The batch of the inputs, if they were given as tensors.
    example_batch: int | None = None
    not_modelled: list[str] = field(default_factory=list)


@contextmanager
def blaming_the_model(doing: str) -> Iterator[None]:
    """Turns a failure into an InputError that names the innermost line outside PyTorch and steptime."""
    try:
        yield
    except (Error, torch.OutOfMemoryError):
        raise
    except Exception as error:
        ours = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<")
        frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(ours)]
        place = f"\n  at {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
        raise InputError(f"{doing} failed: {type(error).__name__}: {str(error).strip()}{place}") from error


def from_module(model: nn.Module, inputs: object, name: str | None = None) -> Source:
    """`inputs` is a function of a batch, or of a batch and a length; or else one example batch."""
    name = name or type(model).__name__
    if callable(inputs):
        required = [each for each in inspect.signature(inputs).parameters.values() if each.default is each.empty]
        if len(required) not in (1, 2):
            raise InputError("inputs: expected a function of (batch) or of (batch, length)")
        return Source(name, model, lambda *sizes: inputs(*sizes[: len(required)]), len(required) == 2)
    example = next((each.size(0) for each in tensors_in(inputs) if each.dim() > 0), 0)
    if example == 0:
        raise InputError("inputs: expected tensors with a batch dimension, or a function that makes them")

    def resized(batch: int, length: int) -> object:
        def resize(tensor: Tensor) -> Tensor:
            return tensor[torch.arange(batch) % example] if tensor.shape[:1] == (example,) else tensor

        return replace_all(inputs, Tensor, resize)

    return Source(name, model, resized, has_lengths=False, example_batch=example)


def names_function(reference: str) -> bool:
    return reference.endswith(".py") or (reference.rpartition(":")[2].isidentifier() and ":" in reference)


def from_function(reference: str, has_weights: bool) -> Source:
    """Calls `FILE.py:FUNCTION` or `MODULE:FUNCTION`, which returns a module and its inputs."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{reference}: name the function too, as in {reference}:build")
    is_file = where.endswith(".py")
    if is_file and not os.path.isfile(where):
        raise InputError(f"{where}: no such file")
    # As under `python FILE` and `python -m MODULE`, the code can import its neighbours.
    sys.path.insert(0, os.path.dirname(os.path.abspath(where)) if is_file else os.getcwd())
    with blaming_the_model(f"importing {where}"):
        build = (runpy.run_path(where) if is_file else vars(importlib.import_module(where))).get(name)
    if not callable(build):
        raise InputError(f"{where} has no function {name}")

    def drop_weights(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter:
        return parameter if parameter.is_meta else nn.Parameter(parameter.to(META), parameter.requires_grad)

    with (
        blaming_the_model(reference),
        nullcontext() if has_weights else register_module_parameter_registration_hook(drop_weights),
    ):
        built = build()
    if not (isinstance(built, tuple) and len(built) == 2 and isinstance(built[0], nn.Module)):
        raise InputError(f"{reference}: expected it to return a module and its inputs; found {type(built).__name__}")
    return from_module(*built)


def _transformers() -> Any:  # noqa: ANN401
    try:
        import transformers
    except ModuleNotFoundError as error:
        raise InputError(f"a config needs Transformers: pip install 'steptime[torch]' ({error})") from None
    return transformers


def read_config(reference: object, changes: Mapping[str, Any], trust_remote_code: bool = False) -> Any:  # noqa: ANN401
    """Takes a path, a hub id, a dict or a config object. A key of `changes` may be dotted, as in text_config.x."""
    transformers = _transformers()
    label = os.fspath(reference) if isinstance(reference, str | os.PathLike) else "the config"
    with blaming_the_model(f"reading {label}"):
        if isinstance(reference, str | os.PathLike):
            if label.endswith(".json") and not os.path.isfile(label):
                raise InputError(f"{label}: no such file")
            settings = transformers.PretrainedConfig.get_config_dict(label)[0]
        else:
            settings = json.loads(json.dumps(reference if isinstance(reference, Mapping) else reference.to_dict()))  # type: ignore[attr-defined]
        for path, value in changes.items():
            *owners, key = path.split(".")
            owner = settings
            for each in owners:
                owner = owner.setdefault(each, {})
            owner[key] = value
            if key == "num_hidden_layers" and isinstance(value, int) and isinstance(owner.get("layer_types"), list):
                owner["layer_types"] = (owner["layer_types"] * value)[:value]
        family = settings.get("model_type")
        if family in transformers.CONFIG_MAPPING:
            return transformers.CONFIG_MAPPING[family].from_dict(settings)
        if "auto_map" in settings and trust_remote_code:
            kind = type(transformers.AutoConfig.from_pretrained(label, trust_remote_code=True))
            return kind.from_dict(settings | {"name_or_path": label})
    if "auto_map" in settings:
        raise InputError(
            f"{label} needs the code in its repository; if you trust that code, allow it with --trust-remote-code"
        )
    if family is None:
        raise InputError(
            f"{label} has no model_type, so it is no Transformers config; give a function, as in model.py:build"
        )
    raise InputError(
        f'{label}: Transformers {transformers.__version__} has no model_type "{family}"; try a newer version'
    )


def _builder(config: Any, trust_remote_code: bool) -> Callable[..., nn.Module]:  # noqa: ANN401
    transformers = _transformers()
    if trust_remote_code and type(config).__module__.startswith("transformers_modules"):
        autos = [f"AutoModelFor{each}" for each in AUTO_CLASSES if f"AutoModelFor{each}" in config.auto_map]
        auto = getattr(transformers, [*autos, "AutoModel"][0])
        return lambda config, **options: auto.from_config(config, trust_remote_code=True, **options)
    if config.architectures:
        if not hasattr(transformers, config.architectures[0]):
            raise InputError(f"architectures: Transformers {transformers.__version__} has no {config.architectures[0]}")
        return getattr(transformers, config.architectures[0])._from_config  # type: ignore[no-any-return]
    heads = (getattr(transformers, f"AutoModelFor{each}") for each in AUTO_CLASSES)
    return next((each for each in heads if type(config) in each._model_mapping), transformers.AutoModel).from_config  # type: ignore[no-any-return]


def _usual_inputs(model: Any) -> tuple[Callable[[int, int], dict[str, Any]], tuple[int, int] | None]:  # noqa: ANN401
    """Returns a function that makes random inputs with labels and no padding, and the lengths to capture, if any."""
    config, kind = model.config, type(model).__name__
    text, vision = config.get_text_config(), getattr(config, "vision_config", config)
    accepted = inspect.signature(model.forward).parameters
    main = "input_ids" if "return_loss" in accepted else model.main_input_name
    is_classifier = kind.endswith("Classification") and "Token" not in kind and "Frame" not in kind
    positions = getattr(config, "max_target_positions", None) or getattr(text, "max_position_embeddings", 0) or 0
    if "roberta" in config.model_type:
        # RoBERTa's positions begin after its padding token's.
        positions -= config.pad_token_id + 1
    is_limited = positions > 0 and not getattr(text, "rope_parameters", None)
    longest = min(positions, TEXT_LENGTHS[1]) if is_limited else TEXT_LENGTHS[1]
    lengths: tuple[int, int] | None = (min(TEXT_LENGTHS[0], max(1, 2 ** longest.bit_length() // 16)), longest)
    if main == "input_values":
        lengths = AUDIO_LENGTHS
    elif main == "pixel_values" or (main == "input_features" and is_classifier):
        lengths = None
    if main not in ("input_ids", "pixel_values", "input_values", "input_features") or (
        main == "input_features" and not hasattr(config, "num_mel_bins")
    ):
        raise InputError(
            f"{kind} reads {main}, whose shape a config does not give; give a function, as in model.py:build"
        )

    def make(batch: int, length: int) -> dict[str, Any]:
        def tokens(count: int) -> Tensor:
            # Low numbers are ordinary tokens, whereas those that mark images come late in a vocabulary.
            return torch.randint(min(4, text.vocab_size - 1), min(text.vocab_size, 1000), (batch, count))

        inputs: dict[str, Any] = {"return_loss": True} if "return_loss" in accepted else {}
        if main == "input_ids":
            inputs[main] = tokens(length)
        elif main == "input_values":
            inputs[main] = torch.randn(batch, length)
        elif main == "input_features":
            inputs[main] = torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)
        if main == "pixel_values" or "return_loss" in accepted:
            side = getattr(vision, "image_size", 224)
            inputs["pixel_values"] = torch.randn(
                batch, vision.num_channels, *(side if isinstance(side, list | tuple) else (side, side))
            )
        if "start_positions" in accepted:
            inputs["start_positions"] = inputs["end_positions"] = torch.zeros(batch, dtype=torch.int64)
        elif "labels" in accepted and kind.endswith("Classification"):
            inputs["labels"] = torch.zeros((batch,) if is_classifier else (batch, length), dtype=torch.int64)
        elif "labels" in accepted and main == "input_values":
            inputs["labels"] = tokens(max(1, length // AUDIO_SAMPLES_PER_LABEL))
        elif "labels" in accepted and lengths:
            inputs["labels"] = inputs["input_ids"] if main == "input_ids" else tokens(length)
        return inputs

    return make, lengths


def from_config(config: Any, name: str | None, has_weights: bool, trust_remote_code: bool = False) -> Source:  # noqa: ANN401
    """Builds the model in fp32, for training: it keeps no key-value cache, and runs every layer in every step."""
    not_modelled = []
    for part in (config, *(getattr(config, key, None) for key in getattr(config, "sub_configs", ()))):
        for key, value in list(vars(part).items()) if part is not None else ():
            if key == "use_cache":
                setattr(part, key, False)
            elif key.endswith("layerdrop") and value:
                setattr(part, key, 0.0)
                not_modelled.append(f"{key}, which skips {value:.0%} of the layers at random")
    if getattr(config, "quantization_config", None):
        not_modelled.append("the config's quantization; the weights were captured unquantized")
    if not has_weights and (config._attn_implementation or "").startswith("flash_attention"):
        _transformers().AttentionInterface.register(STAND_IN_ATTENTION, flash_attention_library)
        config._attn_implementation = STAND_IN_ATTENTION
    with blaming_the_model("building the model"), nullcontext() if has_weights else META:
        model = _builder(config, trust_remote_code)(config, dtype=torch.float32)
    make_inputs, lengths = _usual_inputs(model)
    return Source(name or config.model_type, model, make_inputs, lengths is not None, lengths, None, not_modelled)


def load_source(
    reference: object, changes: Mapping[str, Any], has_weights: bool, trust_remote_code: bool = False
) -> Source:
    """Takes what names a function, or anything that `read_config` takes."""
    name = None
    if isinstance(reference, str | os.PathLike):
        path = Path(reference)
        if names_function(os.fspath(reference)):
            if changes:
                raise InputError("--set changes a Transformers config, and a function has none")
            return from_function(os.fspath(reference), has_weights)
        name = path.absolute().parent.name if path.name == "config.json" else path.name.removesuffix(".json")
    return from_config(read_config(reference, changes, trust_remote_code), name, has_weights, trust_remote_code)
