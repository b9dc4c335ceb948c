"""Blocks of units whose rates are mixtures of betas or gammas, and their next counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkcast.distributions.counts.families import Family
from shrinkcast.distributions.marginals import (
    MOST_RANKED,
    ROOT_TWO_PI,
    Components,
    FiniteMixture,
    Normals,
    Pair,
    average,
    chosen_values,
    log_average,
    mixture_moments,
)
from shrinkcast.distributions.quantiles import (
    Tail,
    continuous_quantile,
    tail_sides,
    whole_quantile,
)
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.log_odds import LogOdds
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.normal import bell

LARGEST_COUNT = 2.0**52
LEAST_APPROXIMATED = 1e-4
"""A quantile further out than this is found from exact tails."""


@dataclass(frozen=True)
class RateMixture(FiniteMixture):
    """Σₖ weightₖ Family(aₖ, bₖ), with arrays of (components, units)."""

    family: Family
    weight: Floats
    a: Floats
    b: Floats

    def take(self, units: Ints) -> RateMixture:
        """Some of the units, in their order."""
        if units.size == self.a.shape[1]:
            return self
        weight, a, b = (array.take(units, axis=1) for array in (self.weight, self.a, self.b))
        return replace(self, weight=weight, a=a, b=b)

    def components(self) -> Components:
        return Components(self.weight, *self.family.cumulants(self.a, self.b))

    def draw(self, chosen: Ints, generator: np.random.Generator) -> Floats:
        a, b = chosen_values(self.a, chosen), chosen_values(self.b, chosen)
        return self.family.draw(a, b, generator)

    def at_scores(self, chosen: Ints, z: Floats, generator: np.random.Generator) -> Floats:
        a, b = chosen_values(self.a, chosen), chosen_values(self.b, chosen)
        return self.family.inverse_cdf(a, b, ndtr(z.clip(-7, 7)))

    def forecast(self, size: Floats) -> CountMixture:
        return CountMixture(self, size)

    def moments(self) -> Pair:
        mean, variance = mixture_moments(self.weight, *self.family.moments(self.a, self.b))
        return mean, np.sqrt(variance)

    def logpdf(self, y: Floats) -> Floats:
        outside = (y < 0) | (y > self.family.top) | np.isinf(y)
        logs = self.family.logpdf(self.a, self.b, np.where(outside, 0.5, y))
        return np.where(outside, -np.inf, log_average(self.weight, logs))

    def tail(self, y: Floats, upper: bool) -> Floats:
        if not y.any():
            return np.full(y.size, float(upper))
        tails = self.family.tail(self.a, self.b, y.clip(0, self.family.top), upper)
        return np.minimum(average(self.weight, tails), 1)

    @cached
    def _links(self) -> LogOdds:
        return self.family.on_link_scale(self.a, self.b)

    def ppf(self, q: Floats) -> Floats:
        """Quantiles are solved for on the link scale, where a rate near 0 or 1 keeps its digits."""
        family, (side, probability) = self.family, tail_sides(np.where(q % 1 == 0, 0.5, q))
        links = self._links._replace(mode=side * self._links.mode, side=side * self._links.side)

        def tail(y: Floats, _: Floats, weight: Floats, *arrays: Floats) -> Tail:
            a, b, side, probability, *links = arrays
            mass, density, slope = LogOdds(*links).lower_tail(y)
            exact = np.flatnonzero(np.isnan(mass) | (probability < LEAST_APPROXIMATED))
            if exact.size:
                link, upper = (side * y)[exact % y.size], side[exact % y.size] < 0
                mass.put(exact, family.link_tail(a.take(exact), b.take(exact), link, upper))
            density *= weight
            height = density.sum(axis=0)
            return Tail(average(weight, mass), height, average(density, slope) / height)

        low, high = links.bounds(probability)
        start = average(self.weight, links.rough_quantile(ndtri(probability)))
        bounds = np.clip([low, start.clip(low, high), high], -700, 700)
        middle, *each_unit = (
            np.broadcast_to(array, (*array.shape[:-1], low.size))
            for array in (np.eye(3)[:, 1:2], side, probability)
        )
        arrays = self.weight, self.a, self.b, *each_unit, *links
        link = side * continuous_quantile(tail, probability, bounds, middle, *arrays)
        return np.where(q == 0, 0, np.where(q == 1, family.top, family.rate(link)))

    def as_normals(self) -> Normals:
        """On a cube-root scale, where gammas are nearly normal (Wilson and Hilferty, 1931)."""
        weight, (mean, variance) = self.weight, self.family.moments(self.a, self.b)
        if len(mean) > MOST_RANKED:
            mean, variance = np.array(mixture_moments(weight, mean, variance))[:, None]
            weight = np.ones_like(mean)
        centre, sd = _cube_root(mean, variance)
        if self.family.top == 1:
            rest, rest_sd = _cube_root(np.maximum(1 - mean, 1e-16), variance)
            centre, sd = centre - rest, sd + rest_sd
        return weight, centre, sd


def _cube_root(mean: Floats, variance: Floats) -> Pair:
    """Roughly the mean and sd of the cube root of a gamma with these moments."""
    spread = variance / (9 * mean * mean)
    root = np.cbrt(mean)
    return root / (1 + spread), root * np.sqrt(spread) / (1 + spread) ** 0.5


@dataclass(frozen=True)
class CountMixture(FiniteMixture):
    """The count that each of the `rates` gives in its `size`."""

    rates: RateMixture
    size: Floats

    def components(self) -> Components:
        rates = self.rates
        return Components(rates.weight, *rates.family.cumulants(rates.a, rates.b, self.size))

    def draw(self, chosen: Ints, generator: np.random.Generator) -> Floats:
        return self.rates.family.draw_count(
            self.rates.draw(chosen, generator), self.size, generator
        )

    def at_scores(self, chosen: Ints, z: Floats, generator: np.random.Generator) -> Floats:
        """The scores are those of the rates."""
        rates = self.rates.at_scores(chosen, z, generator)
        return self.rates.family.draw_count(rates, self.size, generator)

    def moments(self) -> Pair:
        mean, variance = mixture_moments(*self.components()[:3])
        return mean, np.sqrt(variance)

    def as_normals(self) -> Normals:
        """A count that is certain is still ranked."""
        weight, mean, sd = super().as_normals()
        return weight, mean, np.maximum(sd, 1e-6)

    def logpdf(self, y: Floats) -> Floats:
        rates = self.rates
        possible = possible_counts(rates.family, y, self.size)
        logs = rates.family.logpmf(rates.a, rates.b, np.where(possible, y, 0), self.size)
        impossible = np.where(np.isnan(y), np.nan, -np.inf)
        return np.where(possible, log_average(rates.weight, logs), impossible)

    def tail(self, y: Floats, upper: bool) -> Floats:
        inside = np.flatnonzero((y >= 0) & (y < self.rates.family.most(self.size)))
        rates, tail = self.rates.take(inside), np.where(np.isnan(y), np.nan, (y < 0) == upper)
        if inside.size:
            at, size = np.floor(y[inside]), self.size[inside]
            tails = rates.family.count_tail(rates.a, rates.b, at, size, upper)
            tail[inside] = np.minimum(average(rates.weight, tails), 1)
        return tail

    def ppf(self, q: Floats) -> Floats:
        """The least count whose cdf reaches q."""
        most = self.rates.family.most(self.size)
        z = ndtri(np.nan_to_num(q[:1] if q.min() == q.max() else q).clip(1e-300, 1 - 1e-16))
        last = np.where((q > 0) & (q < 1), np.minimum(most, LARGEST_COUNT), 0)
        found = whole_quantile(
            lambda units, y: self._reaches(units, y, q[units]), self._cornish_fisher(z), last
        )
        return np.where(q < 1, found, np.where(q == 1, most, np.nan))

    def _cornish_fisher(self, z: Floats) -> Floats:
        weight, mean, variance, third = self.components()
        sd = np.sqrt(variance)
        skew = (third / (variance + 1e-300)).clip(-3 * sd, 3 * sd)
        return np.ceil(average(weight, mean + sd * z + skew * (z * z - 1) / 6) - 0.5)

    def _reaches(self, units: Ints, y: Floats, q: Floats) -> Bools:
        """Whether cdf(y) ≥ q. The exact cdf is needed only where the rough one is too near q."""
        rates, size = self.rates.take(units), self.size[units]
        z, error = rates.family.rough_count_cdf(rates.a, rates.b, y, size)
        rough = average(rates.weight, ndtr(z))
        doubt = average(rates.weight, _widest_change(z, error)) + 1e-15
        reaches, near = rough >= q, np.flatnonzero(np.abs(rough - q) <= doubt)
        if near.size:
            exact = CountMixture(rates.take(near), size[near]).cdf(y[near])
            # The allowance for rounding lets ppf(cdf(y)) be y.
            reaches[near] = exact >= q[near] * (1 - 1e-8 * (1 - q[near]) - 1e-15)
        return reaches


def _widest_change(z: Floats, error: Floats) -> Floats:
    """A bound on how far Φ moves when z moves by `error`."""
    nearest = np.maximum(np.abs(z) - error, 0)
    return np.minimum(error * bell(nearest), ROOT_TWO_PI) / ROOT_TWO_PI


def possible_counts(family: Family, y: Floats, size: Floats) -> Bools:
    return np.isfinite(y) & (y >= 0) & (y <= family.most(size)) & (y == np.floor(y))
