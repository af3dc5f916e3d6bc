"""Fits the constants that only whole steps show, and predicts each series of published runs with those of the others.

The fit is a robust regression of log errors on log constants, pulled towards estimates. Every series weighs the same.
Slopes are taken at the presets' values, so --write-constants, which stores the fitted ones, is repeated until they
stay. The errors that it prints come from real predictions. --write-range stores what `steptime run` makes its range of.
"""

import copy
import json
import math
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from constants import (
    COMMON,
    NUDGE,
    ROOT,
    Constant,
    Json,
    fit,
    holders,
    load,
    of_generation,
    of_gpu,
    show_and_write,
    steptime,
)
from ranges import bounds, equal_weights, fit_range

RANGE_FILE = ROOT / "sim" / "presets" / "validation" / "steps.json"
MEGATRON = "sim/presets/frameworks/megatron"
NCCL = "sim/presets/libraries/nccl"
# A calibration harms a series if it adds more than this to its mean error.
HARM = 0.02
# The host's constants are not tried on a run that depends less than this on its host.
MIN_HOST_SHARE = 0.002

HOST_CONSTANTS = [
    # In tests/data/host_costs.json, an operator takes 14 us and each kernel 8.5 us. A GPU's launch adds about 5 us.
    Constant(COMMON, "launch", 13.5, 0.2),
    Constant(COMMON, "dispatch", 14, 0.3),
    Constant(COMMON, "hook_factor", 1.2, 0.25),
    Constant(MEGATRON, "operation", 20, 0.5),
    Constant(MEGATRON, "router", 1000, 0.7),
    Constant(MEGATRON, "routed_operation", 150, 0.7),
    Constant(MEGATRON, "expert", 12, 0.5),
]
CONSTANTS = [
    *(Constant(of_generation(name), "step_rate", 0.95, 0.05) for name in ("volta", "ampere", "hopper")),
    *(Constant(of_generation(name), "step_rate", 0.9, 0.1) for name in ("blackwell", "cdna")),
    Constant(COMMON, "step_memory", 0.9, 0.08),
    Constant(COMMON, "strided", 0.7, 0.25),
    Constant(COMMON, "base_power", 0.6, 0.15),
    *(Constant(of_generation(name), "flash_2", 0.25, 0.25) for name in ("volta", "cdna")),
    Constant(of_gpu("rtx-4090"), "best_matrix", 0.95, 0.05),
    Constant(of_gpu("rtx-4090"), "flash_2", 0.8, 0.12),
    Constant(of_gpu("t4"), "best_matrix", 0.54, 0.2),
    Constant(of_gpu("t4"), "flash_2", 0.16, 0.4),
    Constant(COMMON, "convolution", 0.35, 0.4),
    Constant(COMMON, "cached", 0.5, 0.3),
    Constant(COMMON, "spread", 0.01, 0.5),
    Constant(NCCL, "interference", 2, 0.5),
    *HOST_CONSTANTS,
]


def applies(constant: Constant, run: Json) -> bool:
    if constant.preset == MEGATRON:
        is_for_dense = constant.key == "operation"
        return run["scenario"]["parallel"].get("framework") == "megatron" and (
            is_for_dense or run["suite"] == "experts"
        )
    if constant.key == "convolution":
        return "a convolutional network" in run["traits"]
    return constant.preset == NCCL or holders(run["gpu"], constant.key)[0] == constant.preset


def shifted(run: Json, shifts: dict[Constant, float]) -> Json:
    scenario: Json = copy.deepcopy(run["scenario"])
    for constant, shift in shifts.items():
        if not applies(constant, run):
            continue
        if constant.preset == NCCL:
            owner = scenario.setdefault("collectives", {}).setdefault("costs", {})
        elif constant.preset == MEGATRON:
            owner = scenario["parallel"].setdefault("host_costs", {})
        else:
            gpu = scenario["cluster"].get("gpu", run["gpu"])
            scenario["cluster"]["gpu"] = gpu = {"preset": gpu} if isinstance(gpu, str) else gpu
            owner = gpu.setdefault("kernels", {})
        owner[constant.key] = constant.spelled(shift)
    return scenario


def predict(run: Json, shifts: dict[Constant, float], *options: object) -> Json:
    return steptime("run", "-", *options, given=json.dumps(shifted(run, shifts)))


def ratio(run: Json, answer: Json) -> float:
    """Predicted over measured."""
    return float(answer["step_time_s"] / run["step_time_s"])


def linearise(run: Json) -> list[float]:
    answer = predict(run, {})
    cluster = run["scenario"]["cluster"]
    gpu = cluster.get("gpu") or load(f"topologies/presets/systems/{cluster['preset']}")["gpu"]
    run.update(gpu=gpu if isinstance(gpu, str) else gpu["preset"], shipped=ratio(run, answer), **answer["range"])
    run.update(predicted=answer["step_time_s"], parameters=answer["parameters"], batch=answer["global_batch"])
    run["is_borrowed"] = any("borrowed" in reason for reason in run["widened_by"])
    return [
        math.log(ratio(run, predict(run, {constant: NUDGE})) / run["shipped"]) / NUDGE
        if applies(constant, run) and (constant not in HOST_CONSTANTS or run["depends_on"]["host"] > MIN_HOST_SHARE)
        else 0
        for constant in CONSTANTS
    ]


def ranks(run: Json) -> int:
    return int(run["scenario"]["cluster"]["nodes"] * run["scenario"]["cluster"]["gpus_per_node"])


