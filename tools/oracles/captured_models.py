"""Captures each model of tests/data/captured_models.json, and compares the result with that file's figures.

The peak is that of the simulator's own replay of the graph file. Unlike its neighbours, this script needs the built
Python package. Its arguments pick cases by name.
"""

import json
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from torch import nn

import steptime
from oracle_file import ROOT, Json
from steptime._torch import cuda_on_meta
from steptime._torch.cuda_on_meta import flash_attention_library
from steptime._torch.graph_file import graph_document
from steptime._torch.ranges import Span, find_ranges
from steptime._torch.recorder import PRECISIONS, Precision, Recording, record
from steptime._torch.structure import find_blocks

PEAK_TOLERANCE = 0.01
IMAGE_POSITIONS = slice(2, 258)
# PEFT's adapters in fp32, on a base in bf16, without autocast. No scenario trains so, and the graph calls it autocast.
UNCAST_ADAPTERS = Precision("autocast", torch.float32, torch.bfloat16)


class Plain(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(32000, 512)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True), 6)
        self.head = nn.Linear(512, 32000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.head(self.encoder(self.embedding(x))).flatten(0, 1), x.flatten())


def build(case: Json) -> nn.Module:
    library, _, name = case["class"].rpartition(":")
    overrides = case.get("config_overrides", {})
    if library == "plain":
        return Plain() if name == "Plain" else nn.LSTM(512, 512, 2, batch_first=True)
    if library == "timm":
        return __import__("timm").create_model(name)
    if library == "diffusers":
        return getattr(__import__("diffusers"), name)(**overrides)
    kind = getattr(transformers, name)
    transformers.AttentionInterface.register("stand_in", flash_attention_library)
    attention = {"attn_implementation": "stand_in"} if case.get("flash_stand_in") else {}
    model = kind._from_config(kind.config_class(**overrides), dtype=torch.bfloat16, **attention)
    if "lora" not in case:
        return model
    if case.get("gradient_checkpointing"):
        # Transformers does this when it switches its checkpoints on.
        model.enable_input_require_grads()
    peft = __import__("peft")
    return peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))


def make_inputs(case: Json, model: Any) -> Json | list[torch.Tensor]:  # noqa: ANN401
    inputs: Json = {}
    for name, shape in case["inputs"].items():
        if isinstance(shape, bool):
            inputs[name] = shape
        elif name == "image_grid_thw":
            inputs[name] = torch.tensor([[1, 32, 32]])
        elif name.endswith("type_ids"):
            inputs[name] = torch.zeros(shape, dtype=torch.int64)
            inputs[name][:, IMAGE_POSITIONS] = 1
            inputs["input_ids"][:, IMAGE_POSITIONS] = model.config.image_token_id
        elif name == "attention_mask":
            inputs[name] = torch.ones(shape, dtype=torch.int64)
        elif name in ("input_ids", "labels") or isinstance(model, Plain):
            inputs[name] = torch.randint(5, 30, shape)
        else:
            inputs[name] = torch.randn(shape)
    return [inputs["x"]] if "x" in inputs else inputs


def replayed(document: Json, case: Json, precision: Precision) -> Json:
    """Runs the graph on one GPU, with nothing that the file's peaks leave out."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.json")
        path.write_text(json.dumps(document))
        training = {
            "precision": {"compute": "bf16", "master": "fp32" if precision is UNCAST_ADAPTERS else "bf16"},
            "optimizer": "none",
            "recompute": "full" if case.get("gradient_checkpointing") else "none",
        }
        cluster = {"gpu": {"preset": "h100-sxm", "memory": "4 TiB", "workspace": "0 B"}}
        return dict(steptime.run({"model": {"graph": path}, "cluster": cluster, "training": training}))


def flops(recording: Recording, direction: str) -> int:
    return sum(
        kernel.flops() for block in recording.blocks for call in getattr(block, direction) for kernel in call.kernels
    )


def compare(name: str, case: Json) -> bool:
    with torch.device("meta"):
        model = build(case)
    precision = UNCAST_ADAPTERS if case.get("lora") == "fp32" else PRECISIONS["bf16"]
    start = time.process_time()
    recording = record(model, lambda: make_inputs(case, model), precision, find_blocks(model))
    seconds = time.process_time() - start
    ranges = find_ranges(lambda *sizes: recording, Span(1, 1), Span(1, 1))
    result = replayed(graph_document(model, name, {precision.name: ranges}, False, []), case, precision)
    exact = {
        "parameters": result["parameters"],
        "trainable": sum(each.numel() for each in model.parameters() if each.requires_grad),
        "forward_flops": flops(recording, "forward"),
        "backward_flops": flops(recording, "backward"),
    }
    misses = [f"{key} {value:,} for {case[key]:,}" for key, value in exact.items() if value != case[key]]
    peak = result["memory"]["peak_allocated_bytes"] / case["peak_bytes"] - 1
    print(
        f"{name:<64}{seconds:5.1f} s  peak {peak:+.2%}  {'; '.join(misses) or 'parameters and FLOPs exact'}", flush=True
    )
    return not misses and math.fabs(peak) <= PEAK_TOLERANCE


def main() -> int:
    transformers.logging.set_verbosity_error()
    cases = json.loads((ROOT / "tests/data/captured_models.json").read_text(encoding="utf-8"))["cases"]
    # The file's tracer left F.rms_norm broken into small operators, as CUDA does not. Of its models, Flux calls it.
    with mock.patch.object(cuda_on_meta, "rms_norm", torch.ops.aten.rms_norm.default.decompose):
        verdicts = [compare(name, case) for name, case in cases.items() if name in sys.argv[1:] or not sys.argv[1:]]
    print(f"{sum(verdicts)} of {len(verdicts)} cases agree")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
