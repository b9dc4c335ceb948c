"""The rows given to `predict`, for a fit with levels, periods or metrics."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.known_units import (
    AMBIGUOUS,
    NO_GROUP,
    SEVERAL_GROUPS,
    UNKNOWN,
    arrays_of,
    filled,
    refuse_names,
)
from shrinkcast.fit.labelling import refuse_repeats
from shrinkcast.fit.new_rows import Matched, require_covariates
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.remembered import Remembered, Usual
from shrinkcast.fit.sources import Source
from shrinkcast.model.structure.labels import FIRST_LEVEL, PERIOD, UNIT
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """A row with the unit, period and metric of a measured row is that row, measured again.

    Any other row of a known unit takes what it was not given (its covariates, its levels and its
    size) from the unit's nearest row.
    """

    reader: Reader[Any]
    fitted: Any
    """All the rows of the fit, or the latest ones of a saved prior."""
    usual: Usual
    saved: bool

    @classmethod
    def of(cls, reader: Reader[Any], fitted: Source, fitted_reader: Reader[Any]) -> LabelledRows:
        if isinstance(fitted, Remembered):
            return cls(reader, fitted.latest, fitted.usual, saved=True)
        chunk = fitted.whole()
        usual = chunk.once((fitted_reader, Usual), lambda: Usual.of(fitted, fitted_reader))
        return cls(reader, fitted_reader(chunk), usual, saved=False)

    def __call__(self, chunk: Chunk) -> Matched:
        return chunk.once(self, lambda: self._read(chunk))

    def _read(self, chunk: Chunk) -> Matched:
        reader, columns, fitted = self.reader, self.reader.columns, self.fitted
        assert reader.labelling is not None
        labels = reader.labelling(chunk, columns)
        labels[PERIOD] = np.nan_to_num(labels[PERIOD], nan=1)
        groups = self._groups(chunk, labels[UNIT])
        refuse_repeats(chunk, columns, groups, labels)
        structure = reader.labelling.structure
        part = structure.part if structure else np.arange(groups.count)
        of_metric = _nearest(fitted.labels, fitted.groups.code, labels, groups.code)
        of_unit = _nearest(fitted.labels, part[fitted.groups.code], labels, part[groups.code])
        nearest = np.where(of_metric == UNKNOWN, of_unit, of_metric)
        same = self._same_row(chunk, labels, groups, part)

        # A new unit that is given no labels has a new one of its own in each level.
        unseen = np.where(nearest == UNKNOWN, -1 - np.abs(labels[UNIT]), fitted.labels[:, nearest])
        labels[FIRST_LEVEL:] = np.where(np.isnan(labels), unseen, labels)[FIRST_LEVEL:]
        covariates = self._covariates(chunk, groups, nearest, labels[PERIOD])
        rows = reader.make_rows(chunk, columns.values, groups, covariates, 0)
        require_covariates(reader, rows, nearest != UNKNOWN)
        blank = replace(reader.blank_rows(groups, covariates, 0), labels=labels)
        before = filled(blank, arrays_of(fitted), of_metric)
        rows = reader.continuing(chunk, replace(rows, labels=labels), before)
        earlier = filled(blank, arrays_of(fitted), same) if (same != UNKNOWN).any() else None
        return Matched(_sized_like(rows, before), earlier, nearest != UNKNOWN)

    def _groups(self, chunk: Chunk, unit: Floats) -> Groups:
        """Known units need no `by` columns, if each is in one group."""
        reader, columns, fitted = self.reader, self.reader.columns, self.fitted
        if columns.by or not reader.grouping.width or columns.unit is None:
            return reader.grouping(chunk, columns.by)
        pairs = np.unique([fitted.labels[UNIT], fitted.groups.code], axis=1)
        start, stop = np.searchsorted(pairs[0], [unit, unit + 0.5])
        refuse_names(chunk, columns.unit, start == stop, *NO_GROUP)
        refuse_names(chunk, columns.unit, stop - start > 1, *SEVERAL_GROUPS)
        return Groups(pairs[1, start].astype(np.intp), len(reader.grouping.places))

    def _same_row(self, chunk: Chunk, labels: Floats, groups: Groups, part: Ints) -> Ints:
        """The measured row of the fit that has the same true value as each new row, if any."""
        fitted, measured = self.fitted, np.flatnonzero(self.fitted.measured)
        unit = self.reader.columns.unit
        if not measured.size:
            return np.full(chunk.size, UNKNOWN)
        own, group = fitted.labels[:, measured], fitted.groups.code[measured]
        if self.saved:
            ever = labels.copy()
            ever[PERIOD] = np.inf
            last = _nearest(own, part[group], ever, part[groups.code])
            advice = "Give each unit only later periods, or fit the whole table again."
            past = (last != UNKNOWN) & (labels[PERIOD] <= own[PERIOD, last])
            problem = "the saved prior has in this period or a later one"
            refuse_names(chunk, unit, past, problem, advice)
            return np.full(chunk.size, UNKNOWN)
        found = _nearest(own, group, labels, groups.code)
        parts = Groups(part[group], int(part.max()) + 1)
        one_period = (parts.max(own[PERIOD]) == parts.min(own[PERIOD]))[part[groups.code]]
        same = (found != UNKNOWN) & (one_period | (own[PERIOD, found] == labels[PERIOD]))
        _, code, copies = np.unique([own[UNIT], own[PERIOD], group], False, True, True, axis=1)
        refuse_names(chunk, unit, same & (copies[code[found]] > 1), *AMBIGUOUS)
        return np.where(same, measured[found], UNKNOWN)

    def _covariates(self, chunk: Chunk, groups: Groups, nearest: Ints, period: Floats) -> Floats:
        reader, fitted, usual, new = self.reader, self.fitted, self.usual, nearest == UNKNOWN
        since = np.where(new, usual.period, fitted.labels[PERIOD, nearest])
        default = np.where(new, usual.covariates[:, groups.code], fitted.covariates[:, nearest])
        default += usual.slopes[:, None] * (period - since)
        if not reader.columns.covariates:
            return default
        given = reader.coding(chunk, reader.columns.covariates, needed=nearest == UNKNOWN)
        return np.where(np.isnan(given), default, given)


def _sized_like(rows: Any, nearest: Any) -> Any:
    """A trend places a blank row by its size. If it gives none, it has that of the `nearest`."""
    if rows.size is None:
        return rows
    return replace(rows, size=np.where(rows.measured | (rows.size > 0), rows.size, nearest.size))


def _nearest(labels: Floats, group: Ints, new_labels: Floats, new_group: Ints) -> Ints:
    """For each new row, the row of its unit and group that is latest without being after it,
    or else the earliest; `UNKNOWN` if there is none."""
    units, groups = np.append(labels[UNIT], new_labels[UNIT]), np.append(group, new_group)
    # Rows without a name have negative numbers, and match nothing.
    units[group.size :][new_labels[UNIT] < 0] = units.max() + 1
    owner = np.unique(units * (groups.max() + 1) + groups, return_inverse=True)[1]
    periods, period = np.unique(np.append(labels[PERIOD], new_labels[PERIOD]), return_inverse=True)
    keys, wanted = np.split(owner * periods.size + period, [group.size])
    order = np.argsort(keys, kind="stable")
    after = np.searchsorted(keys[order], wanted, side="right")
    found = np.full(wanted.size, UNKNOWN)
    for candidate in (order[np.minimum(after, order.size - 1)], order[np.maximum(after - 1, 0)]):
        found = np.where(owner[candidate] == owner[group.size :], candidate, found)
    return found
