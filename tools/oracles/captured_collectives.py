"""The collectives that rank 0 issues when four processes train a small FLUX and a small Whisper over gloo.

With --write it also captures both models again, into tests/data/graphs/, for which it needs the built Python package.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from oracle_file import ROOT, Case, Json, allow_only, run
from pytorch_collectives import CollectiveRecorder
from real_models import release

RANKS, BATCH, LENGTH = 4, 3, 40
BLOCKS = ("FluxTransformerBlock", "FluxSingleTransformerBlock", "WhisperEncoderLayer", "WhisperDecoderLayer")


def flux() -> tuple[nn.Module, Any]:
    model = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=2,
        num_single_layers=3,
        attention_head_dim=32,
        num_attention_heads=6,
        joint_attention_dim=70,
        pooled_projection_dim=30,
        axes_dims_rope=(8, 12, 12),
    )
    return model, lambda batch, length: {
        "hidden_states": torch.randn(batch, length, 16),
        "encoder_hidden_states": torch.randn(batch, 8, 70),
        "pooled_projections": torch.randn(batch, 30),
        "timestep": torch.rand(batch),
        "img_ids": torch.zeros(length, 3),
        "txt_ids": torch.zeros(8, 3),
    }


def whisper() -> tuple[nn.Module, Any]:
    sizes = {"d_model": 192, "encoder_ffn_dim": 768, "decoder_ffn_dim": 768, "vocab_size": 1001}
    layers = {"encoder_layers": 3, "decoder_layers": 2, "max_source_positions": 50, "max_target_positions": 66}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)
    config = transformers.WhisperConfig(**sizes, **layers, **tokens, use_cache=False)
    return transformers.WhisperForConditionalGeneration(config), lambda batch, length: {
        "input_features": torch.randn(batch, 80, 100),
        "labels": torch.randint(2, 1000, (batch, length)),
    }


MODELS = {"flux": flux, "whisper": whisper}


def wrap(model: nn.Module, parallel: Json, training: Json) -> nn.Module:
    blocks = [name for name, module in model.named_modules() if type(module).__name__ in BLOCKS]
    for name in blocks if training.get("recompute") == "full" else ():
        model.set_submodule(name, checkpoint_wrapper(model.get_submodule(name)))
    if parallel["strategy"] == "ddp":
        size = parallel.get("bucket_size")
        return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=size and float(size.removesuffix(" MiB")))
    group = parallel.get("shard_group", RANKS)
    mesh = init_device_mesh("cpu", (RANKS // group, group), mesh_dim_names=("replicate", "shard"))
    policy = MixedPrecisionPolicy(torch.bfloat16 if training["precision"] == "bf16" else None)
    shard = partial(fully_shard, mesh=mesh["shard"] if group == RANKS else mesh, mp_policy=policy)
    for name in blocks:
        shard(model.get_submodule(name), reshard_after_forward=parallel.get("reshard_after_forward", True))
    return shard(model)


def train(rank: int, folder: str, case: Json) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    model, make_inputs = MODELS[case["graph"]]()
    model = wrap(model.train(), case["parallel"], case["training"])
    # DDP rebuilds its buckets in the second step, so the third is like every later one.
    for _ in range(3):
        with CollectiveRecorder() as recorder:
            model(**make_inputs(BATCH, LENGTH))[0].float().pow(2).mean().backward()
        model.zero_grad()
    if rank == 0:
        Path(folder, "result.json").write_text(json.dumps({"collectives": " ".join(recorder.collectives)}))
    dist.destroy_process_group()


def measure(case: Json) -> Json:
    allow_only(case["parallel"], "strategy", "bucket_size", "shard_group", "reshard_after_forward")
    allow_only(case["training"], "precision", "recompute")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(train, (folder, case), RANKS, start_method="fork")
        return dict(json.loads(Path(folder, "result.json").read_text()))


def cases_of(document: Json) -> Iterator[Case]:
    for name, case in document["cases"].items():
        yield Case(name, case, partial(measure, case))


def capture_graphs() -> None:
    import steptime

    for name, build in MODELS.items():
        graph = steptime.capture(*build(), batch=(1, 16), length=(16, 64), precision="bf16,fp32", name=name)
        graph.save(ROOT / f"tests/data/graphs/{name}.json")


if __name__ == "__main__":
    source = (
        f"Rank 0's collectives in issue order, as operation:bytes/ranks; {RANKS} processes over gloo, PyTorch "
        f"{release('torch')}, Transformers {release('transformers')} and Diffusers {release('diffusers')}"
    )
    status = run("captured_collectives.json", source, cases_of)
    if status == 0 and "--write" in sys.argv:
        capture_graphs()
    sys.exit(status)
