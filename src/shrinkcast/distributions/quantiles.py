"""Quantiles of mixtures, for many units at once: one solver for densities, and one for counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Bools, Floats, Ints

CLOSE = 1e-3
"""Halley's method cubes the error, so a last step from a miss of this size lands near 1e-9."""
MOST_STEPS = 200


class Tail(NamedTuple):
    """A distribution at one point a unit."""

    probability: Floats
    """Of the point or less."""
    density: Floats
    log_density_slope: Floats


def tail_sides(q: Floats) -> tuple[Floats, Floats]:
    """−1 for an upper quantile and 1 for a lower one, and the probability in that tail.

    An upper quantile is found as a lower one of the mirror image, where the cdf keeps its digits.
    If all the units have one q, each result has a single value.
    """
    if q.min() == q.max():
        q = q[:1]
    return np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)


def continuous_quantile(
    tail: Callable[..., Tail], probability: Floats, own: Floats, weight: Floats, *arrays: Floats
) -> Floats:
    """The y at which `tail(y, weight, *arrays)` has this probability, which is at most ½.

    `own` holds the quantile of each component, and so brackets the mixture's. All the arrays
    are (components, units). Halley's method runs on the scale √(−2 log F), on which a normal
    tail is nearly straight. A step that leaves the bracket, or that follows one that gained
    little, is replaced by bisection.

    >>> from shrinkcast.distributions.marginals import NormalMixture
    >>> mean, one = np.array([[-1.0], [3.0]]), np.ones(1)
    >>> NormalMixture(0 * mean + 0.5, mean, 0 * mean + 1, 0 * one, one).ppf(one / 2).round(9)
    array([1.])
    """
    if len(own) == 1:
        return own[0]
    with np.errstate(all="ignore"):
        low, high = own.min(axis=0), own.max(axis=0)
        y = np.fmax(np.einsum("kn,kn->n", weight, own), low)
        target = np.broadcast_to(np.sqrt(-2 * np.log(probability)), y.shape)
        found, unit, last_miss = y.copy(), np.arange(y.size), np.full_like(y, np.inf)
        parameters, rounding = [weight, *arrays], 2 * np.finfo(y.dtype).eps
        for _ in range(MOST_STEPS):
            miss, step = _halley_step(tail(y, *parameters), target)
            if np.abs(miss).max() < CLOSE and np.isfinite(step).all():
                found[unit] = np.minimum(np.maximum(y + step, low), high)
                return found
            # Dividing by 0 gives an end that is ignored, and is far quicker than np.where.
            low, high = np.fmax(low, y + 0 * y / (miss > 0)), np.fmin(high, y + 0 * y / (miss < 0))
            miss, trial = np.abs(miss), y + step
            done = (miss < CLOSE) | ~(high - low > rounding * np.abs(y))
            # The root is often at an end of the bracket, so a slight overshoot counts as that end.
            inside = np.minimum(np.maximum(trial, low), high)
            trusted = (np.abs(trial - inside) <= np.abs(y - inside)) & (miss < 0.8 * last_miss)
            doubted = np.flatnonzero(~trusted)
            inside[doubted] = np.where(done[doubted], y[doubted], (low + high)[doubted] / 2)
            miss[doubted] = np.inf
            found[unit], left = inside, np.flatnonzero(~done)
            if left.size == 0:
                return found
            state = unit, inside, target, low, high, miss, *parameters
            if left.size < unit.size:
                state = tuple(array.take(left, axis=-1) for array in state)
            unit, y, target, low, high, last_miss, *parameters = state
    raise AccuracyError("a quantile did not converge")


def _halley_step(tail: Tail, target: Floats) -> tuple[Floats, Floats]:
    """How far √(−2 log F) is above its target, and the step in y toward that."""
    depth = np.sqrt(np.abs(2 * np.log(tail.probability)))
    hazard = tail.density / tail.probability
    newton = (depth - target) * depth / hazard
    bend = tail.log_density_slope - hazard + hazard / (depth * depth)
    return depth - target, newton / np.minimum(np.maximum(1 + newton * bend / 2, 0.5), 2)


def whole_quantile(reaches: Callable[[Ints, Floats], Bools], guess: Floats, last: Floats) -> Floats:
    """For each unit, the least whole number from 0 to `last` at which `reaches(units, y)`.

    The search strides away from the guess in doubling steps, and then bisects.

    >>> whole_quantile(lambda units, y: y * y >= 200, np.array([3.0]), np.array([99.0]))
    array([15.])
    """
    found, units = last.copy(), np.flatnonzero(last > 0)
    fails, passes, trial = np.full(units.size, -1.0), last[units], guess[units]
    stride = 1.0
    while units.size:
        trial = np.minimum(np.maximum(trial, fails + 1), passes - 1)
        held = reaches(units, trial)
        fails, passes = np.where(held, fails, trial), np.where(held, trial, passes)
        found[units] = passes
        step = np.minimum(stride, np.floor((passes - fails) / 2))
        trial, stride = np.where(held, passes - step, fails + step), 2 * stride
        left = np.flatnonzero(passes - fails > 1)
        units, fails, passes, trial = units[left], fails[left], passes[left], trial[left]
    return found
