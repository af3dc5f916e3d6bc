"""A scenario as rank 0 of a PyTorch job, whose other ranks are a fake process group."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.distributed.fake_pg import FakeStore

from oracle_file import Json, UnsupportedCase, allow_only
from real_models import build_model

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
ATTENTION = {"flash": "sdpa", "eager": "eager"}
OPTIMIZERS = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adamw-foreach": partial(torch.optim.AdamW, foreach=True),
    "adamw-loop": partial(torch.optim.AdamW, foreach=False),
    "sgd": partial(torch.optim.SGD, momentum=0.9, foreach=True),
}
PARALLEL_KEYS = {
    "ddp": ("bucket_size",),
    "fsdp": ("shard_group", "reshard_after_forward", "reshard_root", "reshard_after_backward"),
}

# DDP rebuilds its buckets in the second step, so the third is like every later one.
WARM_UP_STEPS = 2


def choice(section: Json, key: str, *names: str) -> str:
    """The first name is the default, as it is in steptime."""
    name: str = section.get(key, names[0])
    if name not in names:
        raise UnsupportedCase(f"{key} is {name!r}; expected one of {', '.join(names)}")
    return name


def mebibytes(size: str) -> float:
    if not isinstance(size, str) or not size.endswith(" MiB"):
        raise UnsupportedCase(f'expected a size such as "25 MiB"; found {size!r}')
    return float(size.removesuffix(" MiB"))


@dataclass(frozen=True)
class Job:
    model: str | Json
    world_size: int
    strategy: str
    gradient_sync: str
    bucket_cap_mb: float | None
    shard_group: int
    reshard_after_forward: bool | int
    reshard_root: bool
    reshard_after_backward: bool
    micro_batch: int
    accumulation: int
    sequence_length: int
    compute_dtype: torch.dtype
    master_dtype: torch.dtype
    reduce_dtype: torch.dtype
    attention: str
    optimizer: str
    recompute: bool
    clip_gradients: bool
    keeps_outputs: bool
    use_cache: bool


def read_job(scenario: Json) -> Job:
    allow_only(scenario, "model", "cluster", "parallel", "training")
    cluster, parallel, training = scenario["cluster"], scenario["parallel"], scenario["training"]
    precision = training.get("precision", {})
    if not isinstance(cluster, dict) or not isinstance(precision, dict):
        raise UnsupportedCase("cluster and precision must be written out as objects")
    allow_only(cluster, "gpu", "nodes", "gpus_per_node", "fabric", "network")
    allow_only(precision, "compute", "master", "reduce")
    batch_keys = ("micro_batch", "accumulation", "sequence_length")
    flags = ("clip_gradients", "keeps_outputs", "use_cache")
    allow_only(training, *batch_keys, *flags, "precision", "attention", "optimizer", "recompute", "kernels")
    strategy = choice(parallel, "strategy", "ddp", "fsdp")
    allow_only(parallel, "strategy", "framework", "gradient_sync", *PARALLEL_KEYS[strategy])
    choice(parallel, "framework", "pytorch")
    choice(training, "kernels", "unfused")

    compute = choice(precision, "compute", "bf16", "fp32")
    master = choice(precision, "master", "fp32", "bf16")
    # DDP can reduce gradients only in the dtype of the weights.
    reduce = choice(precision, "reduce", *((master,) if strategy == "ddp" else (compute, *DTYPES.keys() - {compute})))
    world_size = cluster.get("nodes", 1) * cluster["gpus_per_node"]
    return Job(
        model=scenario["model"],
        world_size=world_size,
        strategy=strategy,
        gradient_sync=choice(parallel, "gradient_sync", "every", "last", *(("shard",) if strategy == "fsdp" else ())),
        bucket_cap_mb=mebibytes(parallel["bucket_size"]) if "bucket_size" in parallel else None,
        shard_group=parallel.get("shard_group", world_size),
        reshard_after_forward=parallel.get("reshard_after_forward", True),
        reshard_root=parallel.get("reshard_root", False),
        reshard_after_backward=parallel.get("reshard_after_backward", True),
        micro_batch=training.get("micro_batch", 1),
        accumulation=training.get("accumulation", 1),
        sequence_length=training["sequence_length"],
        compute_dtype=DTYPES[compute],
        master_dtype=DTYPES[master],
        reduce_dtype=DTYPES[reduce],
        attention=ATTENTION[choice(training, "attention", *ATTENTION)],
        optimizer=choice(training, "optimizer", *OPTIMIZERS),
        recompute=choice(training, "recompute", "none", "full") == "full",
        clip_gradients=training.get("clip_gradients", False),
        keeps_outputs=training.get("keeps_outputs", False),
        use_cache=training.get("use_cache", False),
    )


def make_optimizer(job: Job, model: torch.nn.Module) -> torch.optim.Optimizer:
    return OPTIMIZERS[job.optimizer]([each for each in model.parameters() if each.requires_grad])


@contextmanager
def fake_ranks(job: Job) -> Iterator[DeviceMesh]:
    """Collectives inside this context return at once and move no data."""
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=job.world_size)
    try:
        if job.shard_group == job.world_size:
            yield init_device_mesh("cpu", (job.world_size,))
        else:
            shape = (job.world_size // job.shard_group, job.shard_group)
            yield init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard"))
    finally:
        dist.destroy_process_group()


def transformer_layers(model: torch.nn.Module) -> torch.nn.ModuleList:
    return next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))


def distribute(model: torch.nn.Module, job: Job, mesh: DeviceMesh) -> torch.nn.Module:
    """FSDP gets one unit for each layer and one for the root. DDP on one rank is the bare model."""
    if job.strategy == "ddp":
        return DistributedDataParallel(model, bucket_cap_mb=job.bucket_cap_mb) if job.world_size > 1 else model
    policy = MixedPrecisionPolicy(param_dtype=job.compute_dtype, reduce_dtype=job.reduce_dtype)
    for layer in transformer_layers(model):
        fully_shard(layer, mesh=mesh, mp_policy=policy, reshard_after_forward=job.reshard_after_forward)
    return fully_shard(model, mesh=mesh, mp_policy=policy, reshard_after_forward=job.reshard_root)


def reduce_bucket(sizes: list[int], bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """DDP's own all-reduce waits for a result that the fake group never gives, so this hook stands in for it."""
    sizes.append(bucket.buffer().nbytes)
    dist.all_reduce(bucket.buffer())
    reduced = torch.futures.Future()
    reduced.set_result(bucket.buffer())
    return reduced


