"""Hold some rows of a table out of the fit, such as its last period, and forecast them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.backtest.periods import Periods
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.comparisons import naming_rows
from shrinkcast.fit.error_correlation import read_error_correlation
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.observations import number_units
from shrinkcast.fit.periods import Clock
from shrinkcast.fit.reader import DESCRIPTIONS, MakeRows, open_table
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.model.structure.labels import PERIOD, series_keys
from shrinkcast.numerics.arrays import Bools
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.keys import distinct_in_order, last_of_each


def holds_out(period: Any, **of_later: Any) -> bool:
    """Whether the last period is to be held out. Nothing else may then describe later data."""
    for keyword, given in of_later.items():
        if period is not None and given is not None:
            raise InputError(
                f"{keyword} cannot be used with period: the backtest then holds out the table's "
                "last period. Give the later data as rows of that period, or leave out period."
            )
    return period is not None


def last_period(chunk: Chunk, columns: Columns, measured: Bools) -> Bools:
    """The rows of the last period that has data, and any blank rows after it."""
    assert columns.period is not None
    later = Clock.of(chunk, columns.period, measured)(chunk, columns.period) >= 0
    if not (measured & ~later).any():
        raise InputError(f"a backtest needs data in two periods, and {columns.period} has fewer")
    return later


def hold_out_rows(
    shrink: Callable[..., Fit],
    make_rows: MakeRows[Any],
    data: Any,
    values: dict[str, Any],
    options: dict[str, Any],
) -> Periods:
    """For a table with one row for each unit, period and metric."""
    asked = Asked(*map(options.get, Asked._fields))
    # The whole table is read first, so that bad cells are refused under the user's row numbers.
    covariates, by, unit = map(options.get, DESCRIPTIONS[:3])
    source, reader = open_table(make_rows, data, values, covariates, by, unit, asked)
    chunk, columns = source.whole(), reader.columns
    measured = reader(chunk).measured
    split = Split.of(chunk, columns, measured, last_period(chunk, columns, measured))
    return split.periods(split.fit(shrink, options))


@dataclass(frozen=True)
class Split:
    """A table's earlier and later rows. Each metric of a unit counts as a unit here."""

    chunk: Chunk
    columns: Columns
    units: Groups
    is_later: Bools
    scored: Bools
    """The later rows with values, of units that have earlier values too."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, chunk: Chunk, columns: Columns, measured: Bools, is_later: Bools) -> Split:
        assert columns.unit is not None
        units = number_units(chunk, [columns.unit, *columns.by])[0]
        scored = measured & is_later & (units.take(measured & ~is_later).sizes > 0)[units.code]
        if not scored.any():
            raise InputError("no unit has a value in both periods, so there is nothing to score")
        unseen = int(np.sum(units.take(~is_later).sizes == 0))
        notes = (f"{counted(unseen, 'unit')} with only later rows went unscored.",) * bool(unseen)
        return cls(chunk, columns, units, is_later, scored, notes)

    def fit(self, shrink: Callable[..., Fit], options: dict[str, Any]) -> Fit:
        """The fit to the earlier rows."""
        options = {key: given for key, given in options.items() if key not in DESCRIPTIONS}
        matrix = options.get("error_correlation")
        if self.columns.metric and not hasattr(matrix, "columns") and np.iterable(matrix):
            import polars as pl

            # The metrics may first appear in another order among the earlier rows, so name them.
            labels, code = self.chunk.labels(self.columns.metric)
            names = [labels[k] for k in distinct_in_order(code)]
            read_error_correlation(matrix, names)
            named = pl.DataFrame(np.array(matrix, float), list(map(str, names)), orient="row")
            options = options | {"error_correlation": named}
        return self._call(shrink, ~self.is_later, options)

    def later_rows(self, fit: Fit) -> Any:
        """What was measured later, read as the fit reads new rows."""
        return fitted_table(self._call(fit.predict, self.scored, {})).whole.rows

    def periods(self, fit: Fit, **size_next: Any) -> Periods:
        """The fit's forecasts of the later rows, beside each unit's last value before them."""
        rows, later = fitted_table(fit).whole.rows, self.later_rows(fit)
        blank = {next(iter(self.columns.values)): np.nan}
        if "df" in self.columns.values:  # A blank row's standard error would not be moderated.
            blank["se_next"] = later.se
        coming = fitted_table(self._call(fit.predict, self.scored, blank | size_next)).whole

        key, later_key = (series_keys(r.labels, r.groups) for r in (rows, later))
        last = last_of_each(key, rows.labels[PERIOD], rows.measured)
        matched = np.searchsorted(key[last], later_key)
        last = np.append(last[matched], np.delete(last, matched))

        names = [f.name for f in fields(rows) if isinstance(getattr(rows, f.name), np.ndarray)]
        first = {name: getattr(rows, name)[..., last] for name in names}
        is_count = isinstance(rows, Counts)
        size = "size_next" if is_count else "se_next"
        first[size][: matched.size] = getattr(coming.rows, size)
        values = np.full(last.size, np.nan)
        values[: matched.size] = later.count if is_count else later.estimate
        steady = np.unique(rows.labels[PERIOD, rows.measured]).size == 1
        rows = replace(rows, groups=rows.groups.take(last), **first)
        return Periods(fit, rows, values, coming.predictive, steady, self.notes, later)

    def _call(self, function: Callable[..., Fit], rows: Bools, options: dict[str, Any]) -> Fit:
        """Apply it to some rows. A refusal names them by their places in the whole table."""
        with naming_rows(np.flatnonzero(rows)):
            return function(**self._arguments(rows) | options)

    def _arguments(self, rows: Bools) -> dict[str, Any]:
        """The keywords of a call for some of the rows."""

        def one(column: Column | None) -> Any:
            if column is None or column.values is None:
                return column and column.name
            return column.values[rows] if column.values.ndim else column.values

        def several(columns: list[Column]) -> dict[str, Any]:
            return {c.name: one(c) for c in columns if c is not self.columns.metric}

        columns, frame = self.columns, self.chunk.frame
        return {role: one(column) for role, column in columns.values.items()} | {
            "data": None if frame is None else frame[np.flatnonzero(rows)].to_native(),
            "covariates": several(columns.covariates),
            "by": several(columns.by),
            "levels": several(columns.levels) or None,
            **{role: one(getattr(columns, role)) for role in ("unit", "period", "metric")},
        }
