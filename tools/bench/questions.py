"""Cases from public threads, beside what steptime says. None gives every input, so each states what it assumes."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "bin" / "steptime"
GIB = 1 << 30
BERT_BASE = {"model_type": "bert"}


def ask(scenario: Json | str, *changes: str, verb: str = "run", options: tuple[str, ...] = ()) -> Json:
    text = (ROOT / "scenarios" / scenario).read_text() if isinstance(scenario, str) else json.dumps(scenario)
    words = [str(PROGRAM), verb, "-", "--json", *options, *(f"--set={change}" for change in changes)]
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


def step(scenario: Json | str, *changes: str) -> float:
    return float(ask(scenario, *changes)["step_time_s"])


def peak(scenario: Json | str, *changes: str, kind: str = "allocated") -> float:
    return float(ask(scenario, *changes)["memory"][f"peak_{kind}_bytes"]) / GIB


def cluster(gpu: str, gpus: int, nodes: int = 1, gigabits: int = 100, transport: str = "tcp") -> Json:
    network = {"transport": transport, "bandwidth": f"{gigabits} Gbit/s"}
    return {"gpu": gpu, "gpus_per_node": gpus, "nodes": nodes, "network": network}


def job(model: Json | str, machines: Json, parallel: Json, length: int, samples: int = 1, **training: object) -> Json:
    batch = {"sequence_length": length, "micro_batch": samples}
    return {"model": model, "cluster": machines, "parallel": parallel, "training": batch | training}


def networks() -> Iterator[tuple[str, str, str]]:
    two = job(BERT_BASE, cluster("v100-sxm-16gb", 8, 2, 25), {}, 512, 4, precision="fp32", attention="eager")
    alone = step(two, "cluster.nodes=1")
    causes = ask(two, options=("--measured", f"{2 * 2.9 * alone} s"))["measured"]["causes"]
    link = next(cause["description"] for cause in causes if cause["cause"] == "slow_link")
    yield "An epoch on two nodes over one (BERT base, 4 x 512)", "2.9", f"{step(two) / 2 / alone:.2f}; or {link}"

    qwen = "qwen2-1.5b-zero3-ethernet.json"
    yield "ZeRO-3 on two nodes over one (10 Gbit/s)", "3.5", f"{step(qwen) / step(qwen, 'cluster.nodes=1'):.2f}"

    large = job({"parameters": "80B"}, cluster("a100-sxm-80gb", 8, 64, 340, "efa"), {"strategy": "zero3"}, 1024, 8)
    large["parallel"]["shard_group"] = 512
    large["training"] |= {"recompute": "full", "global_batch": 4096}
    least = ask(large, verb="plan", options=("--least-bandwidth", "80%"))["bandwidth_bytes_per_s"] * 8 / 1e9
    yield "Gbit/s that ZeRO-3 needs (80B, 8 x 1,024 tokens, 80%)", "200 to 1,000", f"{least:.0f}"

    full = job({"parameters": "2B"}, cluster("a100-sxm-40gb", 4, 4, 50), {"strategy": "fsdp"}, 2048, 4)
    yield (
        "FULL_SHARD over HYBRID_SHARD (4 x 4 A100s, 50 Gbit/s)",
        "1.35",
        (f"{step(full) / step(full, 'parallel.shard_group=node'):.2f}"),
    )

    hsdp = "llama-3-8b-hsdp-ethernet.json"
    yield (
        "HSDP, deferred over every all-reduce (8B, 25 Gbit/s)",
        "0.61",
        (f"{step(hsdp, 'parallel.gradient_sync=shard') / step(hsdp):.2f}"),
    )

    for where, machines, reported in (("across", cluster("t4", 1, 2, 10), "2.2"), ("within", cluster("t4", 2), "1.22")):
        bert = job(BERT_BASE, machines, {}, 80, 16, accumulation=4, precision="fp32")
        yield (
            f"No no_sync, {where} nodes (80 tokens, 10 Gbit/s)",
            reported,
            (f"{step(bert) / step(bert, 'parallel.gradient_sync=last'):.2f}"),
        )

    pair = job("gpt2", cluster("v100-pcie-32gb", 2), {}, 1024, 4, precision="fp32", attention="eager")
    bridged = step(pair, 'cluster.fabric={"kind": "mesh", "links": 2}')
    yield (
        "No P2P over an NVLink bridge (V100s, 4 x 1,024)",
        "1.30",
        (f"{step(pair, 'cluster.fabric=pcie-no-p2p') / bridged:.2f}"),
    )


def memory() -> Iterator[tuple[str, str, str]]:
    bert = job("bert-large", cluster("v100-sxm-32gb", 8), {"strategy": "zero2"}, 128, 32, global_batch=4096)
    yield (
        "ZeRO-2 over ZeRO-1 (8 V100s, 128 tokens)",
        "much slower",
        f"{step(bert) / step(bert, 'parallel.strategy=zero1'):.2f}",
    )
    yield "The same, more GiB", "0.68", f"{peak(bert) - peak(bert, 'parallel.strategy=zero1'):.2f}"
    yield "ZeRO-2, GiB that overlap costs", "0.93", f"{peak(bert, 'parallel.overlap=true') - peak(bert):.2f}"

    gptj = job({"parameters": "6B"}, cluster("a100-sxm-40gb", 2), {"strategy": "zero3", "offload": "all"}, 2048, 2)
    gptj["training"]["recompute"] = "full"
    used = [peak(gptj, f"cluster.gpus_per_node={gpus}", kind="device") for gpus in (2, 4)]
    yield "GiB under offload, on 2 and 4 GPUs (2 x 2,048)", "12 and 12", f"{used[0]:.1f} and {used[1]:.1f}"

    titan = job("llama-3-8b", cluster("h100-sxm", 8), {"strategy": "fsdp"}, 8192, recompute="per-op")
    yield (
        "GiB that a chunked loss saves (8,192 tokens)",
        "7.3",
        f"{peak(titan) - peak(titan, 'training.loss=chunked'):.1f}",
    )

    # litgpt wraps whole blocks, with their adapters inside.
    adapters = {"rank": 8, "wrapped_apart": False}
    lora = job("llama-2-7b", cluster("a100-sxm-80gb", 2), {"strategy": "fsdp"}, 512, lora=adapters, recompute="full")
    yield (
        "GiB for LoRA under FSDP1 and FSDP2 (7B, 2 GPUs)",
        "out of memory",
        (f"{peak(lora, 'parallel.framework=fsdp1'):.1f} and {peak(lora):.1f}"),
    )
    tight = ask(
        job("llama-2-7b", cluster("a100-sxm-80gb", 8, 2), {"strategy": "fsdp"}, 2048),
        verb="plan",
        options=("--largest-batch",),
    )
    state = tight["candidates"][0]["memory"]
    yield (
        "Just short of the limit (7B, the largest batch)",
        "retries",
        f"reserves {state['peak_device_bytes'] / state['capacity_bytes']:.0%}",
    )


def hosts_and_ranks() -> Iterator[tuple[str, str, str]]:
    for size, reported in (("0.3B", "6.5"), ("1.2B", "16")):
        small = job({"parameters": size}, cluster("a100-pcie-80gb", 1), {"strategy": "zero2"}, 512, precision="fp32")
        yield (
            f"Offload over none, {size} (512 tokens)",
            reported,
            f"{step(small, 'parallel.offload=optimizer') / step(small):.1f}",
        )

    gpt = job("llama-2-7b", cluster("a100-sxm-80gb", 8), {"strategy": "fsdp"}, 256, kernels="compiled")
    forward = [
        ask(gpt, f"parallel.overlap={overlap}")["activities"]["compute_s"]["forward"] for overlap in ("true", "false")
    ]
    yield "Kernels beside gathers, over alone", "1.3 to 1.8", f"{forward[0] / forward[1]:.2f}"

    robot = job({"parameters": "3.3B"}, cluster("a100-sxm-80gb", 8), {}, 800, 11, precision={"master": "bf16"})
    zero = ask(robot, "parallel.strategy=zero2", "training.micro_batch=14")["samples_per_s"]
    yield "DDP's throughput over ZeRO-2's (3.3B, 800 tokens)", "2.6", f"{ask(robot)['samples_per_s'] / zero:.2f}"

    pauses = "llama-3-8b-garbage-collection.json"
    together = step(pauses, "faults=null") + 0.02 * 0.05
    yield (
        "Unaligned garbage collection (50 ms, one step in 50)",
        "+1.5%",
        f"{ask(pauses)['steps']['mean_s'] / together - 1:+.1%}",
    )
    hang = ask("gpt2-ddp.json", 'faults=[{"kind": "out_of_batches", "rank": 3}]')["deadlock"]
    yield "A rank runs out of batches", "hangs", f"hangs, on rank {hang['culprits'][0]}"


if __name__ == "__main__":
    print(f"{'Case (and what is assumed)':<58}{'reported':<16}predicted")
    for cases in (networks, memory, hosts_and_ranks):
        for name, reported, predicted in cases():
            print(f"{name:<58}{reported:<16}{predicted}")
