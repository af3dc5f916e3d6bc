"""Runs one forward and backward pass on the meta device, and records its kernels and the lives of its buffers."""

import bisect
import copy
import gc
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from steptime._torch.cuda_on_meta import SHAPE_FUNCTIONS, Autocast, acting_as_cuda, cuda_autocast
from steptime._torch.host_values import HostValues, LiteralsThroughHost
from steptime._torch.kernels import HOST_WAIT, IGNORES_FIRST_VALUE, Kernel, hides_arithmetic, kernels_of
from steptime._torch.tensors import META, Layout, replace_all, storage_of, tensors_in
from steptime._torch.training import call_model, loss_of

aten = torch.ops.aten


class Precision(NamedTuple):
    name: str
    weights: torch.dtype
    compute: torch.dtype
    autocasts: bool = False

    def format_of(self, tensor: Tensor, is_frozen: bool = False) -> torch.dtype:
        """A frozen weight that was given in 16 bits is not widened for autocast, as under LoRA."""
        if not tensor.is_floating_point():
            return tensor.dtype
        return self.compute if is_frozen and tensor.element_size() == 2 else self.weights


PRECISIONS = {
    "bf16": Precision("bf16", torch.bfloat16, torch.bfloat16),
    "autocast": Precision("autocast", torch.float32, torch.bfloat16, autocasts=True),
    "fp32": Precision("fp32", torch.float32, torch.float32),
}


@dataclass
class Call:
    """One operator's run. Buffers and parameters are given by their numbers."""

    kernels: list[Kernel] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    allocates: list[int] = field(default_factory=list)
    # The buffers that something kept until this call had run.
    holds: list[int] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    # The parameters whose gradients are complete after this call.
    gradients: list[int] = field(default_factory=list)
    # The call is part of a forward pass that the model's own checkpoint runs again.
    recomputes: bool = False


@dataclass
class Block:
    name: str
    is_repeated: bool
    forward: list[Call] = field(default_factory=list)
    backward: list[Call] = field(default_factory=list)


@dataclass
class Recording:
    # The size of each buffer, in bytes.
    buffers: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    # The buffers that the model returns, and those that end as parameters' gradients.
    outputs: set[int] = field(default_factory=set)
    gradients: set[int] = field(default_factory=set)
    # The operators whose arithmetic is not counted.
    opaque_operators: set[str] = field(default_factory=set)
    has_own_loss: bool = True

    def calls(self) -> list[Call]:
        forward = [call for block in self.blocks for call in block.forward]
        return forward + [call for block in reversed(self.blocks) for call in block.backward]

    def peak(self) -> int:
        """Returns the most bytes of activations and gradients that are live at once."""
        calls = self.calls()
        last_use = {buffer: at for at, call in enumerate(calls) for buffer in call.allocates + call.reads + call.holds}
        changes = [0] * (len(calls) + 1)
        for buffer, at in last_use.items():
            changes[at + 1] -= 0 if buffer in self.gradients else self.buffers[buffer]
        live = peak = 0
        for call, freed in zip(calls, changes, strict=False):
            live += freed + sum(self.buffers[buffer] for buffer in call.allocates)
            peak = max(peak, live)
        return peak


