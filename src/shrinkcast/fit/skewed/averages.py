"""Weighted averages within groups, which pass over values that have no weight."""

from __future__ import annotations

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.groups import Groups


def average(values: Floats, weight: Floats | Bools, groups: Groups) -> Floats:
    """NaN for a group with no weight."""
    total = groups.sum(weight.astype(float))
    return groups.sum(np.where(weight > 0, values * weight, 0)) / np.where(total, total, np.nan)


def centred(values: Floats, weight: Floats | Bools, groups: Groups) -> Floats:
    return values - groups.broadcast(average(values, weight, groups))
