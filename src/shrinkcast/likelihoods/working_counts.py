"""A normal estimate of the log of a rate, which stands for a binomial count near a given rate.

Small counts are skewed, and a flexible prior would take that for the shape of the true values. So
the estimate is linear in g = count^⅔, which is nearly symmetric (Anscombe, 1953):

    x = log r + (g − E g)/(d E g/d log r),    with the variance Var g/(d E g/d log r)².

The moments are those at the rate r, and are exact for a Poisson count. A binomial count is taken as
the shifted and scaled Poisson one with its first three moments.
"""

from functools import cache

import numpy as np
from scipy.special import gammaln

from shrinkcast.numerics.arrays import Floats

POWER = 2 / 3
TABULATED = np.geomspace(1e-4, 400, 400)


@cache
def _moments() -> Floats:
    """For a Poisson count's u = g/mean^⅔: (E u − 1) × mean, its slope, and Var x × mean."""
    count, mean = np.arange(700)[:, None], TABULATED
    mass = np.exp(count * np.log(mean) - mean - gammaln(count + 1))
    powered = (count / mean) ** POWER
    centre = (mass * powered).sum(axis=0)
    slope = (mass * powered * (count - mean)).sum(axis=0)
    variance = (mass * (powered - centre) ** 2).sum(axis=0)
    return np.array([(centre - 1) * mean, slope, variance * mean / slope**2])


def _interpolated(mean: Floats) -> list[Floats]:
    """`_moments` at these means. The table is geometric, so it needs no search."""
    mean = np.fmin(mean, TABULATED[-1])
    place = (np.log(mean / TABULATED[0]) / np.log(TABULATED[1] / TABULATED[0])).astype(np.intp)
    beyond, slopes = mean - TABULATED.take(place), np.diff(_moments()) / np.diff(TABULATED)
    pairs = zip(_moments(), slopes, strict=True)
    return [own.take(place) + beyond * slope.take(place, mode="clip") for own, slope in pairs]


def log_rate_variance(rate: Floats, trials: Floats) -> Floats:
    """That of the log of an observed rate, to first order; NaN without trials."""
    return (1 - rate) / (rate * np.where(trials > 0, trials, np.nan))


def working_log_rate(successes: Floats, trials: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """x and its variance."""
    variance = log_rate_variance(rate, trials)
    # The Poisson count over its mean is 1 + tilt × the binomial's relative error.
    tilt = (1 - 2 * rate) / (1 - rate)
    tilt = np.where(np.abs(tilt) < 1e-6, 1e-6, tilt)
    mean = np.maximum(1 / (variance * tilt**2), TABULATED[0])
    bias, slope, inflation = _interpolated(mean)
    powered = np.maximum(1 + tilt * (successes / (trials.clip(1) * rate) - 1), 0) ** POWER
    return np.log(rate) + (powered - 1 - bias / mean) / (slope * tilt), variance * inflation
