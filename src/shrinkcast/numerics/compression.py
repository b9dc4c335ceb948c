"""Let a few points stand for many rows, wherever only smooth functions of the rows matter.

A function that is analytic within π of the real axis is, on a short tile, a polynomial to
about 1e-8. So it need only be evaluated at the tile's Chebyshev points τ: with L the Lagrange
basis, its value at a row is Σⱼ Lⱼ(t) f(τⱼ), and a sum Σᵢ f(tᵢ) sᵢ is Σⱼ f(τⱼ) Σᵢ Lⱼ(tᵢ) sᵢ.
Short tiles keep the error relative, however much f varies over the whole range. The points
include each tile's ends, so compressing already compressed chunks gives what one pass over
all their rows would have given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.threads import in_threads

TILE_WIDTH, FARTHEST = 4.0, 512
"""No place may be further from zero, so that a tile's number on one axis fits a byte."""
DIGITS = math.log(3e7)
NARROWEST = 1e-11
FEWEST_IN_TILE = 24
LONGEST_STRIP = 512
ELEMENTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Tiles:
    """Sets of rows that are of one group, and lie close together on two axes.

    Each tile's rows are cut into strips of one length, so that all tiles are worked on at once.
    """

    group: Ints
    """That of each point."""
    points: Floats
    """(2, points): each tile's grid, one after another."""
    grid: tuple[int, int]
    tile: Ints
    """That of each strip."""
    rows: Ints
    """(strips, length). The last strip of a tile is filled up by repeating a row."""
    real: Bools
    place: Floats
    """(2, strips, length): where the rows are in their tiles, from −1 to 1."""

    def sums(self, terms: Callable[[Ints], Floats], count: int) -> Floats:
        """Gather the (count, rows) values `terms(rows)` onto the points."""

        def of_strips(part: slice) -> tuple[int, Floats]:
            rows, tile = self.rows[part], self.tile[part]
            values = terms(rows.ravel()).reshape(count, *rows.shape)
            if self.grid[1] > 1:
                values = (values[:, None] * self._powers(1, part)).reshape(-1, *rows.shape)
            sums = values.swapaxes(0, 1) @ self._powers(0, part, self.real[part]).transpose(1, 2, 0)
            tiles = np.arange(tile[0], tile[-1] + 1)
            return tile[0], np.add.reduceat(sums, tile.searchsorted(tiles))

        total = np.zeros((self.tile[-1] + 1, count * self.grid[1], self.grid[0]))
        for begin, sums in in_threads(of_strips, self._parts(count)):
            total[begin : begin + len(sums)] += sums
        first, second = (_lobatto(size)[1] for size in self.grid)
        total = second @ (total @ first.T).reshape(-1, count, *self.grid[::-1])
        return total.swapaxes(0, 1).reshape(count, -1)

    def interpolate(self, values: Floats, use: Callable[[Ints, Floats], None]) -> None:
        """From the (m, points) values of some functions, `use` some rows and the values there."""
        (first, second), count = (_lobatto(size)[1] for size in self.grid), len(values)
        coefficients = second.T @ values.reshape(count, -1, *self.grid[::-1]).swapaxes(0, 1)
        coefficients = coefficients.reshape(len(coefficients), -1, len(first)) @ first

        def of_strips(part: slice) -> None:
            rows, powers = self.rows[part], self._powers(0, part).swapaxes(0, 1)
            at_rows = np.empty((coefficients.shape[1], *rows.shape))
            np.matmul(coefficients[self.tile[part]], powers, out=at_rows.swapaxes(0, 1))
            if len(second) > 1:
                at_rows = at_rows.reshape(count, -1, *rows.shape)
                at_rows = np.einsum("mjsn,jsn->msn", at_rows, self._powers(1, part))
            use(rows.ravel(), at_rows.reshape(count, -1))

        list(in_threads(of_strips, self._parts(count)))

    def _parts(self, count: int) -> list[slice]:
        step = ELEMENTS_AT_ONCE // (self.grid[0] + self.grid[1] * count) // self.rows.shape[1] + 1
        return [slice(begin, begin + step) for begin in range(0, self.tile.size, step)]

    def _powers(self, axis: int, part: slice, factor: Bools | float = 1) -> Floats:
        """The factor times 1, t, t², …, each doubling from one product."""
        at = self.place[axis, part]
        powers, known = np.empty((self.grid[axis], *at.shape)), 1
        powers[0] = factor
        while len(new := powers[known : 2 * known]):
            at = at * at if known > 1 else at
            np.multiply(powers[: len(new)], at, out=new)
            known *= 2
        return powers


