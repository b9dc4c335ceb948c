"""The joint distributions of the true rates and of the next counts, given the nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkcast.distributions.base import Distribution, Summary
from shrinkcast.distributions.counts.discrete import Discrete
from shrinkcast.distributions.counts.families import Pair
from shrinkcast.distributions.counts.marginals import (
    CountMixture,
    RateMixture,
    pooled_moments,
    possible_counts,
)
from shrinkcast.distributions.counts.totals import range_of_sum, total_of
from shrinkcast.distributions.ranks import RankComponents
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.priors.counts.joint import log_joint_of_next
from shrinkcast.priors.counts.layout import Layout
from shrinkcast.priors.counts.nodes import EFFECTIVE, ROWS_AT_ONCE, Nodes, samples
from shrinkcast.priors.counts.rows import Counts

NODES_A_COMPONENT = 16
SHAPE_BANDS = 16
COMPONENTS_TO_RANK = 2
UNITS_AT_ONCE = 8192


@dataclass(repr=False, eq=False)
class TrueRates(Distribution):
    """Given a node, the units are independent betas or gammas.

    For a unit's own distribution, nodes that give it a like shape are pooled into one component
    with their mean and variance. A group whose nodes were thinned has a single component.
    """

    nodes: Nodes
    layout: Layout
    rows: Counts
    new: bool
    """Whether the rows are other than those that were fitted."""
    level: bool = True
    """Whether to keep the uncertainty in the level that the units share."""

    def __post_init__(self) -> None:
        nodes, rows = self.nodes, self.rows
        self.regressors = self.layout(rows)
        self.groups, self.family = rows.groups, rows.family
        self.fitted = nodes.evidence.groups.sizes > 0

    def given(self, block: Block, points: Floats) -> Pair:
        """The units' posterior shapes at the points, (groups, k, rows)."""
        a, b = self.nodes.evidence.prior.shapes(block.groups, points, block.take(self.regressors))
        count, size = (block.take(x)[:, None] for x in (self.rows.count, self.rows.size))
        return self.family.updated(a, b, count, size)

    def blocks_of(self, rows: Ints, cost: int) -> Iterator[Block]:
        """Blocks of some of the rows."""
        for block in self.groups.take(rows).blocks(cost):
            yield block._replace(rows=block.take(rows))

    def _pooled(self, block: Block, points: Floats, weight: Floats, parts: int) -> Floats:
        """(3, parts, units): the components' weights and shapes."""
        if not self.level:
            points = points.copy()
            points[:, 0] = np.vecdot(points[:, 0], weight)[:, None]
        a, b = self.given(block, points)
        mean, variance = self.family.moments(a, b)
        weight = weight[:, :, None]
        if parts >= SHAPE_BANDS:
            # The smaller shape is the one that sets the skew.
            order = _banded(np.minimum(a, b) if self.family.top == 1 else a, mean, parts)
            weight, mean, variance = (
                np.take_along_axis(x, order, 1) for x in (weight, mean, variance)
            )
        weight, mean, variance = (
            x.reshape(len(x), parts, -1, x.shape[2]).transpose(2, 1, 0, 3)
            for x in (weight, mean, variance)
        )
        share = weight.sum(axis=0)
        a, b = self.family.matching(*pooled_moments(weight / share, mean, variance))
        return np.array([np.broadcast_to(share, a.shape), a, b]).reshape(3, parts, -1)

    def _unthinned(self) -> Iterator[tuple[Ints, Floats]]:
        nodes, small = self.nodes, self.fitted.copy()
        small[list(nodes.thinned)] = False
        rows, parts = (
            np.flatnonzero(small[self.groups.code]),
            nodes.count // NODES_A_COMPONENT if self.level else COMPONENTS_TO_RANK,
        )
        found = [
            (
                block.flat,
                self._pooled(block, nodes.points[block.groups], nodes.weight[block.groups], parts),
            )
            for block in self.blocks_of(rows, nodes.count)
        ]
        for begin in range(0, len(found), 32):
            units, arrays = zip(*found[begin : begin + 32], strict=True)
            yield np.hstack(units), np.dstack(arrays)

    @cached_property
    def mixtures(self) -> list[tuple[Ints | slice, RateMixture]]:
        """Sets of units with their marginals. Those of a group with no data are in none."""
        found: list[tuple[Ints | slice, Floats]] = list(self._unthinned())
        for group, (kept, weight) in self.nodes.thinned.items():
            points = self.nodes.points[[group]][:, :, kept]
            for begin in range(0, self.groups.sizes[group], UNITS_AT_ONCE):
                block = self.groups.block(np.array([group]), begin, begin + UNITS_AT_ONCE)
                found.append((block.flat, self._pooled(block, points, weight[None], 1)))
        return [(units, RateMixture(self.family, *arrays)) for units, arrays in found]

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        # A stand-in tells how many values there are when no unit has a distribution.
        nobody = slice(1), RateMixture(self.family, *np.ones((3, 1, 1)))
        result = None
        for units, mixture in self.mixtures or [nobody]:
            values = np.array(summary(mixture, *(argument[..., units] for argument in arguments)))
            result = np.full((len(values), len(self)), np.nan) if result is None else result
            result[:, units] = values if self.mixtures else np.nan
        assert result is not None
        return result

    def for_comparison(self) -> TrueRates:
        return replace(self, level=False)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        drawn, nodes = np.full((count, len(self)), np.nan), self.nodes
        for group in np.flatnonzero(self.fitted & (self.groups.sizes > 0))[:, None]:
            chosen = generator.choice(nodes.count, count, p=nodes.weight[group[0]])
            points, step = nodes.points[group][:, :, chosen], 1 + 100_000 // max(count, 1)
            for begin in range(0, self.groups.sizes[group[0]], step):
                block = self.groups.block(group, begin, begin + step)
                drawn[:, block.flat] = self.family.draw(*self.given(block, points), generator)[0]
        return drawn

    def log_joint(self, y: Floats) -> float:
        if ((y <= 0) | (y >= self.family.top)).any():
            return -np.inf
        return self.log_marginal(y, None)

    def log_marginal(self, y: Floats, size: Floats | None) -> float:
        """The joint log density of rates or, given `size`, of counts.

        The hyperparameters are integrated afresh: nodes fitted to the past miss a surprising y.
        """
        seen = np.flatnonzero(~np.isnan(y))
        groups, nodes = self.groups.take(seen), self.nodes
        if not self.fitted[groups.code].all():
            return np.nan
        if size is not None and not self.new:
            return log_joint_of_next(nodes, self.layout, self.rows, y, size)

        def density(chosen: Ints, points: Floats) -> Floats:
            total = nodes.evidence.log_density(chosen, points)
            step = 1 + 20_000 // points[:, 0].size
            for begin in range(0, groups.sizes[chosen].max(), step):
                block = groups.block(chosen, begin, begin + step)
                block = block._replace(rows=block.take(seen))
                shapes, at = self.given(block, points), block.take(y)[:, None]
                if size is None:
                    logs = self.family.logpdf(*shapes, at)
                else:
                    logs = self.family.logpmf(*shapes, at, block.take(size)[:, None])
                total += (logs * np.atleast_2d(block.real)[:, None]).sum(axis=2)
            return total

        return sum(
            float(np.sum(sample.log_integral - nodes.log_integral[sample.problems]))
            for batch in groups.batches(1, ROWS_AT_ONCE)
            for sample in samples(density, nodes.peaks, batch, EFFECTIVE / 2)
        )

    def total(self, weights: Floats) -> Distribution:
        return self.summed(weights, None)

    def summed(self, weights: Floats, size: Floats | None) -> Distribution:
        """A sum of rates or, given `size`, of counts: three exact cumulants at each node."""
        used, nodes = np.flatnonzero(weights), self.nodes
        if not self.fitted[self.groups.code[used]].all():
            raise InputError("weights include a unit whose group has no counts")
        sums = np.zeros((3, self.groups.count, nodes.count))
        for block in self.blocks_of(used, nodes.count):
            shapes = self.given(block, nodes.points[block.groups])
            parts = self.family.cumulants(
                *shapes, None if size is None else block.take(size)[:, None]
            )
            factor = (block.take(weights) * block.real)[:, :, None]
            for power, part in enumerate(parts):
                sums[power, block.groups] += (part @ factor ** (power + 1))[:, :, 0]
        # The most variable group keeps its nodes, and the others add their cumulants to each.
        offset = sums[0] - np.vecdot(sums[0], nodes.weight)[:, None]
        about_mean = sums[0], sums[1] + offset**2, sums[2] + offset * (3 * sums[1] + offset**2)
        overall = np.vecdot(np.array(about_mean), nodes.weight)
        main = overall[1].argmax()
        cumulants = sums[:, main] + np.delete(overall, main, axis=1).sum(axis=1, keepdims=True)
        most = self.family.top if size is None else self.family.most(size[used])
        ends, whole = range_of_sum(weights[used], most, counts=size is not None)
        return total_of(nodes.weight[main], cumulants, ends, whole)


