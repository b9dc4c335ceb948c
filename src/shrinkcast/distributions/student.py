"""The naive posterior and forecast when the standard errors share one estimated scale."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, Marginals, Normals, Pair
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.scales import inverse_chi_square_rule, log_moment


@dataclass(frozen=True)
class StudentMarginals(Marginals):
    """location + scale · t, on `df` degrees of freedom."""

    location: Floats
    scale: Floats
    df: float

    def moments(self) -> Pair:
        ratio = np.sqrt(self.df / (self.df - 2)) if self.df > 2 else np.nan
        return self.location + (0 if self.df > 1 else np.nan), self.scale * ratio

    def logpdf(self, y: Floats) -> Floats:
        kernel = log_moment(self.df, self.df, 1, ((y - self.location) / self.scale) ** 2)
        return kernel - np.log(np.sqrt(2 * np.pi) * self.scale)

    def tail(self, y: Floats, upper: bool) -> Floats:
        return stdtr(self.df, (y - self.location) / (-self.scale if upper else self.scale))

    def ppf(self, q: Floats) -> Floats:
        levels, place = np.unique(q, return_inverse=True)
        standard = np.where(levels == 0, -np.inf, stdtrit(self.df, levels))
        return self.location + self.scale * standard[place]

    def as_normals(self) -> Normals:
        """The normal with the same central 80%, since the variance may not exist."""
        ratio = stdtrit(self.df, 0.9) / stdtrit(np.inf, 0.9)
        return np.ones((1, self.scale.size)), self.location[None], self.scale[None] * ratio


@dataclass(repr=False, eq=False)
class Student(Joint):
    """A multivariate t in each group: independent normals, times one √(df/χ²)."""

    groups: Groups
    marginals: StudentMarginals
    dependent = False

    def blocks(self) -> Blocks:
        return [(slice(None), self.marginals)]

    def forecast(self, size: Floats) -> Student:
        own = self.marginals
        return Student(self.groups, replace(own, scale=np.hypot(own.scale, size)))

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        own = self.marginals
        present, group = np.unique(self.groups.code, return_inverse=True)
        factor = np.sqrt(own.df / generator.chisquare(own.df, (count, present.size)))[:, group]
        return own.location + own.scale * factor * generator.standard_normal(factor.shape)

    def scenarios(self, units: Ints, count: int) -> Floats:
        own, normals = self.marginals, super().scenarios(units, count)
        factor = np.sqrt(own.df / chdtri(own.df, np.arange(0.5, count) / count))
        normals[2, 0] = np.outer(factor, own.scale[units])
        return normals

    def log_joint(self, y: Floats) -> float:
        own, seen = self.marginals, ~np.isnan(y)
        groups, scale = self.groups.take(seen), own.scale[seen]
        squares = groups.sum(((y - own.location)[seen] / scale) ** 2)
        kernel = log_moment(own.df, own.df, groups.sizes, squares)
        return float(kernel.sum() - np.log(np.sqrt(2 * np.pi) * scale).sum())

    def terms(self, weights: Floats) -> list[Components]:
        own, used = self.marginals, weights != 0
        groups = self.groups.take(used)
        means = groups.sum((weights * own.location)[used])
        variances = groups.sum((weights * own.scale)[used] ** 2)
        factor, weight = inverse_chi_square_rule(own.df)
        zeros = np.zeros(weight.size)
        return [
            Components(weight, zeros + means[group], factor * variances[group], zeros)
            for group in np.flatnonzero(groups.sizes)
        ]
