"""The collectives that rank 0 issues in a steady step of DDP, FSDP2 or HSDP."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _resolve_process_group
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from oracle_file import Case, Json, UnsupportedCase, run
from real_models import release
from training_job import Job, Trainer, build_checkpointed_model, fake_ranks, read_job

# Each operator maps to steptime's name for it and to the argument that holds its whole, unsharded buffer.
COLLECTIVES = {
    "c10d::_allgather_base_": ("all_gather", "output_tensor"),
    "c10d::_reduce_scatter_base_": ("reduce_scatter", "input_tensor"),
    "c10d::allreduce_": ("all_reduce", "tensors"),
    "c10d::broadcast_": ("broadcast", "tensors"),
    "c10d::alltoall_": ("all_to_all", "input_tensors"),
    "_c10d_functional::all_reduce": ("all_reduce", "input"),
    "_c10d_functional::all_to_all_single": ("all_to_all", "input"),
}


def describe(operator: str, arguments: Json) -> str:
    if operator not in COLLECTIVES:
        raise UnsupportedCase(f"the step issues {operator}, which is missing from COLLECTIVES")
    operation, buffer = COLLECTIVES[operator]
    if "process_group" in arguments:
        group = dist.ProcessGroup.unbox(arguments["process_group"])
    else:
        group = _resolve_process_group(arguments["group_name"])
    return f"{operation}:{sum(tensor.nbytes for tensor in tree_leaves(arguments[buffer]))}/{group.size()}"


class CollectiveRecorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.collectives: list[str] = []

    def __torch_dispatch__(
        self,
        func: torch._ops.OpOverload,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Json | None = None,
    ) -> object:
        # DTensor goes first, so that the recorder sees the collectives into which it turns an operator.
        if DTensor in types:
            return NotImplemented
        arguments = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False))
        if "process_group" in arguments or "group_name" in arguments:
            self.collectives.append(describe(func.name(), arguments))
        return func(*args, **(kwargs or {}))


def record_step(job: Job, transformers_checkpoints: bool) -> str:
    with fake_ranks(job) as mesh:
        trainer = Trainer(job, mesh, build_checkpointed_model(job, transformers_checkpoints))
        trainer.warm_up()
        with CollectiveRecorder() as recorder:
            trainer.step()
    return " ".join(recorder.collectives)


def measure(scenario: Json) -> Json:
    job = read_job(scenario)
    collectives = record_step(job, transformers_checkpoints=False)
    # A scenario does not say whose checkpoints it uses, so its collectives must hold for both kinds.
    if job.recompute and (others := record_step(job, transformers_checkpoints=True)) != collectives:
        raise UnsupportedCase(f"the two kinds of checkpoint disagree:\n  {collectives}\n  {others}")
    return {"collectives": collectives}


def cases_of(document: Json) -> Iterator[Case]:
    for name, case in document["cases"].items():
        yield Case(name, case, partial(measure, case["scenario"]))


if __name__ == "__main__":
    source = (
        "Rank 0's collectives in issue order, as operation:bytes/ranks; "
        f"PyTorch {release('torch')} and Transformers {release('transformers')} on CPU"
    )
    sys.exit(run("pytorch_collectives.json", source, cases_of))
