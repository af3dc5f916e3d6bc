"""Fits the sizes of the errors behind a step's range. sim/analysis/range.hpp has the model."""

from collections import Counter

import numpy as np

from constants import Json
from regression import Array

# Each sigma is pulled towards its estimate, from which its logarithm may differ by DOUBT.
ESTIMATES = {"matmuls": 0.05, "attention": 0.12, "memory": 0.15, "host": 0.3, "fabric": 0.2, "network": 0.25}
ESTIMATES |= {"offload": 0.4, "stack": 0.05, "experts": 0.1, "borrowed": 0.12, "untried": 0.05, "own": 0.04}
CAUSES = list(ESTIMATES)[:-3]
DOUBT = 0.4
# Errors follow Student's t with this many degrees of freedom, since a few series are missed by far.
FREEDOM = 4
MIN_UNLIKENESS = 0.05
COVERAGE = 0.8


def loadings(run: Json) -> Array:
    """Returns what each variance is multiplied by, in the variance of this run's error."""
    shares = [run["depends_on"][cause] ** 2 for cause in CAUSES]
    return np.array([*shares, run["is_borrowed"] * (shares[0] + shares[1]), run["untried"], 1])


def pair_loadings(run: Json, other: Json) -> Array:
    shares = [(run["depends_on"][cause] - other["depends_on"][cause]) ** 2 for cause in CAUSES]
    distance = sum(np.sqrt(shares)) + abs(np.log(run["predicted"] / other["predicted"]))
    unlikeness = np.clip(distance, MIN_UNLIKENESS, 1) if run["parameters"] == other["parameters"] else 1
    return np.array([*shares, run["is_borrowed"] * (shares[0] + shares[1]), 0, 2 * unlikeness])


def equal_weights(runs: list[Json]) -> Array:
    sizes = Counter(run["series"] for run in runs)
    return np.array([1 / sizes[run["series"]] for run in runs])


def quantiles(values: Array, weights: Array, shares: list[float]) -> list[float]:
    order = np.argsort(values)
    return [
        round(float(each), 2) for each in np.interp(shares, np.cumsum(weights[order]) / weights.sum(), values[order])
    ]


def fit_range(runs: list[Json]) -> Json:
    """Maximises the likelihood of each run's left-out error, and of its difference from its group's first run."""
    paired = [run for run in runs if run["first"] is not run]
    rows = np.array([*map(loadings, runs), *(pair_loadings(run, run["first"]) for run in paired)])
    errors = -np.log(
        [*(run["left out"] for run in runs), *(run["left out"] / run["first"]["left out"] for run in paired)]
    )
    weights = np.concatenate([equal_weights(runs), equal_weights(paired)])
    estimates = np.array(list(ESTIMATES.values()))

    def cost(sigmas: Array) -> float:
        variances = rows @ sigmas**2
        misfit = np.log(variances) + (FREEDOM + 1) * np.log1p(errors**2 / variances / (FREEDOM - 2))
        return float(weights @ misfit + np.sum(np.log(sigmas / estimates) ** 2) / DOUBT**2)

    sigmas = estimates
    for stride in np.geomspace(0.3, 0.005, 40):
        for direction in np.eye(len(sigmas)):
            sigmas = min((sigmas * np.exp(step * direction) for step in (0, stride, -stride)), key=cost)

    alone, of_pairs = np.split(errors / np.sqrt(rows @ sigmas**2), [len(runs)])
    least, most = min(
        (quantiles(alone, equal_weights(runs), [below, below + COVERAGE]) for below in np.linspace(0.05, 0.15, 11)),
        key=lambda ends: ends[1] - ends[0],
    )
    (pairs,) = quantiles(np.abs(of_pairs), equal_weights(paired), [COVERAGE])
    fitted = {name: round(float(sigma), 3) for name, sigma in zip(ESTIMATES, sigmas, strict=True)}
    return {
        "least": least,
        "most": most,
        "pairs": pairs,
        "causes": {cause: fitted.pop(cause) for cause in CAUSES},
        **fitted,
    }


def bounds(run: Json, record: Json) -> tuple[float, float]:
    """Returns the ends of the run's range, as multiples of its prediction."""
    sigmas = np.array([(record["causes"] | record)[name] for name in ESTIMATES])
    deviation = np.sqrt(loadings(run) @ sigmas**2)
    return float(np.exp(deviation * record["least"])), float(np.exp(deviation * record["most"]))
