"""Finding a name that is on more than one row of its group, in bounded memory."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Bools, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups

MOST_NAMES = 200_000
REPEATED = (
    "The name {name} repeats in {column}, and each row was taken as a separate unit. If the rows "
    "are periods of one unit, name their column with period= (--period). If the names mark groups "
    "of rows, such as the shops of a region, give them as levels= (--levels) instead."
)


@dataclass(frozen=True)
class NameSketch:
    """The lowest hashes of the (name, group) pairs seen so far, and the first repeat found.

    Equal names have equal hashes, so the rows of a name are all kept or all dropped. Every repeat
    within a chunk is found, and every repeat of a random `MOST_NAMES` of the names.
    """

    hashes: NDArray[np.uint64]
    rows: Ints
    repeat: float
    """The first row found whose name came earlier too; infinite if there is none."""

    @classmethod
    def of(cls, chunk: Chunk, unit: Column | None, groups: Groups) -> NameSketch:
        if unit is None:
            return cls(np.empty(0, np.uint64), np.empty(0, np.intp), np.inf)
        hashes, named = _hash_names(chunk, unit)
        rows = np.flatnonzero(named)
        keys = hashes[rows] + groups.code[rows].astype(np.uint64)
        return cls._pruned(keys, rows + chunk.first_row, np.inf)

    def __add__(self, later: NameSketch) -> NameSketch:
        hashes, rows = np.append(self.hashes, later.hashes), np.append(self.rows, later.rows)
        return self._pruned(hashes, rows, min(self.repeat, later.repeat))

    @classmethod
    def _pruned(cls, hashes: NDArray[np.uint64], rows: Ints, repeat: float) -> NameSketch:
        distinct, first = np.unique(hashes, return_index=True)
        if distinct.size < hashes.size:
            repeat = min(repeat, int(np.delete(rows, first).min()))
        return cls(distinct[:MOST_NAMES], rows[first[:MOST_NAMES]], repeat)

    def notes(self, chunks: Chunks[Chunk], unit: Column | None) -> list[str]:
        """The note, if a name repeats. Only then is there a pass to fetch that name."""
        if unit is None or np.isinf(self.repeat):
            return []
        row = int(self.repeat)

        def name_there(chunk: Chunk) -> list[str]:
            if not 0 <= row - chunk.first_row < chunk.size:
                return []
            labels, code = chunk.labels(unit)
            return [reprlib.repr(labels[code[row - chunk.first_row]])]

        (name,) = chunks.reduce(name_there)
        return [REPEATED.format(name=name, column=unit)]


def _hash_names(chunk: Chunk, unit: Column) -> tuple[NDArray[np.uint64], Bools]:
    """Each row's hash, and whether it has a name. Python's own hash differs between workers."""
    import polars as pl

    if unit.values is None:
        names = chunk.table.get_column(unit.name)
        if isinstance(names, pl.Series) and (names.dtype == pl.String or names.dtype.is_integer()):
            return names.hash().to_numpy(), names.is_not_null().to_numpy()
    try:
        labels, code = chunk.labels(unit)
    except InputError:  # Cells such as lists are no names, and the fit itself does not need any.
        return np.zeros(chunk.size, np.uint64), np.zeros(chunk.size, bool)
    return pl.Series(list(map(repr, labels))).hash().to_numpy()[code], ~chunk.unlabelled(unit)
