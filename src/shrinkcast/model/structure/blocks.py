"""Block-diagonal matrices with one block for each unit's rows.

The rows are sorted by the size of their unit, so that equal blocks can be inverted together. A
matrix is then one flat array, with a value for each pair of rows in a unit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkcast.numerics.arrays import Floats, Ints


class Run(NamedTuple):
    """Consecutive units of one size."""

    rows: slice
    pairs: slice
    size: int

    def of(self, matrix: Floats) -> Floats:
        """A view of its blocks, as (units, size, size)."""
        return matrix[self.pairs].reshape(-1, self.size, self.size)


class Blocks:
    def __init__(self, size: Ints, most_rows: int) -> None:
        """`size` is that of each row's unit, ascending. A run has about `most_rows` at most."""
        self.ends = np.append(0, size.cumsum()).astype(np.int32)
        self.runs = list(self._runs(size, most_rows))
        row = np.arange(size.size, dtype=np.int32)
        place = ((row - np.searchsorted(size, size)) % size).astype(np.int32)
        self.first = row.repeat(size)
        """Each pair's two rows are `first` and `second`."""
        self.second = np.arange(self.first.size, dtype=np.int32)
        self.second += (row - place - self.ends[:-1]).repeat(size)
        self.diagonal = self.ends[:-1] + place

    def _runs(self, sizes: Ints, most_rows: int) -> Iterator[Run]:
        for size, begin, count in zip(*np.unique(sizes, True, False, True), strict=True):
            step = size * max(most_rows // size, 1)
            for start in range(begin, begin + count, step):
                stop = min(start + step, begin + count)
                yield Run(slice(start, stop), slice(self.ends[start], self.ends[stop]), int(size))

    def each(self, operation: Callable[..., Floats], *matrices: Floats) -> Floats:
        """The matrix whose blocks are `operation` of these matrices' blocks."""
        result = np.empty(self.first.size)
        for run in self.runs:
            run.of(result)[:] = operation(*map(run.of, matrices))
        return result

    def inverse(self, matrix: Floats) -> tuple[Floats, float]:
        """That of a positive definite matrix, and the log of the matrix's determinant."""
        result, log_det = np.empty(self.first.size), 0.0
        for run in self.runs:
            run.of(result)[:], pivots = _inverse(run.of(matrix))
            log_det += np.log(np.abs(pivots)).sum()
        return result, log_det

    def outer(self, values: Floats) -> Floats:
        """The blocks of v v′."""
        return values.take(self.first) * values.take(self.second)

    def sparse(self, matrix: Floats) -> Any:
        return sparse.csr_array((matrix, self.second, self.ends), (self.diagonal.size,) * 2)


def square_root(blocks: Floats) -> Floats:
    """R with R R′ = each block, which may be singular."""
    values, vectors = np.linalg.eigh(blocks) if blocks.shape[1] > 1 else (blocks[:, 0], 1.0)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


def _inverse(blocks: Floats) -> tuple[Floats, Floats]:
    """By A⁻¹ = L′ D⁻¹ L, where L A L′ = D, whose pivots come too. It takes a row at a time of all
    the blocks, since LAPACK's overhead on each small one would be most of the cost."""
    lower, pivots = np.zeros_like(blocks), blocks.diagonal(axis1=1, axis2=2).copy()
    lower[:, 0, 0] = 1
    for k in range(1, blocks.shape[1]):
        done = lower[:, :k, :k]
        along = (done @ blocks[:, k, :k, None])[:, :, 0]
        slopes = along / pivots[:, :k]
        pivots[:, k] -= np.vecdot(along, slopes)
        lower[:, k, :k], lower[:, k, k] = -(slopes[:, None] @ done)[:, 0], 1
    return product(lower.mT / pivots[:, None], lower), pivots


def product(left: Floats, right: Floats) -> Floats:
    # matmul has no fast path for an inner dimension of one.
    return left * right if left.shape[-1] == 1 else left @ right
