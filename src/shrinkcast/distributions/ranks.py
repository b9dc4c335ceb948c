"""Expected ranks: 1 + Σⱼ P(unit j > unit i), with each unit a few normals.

Small groups compare every pair. In a large group the normals are spread over a grid of means
and standard deviations, the grid's cells are compared, and each unit reads its rank back
from the cells around it. The grid is a mergeable summary, so chunks can be ranked apart.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from shrinkcast.distributions.marginals import average
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import Memo
from shrinkcast.numerics.normal import cdf
from shrinkcast.numerics.threads import in_threads

MOST_PAIRED = 256
KNOT_SPACING = 0.8
SD_LEVELS, CELLS_AT_ONCE = 24, 96
NORMALS_AT_ONCE, SORTED_AT_ONCE = 60_000, 400_000


@dataclass(frozen=True)
class RankComponents(Memo):
    """The normal components of some units, end to end. A unit with no distribution has none."""

    weight: Floats
    """(components, units), before any were left out."""
    kept: slice | Ints
    groups: Groups
    normals: Floats
    """Rows of weight, mean and sd."""

    @classmethod
    def of(cls, groups: Groups, normals: Floats) -> RankComponents:
        """From the weights, means and sds, as (3, components, units)."""
        count = int(np.flatnonzero(normals[0].any(axis=1)).max(initial=0)) + 1
        flat = normals.reshape(3, -1)[:, : count * normals.shape[2]]
        usable = np.isfinite(flat[1]) & (flat[2] > 0) & (flat[0] >= 0)
        kept = slice(None) if usable.all() else np.flatnonzero(usable)
        code = np.broadcast_to(0, usable.size) if groups.count == 1 else np.tile(groups.code, count)
        return cls(normals[0, :count], kept, Groups(code[kept], groups.count), flat[:, kept])

    def of_group(self, group: int) -> slice | Ints:
        """Where one group's components are."""
        return self.groups.block(np.array([group])).flat


class RankReference:
    """Everything that a unit is ranked against, gathered in passes over the chunks."""

    def __init__(self, chunks: Chunks[RankComponents], at_least: Ints | None = None) -> None:
        """If every group has `at_least` enough units for a grid, no pass need count them."""
        sizes = at_least
        if sizes is None or sizes.min() <= MOST_PAIRED:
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
        compared = in_threads(
            lambda pair: self.grids[pair[0]].above(pair[1]), zip(large, masses, strict=True)
        )
        self.above = dict(zip(large, compared, strict=True))

    def _placed(self, components: RankComponents, group: int) -> list[_Placed]:
        """A group's normals on its grid, in pieces that fit the processor's cache."""
        grid, normals = self.grids[group], _normals_of(components, group)
        pieces = _in_pieces(normals, NORMALS_AT_ONCE)
        return components.once((self, group), lambda: list(in_threads(grid.place, pieces)))

    def _in_small_groups(self, components: RankComponents) -> Ints:
        return np.flatnonzero(self.small[components.groups.code] if self.small.any() else [])

    def _of_small_groups(self, components: RankComponents) -> tuple[Ints, Floats]:
        chosen = self._in_small_groups(components)
        return components.groups.code[chosen], components.normals[:, chosen]

    def ranks(self, components: RankComponents) -> Floats:
        """The expected ranks of units in the reference; NaN for one with no distribution."""
        above = np.empty(components.normals.shape[1])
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
        each = np.full(components.weight.shape, np.nan)
        each.ravel()[components.kept] = above
        if not isinstance(components.kept, slice):
            each[1:][components.weight[1:] == 0] = 0
        # The reference holds the unit itself, which is above itself half the time.
        return np.maximum(0.5 + average(components.weight, each), 1)


def _normals_of(components: RankComponents, group: int) -> Floats:
    return components.normals[
        :, components.of_group(group) if components.groups.sizes[group] else slice(0)
    ]


def _in_pieces(normals: Floats, size: int) -> list[Floats]:
    return [normals[:, at : at + size] for at in range(0, max(normals.shape[1], 1), size)]


def _chance_above(own: Floats, others: Floats) -> Floats:
    """P(other > own), as (groups, own, others), for arrays of (mean and sd, groups, normals)."""
    (mean, sd), (means, sds) = own, others
    size = sds.max(axis=1, keepdims=True)  # so that squares neither overflow nor vanish
    spread = np.sqrt(((sd / size) ** 2)[:, :, None] + ((sds / size) ** 2)[:, None])
    spread *= size[:, :, None]
    gap = means[:, None] - mean[:, :, None]
    gap /= spread
    return cdf(gap)


