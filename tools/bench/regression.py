"""Robust linear regression with Gaussian priors, by reweighted least squares."""

import math
from typing import NamedTuple

# What a series' log error is expected to be. Beyond it, the loss is a line and no longer a square.
EXPECTED_ERROR = 0.04
ITERATIONS = 40


class Point(NamedTuple):
    error: float
    slopes: list[float]
    weight: float


def robust_fit(points: list[Point], priors: list[tuple[float, float]]) -> list[float]:
    """The shifts that make error + slopes . shifts small. A prior is a mean and a standard deviation."""
    shifts = [0.0] * len(priors)
    errors = [point.error for point in points]
    for _ in range(ITERATIONS):
        weights = [
            point.weight / EXPECTED_ERROR / math.hypot(EXPECTED_ERROR, error)
            for point, error in zip(points, errors, strict=True)
        ]
        # One unknown at a time, over and over, reaches the minimum of a convex loss.
        for index, (mean, deviation) in list(enumerate(priors)) * 5:
            slopes = [point.slopes[index] for point in points]
            pulls = [weight * slope for weight, slope in zip(weights, slopes, strict=True)]
            gradient = dot(pulls, errors) + (shifts[index] - mean) / deviation**2
            step = -gradient / (dot(pulls, slopes) + 1 / deviation**2)
            shifts[index] += step
            errors = [error + slope * step for error, slope in zip(errors, slopes, strict=True)]
    return shifts


def dot(left: list[float], right: list[float]) -> float:
    return sum(first * second for first, second in zip(left, right, strict=True))
