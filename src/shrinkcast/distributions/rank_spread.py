"""The distribution of each unit's rank within its group, beyond its mean.

Given that a unit's value is y, its rank is 1 plus the number of other units above y. For
independent units that number is a sum of Bernoulli variables, whose cumulants are sums over the
group. So no table is ever drawn, and the work grows as n log n.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from shrinkcast.distributions.marginals import NormalMixture, Pair
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.hashing import hash_uniform
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.normal import cdf
from shrinkcast.numerics.threads import in_threads

STEP_BUDGET, FEWEST_STEPS, MOST_STEPS = 1_000_000, 4, 256
"""The budget is in units × steps. In a large table, the steps' errors cancel over the units."""
CUT_BUDGET, FEWEST_CUTS, MOST_CUTS = 2_000_000, 24, 200
UNITS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class IndependentRanks:
    groups: Groups
    normals: Floats
    """(3, components, units): the weights, means and sds of units that all have a distribution."""

    @classmethod
    def of(cls, groups: Groups, normals: Floats, side: int) -> IndependentRanks:
        """Without empty groups and unused components, on a scale where squares cannot overflow."""
        present, code = np.unique(groups.code, return_inverse=True)
        weight, mean, sd = normals[:, normals[0].any(axis=1)]
        scale = np.median(sd[0]) or 1
        scaled = [weight, side * mean / scale, np.maximum(sd / scale, 1e-100)]
        return cls(Groups(code, present.size), np.array(scaled, order="C"))

    def interval(self, tails: tuple[float, float]) -> Pair:
        """The rank at each of the unit's own quantiles, moved out for the noise of the others.

        The two distances from the median rank are added as independent normal errors would be.
        """
        weight, mean, sd = self.normals
        steps, z, chances = self._steps, ndtri(tails[1]), (0.5, tails[1], tails[0])

        def quantiles(at: slice) -> Floats:
            ones = np.ones(sd[0, at].size)
            parts = weight[:, at], mean[:, at], sd[:, at] ** 2, 0 * ones, ones
            return NormalMixture(*parts).quantiles(chances, ones.size)

        def others_above(y_and_q: tuple[Floats, float]) -> Floats:
            return steps.at(self.groups, y_and_q[0]) - _cumulants(np.array([1 - y_and_q[1]]))

        own = np.hstack(list(in_threads(quantiles, self._pieces)))
        (middle, *_), *outer = in_threads(others_above, zip(own, chances, strict=True))
        ends = []
        for side, (count, variance, third) in zip((-1, 1), outer, strict=True):
            variance = np.maximum(variance, 1e-12)
            noise = z * np.sqrt(variance)
            noise += (side * (z * z - 1) / 6 * third / variance).clip(-noise, noise)
            rank = 1 + middle + side * np.hypot(count - middle, noise)
            ends.append(np.rint(rank).clip(1, self.groups.broadcast(self.groups.sizes)))
        return ends[0], ends[1]

    def prob_top(self, k: int) -> Floats:
        """∫ P(fewer than k others are above y) dF(y), with that chance taken at the middle of
        each step on the probit scale."""
        size = self.groups.code.size
        cuts = self._steps.cuts(k, int(np.clip(CUT_BUDGET // size, FEWEST_CUTS, MOST_CUTS)))
        (weight, mean, sd), code = self.normals, self.groups.code
        chance, above, score = np.zeros((3, size))
        for number, cut in enumerate(cuts):
            before, own = above.copy(), np.empty((3, size))
            for at in self._pieces:
                z = ((mean[:, at] - cut[code[at]]) / sd[:, at]).clip(-12, 12).astype(np.float32)
                above[at] = np.einsum("kn,kn->n", weight[:, at], cdf(z))
                own[:, at] = _cumulants(above[at].clip(0, 1))
            totals = np.array([self.groups.sum(each) for each in own])
            for at in self._pieces:
                now = _probit_at_most(k - 1, totals.take(code[at], axis=1) - own[:, at])
                if number:
                    middle = ((score[at] + now) / 2).astype(np.float32)
                    chance[at] += (before[at] - above[at]) * cdf(middle)
                score[at] = now
        chance += above * (ndtr(score) + 1) / 2
        return np.where(self.groups.broadcast(self.groups.sizes) <= k, 1, chance.clip(0, 1))

    @property
    def _pieces(self) -> list[slice]:
        size = self.groups.code.size
        return [slice(at, at + UNITS_AT_ONCE) for at in range(0, size, UNITS_AT_ONCE)]

    @cached
    def _steps(self) -> _Steps:
        """Each unit's cdf as equal steps, which are shared among its components by weight."""
        (weight, mean, sd), size = self.normals, self.groups.code.size
        count = int(np.clip(STEP_BUDGET // size, FEWEST_STEPS, MOST_STEPS))
        unit, reached = np.arange(size), weight.cumsum(axis=0)
        points = np.empty((size, count))
        for step in range(count):
            at = (step + hash_uniform(unit * count + step)) / count * reached[-1]
            chosen = (at > reached[:-1]).sum(axis=0) * size + unit
            within = (reached.take(chosen) - at) / np.maximum(weight.take(chosen), 1e-300)
            z = ndtri(within.clip(1e-12, 1 - 1e-12))
            points[:, step] = mean.take(chosen) + sd.take(chosen) * z
        points.sort(axis=1)
        return _Steps.of(self.groups, points)


@dataclass(frozen=True)
class _Steps:
    """The cumulants of the number of a group's units above y, as step functions of y."""

    values: Floats
    """Where the steps of all the groups are, ascending."""
    keys: Ints
    """Each step's group and its place among the `values`, as one number, ascending."""
    later: Floats
    """(3, steps + 1): the sums over the steps from each key on."""
    ends: Ints
    """Where each group's keys end."""

    @classmethod
    def of(cls, groups: Groups, points: Floats) -> _Steps:
        count, order = points.shape[1], np.argsort(points, axis=None)
        keys = np.sort(groups.code[order // count] * (order.size + 1) + np.arange(order.size))
        changes = -np.diff(_cumulants(np.linspace(1, 0, count + 1)))
        later = np.zeros((3, order.size + 1))
        step = order[keys % (order.size + 1)] % count
        later[:, -2::-1] = changes.take(step[::-1], axis=1).cumsum(axis=1)
        return cls(points.take(order), keys, later, groups.sizes.cumsum() * count)

    def at(self, groups: Groups, y: Floats) -> Floats:
        # Searches in ascending order stay in the processor's cache.
        order, place = np.argsort(y), np.empty(y.size, dtype=np.intp)
        keys = groups.code[order] * (self.keys.size + 1) + np.searchsorted(self.values, y[order])
        place[order] = np.searchsorted(self.keys, keys)
        return self.later.take(place, 1) - self.later.take(groups.broadcast(self.ends), 1)

    def cuts(self, k: int, count: int) -> Floats:
        """(count, groups): quantiles of the values that ranks k and k + 1 take, ascending."""
        target = ndtr(np.sinh(np.linspace(-2.3, 2.3, count)))[:, None]
        low, high = np.append(0, self.ends[:-1]) + 0 * target.astype(np.intp), self.ends - 1
        while (low < high).any():
            middle = np.minimum((low + high) // 2, high)
            above = self.later[:, middle + 1] - self.later[:, None, self.ends]
            short = (
                ndtr(_probit_at_most(k - 1, above)) + ndtr(_probit_at_most(k, above)) < 2 * target
            ) & (low < high)
            low, high = np.where(short, middle + 1, low), np.where(short, high, middle)
        return np.sort(self.values[self.keys[high] % (self.keys.size + 1)], axis=0)


def _cumulants(chance: Floats) -> Floats:
    """The first three of a Bernoulli variable."""
    variance = chance * (1 - chance)
    return np.array([chance, variance, variance * (1 - 2 * chance)])


def _probit_at_most(count: int, cumulants: Floats) -> Floats:
    """Φ⁻¹ of the cdf of a sum of Bernoulli variables, taken as a gamma with the same cumulants.

    Wilson and Hilferty's (1931) cube root makes that normal.
    """
    mean, variance, third = cumulants
    variance = np.maximum(variance, 1e-9)
    sd = np.sqrt(variance)
    z, skew = (count + 0.5 - mean) / sd, (third / variance).clip(-1, 1) / sd
    root = np.cbrt(np.maximum(1 + skew * z / 2, 0))
    return np.where(root > 0, 3 * z / (1 + root + root * root) + skew / 6, 40 * z).clip(-7, 7)


@dataclass(frozen=True, eq=False)
class DrawnRanks:
    """The same answers from joint draws, for counts and for units that depend on each other."""

    ranks: NDArray[np.integer]
    """(draws, units). So few units are drawn that their ranks fit in 16 bits."""

    @classmethod
    def of(cls, groups: Groups, draws: Floats) -> DrawnRanks:
        code = np.unique(groups.code, return_inverse=True)[1].astype(np.int16)
        first = (groups.sizes.cumsum() - groups.sizes).repeat(groups.sizes)
        ranks, place = np.empty(draws.shape, np.int16), np.arange(1, first.size + 1) - first

        def rank(begin: int) -> None:
            order = np.argsort(np.negative(draws[begin : begin + step], order="C"))
            start = np.arange(len(order))[:, None] * first.size
            order = order.take(np.argsort(code.take(order), kind="stable") + start)
            ranks[begin : begin + step].ravel()[order + start] = place

        step = 1 + 5 * UNITS_AT_ONCE // first.size
        list(in_threads(rank, range(0, len(draws), step)))
        return cls(ranks)

    def interval(self, tails: tuple[float, float]) -> Pair:
        places = np.ceil(np.multiply(tails, len(self.ranks)) - 1e-9).clip(1).astype(np.intp) - 1
        low, high = np.sort(self.ranks.T.astype(np.int32, order="C")).T[places].astype(float)
        return low, high

    def prob_top(self, k: int) -> Floats:
        return (self.ranks <= k).mean(axis=0)
