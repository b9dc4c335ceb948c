"""The axes on which a normal prior's effect on a unit is smooth.

Under such a prior, a unit's variances enter only through t = v + s d + τ² c. For any s and τ²,
the zeros of t lie π from the real axis in log(d/c) and in log(v/d). The second axis has a
single point when se_next is proportional to se.
"""

from typing import NamedTuple

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.compression import Tiles, cut_into_tiles
from shrinkcast.numerics.groups import Groups

FEWEST_TILED = 64
NEAR_TOP = 1e-12
"""Added to c, which is 0 for the noisiest unit. Tiles are sound while τ²/s is below its inverse."""


class Tiling(NamedTuple):
    """The points that stand for a table: those of any tiles, and then the rest of the rows."""

    tiles: Tiles | None
    rest: Ints
    groups: Groups
    variances: Floats
    """The noise, and then the shape."""


def tiling_of(rows: StandardisedRows) -> Tiling:
    return rows.once("tiling", lambda: tiling(rows.groups, rows.noise, rows.shape))


def tiling(groups: Groups, noise: Floats, shape: Floats) -> Tiling:
    tiles = None
    if groups.sizes.max() > FEWEST_TILED and len(shape) == 2:
        place = np.empty((2, noise.size))
        np.add(shape[1], NEAR_TOP, out=place[0])
        np.divide(shape[0], place[0], out=place[0])
        np.divide(noise, shape[0], out=place[1])
        # Noise is infinite for a blank row, and zero in the density of the true values.
        place.clip(1e-200, 1e200, out=place)
        tiles, rest = cut_into_tiles(groups, np.log(place, out=place))
    if tiles is None:
        return Tiling(None, np.arange(noise.size), groups, np.concatenate([noise[None], shape]))
    odds, ratio = np.exp(tiles.points)
    d = np.minimum(odds * (1 + NEAR_TOP) / (1 + odds), 1)
    variances = np.empty((3, d.size + rest.size))
    variances[:, : d.size] = ratio * d, d, 1 - d
    variances[0, d.size :], variances[1:, d.size :] = noise.take(rest), shape.take(rest, axis=1)
    groups = Groups(np.concatenate([tiles.group, groups.code[rest]]), groups.count)
    return Tiling(tiles, rest, groups, variances)
