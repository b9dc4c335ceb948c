"""The posterior when each node's prior is a single normal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.nodes import Nodes
from shrinkcast.distributions.posterior import NodePosterior
from shrinkcast.distributions.sums import Normals
from shrinkcast.distributions.tiling import tiling_of, variances_at
from shrinkcast.numerics.arrays import Floats, Ints, triangle


@dataclass(repr=False, eq=False)
class GaussianPosterior(NodePosterior):
    """Here the mean and variance have a closed form, which costs a fraction of the mixture.

    With the shrinkage factor B, the prior variance S and γ = (1, −β), the mean given a node
    is x − B γ′(x, z) and the variance S B. Their averages over the nodes depend on a unit
    only through its variances, and smoothly, so a large table needs them at a few points.
    """

    thin: Callable[[Nodes], Nodes] = field(kw_only=True)
    """Fewer nodes that give each unit the same distribution."""

    @cached_property
    def _thinned(self) -> NodePosterior:
        nodes, ratio = self.thin(self.nodes), self.log_marginal_ratio
        return NodePosterior(nodes, self.units, ratio, finite_moments=self.finite_moments)

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self._thinned.evaluate(summary, *arguments)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self._thinned.draw(count, generator)

    def terms(self, weights: Floats) -> list[Normals]:
        # A total of many units depends on the nodes more finely than any one unit does.
        return super().terms(weights) if len(self) < 20_000 else self._thinned.terms(weights)

    def for_comparison(self) -> NodePosterior:
        return self._thinned.for_comparison()

    @cached_property
    def _moments(self) -> Floats:
        units, moments = self.units, np.empty((2, len(self)))
        first, second, _ = triangle(len(units.design) + 1)
        for rows, averages in self._averages():
            x = units.x.take(rows)
            row = np.concatenate([x[None], units.design.take(rows, axis=1)])
            pulled, covariance = averages[1 : len(row) + 1], averages[len(row) + 1 :]
            between = np.einsum("an,an->n", covariance * row.take(first, 0), row.take(second, 0))
            moments[0][rows] = x - np.einsum("an,an->n", pulled, row)
            moments[1][rows] = np.sqrt(averages[0] + np.maximum(between, 0))
        moments *= units.scale
        moments[0] += units.location
        if self.finite_moments is not None:
            moments[self.finite_moments < [[1], [2]]] = np.nan
        return moments

    def _averages(self) -> Iterator[tuple[Ints, Floats]]:
        """Rows with their `_Averager` values, interpolated where the rows are crowded."""
        units, (tiles, rest) = self.units, tiling_of(self.units)
        averager = None
        for tile in tiles:
            averager = self._averager(np.array([tile.group]), averager)
            variances = variances_at(tile)
            yield from tile.interpolate(averager(variances[:1], variances[None, 1:]))
        cost = self.nodes.groups.sizes + (len(units.design) + 2) ** 2
        for block in self.groups.take(rest).blocks(cost, elements=100_000):
            rows, averager = block.take(rest), self._averager(block.groups, averager)
            yield rows.ravel(), averager(units.noise[rows], units.shape[:, rows].swapaxes(0, 1))

    def _averager(self, groups: Ints, last: _Averager | None) -> _Averager:
        return last if last and last.groups == groups.tolist() else _Averager(self.nodes, groups)


class _Averager:
    """E[S B], E[B γ] and the triangle of Cov[B γ], over the nodes of some groups."""

    def __init__(self, nodes: Nodes, groups: Ints) -> None:
        self.groups, nodes = groups.tolist(), nodes.of(groups)
        _, count, q = nodes.coefficients.shape
        values = np.ones((groups.size, 4 + q, count))
        values[:, 1:3] = nodes.spread.swapaxes(1, 2)
        values[:, 4:] = -nodes.coefficients.swapaxes(1, 2)
        self.first, self.second, _ = triangle(q + 1)
        products = values[:, 3 + self.first] * values[:, 3 + self.second]
        if nodes.covariance is not None:
            slopes = nodes.covariance[:, :, self.first[q + 1 :] - 1, self.second[q + 1 :] - 1]
            products[:, q + 1 :] += slopes.swapaxes(1, 2)
        self.halves = 1.0 + (self.first != self.second)[:, None]
        self.spread = values[:, :3].swapaxes(1, 2)
        self.linear = values[:, 1:] * nodes.weight[:, None]
        self.quadratic = products * nodes.weight[:, None]

    def __call__(self, noise: Floats, shape: Floats) -> Floats:
        """For (groups, rows) variances. Off-diagonal covariances are doubled, for both halves."""
        relative = np.ones((len(noise), 3, noise.shape[1]))
        np.divide(shape, noise[:, None], out=relative[:, 1:])
        pull = self.spread @ relative
        np.divide(1, pull, out=pull)
        linear = self.linear @ pull
        pull *= pull
        pulled = linear[:, 2:]
        covariance = self.quadratic @ pull
        covariance -= pulled.take(self.first, 1) * pulled.take(self.second, 1)
        covariance *= self.halves
        within = (linear[:, :2] * shape).sum(axis=1, keepdims=True)
        averages = np.concatenate([within, pulled, covariance], axis=1)
        return averages.swapaxes(0, 1).reshape(averages.shape[1], -1)
