"""Distributions made of normals, and the forecast that adds measurement noise to one."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.base import Distribution, Summary
from shrinkcast.distributions.mixture import NormalMixture
from shrinkcast.distributions.sums import Normals, sum_independent
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups


class NormalBased(Distribution):
    """A distribution whose marginals are `NormalMixture`s, so that noise can be added."""

    @abstractmethod
    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        """The joint log density of the units plus independent N(0, sd²) noise."""

    @abstractmethod
    def terms(self, weights: Floats) -> list[Normals]:
        """Independent mixtures that add up to Σ weightᵢ · unitᵢ."""

    def for_comparison(self) -> NormalBased:
        return self

    def log_joint(self, y: Floats) -> float:
        return self.log_joint_with_noise(y, np.zeros(len(self)))

    def own_log_densities(self, y: Floats, sd: Floats) -> Floats:
        """Each unit's marginal log density with noise, and 0 where y is blank."""
        logs = self.evaluate(lambda block, y, sd: [block.widened(sd).logpdf(y)], y, sd)[0]
        return np.where(np.isnan(y), 0, logs)

    def total(self, weights: Floats) -> Distribution:
        if np.isnan(self.std()[weights != 0]).any():
            raise InputError("weights include a unit that has no variance: its table is too small")
        weight, mean, variance = np.array(sum_independent(self.terms(weights)))[:, :, None]
        mixture = NormalMixture(weight, mean, variance, np.zeros(1), np.ones(1))
        return Independent(Groups(np.zeros(1, dtype=np.intp), 1), mixture)


@dataclass(repr=False, eq=False)
class Independent(NormalBased):
    """Independent units, whose mixtures are held whole."""

    groups: Groups
    mixture: NormalMixture

    @classmethod
    def normal(cls, groups: Groups, mean: Floats, sd: Floats) -> Independent:
        ones = np.ones((1, mean.size))
        return cls(groups, NormalMixture(ones[:, :1], 0 * ones, ones, mean, sd))

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return np.array(summary(self.mixture, *arguments))

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return draw_from(self.mixture, count, generator)

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return self.own_log_densities(y, sd).sum()

    def terms(self, weights: Floats) -> list[Normals]:
        return terms_of(self.mixture, weights)


def draw_from(mixture: NormalMixture, count: int, generator: np.random.Generator) -> Floats:
    """(count, units) independent draws."""
    unit = np.arange(mixture.mean.shape[1])
    reached = np.broadcast_to(mixture.weight, mixture.mean.shape).cumsum(axis=0)
    # Each unit's cumulative weights are moved to an interval of their own, for one search.
    edges = (np.nan_to_num(reached / reached[-1]) + unit).T.ravel()
    chosen = np.searchsorted(edges, generator.random((count, unit.size)) + unit, side="right")
    chosen = np.clip(chosen - unit * len(reached), 0, len(reached) - 1)
    noise = generator.standard_normal(chosen.shape) * np.sqrt(mixture.variance[chosen, unit])
    return mixture.location + mixture.scale * (mixture.mean[chosen, unit] + noise)


def terms_of(mixture: NormalMixture, weights: Floats) -> list[Normals]:
    """The weighted units of a block as independent terms. Plain normals make one term."""
    used = np.flatnonzero(weights)
    share = np.broadcast_to(mixture.weight, mixture.mean.shape)[:, used]
    mean = (weights * (mixture.location + mixture.scale * mixture.mean))[:, used]
    variance = ((weights * mixture.scale) ** 2 * mixture.variance)[:, used]
    if len(share) == 1:
        return [Normals(np.ones(1), mean.sum(axis=1), variance.sum(axis=1))]
    return list(map(Normals, share.T, mean.T, variance.T))


class Forecast(NormalBased):
    """The next measurements: true values plus independent N(0, se_next²) noise."""

    def __init__(self, truth: NormalBased, se_next: Floats) -> None:
        self.truth, self.se_next, self.groups = truth, se_next, truth.groups

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self.truth.evaluate(
            lambda block, sd, *rest: summary(block.widened(sd), *rest), self.se_next, *arguments
        )

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        truth = self.truth.draw(count, generator)
        return truth + self.se_next * generator.standard_normal(truth.shape)

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return self.truth.log_joint_with_noise(y, np.hypot(sd, self.se_next))

    def terms(self, weights: Floats) -> list[Normals]:
        first, *rest = self.truth.terms(weights)
        noise = np.sum((weights * self.se_next)[weights != 0] ** 2)
        return [first._replace(variance=first.variance + noise), *rest]

    def for_comparison(self) -> Forecast:
        return Forecast(self.truth.for_comparison(), self.se_next)
