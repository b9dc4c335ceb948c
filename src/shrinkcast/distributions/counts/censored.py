"""Counts that may be known only to lie in a range, under a beta or a gamma prior.

The likelihood of a range is the sum of its counts' probabilities. The posterior is then a mixture
of betas or gammas, one for each count, and is replaced by the one with its mean and variance.
"""

from __future__ import annotations

from collections.abc import Sequence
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
"""Of the central differences in log a and log b."""
CHANCE, MOMENTS, SLOPES = 1, 3, 5
"""How many of the results of `in_range` are wanted."""


def stand_in(low: Floats, high: Floats) -> Floats:
    """The count that is shown for a range, and steers the numerics: its middle, or its only end."""
    return np.where(high < ENDLESS, (low + high) / 2, low)


@dataclass(frozen=True)
class Observed:
    """Counts in their sizes. Arrays broadcast, and their last axis is of rows."""

    family: Family
    count: Floats
    """It includes the `stand_in` of any range."""
    size: Floats
    ranges: Sequence[Floats] = ()
    """The least and the greatest count, and the part of the size that they were counted in. All
    three are 0 for an exact count, and they can be left out if every count is exact."""

    @property
    def least(self) -> Floats:
        """The count, with any range at its lower end."""
        if not len(self.ranges):
            return self.count
        return self.count - stand_in(*self.ranges[:2]) + self.ranges[0]


class Updating:
    """`Observed` counts under the prior (a, b). The methods are those of their family.

    Each range is summed once. `scores` needs `SLOPES`; `updated` and `equivalent` need `MOMENTS`.
    """

    def __init__(self, observed: Observed, a: Floats, b: Floats, wanted: int) -> None:
        self.family, self.rows = observed.family, None
        arrays = [a, b, observed.least, observed.size, *observed.ranges]
        if len(observed.ranges) and (high := observed.ranges[1]).any():
            # A long range's least count may be too unlikely for single precision.
            if np.max(high - observed.ranges[0]) > MOST_SUMMED:
                arrays = [np.asarray(each, float) for each in arrays]
            self.rows = np.flatnonzero(high.reshape(-1, high.shape[-1]).any(axis=0))
            # Arrays that do not vary along the rows stay small.
            a, b, least, size, *ranges = (
                each.take(self.rows, axis=-1) if np.shape(each)[-1:] == high.shape[-1:] else each
                for each in arrays
            )
            before = self.family.updated(a, b, least - ranges[0], size - ranges[2])
            self.within = in_range(self.family, before, ranges, wanted)
            self.ranged = a, b, least - ranges[0], size
        self.exact = arrays[:4]

    def log_kernel(self) -> Floats:
        """That of the least count, and what the rest of the range adds to it."""
        kernel = self.family.log_kernel(*self.exact)
        if self.rows is not None:
            kernel[..., self.rows] += self.within[0]
        return kernel

    def scores(self) -> Pair:
        by_link, by_log_variance = self.family.scores(*self.exact)
        if self.rows is not None:
            a, b = self.ranged[:2]
            in_b, in_both = b * self.within[4], a * self.within[3] + b * self.within[4]
            by_link[..., self.rows] += a / (a + b * self.family.top) * in_both - in_b
            by_log_variance[..., self.rows] -= in_both
        return by_link, by_log_variance

    def updated(self) -> Pair:
        found = self.family.updated(*self.exact)
        if self.rows is not None:
            (a, b), kept, _ = self._widened()
            found[0][..., self.rows], found[1][..., self.rows] = a * kept, b * kept
        return found

    def equivalent(self) -> Pair:
        """The exact count and size that would update this prior as the data do."""
        if self.rows is None:
            return self.exact[2], self.exact[3]
        (a, b, count, size), (after, kept, lost) = self.ranged, self._widened()
        own = kept * size - lost * (b + a / self.family.top)
        # A range that was certain beforehand says nothing, but a size must be positive.
        added = np.maximum(1e-6 * size - own, 0)
        count = kept * (count + self.within[1]) - lost * a + added * self.family.moments(*after)[0]
        found = np.array(np.broadcast_arrays(*self.exact)[2:])
        found[..., self.rows] = count, own + added
        return found[0], found[1]

    def _widened(self) -> tuple[Pair, Floats, Floats]:
        """The posterior after each range's mean count, and the shares of both its shapes that doubt
        about the count keeps and takes away."""
        family, (a, b, count, size) = self.family, self.ranged
        a, b = family.updated(a, b, count + self.within[1], size)
        # The doubt multiplies the rate's variance by 1 + excess, in either family.
        excess = self.within[2] * family.link_variance(a, b)
        bounded = np.minimum(excess / (family.top * (a + b)), 1)
        kept = np.maximum(1 - bounded, 1e-9) / (1 + excess)
        return (a, b), kept, (excess + bounded) / (1 + excess)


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


