"""The number of parameters that PEFT trains under LoRA."""

import sys
from collections.abc import Iterator
from functools import partial

import peft
import torch

from oracle_file import Case, Json, allow_only, run
from real_models import build_model, release


def measure(case: Json) -> Json:
    training = case["training"]
    allow_only(training, "lora", "trainable")
    lora = training["lora"]
    allow_only(lora, "rank", "targets")
    with torch.device("meta"):
        model = build_model(case["model"])
        config = peft.LoraConfig(
            r=lora["rank"],
            target_modules=lora.get("targets", "all-linear"),
            modules_to_save=training.get("trainable"),
            # PEFT trains a classifier's head in full only if it is told the task.
            task_type="SEQ_CLS" if type(model).__name__.endswith("ForSequenceClassification") else None,
        )
        trainable, _ = peft.get_peft_model(model, config).get_nb_trainable_parameters()
    return {"trainable": trainable}


def cases_of(document: Json) -> Iterator[Case]:
    for index, case in enumerate(document["cases"]):
        yield Case(f"cases[{index}] ({case['model']})", case, partial(measure, case))


if __name__ == "__main__":
    source = (
        f"get_nb_trainable_parameters() in PEFT {release('peft')}, "
        f"on Transformers {release('transformers')} models built on the meta device"
    )
    sys.exit(run("peft_counts.json", source, cases_of, one_line_cases=True))
