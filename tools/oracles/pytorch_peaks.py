"""Rank 0's peak of allocated memory in a steady step, by PyTorch's memory trackers on fake tensors.

A CPU build cannot train fake CUDA tensors. The tensors here are therefore on the CPU, and the few operators that
save other tensors for backward on CUDA are replaced by what CUDA runs.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.fsdp2_mem_tracker import FSDPMemTracker
from torch.distributed._tools.mem_tracker import MemTracker

from oracle_file import Case, Json, UnsupportedCase, run
from real_models import release
from training_job import Trainer, fake_ranks, read_job


def flash_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """The flash operator infers grouped-query attention from the shapes, so `enable_gqa` is not passed on."""
    if torch.is_autocast_enabled("cpu"):
        query, key, value = (tensor.to(torch.get_autocast_dtype("cpu")) for tensor in (query, key, value))
    if attn_mask is not None or query.dtype == torch.float32:
        raise UnsupportedCase("CUDA does not run flash attention under a mask or in fp32")
    return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]


def fused_dropout(values: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    """CUDA's dropout saves a mask of one byte an element, where the CPU's saves one in the dtype of the values."""
    return torch.native_dropout(values, p, True)[0] if training and p > 0 else values


def autocast_to_fp32(operator: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def promoted(values: torch.Tensor, *args: object, **kwargs: object) -> torch.Tensor:
        return operator(values.float() if torch.is_autocast_enabled("cpu") else values, *args, **kwargs)

    return promoted


@contextmanager
def cuda_operators() -> Iterator[None]:
    """These are patches because a TorchFunctionMode is off while backward recomputes a checkpoint."""
    with (
        patch("torch.nn.functional.scaled_dot_product_attention", flash_attention),
        patch("torch.nn.functional.dropout", fused_dropout),
        patch("torch.nn.functional.softmax", autocast_to_fp32(torch.nn.functional.softmax)),
        patch("torch.pow", autocast_to_fp32(torch.pow)),
        # Transformers cannot read fake positions, and would build the mask that packed sequences need.
        patch("transformers.masking_utils.find_packed_sequence_indices", lambda position_ids: None),
    ):
        yield


def tracker_of(trainer: Trainer) -> MemTracker:
    if trainer.job.strategy == "fsdp":
        tracker = FSDPMemTracker(trainer.model, trainer.optimizer)
        tracker.track_inputs((trainer.inputs,))
    else:
        tracker = MemTracker()
        tracker.track_external(trainer.model, trainer.optimizer, trainer.inputs)
    return tracker


def measure(scenario: Json) -> Json:
    job = read_job(scenario)
    if job.strategy == "ddp" and job.world_size > 1:
        raise UnsupportedCase("the peak of ddp is measured only on one GPU")
    with fake_ranks(job) as mesh, FakeTensorMode(), cuda_operators():
        trainer = Trainer(job, mesh)
        # The first step creates the optimizer's state.
        trainer.step()
        with tracker_of(trainer) as tracker:
            for index in range(job.accumulation):
                trainer.run_micro_batch(index)
                # The tracker refuses a second forward pass until its statistics by module are cleared.
                tracker.reset_mod_stats()
            trainer.update()
    return {"peak_bytes": tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]}


def cases_of(document: Json) -> Iterator[Case]:
    for index, case in enumerate(document["cases"]):
        yield Case(f"cases[{index}] ({case['scenario']['model']})", case, partial(measure, case["scenario"]))


if __name__ == "__main__":
    source = (
        f"PyTorch {release('torch')}'s memory tracker on fake tensors, "
        f"with Transformers {release('transformers')}; no GPU"
    )
    sys.exit(run("pytorch_peaks.json", source, cases_of))