def _banded(shape: Floats, mean: Floats, parts: int) -> Ints:
    """Each unit's nodes in bands of like shape and, if a band will be divided, then by mean."""
    order = np.argsort(shape, axis=1)
    if parts == SHAPE_BANDS:
        return order
    bands = len(order), SHAPE_BANDS, -1, order.shape[2]
    within = np.argsort(np.take_along_axis(mean, order, 1).reshape(bands), axis=2)
    return np.take_along_axis(order.reshape(bands), within, 2).reshape(order.shape)


class NextCounts(Discrete):
    """The counts that the true rates will give in `size` more trials or exposure."""

    def __init__(self, rates: TrueRates, size: Floats) -> None:
        self.rates, self.size = rates, size
        self.groups: Groups = rates.groups

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self.rates.evaluate(
            lambda block, size, *rest: summary(CountMixture(block, size), *rest),
            self.size,
            *arguments,
        )

    def rank_components(self) -> RankComponents:
        """A count that is certain is still ranked."""
        mean, sd = self.mean()[None], self.std()[None]
        return RankComponents.of(self.groups, np.ones_like(mean), mean, np.maximum(sd, 1e-6))

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        rates = self.rates.draw(count, generator)
        drawn = self.rates.family.draw_count(np.nan_to_num(rates), self.size, generator)
        return np.where(np.isnan(rates), np.nan, drawn)

    def log_joint(self, y: Floats) -> float:
        if not (possible_counts(self.rates.family, y, self.size) | np.isnan(y)).all():
            return -np.inf
        return self.rates.log_marginal(y, self.size)

    def total(self, weights: Floats) -> Distribution:
        return self.rates.summed(weights, self.size)
