"""Counts that may be known only to lie in a range, under a beta or a gamma prior.

The likelihood of a range is the sum of its counts' probabilities. The posterior is then a mixture
of betas or gammas, one for each count, and is replaced by the one with its mean and variance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.counts.families import Family, Triple
from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics.arrays import Bools, Floats

ENDLESS = 2.0**52
"""The top of a range that has none. It is finite, so that rows can be averaged."""
MOST_SUMMED = 128
SMALLEST_TAIL = 1e-280
CUTS = np.array([0, 0.1, 0.3, 0.6, 0.85, 0.97, 0.997, 0.9999, 1])
STEP = 1e-4
"""Of the central differences, on the link scale and in the log of the variance."""
MOVES = STEP * np.array([[1, -1, 0, 0], [0, 0, 1, -1]])


def stand_in(low: Floats, high: Floats) -> Floats:
    """The count that is shown for a range, and steers the numerics: its middle, or its only end."""
    return np.where(high < ENDLESS, (low + high) / 2, low)


@dataclass(frozen=True)
class Observed:
    """Counts in their sizes. The methods are those of the `family`, and arrays broadcast."""

    family: Family
    count: Floats
    """It includes the `stand_in` of any range."""
    size: Floats
    ranges: Sequence[Floats] = ()
    """The least and the greatest count, and the part of the size that they were counted in. All
    three are 0 for an exact count, and they can be left out if every count is exact."""

    def log_kernel(self, a: Floats, b: Floats) -> Floats:
        """That of the `least` count, and what the rest of the range adds to it."""
        a, b, own = self._precise_enough(a, b)
        kernel = self.family.log_kernel(a, b, own.least, own.size)
        return own._with_ranges([kernel], a, b, lambda own, a, b: [own._rest(a, b)], True)[0]

    def scores(self, a: Floats, b: Floats) -> Pair:
        a, b, own = self._precise_enough(a, b)
        exact = self.family.scores(a, b, own.least, own.size)
        by_link, by_log_variance = own._with_ranges(exact, a, b, Observed._scores_of_rest, True)
        return by_link, by_log_variance

    def updated(self, a: Floats, b: Floats) -> Pair:
        exact = self.family.updated(a, b, self.count, self.size)
        a, b = self._with_ranges(exact, a, b, Observed._updated)
        return a, b

    def equivalent(self, a: Floats, b: Floats) -> Pair:
        """The exact count and size that would update this prior as the data do."""
        count, size = self._with_ranges([self.count, self.size], a, b, Observed._equivalent)
        return count, size

    def _precise_enough(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Observed]:
        """A long range's least count may be too unlikely for single precision."""
        if not len(self.ranges) or np.max(self.ranges[1] - self.ranges[0]) <= MOST_SUMMED:
            return a, b, self
        a, b, count, size, *ranges = (
            each.astype(float) for each in (a, b, self.count, self.size, *self.ranges)
        )
        return a, b, Observed(self.family, count, size, ranges)

    def _with_ranges(
        self,
        exact: Sequence[Floats],
        a: Floats,
        b: Floats,
        method: Callable[[Observed, Floats, Floats], Sequence[Floats]],
        added: bool = False,
    ) -> Sequence[Floats]:
        """The `exact` results, with the `method`'s `added` to them, or else in their place,
        wherever there is a range."""
        if not len(self.ranges) or not self.ranges[1].any():
            return exact
        # The last axis is of rows. Arrays that do not vary along it stay small.
        rows = np.flatnonzero(self.ranges[1].reshape(-1, self.ranges[1].shape[-1]).any(axis=0))
        shape = np.broadcast(a, b, self.count).shape
        a, b, count, size, *ranges = (
            array.take(rows, axis=-1) if np.shape(array)[-1:] == shape[-1:] else array
            for array in (a, b, self.count, self.size, *self.ranges)
        )
        results = exact if added else [np.broadcast_to(array, shape).copy() for array in exact]
        found = method(Observed(self.family, count, size, ranges), a, b)
        for result, values in zip(results, found, strict=True):
            own = result.take(rows, axis=-1)
            result[..., rows] = own + values if added else np.where(ranges[1] > 0, values, own)
        return results

    @property
    def least(self) -> Floats:
        """The count, with any range at its lower end."""
        return self.exact_part[0] + self.ranges[0] if len(self.ranges) else self.count

    @property
    def exact_part(self) -> Pair:
        low, high, size = self.ranges if len(self.ranges) else np.zeros((3, 1))
        return self.count - stand_in(low, high), self.size - size

    # The rest treat every count as having a range.

    def _rest(self, a: Floats, b: Floats) -> Floats:
        return in_range(self.family, self.family.updated(a, b, *self.exact_part), self.ranges)[0]

    def _scores_of_rest(self, a: Floats, b: Floats) -> Pair:
        a, b = a.astype(float), b.astype(float)
        link, variance = np.log(a / b), self.family.link_variance(a, b)
        along, wider = MOVES.reshape(2, 4, *[1] * max(link.ndim, self.count.ndim))
        moved = self._rest(*self.family.shapes(link + along, variance * np.exp(wider)))
        return (moved[0] - moved[1]) / (2 * STEP), (moved[2] - moved[3]) / (2 * STEP)

    def _updated(self, a: Floats, b: Floats) -> Pair:
        family, (a, b) = self.family, self.family.updated(a, b, *self.exact_part)
        _, count, doubt = in_range(family, (a, b), self.ranges, moments=True)
        a, b = family.updated(a, b, count, self.ranges[2])
        # Doubt about the count multiplies the rate's variance by this, in either family.
        widening = 1 + doubt * family.link_variance(a, b)
        kept = np.maximum(1 - (widening - 1) / (family.top * (a + b)), 1e-9) / widening
        return a * kept, b * kept

    def _equivalent(self, a: Floats, b: Floats) -> Pair:
        after = self._updated(a.astype(float), b.astype(float))
        count = after[0] - a
        size = after[1] - b + count / self.family.top
        # A range that was certain beforehand says nothing, but a size must be positive.
        added = np.maximum(1e-6 * self.size - size, 0)
        return count + added * self.family.moments(*after)[0], size + added


