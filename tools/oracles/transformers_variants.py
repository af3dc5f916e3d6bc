"""The tensors of each Transformers head and option, and the size of each family's default config."""

import sys
from collections.abc import Iterator
from functools import partial

import torch

from oracle_file import Case, Json, run
from real_models import build_model, count_parameters, list_tensors, release


def measure_tensors(config: Json) -> Json:
    with torch.device("meta"):
        return {"tensors": list_tensors(build_model(config))}


def measure_size(config: Json) -> Json:
    with torch.device("meta"):
        return {"parameters": count_parameters(build_model(config))}


def cases_of(document: Json) -> Iterator[Case]:
    for section, measure in (("cases", measure_tensors), ("defaults", measure_size)):
        for index, case in enumerate(document[section]):
            config = case["config"]
            yield Case(f"{section}[{index}] ({config['model_type']})", case, partial(measure, config))


if __name__ == "__main__":
    source = f"named_parameters() of each class in Transformers {release('transformers')}, built on the meta device"
    sys.exit(run("transformers_variants.json", source, cases_of, one_line_cases=True))
