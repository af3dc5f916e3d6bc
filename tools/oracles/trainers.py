"""A scenario as a real training job on one device: a plain loop, FSDP1, a pipeline, DeepSpeed or Trainer."""

import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import peft
import torch
import torch.distributed as dist
import transformers
from torch.distributed import fsdp, pipelining
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import CheckpointImpl, checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

from oracle_file import Json, UnsupportedCase, allow_only
from real_models import build_model
from training_job import Job, Trainer, choice, make_optimizer, read_job, transformer_layers

# The loops call this after each step, and stop when it returns False.
AfterStep = Callable[[], bool]

ZERO_STAGES = {"ddp": 0, "zero1": 1, "zero2": 2, "zero3": 3}
ZERO_KEYS = {
    "overlap": "overlap_comm",
    "bucket_elements": "reduce_bucket_size",
    "prefetch_elements": "stage3_prefetch_bucket_size",
    "reuse_elements": "stage3_max_reuse_distance",
    "live_elements": "stage3_max_live_parameters",
    "persistent_elements": "stage3_param_persistence_threshold",
    "update_elements": "sub_group_size",
}
SCHEDULES = {"1f1b": pipelining.Schedule1F1B, "gpipe": pipelining.ScheduleGPipe}


@dataclass(frozen=True)
class StackJob:
    """`job` holds the settings that the oracles without a GPU apply too."""

    job: Job
    device: str
    software: str
    framework: str
    # DeepSpeed's `zero_optimization`.
    zero: Json
    offload: str
    stages: int
    schedule: str
    attention: str
    kernels: str
    chunked_loss: bool
    lora: Json | None


def read_stack_job(scenario: Json, device: str) -> StackJob:
    parallel, training = dict(scenario["parallel"]), dict(scenario["training"])

    def take(section: Json, key: str, *names: str) -> str:
        name = choice(section, key, *names)
        section.pop(key, None)
        return name

    rest = dict(scenario, parallel=parallel, training=training)
    software = take(rest, "software", "pytorch", "transformers")
    framework = take(parallel, "framework", "pytorch", "fsdp1", "deepspeed")
    zero: Json = {}
    offload = "none"
    stages, schedule = parallel.pop("pipeline", 1), take(parallel, "schedule", *SCHEDULES)
    if framework == "deepspeed":
        zero["stage"] = ZERO_STAGES[take(parallel, "strategy", *ZERO_STAGES)]
        zero |= {name: parallel.pop(key) for key, name in ZERO_KEYS.items() if key in parallel}
        offload = take(parallel, "offload", "none", "optimizer", "all")
    attention = take(training, "attention", "flash", "flash-2", "cudnn", "eager")
    kernels = take(training, "kernels", "unfused", "fused", "compiled")
    chunked_loss = take(training, "loss", "unfused", "chunked") == "chunked"
    lora = training.pop("lora", None)
    allow_only(lora or {}, "rank", "targets", "base", "upcast", "dropout", "checkpoints_around_units")
    if missing := {"optimizer", "clip_gradients"} - training.keys():
        raise UnsupportedCase(f"state {' and '.join(sorted(missing))}, whose default depends on the software")
    job = replace(read_job(rest), attention="eager" if attention == "eager" else "sdpa")
    if software == "transformers" and (job.world_size > 1 or framework != "pytorch"):
        raise UnsupportedCase("Trainer is run on one GPU alone, without DeepSpeed or FSDP")
    if stages > 1 and (job.world_size > stages or job.strategy != "ddp" or framework != "pytorch"):
        raise UnsupportedCase("a pipeline is run with one rank for each stage, and no other parallelism")
    return StackJob(
        job, device, software, framework, zero, offload, stages, schedule, attention, kernels, chunked_loss, lora
    )


def quantize(model: torch.nn.Module) -> None:
    """Stores the layers' linear weights in NF4, with the double quantization of the QLoRA paper."""
    import bitsandbytes

    for parent in list(transformer_layers(model).modules()):
        for name, linear in list(parent.named_children()):
            if isinstance(linear, torch.nn.Linear):
                packed = bitsandbytes.nn.Linear4bit(
                    linear.in_features, linear.out_features, False, torch.bfloat16, quant_type="nf4", device="meta"
                )
                packed.weight = bitsandbytes.nn.Params4bit(linear.weight.data, False, quant_type="nf4", module=packed)
                packed.bias = linear.bias
                setattr(parent, name, packed.cuda())
    model.is_loaded_in_4bit = True


