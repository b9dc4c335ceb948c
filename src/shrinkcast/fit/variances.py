"""Shrink estimated variances toward their group's, as limma does (Smyth, 2004).

With s² ~ σ² χ²_d/d for each unit and 1/σ² ~ χ²_d₀/(d₀ s₀²) across units, a unit's moderated
variance is (d₀ s₀² + d s²)/(d₀ + d), and its error is Student's t on d₀ + d degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, ndtri, stdtrit, wrightomega, zeta

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups

MOST_DF = 1e9
"""A prior on this many degrees of freedom is as good as one shared variance."""
USUAL_SPREAD = 0.5
"""A guess at the variance of log σ², which only sets how much each unit counts."""
LEEWAY = 2
"""A moderated variance may be this many times what a log-normal prior would make it."""


class Spreads(NamedTuple):
    """Sample standard deviations. One of 0, or on 0 degrees of freedom, says nothing."""

    groups: Groups
    sd: Floats
    df: Floats

    @property
    def informative(self) -> Bools:
        return (self.df > 0) & (self.sd > 0)

    def log_variance(self) -> tuple[Floats, Floats]:
        """An unbiased estimate of log σ² and its variance, which are arbitrary if uninformative."""
        half, place = np.unique(np.where(self.df > 0, self.df / 2, 1), return_inverse=True)
        log = 2 * np.log(np.where(self.informative, self.sd, 1))
        return log + (np.log(half) - digamma(half))[place], zeta(2, half)[place]


@dataclass(frozen=True)
class VariancePrior:
    """s₀ and d₀ for each group. s₀ is NaN where no unit shows any spread."""

    sd: Floats
    df: Floats
    total_df: Floats

    @classmethod
    def learn(cls, table: Chunks[Spreads], pooled: Bools | bool = False) -> VariancePrior:
        """Match the mean and variance of log s², giving less weight to units with few values.

        The groups marked `pooled` get the usual pooled variance, as do those whose variances
        differ no more than chance allows.
        """
        weight, squared_weight, first, second, noise, total_df, tied_df, tied = table.reduce(
            _log_sums
        )
        known = weight > 0
        weight = np.where(known, weight, 1)
        mean = np.where(known, first / weight, np.nan)
        spare = weight - squared_weight / weight
        excess = (second - first * mean - noise * spare / weight) / np.maximum(spare, 1e-9)
        varied = (spare > 1e-9) & (excess > 2 / MOST_DF) & np.logical_not(pooled)
        half = _inverse_trigamma(np.where(varied, excess, 2 / MOST_DF))
        rough = np.exp(mean / 2)
        squares = table.reduce(lambda spreads: _squares(spreads, rough))
        # Values can tie by chance, and the units whose values did not then overstate the variance.
        if_varied = np.exp(digamma(half)) / half * weight / (weight + tied)
        if_pooled = squares / np.maximum(total_df + tied_df, 1)
        return cls(rough * np.sqrt(np.where(varied, if_varied, if_pooled)), 2 * half, total_df)

    def moderated_sd(self, spreads: Spreads) -> Floats:
        """The moderated sd, widened so that a normal 95% interval is as long as Student's.

        >>> prior = VariancePrior(np.array([2.0]), np.array([4.0]), np.array([100.0]))
        >>> two_close = Spreads(Groups(np.zeros(1, int), 1), np.array([0.01]), np.array([1.0]))
        >>> prior.moderated_sd(two_close).round(2).tolist()
        [2.35]
        """
        broadcast = spreads.groups.broadcast
        own = np.where(spreads.informative, spreads.df, 0)
        df = own + broadcast(self.df)
        own_part = np.sqrt(own / df) * np.where(own > 0, spreads.sd, 0)
        sd = np.hypot(own_part, np.sqrt(broadcast(self.df) / df) * broadcast(self.sd))
        sd = np.minimum(sd, self._largest_sd(spreads))
        # The table cannot know a variance better than all of its values together do.
        return sd * student_widening(np.minimum(df, broadcast(self.total_df)))

    def _largest_sd(self, spreads: Spreads) -> Floats:
        """A limit on how far a small variance is raised.

        The inverse χ² prior has almost no left tail, so when variances span orders of magnitude it
        raises the smallest a hundredfold. The normal prior for log σ² with the same mean m and
        variance τ² does not. Its posterior mode θ solves θ − m = k (s² exp(−θ) − 1) for k = d τ²/2.
        """
        half, used = self.df / 2, spreads.informative
        mean = spreads.groups.broadcast(2 * np.log(self.sd) + np.log(half) - digamma(half))
        k = np.where(used, spreads.df, 1) * spreads.groups.broadcast(zeta(2, half)) / 2
        sd = np.where(used, spreads.sd, 1)
        mode = mean - k + wrightomega(np.log(k) + k + 2 * np.log(sd) - mean)
        return np.where(used, np.maximum(np.sqrt(LEEWAY) * np.exp(mode / 2), sd), np.inf)


def student_widening(df: Floats) -> Floats:
    """Student's 97.5% point over the normal's, on at least one degree of freedom."""
    return np.exp(np.interp(1 / np.maximum(df, 1), *_log_widening()))


def _log_sums(spreads: Spreads) -> Floats:
    groups, used = spreads.groups, spreads.informative
    log, noise = spreads.log_variance()
    # One over the variance of the squared deviation: log χ² has a long left tail on few df.
    df, place = np.unique(np.maximum(spreads.df, 1), return_inverse=True)
    counts = (spreads.df > 0) / (3 * zeta(4, df / 2)[place] + (noise + USUAL_SPREAD) ** 2)
    weight = counts * used
    terms = weight, weight**2, weight * log, weight * log**2, weight * noise
    return np.array(
        [*map(groups.sum, (*terms, spreads.df * used, spreads.df * ~used, counts * ~used))]
    )


def _squares(spreads: Spreads, unit: Floats) -> Floats:
    squares = spreads.df * (spreads.sd / spreads.groups.broadcast(unit)) ** 2
    return spreads.groups.sum(np.where(spreads.informative, squares, 0))


def _inverse_trigamma(value: Floats) -> Floats:
    """Newton's method on 1/ψ′, which is convex and nearly a line, so it converges from above."""
    x = 0.5 + 1 / value
    for _ in range(20):
        trigamma = zeta(2, x)
        x = x - trigamma * (1 - trigamma / value) / (2 * zeta(3, x))
    return x


@cache
def _log_widening() -> tuple[Floats, Floats]:
    """log(Student's 97.5% point / the normal's) against 1/df, to about 1e-6 when interpolated."""
    inverse = np.linspace(0, 1, 513)
    return inverse, np.append(0, np.log(stdtrit(1 / inverse[1:], 0.975) / ndtri(0.975)))
