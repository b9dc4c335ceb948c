"""Weighted sums of rates or of counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, xlogy

from shrinkcast.distributions.base import Distribution, Summary
from shrinkcast.distributions.counts.discrete import Discrete
from shrinkcast.distributions.counts.families import Pair
from shrinkcast.distributions.counts.marginals import pooled_moments
from shrinkcast.distributions.mixture import Marginals, log_average
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

LEAST_SKEW = 2e-3
HALVINGS = 70


@dataclass(frozen=True)
class SkewedMixture(Marginals):
    """One unit: a mixture of shifted gammas (Pearson's type III) with given cumulants."""

    weight: Floats
    cumulants: Floats
    """(3, components, 1)."""
    ends: tuple[float, float]
    """The least and greatest possible values."""
    whole: bool
    """Whether to round to whole numbers."""

    def moments(self) -> Pair:
        mean, variance = pooled_moments(self.weight, *self.cumulants[:2])
        return mean, np.sqrt(variance)

    def _gammas(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Each component's shape, its signed scale, and the gamma variate that gives y."""
        mean, variance, third = self.cumulants
        sd = np.sqrt(np.maximum(variance, 1e-200))
        skew = np.copysign(np.maximum(np.abs(third) / sd**3, LEAST_SKEW), third)
        shape, scale = 4 / skew**2, sd * skew / 2
        return shape, scale, shape + (y - mean) / scale

    def _tail(self, y: Floats, upper: bool) -> Floats:
        shape, scale, at = self._gammas(np.floor(y) + 0.5 if self.whole else y)
        at = np.maximum(at, 0)
        tails = np.where((scale > 0) == upper, gammaincc(shape, at), gammainc(shape, at))
        tail = np.minimum(self.weight[:, 0] @ tails, 1)
        return np.where(y < self.ends[0], upper, np.where(y >= self.ends[1], not upper, tail))

    def cdf(self, y: Floats) -> Floats:
        return self._tail(y, upper=False)

    def sf(self, y: Floats) -> Floats:
        return self._tail(y, upper=True)

    def logpdf(self, y: Floats) -> Floats:
        if self.whole:
            return log_mass(self, y)
        shape, scale, at = self._gammas(y)
        logs = xlogy(shape - 1, np.abs(at)) - at - gammaln(shape) - np.log(np.abs(scale))
        outside = (at <= 0) | (y < self.ends[0]) | (y > self.ends[1])
        return log_average(self.weight, np.where(outside, -np.inf, logs))

    def ppf(self, q: Floats) -> Floats:
        """By halving, between the bounds that Chebyshev's inequality gives."""
        mean, sd = self.moments()
        reach = sd / np.sqrt(np.maximum(np.minimum(q, 1 - q), 1e-16)) + self.whole
        low, high = mean - reach, mean + reach
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = np.where(self.cdf(middle) < q, [middle, high], [low, middle])
        found = np.clip(np.floor(high) if self.whole else high, *self.ends)
        return np.where(q == 0, self.ends[0], np.where(q == 1, self.ends[1], found))


def log_mass(block: Marginals, y: Floats) -> Floats:
    """The log pmf of a distribution on whole numbers, from whichever tail has more digits."""
    below = block.cdf(y)
    mass = np.where(below < 0.5, below - block.cdf(y - 1), block.sf(y - 1) - block.sf(y))
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(mass, 0) * (y == np.floor(y)))


class Total(Distribution):
    """A sum of units, as one unit."""

    def __init__(self, mixture: SkewedMixture) -> None:
        self.mixture, self.groups = mixture, Groups(np.zeros(1, dtype=np.intp), 1)

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return np.array(summary(self.mixture, *arguments))

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        weight = self.mixture.weight[:, 0]
        chosen = generator.choice(weight.size, count, p=weight)
        shape, scale, at_zero = (values[chosen] for values in self.mixture._gammas(np.zeros(1)))
        drawn = np.clip((generator.gamma(shape) - at_zero) * scale, *self.mixture.ends)
        return np.rint(drawn) if self.mixture.whole else drawn

    def log_joint(self, y: Floats) -> float:
        return 0.0 if np.isnan(y[0]) else float(self.mixture.logpdf(y)[0])

    def total(self, weights: Floats) -> Distribution:
        old, (factor,) = self.mixture, weights
        cumulants = old.cumulants * factor ** np.arange(1, 4)[:, None, None]
        low, high = sorted(end * factor for end in old.ends)
        return total_of(
            old.weight[:, 0], cumulants[..., 0], (low, high), old.whole and factor**2 == 1
        )


class WholeTotal(Total, Discrete):
    """A sum or difference of counts."""


def total_of(weight: Floats, cumulants: Floats, ends: tuple[float, float], whole: bool) -> Total:
    """From the weights of some nodes and the (3, nodes) cumulants of the sum at each."""
    mixture = SkewedMixture(weight[:, None], cumulants[:, :, None], ends, bool(whole))
    return (WholeTotal if whole else Total)(mixture)


def range_of_sum(
    weights: Floats, most: Floats | float, counts: bool
) -> tuple[tuple[float, float], bool]:
    """The `ends` and `whole` of a sum of units that lie from 0 to `most`, with no zero weight."""
    reach = weights * most
    whole = counts and bool(np.all(np.abs(weights) == 1))
    return (reach[reach < 0].sum(), reach[reach > 0].sum()), whole
