"""The covariates and the trend with size, each scaled to [−1, 1] within its group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.median import SD_PER_MAD, medians

Trend = Literal["precision", "size"] | None
"""Whether the centre moves with log 1/se², or with the log of the sample size."""

TREND_SDS = 3.0
FEWEST_TO_EXTEND = 3
ROUNDING = 4e-16
"""A column whose range is less than this share of its size is a constant."""


@dataclass(frozen=True)
class Regressors:
    """The one scaling of covariates. Dates and dollars then lose no digits in sums of products.

    A trend is one more covariate, the last. It is not extrapolated: a unit whose size is far
    from all the others' is placed with the nearest ordinary ones.
    """

    middle: Floats
    """(regressors, groups)."""
    half_range: Floats
    """The same; infinite for a constant."""
    trend: Trend
    median_log_size: Floats
    """What a row with no size is taken to have."""

    @classmethod
    def of(cls, table: Chunks[Estimates], count: Ints, width: int, trend: Trend) -> Regressors:
        """For `width` covariates, in groups that have `count` measured rows."""
        median = np.zeros(count.size)
        if not width and not trend:
            return cls(np.empty((0, count.size)), np.empty((0, count.size)), None, median)
        below, high = table.reduce(lambda rows: _ends(rows, trend), lambda a, b: np.maximum(a, b))
        low, high = np.where(count > 0, -below, 0), np.where(count > 0, high, 0)
        if trend:
            median, low[-1], high[-1] = _range_of_trend(table, count, trend)
        middle, half = high / 2 + low / 2, high / 2 - low / 2
        varies = half > ROUNDING * np.abs(middle)
        if trend:
            varies[-1] &= half[-1] > 1e-9
        return cls(middle, np.where(varies, half, np.inf), trend, median)

    def __len__(self) -> int:
        return len(self.middle)

    def __call__(self, rows: Estimates) -> Floats:
        """(regressors, rows)."""
        scaled = _unscaled(rows, self.trend).copy()
        if not scaled.size:
            return scaled
        if self.trend:
            median = rows.groups.broadcast(self.median_log_size)
            scaled[-1] = np.where(np.isnan(scaled[-1]), median, scaled[-1])
        scaled -= rows.groups.broadcast(self.middle.T).T
        scaled /= rows.groups.broadcast(self.half_range.T).T
        if self.trend:
            scaled[-1].clip(-1, 1, out=scaled[-1])
        return scaled


def log_size(rows: Estimates, trend: Trend) -> Floats:
    """What a trend follows; NaN where it is not known."""
    if trend == "precision" or rows.size is None:
        return -2 * np.log(rows.se)
    return np.log(np.where(rows.size > 0, rows.size, np.nan))


def _unscaled(rows: Estimates, trend: Trend) -> Floats:
    return np.vstack([rows.covariates, log_size(rows, trend)]) if trend else rows.covariates


def _ends(rows: Estimates, trend: Trend) -> Floats:
    """(2, regressors, groups): −min and max over the measured rows."""
    groups, columns = rows.measured_groups, _unscaled(rows, trend)
    if not rows.measured.all():
        columns = columns.compress(rows.measured, axis=1)
    return np.array([[-groups.min(z) for z in columns], [groups.max(z) for z in columns]])


def _range_of_trend(table: Chunks[Estimates], count: Ints, trend: Trend) -> Floats:
    """Each group's median log size, and the least and greatest at which the trend is followed.

    On each side that is the last size within three robust sds of the median, as with the whisker
    of a box plot. If several units lie beyond it, they can speak for themselves, and it is
    their mean.
    """
    sizes = table.map(lambda rows: (rows.measured_groups, log_size(rows, trend)[rows.measured]))
    median = np.nan_to_num(medians(sizes, count))
    offsets = sizes.map(lambda own: (own[0], own[1] - own[0].broadcast(median)))
    sd = SD_PER_MAD * np.nan_to_num(medians(offsets.map(lambda own: (own[0], abs(own[1]))), count))

    def sides(own: tuple[Groups, Floats]) -> tuple[Floats, Floats]:
        groups, outward = own[0], np.array([-own[1], own[1]])
        beyond = outward > groups.broadcast(TREND_SDS * sd + 1e-9)
        sums = [list(map(groups.sum, terms)) for terms in (1.0 * beyond, outward * beyond)]
        return np.array(sums), np.array(list(map(groups.max, outward * ~beyond)))

    (number, total), whisker = offsets.reduce(sides, fieldwise(np.add, np.maximum))
    down, up = np.where(number >= FEWEST_TO_EXTEND, total / np.maximum(number, 1), whisker.clip(0))
    return np.array([median, median - down, median + up])
