"""The axes on which a normal prior's effect on a unit is smooth.

Under such a prior, a unit's variances enter only through t = v + s d + τ² c. For any s and τ²,
the zeros of t lie π from the real axis in log(d/c) and in log(v/d). The second axis has a
single point when se_next is proportional to se.
"""

from typing import NamedTuple

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.compression import Tile, cut_into_tiles
from shrinkcast.numerics.groups import Groups

FEWEST_TILED = 64
NEAR_TOP = 1e-12
"""Added to c, which is 0 for the noisiest unit. Tiles are sound while τ²/s is below its inverse."""


class Tiling(NamedTuple):
    tiles: list[Tile]
    rest: Ints


def tiling_of(rows: StandardisedRows) -> Tiling:
    return rows.once("tiling", lambda: tiling(rows.groups, rows.noise, rows.shape))


def tiling(groups: Groups, noise: Floats, shape: Floats) -> Tiling:
    if groups.sizes.max() <= FEWEST_TILED or len(shape) != 2:
        return Tiling([], np.arange(noise.size))
    place = np.empty((2, noise.size))
    np.add(shape[1], NEAR_TOP, out=place[0])
    np.divide(shape[0], place[0], out=place[0])
    np.divide(noise, shape[0], out=place[1])
    # Noise is infinite for a blank row, and zero in the density of the true values.
    place[1].clip(1e-200, 1e200, out=place[1])
    return Tiling(*cut_into_tiles(groups, np.log(place, out=place)))


def variances_at(tile: Tile) -> Floats:
    """(3, points): v, d and c."""
    return tile.once("variances", lambda: _variances(*np.exp(tile.points)))


def _variances(odds: Floats, ratio: Floats) -> Floats:
    d = np.minimum(odds * (1 + NEAR_TOP) / (1 + odds), 1)
    return np.array([ratio * d, d, 1 - d])
