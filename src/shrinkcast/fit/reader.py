"""From chunks of a user's table to the rows that a model takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from shrinkcast.errors import InputError
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.labelling import Asked, Labelling
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.fit.sources import Source, held
from shrinkcast.model.rows import R
from shrinkcast.model.structure.labels import Structure
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

DESCRIPTIONS = ("covariates", "by", "unit", "levels", "period", "metric")
"""The keywords that describe rows, in the order that `gather` takes them."""
FLAT = Asked()

MakeRows = Callable[..., R]
"""(chunk, the numeric columns by keyword, *the first three fields of `Rows`) → checked rows."""


@dataclass(frozen=True, eq=False)
class Reader(Generic[R]):
    """Reads every chunk, and any new rows, with one coding of covariates and groups."""

    make_rows: MakeRows[R]
    keywords: tuple[str, ...]
    """The call's numeric arguments. The first two are positional, and say what was measured."""
    columns: Columns
    coding: Coding
    grouping: Grouping
    labelling: Labelling | None = field(default=None, kw_only=True)
    """For a table with levels, periods or metrics, which is then a single chunk."""

    knows_units = True
    """Whether a new row that has the name of a fitted one is the same unit."""

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the table was read."""
        return [*self.coding.notes, *(self.labelling.notes if self.labelling else [])]

    @property
    def given_columns(self) -> Columns:
        """Those of the user's table, which `columns` are not if its rows were gathered."""
        return getattr(self, "raw", self.columns)

    @property
    def structure(self) -> Structure | None:
        return self.labelling.structure if self.labelling else None

    def with_labels(self, source: Source, error_correlation: Any) -> Self:
        """This reader, with the levels, periods and metrics of a whole table."""
        if error_correlation is not None and self.columns.metric is None:
            raise InputError("error_correlation is between metrics, so it needs metric")
        if not self.columns.labelled:
            return self
        chunk = source.whole()
        labelling = Labelling.of(chunk, self.columns, self.grouping, self(chunk), error_correlation)
        return replace(self, labelling=labelling)

    def __call__(self, chunk: Chunk) -> R:
        return chunk.once(self, lambda: self._read(chunk))

    def _read(self, chunk: Chunk) -> R:
        groups = self.grouping(chunk, self.columns.by)
        covariates = self.coding(chunk, self.columns.covariates)
        rows = self.make_rows(chunk, self.columns.values, groups, covariates, chunk.first_row)
        return replace(rows, labels=self.labelling(chunk, self.columns)) if self.labelling else rows

    def blank_rows(self, groups: Groups, covariates: Floats, first_row: int) -> R:
        """Rows in which nothing was measured."""
        blanks = {role: Column(role, role, np.array(np.nan)) for role in self.columns.values}
        chunk = Chunk(None, groups.code.size, first_row)
        return self.make_rows(chunk, blanks, groups, covariates, first_row)

    def continuing(self, chunk: Chunk, rows: Any, earlier: Any) -> R:
        """New rows, where a known unit with no forecast size of its own keeps that of the fit."""
        name = "size_next" if hasattr(rows, "size_next") else "se_next"
        given, before = getattr(rows, name), getattr(earlier, name)
        return replace(rows, **{name: np.where(np.isnan(given), before, given)})

    def adjustments(self, group: int) -> dict[str, tuple[float, float]]:
        """The mean and sd of each slope by which a group's values were adjusted when read."""
        return {}

    def by_values(self, groups: Ints) -> dict[str, NDArray[Any]]:
        """The values of the `by` columns for the groups with these numbers."""
        labels: list[Any] = list(self.grouping.places)
        keys = [labels[group] if self.grouping.width > 1 else (labels[group],) for group in groups]
        return {
            column.name: np.fromiter((key[k] for key in keys), dtype=object)
            for k, column in enumerate(self.columns.by)
        }

    def for_new_rows(
        self, fitted: Source, /, *measured: Any, **given: Any
    ) -> tuple[Source, Reader[R]]:
        """A reader of other rows than `fitted`. A frame's columns default to those of the fit."""
        given |= zip(self.keywords[:2], measured, strict=False)
        fitted_labels = {key: getattr(self.columns, key) for key in DESCRIPTIONS[3:]}
        allowed = [*self.keywords, *(key for key, column in fitted_labels.items() if column)]
        unknown = {key for key, value in given.items() if value is not None} - {*allowed, "data"}
        if unknown - {*DESCRIPTIONS[:3]} or len(measured) > 2:
            raise InputError(f"predict takes {', '.join(allowed)}, data, unit, covariates and by")
        data = in_fixed_order(given.get("data"))
        if data is not None:
            given = self._defaults(gather(data, {})[0].names, given.get("unit")) | given
        else:
            # Without a table, text can only be a label.
            labels = (key for key in DESCRIPTIONS[1:] if isinstance(given.get(key), str))
            given |= {key: np.array(given[key], dtype=object) for key in labels}
        values = {keyword: given.get(keyword) for keyword in self.keywords}
        first, second = self.keywords[:2]
        if values[first] is None:
            if data is not None and self.columns.values[first].values is not None:
                raise InputError(
                    f"the fit was given its {first} as values, so it knows no column for them. "
                    f"Name it with {first}=, or give math.nan and {second} if there is none."
                )
            values[first] = np.nan
            values[second] = np.nan if values[second] is None else values[second]
        if values[second] is None:
            raise InputError(f"predict needs {second} with {first}")
        source, columns = gather(data, values, *map(given.get, DESCRIPTIONS))
        one_unseen = data is None and given.get(first) is None and given.get("unit") is None
        scalars = all(c.values is not None and not c.values.ndim for c in columns.all())
        if one_unseen and scalars and not columns.by:
            every_group = self.by_values(np.arange(len(self.grouping.places)))
            described = given | {"by": every_group}
            source, columns = gather(None, values, *map(described.get, DESCRIPTIONS))
        elif self.columns.metric and not columns.metric:
            raise InputError("the fit has metrics, so predict needs each row's metric")
        source = held(source) if self.labelling else source
        return source, replace(self, columns=self._in_fitted_order(columns))

    def _defaults(self, names: list[Any], unit: Any) -> dict[str, Any]:
        def default(column: Column) -> Any:
            if column.values is None:
                return column.name if column.name in names else None
            return None if column.values.ndim else column.values

        fitted = self.columns
        if unit is None and fitted.unit:
            unit = default(fitted.unit)

        def describing(columns: list[Column]) -> list[str]:
            """Names can stand in for these columns, but only for all of them at once."""
            wanted = [column.name for column in columns]
            by_name = fitted.unit and unit is not None and not set(wanted) & set(names)
            return [] if by_name else wanted

        return {keyword: default(column) for keyword, column in fitted.values.items()} | {
            "covariates": describing(fitted.covariates),
            "by": describing([column for column in fitted.by if column is not fitted.metric]),
            "levels": describing(fitted.levels),
            "period": fitted.period and default(fitted.period),
            "metric": fitted.metric and default(fitted.metric),
            "unit": unit,
        }

    def _in_fitted_order(self, columns: Columns) -> Columns:
        def reorder(new: list[Column], old: list[Column]) -> list[Column]:
            named = {column.name: column for column in new}
            return [named[c.name] for c in old] if set(named) == {c.name for c in old} else new

        covariates = reorder(columns.covariates, self.columns.covariates)
        by, levels = (
            reorder(columns.by, self.columns.by),
            reorder(columns.levels, self.columns.levels),
        )
        return replace(columns, covariates=covariates, by=by, levels=levels)


def open_table(
    make_rows: MakeRows[R],
    data: Any,
    values: dict[str, Any],
    covariates: Any,
    by: Any,
    unit: Any,
    asked: Asked = FLAT,
) -> tuple[Source, Reader[R]]:
    """Check a call's arguments, and survey its covariates and groups."""
    for keyword in list(values)[:2]:
        if values[keyword] is None:
            raise InputError(f"{keyword} is needed: give its values, or a column of data=")
    source, columns = gather(data, values, covariates, by, unit, *asked[:3])
    source = held(source) if columns.labelled else source
    coding, grouping = (
        Coding(source.chunks, columns.covariates),
        Grouping(source.chunks, columns.by),
    )
    reader = Reader(make_rows, tuple(values), columns, coding, grouping)
    return source, reader.with_labels(source, asked.error_correlation)
