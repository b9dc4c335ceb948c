"""Quantiles of mixtures, for many units at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats, Ints

CLOSE = {8: 1e-3, 4: 2e-3}
"""Halley's method cubes the error, so a last step from a miss of this size lands near 1e-9 for
numbers of 8 bytes, and within the rounding of those of 4."""
PLAIN_STEPS, MOST_STEPS = 2, 200


class Tail(NamedTuple):
    """A distribution at one point a unit."""

    probability: Floats
    """Of the point or less."""
    density: Floats
    log_density_slope: Floats


def tail_sides(q: Floats) -> tuple[Floats, Floats]:
    """−1 for an upper quantile and 1 for a lower one, and the probability in that tail.

    An upper quantile is found as a lower one of the mirror image, where the cdf keeps its digits.
    The last axis is of units. If they all have the same q, it is cut to a single place.
    """
    if (q == q[..., :1]).all():
        q = q[..., :1]
    return np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)


def quantile_from(
    start: Floats, tail: Callable[..., Tail], probability: Floats, own: Floats, *arrays: Floats
) -> Floats:
    """The y at which `tail(y, *arrays)` has this probability, which is at most ½.

    `own` is (components, units). It holds the quantile of each component, and so brackets the
    mixture's. The last axis of the `arrays` is of units too.

    Halley's method runs on the scale √(−2 log F), on which a normal tail is nearly straight. Two
    steps settle nearly every unit. After those, a step that leaves the bracket, or that follows
    one that gained little, is replaced by bisection.

    >>> from shrinkcast.distributions.marginals import NormalMixture
    >>> mean, one = np.array([[-1.0], [3.0]]), np.ones(1)
    >>> NormalMixture(0 * mean + 0.5, mean, 0 * mean + 1, 0 * one, one).ppf(one / 2).round(9)
    array([1.])
    """
    with np.errstate(all="ignore"):
        low, high = own.min(axis=0), own.max(axis=0)
        found = y = np.fmax(start, low)
        target = np.sqrt(-2 * np.log(probability)) + np.zeros_like(y)
        unit: slice | Ints = slice(None)
        close, last_miss = CLOSE[y.itemsize], np.full_like(y, np.inf)
        for count in range(MOST_STEPS):
            miss, step = halley_step(tail(y, *arrays), target)
            done = np.abs(miss) < close
            # Picking out the units that are left costs a third as much as a step, so a few that
            # are done at once only stand still.
            waiting = count == 0 and 3 * np.count_nonzero(done) < done.size
            trial = y + (step * ~done if waiting else step)
            if count < PLAIN_STEPS:
                done &= np.isfinite(trial)
                y = np.fmin(np.fmax(trial, low, out=trial), high, out=trial)
            else:
                low, high = np.where(miss > 0, y, low), np.where(miss < 0, y, high)
                done |= ~(high - low > 2 * np.finfo(y.dtype).eps * np.abs(y))
                # The root is often at an end of the bracket, so a slight overshoot counts as that.
                inside, miss = np.minimum(np.maximum(trial, low), high), np.abs(miss)
                trusted = (np.abs(trial - inside) <= np.abs(y - inside)) & (miss < 0.8 * last_miss)
                y = np.where(trusted, inside, np.where(done, y, (low + high) / 2))
                last_miss = np.where(trusted, miss, np.inf)
            if waiting:
                continue
            found[unit], left = y, np.flatnonzero(~done)
            if left.size == 0:
                return found
            unit = left if isinstance(unit, slice) else unit[left]
            y, target, low, high, last_miss = (a[left] for a in (y, target, low, high, last_miss))
            arrays = tuple(array.take(left, axis=-1) for array in arrays)
    raise AccuracyError("a quantile did not converge")


def halley_step(tail: Tail, target: Floats) -> tuple[Floats, Floats]:
    """How far √(−2 log F) is above its target, and the step in y toward that."""
    square = np.log(tail.probability)
    square *= -2
    depth, hazard = np.sqrt(np.abs(square)), tail.density / tail.probability
    miss = depth - target
    newton = np.multiply(miss, depth, out=depth)
    newton /= hazard
    divisor = hazard / square
    divisor -= hazard
    divisor += tail.log_density_slope
    divisor *= newton
    divisor += 2
    newton /= divisor.clip(1, 4, out=divisor)
    return miss, np.add(newton, newton, out=newton)
