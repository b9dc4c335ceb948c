"""One unit's posterior under a log-normal prior and the variance function φ μᵖ."""

from __future__ import annotations

import numpy as np
from scipy.special import exprel

from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics.arrays import Floats


def log_normal(mean: Floats, variance: Floats, excess: Floats) -> Pair:
    """The mean and variance of log μ. The `excess` leaves the mean of μ as it is."""
    spread = np.log1p(variance / mean**2) + excess
    return np.log(mean) - spread / 2, spread


def power_moment(mean: Floats, variance: Floats, power: Floats) -> Floats:
    """E μᵖ for a log-normal μ."""
    return mean**power * (1 + variance / mean**2) ** (power * (power - 1) / 2)


def integrate(y: Floats, weight: Floats, p: Floats, centre: Floats, variance: Floats) -> Floats:
    """The log evidence, mean and variance of μ, when log μ ~ N(centre, variance) beforehand.

    The quasi-likelihood has the derivative weight · (y − μ)/μᵖ. The integrals are by the trapezoid
    rule in t = log(μ/unit), around a mode that is found by bisection.
    """
    unit = np.where(y > 0, y, np.exp(centre))
    y, weight, centre = y / unit, weight * unit ** (2 - p), centre - np.log(unit)
    low, high = np.where(y > 0, np.minimum(centre, 0), -50), np.maximum(centre, 0)
    for _ in range(50):
        mode = (low + high) / 2
        rising = weight * (y - np.exp(mode)) * np.exp((1 - p) * mode) > (mode - centre) / variance
        low, high = np.where(rising, mode, low), np.where(rising, high, mode)
    curvature = weight * np.exp((1 - p) * mode) * ((p - 1) * y + (2 - p) * np.exp(mode))
    width = (curvature.clip(0) + 1 / variance) ** -0.5

    def log_density(t: Floats) -> Floats:
        quasi = weight * t * (y * exprel((1 - p) * t) - exprel((2 - p) * t))
        return quasi - (t - centre) ** 2 / (2 * variance)

    peak, sums = log_density(mode), np.zeros((3, y.size))
    for step in np.linspace(-8, 8, 33):
        change = np.expm1(step * width)
        mass = np.exp(np.minimum(log_density(mode + step * width) - peak, 100))
        sums += [mass, mass * change, mass * change**2]
    (first, second), size = sums[1:] / sums[0], unit * np.exp(mode)
    evidence = peak + np.log(sums[0] * width / np.sqrt(variance))
    return np.array([evidence, size * (1 + first), size**2 * (second - first**2)])
