"""Where to climb from: a few guesses at which rows form the bulk."""

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.adaptive.family import DF, Guess
from shrinkcast.priors.adaptive.likelihood import COUNT, NOISE, X

SHORT = 16
DECISIVE = 25
"""Nats by which two clusters must beat one normal for it to be ruled out."""


def guess(table: Floats, sign: Floats, spread: Floats, intercept: bool) -> tuple[Guess, Floats]:
    """Guesses for sign · x, given its robust variance, and how far apart its clusters seem.

    The bulk is all but the outliers, the middle, the lower part, or the upper part.
    """
    count, noise, x = (table[:, None, column] for column in (COUNT, NOISE, X))
    x, variance = x * sign[:, None, None], noise + 2 * spread[:, None, None]
    weight, z, size = count / variance, x / np.sqrt(variance), count.sum(axis=2)
    z_split = z - (np.vecdot(count, z.clip(-8, 8)) / size)[..., None]
    inside = np.hstack([np.abs(z) < 6, np.abs(z) < 1.5, z_split < 0.3, z_split > -0.3])
    # In a short table the guard alone may be the best account of outliers.
    inside[:, 1] |= np.vecdot(inside[:, :1], count) <= SHORT

    def moments(chosen: Bools, centred: bool) -> tuple[Floats, Floats]:
        share = chosen * weight
        share /= share.sum(axis=2, keepdims=True) + 1e-300
        mean = np.vecdot(share, x) * centred
        return mean, np.maximum(np.vecdot(share, (x - mean[..., None]) ** 2 - noise), 0.2)

    level, bulk = moments(inside, intercept)
    inside &= (x - level[..., None]) ** 2 < 25 * (noise + bulk[..., None])
    in_slab = ~inside
    in_slab[:, 1:2] &= np.abs(z) < 30  # here gross outliers are left to the far tail
    (level, bulk), (centre, slab) = moments(inside, intercept), moments(in_slab, True)
    strays = np.vecdot(in_slab, count)
    shift = np.where(strays > 0, centre - level, 0)
    # The prior ties a slab's width to its distance, and one or two strays cannot undo the tie.
    slab += np.where(strays > DF / 2, 0, shift**2 / 4) + 2 / (1 + strays)
    outermost = ((x - centre[..., None]) ** 2 * ~inside / (noise + slab[..., None])).max(axis=2)
    # Unless some stray needs the far tail, a cluster fits best with that tail folded into it.
    unneeded = np.where([False, False, True, True], 1 / (1 + np.abs(shift)), 4)
    far = np.maximum(outermost / 16 - 1, unneeded)
    share = (strays + 0.3) / (size + 3)
    guesses = np.array([level, bulk, share, shift, slab, far])

    # Distant clusters have no use for the first two guesses, but do have a second pair of
    # modes, in which the far tail is remote and its share is small.
    between = (share * (1 - share) * shift**2)[:, 2:] / (1 + bulk[:, 2:].max(axis=1, keepdims=True))
    gain = size * (np.log1p(between) / 2 - np.log(2))
    distant = np.flatnonzero(((gain > DECISIVE) & (strays[:, 2:] > DF / 2)).all(axis=1))
    guesses[:, distant, :2] = guesses[:, distant, 2:]
    guesses[-1, distant, :2] = 25
    apart = level**2 / (1 + bulk) * np.maximum(size - strays - 1, 0) / size
    return Guess(*guesses), apart.max(axis=1)
