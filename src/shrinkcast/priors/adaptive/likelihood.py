"""The likelihood of the adaptive family, and its derivatives.

A table is an array of (groups, columns, rows). Its columns are how many units the row stands
for, d, c, v, x, and then z. Padding stands for none.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.nodes import Units
from shrinkcast.numerics.arrays import Floats
from shrinkcast.priors.adaptive.family import COEFFICIENTS, EXTRA, SHARE, SHIFT, SPREAD

COUNT, SHAPE, NOISE, X, DESIGN = 0, slice(1, 3), 3, 4, slice(5, None)
ELEMENTS_AT_ONCE = 20_000


def columns_of(units: Units) -> Floats:
    """The table's columns, as (columns, rows)."""
    return np.vstack([np.ones_like(units.x), units.shape, units.noise, units.x, units.design])


def _rows_by_nodes(columns: Floats, values: Floats, offsets: Floats) -> Floats:
    """Σ column × value, plus each component's offset, as (components, groups, rows, k).

    In memory the longer of the last two axes is innermost, which is what NumPy needs for speed.
    """
    if columns.shape[2] > values.shape[2]:
        return np.add(values.mT @ columns, offsets.mT, order="C").mT
    return np.add(columns.mT @ values, offsets, order="C")


def _per_component(values: Floats, parameter: slice) -> Floats:
    """One parameter, as (components, groups, 1, k)."""
    return values[:, parameter, None].swapaxes(0, 1)


