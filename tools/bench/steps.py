"""Fits the constants of a step to the published runs, and predicts each series with the constants of the others.

The fit is a robust regression of log errors on log constants, pulled towards estimates made before it. Every series
weighs the same. Its slopes are taken at the presets' values, so after a large change to those it is run again. The
errors that it prints come from real predictions. With --write, it stores the range that `steptime run` reports.
"""

import copy
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from regression import Point, robust_fit

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "bin" / "steptime"
RANGE_FILE = ROOT / "sim" / "presets" / "validation" / "steps.json"
NUDGE = -0.05


class Constant(NamedTuple):
    generation: str
    key: str
    prior: float
    doubt: float  # The standard deviation of its logarithm.

    def shipped(self) -> Any:  # noqa: ANN401
        if self.generation == "nccl":
            return json.loads((ROOT / "sim/presets/libraries/nccl.json").read_text())["costs"][self.key]
        return json.loads((ROOT / f"topologies/presets/generations/{self.generation}.json").read_text())["kernels"][
            self.key
        ]

    def value(self, shift: float = 0) -> float:
        return float(str(self.shipped()).removesuffix(" us")) * math.exp(shift)

    def applies_to(self, run: Json) -> bool:
        return self.generation in ("common", "nccl") or f"{self.generation} GPUs" in run["traits"]

    def set(self, scenario: Json, shift: float) -> None:
        value = f"{self.value(shift):.3f} us" if isinstance(self.shipped(), str) else self.value(shift)
        if self.generation == "nccl":
            scenario["collectives"] = {"costs": {self.key: value}}
            return
        gpu = scenario["cluster"]["gpu"]
        scenario["cluster"]["gpu"] = gpu = {"preset": gpu} if isinstance(gpu, str) else gpu
        gpu.setdefault("kernels", {})[self.key] = value


CONSTANTS = [
    Constant("volta", "sustained", 0.9, 0.05),
    Constant("ampere", "sustained", 0.9, 0.05),
    Constant("hopper", "sustained", 0.85, 0.05),
    Constant("ampere", "flash_1", 0.37, 0.15),
    Constant("ampere", "flash_2", 0.64, 0.15),
    Constant("hopper", "flash_2", 0.33, 0.15),
    Constant("hopper", "flash_3", 0.56, 0.15),
    Constant("common", "fp8_speedup", 1.7, 0.1),
    Constant("common", "convolution", 0.35, 0.4),
    Constant("common", "memory", 0.81, 0.07),
    Constant("common", "depth", 100, 0.5),
    Constant("common", "flash_keys", 480, 0.4),
    Constant("common", "dispatch", 40, 0.3),
    Constant("common", "spread", 0.01, 0.5),
    Constant("nccl", "interference", 2, 0.5),
]


