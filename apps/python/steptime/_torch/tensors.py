"""Finding the tensors among an operator's arguments or a model's inputs, and saying how they lie in memory."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

META = torch.device("meta")
FORMATS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        return Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def allocate(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=META)


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for each in value if not isinstance(each, int) for tensor in tensors_in(each)]
    return tensors_in(list(value.values())) if isinstance(value, Mapping) else []


def replace_all(value: object, kind: type, replace: Callable[[Any], object]) -> Any:  # noqa: ANN401
    """Returns the same nest of lists, tuples and dicts, with each leaf of this kind replaced."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        members = [replace_all(each, kind, replace) for each in value]
        return type(value)(*members) if hasattr(value, "_fields") else type(value)(members)
    if isinstance(value, Mapping):
        return {key: replace_all(each, kind, replace) for key, each in value.items()}
    return value


def storage_of(tensor: torch.Tensor) -> int:
    """Returns a number that the tensor shares with its views. A later storage may reuse it."""
    return int(tensor.untyped_storage()._cdata)
