"""Reading the later period, and deciding which units can be scored."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.errors import InputError, counted
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.numerics.arrays import Bools, Floats


class Periods(NamedTuple):
    """What a backtest scores."""

    fit: Fit
    first: Any
    """A row for each unit: what the simpler methods know of it, and the size of its later data."""
    later: Floats
    """Each unit's later estimate or count, or NaN."""
    forecast: Joint
    """The fit's. It may stop short of the last units, if they have no later value."""
    steady: bool = True
    """Whether the fit takes the true values to stay as they are."""
    notes: tuple[str, ...] = ()
    held_out: Any = None
    """The rows that `forecast` is of, if they were held out of the table."""

    @classmethod
    def of(cls, fit: Fit, later: Floats) -> Periods:
        """For later measurements of the fit's own rows."""
        whole = fitted_table(fit).whole
        return cls(fit, whole.rows, later, whole.predictive)


def read_later(data: Any, **values: Any) -> tuple[Chunk, Column]:
    """The column `later`, in memory, checked against the other `values` for length and index."""
    if values["later"] is None:
        raise InputError(
            "later is needed: give its values, or a column of data=. To hold out the last of "
            "several periods instead, give unit and period."
        )
    source, columns = gather(data, values)
    return source.whole(), columns.values["later"]


def scorable(measured: Bools, later: Floats) -> tuple[Floats, list[str]]:
    """The later values, blank unless the unit has both periods, and notes on the others."""
    seen = ~np.isnan(later)
    if not (seen & measured).any():
        raise InputError("no unit has a value in both periods, so there is nothing to score")
    unscored = {
        "no later value took part in the fit, but not in the scores.": measured & ~seen,
        "no first value went unscored: they have no naive forecast.": ~measured,
    }
    notes = [
        f"{counted(int(units.sum()), 'unit')} with {fate}"
        for fate, units in unscored.items()
        if units.any()
    ]
    return np.where(measured, later, np.nan), notes
