"""The rows of a coming period: one for each unit and metric of a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Column, require_column
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.remembered import Remembered
from shrinkcast.fit.subtables import some_rows
from shrinkcast.model.structure.labels import PERIOD, series_keys
from shrinkcast.numerics.keys import last_of_each


def coming_rows(
    fitted: FittedTable, size: Any, steps: Any, keywords: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of `predict`. The next data's `size` may come among the `keywords`."""
    source, reader = fitted.training
    columns = source.labels if isinstance(source, Remembered) else reader.columns
    clock = reader.labelling.clock if reader.labelling else None
    if clock is None or columns.unit is None or columns.period is None:
        raise InputError(
            "forecast needs a fit with unit and period. For the next measurements of the same "
            "true values, use fit.predictive."
        )
    if isinstance(steps, bool) or not isinstance(steps, int | np.integer) or steps < 1:
        raise InputError(f"steps must be a whole number of periods, at least 1; got {steps!r}")
    size_next = reader.keywords[2]
    if set(keywords) - {size_next} or (keywords and size is not None):
        raise InputError(f"forecast takes {size_next} and steps")
    size = keywords.get(size_next, size)

    rows = reader(source.whole())
    if isinstance(source, Remembered) and not source.latest.measured.any():
        raise InputError("this prior was fitted to one period, so it keeps no units to forecast")
    key = series_keys(rows.labels, rows.groups)
    first = np.unique(key, return_index=True)[1]
    latest = last_of_each(key, rows.labels[PERIOD])[np.argsort(first)]
    kept, added = (
        [columns.unit, *columns.by],
        {columns.period.name: [clock.after(int(steps))] * latest.size},
    )
    given: dict[str, Any] = {size_next: size}
    if isinstance(size, str):
        require_column(size_next, size, getattr(source.whole().frame, "columns", []))
        kept.append(Column(size_next, size))
    by = [column.name for column in columns.by if column is not columns.metric]
    return given | {
        "data": some_rows(source, kept, latest, added),
        **dict.fromkeys(reader.keywords[:2], np.nan),
        "unit": columns.unit.name,
        "period": columns.period.name,
        "metric": columns.metric and columns.metric.name,
        "by": by,
        "levels": None,
        "covariates": None,
    }
