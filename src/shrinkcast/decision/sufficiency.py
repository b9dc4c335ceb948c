"""Sufficient statistics of a finite experiment.

A statistic is held as one whole number for each outcome: 0, 1, 2, ... in order of first use.
"""

from collections.abc import Hashable, Iterable

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints

# Likelihood ratios that differ by less than this fraction count as equal.
RATIO_TOLERANCE = 1e-9
LOG_OF_ZERO = -1e4


def numbered(values: Iterable[Hashable]) -> Ints:
    """Number the distinct values in order of first use."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(value, len(seen)) for value in values], dtype=np.intp)


def minimal_statistic(likelihood: Floats) -> Ints:
    """Group the outcomes whose likelihood functions are proportional (Lehmann and Scheffé).

    Outcomes that no state can produce carry no information, and join the first group.
    """
    possible = likelihood.any(axis=0)
    shapes = likelihood[:, possible] / likelihood[:, possible].max(axis=0)
    logs = np.log(shapes, out=np.full_like(shapes, LOG_OF_ZERO), where=shapes > 0)
    group = np.zeros(logs.shape[1], dtype=np.intp)
    # Each state splits the groups at gaps in its sorted values. Rounding the values instead
    # would part two equal ones that fall either side of a rounding boundary.
    for row in logs:
        order = np.lexsort((row, group))
        splits = (np.diff(group[order]) > 0) | (np.diff(row[order]) > RATIO_TOLERANCE)
        group[order] = np.r_[0, splits.cumsum()]
        if splits.all():
            break
    statistic = np.zeros(possible.size, dtype=np.intp)
    statistic[possible] = numbered(group.tolist())
    return statistic


def first_confusion(likelihood: Floats, statistic: Ints) -> tuple[int, int] | None:
    """Two outcomes that the statistic merges though they tell states apart, if there are any."""
    minimal = minimal_statistic(likelihood)
    first_with: dict[int, int] = {}
    for outcome in np.flatnonzero(likelihood.any(axis=0)).tolist():
        first = first_with.setdefault(statistic[outcome], outcome)
        if minimal[first] != minimal[outcome]:
            return first, outcome
    return None


def conditional_mean(likelihood: Floats, statistic: Ints, values: Floats) -> Floats:
    """E[values(X) | T(X) = T(x)] for each outcome x, where T is sufficient."""
    # The conditional distribution is the same in every state, so any mixture of states gives it.
    # The floor matters only in a group of impossible outcomes, which it weights equally.
    mass = np.maximum(likelihood.sum(axis=0), np.finfo(float).tiny)
    share = mass / np.bincount(statistic, mass)[statistic]
    means = np.zeros((statistic.max() + 1, values.shape[1]))
    np.add.at(means, statistic, share[:, None] * values)
    return means[statistic]
