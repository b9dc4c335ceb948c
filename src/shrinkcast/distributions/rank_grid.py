"""The grids on which the units of large groups are ranked.

A group's normals are spread over knots of mean and levels of sd, the cells are compared, and each
normal reads its rank back from the cells around it. Both the survey that places the knots and the
mass on the cells add across chunks. A block's arrays are (groups, components, units).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.memory import carved
from shrinkcast.numerics.normal import FURTHEST, cdf
from shrinkcast.numerics.threads import in_threads

KNOT_SPACING, LEVEL_SPACING, MOST_LEVELS = 0.8, 1.0, 32
VALUES_AT_ONCE, MOST_LANDMARKS = 300_000, 4096


def _real(block: Block) -> Floats:
    """1 for a unit and 0 for padding, to broadcast against the block's arrays."""
    return np.atleast_2d(block.real)[:, None]


def _landmarks(total: Floats, count: Floats) -> Floats:
    """For each group, `count` ranks evenly spaced up to its `total`, and as many evenly spaced in
    their logits. They are (groups, ranks), and rise to the total, which may be repeated."""
    even = np.minimum(np.arange(int(count.max())) / (np.floor(count[:, None]) - 1), 1)
    shares = np.hstack([even, expit((2 * even - 1) * np.log(total[:, None]))])
    return np.ceil(np.sort(shares) * total[:, None] - 1e-6).clip(1)


class Survey(NamedTuple):
    """A bounded sample of each group's means, each with how many it stands for."""

    groups: Groups
    means: Floats
    counts: Floats
    spreads: Floats
    """(3, groups): the greatest sd, the greatest 1/sd, and √Σ 1/sd², which bounds how sharply a
    rank can bend as the mean moves."""

    @classmethod
    def of(cls, normals: Floats, blocks: list[Block], count: int) -> Survey:
        """From (3, components, units) normals in `count` groups."""

        def sample(block: Block) -> tuple[Ints, Floats, Floats, Floats]:
            (mean, sd), real = map(block.take, normals[1:]), _real(block)
            means = np.where(real > 0, mean, np.inf).reshape(len(mean), -1)
            means.sort()
            total = means.shape[1] * real.mean(axis=(1, 2))
            ranks = _landmarks(total.round(), 128 + total / 64)
            means = np.take_along_axis(means, ranks.astype(np.intp) - 1, axis=1)
            least = sd.min(axis=(1, 2))
            ratio = least[:, None, None] * real / sd
            sharpness = np.sqrt(np.einsum("gkn,gkn->g", ratio, ratio)) / least
            spreads = np.array([sd.max(axis=(1, 2)), 1 / least, sharpness])
            return block.groups, means, np.diff(ranks, prepend=0), spreads

        samples, spreads = list(in_threads(sample, blocks)), np.zeros((3, count))
        for groups, *_, found in samples:
            spreads[:, groups] = _joined_spreads(spreads[:, groups], found)
        return cls._of_samples([each[:3] for each in samples], spreads)

    @classmethod
    def _of_samples(cls, samples: list[tuple[Ints, Floats, Floats]], spreads: Floats) -> Survey:
        """From some groups' numbers with their (groups, size) means and counts. 0 is left out."""
        parts = [(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))]
        for groups, means, counts in samples:
            used = counts > 0
            parts.append((groups.repeat(used.sum(axis=1)), means[used], counts[used]))
        code, means, counts = map(np.concatenate, zip(*parts, strict=True))
        return cls(Groups(code, spreads.shape[1]), means, counts, spreads)

    def __add__(self, other: Survey) -> Survey:  # type: ignore[override]
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        means, counts = np.append(self.means, other.means), np.append(self.counts, other.counts)
        both = Survey(groups, means, counts, _joined_spreads(self.spreads, other.spreads))
        if groups.sizes.max() <= 4 * MOST_LANDMARKS:
            return both
        count = np.minimum(groups.sizes + 2, MOST_LANDMARKS)
        return self._of_samples([both._thinned(count, b) for b in groups.batches(1)], both.spreads)

    def _thinned(self, count: Floats, groups: Ints) -> tuple[Ints, Floats, Floats]:
        """Some groups' means at their landmarks, with new counts."""
        block = self.groups.block(groups)
        means, counts = block.take(self.means), block.take(self.counts) * block.real
        group, order = np.arange(len(means))[:, None], np.argsort(means)
        # The counts run on from group to group, so that one search serves them all.
        reached, total = counts[group, order].cumsum(), counts.sum(axis=1)
        before = (total.cumsum() - total)[:, None]
        places = np.searchsorted(reached, before + _landmarks(total, count[block.groups]))
        means = means[group, order.take(places)]
        return block.groups, means, np.diff(reached[places], prepend=before)

    def grid(self) -> Grid:
        total, (widest, steepest, sharpness) = self.groups.sum(self.counts), self.spreads
        with np.errstate(all="ignore"):  # Small groups are not in the survey.
            digits, lowest = np.log10(total), -np.log(steepest)
            step = KNOT_SPACING / digits * np.sqrt(total) / sharpness
            # The levels reach the sd of a difference of two of the widest normals.
            reach = np.log(widest * 2**0.5) - lowest
            levels = np.fmin(2 + np.floor(reach * digits / LEVEL_SPACING), MOST_LEVELS)

        def knots(groups: Ints) -> tuple[Ints, Floats, Floats]:
            means = self._thinned(14 * digits, groups)[1]
            # Knots that are much closer than the sds add nothing, and their cost is quadratic.
            steps = np.floor((means - means[:, :1]) / step[groups, None])
            steps[means == means[:, -1:]] = -1
            return groups, means, np.diff(steps, prepend=-2) != 0

        found = list(in_threads(knots, self.groups.batches(1, VALUES_AT_ONCE)))
        groups, means, *_ = self._of_samples(found, self.spreads)
        levels = np.where(total > 0, levels, 2).astype(np.intp)
        return Grid(groups, means, levels, lowest, reach / (levels - 1))


