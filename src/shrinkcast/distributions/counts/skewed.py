"""The distribution of a weighted sum of rates or of counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, ndtri, xlogy

from shrinkcast.distributions.marginals import (
    Components,
    FiniteMixture,
    Marginals,
    Pair,
    average,
    log_average,
    mixture_moments,
)
from shrinkcast.distributions.quantiles import Tail, quantile_from, tail_sides
from shrinkcast.numerics.arrays import Floats, Ints

LEAST_SKEW = 2e-3
"""A gamma with less skew than this has so large a shape that its cdf loses digits."""


@dataclass(frozen=True)
class SkewedMixture(FiniteMixture):
    """One unit: a mixture of shifted gammas (Pearson's type III) with given cumulants."""

    parts: Components
    ends: tuple[float, float]
    """The least and greatest possible values."""
    whole: bool
    """Whether to round to whole numbers."""

    def components(self) -> Components:
        return self.parts

    def moments(self) -> Pair:
        mean, variance = mixture_moments(*self.parts[:3])
        return mean, np.sqrt(variance)

    def _gammas(self) -> tuple[Floats, Floats, Floats]:
        """Each component is origin + scale · Gamma(shape), where the scale may be negative."""
        _, mean, variance, third = self.parts
        sd = np.sqrt(np.maximum(variance, 1e-200))
        skew = np.copysign(np.maximum(np.abs(third) / sd**3, LEAST_SKEW), third)
        shape, scale = 4 / skew**2, sd * skew / 2
        return mean - shape * scale, scale, shape

    def draw(self, chosen: Ints, generator: np.random.Generator) -> Floats:
        origin, scale, shape = (values[chosen, 0] for values in self._gammas())
        drawn = np.clip(origin + scale * generator.gamma(shape), *self.ends)
        return np.rint(drawn) if self.whole else drawn

    def tail(self, y: Floats, upper: bool) -> Floats:
        side, at = -1 if upper else 1, np.floor(y) + 0.5 if self.whole else y
        origin, scale, shape = self._gammas()
        tail = _lower_tail(side * at, self.parts.weight, side * origin, side * scale, shape)
        inside = np.minimum(tail.probability, 1)
        return np.where(y < self.ends[0], upper, np.where(y >= self.ends[1], not upper, inside))

    def logpdf(self, y: Floats) -> Floats:
        if self.whole:
            return log_mass(self, y)
        logs = log_average(self.parts.weight, _log_densities(y, *self._gammas()))
        return np.where((y < self.ends[0]) | (y > self.ends[1]), -np.inf, logs)

    def ppf(self, q: Floats) -> Floats:
        side, probability = tail_sides(q)
        origin, scale, shape = self._gammas()
        # Cantelli's inequality bounds a quantile, and the normal one serves as a start.
        mean, sd = self.moments()
        reach = 1 / np.sqrt(np.maximum(probability, 1e-300))
        bounds = side * mean + sd * np.array([-reach, ndtri(probability), np.ones_like(reach)])
        gammas = side * origin, side * scale, shape

        def tail(y: Floats) -> Tail:
            return _lower_tail(y, self.parts.weight, *gammas)

        found = side * quantile_from(bounds[1], tail, probability, bounds)
        found = np.clip(np.ceil(found - 0.5) if self.whole else found, *self.ends)
        return np.where(q == 0, self.ends[0], np.where(q == 1, self.ends[1], found))


def _log_densities(y: Floats, origin: Floats, scale: Floats, shape: Floats) -> Floats:
    at = (y - origin) / scale
    with np.errstate(invalid="ignore"):
        logs = xlogy(shape - 1, np.abs(at)) - at - gammaln(shape) - np.log(np.abs(scale))
    return np.where(at > 0, logs, -np.inf)


def _lower_tail(y: Floats, weight: Floats, origin: Floats, scale: Floats, shape: Floats) -> Tail:
    at = np.maximum((y - origin) / scale, 1e-300)
    below = np.where(scale > 0, gammainc(shape, at), gammaincc(shape, at))
    densities = np.exp(_log_densities(y, origin, scale, shape))
    with np.errstate(all="ignore"):
        slopes = np.where(densities > 0, densities * ((shape - 1) / at - 1) / scale, 0)
        density = average(weight, densities)
        return Tail(average(weight, below), density, average(weight, slopes) / density)


def log_mass(block: Marginals, y: Floats) -> Floats:
    """The log pmf of a distribution on whole numbers, from whichever tail has more digits."""
    below = block.cdf(y)
    mass = np.where(below < 0.5, below - block.cdf(y - 1), block.sf(y - 1) - block.sf(y))
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(mass, 0) * (y == np.floor(y)))
