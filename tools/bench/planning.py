"""Times sweep and plan beside the last release."""

import json
import subprocess
import time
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


def beside_release(scenario: Json, *words: str) -> tuple[float, float, bytes]:
    """Both times are the median of three runs, taken in turn."""
    runs = [(timed(scenario, *words), timed(scenario, *words, program=RELEASE)) for _ in range(3)]
    (own, output), (old, _) = (sorted(side)[1] for side in zip(*runs, strict=True))
    return own, old, output


def job(model: str, nodes: int, batch: int, length: int = 8192, system: str = "dgx-h100") -> Json:
    training = {"sequence_length": length, "global_batch": batch}
    return {"model": model, "cluster": {"preset": system, "nodes": nodes}, "training": training}


def sweep() -> None:
    scenario = json.loads((ROOT / "scenarios/llama-3-8b-fsdp.json").read_text())
    axes = ["--vary", "cluster.nodes=1..124,128", "--vary", "training.sequence_length=1024..8192:1024"]
    own, old, together = beside_release(scenario, "sweep", *axes, "-j", "2")
    alone, output = timed(scenario, "sweep", *axes, "-j", "1")
    print(
        f"Sweep of {len(json.loads(output))} Llama 3 8B scenarios on two threads: {own:.2f} s, and the release "
        f"{old:.2f} s: faster by {old / own:.1f}x (target 1x); "
        f"{alone:.2f} s on one, and {'the same' if output == together else 'DIFFERENT'} bytes"
    )


def quickest(output: bytes) -> float:
    return float(min(candidate["step_time_s"] for candidate in json.loads(output)["candidates"]))


def beside_more_effort(scenario: Json, output: bytes) -> str:
    excess = quickest(output) / quickest(timed(scenario, "plan", "--effort", "5")[1]) - 1
    return f"its quickest is {excess:.1%} slower than that of five times the effort"


def plan() -> None:
    for batch in (512, 2048, 8192):
        dense, experts = job("llama-3-70b", 128, batch), job("qwen3-235b-a22b", 32, batch, 4096)
        own, old, output = beside_release(dense, "plan", "-j", "2")
        print(
            f"Plan for Llama 3 70B on 1,024 H100s, batch {batch}: {own:.2f} s, and the release {old:.2f} s, so "
            f"{own / old:.1f} times as long (target 2); {beside_more_effort(dense, output)}"
        )
        own, output = timed(experts, "plan", "-j", "2")
        print(
            f"Plan for Qwen3-235B on 256 H100s, batch {batch}: {own:.2f} s, which is {own / old:.1f} times the "
            f"release's for Llama (target 5); {beside_more_effort(experts, output)}"
        )
    for scenario in (
        job("gpt2", 1, 16, 1024, "dgx-1"),
        job("llama-3.2-1b", 2, 16, 4096, "aws-p4d"),
        job("mistral-7b", 1, 8),
        job("qwen3-30b-a3b", 1, 8, 2048, "dgx-b200"),
    ):
        answers = [json.loads(timed(scenario, "plan", *words)[1]) for words in ([], ["--exhaustive"])]
        same = answers[0]["candidates"][0]["step_time_s"] == answers[1]["candidates"][0]["step_time_s"]
        simulated = " of ".join(str(answer["search"]["simulated"]) for answer in answers)
        print(
            f"{scenario['model']}: {'the same best as' if same else 'WORSE than'} exhaustive search, from {simulated}"
        )


if __name__ == "__main__":
    sweep()
    plan()