def cut_into_tiles(groups: Groups, place: Floats) -> tuple[Tiles | None, Ints]:
    """Any crowded tiles of rows at (2, rows) places, and the rows that are better left alone.

    >>> place, one_group = np.array([np.linspace(0, 3, 900)] * 2), Groups(np.zeros(900, int), 1)
    >>> tiles, rest = cut_into_tiles(one_group, place)
    >>> counts = tiles.sums(lambda rows: np.ones((1, rows.size)), 1)[0]
    >>> bool(np.isclose(counts @ np.exp(tiles.points[0]), np.exp(place[0]).sum(), rtol=1e-10))
    True
    """
    order, starts, ends = _sorted_by_tile(groups, place)
    place, sizes = place.take(order, axis=1), ends - starts
    low = np.minimum.reduceat(place, starts, axis=1)
    half = (np.maximum.reduceat(place, starts, axis=1) - low) / 2
    first, second = map(_enough_points, (half * (sizes > FEWEST_IN_TILE)).max(axis=1).tolist())
    is_crowded = sizes > max(FEWEST_IN_TILE, first * second)
    rest = order[(~is_crowded).repeat(sizes)]
    if rest.size == order.size:
        return None, rest
    starts, ends = starts[is_crowded], ends[is_crowded]
    middle, half = (each.compress(is_crowded, axis=1)[..., None] for each in (low + half, half))
    length = min((order.size - rest.size) // (4 * starts.size) + 16, LONGEST_STRIP)
    strips = (ends - starts + (length - 1)) // length
    tile, last = np.arange(starts.size).repeat(strips), (ends - 1).repeat(strips)[:, None]
    at = np.arange(tile.size * length).reshape(-1, length)
    at += (starts - length * tile.searchsorted(np.arange(starts.size))).repeat(strips)[:, None]
    real = at <= last
    place = place.take(np.minimum(at, last, out=at), axis=1)
    place -= middle.repeat(strips, axis=1)
    place *= (1 / np.maximum(half, NARROWEST)).repeat(strips, axis=1)
    points = (middle + half * _grid(first, second)).reshape(2, -1)
    group = groups.code[order[starts]].repeat(first * second)
    return Tiles(group, points, (first, second), tile, order.take(at), real, place), rest


def _sorted_by_tile(groups: Groups, place: Floats) -> tuple[Ints, Ints, Ints]:
    """The rows in order of their group and tile, and where each tile starts and ends there."""
    # NumPy sorts narrow integers in linear time.
    key = np.empty((3, place.shape[1]), np.min_scalar_type(groups.count))
    # The offset keeps round values, which many rows may share, off the tiles' edges.
    np.multiply(place + (FARTHEST + 0.04), 1 / TILE_WIDTH, out=key[:2], casting="unsafe")
    key[2] = groups.code
    key = key.take(order := np.lexsort(key), axis=1)
    is_edge = np.ones(order.size + 1, bool)
    np.logical_or.reduce(key[:, 1:] != key[:, :-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return order, edges[:-1], edges[1:]


def _enough_points(half_width: float) -> int:
    return 1 if half_width < NARROWEST else 2 + int(DIGITS / math.asinh(math.pi / half_width))


@cache
def _lobatto(size: int) -> tuple[Floats, Floats]:
    """Chebyshev–Lobatto points on [−1, 1], and the Lagrange basis as sums of powers."""
    points = -np.cos(np.linspace(0, np.pi, size))
    return points, np.linalg.inv(np.vander(points, increasing=True).T)


@cache
def _grid(first: int, second: int) -> Floats:
    return np.reshape(np.meshgrid(_lobatto(first)[0], _lobatto(second)[0]), (2, 1, -1))