def checkpoints_around_units(stack: StackJob) -> bool:
    """Transformers 4 checkpointed in this way, and version 5 checkpoints inside each layer."""
    return stack.framework == "fsdp1" and stack.lora is not None and stack.lora.get("checkpoints_around_units", True)


def build_stack_model(stack: StackJob) -> torch.nn.Module:
    job, lora = stack.job, stack.lora
    holds_16_bits = lora is not None or stack.framework == "deepspeed"
    with torch.device(stack.device):
        model = build_model(job.model, job.compute_dtype if holds_16_bits else job.master_dtype, job.attention)
    model.config.use_cache = job.use_cache
    if stack.kernels == "fused" or stack.chunked_loss:
        from liger_kernel.transformers import _apply_liger_kernel_to_instance

        fused = dict.fromkeys(("rope", "rms_norm", "swiglu"), stack.kernels == "fused")
        _apply_liger_kernel_to_instance(model, fused_linear_cross_entropy=stack.chunked_loss, **fused)
    if job.recompute and checkpoints_around_units(stack):
        model.enable_input_require_grads()
    elif job.recompute:
        model.gradient_checkpointing_enable({"use_reentrant": stack.framework == "deepspeed"})
    if stack.kernels == "compiled":
        for layer in transformer_layers(model):
            layer.compile()
    if lora is None:
        return model
    if choice(lora, "base", "bf16", "nf4") == "nf4":
        quantize(model)
    if lora.get("upcast"):
        peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    targets = lora.get("targets", "all-linear")
    config = peft.LoraConfig(r=lora["rank"], target_modules=targets, lora_dropout=lora.get("dropout", 0))
    return peft.get_peft_model(model, config, autocast_adapter_dtype=job.master_dtype == torch.float32)


def random_tokens(job: Job, model: torch.nn.Module, samples: int, device: str) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (samples, job.sequence_length), device=device)


def repeat(step: Callable[[], None], after_step: AfterStep) -> None:
    step()
    while after_step():
        step()


