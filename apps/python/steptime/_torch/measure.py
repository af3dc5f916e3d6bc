"""`steptime measure`: cuts a scenario down to this machine, runs it for real, and describes what ran.

A line's scenario is built only from settings that are really applied, so that it is true whatever the original asked
for. **The code for CUDA has never run on a GPU.**
"""

import copy
import gc
import json
import socket
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from steptime import _core
from steptime._api import run
from steptime._torch.real_steps import DTYPES, OPTIMIZERS, Json, Ranks, Trainer, joined_ranks
from steptime._torch.sources import Source, blaming_the_model, from_config, load_source, read_config
from steptime._torch.timing import time_collectives, time_kernels, time_steps
from steptime.errors import InputError, ScenarioWarning

LINE_VERSION = 2
# The first pair of depths is used if it is predicted to fit.
USUAL_DEPTHS = ((2, 4), (1, 2))
MAX_ACCUMULATION = 2


def describe_job(scenario: Json, assignments: Sequence[str] = ()) -> Json:
    return dict(json.loads(_core.describe_job(("the job that is measured", json.dumps(scenario)), list(assignments))))


def _picked(section: Json, *keys: str) -> Json:
    return {key: section[key] for key in keys if key in section}


def _runnable_settings(job: Json, ranks: Ranks) -> Json:
    """Keeps the settings of `parallel` and `training` that a plain PyTorch loop applies."""
    parallel, training = job["resolved"]["parallel"], job["resolved"]["training"]
    precision = training["precision"]
    compute = precision["compute"] if precision["compute"] in DTYPES else "bf16"
    kept = _picked(training, "micro_batch", "sequence_length", "clip_gradients", "allow_tf32") | {
        "accumulation": min(job["accumulation"], MAX_ACCUMULATION),
        "precision": {"compute": compute, "master": precision["master"]},
        "recompute": "none" if training["recompute"] == "none" else "full",
        "optimizer": training["optimizer"] if training["optimizer"] in list(OPTIMIZERS) else "adamw",
    }
    if training.get("attention") == "eager" and job["config"]:
        kept["attention"] = "eager"
    if job["config"] and "vision_config" in job["config"]:
        kept["images_per_sample"] = 0
    layout = _picked(parallel, "gradient_sync") if kept["accumulation"] > 1 else {}
    if parallel["strategy"] in ("ddp", "zero1"):
        written = job["written"].get("parallel", {})
        layout |= {"strategy": "ddp"} | _picked(written, "gradient_as_bucket_view")
        layout |= _picked(written, "bucket_size") if parallel["framework"] == "pytorch" else {}
    else:
        kept["precision"]["reduce"] = precision["reduce"]
        layout |= {"strategy": "fsdp", "reshard_after_forward": parallel.get("reshard_after_forward") is not False}
        group = parallel.get("shard_group")
        if isinstance(group, int) and group < ranks.count and ranks.count % group == 0:
            layout["shard_group"] = group
    return {"parallel": layout, "training": kept}


def _placed_here(job: Json, ranks: Ranks, note: Callable[[str], None]) -> Json:
    """Returns the scenario that will run, but at the model's full depth."""
    scenario = _picked(job["written"], "model", "cluster") | _runnable_settings(job, ranks)
    changes = [f"cluster.nodes={ranks.count // ranks.per_node}", f"cluster.gpus_per_node={ranks.per_node}"]
    if ranks.device.type == "cpu":
        scenario["collectives"] = {"library": "gloo"}
    elif (gpu := _core.gpu_preset_of(torch.cuda.get_device_name()) or job["gpu"]) != job["gpu"]:
        note(f"the GPU here is {gpu}, so the scenario's {job['gpu']} is replaced")
        changes += [f"cluster.gpu={gpu}", "cluster.fabric=null"]
    placed = describe_job(scenario, changes)
    differing = [
        f"{part}.{key}"
        for part in ("parallel", "training")
        for key, value in job["written"].get(part, {}).items()
        if key not in ("global_batch", "accumulation")
        and job["resolved"][part].get(key, value) != placed["resolved"][part].get(key)
    ]
    if job["resolved"]["software"] != "pytorch" or differing:
        name = "FSDP2" if scenario["parallel"]["strategy"] == "fsdp" else "DDP"
        without = f", without the scenario's {', '.join(differing)}" if differing else ""
        note(f"this runs a plain PyTorch loop with {name}{without}; each line describes what really ran")
    return dict(placed["written"])


def _at_depth(config: Json, depth: int) -> Json | None:
    """Returns the config with at most this many layers, or None if it has no single count of layers."""
    config = copy.deepcopy(config)
    text = read_config(config, {}).get_text_config()
    key = text.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    if not isinstance(getattr(text, key, None), int):
        return None
    layers, owner = getattr(text, key), config.get("text_config") or config
    for name, value in owner.items():
        if name.endswith(("layer_types", "_layers")) and isinstance(value, list) and len(value) == layers:
            owner[name] = (value * depth)[:depth]
    owner[key] = depth
    return config


