"""What a model's modules say about it: which are its repeated blocks, and which stand in for fused kernels."""

import inspect
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator

from torch import nn

from steptime.errors import InputError

LISTS = (nn.ModuleList, nn.Sequential, nn.ModuleDict)
FUSED_KERNEL_DECORATOR = re.compile(r'@use_kernel_func_from_hub_with_fallback\(\s*"\w+",\s*"(\w+)"')


def _outermost_of_classes(module: nn.Module, classes: Collection[str], prefix: str = "") -> Iterator[str]:
    for name, child in module.named_children():
        if type(child).__name__ in classes:
            yield prefix + name
        else:
            yield from _outermost_of_classes(child, classes, f"{prefix}{name}.")


def _repeated_members(module: nn.Module, prefix: str = "") -> Iterator[str]:
    """Finds the outermost lists that repeat a class. A list of stages, which all differ in size, is looked into."""
    sizes = {name: sum(each.numel() for each in child.parameters()) for name, child in module.named_children()}
    members = {
        name: child for name, child in module.named_children() if sizes[name] and any(True for _ in child.children())
    }
    # A list may hold one block several times, which `named_children` gives only once.
    entries = [child for child in module._modules.values() if child in members.values()]
    repeats = max(Counter(map(type, entries)).values(), default=0) > 1
    is_stack = repeats and isinstance(module, LISTS)
    has_equals = len({sizes[name] for name in members}) < len(entries)
    for name, child in members.items():
        inner = [] if is_stack and has_equals else list(_repeated_members(child, f"{prefix}{name}."))
        yield from inner or ([prefix + name] if is_stack else [])


def find_blocks(model: nn.Module, classes: Collection[str] = ()) -> list[str]:
    """Names the modules that FSDP would wrap and that checkpointing would recompute."""
    for name in classes:
        if not any(_outermost_of_classes(model, [name])):
            known = sorted(
                {type(each).__name__ for each in model.modules() if each is not model and list(each.children())}
            )
            raise InputError(f"the model has no module of the class {name}; it has {', '.join(known) or 'only leaves'}")
    declared = {name for module in model.modules() for name in getattr(module, "_no_split_modules", None) or ()}
    found = list(_outermost_of_classes(model, classes or declared))
    # Transformers declares some embeddings and heads too, which are in no list.
    listed = [name for name in found if classes or isinstance(model.get_submodule(name.rpartition(".")[0]), LISTS)]
    return listed or list(_repeated_members(model))


def _missing_packages(model: nn.Module) -> set[str]:
    """Transformers decorates its reference code with the name of the package whose fused kernel a GPU would run."""
    names = {type(module).__module__ for module in model.modules()}
    sources = (inspect.getsource(sys.modules[name]) for name in names if name.startswith("transformers.models."))
    return {package for source in sources for package in FUSED_KERNEL_DECORATOR.findall(source)}


def list_reference_code(model: nn.Module) -> list[str]:
    """Says where a GPU would usually run a fused kernel in place of the operators that are captured."""
    found = []
    if packages := _missing_packages(model):
        found.append(
            f"the fused kernels of {' and '.join(sorted(packages))}; "
            "their reference code was captured, which is slower and needs more memory"
        )
    if any(isinstance(module, nn.RNNBase) for module in model.modules()):
        found.append("cuDNN's fused recurrent layers; each time step was captured as operators of its own")
    if any(
        "Attention" in type(module).__name__
        and getattr(getattr(module, "config", None), "_attn_implementation", None) == "eager"
        for module in model.modules()
    ):
        found.append(
            "fused attention; eager attention was captured, which is slower and needs more memory. "
            "For a config, --set attn_implementation=flash_attention_2 captures the other"
        )
    return found
