"""Times steps, kernels and collectives, and gives each result under the keys of a measurement line."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile, record_function

from steptime._torch.real_steps import Json, Ranks, Trainer

# DDP rebuilds its buckets in the second step, so the third is like every later one.
WARM_UP_STEPS = 3
MIN_REPEATS, MAX_REPEATS = 5, 40
# A GPU's clock needs about this long to settle at the power limit.
MIN_STEP_SECONDS = 2.0
MAX_MATMUL_SHAPES = 12
# Where the left matrix is among the operator's inputs.
MATMUL_OPERANDS = {"aten::mm": 0, "aten::addmm": 1}
ATTENTION_KERNELS = {"aten::_scaled_dot_product_flash": "flash-2", "aten::_scaled_dot_product_cudnn": "cudnn"}
SMALLEST_COLLECTIVE, LARGEST_COLLECTIVE = 16 << 10, 1 << 30


def _time(work: Callable[[], object], ranks: Ranks, seconds: float) -> tuple[float, float]:
    """Returns the median time of the slowest rank, and the spread as a share of it."""

    def once() -> float:
        start = time.perf_counter()
        work()
        ranks.synchronize()
        return time.perf_counter() - start

    repeats = min(max(MIN_REPEATS, math.ceil(seconds / ranks.slowest(once()))), MAX_REPEATS)
    times = [once() for _ in range(repeats)]
    median = statistics.median(times)
    return ranks.slowest(median), (max(times) - min(times)) / median


def _warm_up_on_cpu(build: Callable[[], Trainer]) -> tuple[Trainer, int]:
    """The CPU's allocator keeps no count, so the profiler follows it from before the model exists."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        trainer = build()
        for _ in range(WARM_UP_STEPS):
            with record_function("step"):
                trainer.step()
    live = peak = 0
    for event in sorted(profiler.profiler.kineto_results.events(), key=lambda each: each.start_ns()):
        live += event.nbytes() if event.name() == "[memory]" else 0
        peak = live if event.name() == "step" else max(peak, live)
    return trainer, peak


def time_steps(build: Callable[[], Trainer], ranks: Ranks) -> tuple[Trainer, Json]:
    """Gives the time and the peak of a steady step. There is no peak for several ranks on CPUs."""
    line: Json = {}
    if ranks.device.type == "cpu" and ranks.count == 1:
        trainer, line["peak_memory_bytes"] = _warm_up_on_cpu(build)
    else:
        trainer = build()
        for _ in range(WARM_UP_STEPS):
            trainer.step()
    if ranks.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    seconds, spread = _time(trainer.step, ranks, MIN_STEP_SECONDS)
    if ranks.device.type == "cuda":
        line.update(
            peak_memory_bytes=torch.cuda.max_memory_allocated(), reserved_bytes=torch.cuda.max_memory_reserved()
        )
    kind = {"memory_kind": "allocated"} if line else {}
    return trainer, {"step_time_s": round(seconds, 6), "spread": round(spread, 3)} | line | kind


def _attention_row(event: Any) -> tuple[tuple[str, object], ...] | None:  # noqa: ANN401
    """Describes a fused attention kernel as a row of a kernel table, which has none for cross-attention."""
    implementation = next((name for start, name in ATTENTION_KERNELS.items() if event.name.startswith(start)), None)
    if implementation is None:
        return None
    names = [each.name for each in getattr(torch.ops.aten, event.name.removeprefix("aten::")).default._schema.arguments]
    (batch, heads, queries, width), (_, shared, keys, _) = (
        event.input_shapes[names.index(each)] for each in ("query", "key")
    )
    row = {
        "kernel": "attention_backward" if event.name.endswith("backward") else "attention_forward",
        "implementation": implementation,
        "batch": batch,
        "heads": heads,
        "kv_heads": shared,
        "head_dim": width,
        "sequence": keys,
        "causal": int(bool(event.concrete_inputs[names.index("is_causal")])),
    }
    return tuple(row.items()) if queries == keys else None


def time_kernels(trainer: Trainer, number_format: str) -> Json:
    """Profiles one step, and gives the median time of its heaviest matmuls and of its attention kernels."""
    on_gpu = trainer.ranks.device.type == "cuda"
    with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * on_gpu], record_shapes=True) as profiler:
        trainer.step()
        trainer.ranks.synchronize()
    matmuls: dict[tuple[int, ...], list[float]] = defaultdict(list)
    attention: dict[tuple[tuple[str, object], ...], list[float]] = defaultdict(list)
    for event in profiler.events():
        seconds = (event.device_time_total if on_gpu else event.cpu_time_total) / 1e6
        if seconds > 0 and event.name in MATMUL_OPERANDS:
            left, right = event.input_shapes[MATMUL_OPERANDS[event.name] :][:2]
            matmuls[(*left, right[1])].append(seconds)
        elif seconds > 0 and (row := _attention_row(event)):
            attention[row].append(seconds)
    heaviest = sorted(matmuls, key=lambda shape: -sum(matmuls[shape]))[:MAX_MATMUL_SHAPES]
    results = {
        "products": [[*shape, round(statistics.median(matmuls[shape]), 9)] for shape in heaviest],
        "kernels": [
            dict(row, format=number_format, timing="sustained", time_s=round(statistics.median(times), 9))
            for row, times in attention.items()
        ],
    }
    found = {key: rows for key, rows in results.items() if rows}
    return found and found | {"format": number_format, "in_job": True}


def time_collectives(ranks: Ranks, largest: int) -> Iterator[Json]:
    """Times the three collectives of data parallelism alone, at sizes up to `largest` bytes."""
    operations: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
        "all_reduce": lambda whole, shard: dist.all_reduce(whole),
        "all_gather": lambda whole, shard: dist.all_gather_into_tensor(whole, shard),
        "reduce_scatter": lambda whole, shard: dist.reduce_scatter_tensor(shard, whole),
    }
    # On a GPU, several calls in a row hide the wait for the first one's launch.
    calls = 1 if ranks.device.type == "cpu" else 10

    def point(name: str, size: int) -> list[float]:
        shard = torch.zeros(size // 4 // ranks.count or 1, device=ranks.device)
        whole = shard.repeat(ranks.count)
        seconds, _ = _time(lambda: [operations[name](whole, shard) for _ in range(calls)], ranks, 0)
        return [whole.nbytes, round(seconds / calls, 9)]

    sizes = [SMALLEST_COLLECTIVE]
    while 4 * sizes[-1] <= min(largest, LARGEST_COLLECTIVE):
        sizes.append(4 * sizes[-1])
    for name in operations:
        yield {"collective": name, "points": [point(name, size) for size in sizes], "gpus_per_thread": 1}