def train_in_loop(stack: StackJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    repeat(Trainer(stack.job, init_device_mesh(stack.device, (stack.job.world_size,)), model=model).step, after_step)


def train_in_fsdp1(stack: StackJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    """Adapters are units of their own, by PEFT's policy."""
    job = stack.job
    tokens = random_tokens(job, model, job.micro_batch, stack.device)
    strategies = fsdp.ShardingStrategy
    by_layer = fsdp.wrap.ModuleWrapPolicy({type(transformer_layers(model)[0])})
    model = fsdp.FullyShardedDataParallel(
        model,
        sharding_strategy=strategies.FULL_SHARD if job.reshard_after_forward else strategies.SHARD_GRAD_OP,
        auto_wrap_policy=peft.utils.other.fsdp_auto_wrap_policy(model) if stack.lora else by_layer,
        mixed_precision=fsdp.MixedPrecision(job.compute_dtype, job.reduce_dtype),
        device_id=tokens.device,
    )
    if job.recompute and checkpoints_around_units(stack):
        layers = transformer_layers(model)
        for index, layer in enumerate(layers):
            layers[index] = checkpoint_wrapper(layer, CheckpointImpl.REENTRANT)
    optimizer = make_optimizer(job, model)

    def step() -> None:
        for index in range(job.accumulation):
            with model.no_sync() if job.gradient_sync == "last" and index < job.accumulation - 1 else nullcontext():
                model(input_ids=tokens, labels=tokens).loss.backward()
        if job.clip_gradients:
            model.clip_grad_norm_(1.0)
        optimizer.step()
        optimizer.zero_grad()

    repeat(step, after_step)


def train_in_pipeline(stack: StackJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    """Trains this rank's even share of a Llama-like model's layers."""
    job, rank, body = stack.job, dist.get_rank(), model.model
    is_first, is_last = rank == 0, rank == stack.stages - 1
    share = len(body.layers) // stack.stages
    body.layers = body.layers[rank * share : (rank + 1) * share]
    if not is_first:
        body.embed_tokens = None
    if not is_last:
        body.norm = model.lm_head = torch.nn.Identity()

    class Stage(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, inputs: torch.Tensor) -> torch.Tensor:
            return model.lm_head(body(**{"input_ids" if is_first else "inputs_embeds": inputs}).last_hidden_state)

    def example(width: int) -> torch.Tensor:
        shape = (job.micro_batch, job.sequence_length, width)
        return torch.empty(shape, dtype=job.compute_dtype, device="meta", requires_grad=True)

    tokens = random_tokens(job, model, job.micro_batch * job.accumulation, stack.device)
    inputs = tokens[: job.micro_batch] if is_first else example(model.config.hidden_size)
    outputs = example(model.config.vocab_size if is_last else model.config.hidden_size)
    stage = pipelining.PipelineStage(Stage(), rank, stack.stages, tokens.device, inputs, outputs)
    loss = partial(model.loss_function, vocab_size=model.config.vocab_size)
    schedule = SCHEDULES[stack.schedule](stage, job.accumulation, loss)
    optimizer = make_optimizer(job, model)

    def step() -> None:
        schedule.step(*([tokens] if is_first else []), target=tokens if is_last else None, return_outputs=False)
        optimizer.step()
        optimizer.zero_grad()

    # The stages vote on whether all of them know their shapes, and the fake ranks never answer.
    with patch.object(stage, "_warmup_backward_result", lambda *_, **__: torch.ones(1, dtype=torch.int32)):
        repeat(step, after_step)


def deepspeed_engine(stack: StackJob, model: torch.nn.Module) -> torch.nn.Module:
    import deepspeed

    job, zero = stack.job, dict(stack.zero)
    is_narrow = job.master_dtype == torch.bfloat16
    on_host = {"device": "cpu", "pin_memory": stack.device == "cuda"}
    if stack.offload != "none":
        zero["offload_optimizer"] = on_host
    if stack.offload == "all":
        zero["offload_param"] = on_host
    if stack.offload != "none" and stack.device == "cuda":
        optimizer = deepspeed.ops.adam.DeepSpeedCPUAdam([each for each in model.parameters() if each.requires_grad])
    else:
        optimizer = make_optimizer(job, model)
    config = {
        "train_micro_batch_size_per_gpu": job.micro_batch,
        "gradient_accumulation_steps": job.accumulation,
        "gradient_clipping": float(job.clip_gradients),
        "bf16": {"enabled": True, "bf16_master_weights_and_grads": is_narrow, "bf16_optimizer_states": is_narrow},
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
    }
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def train_in_deepspeed(stack: StackJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    tokens = random_tokens(stack.job, model, stack.job.micro_batch, stack.device)
    engine = deepspeed_engine(stack, model)

    def step() -> None:
        for _ in range(stack.job.accumulation):
            engine.backward(engine(input_ids=tokens, labels=tokens).loss)
            engine.step()

    repeat(step, after_step)


def train_in_trainer(stack: StackJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    """The samples have no padding, and a mask of ones, as a tokenizer gives."""
    job = stack.job

    class Stopper(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, _: object, __: object, control: transformers.TrainerControl, **___: object) -> None:
            control.should_training_stop = not after_step()

    samples = random_tokens(job, model, job.micro_batch * job.accumulation * 100, "cpu").tolist()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=job.micro_batch,
            gradient_accumulation_steps=job.accumulation,
            bf16=job.compute_dtype == torch.bfloat16,
            use_cpu=stack.device == "cpu",
            max_grad_norm=float(job.clip_gradients),
            save_strategy="no",
            disable_tqdm=True,
        )
        data = [{"input_ids": row, "labels": row, "attention_mask": [1] * len(row)} for row in samples]
        optimizers = (make_optimizer(job, model), None)
        transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Stopper()], optimizers=optimizers).train()


def prepare(stack: StackJob, rank: int = 0) -> Callable[[AfterStep], None]:
    """Builds the model, and returns its training loop. Any further ranks are a fake process group."""
    if stack.attention == "flash-2":
        torch.backends.cuda.enable_cudnn_sdp(False)
    if stack.attention == "cudnn":
        torch.backends.cuda.enable_flash_sdp(False)
        torch.backends.cuda.enable_mem_efficient_sdp(False)
    if stack.software == "transformers":
        return partial(train_in_trainer, stack, build_stack_model(stack))
    world_size = stack.job.world_size
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(world_size))
    if world_size > 1 or stack.device == "cpu":
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
    else:
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    loops = {"deepspeed": train_in_deepspeed, "fsdp1": train_in_fsdp1, "pytorch": train_in_loop}
    return partial(train_in_pipeline if stack.stages > 1 else loops[stack.framework], stack, build_stack_model(stack))