def _fits(scenario: Json) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ScenarioWarning)
        return bool(run(scenario, progress=False)["memory"]["fits"])


def _cut_down(scenario: Json, config: Json, depths: Sequence[int]) -> list[Json]:
    def at(depth: int) -> Json:
        return scenario | {"model": _at_depth(config, depth) or config}

    if not depths:
        fitting = (each for each in USUAL_DEPTHS if _fits(at(each[-1])))
        depths = next(fitting, USUAL_DEPTHS[-1])
    return list({json.dumps(each): each for each in map(at, depths)}.values())


def _build_from_config(scenario: Json, ranks: Ranks) -> Source:
    attention = {"attn_implementation": "eager" if scenario["training"].get("attention") == "eager" else "sdpa"}
    with ranks.device:
        return from_config(read_config(scenario["model"], attention), None, has_weights=True)


@contextmanager
def _recording_allocator(path: str | None) -> Iterator[None]:
    if path is not None:
        torch.cuda.memory._record_memory_history(context="alloc", stacks="python")
    try:
        yield
    finally:
        if path is not None:
            torch.cuda.memory._dump_snapshot(path)
            torch.cuda.memory._record_memory_history(enabled=None)


def _measure_steps(
    scenario: Json, build: Callable[[], Source], ranks: Ranks, times_kernels: bool, blocks: list[str]
) -> Iterator[Json]:
    job = describe_job(scenario)

    def build_trainer() -> Trainer:
        torch.manual_seed(0)
        source = build()
        if (count := sum(each.numel() for each in source.model.parameters())) != job["parameters"]:
            raise InputError(
                f"PyTorch's model has {count:,} parameters and the scenario's has {job['parameters']:,}, "
                "so they are not the same"
            )
        if "graph" in scenario["model"] and source.has_lengths != ("sequence_length" in job["resolved"]["training"]):
            raise InputError(
                "only one of the graph and --model's inputs takes a length; give --model what was captured"
            )
        return Trainer(
            source,
            job["resolved"],
            ranks,
            blocks,
            job["bucket_bytes"] if "bucket_size" in scenario["parallel"] else None,
        )

    try:
        with blaming_the_model("training"):
            trainer, result = time_steps(build_trainer, ranks)
            yield {"scenario": scenario, **result}
            if times_kernels and (kernels := time_kernels(trainer, scenario["training"]["precision"]["compute"])):
                yield {"scenario": _picked(scenario, "cluster"), **kernels}
    except torch.OutOfMemoryError:
        # The other ranks would wait for this one for ever.
        if ranks.count > 1:
            raise
        yield {"scenario": scenario, "out_of_memory": True}


def measure_lines(
    job: Json,
    model: str | None,
    depths: Sequence[int],
    blocks: list[str],
    snapshot: str | None,
    note: Callable[[str], None],
) -> Iterator[Json]:
    """Yields each measurement line as it is finished, on rank 0 alone. `job` is from `describe_job`."""
    on_gpu = not job["gpu_is_host"]
    if on_gpu and not torch.cuda.is_available():
        raise InputError(
            f"the scenario's GPU is {job['gpu']}, and PyTorch sees no GPU here; "
            'to measure a CPU, write "cluster": {"gpu": "cpu"}'
        )
    if snapshot is not None and not on_gpu:
        raise InputError("--snapshot records CUDA's allocator, and this job runs on the CPU")
    if model is None and job["config"] is None:
        raise InputError(
            "the scenario's model has no config to build it from; "
            "give what `capture` took with --model, as in --model model.py:build"
        )
    if model is not None and depths:
        raise InputError("--layers needs the scenario's own config; a model from --model is measured whole")

    with joined_ranks(on_gpu) as ranks:
        whole = _placed_here(job, ranks, note if ranks.rank == 0 else lambda message: None)
        scenarios = [whole] if model is not None else _cut_down(whole, job["config"], depths)
        hosts: list[Any] = [None] * ranks.count
        dist.all_gather_object(hosts, socket.gethostname())
        common = {
            "hosts": list(dict.fromkeys(hosts)),
            "device": torch.cuda.get_device_name() if on_gpu else "cpu",
            "torch": torch.__version__,
        }

        def results() -> Iterator[Json]:
            for scenario in scenarios:
                is_last = scenario is scenarios[-1]
                build = partial(load_source, model, {}, True) if model else partial(_build_from_config, scenario, ranks)
                with _recording_allocator(snapshot if is_last and ranks.rank == 0 else None):
                    yield from _measure_steps(scenario, build, ranks, is_last and ranks.count == 1, blocks)
                gc.collect()
                torch.cuda.empty_cache()
            if ranks.count > 1:
                for sweep in time_collectives(ranks, 4 * describe_job(scenarios[0])["parameters"]):
                    yield {"scenario": _picked(whole, "cluster", "collectives"), **sweep}

        for result in results():
            if ranks.rank == 0:
                date = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
                yield {"version": LINE_VERSION, **result, **common, "date": date}
