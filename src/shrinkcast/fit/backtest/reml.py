"""The usual empirical Bayes forecast, for a backtest to compare with."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.normal import OneNodePrior

FIRST_GRID = np.arange(-30.0, 21)
"""Of log τ², about a moment estimate."""
ZOOM, ZOOMS = 8, 6


def reml_forecast(rows: Estimates, trend: Trend) -> Joint:
    """μᵢ ~ N(zᵢ′β, τ²), with β flat and τ² at its restricted maximum-likelihood estimate.

    The means and variances are those of metafor's `blup`, plus se_next².
    """
    fitted = fit_prior(_Reml(), NormalLikelihood(), InMemory(rows), trend)
    return fitted.forecast(rows, fitted.posterior(rows))


@dataclass(frozen=True, eq=False)
class _Reml(OneNodePrior):
    estimated: Floats | None = None
    """Each group's τ². It is fixed by the first period, so that y never moves it."""

    least_residual_df = 1

    def calibrated(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> Prior:
        nodes = self.integrate(likelihood, table, design)[0]
        return _Reml(nodes.groups.sum(nodes.values.variances[0]))

    def variance(self, marginal: GaussianMarginal, design: Design) -> Floats:
        if self.estimated is None:
            return _most_likely_variance(marginal)
        return self.estimated[marginal.groups]

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return unproved("A plug-in can lose to the raw numbers.")


def _most_likely_variance(marginal: GaussianMarginal) -> Floats:
    """Search ever finer grids, since the likelihood can have two modes when se differ."""
    best, offsets = np.log(marginal.rough_variance()[0]), FIRST_GRID
    each = np.arange(best.size)
    for zoom in range(1, ZOOMS + 2):
        grid = best[:, None] + offsets
        variance = np.exp(grid)
        best = grid[each, marginal(each, variance, variance)[0].argmax(axis=1)]
        offsets = np.arange(-ZOOM, ZOOM + 1) / ZOOM**zoom
    return np.exp(best)
