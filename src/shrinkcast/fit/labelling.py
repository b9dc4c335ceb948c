"""The columns that give a table its structure, checked and coded as numbers."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.coding import Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import Columns
from shrinkcast.model.rows import Rows
from shrinkcast.model.structure.labels import FIRST_LEVEL, PERIOD, ROW, UNIT, Structure, Terms
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.keys import distinct_in_order

if TYPE_CHECKING:
    from shrinkcast.fit.periods import Clock

MOST_LEVELS, MOST_METRICS, MOST_PERIODS = 12, 60, 4000

Places = dict[Hashable, int]


class Asked(NamedTuple):
    """The arguments of a call that say how its rows are related."""

    levels: Any = None
    period: Any = None
    metric: Any = None
    error_correlation: Any = None

    @property
    def anything(self) -> bool:
        no_levels = self.levels is None or (
            isinstance(self.levels, list | tuple) and not self.levels
        )
        return not no_levels or any(given is not None for given in self[1:])


@dataclass(frozen=True, eq=False)
class Labelling:
    """One coding of a fit's labels, which extends to labels that it has not seen."""

    units: Places | None
    levels: list[Places]
    clock: Clock | None
    structure: Structure | None
    """None if the labels leave nothing to share, so that the table is fitted as a flat one."""
    notes: list[str]

    @classmethod
    def of(
        cls, chunk: Chunk, columns: Columns, grouping: Grouping, rows: Rows, error_correlation: Any
    ) -> Labelling:
        """For a whole table, whose `rows` have been read but for their labels."""
        _check_columns(columns, error_correlation)
        units = _places(chunk, columns.unit) if columns.unit else None
        levels = [_places(chunk, column) for column in columns.levels]
        from shrinkcast.fit.error_correlation import read_error_correlation
        from shrinkcast.fit.periods import Clock

        clock = Clock.of(chunk, columns.period, rows.measured) if columns.period else None
        labels = cls(units, levels, clock, None, [])(chunk, columns)
        refuse_repeats(chunk, columns, rows.groups, labels)
        part, metric, names = _parts_and_metrics(chunk, columns, grouping)
        if (periods := np.unique(labels[PERIOD]).size) > MOST_PERIODS:
            raise InputError(
                f"{columns.period} has {periods:,} values, and the limit is {MOST_PERIODS:,}. "
                "Round them, such as to weeks or months."
            )
        correlation = read_error_correlation(error_correlation, names) if columns.metric else None
        level_names = tuple(column.name for column in columns.levels)
        structure = Structure(level_names, part, metric, correlation)
        of_rows = Groups(part[rows.groups.code][rows.measured], int(part.max()) + 1)
        measured = labels[:, rows.measured]
        terms = [
            Terms.of(measured[:, of_rows.block(number).flat], len(names))
            for number in np.flatnonzero(of_rows.sizes)[:, None]
        ]
        shares = periods > 1 or any(each.exist for each in terms)
        return cls(units, levels, clock, structure if shares else None, _notes(columns, terms))

    def __call__(self, chunk: Chunk, columns: Columns) -> Floats:
        """`Rows.labels`. A level that was not given is NaN, and so is a period.

        A label that the fit has not seen gets a negative number, as does a unit with no name.
        """
        labels = np.full((FIRST_LEVEL + len(self.levels), chunk.size), np.nan)
        labels[ROW] = np.arange(chunk.size)
        labels[UNIT] = -1 - labels[ROW]
        if self.units is not None and columns.unit:
            if self.clock or columns.metric:
                _refuse_blanks(chunk, columns.unit, "Every row needs the name of its unit.")
            named = ~chunk.unlabelled(columns.unit)
            labels[UNIT, named] = _coded(chunk, columns.unit, self.units, chunk.size)[named]
        if self.clock is None or columns.period:
            labels[PERIOD] = (
                self.clock(chunk, columns.period) if self.clock and columns.period else 0
            )
        if columns.levels and len(columns.levels) != len(self.levels):
            raise InputError(f"the fit has {len(self.levels)} levels; got {len(columns.levels)}")
        for into, column, known in zip(
            labels[FIRST_LEVEL:], columns.levels, self.levels, strict=False
        ):
            _refuse_blanks(chunk, column, 'Give those rows a label, such as "unknown".')
            into[:] = _coded(chunk, column, known)
        return labels


