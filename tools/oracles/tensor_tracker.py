"""Counts the bytes of all live tensors while a real framework trains on the CPU."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


def product(*operands: torch.Tensor) -> torch.Tensor:
    left, right = operands[-2:]
    return right.new_zeros((*left.shape[:-1], right.shape[-1]))


def grouped_product(left: torch.Tensor, right: torch.Tensor, offs: torch.Tensor, *_: object) -> torch.Tensor:
    groups = (len(offs),) if right.dim() == 2 else ()
    return right.new_zeros((*groups, left.shape[0], right.shape[-1]))


def attention(query: torch.Tensor, *_: object, **__: object) -> tuple[torch.Tensor, ...]:
    return torch.zeros_like(query), query.new_zeros(query.shape[:-1], dtype=torch.float32)


# The slowest operators give zeros of the right shapes.
SHORTCUTS: dict[object, Callable[..., object]] = {
    aten.mm.default: product,
    aten.bmm.default: product,
    aten.addmm.default: product,
    aten._grouped_mm.default: grouped_product,
    aten.normal_.default: lambda tensor, *_, **__: tensor.zero_(),
    aten._scaled_dot_product_flash_attention_for_cpu.default: attention,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: (
        lambda _, *operands, **__: tuple(map(torch.zeros_like, operands[:3]))
    ),
}


class TensorTracker(TorchDispatchMode):  # type: ignore[misc]
    """Sees each operator's results, and not the scratch memory inside it."""

    def __init__(self) -> None:
        super().__init__()
        # These two are keyed by the id of a storage.
        self.sizes: dict[int, int] = {}
        self.origins: dict[int, str] = {}
        self.left_out: set[int] = set()
        self.total = 0
        self.peak = 0
        self.live_at_peak: Counter[str] = Counter()
        self.is_measuring = False

    def __torch_dispatch__(
        self,
        operator: Callable[..., object],
        types: list[type],
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if any(issubclass(kind, torch.distributed.tensor.DTensor) for kind in types):
            return NotImplemented
        result = SHORTCUTS.get(operator, operator)(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta:
                self.see(tensor.untyped_storage(), f"{operator} {tuple(tensor.shape)} {tensor.dtype}")
        return result

    def see(self, storage: torch.UntypedStorage, origin: str) -> None:
        key = id(storage)
        if key not in self.origins:
            self.origins[key] = origin
            weakref.finalize(storage, self.forget, key)
        if key not in self.left_out:
            self.total += storage.nbytes() - self.sizes.get(key, 0)
            self.sizes[key] = storage.nbytes()
        if self.is_measuring and self.total > self.peak:
            self.peak = self.total
            self.live_at_peak = Counter()
            for each, size in self.sizes.items():
                self.live_at_peak[self.origins[each]] += size

    def forget(self, key: int) -> None:
        self.total -= self.sizes.pop(key, 0)
        self.left_out.discard(key)
        del self.origins[key]

    def leave_out(self, tensors: object) -> None:
        """Stops counting the tensors in a nest of lists and dicts, which a job on a GPU would keep on the host."""
        for tensor in tree_leaves(tensors):
            if isinstance(tensor, torch.Tensor) and (key := id(tensor.untyped_storage())) in self.origins:
                self.total -= self.sizes.pop(key, 0)
                self.left_out.add(key)

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """FSDP frees a tensor by resizing its storage, which is no operator."""
        resize = torch.UntypedStorage.resize_

        def tracked_resize(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
            resize(storage, size)
            self.see(storage, "resize_")
            return storage

        with self, patch.object(torch.UntypedStorage, "resize_", tracked_resize):
            yield
