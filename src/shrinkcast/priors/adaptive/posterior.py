"""Each unit's posterior as a few normals, in place of three for every node.

Nodes are put in strata by the width of their bulk. Within a stratum, a unit's normals of one
kind are replaced by a single normal with their weight, mean and variance. So the unit's own
mean and variance are kept exactly, and its quantiles cost little.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.mixture import NormalMixture
from shrinkcast.distributions.nodes import Nodes
from shrinkcast.distributions.posterior import NodePosterior
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.priors.adaptive.family import COEFFICIENTS, EXTRA, SHARE, SHIFT, SPREAD
from shrinkcast.priors.adaptive.likelihood import (
    NOISE,
    SHAPE,
    X,
    columns_of,
    components,
    per_component,
    rows_by_nodes,
)

KINDS = 3
ELEMENTS_AT_ONCE = 24_000
STR = (12, 48, 100)


class Pooled(NamedTuple):
    normals: Floats
    """(3, strata · kinds, rows): weight, mean and variance."""
    shared: Floats
    """The part of each row's variance that comes from the level that all rows share."""


@dataclass(repr=False, eq=False)
class PooledPosterior(NodePosterior):
    """Draws and totals still use the nodes themselves, as do blank rows, whose tails are heavy."""

    typical_d: Floats = field(kw_only=True)
    ranking: Pooled | None = field(default=None, kw_only=True)

    @cached_property
    def _pooled(self) -> Pooled:
        if self.ranking is not None:
            return self.ranking
        columns = columns_of(self.units)
        columns[NOISE, np.isinf(columns[NOISE])] = 1
        normals, shared = np.zeros((3, 0, len(self))), np.empty(len(self))
        batch = None
        for block in self.groups.blocks(self.nodes.groups.sizes, ELEMENTS_AT_ONCE):
            if batch is None or not np.array_equal(batch.groups, block.groups):
                batch = _Batch.of(self.nodes, block.groups, self.typical_d)
            part = batch.pool(block.take(columns))
            count = part.normals.shape[1]
            if count > normals.shape[1]:
                weightless = np.zeros((3, count - normals.shape[1], len(self)))
                weightless[2] = 1
                normals = np.hstack([normals, weightless])
            normals[:, :count, block.flat], shared[block.flat] = part
        return Pooled(normals, shared)

    def _mixtures(self) -> Iterator[tuple[slice | Ints, NormalMixture]]:
        units, normals = self.units, self._pooled.normals
        exact = self.nodes.groups.sizes.max() > 32
        step = 2 * ELEMENTS_AT_ONCE // normals.shape[1]
        for begin in range(0, len(self), step):
            rows = slice(begin, begin + step)
            weight, mean, variance = normals[:, :, rows]
            yield (
                rows,
                NormalMixture(
                    weight,
                    mean,
                    variance,
                    units.location[rows],
                    units.scale[rows],
                    KINDS,
                    exact=exact,
                ),
            )
        if self.finite_moments is not None:
            blank = np.flatnonzero(np.isinf(units.noise))
            moments = self.finite_moments[blank]
            whole = NodePosterior(
                self.nodes, units.take(blank), self.log_marginal_ratio, finite_moments=moments
            )
            yield from ((blank[rows], mixture) for rows, mixture in whole._mixtures())

    def for_comparison(self) -> PooledPosterior:
        (weight, mean, variance), shared = self._pooled
        left = np.maximum(1 - shared / np.einsum("kn,kn->n", weight, variance), 0.05)
        return replace(self, ranking=Pooled(np.array([weight, mean, variance * left]), shared))


class _Batch(NamedTuple):
    """The nodes of a few groups."""

    groups: Ints
    values: Floats
    """(groups, parameters, nodes)."""
    weights: Floats
    """(groups, nodes, strata + 1): each stratum's weights, then weight × standardised level."""
    modest: bool

    @classmethod
    def of(cls, all_nodes: Nodes, groups: Ints, typical_d: Floats) -> _Batch:
        nodes = all_nodes.of(groups)
        assert nodes.components is not None
        shapes = nodes.components.reshape(groups.size, -1, 3 * KINDS)
        values = np.hstack([nodes.spread.mT, shapes.mT, nodes.coefficients.mT])
        stratum = _strata(
            values, nodes.weight, typical_d[groups, None], all_nodes.groups.sizes[groups]
        )
        level = values[:, COEFFICIENTS][:, :1].sum(axis=1)
        level -= np.vecdot(nodes.weight, level)[:, None]
        level /= np.sqrt(np.vecdot(nodes.weight, level**2) + 1e-300)[:, None]
        factors = np.dstack([stratum[..., None] == np.arange(stratum.max() + 1), level])
        return cls(groups, values, factors * nodes.weight[..., None], np.abs(values).max() < 1e25)

    def pool(self, table: Floats) -> Pooled:
        x, noise = table[:, X, :, None], table[:, NOISE, :, None]
        single = self.modest and (x * x + noise).max() < 1e5 * noise.min()
        table, values, weights = (
            a.astype(np.float32 if single else float, order="C")
            for a in (table, self.values, self.weights)
        )
        moved, pull, share, _ = components(table, values)
        share /= share.sum(axis=0)
        np.divide(table[:, NOISE, :, None], pull, out=pull)
        moved *= pull
        pull *= rows_by_nodes(table[:, SHAPE], values[:, SPREAD], per_component(values, EXTRA))
        # Moments about the first node's value lose no digits.
        origin = moved[..., :1].copy()
        moved -= origin
        mass = share @ weights
        first = (share * moved) @ weights
        moved *= moved
        moved += pull
        moved *= share
        second = (moved @ weights)[..., :-1] + 1e-30 * noise
        shared = (first[..., -1] + origin[..., 0] * mass[..., -1]).sum(axis=0) ** 2
        mass = mass[..., :-1].astype(float) + 1e-30
        first = first[..., :-1] / mass
        variance = np.maximum(second / mass - first**2, 1e-6 * first**2 + 1e-300)
        normals = np.array(
            [mass / mass.sum(axis=(0, 3), keepdims=True), x - origin - first, variance]
        )
        return Pooled(normals.transpose(0, 4, 1, 2, 3).reshape(3, -1, x.size), shared.ravel())


def _strata(values: Floats, weight: Floats, d: Floats, sizes: Ints) -> Ints:
    """Equal shares of the weight, in order of the bulk's variance.

    Two clusters can trade the roles of bulk and slab, and nodes on either side of such a trade
    never share a stratum.
    """
    (a, b), slab = values[:, SPREAD].swapaxes(0, 1), values[:, EXTRA.start + 1]
    traded = (values[:, SHARE.start] < 0.75) & (values[:, SHIFT.start + 1] < -2 * np.sqrt(1 + slab))
    order = np.argsort(np.log(a * d + b * (1 - d)) + 1e3 * traded, axis=1)
    reached = np.empty_like(weight)
    np.put_along_axis(reached, order, np.take_along_axis(weight, order, 1).cumsum(axis=1), 1)
    count = 1 + np.searchsorted(STR, sizes)[:, None]
    stratum = np.minimum((reached - weight / 2) * count, count - 1).astype(np.intp) + traded
    return stratum - stratum.min(axis=1, keepdims=True)
