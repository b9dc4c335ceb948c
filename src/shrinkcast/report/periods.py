"""The latest and the coming period of a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.remembered import Remembered
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.model.structure.labels import PERIOD, series_keys
from shrinkcast.numerics.arrays import Bools, Ints


def in_latest_period(rows: Any, among: Bools | bool = True) -> Bools:
    """The rows in their group's last period that has data, or in its last if none has."""
    period, groups = rows.labels[PERIOD], rows.groups
    measured, last = (
        groups.max(np.where(chosen, period, -np.inf)) for chosen in (among & rows.measured, among)
    )
    return among & (period == np.where(np.isfinite(measured), measured, last)[groups.code])


def shown_rows(part: ChunkPosterior) -> Bools:
    """All the rows or, in a fit with periods, those of the latest: no two are ranked together."""
    if part.new or part.rows.labels is None:
        return np.ones(part.rows.se.size, dtype=bool)
    return in_latest_period(part.rows)


def from_saved_prior(fitted: FittedTable) -> bool:
    """Then the rows that were fitted are gone, and with them their histories and their notes."""
    return isinstance(fitted.training[0], Remembered)


def original(fitted: FittedTable) -> Fit:
    """The fit that these rows are of, or were predicted from."""
    source, reader = fitted.training
    return source.whole().once((reader, "original"), lambda: Fit(source, reader, fitted.model))


def coming(fitted: FittedTable) -> FittedTable:
    """The forecast of the period after the latest."""
    source, reader = fitted.training
    return source.whole().once(
        (reader, "coming"), lambda: fitted_table(original(fitted).forecast())
    )


def places_in(forecast: Any, rows: Any, here: Ints) -> Ints:
    """The row of a forecast that has the unit and group of each of the `rows` that are `here`."""
    keys, wanted = (series_keys(r.labels, r.groups) for r in (forecast, rows))
    order = np.argsort(keys)
    return order[np.searchsorted(keys, wanted[here], sorter=order)]
