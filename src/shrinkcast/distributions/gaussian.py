"""The posterior when each node's prior is a single normal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.nodes import Nodes
from shrinkcast.distributions.posterior import NodePosterior
from shrinkcast.numerics.arrays import Floats, triangle
from shrinkcast.numerics.groups import Block


@dataclass(repr=False, eq=False)
class GaussianPosterior(NodePosterior):
    """Here the mean and variance have a closed form, which can afford many more nodes.

    With the shrinkage factor B, the prior variance S and γ = (1, −β), the mean given a node
    is x − B γ′(x, z) and the variance S B. So both are averages of B and B² against
    products of the nodes' own numbers: two matrix products for a whole block of units.
    """

    thin: Callable[[Nodes], Nodes] = field(kw_only=True)
    """Fewer nodes, for the summaries that have no closed form."""

    @cached_property
    def _thinned(self) -> NodePosterior:
        nodes, ratio = self.thin(self.nodes), self.log_marginal_ratio
        return NodePosterior(nodes, self.units, ratio, finite_moments=self.finite_moments)

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self._thinned.evaluate(summary, *arguments)

    def for_comparison(self) -> NodePosterior:
        return self._thinned.for_comparison()

    @cached_property
    def _moments(self) -> Floats:
        units, moments = self.units, np.empty((2, len(self)))
        cost = self.nodes.groups.sizes + (len(units.design) + 2) ** 2
        groups = None
        for block in self.groups.blocks(cost, elements=100_000):
            if block.groups is not groups:
                groups, products = block.groups, _node_products(self.nodes.of(block.groups))
            rows = block.flat
            moments[0, rows], moments[1, rows] = self._standard_moments(block, *products)
        np.sqrt(moments[1], out=moments[1])
        moments *= units.scale
        moments[0] += units.location
        if self.finite_moments is not None:
            moments[self.finite_moments < [[1], [2]]] = np.nan
        return moments

    def _standard_moments(
        self, block: Block, spread: Floats, linear: Floats, quadratic: Floats
    ) -> tuple[Floats, Floats]:
        x, shape = block.take(self.units.x), block.take(self.units.shape)
        relative = np.ones((len(x), 3, x.shape[1]))
        np.divide(shape, block.take(self.units.noise)[:, None], out=relative[:, 1:])
        pull = spread @ relative
        np.reciprocal(pull, out=pull)
        averages = linear @ pull
        pull *= pull
        covariance, pulled = quadratic @ pull, averages[:, 2:]
        row = np.concatenate([x[:, None], block.take(self.units.design)], axis=1)
        first, second, _ = triangle(row.shape[1])
        covariance -= pulled[:, first] * pulled[:, second]
        covariance *= row[:, first]
        covariance *= row[:, second]
        between = (2.0 - (first == second)) @ covariance
        within = np.einsum("gan,gan->gn", averages[:, :2], shape)
        mean = x - np.einsum("gan,gan->gn", pulled, row)
        return mean.ravel(), (within + np.maximum(between, 0)).ravel()


def _node_products(nodes: Nodes) -> tuple[Floats, Floats, Floats]:
    """(1, a, b) by node; and by row, the weighted (a, b, γ) and upper triangle of E γγ′."""
    groups, count, q = nodes.coefficients.shape
    values = np.ones((groups, 4 + q, count))
    values[:, 1:3], values[:, 4:] = nodes.spread.swapaxes(1, 2), -nodes.coefficients.swapaxes(1, 2)
    first, second, _ = triangle(q + 1)
    quadratic = values[:, 3 + first] * values[:, 3 + second]
    if nodes.covariance is not None:
        slopes = nodes.covariance[:, :, first[q + 1 :] - 1, second[q + 1 :] - 1]
        quadratic[:, q + 1 :] += slopes.swapaxes(1, 2)
    weight = nodes.weight[:, None]
    return values[:, :3].swapaxes(1, 2), values[:, 1:] * weight, quadratic * weight