def in_range(family: Family, prior: Pair, ranges: Sequence[Floats], wanted: int) -> Floats:
    """The first few of: log P(low ≤ count ≤ high)/P(low); the count's mean and variance in that
    range; and the derivatives of that log in a and in b.

    Under a flat prior, each of the counts from 0 to 9 in nine trials is as likely as the rest:

    >>> from shrinkcast.distributions.counts.families import BINOMIAL
    >>> found = in_range(BINOMIAL, np.ones((2, 1)), np.array([[2.0], [4], [9]]), MOMENTS)[:, 0]
    >>> [round(float(value), 4) for value in (np.exp(found[0]), found[1], found[2])]
    [3.0, 3.0, 0.6667]
    """
    (a, b), (low, high, size) = prior, ranges
    high = np.minimum(high, family.most(size), dtype=high.dtype)
    long = high - low > MOST_SUMMED
    if not long.any():
        return _by_sum(family, a, b, low, high, size, wanted)
    long, *arrays = np.broadcast_arrays(long, a, b, low, high, size)
    found = np.empty((wanted, *long.shape))
    for chosen, method in ((~long, _by_sum), (long, _by_tails)):
        a, b, low, high, size = (array[chosen].astype(float) for array in arrays)
        found[:, chosen] = method(family, a, b, low, high, size, wanted)
    return found


def _by_sum(
    family: Family, a: Floats, b: Floats, low: Floats, high: Floats, size: Floats, wanted: int
) -> Floats:
    """Each term is kept as its share of the sum so far, so nothing overflows or underflows.

    The results after the first are running means, of the powers of the count and of its scores.
    """
    found, term = np.zeros((2, wanted, *np.broadcast(a, b, low).shape), np.result_type(a, low))
    share, width = np.ones_like(found[0]), high - low
    for step in range(1, int(width.max(initial=0)) + 1):
        # A row that is here only for another group's sake has the range from 0 to 0.
        count = np.maximum(np.minimum(low + step, high), 1)
        rest = size - count / family.top
        first, second = a + (count - 1), b + np.maximum(rest, 0)
        share *= first / second * ((rest + 1 / family.top) / count * (step <= width))
        found[0] += np.log1p(share)
        share /= 1 + share
        if wanted == SLOPES:
            term[3] += 1 / first
            term[4] -= 1 / second
        if wanted > CHANCE:
            term[1], term[2] = step, step * step
            found[1:] += share * (term[1:] - found[1:])
    if wanted > CHANCE:
        found[2] = np.maximum(found[2] - found[1] ** 2, 0)
        found[1] += low
    return found


def _by_tails(
    family: Family, a: Floats, b: Floats, low: Floats, high: Floats, size: Floats, wanted: int
) -> Floats:
    """A factorial moment within the range is the chance of a shifted range under a shifted prior.

    Where the tails underflow, nearly all of the range's probability is at its nearer end.
    """
    expected = family.cumulants(a, b, size)[0]
    above, nearest = expected < low, np.floor(expected.clip(low, high))

    def chance(shift: int) -> Floats:
        own = family, a + shift, b, size - shift / family.top
        return np.abs(_tail(*own, high - shift, above) - _tail(*own, low - 1 - shift, above))

    total = chance(0)
    sound, total = total > SMALLEST_TAIL, np.maximum(total, SMALLEST_TAIL)
    logs = np.where(sound, np.log(total), family.logpmf(a, b, nearest, size))
    found = [logs - family.logpmf(a, b, low, size)]
    if wanted > CHANCE:
        following = family.cumulants(a + 1, b, size - 1 / family.top)[0]
        mean = np.where(sound, expected * (chance(1) / total).clip(max=1e100), nearest)
        mean = mean.clip(low, high)
        pairs = expected * following * (chance(2) / total).clip(max=1e100)
        found += [mean, sound * (pairs + mean - mean * mean).clip(0, (high - mean) * (mean - low))]
    if wanted == SLOPES:
        moves = np.exp(STEP * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))
        moved = [_by_tails(family, a * p, b * q, low, high, size, CHANCE)[0] for p, q in moves]
        found += [(moved[0] - moved[2]) / (2 * STEP * a), (moved[1] - moved[3]) / (2 * STEP * b)]
    return np.array(found)


def _tail(family: Family, a: Floats, b: Floats, size: Floats, at: Floats, upper: Bools) -> Floats:
    """P(count > at) where `upper`, and elsewhere P(count ≤ at)."""
    tail = 1.0 * ((at < 0) == upper)
    inside = (at >= 0) & (at < np.minimum(family.most(size), ENDLESS / 2))
    for side in (False, True):
        own = inside & (upper == side)
        tail[own] = family.count_tail(a[own], b[own], at[own], size[own], side)
    return tail
