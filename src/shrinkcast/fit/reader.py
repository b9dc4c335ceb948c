"""From chunks of a user's table to the rows that a model takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.design import Design, Grouping
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.fit.sources import Source
from shrinkcast.priors.base import R

MakeRows = Callable[..., R]
"""(chunk, the numeric columns by keyword, *the first three fields of `Rows`) → checked rows."""


@dataclass(frozen=True, eq=False)
class Reader(Generic[R]):
    """Reads every chunk, and any new rows, with one coding of covariates and groups."""

    make_rows: MakeRows[R]
    keywords: tuple[str, ...]
    """The call's numeric arguments. The first two are positional, and say what was measured."""
    columns: Columns
    design: Design
    grouping: Grouping

    def __call__(self, chunk: Chunk) -> R:
        return chunk.once(self, lambda: self._read(chunk))

    def _read(self, chunk: Chunk) -> R:
        groups = self.grouping(chunk, self.columns.by)
        covariates = self.design(chunk, self.columns.covariates)
        return self.make_rows(chunk, self.columns.values, groups, covariates, chunk.first_row)

    def for_new_rows(self, *measured: Any, **given: Any) -> tuple[Source, Reader[R]]:
        """A reader of other rows. In a frame, columns default to those of the first call."""
        given |= zip(self.keywords[:2], measured, strict=False)
        unknown = set(given) - {*self.keywords, "data", "covariates", "by", "unit"}
        if unknown or len(measured) > 2:
            allowed = ", ".join(self.keywords)
            raise InputError(f"predict takes {allowed}, data, unit, covariates and by")
        data = in_fixed_order(given.get("data"))
        if data is not None:
            given = self._defaults(gather(data, {})[0].names) | given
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
        return source, replace(self, columns=self._in_fitted_order(columns))

    def _defaults(self, names: list[Any]) -> dict[str, Any]:
        def default(column: Column) -> Any:
            if column.values is None:
                return column.name if column.name in names else None
            return None if column.values.ndim else column.values

        fitted = self.columns
        return {keyword: default(column) for keyword, column in fitted.values.items()} | {
            "covariates": [column.name for column in fitted.covariates],
            "by": [column.name for column in fitted.by],
            "unit": fitted.unit and default(fitted.unit),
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
    design, grouping = (
        Design(source.chunks, columns.covariates),
        Grouping(source.chunks, columns.by),
    )
    return source, Reader(make_rows, tuple(values), columns, design, grouping)