def _components(table: Floats, values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Residuals, variances and densities, (components, groups, rows, k), and a log factor.

    The densities lack that factor, which keeps them from underflowing, and 1/√(2π).
    """
    one = np.ones((len(values), 1, values.shape[2]), values.dtype)
    spread = np.concatenate([values[:, SPREAD], one], axis=1)
    slopes = np.concatenate([one, -values[:, COEFFICIENTS]], axis=1)
    variance = _rows_by_nodes(table[:, SHAPE.start : X], spread, _per_component(values, EXTRA))
    residual = _rows_by_nodes(table[:, X:], slopes, -_per_component(values, SHIFT))
    density = residual * residual
    density /= variance
    density *= -0.5
    log_factor = density.max(axis=0)
    density -= log_factor
    np.exp(density, out=density)
    density *= _per_component(values, SHARE)
    density /= np.sqrt(variance)
    return residual, variance, density, log_factor


def shrinkage(table: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each component's posterior share, x less its mean, and its variance, shaped as above."""
    moved, pull, share, _ = _components(table, values)
    share /= share.sum(axis=0)
    np.divide(table[:, NOISE, :, None], pull, out=pull)
    moved *= pull
    pull *= _rows_by_nodes(table[:, SHAPE], values[:, SPREAD], _per_component(values, EXTRA))
    return share, moved, pull


def log_likelihood(table: Floats, values: Floats) -> Floats:
    """(groups, k), for parameters of (groups, parameters, k). Only the sum is always double."""
    total = np.empty((len(values), values.shape[2]))
    count, table = table[:, :1], table.astype(values.dtype, copy=False)
    for groups, nodes in _pieces(table, values):
        *_, density, log_density = _components(table[groups], values[groups, :, nodes])
        log_density += np.log(density.sum(axis=0))
        total[groups, nodes] = (count[groups] @ log_density)[:, 0]
    return total


def scores(table: Floats, values: Floats) -> Floats:
    """The log likelihood's derivatives in log a, log b, logit w and β, as (groups, 3 + q, k)."""
    total = np.empty((len(values), 3 + values[:, COEFFICIENTS].shape[1], values.shape[2]))
    count, table = table[:, :1], table.astype(values.dtype, copy=False)
    shape, design = count * table[:, SHAPE] / 2, count * table[:, DESIGN]
    for groups, nodes in _pieces(table, values):
        part, into = values[groups, :, nodes], total[groups, :, nodes]
        pull, variance, belonging, _ = _components(table[groups], part)
        belonging /= belonging.sum(axis=0)
        into[:, 2:3] = count[groups] @ (_per_component(part, SHARE)[0] - belonging[0])
        pull /= variance
        into[:, 3:] = design[groups] @ (belonging * pull).sum(axis=0)
        belonging *= pull * pull - 1 / variance
        into[:, :2] = shape[groups] @ belonging.sum(axis=0) * part[:, SPREAD]
    return total


def _pieces(table: Floats, values: Floats) -> Iterator[tuple[slice, slice]]:
    """Groups and nodes to take together, so that their arrays stay in the processor's cache."""
    groups, _, k = values.shape
    wide = max(ELEMENTS_AT_ONCE // (table.shape[2] + 1), 16)
    deep = max(wide // k, 1)
    for group, node in product(range(0, groups, deep), range(0, k, wide)):
        yield slice(group, group + deep), slice(node, node + wide)


class Regression(NamedTuple):
    """What the rows say about β at one node a group, as sums that add across chunks."""

    height: Floats
    score: Floats
    """Σ ψ · (1, z), where ψ is a row's derivative in its centre."""
    gram: Floats
    """Σ precision · (1, z)(1, z)′, with a row's precision averaged over the components."""
    information: Floats
    """−Σ ψ′, which is less than Σ precision when rows could belong to several components."""

    @property
    def typical(self) -> Floats:
        """The weighted mean of z."""
        return self.gram[:, 0, 1:] / self.gram[:, 0, :1]

    @property
    def safe_information(self) -> Floats:
        return np.maximum(self.information, 0.1 * self.gram[:, 0, 0])

    def tilt(self) -> tuple[Floats, Floats]:
        """The gradient and curvature in β that come from z's departures from the typical z."""
        typical, efficiency = self.typical, self.safe_information / self.gram[:, 0, 0]
        scatter = self.gram[:, 1:, 1:] - typical[:, :, None] * self.gram[:, :1, 1:]
        return self.score[:, 1:] - typical * self.score[:, :1], scatter * efficiency[:, None, None]


class Expansion:
    """The log likelihood around one node a group, given as (groups, parameters)."""

    def __init__(self, table: Floats, values: Floats) -> None:
        self.table, self.count, self.share = table, table[:, COUNT], values[:, SHARE].T[:, :, None]
        parts = _components(table, values[..., None])
        self.residual, variance, density, log_factor = (part[..., 0] for part in parts)
        total = density.sum(axis=0)
        self.log_density, self.belonging = np.log(total) + log_factor, density / total
        self.precision = self.belonging / variance
        self.by_mean = self.precision * self.residual
        self.by_variance = (self.by_mean * self.residual / variance - self.precision) / 2
        self.by_centre, self.by_spread = self.by_mean.sum(axis=0), self.by_variance.sum(axis=0)

    def regression(self) -> Regression:
        design = np.hstack([np.ones_like(self.table[:, :1]), self.table[:, DESIGN]])
        counted = design * self.count[:, None]
        return Regression(
            np.vecdot(self.count, self.log_density),
            np.vecdot(counted, self.by_centre[:, None]),
            (counted * self.precision.sum(axis=0)[:, None]) @ design.mT,
            np.vecdot(self.count, self.by_centre**2 - 2 * self.by_spread),
        )

    def slope(self) -> tuple[Floats, Floats, Floats]:
        """The height, the gradient, and the outer product of the rows' scores as curvature."""
        regression = self.regression()
        typical = regression.typical
        by_shape = self.table[:, SHAPE].swapaxes(0, 1) * self.by_spread
        by_share, by_level = self.belonging / self.share - 1, typical.T[:, :, None] * self.by_centre
        scores = np.concatenate([by_shape, by_share, self.by_mean, self.by_variance, by_level])
        scores = scores.swapaxes(0, 1)
        # A row that fits no component would swamp the outer product, and stall the climb.
        misfit = (self.by_mean * self.residual).sum(axis=0)
        damped = self.count / np.sqrt(1 + (misfit / 10) ** 2)
        gradient = np.vecdot(scores, self.count[:, None])
        curvature = (scores * damped[:, None]) @ scores.mT
        # Rows that agree too well have small scores, and yet they pin down the centre.
        unseen = np.maximum(regression.safe_information - np.vecdot(damped, self.by_centre**2), 0)
        tilt, scatter = regression.tilt()
        gradient[:, COEFFICIENTS] += tilt
        scatter += unseen[:, None, None] * typical[:, None] * typical[:, :, None]
        curvature[:, COEFFICIENTS, COEFFICIENTS] += scatter
        return regression.height, gradient, curvature
