"""One rank of real DDP training over gloo: torch_ddp.py SCENARIO RANK [TRACE]. Prints its median step time.

It obeys a slow_rank among the scenario's faults, by repeating its forward pass.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import torch
import transformers

WARM_UP_STEPS = 3
TIMED_STEPS = 5


def main() -> None:
    scenario_file, rank = Path(sys.argv[1]), int(sys.argv[2])
    trace = sys.argv[3] if len(sys.argv) > 3 else None
    scenario = json.loads(scenario_file.read_text())
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    torch.distributed.init_process_group(
        "gloo", f"file://{scenario_file}.store", rank=rank, world_size=scenario["cluster"]["nodes"]
    )
    config = transformers.AutoConfig.for_model(**scenario["model"])
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(wrapped.parameters(), lr=1e-3, momentum=0.9)
    tokens = torch.randint(config.vocab_size, (1, scenario["training"]["sequence_length"]))

    slowdown = max((fault["slowdown"] for fault in scenario.get("faults", []) if fault["rank"] == rank), default=1)

    def step() -> float:
        start = time.perf_counter()
        with torch.no_grad():
            # A forward pass is about a third of a step.
            for _ in range(round(3 * (slowdown - 1))):
                model(tokens)
        wrapped(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    times = []
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(
            wait=WARM_UP_STEPS - 1 if trace else 1000, warmup=1, active=TIMED_STEPS, repeat=1
        ),
        on_trace_ready=lambda finished: finished.export_chrome_trace(trace),
        record_shapes=True,
    ) as profiler:
        for _ in range(WARM_UP_STEPS + TIMED_STEPS):
            times.append(step())
            profiler.step()
    print(statistics.median(times[WARM_UP_STEPS:]))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
