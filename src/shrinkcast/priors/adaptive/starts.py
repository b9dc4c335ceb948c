"""Where to climb from: a few guesses at which rows form the bulk."""

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.adaptive.family import SHIFT_DF, Guess
from shrinkcast.priors.adaptive.likelihood import COUNT, NOISE, X


def guess(table: Floats, spread: Floats, intercept: bool) -> tuple[Guess, Floats]:
    """Guesses from each group's robust variance, and how far apart its clusters seem, squared.

    The bulk is all but the outliers, the middle, the lower part, or the upper part.
    """
    count, noise, x = (table[:, None, column] for column in (COUNT, NOISE, X))
    variance = noise + 2 * spread[:, None, None]
    weight, z, size = count / variance, x / np.sqrt(variance), count.sum(axis=2)
    z_split = z - (np.vecdot(count, z.clip(-8, 8)) / size)[..., None]
    inside = np.hstack([np.abs(z) < 6, np.abs(z) < 1.5, z_split < 0.3, z_split > -0.3])

    def moments(chosen: Bools, centred: bool) -> tuple[Floats, Floats]:
        share = chosen * weight
        share /= share.sum(axis=2, keepdims=True) + 1e-300
        mean = np.vecdot(share, x) * centred
        return mean, np.maximum(np.vecdot(share, (x - mean[..., None]) ** 2 - noise), 0.2)

    level, bulk = moments(inside, intercept)
    inside &= (x - level[..., None]) ** 2 < 25 * (noise + bulk[..., None])
    (level, bulk), (centre, slab) = moments(inside, intercept), moments(~inside, True)
    strays = np.vecdot(~inside, count)
    shift = np.where(strays > 0, centre - level, 0)
    # The prior ties a slab's width to its distance, and a few strays cannot loosen the tie.
    slab += np.where(strays > SHIFT_DF + 1, 0, shift**2 / 4) + 2 / (1 + strays)
    outermost = ((x - centre[..., None]) ** 2 * ~inside / (noise + slab[..., None])).max(axis=2)
    # Unless some stray needs the far tail, a cluster fits best with that tail folded into it.
    unneeded = np.where([False, False, True, True], 1 / (1 + np.abs(shift)), 4)
    far = np.maximum(outermost / 16 - 1, unneeded)
    apart = level**2 / (1 + bulk) * np.maximum(size - strays - 1, 0) / size
    return Guess(level, bulk, (strays + 0.3) / (size + 3), shift, slab, far), apart.max(axis=1)
