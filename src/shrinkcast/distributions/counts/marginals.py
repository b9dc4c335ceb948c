"""Blocks of units whose rates are mixtures of betas or gammas, and their next counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkcast.distributions.counts.families import Family, Triple
from shrinkcast.distributions.counts.search import least_count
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
from shrinkcast.distributions.quantiles import Tail, halley_step, quantile_from, tail_sides
from shrinkcast.numerics import normal
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.log_odds import LogOdds
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.normal import bell

LARGEST_COUNT, COMPONENTS_AT_ONCE = 2.0**52, 36_000
CLOSE = 0.03
"""From a miss of this size, one of Halley's steps leaves a tenth of the error of `LogOdds`."""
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

    def ppf(self, q: Floats) -> Floats:
        return self.quantiles(q[None], q.size)[0]

    def quantiles(self, probabilities: Sequence[float] | Floats, units: int) -> Floats:
        """They are solved for on the link scale, where a rate near 0 or 1 keeps its digits."""
        family, q = self.family, np.reshape(probabilities, (len(probabilities), -1))
        side, probability = tail_sides(np.where(q % 1 == 0, 0.5, q))
        links = family.on_link_scale(self.a, self.b)
        arrays = [each.ravel() for each in np.broadcast_arrays(side, probability, np.arange(units))]

        def tail(*arrays: Any) -> Tail:
            return Tail(*_in_pieces(partial(self._tail, links), len(self.a), *arrays))

        with np.errstate(all="ignore"):
            found, narrowest = self._start(links, side, probability).reshape(2, -1)
            miss, step = halley_step(tail(found, *arrays), np.sqrt(-2 * np.log(arrays[1])))
            # One step is enough for most, if it is short beside even the narrowest component.
            short = np.maximum(np.abs(miss), np.abs(step) / narrowest) < CLOSE
            left = np.flatnonzero(~short | (arrays[1] < LEAST_APPROXIMATED))
            found += np.nan_to_num(step)
        if left.size:
            arrays = [each[left] for each in arrays]
            bounds = (arrays[0] * links.take(arrays[2]).bounds(arrays[1])).clip(-700, 700)
            start = np.minimum(found[left], bounds.max(axis=0))
            found[left] = quantile_from(start, tail, arrays[1], bounds, *arrays)
        rate = family.rate(side * found.reshape(len(q), -1))
        return np.where(q == 0, 0, np.where(q == 1, family.top, rate))

    def _start(self, links: LogOdds, side: Floats, probability: Floats) -> Floats:
        """A guess at each quantile of side · link, and the least scale of a component there.

        Each component is taken as the normal that has its quantile and its density there.
        """
        weight, z = self.weight.astype(np.float32), ndtri(probability).astype(np.float32)[:, None]
        mirror = side.astype(np.float32)[:, None]
        own, sd = side[:, None] * links.rough_quantile(mirror * z), links.rough_slope(mirror * z)
        start = np.einsum("kn,qkn->qn", self.weight, own)
        score = (start[:, None] - own).astype(np.float32) / sd + z
        density = bell(score)
        mass = np.einsum("kn,qkn->qn", weight, normal.cdf(score, density))
        density *= weight / ROOT_TWO_PI / sd
        height = density.sum(axis=1)
        slope = np.einsum("qkn,qkn->qn", density, score / sd) / -height
        step = halley_step(Tail(mass, height, slope), np.sqrt(-2 * np.log(probability)))[1]
        start = np.fmin(np.fmax(start + step, own.min(axis=1)), own.max(axis=1))
        return np.array([start.clip(-700, 700), sd.min(axis=1)])

    def _tail(
        self, links: LogOdds, y: Floats, side: Floats, probability: Floats, units: Ints
    ) -> list[Floats]:
        """The `Tail` of side · link at y."""
        weight = self.weight.take(units, axis=1)
        mass, density, slope = links.take(units).lower_tail(y, side)
        exact = np.flatnonzero(np.isnan(mass) | (probability < LEAST_APPROXIMATED))
        mass = mass.astype(float)
        if exact.size:
            component, at = np.divmod(exact, y.size)
            a, b = self.a[component, units[at]], self.b[component, units[at]]
            mass.put(exact, self.family.link_tail(a, b, (side * y)[at], side[at] < 0))
        density *= weight.astype(np.float32)
        height = density.sum(axis=0)
        return [average(weight, mass), height, average(density, slope) / height]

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
        return self._components

    @cached
    def _components(self) -> Components:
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
        return self.quantiles(q[None], q.size)[0]

    def quantiles(self, probabilities: Sequence[float] | Floats, units: int) -> Floats:
        """The least counts whose cdfs reach them."""
        q = np.reshape(probabilities, (len(probabilities), -1))
        most = self.rates.family.most(self.size)
        guess = self._cornish_fisher(ndtri(np.nan_to_num(q).clip(1e-300, 1 - 1e-16)))
        last = np.where((q > 0) & (q < 1), np.minimum(most, LARGEST_COUNT), 0)
        # The allowance for rounding lets ppf(cdf(y)) be y.
        target = q * (1 - 1e-8 * (1 - q) - 1e-15) + 0 * last
        found = least_count(self._around, target.ravel(), guess.ravel(), last.ravel())
        return np.where(q < 1, found.reshape(last.shape), np.where(q == 1, most, np.nan))

    def _cornish_fisher(self, z: Floats) -> Floats:
        weight, mean, variance, third = self._components
        sd = np.sqrt(variance)
        skew = (third / (variance * sd + 1e-300)).clip(-3, 3) * sd
        mean, sd, skew = (average(weight, each) for each in (mean, sd, skew))
        return np.floor(mean + sd * z + skew * ((z * z - 1) / 6))

    def _around(self, sought: Ints, y: Floats, target: Floats, sure: bool) -> Triple:
        """See `Around`. The exact cdf is needed only where the rough one is too near the target."""
        rates, units = self.rates, sought % self.size.size
        precision: Any = np.float64 if sure else np.float32

        def rough(units: Ints, y: Floats) -> list[Floats]:
            weight, a, b = (
                each.take(units, 1).astype(precision) for each in (rates.weight, rates.a, rates.b)
            )
            z, error, *masses = rates.family.rough_count_cdf(a, b, y, self.size[units])
            # This bounds how far Φ moves when z moves by the error.
            doubt = (error * bell((np.abs(z) - error).clip(0, 12)) / ROOT_TWO_PI).clip(0, 1)
            return [average(weight, each) for each in (normal.cdf(z), doubt, *masses)]

        with np.errstate(all="ignore"):
            cdf, doubt, mass, next_mass = _in_pieces(rough, len(rates.a), units, y)
        miss, doubt = cdf - target, doubt + 16 * np.finfo(precision).eps
        if sure and (near := np.flatnonzero(np.abs(miss) <= doubt)).size:
            exact = CountMixture(rates.take(units[near]), self.size[units[near]]).cdf(y[near])
            miss[near], doubt[near] = exact - target[near], 0
        return miss, doubt, 0.999 * np.where(miss < 0, next_mass, mass)


def _in_pieces(function: Callable[..., Sequence[Floats]], depth: int, *arrays: Any) -> Floats:
    """Its results, from so few units of `depth` components at a time as suit the cache."""
    step = max(COMPONENTS_AT_ONCE // depth, 1)
    begins = range(0, arrays[0].size, step)
    return np.hstack([function(*(each[at : at + step] for each in arrays)) for at in begins])


def possible_counts(family: Family, y: Floats, size: Floats) -> Bools:
    return np.isfinite(y) & (y >= 0) & (y <= family.most(size)) & (y == np.floor(y))
