"""Real training steps of a resolved scenario, under DDP or FSDP2, on the GPU or the CPU."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from steptime._torch.sources import Source
from steptime._torch.structure import find_blocks
from steptime._torch.tensors import replace_all
from steptime._torch.training import call_model, loss_of

Json = dict[str, Any]

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
OPTIMIZERS = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adamw-foreach": partial(torch.optim.AdamW, foreach=True),
    "adamw-loop": partial(torch.optim.AdamW, foreach=False),
    "sgd": partial(torch.optim.SGD, momentum=0.9, foreach=True),
}
# A small rate keeps random weights from overflowing, after which kernels would run at another speed.
LEARNING_RATE = 1e-6


@dataclass(frozen=True)
class Ranks:
    """The processes that torchrun started, or else this one alone."""

    device: torch.device
    rank: int
    count: int
    per_node: int
    meshes: list[DeviceMesh] = field(default_factory=list)

    def mesh(self, shard_group: int) -> DeviceMesh:
        """Returns a mesh for FSDP2, or for HSDP if the shard group is smaller than the job."""
        if shard_group == self.count:
            mesh = init_device_mesh(self.device.type, (shard_group,))
        else:
            shape = (self.count // shard_group, shard_group)
            mesh = init_device_mesh(self.device.type, shape, mesh_dim_names=("replicate", "shard"))
        self.meshes.append(mesh)
        return mesh

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def slowest(self, seconds: float) -> float:
        value = torch.tensor(seconds, dtype=torch.float64, device=self.device)
        dist.all_reduce(value, dist.ReduceOp.MAX)
        return float(value)


@contextmanager
def joined_ranks(on_gpu: bool) -> Iterator[Ranks]:
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    alone = {} if dist.is_torchelastic_launched() else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group("nccl" if on_gpu else "gloo", **alone)
    threads = torch.get_num_threads()
    # The preset `cpu` is one core.
    torch.set_num_threads(threads if on_gpu else 1)
    ranks = Ranks(device, dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    try:
        yield ranks
    finally:
        torch.set_num_threads(threads)
        # Gloo joins its threads only when the last reference to a process group goes, and a thread that frees a tensor
        # while Python exits aborts the process. DTensor's caches keep every mesh, so each must let go of its groups.
        for mesh in ranks.meshes:
            getattr(mesh, "_pg_registry", {}).clear()
        dist.destroy_process_group()


class Trainer:
    def __init__(
        self, source: Source, scenario: Json, ranks: Ranks, block_classes: list[str], bucket_bytes: int | None = None
    ) -> None:
        self.parallel, self.training = scenario["parallel"], scenario["training"]
        self.ranks = ranks
        precision = self.training["precision"]
        self.compute, master = DTYPES[precision["compute"]], DTYPES[precision["master"]]
        self.is_sharded = self.parallel["strategy"] == "fsdp"
        self.autocasts = not self.is_sharded and master != self.compute
        uses_tf32 = precision["compute"] == "tf32" or self.training.get("allow_tf32", False)
        torch.set_float32_matmul_precision("high" if uses_tf32 else "highest")

        model = source.model.to(ranks.device).train()
        for tensor in (*model.parameters(), *model.buffers()):
            is_narrow_base = tensor.element_size() < 4 and self.compute != torch.float32 and not tensor.requires_grad
            if tensor.is_floating_point():
                tensor.data = tensor.data.to(self.compute if is_narrow_base else master)
        inputs = source.make_inputs(self.training["micro_batch"], self.training.get("sequence_length", 1))
        self.inputs = replace_all(inputs, Tensor, partial(self._to_device, master))
        self._freeze_idle_parameters(model, master)
        blocks = find_blocks(model, block_classes)
        if self.training["recompute"] == "full":
            wrappers = {block: checkpoint_wrapper(block) for block in map(model.get_submodule, blocks)}
            # A block that is shared has several names.
            for name, module in list(model.named_modules(remove_duplicate=False)):
                if module in wrappers:
                    model.set_submodule(name, wrappers[module])
        self.model = self._shard(model, blocks) if self.is_sharded else self._replicate(model, bucket_bytes)
        trainable = [each for each in self.model.parameters() if each.requires_grad]
        self.optimizer = OPTIMIZERS[self.training["optimizer"]](trainable, lr=LEARNING_RATE)

    def _to_device(self, dtype: torch.dtype, tensor: Tensor) -> Tensor:
        return tensor.to(self.ranks.device, dtype if tensor.is_floating_point() else tensor.dtype)

    def _freeze_idle_parameters(self, model: nn.Module, master: torch.dtype) -> None:
        """DDP refuses a parameter that gets no gradient, and steptime counts it as frozen."""
        trained = set()

        def note_gradient(parameter: nn.Parameter) -> None:
            trained.add(id(parameter))
            parameter.grad = None

        hooks = [
            each.register_post_accumulate_grad_hook(note_gradient) for each in model.parameters() if each.requires_grad
        ]
        with torch.autocast(self.ranks.device.type, self.compute, enabled=master != self.compute):
            loss, _ = loss_of(call_model(model, self.inputs))
        loss.backward()
        for hook in hooks:
            hook.remove()
        for parameter in model.parameters():
            parameter.requires_grad_(id(parameter) in trained)

    def _replicate(self, model: nn.Module, bucket_bytes: int | None) -> nn.Module:
        if self.ranks.count == 1:
            return model
        return DistributedDataParallel(
            model,
            bucket_cap_mb=bucket_bytes and bucket_bytes / 2**20,
            gradient_as_bucket_view=self.parallel.get("gradient_as_bucket_view", False),
        )

    def _shard(self, model: nn.Module, blocks: list[str]) -> nn.Module:
        mesh = self.ranks.mesh(self.parallel.get("shard_group", self.ranks.count))
        policy = MixedPrecisionPolicy(self.compute, DTYPES[self.training["precision"]["reduce"]])
        for buffer in model.buffers():
            buffer.data = buffer.data.to(self.compute if buffer.is_floating_point() else buffer.dtype)
        for name in blocks:
            block = model.get_submodule(name)
            fully_shard(
                block, mesh=mesh, mp_policy=policy, reshard_after_forward=self.parallel["reshard_after_forward"]
            )
        return fully_shard(model, mesh=mesh, mp_policy=policy, reshard_after_forward=False)

    def _synchronization(self, is_last: bool) -> AbstractContextManager[Any]:
        sync = self.parallel.get("gradient_sync", "every")
        if isinstance(self.model, FSDPModule):
            self.model.set_requires_gradient_sync(is_last or sync != "last")
            self.model.set_requires_all_reduce(is_last or sync == "every")
        skips = isinstance(self.model, DistributedDataParallel) and not is_last and sync != "every"
        return self.model.no_sync() if skips else nullcontext()

    def step(self) -> None:
        for left in reversed(range(self.training["accumulation"])):
            with self._synchronization(is_last=left == 0):
                with torch.autocast(self.ranks.device.type, self.compute, enabled=self.autocasts):
                    loss, _ = loss_of(call_model(self.model, self.inputs))
                loss.backward()
        if self.training["clip_gradients"]:
            nn.utils.clip_grad_norm_(self.model.parameters(), max_norm=1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
