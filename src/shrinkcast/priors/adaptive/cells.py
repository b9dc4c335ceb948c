"""A short table with nearly the likelihood of a long one.

Rows fall into the cells of a lattice in x, log v and log d/v. Two rows stand for each cell,
with its count, its means, and its variance of x. The lattice is fixed before the pass, so the
cells' sums add across chunks. Small groups, and rows with much leverage, are kept as they are.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.nodes import Units
from shrinkcast.distributions.posterior import ZeroNoiseError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.adaptive.likelihood import COUNT, X, columns_of

MOST_KEPT_WHOLE = 200
LEAST_KEPT_LEVERAGE = 0.01
X_WIDTH, NOISE_WIDTH, RATIO_WIDTH = 0.6, 0.4, 0.8
"""For a thousand rows, in sds and in logs. Longer tables get narrower cells."""
BITS = 12


class Cells(NamedTuple):
    """One or more chunks, summarised."""

    kept_group: Ints
    kept: Floats
    """(columns, rows)."""
    key: Ints
    """The group, and then `BITS` bits for each axis of the lattice."""
    sums: Floats
    """(columns + 1, cells), the last being the sum of x²."""

    @classmethod
    def of(cls, units: Units, sizes: Ints, spread: Floats) -> Cells:
        """Summarise a chunk, given each whole group's size and robust variance."""
        if not units.noise.all():
            raise ZeroNoiseError("the default prior cannot be fitted to a value without noise")
        size = units.groups.broadcast(sizes)
        leverage = np.einsum("qn,qn->n", units.design, units.design) / size
        keep = (size <= MOST_KEPT_WHOLE) | (leverage >= LEAST_KEPT_LEVERAGE)
        kept = units.where(keep)
        if keep.all():
            whole = columns_of(kept)
            return cls(kept.groups.code, whole, np.empty(0, np.intp), np.empty((len(whole) + 1, 0)))
        rest = units.where(~keep)
        columns = [*columns_of(rest), rest.x**2]
        return cls(kept.groups.code, columns_of(kept), *_added(_key(rest, sizes, spread), columns))

    def __add__(self, other: Cells) -> Cells:  # type: ignore[override]
        joined: list[Any] = [np.hstack(pair) for pair in zip(self, other, strict=True)]
        kept_group, kept, key, sums = joined
        return Cells(kept_group, kept, *_added(key, list(sums)))

    @property
    def group(self) -> Ints:
        return self.key >> (3 * BITS)

    def rows(self, groups: int) -> tuple[Groups, Floats]:
        """The short table, as (columns, rows)."""
        count = self.sums[COUNT]
        means = self.sums / count
        sd = np.sqrt(np.maximum(means[-1] - means[X] ** 2, 0))
        pair = count > 1
        lower, upper = means[:-1], means[:-1, pair]
        lower[COUNT], upper[COUNT] = count / (1 + pair), count[pair] / 2
        lower[X] -= sd * pair
        upper[X] += sd[pair]
        code = np.concatenate([self.kept_group, self.group, self.group[pair]])
        return Groups(code, groups), np.hstack([self.kept, lower, upper])


def _key(units: Units, sizes: Ints, spread: Floats) -> Ints:
    of_row = units.groups.broadcast
    fineness = of_row(np.clip(sizes / 1000, 1, 15) ** 0.4)
    log_noise = np.log(units.noise)
    noise = np.rint(log_noise * (fineness / NOISE_WIDTH))
    ratio = np.rint((np.log(units.shape[0]) - log_noise) * (fineness / RATIO_WIDTH))
    z = units.x / np.sqrt(np.exp(noise * (NOISE_WIDTH / fineness)) + of_row(spread))
    # Beyond a few sds only the wide components matter, so the cells can grow.
    place = np.rint(np.copysign(np.log(1 + np.abs(z) / 8), z) * (8 / X_WIDTH * fineness**0.5))
    key = units.groups.code
    for index in (noise, ratio, place):
        key = (key << BITS) + (index + 2 ** (BITS - 1)).clip(0, 2**BITS - 1).astype(np.intp)
    return key


def _added(key: Ints, columns: list[Floats]) -> tuple[Ints, Floats]:
    distinct, cell = np.unique(key, return_inverse=True)
    return distinct, np.array([np.bincount(cell, column) for column in columns], dtype=float)
