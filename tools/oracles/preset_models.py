"""The parameters that Transformers and torchvision give each model preset."""

import sys
from collections.abc import Iterator
from functools import partial

import torch

from oracle_file import Case, Json, run
from real_models import build_model, count_parameters, list_tensors, release


def measure(preset: str, with_tensors: bool) -> Json:
    with torch.device("meta"):
        model = build_model(preset)
    measured: Json = {"parameters": count_parameters(model), "tensor_count": len(list(model.parameters()))}
    if with_tensors:
        measured["tensors"] = list_tensors(model)
    return measured


def cases_of(document: Json) -> Iterator[Case]:
    for preset, case in document["models"].items():
        yield Case(preset, case, partial(measure, preset, "tensors" in case))


if __name__ == "__main__":
    source = (
        f"named_parameters() under PyTorch {release('torch')} and Transformers {release('transformers')} on CPU, "
        f"and torchvision {release('torchvision')}"
    )
    sys.exit(run("preset_models.json", source, cases_of))
