"""The posterior and the forecast of units whose errors are correlated."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.best import counted_wins
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, NormalMixture
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.likelihoods.correlated.conditionals import Conditionals
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached

ELEMENTS_AT_ONCE = 200_000
MOST_CLUSTERS = 64
CLUSTERED_PAIRS = 2_000_000
"""Ranking compares this many pairs in all, or each pair once if there are more."""


@dataclass(frozen=True, eq=False)
class TrueValues:
    """μ = location + scale · T θ, where θ is normal at each node."""

    given: Conditionals
    forward: Floats
    location: Floats
    scale: float

    @cached
    def moments(self) -> tuple[Floats, Floats]:
        """Of T θ, as (nodes, units)."""
        return self.given.moments(self.forward)

    def covariance(self, nodes: Ints) -> Floats:
        """That of T θ over some nodes, the spread of their means included."""
        weight, mean = self.given.weight[nodes], self.moments[0][nodes]
        apart = mean - weight @ mean / weight.sum()
        within = self.forward @ self.given.covariance(nodes) @ self.forward.T
        return (within + (apart.T * weight) @ apart) / weight.sum()


@dataclass(repr=False, eq=False)
class Correlated(Joint):
    """True values, plus normal noise with the covariance `following` for a `forecast`."""

    truth: TrueValues
    log_density: Callable[[Floats, Floats], float]
    """(y, the covariance of y about the true values) → the joint log density."""
    following: Floats
    finite_moments: int
    is_forecast: bool = False

    def __post_init__(self) -> None:
        self.groups = Groups(np.zeros(self.truth.location.size, dtype=np.intp), 1)

    def forecast(self, size: Floats) -> Correlated:
        return replace(self, is_forecast=True)

    @property
    def _noise(self) -> Floats:
        """In units of the scale."""
        if not self.is_forecast:
            return np.zeros((len(self), len(self)))
        return self.following / self.truth.scale**2

    def marginals(self, units: Ints) -> NormalMixture:
        truth, factor = self.truth, self.truth.given.factor[:, None]
        mean, variance = (part[:, units] for part in truth.moments)
        if self.is_forecast:
            variance = variance + factor * self.following.diagonal()[units] / truth.scale**2
        scale, finite = np.full(units.size, truth.scale), np.full(units.size, self.finite_moments)
        weight, location = truth.given.weight[:, None], truth.location[units]
        return NormalMixture(weight, mean, variance, location, scale, factor, finite)

    def blocks(self) -> Blocks:
        count = 1 + len(self) * self.truth.given.weight.size // ELEMENTS_AT_ONCE
        pieces = np.array_split(np.arange(len(self)), min(count, len(self)))
        return ((units, self.marginals(units)) for units in pieces)

    @cached
    def _noise_root(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self._noise), float)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        truth, given = self.truth, self.truth.given
        chosen = generator.choice(given.weight.size, count, p=given.weight)
        draws = np.empty((count, len(self)))
        order, (nodes, counts) = chosen.argsort(), np.unique(chosen, return_counts=True)
        for node, rows in zip(nodes, np.split(order, counts.cumsum()), strict=False):
            draws[rows] = given.draw(node, rows.size, generator)
        draws = draws @ truth.forward.T
        if self.is_forecast:
            noise = generator.standard_normal(draws.shape) @ self._noise_root.T
            draws += np.sqrt(given.factor[chosen, None]) * noise
        return truth.location + truth.scale * draws

    def log_joint(self, y: Floats) -> float:
        return self.log_density(y, self.following * self.is_forecast)

    def terms(self, weights: Floats) -> list[Components]:
        truth, given = self.truth, self.truth.given
        mean, variance = (each[:, 0] for each in given.moments((weights @ truth.forward)[None]))
        variance = variance + given.factor * (weights @ self._noise @ weights)
        mean = weights @ truth.location + truth.scale * mean
        return [Components(given.weight, mean, truth.scale**2 * variance, 0 * mean)]

    def ranks_in(self, reference: RankReference, own: RankComponents) -> Floats:
        """1 + Σⱼ P(unit j > unit i), from the variance of each difference."""
        return self._ranks.copy()

    @cached
    def _ranks(self) -> Floats:
        truth, given = self.truth, self.truth.given
        ranks = np.full(len(self), 0.5)
        offset = (truth.location - truth.location[0]) / truth.scale
        for nodes in self._clusters():
            weight = given.weight[nodes]
            mean = offset + np.average(truth.moments[0][nodes], 0, weight)
            covariance = truth.covariance(nodes)
            covariance += np.average(given.factor[nodes], 0, weight) * self._noise
            own = covariance.diagonal()
            apart = np.sqrt(np.maximum(own + own[:, None] - 2 * covariance, 1e-300))
            ranks += weight.sum() * ndtr((mean - mean[:, None]) / apart).sum(axis=1)
        return ranks

    def _clusters(self) -> Iterator[Ints]:
        """Sets of nodes of about equal weight that are alike enough to be taken as one normal."""
        count = np.clip(CLUSTERED_PAIRS // len(self) ** 2, 1, MOST_CLUSTERS)
        order = np.argsort(self.truth.moments[1].sum(axis=1), kind="stable")
        weight = self.truth.given.weight[order]
        cluster = ((weight.cumsum() - weight / 2) * count).astype(np.intp).clip(max=count - 1)
        yield from np.split(order, np.flatnonzero(np.diff(cluster)) + 1)

    def prob_best(self) -> Floats:
        return counted_wins(self.groups, self.draw, np.arange(len(self), dtype=float))
