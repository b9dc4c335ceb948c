"""Which groups have values that the usual model for means would get wrong."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from shrinkcast.fit.moments import Moments
from shrinkcast.fit.skewed.averages import average, centred
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.groups import Groups

HARMLESS_SKEWNESS = 0.05
"""Using a unit's own s² biases it by about this skewness of its mean, in standard errors, times
its shrinkage factor."""
BEYOND_CHANCE = 4
"""A normal score that the noise does not reach, even in a table of thousands."""


SEVERE_SKEWNESS = 0.3
"""By Edgeworth's expansion, this skewness of a mean doubles one tail of its 95% t interval."""
FEWEST_WITH_AMOUNTS = 8
"""Fewer units with a positive value say too little about the size that the others' would have."""


VALUES_A_LOG_VARIANCE = 40
"""A mean on the log scale is useful once there are so many positive values for each unit of the
variance of their logs. With fewer, the step back from the log scale rests on too little."""


class Skew(NamedTuple):
    """For each group."""

    pooled: Bools
    """Whether it is not `logged`, and its units' own variances would bias the estimates."""
    logged: Bools
    """Whether its values are amounts: never negative, and skewed or with noise in proportion."""
    widening: Floats
    """The factor on its pooled sd."""

    @classmethod
    def of(
        cls, moments: Moments, logs: Moments, groups: Groups, columns: int, may_log: bool
    ) -> Skew:
        """`logs` are of the positive values, and `columns` are fitted besides the mean."""
        n, direction = moments.count, direction_of_skew(moments, groups)
        scale = np.fmax(groups.max(moments.high), groups.max(-moments.low)).clip(1e-300)
        mean, sd = np.array([moments.mean, moments.sd]) / groups.broadcast(scale)
        within = average(sd**2, (n - 1).clip(0), groups)
        noise = groups.broadcast(within) / n.clip(1)
        between = average(centred(mean, n, groups) ** 2 - noise, n, groups).clip(0)
        shrinkage_factor = noise / (noise + groups.broadcast(between) + 1e-300)
        skewness = np.where(n > 2, moments.skewness_of_mean, groups.broadcast(direction))
        harmful = np.abs(average(skewness * shrinkage_factor, n > 1, groups)) > HARMLESS_SKEWNESS
        of_values, of_logs = (
            np.nan_to_num(average(each.skewness_of_mean, each.sd * (each.count > 2) > 0, groups))
            for each in (moments, logs)
        )
        severe = np.abs(of_values) > SEVERE_SKEWNESS
        units, positive = groups.take(n > 0).sizes, groups.take(logs.count > 0).sizes
        enough = positive - columns >= np.where(positive < units, FEWEST_WITH_AMOUNTS, 4)
        variance = np.nan_to_num(average(logs.sd**2, (logs.count - 1).clip(0), groups), nan=1)
        enough &= groups.sum(logs.count) >= VALUES_A_LOG_VARIANCE * variance
        amounts = ((direction > 0) & (harmful | severe)) | _noise_in_proportion(moments, groups)
        # Values that are skewed far above zero are as skewed on the log scale.
        amounts &= (direction <= 0) | (of_logs <= of_values / 2)
        logged = amounts & enough & may_log & (groups.min(moments.low) >= 0)
        # Covariates can explain the spread between the units, and so make any skewness harmful.
        harmful |= severe & (columns > 0)
        pooled = (direction != 0) & harmful & (units - columns >= 4) & ~logged
        return cls(pooled, logged, np.where(pooled, _widening(moments, groups, direction), 1))


def _widening(moments: Moments, groups: Groups, direction: Floats) -> Floats:
    """A group's level and its noise are both judged from its large values, which may be few.

    Its total is worth a Poisson count of some size. The factor stretches a normal 95% interval to
    the upper end of the exact interval for that count.
    """
    whole = moments.merged(groups)
    reach = np.where(direction < 0, whole.high - whole.mean, whole.mean - whole.low)
    reach = np.where(whole.sd > 0, reach, 0)
    events = (whole.count * (reach / np.where(whole.sd > 0, whole.sd, np.inf)) ** 2).clip(3)
    return (events / gammaincinv(events, 0.025) - 1) * np.sqrt(events) / ndtri(0.975)


def _noise_in_proportion(moments: Moments, groups: Groups) -> Bools:
    """Whether the slope of log sd on log mean is clearly nearer 1 than 0."""
    used = (moments.sd > 0) & (moments.mean > 0)
    level, spread = (
        centred(np.log(np.where(used, each, 1)), used, groups)
        for each in (moments.mean, moments.sd)
    )
    squares = groups.sum(used * level**2) + 1e-300
    slope = groups.sum(used * level * spread) / squares
    df = np.maximum(groups.take(used).sizes - 2, 1)
    error = np.sqrt(
        groups.sum(used * (spread - groups.broadcast(slope) * level) ** 2) / df / squares
    )
    return (df > 1) & (slope - 0.5 > -stdtrit(df, 1e-4) * error)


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
