"""The hyperparameters: their prior, and their posterior density given some weighted rows.

A point is the coefficients of the mean, one for each regressor, then the log spread, and then,
if there is a trend, the slope of the log spread on the last regressor.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.counts.families import Family, Pair
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.priors.counts.layout import Layout

COVARIATE_SD = 3.0
MEAN_SLOPE_SD = 0.25
SPREAD_SLOPE_SD = 0.75
ELEMENTS_AT_ONCE = 16_000


class Hyperprior:
    """Jeffreys' prior for the overall rate, an exponential for the spread, and normal slopes."""

    def __init__(self, family: Family, layout: Layout) -> None:
        self.family, self.width, self.trended = family, layout.width, layout.trended
        # Exposure has no natural unit, so the intercept is that of a unit of median exposure.
        self.offset = -layout.middle * (family.top > 1)
        self.precision = np.zeros(self.width + 1 + self.trended)
        self.precision[1 : self.width] = COVARIATE_SD**-2
        if self.trended:
            self.precision[[self.width - 1, -1]] = MEAN_SLOPE_SD**-2, SPREAD_SLOPE_SD**-2

    def shapes(self, groups: Ints, points: Floats, regressors: Floats) -> Pair:
        """(groups, k, rows), from points (groups, n, k) and regressors (groups, width, rows)."""
        centre = points[:, : self.width].mT @ regressors
        log_spread = points[:, self.width, :, None]
        if self.trended:
            log_spread = log_spread + points[:, -1, :, None] * regressors[:, -1:]
        centre = centre.clip(-60, 60, out=centre) + self.offset[groups, None, None]
        a, b = self.family.shapes(centre, log_spread.clip(-18, 6))
        return np.broadcast_to(a, b.shape), b

    def log_density(self, points: Floats) -> Floats:
        """(groups, k), up to a constant."""
        level, log_spread = points[:, 0] / 2, points[:, self.width]
        spread = np.exp(np.minimum(log_spread, 300))
        return log_spread - spread - np.logaddexp(level, -level) - self.precision @ points**2 / 2

    def slope(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density at one point a group, its gradient, and a stand-in for its curvature."""
        gradient, bend = -point * self.precision, np.tile(self.precision, (len(point), 1))
        spread = np.exp(point[:, self.width])
        gradient[:, 0], gradient[:, self.width] = -np.tanh(point[:, 0] / 2) / 2, 1 - spread
        bend[:, 0], bend[:, self.width] = 0.1, spread + 0.5
        curvature = bend[:, :, None] * np.eye(point.shape[1])
        return self.log_density(point[:, :, None])[:, 0], gradient, curvature

    def chained(self, regressors: Floats, in_centre: Floats, in_spread: Floats) -> Floats:
        """(groups, n, rows): from each row's two derivatives to those in the hyperparameters."""
        trend = [regressors[:, -1:] * in_spread] * self.trended
        return np.concatenate([regressors * in_centre, in_spread, *trend], axis=1)

    def scores(self, groups: Ints, point: Floats, rows: Floats) -> Floats:
        """(groups, n, rows), for rows of count, size and regressors."""
        shapes = self.shapes(groups, point[:, :, None], rows[:, 2:])
        return self.chained(rows[:, 2:], *self.family.scores(*shapes, rows[:, :1], rows[:, 1:2]))


@dataclass(frozen=True)
class Evidence:
    """Weighted rows that stand for a table's likelihood."""

    prior: Hyperprior
    groups: Groups
    rows: Floats
    """(2 + width, rows): the count, the size and the regressors."""
    weight: Floats

    @classmethod
    def of(cls, prior: Hyperprior, code: Ints, rows: Floats, weight: Floats) -> Evidence:
        """Equal rows are merged and all are sorted, so that their order cannot matter."""
        order = np.lexsort((*rows, code))
        code, rows = code[order], rows[:, order]
        first = np.flatnonzero(np.append(True, np.diff(code) | np.diff(rows).any(axis=0)))
        groups = Groups(code[first], prior.offset.size)
        return cls(prior, groups, rows[:, first], np.add.reduceat(weight[order], first))

    def _take(self, block: Block) -> tuple[Floats, Floats]:
        return block.take(self.rows), block.take(self.weight) * block.real

    def _block(self, groups: Ints) -> tuple[Floats, Floats]:
        rows, weight = self._take(self.groups.block(groups))
        return np.broadcast_to(rows, (groups.size, *rows.shape[1:])), weight[:, :, None]

    def log_density(self, groups: Ints, points: Floats) -> Floats:
        """The unnormalised log posterior, (groups, k)."""
        rows, weight = self._block(groups)
        total, step = self.prior.log_density(points), 1 + ELEMENTS_AT_ONCE // rows[:, 0].size
        for begin in range(0, points.shape[2], step):
            part = slice(begin, begin + step)
            shapes = self.prior.shapes(groups, points[:, :, part], rows[:, 2:])
            logs = self.prior.family.log_kernel(*shapes, rows[:, :1], rows[:, 1:2])
            total[:, part] += (logs @ weight)[:, :, 0]
        return total

    def slope(self, groups: Ints, point: Floats) -> tuple[Floats, Floats, Floats]:
        """What `climb` needs."""
        prior, (rows, weight) = self.prior, self._block(groups)
        _, gradient, curvature = prior.slope(point)
        gradient += (prior.scores(groups, point, rows) @ weight)[:, :, 0]
        shapes = prior.shapes(groups, point[:, :, None], rows[:, 2:])
        roots = map(np.sqrt, prior.family.information(*shapes, rows[:, 1:2]))
        loadings = prior.chained(rows[:, 2:], *roots)
        # The mean and the spread are nearly orthogonal, so their cross terms are left out.
        of_mean = np.arange(point.shape[1]) < prior.width
        curvature += (loadings * weight.mT) @ loadings.mT * (of_mean == of_mean[:, None])
        curvature *= 1 + 1e-12 * np.eye(of_mean.size)
        return self.log_density(groups, point[:, :, None])[:, 0], gradient, curvature
