"""Expected ranks: 1 + Σⱼ P(unit j > unit i), with each unit a few normals.

Small groups compare every pair. In a large group the normals are spread over a grid of means
and standard deviations, the grid's cells are compared, and each unit reads its rank back
from the cells around it. The grid is a mergeable summary, so chunks can be ranked apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import Memo
from shrinkcast.numerics.normal import cdf

MOST_PAIRED = 256
SD_LEVELS = 24
NEGLIGIBLE_WEIGHT = 1e-7
NORMALS_AT_ONCE = 30_000


@dataclass(frozen=True)
class RankComponents(Memo):
    """The normal components of some units, end to end. A unit with no distribution has none."""

    units: int
    unit: Ints
    groups: Groups
    normals: Floats
    """Rows of weight, mean and sd."""

    @classmethod
    def of(cls, groups: Groups, weight: Floats, mean: Floats, sd: Floats) -> RankComponents:
        """From arrays of shape (components, units)."""
        kept = np.flatnonzero((weight > NEGLIGIBLE_WEIGHT) & np.isfinite(mean) & (sd > 0))
        unit = np.tile(np.arange(weight.shape[1]), len(weight)).take(kept)
        normals = np.empty((3, kept.size))
        for into, values in zip(normals, (weight, mean, sd), strict=True):
            values.take(kept, out=into, mode="clip")
        return cls(weight.shape[1], unit, groups.take(unit), normals)

    def of_group(self, group: int) -> slice | Ints:
        """Where one group's components are."""
        return self.groups.block(np.array([group])).flat


class RankReference:
    """Everything that a unit is ranked against, gathered in passes over the chunks."""

    def __init__(self, chunks: Chunks[RankComponents]) -> None:
        sizes = chunks.reduce(lambda components: components.groups.sizes)
        self.small = sizes <= MOST_PAIRED
        large = [int(group) for group in np.flatnonzero(~self.small)]
        parts, surveys = chunks.reduce(
            lambda components: (
                [self._of_small_groups(components)],
                [_Survey.of(_normals_of(components, group)) for group in large],
            ),
            fieldwise(list.__add__, lambda a, b: list(map(_Survey.merge, a, b))),
        )
        self.paired = Groups(np.concatenate([code for code, _ in parts]), sizes.size)
        self.normals = np.hstack([normals for _, normals in parts])
        self.grids = {group: survey.grid() for group, survey in zip(large, surveys, strict=True)}
        masses = chunks.reduce(
            lambda components: [
                self.grids[group].mass(self._placed(components, group)) for group in large
            ],
            lambda a, b: list(map(np.add, a, b)),
        )
        self.above = {g: self.grids[g].above(mass) for g, mass in zip(large, masses, strict=True)}

    def _placed(self, components: RankComponents, group: int) -> list[_Placed]:
        """A group's normals on its grid, in pieces that fit the processor's cache."""
        grid, normals = self.grids[group], _normals_of(components, group)
        starts = range(0, normals.shape[1], NORMALS_AT_ONCE)
        return components.once(
            (self, group),
            lambda: [grid.place(normals[:, at : at + NORMALS_AT_ONCE]) for at in starts],
        )

    def _in_small_groups(self, components: RankComponents) -> Ints:
        return np.flatnonzero(self.small[components.groups.code] if self.small.any() else [])

    def _of_small_groups(self, components: RankComponents) -> tuple[Ints, Floats]:
        chosen = self._in_small_groups(components)
        return components.groups.code[chosen], components.normals[:, chosen]

    def ranks(self, components: RankComponents) -> Floats:
        """The expected ranks of units in the reference; NaN for one with no distribution."""
        above = np.empty(components.unit.size)
        chosen = self._in_small_groups(components)
        for block in Groups(components.groups.code[chosen], self.small.size).blocks(
            self.paired.sizes
        ):
            rows = block.take(chosen)
            paired = self.paired.block(block.groups)
            others = paired.take(self.normals).swapaxes(0, 1)
            chance = _chance_above(components.normals[1:, rows], others[1:])
            above[rows] = np.vecdot(chance, (others[0] * paired.real)[:, None])
        for group, grid in self.grids.items():
            if components.groups.sizes[group]:
                read = grid.read(self.above[group], self._placed(components, group))
                above[components.of_group(group)] = read
        weight = components.normals[0]
        total = np.bincount(components.unit, weight, components.units)
        # The reference holds the unit itself, which is above itself half the time.
        summed = np.bincount(components.unit, weight * above, components.units)
        return np.maximum(0.5 + summed / np.where(total > 0, total, np.nan), 1)


def _normals_of(components: RankComponents, group: int) -> Floats:
    return components.normals[
        :, components.of_group(group) if components.groups.sizes[group] else slice(0)
    ]


def _chance_above(own: Floats, others: Floats, precision: type = float) -> Floats:
    """P(other > own), as (groups, own, others), for arrays of (mean and sd, groups, normals)."""
    (mean, sd), (means, sds) = own, others
    size = sds.max(axis=1, keepdims=True)  # so that squares neither overflow nor vanish
    spread = np.sqrt(((sd / size) ** 2)[:, :, None] + ((sds / size) ** 2)[:, None])
    spread *= size[:, :, None]
    gap = means[:, None] - mean[:, :, None]
    gap /= spread
    return cdf(gap.clip(-40, 40, out=gap).astype(precision, copy=False))