def _joined_spreads(one: Floats, other: Floats) -> Floats:
    return np.vstack([np.maximum(one[:2], other[:2]), np.hypot(one[2], other[2])])


class Placed(NamedTuple):
    """Normals on their groups' grids."""

    block: Block
    knots: Ints
    """(groups, knots): where the knots of those grids are among all."""
    cell: Ints
    """The one before each normal, counting through those knots and the levels of each."""
    across: Floats
    down: Floats
    """With `across`, how far it lies toward the next level and the next knot."""

    def mass(self, weight: Floats, levels: int) -> Floats:
        """The weight that falls on each cell, as (groups, knots, levels)."""
        size, whole = self.knots.size * levels, self.block.take(weight) * _real(self.block)
        mass, cell, right = np.zeros(size), self.cell.astype(np.intp).ravel(), whole * self.across
        for offset, own in ((0, whole - right), (levels, right)):
            mass[offset:] += np.bincount(cell, own.ravel(), size - offset)
            own *= self.down
            lower = np.bincount(cell, own.ravel(), size - offset)
            mass[offset:] -= lower
            mass[offset + 1 :] += lower[:-1]
        return mass.reshape(*self.knots.shape, levels)

    def read(self, table: Floats) -> Floats:
        """Interpolate a `table` of (all knots, levels) at the normals."""
        values, cell = table[self.knots].ravel(), self.cell.astype(np.intp)
        slope, row = np.diff(values), table.shape[1]
        left, right = (slope[at:].take(cell, mode="clip") * self.down for at in (0, row))
        left += values.take(cell, mode="clip")
        right += values[row:].take(cell, mode="clip")
        right -= left
        right *= self.across
        return np.add(left, right, out=left)