def above_floor(family: Family, parts: Triple, low: Floats, size: Floats) -> Triple:
    """The weights, means and variances of rates whose counts were at least `low`, in finer parts.

    Such a rate has a floor and a long tail, and the one gamma with its moments would pile up at
    zero. So the excess over the floor gets those moments, and is cut at fixed quantiles.
    """
    weight, mean, variance = parts
    # A prior that holds the rate below the count's own leaves no sharp floor.
    floor = np.where(mean * size > low, (low - 2 * np.sqrt(low)).clip(0) / size, 0)
    span = 1 - floor / family.top
    a, b = family.matching((mean - floor) / span, variance / span**2)
    edges = family.inverse_cdf(a, b, CUTS[:, None, None])
    # A partial moment is the whole one times a probability under a shifted shape.
    shares, first, second = (
        np.abs(np.diff(family.tail(a + j, b, edges, True), axis=0)) + 1e-100 for j in range(3)
    )
    excess = (mean - floor) * first / shares
    spread = ((mean - floor) ** 2 + variance) * second / shares - excess**2
    own = (floor + excess).clip(1e-12 * mean, family.top * (1 - 1e-9))
    least = 1e-6 * (own * (1 - own / family.top)) ** 2
    sliced = weight * shares, own, np.maximum(spread, least)
    return tuple(part.reshape(-1, low.size) for part in sliced)  # type: ignore[return-value]


