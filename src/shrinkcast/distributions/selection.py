"""The distributions of a few units, cut out of a large table's so that they are cheap to ask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from threading import Lock
from typing import Any

import numpy as np

from shrinkcast.distributions.joint import Joint, Summary
from shrinkcast.distributions.marginals import Marginals
from shrinkcast.numerics.arrays import Floats, Ints

COPIES_AT_ONCE = 5000


@dataclass(frozen=True)
class Selection:
    """At least one unit. Unit i is at `place[i]` in `blocks[block[i]]`."""

    blocks: list[tuple[Marginals, int]]
    """Each with its number of units."""
    block: Ints
    place: Ints

    @classmethod
    def of(cls, distribution: Joint, units: Ints) -> Selection:
        blocks: list[tuple[Marginals, int]] = []
        lock = Lock()  # The blocks may come on several threads.

        def keep(marginals: Marginals, wanted: Floats) -> list[Any]:
            with lock:
                if (places := np.flatnonzero(wanted)).size:
                    blocks.append((cut(marginals, wanted.size, places), places.size))
                return [np.full(wanted.size, len(blocks) - 1), wanted.cumsum() - 1]

        wanted = np.zeros(len(distribution))
        wanted[units] = 1
        block, place = distribution.evaluate(keep, wanted)[:, units]
        return cls(blocks, block.astype(np.intp), place.astype(np.intp))

    @classmethod
    def whole(cls, marginals: Marginals, size: int) -> Selection:
        return cls([(marginals, size)], np.zeros(size, dtype=np.intp), np.arange(size))

    def __add__(self, other: Selection) -> Selection:
        added = [] if other.blocks is self.blocks else other.blocks
        block = np.append(self.block, other.block + len(self.blocks) * bool(added))
        blocks = self.blocks + added if added else self.blocks
        return Selection(blocks, block, np.append(self.place, other.place))

    def __getitem__(self, units: Ints) -> Selection:
        return Selection(self.blocks, self.block[units], self.place[units])

    def quantiles(self, probabilities: Sequence[float] | Floats) -> Floats:
        """(probabilities, units)."""
        return self._on_grid(lambda marginals, q: marginals.ppf(q), np.array(probabilities))

    def cdf(self, points: Floats) -> Floats:
        """(points, units)."""
        return self._on_grid(lambda marginals, y: marginals.cdf(y), points)

    def cdf_at(self, points: Floats) -> Floats:
        """Each unit's at its own point."""
        return self._on_grid(lambda marginals, y: marginals.cdf(y), points[None])[0]

    def _on_grid(self, function: Summary, grid: Floats) -> Floats:
        """`grid` is (points,) or (points, units)."""
        values = np.empty((len(grid), self.block.size))
        grid = np.broadcast_to(grid.reshape(len(grid), -1), values.shape)
        for block in np.unique(self.block):
            units = np.flatnonzero(self.block == block)
            # One copy of the units for each point, so that a block is one call.
            marginals, size = self.blocks[block]
            step = 1 + COPIES_AT_ONCE // units.size
            for at in (slice(begin, begin + step) for begin in range(0, len(grid), step)):
                points = grid[at, units]
                copies = cut(marginals, size, np.tile(self.place[units], len(points)))
                values[at, units] = np.reshape(function(copies, points.ravel()), points.shape)
        return values


def cut(part: Any, size: int, places: Ints) -> Any:
    """Some of the `size` units of a dataclass, such as a block, whose arrays have units last."""
    if is_dataclass(part) and not isinstance(part, type):
        cuts = {field.name: cut(getattr(part, field.name), size, places) for field in fields(part)}
        return replace(part, **cuts)
    by_unit = isinstance(part, np.ndarray) and part.shape[-1:] == (size,)
    return part.take(places, axis=-1) if by_unit else part
