"""Blocks of units whose rates are mixtures of betas or gammas, and their next counts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkcast.distributions.counts.families import Family, Pair
from shrinkcast.distributions.mixture import Marginals, average, log_average
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.beta_binomial import MOST_SUMMED

MOST_STEPS = 200
LARGEST_COUNT = 2.0**52
MOST_CHECKED = 100


def pooled_moments(weight: Floats, mean: Floats, variance: Floats) -> Pair:
    """The mean and variance of mixtures whose components lie along the first axis."""
    if len(mean) == 1:
        return mean[0], variance[0]
    centre = (weight * mean).sum(axis=0)
    return centre, (weight * (variance + (mean - centre) ** 2)).sum(axis=0)


@dataclass(frozen=True)
class RateMixture(Marginals):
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

    def average(self, values: Floats) -> Floats:
        return values[0] if len(values) == 1 else average(self.weight, values)

    def moments(self) -> Pair:
        mean, variance = pooled_moments(self.weight, *self.family.moments(self.a, self.b))
        return mean, np.sqrt(variance)

    def logpdf(self, y: Floats) -> Floats:
        outside = (y < 0) | (y > self.family.top) | np.isinf(y)
        logs = self.family.logpdf(self.a, self.b, np.where(outside, 0.5, y))
        return np.where(outside, -np.inf, log_average(self.weight, logs))

    def cdf(self, y: Floats) -> Floats:
        return self._tail(y, upper=False)

    def sf(self, y: Floats) -> Floats:
        return self._tail(y, upper=True)

    def _tail(self, y: Floats, upper: bool) -> Floats:
        if not y.any():
            return np.full(y.size, float(upper))
        tails = self.family.tail(self.a, self.b, y.clip(0, self.family.top), upper)
        return np.minimum(self.average(tails), 1)

    def ppf(self, q: Floats) -> Floats:
        own = self.family.link_quantile(self.a, self.b, q)
        return self.family.rate(own[0] if len(own) == 1 else self._solve(own, q))

    def _solve(self, own: Floats, q: Floats) -> Floats:
        """Newton's method on the link and probit scales, between the components' quantiles."""
        family, own = self.family, own.clip(-700, 700)
        low, high, link = own.min(axis=0), own.max(axis=0), self.average(own)
        live = np.flatnonzero((q > 0) & (q < 1))
        for step in range(MOST_STEPS):
            if live.size == 0:
                return np.where(q == 0, -np.inf, np.where(q == 1, np.inf, link))
            block, at = self.take(live), link[live]
            with np.errstate(all="ignore"):
                rate = family.rate(at)
                z = ndtri(block.cdf(rate))
                miss = z - ndtri(q[live])
                slope = np.exp(block.logpdf(rate) + z * z / 2) * rate * (1 - rate / family.top)
                newton = at - miss / (slope * np.sqrt(2 * np.pi))
            low[live[miss < 0]], high[live[miss > 0]] = at[miss < 0], at[miss > 0]
            ends, close = (low[live], high[live]), np.abs(miss) < 1e-4
            trusted = close | (newton > ends[0]) & (newton < ends[1]) & (step < 8 or step % 2 == 0)
            link[live] = np.where(trusted & np.isfinite(newton), newton, (ends[0] + ends[1]) / 2)
            live = live[~close & (ends[1] - ends[0] > 1e-11)]
        raise AccuracyError("a quantile of a rate did not converge")

    def as_normals(self) -> tuple[Floats, Floats, Floats]:
        """On a cube-root scale, where gammas are nearly normal (Wilson and Hilferty, 1931)."""
        mean, variance = self.family.moments(self.a, self.b)
        centre, sd = _cube_root(mean, variance)
        if self.family.top == 1:
            rest, rest_sd = _cube_root(np.maximum(1 - mean, 1e-16), variance)
            centre, sd = centre - rest, sd + rest_sd
        return self.weight, centre, sd


def _cube_root(mean: Floats, variance: Floats) -> Pair:
    """Roughly the mean and sd of the cube root of a gamma with these moments."""
    spread = variance / (9 * mean * mean)
    root = np.cbrt(mean)
    return root / (1 + spread), root * np.sqrt(spread / (1 + spread))


@dataclass(frozen=True)
class CountMixture(Marginals):
    """The count that each of the `rates` gives in its `size`."""

    rates: RateMixture
    size: Floats

    def moments(self) -> Pair:
        rates = self.rates
        mean, variance, _ = rates.family.cumulants(rates.a, rates.b, self.size)
        mean, variance = pooled_moments(rates.weight, mean, variance)
        return mean, np.sqrt(variance)

    def logpdf(self, y: Floats) -> Floats:
        rates = self.rates
        possible = possible_counts(rates.family, y, self.size)
        logs = rates.family.logpmf(rates.a, rates.b, np.where(possible, y, 0), self.size)
        impossible = np.where(np.isnan(y), np.nan, -np.inf)
        return np.where(possible, log_average(rates.weight, logs), impossible)

    def cdf(self, y: Floats) -> Floats:
        return self._tail(y, upper=False)

    def sf(self, y: Floats) -> Floats:
        return self._tail(y, upper=True)

    def _tail(self, y: Floats, upper: bool) -> Floats:
        inside = np.flatnonzero((y >= 0) & (y < self.rates.family.most(self.size)))
        rates, tail = self.rates.take(inside), np.where(np.isnan(y), np.nan, (y < 0) == upper)
        tails = rates.family.count_tail(
            rates.a, rates.b, np.floor(y[inside]), self.size[inside], upper
        )
        tail[inside] = np.minimum(rates.average(tails), 1)
        return tail

    def ppf(self, q: Floats) -> Floats:
        """The least count whose cdf reaches q. In a long table, a large one may be out by 1."""
        rates, most = self.rates, self.rates.family.most(self.size)
        z = ndtri(np.nan_to_num(q[:1] if q.min() == q.max() else q).clip(1e-300, 1 - 1e-16))
        z = np.broadcast_to(z, q.shape)
        guess = self._cornish_fisher(z)
        last = np.where((q > 0) & (q < 1), np.minimum(most, LARGEST_COUNT), 0)
        large = np.flatnonzero(np.minimum(guess, last - guess) > MOST_SUMMED)
        if large.size:
            block = CountMixture(rates.take(large), self.size[large])
            guess[large] = block._as_if_continuous(q[large], z[large])
        settled = (np.minimum(guess, last - guess) > MOST_SUMMED) & (q.size > MOST_CHECKED)
        found = _least(
            lambda units, y: self._reaches(units, y, q[units], z[units]), guess, last * ~settled
        )
        return np.where(q < 1, np.where(settled, guess, found), np.where(q == 1, most, np.nan))

    def _cornish_fisher(self, z: Floats) -> Floats:
        rates = self.rates
        mean, variance, third = rates.family.cumulants(rates.a, rates.b, self.size)
        sd = np.sqrt(variance)
        lean = (third / (variance + 1e-300)).clip(-3 * sd, 3 * sd)
        return np.ceil(rates.average(mean + sd * z + lean * (z * z - 1) / 6) - 0.5)

    def _as_if_continuous(self, q: Floats, z: Floats) -> Floats:
        """From betas or gammas with the moments of count/size, corrected for their greater skew."""
        rates, size = self.rates, self.size
        mean, variance, _ = rates.family.cumulants(rates.a, rates.b, size)
        a, b = rates.family.matching(mean / size, variance / size**2)
        rate = replace(rates, a=a, b=b).ppf(q)
        return np.ceil(size * rate - (1 - 2 * rate / rates.family.top) * (z * z - 1) / 6 - 0.5)

    def _reaches(self, units: Ints, y: Floats, q: Floats, probit: Floats) -> Bools:
        """Whether cdf(y) ≥ q. The exact cdf is needed only where the rough one is too near q."""
        rates, size = self.rates.take(units), self.size[units]
        z, error = rates.family.rough_count_cdf(rates.a, rates.b, y, size)
        least, most = (
            end[0] if len(end) == 1 else ndtri(np.minimum(rates.average(ndtr(end)), 1))
            for end in (z - error, z + error)
        )
        reaches = most >= probit
        near = np.flatnonzero(reaches & (least < probit))
        if near.size:
            exact = CountMixture(rates.take(near), size[near]).cdf(y[near])
            # The allowance for rounding lets ppf(cdf(y)) be y.
            reaches[near] = exact >= q[near] * (1 - 1e-8 * (1 - q[near]) - 1e-15)
        return reaches


def possible_counts(family: Family, y: Floats, size: Floats) -> Bools:
    return np.isfinite(y) & (y >= 0) & (y <= family.most(size)) & (y == np.floor(y))


def _least(holds: Callable[[Ints, Floats], Bools], guess: Floats, last: Floats) -> Floats:
    """The least whole number from 0 to `last` that `holds`, by doubling strides and halving."""
    found, units = last.copy(), np.flatnonzero(last > 0)
    fails, passes, trial = np.full(units.size, -1.0), last[units], guess[units]
    stride = 1.0
    while units.size:
        trial = np.minimum(np.maximum(trial, fails + 1), passes - 1)
        held = holds(units, trial)
        fails, passes = np.where(held, fails, trial), np.where(held, trial, passes)
        found[units] = passes
        step = np.minimum(stride, np.floor((passes - fails) / 2))
        trial, stride = np.where(held, passes - step, fails + step), 2 * stride
        going = np.flatnonzero(passes - fails > 1)
        units, fails, passes, trial = units[going], fails[going], passes[going], trial[going]
    return found