def _signature(value: object) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.is_meta
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return type(value), value


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.recording = Recording(blocks=[Block("", False)])
        self.values = HostValues()
        self.parameter_of: dict[int, int] = {}
        self.is_backward = False
        self._buffer_of: dict[int, int] = {}
        self._watches: dict[int, weakref.ref[torch.UntypedStorage]] = {}
        # The results' layouts and the kernels of each call so far, since the meta device is slow to work them out.
        self._seen: dict[Hashable, tuple[object, list[Kernel]]] = {}
        self._last_call = Call()
        self._open_blocks = 0
        self._block = 0
        # Autograd numbers its nodes as forward makes them. These are the numbers at which each block began.
        self._first_nodes = [0]

    def __torch_dispatch__(
        self,
        func: torch._ops.OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        operands = [each for each in tensors_in((args, kwargs)) if each.is_meta]
        if not operands and kwargs.get("device") != META:
            return func(*args, **kwargs)
        reads = operands[1:] if IGNORES_FIRST_VALUE.fullmatch(func._opname) and args[0].is_meta else operands
        leaves_gpu = (kwargs.get("device") or META) != META or (func is aten.copy_.default and not args[0].is_meta)
        if reads and (leaves_gpu or torch.Tag.data_dependent_output in func.tags):
            self._add_call([HOST_WAIT], reads, [])
            return func(*replace_all(args, Tensor, self.values.of), **kwargs)

        returned, kernels = self._run(func, args, kwargs, reads)
        results = [each for each in tensors_in(returned) if each.is_meta]
        storages = set(map(storage_of, operands))
        fresh = [each for each in results if storage_of(each) not in storages]
        if fresh or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            self._add_call(kernels, operands if func._schema.is_mutable else reads, fresh)
            self.values.note(func, args, kwargs, reads, results)
        return returned

    def _run(
        self, func: torch._ops.OpOverload, args: Sequence[Any], kwargs: dict[str, Any], reads: list[Tensor]
    ) -> tuple[object, list[Kernel]]:
        key = func, _signature(args), _signature(list(kwargs.items()))
        if key in self._seen:
            layouts, kernels = self._seen[key]
            return replace_all(layouts, Layout, Layout.allocate), kernels
        sized = self._size_by_values(func, args, kwargs)
        returned = sized if sized is not None else SHAPE_FUNCTIONS.get(func, func)(*args, **kwargs)
        results = [each for each in tensors_in(returned) if each.is_meta]
        kernels = kernels_of(func, args, kwargs, reads, results)
        if hides_arithmetic(func, kernels):
            self.recording.opaque_operators.add(func.name())
        if sized is not None:
            return returned, [*kernels, HOST_WAIT]
        if results and set(map(storage_of, results)).isdisjoint(map(storage_of, tensors_in(args))):
            self._seen[key] = replace_all(returned, Tensor, Layout.of), kernels
        return returned, kernels

    def _size_by_values(self, func: torch._ops.OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> object:
        """Runs an operator whose result's shape depends on values, and returns None for any other."""
        if torch.Tag.dynamic_output_shape not in func.tags or func in SHAPE_FUNCTIONS or kwargs.get("output_size"):
            return None
        if func is aten.masked_select.default:
            return args[0].new_empty(int(self.values.of(torch.broadcast_tensors(*args)[1]).sum()))
        if func is not aten.index.Tensor:
            result = func(*replace_all(args, Tensor, self.values.of), **kwargs)
            return replace_all(result, Tensor, partial(torch.empty_like, device=META))
        if all(index.dtype != torch.bool for index in tensors_in(args[1])):
            return None
        indices: list[Tensor | None] = []
        for index in args[1]:
            is_mask = index is not None and index.dtype == torch.bool
            indices += self.values.of(index).nonzero().to(META).unbind(1) if is_mask else [index]
        return func(args[0], indices)

    def _add_call(self, kernels: list[Kernel], reads: list[Tensor], fresh: list[Tensor]) -> None:
        storages = dict.fromkeys(map(storage_of, reads))
        call = self._last_call = Call(
            kernels,
            reads=[self._buffer_of[each] for each in storages if each in self._buffer_of],
            allocates=[self._allocate(each) for each in fresh if storage_of(each) not in self._buffer_of],
            parameters=[self.parameter_of[each] for each in storages if each in self.parameter_of],
        )
        if not self.is_backward:
            self.recording.blocks[-1].forward.append(call)
            return
        node = torch._C._current_autograd_node()
        call.recomputes = node is not None and torch.is_grad_enabled()
        if node is not None and not self._open_blocks:
            # A node that accumulates a gradient has the highest number of all, and stays with the block before it.
            self._block = min(self._block, bisect.bisect_right(self._first_nodes, node._sequence_nr()) - 1)
        self.recording.blocks[self._block].backward.append(call)

    def _allocate(self, tensor: Tensor) -> int:
        storage = tensor.untyped_storage()
        key = storage_of(tensor)
        self._buffer_of[key] = len(self.recording.buffers)
        self._watches[key] = weakref.ref(storage, lambda _: self._free(key))
        self.recording.buffers.append(storage.nbytes())
        return self._buffer_of[key]

    def _free(self, storage: int) -> None:
        self.values.forget(storage)
        self._hold(self._buffer_of.pop(storage))

    def _hold(self, buffer: int) -> None:
        call = self._last_call
        if buffer not in call.reads + call.allocates + call.holds:
            call.holds.append(buffer)

    def _begin_block(self, name: str, is_repeated: bool) -> None:
        if not self.recording.blocks[-1].forward:
            self.recording.blocks.pop()
        else:
            self._first_nodes.append(torch._C._autograd._get_sequence_nr())
        self._block = len(self.recording.blocks)
        self.recording.blocks.append(Block(name, is_repeated))

    def enter_block(self, name: str, *hook_arguments: object) -> None:
        self._open_blocks += 1
        if self._open_blocks == 1 and not self.is_backward:
            self._begin_block(name, True)
        elif self._open_blocks == 1:
            # A reentrant checkpoint's node is older than the block that it replays, so the name must tell which.
            earlier = [at for at, block in enumerate(self.recording.blocks[: self._block + 1]) if block.name == name]
            self._block = earlier[-1] if earlier else self._block

    def leave_block(self, *hook_arguments: object) -> None:
        self._open_blocks -= 1
        if self._open_blocks == 0 and not self.is_backward:
            self._begin_block("", False)

    def receive(self, inputs: object, precision: Precision) -> object:
        """Returns the inputs on the meta device. Copying them there is the data loader's work, and takes no time."""

        def move(value: Tensor) -> Tensor:
            tensor = torch.empty_like(value, dtype=precision.format_of(value), device=META)
            self._add_call([], [], [tensor])
            if not value.is_meta:
                self.values.give(tensor, value.detach())
            return tensor.requires_grad_(value.requires_grad)

        return replace_all(inputs, Tensor, move)

    def end_forward(self, outputs: object, cached: list[Tensor]) -> None:
        buffers = [self._buffer_of.get(storage_of(each)) for each in tensors_in(outputs) + cached]
        self.recording.outputs = {each for each in buffers[: len(buffers) - len(cached)] if each is not None}
        for buffer in buffers:
            if buffer is not None:
                self._hold(buffer)

    def complete_gradient(self, number: int, parameter: nn.Parameter) -> None:
        """The simulator keeps a finished gradient as its framework would, so the buffer's life ends here."""
        self.recording.gradients.add(self._buffer_of[storage_of(parameter.grad)])
        parameter.grad = None
        if self._last_call.recomputes or not self.recording.blocks[self._block].backward:
            self._add_call([], [], [])
        self._last_call.gradients.append(number)

    def finish(self) -> Recording:
        self._watches.clear()
        for buffer in self._buffer_of.values():
            self._hold(buffer)
        # A reentrant checkpoint may finish a shared parameter's gradient more than once.
        finished: set[int] = set()
        for call in reversed(self.recording.calls()):
            call.gradients = [each for each in dict.fromkeys(call.gradients) if each not in finished]
            finished.update(call.gradients)
        blocks = self.recording.blocks
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            block.name = block.name or (f"before {following.name}" if following else "head" if blocks[1:] else "model")
        return self.recording


def _copy_to_meta(model: nn.Module, precision: Precision, values: HostValues) -> nn.Module:
    """Copies the modules, but no tensor's data. The buffers' values stay within reach, if they have any."""
    copies: dict[int, Tensor] = {}
    for parameter in model.parameters():
        dtype = precision.format_of(parameter, is_frozen=not parameter.requires_grad)
        copies[id(parameter)] = nn.Parameter(
            torch.empty_like(parameter, dtype=dtype, device=META), parameter.requires_grad
        )
    for module in model.modules():
        for tensor in (*module.buffers(recurse=False), *vars(module).values()):
            if isinstance(tensor, Tensor) and id(tensor) not in copies:
                copies[id(tensor)] = torch.empty_like(tensor, dtype=precision.format_of(tensor), device=META)
                if not tensor.is_meta:
                    values.give(copies[id(tensor)], tensor.detach())
    return copy.deepcopy(model, copies)


@contextmanager
def _repeatably() -> Iterator[None]:
    """Neither a random branch nor the moment of a garbage collection may differ between two recordings."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            yield
    finally:
        if was_collecting:
            gc.enable()


def record(
    model: nn.Module,
    make_inputs: Callable[[], Mapping[str, Any] | Sequence[Any]],
    precision: Precision,
    blocks: list[str],
) -> Recording:
    """`blocks` names the repeated modules. The model itself is left as it is."""
    recorder, autocast = _Recorder(), Autocast()
    model = _copy_to_meta(model, precision, recorder.values)
    if not model.training:
        model.train()
    for name in blocks:
        model.get_submodule(name).register_forward_pre_hook(partial(recorder.enter_block, name), prepend=True)
        model.get_submodule(name).register_forward_hook(recorder.leave_block, always_call=True)
    for number, parameter in enumerate(model.parameters()):
        recorder.parameter_of[storage_of(parameter)] = number
        if parameter.requires_grad:
            parameter.register_post_accumulate_grad_hook(partial(recorder.complete_gradient, number))

    with _repeatably():
        inputs = recorder.receive(make_inputs(), precision)
        with acting_as_cuda(model, autocast), LiteralsThroughHost(), recorder:
            with cuda_autocast(precision.autocasts, precision.compute):
                outputs = call_model(model, inputs)
                loss, recorder.recording.has_own_loss = loss_of(outputs)
            recorder.end_forward(outputs, list(autocast.cache.values()))
            autocast.cache.clear()
            del outputs
            recorder.is_backward = True
            loss.backward()
        return recorder.finish()