def steptime(*words: object, given: Json) -> str:
    done = subprocess.run(
        [PROGRAM, *map(str, words)], input=json.dumps(given), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def shifted(run: Json, shifts: list[float]) -> Json:
    scenario: Json = copy.deepcopy(run["scenario"])
    for constant, shift in zip(CONSTANTS, shifts, strict=False):
        if shift != 0 and constant.applies_to(run):
            constant.set(scenario, shift)
    return scenario


def predict(scenario: Json, *options: object) -> Json:
    answer: Json = json.loads(steptime("run", "-", "--json", *options, given=scenario))
    return answer


def ratio(run: Json, shifts: list[float], *options: object) -> float:
    """Predicted over measured."""
    return float(predict(shifted(run, shifts), *options)["step_time_s"] / run["step_time_s"])


def linearise(run: Json, weight: float) -> Point:
    answer = predict(run["scenario"])
    run["traits"] = answer["range"]["traits"]
    run["shipped"] = answer["step_time_s"] / run["step_time_s"]
    slopes = [
        math.log(ratio(run, [0] * index + [NUDGE]) / run["shipped"]) / NUDGE if constant.applies_to(run) else 0
        for index, constant in enumerate(CONSTANTS)
    ]
    return Point(math.log(run["shipped"]), slopes, weight)


def ranks(run: Json) -> int:
    return int(run["scenario"]["cluster"]["nodes"] * run["scenario"]["cluster"]["gpus_per_node"])


def calibrate_group(group: list[Json], shifts: list[float]) -> None:
    """Calibrates on the smallest run, and predicts the rest."""

    def size(run: Json) -> tuple[int, int]:
        return ranks(run), math.prod(
            run["scenario"]["parallel"].get(key, 1) for key in ("tensor", "pipeline", "context")
        )

    known, *others = sorted(group, key=size)
    if not others:
        return
    with tempfile.TemporaryDirectory() as folder:
        fit = Path(folder) / "calibration.json"
        steptime(
            "calibrate", "-", "-o", fit, given={"scenario": shifted(known, shifts), "step_time_s": known["step_time_s"]}
        )
        for run in others:
            run["calibrated"] = ratio(run, shifts, "--calibration", fit)


def mean_error(runs: list[Json], column: str) -> float | None:
    errors = [abs(run[column] - 1) for run in runs if column in run]
    return statistics.mean(errors) if errors else None


def describe_range(series: dict[str, list[Json]]) -> Json:
    weighted = sorted((1 / run["left out"], 1 / len(runs) / len(series)) for runs in series.values() for run in runs)

    def percentile(share: float) -> float:
        for value, weight in weighted:
            share -= weight
            if share <= 0:
                return round(float(value), 2)
        raise ValueError(share)

    traits: dict[str, float] = {}
    for runs in series.values():
        for trait in {trait for run in runs for trait in run["traits"]}:
            error = mean_error([run for run in runs if trait in run["traits"]], "left out")
            traits[trait] = min(traits.get(trait, math.inf), round(error or 0, 3))
    return {
        "description": "Written by tools/bench/steps.py. Each trait has the error of its best series",
        "least": percentile(0.1),
        "most": percentile(0.9),
        "ranks": max(ranks(run) for runs in series.values() for run in runs),
        "traits": dict(sorted(traits.items())),
    }


def print_errors(series: dict[str, list[Json]]) -> None:
    columns = ("shipped", "left out", "calibrated")
    table = {name: [mean_error(runs, column) for column in columns] for name, runs in series.items()}
    known = [[error for error in column if error is not None] for column in zip(*table.values(), strict=True)]
    table["median"] = [statistics.median(errors) for errors in known]
    table["mean"] = [statistics.mean(errors) for errors in known]
    print(f"\n{'series':<24}{'shipped':>10}{'left out':>10}{'left out, calibrated':>22}")
    for name, errors in table.items():
        cells = ["" if error is None else f"{100 * error:.1f}%" for error in errors]
        print(f"{name:<24}{cells[0]:>10}{cells[1]:>10}{cells[2]:>22}")


def main() -> None:
    series = defaultdict(list)
    for line in (ROOT / "tests" / "data" / "training_runs.jsonl").read_text().splitlines():
        if "step_time_s" in (run := json.loads(line)):
            series[run["series"]].append(run)
    priors = [(math.log(constant.prior / constant.value()), constant.doubt) for constant in CONSTANTS]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        points = {name: list(pool.map(linearise, runs, [1 / len(runs)] * len(runs))) for name, runs in series.items()}

        def fit_without(left_out: str) -> list[float]:
            return robust_fit([point for name in series if name != left_out for point in points[name]], priors)

        print(f"{'constant':<26}{'prior':>8}{'shipped':>9}{'fitted':>9}")
        for constant, shift in zip(CONSTANTS, fit_without(""), strict=True):
            name = f"{constant.generation} {constant.key}"
            print(f"{name:<26}{constant.prior:>8.3g}{constant.value():>9.3g}{constant.value(shift):>9.3g}", flush=True)
        for name, runs in series.items():
            shifts = fit_without(name)
            groups = defaultdict(list)
            for run, value in zip(runs, pool.map(ratio, runs, [shifts] * len(runs)), strict=True):
                run["left out"] = value
                groups[run["group"]].append(run)
            list(pool.map(calibrate_group, groups.values(), [shifts] * len(groups)))

    print_errors(series)
    record = describe_range(series)
    print(f"\nLeft out, 80% of the runs took {record['least']} to {record['most']} times their prediction")
    if "--write" in sys.argv:
        RANGE_FILE.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
