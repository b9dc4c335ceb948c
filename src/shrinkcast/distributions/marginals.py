"""The distribution of each unit by itself, for a block of units at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkcast.distributions.quantiles import Tail, quantile_from, tail_sides
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.normal import FURTHEST, bell, cdf

Pair = tuple[Floats, Floats]
Normals = tuple[Floats, Floats, Floats]
"""The weights, means and sds of a few normal components, which lie along the first axis."""

FAR_TAIL = 1e-6
ROOT_TWO_PI = (2 * np.pi) ** 0.5
MOST_RANKED = 3
"""The most components that stand for a unit when units are compared."""


class Components(NamedTuple):
    """The weights and the first three cumulants of a mixture's components."""

    weight: Floats
    mean: Floats
    variance: Floats
    third: Floats


class Marginals(ABC):
    """Every argument and every result has one value a unit."""

    @abstractmethod
    def moments(self) -> Pair:
        """The mean and the standard deviation."""

    @abstractmethod
    def logpdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def tail(self, y: Floats, upper: bool) -> Floats:
        """P(unit ≤ y), or P(unit > y) if `upper`."""

    @abstractmethod
    def ppf(self, q: Floats) -> Floats: ...

    def quantiles(self, probabilities: Sequence[float], units: int) -> Sequence[Floats] | Floats:
        """The same few quantiles of each of its `units`."""
        return [self.ppf(np.full(units, q)) for q in probabilities]

    def cdf(self, y: Floats) -> Floats:
        return self.tail(y, upper=False)

    def sf(self, y: Floats) -> Floats:
        return self.tail(y, upper=True)

    def as_normals(self) -> Normals:
        """A normal approximation, on any increasing scale, that is good enough to rank by."""
        mean, sd = self.moments()
        return np.ones((1, mean.size)), mean[None], sd[None]


class FiniteMixture(Marginals):
    """Marginals whose arrays are (components, units). A weight may be shared by all the units."""

    @abstractmethod
    def components(self) -> Components: ...

    @abstractmethod
    def draw(self, chosen: Ints, generator: np.random.Generator) -> Floats:
        """A draw from each of the `chosen` components, which are (draws, units)."""

    def at_scores(self, chosen: Ints, z: Floats, generator: np.random.Generator) -> Floats:
        """The same as `draw`, but at the quantiles that have these normal scores."""
        raise NotImplementedError("only a table's rows share effects")

    def forecast(self, size: Floats) -> FiniteMixture:
        """A measurement of these values, with this standard error, or this size for a count."""
        raise NotImplementedError("only true values are measured again")


def average(weight: Floats, values: Floats) -> Floats:
    """Σₖ weightₖ valuesₖ, for weights of shape (components, units) or (components, 1)."""
    return weight[:, 0] @ values if weight.shape[1] == 1 else np.einsum("kn,kn->n", weight, values)


def log_average(weight: Floats, log_values: Floats) -> Floats:
    """log Σₖ weightₖ exp(log_valuesₖ), without underflow."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.log(weight) + log_values
        top = np.maximum(terms.max(axis=0), -np.finfo(float).max)
        return top + np.log(np.exp(terms - top).sum(axis=0))


def mixture_moments(weight: Floats, mean: Floats, variance: Floats) -> Pair:
    """The mean and variance of each unit's mixture."""
    centre = average(weight, mean)
    squares = mean - centre
    squares *= squares
    squares += variance
    return centre, average(weight, squares)


def chosen_values(values: Floats, chosen: Ints) -> Floats:
    """The (components, units) values of the (draws, units) chosen components."""
    return values[chosen, np.arange(chosen.shape[1]) if values.shape[1] > 1 else 0]


