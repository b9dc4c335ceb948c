"""Quantiles of normal mixtures, for many units at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.normal import bell, cdf

Array = NDArray[Any]

# Newton's method squares the error, so a step from these misses lands near 1e-9 and 1e-5.
EXACT_MISS, ROUGH_MISS = 3e-5, 1e-3
MOST_STEPS, MOST_ROUGH_STEPS = 200, 7
WORTH_A_ROUGH_START = 1500
"""Components × units."""


def normal_mixture_quantile(
    weight: Floats, mean: Floats, variance: Floats, q: Floats, exact: bool = True
) -> Floats:
    """Solve Σₖ weightₖ Φ((y − meanₖ)/sdₖ) = q, for arrays of (components, units).

    The root is found in single precision, where steps are cheap, and then polished in double.
    Unless `exact`, it is left as it is, within about 1e-4 of the smaller tail's probability.

    >>> parts = np.array([[0.5], [0.5]]), np.array([[-1.0], [3.0]]), np.ones((2, 1))
    >>> normal_mixture_quantile(*parts, np.array([0.5])).round(9).tolist()
    [1.0]
    """
    if q.min() == q.max():
        q = q[:1]
    # Upper quantiles are found as lower ones of the mirror image, where Φ keeps its digits.
    side, tail = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
    weight, mean, sd = np.broadcast_to(weight, mean.shape), mean * side, np.sqrt(variance)
    own = mean + ndtri(tail) * sd
    if len(own) == 1:
        return side * own[0]
    with np.errstate(all="ignore"):
        low, high = own.min(axis=0), own.max(axis=0)
        y = np.fmax(np.einsum("kn,kn->n", weight, own), low)
        target = np.broadcast_to(np.sqrt(-2 * np.log(tail)), y.shape)
        unit: Ints | slice = slice(None)
        if own.size > WORTH_A_ROUGH_START:
            width = np.einsum("kn,kn->n", weight, sd)
            ends = (low - y) / width, (high - y) / width
            problem = weight, (mean - y) / width, sd / width, target, *ends, np.zeros_like(y)
            single = (array.astype(np.float32) for array in problem)
            step, unfinished = _newton(*single, ROUGH_MISS, MOST_ROUGH_STEPS, y.size // 30)
            y = np.fmin(np.fmax(y + width * step, low), high)
            unit = unit if exact else unfinished
        problem = weight, mean, sd, target, low, high, y
        y[unit], unfinished = _newton(*(a[..., unit] for a in problem), EXACT_MISS, MOST_STEPS, 0)
    if unfinished.size:
        raise AccuracyError("a quantile did not converge")
    return side * y


def _newton(*problem: Any) -> tuple[Array, Ints]:
    """The roots, and the units left unfinished: a few may be `spared` for a later call.

    It works on the scale √(−2 log F), on which a normal's tail is nearly straight. The
    components' own quantiles bracket the root, and a step that leaves the bracket, or that
    follows one that gained little, is replaced by bisection.
    """
    weight, mean, sd, target, low, high, y, tolerance, steps, spared = problem
    found, unit = y.copy(), np.arange(y.size)
    height, last_miss = weight / sd, np.full_like(y, np.inf)
    resolution = 2 * np.finfo(y.dtype).eps
    for _ in range(steps):
        z = (y - mean) / sd
        kernel = bell(z)
        reached = np.einsum("kn,kn->n", weight, cdf(z, kernel))
        density = np.einsum("kn,kn->n", height, kernel)
        depth = np.sqrt(np.abs(2 * np.log(reached)))
        miss = depth - target
        beyond = np.copysign(np.inf, miss)
        low, high = np.fmax(low, np.fmin(y, beyond)), np.fmin(high, np.fmax(y, beyond))
        newton = y + miss * depth * reached * (2 * np.pi) ** 0.5 / density
        miss = np.abs(miss)
        close = (miss < tolerance) | ~(high - low > resolution * np.abs(y))
        # The root is often at an end of the bracket, so a slight overshoot counts as that end.
        inside = np.minimum(np.maximum(newton, low), high)
        trusted = (np.abs(newton - inside) < np.abs(y - inside) + 1e-30) & (miss < 0.8 * last_miss)
        doubted = np.flatnonzero(~trusted)
        halved = np.where(close[doubted], y[doubted], (low[doubted] + high[doubted]) / 2)
        y, last_miss = inside, miss
        y[doubted], last_miss[doubted] = halved, np.inf
        going = np.flatnonzero(~close)
        if 2 * going.size <= unit.size:
            found[unit] = y
            if going.size <= spared:
                return found, unit[going]
            state = weight, height, mean, sd, unit, y, target, low, high, last_miss
            weight, height, mean, sd, unit, y, target, low, high, last_miss = (
                array.take(going, axis=-1) for array in state
            )
    found[unit] = y
    return found, unit
