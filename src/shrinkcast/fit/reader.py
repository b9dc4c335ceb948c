"""From chunks of a user's table to the rows that a model takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from shrinkcast.errors import InputError
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.fit.sources import Source
from shrinkcast.model.rows import R
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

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

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the table was read."""
        return self.coding.notes

    def __call__(self, chunk: Chunk) -> R:
        return chunk.once(self, lambda: self._read(chunk))

    def _read(self, chunk: Chunk) -> R:
        groups = self.grouping(chunk, self.columns.by)
        covariates = self.coding(chunk, self.columns.covariates)
        return self.make_rows(chunk, self.columns.values, groups, covariates, chunk.first_row)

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
        unknown = set(given) - {*self.keywords, "data", "covariates", "by", "unit"}
        if unknown or len(measured) > 2:
            allowed = ", ".join(self.keywords)
            raise InputError(f"predict takes {allowed}, data, unit, covariates and by")
        data = in_fixed_order(given.get("data"))
        if data is not None:
            given = self._defaults(gather(data, {})[0].names, given.get("unit")) | given
        else:
            # Without a table, text can only be a label.
            labels = (key for key in ("unit", "by") if isinstance(given.get(key), str))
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
        source, columns = gather(data, values, *map(given.get, ("covariates", "by", "unit")))
        one_unseen = data is None and given.get(first) is None and given.get("unit") is None
        scalars = all(c.values is not None and not c.values.ndim for c in columns.all())
        if one_unseen and scalars and not columns.by:
            every_group = self.by_values(np.arange(len(self.grouping.places)))
            source, columns = gather(None, values, given.get("covariates"), every_group)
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
            "by": describing(fitted.by),
            "unit": unit,
        }

    def _in_fitted_order(self, columns: Columns) -> Columns:
        def reorder(new: list[Column], old: list[Column]) -> list[Column]:
            named = {column.name: column for column in new}
            return [named[c.name] for c in old] if set(named) == {c.name for c in old} else new

        covariates = reorder(columns.covariates, self.columns.covariates)
        return replace(columns, covariates=covariates, by=reorder(columns.by, self.columns.by))


def open_table(
    make_rows: MakeRows[R], data: Any, values: dict[str, Any], covariates: Any, by: Any, unit: Any
) -> tuple[Source, Reader[R]]:
    """Check a call's arguments, and survey its covariates and groups."""
    for keyword in list(values)[:2]:
        if values[keyword] is None:
            raise InputError(f"{keyword} is needed: give its values, or a column of data=")
    source, columns = gather(data, values, covariates, by, unit)
    coding, grouping = (
        Coding(source.chunks, columns.covariates),
        Grouping(source.chunks, columns.by),
    )
    return source, Reader(make_rows, tuple(values), columns, coding, grouping)
