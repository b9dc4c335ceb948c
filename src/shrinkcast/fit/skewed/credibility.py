"""The mean and variance of the true values, from a linear model that needs only two moments."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats
from shrinkcast.priors import Exchangeable

LINEAR_PRIOR = Exchangeable(guard=False)


def prior_moments(credibility: FittedPrior, trial_se: Floats, rows: Estimates) -> Floats:
    """Each row's prior mean and variance, and the variance of the log of that variance.

    With the hyperparameters' weights held, the posterior mean is linear in the estimate and the
    posterior variance is quadratic, so trial estimates reveal all three. The prior variance
    includes the doubt about the centre. A group that is too small to be shrunk gets NaN.
    """
    groups, se = rows.groups, trial_se[rows.groups.code]

    def given(estimate: Floats) -> Floats:
        return credibility.posterior(replace(rows, estimate=estimate, se=se, se_next=se)).moments

    at_zero = given(0 * se)[0]
    factor = (1 - (given(se)[0] - at_zero) / se).clip(1e-9, 1 - 1e-9)
    centre = at_zero / factor
    variance = given(centre)[1] ** 2
    doubt = (given(centre + se)[1] ** 2 - variance).clip(0) / (se * factor * (1 - factor)) ** 2
    # A regression can put the centre past the origin, but it is not known better than this.
    least = np.sqrt(variance / factor / groups.broadcast(credibility.design.count.clip(1)))
    result = [np.maximum(centre, least), variance / factor, doubt]
    return np.where(groups.broadcast(credibility.shrunk), result, np.nan)
