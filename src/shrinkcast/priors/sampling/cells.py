"""A short table with nearly the likelihood of a long one.

Rows fall into the cells of a lattice in x, in two logarithms that the likelihood chooses, and in
the doubt about their locations. Two rows stand for each cell. They have its count, its means, its
variance of x, and every column's covariance with x. The lattice is fixed before the pass, so the
cells' sums add across chunks.

Rows with much leverage, which are all those of a small group, are kept as they are.
"""

from __future__ import annotations

from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.threads import in_threads

LEAST_KEPT_LEVERAGE = 0.00999
X_WIDTH, LOG_WIDTH = 0.6, 0.4
"""For a thousand rows, in sds and in logs. Longer tables get narrower cells."""
AXES, BITS = 4, 11


class Cells(NamedTuple):
    """One or more chunks, summarised. The columns are the arrays of `StandardisedRows`, stacked."""

    heights: tuple[int, ...]
    """How many columns each of those arrays has."""
    kept_group: Ints
    kept: Floats
    """(columns, rows)."""
    key: Ints
    """The group, and then `BITS` bits for each axis of the lattice, scrambled by the class."""
    sums: Floats
    """For each cell: its count, its sum of each column, and its sum of each column times x."""

    @classmethod
    def of(
        cls, likelihood: Likelihood, rows: StandardisedRows, sizes: Ints, variance: Floats
    ) -> Cells:
        """Summarise a chunk, given each whole group's size and robust variance."""
        summarise = partial(cls._of_run, likelihood, sizes, variance)
        return cls._joined(list(in_threads(summarise, rows.runs())))

    @classmethod
    def _of_run(
        cls, likelihood: Likelihood, sizes: Ints, variance: Floats, rows: StandardisedRows
    ) -> Cells:
        heights = tuple(len(array) if array.ndim > 1 else 1 for array in rows.arrays)
        squares = np.maximum(np.einsum("qn,qn->n", rows.design, rows.design), 1)
        keep = squares >= LEAST_KEPT_LEVERAGE * rows.groups.broadcast(sizes)
        kept, key, sums = (
            rows.where(keep),
            np.empty(0, np.intp),
            np.empty((1 + 2 * sum(heights), 0)),
        )
        if not keep.all():
            rest = rows.where(~keep)
            key, cell = np.unique(_key(likelihood, rest, sizes, variance), return_inverse=True)
            columns = [column for array in rest.arrays for column in np.atleast_2d(array)]
            weights = [None, *columns, *(column * rest.x for column in columns)]
            sums = np.array([np.bincount(cell, weight) for weight in weights], dtype=float)
        return cls(heights, kept.groups.code, np.vstack(kept.arrays), key, sums)

    def __add__(self, other: Cells) -> Cells:  # type: ignore[override]
        return self._joined([self, other])

    @classmethod
    def _joined(cls, parts: list[Cells]) -> Cells:
        if len(parts) == 1:
            return parts[0]
        heights, *arrays = zip(*parts, strict=True)
        kept_group, kept, key, sums = (np.concatenate(same, axis=-1) for same in arrays)
        key, cell = np.unique(key, return_inverse=True)
        sums = np.array([np.bincount(cell, row) for row in sums], dtype=float)
        return cls(heights[0], kept_group, kept, key, sums)

    @property
    def group(self) -> Ints:
        return self.key >> (AXES * BITS)

    def short_table(self, likelihood: Likelihood, groups: int) -> tuple[StandardisedRows, Floats]:
        """Its rows, and how many of the long table's each stands for."""
        if not self.key.size:
            return self._rows(self.kept_group, groups, self.kept), np.ones(self.kept_group.size)
        count = self.sums[0]
        mean, products = np.split(self.sums[1:] / count, 2)
        covariance = products - mean * mean[0]
        # Rounding leaves a cell of equal rows with a variance that is not quite zero.
        pair = covariance[0] > 1e-10 * products[0]
        step = covariance / np.sqrt(np.where(pair, covariance[0], np.inf))
        code = np.append(self.group, self.group[pair])
        rows = self._rows(code, groups, np.hstack([mean - step, (mean + step)[:, pair]]))
        for variances in (rows.shape, rows.location_variance):
            variances.clip(0, None, out=variances)
        columns = np.hstack([self.kept, np.vstack(likelihood.cell_rows(rows).arrays)])
        counts = np.ones(self.kept_group.size), count / (1 + pair), count[pair] / 2
        return self._rows(np.append(self.kept_group, code), groups, columns), np.hstack(counts)

    def _rows(self, code: Ints, groups: int, columns: Floats) -> StandardisedRows:
        ends = pairwise(accumulate(self.heights, initial=0))
        x, noise, location, scale, *rest = (columns[begin:end] for begin, end in ends)
        return StandardisedRows(Groups(code, groups), x[0], noise[0], location[0], scale[0], *rest)


def _key(likelihood: Likelihood, rows: StandardisedRows, sizes: Ints, variance: Floats) -> Ints:
    fineness = rows.groups.broadcast(np.clip(sizes / 1000, 1, 15) ** 0.4)
    # An edge lies just above the median noise, where the default prior's shape has a corner.
    total = rows.noise + rows.groups.broadcast(variance)
    doubt = rows.location_variance[0] if rows.location_variance.size else np.zeros(1)
    coordinates = (
        *likelihood.cell_coordinates(rows, rows.groups.broadcast(variance)),
        np.log1p(doubt / total) if doubt.any() else doubt,
    )
    logs = [np.ceil(log * (fineness / LOG_WIDTH) - 1e-6) for log in coordinates]
    z = rows.x / np.sqrt(total + doubt)
    # Beyond a few sds only the wide components matter, so the cells can grow.
    place = np.rint(np.copysign(np.log(1 + np.abs(z) / 8), z) * (8 / X_WIDTH * fineness**0.5))
    key = rows.groups.code
    for index in (*logs, place):
        key = (key << BITS) + (index + 2 ** (BITS - 1)).clip(0, 2**BITS - 1).astype(np.intp)
    return key ^ np.asarray(likelihood.cell_class(rows) * 2.0 ** (AXES * BITS), dtype=np.intp)
