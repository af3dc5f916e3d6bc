"""The sizes of DistributedDataParallel's gradient buckets in a steady step, in launch order."""

import sys
from collections.abc import Iterator
from functools import partial

from oracle_file import Case, Json, UnsupportedCase, run
from real_models import release
from training_job import WARM_UP_STEPS, Trainer, fake_ranks, read_job


def measure(case: Json) -> Json:
    job = read_job(
        {
            "model": case["model"],
            "cluster": {"gpus_per_node": 2},
            "parallel": case["parallel"],
            "training": {"sequence_length": 64, "precision": case["precision"]},
        }
    )
    if job.strategy != "ddp":
        raise UnsupportedCase("only ddp has buckets")
    with fake_ranks(job) as mesh:
        trainer = Trainer(job, mesh)
        # The buckets do not depend on the optimizer, so the steps leave out the update and its memory.
        for _ in range(WARM_UP_STEPS + 1):
            trainer.bucket_sizes.clear()
            trainer.run_micro_batch(0)
    return {"bytes": trainer.bucket_sizes}


def cases_of(document: Json) -> Iterator[Case]:
    for index, case in enumerate(document["cases"]):
        yield Case(f"cases[{index}] ({case['model']})", case, partial(measure, case))


if __name__ == "__main__":
    source = (
        "Steady-state buckets of DistributedDataParallel over a fake process group, in launch order; "
        f"PyTorch {release('torch')} and Transformers {release('transformers')} on CPU"
    )
    sys.exit(run("ddp_buckets.json", source, cases_of))