def build_checkpointed_model(job: Job, transformers_checkpoints: bool = False) -> torch.nn.Module:
    """Checkpoints are non-reentrant. PyTorch's wrapper puts them inside an FSDP unit, and Transformers around it."""
    model = build_model(job.model, job.master_dtype, job.attention)
    if job.recompute and transformers_checkpoints:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    elif job.recompute:
        layers = transformer_layers(model)
        for index, layer in enumerate(layers):
            layers[index] = checkpoint_wrapper(layer)
    return model


class Trainer:
    """Trains on the mesh's device. Unless a `model` is given, it builds the job's own."""

    def __init__(self, job: Job, mesh: DeviceMesh, model: torch.nn.Module | None = None) -> None:
        if model is None:
            model = build_checkpointed_model(job)
        self.device = mesh.device_type
        self.job = job
        self.takes_tokens = getattr(model, "main_input_name", None) == "input_ids"
        if self.takes_tokens:
            self.inputs = torch.randint(model.config.vocab_size, (job.micro_batch, job.sequence_length))
        else:
            self.inputs = torch.randn(job.micro_batch, 3, 224, 224, dtype=job.master_dtype)
        self.inputs = self.inputs.to(self.device)
        self.model = distribute(model, job, mesh)
        self.bucket_sizes: list[int] = []
        if isinstance(self.model, DistributedDataParallel):
            self.model.register_comm_hook(self.bucket_sizes, reduce_bucket)
        self.optimizer = make_optimizer(job, self.model)
        self.outputs = None

    def loss(self) -> torch.Tensor:
        """Unless the job keeps its outputs, only the loss outlives the forward pass."""
        autocast = self.job.strategy == "ddp" and self.job.compute_dtype != self.job.master_dtype
        with torch.autocast(self.device, self.job.compute_dtype) if autocast else nullcontext():
            if self.takes_tokens:
                outputs = self.model(input_ids=self.inputs, labels=self.inputs)
                self.outputs = outputs if self.job.keeps_outputs else None
                return outputs.loss
            labels = torch.zeros(self.job.micro_batch, dtype=torch.int64, device=self.device)
            return torch.nn.functional.cross_entropy(self.model(self.inputs), labels)

    def synchronization(self, is_last: bool) -> AbstractContextManager[None]:
        reduces = is_last or self.job.gradient_sync != "last"
        if isinstance(self.model, FSDPModule):
            self.model.set_requires_gradient_sync(reduces)
            if self.job.gradient_sync == "shard":
                self.model.set_requires_all_reduce(is_last)
            self.model.set_reshard_after_backward(is_last or self.job.reshard_after_backward)
        skips = isinstance(self.model, DistributedDataParallel) and not reduces
        return self.model.no_sync() if skips else nullcontext()

    def run_micro_batch(self, index: int) -> None:
        with self.synchronization(is_last=index == self.job.accumulation - 1):
            self.loss().backward()

    def update(self) -> None:
        if self.job.clip_gradients:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), max_norm=1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def step(self) -> None:
        for index in range(self.job.accumulation):
            self.run_micro_batch(index)
        self.update()

    def warm_up(self) -> None:
        for _ in range(WARM_UP_STEPS):
            self.step()
