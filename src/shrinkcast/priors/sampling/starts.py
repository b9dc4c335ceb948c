"""Where to look for modes from: a few guesses at which rows form the bulk."""

from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.sampling.hyperprior import STUDENT_DF

FEW_ROWS = 16
"""In a table this short, one wide bulk may be the best account of outliers, so it is tried."""
GROSS = 30
"""In robust sds. The second guess leaves rows this far out to the far tail."""
DECISIVE = 25
"""The log likelihood by which two clusters must beat one normal for it to be ruled out."""


class Guesses(NamedTuple):
    """Rough hyperparameters on the standardised scale, each as (problems, guesses)."""

    intercept: Floats
    bulk_variance: Floats
    slab_share: Floats
    slab_shift: Floats
    slab_variance: Floats
    far_ratio: Floats
    """How many times the slab's variance the far tail adds to it."""


def guess(
    x: Floats, noise: Floats, count: Floats, robust_variance: Floats, intercept: bool
) -> tuple[Guesses, Floats]:
    """Four guesses for each (problems, 1, rows) table, and how far apart its clusters seem."""
    variance = noise + 2 * robust_variance[:, None, None]
    z, size = x / np.sqrt(variance), count.sum(axis=2)

    def moments(chosen: Bools, centred: bool) -> tuple[Floats, Floats]:
        share = chosen * (count / variance)
        share /= share.sum(axis=2, keepdims=True) + 1e-300
        mean = np.vecdot(share, x) * centred
        return mean, np.maximum(np.vecdot(share, (x - mean[..., None]) ** 2 - noise), 0.2)

    in_bulk = _bulks(z, count)
    level, bulk = moments(in_bulk, intercept)
    in_bulk &= (x - level[..., None]) ** 2 < 25 * (noise + bulk[..., None])
    in_slab = ~in_bulk
    in_slab[:, 1:2] &= np.abs(z) < GROSS
    (level, bulk), (centre, slab) = moments(in_bulk, intercept), moments(in_slab, True)

    strays = np.vecdot(in_slab, count)
    shift = np.where(strays > 0, centre - level, 0)
    # The prior ties a slab's width to its distance, and one or two strays cannot undo the tie.
    slab += np.where(strays > STUDENT_DF / 2, 0, shift**2 / 4) + 2 / (1 + strays)
    outermost = ((x - centre[..., None]) ** 2 * ~in_bulk / (noise + slab[..., None])).max(axis=2)
    # Unless some stray needs the far tail, a cluster fits best when that tail is no wider than it.
    unneeded = np.where([False, False, True, True], 1 / (1 + np.abs(shift)), 4)
    far = np.maximum(outermost / 16 - 1, unneeded)
    guesses = Guesses(level, bulk, (strays + 0.3) / (size + 3), shift, slab, far)
    apart = level**2 / (1 + bulk) * np.maximum(size - strays - 1, 0) / size
    return _with_cluster_modes(guesses, strays, size), apart.max(axis=1)


def _bulks(z: Floats, count: Floats) -> Bools:
    """Four sets of rows: all but the outliers, the middle, the lower part and the upper part."""
    split = z - (np.vecdot(count, z.clip(-8, 8)) / count.sum(axis=2))[..., None]
    in_bulk = np.hstack([np.abs(z) < 6, np.abs(z) < 1.5, split < 0.3, split > -0.3])
    in_bulk[:, 1] |= np.vecdot(in_bulk[:, :1], count) <= FEW_ROWS
    return in_bulk


def _with_cluster_modes(guesses: Guesses, strays: Floats, size: Floats) -> Guesses:
    """Distant clusters have no use for the first two guesses, but have a second pair of modes.

    In those the far tail is very wide, and so its share is small.
    """
    values = np.array(guesses)
    bulk, share, shift = values[1:4, :, 2:]
    between = share * (1 - share) * shift**2 / (1 + bulk.max(axis=1, keepdims=True))
    gain = size * (np.log1p(between) / 2 - np.log(2))
    distant = ((gain > DECISIVE) & (strays[:, 2:] > STUDENT_DF / 2)).all(axis=1)
    if not distant.any():
        return guesses
    values[:, distant, :2] = values[:, distant, 2:]
    values[-1, distant, :2] = 25
    return Guesses(*values)