def _places(chunk: Chunk, column: Column) -> Places:
    return {label: place for place, label in enumerate(chunk.labels(column)[0])}


def _coded(chunk: Chunk, column: Column, known: Places, taken: int = 0) -> Ints:
    """`taken` negative numbers are already in use."""
    labels, code = chunk.labels(column)
    return np.array([known.get(label, -1 - taken - k) for k, label in enumerate(labels)])[code]


def _refuse_blanks(chunk: Chunk, column: Column, advice: str) -> None:
    labels, code = chunk.labels(column)
    blank = [label is None or (isinstance(label, str) and not label.strip()) for label in labels]
    chunk.refuse(column, np.array(blank)[code], "is blank", advice)


def _check_columns(columns: Columns, error_correlation: Any) -> None:
    for column in filter(None, (columns.period, columns.metric)):
        if columns.unit is None:
            raise InputError(f"{column.role} needs unit, to say which rows are of the same unit")
    if len(columns.levels) > MOST_LEVELS:
        raise InputError(f"there are {len(columns.levels)} levels, and the limit is {MOST_LEVELS}")
    if columns.metric and error_correlation is None:
        raise InputError(
            "metric needs error_correlation: how the errors of one unit's metrics are correlated. "
            "Give 0 if each was measured on different people or samples. If they share them, give "
            "a number or a matrix, such as the correlation of the metrics across those people."
        )


def _parts_and_metrics(
    chunk: Chunk, columns: Columns, grouping: Grouping
) -> tuple[Ints, Ints, list[Hashable]]:
    """Each group's part and metric, and the metrics' names in order of first appearance."""
    keys: list[Any] = [key if grouping.width != 1 else (key,) for key in grouping.places]
    if columns.metric is None:
        return np.arange(len(keys)), np.zeros(len(keys), dtype=np.intp), [None]
    _refuse_blanks(chunk, columns.metric, "Every row needs its metric.")
    labels, code = chunk.labels(columns.metric)
    if len(labels) > MOST_METRICS:
        raise InputError(
            f"{columns.metric} has {len(labels):,} values, and the limit is {MOST_METRICS}. "
            "Fit related metrics together, and the sets apart."
        )
    names = [labels[k] for k in distinct_in_order(code)]
    # The model numbers the metrics as the groups are, so that row order changes nothing.
    parts: Places = {}
    part = [parts.setdefault(key[:-1], len(parts)) for key in keys]
    ordered = sorted(names, key=repr)
    return np.array(part), np.array([ordered.index(key[-1]) for key in keys]), names


def refuse_repeats(chunk: Chunk, columns: Columns, groups: Groups, labels: Floats) -> None:
    """A unit has at most one row in each period and metric."""
    roles = [column.role for column in (columns.period, columns.metric) if column]
    if not roles or columns.unit is None:
        return
    keys = np.array([labels[PERIOD], groups.code, labels[UNIT]])
    order = np.lexsort(keys)
    same = (np.diff(keys[:, order]) == 0).all(axis=0)
    repeated = np.zeros(chunk.size, dtype=bool)
    repeated[order[1:][same]] = repeated[order[:-1][same]] = True
    names, code = chunk.labels(columns.unit)
    name, within = reprlib.repr(names[code[repeated.argmax()]]), " and ".join(roles)
    advice = f"Combine such rows, or give the column that tells them apart as `by`{_other(roles)}."
    chunk.refuse(columns.unit, repeated, f"is repeated within one {within} ({name})", advice)


def _other(roles: list[str]) -> str:
    return "".join(f" or {role}" for role in ("period", "metric") if role not in roles)


def _notes(columns: Columns, terms: list[Terms]) -> list[str]:
    def where(count: int) -> str:
        return "" if count == len(terms) else f" in {count:,} of the {len(terms):,} groups"

    notes = [
        f"{column.name!r} has a single label, or a label for each row{where(count)}, so it has no "
        "effects there to learn."
        for place, column in enumerate(columns.levels)
        if (count := sum(place not in each.levels for each in terms))
    ]
    if columns.period and (count := sum(not each.periods for each in terms)):
        notes.append(
            f"Only one period has data{where(count)}, so forecasts take the true values to stay "
            "as they are."
        )
    return notes
