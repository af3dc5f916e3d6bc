"""An image classifier from timm, for: steptime capture docs/examples/convnext.py:build -o convnext.json"""

from collections.abc import Callable

import timm
import torch


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.net = timm.create_model("convnext_base")

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.net(images), labels)


def build() -> tuple[torch.nn.Module, Callable[[int], object]]:
    return Classifier(), lambda batch: (torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,)))
