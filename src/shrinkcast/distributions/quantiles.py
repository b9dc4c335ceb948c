"""Quantiles of normal mixtures, for many units at once."""

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats

MOST_STEPS = 200
# Newton's method squares the error, so the step taken from here lands within about 1e-9.
LAST_STEP_FROM = 3e-5


def normal_mixture_quantile(weight: Floats, mean: Floats, variance: Floats, q: Floats) -> Floats:
    """Solve Σₖ weightₖ Φ((y − meanₖ)/sdₖ) = q by Newton's method on the probit scale.

    On that scale one normal is a straight line. The components' own quantiles bracket the
    root, and a step that leaves the bracket is replaced by bisection.

    >>> parts = np.array([[0.5], [0.5]]), np.array([[-1.0], [3.0]]), np.ones((2, 1))
    >>> normal_mixture_quantile(*parts, np.array([0.5])).round(9).tolist()
    [1.0]
    """
    # Upper quantiles are found as lower ones of the mirror image, where Φ keeps its digits.
    side = np.where(q > 0.5, -1.0, 1.0)
    target = ndtri(np.minimum(q, 1 - q))
    weight, mean, sd = np.broadcast_to(weight, mean.shape), mean * side, np.sqrt(variance)
    own = mean + target * sd
    if len(own) == 1:
        return side * own[0]
    low, high = own.min(axis=0), own.max(axis=0)
    found = low.copy()
    unit = np.flatnonzero(low < high)
    if unit.size < low.size:
        weight, mean, sd, own = (a[:, unit] for a in (weight, mean, sd, own))
        target, low, high = target[unit], low[unit], high[unit]
    y = np.einsum("kn,kn->n", weight, own)
    last_miss = np.full(unit.size, np.inf)

    for _ in range(MOST_STEPS):
        z = (y - mean) / sd
        reached = ndtri(np.clip(np.einsum("kn,kn->n", weight, ndtr(z)), 1e-300, 1 - 1e-16))
        density = np.einsum("kn,kn->n", weight, np.exp(np.maximum(-0.5 * z * z, -690)) / sd)
        miss = target - reached
        low, high = np.where(miss > 0, y, low), np.where(miss > 0, high, y)
        newton = y + miss * np.exp(-0.5 * reached**2) / np.maximum(density, 1e-280)
        miss = np.abs(miss)
        trusted = (newton >= low) & (newton <= high) & (miss < 0.8 * last_miss)
        close = miss < LAST_STEP_FROM
        y = np.where(trusted, newton, np.where(close, y, (low + high) / 2))
        found[unit] = y
        going = np.flatnonzero(~close & (high - low > 4e-16 * np.abs(y)))
        if going.size == 0:
            return side * found
        last_miss = np.where(trusted, miss, np.inf)
        if going.size < unit.size:
            weight, mean, sd = (a[:, going] for a in (weight, mean, sd))
            unit, y, target = unit[going], y[going], target[going]
            low, high, last_miss = low[going], high[going], last_miss[going]
    raise AccuracyError("a quantile did not converge")
