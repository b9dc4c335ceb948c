"""The naive posterior and forecast when the standard errors share one estimated scale."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.mixture import Marginals
from shrinkcast.distributions.normal import NormalBased
from shrinkcast.distributions.sums import Normals
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.scales import inverse_chi_square_rule, log_moment


@dataclass(frozen=True)
class StudentMarginals(Marginals):
    """location + scale · t, on `df` degrees of freedom."""

    location: Floats
    scale: Floats
    df: float

    def widened(self, sd: Floats) -> StudentMarginals:
        """The distribution after adding noise that shares the unknown scale."""
        return replace(self, scale=np.hypot(self.scale, sd))

    def moments(self) -> tuple[Floats, Floats]:
        ratio = np.sqrt(self.df / (self.df - 2)) if self.df > 2 else np.nan
        return self.location + (0 if self.df > 1 else np.nan), self.scale * ratio

    def logpdf(self, y: Floats) -> Floats:
        kernel = log_moment(self.df, self.df, 1, ((y - self.location) / self.scale) ** 2)
        return kernel - np.log(np.sqrt(2 * np.pi) * self.scale)

    def cdf(self, y: Floats) -> Floats:
        return stdtr(self.df, (y - self.location) / self.scale)

    def sf(self, y: Floats) -> Floats:
        return stdtr(self.df, (self.location - y) / self.scale)

    def ppf(self, q: Floats) -> Floats:
        levels, place = np.unique(q, return_inverse=True)
        standard = np.where(levels == 0, -np.inf, stdtrit(self.df, levels))
        return self.location + self.scale * standard[place]

    def as_normals(self) -> tuple[Floats, Floats, Floats]:
        """The normal with the same central 80%, since the variance may not exist."""
        ratio = stdtrit(self.df, 0.9) / stdtrit(np.inf, 0.9)
        return np.ones((1, self.scale.size)), self.location[None], self.scale[None] * ratio


@dataclass(repr=False, eq=False)
class Student(NormalBased):
    """A multivariate t in each group: independent normals, times one √(df/χ²)."""

    groups: Groups
    marginals: StudentMarginals

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return np.array(summary(self.marginals, *arguments))

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        own = self.marginals
        present, group = np.unique(self.groups.code, return_inverse=True)
        factor = np.sqrt(own.df / generator.chisquare(own.df, (count, present.size)))[:, group]
        return own.location + own.scale * factor * generator.standard_normal(factor.shape)

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        own, seen = self.marginals.widened(sd), ~np.isnan(y)
        groups, scale = self.groups.take(seen), own.scale[seen]
        misfit = groups.sum(((y - own.location)[seen] / scale) ** 2)
        kernel = log_moment(own.df, own.df, groups.sizes, misfit)
        return float(kernel.sum() - np.log(np.sqrt(2 * np.pi) * scale).sum())

    def terms(self, weights: Floats) -> list[Normals]:
        own, used = self.marginals, weights != 0
        groups = self.groups.take(used)
        means = groups.sum((weights * own.location)[used])
        variances = groups.sum((weights * own.scale)[used] ** 2)
        factor, weight = inverse_chi_square_rule(own.df)
        return [
            Normals(weight, np.full(weight.size, means[group]), factor * variances[group])
            for group in np.flatnonzero(groups.sizes)
        ]
