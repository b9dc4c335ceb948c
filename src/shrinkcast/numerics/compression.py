"""Let a few points stand for many rows, wherever only smooth functions of the rows matter.

A function that is analytic within π of the real axis is, on a short tile, a polynomial to
about 1e-8. So it need only be evaluated at the tile's Chebyshev points τ: with L the Lagrange
basis, its value at a row is Σⱼ Lⱼ(t) f(τⱼ), and a sum Σᵢ f(tᵢ) sᵢ is Σⱼ f(τⱼ) Σᵢ Lⱼ(tᵢ) sᵢ.
Short tiles keep the error relative, however much f varies over the whole range. The points
include each tile's ends, so compressing already compressed chunks gives what one pass over
all their rows would have given.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import Memo

TILE_WIDTH = 4.0
DIGITS = np.log(3e7)
FEWEST_IN_TILE = 24
FEWEST_SORTED = 16
ELEMENTS_AT_ONCE = 60_000


@dataclass(frozen=True)
class Tile(Memo):
    """Some rows of one group that lie close together on two axes."""

    group: int
    rows: Ints
    axes: tuple[Floats, Floats]
    """The Chebyshev points of each axis."""
    places: list[Floats]
    """Where the rows are on each axis that has several points, from −1 to 1."""

    @property
    def points(self) -> Floats:
        """(2, points): the grid that stands for the rows."""
        first, second = self.axes
        return np.array([first.repeat(second.size), np.concatenate([second] * first.size)])

    def sums(self, terms: Callable[[Ints], Floats], count: int) -> Floats:
        """Gather the (count, rows) values `terms(rows)` onto the points."""
        total = np.zeros(1)
        for rows, first, second in self._powers(count):
            values = terms(rows) if len(second) == 1 else second[:, None] * terms(rows)
            total = total + first @ values.reshape(-1, rows.size).T
        to_first, to_second = (_lobatto(axis.size)[1] for axis in self.axes)
        total = to_second @ (to_first @ total).reshape(len(to_first), len(to_second), count)
        return total.reshape(-1, count).T

    def interpolate(self, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """From the (m, points) values of some functions to their values at the rows."""
        to_first, to_second = (_lobatto(axis.size)[1] for axis in self.axes)
        grid = values.reshape(len(values), len(to_first), len(to_second))
        coefficients = ((grid @ to_second).swapaxes(1, 2) @ to_first).reshape(-1, len(to_first))
        for rows, first, second in self._powers(len(values)):
            at_rows = coefficients @ first
            if len(second) > 1:
                at_rows = np.einsum("mjn,jn->mn", at_rows.reshape(-1, *second.shape), second)
            yield rows, at_rows

    def _powers(self, count: int) -> Iterator[tuple[Ints, Floats, Floats]]:
        sizes = [axis.size for axis in self.axes]
        step = max(ELEMENTS_AT_ONCE // (sizes[0] + sizes[1] * count), 256)
        for begin in range(0, self.rows.size, step):
            part = slice(begin, begin + step)
            rows = self.rows[part]
            first, second = (
                _powers(place[part], size, rows.size)
                for place, size in zip(self.places, sizes, strict=True)
            )
            yield rows, first, second


def cut_into_tiles(groups: Groups, place: Floats) -> tuple[list[Tile], Ints]:
    """The crowded tiles of rows at (2, rows) places, and the rows that are better left alone.

    >>> place, one_group = np.array([np.linspace(0, 3, 900)] * 2), Groups(np.zeros(900, int), 1)
    >>> (tile,), rest = cut_into_tiles(one_group, place)
    >>> counts = tile.sums(lambda rows: np.ones((1, rows.size)), 1)[0]
    >>> bool(np.isclose(counts @ np.exp(tile.points[0]), np.exp(place[0]).sum(), rtol=1e-10))
    True
    """
    tiles, (crowded, rest) = [], _partition(groups, place)
    for rows in crowded:
        (first, across), (second, down) = (_axis(along.take(rows)) for along in place)
        if first.size * second.size < rows.size:
            tiles.append(Tile(groups.code[rows[0]], rows, (first, second), [across, down]))
        else:
            rest.append(rows)
    return tiles, np.concatenate([groups.code[:0], *rest])


def _partition(groups: Groups, place: Floats) -> tuple[list[Ints], list[Ints]]:
    """The rows of each tile that may be worth compressing, and the rows of the others."""
    key, count = groups.code, groups.count
    for along in place:
        # The offset keeps round values, which many rows may share, off the tiles' edges.
        first, last = (int(end / TILE_WIDTH + 1000.01) for end in (along.min(), along.max()))
        if last > first:
            index = along / TILE_WIDTH
            index += 1000.01 - first
            index = np.minimum(index.astype(np.int16), last - first)
            key = key.astype(np.intp) * (last - first + 1) + index if count > 1 else index
            count *= last - first + 1
    if count <= FEWEST_SORTED:
        found = [(key == k).nonzero()[0] for k in range(count)]
        crowded = [rows for rows in found if rows.size > FEWEST_IN_TILE]
        return crowded, [rows for rows in found if rows.size <= FEWEST_IN_TILE]
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(key.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(key)
    is_crowded, ends = sizes > FEWEST_IN_TILE, sizes.cumsum()
    crowded = [order[ends[k] - sizes[k] : ends[k]] for k in np.flatnonzero(is_crowded)]
    return crowded, [order[(~is_crowded).repeat(sizes)]]


@cache
def _lobatto(size: int) -> tuple[Floats, Floats]:
    """Chebyshev–Lobatto points on [−1, 1], and the Lagrange basis as sums of powers."""
    points = -np.cos(np.linspace(0, np.pi, size))
    return points, np.linalg.inv(np.vander(points, increasing=True).T)


def _axis(place: Floats) -> tuple[Floats, Floats]:
    """Enough points for the range of `place`, which is rescaled in place to [−1, 1]."""
    low, high = float(place.min()), float(place.max())
    middle, half = (low + high) / 2, (high - low) / 2
    if half < 1e-11:
        return np.array([low]), np.empty(0)
    place -= middle
    place /= half
    return middle + half * _lobatto(2 + int(DIGITS / np.arcsinh(np.pi / half)))[0], place


def _powers(at: Floats, count: int, size: int) -> Floats:
    """1, t, t², …, each doubling from one product."""
    powers, known = np.empty((count, size)), 1
    powers[0] = 1
    while known < count:
        new = powers[known : 2 * known]
        np.multiply(powers[: len(new)], at, out=new)
        known, at = 2 * known, at * at
    return powers
