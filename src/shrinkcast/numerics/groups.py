"""Rows that belong to groups, cut into rectangular blocks that fit the processor's cache.

Kernels take arrays with a leading group axis. One large group becomes many blocks, and many
small groups share one, so neither case loops in Python over rows or over groups.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.memo import cached

BLOCK_ELEMENTS = 24_000
ROWS_A_RUN = 2**16


class Block(NamedTuple):
    """A rectangle of groups × rows. A short group is padded by repeating its last row."""

    groups: Ints
    rows: slice | Ints
    real: Floats | float
    """1 for a row and 0 for padding."""

    def take(self, values: NDArray[Any]) -> NDArray[Any]:
        """From (all rows) to (groups, rows), or from (size, all rows) to (groups, size, rows)."""
        if isinstance(self.rows, slice):
            return values[None, ..., self.rows]
        taken = values.take(self.rows, axis=-1)
        return taken if values.ndim == 1 else taken.swapaxes(0, 1)

    @property
    def flat(self) -> slice | Ints:
        """The rows one after another, padding included."""
        return self.rows if isinstance(self.rows, slice) else self.rows.ravel()

    @property
    def indices(self) -> Ints:
        """The same, for a block that was made from a list of rows."""
        assert not isinstance(self.rows, slice)
        return self.rows.ravel()


class Groups:
    """The rows of each of `count` groups, given every row's group number.

    >>> Groups(np.array([1, 0, 1]), 2).block(np.array([0, 1])).rows.tolist()
    [[1, 1], [0, 2]]
    """

    def __init__(self, code: Ints, count: int) -> None:
        self.code, self.count = code, count
        self.sizes = np.array([code.size]) if count == 1 else np.bincount(code, minlength=count)

    @cached
    def _layout(self) -> tuple[Ints, Ints]:
        # Short whole numbers get a radix sort.
        code = self.code.astype(np.min_scalar_type(self.count))
        return np.argsort(code, kind="stable"), np.cumsum(self.sizes) - self.sizes

    def take(self, rows: Ints | Bools) -> Groups:
        """The groups of some of the rows, which may be repeated.

        >>> Groups(np.zeros(2, dtype=np.intp), 1).take(np.array([0, 1, 0])).sizes.tolist()
        [3]
        """
        if self.count > 1 or rows.size > self.code.size:
            return Groups(self.code[rows], self.count)
        return Groups(self.code[: np.count_nonzero(rows) if rows.dtype == bool else rows.size], 1)

    def runs(self) -> Iterator[tuple[slice, Groups]]:
        """The rows in order, in at least one run. Each suits the cache, and is worth a thread."""
        step = max(ROWS_A_RUN, 4 * self.count)
        for begin in range(0, max(self.code.size, 1), step):
            run = slice(begin, begin + step)
            yield run, self if self.code.size <= step else Groups(self.code[run], self.count)

    def broadcast(self, per_group: NDArray[Any]) -> NDArray[Any]:
        """One value a group, as something that broadcasts against the rows."""
        return per_group if self.count == 1 else per_group[self.code]

    def sum(self, values: Floats) -> Floats:
        if self.count == 1:
            return values.sum(keepdims=True)
        return np.bincount(self.code, values, self.count).astype(float, copy=False)

    def max(self, values: Floats) -> Floats:
        return self._extreme(np.maximum, values, -np.inf)

    def min(self, values: Floats) -> Floats:
        return self._extreme(np.minimum, values, np.inf)

    def _extreme(self, pick: np.ufunc, values: Floats, of_none: float) -> Floats:
        if self.count == 1:
            return pick.reduce(values, keepdims=True, initial=of_none)
        extreme = np.full(self.count, of_none)
        pick.at(extreme, self.code, values)
        return extreme

    def gram(self, columns: Floats, weight: Floats) -> Floats:
        """Each group's Σ weight · c c′, for `columns` of shape (m, rows)."""
        total = np.zeros((self.count, len(columns), len(columns)))
        for block in self.blocks(len(columns), 4 * BLOCK_ELEMENTS):
            part = block.take(columns)
            weighted = part * (block.take(weight) * block.real)[:, None]
            total[block.groups] += weighted @ part.swapaxes(1, 2)
        return total

    def block(self, groups: Ints, begin: int = 0, end: int | None = None) -> Block:
        """Rows `begin` to `end` of each of `groups`, none of which may be empty."""
        if self.count == 1:
            return Block(groups, slice(begin, end), 1.0)
        order, starts = self._layout
        sizes = self.sizes[groups, None]
        place = np.arange(begin, min(sizes.max(), end or sizes.max()))
        rows = order[starts[groups, None] + np.minimum(place, sizes - 1)]
        return Block(groups, rows, (place < sizes).astype(float))

    def batches(self, cost: int | Ints, elements: int = BLOCK_ELEMENTS) -> Iterator[Ints]:
        """Sets of non-empty groups of like size, at `cost` array elements a row."""
        if self.count == 1:
            yield from [np.zeros(1, dtype=np.intp)] * bool(self.sizes[0])
            return
        by_size = np.argsort(self.sizes, kind="stable")
        sizes, costs = self.sizes[by_size], np.broadcast_to(cost, self.count)[by_size]
        begin = int(np.searchsorted(sizes, 1))
        while begin < self.count:
            end = begin + 1 + elements // (sizes[begin] * max(costs[begin], 1))
            end = min(end, np.searchsorted(sizes, 1.5 * sizes[begin], side="right"))
            padded = np.maximum.accumulate(costs[begin:end]) * sizes[begin:end]
            end = begin + max(1, int(np.sum(padded * np.arange(1, padded.size + 1) <= elements)))
            yield by_size[begin:end]
            begin = end

    def batched_blocks(
        self, cost: int | Ints = 1, elements: int = BLOCK_ELEMENTS
    ) -> Iterator[tuple[Ints, list[Block]]]:
        """Each of the `batches`, with its rows in blocks of about `elements` / `cost`."""
        for groups in self.batches(cost, elements):
            width = cost if isinstance(cost, int) else int(cost[groups].max())
            step = max(elements // max(width, 1), 32)
            starts = range(0, self.sizes[groups[-1]], step)
            yield groups, [self.block(groups, begin, begin + step) for begin in starts]

    def blocks(self, cost: int | Ints = 1, elements: int = BLOCK_ELEMENTS) -> Iterator[Block]:
        """Blocks that hold every row once."""
        return (block for _, blocks in self.batched_blocks(cost, elements) for block in blocks)
