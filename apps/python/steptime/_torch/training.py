"""Calling a model on its inputs, and finding its loss, in the same way for a capture and for real steps."""

from collections.abc import Mapping

from torch import Tensor, nn

from steptime._torch.tensors import tensors_in
from steptime.errors import InputError


def call_model(model: nn.Module, inputs: object) -> object:
    if isinstance(inputs, Mapping):
        return model(**inputs)
    return model(*inputs) if isinstance(inputs, tuple | list) else model(inputs)


def loss_of(outputs: object) -> tuple[Tensor, bool]:
    """Returns the loss, and whether it is the model's own. If not, it is the mean square of the first output."""
    stated = outputs.get("loss") if isinstance(outputs, Mapping) else getattr(outputs, "loss", None)
    first = next((each for each in tensors_in([stated, outputs]) if each.requires_grad), None)
    if first is None:
        raise InputError("no output of the model needs a gradient; is every parameter frozen?")
    if first is stated or first.dim() == 0:
        return first.mean() if first.dim() else first, True
    return first.float().pow(2).mean(), False
