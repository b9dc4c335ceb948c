"""The usual empirical Bayes forecast, for a backtest to compare with."""

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.priors.base import Claim, Estimates
from shrinkcast.priors.gaussian.likelihood import Likelihood
from shrinkcast.priors.normal import OneNodePrior
from shrinkcast.priors.scaling import Scaling

FIRST_GRID = np.arange(-30.0, 21)
"""Of log τ², about a moment estimate."""
ZOOM, ZOOMS = 8, 6


def reml_forecast(rows: Estimates) -> Distribution:
    """μᵢ ~ N(zᵢ′β, τ²), with β flat and τ² at its restricted maximum-likelihood estimate.

    The means and variances are those of metafor's `blup`, plus se_next².
    """
    model = _Reml(rows.groups.count).learn(InMemory(rows))
    return model.predictive(rows, model.posterior(rows, new=False))


class _Reml(OneNodePrior):
    """It keeps the τ² of the first table, so y never moves it."""

    fewest_free = 1

    def __init__(self, groups: int) -> None:
        self.fitted = np.full(groups, np.nan)

    def variance(self, likelihood: Likelihood, scaling: Scaling) -> Floats:
        if np.isnan(self.fitted[likelihood.groups]).any():
            self.fitted[likelihood.groups] = _most_likely_variance(likelihood)
        return self.fitted[likelihood.groups]

    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        return Claim("none", "A plug-in can lose to the raw numbers.")


def _most_likely_variance(likelihood: Likelihood) -> Floats:
    """Search ever finer grids, since the likelihood can have two peaks when se differ."""
    best, offsets = np.log(likelihood.rough_spread()[0]), FIRST_GRID
    each = np.arange(best.size)
    for zoom in range(1, ZOOMS + 2):
        grid = best[:, None] + offsets
        variance = np.exp(grid)
        best = grid[each, likelihood(each, variance, variance)[0].argmax(axis=1)]
        offsets = np.arange(-ZOOM, ZOOM + 1) / ZOOM**zoom
    return np.exp(best)
