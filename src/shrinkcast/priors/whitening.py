"""Each group's design, made orthonormal, without the columns that add nothing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

SMALLEST_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class Whitening:
    """A linear map of each group's raw columns. A column past the group's rank is all zeros."""

    transform: Floats
    """(groups, q, raw columns)."""
    rank: Ints

    @classmethod
    def of(cls, gram: Floats, intercept: bool) -> Whitening:
        """From the mean products of columns that are at most about 1 in size.

        An intercept comes first and stays as it is.
        """
        groups, size, _ = gram.shape
        if size == intercept:
            return cls(np.ones_like(gram), np.full(groups, size))
        if intercept:
            mean = gram[:, 1:, :1]
            slopes = cls.of(gram[:, 1:, 1:] - mean * mean.swapaxes(1, 2), False)
            first = np.broadcast_to(np.eye(1, size), (groups, 1, size))
            rest = np.concatenate([-slopes.transform @ mean, slopes.transform], axis=2)
            return cls(np.concatenate([first, rest], axis=1), slopes.rank + 1)
        values, vectors = np.linalg.eigh(-gram)
        alive = -values > SMALLEST_EIGENVALUE
        rank = alive.sum(axis=1)
        transform = vectors.swapaxes(1, 2) / np.sqrt(np.where(alive, -values, np.inf))[:, :, None]
        return cls(transform[:, : rank.max()], rank)

    @property
    def dead(self) -> Floats:
        """(groups, q): 1 for a column of zeros, and otherwise 0."""
        return (np.arange(self.transform.shape[1]) >= self.rank[:, None]).astype(float)

    def __call__(self, groups: Groups, columns: Floats) -> Floats:
        """From (raw columns, rows) to (q, rows)."""
        return apply_by_group(self.transform, groups, columns)


def apply_by_group(matrices: Floats, groups: Groups, columns: Floats) -> Floats:
    """Multiply each row's column by its group's matrix."""
    if len(columns) == 1:
        return groups.broadcast(matrices[:, :, 0]).T * columns
    result = np.empty((matrices.shape[1], columns.shape[1]))
    for block in groups.blocks(len(columns)):
        product = matrices[block.groups] @ block.take(columns)
        result[:, block.flat] = product.swapaxes(0, 1).reshape(
            len(result), len(product) * product.shape[2]
        )
    return result