@dataclass(frozen=True)
class NormalMixture(FiniteMixture):
    """location + scale · Σₖ weightₖ N(meanₖ, varianceₖ)."""

    weight: Floats
    mean: Floats
    variance: Floats
    location: Floats
    scale: Floats
    noise_factor: Floats | None = None
    """What each component multiplies a measurement's variance by, if that is not known."""
    finite_moments: Ints | None = None
    """For components that stand for a tail so heavy that a unit has no mean, or no variance."""
    precision: type = float
    """That in which the components were made. Quantiles need no more."""

    @classmethod
    def single(cls, mean: Floats, sd: Floats) -> NormalMixture:
        """One normal a unit."""
        ones = np.ones((1, mean.size))
        return cls(ones[:, :1], 0 * ones, ones, mean, sd)

    def forecast(self, size: Floats) -> NormalMixture:
        noise = (size / self.scale) ** 2
        if self.noise_factor is not None:
            noise = noise * self.noise_factor
        return replace(self, variance=self.variance + noise)

    def updated(self, y: Floats, se: Floats) -> NormalMixture:
        """The posterior after measuring each unit as y. One whose y is NaN stays as it is."""
        seen = ~np.isnan(y)
        noise = np.where(seen, se / self.scale, 1) ** 2
        total = self.variance + noise * (1 if self.noise_factor is None else self.noise_factor)
        surprise = np.where(seen, (y - self.location) / self.scale - self.mean, 0)
        logs = -seen.astype(float) * (surprise**2 / total + np.log(total)) / 2
        weight = self.weight * np.exp(logs - log_average(self.weight, logs))
        gain = seen * self.variance / total
        mean, variance = self.mean + gain * surprise, self.variance * (1 - gain)
        return replace(self, weight=weight, mean=mean, variance=variance)

    def components(self) -> Components:
        mean = self.location + self.scale * self.mean
        weight = np.broadcast_to(self.weight, mean.shape)
        return Components(weight, mean, self.scale**2 * self.variance, np.zeros(mean.shape))

    def draw(self, chosen: Ints, generator: np.random.Generator) -> Floats:
        return self.at_scores(chosen, generator.standard_normal(chosen.shape), generator)

    def at_scores(self, chosen: Ints, z: Floats, generator: np.random.Generator) -> Floats:
        sd = chosen_values(np.sqrt(self.variance), chosen)
        return self.location + self.scale * (chosen_values(self.mean, chosen) + sd * z)

    def moments(self) -> Pair:
        mean, variance = mixture_moments(self.weight, self.mean, self.variance)
        if self.finite_moments is not None:
            mean[self.finite_moments < 1] = variance[self.finite_moments < 2] = np.nan
        return self.location + self.scale * mean, self.scale * np.sqrt(variance)

    def _z(self, y: Floats) -> Floats:
        return ((y - self.location) / self.scale - self.mean) / np.sqrt(self.variance)

    def logpdf(self, y: Floats) -> Floats:
        log_values = -(self._z(y) ** 2 + np.log(2 * np.pi * self.variance)) / 2
        return log_average(self.weight, log_values) - np.log(self.scale)

    def tail(self, y: Floats, upper: bool) -> Floats:
        return np.minimum(average(self.weight, ndtr(-self._z(y) if upper else self._z(y))), 1)

    def ppf(self, q: Floats) -> Floats:
        side, probability = tail_sides(q)
        return self._solved(side[None], probability[None])[0]

    def quantiles(self, probabilities: Sequence[float], units: int) -> Floats:
        return self._solved(*tail_sides(np.array(probabilities)[:, None]))

    def _solved(self, side: Floats, probability: Floats) -> Floats:
        """Several quantiles of each unit in one search. The arguments are (quantiles, units)."""
        origin, score = average(self.weight, self.mean), ndtri(probability)
        if len(self.mean) == 1:
            return self.location + self.scale * (origin + side * score * np.sqrt(self.variance))
        # The far tails would underflow in single precision.
        precision = self.precision if probability.min() > FAR_TAIL else float
        side, probability, score = (each.astype(precision) for each in (side, probability, score))
        if (probability == probability[0]).all():
            probability, score = probability[:1], score[:1]
        # Numbers that are about to underflow are slow, so weights are kept clear of them.
        weight = self.weight.astype(precision)[:, None] + probability * np.finfo(precision).eps / 16
        sd = np.sqrt(self.variance, dtype=precision)[:, None]
        mean: Floats = (self.mean - origin).astype(precision)[:, None] * side
        with np.errstate(all="ignore"):
            # The quantile is no higher than where one component alone holds the whole tail. A
            # logistic curve, scaled to be right for a weight of 1, finds that well enough.
            reach = np.log(weight / probability - 1) * (score / np.log(1 / probability - 1))
            own = mean + reach * sd
            start, reach = np.fmin.reduce(own), score * sd
            start = np.fmin(start, (weight * reach).sum(axis=0), out=start).ravel()
            own = np.add(mean, reach, out=own).reshape(len(own), -1)
        weights, steepness = np.empty((2, *mean.shape), precision)
        weights[:], steepness[:] = weight, 1 / sd
        arrays = (each.reshape(own.shape) for each in (weights, mean, steepness))
        if probability.size > 1:
            probability = np.broadcast_to(probability, mean.shape[1:])
        found = quantile_from(start, _normal_tail, probability.ravel(), own, *arrays)
        return self.location + self.scale * (origin + side * found.reshape(len(side), -1))

    def as_normals(self) -> Normals:
        weight, mean, variance = self.weight, self.mean, self.variance
        if len(mean) > MOST_RANKED:
            mean, variance = np.array(mixture_moments(weight, mean, variance))[:, None]
            weight = np.ones((1, 1))
        weight = np.broadcast_to(weight, mean.shape)
        return weight, self.location + self.scale * mean, self.scale * np.sqrt(variance)


def _normal_tail(y: Floats, weight: Floats, mean: Floats, steepness: Floats) -> Tail:
    """That of a mixture of normals, whose `steepness` is 1/sd."""
    z = y - mean
    z *= steepness
    density = bell(z.clip(-FURTHEST[z.itemsize], FURTHEST[z.itemsize], out=z))
    mass = average(weight, cdf(z, density))
    density *= steepness
    height = average(weight, density)
    density *= z
    density *= steepness
    return Tail(mass, height / ROOT_TWO_PI, -average(weight, density) / height)
