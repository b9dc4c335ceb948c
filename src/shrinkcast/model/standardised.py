"""Rows on their group's standard scale, which is how priors and likelihoods see them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block, Groups
from shrinkcast.numerics.memo import Memo, cached


class RowBlock(NamedTuple):
    """The arrays of `StandardisedRows`, each as (groups, size, rows), where the size may be 1."""

    x: Floats
    noise: Floats
    location: Floats
    scale: Floats
    shape: Floats
    design: Floats
    counts: Floats
    location_variance: Floats

    def map(self, change: Callable[[Any], Any]) -> RowBlock:
        return RowBlock(*map(change, self))


@dataclass(frozen=True)
class StandardisedRows(Memo):
    """Each raw estimate is `location + scale · x`, with the group's median se as the scale."""

    groups: Groups
    x: Floats
    noise: Floats
    """v, the variance of x. It is infinite, and x is 0, for a row without an estimate."""
    location: Floats
    scale: Floats
    shape: Floats
    """(k, rows): each row's loading on each of the prior's variances. See `Guard`."""
    design: Floats
    """(q, rows): z. The intercept, if there is one, comes first, and the rest are whitened."""
    counts: Floats
    """What an exact likelihood needs besides: counts and sizes, and then any ranges of censored
    counts; or what decided whether a row was reported. It is (0, rows) if nothing is needed."""
    location_variance: Floats
    """(1, rows), if each row's location is only an estimate from other rows, or else (0, rows)."""
    covariance: Floats | None = None
    """The full covariance of x, if its errors are correlated. Then there is only one chunk."""

    @cached
    def blank(self) -> Bools:
        return np.isinf(self.noise)

    @property
    def arrays(self) -> list[Floats]:
        return [getattr(self, name) for name in RowBlock._fields]

    def take(self, rows: Ints) -> StandardisedRows:
        taken = (array.take(rows, axis=-1) for array in self.arrays)
        return StandardisedRows(self.groups.take(rows), *taken)

    def runs(self) -> Iterator[StandardisedRows]:
        """Views of the rows, as in `Groups.runs`."""
        for run, groups in self.groups.runs():
            yield StandardisedRows(groups, *(array[..., run] for array in self.arrays))

    def followed_by(self, other: StandardisedRows) -> StandardisedRows:
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        pairs = self._paired(other)
        return StandardisedRows(groups, *(np.concatenate(pair, axis=-1) for pair in pairs))

    def where(self, chosen: Bools) -> StandardisedRows:
        return self if chosen.all() else self.take(np.flatnonzero(chosen))

    def or_else(self, chosen: Bools, other: StandardisedRows) -> StandardisedRows:
        """These rows where `chosen`, and elsewhere those of `other`."""
        pairs = self._paired(other)
        return StandardisedRows(self.groups, *(np.where(chosen, *pair) for pair in pairs))

    def _paired(self, other: StandardisedRows) -> Iterator[tuple[Floats, Floats]]:
        """Each array with the other's. If only one has ranges of counts, the other gets zeros."""
        height = max(len(self.counts), len(other.counts))
        mine, theirs = (
            replace(rows, counts=np.pad(rows.counts, [(0, height - len(rows.counts)), (0, 0)]))
            for rows in (self, other)
        )
        return zip(mine.arrays, theirs.arrays, strict=True)

    def block(self, block: Block, precision: DTypeLike = float) -> RowBlock:
        taken = (block.take(array if array.ndim > 1 else array[None]) for array in self.arrays)
        return RowBlock(*(array.astype(precision, copy=False) for array in taken))

    def dynamic_range(self) -> Floats:
        """Each group's largest x² or noise over its least noise, which says how many digits of
        the most precise row survive rounding."""
        widest = self.groups.max(np.maximum(self.x**2, self.noise)).clip(1)
        return widest * self.groups.max(1 / self.noise)
