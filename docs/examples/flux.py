"""FLUX.1's diffusion transformer from Diffusers. A length is a count of image tokens: 4,096 at 1,024 x 1,024 pixels."""

from collections.abc import Callable

import diffusers
import torch

TEXT_TOKENS = 512


def inputs(batch: int, length: int) -> dict[str, torch.Tensor]:
    return {
        "hidden_states": torch.randn(batch, length, 64),
        "encoder_hidden_states": torch.randn(batch, TEXT_TOKENS, 4096),
        "pooled_projections": torch.randn(batch, 768),
        "timestep": torch.rand(batch),
        "img_ids": torch.zeros(length, 3),
        "txt_ids": torch.zeros(TEXT_TOKENS, 3),
    }


def build() -> tuple[torch.nn.Module, Callable[[int, int], object]]:
    return diffusers.FluxTransformer2DModel(), inputs
