"""Tell when the noise in the means is too skewed for moderated variances and the default prior.

With skewed values, such as revenue a visitor, a unit's s² is low exactly when its mean is, so
weights that depend on s² bias the centre. And a prior that learns its shape takes the few lucky
units for real winners, and the others for all alike. One pooled variance with a normal prior has
neither fault. That is Bühlmann and Straub's credibility estimate, which is the best linear one
whatever the distribution of the noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from shrinkcast.fit.moments import Moments
from shrinkcast.fit.shrink import shrink
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors import Exchangeable

LINEAR_PRIOR = Exchangeable(guard=False)
HARMLESS_SKEWNESS = 0.05
"""The bias from using a unit's own s², in standard errors, is of the order of its mean's skewness
times its shrinkage factor. Up to this average, it costs less than pooling the variances would."""
BEYOND_CHANCE = 4
"""A normal score that the noise does not reach, even in a table of thousands."""


class SkewedNoise(NamedTuple):
    pooled: Bools
    """The groups that need one pooled variance."""
    linear: bool
    """Whether the table needs `LINEAR_PRIOR`."""


def assess_skewness(moments: Moments, groups: Groups, covariates: Floats) -> SkewedNoise:
    """Judge each group by its units' skewness, and by how far the linear estimate shrinks them."""
    skewness, n = moments.skewness_of_mean, np.maximum(moments.count, 1)
    known = groups.sum(1.0 * (skewness != 0))
    skewed = _beyond_chance(skewness, n, groups)
    skewed &= np.abs(groups.sum(skewness)) > HARMLESS_SKEWNESS * known
    if not skewed.any():
        return SkewedNoise(skewed, linear=False)

    variance = groups.broadcast(groups.sum(moments.squares) / np.maximum(groups.sum(n - 1), 1))
    se = np.sqrt(np.where((variance > 0) & (moments.count > 0), variance / n, np.nan))
    columns = covariates.T if len(covariates) else None
    pilot = shrink(moments.mean, se, covariates=columns, by=groups.code, prior=LINEAR_PRIOR)
    shrinkage_factor = np.nan_to_num(1 - pilot.posterior.var() / se**2)
    skewed &= np.abs(groups.sum(skewness * shrinkage_factor)) > HARMLESS_SKEWNESS * known

    # A normal prior would erase a real outlier. One lucky value also makes its unit's s² large,
    # so only a unit that is far out by its own standard error counts as real.
    df = np.maximum(n - 1, 1)
    own_se = np.maximum(np.sqrt(moments.squares / df / n), se)
    moved = np.abs(pilot.posterior.mean() - moments.mean)
    shrinkage_factor = np.clip(shrinkage_factor, 1e-9, 1)
    residual, prior_sd = moved / shrinkage_factor, se * np.sqrt(1 / shrinkage_factor - 1)
    outlier = residual > np.hypot(own_se, prior_sd) * stdtrit(df, ndtr(BEYOND_CHANCE))
    erased = outlier & (moved > 2 * own_se)
    return SkewedNoise(skewed, linear=bool(skewed[groups.code].mean() > 0.5 and not erased.any()))


def _beyond_chance(skewness: Floats, n: Floats, groups: Groups) -> Bools:
    """Whether each group's total skewness is too large for normal values, and consistent.

    The second condition is Student's test across the units at the 1% level. It stops one stray
    value, or tails that are heavy on both sides, from deciding.
    """
    known = 1.0 * (skewness != 0)
    count, total = np.maximum(groups.sum(known), 2), groups.sum(skewness)
    if_normal = groups.sum(known * 6 * (n - 1) / ((n + 1) * (n + 3) * np.maximum(n - 2, 1)))
    observed = (count * groups.sum(skewness**2) - total**2) / (count - 1)
    needed = np.maximum(BEYOND_CHANCE**2 * if_normal, stdtrit(count - 1, 0.995) ** 2 * observed)
    return total**2 > needed
