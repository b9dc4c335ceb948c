"""Whether a group's values are clearly skewed."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from shrinkcast.fit.moments import Moments
from shrinkcast.fit.skewed.averages import average, centred
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

HARMLESS_SKEWNESS = 0.05
"""Using a unit's own s² biases it by about this skewness of its mean, in standard errors, times
its shrinkage factor."""
BEYOND_CHANCE = 4
"""A normal score that the noise does not reach, even in a table of thousands."""


def direction_of_skew(moments: Moments, groups: Groups) -> Floats:
    """For each group, 1 or −1 if its noise is clearly skewed to the right or the left, or else 0.

    The units' total skewness must be too large for normal values. It must also pass Student's
    test across the units at the 1% level, so that one stray value, or tails that are heavy on both
    sides, cannot decide. Two values have no skewness, but their gap then moves with their mean.
    """
    skewness, n = moments.skewness_of_mean, np.maximum(moments.count, 1)
    known = 1.0 * (skewness != 0)
    count, total = np.maximum(groups.sum(known), 2), groups.sum(skewness)
    if_normal = groups.sum(known * 6 * (n - 1) / ((n + 1) * (n + 3) * np.maximum(n - 2, 1)))
    observed = (count * groups.sum(skewness**2) - total**2) / (count - 1)
    needed = np.maximum(BEYOND_CHANCE**2 * if_normal, stdtrit(count - 1, 0.995) ** 2 * observed)
    skewed = total**2 > np.maximum(needed, (HARMLESS_SKEWNESS * count) ** 2)

    pairs = 1.0 * (moments.count == 2)
    high, wide = (
        centred(np.sign(centred(each, pairs, groups)), pairs, groups)
        for each in (moments.mean, moments.sd)
    )
    together = groups.sum(pairs * high * wide)
    by_chance = groups.sum(pairs * high**2) * average(wide**2, pairs, groups)
    in_pairs = together**2 > BEYOND_CHANCE**2 * by_chance
    return np.where(skewed, np.sign(total), np.where(in_pairs, np.sign(together), 0))
