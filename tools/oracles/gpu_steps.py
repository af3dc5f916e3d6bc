"""Trains each scenario of a file on a real GPU, and appends its step time, peaks and kernel times as measurement lines.

Each case has a process of its own, so that it starts with an empty allocator.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from allocator_trace import start_recording, write_trace
from oracle_file import Json
from trainers import prepare, read_stack_job

INPUT_KEYS = ("series", "scenario", "allocator", "memory_cap_bytes", "trace")
LIBRARIES = {
    "torch": "torch",
    "transformers": "transformers",
    "peft": "peft",
    "deepspeed": "deepspeed",
    "bitsandbytes": "bitsandbytes",
    "liger_kernel": "liger-kernel",
}
WARM_UP_STEPS = 3
TRACED_STEPS = 3
MIN_TIMED_STEPS, MAX_TIMED_STEPS = 4, 40
# NVML averages power over a second, and the clock needs about as long to settle at the power limit.
MIN_TIMED_SECONDS = 2.0
PATIENCE_SECONDS = 150
# A kernel is of the first kind whose pattern its name has.
KERNEL_KINDS = {
    "attention_backward": r"(flash|fmha|sdpa).*(bwd|bprop|cutlassB|reduce_head)|compute_dot_do_o|convert_dq",
    "attention_forward": r"flash|fmha|sdpa",
    "matmul": r"nvjet|gemm|gemv|cutlass|splitKreduce",
    "optimizer_and_clipping": r"multi_tensor",
    "dequantization": r"[dD]equantize",
    "host_copy": r"Memcpy (HtoD|DtoH)",
    "other": r"",
}
# Where the left matrix is among the operator's inputs.
MATMUL_OPERANDS = {"aten::mm": 0, "aten::addmm": 1}


def kernel_times(profiler: profile) -> Json:
    """Gives the count and the total seconds of each kind of kernel, and of the matmuls of each shape."""
    kinds: dict[str, list[float]] = {}
    shapes: dict[tuple[int, ...], list[float]] = {}

    def add(total: list[float], microseconds: float) -> None:
        total[:] = total[0] + 1, total[1] + microseconds / 1e6

    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.is_user_annotation:
            kind = next(kind for kind, pattern in KERNEL_KINDS.items() if re.search(pattern, event.name))
            add(kinds.setdefault(kind, [0, 0.0]), event.device_time)
        elif event.name in MATMUL_OPERANDS and event.kernels:
            left, right = event.input_shapes[MATMUL_OPERANDS[event.name] :][:2]
            add(shapes.setdefault((*left, right[1]), [0, 0.0]), sum(kernel.duration for kernel in event.kernels))
    attention = {event.name for event in profiler.events() if re.match(r"aten::_scaled_dot_product", event.name)}
    return {
        "attention_operator": min(attention, default=None),
        "kernels": {kind: [count, round(seconds, 6)] for kind, (count, seconds) in kinds.items()},
        "matmuls": [[*shape, count, round(seconds, 6)] for shape, (count, seconds) in sorted(shapes.items())],
    }


def watch_steps(line: Json, traces: Path) -> Iterator[bool]:
    """Fills in `line`. This generator is resumed after each step, and yields whether to run another."""
    if "trace" in line:
        yield from [True] * (TRACED_STEPS - 1)
        write_trace(traces / f"{line['trace']}.jsonl.gz", line)
    else:
        yield from [True] * (WARM_UP_STEPS - 1)
    is_alone = line["scenario"]["cluster"]["gpus_per_node"] == 1
    seconds = MIN_TIMED_SECONDS if is_alone and "trace" not in line else 0
    torch.cuda.synchronize()
    line["reserved_since_start_bytes"] = torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    times: list[float] = []
    while len(times) < MIN_TIMED_STEPS or (sum(times) < seconds and len(times) < MAX_TIMED_STEPS):
        start = time.perf_counter()
        yield True
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    if sum(times) >= MIN_TIMED_SECONDS:
        line.update(power_w=round(torch.cuda.power_draw() / 1000), clock_mhz=torch.cuda.clock_rate())
    steady = times[len(times) // 4 :]
    free, total = torch.cuda.mem_get_info()
    line["step_time_s" if is_alone else "time_without_communication_s"] = round(statistics.median(steady), 5)
    line.update(
        spread=round((max(steady) - min(steady)) / statistics.median(steady), 3),
        peak_memory_bytes=torch.cuda.max_memory_allocated(),
        memory_kind="allocated",
        reserved_bytes=torch.cuda.max_memory_reserved(),
        outside_allocator_bytes=total - free - torch.cuda.memory_reserved(),
        allocator_retries=torch.cuda.memory_stats()["num_alloc_retries"],
    )
    if seconds:
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], record_shapes=True) as profiler:
            yield True
            torch.cuda.synchronize()
        line.update(kernel_times(profiler))
    yield False


def measure(case: Json, output: Path) -> None:
    line = {"version": 2} | {key: case[key] for key in INPUT_KEYS if key in case}
    if line.get("allocator") == "expandable":
        os.environ["PYTORCH_ALLOC_CONF"] = "expandable_segments:True"
    torch.manual_seed(0)
    if "memory_cap_bytes" in line:
        torch.cuda.set_per_process_memory_fraction(line["memory_cap_bytes"] / torch.cuda.mem_get_info()[1])
    if "trace" in line:
        start_recording()
    line["scenario"]["cluster"]["gpu"] = torch.cuda.get_device_name()
    try:
        train = prepare(read_stack_job(line["scenario"], "cuda"))
        line["stack"] = ", ".join(
            f"{name} {version(name)}" for module, name in LIBRARIES.items() if module in sys.modules
        )
        watcher = watch_steps(line, output.parent)
        train(lambda: next(watcher))
    except torch.OutOfMemoryError:
        line["out_of_memory"] = True
        if "trace" in line:
            write_trace(output.parent / f"{line['trace']}.jsonl.gz", line)
    with output.open("a", encoding="utf-8") as file:
        print(json.dumps(line, separators=(",", ":")), file=file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="lines that each have a scenario, such as earlier results")
    parser.add_argument("output", type=Path, help="the file to append to; allocator traces go beside it")
    arguments = parser.parse_args()
    failures = 0
    for number, text in enumerate(arguments.cases.read_text(encoding="utf-8").splitlines(), start=1):
        start = time.monotonic()
        child = multiprocessing.get_context("fork").Process(target=measure, args=(json.loads(text), arguments.output))
        child.start()
        child.join(PATIENCE_SECONDS)
        failed = child.exitcode != 0
        child.kill()
        child.join()
        failures += failed
        print(f"line {number}: {'FAILED' if failed else 'measured'} in {time.monotonic() - start:.0f} s", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
