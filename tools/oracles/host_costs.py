"""Measures the host's time for one more layer, by training real frameworks on the CPU with tiny tensors.

Arithmetic on such tensors takes next to no time, so what is left is Python, the dispatcher, autograd and the
framework's hooks. Other ranks are a fake process group. Times differ from run to run, so use --write.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial

import peft
import torch
import torch.distributed as dist
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import parallel
from torch.testing._internal.distributed.fake_pg import FakeStore

from oracle_file import Case, Json, run
from real_models import build_model, release
from training_job import transformer_layers

WIDTH = 16
RANKS = 8
DEPTHS = (2, 10)
STEPS = 25
# Each returns the forward pass with its loss, backward, and the update.
Phases = tuple[Callable[[], torch.Tensor], Callable[[torch.Tensor], None], Callable[[], None]]


def tiny_model(case: Json, layers: int) -> torch.nn.Module:
    if case["family"] == "gpt2":
        sizes = {"n_layer": layers, "n_embd": WIDTH, "n_head": 2, "attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}
    else:
        sizes = {"num_hidden_layers": layers, "hidden_size": WIDTH, "intermediate_size": 2 * WIDTH}
        sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": WIDTH // 2}
    model = build_model({"model_type": case["family"], "vocab_size": 32, **sizes}, attention="sdpa")
    if case.get("recompute"):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if case.get("lora"):
        return peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules="all-linear"))
    return model


def deepspeed_phases(model: torch.nn.Module, optimizer: torch.optim.Optimizer, stage: int) -> Phases:
    import deepspeed

    # As in a real model, norms and biases persist, and a prefetch is a fraction of a layer.
    zero = {
        "stage": stage,
        "stage3_param_persistence_threshold": 4 * WIDTH,
        "stage3_prefetch_bucket_size": 2 * WIDTH**2,
        "stage3_max_reuse_distance": 0,
        "reduce_bucket_size": 24 * WIDTH**2,
    }
    config = {"train_micro_batch_size_per_gpu": 1, "gradient_clipping": 1.0, "zero_optimization": zero}
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    return partial(loss_of, engine), engine.backward, engine.step


def loss_of(model: torch.nn.Module) -> torch.Tensor:
    tokens = torch.zeros(1, 4, dtype=torch.int64)
    return model(input_ids=tokens, labels=tokens).loss


def phases_of(case: Json, layers: int) -> Phases:
    model, stack = tiny_model(case, layers), case["stack"]
    if stack == "fsdp2":
        mesh = init_device_mesh("cpu", (RANKS,))
        for unit in (*transformer_layers(model), model):
            fsdp.fully_shard(unit, mesh=mesh)
    elif stack == "dtensor":
        columns = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj")
        plan = dict.fromkeys(columns, parallel.ColwiseParallel())
        plan |= dict.fromkeys(("self_attn.o_proj", "mlp.down_proj"), parallel.RowwiseParallel())
        mesh = init_device_mesh("cpu", (2, RANKS // 2), mesh_dim_names=("tensor", "data"))["tensor"]
        for layer in transformer_layers(model):
            parallel.parallelize_module(layer, mesh, plan)
    elif stack == "fsdp1":
        policy = fsdp.wrap.ModuleWrapPolicy({type(transformer_layers(model)[0])})
        model = fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=torch.device("cpu"))
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], fused=True)
    if stack.startswith("zero"):
        return deepspeed_phases(model, optimizer, int(stack.removeprefix("zero")))

    def update() -> None:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return partial(loss_of, model), torch.Tensor.backward, model.zero_grad if stack == "dtensor" else update


def quickest_times(phases: Phases) -> list[float]:
    forward, backward, update = phases
    steps = []
    for _ in range(STEPS):
        start = time.perf_counter()
        loss = forward()
        turn = time.perf_counter()
        backward(loss)
        end = time.perf_counter()
        update()
        steps.append((turn - start, end - turn, time.perf_counter() - end))
    return [min(times) for times in zip(*steps, strict=True)]


def measure(case: Json) -> Json:
    shallow, deep = (quickest_times(phases_of(case, layers)) for layers in DEPTHS)
    return {
        f"{phase}_us": round(1e6 * (more - less) / (DEPTHS[1] - DEPTHS[0]))
        for phase, less, more in zip(("forward", "backward", "update"), shallow, deep, strict=True)
    }


def cases_of(document: Json) -> list[Case]:
    return [Case(f"{each['family']} under {each['stack']}", each, partial(measure, each)) for each in document["cases"]]


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(RANKS), DS_ACCELERATOR="cpu")
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
    versions = ", ".join(f"{name} {release(name)}" for name in ("torch", "transformers", "peft", "deepspeed"))
    sys.exit(run("host_costs.json", f"{versions}, on one core of an AMD EPYC", cases_of, one_line_cases=True))