def in_range(
    family: Family, prior: Pair, ranges: Sequence[Floats], moments: bool = False
) -> Triple:
    """log P(low ≤ count ≤ high)/P(low) and, if asked, the count's mean and variance in that range.

    Under a flat prior, each of the counts from 0 to 9 in nine trials is as likely as the rest:

    >>> from shrinkcast.distributions.counts.families import BINOMIAL
    >>> found = in_range(BINOMIAL, np.ones((2, 1)), np.array([[2.0], [4], [9]]), moments=True)
    >>> [round(float(value), 4) for value in (np.exp(found[0][0]), found[1][0], found[2][0])]
    [3.0, 3.0, 0.6667]
    """
    (a, b), (low, high, size) = prior, ranges
    high = np.minimum(high, family.most(size), dtype=high.dtype)
    long = high - low > MOST_SUMMED
    if not long.any():
        return _by_sum(family, a, b, low, high, size, moments)
    long, *arrays = np.broadcast_arrays(long, a, b, low, high, size)
    found = np.empty((3, *long.shape))
    for chosen, method in ((~long, _by_sum), (long, _by_tails)):
        a, b, low, high, size = (array[chosen].astype(float) for array in arrays)
        found[:, chosen] = method(family, a, b, low, high, size, moments)
    return found[0], found[1], found[2]


def _by_sum(
    family: Family, a: Floats, b: Floats, low: Floats, high: Floats, size: Floats, moments: bool
) -> Triple:
    """Each term is kept as its share of the sum so far, so nothing overflows or underflows."""
    width, share = high - low, np.ones(1, np.result_type(a, b, low))
    log_sum, mean, square = np.zeros((3, *np.broadcast(a, b, low).shape), share.dtype)
    for step in range(1, int(width.max(initial=0)) + 1):
        # A row that is here only for another group's sake has the range from 0 to 0.
        last = np.maximum(np.minimum(low + step, high) - 1, 0)
        share = share * family.odds_of_next(a, b, last, size) * (step <= width)
        log_sum += np.log1p(share)
        share /= 1 + share
        if moments:
            mean += share * (step - mean)
            square += share * (step * step - square)
    return (log_sum, low + mean, (square - mean * mean).clip(0)) if moments else (log_sum,) * 3


def _by_tails(
    family: Family, a: Floats, b: Floats, low: Floats, high: Floats, size: Floats, moments: bool
) -> Triple:
    """A factorial moment within the range is the chance of a shifted range under a shifted prior.

    Where the tails underflow, nearly all of the range's probability is at its nearer end.
    """
    expected = family.cumulants(a, b, size)[0]
    above, nearest = expected < low, np.floor(expected.clip(low, high))

    def chance(shift: int) -> Floats:
        own = family, a + shift, b, size - shift / family.top
        return np.abs(_tail(*own, high - shift, above) - _tail(*own, low - 1 - shift, above))

    total, mean, variance = chance(0), nearest, np.zeros(a.size)
    sound, total = total > SMALLEST_TAIL, np.maximum(total, SMALLEST_TAIL)
    if moments:
        following = family.cumulants(a + 1, b, size - 1 / family.top)[0]
        mean = np.where(sound, expected * (chance(1) / total).clip(max=1e100), mean).clip(low, high)
        pairs = expected * following * (chance(2) / total).clip(max=1e100)
        variance = sound * (pairs + mean - mean * mean).clip(0, (high - mean) * (mean - low))
    logs = np.where(sound, np.log(total), family.logpmf(a, b, nearest, size))
    return logs - family.logpmf(a, b, low, size), mean, variance


def _tail(family: Family, a: Floats, b: Floats, size: Floats, at: Floats, upper: Bools) -> Floats:
    """P(count > at) where `upper`, and elsewhere P(count ≤ at)."""
    tail = 1.0 * ((at < 0) == upper)
    inside = (at >= 0) & (at < np.minimum(family.most(size), ENDLESS / 2))
    for side in (False, True):
        own = inside & (upper == side)
        tail[own] = family.count_tail(a[own], b[own], at[own], size[own], side)
    return tail
