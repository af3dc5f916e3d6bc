"""Fits the constants of kernels to measured kernels, and predicts each series with the constants of the others.

The fit is a robust regression of log errors on log constants, in which every series weighs the same. A GPU's own
constant is pulled towards its generation's, and that towards the common one or an estimate. Slopes are taken at the
presets' values, so --write-constants, which stores the fitted ones, is repeated until they stay.
"""

import csv
import io
import statistics
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from constants import NUDGE, ROOT, Constant, fit, holders, show_and_write, steptime
from regression import Array

# Each key's estimate, and the sigmas of its logarithm from that estimate and from the preset above.
ESTIMATES = {
    "best_matrix": (0.8, 0.2, 0.1),
    "fp32_matrix": (0.85, 0.1, 0.3),
    "fp8_speedup": (1.8, 0.1, 0.1),
    "fp4_speedup": (2.8, 0.2, 0.15),
    "depth": (100, 0.5, 0.5),
    "wave": (0.2, 0.5, 0.5),
    "tail": (1, 1, 1.5),
    "expert_loading": (1, 0.5, 0.5),
    "flash_1": (0.25, 0.4, 0.2),
    "flash_2": (0.45, 0.6, 0.15),
    "flash_3": (0.65, 0.2, 0.15),
    "cudnn_speedup": (1, 0.01, 0.15),
    "flash_2_backward": (0.9, 0.1, 0.1),
    "flash_3_backward": (0.9, 0.1, 0.1),
    "wide_backward": (0.9, 0.1, 0.1),
    "flash_keys": (400, 0.5, 0.4),
    "flash_width": (20, 0.5, 0.7),
    "flash_setup": (8, 0.2, 0.2),
    "sustained": (0.85, 0.04, 0.04),
    "memory": (0.85, 0.1, 0.1),
    "norm": (0.8, 0.2, 0.2),
    "norm_backward": (0.5, 0.5, 0.2),
}
# A kernel's constant is fitted only where some point's time follows it at least this closely.
MIN_SLOPE = 0.05
LONG_SECONDS = 100e-6
# Small kernels take little of a step.
SHORT_WEIGHT = 0.3
# Against the priors, a series counts as this many independent points.
SERIES_WEIGHT = 3


class Table(NamedTuple):
    series: str
    gpu: str
    text: str


class Errors(NamedTuple):
    ratios: Array
    seconds: Array
    subjects: list[str]


def read_tables() -> list[Table]:
    with (ROOT / "tests/data/kernel_times.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[header.index("series")], row[header.index("gpu")]].append(row)
    tables = []
    for (series, gpu), own in grouped.items():
        text = io.StringIO()
        csv.writer(text).writerows([header, *own])
        tables.append(Table(series, gpu, text.getvalue()))
    return tables


def constant_of(presets: list[str], key: str) -> Constant:
    estimate, from_estimate, from_above = ESTIMATES[key]
    if len(presets) == 1:
        return Constant(presets[0], key, estimate, from_estimate)
    return Constant(presets[0], key, constant_of(presets[1:], key), from_above)


def constants_of(gpu: str) -> list[Constant]:
    return [constant_of(holders(gpu, key), key) for key in ESTIMATES if holders(gpu, key)]


def check(table: Table, shifts: dict[Constant, float]) -> Errors:
    options = [
        f"--set=cluster.gpu.kernels.{constant.key}={constant.spelled(shifts[constant])}"
        for constant in constants_of(table.gpu)
        if constant in shifts
    ]
    measurements = steptime("check", "-", *options, given=table.text)["measurements"]
    points = [(point, each["subject"]) for each in measurements for point in each["points"]]
    return Errors(
        np.array([point["predicted_s"] / point["measured_s"] for point, _ in points]),
        np.array([point["measured_s"] for point, _ in points]),
        [subject for _, subject in points],
    )


def linearise(table: Table) -> tuple[Errors, dict[Constant, Array]]:
    usual = check(table, {})
    return usual, {
        each: np.log(check(table, {each: NUDGE}).ratios / usual.ratios) / NUDGE for each in constants_of(table.gpu)
    }


def summarise(tables: list[Table], errors: list[Errors]) -> dict[tuple[str, str], float]:
    """Returns each series' mean error by subject. Matmuls count only if they are long."""
    misses = defaultdict(list)
    for table, (ratios, seconds, subjects) in zip(tables, errors, strict=True):
        for ratio, time, subject in zip(ratios, seconds, subjects, strict=True):
            if subject != "products" or time > LONG_SECONDS:
                misses[subject, table.series].append(100 * abs(ratio - 1))
    return {name: statistics.mean(values) for name, values in sorted(misses.items())}


def main() -> None:
    tables = read_tables()
    with ThreadPoolExecutor() as pool:
        shipped, slopes_by_table = zip(*pool.map(linearise, tables), strict=True)
    constants: list[Constant] = []
    for slopes in slopes_by_table:
        for constant, column in slopes.items():
            above: Constant | float = constant
            while np.abs(column).max() > MIN_SLOPE and isinstance(above, Constant) and above not in constants:
                constants.append(above)
                above = above.prior
    constants.sort(key=lambda each: (each.key, each.preset))

    errors = np.log(np.concatenate([each.ratios for each in shipped]))
    matrix = np.vstack(
        [
            np.column_stack([slopes.get(constant, 0 * usual.ratios) for constant in constants])
            for usual, slopes in zip(shipped, slopes_by_table, strict=True)
        ]
    )
    series = np.concatenate([[table.series] * len(usual.ratios) for table, usual in zip(tables, shipped, strict=True)])
    weights = np.where(np.concatenate([each.seconds for each in shipped]) > LONG_SECONDS, 1, SHORT_WEIGHT)
    for name in set(series):
        weights[series == name] *= SERIES_WEIGHT / weights[series == name].sum()

    show_and_write(fit(constants, errors, matrix, weights))
    without = {name: fit(constants, errors, matrix, weights * (series != name)) for name in set(series)}
    columns = (
        summarise(tables, list(shipped)),
        summarise(tables, [check(each, without[each.series]) for each in tables]),
    )
    for subject in ("products", "attention", "traffic"):
        rows = {name: [column[each, name] for column in columns] for each, name in columns[0] if each == subject}
        rows["median"] = [statistics.median(column) for column in zip(*rows.values(), strict=True)]
        print(f"\n{subject:<30}{'shipped':>9}{'left out':>10}")
        for name, (in_sample, left_out) in rows.items():
            print(f"{name:<30}{in_sample:>8.1f}%{left_out:>9.1f}%")


if __name__ == "__main__":
    main()
