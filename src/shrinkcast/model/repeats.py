"""Rows that repeat one another, as whole counts do, and so have the same distribution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints


class Repeats(NamedTuple):
    distinct: StandardisedRows
    kept: Ints
    """Where those rows are among all."""
    place: Ints
    """Where each of all the rows is among those."""

    @classmethod
    def of(cls, rows: StandardisedRows) -> Repeats | None:
        """None if there are no repeats. Estimates seldom have any, so they are not searched."""
        if not len(rows.counts):
            return None
        columns = (rows.groups.code, *rows.design[1:], *rows.location_variance, rows.location)
        # Equal rows have equal keys, and the few others that do are told apart afterwards.
        key = sum(np.log(2 + n) * each for n, each in enumerate((*rows.counts[:2], *columns)))
        if np.diff(np.sort(key)).all():
            return None
        order, own = np.argsort(key), np.arange(rows.x.size)
        starts = np.flatnonzero(np.diff(np.take(key, order), prepend=np.nan))
        first = np.empty_like(own)
        first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=own.size))
        for column in (rows.groups.code, *(c for a in rows.arrays for c in np.atleast_2d(a))):
            np.copyto(first, own, where=column != column[first])
        kept = np.flatnonzero(first == own)
        own[kept] = np.arange(kept.size)
        return cls(rows.take(kept), kept, own[first]) if kept.size < own.size else None

    def odd(self, *arrays: Floats) -> Ints:
        """The rows whose values are not those of the row that stands for them."""
        odd = np.zeros(self.place.size, dtype=bool)
        for values in (values for array in arrays for values in array.reshape(-1, odd.size)):
            odd |= values != values[self.kept][self.place]
        odd[self.kept] = False
        return np.flatnonzero(odd)

    def apart(self, rows: StandardisedRows, odd: Ints) -> Repeats:
        """With the `odd` rows standing for themselves, after the others."""
        kept, place = np.append(self.kept, odd), self.place.copy()
        place[odd] = np.arange(self.kept.size, kept.size)
        return Repeats(rows.take(kept), kept, place)
