"""The values of meta tensors that follow from the inputs alone, such as masks and image grids.

A model may branch on these, or size a tensor by them. They are computed only when it does: the operators that led to
the tensor are kept, and are then run again on the CPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from steptime._torch.tensors import META, Layout, replace_all, storage_of, tensors_in


class UnknownValue(RuntimeError):
    """The model needs a value that depends on its weights."""


@dataclass(eq=False)
class _Storage:
    size: int


@dataclass(frozen=True)
class _View:
    """Describes a tensor without keeping its memory alive."""

    storage: _Storage
    layout: Layout
    offset: int

    def within(self, memory: dict[_Storage, torch.UntypedStorage]) -> Tensor:
        if self.storage not in memory:
            memory[self.storage] = torch.UntypedStorage(self.storage.size)
        shape, strides, dtype = self.layout
        return torch.empty(0, dtype=dtype).set_(memory[self.storage], self.offset, shape, strides)


@dataclass(frozen=True)
class _Step:
    operator: Callable[..., object]
    args: Sequence[object]
    kwargs: dict[str, object]
    reads: list[_Storage]
    results: list[_View]


class HostValues:
    def __init__(self) -> None:
        self._known: dict[int, _Storage] = {}
        self._steps: list[_Step] = []

    def forget(self, storage: int) -> None:
        self._known.pop(storage, None)

    def give(self, tensor: Tensor, value: Tensor) -> None:
        self.note(value.cpu, (), {}, [], [tensor])

    def note(
        self,
        operator: Callable[..., object],
        args: Sequence[object],
        kwargs: dict[str, object],
        reads: list[Tensor],
        results: list[Tensor],
    ) -> None:
        """Takes note of a call that read these meta tensors, and made or changed those."""
        if not all(storage_of(each) in self._known for each in reads):
            for each in results:
                self.forget(storage_of(each))
            return
        for each in results:
            self._known.setdefault(storage_of(each), _Storage(each.untyped_storage().nbytes()))
        args, kwargs = replace_all((args, kwargs), Tensor, self._view)
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        storages = [self._known[storage_of(each)] for each in reads]
        self._steps.append(_Step(operator, args, kwargs, storages, [self._view(each) for each in results]))

    def of(self, tensor: Tensor) -> Tensor:
        """Returns the tensor on the CPU. Raises UnknownValue."""
        if not tensor.is_meta:
            return tensor
        if storage_of(tensor) not in self._known:
            raise UnknownValue("the model reads a value that depends on its weights, or on an input that has no values")
        wanted = self._view(tensor)
        needed, steps = {wanted.storage}, []
        for step in reversed(self._steps):
            if any(each.storage in needed for each in step.results):
                needed.update(step.reads)
                steps.append(step)
        memory: dict[_Storage, torch.UntypedStorage] = {}
        for step in reversed(steps):
            args, kwargs = replace_all((step.args, step.kwargs), _View, lambda view: view.within(memory))
            for view, result in zip(step.results, tensors_in(step.operator(*args, **kwargs)), strict=False):
                view.within(memory).copy_(result)
        return wanted.within(memory)

    def _view(self, tensor: Tensor) -> Any:  # noqa: ANN401
        if not tensor.is_meta:
            return tensor.clone()
        storage = self._known.get(storage_of(tensor)) or _Storage(tensor.untyped_storage().nbytes())
        return _View(storage, Layout.of(tensor), tensor.storage_offset())


class LiteralsThroughHost(TorchFunctionMode):  # type: ignore[misc]
    """torch.tensor drops its data on the meta device. This makes such a tensor on the CPU, and then moves it."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if func is torch.tensor or func is torch.as_tensor or func is Tensor.new_tensor:
            device = kwargs.get("device") or (args[0].device if func is Tensor.new_tensor else "cpu")
            if torch.device(device) == META and not isinstance(args[-1], Tensor):
                data = replace_all(args[-1], Tensor, Tensor.tolist)
                return func(*args[:-1], data, **kwargs | {"device": "cpu"}).to(META)
        return func(*args, **kwargs)
