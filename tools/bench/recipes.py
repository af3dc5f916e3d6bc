"""Plans each job that NVIDIA or MLPerf tuned, and sets the result beside the published layout."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "bin" / "steptime"
TUNED_SERIES = ("nemo-", "nvidia-", "selene-", "bridge-", "dgxc", "mlperf")
# These are what a plan chooses. The precision, the attention kernel and the routing stay as they were published.
CHOSEN_KEYS = ("micro_batch", "accumulation", "recompute", "offload_activations", "kernels", "loss", "cuda_graphs")
DEGREES = {"tensor": "TP", "context": "CP", "expert": "EP", "pipeline": "PP", "virtual_stages": "VP"}


def answer(command: str, scenario: Json) -> Json:
    words = [str(PROGRAM), command, "-", "--json"]
    output = subprocess.run(words, input=json.dumps(scenario).encode(), capture_output=True, check=True).stdout
    result: Json = json.loads(output)
    return result


def layout(scenario: Json) -> str:
    parallel, training = scenario["parallel"], scenario["training"]
    words = [parallel["strategy"]] + [
        f"{name}{parallel[key]}" for key, name in DEGREES.items() if parallel.get(key, 1) > 1
    ]
    words.append(f"x{training['micro_batch']}")
    if training.get("recompute", "none") != "none":
        words.append("recompute")
    if training.get("offload_activations"):
        words.append("offload")
    return " ".join(words)


def published_jobs(series: tuple[str, ...]) -> dict[str, tuple[float, Json]]:
    """Returns each job as a scenario to plan, with the predicted step time and the run of its quickest layout."""
    jobs: dict[str, tuple[float, Json]] = {}
    for line in (ROOT / "tests/data/training_runs.jsonl").read_text().splitlines():
        run = json.loads(line)
        if "step_time_s" not in run or not run["series"].startswith(series):
            continue
        scenario, result = run["scenario"], answer("run", run["scenario"])
        training = {key: value for key, value in scenario["training"].items() if key not in CHOSEN_KEYS}
        training["global_batch"] = result["global_batch"]
        job = json.dumps({**scenario, "software": "megatron", "parallel": {}, "training": training}, sort_keys=True)
        if job not in jobs or result["step_time_s"] < jobs[job][0]:
            jobs[job] = (result["step_time_s"], run)
    return jobs


def main() -> None:
    ratios = []
    for job, (published, run) in published_jobs(tuple(sys.argv[1:]) or TUNED_SERIES).items():
        start = time.perf_counter()
        candidates = answer("plan", json.loads(job))["candidates"] or [{**run, "step_time_s": float("inf"), "gpus": 0}]
        winner, quickest = candidates[0], min(candidates, key=lambda each: each["step_time_s"])
        ratios.append((quickest["step_time_s"] / published, winner["step_time_s"] / published))
        model = "/".join(run["group"].split("/")[-3:-1])
        print(
            f"{run['series']:20} {model:28} {winner['gpus']:5} GPUs: quickest {ratios[-1][0]:.3f}, "
            f"winner {ratios[-1][1]:.3f}, in {time.perf_counter() - start:4.1f} s; "
            f"{layout(winner['scenario'])} against {layout(run['scenario'])}",
            flush=True,
        )
    for name, own in zip(("quickest plan", "winner"), zip(*ratios, strict=True), strict=True):
        as_fast = sum(ratio <= 1 + 1e-9 for ratio in own)
        print(
            f"The {name} is at least as fast as the published layout in {as_fast} of {len(own)} jobs. It takes "
            f"{min(own):.3f} to {max(own):.3f} times as long, and {statistics.median(own):.3f} in the median"
        )


if __name__ == "__main__":
    main()
