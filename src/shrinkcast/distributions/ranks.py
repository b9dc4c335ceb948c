"""Expected ranks: 1 + Σⱼ P(unit j > unit i), with each unit a few normals.

Small groups compare every pair, and large ones are compared on a grid. Either way the units are
ranked against a mergeable summary, so chunks can be ranked apart.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.rank_grid import VALUES_AT_ONCE, Grid, Placed, Survey
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.memo import Memo
from shrinkcast.numerics.normal import FURTHEST, cdf
from shrinkcast.numerics.threads import in_threads

MOST_PAIRED = 256


@dataclass(frozen=True)
class RankComponents(Memo):
    """The normal components of the units that have a distribution."""

    kept: Bools
    """Which of all the units those are."""
    groups: Groups
    normals: Floats
    """The weights, means and sds, as (3, components, units)."""

    @classmethod
    def of(cls, groups: Groups, normals: Floats) -> RankComponents:
        """From those of all the units, where a component that is not needed is all zeros."""
        while normals.shape[1] > 1 and not normals[0, -1].any():
            normals = normals[:, :-1]
        if normals[2].min(initial=1) > 0 and np.isfinite(normals[1].sum()):
            return cls(np.ones(groups.code.size, dtype=bool), groups, normals)
        usable = np.isfinite(normals[1]) & (normals[2] > 0) & (normals[0] >= 0)
        kept = usable[0] & (usable | (normals[0] == 0)).all(axis=0)
        normals = np.array([normals[0], *np.where(usable, normals[1:], normals[1:, :1])])
        return cls(kept, groups.take(kept), normals[..., kept])

    def blocks(self, wanted: Bools, cost: int | Ints = 1) -> list[Block]:
        """The units of the `wanted` groups, at `cost` values for each of their components."""
        cost, groups = cost * self.normals.shape[1], self.groups
        if wanted.all() or not wanted.any():
            return list(groups.blocks(cost, VALUES_AT_ONCE)) if wanted[0] else []
        units = np.flatnonzero(wanted[groups.code])
        blocks = groups.take(units).blocks(cost, VALUES_AT_ONCE)
        return [block._replace(rows=block.take(units)) for block in blocks]

    def sizes(self) -> Ints:
        """How many components each group has."""
        if self.normals[0].all():
            return self.groups.sizes * self.normals.shape[1]
        return self.groups.sum(np.count_nonzero(self.normals[0], axis=0)).astype(np.intp)


class RankReference:
    """Everything that a unit is ranked against, gathered in passes over the chunks."""

    def __init__(self, chunks: Chunks[RankComponents], at_least: Ints | None = None) -> None:
        """If every group has `at_least` enough units for a grid, no pass need count them."""
        sizes = at_least
        if sizes is None or sizes.min() <= MOST_PAIRED:
            sizes = chunks.reduce(RankComponents.sizes)
        self.small = small = sizes <= MOST_PAIRED
        if small.any():
            code, normals = zip(*chunks.reduce(self._of_small_groups), strict=True)
            self.paired, self.normals = Groups(np.concatenate(code), small.size), np.hstack(normals)
        if not small.all():
            self.grid: Grid = chunks.reduce(
                lambda own: Survey.of(own.normals, own.blocks(~small), small.size)
            ).grid()
            mass = chunks.reduce(lambda own: self.grid.mass(own.normals[0], self._placed(own)))
            self.above = self.grid.above(mass)

    def _of_small_groups(self, own: RankComponents) -> list[tuple[Ints, Floats]]:
        component, unit = np.nonzero(self.small[own.groups.code] & (own.normals[0] > 0))
        return [(own.groups.code[unit], own.normals[:, component, unit])]

    def _placed(self, own: RankComponents) -> list[Placed]:
        if self.small.all():
            return []
        return own.once(self, lambda: self.grid.placed(own.normals, own.blocks(~self.small)))

    def ranks(self, own: RankComponents) -> Floats:
        """The expected ranks of units in the reference; NaN for one with no distribution."""
        found = np.empty(own.groups.code.size)

        def rank(piece: Block | Placed) -> None:
            if isinstance(piece, Block):
                block, above = (
                    piece,
                    self._compared(piece.groups, *map(piece.take, own.normals[1:])),
                )
            else:
                block, above = piece.block, piece.read(self.above)
            total = np.einsum("gkn,gkn->gn", block.take(own.normals[0]), above)
            # The reference holds the unit itself, which is above itself half the time.
            found[block.flat] = np.maximum(0.5 + total.ravel(), 1)

        paired = own.blocks(self.small, self.paired.sizes) if self.small.any() else []
        pieces: list[Block | Placed] = [*paired, *self._placed(own)]
        list(in_threads(rank, pieces))
        if found.size == own.kept.size:
            return found
        ranks = np.full(own.kept.size, np.nan)
        ranks[own.kept] = found
        return ranks

    def _compared(self, groups: Ints, mean: Floats, sd: Floats) -> Floats:
        """The weight above each of some (groups, components, units) normals, pair by pair."""
        paired, merged = self.paired.block(groups), mean.shape[1] > 1
        weights, means, sds = paired.take(self.normals).swapaxes(0, 1)[:, :, None]
        size = sds.max(axis=2, keepdims=True)  # so that squares neither overflow nor vanish
        spread = (sd.reshape(len(sd), -1, 1) / size) ** 2 + (sds / size) ** 2
        z = means - mean.reshape(len(sd), -1, 1)
        z /= size
        z /= np.sqrt(spread, out=spread)
        # Components that were merged have no more than single precision.
        z = z.clip(-FURTHEST[4], FURTHEST[4], out=z).astype(np.float32) if merged else z
        return np.vecdot(cdf(z), (weights[:, 0] * paired.real)[:, None]).reshape(mean.shape)
