"""Robust linear regression with Gaussian priors, by reweighted least squares."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# What a log error is expected to be. Beyond it, the loss is a line and no longer a square.
EXPECTED_ERROR = 0.04
ITERATIONS = 30


def robust_fit(errors: Array, slopes: Array, weights: Array, prior_errors: Array, prior_slopes: Array) -> Array:
    """Returns the shifts that make errors + slopes @ shifts small. The priors' rows are in standard deviations."""
    shifts: Array = np.zeros(slopes.shape[1])
    for _ in range(ITERATIONS):
        pulls = slopes.T * weights / EXPECTED_ERROR / np.hypot(EXPECTED_ERROR, errors + slopes @ shifts)
        curvature = pulls @ slopes + prior_slopes.T @ prior_slopes
        shifts = np.linalg.solve(curvature, -pulls @ errors - prior_slopes.T @ prior_errors).astype(np.float64)
    return shifts
