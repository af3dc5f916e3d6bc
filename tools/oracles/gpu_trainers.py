"""A scenario as a real training job on one GPU: in a plain loop, around DeepSpeed's engine, or in Trainer."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import peft
import torch
import torch.distributed as dist
import transformers
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

from oracle_file import Json, UnsupportedCase, allow_only
from real_models import build_model
from training_job import Job, Trainer, choice, read_job, transformer_layers

# The loops call this after each step, and stop when it returns False.
AfterStep = Callable[[], bool]

ZERO_STAGES = {"ddp": 0, "zero1": 1, "zero2": 2, "zero3": 3}


@dataclass(frozen=True)
class GpuJob:
    """`job` holds the settings that the oracles without a GPU apply too."""

    job: Job
    software: str
    framework: str
    zero_stage: int
    overlap: bool | None
    offload: str
    attention: str
    kernels: str
    chunked_loss: bool
    lora: Json | None


def read_gpu_job(scenario: Json) -> GpuJob:
    parallel, training = dict(scenario["parallel"]), dict(scenario["training"])

    def take(section: Json, key: str, *names: str) -> str:
        name = choice(section, key, *names)
        section.pop(key, None)
        return name

    rest = dict(scenario, parallel=parallel, training=training)
    software = take(rest, "software", "pytorch", "transformers")
    framework = take(parallel, "framework", "pytorch", "fsdp1", "deepspeed")
    zero_stage, overlap, offload = 0, None, "none"
    if framework == "deepspeed":
        zero_stage = ZERO_STAGES[take(parallel, "strategy", *ZERO_STAGES)]
        overlap = parallel.pop("overlap", None)
        offload = take(parallel, "offload", "none", "optimizer", "all")
    attention = take(training, "attention", "flash", "flash-2", "cudnn", "eager")
    kernels = take(training, "kernels", "unfused", "fused", "compiled")
    chunked_loss = take(training, "loss", "unfused", "chunked") == "chunked"
    lora = training.pop("lora", None)
    allow_only(lora or {}, "rank", "targets", "base", "upcast")
    if missing := {"optimizer", "clip_gradients"} - training.keys():
        raise UnsupportedCase(f"state {' and '.join(sorted(missing))}, whose default depends on the software")
    job = replace(read_job(rest), attention="eager" if attention == "eager" else "sdpa")
    if software == "transformers" and (job.world_size > 1 or framework != "pytorch"):
        raise UnsupportedCase("Trainer is run on one GPU alone, without DeepSpeed or FSDP")
    return GpuJob(job, software, framework, zero_stage, overlap, offload, attention, kernels, chunked_loss, lora)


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


def build_gpu_model(gpu_job: GpuJob) -> torch.nn.Module:
    job, lora = gpu_job.job, gpu_job.lora
    holds_16_bits = lora is not None or gpu_job.framework == "deepspeed"
    with torch.device("cuda"):
        model = build_model(job.model, job.compute_dtype if holds_16_bits else job.master_dtype, job.attention)
    if gpu_job.kernels == "fused" or gpu_job.chunked_loss:
        from liger_kernel.transformers import _apply_liger_kernel_to_instance

        fused = dict.fromkeys(("rope", "rms_norm", "swiglu"), gpu_job.kernels == "fused")
        _apply_liger_kernel_to_instance(model, fused_linear_cross_entropy=gpu_job.chunked_loss, **fused)
    if job.recompute:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if gpu_job.kernels == "compiled":
        for layer in transformer_layers(model):
            layer.compile()
    if lora is None:
        return model
    if choice(lora, "base", "bf16", "nf4") == "nf4":
        quantize(model)
    if lora.get("upcast"):
        peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    config = peft.LoraConfig(r=lora["rank"], target_modules=lora.get("targets", "all-linear"))
    return peft.get_peft_model(model, config, autocast_adapter_dtype=job.master_dtype == torch.float32)


def random_tokens(job: Job, model: torch.nn.Module, samples: int, device: str) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (samples, job.sequence_length), device=device)


def train_in_loop(gpu_job: GpuJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    job = gpu_job.job
    if gpu_job.framework == "fsdp1":
        return train_in_fsdp1(job, model, after_step)
    trainer = Trainer(job, init_device_mesh("cuda", (job.world_size,)), model=model)
    trainer.step()
    while after_step():
        trainer.step()
    return None


def train_in_fsdp1(job: Job, model: torch.nn.Module, after_step: AfterStep) -> None:
    tokens = random_tokens(job, model, job.micro_batch, "cuda")
    strategies = fsdp.ShardingStrategy
    model = fsdp.FullyShardedDataParallel(
        model,
        sharding_strategy=strategies.FULL_SHARD if job.reshard_after_forward else strategies.SHARD_GRAD_OP,
        auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy({type(transformer_layers(model)[0])}),
        mixed_precision=fsdp.MixedPrecision(job.compute_dtype, job.reduce_dtype),
    )
    optimizer = torch.optim.AdamW(model.parameters(), **job.adamw_options)
    while True:
        for _ in range(job.accumulation):
            model(input_ids=tokens, labels=tokens).loss.backward()
        if job.clip_gradients:
            model.clip_grad_norm_(1.0)
        optimizer.step()
        optimizer.zero_grad()
        if not after_step():
            return


def train_in_deepspeed(gpu_job: GpuJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    import deepspeed

    job = gpu_job.job
    zero: Json = {"stage": gpu_job.zero_stage}
    if gpu_job.overlap is not None:
        zero["overlap_comm"] = gpu_job.overlap
    if gpu_job.offload == "all":
        zero["offload_param"] = {"device": "cpu", "pin_memory": True}
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if gpu_job.offload == "none":
        optimizer = torch.optim.AdamW(trained, **job.adamw_options)
    else:
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
        optimizer = deepspeed.ops.adam.DeepSpeedCPUAdam(trained)
    config = {
        "train_micro_batch_size_per_gpu": job.micro_batch,
        "gradient_accumulation_steps": job.accumulation,
        "gradient_clipping": float(job.clip_gradients),
        "bf16": {"enabled": True},
        "zero_optimization": zero,
    }
    tokens = random_tokens(job, model, job.micro_batch, "cuda")
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    while True:
        for _ in range(job.accumulation):
            engine.backward(engine(input_ids=tokens, labels=tokens).loss)
            engine.step()
        if not after_step():
            return


def train_in_trainer(gpu_job: GpuJob, model: torch.nn.Module, after_step: AfterStep) -> None:
    """The samples have no padding, and a mask of ones, as a tokenizer gives."""
    job = gpu_job.job

    class Stopper(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, _: object, __: object, control: transformers.TrainerControl, **___: object) -> None:
            control.should_training_stop = not after_step()

    samples = random_tokens(job, model, job.micro_batch * job.accumulation * 100, "cpu")
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=job.micro_batch,
            gradient_accumulation_steps=job.accumulation,
            bf16=job.compute_dtype == torch.bfloat16,
            optim="adamw_torch_fused" if job.adamw_options.get("fused") else "adamw_torch",
            max_grad_norm=float(job.clip_gradients),
            save_strategy="no",
            disable_tqdm=True,
        )
        data = [{"input_ids": row, "labels": row, "attention_mask": torch.ones_like(row)} for row in samples]
        transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Stopper()]).train()


def prepare(gpu_job: GpuJob) -> Callable[[AfterStep], None]:
    """Builds the model, and returns its training loop. Any further ranks are a fake process group."""
    if gpu_job.attention == "flash-2":
        torch.backends.cuda.enable_cudnn_sdp(False)
    if gpu_job.attention == "cudnn":
        torch.backends.cuda.enable_flash_sdp(False)
        torch.backends.cuda.enable_mem_efficient_sdp(False)
    if gpu_job.software == "transformers":
        return partial(train_in_trainer, gpu_job, build_gpu_model(gpu_job))
    world_size = gpu_job.job.world_size
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(world_size))
    if world_size > 1:
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=world_size)
    else:
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    loop = train_in_deepspeed if gpu_job.framework == "deepspeed" else train_in_loop
    return partial(loop, gpu_job, build_gpu_model(gpu_job))
