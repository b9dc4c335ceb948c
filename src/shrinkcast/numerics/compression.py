"""Replace many rows by a few that give the same sums of smooth functions.

For a function f that is analytic within π of the real axis, Σᵢ f(tᵢ) sᵢ = Σⱼ f(τⱼ) Sⱼ to
about 1e-8, where τ are Chebyshev points and Sⱼ = Σᵢ Lⱼ(tᵢ) sᵢ with L the Lagrange basis.
Short tiles keep that error relative, however much f varies over the whole range. The points
include each tile's ends, so compressing already compressed chunks gives what one pass over
all their rows would have given.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints

TILE_WIDTH = 4.0
DIGITS = np.log(1e8)
FEWEST_COMPRESSED = 24
ELEMENTS_AT_ONCE = 60_000


class Tile(NamedTuple):
    """The rows that stand for one tile of one group."""

    group: int
    place: Floats
    sums: Floats


def compress(
    group: Ints, place: Floats, terms: Callable[[Ints], Floats]
) -> tuple[list[Tile], Ints]:
    """Compress the crowded tiles, and list the rows that are better left as they are.

    `place` has shape (2, rows), and `terms(rows)` gives the (m, rows) values to be summed.

    >>> place = np.array([np.linspace(0, 3, 1000), np.zeros(1000)])
    >>> (tile,), rest = compress(np.zeros(1000, int), place, lambda rows: np.ones((1, rows.size)))
    >>> bool(np.isclose(tile.sums @ np.exp(tile.place[0]), np.exp(place[0]).sum(), rtol=1e-10))
    True
    """
    order, ends = _sort_into_tiles(group, place)
    sizes = ends - np.concatenate([[0], ends[:-1]])
    crowded = sizes > FEWEST_COMPRESSED
    tiles = []
    for tile in np.flatnonzero(crowded):
        rows = order[ends[tile] - sizes[tile] : ends[tile]]
        here = place.take(rows, axis=1)
        first, second = map(_chebyshev_points, here.min(axis=1), here.max(axis=1))
        if first.size * second.size >= rows.size:
            crowded[tile] = False
            continue
        points = np.array([first.repeat(second.size), np.resize(second, first.size * second.size)])
        tiles.append(Tile(group[rows[0]], points, _project(rows, here, first, second, terms)))
    return tiles, order[(~crowded).repeat(sizes)]


def _sort_into_tiles(group: Ints, place: Floats) -> tuple[Ints, Ints]:
    """The order that brings each tile's rows together, and where each tile ends."""
    key = group
    for along in place:
        # The offset keeps round values, which many rows may share, off the tiles' edges.
        first, last = np.floor(np.array([along.min(), along.max()]) / TILE_WIDTH + 0.01)
        if last > first:
            index = (along * (1 / TILE_WIDTH) + (0.01 - first)).astype(np.intp)
            key = key * int(last - first + 1) + index if key.any() else index
    # NumPy sorts narrow integers in linear time.
    key = key.astype(np.min_scalar_type(key.max()))
    order = np.argsort(key, kind="stable")
    key = key.take(order)
    return order, np.append(np.flatnonzero(key[1:] != key[:-1]) + 1, key.size)


@cache
def _lobatto(size: int) -> tuple[Floats, Floats]:
    """Chebyshev–Lobatto points on [−1, 1], and the Lagrange basis as sums of powers."""
    points = -np.cos(np.linspace(0, np.pi, size))
    return points, np.linalg.inv(np.vander(points, increasing=True).T)


def _chebyshev_points(low: float, high: float) -> Floats:
    if high - low < 1e-11:
        return np.array([low])
    size = 2 + int(DIGITS / np.arcsinh(2 * np.pi / (high - low)))
    return (low + high) / 2 + (high - low) / 2 * _lobatto(size)[0]


def _powers(points: Floats, at: Floats) -> Floats:
    """1, t, t², … for t = `at` on the scale where the points span [−1, 1]."""
    powers = np.empty((points.size, at.size))
    powers[0] = 1
    known, factor = 1, (at - (points[-1] + points[0]) / 2) * (2 / (points[-1] - points[0] or 1))
    while known < points.size:
        new = powers[known : 2 * known]
        np.multiply(powers[: len(new)], factor, out=new)
        known, factor = 2 * known, factor * factor
    return powers


def _project(
    rows: Ints, place: Floats, first: Floats, second: Floats, terms: Callable[[Ints], Floats]
) -> Floats:
    total, begin, step = np.zeros(1), 0, 1024
    while begin < rows.size:
        part = slice(begin, begin + step)
        values = terms(rows[part])
        if second.size > 1:
            values = _powers(second, place[1, part])[:, None] * values
        values = values.reshape(-1, values.shape[-1])
        total = total + _powers(first, place[0, part]) @ values.T
        begin, step = begin + step, max(ELEMENTS_AT_ONCE // (first.size + len(values)), 256)
    total = (_lobatto(first.size)[1] @ total).reshape(first.size, second.size, -1)
    return (_lobatto(second.size)[1] @ total).reshape(first.size * second.size, -1).T
