"""Times sweep and plan, and scores how well predictions rank published configurations."""

import json
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "bin" / "steptime"
RELEASE = ROOT / "build" / "release" / "build" / "bin" / "steptime"


def timed(scenario: Json, *words: str, program: Path = PROGRAM) -> tuple[float, bytes]:
    start = time.perf_counter()
    command = [str(program), words[0], "-", "--json", *words[1:]]
    output = subprocess.run(command, input=json.dumps(scenario).encode(), capture_output=True, check=True).stdout
    return time.perf_counter() - start, output


def beside_release(scenario: Json, *words: str) -> tuple[str, bytes]:
    """Both times are the median of three runs, taken in turn."""
    runs = [(timed(scenario, *words), timed(scenario, *words, program=RELEASE)) for _ in range(3)]
    (own, output), (old, _) = (sorted(side)[1] for side in zip(*runs, strict=True))
    return f"{own:.2f} s, and the release {old:.2f} s: faster by {old / own:.1f}x (target 1x)", output


def job(model: str, nodes: int, batch: int, length: int = 8192, system: str = "dgx-h100") -> Json:
    training = {"sequence_length": length, "global_batch": batch}
    return {"model": model, "cluster": {"preset": system, "nodes": nodes}, "training": training}


def sweep() -> None:
    scenario = json.loads((ROOT / "scenarios/llama-3-8b-fsdp.json").read_text())
    axes = ["--vary", "cluster.nodes=1..124,128", "--vary", "training.sequence_length=1024..8192:1024"]
    times, together = beside_release(scenario, "sweep", *axes, "-j", "2")
    alone, output = timed(scenario, "sweep", *axes, "-j", "1")
    print(
        f"Sweep of {len(json.loads(output))} Llama 3 8B scenarios on two threads: {times}; "
        f"{alone:.2f} s on one, and {'the same' if output == together else 'DIFFERENT'} bytes"
    )


def plan() -> None:
    for batch in (512, 2048, 8192):
        scenario = job("llama-3-70b", 128, batch)
        times, output = beside_release(scenario, "plan", "-j", "2")
        found, further = json.loads(output), json.loads(timed(scenario, "plan", "--effort", "5", "--top", "1")[1])
        excess = found["candidates"][0]["step_time_s"] / further["candidates"][0]["step_time_s"] - 1
        print(
            f"Plan for Llama 3 70B on 1,024 H100s, batch {batch}: {times}, with "
            f"{found['search']['untried']} untried; {excess:.1%} slower than the best at five times the effort, with "
            f"{further['search']['untried']} untried"
        )
    for scenario in (
        job("gpt2", 1, 16, 1024, "dgx-1"),
        job("llama-3.2-1b", 2, 16, 4096, "aws-p4d"),
        job("mistral-7b", 1, 8),
    ):
        answers = [json.loads(timed(scenario, "plan", *words)[1]) for words in ([], ["--exhaustive"])]
        same = answers[0]["candidates"][0]["step_time_s"] == answers[1]["candidates"][0]["step_time_s"]
        simulated = " of ".join(str(answer["search"]["simulated"]) for answer in answers)
        print(
            f"{scenario['model']}: {'the same best as' if same else 'WORSE than'} exhaustive search, from {simulated}"
        )


def ranking() -> None:
    sets = defaultdict(list)
    for line in (ROOT / "tests/data/training_runs.jsonl").read_text().splitlines():
        run = json.loads(line)
        if "step_time_s" in run:
            scenario, result = run["scenario"], json.loads(timed(run["scenario"], "run")[1])
            work = (
                scenario["model"],
                scenario["cluster"],
                result["global_batch"],
                scenario["training"].get("sequence_length"),
            )
            sets[run["series"], json.dumps(work, sort_keys=True)].append((result["step_time_s"], run["step_time_s"]))
    # Where predictions tie, the slowest of them counts.
    losses = [
        (series, min(runs, key=lambda run: (run[0], -run[1]))[1] / min(run[1] for run in runs) - 1)
        for (series, _), runs in sets.items()
        if len(runs) > 1
    ]
    misses = [f"{series} {loss:.0%}" for series, loss in losses if loss > 0.05]
    print(
        f"The one predicted quickest is within 5% of the quickest in {len(losses) - len(misses)} of {len(losses)} sets "
        f"({1 - len(misses) / len(losses):.0%}, target 80%). Misses: {', '.join(misses) or 'none'}"
    )


if __name__ == "__main__":
    sweep()
    plan()
    ranking()
