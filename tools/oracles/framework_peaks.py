"""The peak of allocated memory in the third step of real frameworks on the CPU, with fake further ranks.

Each rank runs in a process of its own. With EXPLAIN=1 in the environment, it prints what was live at its peak.
"""

import gc
import importlib
import multiprocessing
import os
import sys
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import torch

import trainers
from oracle_file import Case, Json, run
from pytorch_peaks import autocast_to_fp32, fused_dropout
from real_models import release
from tensor_tracker import TensorTracker
from training_job import WARM_UP_STEPS

# Where DeepSpeed's optimizers keep what `offload_optimizer` moves to the host.
MASTERS = ("single_partition_of_fp32_groups", "fp32_partitioned_groups_flat")
OFFLOADED = (
    *MASTERS,
    "param_buffer_of_bit16_for_cpu_offload_groups",
    "accumulated_grads_in_cpu",
    "temp_grad_buffer_for_cpu_offload",
    "grad_partitions_flat_buffer",
)


def offloaded_tensors(engine: torch.nn.Module, offload: str) -> list[object]:
    wrapper = engine.optimizer
    masters = [each for group in wrapper.optimizer.param_groups for each in group["params"]]
    masters += [each for name in MASTERS for each in getattr(wrapper, name, [])]
    shards = [each.ds_tensor for each in engine.parameters()] if offload == "all" else []
    states = list(wrapper.optimizer.state.values())
    return [[getattr(wrapper, name, None) for name in OFFLOADED], [each.grad for each in masters], states, shards]


def peak_of_rank(scenario: Json, rank: int) -> int:
    stack = trainers.read_stack_job(scenario, "cpu")
    tracker = TensorTracker()
    steps = 0

    def after_step() -> bool:
        nonlocal steps
        steps += 1
        gc.collect()
        tracker.is_measuring = steps == WARM_UP_STEPS
        return steps <= WARM_UP_STEPS

    def watched_engine(job: trainers.StackJob, model: torch.nn.Module) -> torch.nn.Module:
        """An offloaded update runs on the host, so nothing that it allocates counts."""
        engine = make_engine(job, model)
        update = engine.step

        def unmeasured_update() -> None:
            was_measuring, tracker.is_measuring = tracker.is_measuring, False
            update()
            tracker.leave_out(offloaded_tensors(engine, stack.offload))
            tracker.is_measuring = was_measuring

        if stack.offload != "none":
            engine.step = unmeasured_update
        return engine

    make_engine = trainers.deepspeed_engine
    with (
        patch("torch.nn.functional.dropout", fused_dropout),
        patch("torch.nn.functional.softmax", autocast_to_fp32(torch.nn.functional.softmax)),
        patch("torch.pow", autocast_to_fp32(torch.pow)),
        patch("trainers.deepspeed_engine", watched_engine),
        tracker.tracking(),
    ):
        trainers.prepare(stack, rank)(after_step)
    if os.environ.get("EXPLAIN"):
        for origin, size in tracker.live_at_peak.most_common(30):
            print(f"rank {rank}: {size / 2**20:9.2f} MiB  {origin}")
    return tracker.peak


def measure(scenario: Json) -> Json:
    parallel = scenario["parallel"]
    ranks_differ = "pipeline" in parallel or parallel.get("strategy") in ("zero1", "zero2")
    ranks = range(scenario["cluster"]["gpus_per_node"] if ranks_differ else 1)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        return {"peak_bytes": max(pool.map(partial(peak_of_rank, scenario), ranks, chunksize=1))}


def cases_of(document: Json) -> Iterator[Case]:
    for case in document["cases"]:
        scenario = case["scenario"] | {"model": document["models"][case["scenario"]["model"]]}
        yield Case(case["name"], case, partial(measure, scenario))


if __name__ == "__main__":
    os.environ.update(DS_ACCELERATOR="cpu", TORCHDYNAMO_DISABLE="1")
    # Each rank's process would otherwise import these again, and search their objects for garbage.
    for module in ("deepspeed", "transformers.trainer"):
        importlib.import_module(module)
    gc.freeze()
    packages = {"PyTorch": "torch", "Transformers": "transformers", "PEFT": "peft", "DeepSpeed": "deepspeed"}
    versions = ", ".join(f"{name} {release(package)}" for name, package in packages.items())
    sys.exit(run("framework_peaks.json", f"Live tensors on the CPU under {versions}; no GPU", cases_of, True))