@dataclass(frozen=True)
class _Survey:
    """A bounded sample of a group's means at known ranks, and the range of its sds."""

    means: Floats
    counts: Floats
    sd_range: tuple[float, float]

    KEPT: ClassVar[int] = 4096

    @classmethod
    def of(cls, normals: Floats) -> _Survey:
        _, mean, sd = normals
        sd_range = sd.min(initial=np.inf), sd.max(initial=0)
        return cls(np.sort(mean), np.ones(mean.size), sd_range)._bounded()

    def merge(self, other: _Survey) -> _Survey:
        means, counts = np.append(self.means, other.means), np.append(self.counts, other.counts)
        order = np.argsort(means)
        ends = self.sd_range + other.sd_range
        return _Survey(means[order], counts[order], (min(ends[::2]), max(ends[1::2])))._bounded()

    def _landmarks(self, count: int) -> tuple[Ints, Floats]:
        """Places evenly spaced in the logit of rank, and in rank, with the ranks there."""
        reached = self.counts.cumsum()
        reach = np.log(reached[-1])
        shares = np.append(expit(np.linspace(-reach, reach, count)), np.linspace(0, 1, count))
        places = np.unique(np.searchsorted(reached, shares * reached[-1] - 1e-6))
        return places, reached[places]

    def _bounded(self) -> _Survey:
        if self.means.size <= 2 * self.KEPT:
            return self
        places, reached = self._landmarks(self.KEPT)
        return _Survey(self.means[places], np.diff(reached, prepend=0), self.sd_range)

    def grid(self) -> _Grid:
        digits = np.log10(self.counts.sum())
        knots = np.unique(self.means[self._landmarks(int(14 * digits))[0]])
        low, high = np.log(self.sd_range)
        levels = min(2 + int((high - low) * 0.7 * digits), SD_LEVELS)
        knots = np.append(knots, knots[-1] + self.sd_range[1])
        return _Grid(knots, np.linspace(low, high + 1e-9, levels))


class _Placed(NamedTuple):
    """Normals on a grid: the cell before each, and how far it lies toward the next ones."""

    weight: Floats
    cell: Ints
    across: Floats
    down: Floats


@dataclass(frozen=True)
class _Grid:
    """Knots of mean × levels of log sd, with bilinear weights between them."""

    knots: Floats
    levels: Floats

    def place(self, normals: Floats) -> _Placed:
        weight, mean, sd = normals
        # A search without branches is three times as quick as np.interp on unsorted values.
        depth = (self.knots.size - 2).bit_length()
        padded = np.append(self.knots[:-1], np.full(1 << depth, np.inf))
        knot = np.zeros(mean.size, dtype=np.intp)
        for step in 1 << np.arange(depth)[::-1]:
            knot += step * (padded[step:].take(knot) <= mean)
        across = (mean - self.knots.take(knot)) / np.diff(self.knots).take(knot).clip(1e-300)
        down = (np.log(sd) - self.levels[0]) / (self.levels[1] - self.levels[0])
        level = np.minimum(down.astype(np.intp), self.levels.size - 2)
        return _Placed(weight, knot * self.levels.size + level, across.clip(0, 1), down - level)

    def mass(self, pieces: list[_Placed]) -> Floats:
        """The weight that falls on each cell."""
        size = self.knots.size * self.levels.size
        mass = np.zeros(size)
        for whole, cell, across, down in pieces:
            right = whole * across
            for offset, weight in ((0, whole - right), (self.levels.size, right)):
                lower = weight * down
                mass[offset:] += np.bincount(cell, weight - lower, size - offset)
                mass[offset + 1 :] += np.bincount(cell, lower, size - offset - 1)
        return mass

    def above(self, mass: Floats) -> Floats:
        """For each occupied cell, the expected weight above a normal placed there."""
        occupied = np.flatnonzero(mass)
        knot, level = np.divmod(occupied, self.levels.size)
        weight, cells = mass[occupied], np.array([[self.knots[knot]], [np.exp(self.levels[level])]])
        above = np.zeros(mass.size)
        # Each pair is compared once, from the higher mean, whose small chance keeps its digits.
        for begin in range(0, occupied.size, 64):
            part, end = slice(begin, begin + 64), begin + 64
            chance = _chance_above(cells[..., part], cells[..., :end], np.float32)[0].astype(float)
            above[occupied[part]] += chance @ weight[:end]
            above[occupied[:begin]] += weight[part].sum() - weight[part] @ chance[:, :begin]
        return above

    def read(self, above: Floats, pieces: list[_Placed]) -> Floats:
        """Interpolate `above` at the normals."""
        slope, row, values = np.diff(above), self.levels.size, []
        for _, cell, across, down in pieces:
            left = above.take(cell) + down * slope.take(cell)
            right = above[row:].take(cell) + down * slope[row:].take(cell)
            values.append(left + across * (right - left))
        return np.concatenate(values)