@dataclass(frozen=True)
class Grid:
    """For each large group, knots of mean × levels of log sd, with bilinear weights between."""

    groups: Groups
    """Those of the knots, which rise within a group."""
    knots: Floats
    levels: Ints
    """How many each group has. They start at its `lowest`, and are its `spacing` apart."""
    lowest: Floats
    spacing: Floats

    def placed(self, normals: Floats, blocks: list[Block]) -> list[Placed]:
        units = np.empty(normals.shape[2], dtype=bool)
        sizes = (block.take(units).shape for block in blocks)
        rooms = carved([((3, groups, normals.shape[1], n), np.float32) for groups, n in sizes])
        jobs = zip(blocks, rooms, strict=True)
        return list(in_threads(lambda job: self._place(normals, *job), jobs))

    def _place(self, normals: Floats, block: Block, room: Floats) -> Placed:
        (mean, sd), groups = map(block.take, normals[1:]), block.groups[:, None, None]
        knots, (cell, across, down) = self.groups.block(block.groups), room
        index = knots.take(np.arange(self.knots.size))
        count, depth = index.shape[1], (index.shape[1] - 1).bit_length()
        edges = np.full((groups.size, 2 << depth), np.inf)
        np.copyto(edges[:, :count], self.knots[index], where=np.greater(knots.real, 0))
        # A search without branches is several times as quick as np.searchsorted. At each step,
        # `knot` numbers runs of 2 · step edges. The upper half of each group's is only padding.
        group = np.arange(groups.size, dtype=np.int32)[:, None, None]
        knot = np.add(2 * group, 0, out=cell.view(np.int32))
        for step in 1 << np.arange(depth)[::-1]:
            beyond = edges.ravel()[step :: 2 * step].take(knot, mode="clip") <= mean
            knot += knot
            knot += beyond
        place = knot.astype(np.intp)
        with np.errstate(invalid="ignore"):
            np.divide(mean - edges.take(place), np.diff(edges.ravel()).take(place), out=across)
        np.subtract(np.log(sd), self.lowest[groups], out=down)
        down /= self.spacing[groups].astype(np.float32)
        level = np.trunc(down)
        down -= level
        knot -= group * ((2 << depth) - count - 1)
        knot *= int(self.levels.max())
        knot += level.astype(np.int32)
        return Placed(block, np.hstack([index, index[:, -1:]]), knot, across, down)

    def mass(self, weight: Floats, pieces: list[Placed]) -> Floats:
        """The weight that falls on each cell, as (knots, levels)."""
        mass = np.zeros((self.knots.size, self.levels.max()))
        found = in_threads(lambda piece: piece.mass(weight, mass.shape[1]), pieces)
        for piece, part in zip(pieces, found, strict=True):
            real = np.diff(piece.knots, prepend=-1) != 0
            mass[piece.knots[real]] += part[real]
        return mass

    def above(self, mass: Floats) -> NDArray[Any]:
        """For each cell, the expected weight above a normal placed there.

        The chance that one normal is above another depends on their sds only through that of their
        difference. That too is interpolated between the levels, so Φ is needed only for each level
        and pair of knots.
        """
        above, index = np.zeros(mass.shape, np.float32), np.arange(self.knots.size)

        def compare(block: Block) -> None:
            groups, knots = block.groups, self.groups.block(block.groups)
            level, spacing = np.arange(self.levels[groups].max()), self.spacing[groups, None]
            weight = mass[knots.take(index), : level.size] * np.atleast_2d(knots.real)[..., None]
            # The unit is the geometric middle of the sds, so that single precision holds them all.
            top = self.levels[groups, None] - 1
            middle = spacing * top / 2
            gaps = knots.take(self.knots)[:, None] - block.take(self.knots)[..., None]
            gaps = (gaps / np.exp(self.lowest[groups, None] + middle)[..., None]).clip(-1e19, 1e19)
            steepness = np.exp((middle - level * spacing).clip(-40, 40)).astype(np.float32)
            z = gaps.astype(np.float32)[:, None] * steepness[..., None, None]
            chance = cdf(z.clip(-FURTHEST[4], FURTHEST[4], out=z))
            by_level = chance @ weight.astype(np.float32)[:, None]
            found = (by_level @ _levels_of_differences(level, spacing, top)).sum(axis=1)
            above[block.flat, : level.size] = found.reshape(-1, level.size)

        blocks = self.groups.blocks(self.groups.sizes * self.levels, VALUES_AT_ONCE)
        list(in_threads(compare, blocks))
        return above


def _levels_of_differences(level: Ints, spacing: Floats, top: Ints) -> NDArray[Any]:
    """(groups, levels, levels, levels): the weight of each level in the difference of two normals.

    The weights keep the variance of the difference, and so do not thicken its tails.
    """
    step = 2 * spacing[..., None]
    both = np.minimum(np.logaddexp(step * level, step * level[:, None]) / step, top[..., None])
    below = np.floor(both)
    both = below + np.expm1((both - below) * step) / np.expm1(step)
    distance = both.astype(np.float32)[:, None] - level.astype(np.float32)[:, None, None]
    return (1 - np.abs(distance, out=distance)).clip(0, 1, out=distance)
