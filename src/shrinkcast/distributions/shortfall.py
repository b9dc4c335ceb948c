"""E max(t − unit, 0), which is the integral of a unit's cdf up to t.

Quadrature serves any distribution. True values have closed forms, which are far quicker, and
which a narrow component among wide ones cannot mislead.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr

from shrinkcast.distributions.counts.marginals import RateMixture
from shrinkcast.distributions.mapped import MappedMarginals
from shrinkcast.distributions.marginals import Marginals, NormalMixture, average
from shrinkcast.distributions.ratios import Exponential
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.normal import bell

POINTS, WEIGHTS = np.polynomial.legendre.leggauss(48)
NEGLIGIBLE = 1e-10


def shortfall(block: Marginals, threshold: Floats, whole: bool) -> Floats:
    """NaN for a unit that has no mean."""
    match block:
        case NormalMixture():
            weight, mean, variance, _ = block.components()
            sd = np.sqrt(variance)
            z = (threshold - mean) / sd
            loss = average(weight, sd * (z * ndtr(z) + bell(z) / np.sqrt(2 * np.pi)))
        case RateMixture(family=family, weight=weight, a=a, b=b):
            # Weighting a beta or a gamma by its value adds 1 to its first shape.
            below = family.tail(a + 1, b, threshold.clip(0, family.top), False)
            loss = threshold * block.cdf(threshold)
            loss -= average(weight, family.moments(a, b)[0] * below)
        case MappedMarginals(base=NormalMixture() as logs, transform=Exponential() as transform):
            weight, mean, variance, _ = logs.components()
            edge, sd = transform.forward(threshold), np.sqrt(variance)
            z = (edge - mean) / sd
            below = np.exp(np.minimum(mean + variance / 2 + log_ndtr(z - sd), edge))
            loss = average(weight, np.exp(edge) * ndtr(z) - below)
        case _:
            loss = _by_quadrature(block, threshold, whole)
    return np.where(np.isnan(block.moments()[0]), np.nan, np.maximum(loss, 0))


def _by_quadrature(block: Marginals, threshold: Floats, whole: bool) -> Floats:
    """Each tail is integrated outward from the median, on a scale that stretches with distance."""

    def tail(y: Floats, upper: bool) -> Floats:
        if not whole:
            return block.tail(y, upper)
        # A count plus uniform noise has a continuous cdf, which has the same area at each step.
        count = np.floor(y - 0.5)
        before, after = block.tail(count, upper), block.tail(count + 1, upper)
        return before + (y - 0.5 - count) * (after - before)

    def area(side: float, distance: Floats) -> Floats:
        reach = np.arcsinh(np.maximum(distance, 0) / width)
        return (reach * width / 2) * sum(
            weight * np.cosh(at) * tail(start + side * width * np.sinh(at), side > 0)
            for weight, at in zip(WEIGHTS, reach * (POINTS[:, None] + 1) / 2, strict=True)
        )

    end = np.floor(threshold) if whole else threshold
    reached = block.cdf(threshold)
    low, lower, median, upper = (
        block.ppf(np.broadcast_to(q, end.shape))
        for q in (np.maximum(NEGLIGIBLE * reached, 1e-300), 0.25, 0.5, 0.75)
    )
    start = np.minimum(end, median)
    width = np.maximum(upper - lower, 1.0 if whole else 1e-3 * (upper - low) + 1e-300)
    loss = area(-1, start - low + whole / 2) + (end - start) - area(1, end - start)
    if whole:
        # The noise itself adds an eighth of the probability at the end.
        loss += (threshold - end) * reached - (reached - block.cdf(end - 1)) / 8
    return loss