@dataclass(frozen=True)
class _Survey:
    """A bounded sample of a group's means at known ranks, and the range of its sds."""

    means: Floats
    counts: Floats
    sd_range: tuple[float, float]
    sharpness: float
    """√Σ 1/sd², which bounds how sharply a rank can bend as the mean moves."""

    KEPT: ClassVar[int] = 4096

    @classmethod
    def of(cls, normals: Floats) -> _Survey:
        return reduce(cls.merge, in_threads(cls._of_piece, _in_pieces(normals, SORTED_AT_ONCE)))

    @classmethod
    def _of_piece(cls, normals: Floats) -> _Survey:
        _, mean, sd = normals
        sd_range = sd.min(initial=np.inf), sd.max(initial=0)
        sharpness = np.linalg.norm(sd_range[0] / sd) / sd_range[0]
        return cls(np.sort(mean), np.ones(mean.size), sd_range, sharpness)._bounded()

    def merge(self, other: _Survey) -> _Survey:
        means, counts = np.append(self.means, other.means), np.append(self.counts, other.counts)
        order = np.argsort(means)
        ends = self.sd_range + other.sd_range
        sds = (min(ends[::2]), max(ends[1::2])), np.hypot(self.sharpness, other.sharpness)
        return _Survey(means[order], counts[order], *sds)._bounded()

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
        return replace(self, means=self.means[places], counts=np.diff(reached, prepend=0))

    def grid(self) -> _Grid:
        digits = np.log10(self.counts.sum())
        knots = self.means[self._landmarks(int(14 * digits))[0]]
        # Knots that are much closer than the sds add nothing, and their cost is quadratic.
        step = KNOT_SPACING / digits * np.sqrt(self.counts.sum()) / self.sharpness
        first = np.unique(np.floor((knots - knots[0]) / step), return_index=True)[1]
        knots = np.unique(np.append(knots[first], knots[-1]))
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

        def of_piece(piece: _Placed) -> Floats:
            mass, right = np.zeros(size), piece.weight * piece.across
            for offset, weight in ((0, piece.weight - right), (self.levels.size, right)):
                lower = weight * piece.down
                mass[offset:] += np.bincount(piece.cell, weight - lower, size - offset)
                mass[offset + 1 :] += np.bincount(piece.cell, lower, size - offset - 1)
            return mass

        return reduce(np.add, in_threads(of_piece, pieces))

    def above(self, mass: Floats) -> Floats:
        """For each occupied cell, the expected weight above a normal placed there."""
        occupied = np.flatnonzero(mass)
        knot, level = np.divmod(occupied, self.levels.size)
        # The unit is the geometric middle of the sds, so that single precision holds them all.
        middle = self.levels.mean()
        sds = np.exp((self.levels - middle).clip(-40, 40))
        gaps = ((self.knots - self.knots[:, None]) / np.exp(middle)).clip(-1e19, 1e19)
        gaps = gaps.astype(np.float32).take(knot, axis=1)
        steepness = (1 / np.hypot(sds, sds[:, None])).astype(np.float32).take(level, axis=1)
        weight, above = mass[occupied], np.zeros(mass.size)
        # Each pair is compared once, from the higher mean, whose small chance keeps its digits.
        for begin in range(0, occupied.size, CELLS_AT_ONCE):
            part, end = slice(begin, begin + CELLS_AT_ONCE), begin + CELLS_AT_ONCE
            z = gaps[knot[part], :end] * steepness[level[part], :end]
            chance = cdf(z.clip(-12, 12, out=z)).astype(float)
            above[occupied[part]] += chance @ weight[:end]
            above[occupied[:begin]] += weight[part].sum() - weight[part] @ chance[:, :begin]
        return above

    def read(self, above: Floats, pieces: list[_Placed]) -> Floats:
        """Interpolate `above` at the normals."""
        slope, row = np.diff(above), self.levels.size

        def of_piece(piece: _Placed) -> Floats:
            _, cell, across, down = piece
            left = above.take(cell) + down * slope.take(cell)
            right = above[row:].take(cell) + down * slope[row:].take(cell)
            return left + across * (right - left)

        return np.concatenate(list(in_threads(of_piece, pieces)))