def size(run: Json) -> tuple[int, int]:
    parallel = run["scenario"]["parallel"]
    return ranks(run), math.prod(parallel.get(axis, 1) for axis in ("tensor", "pipeline", "context", "expert"))


def predict_group(group: list[Json], shifts: dict[Constant, float]) -> None:
    """Predicts each run, and then all but the smallest again, calibrated on that one."""
    first, *others = sorted(group, key=size)
    for run in group:
        run.update({"left out": ratio(run, predict(run, shifts)), "first": first})
    if not others:
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "calibration.json"
        line = {"scenario": shifted(first, shifts), "step_time_s": first["step_time_s"]}
        steptime("calibrate", "-", "-o", file, given=json.dumps(line))
        for run in others:
            answer = predict(run, shifts, "--calibration", file)
            run["calibrated"] = ratio(run, answer)
            run["calibrated range"] = [answer["range"][end] / answer["step_time_s"] for end in ("least_s", "most_s")]


def mean_error(runs: list[Json], column: str) -> float:
    return float(statistics.mean(abs(run[column] - 1) for run in runs)) if runs else math.nan


def print_errors(runs: list[Json]) -> None:
    suites: dict[str, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        suites[run["suite"]][run["series"]].append(run)
    harmed = []
    for suite, series in suites.items():
        table = {}
        for name, own in sorted(series.items()):
            calibrated = [run for run in own if "calibrated" in run]
            table[name] = [
                mean_error(own, "shipped"),
                mean_error(own, "left out"),
                mean_error(calibrated, "calibrated"),
            ]
            harmed += [table[name][2] > mean_error(calibrated, "left out") + HARM] * bool(calibrated)
        table["median"] = list(np.nanmedian(list(table.values()), axis=0))
        print(f"\n{suite:<30}{'shipped':>12}{'left out':>12}{'calibrated':>12}")
        for name, errors in table.items():
            print(f"{name:<30}" + "".join(f"{'' if math.isnan(each) else f'{each:.1%}':>12}" for each in errors))
    print(f"\nCalibration harms {sum(harmed)} of {len(harmed)} series")


def print_ranking(runs: list[Json], column: str) -> None:
    """Scores the choice among the configurations of one job. Where predictions tie, the slowest of them counts."""
    sets = defaultdict(list)
    for run in runs:
        scenario = run["scenario"]
        job = (scenario["model"], scenario["cluster"], run["batch"], scenario["training"].get("sequence_length"))
        sets[run["series"], json.dumps(job, sort_keys=True)].append(run)
    losses = []
    for (series, _), own in sets.items():
        chosen = min(own, key=lambda run: (round(run[column] * run["step_time_s"], 9), -run["step_time_s"]))
        if len(own) > 1:
            losses.append((series, chosen["step_time_s"] / min(run["step_time_s"] for run in own) - 1))
    misses = [f"{series} {loss:.0%}" for series, loss in losses if loss > 0.05]
    print(
        f"Ranking, {column}: the one predicted quickest is within 5% of the quickest in {len(losses) - len(misses)} of "
        f"{len(losses)} sets ({1 - len(misses) / len(losses):.1%}, target 90%). Misses: {', '.join(misses) or 'none'}"
    )


def print_coverage(title: str, runs: list[Json], column: str, ends: list[tuple[float, float]]) -> None:
    inside = [least <= 1 / run[column] <= most for run, (least, most) in zip(runs, ends, strict=True)]
    width = statistics.median(most / least - 1 for least, most in ends)
    print(f"{title}: {np.average(inside, weights=equal_weights(runs)):.1%} inside, and {width:.1%} wide")


def describe_range(runs: list[Json]) -> Json:
    series_with = defaultdict(set)
    for run in runs:
        for trait in run["traits"]:
            series_with[trait].add(run["series"])
    for run in runs:
        run["untried"] = sum(len(series_with[trait]) == 1 for trait in run["traits"])
    records = {
        name: fit_range([run for run in runs if run["series"] != name]) for name in {run["series"] for run in runs}
    }
    print_coverage("Ranges, left out", runs, "left out", [bounds(run, records[run["series"]]) for run in runs])
    calibrated = [run for run in runs if "calibrated" in run]
    print_coverage("Calibrated", calibrated, "calibrated", [run["calibrated range"] for run in calibrated])
    return {
        "description": "Written by tools/bench/steps.py. sim/analysis/range.hpp says what the figures are",
        **fit_range(runs),
        "ranks": max(map(ranks, runs)),
        "traits": sorted(series_with),
    }


def main() -> None:
    lines = map(json.loads, (ROOT / "tests" / "data" / "training_runs.jsonl").read_text().splitlines())
    runs = [run for run in lines if "step_time_s" in run]
    series = np.array([run["series"] for run in runs])
    groups = defaultdict(list)
    for run in runs:
        groups[run["series"], run.get("group")].append(run)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        slopes = np.array(list(pool.map(linearise, runs)))
        errors, weights = np.log([run["shipped"] for run in runs]), equal_weights(runs)
        show_and_write(fit(CONSTANTS, errors, slopes, weights))
        without = {name: fit(CONSTANTS, errors, slopes, weights * (series != name)) for name in set(series)}
        list(pool.map(predict_group, groups.values(), [without[name] for name, _ in groups]))

    print_errors(runs)
    for column in ("shipped", "left out"):
        print_ranking(runs, column)
    record = describe_range(runs)
    print(json.dumps({key: value for key, value in record.items() if key not in ("description", "traits")}))
    if "--write-range" in sys.argv:
        RANGE_FILE.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
