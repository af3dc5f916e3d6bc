"""The order of each stage's passes under the schedules of torch.distributed.pipelining."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.pipelining import schedules
from torch.testing._internal.distributed.fake_pg import FakeStore

from oracle_file import Case, Json, run
from real_models import release

CLASSES = {
    "gpipe": schedules.ScheduleGPipe,
    "1f1b": schedules.ScheduleInterleaved1F1B,
    "zero-bubble": schedules.ScheduleInterleavedZeroBubble,
    "dualpipe": schedules.ScheduleDualPipeV,
}


def spelled(action: schedules._Action) -> str:
    """An action is its chunk, its kind and its micro-batch, and "+" joins the two passes of a pair."""
    return "+".join(map(str, action.sub_actions)) if action.sub_actions else str(action)


def measure(case: Json) -> Json:
    ranks, chunks = case["stages"], case["stages"] * case["virtual_stages"]
    own = [0, chunks - 1] if case["schedule"] == "dualpipe" else list(range(0, chunks, ranks))
    dist.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    try:
        stages = [pipelining.PipelineStage(torch.nn.Linear(1, 1), index, chunks, torch.device("cpu")) for index in own]
        if case["schedule"] == "gpipe":
            orders = CLASSES["gpipe"](stages[0], case["micro_batches"])._get_pipeline_order()
        else:
            orders = CLASSES[case["schedule"]](stages, case["micro_batches"]).pipeline_order
    finally:
        dist.destroy_process_group()
    passes = [[action for action in orders[rank] if action and action.is_compute_op] for rank in range(ranks)]
    return {"actions": [" ".join(map(spelled, actions)) for actions in passes]}


def cases_of(document: Json) -> Iterator[Case]:
    for index, case in enumerate(document["cases"]):
        yield Case(f"cases[{index}] ({case['schedule']})", case, partial(measure, case))


if __name__ == "__main__":
    source = f"pipeline_order of each schedule's class in PyTorch {release('torch')}, on a fake process group"
    sys.exit(run("pipeline_orders.json", source, cases_of, one_line_cases=True))
