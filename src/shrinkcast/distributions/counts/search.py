"""The search for the quantiles of counts, for many units at once."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from shrinkcast.distributions.counts.families import Triple
from shrinkcast.distributions.marginals import ROOT_TWO_PI
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.normal import bell

Around = Callable[[Ints, Floats, Floats, bool], Triple]
"""(units, y, target, sure) → the cdf at y less the target, how far that may be out, and at least
how far the cdf moves in one count toward the target. If `sure`, the sign must not be in doubt."""


def least_count(around: Around, target: Floats, guess: Floats, last: Floats) -> Floats:
    """For each unit, the least whole number from 0 to `last` at which the cdf reaches `target`.

    One rough evaluation settles a unit whose answer is the guess or the count after it. The rest
    follow Newton's method. Their least step doubles and their greatest bisects, so it must end.

    >>> def uniform(units, y, target, sure):
    ...     return (y + 1) / 100 - target, 0 * y, 0 * y + 0.01
    >>> least_count(uniform, np.array([0.145]), np.array([3.0]), np.array([99.0]))
    array([14.])
    """
    found, least = last.copy(), 0.5
    units: Ints = np.flatnonzero(last)
    state = np.array([target, guess, np.full(last.size, -1), last]).take(units, axis=1)
    while units.size:
        target, y, fails, passes = state
        np.minimum(np.maximum(y, fails + 1), passes - 1, out=y)
        miss, doubt, mass = around(units, y, target, least >= 1)
        found[units], gap = y + (miss < 0), np.abs(miss)
        left = np.flatnonzero(~((doubt <= gap) & (gap + doubt < mass)))
        if not left.size:
            break
        units, miss, doubt, mass = units[left], miss[left], doubt[left], mass[left]
        target, y, fails, passes = state = state[:, left]
        np.copyto(fails, y, where=~(miss >= -doubt))
        np.copyto(passes, y, where=miss >= doubt)
        with np.errstate(all="ignore"):
            z = ndtri(target + miss)
            newton = np.abs(ndtri(target) - z) * bell(z) / (ROOT_TWO_PI * mass)
        step = np.fmax(np.minimum(newton, 8 * y + 8), least)
        y -= np.copysign(np.rint(np.minimum(step, (passes - fails) / 2)), miss)
        found[units], unsettled = passes, passes - fails > 1
        units, state, least = units[unsettled], state[:, unsettled], 2 * least
    return found
